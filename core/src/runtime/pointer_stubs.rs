//! The assembly behind every [entry pointer](super::entry_pointers).
//!
//! It does what `enter` does without leaving assembly, as the arguments are already in their registers. Its frame starts as
//! that of `call_compiled` does, so that dropping compiled frames and unwinding find the same saved registers.
//!
//! ```text
//! rbp -> the caller's rbp | rbx, r12 to r15 | the activation | results | arguments on the stack <- rsp
//! ```
//!
//! A thread's outermost call and a nested one each have a straight path. Whatever is rare is left to Rust.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::entry_pointers::{PointerRecord, admit};
use super::epoch::{FENCING, QUIESCENT, ThreadEpoch, WATCHED};
use super::retpolines::{call_through, return_to_caller};
use super::space::Space;
use super::stubs::{ResultRegisters, SAVED_BYTES, cfi_saved_registers};
use super::thread::{Activation, Thread};

/// How far below the frame pointer these are.
const ACTIVATION_DEPTH: usize = SAVED_BYTES + size_of::<Activation>();
const RESULTS_DEPTH: usize = ACTIVATION_DEPTH + size_of::<ResultRegisters>();
/// The frame without the arguments.
pub(super) const FRAME_BYTES: usize = RESULTS_DEPTH.next_multiple_of(16);

macro_rules! cfi_in_frame {
    () => {
        ".cfi_def_cfa rbp, 16
        .cfi_offset rbp, -16"
    };
}

/// Restores the pinned registers and returns. Compiled code that returns has restored the others.
macro_rules! epilogue {
    () => {
        concat!(
            ".irp number, 13, 14, 15
        mov r\\number, [rbp + 80 - 8 * \\number]
        .endr
        .cfi_remember_state
        leave
        .cfi_def_cfa rsp, 8
        .irp saved, rbp, rbx, r12, r13, r14, r15
        .cfi_restore \\saved
        .endr\n",
            return_to_caller!(),
            "\n.cfi_restore_state"
        )
    };
}

/// Goes to a label if the stack may be exhausted, or if the thread has yet to catch faults. `rax` is the space.
macro_rules! check_thread {
    ($label:literal) => {
        concat!(
            "cmp rsp, [r15 + {floor}]\n",
            "jb ",
            $label,
            "\n",
            "movzx eax, byte ptr [rax + {may_fault}]\n",
            "cmp al, [r15 + {catches_faults}]\n",
            "ja ",
            $label,
        )
    };
}

/// Copies the caller's words on the stack, and goes on in [`call_entry`]. A thunk jumps here.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn copy_stack_arguments<const KIND: u8>() {
    naked_asm!(
        ".cfi_startproc",
        cfi_in_frame!(),
        "endbr64",
        "mov rax, [r10 + {count}]",
        "2:",
        "cmp rax, [r10 + {skipped}]",
        "je 3f",
        "push qword ptr [rbp + 8 + 8 * rax]",
        "3:",
        "dec rax",
        "jnz 2b",
        "jmp {call_entry}",
        ".cfi_endproc",
        count = const offset_of!(PointerRecord, stack_words.count),
        skipped = const offset_of!(PointerRecord, stack_words.skipped),
        call_entry = sym call_entry::<KIND>,
    )
}

