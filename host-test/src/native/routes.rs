//! The ways into compiled code and out of it, of which each call from outside takes one. None may change what it does.
//!
//! An entry pointer is called as a C caller may call it, with garbage in every bit that System V leaves open, and must
//! keep the callee-saved registers. A jump restores those and the stack pointer, as `longjmp` does.

use std::arch::naked_asm;
use std::cell::Cell;
use std::mem::offset_of;
use std::ptr;

use anyhow::{Result, ensure};
use ripcord_core::ir::{Entry, Signature, Type};
use ripcord_core::runtime::{
    CodeId, ContextSource, Embedder, EnterError, Mark, Runtime, enter, unwind,
};

use super::thunks::{GARBAGE, specified_bits};
use crate::random::mix;
use crate::world::Results;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
enum Way {
    #[default]
    Enter,
    FirstArgument,
    Fixed,
    Variable,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    way: Way,
    /// Whether an exit that ends the whole call is to take its callers' frames.
    pub(crate) takes_callers: bool,
    /// Whether its handler is to jump, and not abandon.
    pub(crate) jumps: bool,
}

thread_local! {
    /// The stack pointer and the mark of the innermost [`catch`].
    static LANDING: Cell<Option<(*const usize, Mark)>> = const { Cell::new(None) };
    static FAILURE: Cell<Option<EnterError>> = const { Cell::new(None) };
}

impl Route {
    /// The same words always give the same route.
    pub(crate) fn chosen_by(words: impl IntoIterator<Item = u64>) -> Self {
        let [way, takes_callers, jumps, ..] = mix(words.into_iter().fold(0, mix), 1).to_be_bytes();
        let ways = [Way::Enter, Way::FirstArgument, Way::Fixed, Way::Variable];
        let way = ways[usize::from(way) % ways.len()];
        Self { way, takes_callers: takes_callers % 2 == 0, jumps: jumps % 2 == 0 }
    }

    pub(crate) fn is_by_pointer(self) -> bool {
        self.way != Way::Enter
    }

    /// Calls the code, which is what the entry leads to. Gives `None` if that ends by a [`jump`].
    ///
    /// # Safety
    ///
    /// As for `enter`. The mark must be the thread's present one.
    pub(crate) unsafe fn call<E: Embedder>(
        self,
        (context, mark): (&mut E, Mark),
        runtime: fn(&mut E) -> &mut Runtime,
        (entry, code, signature): (Entry, CodeId, &Signature),
        arguments: &[u64],
    ) -> Result<Option<Result<Results, EnterError>>> {
        let context = ptr::from_mut(context);
        let source = match self.way {
            Way::Enter => {
                // SAFETY: the caller's promise.
                return Ok(catch(mark, || unsafe { enter(&mut *context, code, arguments) }));
            }
            Way::FirstArgument => ContextSource::FirstArgument,
            Way::Fixed => ContextSource::Fixed(context),
            Way::Variable => ContextSource::Variable(&raw const context),
        };
        // SAFETY: no code runs while a result of this is in use.
        let runtime = || runtime(unsafe { &mut *context });
        let pointer = runtime().create_entry_pointer(entry, signature, source, |_, error| {
            FAILURE.set(Some(error));
            [GARBAGE; _]
        })?;
        let first = (self.way == Way::FirstArgument).then_some((Type::I64, context as u64));
        let all = first
            .into_iter()
            .chain(signature.parameters.iter().copied().zip(arguments.iter().copied()));
        let (mut call, stack) = NativeCall::new(pointer.address(), all);
        // SAFETY: the call has the pointer's signature, and the caller vouches for the code.
        let changed =
            catch(mark, || unsafe { call_natively(&mut call, stack.as_ptr(), stack.len()) });
        runtime().free_entry_pointer(pointer)?;
        ensure!(
            changed.is_none_or(|bits| bits == 0),
            "an entry pointer changes a callee-saved register"
        );
        Ok(changed.map(|_| FAILURE.take().map_or(Ok(call.results(&signature.results)), Err)))
    }
}

/// The registers of a call. Those of the results replace the first two of each class.
#[repr(C)]
struct NativeCall {
    target: u64,
    integers: [u64; 6],
    floats: [u64; 8],
}

impl NativeCall {
    /// Also gives the words for the stack, of which there is an even number.
    fn new(target: u64, arguments: impl Iterator<Item = (Type, u64)>) -> (Self, Vec<u64>) {
        let (mut call, mut stack) =
            (Self { target, integers: [GARBAGE; _], floats: [GARBAGE; _] }, Vec::new());
        let mut free = [call.integers.iter_mut(), call.floats.iter_mut()];
        for (ty, bits) in arguments {
            let word = bits | GARBAGE & !specified_bits(ty);
            match free[usize::from(ty.is_float())].next() {
                Some(register) => *register = word,
                None => stack.push(word),
            }
        }
        stack.resize(stack.len().next_multiple_of(2), GARBAGE);
        (call, stack)
    }

