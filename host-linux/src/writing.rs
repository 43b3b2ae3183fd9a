//! Changes code while other threads run it, without ever mapping a page writable and executable.
//!
//! The pages are private, so that `fork` copies them, `perf` takes them for JIT code and a debugger can set
//! breakpoints in them. No file is open during a `fork`, so no child inherits a way into its parent's memory.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, RwLock, RwLockWriteGuard};
use std::{mem, ptr};

use ripcord_core::runtime::{Access, Refusal};

use crate::mapping::{Mapping, PAGE_BYTES, checked, last_refusal};

const SYNC_CORE: libc::c_int = 1 << 5;
const REGISTER_FOR_SYNC_CORE: libc::c_int = 1 << 6;

/// Writers share it while their file is open, and a thread that forks takes it alone.
static NO_FORK: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    _ = FORKING.try_with(|it| it.set(NO_FORK.write().ok()));
}

extern "C" fn after_fork() {
    _ = FORKING.try_with(Cell::take);
}

/// Has the kernel do the writing, as a debugger does. That fails where a policy or a sandbox hides the file.
pub(crate) fn through_the_kernel(code: &Mapping, runs: &[(usize, &[u8])]) -> Option<()> {
    // SAFETY: the handlers only take and give up a lock.
    static IS_REGISTERED: LazyLock<bool> = LazyLock::new(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) == 0
    });
    let _no_fork = IS_REGISTERED.then(|| NO_FORK.read().ok())??;
    let memory = File::options().write(true).open("/proc/thread-self/mem").ok()?;
    let write = |&(offset, bytes)| memory.write_all_at(bytes, code.pointer(offset).addr() as u64);
    runs.iter().try_for_each(write).ok()
}

/// Whether code that the kernel has changed then runs as changed. An emulator such as qemu-user or Valgrind does not see
/// the write, and would run what it translated before.
pub(crate) fn kernel_writes_take_effect() -> bool {
    static VERDICT: LazyLock<Option<[u8; 2]>> = LazyLock::new(|| {
        const MOVE_TO_AL: u8 = 0xb0;
        const RETURN: u8 = 0xc3;
        let page = Mapping::reserve(PAGE_BYTES).ok()?;
        // SAFETY: the page is new.
        unsafe { page.protect(&(0..PAGE_BYTES), Access::Code) }.ok()?;
        let run = |number| {
            through_the_kernel(&page, &[(0, &[MOVE_TO_AL, number, RETURN])])?;
            // SAFETY: the page can be read, and is called only if it holds that function.
            unsafe {
                let function = mem::transmute::<*mut u8, extern "C" fn() -> u8>(page.pointer(0));
                (page.pointer(0).read_volatile() == MOVE_TO_AL).then(|| function())
            }
        };
        Some([run(1)?, run(2)?])
    });
    *VERDICT == Some([1, 2])
}

/// Makes each other processor that runs this process execute a serializing instruction, as x86 requires before
/// it runs code that this one has changed.
pub(crate) fn serialize_others() -> Option<()> {
    let barrier = |command: libc::c_int| {
        // SAFETY: the call touches no memory.
        checked(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } as libc::c_int)
    };
    barrier(SYNC_CORE)
        .or_else(|_| barrier(REGISTER_FOR_SYNC_CORE).and_then(|()| barrier(SYNC_CORE)))
        .ok()
}

/// Puts a changed copy of the pages in their place, in one step. To withdraw the old ones the kernel interrupts
/// every processor that may be running them, which serializes those.
///
/// # Safety
///
/// The bytes must lie in pages of the mapping that are committed as code.
pub(crate) unsafe fn by_replacement(
    code: &Mapping,
    offset: usize,
    bytes: &[u8],
) -> Result<(), Refusal> {
    let start = offset - offset % PAGE_BYTES;
    let len = (offset + bytes.len()).next_multiple_of(PAGE_BYTES) - start;
    let copy = Mapping::reserve(len)?;
    // SAFETY: the copy is new and as long as the pages, which can be read. Once it has moved it is not dropped.
    unsafe {
        copy.protect(&(0..len), Access::Data)?;
        ptr::copy_nonoverlapping(code.pointer(start), copy.pointer(0), len);
        ptr::copy_nonoverlapping(bytes.as_ptr(), copy.pointer(offset - start), bytes.len());
        copy.protect(&(0..len), Access::Code)?;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        if libc::mremap(copy.pointer(0).cast(), len, len, flags, code.pointer(start))
            == libc::MAP_FAILED
        {
            return Err(last_refusal());
        }
    }
    mem::forget(copy);
    Ok(())
}
