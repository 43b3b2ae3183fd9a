//! Takes a program from the selector, last step first, and finds live intervals, next uses and hints as it does.
//!
//! Blocks follow their dominators, so all of a value's uses have been written when its definition is. A *local* value,
//! used only in its own block, is then done. A *global* one is left for the search for ranges.

use core::hint::select_unpredictable;

use super::liveness::{
    Global, GlobalUse, LiveInterval, Liveness, NEVER, end_position, read_position, write_position,
};
use super::program::STEP_LIMIT;
use super::{Constraint, Operand, Program, RegisterSet, Step, StepKind};
use crate::analysis::{Cfg, Layout, Region, StateWalk};
use crate::ir::{Block, Charge, Function, Opcode, SiteId, Type, Value};
use crate::list::List;
use crate::table::{Span, Table};

/// What a step needs besides places for its operands. Most need nothing.
#[derive(Clone, Copy)]
pub(crate) struct Requirements {
    pub(crate) site: SiteId,
    pub(crate) clobbers: RegisterSet,
    pub(crate) kind: StepKind,
}

impl Requirements {
    const NONE: Self =
        Self { site: SiteId::NONE, clobbers: RegisterSet::EMPTY, kind: StepKind::Plain };
}

pub(crate) struct ProgramBuilder<'a> {
    /// The IR instruction that the current step is for.
    pub(crate) source: Value,
    pub(crate) requirements: Requirements,
    steps: &'a mut List<Step>,
    operands: &'a mut List<Operand>,
    blocks: &'a mut Table<Block, Span>,
    suspends: &'a mut bool,
    in_states: &'a mut List<Value>,
    views: &'a mut Table<Value, Value>,
    /// Values past the end were made during selection. They are floating, and need no life.
    intervals: &'a mut [LiveInterval],
    global: &'a mut List<Global>,
    global_uses: &'a mut List<GlobalUse>,
    states: &'a mut StateWalk,
    onward: &'a mut Table<Block, Region>,
    block: Block,
    weight: u32,
    is_hot: bool,
    /// The number of the step being written, its first operand, and how many results it has so far.
    number: u32,
    first_operand: u32,
    results: u8,
    /// How many hot calls have been written, and where the latest of them ends.
    calls: u32,
    next_call_end: u32,
}

