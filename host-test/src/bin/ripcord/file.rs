//! A file of IR text, and what the compiler makes of its functions.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, iter};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use ripcord_core::ir::text::{self, Definition, Location, Module, Name, Printer};
use ripcord_core::ir::{self, Callee, Function};
use ripcord_core::{Code, Compiler, Options, Page, Remark, Stage};
use ripcord_host_test::{Program, parse};

use crate::directives::{self, Expectation};

/// A stage that leaves IR to look at.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, ValueEnum)]
pub(crate) enum Step {
    /// The input, checked
    Verify,
    /// Variables are SSA values
    Promote,
    /// Folded and numbered, without needless checks and accesses
    Simplify,
    /// With callees in place of calls
    Inline,
    /// Without the slots and polls that nothing can observe
    Trim,
    /// With allocations removed or put off
    Escape,
    /// With raw values in place of boxes
    Unbox,
    /// With blocks merged and jumps threaded
    Clean,
    /// With loops' first iterations peeled
    Peel,
    /// With what a loop stores carried to its next iteration's loads
    Carry,
    /// With write barriers
    Barrier,
    /// With retains and releases
    Own,
    /// Fully optimized, and without dead code
    Sweep,
    /// Expanded, and optimized again: what the back end gets
    Lower,
}

impl Step {
    fn stage(self) -> Stage {
        match self {
            Step::Verify => Stage::Verify,
            Step::Promote => Stage::Promote,
            Step::Simplify => Stage::Simplify,
            Step::Inline => Stage::Inline,
            Step::Trim => Stage::Trim,
            Step::Escape => Stage::Escape,
            Step::Unbox => Stage::Unbox,
            Step::Clean => Stage::Clean,
            Step::Peel => Stage::Peel,
            Step::Carry => Stage::Carry,
            Step::Barrier => Stage::Barrier,
            Step::Own => Stage::Own,
            Step::Sweep => Stage::Sweep,
            Step::Lower => Stage::Lower,
        }
    }
}

pub(crate) struct File {
    path: PathBuf,
    pub(crate) text: String,
    /// For an excerpt, the number that each line has in the whole file.
    line_numbers: Vec<u32>,
    pub(crate) module: Module,
    /// The same, with a target for each callee that has none.
    linked: Program,
}

/// One function's way through the compiler.
pub(crate) struct Compilation {
    /// The function after each stage, in the order in which they ran.
    pub(crate) forms: Vec<(Stage, Function)>,
    pub(crate) remarks: Vec<Remark>,
    lowered: Function,
    code: Code,
}

impl Compilation {
    /// The form that the step's first run leaves or, if it is skipped, that a later one starts from.
    pub(crate) fn after(&self, step: Step) -> &Function {
        let find = |step: Step| {
            let mut forms = self.forms.iter();
            match step {
                // It runs between the other stages too, so its last run before lowering counts.
                Step::Sweep => forms
                    .position(|form| matches!(form.0, Stage::Lower | Stage::Select))
                    .map(|at| at - 1),
                _ => forms.position(|form| form.0 == step.stage()),
            }
        };
        let later = Step::value_variants().iter().filter(|&&next| next > step);
        let skipped = || later.filter_map(|&step| find(step)?.checked_sub(1)).min();
        let found = find(step).or_else(skipped).filter(|_| step != Step::Lower);
        found.map_or(&self.lowered, |at| &self.forms[at].1)
    }
}

/// Reads no more than the limit, so that an endless input is refused.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, name, limit) = (Vec::new(), path.display(), text::MAXIMUM_BYTES);
    fs::File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| name.to_string())?;
    ensure!(bytes.len() <= limit, "{name}:1:1: too many bytes of text: the limit is {limit}");
    String::from_utf8(bytes).with_context(|| name.to_string())
}

