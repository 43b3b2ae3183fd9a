//! Native helpers of any signature, which take every liberty that System V allows.
//!
//! Each helper's address is one thunk in a row. They share the code that saves the argument registers,
//! calls Rust, and then leaves garbage in all that the caller may not rely on.

use std::arch::naked_asm;
use std::mem::offset_of;

use ripcord_core::ir::Type;

use crate::world::Results;
use crate::world::layout::HELPERS;

/// The helpers, and then the stand-ins for invalidated functions.
const THUNKS: usize = 2 * HELPERS;
const THUNK_BYTES: usize = 10;
const GARBAGE: u64 = 0xbad1_bad2_bad3_bad5;

/// What a thunk saves and loads.
#[repr(C, align(16))]
pub(super) struct Registers {
    integers: [u64; 6],
    floats: [u64; 8],
    /// The caller's, which points at the first argument on the stack.
    stack_pointer: *mut u64,
    pub(super) thunk: usize,
    integer_results: Results,
    float_results: Results,
}

impl Registers {
    pub(super) fn is_stack_aligned(&self) -> bool {
        self.stack_pointer.addr().is_multiple_of(16)
    }

    /// The arguments, extended with zeros. Those on the stack are the callee's, so this spoils them.
    ///
    /// # Safety
    ///
    /// The caller must have passed arguments of these types.
    pub(super) unsafe fn take_arguments(&self, types: impl Iterator<Item = Type>) -> Vec<u64> {
        let (mut integers, mut floats, mut taken) = (self.integers.iter(), self.floats.iter(), 0);
        let take = |ty: Type| match if ty.is_float() { floats.next() } else { integers.next() } {
            Some(&bits) if ty.is_float() => bits & ty.mask(),
            // Compiled code promises zeros above a narrow value, so any other bits are left to show.
            Some(&bits) => bits,
            None => {
                taken += 1;
                // SAFETY: what does not fit in registers is on the stack, a word each.
                unsafe { self.stack_pointer.add(taken - 1).replace(GARBAGE) & ty.mask() }
            }
        };
        types.map(take).collect()
    }

    pub(super) fn set_results(&mut self, types: &[Type], results: Results) {
        (self.integer_results, self.float_results) = ([GARBAGE; _], [GARBAGE; _]);
        let mut free = [self.integer_results.iter_mut(), self.float_results.iter_mut()];
        for (ty, bits) in types.iter().zip(results) {
            // A boolean's whole low byte is specified.
            let specified = if *ty == Type::Bool { Type::I8.mask() } else { ty.mask() };
            let register = free[usize::from(ty.is_float())].next().expect("two of each class");
            *register = bits | GARBAGE & !specified;
        }
    }
}

pub(crate) fn address(number: usize) -> u64 {
    (thunks as *const () as usize + number * THUNK_BYTES) as u64
}

/// Whether one of the helpers' thunks starts at the address.
pub(crate) fn is_helper(address: u64) -> bool {
    let offset = address.wrapping_sub(self::address(0)) as usize;
    offset.is_multiple_of(THUNK_BYTES) && offset < HELPERS * THUNK_BYTES
}

/// Each thunk is `mov eax, number` and a `jmp`, spelled out to keep their length.
#[unsafe(naked)]
unsafe extern "sysv64" fn thunks() {
    naked_asm!(
        ".set .Lripcord_thunk, 0",
        ".rept {thunks}",
        ".byte 0xb8",
        ".long .Lripcord_thunk",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Lripcord_thunk, .Lripcord_thunk + 1",
        ".endr",
        "2:",
        "push rbp",
        "mov rbp, rsp",
        "sub rsp, {size}",
        "and rsp, -16",
        "mov [rsp + {thunk}], rax",
        "lea rax, [rbp + 16]",
        "mov [rsp + {stack_pointer}], rax",
        "mov [rsp + {integers}], rdi",
        "mov [rsp + {integers} + 8], rsi",
        "mov [rsp + {integers} + 16], rdx",
        "mov [rsp + {integers} + 24], rcx",
        "mov [rsp + {integers} + 32], r8",
        "mov [rsp + {integers} + 40], r9",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq qword ptr [rsp + {floats} + 8 * \\number], xmm\\number",
        ".endr",
        "mov rdi, r15",
        "mov rsi, rsp",
        "call {dispatch}",
        ".irp spoiled, rcx, rsi, rdi, r8, r9, r10, r11",
        "movabs \\spoiled, {garbage}",
        ".endr",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movq xmm\\number, rcx",
        "punpcklqdq xmm\\number, xmm\\number",
        ".endr",
        "mov rax, [rsp + {integer_results}]",
        "mov rdx, [rsp + {integer_results} + 8]",
        "movlpd xmm0, qword ptr [rsp + {float_results}]",
        "movlpd xmm1, qword ptr [rsp + {float_results} + 8]",
        "leave",
        "ret",
        thunks = const THUNKS,
        size = const size_of::<Registers>(),
        thunk = const offset_of!(Registers, thunk),
        stack_pointer = const offset_of!(Registers, stack_pointer),
        integers = const offset_of!(Registers, integers),
        floats = const offset_of!(Registers, floats),
        integer_results = const offset_of!(Registers, integer_results),
        float_results = const offset_of!(Registers, float_results),
        garbage = const GARBAGE,
        dispatch = sym super::embedder::dispatch,
    )
}
