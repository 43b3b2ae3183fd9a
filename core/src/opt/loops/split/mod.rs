//! Splits a counted loop's iterations between a main loop, which is unrolled and lacks its checks, and the loop as it was.
//!
//! ```text
//!                                             trips = the least of n - i and length - i
//!                                             if trips >= 8:
//!                                                 repeat trips / 2 times:
//!                                                     sum += items[i] + items[i + 1]
//!                                                     i += 2
//! while i < n:                    =>          while i < n:
//!     guard i < length                            guard i < length
//!     sum += items[i]                             sum += items[i]
//!     i += 1                                      i += 1
//! ```
//!
//! This is range check elimination by splitting the iteration space, as in HotSpot's server compiler (Paleczny, Vick and
//! Click). The code before the main loop works out for how many iterations every check of an induction variable is sure to pass.
//! The original loop runs the rest. So a check that fails does so in its own iteration and with its own state, and nothing is
//! guessed: a check before the loop could exit where the program would not have, again after each compile.
//!
//! The main loop leads only to the original's header, so no value gets a second definition. Where the data ends the loop, as in
//! a search, the original runs that iteration again from its start, which is allowed only if it has had no effect yet.

mod main_loop;
mod trips;

use super::survey::Exit;
use super::{Change, Loop};
use crate::ir::{AliasSet, Condition, Edge, Instruction, Opcode, Opcodes, Value};
use crate::opt::{Passes, Verdict};

/// The most instructions that are copied in one function.
pub(super) const COPY_BUDGET: usize = 1200;
/// The most work in an iteration that is copied four times, and twice.
const FOURFOLD_WORK: usize = 5;
const TWOFOLD_WORK: usize = 12;
/// Removing one check pays for copying this much work.
const WORK_PER_CHECK: usize = 10;
/// How deep `and`, `or` and `not` are taken apart.
const MOST_LEVELS: u32 = 2;

/// The bits of a mark. The first two say that the iterations have been limited to those before the value wraps.
const STAYS_UNSIGNED: u8 = 1;
const STAYS_SIGNED: u8 = 2;
/// It is a check that the main loop lacks.
const REMOVED: u8 = 4;
/// It is a parameter of the main loop, although the original computes it.
const CARRIED: u8 = 8;
/// It is a sum of what the iterations give, and they do not look at it.
const ACCUMULATES: u8 = 16;

/// These become no instruction of their own, as a rule.
const FREE: Opcodes = {
    use Opcode::*;
    Opcodes::of(&[State, Address, Compare, Jump, SignExtend, ZeroExtend, Truncate, KeepAlive, Nop])
};

/// What the main loop would be.
#[derive(Clone, Copy, Default)]
struct Plan {
    copies: usize,
    /// Whether it keeps any site, and any branch.
    has_sites: bool,
    has_early_end: bool,
    /// Whether working out its trips takes a division.
    divides: bool,
}

