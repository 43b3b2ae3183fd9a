//! Native helpers of any signature, which take every liberty that System V allows.
//!
//! Each helper's address is one thunk in a row. They share the code that saves the argument registers,
//! calls Rust, and then leaves garbage in all that the caller may not rely on.

use std::arch::naked_asm;
use std::mem::offset_of;

use ripcord_core::ir::{Declaration, Pair, Sign, Type};

use crate::program::machine_parameters;
use crate::world::Results;
use crate::world::layout::HELPERS;

/// The helpers, and then the stand-ins for invalidated functions.
const THUNKS: usize = 2 * HELPERS;
const THUNK_BYTES: usize = 10;
pub(super) const GARBAGE: u64 = 0xbad1_bad2_bad3_bad5;

/// The bits of a register that System V gives a meaning. A boolean has its whole low byte.
pub(super) fn specified_bits(ty: Type) -> u64 {
    if ty == Type::Bool { Type::I8.mask() } else { ty.mask() }
}

/// What a thunk saves and loads.
#[repr(C, align(16))]
pub(crate) struct Registers {
    integers: [u64; 6],
    floats: [u64; 8],
    /// The caller's, which points at the first argument on the stack.
    stack_pointer: *mut u64,
    pub(crate) thunk: usize,
    integer_results: Results,
    float_results: Results,
}

impl Registers {
    pub(crate) fn is_stack_aligned(&self) -> bool {
        self.stack_pointer.addr().is_multiple_of(16)
    }

    /// The arguments, extended with zeros. Those on the stack are the callee's, so this spoils them. It fails if one
    /// was not widened as the prototype says.
    ///
    /// # Safety
    ///
    /// The caller must have passed the arguments that are declared.
    pub(crate) unsafe fn take_arguments(&self, helper: &Declaration) -> Result<Vec<u64>, String> {
        let (mut integers, mut floats, mut taken) = (self.integers.iter(), self.floats.iter(), 0);
        let mut signs = helper.prototype.signs.iter();
        let take = |(number, ty): (usize, Type)| {
            let register = if ty.is_float() { floats.next() } else { integers.next() };
            let word = register.copied().unwrap_or_else(|| {
                taken += 1;
                // SAFETY: what does not fit in registers is on the stack, a word each.
                unsafe { self.stack_pointer.add(taken - 1).replace(GARBAGE) }
            });
            let is_variadic = helper.prototype.variadic_after.is_some_and(|fixed| number >= fixed);
            let is_signed = Sign::is_needed_by(ty) && signs.next() == Some(&Sign::Signed);
            let widened = if is_signed { ty.sign_extend(word) as u64 } else { word & ty.mask() };
            match ty {
                Type::F32 if is_variadic => Ok((f64::from_bits(word) as f32).to_bits().into()),
                _ if ty.is_float() || word == widened => Ok(word & ty.mask()),
                _ => Err(format!("argument {number} of {:?} arrives as {word:#x}", helper.name)),
            }
        };
        machine_parameters(&helper.signature).enumerate().map(take).collect()
    }

    pub(crate) fn set_results(&mut self, helper: &Declaration, results: Results) {
        let types = &helper.signature.results;
        (self.integer_results, self.float_results) = ([GARBAGE; _], [GARBAGE; _]);
        let mut free = [self.integer_results.iter_mut(), self.float_results.iter_mut()];
        let mut put = |is_float: bool, bits: u64, specified: u64| {
            let register = free[usize::from(is_float)].next().expect("two of each class");
            *register = bits | GARBAGE & !specified;
        };
        if helper.prototype.pair == Some(Pair::Packed) && Pair::is_needed_by(types) {
            let shift = u8::BITS * types[0].bytes().max(types[1].bytes());
            let (bits, is_float) =
                (results[0] | results[1] << shift, types.iter().all(|ty| ty.is_float()));
            put(is_float, bits, specified_bits(types[0]) | specified_bits(types[1]) << shift);
        } else {
            types
                .iter()
                .zip(results)
                .for_each(|(&ty, bits)| put(ty.is_float(), bits, specified_bits(ty)));
        }
    }
}

/// A context that has a row of thunks.
pub(crate) trait Dispatch {
    /// What every thunk calls.
    ///
    /// # Safety
    ///
    /// Code of the context's program must have called the thunk, as its declaration says.
    unsafe extern "sysv64" fn dispatch(&mut self, registers: &mut Registers);
}

pub(crate) fn address_for<C: Dispatch>(number: usize) -> u64 {
    (thunks::<C> as *const () as usize + number * THUNK_BYTES) as u64
}

/// The address of one of the test world's thunks.
pub(crate) fn address(number: usize) -> u64 {
    address_for::<super::Context<'_>>(number)
}

/// Whether one of the helpers' thunks starts at the address.
pub(crate) fn is_helper(address: u64) -> bool {
    let offset = address.wrapping_sub(self::address(0)) as usize;
    offset.is_multiple_of(THUNK_BYTES) && offset < HELPERS * THUNK_BYTES
}

/// Each thunk is `mov eax, number` and a `jmp`, spelled out to keep their length.
#[unsafe(naked)]
unsafe extern "sysv64" fn thunks<C: Dispatch>() {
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
        dispatch = sym C::dispatch,
    )
}
