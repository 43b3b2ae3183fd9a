//! A file of IR text, and what the compiler makes of its functions.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, iter};

use anyhow::{Context, Result, anyhow, ensure};

use ripcord_core::ir::text::{self, Definition, Location, Module, Name, Printer};
use ripcord_core::ir::{self, Callee, Function};
use ripcord_core::{Code, Compiler, Options, Page, Remark, Stage};
use ripcord_host_test::{Program, parse};

use crate::directives::{self, Expectation};

/// The stages that leave IR to look at.
pub(crate) fn stages_with_ir() -> impl Iterator<Item = Stage> {
    Stage::ALL.iter().copied().filter(|&stage| stage < Stage::Select)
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
    /// The form that the stage's first run leaves or, if it is skipped, that a later one starts from. After `lower`, it is what the
    /// back end gets.
    pub(crate) fn after(&self, stage: Stage) -> &Function {
        let first = |stage| self.forms.iter().position(|form| form.0 == stage);
        let before = |stage| first(stage)?.checked_sub(1);
        let find = |stage| match stage {
            // It runs between the other stages too, so its last run before lowering counts.
            Stage::Sweep => {
                [Stage::Lower, Stage::Loops, Stage::Select].into_iter().filter_map(before).min()
            }
            _ => first(stage).map(|at| {
                at + self.forms[at + 1..].iter().take_while(|form| form.0 == stage).count()
            }),
        };
        let later = Stage::ALL.iter().filter(|&&next| next > stage && next != Stage::Sweep);
        let skipped = || later.filter_map(|&next| before(next)).min();
        let found = find(stage).or_else(skipped).filter(|_| stage != Stage::Lower);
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
        step: Stage,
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
