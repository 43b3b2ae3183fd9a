//! Draws the summary's means as bars, warm beside whole, in SVG.

use crate::measure::Figure;
use crate::summary::Group;
use crate::svg::{document, line, text};

const WIDTH: f64 = 720.0;
/// Left of this are the engines' names.
const LEFT: f64 = 125.0;
const PANEL_WIDTH: f64 = (WIDTH - LEFT) / 2.0;
/// Leaves room for a bar's figure.
const LONGEST_BAR: f64 = PANEL_WIDTH - 110.0;
const LINE_HEIGHT: f64 = 21.0;
const BAR_HEIGHT: f64 = 15.0;
/// Between a label and what it labels.
const GAP: f64 = 7.0;
const STYLE: &str =
    "text { text-anchor: start } .name { text-anchor: end } .title { font-weight: bold }
.Cinderx, .Jit { fill: #89a } .Ripcord { fill: #c30 } line.stock { stroke: #222 }";

fn panel(figure: Figure) -> (f64, &'static str) {
    match figure {
        Figure::Warm => (LEFT, "warm"),
        Figure::Whole => (LEFT + PANEL_WIDTH, "whole process, compiling included"),
    }
}

/// Draws the groups in which anything was compared with stock, if there are any.
pub(crate) fn draw(groups: &[Group], version: &str) -> Option<String> {
    let means = groups.iter().flat_map(|group| {
        let of_engine = |engine| Figure::ALL.map(|figure| Some(group.mean(engine, figure)?.0));
        group.engines().into_iter().flat_map(of_engine).flatten()
    });
    let scale = LONGEST_BAR / means.reduce(f64::max)?.max(1.0);
    let mut y = LINE_HEIGHT;
    let mut svg = Figure::ALL.map(panel).map(|(x, title)| text(x, y, "", title)).to_vec();
    for group in groups.iter().filter(|group| !group.engines().is_empty()) {
        y = draw_group(group, y + LINE_HEIGHT + GAP, scale, &mut svg);
    }
    y += LINE_HEIGHT + GAP;
    let caption = format!("Speed-up over stock {version} (the black line), as geometric means.");
    svg.push(text(2.0 * GAP, y, "", &caption));
    Some(document(WIDTH, y + LINE_HEIGHT, STYLE, &svg))
}

/// Draws a title at the height `top` and a line for each engine, and gives the height of the last.
fn draw_group(group: &Group, top: f64, scale: f64, svg: &mut Vec<String>) -> f64 {
    svg.push(text(2.0 * GAP, top, "class='title'", &format!("{} ({})", group.title, group.size)));
    let mut y = top;
    for engine in group.engines() {
        y += LINE_HEIGHT;
        svg.push(text(LEFT - GAP, y, "class='name'", engine.title()));
        for figure in Figure::ALL {
            let Some((mean, words)) = group.mean(engine, figure) else { continue };
            let (x, edge, length) = (panel(figure).0, y - BAR_HEIGHT / 2.0, mean * scale);
            let size = format!("width='{length:.1}' height='{BAR_HEIGHT}'");
            svg.push(format!("<rect class='{engine:?}' x='{x}' y='{edge}' {size}/>"));
            svg.push(text(x + length.max(scale) + GAP, y, "", &words));
        }
    }
    for x in Figure::ALL.map(|figure| panel(figure).0 + scale) {
        let half = LINE_HEIGHT / 2.0;
        svg.push(line((x, top + half), (x, y + half), "class='stock'"));
    }
    y
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::tests::row;
    use crate::program::Set;

    #[test]
    fn bars_share_one_scale_and_a_partial_mean_says_so() {
        let row = row("go", Set::Named, &[(0.5, 7)]);
        let svg = draw(&[Group { title: "Games", size: 2, rows: vec![&row] }], "3.15").unwrap();
        for (length, words) in [(LONGEST_BAR, "4.00"), (LONGEST_BAR / 2.0, "2.00")] {
            assert!(svg.contains(&format!("width='{length:.1}'")));
            assert!(svg.contains(&format!(">{words} (1 of 2)<")));
        }
        assert_eq!(draw(&[Group { title: "Games", size: 2, rows: vec![] }], "3.15"), None);
    }
}
