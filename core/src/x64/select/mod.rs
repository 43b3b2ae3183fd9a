//! Instruction selection, by maximal munch: one backward walk that turns lowered IR into steps and recipes.
//!
//! ```text
//! tag = load.i8 [p + 8]
//! same = cmp eq tag, 19     =>    cmp byte ptr [p+8], 19
//! guard same at here              jne exit
//! ```
//!
//! An instruction gets a step only if a later step names it as an operand. So to fuse an address, a comparison or a load
//! into its user is simply to name its operands instead. V8's and Cranelift's selectors work in the same way.

mod addresses;
mod arithmetic;
mod atomics;
mod calls;
mod conditions;

use core::hint::select_unpredictable;

use super::CpuFeatures;
use super::recipe::{AddressMode, Recipe, Source};
use crate::analysis::{Cfg, Layout};
use crate::ir::{
    Block, Form, Function, Instruction, Opcode, Opcodes, Schema, Site, SiteId, StackSlot, Type,
    Value,
};
use crate::list::List;
use crate::opt::Uses;
use crate::regalloc::{Constraint, Liveness, Machine, Program, ProgramBuilder, StepKind};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Selector {
    pub(crate) program: Program,
    /// One for each of the program's rows.
    pub(super) recipes: List<Recipe>,
    /// The addresses of the steps that have one, last first.
    pub(super) modes: List<AddressMode>,
    pub(super) calls: Calls,
    /// The loads that a later step makes itself.
    is_fused: Table<Value, bool>,
}

/// What a function's calls need.
#[derive(Default)]
pub(super) struct Calls {
    /// The most bytes of arguments that one passes on the stack.
    pub(super) outgoing_bytes: i32,
    /// Where vector calls put their arguments.
    pub(super) vector: Option<StackSlot>,
    /// Whether any leaves compiled code.
    pub(super) any_native: bool,
    /// The values of one call that go through memory, and where.
    stored: List<(Value, AddressMode)>,
}

/// What selection reads besides the function.
#[derive(Clone, Copy)]
pub(crate) struct SelectInput<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) cfg: &'a Cfg,
    pub(crate) layout: &'a Layout,
    pub(crate) uses: &'a Table<Value, Uses>,
    pub(crate) machine: &'a Machine,
    pub(crate) features: CpuFeatures,
    pub(crate) is_stressed: bool,
}

struct Selection<'a> {
    builder: ProgramBuilder<'a>,
    recipes: &'a mut List<Recipe>,
    modes: &'a mut List<AddressMode>,
    calls: &'a mut Calls,
    is_fused: &'a mut Table<Value, bool>,
    function: &'a mut Function,
    input: SelectInput<'a>,
    block: Block,
    /// The place in the schedule of the instruction being selected.
    index: usize,
}

impl Selector {
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        input: SelectInput<'_>,
        liveness: &mut Liveness,
    ) {
        let Self { program, recipes, modes, calls, is_fused } = self;
        recipes.clear();
        modes.clear();
        (calls.outgoing_bytes, calls.vector, calls.any_native) = (0, None, false);
        is_fused.reset(function.value_count(), false);
        let mut selection = Selection {
            builder: ProgramBuilder::new(function, program, liveness),
            recipes,
            modes,
            calls,
            is_fused,
            function,
            input,
            block: Block::NONE,
            index: 0,
        };
        for &block in input.layout.order().iter().rev() {
            selection.select_block(block);
        }
    }

    #[inline]
    pub(super) fn recipe(&self, step: u32) -> &Recipe {
        &self.recipes[Program::row(step)]
    }
}

