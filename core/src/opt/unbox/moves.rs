//! Finds the boxes that an edge can *move*: pass as raw values, without the program seeing their identity change.
//!
//! The target makes a new box in place of the old one. Nobody can tell, if nothing has been given the old one on the
//! way to the edge, and nothing names it after the edge but the one parameter.

use crate::analysis::{Cfg, StateWalk};
use crate::ir::{Block, Charge, EdgeId, Function, May, Opcode, Schema, Value};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::Table;

/// The searches together may visit this many blocks for each value of the function. Boxes beyond that stay.
const STEPS_PER_VALUE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// By a state, or by an instruction that needs only the raw value.
    Names,
    /// By something that could keep it or compare it.
    Observes,
    Passes(EdgeId),
}

#[derive(Default)]
pub(super) struct MovableBoxes {
    is_movable: Table<Value, bool>,
    uses: List<(Value, Use, Block)>,
    defining_blocks: Table<Value, Block>,
    /// Marks for the box being checked, which saves clearing them: the blocks that it is live into, those that observe
    /// it, and those that lead to an edge which passes it.
    live: Table<Block, Value>,
    seen: Table<Block, Value>,
    leading: Table<Block, Value>,
    pending: List<Block>,
    /// For the sites of exits, and for those of calls that inspect.
    states: [StateWalk; 2],
}

impl MovableBoxes {
    /// The function must have been swept. Without room for the search, no box can be moved.
    pub(super) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        is_box: impl Fn(Value) -> bool,
    ) {
        self.uses.clear();
        self.defining_blocks.reset(function.value_count(), Block::NONE);
        self.states.iter_mut().for_each(|states| states.reset(function));
        for &block in cfg.order() {
            self.scan(function, schema, block, &is_box);
            if function.charge(Charge::BoxUses, self.uses.len()).is_err() {
                self.uses.clear();
                break;
            }
        }
        sort_by_key(&mut self.uses, |&(value, how, _)| (value, how));
        self.is_movable.reset(function.value_count(), false);
        for marks in [&mut self.live, &mut self.seen, &mut self.leading] {
            marks.reset(function.blocks.len(), Value::NONE);
        }
        let (uses, mut steps) =
            (core::mem::take(&mut self.uses), STEPS_PER_VALUE * function.value_count());
        for uses in uses.chunk_by(|one, other| one.0 == other.0) {
            self.is_movable[uses[0].0] = self.check_move(function, cfg, uses, &mut steps).is_some();
            self.pending.clear();
        }
        self.uses = uses;
    }

    /// Whether every edge that passes the box may pass its raw value.
    pub(super) fn is_movable(&self, boxed: Value) -> bool {
        self.is_movable[boxed]
    }

    fn scan(
        &mut self,
        function: &Function,
        schema: &Schema,
        block: Block,
        is_box: impl Fn(Value) -> bool,
    ) {
        function.defined_in(block).for_each(|value| self.defining_blocks[value] = block);
        self.states.iter_mut().for_each(StateWalk::forget);
        let mut note = |value, how| self.uses.extend(is_box(value).then_some((value, how, block)));
        for user in function.body(block).iter().map(|&value| &function[value]) {
            use Opcode::{HasType, TypeTest, Unbox};
            let needs_box =
                !matches!(user.opcode, Unbox | TypeTest | HasType) && !user.opcode.drops();
            let how = if needs_box { Use::Observes } else { Use::Names };
            function.operands(user).iter().for_each(|&operand| note(operand, how));
            if let Some(site) = user.site() {
                let inspects = function.effects(schema, user).may.contains(May::INSPECT);
                let how = if inspects { Use::Observes } else { Use::Names };
                self.states[usize::from(inspects)].visit(function, site, |value| note(value, how));
            }
        }
        for edge in function.blocks[block].edge_ids() {
            function
                .list(function.edges[edge].arguments)
                .iter()
                .for_each(|&value| note(value, Use::Passes(edge)));
        }
    }

    /// Fails if the box cannot be moved, or the steps have run out.
    fn check_move(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        uses: &[(Value, Use, Block)],
        steps: &mut usize,
    ) -> Option<()> {
        let boxed = uses[0].0;
        let passes = &uses[uses.partition_point(|&(_, how, _)| how <= Use::Observes)..];
        // An edge that passes it twice would make two boxes of one.
        if passes.is_empty() || passes.windows(2).any(|pair| pair[0] == pair[1]) {
            return None;
        }
        let (home, pending) = (self.defining_blocks[boxed], &mut self.pending);
        // Marks the blocks backward from some uses to the definition. It fails at a block that `spares` refuses.
        let mut mark = |marks: &mut Table<Block, Value>,
                        from: &[(Value, Use, Block)],
                        spares: &dyn Fn(Block) -> bool| {
            pending.extend(from.iter().map(|&(.., block)| block));
            while let Some(block) = pending.pop() {
                *steps = steps.checked_sub(1).filter(|_| spares(block))?;
                if block != home && core::mem::replace(&mut marks[block], boxed) != boxed {
                    pending.extend(cfg.predecessors(block).iter().map(|source| source.block));
                }
            }
            Some(())
        };
        uses.iter()
            .filter(|&&(_, how, _)| how == Use::Observes)
            .for_each(|&(.., block)| self.seen[block] = boxed);
        mark(&mut self.leading, passes, &|block| self.seen[block] != boxed)?;
        mark(&mut self.live, uses, &|_| true)?;
        let outlives = |&(_, how, _): &(Value, Use, Block)| matches!(how, Use::Passes(edge) if self.live[function.edges[edge].target] == boxed);
        (!passes.iter().any(outlives)).then_some(())
    }
}
