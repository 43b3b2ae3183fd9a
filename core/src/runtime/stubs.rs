//! The trampolines between Rust and compiled code: one to enter, and the exit routine that saves registers for a deoptimization.
//!
//! Rust and the stubs exchange only pointers and integers, so they also work on a target without
//! hardware floats. For integer-only code they touch no vector register. They skip no Rust frame: a handler
//! returns to the exit routine, and only then does that drop the compiled frames.
//!
//! A profiler can interrupt any instruction, so the `.cfi` directives follow every change to the stack.

use core::arch::naked_asm;
use core::mem::{MaybeUninit, offset_of};

use super::pointer_stubs;
use super::retpolines::{BARE, HARDENED, call_through, return_to_caller};
use super::thread::{Activation, Invoker, Thread};
use crate::Code;
use crate::ir::Type;
use crate::ir::limits::RESULTS;
use crate::x64::abi::{self, FLOAT_ARGUMENTS, INTEGER_ARGUMENTS};

/// How compiled code came back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Status {
    Returned = 0,
    Abandoned,
    EmptyEntry,
    /// The stack ran out, and the thread has a [`DroppedExit`].
    Dropped,
    /// The thread has the call's [outcome](super::thread::ColdState::outcome).
    Decided,
}

/// `rax` and `rdx`, then `xmm0` and `xmm1`.
#[derive(Default)]
#[repr(C)]
pub(super) struct ResultRegisters([u64; 2 * RESULTS]);

impl ResultRegisters {
    /// Whether each result is a float, and its mask. Integers and floats each take the next of their own
    /// registers. This avoids indexing, as reading a pair that was written singly stalls the processor.
    #[inline]
    fn classes(types: &[Type]) -> [(bool, u64); RESULTS] {
        [0, 1].map(|number| types.get(number).map_or((false, 0), |ty| (ty.is_float(), ty.mask())))
    }

    #[inline]
    pub(super) fn read(&self, types: &[Type]) -> [u64; RESULTS] {
        let [(first_is_float, first_mask), (second_is_float, second_mask)] = Self::classes(types);
        let second =
            RESULTS * usize::from(second_is_float) + usize::from(first_is_float == second_is_float);
        [self.0[RESULTS * usize::from(first_is_float)] & first_mask, self.0[second] & second_mask]
    }

    #[inline]
    pub(super) fn new(types: &[Type], [first, second]: [u64; RESULTS]) -> Self {
        let [(first_is_float, first_mask), (_, second_mask)] = Self::classes(types);
        let (first, second) = (first & first_mask, second & second_mask);
        Self(if first_is_float {
            [second, second, first, second]
        } else {
            [first, second, second, second]
        })
    }
}

/// A call for [`call_compiled`] to make.
#[repr(C)]
pub(super) struct Call {
    pub(super) target: u64,
    pub(super) integers: [MaybeUninit<u64>; INTEGER_ARGUMENTS.len()],
    pub(super) floats: [MaybeUninit<u64>; FLOAT_ARGUMENTS.len()],
    /// Whether any argument or result is in a vector register.
    pub(super) has_floats: bool,
    pub(super) stack: *const u64,
    /// Even, which keeps the stack aligned.
    pub(super) stack_words: usize,
    /// The stub writes the floats only if the call has any.
    pub(super) results: MaybeUninit<ResultRegisters>,
}

impl Call {
    /// The reads are volatile so that they are not merged into one, which would stall.
    ///
    /// # Safety
    ///
    /// The call must have returned.
    #[inline]
    pub(super) unsafe fn integer_results(&self) -> [u64; RESULTS] {
        // SAFETY: the stub has written the first two words.
        [0, 1].map(|number| unsafe {
            self.results.as_ptr().cast::<u64>().add(number).read_volatile()
        })
    }

    /// A call that has no arguments yet. Without the `const` blocks, rustc zeroes the arrays.
    #[inline]
    pub(super) fn to(target: u64) -> Self {
        Self {
            target,
            integers: [const { MaybeUninit::uninit() }; _],
            floats: [const { MaybeUninit::uninit() }; _],
            has_floats: false,
            stack: core::ptr::null(),
            stack_words: 0,
            results: MaybeUninit::uninit(),
        }
    }
}

/// The top of the stack during an exit.
#[repr(C)]
pub(super) struct ExitFrame {
    pub(super) results: MaybeUninit<ResultRegisters>,
    /// The general registers, then the low halves of the vector registers unless the code is integer-only.
    pub(super) registers: [MaybeUninit<u64>; 32],
    pub(super) return_address: u64,
    pub(super) number: u64,
}

/// An exit for which the stack had no room.
#[derive(Clone, Copy, Default)]
pub(super) struct DroppedExit {
    /// Somewhere in the code.
    pub(super) address: u64,
    pub(super) number: u64,
}

