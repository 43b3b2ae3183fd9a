//! Drives Ripcord: sets it up for a program, and takes a unit from bytecode to installed code.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::error::Error;

use hashbrown::HashMap;
use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Function, Schema};
use ripcord_core::runtime::{CodeId, Host, Runtime, Thread};
use ripcord_core::{Code, Compiler, Passes};

use super::budget::{Budget, Effort};
use super::language::Lox;
use super::schema::{Declared, function_signature, loop_signature};
use super::stack::{INLINE_DEPTH, MAX_FRAME_BYTES, NativeStack};
use super::translate::{Role, translate, translate_fallback};
use super::unit::{self, Unit, UnitId};
use super::{CallTarget, Context, Jit};
use crate::bytecode::{Op, Program};
use crate::options::Options;
use crate::system::System;
use crate::table::Table;

/// A unit that might take more memory to compile stays interpreted.
const COMPILE_BYTES: usize = 1 << 30;
/// The most sites that get a table for a cheap compile's sake. Later ones test for each shape.
const MOST_TABLES: u32 = 512;

type Fallible<T> = Result<T, Box<dyn Error>>;

impl Jit {
    pub(crate) fn new(
        program: &Program,
        host: impl Host + 'static,
        options: &Options,
        system: &mut dyn System,
    ) -> Fallible<Self> {
        let (mut runtime, mut schema) = (Runtime::new(host)?, Schema::new());
        let mut thread = Thread::new(&mut runtime);
        thread.set_interrupter(system.interrupter());
        thread.set_stress_period(options.stress_deopt.map_or(0, u64::from));
        let mut compiler = Compiler::new(ripcord_core::Options {
            stress: options.stress_deopt.is_some(),
            origins: options.dump_asm,
            memory_budget: COMPILE_BYTES,
            ..runtime.options()
        });
        compiler.inlining.limits.depth = INLINE_DEPTH;
        let start = system.clock();
        let mut jit = Self {
            thread,
            stack: NativeStack::new(options.native_stack_bytes),
            runtime,
            compiler: RefCell::new((compiler, Function::new())),
            declared: Declared::new(&mut schema)?,
            schema,
            units: Table::default(),
            first_loop: program.functions.len() as u32,
            targets: Vec::new(),
            options: *options,
            tables_left: MOST_TABLES,
            budget: Budget::new(options.compile_share, start, program.code.len()),
        };
        jit.add_functions(program)?;
        jit.budget.charge(start, system.clock());
        for code in program.loops.iter() {
            let function = program.function_at(code.start);
            jit.units.push(Unit::new(function, code.clone(), None, options.threshold));
        }
        unit::link_outer(&mut jit.units);
        Ok(jit)
    }

    /// Gives each function an entry, so that callers can be compiled before it is.
    fn add_functions(&mut self, program: &Program) -> Fallible<()> {
        let mut fallbacks = HashMap::new();
        for (id, function) in program.functions.ids().zip(program.functions.iter()) {
            let parameters = function.parameters().len();
            if !fallbacks.contains_key(&parameters) {
                fallbacks.insert(parameters, self.compile_fallback(parameters)?);
            }
            let entry = self.runtime.create_entry(Some(fallbacks[&parameters]))?;
            self.declared.add_function(&mut self.schema, function, entry)?;
            let entry_cell = self.runtime.entry_cell(entry)?;
            self.targets.push(CallTarget { entry_cell, parameters: parameters as u32 });
            self.units.push(Unit::new(
                id,
                function.code.clone(),
                Some(entry),
                self.options.threshold,
            ));
        }
        Ok(())
    }

    fn compile_fallback(&mut self, parameters: usize) -> Fallible<CodeId> {
        let (compiler, ir) = self.compiler.get_mut();
        translate_fallback(
            ir.build(&self.schema, "fallback", &function_signature(parameters)),
            &self.declared,
        );
        compiler.options.passes = Passes::empty();
        let code = compiler.compile(ir, &self.schema, &mut ())?;
        self.install(code)
    }

    fn install(&mut self, code: Code) -> Fallible<CodeId> {
        if code.stack_bytes() > MAX_FRAME_BYTES {
            return Err(format!("its frame takes more than {MAX_FRAME_BYTES} bytes").into());
        }
        self.stack.note_frame(code.stack_bytes());
        self.runtime.reclaim([&self.thread]);
        // No Lox code runs during a compile, so no assumption can have broken since it began.
        Ok(self.runtime.install(code, self.runtime.ticket())?)
    }
}

