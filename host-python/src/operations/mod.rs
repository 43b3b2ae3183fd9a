//! What each opcode does to any operands. The recording interpreter runs these, and compiled code calls them wherever it
//! does not guess.
//!
//! An operation closes the operands that its opcode pops, even if it fails, and in the order in which CPython does.

mod calls;
mod containers;
mod exceptions;
mod names;
mod values;

use std::ffi::c_int;

pub(crate) use calls::after_foreign_call;
pub(crate) use values::{as_compared, binary_quietly, concatenate};

use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::{NULL, Object, Ref, ThreadState, boolean, close_all, ffi};
use crate::feedback::Flags;

/// The first of an instruction's operands. Those that it only peeks at are below, at negative indices.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Operands(pub(crate) *mut Ref);

/// Gives its first result, or `None` if it has none, or null if it fails. Any others are left in the operands' places from
/// the second on, as [words](Ref::into_word), and are null after a failure. The thread's frame is the instruction's.
pub(crate) type Operation =
    unsafe extern "C" fn(*mut ThreadState, &Instruction, Operands) -> Object;

impl Operands {
    #[inline]
    unsafe fn get(self, index: usize) -> Ref {
        self.0.add(index).read()
    }

    #[inline]
    unsafe fn object(self, index: usize) -> Object {
        self.get(index).object()
    }

    /// The operand that is so far below the first.
    #[inline]
    unsafe fn below(self, depth: u32) -> Object {
        self.0.sub(depth as usize).read().object()
    }

    #[inline]
    unsafe fn set(self, index: usize, result: Ref) {
        self.0.add(index).write(result.into_word());
    }

    /// The objects of the first few.
    #[inline(always)]
    unsafe fn objects<const COUNT: usize>(self) -> [Object; COUNT] {
        let mut objects = [NULL; COUNT];
        for (index, object) in objects.iter_mut().enumerate() {
            *object = self.object(index);
        }
        objects
    }

    /// Closes the first few, and passes a result on.
    #[inline(always)]
    unsafe fn close(self, count: usize, result: Object) -> Object {
        close_all(self.0, count);
        result
    }

    /// Readies the first few for CPython's own functions.
    #[inline]
    unsafe fn normalize(self, count: usize) -> *mut Ref {
        for index in 0..count {
            self.0.add(index).write(self.get(index).normal());
        }
        self.0
    }
}

/// The result of an operation that has none, from C's status.
#[inline]
unsafe fn status(code: c_int) -> Object {
    if code < 0 { NULL } else { ffi::Py_None() }
}

#[inline]
unsafe fn truth(code: c_int) -> Object {
    if code < 0 { NULL } else { boolean(code != 0) }
}

