//! Constant blinding, the defence against JIT spraying (Blazakis, "Interpreter Exploitation"): whoever writes the program
//! must not choose runs of bytes in executable memory, which a stray jump could take for instructions.
//!
//! ```text
//!                                    c = xor 0x67b7c2a1, 0x5b275231
//! y = add x, 0x3c909090        =>    y = add x, c
//!                                    d = xor 0x1f4e6fd8a1c8d2e3, 0x1f4e6fd8a1c9f1a6
//! z = load.i8 [p + 0x12345]          a = address [p + d]
//!                                    z = load.i8 [a]
//! ```
//!
//! It runs last, so it also covers what the other passes have computed, and the selector folds no `xor` of constants. Each
//! use gets a key of its own. The constants in states need none, as metadata is not executable.

use super::Expansions;
use crate::ir::{
    Builder, Fault, Form, Function, HEAP_BASE, Instruction, Opcode, Scale, Type, Value,
};
use crate::table::{Span, mix};

#[derive(Default)]
pub(crate) struct Blinding {
    pub(crate) secret: u64,
    /// It counts on through all of a compiler's functions, so that compiling one twice gives other bytes.
    keys: u64,
}

/// Whether it fits in 16 bits neither with a sign nor without.
fn is_large(number: i64) -> bool {
    !(i16::MIN.into()..=u16::MAX.into()).contains(&number)
}

fn large_constant(function: &Function, value: Value) -> Option<u64> {
    function.as_constant(value).filter(|&bits| is_large(function[value].ty.sign_extend(bits)))
}

fn has_large_offset(instruction: &Instruction) -> bool {
    let form = instruction.opcode.form();
    (form.is_access() || matches!(form, Form::Address | Form::Prefetch))
        && is_large(instruction.offset().into())
}

impl Blinding {
    /// A value with these bits, none of whose bytes is in the code.
    fn blinded(&mut self, b: &mut Builder<'_>, ty: Type, bits: u64) -> Value {
        const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;
        self.keys += 1;
        let key = mix(mix(self.secret, self.keys), self.secret) | EVERY_BYTE;
        let word = if ty.bits() == u64::BITS { Type::I64 } else { Type::I32 };
        let hidden = b.constant(word, bits ^ key);
        let value = b.binary_immediate(Opcode::Xor, hidden, key);
        if ty == word { value } else { b.bitcast(ty, value) }
    }

    fn operand(&mut self, b: &mut Builder<'_>, value: Value) -> Value {
        large_constant(b.function, value)
            .map_or(value, |bits| self.blinded(b, b.type_of(value), bits))
    }

    /// A copy, since lists may be shared.
    fn list(&mut self, b: &mut Builder<'_>, list: Span) -> Span {
        let start = b.function.lists.len();
        for index in list.range() {
            let value = self.operand(b, b.function.lists[index]);
            b.function.lists.push(value);
        }
        Span::new(start, b.function.lists.len())
    }
}

impl Expansions for Blinding {
    fn may_cover(&self, _: &Function) -> bool {
        true
    }

    /// Any terminator's edges may have constants.
    fn covers(&self, function: &Function, instruction: &Instruction) -> bool {
        let is_large = |&operand: &Value| large_constant(function, operand).is_some();
        instruction.opcode.is_terminator()
            || has_large_offset(instruction)
            || function.operands(instruction).iter().any(is_large)
    }

    fn expand(&mut self, b: &mut Builder<'_>, original: &Instruction) -> Result<Value, Fault> {
        let mut instruction = *original;
        if original.has_operand_list() {
            instruction = instruction.with_list(self.list(b, original.list()));
        }
        for operand in &mut instruction.args[..original.opcode.arity()] {
            *operand = self.operand(b, *operand);
        }
        if has_large_offset(original) {
            let mut base = instruction.args[0];
            if b.type_of(base) == Type::I32 {
                let (heap, compressed) = (b.pinned(HEAP_BASE), b.zero_extend(Type::I64, base));
                base = b.add(heap, compressed);
            }
            let offset = self.blinded(b, Type::I64, i64::from(original.offset()) as u64);
            (instruction.args[0], instruction.immediate) =
                (b.address(base, offset, Scale::One, 0), 0);
        }
        if original.opcode.is_terminator() {
            for edge in b.reopened_edges() {
                b.function.edges[edge].arguments = self.list(b, b.function.edges[edge].arguments);
            }
        }
        Ok(b.push(instruction))
    }
}
