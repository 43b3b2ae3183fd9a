//! Hoists invariant loads out of an innermost loop, behind a guarded preheader.
//!
//! ```text
//!                                             enters = cmp lt 0, n
//!                                             branch enters, first, ready(0)
//!                                         first:
//!                                             loaded = load.i64 [list + 8]
//!                                             jump ready(loaded)
//!                                         ready(items):
//!     jump head(0)                =>          jump head(0)
//! head(i):                                head(i):
//!     more = cmp lt i, n                      more = cmp lt i, n
//!     branch more, body, done                 branch more, body, done
//! body:                                   body:
//!     items = load.i64 [list + 8]
//! ```
//!
//! A load may be safe only because of the checks before it, so it must run only if the first iteration would have run it.
//! The preheader therefore rehearses that iteration as far as the last such load, without its effects. Where the rehearsal
//! meets a check that fails, the loop itself will end at that check, and the loads beyond it get a zero that nothing sees. So
//! no exit moves, and the loop is not copied.
//!
//! A load that only one store overwrites, later in the iteration, becomes a parameter: the stored value goes round the loop.

use super::Loop;
use super::survey::{Exit, is_pure, overflow_test, unchecked};
use crate::ir::{Block, Edge, Instruction, Opcode, Value};
use crate::opt::{Access, Passes, Verdict};
use crate::table::Span;

/// The most loads that leave one loop, and the most checks that are rehearsed for them.
const MOST_LOADS: usize = 8;
const MOST_CHECKS: usize = 8;

/// The marks of values. An instruction's is at most the least of its operands'.
const UNKNOWN: u8 = 0;
/// The rehearsal can compute what it is in the first iteration.
const KNOWN_AT_ENTRY: u8 = 1;
const INVARIANT: u8 = 2;