/// Defines operations, each as a closure of the thread, the instruction and the operands.
macro_rules! operations {
    ($($(#[$attribute:meta])* $name:ident = |$thread:pat_param, $instruction:pat_param, $operands:pat_param| $body:expr;)*) => {$(
        $(#[$attribute])*
        pub(crate) unsafe extern "C" fn $name(
            $thread: *mut $crate::cpython::ThreadState,
            $instruction: &$crate::bytecode::Instruction,
            $operands: $crate::operations::Operands,
        ) -> $crate::cpython::Object {
            $body
        }
    )*};
}
use operations;

/// For an instruction that has an operation, and has met what its flags say.
#[inline]
pub(crate) fn for_site(instruction: &Instruction, flags: Flags) -> Operation {
    match instruction.opcode {
        CALL if flags.drains => calls::consuming,
        FOR_ITER if flags.drains => containers::drain,
        _ => of(instruction).expect("it does more than jump or move references"),
    }
}

/// `None` for the opcodes that only jump or move references within the frame.
pub(crate) fn of(instruction: &Instruction) -> Option<Operation> {
    Some(match instruction.opcode {
        BINARY_OP if instruction.argument == NB_SUBSCR => containers::subscript,
        BINARY_OP => values::binary,
        BINARY_SLICE => containers::slice,
        BUILD_INTERPOLATION => values::interpolation,
        BUILD_LIST => containers::list,
        BUILD_MAP => containers::dict,
        BUILD_SET => containers::set,
        BUILD_SLICE => containers::slice_object,
        BUILD_STRING => values::join,
        BUILD_TEMPLATE => values::template,
        BUILD_TUPLE => containers::tuple,
        CALL => calls::positional,
        CALL_FUNCTION_EX => calls::unpacking,
        CALL_INTRINSIC_1 => calls::unary_intrinsic,
        CALL_INTRINSIC_2 => calls::binary_intrinsic,
        CALL_KW => calls::with_keywords,
        CHECK_EG_MATCH => exceptions::match_group,
        CHECK_EXC_MATCH => exceptions::matches,
        COMPARE_OP => values::compare,
        CONTAINS_OP => containers::contains,
        CONVERT_VALUE => values::convert,
        DELETE_ATTR => names::delete_attribute,
        DELETE_DEREF => names::clear_cell,
        DELETE_GLOBAL => names::delete_global,
        DELETE_NAME => names::delete_name,
        DELETE_SUBSCR => containers::delete_item,
        DICT_MERGE => containers::merge_keywords,
        DICT_UPDATE => containers::update_dict,
        FORMAT_SIMPLE => values::format,
        FORMAT_WITH_SPEC => values::format_with_specification,
        FOR_ITER => containers::next,
        GET_ANEXT => containers::next_awaitable,
        GET_AWAITABLE => containers::awaitable,
        SEND => containers::send,
        GET_ITER => containers::iterate,
        GET_LEN => containers::length,
        IMPORT_FROM => names::import_from,
        IMPORT_NAME => names::import,
        IS_OP => values::is,
        LIST_APPEND => containers::add_to_list,
        LIST_EXTEND => containers::extend_list,
        LOAD_ATTR if instruction.argument & 1 != 0 => names::load_method,
        LOAD_ATTR => names::load_attribute,
        LOAD_BUILD_CLASS => names::load_class_builder,
        LOAD_DEREF => names::load_cell,
        LOAD_FROM_DICT_OR_DEREF => names::load_from_dict_or_cell,
        LOAD_FROM_DICT_OR_GLOBALS => names::load_from_dict_or_globals,
        LOAD_GLOBAL => names::load_global,
        LOAD_LOCALS => names::load_namespace,
        LOAD_NAME => names::load_name,
        LOAD_SPECIAL => names::load_special,
        LOAD_SUPER_ATTR => names::load_from_super,
        MAKE_FUNCTION => calls::make_function,
        MAP_ADD => containers::add_to_dict,
        MATCH_CLASS => values::match_class,
        MATCH_KEYS => values::match_keys,
        MATCH_MAPPING => values::is_mapping,
        MATCH_SEQUENCE => values::is_sequence,
        POP_EXCEPT => exceptions::leave_handler,
        PUSH_EXC_INFO => exceptions::enter_handler,
        RAISE_VARARGS => exceptions::raise,
        RERAISE => exceptions::reraise,
        SETUP_ANNOTATIONS => names::set_up_annotations,
        SET_ADD => containers::add_to_set,
        SET_FUNCTION_ATTRIBUTE => calls::complete_function,
        SET_UPDATE => containers::update_set,
        STORE_ATTR => names::store_attribute,
        STORE_DEREF => names::store_cell,
        STORE_GLOBAL => names::store_global,
        STORE_NAME => names::store_name,
        STORE_SLICE => containers::store_slice,
        STORE_SUBSCR => containers::store_item,
        TO_BOOL => values::to_bool,
        UNARY_INVERT => values::invert,
        UNARY_NEGATIVE => values::negate,
        UNARY_NOT => values::not,
        UNPACK_EX | UNPACK_SEQUENCE => containers::unpack,
        WITH_EXCEPT_START => exceptions::exit_context,
        _ => return None,
    })
}