    fn results(&self, types: &[Type]) -> Results {
        let (mut results, mut registers) =
            (Results::default(), [self.integers.iter(), self.floats.iter()]);
        for (result, &ty) in results.iter_mut().zip(types) {
            *result = registers[usize::from(ty.is_float())].next().expect("two of each class")
                & specified_bits(ty);
        }
        results
    }
}

/// Returns the bits that have changed in any callee-saved register.
#[unsafe(naked)]
unsafe extern "sysv64" fn call_natively(
    call: &mut NativeCall,
    stack: *const u64,
    words: usize,
) -> u64 {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp saved, rdi, rbx, r12, r13, r14, r15",
        "push \\saved",
        ".endr",
        "jmp 3f",
        "2:",
        "push qword ptr [rsi + 8 * rdx]",
        "3:",
        "dec rdx",
        "jns 2b",
        "mov rax, rdi",
        "mov rbx, rbp",
        ".irp number, 12, 13, 14, 15",
        "lea r\\number, [rbp + \\number]",
        ".endr",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\number, qword ptr [rax + {floats} + 8 * \\number]",
        ".endr",
        "mov rdi, [rax + {integers}]",
        "mov rsi, [rax + {integers} + 8]",
        "mov rdx, [rax + {integers} + 16]",
        "mov rcx, [rax + {integers} + 24]",
        "mov r8, [rax + {integers} + 32]",
        "mov r9, [rax + {integers} + 40]",
        "call qword ptr [rax + {target}]",
        "mov rdi, [rbp - 8]",
        "mov [rdi + {integers}], rax",
        "mov [rdi + {integers} + 8], rdx",
        "movq qword ptr [rdi + {floats}], xmm0",
        "movq qword ptr [rdi + {floats} + 8], xmm1",
        "mov rax, rbx",
        "xor rax, rbp",
        ".irp number, 12, 13, 14, 15",
        "sub r\\number, \\number",
        "xor r\\number, rbp",
        "or rax, r\\number",
        ".endr",
        "lea rsp, [rbp - 8 * 6]",
        ".irp saved, r15, r14, r13, r12, rbx, rdi, rbp",
        "pop \\saved",
        ".endr",
        "ret",
        target = const offset_of!(NativeCall, target),
        integers = const offset_of!(NativeCall, integers),
        floats = const offset_of!(NativeCall, floats),
    )
}

/// Gives the result of `work`, unless that jumps.
fn catch<T>(mark: Mark, mut work: impl FnMut() -> T) -> Option<T> {
    extern "sysv64" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[unsafe(naked)]
    unsafe extern "sysv64" fn save_and_run(work: &mut &mut dyn FnMut(), stack_pointer: *mut usize) {
        naked_asm!(
            ".irp saved, rbp, rbx, r12, r13, r14, r15, rax",
            "push \\saved",
            ".endr",
            "mov [rsi], rsp",
            "call {run}",
            "mov rdi, rsp",
            "jmp {land}",
            run = sym run,
            land = sym land,
        )
    }
    let (mut result, stack_pointer) = (None, Cell::new(0));
    let mut keep = || result = Some(work());
    let outer = LANDING.replace(Some((stack_pointer.as_ptr(), mark)));
    // SAFETY: it returns once, with the registers that it must keep.
    unsafe { save_and_run(&mut (&mut keep as &mut dyn FnMut()), stack_pointer.as_ptr()) };
    LANDING.set(outer);
    result
}

/// Returns from the `save_and_run` that noted this stack pointer.
#[unsafe(naked)]
unsafe extern "sysv64" fn land(stack_pointer: usize) -> ! {
    naked_asm!(
        "mov rsp, rdi",
        ".irp saved, rax, r15, r14, r13, r12, rbx, rbp",
        "pop \\saved",
        ".endr",
        "ret",
    )
}

/// Ends the innermost [`Route::call`].
///
/// # Safety
///
/// As for `unwind`. No frame in between may have anything to drop.
pub(crate) unsafe fn jump(context: &mut impl Embedder) -> ! {
    let (stack_pointer, mark) = LANDING.get().expect("a call is under way");
    // SAFETY: the caller's promise.
    unsafe {
        unwind(context, mark);
        land(*stack_pointer)
    }
}
