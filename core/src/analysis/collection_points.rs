//! Where a pass may put an allocation that was written elsewhere, and so a collection.
//!
//! On any heap, that is just before another allocation, and after a box for as long as only arithmetic and loads of
//! references follow: the program cannot tell a collection there from one that the box itself had started. Where the
//! heap allows late allocation, it is also wherever no raw address is live.
//!
//! ```text
//! p = address [array + i*8]    ; a collection before this is harmless,
//! x = load.f64 [p] in items    ; but not before this
//! ```

use super::provenance::{dereferenced, sources};
use super::{Cfg, Provenance};
use crate::ir::{Block, Effects, Flow, Function, Instruction, Opcode, Schema, Type, Value};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::Table;

/// Where a value is defined. Numbers rise in reverse postorder.
#[derive(Clone, Copy, Default)]
struct Definition {
    block: Block,
    number: u32,
}

#[derive(Clone, Copy)]
struct BlockInfo {
    /// Whether on some path to its start, a collection could be told from the latest box's.
    is_disturbed: bool,
    has_live_address: bool,
    /// The lowest number of the raw addresses that are live at its end.
    oldest_live: u32,
}

#[derive(Default)]
pub(crate) struct CollectionPoints {
    /// Whether a collection just before the instruction is unsafe. Empty if none is.
    is_obstructed: Table<Value, bool>,
    blocks: Table<Block, BlockInfo>,
    definitions: Table<Value, Definition>,
    /// The raw values that come to be used as addresses, or to be handed on.
    is_address: Table<Value, bool>,
    /// The uses of those outside their own blocks.
    distant: List<(Value, Block)>,
    pending_values: List<Value>,
    pending_blocks: List<Block>,
}

fn allocates(function: &Function, schema: &Schema, instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Box | Opcode::Allocate)
        && function.effects(schema, instruction) != Effects::PURE
}

/// Whether a collection after the instruction could be told from the latest box's, unless that is as before it.
fn disturbs(function: &Function, schema: &Schema, instruction: &Instruction) -> Option<bool> {
    match instruction.opcode {
        Opcode::Box => allocates(function, schema, instruction).then_some(false),
        Opcode::Load if instruction.ty.is_reference() => None,
        opcode => (opcode.has_effects() || function.exposes_address(instruction)).then_some(true),
    }
}

