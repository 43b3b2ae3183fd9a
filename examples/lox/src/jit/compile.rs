//! Drives Ripcord: sets it up for a program, and takes a unit from bytecode to installed code.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::error::Error;
use core::time::Duration;

use hashbrown::HashMap;
use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Function, Schema};
use ripcord_core::runtime::{CodeId, Host, Interrupter, Runtime, Thread};
use ripcord_core::{Code, Compiler, Passes};

use super::language::Lox;
use super::schema::{Declared, function_signature, loop_signature};
use super::stack::{INLINE_DEPTH, MAX_FRAME_BYTES, NativeStack};
use super::translate::{Role, translate, translate_fallback};
use super::unit::{self, Unit, UnitId};
use super::{CallTarget, Context, Jit};
use crate::bytecode::Program;
use crate::options::Options;
use crate::table::Table;

/// A unit that might take more memory to compile stays interpreted.
const COMPILE_BYTES: usize = 1 << 30;

type Fallible<T> = Result<T, Box<dyn Error>>;

impl Jit {
    pub(crate) fn new(
        program: &Program,
        host: impl Host + 'static,
        options: &Options,
        interrupter: Interrupter,
    ) -> Fallible<Self> {
        let (mut runtime, mut schema) = (Runtime::new(host)?, Schema::new());
        let mut thread = Thread::new(&mut runtime);
        thread.set_interrupter(interrupter);
        thread.set_stress_period(options.stress_deopt.map_or(0, u64::from));
        let mut compiler = Compiler::new(ripcord_core::Options {
            stress: options.stress_deopt.is_some(),
            origins: options.dump_asm,
            // The stubs that are compiled first have nothing to optimize.
            passes: Passes::empty(),
            memory_budget: COMPILE_BYTES,
            ..runtime.options()
        });
        compiler.inlining.limits.depth = INLINE_DEPTH;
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
            compile_time: Duration::ZERO,
            spent: 0,
        };
        jit.add_functions(program)?;
        jit.compiler.get_mut().0.options.passes = options.passes;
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
    /// Compiles a unit. If that fails, it stays interpreted for good.
    #[cold]
    pub(super) fn compile(&mut self, unit: UnitId) -> Option<CodeId> {
        let start = self.system.clock();
        let outcome = self.generate(unit).and_then(|code| self.adopt(unit, code));
        self.tier.compile_time += self.system.clock().saturating_sub(start);
        self.stats.compile_us = self.tier.compile_time.as_micros() as u64;
        let mut text = outcome.as_ref().map_or(String::new(), |&code| self.dump(code));
        if let Err(error) = &outcome {
            self.stats.compile_failures += 1;
            self.tier.units[unit].give_up();
            let Options { dump_ir, dump_asm, explain, trace_deopt, .. } = self.tier.options;
            if dump_ir || dump_asm || explain || trace_deopt {
                text = format!("{} stays interpreted: {error}\n", self.name_of(unit));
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

    fn generate(&mut self, id: UnitId) -> Fallible<Code> {
        let (unit, schema) = (&self.tier.units[id], &self.tier.schema);
        let parameters = self.program.functions[unit.function].parameters().len();
        let (role, signature) = match unit.is_loop() {
            true => (Role::Loop, loop_signature()),
            false => (Role::Function, function_signature(parameters)),
        };
        let mut tools = self.tier.compiler.borrow_mut();
        let (compiler, ir) = &mut *tools;
        let mut lox = Lox { vm: self, confidence: unit.confidence() };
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

    /// Installs a unit's code, and counts it.
    fn adopt(&mut self, id: UnitId, code: Code) -> Fallible<CodeId> {
        let (code_bytes, metadata) = (code.bytes().len(), code.metadata());
        let (metadata_bytes, exits) = (metadata.bytes().len(), metadata.decoder().exit_count());
        let code = self.tier.install(code)?;
        let (unit, log) = (&mut self.tier.units[id], self.tier.compiler.get_mut().0.log());
        unit.compiled = Some(code);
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
    fn dump(&self, code: CodeId) -> String {
        let Jit { compiler, schema, options, .. } = &self.tier;
        let ((compiler, ir), mut text) = (&*compiler.borrow(), String::new());
        if options.explain {
            text += &format!("compiled {}\n{}", ir.name(), compiler.log().display(schema));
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
