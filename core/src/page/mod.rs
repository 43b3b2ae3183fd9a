//! A view into the compiler: one compile as a web page.
//!
//! All that comes from the program is written as escaped text, never as markup or into the script. The script finds
//! the values and blocks in that text, and draws the graphs.

mod html;

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::ir::{Error, Function, Language, Schema};
use crate::{Code, Compiler, Remark, Stage};

/// The record of one compile: the IR after each stage, the times, the log and the machine code.
///
/// ```
/// use ripcord_core::ir::text::{Module, Source};
/// use ripcord_core::{Compiler, Options, Page};
///
/// let Module { schema, mut definitions } = Module::parse("function same(x: i64) -> i64 {\n return x\n}")?;
/// let (mut compiler, start) = (Compiler::new(Options::default()), std::time::Instant::now());
/// let page = compiler.compile_to_page(&mut definitions[0].function, &schema, &mut (), &|| start.elapsed());
/// let file = format!("{}{}", Page::PREAMBLE, page.html(&schema, &Source::default()));
/// assert!(file.contains("function same") && page.outcome.is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Page {
    /// What the compile gave.
    pub outcome: Result<Code, Error>,
    /// An error in a callee's body, in words.
    callees_fault: Option<String>,
    input: Function,
    steps: Vec<Step>,
    remarks: Vec<Remark>,
}

#[derive(Debug)]
struct Step {
    stage: Stage,
    time: Duration,
    function: Function,
}

impl Page {
    /// What a file starts with. The [`html`](Self::html) of any number of pages can follow, and nothing need end it.
    pub const PREAMBLE: &str = concat!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Ripcord</title>\n",
        "<meta http-equiv=\"Content-Security-Policy\" ",
        "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<style>\n",
        include_str!("style.css"),
        "</style>\n<script type=\"module\">\n",
        include_str!("graph.js"),
        include_str!("page.js"),
        "</script>\n<nav>Nothing was compiled.</nav>\n",
    );
}

impl Compiler {
    /// Compiles a function, and records how. `clock` gives the time since any fixed moment.
    pub fn compile_to_page(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        language: &mut dyn Language,
        clock: &dyn Fn() -> Duration,
    ) -> Page {
        let (input, mut steps) = (function.clone(), Vec::new());
        let (origins, mut start) = (core::mem::replace(&mut self.options.origins, true), clock());
        let outcome = self.compile_observed(function, schema, language, &mut |stage, function| {
            steps.push(Step {
                stage,
                time: clock().saturating_sub(start),
                function: function.clone(),
            });
            start = clock();
        });
        self.options.origins = origins;
        let error = outcome.as_ref().err().filter(|error| error.inlined.is_some());
        let callees_fault = error.map(|&error| self.explain(error, function, schema));
        Page { outcome, callees_fault, input, steps, remarks: self.log().remarks().into() }
    }
}
