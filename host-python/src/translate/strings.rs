//! Formatting, concatenation, and the other operators that run no Python code on operands of exact built-in classes.

use ripcord_core::ir::TypeSet;

use super::Translator;
use super::operands::{Holder, Operand};
use crate::cpython::ascii;
use crate::cpython::op::*;
use crate::feedback::kinds::{BYTES, FLOAT, INT, LIST, STR, TUPLE};
use crate::operations::{self, Operation};

impl Translator<'_, '_, '_> {
    pub(super) fn own_operation(&self) -> Operation {
        operations::of(self.instruction).expect("it has one")
    }

    /// Leaves the instruction to its operation, without frames, if its operands have each had one of these kinds.
    pub(super) fn on_leaves(&mut self, allowed: &[TypeSet], result: TypeSet) -> Option<()> {
        self.pin_all(allowed)?;
        self.perform_quietly(self.own_operation(), result, false);
        Some(())
    }

    pub(super) unsafe fn format(&mut self) -> Option<()> {
        const TO_STR: u32 = 1;
        const TO_ASCII: u32 = 3;
        let (operand, argument) = (self.peek(0), self.instruction.argument);
        if self.instruction.opcode == FORMAT_WITH_SPEC {
            // With an empty specification, a float is written by `PyObject_Str`.
            let specification = operand.object().filter(|_| operand.facts.types == STR)?;
            ascii(specification).filter(|text| !text.is_empty())?;
            return self.on_leaves(&[FLOAT | STR, STR], STR);
        }
        let conversion = if self.instruction.opcode == FORMAT_SIMPLE { TO_STR } else { argument };
        let text = match (self.kinds(operand, 0), conversion) {
            (STR, TO_STR) => return self.pin_all(&[STR]),
            (STR, TO_ASCII) => return None,
            (kind, _) => self.text_of(operand, kind)?,
        };
        self.finish_dropping(&[text], &[])
    }

    /// The `repr` of an int, a float or a string, made [without answering signals](crate::quiet::texts).
    pub(super) unsafe fn text_of(&mut self, operand: Operand, kind: TypeSet) -> Option<Operand> {
        let (helper, argument) = match kind {
            INT => (self.names.helpers.decimal, self.raw_int(operand, INT)),
            FLOAT | STR => {
                self.expect(operand, kind);
                (self.names.helpers.representation, operand.value)
            }
            _ => return None,
        };
        let site = self.retry_site();
        let text = self.b.call(helper, &[argument]);
        Some(self.made(text, STR, site))
    }

    pub(super) fn quiet_operator(&mut self) -> Option<()> {
        let ([left, _], argument) = (self.top(), self.instruction.argument);
        let (allowed, result) = match (argument % NB_INPLACE_ADD, self.kinds(left, 0)) {
            (NB_ADD, STR) => return self.concatenate(),
            (_, LIST) if argument >= NB_INPLACE_ADD => return None,
            (NB_ADD, kind @ (LIST | TUPLE | BYTES)) => ([kind; 2], kind),
            (NB_MULTIPLY, kind @ (STR | LIST | TUPLE | BYTES)) => ([kind, INT], kind),
            (NB_REMAINDER | NB_FLOOR_DIVIDE, FLOAT) => ([FLOAT, INT | FLOAT], FLOAT),
            _ => return None,
        };
        self.pin_all(&allowed)?;
        self.perform_quietly(operations::binary_quietly, result, false);
        Some(())
    }

    fn concatenate(&mut self) -> Option<()> {
        self.pin_all(&[STR; 2])?;
        // `text += more` takes linear time only if the variable lets go of the string first.
        let (left, next) =
            (self.peek(1), &self.profile.bytecode.instructions[self.b.position() + 1]);
        let slot = next.written_locals(self.profile.locals).start;
        if matches!(next.opcode, STORE_FAST | STORE_FAST_LOAD_FAST)
            && left.facts.holder == Holder::Local(slot)
            && !self.resident[slot]
        {
            let null = self.null();
            self.assign(slot, null.value);
            self.facts
                .iter_mut()
                .filter(|facts| facts.holder == Holder::Local(slot))
                .for_each(|facts| facts.holder = Holder::Unknown);
        }
        self.perform_quietly(operations::concatenate, STR, true);
        Some(())
    }
}
