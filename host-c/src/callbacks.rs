//! The table through which the library calls the embedder.

use core::ffi::{c_char, c_void};

use crate::builder::ripcord_builder;
use crate::code::ripcord_type_set;
use crate::exit::{ripcord_datum, ripcord_exit_info};
use crate::id::{ripcord_box_rule, ripcord_callee, ripcord_object_kind, ripcord_value};
use crate::language::{ripcord_callee_info, ripcord_operation};
use crate::pointer::c_string;

/// Your side of the JIT. Any callback may be null. `user` is the user pointer of the thread that runs or compiles.
///
/// Only `exit` and your helpers may leave by longjmp.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_callbacks {
    /// Finishes the call that compiled code has left (deoptimization), typically by interpreting its frames: see
    /// ripcord_get_frame(). Put the function's one or two results in `results` and return true, or return false to drop all
    /// compiled frames up to the latest ripcord_enter(). Each counted slot is yours to keep or release.
    pub exit: Option<
        extern "C" fn(user: *mut c_void, exit: &ripcord_exit_info, results: *mut u64) -> bool,
    >,
    /// Boxes a raw value for an exit, or returns false. Box rules need this.
    pub box_value: Option<
        extern "C" fn(user: *mut c_void, rule: ripcord_box_rule, raw: u64, boxed: &mut u64) -> bool,
    >,
    /// Allocates, for an exit, an object that the optimizer removed, or returns false. Ripcord stores its fields later, and
    /// until then it must be safe to collect. Object kinds need this.
    pub allocate: Option<
        extern "C" fn(
            user: *mut c_void,
            kind: ripcord_object_kind,
            field_count: usize,
            object: &mut u64,
        ) -> bool,
    >,
    /// Tells of each such object once it has its fields: the place for a write barrier. It must not collect.
    pub filled: Option<extern "C" fn(user: *mut c_void, kind: ripcord_object_kind, object: u64)>,
    /// Counts one more reference to a counted value, which may be null or an immediate. RIPCORD_COUNTED needs this.
    pub retain: Option<extern "C" fn(user: *mut c_void, counted: u64)>,
    /// Gives one up, without running the program's code. RIPCORD_COUNTED needs this too.
    pub release: Option<extern "C" fn(user: *mut c_void, counted: u64)>,
    /// Your language's type for the value that made a guard fail, for ripcord_log_exits().
    pub type_of:
        Option<extern "C" fn(user: *mut c_void, guilty: ripcord_datum) -> ripcord_type_set>,
    /// Builds a type test, a box, a barrier or the like from plain operations, and returns its result. Where the result is
    /// ignored, return any value. Return the zero value if you have no such operation.
    pub expand: Option<
        extern "C" fn(
            user: *mut c_void,
            b: *mut ripcord_builder,
            operation: &ripcord_operation,
        ) -> ripcord_value,
    >,
    /// Fills in `info` and returns true if a callee has a body that could be inlined.
    pub describe_callee: Option<
        extern "C" fn(
            user: *mut c_void,
            callee: ripcord_callee,
            info: &mut ripcord_callee_info,
        ) -> bool,
    >,
    /// Builds that body as if it were compiled alone. It has a parameter for each of the call's arguments, whose types in
    /// your language are given.
    pub build_callee: Option<
        extern "C" fn(
            user: *mut c_void,
            b: *mut ripcord_builder,
            callee: ripcord_callee,
            argument_types: *const ripcord_type_set,
            argument_count: usize,
        ),
    >,
    /// How many instructions the interpreter has run in all. Without this, the tier estimates what pays for compiling.
    pub work_done: Option<extern "C" fn(user: *mut c_void) -> u64>,
    /// How many instructions of IR the unit with this `data` would make. The estimate is four for each of bytecode.
    pub price: Option<extern "C" fn(user: *mut c_void, data: *mut c_void) -> u64>,
    /// Whether the function with this `data` is interpreted as quickly as its code is entered.
    pub is_brief: Option<extern "C" fn(user: *mut c_void, data: *mut c_void) -> bool>,
    /// Takes dumps, reports, and the checking mode's word on a broken promise. The text lasts until it returns.
    pub log: Option<extern "C" fn(user: *mut c_void, text: *const c_char)>,
    /// Nanoseconds since any fixed moment, for the times in RIPCORD_DUMP_HTML.
    pub clock: Option<extern "C" fn(user: *mut c_void) -> u64>,
}

impl ripcord_callbacks {
    pub(crate) fn write(&self, user: *mut c_void, text: &str) {
        if let Some(log) = self.log {
            log(user, c_string(text).as_ptr());
        }
    }
}
