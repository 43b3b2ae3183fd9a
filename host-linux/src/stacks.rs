//! The calling thread's two stacks: its own, and the one on which it handles faults.

use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::ptr;

use ripcord_core::runtime::{Access, Refusal, Stack};

use crate::mapping::{Mapping, PAGE_BYTES, checked};

/// Room for our handler and for one that it passes a fault on to.
const HANDLER_BYTES: usize = 64 << 10;
const DISABLED: libc::stack_t =
    libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

thread_local! {
    /// Kept, as the C library reads a file to find the main thread's.
    static OWN: Result<Stack, Refusal> = find_own();
    static ALTERNATE: OnceCell<AlternateStack> = const { OnceCell::new() };
}

pub(crate) fn own() -> Result<Stack, Refusal> {
    OWN.with(|stack| *stack)
}

fn find_own() -> Result<Stack, Refusal> {
    let (mut attributes, mut end, mut bytes) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        match libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) {
            0 => libc::pthread_attr_getstack(attributes.as_ptr(), &mut end, &mut bytes),
            number => return Err(Refusal::Other(number)),
        };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Ok(Stack::new(end.addr()..end.addr() + bytes))
}

/// Its first page is a guard.
struct AlternateStack(Mapping);

/// Gives the thread an alternate stack, unless it has one that is large enough.
pub(crate) fn provide_alternate() -> Result<(), Refusal> {
    // SAFETY: this only reads what the kernel told the process: the size of this processor's saved state.
    let saved_bytes = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
    let bytes = (saved_bytes + HANDLER_BYTES).next_multiple_of(PAGE_BYTES);
    if current_alternate().ss_size >= bytes {
        return Ok(());
    }
    let provide = |kept: &OnceCell<AlternateStack>| {
        let mapping = Mapping::reserve(PAGE_BYTES + bytes)?;
        // SAFETY: the pages are in the new mapping.
        unsafe { mapping.protect(&(PAGE_BYTES..PAGE_BYTES + bytes), Access::Data) }?;
        let ss_sp = kept.get_or_init(|| AlternateStack(mapping)).start();
        let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: bytes };
        // SAFETY: the memory stays until its drop has taken it from the kernel again.
        checked(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) })
    };
    // A thread that is ending has nowhere to keep one.
    ALTERNATE.try_with(provide).unwrap_or(Err(Refusal::Unsupported))
}

fn current_alternate() -> libc::stack_t {
    let mut current = DISABLED;
    // SAFETY: this changes nothing.
    unsafe { libc::sigaltstack(ptr::null(), &mut current) };
    current
}

impl AlternateStack {
    fn start(&self) -> *mut libc::c_void {
        self.0.pointer(PAGE_BYTES).cast()
    }
}

impl Drop for AlternateStack {
    fn drop(&mut self) {
        if current_alternate().ss_sp == self.start() {
            // SAFETY: the thread is ending. The stack that this one replaced may be gone already.
            unsafe { libc::sigaltstack(&DISABLED, ptr::null_mut()) };
        }
    }
}
