//! Instruction selection: one backward walk that turns lowered IR into steps and recipes.
//!
//! An instruction gets a step only if a later step names it as an operand. So to fuse an address, a
//! comparison or a load into its user is simply to name its operands instead.

mod addresses;
mod arithmetic;
mod calls;
mod conditions;

use alloc::vec::Vec;

use super::CpuFeatures;
use super::recipe::{Mode, Recipe, Source};
use crate::analysis::Layout;
use crate::ir::{
    Block, Form, Function, Instruction, Opcode, Schema, Site, SiteId, StackSlot, Type, Value,
};
use crate::opt::Uses;
use crate::regalloc::{Constraint, Machine, Operand, Program, RegisterSet, Reuse, Step, StepKind};
use crate::table::{Span, Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It gets a step only if it must run.
    Unknown,
    /// A later step does all that it does.
    Fused,
    Step,
}

#[derive(Default)]
pub(crate) struct Selector {
    pub(crate) program: Program,
    /// One for each step.
    pub(super) recipes: Vec<Recipe>,
    /// The most bytes of arguments that a call passes on the stack.
    pub(super) outgoing_bytes: i32,
    /// Where vector calls put their arguments.
    pub(super) vector: Option<StackSlot>,
    needs: Table<Value, Need>,
    /// Whether any call leaves compiled code.
    pub(super) calls_native: bool,
    /// The values of one call that go through memory, and where.
    stored: Vec<(Value, Mode)>,
}

struct Selection<'a> {
    out: &'a mut Selector,
    function: &'a mut Function,
    schema: &'a Schema,
    uses: &'a Table<Value, Uses>,
    features: CpuFeatures,
    is_stressed: bool,
    machine: &'a Machine,
    block: Block,
    /// The place in the schedule of the instruction being selected.
    index: usize,
    /// The step being put together. Its operands run to the end of the program's.
    step: Step,
}

impl Selector {
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        layout: &Layout,
        uses: &Table<Value, Uses>,
        (features, is_stressed, machine): (CpuFeatures, bool, &Machine),
    ) {
        self.program.steps.clear();
        self.program.operands.clear();
        self.program.blocks.reset(function.blocks.len(), Span::default());
        self.recipes.clear();
        (self.outgoing_bytes, self.vector, self.calls_native) = (0, None, false);
        self.needs.clear();
        self.needs
            .extend(uses.iter().map(|uses| if uses.by_site { Need::Step } else { Need::Unknown }));
        let step = blank_step(Value::NONE, 0);
        let mut selection = Selection {
            out: self,
            function,
            schema,
            uses,
            features,
            is_stressed,
            machine,
            block: Block::NONE,
            index: 0,
            step,
        };
        layout.order().iter().rev().for_each(|&block| selection.select_block(block));

        self.program.steps.reverse();
        self.recipes.reverse();
        let total = self.program.steps.len() as u32;
        for &block in layout.order() {
            let Span { start, end } = self.program.blocks[block];
            self.program.blocks[block] = Span { start: total - end, end: total - start };
        }
    }
}

fn blank_step(source: Value, first_operand: usize) -> Step {
    Step {
        operands: Span::new(first_operand, first_operand),
        source,
        site: SiteId::NONE,
        clobbers: RegisterSet::EMPTY,
        kind: StepKind::Plain,
        reuse: Reuse::None,
        results: 0,
    }
}

