//! Dead code elimination (DCE): removes the instructions, states and parameters that nothing needs, and counts the uses of
//! what is left.
//!
//! ```text
//! head(i, sum):                       head(i):
//!     more = add sum, i          =>
//!     next = add i, 1                     next = add i, 1
//!     jump head(next, more)               jump head(next)
//! ```
//!
//! It marks from what must run and sweeps the rest, as in Cytron and others' "Efficiently Computing Static Single Assignment
//! Form", so dead cycles through parameters go too. Walking backward, it meets every use before its definition, except for
//! those on back edges.

use core::hint::select_unpredictable;

use super::Log;
use crate::analysis::{Cfg, StateWalk};
use crate::ir::{Block, Function, Instruction, Opcode, Opcodes, Schema, SiteId, Type, Value};
use crate::list::List;
use crate::table::{Span, Table};

/// Objects that only each other's stores keep alive are followed this deep. Past that, all the stores stay.
const MOST_ROUNDS: usize = 4;

/// Whether it is a store that matters only if something else uses its object.
fn is_filling(function: &Function, instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Store
        && instruction.site().is_none()
        && function[instruction.args[0]].opcode == Opcode::Allocate
        && function[instruction.args[1]].ty != Type::Counted
}

/// Whether it takes more than the first two places to name the operands, or more than the opcode to tell if it must run.
#[inline]
fn is_unusual(opcode: Opcode) -> bool {
    use Opcode::{Allocate, Call, Return, TailCall};
    const UNUSUAL: Opcodes = {
        let (mut set, mut rest) = (Opcodes::of(&[Allocate, Call, Return, TailCall]), Opcode::ALL);
        while let [opcode, later @ ..] = rest {
            if opcode.arity() > 2 {
                set.insert(*opcode);
            }
            rest = later;
        }
        set
    };
    UNUSUAL.contains(opcode)
}

/// How a value is used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    /// How many operands and edge arguments name it, up to 255.
    pub(crate) count: u8,
    /// Whether a site keeps it alive.
    pub(crate) by_site: bool,
    is_live: bool,
    is_passed: bool,
}

impl Uses {
    /// Whether one operand is all that needs the value.
    #[inline]
    pub(crate) fn is_single(self) -> bool {
        self.count | u8::from(self.by_site) << 1 == 1
    }
}

#[derive(Default)]
struct Marks {
    uses: Table<Value, Uses>,
    /// Values that came to life after the walk had passed them, and whose operands are still to be marked.
    pending: List<Value>,
}

impl Marks {
    #[inline]
    fn keep(&mut self, value: Value) -> &mut Uses {
        let uses = &mut self.uses[value];
        if uses.is_passed & !uses.is_live {
            self.pending.push(value);
        }
        uses.is_live = true;
        uses
    }

    #[inline]
    fn count(&mut self, value: Value) {
        let uses = self.keep(value);
        uses.count = uses.count.saturating_add(1);
    }

    /// Drops from a list the entries that stand beside a dead value in `keys`, which may be the list itself.
    #[inline]
    fn compact(&self, pool: &mut [Value], list: &mut Span, keys: Span) {
        let mut end = list.start as usize;
        for (entry, key) in list.range().zip(keys.range()) {
            let is_live = self.uses[pool[key]].is_live;
            pool[end] = pool[entry];
            end += usize::from(is_live);
        }
        list.end = end as u32;
    }
}

#[derive(Default)]
pub(crate) struct Dce {
    marks: Marks,
    /// For each parameter that was passed before it came to life, its block and its place among the block's.
    owners: Table<Value, (Block, u32)>,
    /// The stores into new objects that are not yet known to be live.
    fillings: List<Value>,
    /// The blocks in which the walk passed something that was not yet live.
    doubtful: List<Block>,
    /// No site before this one names a value.
    plain_sites: u32,
    walk: StateWalk,
}

