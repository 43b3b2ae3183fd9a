//! The calling thread's two stacks: its own, and the one on which it handles faults.

use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{fs, ptr};

use ripcord_core::runtime::{Access, Refusal, Stack};

use crate::mapping::{Mapping, PAGE_BYTES, checked, limit};

/// Room for our handler and for one that it passes a fault on to.
const HANDLER_BYTES: usize = 64 << 10;
const DISABLED: libc::stack_t =
    libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// How much of the main stack is used under `ulimit -s unlimited`, so that a recursion ends before memory does.
const UNLIMITED_BYTES: usize = 256 << 20;
/// The kernel does not let the main stack grow nearer than this to another mapping.
const KERNELS_GAP_BYTES: usize = 1 << 20;

thread_local! {
    /// Kept, as finding the main thread's reads files. A failure is not kept, as it may pass.
    static OWN: Cell<Option<Stack>> = const { Cell::new(None) };
    static ALTERNATE: OnceCell<AlternateStack> = const { OnceCell::new() };
}

pub(crate) fn own() -> Result<Stack, Refusal> {
    if let Some(stack) = OWN.get() {
        return Ok(stack);
    }
    find_own().map(Stack::new).inspect(|&stack| OWN.set(Some(stack)))
}

/// The C library knows the stacks that it made. Of the main one, glibc knows nothing when it cannot open a file, and
/// musl only how far it has grown.
fn find_own() -> Result<Range<usize>, Refusal> {
    let reported = ask_c_library();
    // SAFETY: the calls have no requirements.
    if unsafe { libc::syscall(libc::SYS_gettid) != libc::getpid().into() } {
        return reported;
    }
    let main = main_stack();
    // The first thread of a forked child is on the stack of whichever thread forked.
    Ok(reported.ok().filter(|own| own.end <= main.start || own.start >= main.end).unwrap_or(main))
}

fn ask_c_library() -> Result<Range<usize>, Refusal> {
    let (mut attributes, mut end, mut bytes) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        match libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) {
            0 => libc::pthread_attr_getstack(attributes.as_ptr(), &mut end, &mut bytes),
            number => return Err(Refusal::Other(number)),
        };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Ok(end.addr()..end.addr() + bytes)
}

/// All that the main stack can grow to.
fn main_stack() -> Range<usize> {
    // SAFETY: this only reads what the kernel told the process: where it put the program's name, at the stack's top.
    let name = unsafe { libc::getauxval(libc::AT_EXECFN) } as usize;
    let (lowest, top) =
        room_around(name).unwrap_or((0, name.next_multiple_of(PAGE_BYTES) + PAGE_BYTES));
    let bytes = limit(libc::RLIMIT_STACK as _).unwrap_or(UNLIMITED_BYTES);
    top.saturating_sub(bytes).max(lowest).next_multiple_of(PAGE_BYTES)..top
}

/// How far down the mapping at an address can grow before it meets another, and where it ends.
fn room_around(address: usize) -> Option<(usize, usize)> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let mut lowest = 0;
    let mut run = 0..0;
    for line in String::from_utf8_lossy(&maps).lines() {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        let mapping = start?..end?;
        // A stack whose pages differ in their permissions is listed in several parts.
        if mapping.start != run.end {
            (lowest, run.start) = (run.end + KERNELS_GAP_BYTES, mapping.start);
        }
        run.end = mapping.end;
        if mapping.contains(&address) {
            return Some((lowest.min(run.start), run.end));
        }
    }
    None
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
