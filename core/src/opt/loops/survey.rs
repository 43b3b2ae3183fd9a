//! One walk over a loop that marks its values, and sums up what it does.

use super::Loop;
use crate::ir::{
    AliasSet, Block, EdgeId, Instruction, May, Nature, Opcode, Opcodes, SiteId, Type, Value,
};

/// How an instruction can end the loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Never,
    /// A guard or a branch, unless its operand is this.
    Unless(bool),
    OnOverflow,
    /// By a fault, an invalidation or a switch, say.
    Otherwise,
}

/// What is known of one of the loop's values.
#[derive(Clone, Copy)]
pub(super) struct Member {
    /// The header of the loop that this row is about. The value is outside any other.
    pub(super) header: Block,
    /// Whether every iteration that goes round again runs it.
    pub(super) is_unconditional: bool,
    /// Whether it is that, or behind just one branch and not cold.
    pub(super) is_frequent: bool,
    pub(super) exit: Exit,
    /// For whichever transformation is at work.
    pub(super) mark: u8,
    /// What each iteration adds to it, if it is an induction variable.
    pub(super) stride: Value,
    /// What stands for it in the code that is being written.
    pub(super) copy: Value,
}

const OUTSIDER: Member = Member {
    header: Block::NONE,
    is_unconditional: false,
    is_frequent: false,
    exit: Exit::Never,
    mark: 0,
    stride: Value::NONE,
    copy: Value::NONE,
};

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// False if it is cold, or often calls: what is hoisted would only be spilled. False too if it suspends.
    pub(super) is_worth_optimizing: bool,
    /// Whether every block is unconditional.
    pub(super) is_straight: bool,
    /// Whether an access has a 32-bit address. Those wrap, so no constant can move from one into the access's offset.
    pub(super) has_compressed_addresses: bool,
    pub(super) opcodes: Opcodes,
    /// How many guards, checked operations and branches can end it.
    pub(super) checks: usize,
    /// What it does apart from its plain stores, which are listed.
    pub(super) writes: AliasSet,
    pub(super) may: May,
    /// The back edge and its source, if there is just one.
    pub(super) latch: Option<(Block, EdgeId)>,
}

/// Whether its result depends on its operands alone, and it cannot exit.
pub(super) fn is_pure(instruction: &Instruction) -> bool {
    matches!(instruction.opcode.nature(), Nature::Pure | Nature::Commutative)
        && instruction.site().is_none()
}

/// The operation of a `checked`, without the check. Any other instruction is its own.
pub(super) fn unchecked(instruction: Instruction) -> Instruction {
    match instruction.opcode {
        Opcode::Checked => Instruction {
            opcode: instruction.arithmetic().wrapping(),
            variant: 0,
            site: SiteId::NONE,
            ..instruction
        },
        _ => instruction,
    }
}

/// The test of whether a `checked` would exit.
pub(super) fn overflow_test(checked: Instruction) -> Instruction {
    Instruction { opcode: Opcode::Overflows, ty: Type::Bool, site: SiteId::NONE, ..checked }
}

