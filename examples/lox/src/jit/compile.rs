//! Drives Ripcord: sets it up for a program, and takes a unit from bytecode to installed code.

use alloc::boxed::Box;
use alloc::format;
use core::error::Error;
use core::mem;
use core::time::Duration;

use hashbrown::HashMap;
use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Declaration, Effects, Function, Schema, Target};
use ripcord_core::runtime::{CodeId, Host, Runtime, Thread};
use ripcord_core::{Code, Compiler};

use super::schema::{Declared, function_signature};
use super::stack::{MAX_FRAME_BYTES, NativeStack};
use super::translate::{translate, translate_fallback};
use super::unit::{Unit, UnitId};
use super::{Context, Jit};
use crate::bytecode::Program;
use crate::options::Options;
use crate::table::Table;

type Fallible<T> = Result<T, Box<dyn Error>>;

impl Jit {
    pub(crate) fn new(
        program: &Program,
        host: impl Host + 'static,
        options: &Options,
    ) -> Fallible<Self> {
        let (runtime, mut schema) = (Runtime::new(host)?, Schema::new());
        let mut thread = Thread::new(&runtime);
        thread.set_stress_period(options.stress_deopt.map_or(0, u64::from));
        let compiler = Compiler::new(ripcord_core::Options {
            features: runtime.features(),
            stress: options.stress_deopt.is_some(),
            origins: options.dump_asm,
            ..Default::default()
        });
        let mut jit = Self {
            thread,
            stack: NativeStack::new(options.native_stack_bytes),
            runtime,
            compiler,
            ir: Function::new(),
            declared: Declared::new(&mut schema)?,
            schema,
            units: Table::default(),
            first_loop: program.functions.len() as u32,
            options: *options,
            compile_time: Duration::ZERO,
        };
        jit.add_functions(program)?;
        for code in program.loops.iter() {
            let function = program.function_at(code.start);
            jit.units.push(Unit::new(function, code.clone(), None, options.threshold));
        }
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
            let declaration = Declaration::new(
                &*function.name,
                function_signature(parameters),
                Target::Entry(entry),
            );
            let callee = self.schema.declare(declaration.with_effects(Effects::USER_CODE))?;
            self.declared.functions.push(callee);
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
        translate_fallback(&self.schema, &self.declared, parameters, &mut self.ir);
        let code = self.compiler.compile(&mut self.ir, &self.schema, &mut &self.declared)?;
        self.install(code)
    }

    fn install(&mut self, code: Code) -> Fallible<CodeId> {
        if code.stack_bytes() > MAX_FRAME_BYTES {
            return Err(format!("its frame takes more than {MAX_FRAME_BYTES} bytes").into());
        }
        self.stack.note_frame(code.stack_bytes());
        // No Lox code runs during a compile, so no assumption can have broken since it began.
        Ok(self.runtime.install(code, self.runtime.ticket())?)
    }
}

impl Context<'_> {
    /// Compiles a unit. If that fails, it stays interpreted for good.
    #[cold]
    pub(super) fn compile(&mut self, unit: UnitId) -> Option<CodeId> {
        let (start, mut ir) = (self.system.clock(), mem::take(&mut self.tier.ir));
        let outcome = self.try_compile(unit, &mut ir);
        self.tier.compile_time += self.system.clock().saturating_sub(start);
        self.stats.compile_us = self.tier.compile_time.as_micros() as u64;
        if let Err(error) = &outcome {
            self.stats.compile_failures += 1;
            self.tier.units[unit].give_up();
            let Options { dump_ir, dump_asm, trace_deopt, .. } = self.tier.options;
            if dump_ir || dump_asm || trace_deopt {
                self.diagnose(&format!("{} stays interpreted: {error}\n", ir.name()));
            }
        }
        self.tier.ir = ir;
        outcome.ok()
    }

    fn try_compile(&mut self, id: UnitId, ir: &mut Function) -> Fallible<CodeId> {
        translate(self, id, ir);
        let Jit { compiler, schema, declared, .. } = &mut self.tier;
        let code = compiler.compile(ir, schema, &mut &*declared)?;
        self.dump(ir, &code);
        let (code_bytes, metadata) = (code.bytes().len(), code.metadata());
        let (metadata_bytes, exits) = (metadata.bytes().len(), metadata.decoder().exit_count());
        let code = self.tier.install(code)?;
        let unit = &mut self.tier.units[id];
        if let Some(entry) = unit.entry {
            self.tier.runtime.set_entry(entry, code)?;
        }
        unit.compiled = Some(code);
        self.stats.functions_compiled += 1;
        self.stats.loops_compiled += u64::from(unit.is_loop());
        self.stats.code_bytes += code_bytes as u64;
        self.stats.metadata_bytes += metadata_bytes as u64;
        self.stats.exit_sites += exits as u64;
        Ok(code)
    }

    #[cfg_attr(not(feature = "disassembler"), expect(unused_variables))]
    fn dump(&mut self, ir: &Function, code: &Code) {
        if self.tier.options.dump_ir {
            self.diagnose(&format!("{}\n", Printer::new(ir, &self.tier.schema)));
        }
        #[cfg(feature = "disassembler")]
        if self.tier.options.dump_asm {
            self.diagnose(&format!("{}\n", code.disassemble(&Printer::new(ir, &self.tier.schema))));
        }
    }
}
