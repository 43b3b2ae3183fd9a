//! Legalization: expands the arithmetic that the target has no instruction for, as LLVM's SelectionDAG does before
//! selection.
//!
//! ```text
//!                            x32 = zext.i32 x
//! sum = add x, y    ; i8 =>  y32 = zext.i32 y
//!                            wide = add x32, y32
//!                            sum = trunc.i8 wide
//! ```
//!
//! What is left for the selector: arithmetic on 32 and 64 bits only, divisions that exit only by faulting, and signed
//! conversions. No expansion branches, so the graph's analyses stay valid.

use super::Expansions;
use crate::ir::{
    Arithmetic, Builder, Check, Condition, Fault, Form, Function, Instruction, Opcode, Opcodes,
    Type, Value,
};

/// What the target cannot do by itself.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// The opcodes that are expanded, whatever their types.
    pub(crate) lacking: Opcodes,
}

/// Builds expansions. What they need in turn is expanded at once, to a small fixed depth.
pub(super) struct Expander<'a, 'b> {
    pub(super) b: &'a mut Builder<'b>,
    capabilities: Capabilities,
}

/// For each opcode, a bit for each variant that cannot take narrow values. Those are kept extended with zeros, which
/// only some operations ignore and preserve.
const WIDENED: [u16; Opcode::ALL.len()] = {
    use Condition::{Greater, GreaterOrEqual, Less, LessOrEqual};
    use Form::*;
    let (mut all, mut number) = ([0; Opcode::ALL.len()], 0);
    while number < all.len() {
        all[number] = match Opcode::ALL[number].form() {
            IntegerUnary | IntegerBinary | Division | Shift | BitTest | Checked | Overflows => !0,
            Compare => {
                1 << Less as u8
                    | 1 << LessOrEqual as u8
                    | 1 << Greater as u8
                    | 1 << GreaterOrEqual as u8
            }
            _ => 0,
        };
        number += 1;
    }
    all
};

/// Whether the instruction must be done in 32 bits instead.
#[inline]
fn is_narrow(function: &Function, instruction: &Instruction) -> bool {
    // Its own type rules most instructions out at once.
    matches!(instruction.ty, Type::Bool | Type::I8 | Type::I16)
        && WIDENED[instruction.opcode as usize].wrapping_shr(instruction.variant.into()) & 1 != 0
        && function
            .instructions
            .get(instruction.args[0])
            .is_some_and(|first| matches!(first.ty, Type::I8 | Type::I16))
}

/// Whether a division is left to the processor, whose fault is its exit.
pub(super) fn may_fault(function: &Function, division: &Instruction) -> bool {
    division.site().is_some_and(|site| function[site].check == Check::Implicit)
        && division.ty.bits() >= 32
        && function.as_constant(division.args[1]).is_none()
}

/// The opcodes that are expanded for some attributes.
const DOUBTFUL: Opcodes = Opcodes::of(&[
    Opcode::SignedMulHigh,
    Opcode::UnsignedMulHigh,
    Opcode::Checked,
    Opcode::Overflows,
]);

impl Expansions for Capabilities {
    fn may_cover(&self, function: &Function) -> bool {
        function.may_have_any(self.lacking | DOUBTFUL)
            || (function.may_have_type(Type::I8) || function.may_have_type(Type::I16))
                && function.instructions.iter().any(|instruction| is_narrow(function, instruction))
    }

    #[inline]
    fn covers(&self, function: &Function, instruction: &Instruction) -> bool {
        use Opcode::*;
        match instruction.opcode {
            SignedMulHigh | UnsignedMulHigh => instruction.ty != Type::I64,
            // The processor faults just when these must exit.
            SignedDiv | UnsignedDiv | UnsignedRem if may_fault(function, instruction) => false,
            Checked | Overflows if instruction.arithmetic() == Arithmetic::UnsignedMul => true,
            opcode => is_narrow(function, instruction) || self.lacking.contains(opcode),
        }
    }

    fn expand(&mut self, b: &mut Builder<'_>, instruction: &Instruction) -> Result<Value, Fault> {
        Ok(Expander { b, capabilities: *self }.emit(*instruction))
    }
}

impl Expander<'_, '_> {
    pub(super) fn emit(&mut self, instruction: Instruction) -> Value {
        use Opcode::*;
        if !self.capabilities.covers(self.b.function, &instruction) {
            return self.b.push(instruction);
        }
        let [left, right, _] = instruction.args;
        match instruction.opcode {
            Checked => self.checked(&instruction),
            Overflows => self.overflows(instruction.arithmetic(), left, right),
            SignedMulHigh | UnsignedMulHigh => self.high_product(&instruction),
            FloorDiv | FloorMod => self.divide_floored(&instruction),
            SignedDiv | UnsignedDiv | SignedRem | UnsignedRem => self.divide(&instruction),
            SignedMin => self.extremum(Condition::Less, left, right),
            SignedMax => self.extremum(Condition::Greater, left, right),
            UnsignedMin => self.extremum(Condition::Below, left, right),
            // "Above" reads two flags, which costs some processors an extra step.
            UnsignedMax => self.extremum(Condition::AboveOrEqual, left, right),
            Abs => {
                let negated = self.emit(Instruction::new(Neg, instruction.ty, [left]));
                self.extremum(Condition::Greater, negated, left)
            }
            MulAdd => self.fused_multiply_add(instruction.args),
            _ if is_narrow(self.b.function, &instruction) => self.widen(&instruction),
            CountOnes => self.count_ones(left),
            CopySign => self.copy_sign(left, right),
            UnsignedToFloat => self.unsigned_to_float(instruction.ty, left),
            FloatToSigned => self.float_to_signed(instruction.ty, left),
            FloatToUnsigned => self.float_to_unsigned(instruction.ty, left),
            _ => self.round(instruction.opcode, left),
        }
    }

    #[inline(never)]
    pub(super) fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        self.emit(Instruction::new(opcode, self.b.type_of(left), [left, right]))
    }

    #[inline(never)]
    pub(super) fn immediate(&mut self, opcode: Opcode, left: Value, bits: u64) -> Value {
        let right = self.b.constant_like(left, bits);
        self.binary(opcode, left, right)
    }

    #[inline(never)]
    pub(super) fn compare(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        let compare = Instruction::new(Opcode::Compare, Type::Bool, [left, right]);
        self.emit(compare.with_variant(condition as u8))
    }

    #[inline(never)]
    pub(super) fn compare_immediate(
        &mut self,
        condition: Condition,
        left: Value,
        bits: u64,
    ) -> Value {
        let right = self.b.constant_like(left, bits);
        self.compare(condition, left, right)
    }

    #[inline(never)]
    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.b.select(condition, if_true, if_false)
    }

    /// `value` if the condition holds, and otherwise zero.
    #[inline(never)]
    pub(super) fn zero_unless(&mut self, condition: Value, value: Value) -> Value {
        let zero = self.b.constant_like(value, 0);
        self.select(condition, value, zero)
    }

    /// Extends by `opcode`. A constant stays one.
    #[inline(never)]
    pub(super) fn extend(&mut self, opcode: Opcode, to: Type, value: Value) -> Value {
        let from = self.b.type_of(value);
        match self.b.function.as_constant(value) {
            Some(bits) if opcode == Opcode::SignExtend => {
                self.b.constant(to, from.sign_extend(bits) as u64)
            }
            Some(bits) => self.b.constant(to, bits),
            None => self.b.convert(opcode, to, value),
        }
    }
}

pub(super) fn extension(is_signed: bool) -> Opcode {
    if is_signed { Opcode::SignExtend } else { Opcode::ZeroExtend }
}