impl Loop<'_> {
    pub(super) fn is_inside(&self, value: Value) -> bool {
        self.tables.values.get(value).is_some_and(|member| member.header == self.header)
    }

    pub(super) fn contains(&self, block: Block) -> bool {
        self.tables.headers.get(block) == Some(&self.header)
    }

    /// Whether a collection in the loop could change what the instruction gives, or make nonsense of it.
    pub(super) fn is_outdated_by_collection(&self, instruction: &Instruction) -> bool {
        self.summary.may.contains(May::COLLECT)
            && (instruction.ty.is_reference() || self.function.exposes_address(instruction))
    }

    pub(super) fn survey(&mut self) {
        let (cfg, header, tables) = (self.cfg, self.header, &mut *self.tables);
        tables.values.resize(self.function.value_count(), OUTSIDER);
        tables.headers.resize(self.function.blocks.len(), Block::NONE);
        tables.blocks.iter().for_each(|&block| tables.headers[block] = header);
        tables.body.clear();
        tables.edges.clear();
        tables.stores.clear();
        let is_worth_optimizing = !self.function.is_cold(header);
        self.summary = Summary { is_worth_optimizing, is_straight: true, ..Summary::default() };

        let sources = cfg.predecessors(header).iter().map(|predecessor| predecessor.block);
        let latches = sources.filter(|&source| !cfg.is_forward(source, header));
        let last = latches.reduce(|one, other| cfg.common_dominator(one, other)).unwrap_or(header);
        // Of the blocks that have been added for an inner loop, only the first is sure to run.
        let (mut back_edges, mut follows_new) = (0, false);
        for index in 0..self.tables.blocks.len() {
            let block = self.tables.blocks[index];
            let is_new = block >= self.first_new_block;
            let is_unconditional = !is_new && cfg.dominates(block, last);
            let is_frequent = is_unconditional
                || !self.function.is_cold(block)
                    && if is_new {
                        !follows_new
                    } else {
                        cfg.dominates(cfg.dominator(block), last)
                    };
            follows_new = is_new;
            self.summary.is_straight &= is_unconditional;
            self.survey_block(block, Member { header, is_unconditional, is_frequent, ..OUTSIDER });
            if !self.summary.is_worth_optimizing {
                return;
            }
            for edge in self.function.blocks[block].edge_ids() {
                let target = self.function.edges[edge].target;
                if self.contains(target) {
                    self.tables.edges.push(self.function.edges[edge]);
                }
                if target == header {
                    back_edges += 1;
                    self.summary.latch = (back_edges == 1).then_some((block, edge));
                }
            }
        }
    }

    fn survey_block(&mut self, block: Block, member: Member) {
        let function = &*self.function;
        let mut leaving = function.edges_from(block).iter().map(|edge| !self.contains(edge.target));
        let leaving_edge = leaving.position(|leaves| leaves);
        let (tables, summary) = (&mut *self.tables, &mut self.summary);
        function.parameters(block).iter().for_each(|&parameter| tables.values[parameter] = member);
        tables.body.extend_from_slice(function.body(block));
        for &value in function.body(block) {
            let instruction = &function[value];
            summary.opcodes.insert(instruction.opcode);
            let exit = match instruction.opcode {
                Opcode::Guard => Exit::Unless(true),
                Opcode::Branch => leaving_edge.map_or(Exit::Never, |edge| Exit::Unless(edge != 0)),
                Opcode::Switch if leaving_edge.is_some() => Exit::Otherwise,
                Opcode::Checked => Exit::OnOverflow,
                // An interrupt can come just after a poll, so nothing that follows relies on it.
                Opcode::Poll => Exit::Never,
                _ if instruction.site().is_some() => Exit::Otherwise,
                _ => Exit::Never,
            };
            summary.checks += usize::from(matches!(exit, Exit::Unless(_) | Exit::OnOverflow));
            tables.values[value] = Member { exit, ..member };
            if matches!(instruction.opcode, Opcode::Load | Opcode::Store) {
                summary.has_compressed_addresses |= function[instruction.args[0]].ty == Type::I32;
                if instruction.opcode == Opcode::Store {
                    tables.stores.push(value);
                }
            } else if instruction.opcode.has_effects() {
                let effects = function.disturbance(self.schema, instruction);
                summary.writes = summary.writes | effects.writes;
                summary.may |= effects.may;
                summary.is_worth_optimizing &= instruction.opcode != Opcode::Call
                    || !member.is_frequent && !instruction.suspends(self.schema);
            }
        }
    }

    /// Takes out of the loop's blocks the instructions that have left it, or have become parameters.
    pub(super) fn remove_moved(&mut self) {
        for &block in &self.tables.blocks {
            let body = self.function.blocks[block].body;
            let mut end = body.start;
            for index in body.range() {
                let value = self.function.schedule[index];
                self.function.schedule[end as usize] = value;
                let stays =
                    self.is_inside(value) && self.function[value].opcode != Opcode::Parameter;
                end += u32::from(stays);
            }
            self.function.blocks[block].body.end = end;
        }
    }
}
