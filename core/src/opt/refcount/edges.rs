//! Reference counting on edges: what a branch's condition says of a value, and the retains and releases that turn the
//! states at a block's end into those that its successor starts with.

use core::mem::replace;

use super::RefcountInsertion;
use super::liveness::is_tracked;
use super::ref_state::{BorrowSupport, Owners, RefKind, RefState};
use super::walk::RefcountWalk;
use crate::ir::{Block, Condition, EdgeId, Opcode, Type, TypeSet, Value};
use crate::table::ones;

/// What becomes of the owned values on an edge.
struct EdgeTransfer {
    /// Those that nothing takes over.
    dying: Owners,
    /// For each owner's bit, the bits of the values that own its reference after the edge.
    renamed: [Owners; Owners::BITS as usize],
}

/// A value that the target starts with.
#[derive(Clone, Copy)]
enum Receiver {
    Parameter(Value),
    /// One that is live there, by its place among those.
    Live(usize),
}

impl RefcountWalk<'_> {
    /// Records that a value has one of these types. Returns the value and its earlier state, so that a branch can undo
    /// this.
    pub(super) fn narrow(&mut self, value: Value, types: TypeSet) -> Option<(Value, RefState)> {
        let state = is_tracked(self.b.function, value).then(|| self.state(value))?;
        // A state's types go with it to its release, however far that is.
        let lasting = self.b.schema().types_after_change(types);
        self.tables.refs.set(value, state.narrowed(self.counting, lasting));
        Some((value, state))
    }

    /// Narrows the value that a condition tests, if any.
    pub(super) fn learn(&mut self, condition: Value, truth: bool) -> Option<(Value, RefState)> {
        let function = &*self.b.function;
        let (instruction, truth) = match function[condition] {
            instruction if instruction.opcode == Opcode::Not => {
                (function[instruction.args[0]], !truth)
            }
            instruction => (instruction, truth),
        };
        match instruction.opcode {
            Opcode::TypeTest => self.narrow(
                instruction.args[0],
                if truth { instruction.types() } else { !instruction.types() },
            ),
            Opcode::Compare if function[instruction.args[0]].ty == Type::Counted => {
                let (value, bits) = [(0, 1), (1, 0)].into_iter().find_map(|(one, other)| {
                    Some((instruction.args[one], function.as_constant(instruction.args[other])?))
                })?;
                if truth == (instruction.condition() == Condition::Equal) {
                    let constant = RefState::of_constant(self.counting, bits);
                    let before = self.narrow(value, constant.types)?;
                    self.tables.refs.set_kind(value, RefKind::Uncounted);
                    Some(before)
                } else {
                    self.narrow(value, if bits == 0 { !self.counting.null } else { TypeSet::ANY })
                }
            }
            _ => None,
        }
    }

    /// Follows the edges of a block that does not end in a jump. One that has anything to count is split.
    pub(super) fn branch(&mut self, block: Block) {
        let terminator = self.b.function[self.b.function.terminator(block)];
        for (number, edge) in self.b.function.blocks[block].edge_ids().enumerate() {
            let is_tested = terminator.opcode == Opcode::Branch;
            let before = is_tested.then(|| self.learn(terminator.args[0], number == 0)).flatten();
            self.follow(block, edge);
            if let Some((value, state)) = before {
                self.tables.refs.set(value, state);
            }
        }
    }

    /// In a dry run, joins what the edge brings into its target's states. When rewriting, emits the counts that make
    /// the two agree: in the block being built if there is one, and else by splitting the edge.
    pub(super) fn follow(&mut self, block: Block, edge: EdgeId) {
        let target = self.b.function.edges[edge].target;
        let transfer = self.transfer_ownership(edge, target);
        let (arguments, parameters) =
            (self.b.function.edges[edge].arguments, self.b.function.blocks[target].parameters);
        let is_retreating = !self.cfg.is_forward(block, target);
        for (argument, parameter) in arguments.range().zip(parameters.range()) {
            let [argument, parameter] =
                [argument, parameter].map(|index| self.b.function.lists[index]);
            if self.b.function[parameter].ty == Type::Counted {
                let is_new = self.pass(&transfer, argument, Receiver::Parameter(parameter));
                self.has_settled &= !(is_new && is_retreating);
            }
        }
        for index in self.tables.liveness.on_entry.span(target).range() {
            let value = self.tables.liveness.on_entry.all()[index];
            let is_new = self.pass(&transfer, value, Receiver::Live(index));
            self.has_settled &= !(is_new && is_retreating);
        }
        if self.is_rewriting {
            self.emit_on_edge(edge);
        }
    }

    /// An owned value keeps its reference if it stays live, and else leaves it to the first parameter that gets it.
    fn transfer_ownership(&mut self, edge: EdgeId, target: Block) -> EdgeTransfer {
        let (function, RefcountInsertion { liveness, refs, new_owners, .. }) =
            (&*self.b.function, &mut *self.tables);
        refs.owned.values().iter().for_each(|&value| new_owners[value] = Value::NONE);
        let arguments = function.list(function.edges[edge].arguments);
        for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)).rev() {
            new_owners[argument] = parameter;
        }
        liveness.on_entry[target].iter().for_each(|&value| new_owners[value] = value);
        let mut transfer = EdgeTransfer { dying: 0, renamed: [0; _] };
        for &value in refs.owned.values() {
            match new_owners[value].some() {
                Some(new_owner) => {
                    transfer.renamed[refs.bit(value).ilog2() as usize] |= refs.bit(new_owner)
                }
                None => transfer.dying |= refs.bit(value),
            }
        }
        transfer
    }

    /// Joins one value's state into its receiver's, and returns whether that has changed. If the receiver is owned and
    /// gets no reference from the source, notes in `stolen` that the source must be retained.
    fn pass(&mut self, transfer: &EdgeTransfer, source: Value, receiver: Receiver) -> bool {
        let (state, tables) = (self.state(source), &mut *self.tables);
        let (name, wanted) = match receiver {
            Receiver::Parameter(parameter) => (parameter, &mut tables.on_arrival[parameter]),
            Receiver::Live(index) => (source, &mut tables.on_entry[index]),
        };
        let (support, new_owner) =
            (state.support_for_borrowers(tables.refs.bit(source)), tables.new_owners[source]);
        let is_owned = state.kind == RefKind::Owned;
        // A borrow that is about to lose its support is owned from here on, and so has a new owner too.
        let kind = if is_owned || support.owners & transfer.dying != 0 {
            let from_new_owner =
                BorrowSupport { owners: tables.refs.bit(new_owner), ..BorrowSupport::default() };
            if new_owner == name { RefKind::Owned } else { RefKind::Borrowed(from_new_owner) }
        } else if state.kind == RefKind::Uncounted {
            RefKind::Uncounted
        } else {
            let owners = ones(support.owners).fold(0, |all, owner| all | transfer.renamed[owner]);
            RefKind::Borrowed(BorrowSupport { owners, ..support })
        };
        let has_reference = state.kind == RefKind::Uncounted || is_owned && new_owner == name;
        if self.is_rewriting && wanted.kind == RefKind::Owned && !has_reference {
            tables.stolen.push(source);
        }
        let joined = wanted.join(RefState { kind, ..state });
        replace(wanted, joined) != joined
    }

    fn emit_on_edge(&mut self, edge: EdgeId) {
        let RefcountInsertion { refs, new_owners, released, stolen, .. } = &mut *self.tables;
        released
            .extend(refs.owned.values().iter().filter(|&&owned| new_owners[owned] == Value::NONE));
        refs.sort(released);
        if released.is_empty() && stolen.is_empty() {
            return;
        }
        let onward = self.b.current_block().is_none().then(|| self.b.split_edge(edge));
        while let Some(value) = self.tables.stolen.pop() {
            self.retain(value);
        }
        self.release_all();
        if let Some(onward) = onward {
            self.b.end_with(onward);
        }
    }
}
