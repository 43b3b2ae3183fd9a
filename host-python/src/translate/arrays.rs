//! The items of an `array.array`.

use ripcord_core::ir::Type::{self, F32, F64, I8, I16, I32, I64};
use ripcord_core::ir::{Condition, Opcode, Value};

use super::numbers::is_number;
use super::operands::Operand;
use super::{Translator, at};
use crate::classes::Versioned;
use crate::cpython::array::Array;
use crate::feedback::kinds::INT;

/// An item's type, and whether it is signed. An unsigned one of 64 bits may not fit in an unboxed int.
fn representation(format: u8) -> Option<(Type, bool)> {
    let ty = match format {
        b'b' | b'B' => I8,
        b'h' | b'H' => I16,
        b'i' | b'I' => I32,
        b'l' | b'q' => I64,
        b'f' => F32,
        b'd' => F64,
        _ => return None,
    };
    Some((ty, format.is_ascii_lowercase()))
}

impl Translator<'_, '_, '_> {
    fn representation(&self) -> Option<(Type, bool)> {
        representation(self.feedback.element.filter(|_| !self.feedback.flags.is_unusual)?.format)
    }

    unsafe fn array_slot(&mut self, array: Operand, key: Operand, ty: Type) -> Option<Value> {
        let (classes, element) = (&self.names.classes, self.feedback.element?);
        self.expect_class(array.value, &Versioned::all(&self.feedback.classes)?);
        let descriptor = self.b.load(I64, classes.fixed, array.value, at!(Array, descriptor));
        self.guard_that(Condition::Equal, descriptor, element.descriptor as u64);
        let length = self.b.load(I64, classes.lengths, array.value, at!(Array, length));
        let (index, items) = (
            self.index_within(key, length),
            self.b.load(I64, classes.buffers, array.value, at!(Array, items)),
        );
        let distance =
            self.b.binary_immediate(Opcode::Shl, index, ty.bytes().trailing_zeros().into());
        Some(self.b.add(items, distance))
    }

    pub(super) unsafe fn array_item(&mut self) -> Option<()> {
        let [array, key] = self.top();
        let (ty, is_signed) = self.representation().filter(|_| self.kinds(key, 1) == INT)?;
        let slot = self.array_slot(array, key, ty)?;
        let raw = self.b.load(ty, self.names.classes.bytes, slot, 0);
        let wide = match ty {
            I64 | F64 => raw,
            F32 => self.b.convert(Opcode::FloatResize, F64, raw),
            _ if is_signed => self.b.sign_extend(I64, raw),
            _ => self.b.zero_extend(I64, raw),
        };
        let item = if ty.is_integer() { self.int(wide) } else { self.float(wide) };
        self.finish_dropping(&[item], &[array])
    }

    pub(super) unsafe fn store_array_item(&mut self) -> Option<()> {
        let [new, array, key] = self.top();
        let kinds = self.kinds(new, 0);
        let fits = |&(ty, _): &(Type, bool)| {
            if ty == F64 { is_number(kinds) } else { ty != F32 && kinds == INT }
        };
        let (ty, is_signed) =
            self.representation().filter(fits).filter(|_| self.kinds(key, 2) == INT)?;
        let slot = self.array_slot(array, key, ty)?;
        let mut raw =
            if ty == F64 { self.raw_float(new, kinds, false) } else { self.raw_int(new, INT) };
        if ty.bytes() < 8 {
            let values = 1 << (8 * ty.bytes());
            let rank =
                self.b.binary_immediate(Opcode::Add, raw, if is_signed { values / 2 } else { 0 });
            self.guard_that(Condition::Below, rank, values);
            raw = self.b.truncate(ty, raw);
        }
        self.b.store(self.names.classes.bytes, slot, 0, raw);
        self.finish_dropping(&[], &[array])
    }
}
