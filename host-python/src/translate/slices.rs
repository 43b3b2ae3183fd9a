//! Slices of lists, tuples, strings and bytes, whose bounds need no boxes and no slice object.

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{Condition, TypeSet, Value};

use super::objects::Layout;
use super::operands::Operand;
use super::{Translator, at};
use crate::cpython::*;
use crate::feedback::kinds::{self, BYTES, INT, LIST, NONE, SLICE, STR, TUPLE};
use crate::quiet::sequences::OMITTED;

const SEQUENCES: [TypeSet; 4] = [STR, LIST, TUPLE, BYTES];

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn build_slice(&mut self) -> Option<()> {
        self.pin_all(&[INT | NONE; 3])?;
        let mut bounds = [self.none().value; 3];
        bounds.iter_mut().zip(self.operands()).for_each(|(bound, given)| *bound = given.value);
        let mut slice = self.make(Layout::Slice, &bounds);
        slice.facts.is_inert = true;
        self.finish_dropping(&[slice], &[])
    }

    /// `kinds` is `INT`, `NONE` or both.
    unsafe fn raw_bound(&mut self, bound: Operand, kinds: TypeSet, if_none: i64) -> Value {
        let if_none = self.b.i64(if_none);
        if kinds == NONE {
            self.expect(bound, NONE);
            return if_none;
        }
        let done = (kinds != INT).then(|| self.b.block_with(&[I64]));
        if let Some(done) = done {
            let is_none = self.b.type_test(bound.value, NONE);
            self.b.jump_if(is_none, done, &[if_none]);
        }
        let (raw, least) = (self.raw_int(bound, INT), self.b.i64(OMITTED + 1));
        let raw = self.b.smax(raw, least);
        let Some(done) = done else { return raw };
        self.b.jump(done, &[raw]);
        self.b.switch_to(done);
        self.b.parameters(done)[0]
    }

    unsafe fn take_slice(
        &mut self,
        sequence: Operand,
        kind: TypeSet,
        [start, stop, step]: [Value; 3],
        bounds: &[Operand],
    ) {
        let site = self.retry_site();
        let result = self.b.call(self.names.helpers.slice, &[sequence.value, start, stop, step]);
        let result = self.made(result, kind, site);
        let dropped: Vec<_> = bounds.iter().copied().chain([sequence]).collect();
        self.finish_dropping(&[result], &dropped);
    }

    pub(super) unsafe fn slice(&mut self) -> Option<()> {
        let operands @ [sequence, start, stop] = self.top();
        let kinds = [0, 1, 2].map(|index| self.kinds(operands[index], index));
        (INT | NONE).contains(kinds[1] | kinds[2]).then_some(())?;
        self.for_each_kind(sequence, (kinds[0], &SEQUENCES), |this, sequence, kind| {
            let bounds = [
                this.raw_bound(start, kinds[1], OMITTED),
                this.raw_bound(stop, kinds[2], OMITTED),
                this.b.i64(1),
            ];
            this.take_slice(sequence, kind, bounds, &[]);
        })
    }

    /// A subscript whose key is a slice that is constant, or has just been built of ints.
    pub(super) unsafe fn slice_by_object(
        &mut self,
        sequence: Operand,
        slice: Operand,
    ) -> Option<()> {
        let constant = slice
            .object()
            .map(|slice| (&raw const (*slice.cast::<Slice>()).bounds).cast::<[Object; 3]>().read());
        let is_plain = |bound| (INT | NONE).contains(kinds::of(Ref::borrowing(bound)));
        let is_plain = constant
            .map_or(slice.facts.is_inert && slice.facts.types == SLICE, |bounds| {
                bounds.into_iter().all(is_plain)
            });
        let kind = self.pin(
            sequence,
            0,
            if is_plain { LIST | TUPLE | STR | BYTES } else { TypeSet::EMPTY },
        )?;
        // The helper takes steps only through lists. CPython also tracks every tuple that it slices in this way.
        if kind == TUPLE
            || kind != LIST && constant.is_none_or(|bounds| bounds[2] != ffi::Py_None())
        {
            self.perform_quietly(self.own_operation(), kind, false);
            return Some(());
        }
        let bounds = [(0, OMITTED), (1, OMITTED), (2, 1)].map(|(index, if_none)| match constant {
            Some(bounds) => {
                let bound = self.constant(bounds[index]);
                self.raw_bound(bound, bound.facts.types, if_none)
            }
            None => {
                let offset = at!(Slice, bounds) + (index * size_of::<Object>()) as i32;
                let bound = self.b.load(Counted, self.names.classes.fixed, slice.value, offset);
                let bound = self.held(bound);
                self.raw_bound(bound, INT | NONE, if_none)
            }
        });
        self.guard_that(Condition::NotEqual, bounds[2], 0);
        self.take_slice(sequence.acting_as(kind), kind, bounds, &[slice]);
        Some(())
    }
}
