//! Entering compiled code, jumping out of it, and giving its references to the collector.

use alloc::vec::Vec;
use core::ffi::c_void;
use core::mem;

use ripcord_core::runtime::{self, Mark};

use crate::compile::ripcord_code;
use crate::exit::Scope;
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::{array, required};
use crate::status::*;
use crate::thread::{ripcord_thread, with_thread, with_thread_and_jit};

/// Runs compiled code. Arguments and results are bits, those of a float too. `results` has room for two, or is null.
///
/// Helpers and the `exit` callback may call this again. Ripcord is no sandbox: the code does what its IR says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_enter(
    thread: *mut ripcord_thread,
    code: ripcord_code,
    arguments: *const u64,
    count: usize,
    results: *mut u64,
) -> ripcord_status {
    with_thread(thread, |thread| {
        let code = code.installed().map_err(|error| error.status)?;
        // SAFETY: C's promise about pointers. They are copied before any code runs.
        let arguments = unsafe { array(arguments, count) }.map_err(|error| error.status)?;
        // SAFETY: the thread is boxed, and cannot be freed while it runs. C vouches for its IR and its declarations.
        let outcome = unsafe { runtime::enter(thread, code, arguments) };
        let words = outcome.map_err(|error| match mem::take(&mut thread.has_broken_promise) {
            true => RIPCORD_PROMISE_BROKEN,
            false => error.into(),
        })?;
        if !results.is_null() {
            // SAFETY: C's promise that there is room for two.
            unsafe { results.cast::<[u64; 2]>().write(words) };
        }
        Ok(())
    })
}

/// Sets memory aside, so that entering this code and taking its exits neither allocates nor waits, as in an interrupt handler.
/// Call it for each function that the thread may reach, while the thread is outside compiled code. A stack walk still allocates.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_prepare(
    thread: *mut ripcord_thread,
    code: ripcord_code,
) -> ripcord_status {
    with_thread_and_jit(thread, |thread, jit| {
        Ok(jit.tier.try_borrow()?.runtime.prepare(&mut thread.thread, code.installed()?)?)
    })
}

/// How deep a thread was in compiled code at some moment. Its fields are private.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_mark {
    pub thread: usize,
    pub depth: usize,
    pub scopes: usize,
    pub runtime: [usize; 2],
}

impl OrZero for ripcord_mark {}

/// How deep the thread is now. Take a mark beside each setjmp.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_take_mark(thread: *mut ripcord_thread) -> ripcord_mark {
    let handle = thread.addr();
    with_thread(thread, |thread| {
        Ok(ripcord_mark {
            thread: handle,
            depth: thread.thread.depth(),
            scopes: thread.innermost().map_or(0, |scope| scope.level),
            // SAFETY: a mark is two numbers, laid out as in C.
            runtime: unsafe { mem::transmute::<Mark, [usize; 2]>(thread.thread.mark()) },
        })
    })
}

/// Ends every call into compiled code that has begun since the mark. Call it just before the longjmp, and then do not return
/// to that code. Every call that the dropped frames wait in must be declared with RIPCORD_MAY_JUMP.
///
/// It fails with RIPCORD_BUSY if the jump would leave a compile, a stack walk, or a callback that rebuilds or releases a value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_unwind(
    thread: *mut ripcord_thread,
    mark: ripcord_mark,
) -> ripcord_status {
    let handle = thread.addr();
    with_thread(thread, |thread| {
        let level = thread.innermost().map_or(0, |scope| scope.level);
        if mark.thread != handle || mark.depth > thread.thread.depth() || mark.scopes > level {
            return Err(RIPCORD_BAD_HANDLE);
        }
        let mut scopes = core::iter::successors(thread.innermost(), |scope| scope.outer());
        if !scopes.by_ref().take(level - mark.scopes).all(Scope::may_jump) {
            return Err(RIPCORD_BUSY);
        }
        thread.scope.set(scopes.next().map_or(core::ptr::null(), |scope| scope));
        // SAFETY: any two numbers are a mark, and these are of this thread. C promises the rest.
        unsafe { runtime::unwind(thread, mem::transmute::<[usize; 2], Mark>(mark.runtime)) };
        Ok(())
    })
}

/// Gives the collector every RIPCORD_TRACED word that compiled code holds, in all the JIT's threads. It may change them, and a
/// word may be null or an immediate.
///
/// Each thread must be outside compiled code, in `exit`, or stopped in calls that are declared with RIPCORD_MAY_COLLECT.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_visit_roots(
    jit: *mut ripcord_jit,
    visit: Option<extern "C" fn(data: *mut c_void, root: &mut u64)>,
    data: *mut c_void,
) -> ripcord_status {
    with_jit(jit, |jit| {
        let (visit, mut tier, threads) =
            (required(visit)?, jit.tier.try_borrow_mut()?, jit.threads.try_borrow()?);
        let threads: Vec<_> = threads.iter().map(|thread| thread.as_ptr()).collect();
        // SAFETY: the threads in the list are alive, and stopped. While they are lent, `with_thread` makes no reference to them.
        unsafe {
            threads.iter().for_each(|&thread| (*thread).is_lent = true);
            let lent = threads.iter().map(|&thread| &mut (*thread).thread);
            tier.runtime.visit_roots(lent, |root| visit(data, root));
            threads.iter().for_each(|&thread| (*thread).is_lent = false);
        }
        Ok(())
    })
}
