//! What a condition says of a value, and how an edge turns its block's holds into its target's.

use core::mem::replace;

use super::RefcountInsertion;
use super::hold::{Claim, Hold, Owners, Support};
use super::liveness::is_tracked;
use super::walk::BlockCounter;
use crate::ir::{Block, Condition, EdgeId, Opcode, Type, TypeSet, Value};
use crate::table::ones;

/// What becomes of the owned values on an edge.
struct Succession {
    /// Those that nothing takes over.
    dying: Owners,
    /// For each bit, the bits of the heirs.
    renamed: [Owners; Owners::BITS as usize],
}

/// A value that the target starts with.
#[derive(Clone, Copy)]
enum Receiver {
    Parameter(Value),
    /// One that is live there, by its place among those.
    Live(usize),
}

impl BlockCounter<'_> {
    /// Returns the value and the hold that it had.
    pub(super) fn narrow(&mut self, value: Value, types: TypeSet) -> Option<(Value, Hold)> {
        let hold = is_tracked(self.b.function, value).then(|| self.hold(value))?;
        // A hold's types go with it to its release, however far that is.
        let lasting = self.b.schema().types_after_change(types);
        self.tables.ledger.set(value, hold.narrowed(self.counting, lasting));
        Some((value, hold))
    }

    /// Narrows the value that a condition tests, if any.
    pub(super) fn learn(&mut self, condition: Value, truth: bool) -> Option<(Value, Hold)> {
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
                    let constant = Hold::of_constant(self.counting, bits);
                    let before = self.narrow(value, constant.types)?;
                    self.tables.ledger.set_claim(value, Claim::Free);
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
            if let Some((value, hold)) = before {
                self.tables.ledger.set(value, hold);
            }
        }
    }

    /// In a dry run, raises the target's holds to what the edge offers. Otherwise provides them, in the block
    /// being built if there is one.
    pub(super) fn follow(&mut self, block: Block, edge: EdgeId) {
        let target = self.b.function.edges[edge].target;
        let succession = self.bequeath(edge, target);
        let (arguments, parameters) =
            (self.b.function.edges[edge].arguments, self.b.function.blocks[target].parameters);
        let is_retreating = !self.cfg.is_forward(block, target);
        for (argument, parameter) in arguments.range().zip(parameters.range()) {
            let [argument, parameter] =
                [argument, parameter].map(|index| self.b.function.lists[index]);
            if self.b.function[parameter].ty == Type::Counted {
                let is_new = self.pass(&succession, argument, Receiver::Parameter(parameter));
                self.has_settled &= !(is_new && is_retreating);
            }
        }
        for index in self.tables.lives.on_entry.span(target).range() {
            let value = self.tables.lives.on_entry.all()[index];
            let is_new = self.pass(&succession, value, Receiver::Live(index));
            self.has_settled &= !(is_new && is_retreating);
        }
        if self.is_rewriting {
            self.count_on(edge);
        }
    }

    /// An owned value keeps its reference if it stays live, and else leaves it to the first parameter that gets it.
    fn bequeath(&mut self, edge: EdgeId, target: Block) -> Succession {
        let (function, RefcountInsertion { lives, ledger, heirs, .. }) =
            (&*self.b.function, &mut *self.tables);
        ledger.owned.values().iter().for_each(|&value| heirs[value] = Value::NONE);
        let arguments = function.list(function.edges[edge].arguments);
        for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)).rev() {
            heirs[argument] = parameter;
        }
        lives.on_entry[target].iter().for_each(|&value| heirs[value] = value);
        let mut succession = Succession { dying: 0, renamed: [0; _] };
        for &value in ledger.owned.values() {
            match heirs[value].some() {
                Some(heir) => {
                    succession.renamed[ledger.bit(value).ilog2() as usize] |= ledger.bit(heir)
                }
                None => succession.dying |= ledger.bit(value),
            }
        }
        succession
    }

    /// Says whether the receiver's hold has risen. Notes in `handed` a value that must be retained for it.
    fn pass(&mut self, succession: &Succession, source: Value, receiver: Receiver) -> bool {
        let (hold, tables) = (self.hold(source), &mut *self.tables);
        let (name, wanted) = match receiver {
            Receiver::Parameter(parameter) => (parameter, &mut tables.on_arrival[parameter]),
            Receiver::Live(index) => (source, &mut tables.on_entry[index]),
        };
        let (support, heir) = (hold.lends(tables.ledger.bit(source)), tables.heirs[source]);
        let is_owned = hold.claim == Claim::Owned;
        // A borrow that is about to lose its support is owned from here on, and so has an heir too.
        let claim = if is_owned || support.owners & succession.dying != 0 {
            let from_heir = Support { owners: tables.ledger.bit(heir), ..Support::default() };
            if heir == name { Claim::Owned } else { Claim::Borrowed(from_heir) }
        } else if hold.claim == Claim::Free {
            Claim::Free
        } else {
            let owners = ones(support.owners).fold(0, |all, owner| all | succession.renamed[owner]);
            Claim::Borrowed(Support { owners, ..support })
        };
        let has_reference = hold.claim == Claim::Free || is_owned && heir == name;
        if self.is_rewriting && wanted.claim == Claim::Owned && !has_reference {
            tables.handed.push(source);
        }
        let joined = wanted.join(Hold { claim, ..hold });
        replace(wanted, joined) != joined
    }

    fn count_on(&mut self, edge: EdgeId) {
        let RefcountInsertion { ledger, heirs, released, handed, .. } = &mut *self.tables;
        released.extend(ledger.owned.values().iter().filter(|&&owned| heirs[owned] == Value::NONE));
        ledger.sort(released);
        if released.is_empty() && handed.is_empty() {
            return;
        }
        let onward = self.b.current_block().is_none().then(|| self.b.split_edge(edge));
        while let Some(value) = self.tables.handed.pop() {
            self.retain(value);
        }
        self.release_all();
        if let Some(onward) = onward {
            self.b.end_with(onward);
        }
    }
}
