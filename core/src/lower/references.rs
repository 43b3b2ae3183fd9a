//! Turns accesses to tagged and compressed references into the arithmetic that they stand for.
//!
//! ```text
//!                                        word = load.i64 [o + 8] in slots
//! r = load.traced [o + 8] in slots  =>   bits = and word, -8
//!                                        r = bitcast.traced bits
//! ```
//!
//! It comes after every pass that moves an allocation or a count, so none of those meets a reference as an integer.

use super::Expansions;
use crate::ir::{
    Builder, Condition, Encoding, Fault, Flow, Function, HEAP_BASE, Instruction, Opcode, Schema,
    Type, Value,
};

pub(crate) struct References<'a>(pub(crate) &'a Schema);

impl References<'_> {
    /// Whether it goes through a reference that has a tag to clear.
    fn has_tagged_base(&self, function: &Function, access: &Instruction) -> bool {
        self.0.heap().tag_bits != 0
            && (access.opcode == Opcode::Address || access.opcode.flow() == Flow::Follows)
            && function[access.args[0]].ty.is_reference()
    }

    /// How the reference that it loads or stores is held, if it does either.
    fn encoding(&self, function: &Function, access: &Instruction) -> Encoding {
        let ty = match access.opcode {
            Opcode::Load => access.ty,
            Opcode::Store => function[access.args[1]].ty,
            _ => Type::Void,
        };
        if ty.is_reference() { self.0.encoding(access.alias_class()) } else { Encoding::Word }
    }
}

impl Expansions for References<'_> {
    fn may_cover(&self, function: &Function) -> bool {
        function.may_have(&[Opcode::Interior])
            || self.0.encodes_references() && function.may_have_references()
    }

    fn covers(&self, function: &Function, access: &Instruction) -> bool {
        access.opcode == Opcode::Interior
            || self.has_tagged_base(function, access)
            || self.encoding(function, access) != Encoding::Word
    }

    fn expand(&mut self, b: &mut Builder<'_>, original: &Instruction) -> Result<Value, Fault> {
        let mut access = *original;
        if access.opcode == Opcode::Interior {
            return Ok(access.args[1]);
        }
        if self.has_tagged_base(b.function, original) {
            let word = b.bitcast(Type::I64, access.args[0]);
            access.args[0] = b.binary_immediate(Opcode::And, word, !self.0.heap().tag_bits);
        }
        Ok(match self.encoding(b.function, original) {
            Encoding::Word => b.push(access),
            encoding if access.opcode == Opcode::Store => {
                access.args[1] = encode(b, encoding, access.args[1]);
                b.push(access)
            }
            encoding => {
                let ty = if encoding.bytes() == Type::I32.bytes() { Type::I32 } else { Type::I64 };
                let slot = b.push(Instruction { ty, ..access });
                let word = decode(b, encoding, slot);
                b.bitcast(original.ty, word)
            }
        })
    }
}

/// Builds [`Encoding::encode`].
fn encode(b: &mut Builder<'_>, encoding: Encoding, reference: Value) -> Value {
    let word = b.bitcast(Type::I64, reference);
    match encoding {
        Encoding::Word => word,
        Encoding::Tagged { tag, .. } => b.binary_immediate(Opcode::Or, word, tag),
        Encoding::Compressed { shift, immediate_bits } => {
            let base = b.pinned(HEAP_BASE);
            let distance = b.sub(word, base);
            let distance = b.binary_immediate(Opcode::Shr, distance, shift.into());
            let kept = unless_immediate(b, word, immediate_bits, [word, distance]);
            b.truncate(Type::I32, kept)
        }
    }
}

/// Builds [`Encoding::decode`].
fn decode(b: &mut Builder<'_>, encoding: Encoding, slot: Value) -> Value {
    match encoding {
        Encoding::Word => slot,
        Encoding::Tagged { mask, .. } => b.binary_immediate(Opcode::And, slot, !mask),
        Encoding::Compressed { shift, immediate_bits } => {
            let (base, wide) = (b.pinned(HEAP_BASE), b.zero_extend(Type::I64, slot));
            let distance = b.binary_immediate(Opcode::Shl, wide, shift.into());
            let address = b.add(base, distance);
            let immediate = if immediate_bits == 0 { wide } else { b.sign_extend(Type::I64, slot) };
            unless_immediate(b, slot, immediate_bits, [immediate, address])
        }
    }
}

/// The first choice if `bits` is null or an immediate, and otherwise the second.
fn unless_immediate(
    b: &mut Builder<'_>,
    bits: Value,
    immediate_bits: u32,
    [immediate, object]: [Value; 2],
) -> Value {
    let is_null = b.compare_immediate(Condition::Equal, bits, 0);
    let object = b.select(is_null, immediate, object);
    if immediate_bits == 0 {
        return object;
    }
    let tag = b.binary_immediate(Opcode::And, bits, immediate_bits.into());
    let is_tagged = b.compare_immediate(Condition::NotEqual, tag, 0);
    b.select(is_tagged, immediate, object)
}