impl File {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::new(path, read_text(path)?, Vec::new())
    }

    /// A file of some of this one's lines, each after its number. Its errors have their places in this one.
    pub(crate) fn excerpt(&self, lines: &[(u32, &str)]) -> Result<Self> {
        let (numbers, lines): (_, Vec<_>) = lines.iter().copied().unzip();
        Self::new(&self.path, lines.join("\n"), numbers)
    }

    fn new(path: &Path, text: String, line_numbers: Vec<u32>) -> Result<Self> {
        let module = parse(&text).map_err(|error| anyhow!("{}:{error}", path.display()))?;
        let file =
            Self { path: path.into(), text, line_numbers, linked: Program::default(), module };
        Ok(Self { linked: file.link(file.module.clone())?, ..file })
    }

    /// Links the file's module or a variant of it, with the functions that are marked as inlinable.
    pub(crate) fn link(&self, module: Module) -> Result<Program> {
        let mut callees: HashMap<_, Vec<_>> = HashMap::new();
        for (callee, function) in Program::callee_functions(&module) {
            callees.entry(function).or_default().push(callee);
        }
        let mut program = Program::link(module);
        for (function, directives) in directives::read(self)?.iter().enumerate() {
            for directive in directives {
                if let Expectation::Inlinable(offer) = &directive.expectation {
                    for &callee in callees.get(&function).into_iter().flatten() {
                        offer.apply(&mut program, callee, function);
                    }
                }
            }
        }
        Ok(program)
    }

    /// Whether calls of the callee may be inlined.
    pub(crate) fn offers(&self, callee: Callee) -> bool {
        self.linked.bodies.contains_key(&callee)
    }

    pub(crate) fn error(&self, cause: impl Display) -> anyhow::Error {
        anyhow!("{}: {cause}", self.path.display())
    }

    pub(crate) fn error_at(&self, location: Location, cause: impl Display) -> anyhow::Error {
        let line = *self.line_numbers.get(location.line as usize - 1).unwrap_or(&location.line);
        anyhow!("{}:{}: {cause}", self.path.display(), Location { line, ..location })
    }

    pub(crate) fn explain(&self, function: usize, error: ir::Error) -> text::Error {
        self.module.definitions[function].printer(&self.module.schema).explain(error)
    }

    pub(crate) fn refusal(&self, function: usize, error: ir::Error) -> anyhow::Error {
        let text::Error { location, cause } = self.explain(function, error);
        self.error_at(location, cause)
    }

    pub(crate) fn functions(&self) -> Range<usize> {
        0..self.module.definitions.len()
    }

    pub(crate) fn function_named(&self, name: &str) -> Result<usize> {
        let found = self
            .module
            .definitions
            .iter()
            .position(|definition| definition.function.name() == name);
        found.ok_or_else(|| self.error(format_args!("unknown function `{}`", Name(name))))
    }

    /// Prints one of a function's forms with the file's names.
    pub(crate) fn printer<'a>(&'a self, function: usize, form: &'a Function) -> Printer<'a> {
        let source = &self.module.definitions[function].source;
        Printer::new(form, &self.module.schema).with_source(source)
    }

    pub(crate) fn compile(
        &self,
        function: usize,
        options: Options,
    ) -> Result<Compilation, ir::Error> {
        let mut lowered = self.linked.functions[function].clone();
        let mut forms = Vec::new();
        let mut keep = |stage, form: &Function| forms.push((stage, form.clone()));
        let (mut compiler, schema) = (self.compiler(options), &self.linked.schema);
        let code = compiler.compile_observed(&mut lowered, schema, &mut &self.linked, &mut keep)?;
        Ok(Compilation { forms, remarks: compiler.log().remarks().into(), lowered, code })
    }

    fn accepted(&self, function: usize, options: Options) -> Result<Compilation> {
        self.compile(function, options).map_err(|error| self.refusal(function, error))
    }

    pub(crate) fn refusals(&self) -> Vec<anyhow::Error> {
        let options = crate::checked(ripcord_host_linux::cpu_features());
        self.functions().filter_map(|function| self.accepted(function, options).err()).collect()
    }

    /// The chosen functions after a stage, with the declarations that they use.
    pub(crate) fn optimized(
        &self,
        chosen: &[usize],
        step: Step,
        options: Options,
    ) -> Result<String> {
        let mut definitions = Vec::new();
        for &number in chosen {
            let function = self.accepted(number, options)?.after(step).clone();
            let source = self.module.definitions[number].source.clone();
            definitions.push(Definition { function, source });
        }
        let module = Module { schema: self.module.schema.clone(), definitions };
        Ok(module.with_used_declarations().to_string())
    }

    /// What the passes did to a function, a line each, with the file's names.
    pub(crate) fn log(&self, function: usize, options: Options) -> Result<Vec<String>> {
        let printer = self.module.definitions[function].printer(&self.module.schema);
        let remarks = self.accepted(function, options)?.remarks;
        Ok(remarks.iter().map(|remark| remark.display_with(&printer).to_string()).collect())
    }

    /// A file with a page for each of the chosen functions, also for one that is refused.
    pub(crate) fn pages(&self, chosen: &[usize], options: Options) -> String {
        let (mut compiler, start) = (self.compiler(options), Instant::now());
        let pages = chosen.iter().map(|&number| {
            let (function, clock) =
                (&mut self.linked.functions[number].clone(), || start.elapsed());
            let page =
                compiler.compile_to_page(function, &self.linked.schema, &mut &self.linked, &clock);
            page.html(&self.module.schema, &self.module.definitions[number].source).to_string()
        });
        iter::once(Page::PREAMBLE.into()).chain(pages).collect()
    }

    fn compiler(&self, options: Options) -> Compiler {
        let mut compiler = Compiler::new(options);
        compiler.inlining.denied.clone_from(&self.linked.inlining.denied);
        compiler
    }

    pub(crate) fn listing(&self, function: usize, options: Options) -> Result<String> {
        let Compilation { lowered, code, .. } = self.accepted(function, options)?;
        Ok(code.disassemble(&self.printer(function, &lowered)).to_string())
    }
}
