//! The items of dicts, and the members of sets.

use ripcord_core::ir::{Callee, Condition, Value};

use super::Translator;
use super::operands::Operand;
use crate::feedback::kinds::{self, DICT, INT};

impl Translator<'_, '_, '_> {
    /// Chooses between a helper that takes an object and one that takes an int without its box. Gives the key for it too.
    pub(super) unsafe fn by_key(
        &mut self,
        key: Operand,
        index: usize,
        [boxed, raw]: [Callee; 2],
    ) -> (Callee, Value) {
        if self.kinds(key, index) == INT {
            (raw, self.raw_int(key, INT))
        } else {
            (boxed, key.value)
        }
    }

    /// The value for the instruction's operand or argument with this index. It is null if the helper cannot tell.
    pub(super) unsafe fn look_up(
        &mut self,
        dict: Operand,
        (key, index): (Operand, usize),
        default: Operand,
    ) -> Value {
        self.expect(dict, DICT);
        let (helper, key) =
            self.by_key(key, index, [self.names.helpers.get_item, self.names.helpers.get_int_item]);
        self.b.call(helper, &[dict.value, key, default.value])
    }

    /// A key that is missing is left to the operation, which calls `__missing__`.
    pub(super) unsafe fn dict_item(&mut self, dict: Operand, key: Operand) -> Option<()> {
        let null = (!self.feedback.flags.is_unusual).then(|| self.null())?;
        let value = self.look_up(dict, (key, 1), null);
        let is_there = self.b.type_test(value, kinds::OBJECT);
        self.attempt(is_there, |this| {
            let value = this.held(value);
            this.finish(&[value]);
        });
        Some(())
    }

    /// Gives the old value, or `None`.
    pub(super) fn store_in_dict(
        &mut self,
        dict: Operand,
        key: Operand,
        new: Operand,
    ) -> Option<Operand> {
        (!self.feedback.flags.is_unusual).then(|| self.expect(dict, DICT))?;
        let site = self.retry_site();
        let old = self.b.call(self.names.helpers.set_item, &[dict.value, key.value, new.value]);
        self.epoch += 1;
        Some(self.made(old, kinds::OBJECT, site))
    }

    /// Of a comprehension.
    pub(super) fn add_to_display(&mut self) -> Option<()> {
        let (dict, [key, new]) = (self.peek(1 + self.instruction.argument as usize), self.top());
        let old = self.store_in_dict(dict, key, new)?;
        self.finish_dropping(&[], &[old, key])
    }

    /// Finishes a `SET_ADD` or a call of `set.add`. The set has been guarded.
    pub(super) unsafe fn add_member(&mut self, set: Operand, key: Operand) -> Option<()> {
        self.feedback.flags.falls_back = true;
        let is_in = self.b.call(self.names.helpers.add_member, &[set.value, key.value]);
        self.attempt(is_in, |this| {
            let none = this.none();
            let others = this.operands().into_iter().rev().skip(1).collect::<Vec<_>>();
            this.finish_dropping(&[none][..this.instruction.effect().pushes], &others);
        });
        Some(())
    }

    /// Of a comprehension.
    pub(super) unsafe fn add_to_set_display(&mut self) -> Option<()> {
        let (set, key) = (self.peek(self.instruction.argument as usize), self.peek(0));
        (!self.feedback.flags.is_unusual).then(|| self.expect(set, kinds::SET))?;
        self.add_member(set, key)
    }

    /// A `**keywords` that has always been empty.
    pub(super) fn merge_no_keywords(&mut self) -> Option<()> {
        let keywords = Some(self.peek(0)).filter(|_| !self.feedback.flags.is_unusual)?;
        self.pin(keywords, 0, DICT)?;
        let length = self.length(keywords.value, DICT);
        self.guard_that(Condition::Equal, length, 0);
        self.finish(&[])
    }
}
