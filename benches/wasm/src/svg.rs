//! The elements of a chart in SVG, for this benchmark and for Python's.

/// The page is opaque, so that a chart reads the same on a light and on a dark background.
const STYLE: &str = "text { font: 13px sans-serif; fill: #222; text-anchor: middle }
.page { fill: white } line { stroke: #0002 }";

pub(crate) fn document(width: f64, height: f64, style: &str, elements: &[String]) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'>\n\
         <style>{STYLE}\n{style}</style>\n\
         <rect class='page' width='100%' height='100%'/>\n{}\n</svg>\n",
        elements.join("\n")
    )
}

/// Words whose middle is at the height `y`.
pub(crate) fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' dy='.35em' {attributes}>{words}</text>")
}

pub(crate) fn line((x1, y1): (f64, f64), (x2, y2): (f64, f64), attributes: &str) -> String {
    format!("<line x1='{x1:.1}' x2='{x2:.1}' y1='{y1:.1}' y2='{y2:.1}' {attributes}/>")
}