impl<'a> ProgramBuilder<'a> {
    pub(crate) fn new(
        function: &Function,
        program: &'a mut Program,
        liveness: &'a mut Liveness,
    ) -> Self {
        let Program { steps, operands, blocks, suspends, in_states, views } = program;
        in_states.clear();
        views.clear();
        *suspends = false;
        steps.clear();
        operands.clear();
        blocks.reset(function.blocks.len(), Span::default());
        liveness.reset(function);
        let Liveness { intervals, global, global_uses, states, onward, .. } = liveness;
        Self {
            source: Value::NONE,
            requirements: Requirements::NONE,
            steps,
            operands,
            blocks,
            suspends,
            in_states,
            views,
            intervals,
            global,
            global_uses,
            states,
            onward,
            block: Block::NONE,
            weight: 0,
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
        (self.block, self.weight, self.is_hot) =
            (block, layout.weight(block), !layout.is_cold(block));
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
        self.intervals[value.index()].block != Block::NONE
    }

    /// Adds a use to the current step. The result had best take over the register of a reusable one.
    #[inline(always)]
    pub(crate) fn operand(&mut self, value: Value, constraint: Constraint, is_reusable: bool) {
        // With the two rare paths as its last calls, it has no registers to save.
        if self.operands.len() == self.operands.capacity() {
            return self.grow_for_operand(value, constraint, is_reusable);
        }
        let Some(interval) = self.intervals.get_mut(value.index()) else {
            return self.operands.push(Operand {
                value,
                constraint,
                following: NEVER,
                is_reusable,
            });
        };
        let following = interval.next_use;
        self.operands.push(Operand { value, constraint, following, is_reusable });
        interval.next_use = self.number;
        if let Constraint::Fixed(register) = constraint {
            interval.hint = Some(register);
        }
        let is_edge = constraint == Constraint::Edge;
        interval.weight = interval.weight.saturating_add(if is_edge { 0 } else { self.weight });
        let is_last_use = is_reusable & (following == NEVER);
        interval.tied_to = select_unpredictable(is_last_use, self.source, interval.tied_to);
        interval.is_tied_to_parameter &= !is_last_use;
        extend(
            interval,
            self.global_uses,
            self.block,
            write_position(self.number) + u32::from(is_edge),
        );
    }

    #[cold]
    #[inline(never)]
    fn grow_for_operand(&mut self, value: Value, constraint: Constraint, is_reusable: bool) {
        self.operands.reserve(1);
        self.operand(value, constraint, is_reusable);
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
        if self.requirements.kind != StepKind::Plain || self.steps.len() == self.steps.capacity() {
            return self.finish_unusual_step(function);
        }
        self.push_step();
    }

    /// It is apart so that finishing a plain step has no registers to save.
    #[inline(never)]
    fn finish_unusual_step(&mut self, function: &Function) {
        if self.requirements.kind != StepKind::Plain {
            self.note_site(function, self.requirements.site, self.requirements.kind);
        }
        self.push_step();
    }

    #[inline(always)]
    fn push_step(&mut self) {
        let operands = Span { start: self.first_operand, end: self.operands.len() as u32 };
        let Requirements { site, clobbers, kind } = self.requirements;
        let Self { source, results, calls, .. } = *self;
        self.steps.push(Step { operands, source, site, clobbers, kind, results, calls });
        self.requirements = Requirements::NONE;
        (self.number, self.first_operand, self.results) = (self.number - 1, operands.end, 0);
    }

    fn note_site(&mut self, function: &Function, site: SiteId, kind: StepKind) {
        let (block, end) = (self.block, end_position(self.number));
        *self.suspends |= kind == StepKind::Suspension;
        if kind != StepKind::Exit && self.is_hot {
            (self.calls, self.next_call_end) = (self.calls + 1, end);
        }
        // If there is no room, the search for ranges finds that too, and ends the compile.
        if let Some(site) = site.some()
            && function.charge(Charge::Uses, self.global_uses.len()).is_ok()
        {
            let Self { states, intervals, global_uses, in_states, views, .. } = self;
            states.visit(function, site, |mut value| {
                let opcode = function[value].opcode;
                if opcode == Opcode::Bitcast {
                    value = claim_view(function, views, in_states, value);
                }
                let interval = &mut intervals[value.index()];
                if !core::mem::replace(&mut interval.is_in_state, true) {
                    in_states.push(value);
                }
                if !opcode.is_floating() {
                    extend(interval, global_uses, block, end);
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
                let interval = &mut self.intervals[argument.index()];
                if argument != parameter && (interval.tied_to == Value::NONE || is_back_edge) {
                    (interval.tied_to, interval.is_tied_to_parameter) = (parameter, true);
                }
            }
        }
    }

    #[inline(always)]
    fn define(&mut self, value: Value, ty: Type, start: u32) {
        let interval = &mut self.intervals[value.index()];
        (interval.range.start, interval.is_float) = (start, ty.is_float());
        interval.crosses_call = !interval.is_in_state & (ty != Type::Traced);
        let is_elsewhere = (interval.block != self.block) & (interval.block != Block::NONE);
        if is_elsewhere | (interval.global != NEVER) {
            return self.define_global(value);
        }
        (interval.block, interval.range.end) = (self.block, interval.range.end.max(start + 1));
        interval.crosses_call &= self.next_call_end <= interval.range.end;
    }

    #[inline(never)]
    fn define_global(&mut self, value: Value) {
        let interval = &mut self.intervals[value.index()];
        extend(interval, self.global_uses, self.block, 0);
        let uses = core::mem::replace(&mut interval.global, self.global.len() as u32);
        self.global.push(Global { value, uses, ranges: Span::default(), current: 0 });
    }
}

/// Makes a `bitcast` its float's [view](Program::views) if it can be. Returns the value that must stay alive for it.
#[cold]
fn claim_view(
    function: &Function,
    views: &mut Table<Value, Value>,
    in_states: &mut List<Value>,
    bits: Value,
) -> Value {
    let Some(float) =
        function.float_under(bits).filter(|&float| !function[float].opcode.is_floating())
    else {
        return bits;
    };
    views.resize(function.value_count(), Value::NONE);
    if views[float] == Value::NONE {
        views[float] = bits;
        in_states.push(bits);
    }
    if views[float] == bits { float } else { bits }
}

/// Makes a value live up to `end` in the block being written.
#[inline(always)]
fn extend(interval: &mut LiveInterval, global_uses: &mut List<GlobalUse>, block: Block, end: u32) {
    if interval.block != block && interval.block != Block::NONE {
        return extend_to_another_block(interval, global_uses, block, end);
    }
    (interval.block, interval.range.end) = (block, interval.range.end.max(end));
}

#[inline(never)]
fn extend_to_another_block(
    interval: &mut LiveInterval,
    global_uses: &mut List<GlobalUse>,
    block: Block,
    end: u32,
) {
    let latest =
        GlobalUse { block: interval.block, end: interval.range.end, next: interval.global };
    (interval.block, interval.range.end, interval.global) = (block, end, global_uses.len() as u32);
    global_uses.push(latest);
}
