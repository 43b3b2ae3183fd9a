//! The numbers that stand for core's enums. Each is a place in that enum's table, from which the header's constants are made too.

use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Memory, Opcode, Reason};

use crate::status::{RIPCORD_BAD_ARGUMENT, Result};

/// A machine type, such as RIPCORD_I64.
pub type ripcord_type = u32;
/// An operation, such as RIPCORD_OP_ADD.
pub type ripcord_opcode = u32;
/// A comparison of integers, such as RIPCORD_LT.
pub type ripcord_condition = u32;
/// A comparison of floats, such as RIPCORD_FLOAT_LT.
pub type ripcord_float_condition = u32;
/// Arithmetic that may overflow, such as RIPCORD_SADD.
pub type ripcord_arithmetic = u32;
/// A kind of memory, such as RIPCORD_MEMORY_HEAP.
pub type ripcord_memory = u32;
/// Why code exits, such as RIPCORD_REASON_GUARD.
pub type ripcord_reason = u32;
/// A set of your language's types. You give each bit a meaning, and no value has two.
pub type ripcord_type_set = u32;
/// A set of alias classes. Get one from ripcord_alias_set_of(), and unite them with `|`.
pub type ripcord_alias_set = u64;

/// Add 0 to 255 to this for a reason of your own.
pub const RIPCORD_REASON_CUSTOM: u32 = 256;

#[inline]
pub(crate) fn choose<T: Copy>(all: &[T], number: u32, cause: &'static str) -> Result<T> {
    all.get(number as usize).copied().ok_or_else(|| RIPCORD_BAD_ARGUMENT.because(cause))
}

#[inline]
pub(crate) fn opcode(number: ripcord_opcode) -> Result<Opcode> {
    choose(Opcode::ALL, number, "there is no such opcode")
}

#[inline]
pub(crate) fn condition(number: ripcord_condition) -> Result<Condition> {
    choose(Condition::ALL, number, "there is no such condition")
}

pub(crate) fn float_condition(number: ripcord_float_condition) -> Result<FloatCondition> {
    choose(FloatCondition::ALL, number, "there is no such condition")
}

pub(crate) fn arithmetic(number: ripcord_arithmetic) -> Result<Arithmetic> {
    choose(Arithmetic::ALL, number, "there is no such arithmetic")
}

pub(crate) fn memory(number: ripcord_memory) -> Result<Memory> {
    choose(Memory::ALL, number, "there is no such kind of memory")
}

pub(crate) fn reason(number: ripcord_reason) -> Result<Reason> {
    match u8::try_from(number.wrapping_sub(RIPCORD_REASON_CUSTOM)) {
        Ok(custom) => Ok(Reason::Custom(custom)),
        Err(_) => choose(Reason::BUILT_IN, number, "there is no such reason"),
    }
}

pub(crate) fn of_reason(reason: Reason) -> ripcord_reason {
    match reason {
        Reason::Custom(custom) => RIPCORD_REASON_CUSTOM + u32::from(custom),
        _ => Reason::BUILT_IN.iter().take_while(|&&other| other != reason).count() as u32,
    }
}