impl DroppedExit {
    /// The number when it was not an exit that found no room, but the code itself.
    pub(super) const NONE: u64 = abi::NO_ROOM_FOR_FRAME as u64;
}

const _: () = {
    assert!(offset_of!(Thread, stack.floor) == abi::STACK_FLOOR as usize);
    assert!(offset_of!(Thread, stack.end) == abi::STACK_END as usize);
};

/// Handles an exit, given the context.
pub(super) type Dispatch = unsafe extern "sysv64" fn(*mut Thread, &mut ExitFrame) -> Status;

/// The callee-saved registers that an entering stub keeps below `rbp`.
pub(super) const SAVED_BYTES: usize = 5 * size_of::<u64>();

/// Tells an unwinder where an entering stub keeps its caller's registers.
macro_rules! cfi_saved_registers {
    () => {
        ".cfi_offset rbp, -16
        .cfi_offset rbx, -24
        .irp number, 12, 13, 14, 15
        .cfi_offset r\\number, 64 - 8 * \\number
        .endr"
    };
}

pub(super) use cfi_saved_registers;

/// Tells an unwinder that the frame is that of the innermost entering stub, whatever `rsp` and `rbp` hold. The bytes
/// are DWARF for "the frame's address is `[[r15 + activation] + stub_frame] + 16`".
macro_rules! cfi_innermost_activation {
    () => {
        concat!(
            ".cfi_escape 0x0f, 9, 0x7f, ({activation} & 0x7f) | 0x80, {activation} >> 7, ",
            "0x06, 0x23, {stub_frame}, 0x06, 0x23, 16\n",
            cfi_saved_registers!(),
        )
    };
}

// The expression has two bytes for the first offset, and one for the second.
const _: () = assert!(
    offset_of!(Thread, activation) < 1 << 13 && offset_of!(Activation, stub_frame) < 1 << 7
);

/// Returns from the `call_compiled` whose frame `rbp` is.
macro_rules! return_to_enter {
    () => {
        concat!(
            "lea rsp, [rbp - {saved_bytes}]
        .cfi_def_cfa rsp, {saved_bytes} + 16
        .irp saved, r15, r14, r13, r12, rbx, rbp
        pop \\saved
        .cfi_adjust_cfa_offset -8
        .cfi_restore \\saved
        .endr\n",
            return_to_caller!()
        )
    };
}

/// Calls compiled code for the thread's innermost activation. A call with integers alone takes no jump.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn call_compiled<const KIND: u8>(
    thread: *mut Thread,
    activation: *const Activation,
    call: *mut Call,
) -> Status {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp saved, rbx, r12, r13, r14, r15, rax",
        "push \\saved",
        ".endr",
        cfi_saved_registers!(),
        "mov [rsi + {stub_frame}], rbp",
        "mov r15, rdi",
        "mov r14, [rsi + {pinned}]",
        "mov r13, [rsi + {pinned} + 8]",
        "mov rbx, rdx",
        "cmp qword ptr [rbx + {stack_words}], 0",
        "jne 5f",
        "2:",
        "cmp byte ptr [rbx + {has_floats}], 0",
        "jne 7f",
        "3:",
        "mov rdi, [rbx + {integers}]",
        "mov rsi, [rbx + {integers} + 8]",
        "mov rdx, [rbx + {integers} + 16]",
        "mov rcx, [rbx + {integers} + 24]",
        "mov r8, [rbx + {integers} + 32]",
        "mov r9, [rbx + {integers} + 40]",
        call_through!("[rbx + {target}]", 0),
        "mov [rbx + {results}], rax",
        "mov [rbx + {results} + 8], rdx",
        "xor eax, eax",
        "cmp byte ptr [rbx + {has_floats}], 0",
        "jne 8f",
        "4:",
        ".cfi_remember_state",
        return_to_enter!(),
        ".cfi_restore_state",
        "5:",
        "mov rax, [rbx + {stack}]",
        "mov rcx, [rbx + {stack_words}]",
        "6:",
        "push qword ptr [rax + 8 * rcx - 8]",
        "dec rcx",
        "jnz 6b",
        "jmp 2b",
        "7:",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\number, qword ptr [rbx + {floats} + 8 * \\number]",
        ".endr",
        "jmp 3b",
        "8:",
        "movq qword ptr [rbx + {results} + 16], xmm0",
        "movq qword ptr [rbx + {results} + 24], xmm1",
        "jmp 4b",
        ".cfi_endproc",
        has_floats = const offset_of!(Call, has_floats),
        stub_frame = const offset_of!(Activation, stub_frame),
        pinned = const offset_of!(Activation, pinned),
        target = const offset_of!(Call, target),
        integers = const offset_of!(Call, integers),
        floats = const offset_of!(Call, floats),
        stack = const offset_of!(Call, stack),
        stack_words = const offset_of!(Call, stack_words),
        results = const offset_of!(Call, results),
        saved_bytes = const SAVED_BYTES,
        hardened = const KIND,
    )
}