impl Loop<'_> {
    pub(super) fn split(&mut self) {
        let (Some((latch, back_edge)), Some(plan)) = (self.summary.latch, self.plan()) else {
            return;
        };
        // A search often ends at once, so it gets to its main loop only from the end of an iteration.
        if plan.has_early_end && !plan.divides {
            self.close_preheader();
            self.open_edge(latch, back_edge);
            self.bind_parameters(self.header, self.arguments);
        } else {
            self.open_preheader();
        }
        self.change = self.change.max(Change::Instructions);
        self.copy_inductions();
        let Some(trips) = self.count_trips() else {
            return self.jump(Edge { target: self.header, arguments: self.arguments });
        };
        self.copy_budget -= plan.copies * self.tables.body.len();
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            if self.has_mark(value, REMOVED) {
                self.note(
                    Passes::SPLIT,
                    Verdict::Hoisted,
                    value,
                    "it passes throughout the main loop",
                );
            }
        }
        if plan.copies > 1 {
            self.note(
                Passes::SPLIT,
                Verdict::Changed,
                self.function.terminator(self.header),
                "its loop is unrolled",
            );
        }
        self.write_main_loop(plan, trips);
    }

    fn has_mark(&self, value: Value, mark: u8) -> bool {
        self.tables.values[value].mark & mark != 0
    }

    /// Marks the checks that can go, lists the conditions for that, and decides whether it pays.
    fn plan(&mut self) -> Option<Plan> {
        let summary = self.summary;
        if !summary.is_straight
            || summary.opcodes.intersects(const { Opcodes::of(&[Opcode::Call, Opcode::Switch]) })
        {
            return None;
        }
        self.tables.conditions.clear();
        for &parameter in self.function.parameters(self.header) {
            self.tables.values[parameter].mark = 0;
        }
        let (mut plan, mut work, mut removed) = (Plan::default(), 0, 0);
        let (mut has_written, mut walks_memory) = (false, false);
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            let (instruction, listed) = (self.function[value], self.tables.conditions.len());
            let is_removed = match self.tables.values[value].exit {
                Exit::Unless(truth) => self.list_condition(instruction.args[0], truth, MOST_LEVELS),
                Exit::OnOverflow
                    if instruction.arithmetic().is_signed() && self.is_steady(value) =>
                {
                    self.tables.conditions.push((value, true));
                    true
                }
                Exit::Never if instruction.opcode == Opcode::Branch => return None,
                _ => false,
            };
            self.tables.values[value].mark = if is_removed { REMOVED } else { 0 };
            if is_removed {
                removed += 1;
                continue;
            }
            self.tables.conditions.truncate(listed);
            let is_induction = self.stride(value).is_some();
            if is_induction && matches!(instruction.opcode, Opcode::SignExtend | Opcode::ZeroExtend)
            {
                self.tables.conditions.push((value, true));
            }
            if instruction.opcode == Opcode::Branch && has_written {
                return None;
            }
            has_written |=
                self.function.disturbance(self.schema, &instruction).writes != AliasSet::NONE;
            plan.has_early_end |= instruction.opcode == Opcode::Branch;
            plan.has_sites |= instruction.site().is_some();
            walks_memory |= matches!(instruction.opcode, Opcode::Load | Opcode::Store)
                && self.moves_steadily(instruction.args[0]);
            work += usize::from(!is_induction && !FREE.contains(instruction.opcode));
        }

        let mut is_counted = false;
        for &(condition, _) in &self.tables.conditions {
            if let Some(stride) = self.tested(condition).and_then(|tested| self.stride(tested)) {
                is_counted |= self.function[condition].opcode == Opcode::Compare;
                plan.divides |= self.function.as_constant(stride).is_none();
            }
        }
        plan.copies = match work {
            // A loop that walks no array waits for its own arithmetic, and not for its branch.
            _ if summary.has_compressed_addresses || !walks_memory => 1,
            work if work <= FOURFOLD_WORK => 4,
            work if work <= TWOFOLD_WORK => 2,
            _ => 1,
        };
        // The main loop has one test of its own.
        let pays = removed > 1 && work <= (removed - 1) * WORK_PER_CHECK
            || removed > 0 && plan.copies > 1 && !plan.has_early_end && !plan.divides;
        (is_counted && pays && plan.copies * self.tables.body.len() <= self.copy_budget)
            .then_some(plan)
    }

    /// Whether an address is an induction variable, or is indexed by one.
    fn moves_steadily(&self, address: Value) -> bool {
        let Instruction { opcode, args: [_, index, _], .. } = self.function[address];
        self.stride(if opcode == Opcode::Address { index } else { address }).is_some()
    }

    /// The value that a listed condition is about, unless it is invariant.
    fn tested(&self, condition: Value) -> Option<Value> {
        let Instruction { opcode, args: [left, right, _], .. } = self.function[condition];
        self.is_inside(condition).then(|| match opcode {
            Opcode::Checked => condition,
            _ if self.is_inside(left) => left,
            _ => right,
        })
    }

    /// Lists what must hold for a boolean to have this truth. Says whether that is all about invariants and induction variables.
    fn list_condition(&mut self, condition: Value, truth: bool, levels: u32) -> bool {
        let instruction = self.function[condition];
        let [left, right, _] = instruction.args;
        let is_foreseeable = match instruction.opcode {
            _ if !self.is_inside(condition) => true,
            Opcode::Not if levels > 0 => return self.list_condition(left, !truth, levels - 1),
            Opcode::And | Opcode::Or
                if levels > 0 && truth == (instruction.opcode == Opcode::And) =>
            {
                return self.list_condition(left, truth, levels - 1)
                    && self.list_condition(right, truth, levels - 1);
            }
            Opcode::Compare => {
                let is_equality = if truth { Condition::Equal } else { Condition::NotEqual };
                instruction.condition() != is_equality
                    && (self.is_steady(left) && !self.is_inside(right)
                        || self.is_steady(right) && !self.is_inside(left))
            }
            _ => false,
        };
        self.tables.conditions.push((condition, truth));
        is_foreseeable
    }
}
