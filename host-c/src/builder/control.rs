//! Blocks, jumps and calls.

use alloc::vec::Vec;

use ripcord_core::ir::{Block, Builder, Value};

use super::{build, ripcord_builder};
use crate::code::ripcord_type;
use crate::declaration::ripcord_declaration;
use crate::id::*;
use crate::pointer::{array, required};
use crate::status::{RIPCORD_BAD_ARGUMENT, Result, ripcord_status};

fn parameter(b: &Builder<'_>, block: Block, number: usize) -> Result<Value> {
    let parameter = b.parameters(block).get(number).copied();
    parameter.ok_or_else(|| RIPCORD_BAD_ARGUMENT.because("there is no such parameter"))
}

/// One of the function's parameters.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_parameter(b: *mut ripcord_builder, number: usize) -> ripcord_value {
    build(b, |b, _| parameter(b, Block::ENTRY, number))
}

/// Makes a block without parameters.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_new_block(b: *mut ripcord_builder) -> ripcord_block {
    build(b, |b, _| Ok(b.block()))
}

/// Makes a block with parameters, which take the place of phi nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_new_block_with(
    b: *mut ripcord_builder,
    types: *const ripcord_type,
    count: usize,
) -> ripcord_block {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let types = unsafe { ids.jit.types(types, count) }?;
        Ok(b.block_with(&types))
    })
}

/// One of a block's parameters.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_block_parameter(
    b: *mut ripcord_builder,
    block: ripcord_block,
    number: usize,
) -> ripcord_value {
    build(b, |b, ids| parameter(b, ids.block(block)?, number))
}

/// Says that a block rarely runs. It goes out of line, as does all that only it leads to.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_mark_cold(
    b: *mut ripcord_builder,
    block: ripcord_block,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.mark_cold(ids.block(block)?)))
}

/// Whether a block is being filled. None is between a terminator and the next ripcord_switch_to().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_is_in_block(b: *mut ripcord_builder) -> bool {
    build(b, |b, _| Ok(b.current_block().is_some()))
}

/// Starts to fill an empty block. The block before must have its terminator.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_switch_to(
    b: *mut ripcord_builder,
    block: ripcord_block,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.switch_to(ids.block(block)?)))
}

/// Starts to fill an empty block without parameters, and jumps to it from the block before unless that has ended.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_continue_in(
    b: *mut ripcord_builder,
    block: ripcord_block,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.continue_in(ids.block(block)?)))
}

/// Ends the block with a jump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_jump(
    b: *mut ripcord_builder,
    target: ripcord_block,
    arguments: *const ripcord_value,
    count: usize,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.jump(ids.block(target)?, &arguments))
    })
}

/// Jumps if the condition is true, and otherwise goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_jump_if(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    target: ripcord_block,
    arguments: *const ripcord_value,
    count: usize,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.jump_if(ids.value(condition)?, ids.block(target)?, &arguments))
    })
}

/// Jumps if the condition is false, and otherwise goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_jump_unless(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    target: ripcord_block,
    arguments: *const ripcord_value,
    count: usize,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.jump_unless(ids.value(condition)?, ids.block(target)?, &arguments))
    })
}

/// Ends the block with a branch between two blocks that have no parameters.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_branch(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    if_true: ripcord_block,
    if_false: ripcord_block,
) -> ripcord_status {
    build(b, |b, ids| {
        Ok(b.branch(ids.value(condition)?, ids.block(if_true)?, ids.block(if_false)?))
    })
}

/// Ends the block with a jump to `table[index]`, or to `otherwise` past the table's end. The targets have no parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_switch(
    b: *mut ripcord_builder,
    index: ripcord_value,
    table: *const ripcord_block,
    count: usize,
    otherwise: ripcord_block,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let table = unsafe { array(table, count) }?.iter().map(|&block| ids.block(block));
        let table: Vec<_> = table.collect::<Result<_>>()?;
        Ok(b.switch(ids.value(index)?, &table, ids.block(otherwise)?, &[]))
    })
}

/// Ends the block with a return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_return(
    b: *mut ripcord_builder,
    results: *const ripcord_value,
    count: usize,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let results = unsafe { ids.values(results, count) }?;
        Ok(b.ret(&results))
    })
}

/// Ends a block whose end cannot be reached.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_crash(b: *mut ripcord_builder) -> ripcord_status {
    build(b, |b, _| Ok(b.crash()))
}

/// Declares a callee for this function alone, so that it is freed with the code. `key` is your number for it, below 2^31 - 1.
/// A key can be declared again, here or in a body that is inlined here, but only alike.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare_local(
    b: *mut ripcord_builder,
    key: u32,
    declaration: Option<&ripcord_declaration>,
) -> ripcord_callee {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let declaration = unsafe { required(declaration)?.read(ids.jit) }?;
        Ok(b.declare(key, declaration))
    })
}

/// Calls a function that cannot fail, and returns its first result. A stack walk from within it finds no frame here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_call(
    b: *mut ripcord_builder,
    callee: ripcord_callee,
    arguments: *const ripcord_value,
    count: usize,
) -> ripcord_value {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.call(ids.callee(callee)?, &arguments))
    })
}

/// Calls a function, and returns its first result. A stack walk from within it finds `state`, and so does an exit from its
/// inlined body. If it fails as declared, the code exits there with RIPCORD_REASON_CALLEE_FAILED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_call_at(
    b: *mut ripcord_builder,
    callee: ripcord_callee,
    arguments: *const ripcord_value,
    count: usize,
    state: ripcord_state,
) -> ripcord_value {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.call_at(ids.callee(callee)?, &arguments, ids.state(b, state)?))
    })
}

/// Like ripcord_call_at(), but a failure jumps to `handler`, a block without parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_call_catching(
    b: *mut ripcord_builder,
    callee: ripcord_callee,
    arguments: *const ripcord_value,
    count: usize,
    state: ripcord_state,
    handler: ripcord_block,
) -> ripcord_value {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        let (state, handler) = (ids.state(b, state)?, ids.block(handler)?);
        Ok(b.call_catching(ids.callee(callee)?, &arguments, state, handler))
    })
}

/// The second result of a call that has two.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_second_result(
    b: *mut ripcord_builder,
    call: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.second_result(ids.value(call)?)))
}

/// Ends the block, and gives up this function's frame, with a call of compiled code that has the same results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_tail_call(
    b: *mut ripcord_builder,
    callee: ripcord_callee,
    arguments: *const ripcord_value,
    count: usize,
) -> ripcord_status {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let arguments = unsafe { ids.values(arguments, count) }?;
        Ok(b.tail_call(ids.callee(callee)?, &arguments))
    })
}
