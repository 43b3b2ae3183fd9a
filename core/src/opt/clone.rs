//! Copies blocks: a callee's into its caller, or a loop's within their own function.

use super::remap::{Mapping, Remapper, state_instruction};
use crate::ir::{Block, Edge, Function, Instruction, Opcode, Site, SiteId, State, Type, Value};
use crate::table::{Span, Table};

#[derive(Default)]
pub(super) struct Cloner {
    maps: Maps,
    remapper: Remapper,
}

/// What each part of the source has become. `NONE` means that it has no copy yet.
#[derive(Default)]
struct Maps {
    values: Table<Value, Value>,
    blocks: Table<Block, Block>,
    sites: Table<SiteId, SiteId>,
}

/// What inlining adds to copying.
#[derive(Clone, Copy)]
pub(super) struct Graft<'a> {
    pub(super) callee: &'a Function,
    /// The caller's state at the call.
    pub(super) parent: Option<State>,
    /// Where returns go. At a tail call they stay returns.
    pub(super) continuation: Option<Block>,
    /// The number that the callee's first stack slot has in the caller.
    pub(super) first_slot: u32,
}

struct Cloning<'a> {
    maps: &'a mut Maps,
    function: &'a mut Function,
    graft: Option<Graft<'a>>,
}

impl Cloner {
    pub(super) fn reset(&mut self, source: &Function) {
        self.maps.values.reset(source.value_count(), Value::NONE);
        self.maps.blocks.reset(source.blocks.len(), Block::NONE);
        self.maps.sites.reset(source.sites.len(), SiteId::NONE);
        self.remapper.reset(source);
    }

    /// Copies blocks, given with each after its dominators, and returns the copy of the first. An edge
    /// to that one or to a block that is not given still leads to the original.
    pub(super) fn copy(
        &mut self,
        function: &mut Function,
        graft: Option<Graft<'_>>,
        blocks: &[Block],
    ) -> Block {
        let mut copying = Cloning { maps: &mut self.maps, function, graft };
        let first = copying.function.blocks.next_id();
        blocks.iter().for_each(|&block| copying.declare(block));
        copying.maps.blocks[blocks[0]] = Block::NONE;
        for (number, &block) in (first.0..).zip(blocks) {
            copying.fill(block, Block(number), &mut self.remapper);
        }
        blocks.iter().for_each(|&block| self.maps.blocks[block] = Block::NONE);
        first
    }

    pub(super) fn copy_of(&self, value: Value) -> Option<Value> {
        self.maps.values.get(value)?.some()
    }
}

impl Mapping for Cloning<'_> {
    fn source(&mut self) -> &Function {
        self.copied()
    }

    fn target(&mut self) -> &mut Function {
        self.function
    }

    fn value(&mut self, value: Value) -> Value {
        match (self.maps.values[value].some(), self.graft) {
            (Some(copy), _) => copy,
            (None, None) => value,
            (None, Some(graft)) => {
                let mut floating = graft.callee[value];
                if floating.opcode == Opcode::SlotAddress {
                    floating.immediate += graft.first_slot;
                }
                self.maps.values[value] = self.function.intern(floating);
                self.maps.values[value]
            }
        }
    }
}

impl Cloning<'_> {
    /// The function whose blocks are copied.
    fn copied(&self) -> &Function {
        self.graft.map_or(self.function, |graft| graft.callee)
    }

    fn declare(&mut self, block: Block) {
        let (original, start) = (self.copied().blocks[block], self.function.lists.len());
        for index in original.parameters.range() {
            let parameter = self.copied().lists[index];
            self.maps.values[parameter] = self.function.add_parameter(self.copied()[parameter].ty);
            self.function.lists.push(self.maps.values[parameter]);
        }
        let copy = self.function.add_block(&[]);
        self.function.blocks[copy].parameters = Span::new(start, self.function.lists.len());
        self.function.blocks[copy].cold = original.cold;
        self.maps.blocks[block] = copy;
    }

    fn list(&mut self, list: Span) -> Span {
        let start = self.function.lists.len();
        for index in list.range() {
            let value = self.value(self.copied().lists[index]);
            self.function.lists.push(value);
        }
        Span::new(start, self.function.lists.len())
    }

    fn fill(&mut self, block: Block, copy: Block, remapper: &mut Remapper) {
        let original = self.copied().blocks[block];
        let (first_instruction, first_edge) =
            (self.function.schedule.len(), self.function.edges.len());
        for index in original.body.range() {
            let value = self.copied().schedule[index];
            if self.graft.is_none() {
                self.function.share_author(value);
            }
            let instruction = self.instruction(self.copied()[value], remapper);
            self.maps.values[value] = self.function.add(instruction, self.copied().position(value));
            self.function.schedule.push(self.maps.values[value]);
        }
        for edge in original.edge_ids() {
            let Edge { target, arguments } = self.copied().edges[edge];
            let edge = Edge {
                target: self.maps.blocks[target].some().unwrap_or(target),
                arguments: self.list(arguments),
            };
            self.function.edges.push(edge);
        }
        self.function.blocks[copy].body =
            Span::new(first_instruction, self.function.schedule.len());
        self.function.blocks[copy].edges = Span::new(first_edge, self.function.edges.len());
    }

    fn instruction(&mut self, mut definition: Instruction, remapper: &mut Remapper) -> Instruction {
        for index in 0..definition.opcode.arity() {
            definition.args[index] = self.value(definition.args[index]);
        }
        if definition.has_operand_list() {
            definition = definition.with_list(self.list(definition.list()));
        }
        definition.site = definition.site().map_or(SiteId::NONE, |site| self.site(site));
        match (definition.opcode, self.graft) {
            (Opcode::State, _) => {
                let mut state =
                    remapper.state(self, self.copied().states.data[definition.state_id()]);
                state.parent = self.state_or_caller(state.parent);
                state_instruction(self.function, state)
            }
            (Opcode::Return, Some(Graft { continuation: Some(target), .. })) => {
                self.function.edges.push(Edge { target, arguments: definition.list() });
                Instruction::new(Opcode::Jump, Type::Void, [])
            }
            (Opcode::Switch, Some(graft)) => definition.with_list(Span::append(
                &mut self.function.cases,
                graft.callee.cases(&definition).iter().copied(),
            )),
            // A stack walk from within the call must still find the callers.
            (Opcode::Call, Some(Graft { parent: Some(parent), .. }))
                if definition.site().is_none() =>
            {
                definition.with_site(self.function.sites.add(Site::at(parent)))
            }
            _ => definition,
        }
    }

    fn state_or_caller(&mut self, state: Option<State>) -> Option<State> {
        state.map(|state| State(self.value(state.0))).or(self.graft.and_then(|graft| graft.parent))
    }

    fn site(&mut self, id: SiteId) -> SiteId {
        if self.maps.sites[id] == SiteId::NONE {
            let site = self.copied()[id];
            let copy = Site {
                state: self.state_or_caller(site.state),
                guilty: site.guilty.map(|value| self.value(value)),
                ..site
            };
            self.maps.sites[id] = match self.graft {
                Some(_) => self.function.sites.add(copy),
                None if copy == site => id,
                None => self.function.add_site_for(id, copy),
            };
        }
        self.maps.sites[id]
    }
}