impl CollectionPoints {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        provenance: &Provenance,
    ) {
        let heap = schema.heap();
        self.is_obstructed.clear();
        // Counted objects that stay in place are kept alive for their addresses, so those can come to no harm.
        let is_exposed = !heap.non_moving || function.may_have_type(Type::Traced);
        if heap.late_allocation && !(is_exposed && provenance.any().is_raw) {
            return;
        }
        self.is_obstructed.resize(function.value_count(), false);
        let blank =
            BlockInfo { is_disturbed: false, has_live_address: false, oldest_live: u32::MAX };
        self.blocks.reset(function.blocks.len(), blank);
        self.follow_boxes(function, schema, cfg);
        if heap.late_allocation {
            self.find_addresses(function, cfg, provenance);
            self.spread_addresses(function, cfg);
            cfg.order().iter().for_each(|&block| self.clear_between_addresses(function, block));
        }
    }

    /// Whether a collection may be put just before an instruction.
    #[inline]
    pub(crate) fn is_safe(&self, value: Value) -> bool {
        self.is_obstructed.get(value) != Some(&true)
    }

    /// Why it may not, for the log.
    pub(crate) fn obstacle(schema: &Schema) -> &'static str {
        match schema.heap().late_allocation {
            true => "a raw address is live where it would be made",
            false => "the heap does not declare late allocation",
        }
    }

    fn follow_boxes(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        let last_word = |block| {
            function
                .body(block)
                .iter()
                .rev()
                .find_map(|&value| disturbs(function, schema, &function[value]))
        };
        let successors = |block| function.successors(block).map(|(target, _)| target);
        self.pending_blocks.push(Block::ENTRY);
        for &block in cfg.order().iter().filter(|&&block| last_word(block) == Some(true)) {
            self.pending_blocks.extend(successors(block));
        }
        while let Some(block) = self.pending_blocks.pop() {
            let is_new = !core::mem::replace(&mut self.blocks[block].is_disturbed, true);
            if is_new && last_word(block).is_none() {
                self.pending_blocks.extend(successors(block));
            }
        }
        for &block in cfg.order() {
            let mut is_disturbed = self.blocks[block].is_disturbed;
            for &value in function.body(block) {
                let instruction = &function[value];
                self.is_obstructed[value] =
                    is_disturbed && !allocates(function, schema, instruction);
                is_disturbed = disturbs(function, schema, instruction).unwrap_or(is_disturbed);
            }
        }
    }

    /// Marks backward, from where stale bits would do harm.
    fn find_addresses(&mut self, function: &Function, cfg: &Cfg, provenance: &Provenance) {
        self.definitions.reset(function.value_count(), Definition::default());
        self.is_address.reset(function.value_count(), false);
        let values = cfg
            .order()
            .iter()
            .flat_map(|&block| function.defined_in(block).map(move |value| (block, value)));
        for (number, (block, value)) in (0..).zip(values) {
            self.definitions[value] = Definition { block, number };
            let instruction = &function[value];
            let operands = function.operands(instruction);
            let is_handed_on = match instruction.opcode {
                Opcode::Store
                | Opcode::VolatileStore
                | Opcode::Call
                | Opcode::Return
                | Opcode::TailCall => true,
                Opcode::Compare => operands.iter().all(|&operand| provenance[operand].is_raw),
                opcode => opcode.is_atomic(),
            };
            self.pending_values.extend(dereferenced(function, instruction));
            self.pending_values.extend_from_slice(if is_handed_on { operands } else { &[] });
        }
        while let Some(value) = self.pending_values.pop() {
            if !provenance[value].is_raw || core::mem::replace(&mut self.is_address[value], true) {
                continue;
            }
            let (instruction, Definition { block, number }) =
                (&function[value], self.definitions[value]);
            if instruction.opcode == Opcode::Parameter {
                let column =
                    (number - self.definitions[function.parameters(block)[0]].number) as usize;
                let edges =
                    cfg.predecessors(block).iter().map(|source| &function.edges[source.edge]);
                self.pending_values.extend(edges.map(|edge| function.list(edge.arguments)[column]));
            } else if instruction.opcode.flow() != Flow::Follows
                && !function.exposes_address(instruction)
            {
                self.pending_values.extend_from_slice(sources(function, instruction));
            }
        }
    }

    /// Follows each address from its uses back to its definition. Older ones go first, so one that meets
    /// a block where another is live can stop: that other is live all the rest of the way.
    fn spread_addresses(&mut self, function: &Function, cfg: &Cfg) {
        self.distant.clear();
        for &block in cfg.order() {
            let operands =
                function.body(block).iter().flat_map(|&user| function.operands(&function[user]));
            let used =
                operands.chain(function.successors(block).flat_map(|(_, arguments)| arguments));
            let distant = used
                .filter(|&&used| self.is_address[used] && self.definitions[used].block != block);
            self.distant.extend(distant.map(|&address| (address, block)));
        }
        let definitions = &self.definitions;
        sort_by_key(&mut self.distant, |&(address, _)| definitions[address].number);
        for &(address, user) in &self.distant {
            let Definition { block: home, number } = self.definitions[address];
            self.pending_blocks.push(user);
            while let Some(block) = self.pending_blocks.pop() {
                if block == home
                    || core::mem::replace(&mut self.blocks[block].has_live_address, true)
                {
                    continue;
                }
                for source in cfg.predecessors(block) {
                    let oldest = &mut self.blocks[source.block].oldest_live;
                    *oldest = number.min(*oldest);
                    self.pending_blocks.push(source.block);
                }
            }
        }
    }

    fn clear_between_addresses(&mut self, function: &Function, block: Block) {
        let older = |oldest: u32, &used: &Value| match self.is_address[used] {
            true => oldest.min(self.definitions[used].number),
            false => oldest,
        };
        let arguments = function.successors(block).flat_map(|(_, arguments)| arguments);
        let mut oldest = arguments.fold(self.blocks[block].oldest_live, older);
        for &value in function.body(block).iter().rev() {
            oldest = function.operands(&function[value]).iter().fold(oldest, older);
            // Nothing may come between a call and its second result.
            let is_inseparable = function[value].opcode == Opcode::SecondResult;
            self.is_obstructed[value] &= oldest < self.definitions[value].number || is_inseparable;
        }
    }
}
