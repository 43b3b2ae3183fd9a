//! Reads a case: IR text, with comments that say on which heap it runs, and how it is compiled and called.

use anyhow::{Context, Result, bail};
use ripcord_core::Passes;
use ripcord_core::ir::text::Module;
use ripcord_core::ir::{Opcode, Type};

use super::layout::Layouts;
use super::{Collector, native};
use crate::program::Program;

pub(super) struct Call {
    pub(super) function: usize,
    /// One for each parameter but the references, which get new records.
    pub(super) numbers: Vec<i64>,
}

pub(super) struct Case {
    pub(super) program: Program,
    pub(super) layouts: Layouts,
    pub(super) collector: Collector,
    pub(super) passes: Passes,
    pub(super) checks_promises: bool,
    pub(super) calls: Vec<Call>,
}

/// The rest of each line that starts with `;>` and the keyword.
fn directives<'a>(text: &'a str, keyword: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines()
        .filter_map(move |line| Some(line.strip_prefix(";> ")?.strip_prefix(keyword)?.trim()))
}

/// Every function may be inlined, and every other callee is a helper.
fn link(mut module: Module) -> Program {
    let callees: Vec<_> = module.schema.callees().map(|(callee, _)| callee).collect();
    for &callee in &callees {
        if module.definition(&module.schema[callee].name).is_none() {
            module.link(callee, native::helper(callee.index()));
        }
    }
    let mut program = Program::link(module);
    callees.into_iter().for_each(|callee| _ = program.offer(callee));
    program
}

fn read_call(program: &Program, line: &str) -> Result<Call> {
    let mut words = line.split_whitespace();
    let name = words.next();
    let function = program.functions.iter().position(|function| Some(function.name()) == name);
    let function = function.with_context(|| format!("`call {line}` names no function"))?;
    let numbers: Vec<_> = words.map(str::parse).collect::<Result<_, _>>()?;
    let parameters = &program.functions[function].signature().parameters;
    if numbers.len() != parameters.iter().filter(|ty| !ty.is_reference()).count() {
        bail!("`call {line}` needs a number for each parameter that is no reference");
    }
    Ok(Call { function, numbers })
}

impl Case {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let name = directives(text, "collector").next();
        let collector = Collector::ALL.into_iter().find(|collector| Some(collector.name()) == name);
        let collector = collector.context("the case names no known collector")?;
        let prelude =
            include_str!("prelude.rir").replace(Type::Traced.name(), collector.reference().name());
        let program = link(Module::parse_with(text, Module::parse(&prelude)?.schema)?);
        let mut passes = Passes::all();
        for name in directives(text, "without").flat_map(str::split_whitespace) {
            passes -= Passes::from_name(&name.to_uppercase())
                .with_context(|| format!("{name} is no pass"))?;
        }
        Ok(Self {
            layouts: Layouts::new(&program.schema).context("the case declares no kind `record`")?,
            calls: directives(text, "call")
                .map(|line| read_call(&program, line))
                .collect::<Result<_>>()?,
            program,
            collector,
            passes,
            checks_promises: directives(text, "check_promises").next().is_some(),
        })
    }

    pub(super) fn has_drops(&self) -> bool {
        self.program.functions.iter().any(|function| {
            let mut values = function.blocks().flat_map(|block| function.body(block));
            values.any(|&value| matches!(function[value].opcode, Opcode::Drop | Opcode::TryDrop))
        })
    }
}
