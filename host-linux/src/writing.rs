//! Changes code while other threads run it, by having the kernel write to pages that are not writable.
//!
//! The pages are private, so that `fork` copies them, `perf` takes them for JIT code and a debugger can set
//! breakpoints in them. No file is open during a `fork`, so no child inherits a way into its parent's memory.

use std::fs::File;
use std::mem;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};

use ripcord_core::runtime::{Access, Refusal};

use crate::forks;
use crate::mapping::{Mapping, PAGE_BYTES, checked};

const SYNC_CORE: libc::c_int = 1 << 5;
const REGISTER_FOR_SYNC_CORE: libc::c_int = 1 << 6;

/// Has the kernel do the writing, as a debugger does. That fails where a policy or a sandbox hides the file, when the
/// process has no descriptor to spare, and during a `fork`. The next call tries again.
pub(crate) fn through_the_kernel(code: &Mapping, runs: &[(usize, &[u8])]) -> Option<()> {
    static IS_TESTED: AtomicBool = AtomicBool::new(false);
    static IS_IN_VAIN: AtomicBool = AtomicBool::new(false);
    if IS_IN_VAIN.load(Ordering::Relaxed) {
        return None;
    }
    let _forks = forks::forbid()?;
    let memory = File::options().write(true).open("/proc/thread-self/mem").ok()?;
    if !IS_TESTED.load(Ordering::Relaxed) {
        if !writes_take_effect(&memory)? {
            IS_IN_VAIN.store(true, Ordering::Relaxed);
            return None;
        }
        IS_TESTED.store(true, Ordering::Relaxed);
    }
    runs.iter().try_for_each(|&(offset, bytes)| write(&memory, code.pointer(offset), bytes))
}

fn write(memory: &File, place: *mut u8, bytes: &[u8]) -> Option<()> {
    memory.write_all_at(bytes, place.addr() as u64).ok()
}

/// Whether code that the kernel has changed then runs as changed, if that can be found out now. An emulator such as
/// qemu-user or Valgrind does not see the write, and would run what it translated before.
fn writes_take_effect(memory: &File) -> Option<bool> {
    const MOVE_TO_AL: u8 = 0xb0;
    const RETURN: u8 = 0xc3;
    let page = Mapping::reserve(PAGE_BYTES).ok()?;
    // SAFETY: the page is new.
    unsafe { page.protect(&(0..PAGE_BYTES), Access::Code) }.ok()?;
    let returns = |number| {
        write(memory, page.pointer(0), &[MOVE_TO_AL, number, RETURN])?;
        // SAFETY: the page can be read, and is called only if it holds that function.
        unsafe {
            let function = mem::transmute::<*mut u8, extern "C" fn() -> u8>(page.pointer(0));
            Some(page.pointer(0).read_volatile() == MOVE_TO_AL && function() == number)
        }
    };
    Some(returns(1)? && returns(2)?)
}

fn membarrier(command: libc::c_int) -> Result<(), Refusal> {
    // SAFETY: the call touches no memory.
    checked(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } as libc::c_int)
}

/// With one thread this returns at once. With more it waits for every processor, which takes many milliseconds.
pub(crate) fn register_for_serializing() -> Result<(), Refusal> {
    membarrier(REGISTER_FOR_SYNC_CORE)
}

/// Makes each other processor that runs this process execute a serializing instruction, as x86 requires before
/// it runs code that this one has changed. That is a full memory fence too.
pub(crate) fn serialize_others() -> Result<(), Refusal> {
    membarrier(SYNC_CORE)
}
