//! A page's markup.

use alloc::string::{String, ToString};
use core::fmt::{self, Display, Formatter, Write};
use core::time::Duration;

use super::Page;
use crate::ir::text::{Name, Printer, Source};
use crate::ir::{Function, Schema};

/// Displays as its content does, but as text in an element or in an attribute's quotes.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            _ => f.write_char(character),
        })
    }
}

fn microseconds(time: Duration) -> impl Display {
    let tenths = time.as_nanos() / 100;
    fmt::from_fn(move |f| write!(f, "{}.{}", tenths / 10, tenths % 10))
}

struct Markup<'a> {
    page: &'a Page,
    schema: &'a Schema,
    source: &'a Source,
}

impl Page {
    /// The page, to follow [`PREAMBLE`](Self::PREAMBLE). A function that was built has the default `source`.
    pub fn html<'a>(&'a self, schema: &'a Schema, source: &'a Source) -> impl Display + 'a {
        Markup { page: self, schema, source }
    }
}

impl Display for Markup<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "<article hidden>\n<header><h1>{}</h1>", Text(Name(self.page.input.name())))?;
        self.summary(f)?;
        writeln!(f, "</header>\n<aside>")?;
        writeln!(f, "<details open><summary>Control flow</summary><figure></figure></details>")?;
        self.log(f, "Inlining", true)?;
        self.times(f)?;
        self.log(f, "What the other passes did", false)?;
        writeln!(f, "</aside>\n<main>")?;
        self.columns(f)?;
        writeln!(f, "</main>\n</article>")
    }
}

impl Markup<'_> {
    fn printer<'a>(&'a self, function: &'a Function) -> Printer<'a> {
        Printer::new(function, self.schema).with_source(self.source)
    }

    fn last_form(&self) -> &Function {
        self.page.steps.last().map_or(&self.page.input, |step| &step.function)
    }

    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let time = microseconds(self.page.steps.iter().map(|step| step.time).sum());
        match &self.page.outcome {
            Ok(code) => {
                let (bytes, exits) = (code.bytes().len(), code.metadata().decoder().exit_count());
                writeln!(
                    f,
                    "<p>bytes of code: {bytes} · exits: {exits} · compiled in {time} µs</p>"
                )
            }
            Err(error) => {
                let own = || self.printer(self.last_form()).error(*error).to_string();
                let cause = self.page.callees_fault.clone().unwrap_or_else(own);
                writeln!(f, "<pre class=\"refusal\">refused: {}</pre>", Text(cause))
            }
        }
    }

    fn log(&self, f: &mut Formatter<'_>, title: &str, is_of_calls: bool) -> fmt::Result {
        let remarks =
            self.page.remarks.iter().filter(|remark| remark.call.is_some() == is_of_calls);
        let printer = self.printer(self.last_form());
        write!(f, "<details open><summary>{title} ({})</summary><pre>", remarks.clone().count())?;
        remarks
            .into_iter()
            .try_for_each(|remark| writeln!(f, "{}", Text(remark.display_with(&printer))))?;
        writeln!(f, "</pre></details>")
    }

    fn times(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let most = self.page.steps.iter().map(|step| step.time.as_nanos()).max().unwrap_or(0);
        writeln!(f, "<details open><summary>Times, in µs</summary><table>")?;
        for step in &self.page.steps {
            let (name, time, share) =
                (step.stage.name(), microseconds(step.time), step.time.as_nanos());
            writeln!(
                f,
                "<tr><th>{name}<td>{time}<td><meter max=\"{most}\" value=\"{share}\"></meter>"
            )?;
        }
        writeln!(f, "</table></details>")
    }

    /// A stage that changes nothing gets no column.
    fn columns(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let steps = self.page.steps.iter().map(|step| (step.stage.name(), &step.function));
        let mut previous = String::new();
        for (title, function) in [("input", &self.page.input)].into_iter().chain(steps) {
            let text = self.printer(function).to_string();
            if text != previous {
                write!(f, "<section data-graph=\"{}\">", Text(self.graph(function)))?;
                writeln!(f, "<h2>{title}</h2><pre>{}</pre></section>", Text(&text))?;
            }
            previous = text;
        }
        let Ok(code) = &self.page.outcome else { return Ok(()) };
        let printer = self.printer(self.last_form());
        writeln!(
            f,
            "<section><h2>machine code</h2><pre>{}</pre></section>",
            Text(code.disassemble(&printer))
        )
    }

    /// A line for each block: its name, whether it is cold, and its successors.
    fn graph(&self, function: &Function) -> impl Display {
        fmt::from_fn(move |f| {
            function.blocks().try_for_each(|block| {
                let heat = if function.is_cold(block) { "cold" } else { "hot" };
                write!(f, "{} {heat}", self.source.block_name(block))?;
                function
                    .successors(block)
                    .try_for_each(|edge| write!(f, " {}", self.source.block_name(edge.0)))?;
                writeln!(f)
            })
        })
    }
}