/// Returns from the innermost entering stub with the status in `eax`, from any depth of compiled frames.
#[unsafe(naked)]
unsafe extern "sysv64" fn leave_activation() {
    naked_asm!(
        ".cfi_startproc",
        cfi_innermost_activation!(),
        "mov rcx, [r15 + {activation}]",
        "mov rbp, [rcx + {stub_frame}]",
        "mov rcx, [rcx + {invoker}]",
        "cmp byte ptr [rcx + {is_pointer}], 0",
        "jne {finish_pointer_call}",
        return_to_enter!(),
        ".cfi_endproc",
        activation = const offset_of!(Thread, activation),
        stub_frame = const offset_of!(Activation, stub_frame),
        invoker = const offset_of!(Activation, invoker),
        is_pointer = const offset_of!(Invoker, is_pointer),
        finish_pointer_call = sym pointer_stubs::finish_call::<HARDENED>,
        hardened = const HARDENED,
        saved_bytes = const SAVED_BYTES,
    )
}

/// What an entry holds when it has neither code nor a fallback.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn empty_entry() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov eax, {status}",
        "jmp {leave}",
        ".cfi_endproc",
        status = const Status::EmptyEntry as u32,
        leave = sym leave_activation,
    )
}

/// Where code goes on when the stack has run out. It needs no room, and no valid stack pointer.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn drop_frames() {
    naked_asm!(
        ".cfi_startproc",
        cfi_innermost_activation!(),
        "mov eax, {status}",
        "jmp {leave}",
        ".cfi_endproc",
        activation = const offset_of!(Thread, activation),
        stub_frame = const offset_of!(Activation, stub_frame),
        status = const Status::Dropped as u32,
        leave = sym leave_activation,
    )
}

// The exit's number and return address take an aligned stack to an aligned one.
const _: () = assert!(size_of::<ExitFrame>().is_multiple_of(16));

/// The address that code's exits call.
pub(super) fn exit_routine_for(code: &Code) -> u64 {
    let routine = match (code.is_integer_only, code.has_thunks) {
        (true, false) => exit_routine::<0, BARE>,
        (true, true) => exit_routine::<0, HARDENED>,
        (false, false) => exit_routine::<1, BARE>,
        (false, true) => exit_routine::<1, HARDENED>,
    };
    routine as *const () as u64
}

/// Completes an [`ExitFrame`] and calls the activation's dispatcher, if the stack has room for that.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn exit_routine<const SAVES_FLOATS: u8, const KIND: u8>() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "cmp qword ptr [rsp + 8], {no_room}",
        "je 3f",
        "cmp rsp, [r15 + {floor}]",
        "jae 2f",
        "cmp rsp, [r15 + {end}]",
        "jb 2f",
        "3:",
        "mov rax, [rsp]",
        "mov [r15 + {dropped_address}], rax",
        "mov rax, [rsp + 8]",
        "mov [r15 + {dropped_number}], rax",
        "jmp {drop_frames}",
        "2:",
        "sub rsp, 8 * 16",
        ".cfi_adjust_cfa_offset 8 * 16",
        ".if {saves_floats}",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movq qword ptr [rsp + 8 * \\number], xmm\\number",
        ".endr",
        ".endif",
        ".irp saved, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax",
        "push \\saved",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "sub rsp, {registers}",
        ".cfi_def_cfa_offset {return_address} + 8",
        "mov rdi, r15",
        "mov rsi, rsp",
        "mov rax, [r15 + {activation}]",
        "mov rax, [rax + {invoker}]",
        call_through!("[rax + {dispatch}]", 1),
        "test eax, eax",
        "jnz {leave}",
        "mov rax, [rsp]",
        "mov rdx, [rsp + 8]",
        ".if {saves_floats}",
        "movq xmm0, qword ptr [rsp + 16]",
        "movq xmm1, qword ptr [rsp + 24]",
        ".endif",
        "add rsp, {return_address}",
        ".cfi_def_cfa_offset 8",
        return_to_caller!(),
        ".cfi_endproc",
        hardened = const KIND,
        saves_floats = const SAVES_FLOATS,
        no_room = const abi::NO_ROOM_FOR_FRAME,
        floor = const offset_of!(Thread, stack.floor),
        end = const offset_of!(Thread, stack.end),
        dropped_address = const offset_of!(Thread, dropped.address),
        dropped_number = const offset_of!(Thread, dropped.number),
        drop_frames = sym drop_frames,
        registers = const offset_of!(ExitFrame, registers),
        return_address = const offset_of!(ExitFrame, return_address),
        activation = const offset_of!(Thread, activation),
        invoker = const offset_of!(Activation, invoker),
        dispatch = const offset_of!(Invoker, dispatch),
        leave = sym leave_activation,
    )
}
