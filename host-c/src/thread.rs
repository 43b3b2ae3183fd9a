//! Threads: core's context, with a pointer of the embedder's.

use alloc::boxed::Box;
use core::cell::Cell;
use core::ffi::c_void;
use core::marker::PhantomPinned;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use ripcord_core::runtime::{Interrupter, Stack, Thread};
use ripcord_core::tier::{Context, Tier};

use crate::callbacks::ripcord_callbacks;
use crate::exit::Scope;
use crate::handle::{self, Kind, Object};
use crate::id::Stamp;
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::required;
use crate::status::*;

/// The state of one thread or fiber that runs compiled code.
///
/// cbindgen:no-export
#[repr(C)]
pub struct ripcord_thread {
    pub(crate) thread: Thread,
    pub(crate) user: *mut c_void,
    /// It outlives its threads.
    jit: NonNull<ripcord_jit>,
    /// Copies of the JIT's, which running code must not touch.
    pub(crate) callbacks: ripcord_callbacks,
    pub(crate) stamp: Stamp,
    interrupter: Interrupter,
    /// The innermost callback that is running, or null.
    pub(crate) scope: Cell<*const Scope>,
    /// Whether the runtime has `thread` while a callback runs, as when it visits roots.
    pub(crate) is_lent: bool,
    pub(crate) has_broken_promise: bool,
    /// Core holds a `&mut` to this while it calls C, which comes back by the handle. This keeps that from being taken as unique.
    _aliased: PhantomPinned,
}

impl Object for ripcord_thread {
    const KIND: Kind = Kind::Thread;
    const UNKNOWN: &str = "the thread is null, or has been freed";
}

impl Context for ripcord_thread {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T {
        // SAFETY: the JIT outlives its threads. Those who get here have checked that the tier is free.
        work(&mut unsafe { self.jit.as_ref() }.tier.borrow_mut(), &self.thread)
    }
}

/// Runs the body of a C function that needs no JIT. It allocates nothing, and `work` may be jumped over.
#[inline]
pub(crate) fn with_thread<T: Reply>(
    thread: *mut ripcord_thread,
    work: impl FnOnce(&mut ripcord_thread) -> core::result::Result<T, ripcord_status>,
) -> T::C {
    let outcome = handle::find(thread).map_err(|error| error.status).and_then(|thread| {
        let thread = thread.as_ptr();
        // SAFETY: the handle is open, and only one native thread uses it at a time. Outer calls may have references too: those
        // to the whole are not unique, and one to `thread` spans a callback only if it is lent.
        unsafe { if (*thread).is_lent { Err(RIPCORD_BUSY) } else { work(&mut *thread) } }
    });
    outcome.map_or_else(T::failure, T::success)
}

/// Runs the body of a C function that needs the thread's JIT too.
#[inline]
pub(crate) fn with_thread_and_jit<T: Reply>(
    thread: *mut ripcord_thread,
    work: impl FnOnce(&mut ripcord_thread, &ripcord_jit) -> Result<T>,
) -> T::C {
    let mut reply = None;
    let status = with_thread(thread, |thread| {
        // SAFETY: the JIT outlives its threads, and no other native thread uses it.
        let jit = unsafe { thread.jit.as_ref() };
        reply = Some(jit.serve(|jit| work(thread, jit)));
        Ok(())
    });
    reply.unwrap_or_else(|| T::failure(status))
}

/// Makes a thread, on the caller's stack. Callbacks get `user`, and compiled code can have it from ripcord_user().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_new_thread(
    jit: *mut ripcord_jit,
    user: *mut c_void,
    thread: Option<&mut MaybeUninit<*mut ripcord_thread>>,
) -> ripcord_status {
    let result = thread.map(|result| result.write(ptr::null_mut()));
    with_jit(jit, |jit| {
        let (result, mut threads) = (required(result)?, jit.threads.try_borrow_mut()?);
        let mut thread = Thread::new(&mut jit.tier.try_borrow_mut()?.runtime);
        thread.set_stress_period(jit.config.stress_period);
        *result = handle::adopt(Box::new(ripcord_thread {
            interrupter: thread.interrupter(),
            thread,
            user,
            jit: jit.into(),
            callbacks: jit.config.callbacks,
            stamp: jit.stamp,
            scope: Cell::new(ptr::null()),
            is_lent: false,
            has_broken_promise: false,
            _aliased: PhantomPinned,
        }))?;
        threads.push(handle::find(*result)?);
        Ok(())
    })
}

/// Frees a thread that is not in compiled code.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_free_thread(thread: *mut ripcord_thread) -> ripcord_status {
    let status = with_thread_and_jit(thread, |thread, jit| {
        jit.check_outermost()?;
        if thread.thread.depth() > 0 || !thread.scope.get().is_null() {
            return Err(RIPCORD_BUSY.because("the thread is running"));
        }
        jit.threads.try_borrow_mut()?.retain(|other| !ptr::eq(other.as_ptr(), thread));
        Ok(())
    });
    if status == RIPCORD_OK {
        // SAFETY: the handle is from `adopt`, and neither a call nor the JIT refers to the thread.
        unsafe { handle::free(thread) };
    }
    status
}

/// The user pointer of the thread whose context this is. A fallback's helper gets the context as its first argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_context_user(context: *const c_void) -> *mut c_void {
    let thread = context.cast::<ripcord_thread>();
    // SAFETY: C's promise that this is what compiled code passed.
    if thread.is_null() { ptr::null_mut() } else { unsafe { (*thread).user } }
}

/// Says which stack the thread runs on, by its lowest address. On Linux the stack that made the thread is known already.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_stack(
    thread: *mut ripcord_thread,
    lowest: *const c_void,
    bytes: usize,
) -> ripcord_status {
    with_thread(thread, |thread| {
        let end = lowest.addr().checked_add(bytes).ok_or(RIPCORD_BAD_ARGUMENT)?;
        thread.thread.set_stack(Stack::new(lowest.addr()..end));
        Ok(())
    })
}

/// Whether the stack has grown so far that ripcord_check_stack() would exit. An interpreter that recurses should ask too.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_stack_is_low(thread: *mut ripcord_thread) -> bool {
    let here = (&raw const thread).addr();
    with_thread(thread, |thread| Ok(here < thread.thread.stack().limit()))
}

/// How many calls of ripcord_enter() on this thread have not returned.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_depth(thread: *mut ripcord_thread) -> usize {
    with_thread(thread, |thread| Ok(thread.thread.depth()))
}

/// Sets what pinned registers 1 and 2 hold, from the next ripcord_enter() on.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_pinned(
    thread: *mut ripcord_thread,
    first: u64,
    second: u64,
) -> ripcord_status {
    with_thread(thread, |thread| {
        thread.thread.set_pinned([first, second]);
        Ok(())
    })
}

/// Makes the thread's next ripcord_poll() exit. Any thread or signal handler may call this, until the thread is freed.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_interrupt(thread: *mut ripcord_thread) -> ripcord_status {
    // SAFETY: the handle is open. This refers to one field alone, which is never written.
    ripcord_status::of(handle::find(thread).map(|thread| unsafe {
        (*thread.as_ptr()).interrupter.interrupt();
    }))
}

/// Whether an interrupt was waiting, which it no longer is. This is the interpreter's own poll.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_take_interrupt(thread: *mut ripcord_thread) -> bool {
    with_thread(thread, |thread| Ok(thread.thread.take_interrupt()))
}