impl Context<'_> {
    /// Compiles a unit. If that fails, it stays as it is for good: interpreted, or with its cheap code.
    #[cold]
    pub(super) fn compile(&mut self, unit: UnitId, effort: Effort) -> Option<CodeId> {
        let start = self.system.clock();
        let outcome = self.generate(unit, effort).and_then(|code| self.adopt(unit, code));
        self.tier.budget.charge(start, self.system.clock());
        self.stats.cheap_compiles += u64::from(outcome.is_ok() && effort < Effort::Full);
        let mut text = outcome.as_ref().map_or(String::new(), |&code| self.dump(code, effort));
        if let Err(error) = &outcome {
            self.stats.compile_failures += 1;
            let has_code = self.tier.units[unit].compiled.is_some();
            match has_code {
                true => self.tier.units[unit].may_improve = false,
                false => self.tier.units[unit].give_up(),
            }
            let Options { dump_ir, dump_asm, explain, trace_deopt, .. } = self.tier.options;
            if dump_ir || dump_asm || explain || trace_deopt {
                let fate = if has_code { "keeps its code" } else { "stays interpreted" };
                text = format!("{} {fate}: {error}\n", self.name_of(unit));
            }
        }
        self.diagnose(&text);
        outcome.ok()
    }

    fn name_of(&self, id: UnitId) -> String {
        let unit = &self.tier.units[id];
        let name = &self.program.functions[unit.function].name;
        let line = self.program.lines[unit.code.start as usize];
        if unit.is_loop() { format!("{name}.loop{line}") } else { name.clone() }
    }

    fn generate(&mut self, id: UnitId, effort: Effort) -> Fallible<Code> {
        let uses_tables = effort < Effort::Full && self.tier.units[id].trusts_tables();
        if uses_tables {
            self.fill_tables(id);
        }
        let (unit, schema) = (&self.tier.units[id], &self.tier.schema);
        let parameters = self.program.functions[unit.function].parameters().len();
        let (role, signature) = match unit.is_loop() {
            true => (Role::Loop, loop_signature()),
            false => (Role::Function, function_signature(parameters)),
        };
        let mut tools = self.tier.compiler.borrow_mut();
        let (compiler, ir) = &mut *tools;
        compiler.options.passes = self.tier.options.passes & effort.passes();
        let mut lox = Lox { vm: self, confidence: unit.confidence(), effort, uses_tables };
        translate(ir.build(schema, &self.name_of(id), &signature), &lox, id, role);
        #[cfg(feature = "disassembler")]
        if self.tier.options.dump_html {
            let page = compiler.compile_to_page(ir, schema, &mut lox, &|| self.system.clock());
            let html = format!("{}", page.html(schema, &Default::default()));
            drop(tools);
            _ = self.system.write(crate::Stream::Pages, html.as_bytes());
            return Ok(page.outcome?);
        }
        let code = compiler.compile(ir, schema, &mut lox);
        code.map_err(|error| compiler.explain(error, ir, schema).into())
    }

    fn fill_tables(&mut self, id: UnitId) {
        for &op in self.program.instructions(&self.tier.units[id].code) {
            if let Op::GetProperty(site) | Op::SetProperty(site) | Op::Invoke(_, site) = op
                && self.tier.tables_left > 0
            {
                self.tier.tables_left -= u32::from(self.sites[site].cache_if_polymorphic());
            }
        }
    }

    /// Installs a unit's code, and counts it.
    fn adopt(&mut self, id: UnitId, code: Code) -> Fallible<CodeId> {
        let (code_bytes, metadata) = (code.bytes().len(), code.metadata());
        let (metadata_bytes, exits) = (metadata.bytes().len(), metadata.decoder().exit_count());
        let code = self.tier.install(code)?;
        self.tier.withdraw(id);
        let (compiler, ir) = self.tier.compiler.get_mut();
        let (unit, log) = (&mut self.tier.units[id], compiler.log());
        self.tier.budget.reckon(ir.value_count());
        if let Some(entry) = unit.entry {
            self.tier.runtime.set_entry(entry, code)?;
        }
        if !unit.has_been_compiled() && !unit.is_loop() {
            self.tier.budget.release(unit.code.len());
        }
        unit.adopt(code);
        self.stats.functions_compiled += 1;
        self.stats.loops_compiled += u64::from(unit.is_loop());
        self.stats.inlined_calls += log.inlined_calls() as u64;
        self.stats.guards_removed += log.guards_removed() as u64;
        self.stats.allocations_removed += log.allocations_removed() as u64;
        self.stats.code_bytes += code_bytes as u64;
        self.stats.metadata_bytes += metadata_bytes as u64;
        self.stats.exit_sites += exits as u64;
        Ok(code)
    }

    /// What the options ask to see of the unit that was compiled last.
    #[cfg_attr(not(feature = "disassembler"), expect(unused_variables))]
    fn dump(&self, code: CodeId, effort: Effort) -> String {
        let Jit { compiler, schema, options, .. } = &self.tier;
        let ((compiler, ir), mut text) = (&*compiler.borrow(), String::new());
        if options.explain {
            let limit = match effort {
                Effort::Plain => " without inlining, to keep within the budget",
                Effort::Light => " with little inlining, to keep within the budget",
                Effort::Full => "",
            };
            text += &format!("compiled {}{limit}\n{}", ir.name(), compiler.log().display(schema));
        }
        if options.dump_ir {
            text += &format!("{}\n", Printer::new(ir, schema));
        }
        #[cfg(feature = "disassembler")]
        if options.dump_asm
            && let Ok(code) = self.tier.runtime.code(code)
        {
            text += &format!("{}\n", code.disassemble(&Printer::new(ir, schema)));
        }
        text
    }
}