/// Makes an activation and calls through the entry's cell. A thunk jumps here, with the record in `r10` and the context in `r11`.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn call_entry<const KIND: u8>() {
    naked_asm!(
        ".cfi_startproc",
        cfi_in_frame!(),
        "endbr64",
        "mov [rbp - 8], rbx",
        ".irp number, 12, 13, 14, 15",
        "mov [rbp + 80 - 8 * \\number], r\\number",
        ".endr",
        cfi_saved_registers!(),
        "mov r15, r11",
        "mov r14, [r15 + {thread_pinned}]",
        "cmp qword ptr [r15 + {activation}], 0",
        "jne 5f",
        // The outermost call. This is `Participant::arrive`, which must come before the cell is read.
        "mov rax, [r15 + {space}]",
        "mov r11, [r15 + {thread_epoch}]",
        "mov r13, [rax + {epoch}]",
        "mov [r11 + {since}], r13",
        "mov r13, [r15 + {thread_pinned} + 8]",
        "cmp byte ptr [r11 + {watch}], {watched}",
        "jne 4f",
        "2:",
        check_thread!("5f"),
        "mov rax, [r15 + {ready_activation}]",
        "test rax, rax",
        "jz 5f",
        "mov [rax + {stub_frame}], rbp",
        "mov [rax + {invoker}], r10",
        "mov [r15 + {activation}], rax",
        "mov rax, [r10 + {cell}]",
        call_through!("[rax]", 0),
        "mov rcx, [r15 + {thread_epoch}]",
        "cmp byte ptr [rcx + {is_searched}], 0",
        "jne 9f",
        "mov qword ptr [r15 + {activation}], 0",
        "mov qword ptr [r15 + {last_stack_pointer}], 0",
        "mov qword ptr [rcx + {since}], {quiescent}",
        epilogue!(),
        // The thread must fence for itself, or is not watched.
        "4:",
        "lock or dword ptr [rsp], 0",
        "cmp byte ptr [r11 + {watch}], {fencing}",
        "je 2b",
        // A nested call has its activation in this frame, and so has an outermost one that is in doubt.
        "5:",
        "mov r13, [r15 + {thread_pinned} + 8]",
        "lea r11, [rbp - {activation_depth}]",
        "mov [r11 + {stub_frame}], rbp",
        "mov [r11 + {invoker}], r10",
        "mov [r11 + {pinned}], r14",
        "mov [r11 + {pinned} + 8], r13",
        "mov qword ptr [r11 + {exit}], 0",
        "mov rax, [r15 + {last_stack_pointer}]",
        "mov [r11 + {outer_stack_pointer}], rax",
        "mov qword ptr [r15 + {last_stack_pointer}], 0",
        "mov rax, [r15 + {activation}]",
        "mov [r11 + {outer}], rax",
        "mov [r15 + {activation}], r11",
        "test rax, rax",
        "jz 6f",
        "mov rax, [rax + {depth}]",
        "inc rax",
        "mov [r11 + {depth}], rax",
        "mov rax, [r15 + {space}]",
        check_thread!("7f"),
        "mov rax, [r10 + {cell}]",
        call_through!("[rax]", 0),
        "mov rcx, [rbp - {activation_depth} + {outer}]",
        "mov [r15 + {activation}], rcx",
        "mov rcx, [rbp - {activation_depth} + {outer_stack_pointer}]",
        "mov [r15 + {last_stack_pointer}], rcx",
        epilogue!(),
        "6:",
        "mov qword ptr [r11 + {depth}], 1",
        // Rust decides, while the arguments wait on the stack.
        "7:",
        "mov rbx, r10",
        ".irp saved, rdi, rsi, rdx, rcx, r8, r9",
        "push \\saved",
        ".endr",
        "sub rsp, 8 * 8",
        "cmp byte ptr [rbx + {has_floats}], 0",
        "je 3f",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq qword ptr [rsp + 8 * \\number], xmm\\number",
        ".endr",
        "3:",
        "mov rdi, r15",
        "lea rsi, [rsp + 8 * 14]",
        "call {admit}",
        "test eax, eax",
        "jnz {finish}",
        "cmp byte ptr [rbx + {has_floats}], 0",
        "je 3f",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\number, qword ptr [rsp + 8 * \\number]",
        ".endr",
        "3:",
        "add rsp, 8 * 8",
        ".irp saved, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\saved",
        ".endr",
        "mov rax, [rbx + {cell}]",
        call_through!("[rax]", 0),
        // Rust ends the call too.
        "9:",
        "mov [rbp - {results_depth}], rax",
        "mov [rbp - {results_depth} + 8], rdx",
        "xor eax, eax",
        "mov rcx, [r15 + {activation}]",
        "mov rcx, [rcx + {invoker}]",
        "cmp byte ptr [rcx + {has_floats}], 0",
        "je {finish}",
        "movq qword ptr [rbp - {results_depth} + 16], xmm0",
        "movq qword ptr [rbp - {results_depth} + 24], xmm1",
        "jmp {finish}",
        ".cfi_endproc",
        activation_depth = const ACTIVATION_DEPTH,
        results_depth = const RESULTS_DEPTH,
        stub_frame = const offset_of!(Activation, stub_frame),
        invoker = const offset_of!(Activation, invoker),
        pinned = const offset_of!(Activation, pinned),
        outer = const offset_of!(Activation, outer),
        outer_stack_pointer = const offset_of!(Activation, outer_stack_pointer),
        depth = const offset_of!(Activation, depth),
        exit = const offset_of!(Activation, exit),
        ready_activation = const offset_of!(Thread, ready_activation),
        activation = const offset_of!(Thread, activation),
        last_stack_pointer = const offset_of!(Thread, last_stack_pointer),
        thread_pinned = const offset_of!(Thread, pinned),
        floor = const offset_of!(Thread, stack.floor),
        catches_faults = const offset_of!(Thread, catches_faults),
        space = const offset_of!(Thread, space_address),
        thread_epoch = const offset_of!(Thread, thread_epoch),
        epoch = const offset_of!(Space, shared.epoch),
        may_fault = const offset_of!(Space, may_fault),
        since = const offset_of!(ThreadEpoch, since),
        watch = const offset_of!(ThreadEpoch, watch),
        is_searched = const offset_of!(ThreadEpoch, is_searched),
        watched = const WATCHED,
        fencing = const FENCING,
        quiescent = const QUIESCENT as i64,
        cell = const offset_of!(PointerRecord, cell),
        has_floats = const offset_of!(PointerRecord, has_floats),
        admit = sym admit,
        finish = sym finish_call::<KIND>,
        hardened = const KIND,
    )
}

/// Has Rust end the call of [`call_entry`] whose frame `rbp` is, with the status in `eax`, and returns from that.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn finish_call<const KIND: u8>() {
    naked_asm!(
        ".cfi_startproc",
        cfi_in_frame!(),
        cfi_saved_registers!(),
        "lea rsp, [rbp - {frame_bytes}]",
        "mov rcx, [r15 + {activation}]",
        "mov rcx, [rcx + {invoker}]",
        "movzx ebx, byte ptr [rcx + {has_floats}]",
        "mov rdi, r15",
        "mov esi, eax",
        "lea rdx, [rbp - {results_depth}]",
        call_through!("[rcx + {finish}]", 0),
        "mov rax, [rbp - {results_depth}]",
        "mov rdx, [rbp - {results_depth} + 8]",
        "test ebx, ebx",
        "jz 2f",
        "movq xmm0, qword ptr [rbp - {results_depth} + 16]",
        "movq xmm1, qword ptr [rbp - {results_depth} + 24]",
        "2:",
        "mov rbx, [rbp - 8]",
        "mov r12, [rbp - 16]",
        epilogue!(),
        ".cfi_endproc",
        frame_bytes = const FRAME_BYTES,
        activation = const offset_of!(Thread, activation),
        results_depth = const RESULTS_DEPTH,
        invoker = const offset_of!(Activation, invoker),
        has_floats = const offset_of!(PointerRecord, has_floats),
        finish = const offset_of!(PointerRecord, finish),
        hardened = const KIND,
    )
}
