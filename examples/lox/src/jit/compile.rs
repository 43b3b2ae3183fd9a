//! Drives Ripcord: sets it up for a program, and takes a unit from bytecode to installed code.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::error::Error;
use core::time::Duration;

use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Function, Schema};
use ripcord_core::runtime::{CodeId, Host, Interrupter, Runtime, Thread};
use ripcord_core::tier::{Fallback, Job, Policy, Tier};
use ripcord_core::{Code, Compiler};

use super::helpers::FAILED;
use super::language::Lox;
use super::schema::{Declared, function_signature, loop_signature};
use super::stack::{INLINE_DEPTH, MAX_FRAME_BYTES, NativeStack};
use super::translate::{Role, translate};
use super::unit::UnitId;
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
            check_promises: options.check_promises.into(),
            origins: options.dump_asm,
            passes: options.passes,
            memory_budget: COMPILE_BYTES,
            ..runtime.options()
        });
        compiler.inlining.limits.depth = INLINE_DEPTH;
        let policy = Policy {
            threshold: options.threshold,
            stack_bytes: MAX_FRAME_BYTES,
            ..Policy::default()
        };
        let mut jit = Self {
            thread,
            stack: NativeStack::new(options.native_stack_bytes),
            tiering: Tier::new(runtime, policy),
            compiler: RefCell::new(compiler),
            declared: Declared::new(&mut schema)?,
            schema,
            units: Table::default(),
            last_unit: (program.functions.len() + program.loops.len() - 1) as u32,
            targets: Vec::new(),
            options: *options,
            compile_time: Duration::ZERO,
            reported: Vec::new(),
        };
        jit.add_units(program);
        jit.add_entries(program)?;
        Ok(jit)
    }

    /// Gives each function an entry, so that callers can be compiled before it is.
    fn add_entries(&mut self, program: &Program) -> Fallible<()> {
        for (id, function) in self.units.ids().zip(program.functions.iter()) {
            let parameters = function.parameters().len();
            let fallback = Fallback::new(self.declared.interpret, &function_signature(parameters))
                .with_exit_on(FAILED);
            let entry = self.tiering.create_entry(
                id.into(),
                fallback,
                self.compiler.get_mut(),
                &self.schema,
            )?;
            self.declared.add_function(&mut self.schema, function, entry)?;
            let entry_cell = self.tiering.runtime.entry_cell(entry)?;
            self.targets.push(CallTarget { entry_cell, parameters: parameters as u32 });
        }
        Ok(())
    }
}

impl Context<'_> {
    /// Compiles a unit and installs it, unless that fails.
    #[cold]
    pub(super) fn compile(&mut self, mut job: Job) -> Option<CodeId> {
        let (id, start) = (UnitId::from(job.unit()), self.system.clock());
        self.generate(&mut job, id);
        let generated = self.system.clock();
        let mut text = job.code().map_or(String::new(), |code| self.dump(job.function(), code));
        let (dumped, outcome) = (self.system.clock(), job.install(self));
        self.tier.compile_time +=
            generated.saturating_sub(start) + self.system.clock().saturating_sub(dumped);
        self.stats.compile_us = self.tier.compile_time.as_micros() as u64;
        match &outcome {
            Ok(code) => self.note_installed(id, *code),
            Err(error) => {
                self.stats.compile_failures += 1;
                let Options { dump_ir, dump_asm, explain, trace_deopt, .. } = self.tier.options;
                if dump_ir || dump_asm || explain || trace_deopt {
                    text = format!("{} stays interpreted: {error}\n", self.name_of(id));
                }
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

    fn generate(&mut self, job: &mut Job, id: UnitId) {
        let (unit, schema) = (&self.tier.units[id], &self.tier.schema);
        let parameters = self.program.functions[unit.function].parameters().len();
        let (role, signature) = match unit.is_loop() {
            true => (Role::Loop, loop_signature()),
            false => (Role::Function, function_signature(parameters)),
        };
        let mut compiler = self.tier.compiler.borrow_mut();
        let mut lox = Lox { vm: self, confidence: self.tier.confidence(id) };
        translate(job.build(schema, &self.name_of(id), &signature), &lox, id, role);
        #[cfg(feature = "disassembler")]
        if self.tier.options.dump_html {
            let page =
                job.compile_to_page(&mut compiler, schema, &mut lox, &|| self.system.clock());
            let html = format!("{}", page.html(schema, &Default::default()));
            drop(compiler);
            _ = self.system.write(crate::Stream::Pages, html.as_bytes());
            return;
        }
        job.compile(&mut compiler, schema, &mut lox);
    }

    fn note_installed(&mut self, id: UnitId, installed: CodeId) {
        let Jit { tiering, stack, compiler, units, options, reported, .. } = &mut self.tier;
        stack.note_frame(tiering.largest_stack_bytes());
        if options.trace_deopt {
            reported.extend(tiering.runtime.hold(installed));
        }
        let code = tiering.runtime.code(installed).expect("it has just been installed");
        let (metadata, log) = (code.metadata(), compiler.get_mut().log());
        self.stats.functions_compiled += 1;
        self.stats.loops_compiled += u64::from(units[id].is_loop());
        self.stats.inlined_calls += log.inlined_calls() as u64;
        self.stats.guards_removed += log.guards_removed() as u64;
        self.stats.allocations_removed += log.allocations_removed() as u64;
        self.stats.code_bytes += code.bytes().len() as u64;
        self.stats.metadata_bytes += metadata.bytes().len() as u64;
        self.stats.exit_sites += metadata.decoder().exit_count() as u64;
    }

    /// What the options ask to see of the unit that was compiled last.
    #[cfg_attr(not(feature = "disassembler"), expect(unused_variables))]
    fn dump(&self, ir: &Function, code: &Code) -> String {
        let Jit { compiler, schema, options, .. } = &self.tier;
        let (compiler, mut text) = (compiler.borrow(), String::new());
        if options.explain {
            text += &format!("compiled {}\n{}", ir.name(), compiler.log().display(schema));
        }
        if options.dump_ir {
            text += &format!("{}\n", Printer::new(ir, schema));
        }
        #[cfg(feature = "disassembler")]
        if options.dump_asm {
            text += &format!("{}\n", code.disassemble(&Printer::new(ir, schema)));
        }
        text
    }
}