impl Selection<'_> {
    fn select_block(&mut self, block: Block) {
        self.block = block;
        self.builder.start_block(self.function, self.input.cfg, self.input.layout, block);
        for index in self.function.blocks[block].body.range().rev() {
            let value = self.function.schedule[index];
            let instruction = &self.function[value];
            // The sweep has left only calls that must run or whose result is used.
            let must_run = instruction.site().is_some() | instruction.opcode.acts();
            if self.builder.is_used(value) | must_run & !self.is_fused[value] {
                (self.index, self.builder.source) = (index, value);
                self.select(value, &instruction.clone());
            }
        }
        if block == Block::ENTRY {
            self.select_parameters();
        }
        self.builder.finish_block(self.function, self.input.cfg);
    }

    #[inline]
    fn select(&mut self, value: Value, instruction: &Instruction) {
        let recipe = match instruction.opcode.form() {
            Form::Call => return self.select_call(value, instruction),
            Form::TailCall => return self.select_tail_call(instruction),
            Form::SecondResult => return,
            Form::Store if instruction.opcode == Opcode::AtomicStore => {
                self.select_atomic(value, instruction)
            }
            Form::AtomicUpdate | Form::CompareAndSwap => self.select_atomic(value, instruction),
            Form::Empty if instruction.opcode == Opcode::Fence => Recipe::Fence,
            Form::Store => self.select_store(instruction),
            Form::Prefetch => {
                self.access(instruction, Constraint::Register);
                Recipe::Prefetch
            }
            Form::KeepAlive => {
                self.operand(instruction.args[0], Constraint::Any);
                Recipe::Nothing
            }
            Form::Guard | Form::Assume | Form::Exit => self.select_exit(instruction),
            Form::Jump | Form::Branch | Form::Switch | Form::Return | Form::Crash => {
                self.select_terminator(instruction)
            }
            _ => return self.select_computation(value, instruction),
        };
        self.finish(recipe);
    }

    /// Tells the allocator of a site, if an exit there has values to report.
    #[inline]
    fn may_exit(&mut self, site: SiteId) {
        if self.function.sites.get(site).is_some_and(Site::names_values) {
            (self.builder.requirements.kind, self.builder.requirements.site) =
                (StepKind::Exit, site);
        }
    }

    fn select_exit(&mut self, instruction: &Instruction) -> Recipe {
        self.may_exit(instruction.site);
        match instruction.opcode {
            Opcode::Guard => {
                let check = self.check(instruction.args[0]);
                self.temporary_for(check);
                Recipe::Guard(check)
            }
            Opcode::Assume => Recipe::Assume,
            Opcode::CheckStack => Recipe::CheckStack,
            Opcode::Poll => {
                self.result(Value::NONE, Constraint::Temporary);
                Recipe::Poll
            }
            _ => Recipe::Exit,
        }
    }

    fn select_terminator(&mut self, instruction: &Instruction) -> Recipe {
        let recipe = match instruction.opcode {
            Opcode::Branch => Recipe::Branch(self.check(instruction.args[0])),
            Opcode::Switch => {
                self.operand(instruction.args[0], Constraint::LateRegister);
                Recipe::Switch
            }
            Opcode::Return => return self.select_return(instruction),
            Opcode::Crash => Recipe::Crash,
            _ => Recipe::Jump,
        };
        for edge in self.function.blocks[self.block].edge_ids() {
            for index in self.function.edges[edge].arguments.range() {
                self.builder.operand(self.function.lists[index], Constraint::Edge, false);
            }
        }
        match recipe {
            Recipe::Branch(check) => self.temporary_for(check),
            Recipe::Switch => self.result(Value::NONE, Constraint::Temporary),
            _ => {}
        }
        recipe
    }

    #[inline(never)]
    fn operand(&mut self, value: Value, constraint: Constraint) {
        self.builder.operand(value, constraint, false);
    }

    /// An operand that may be anywhere, and whose register the result had best take over.
    #[inline(never)]
    fn reusable(&mut self, value: Value) -> Source {
        self.builder.operand(value, Constraint::Any, true);
        Source::Operand
    }

    #[inline(always)]
    fn result(&mut self, value: Value, constraint: Constraint) {
        self.builder.result(self.function, value, constraint);
    }

    /// Adds the step. Steps are made last first.
    #[inline(always)]
    fn finish(&mut self, recipe: Recipe) {
        self.finish_step();
        self.recipes.push(recipe);
    }

    #[inline(never)]
    fn finish_step(&mut self) {
        self.builder.finish_step(self.function);
    }

    #[inline]
    fn type_of(&self, value: Value) -> Type {
        self.function[value].ty
    }

    #[inline]
    fn has(&self, feature: CpuFeatures) -> bool {
        self.input.features.contains(feature)
    }

    /// Whether one operand is all that needs the value.
    #[inline]
    fn is_used_once(&self, value: Value) -> bool {
        self.input.uses.get(value).is_some_and(|uses| uses.is_single())
    }

    /// Whether the value has one of these opcodes and is used once. Either alone is hard to predict.
    #[inline]
    fn is_unshared(&self, value: Value, opcodes: Opcodes) -> bool {
        let opcode = self.function[value].opcode;
        opcodes.contains(select_unpredictable(self.is_used_once(value), opcode, Opcode::Parameter))
    }

    /// A constant, if an instruction of its width can hold it.
    #[inline]
    fn immediate(&self, value: Value) -> Option<i32> {
        let bits = self.function.as_constant(value)?;
        match self.type_of(value) {
            Type::F32 | Type::F64 => None,
            ty if ty.bits() <= 32 => Some(bits as i32),
            _ => i32::try_from(bits as i64).ok(),
        }
    }

    #[inline]
    fn plain(&mut self, value: Value, constraint: Constraint) -> Source {
        self.operand(value, constraint);
        Source::Operand
    }
}
