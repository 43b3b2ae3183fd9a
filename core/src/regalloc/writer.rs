//! Takes a program from the selector, last step first, and finds its lives, next uses and hints as it does.
//!
//! Blocks follow their dominators, so all of a value's uses have been written when its definition is. A value
//! used only in its own block is then done. Another is left for the search for ranges.

use core::hint::select_unpredictable;

use super::liveness::{
    Distant, DistantUse, Life, Liveness, NEVER, end_position, read_position, write_position,
};
use super::program::STEP_LIMIT;
use super::{Constraint, Operand, Program, RegisterSet, Step, StepKind};
use crate::analysis::{Cfg, Layout, Region, StateWalk};
use crate::ir::{Block, Charge, Function, SiteId, Type, Value};
use crate::list::List;
use crate::table::{Span, Table};

/// What a step needs besides places for its operands. Most need nothing.
#[derive(Clone, Copy)]
pub(crate) struct Demands {
    pub(crate) site: SiteId,
    pub(crate) clobbers: RegisterSet,
    pub(crate) kind: StepKind,
}

impl Demands {
    const NONE: Self =
        Self { site: SiteId::NONE, clobbers: RegisterSet::EMPTY, kind: StepKind::Plain };
}

pub(crate) struct Writer<'a> {
    /// The IR instruction that the current step is for.
    pub(crate) source: Value,
    pub(crate) demands: Demands,
    steps: &'a mut List<Step>,
    operands: &'a mut List<Operand>,
    blocks: &'a mut Table<Block, Span>,
    suspends: &'a mut bool,
    /// Values past the end were made during selection. They are floating, and need no life.
    lives: &'a mut [Life],
    distant: &'a mut List<Distant>,
    distant_uses: &'a mut List<DistantUse>,
    states: &'a mut StateWalk,
    onward: &'a mut Table<Block, Region>,
    block: Block,
    heat: u32,
    is_hot: bool,
    /// The number of the step being written, its first operand, and how many results it has so far.
    number: u32,
    first_operand: u32,
    results: u8,
    /// How many hot calls have been written, and where the latest of them ends.
    calls: u32,
    next_call_end: u32,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        function: &Function,
        program: &'a mut Program,
        liveness: &'a mut Liveness,
    ) -> Self {
        let Program { steps, operands, blocks, suspends } = program;
        *suspends = false;
        steps.clear();
        operands.clear();
        blocks.reset(function.blocks.len(), Span::default());
        liveness.reset(function);
        let Liveness { lives, distant, distant_uses, states, onward, .. } = liveness;
        Self {
            source: Value::NONE,
            demands: Demands::NONE,
            steps,
            operands,
            blocks,
            suspends,
            lives,
            distant,
            distant_uses,
            states,
            onward,
            block: Block::NONE,
            heat: 0,
            is_hot: false,
            number: STEP_LIMIT - 1,
            first_operand: 0,
            results: 0,
            calls: 0,
            next_call_end: NEVER,
        }
    }

    #[inline]
    pub(crate) fn start_block(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        layout: &Layout,
        block: Block,
    ) {
        (self.block, self.heat, self.is_hot) = (block, layout.heat(block), !layout.is_cold(block));
        self.blocks[block].end = self.number + 1;
        if !self.onward.is_empty() {
            self.start_states(function, cfg);
        }
    }

    /// A value that this block could name is defined before it, so no path of forward edges from here redefines it. If
    /// a state on such a path names it too, it lives through this block in any case. Skipping those states and chunks
    /// keeps many blocks with many locals from costing their product.
    fn start_states(&mut self, function: &Function, cfg: &Cfg) {
        let own = cfg.region(self.block);
        let targets = function.successors(self.block).map(|(target, _)| target);
        let ahead = targets.filter(|&target| cfg.is_forward(self.block, target));
        let widest = ahead.fold(own, |widest, target| {
            let known = self.onward[target];
            let region = if known == Region::NOWHERE { cfg.region(target) } else { known };
            core::cmp::max_by_key(widest, region, |region| region.places().len())
        });
        self.onward[self.block] = widest;
        self.states.forget_all_but(own, widest);
    }

    #[inline]
    pub(crate) fn finish_block(&mut self, function: &Function, cfg: &Cfg) {
        let first = self.number + 1;
        self.blocks[self.block].start = first;
        if self.block != Block::ENTRY && !function.blocks[self.block].parameters.is_empty() {
            self.define_parameters(function, cfg, read_position(first));
        }
    }

    /// Whether a step that has been written needs the value.
    #[inline]
    pub(crate) fn is_used(&self, value: Value) -> bool {
        self.lives[value.index()].block != Block::NONE
    }

    /// Adds a use to the current step. The result had best take over the register of a reusable one.
    #[inline(always)]
    pub(crate) fn operand(&mut self, value: Value, constraint: Constraint, is_reusable: bool) {
        let mut following = NEVER;
        if let Some(life) = self.lives.get_mut(value.index()) {
            if let Constraint::Fixed(register) = constraint {
                life.wish = Some(register);
            }
            let is_edge = constraint == Constraint::Edge;
            life.heat = life.heat.saturating_add(if is_edge { 0 } else { self.heat });
            following = core::mem::replace(&mut life.next_use, self.number);
            let feeds = is_reusable & (following == NEVER);
            life.feeds = select_unpredictable(feeds, self.source, life.feeds);
            life.feeds_parameter &= !feeds;
            let end = write_position(self.number) + u32::from(is_edge);
            extend(life, self.distant_uses, self.block, end);
        }
        self.operands.push(Operand { value, constraint, following, is_reusable });
    }

    /// Adds a result to the current step, after all its uses. A temporary has no value.
    #[cfg_attr(not(for_size), inline(always))]
    pub(crate) fn result(&mut self, function: &Function, value: Value, constraint: Constraint) {
        self.results += 1;
        self.operands.push(Operand { value, constraint, following: NEVER, is_reusable: false });
        if value != Value::NONE {
            self.define(value, function[value].ty, write_position(self.number));
        }
    }

    /// Ends the current step. The next has the same source, and no demands.
    #[inline(always)]
    pub(crate) fn finish_step(&mut self, function: &Function) {
        if self.demands.kind != StepKind::Plain {
            self.note_site(function, self.demands.site, self.demands.kind);
        }
        let operands = Span { start: self.first_operand, end: self.operands.len() as u32 };
        let Demands { site, clobbers, kind } = core::mem::replace(&mut self.demands, Demands::NONE);
        let Self { source, results, calls, .. } = *self;
        self.steps.push(Step { operands, source, site, clobbers, kind, results, calls });
        (self.number, self.first_operand, self.results) = (self.number - 1, operands.end, 0);
    }

    #[inline(never)]
    fn note_site(&mut self, function: &Function, site: SiteId, kind: StepKind) {
        let (block, end) = (self.block, end_position(self.number));
        *self.suspends |= kind == StepKind::Suspension;
        if kind != StepKind::Exit && self.is_hot {
            (self.calls, self.next_call_end) = (self.calls + 1, end);
        }
        // If there is no room, the search for ranges finds that too, and ends the compile.
        if let Some(site) = site.some()
            && function.charge(Charge::Uses, self.distant_uses.len()).is_ok()
        {
            let Self { states, lives, distant_uses, .. } = self;
            states.visit(function, site, |value| {
                if !function[value].opcode.is_floating() {
                    let life = &mut lives[value.index()];
                    life.is_in_state = true;
                    extend(life, distant_uses, block, end);
                }
            });
        }
    }

    /// An argument wants its parameter's register. The edge that runs most often has the last word.
    fn define_parameters(&mut self, function: &Function, cfg: &Cfg, start: u32) {
        let parameters = function.parameters(self.block);
        parameters
            .iter()
            .for_each(|&parameter| self.define(parameter, function[parameter].ty, start));
        for predecessor in cfg.predecessors(self.block) {
            let is_back_edge = !cfg.is_forward(predecessor.block, self.block);
            let arguments = function.list(function.edges[predecessor.edge].arguments);
            for (&argument, &parameter) in arguments.iter().zip(parameters) {
                let life = &mut self.lives[argument.index()];
                if argument != parameter && (life.feeds == Value::NONE || is_back_edge) {
                    (life.feeds, life.feeds_parameter) = (parameter, true);
                }
            }
        }
    }

    #[inline(always)]
    fn define(&mut self, value: Value, ty: Type, start: u32) {
        let life = &mut self.lives[value.index()];
        (life.range.start, life.is_float) = (start, ty.is_float());
        life.crosses_call = !life.is_in_state & (ty != Type::Traced);
        let is_elsewhere = (life.block != self.block) & (life.block != Block::NONE);
        if is_elsewhere | (life.distant != NEVER) {
            return self.define_distant(value);
        }
        (life.block, life.range.end) = (self.block, life.range.end.max(start + 1));
        life.crosses_call &= self.next_call_end <= life.range.end;
    }

    #[inline(never)]
    fn define_distant(&mut self, value: Value) {
        let life = &mut self.lives[value.index()];
        extend(life, self.distant_uses, self.block, 0);
        let uses = core::mem::replace(&mut life.distant, self.distant.len() as u32);
        self.distant.push(Distant { value, uses, ranges: Span::default(), current: 0 });
    }
}

/// Makes a value live up to `end` in the block being written.
#[inline(always)]
fn extend(life: &mut Life, distant_uses: &mut List<DistantUse>, block: Block, end: u32) {
    let is_same_block = life.block == block;
    // Whether the use that was written last is another block's is hard to predict.
    let is_distant = !is_same_block & (life.block != Block::NONE);
    let row = distant_uses.len();
    distant_uses.push(DistantUse { block: life.block, end: life.range.end, next: life.distant });
    distant_uses.truncate(row + usize::from(is_distant));
    life.distant = select_unpredictable(is_distant, row as u32, life.distant);
    life.range.end = select_unpredictable(is_same_block, life.range.end.max(end), end);
    life.block = block;
}
