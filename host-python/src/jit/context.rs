//! What compiled code runs with. Each entry takes a context from a pool, so threads and greenlets need no care.

use std::ptr::null_mut;
use std::rc::Rc;

use hashbrown::HashSet;
use ripcord_core::runtime::{CodeId, Hold, Stack, Thread};
use ripcord_core::tier::{self, Job, JobError, Tier};

use super::{Next, backend, settings};
use crate::cpython::{Frame, Global, Object, ThreadState};
use crate::{frames, sinks};

/// What is left for an exit's handler below the limit for compiled code.
pub(super) const RESERVE: usize = 128 << 10;
/// The code that has been given up is looked for on the stacks at every so many installs.
const INSTALLS_PER_SEARCH: u32 = 16;

#[repr(C)]
pub(crate) struct Context {
    pub(super) runtime_thread: Thread,
    pub(crate) thread: *mut ThreadState,
    /// Not zero if compiled code must exit after the call that it is in, as when one of its frames has been given a frame object.
    pub(crate) alarm: usize,
    /// Whether the alarm is for all of its compiled frames.
    pub(super) is_evacuated: bool,
    /// The frame that it was entered with. Null while it is idle.
    pub(super) entry_frame: *mut Frame,
    /// How that frame is to go on, if compiled code has not finished it.
    pub(super) rest: Option<Next>,
    /// CPython never gives two threads the same id.
    thread_id: u64,
    /// If it was waiting in a greenlet when the stacks were searched, all the code that it may be in.
    detention: Option<Rc<Vec<Hold>>>,
}

struct Pool {
    all: Vec<*mut Context>,
    idle: Vec<*mut Context>,
    installs: u32,
}

static POOL: Global<Pool> = Global::new(Pool { all: Vec::new(), idle: Vec::new(), installs: 0 });

#[cold]
unsafe fn make() -> *mut Context {
    let mut runtime_thread =
        Thread::new(&mut backend::existing().expect("there is code to enter").tier.runtime);
    runtime_thread.set_stress_period(settings().stress_period.into());
    let context = Context {
        runtime_thread,
        thread: null_mut(),
        alarm: 0,
        is_evacuated: false,
        entry_frame: null_mut(),
        rest: None,
        thread_id: 0,
        detention: None,
    };
    let context = Box::into_raw(Box::new(context));
    POOL.get().all.push(context);
    context
}

/// Runs the code in a cell on the thread's innermost frame, and gives its result, or else says how the frame goes on.
#[inline(always)]
pub(super) unsafe fn enter(
    thread: *mut ThreadState,
    cell: u64,
    stack_limit: usize,
) -> Result<Object, Next> {
    let (context, frame) = (POOL.get().idle.pop().unwrap_or_else(|| make()), (*thread).frame);
    (*context).runtime_thread.set_stack(Stack::with_reserve(stack_limit - RESERVE, RESERVE));
    ((*context).thread, (*context).thread_id, (*context).entry_frame) =
        (thread, (*thread).id, frame);
    ((*context).alarm, (*context).is_evacuated) = (0, false);
    let result = (backend::existing().unwrap_unchecked().gate)(context, frame, cell);
    (*context).entry_frame = null_mut();
    if (*context).rest.is_some() || (*context).detention.is_some() {
        return conclude(context, result);
    }
    POOL.get().idle.push(context);
    Ok(result)
}

#[inline(never)]
unsafe fn conclude(context: *mut Context, result: Object) -> Result<Object, Next> {
    let next = (*context).rest.take();
    if (*context).detention.is_some() {
        drop(Box::from_raw(context));
    } else {
        POOL.get().idle.push(context)
    }
    next.map_or(Ok(result), Err)
}

static ALARMS: Global<u64> = Global::new(0);

/// How often [`alarm_all`] has been called. While that stays the same, no tool has started.
#[inline]
pub(crate) unsafe fn alarms() -> u64 {
    *ALARMS.get()
}

/// Has every compiled frame exit when its call returns.
pub(super) unsafe fn alarm_all() {
    *ALARMS.get() += 1;
    // A tool may now be watching the consumer's loop.
    sinks::OFFER.get().key = 0;
    for &context in &POOL.get().all {
        ((*context).alarm, (*context).is_evacuated) = (1, true);
    }
}

/// Has the compiled frame whose call is returning exit, as if something had disturbed it.
pub(super) unsafe fn alarm_innermost(thread: *mut ThreadState) {
    let (frame, active) = ((*thread).frame, POOL.get().all.iter());
    active
        .filter(|&&context| (*context).entry_frame == frame)
        .for_each(|&context| (*context).alarm = 1);
}

impl tier::Context for Context {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T {
        // SAFETY: a context is used only under the GIL, and exists only once the backend does.
        work(unsafe { &mut backend::existing().unwrap_unchecked().tier }, &self.runtime_thread)
    }
}

pub(super) unsafe fn install(job: Job) -> Result<CodeId, JobError> {
    POOL.get().installs += 1;
    if POOL.get().installs.is_multiple_of(INSTALLS_PER_SEARCH) {
        reclaim();
    }
    let context = POOL.get().idle.pop().unwrap_or_else(|| make());
    let outcome = job.install(&mut *context);
    POOL.get().idle.push(context);
    outcome
}

/// Frees the discarded code that no frame is running.
///
/// A waiting greenlet's stack is elsewhere and cannot be searched, so its frames are made to exit when it wakes. A thread
/// that has ended, or has not come through a `fork`, never leaves its contexts.
unsafe fn reclaim() {
    let (pool, runtime) =
        (POOL.get(), &mut backend::existing().expect("there has been a compile").tier.runtime);
    let threads: HashSet<_> = frames::threads().map(|thread| (*thread).id).collect();
    let frames: HashSet<_> = frames::threads()
        .flat_map(|thread| frames::of(thread).map(move |frame| ((*thread).id, frame)))
        .collect();
    let is_absent = |&mut context: &mut *mut Context| {
        !(*context).entry_frame.is_null()
            && !frames.contains(&((*context).thread_id, (*context).entry_frame))
    };
    let absent: Vec<_> = pool.all.extract_if(.., is_absent).collect();
    if !absent.is_empty() {
        let holds =
            Rc::new(runtime.detain(
                &absent.iter().map(|&context| &(*context).runtime_thread).collect::<Vec<_>>(),
            ));
        for context in absent.into_iter().filter(|&context| threads.contains(&(*context).thread_id))
        {
            ((*context).alarm, (*context).is_evacuated, (*context).detention) =
                (1, true, Some(holds.clone()));
        }
    }
    runtime.reclaim(pool.all.iter().map(|&context| &(*context).runtime_thread));
}
