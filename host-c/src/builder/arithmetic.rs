//! Constants, and the operations that compute a value from others.

use ripcord_core::ir::Type;

use super::{build, ripcord_builder};
use crate::code::{self, *};
use crate::id::*;

/// A constant of any type, from its low bits. One of a reference type is null or a tagged immediate.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_constant(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    bits: u64,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.constant(ids.ty(r#type)?, bits)))
}

/// A boolean constant.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_bool(b: *mut ripcord_builder, truth: bool) -> ripcord_value {
    build(b, |b, _| Ok(b.constant(Type::Bool, truth.into())))
}

/// A 32-bit constant.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_i32(b: *mut ripcord_builder, number: i32) -> ripcord_value {
    build(b, |b, _| Ok(b.i32(number)))
}

/// A 64-bit constant.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_i64(b: *mut ripcord_builder, number: i64) -> ripcord_value {
    build(b, |b, _| Ok(b.i64(number)))
}

/// Any operation on one value whose result has that value's type. Each also has a function of its own, such as ripcord_neg().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_unary(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    operand: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.unary(code::opcode(opcode)?, ids.value(operand)?)))
}

/// Any operation on two values whose result has the first one's type, such as ripcord_add().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_binary(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    left: ripcord_value,
    right: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.binary(code::opcode(opcode)?, ids.value(left)?, ids.value(right)?)))
}

/// The same, where the right operand is a constant of the left one's type.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_binary_immediate(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    left: ripcord_value,
    bits: u64,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.binary_immediate(code::opcode(opcode)?, ids.value(left)?, bits)))
}

/// Any conversion, such as ripcord_zext().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_convert(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    to: ripcord_type,
    operand: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.convert(code::opcode(opcode)?, ids.ty(to)?, ids.value(operand)?)))
}

/// `left * right + addend`, rounded once.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_fma(
    b: *mut ripcord_builder,
    left: ripcord_value,
    right: ripcord_value,
    addend: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.fma(ids.value(left)?, ids.value(right)?, ids.value(addend)?)))
}

/// A sum, difference or product that exits at `site` if it does not fit.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_checked(
    b: *mut ripcord_builder,
    arithmetic: ripcord_arithmetic,
    left: ripcord_value,
    right: ripcord_value,
    site: ripcord_site,
) -> ripcord_value {
    build(b, |b, ids| {
        let (arithmetic, site) = (code::arithmetic(arithmetic)?, ids.site(site)?);
        Ok(b.checked(arithmetic, ids.value(left)?, ids.value(right)?, site))
    })
}

/// A division or remainder that exits at `site` if it has no result.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_checked_division(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    left: ripcord_value,
    right: ripcord_value,
    site: ripcord_site,
) -> ripcord_value {
    build(b, |b, ids| {
        let (opcode, site) = (code::opcode(opcode)?, ids.site(site)?);
        Ok(b.checked_division(opcode, ids.value(left)?, ids.value(right)?, site))
    })
}

/// Whether a sum, difference or product would not fit.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_overflows(
    b: *mut ripcord_builder,
    arithmetic: ripcord_arithmetic,
    left: ripcord_value,
    right: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.overflows(code::arithmetic(arithmetic)?, ids.value(left)?, ids.value(right)?))
    })
}

/// Whether a bit of `word` is set. Its number is taken modulo the width.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_bit_test(
    b: *mut ripcord_builder,
    word: ripcord_value,
    bit: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.bit_test(ids.value(word)?, ids.value(bit)?)))
}

/// Compares two integers. Booleans and references take only RIPCORD_EQ and RIPCORD_NE.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_compare(
    b: *mut ripcord_builder,
    condition: ripcord_condition,
    left: ripcord_value,
    right: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.compare(code::condition(condition)?, ids.value(left)?, ids.value(right)?))
    })
}

/// Compares a value with a constant of its type.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_compare_immediate(
    b: *mut ripcord_builder,
    condition: ripcord_condition,
    left: ripcord_value,
    bits: u64,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.compare_immediate(code::condition(condition)?, ids.value(left)?, bits)))
}

/// Compares two floats.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_float_compare(
    b: *mut ripcord_builder,
    condition: ripcord_float_condition,
    left: ripcord_value,
    right: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.float_compare(code::float_condition(condition)?, ids.value(left)?, ids.value(right)?))
    })
}

/// One of two values, without a branch.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_select(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    if_true: ripcord_value,
    if_false: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.select(ids.value(condition)?, ids.value(if_true)?, ids.value(if_false)?))
    })
}