impl Selection<'_> {
    fn select_block(&mut self, block: Block) {
        self.block = block;
        let first = self.out.program.steps.len();
        for index in self.function.blocks[block].body.range().rev() {
            let value = self.function.schedule[index];
            let instruction = self.function[value];
            let need = self.out.needs[value];
            // The sweep has left only calls that must run or whose result is used.
            let is_plainly_needed =
                (need == Need::Step) | (need == Need::Unknown) & instruction.is_plainly_required();
            if is_plainly_needed || instruction.opcode == Opcode::Call {
                (self.index, self.step.source) = (index, value);
                self.select(value, &instruction);
            }
        }
        if block == Block::ENTRY {
            self.select_parameters();
        }
        self.out.program.blocks[block] = Span::new(first, self.out.program.steps.len());
    }

    #[inline]
    fn select(&mut self, value: Value, it: &Instruction) {
        let recipe = match it.opcode.form() {
            Form::Call => return self.select_call(value, it),
            Form::SecondResult => return self.out.needs[it.args[0]] = Need::Step,
            Form::Store => self.select_store(it),
            Form::KeepAlive => {
                self.operand(it.args[0], Constraint::Any);
                Recipe::Nothing
            }
            Form::Guard | Form::Assume | Form::Exit => self.select_exit(it),
            Form::Jump | Form::Branch | Form::Switch | Form::Return | Form::Crash => {
                self.select_terminator(it)
            }
            _ => return self.select_computation(value, it),
        };
        self.finish(recipe);
    }

    /// Tells the allocator of a site, if an exit there has values to report.
    #[inline]
    fn may_exit(&mut self, site: SiteId) {
        if self.function.sites.get(site).is_some_and(Site::names_values) {
            (self.step.kind, self.step.site) = (StepKind::Exit, site);
        }
    }

    fn select_exit(&mut self, it: &Instruction) -> Recipe {
        self.may_exit(it.site);
        match it.opcode {
            Opcode::Guard => {
                let check = self.check(it.args[0]);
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

    fn select_terminator(&mut self, it: &Instruction) -> Recipe {
        let recipe = match it.opcode {
            Opcode::Branch => Recipe::Branch(self.check(it.args[0])),
            Opcode::Switch => {
                self.operand(it.args[0], Constraint::LateRegister);
                Recipe::Switch
            }
            Opcode::Return => return self.select_return(it),
            Opcode::Crash => Recipe::Crash,
            _ => Recipe::Jump,
        };
        for edge in self.function.blocks[self.block].edge_ids() {
            for index in self.function.edges[edge].arguments.range() {
                self.operand(self.function.lists[index], Constraint::Edge);
            }
        }
        match recipe {
            Recipe::Branch(check) => self.temporary_for(check),
            Recipe::Switch => (0..2).for_each(|_| self.result(Value::NONE, Constraint::Temporary)),
            _ => {}
        }
        recipe
    }

    #[inline]
    fn operand(&mut self, value: Value, constraint: Constraint) {
        // Values made during selection are constants, and lie past the table's end.
        if let Some(need) = self.out.needs.get_mut(value.index()) {
            *need = Need::Step;
        }
        self.out.program.operands.push(Operand { value, constraint });
    }

    #[inline]
    fn result(&mut self, value: Value, constraint: Constraint) {
        self.step.results += 1;
        self.out.program.operands.push(Operand { value, constraint });
    }

    /// Adds the step. Steps are made last first.
    #[inline]
    fn finish(&mut self, recipe: Recipe) {
        let end = self.out.program.operands.len();
        self.step.operands.end = end as u32;
        self.out.program.steps.push(self.step);
        self.out.recipes.push(recipe);
        self.step = blank_step(self.step.source, end);
    }

    #[inline]
    fn type_of(&self, value: Value) -> Type {
        self.function[value].ty
    }

    /// Whether one operand is all that needs the value.
    #[inline]
    fn is_used_once(&self, value: Value) -> bool {
        self.uses.get(value).is_some_and(|uses| uses.count == 1 && !uses.by_site)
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

    /// An immediate or a fused load if the value can be one, and otherwise an operand.
    #[inline]
    fn source(&mut self, value: Value, constraint: Constraint) -> Source {
        match self.immediate(value) {
            Some(immediate) => Source::Immediate(immediate),
            None if self.type_of(value).bits() >= 32 => self.memory_or_operand(value, constraint),
            None => self.plain(value, constraint),
        }
    }

    #[inline]
    fn plain(&mut self, value: Value, constraint: Constraint) -> Source {
        self.operand(value, constraint);
        Source::Operand
    }
}