impl Dce {
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        cfg: &Cfg,
        log: &mut Log,
    ) {
        self.walk_backward(function, schema, cfg);
        for round in 0.. {
            while let Some(value) = self.marks.pending.pop() {
                match function[value].opcode {
                    Opcode::Parameter => self.mark_arguments(function, cfg, self.owners[value]),
                    _ => self.mark_operands(function, &function[value]),
                }
            }
            let marks = &mut self.marks;
            self.fillings.retain(|&store| {
                let is_needed = marks.uses[function[store].args[0]].is_live || round == MOST_ROUNDS;
                is_needed.then(|| marks.keep(store)).is_none()
            });
            if marks.pending.is_empty() {
                break;
            }
        }
        self.fillings.clear();
        if function.may_have(&[Opcode::Allocate]) {
            let scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
            for &value in scheduled.filter(|&&value| {
                function[value].opcode == Opcode::Allocate && !self.marks.uses[value].is_live
            }) {
                log.note_dead_allocation(function, value);
            }
        }
        self.doubtful.iter().for_each(|&block| self.compact(function, cfg, block));
    }

    pub(crate) fn uses(&self) -> &Table<Value, Uses> {
        &self.marks.uses
    }

    fn walk_backward(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        self.marks.uses.reset(function.value_count(), Uses::default());
        let len = self.owners.len().max(function.value_count());
        self.owners.resize(len, (Block::NONE, 0));
        self.walk.reset(function);
        self.doubtful.clear();
        self.plain_sites =
            function.sites.iter().take_while(|site| !site.names_values()).count() as u32;
        for &parameter in function.parameters(Block::ENTRY) {
            self.marks.keep(parameter);
        }
        for &block in cfg.order().iter().rev() {
            let mut is_doubtful = self.walk_body(function, schema, block);
            for (column, &parameter) in (0..).zip(function.parameters(block)) {
                self.marks.uses[parameter].is_passed = true;
                if self.marks.uses[parameter].is_live {
                    self.mark_arguments(function, cfg, (block, column));
                } else {
                    (self.owners[parameter], is_doubtful) = ((block, column), true);
                }
            }
            if is_doubtful {
                self.doubtful.push(block);
            }
        }
    }

    /// Says whether it passed anything that is not yet live.
    #[inline(never)]
    fn walk_body(&mut self, function: &Function, schema: &Schema, block: Block) -> bool {
        let (has_objects, mut is_doubtful) = (function.may_have(&[Opcode::Allocate]), false);
        for &value in function.body(block).iter().rev() {
            let (uses, instruction) = (self.marks.uses.as_mut_slice(), &function[value]);
            let own = &mut uses[value.index()];
            own.is_passed = true;
            if has_objects && is_filling(function, instruction) {
                self.fillings.push(value);
                is_doubtful = true;
                continue;
            }
            if is_unusual(instruction.opcode) {
                own.is_live |= function.is_required(schema, instruction);
                match own.is_live {
                    true => self.mark_operands(function, instruction),
                    false => is_doubtful = true,
                }
                continue;
            }
            // Whether it has a site is hard to predict, so that shares a branch with the other reasons to keep it.
            if (!instruction.site.0 | u32::from(own.is_live | instruction.opcode.acts())) == 0 {
                is_doubtful = true;
                continue;
            }
            own.is_live = true;
            // The walk has not passed any operand yet. Nothing branches on how many there are.
            for (number, &operand) in instruction.args[..2].iter().enumerate() {
                let is_there = number < instruction.opcode.arity();
                let uses = &mut uses[select_unpredictable(is_there, operand, value).index()];
                (uses.count, uses.is_live) = (uses.count.saturating_add(is_there.into()), true);
            }
            self.mark_any_site(function, instruction);
        }
        is_doubtful
    }

    fn mark_operands(&mut self, function: &Function, instruction: &Instruction) {
        function.operands(instruction).iter().for_each(|&operand| self.marks.count(operand));
        self.mark_any_site(function, instruction);
    }

    #[inline(always)]
    fn mark_any_site(&mut self, function: &Function, instruction: &Instruction) {
        if instruction.site.0.wrapping_add(1) > self.plain_sites {
            self.mark_site(function, instruction.site);
        }
    }

    #[inline]
    fn mark_arguments(&mut self, function: &Function, cfg: &Cfg, (block, column): (Block, u32)) {
        for predecessor in cfg.predecessors(block) {
            self.marks
                .count(function.list(function.edges[predecessor.edge].arguments)[column as usize]);
        }
    }

    fn mark_site(&mut self, function: &Function, site: SiteId) {
        self.walk.visit(function, site, |value| self.marks.keep(value).by_site = true);
        let mut next = function[site].state;
        while let Some(state) = next.filter(|state| !self.marks.uses[state.value()].is_live) {
            self.marks.keep(state.value());
            next = function.state(state).parent;
        }
    }

    fn compact(&self, function: &mut Function, cfg: &Cfg, block: Block) {
        let data = &mut function.blocks[block];
        let (body, parameters) = (data.body, data.parameters);
        self.marks.compact(&mut function.schedule, &mut data.body, body);
        if function.lists[parameters.range()]
            .iter()
            .all(|&parameter| self.marks.uses[parameter].is_live)
        {
            return;
        }
        for predecessor in cfg.predecessors(block) {
            let arguments = &mut function.edges[predecessor.edge].arguments;
            self.marks.compact(&mut function.lists, arguments, parameters);
        }
        self.marks.compact(&mut function.lists, &mut data.parameters, parameters);
    }
}
