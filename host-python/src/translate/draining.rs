//! A `yield` that does its consumer's work instead, if that has offered a [sink](crate::sinks).

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{Block, Callee, Condition, Opcode, TypeSet, Value};

use super::operands::Operand;
use super::session::STEP_COST;
use super::{Translator, address_of, at};
use crate::feedback::kinds::{BOOL, FLOAT, INT};
use crate::profile::Kind;
use crate::sinks::{Accumulator, OFFER, Offer, Sink};

impl Translator<'_, '_, '_> {
    /// The consumer's side. Its operation makes the offer.
    pub(super) unsafe fn drain(&mut self) -> Option<()> {
        const USUAL_ITEMS: f32 = 4.0;
        self.perform();
        self.session.gain += USUAL_ITEMS * STEP_COST * self.share();
        Some(())
    }

    /// Finds the accumulator, which is zero unless one is on offer to this frame.
    pub(super) unsafe fn take_offer(&mut self, frame: Value) {
        let Some(sink) = self.profile.sink.get().filter(|_| self.kind != Kind::Function) else {
            return;
        };
        let (class, offer) = (self.names.classes.thread, address_of(&mut self.b, OFFER.get()));
        let [key, accumulator] = [at!(Offer, key), at!(Offer, accumulator)]
            .map(|offset| self.b.load(I64, class, offer, offset));
        let (own, zero) = (self.b.binary_immediate(Opcode::Add, frame, sink as u64), self.b.i64(0));
        let is_own = self.b.compare(Condition::Equal, key, own);
        self.accumulator = Some(self.b.select(is_own, accumulator, zero));
    }

    pub(super) unsafe fn drain_or_yield(&mut self) {
        let (item, facts) = (self.peek(0), self.facts.clone());
        let seen = self.kinds(item, 0);
        let sink = self.profile.sink.get().filter(|sink| self.may_guess() && sink.takes(seen));
        let Some((sink, accumulator)) = sink.zip(self.accumulator) else {
            return self.yield_value(false);
        };
        let (taken, refused) = (self.b.block(), self.b.cold_block());
        let is_offered = self.b.compare_immediate(Condition::NotEqual, accumulator, 0);
        self.b.jump_unless(is_offered, refused, &[]);
        let is_taken = match sink {
            Sink::List => {
                let class = self.names.classes.resident;
                let list = self.b.load(I64, class, accumulator, at!(Accumulator, object));
                let list = self.b.borrow(class, list);
                self.append(list, item.value);
                self.b.bool(true)
            }
            Sink::Set => self.b.call(self.names.helpers.drain_into_set, &[accumulator, item.value]),
            Sink::Any | Sink::All if seen == BOOL || seen == INT => {
                let condition =
                    if sink == Sink::Any { Condition::Equal } else { Condition::NotEqual };
                let raw = self.raw_int(item, seen);
                self.b.compare_immediate(condition, raw, 0)
            }
            Sink::Any | Sink::All => {
                self.b.call(self.names.helpers.is_passed_over, &[accumulator, item.value])
            }
            Sink::Sum => self.pass_number(
                accumulator,
                (item, seen),
                [self.names.helpers.add_int, self.names.helpers.add_float],
                [taken, refused],
            ),
            Sink::Min | Sink::Max => {
                let (helpers, better) = (&self.names.helpers, self.b.block());
                let is_worse = self.pass_number(
                    accumulator,
                    (item, seen),
                    [helpers.is_no_better_int, helpers.is_no_better_float],
                    [taken, better],
                );
                self.b.branch(is_worse, taken, better);
                self.b.switch_to(better);
                self.b.call(helpers.keep_if_better, &[accumulator, item.value])
            }
        };
        self.b.branch(is_taken, taken, refused);
        self.b.switch_to(refused);
        self.yield_value(true);
        self.resume_in(taken, facts);
        let none = self.none();
        self.replace(0, none);
        self.session.gain += STEP_COST * self.share();
    }

    /// Gives a number without its box to the helper for ints or to that for floats. It gives the answer, or has branched on it.
    unsafe fn pass_number(
        &mut self,
        accumulator: Value,
        (item, seen): (Operand, TypeSet),
        [for_int, for_float]: [Callee; 2],
        [yes, no]: [Block; 2],
    ) -> Value {
        if seen == INT | FLOAT {
            let (other, is_float) = (self.b.block(), self.b.type_test(item.value, FLOAT));
            self.b.jump_unless(is_float, other, &[]);
            let answer =
                self.pass_number(accumulator, (item, FLOAT), [for_int, for_float], [yes, no]);
            self.b.branch(answer, yes, no);
            self.b.switch_to(other);
        }
        let (helper, raw) = match seen {
            FLOAT => (for_float, self.raw_float(item, FLOAT, false)),
            _ => (for_int, self.raw_int(item, if seen == BOOL { BOOL } else { INT })),
        };
        self.b.call(helper, &[accumulator, raw])
    }
}

impl Sink {
    /// Whether there is a fast path for items of these kinds.
    fn takes(self, seen: TypeSet) -> bool {
        !matches!(self, Self::Sum | Self::Min | Self::Max)
            || seen == BOOL
            || (INT | FLOAT).contains(seen)
    }
}