impl Loop<'_> {
    pub(super) fn hoist_loads(&mut self) {
        if self.summary.opcodes.contains(Opcode::Load) && self.choose_loads() {
            self.rehearse();
            self.survey();
        }
    }

    /// Lists the loads that can leave, and the steps of the first iteration up to the last of them. Says whether there are any.
    fn choose_loads(&mut self) -> bool {
        self.tables.chosen.clear();
        self.tables.steps.clear();
        for &parameter in self.function.parameters(self.header) {
            self.tables.values[parameter].mark = KNOWN_AT_ENTRY;
        }
        let (mut checks, mut passed_stores, mut needed_steps) = (0, 0, 0);
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            let (instruction, member) = (self.function[value], self.tables.values[value]);
            let mut mark = if member.is_unconditional { INVARIANT } else { UNKNOWN };
            for &operand in &instruction.args[..instruction.opcode.arity()] {
                if self.is_inside(operand) {
                    mark = mark.min(self.tables.values[operand].mark);
                }
            }
            match (member.exit, instruction.opcode) {
                (Exit::Otherwise, _) => break,
                (Exit::Unless(_) | Exit::OnOverflow, _) => {
                    checks += 1;
                    if mark == UNKNOWN || checks > MOST_CHECKS {
                        break;
                    }
                }
                (_, Opcode::Load) if mark != UNKNOWN => {
                    let chosen = self.tables.chosen.len();
                    mark = self.judge_load(value, mark, passed_stores);
                    if self.tables.chosen.len() > chosen {
                        needed_steps = self.tables.steps.len() + 1;
                    }
                }
                (_, Opcode::Load | Opcode::Store | Opcode::PollLoad) => {
                    passed_stores += usize::from(instruction.opcode == Opcode::Store);
                    mark = UNKNOWN;
                }
                // A call may never return, and what is volatile may make memory accessible.
                (_, opcode) if opcode.has_effects() => break,
                _ if !is_pure(&instruction) || self.shows_a_nan(&instruction) => mark = UNKNOWN,
                _ if self.is_outdated_by_collection(&instruction) => {
                    mark = mark.min(KNOWN_AT_ENTRY)
                }
                _ => {}
            }
            self.tables.values[value].mark = mark;
            if mark != UNKNOWN {
                self.tables.steps.push(value);
            }
        }
        self.tables.steps.truncate(needed_steps);
        needed_steps > 0
    }

    /// Two copies of one operation may give different NaNs, so the rehearsal could fail a check on their bits that the loop passes.
    fn shows_a_nan(&self, instruction: &Instruction) -> bool {
        let float = match instruction.opcode {
            Opcode::Bitcast => instruction.args[0],
            Opcode::CopySign => instruction.args[1],
            _ => return false,
        };
        self.function[float].ty.is_float() && self.is_inside(float)
    }

    /// Chooses a load if it can leave the loop, and returns its mark. The first few stores come before it in an iteration.
    fn judge_load(&mut self, load: Value, address_mark: u8, passed_stores: usize) -> u8 {
        let (function, tables) = (&*self.function, &mut *self.tables);
        let access_of = |value: Value| Access::of(function, self.schema, &function[value]);
        let access = access_of(load);
        let mut overwriting = (0..tables.stores.len())
            .filter(|&index| access.may_overlap(function, &access_of(tables.stores[index])));
        let first = overwriting.next();
        if first.is_some_and(|index| index < passed_stores) {
            return UNKNOWN;
        } else if address_mark != INVARIANT
            || !access.survives(self.summary.writes, self.summary.may)
            || tables.chosen.len() == MOST_LOADS
        {
            return KNOWN_AT_ENTRY;
        }
        let Some(store) = first.map(|index| tables.stores[index]) else {
            tables.chosen.push(load);
            return INVARIANT;
        };
        if overwriting.next().is_none()
            && access_of(store) == access
            && tables.values[store].is_unconditional
            && self.summary.latch.is_some()
        {
            // What the next iteration gets.
            tables.values[load].stride = function[store].args[1];
            tables.chosen.push(load);
        }
        KNOWN_AT_ENTRY
    }

    fn rehearse(&mut self) {
        self.open_preheader();
        let loads = Span::append(&mut self.function.lists, self.tables.chosen.iter().copied());
        for index in loads.range() {
            let load = self.function.lists[index];
            self.tables.values[load].copy = self.constant(self.function[load].ty, 0);
        }
        let ready = self.add_block(loads);
        for index in 0..self.tables.steps.len() {
            let value = self.tables.steps[index];
            let instruction = self.copy_instruction(value);
            let check = match self.tables.values[value].exit {
                Exit::Unless(truth) => Some((instruction.args[0], truth)),
                Exit::OnOverflow => Some((self.emit(overflow_test(instruction)), false)),
                _ => None,
            };
            if let Some((condition, truth)) = check {
                let bypass = Edge { target: ready, arguments: self.copy_list(loads) };
                self.require(condition, truth, bypass);
            }
            self.tables.values[value].copy = match instruction.opcode {
                Opcode::Guard | Opcode::Branch => continue,
                Opcode::Load => self.push(instruction),
                _ => self.emit(unchecked(instruction)),
            };
        }
        let arguments = self.copy_list(loads);
        self.jump(Edge { target: ready, arguments });

        self.block = ready;
        for (column, index) in self.function.blocks[ready].parameters.range().enumerate() {
            let load = self.tables.chosen[column];
            if let Some((next, (_, back_edge))) =
                self.tables.values[load].stride.some().zip(self.summary.latch)
            {
                self.note(
                    Passes::LICM,
                    Verdict::Hoisted,
                    load,
                    "the iteration before has stored its value",
                );
                self.carry(load, self.function.lists[index], (back_edge, next));
            } else {
                self.note(
                    Passes::LICM,
                    Verdict::Hoisted,
                    load,
                    "nothing in its loop overwrites it",
                );
                self.function.redefine(load, self.function[self.function.lists[index]]);
                (self.function.lists[index], self.tables.values[load].header) = (load, Block::NONE);
            }
        }
        self.remove_moved();
        self.close_preheader();
    }
}
