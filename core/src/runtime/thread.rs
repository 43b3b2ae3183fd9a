//! The runtime's part of the embedder's context, and the chain of calls into compiled code.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::{Cell, UnsafeCell};
use core::mem::{MaybeUninit, offset_of};
use core::ptr;
use core::sync::atomic::AtomicBool;

use super::epoch::{Participant, ThreadEpoch};
use super::promises::{EventCounts, LatestBreak};
use super::space::Space;
use super::stubs::{Dispatch, DroppedExit};
use super::{CodeId, Embedder, EnterError, Exit, Frames, Interrupter, Runtime, Stack, deopt};
use crate::ir::limits::{PINNED_REGISTERS, RESULTS};
use crate::metadata::ExitCache;
use crate::x64::abi;

/// Tells a thread from what else a context may start with by mistake.
const SEAL: u64 = u64::from_le_bytes(*b"ripcord!");

/// The state of one thread that runs compiled code. It is the first field of the embedder's context.
#[repr(C)]
pub struct Thread {
    /// The stack pointer at the innermost activation's latest native safepoint, or zero before its first.
    pub(super) last_stack_pointer: usize,
    stress_countdown: u64,
    pub(super) stack: Stack,
    /// The flag of `interrupter`.
    interrupt_flag: *const AtomicBool,
    /// In the shared state of `space`.
    latest_break: *const LatestBreak,
    pub(super) events: EventCounts,
    /// Always `SEAL`.
    seal: u64,
    interrupter: Interrupter,
    /// The innermost, or null.
    pub(super) activation: *const Activation,
    stress_period: u64,
    pub(super) pinned: [u64; PINNED_REGISTERS - 1],
    pub(super) space: Arc<Space>,
    pub(super) participant: Participant,
    /// The addresses inside `space` and `participant`, for assembly, which does not know an `Arc`'s layout.
    pub(super) space_address: *const Space,
    pub(super) thread_epoch: *const ThreadEpoch,
    /// The activation for an entry pointer's stub to use if it has no outer one, or null if that must be prepared again.
    pub(super) ready_activation: *mut Activation,
    pub(super) cold: Box<ColdState>,
    /// The memory of the latest exit, for the next.
    pub(super) spare_frames: Option<Box<Frames>>,
    pub(super) latest_exit: Option<Box<ExitCache<CodeId>>>,
    /// What is left of an exit whose frames are being dropped.
    pub(super) dropped: DroppedExit,
    /// Whether a fault led to the exit being taken.
    pub(super) has_faulted: bool,
    pub(super) catches_faults: bool,
}

/// What a thread seldom needs. Keeping it apart leaves the embedder's own fields near the start of the context.
#[derive(Default)]
pub(super) struct ColdState {
    /// The frames that are being rebuilt outside an exit: those of thawed generators, and of deoptimized callers.
    pub(super) materializing: Vec<Rc<Frames>>,
    /// The arguments that the latest `enter` has had copied onto the stack.
    pub(super) stack_arguments: Vec<u64>,
    /// The outcome of a call that is ending with [`Status::Decided`](super::stubs::Status::Decided).
    pub(super) outcome: Option<Result<[u64; RESULTS], EnterError>>,
    /// The memory of `ready_activation`.
    outermost: Option<Rc<UnsafeCell<MaybeUninit<Activation>>>>,
}

const _: () = {
    assert!(offset_of!(Thread, last_stack_pointer) == abi::LAST_STACK_POINTER as usize);
    assert!(offset_of!(Thread, stress_countdown) == abi::STRESS_COUNTDOWN as usize);
    assert!(offset_of!(Thread, stack.limit) == abi::STACK_LIMIT as usize);
    assert!(offset_of!(Thread, interrupt_flag) == abi::INTERRUPT_FLAG as usize);
    assert!(offset_of!(Thread, latest_break) == abi::LATEST_BREAK as usize);
    assert!(offset_of!(Thread, events) == abi::EVENT_COUNTS as usize);
};

/// One call into compiled code that has not returned. It lives in the frame of `enter` or of an entry pointer's stub,
/// unless it is the thread's `ready_activation`.
#[repr(C)]
pub(super) struct Activation {
    /// The frame pointer of the entering stub, which writes it.
    pub(super) stub_frame: Cell<usize>,
    pub(super) invoker: *const Invoker,
    /// Compiled code never writes these, so they hold for all its frames. The context is not among them.
    pub(super) pinned: [u64; PINNED_REGISTERS - 1],
    pub(super) outer: *const Activation,
    /// The `last_stack_pointer` of `outer`.
    pub(super) outer_stack_pointer: usize,
    pub(super) depth: usize,
    /// The exit that its innermost frame is taking.
    pub(super) exit: Cell<Option<ptr::NonNull<Exit>>>,
}

impl Activation {
    /// What the pinned registers hold in its frames.
    #[inline]
    pub(super) fn pinned_words(&self, thread: *const Thread) -> [u64; PINNED_REGISTERS] {
        [thread.expose_provenance() as u64, self.pinned[0], self.pinned[1]]
    }
}

/// What made an activation: `enter` or an entry pointer. It tells the exit routine which type the context has.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Invoker {
    pub(super) dispatch: Dispatch,
    /// Whether this is the start of a [`PointerRecord`](super::entry_pointers::PointerRecord).
    pub(super) is_pointer: bool,
}

impl Invoker {
    /// The invoker of `enter`, for one type of context.
    pub(super) fn of<E: Embedder>() -> &'static Self {
        const { &Self { dispatch: deopt::dispatch::<E>, is_pointer: false } }
    }
}

impl Thread {
    /// A thread that can run the code of `runtime`, on the stack of the caller.
    pub fn new(runtime: &mut Runtime) -> Self {
        let (flag, participant) = (Arc::default(), runtime.retired.watchlist.admit(&runtime.space));
        Self {
            interrupt_flag: Arc::as_ptr(&flag),
            interrupter: Interrupter(flag),
            latest_break: &raw const runtime.space.shared.latest_break,
            events: EventCounts::default(),
            seal: SEAL,
            last_stack_pointer: 0,
            stress_countdown: u64::MAX,
            stack: runtime.space.host.stack(),
            activation: ptr::null(),
            stress_period: 0,
            pinned: [0; PINNED_REGISTERS - 1],
            space: Arc::clone(&runtime.space),
            space_address: Arc::as_ptr(&runtime.space),
            thread_epoch: participant.thread_epoch(),
            participant,
            ready_activation: ptr::null_mut(),
            cold: Box::default(),
            spare_frames: None,
            latest_exit: None,
            dropped: DroppedExit::default(),
            has_faulted: false,
            catches_faults: false,
        }
    }

    pub(super) fn of<E: Embedder>(context: &mut E) -> &mut Thread {
        const { assert!(size_of::<E>() >= size_of::<Thread>(), "the context must hold a `Thread`") };
        let thread = ptr::from_mut(context).cast::<Thread>();
        // SAFETY: an embedder starts with its thread.
        unsafe {
            assert!(
                (*thread).seal == SEAL,
                "the context must be `repr(C)` and start with its `Thread`"
            );
            &mut *thread
        }
    }

    /// What the pinned registers hold if code is entered now.
    #[inline]
    pub(super) fn pinned_words(&self) -> [u64; PINNED_REGISTERS] {
        [ptr::from_ref(self).addr() as u64, self.pinned[0], self.pinned[1]]
    }

    /// The stack that compiled code runs on.
    pub fn stack(&self) -> Stack {
        self.stack
    }

    /// Changes the stack's limit or reserve, or tells of a switch to another stack. It holds at once.
    #[inline]
    pub fn set_stack(&mut self, stack: Stack) {
        self.stack = stack;
    }

    /// Sets what pinned registers 1 and 2 hold, from the next [`enter`](super::enter) on.
    pub fn set_pinned(&mut self, values: [u64; PINNED_REGISTERS - 1]) {
        if self.pinned != values {
            (self.pinned, self.ready_activation) = (values, ptr::null_mut());
        }
    }

    /// Forces an exit at every `period`th speculative guard, counted from now, in code compiled with
    /// [`Options::stress`](crate::Options::stress). Zero forces none. Checked operations and patch points count as guards.
    pub fn set_stress_period(&mut self, period: u64) {
        self.stress_period = period;
        self.stress_countdown = if period == 0 { u64::MAX } else { period };
    }

    /// A handle with which anyone can make this thread's next poll exit.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Makes this thread answer to a handle that was made before it, in place of its own.
    pub fn set_interrupter(&mut self, interrupter: Interrupter) {
        self.interrupt_flag = Arc::as_ptr(&interrupter.0);
        self.interrupter = interrupter;
    }

    /// Whether a request was waiting, which it no longer is. This is an interpreter's own poll.
    #[inline]
    pub fn take_interrupt(&self) -> bool {
        self.interrupter.take()
    }

    /// How many calls of [`enter`](super::enter) and of entry pointers have not returned.
    #[inline]
    pub fn depth(&self) -> usize {
        self.innermost().map_or(0, |activation| activation.depth)
    }

    #[inline]
    pub(super) fn innermost(&self) -> Option<&Activation> {
        // SAFETY: an activation is unlinked before its frame goes, and the thread stays in place until then.
        unsafe { self.activation.as_ref() }
    }

    /// Keeps all code that the thread can get at from being freed, unless an outer activation does.
    #[inline]
    pub(super) fn arrive(&self) {
        if self.activation.is_null() {
            self.participant.arrive(&self.space.shared);
        }
    }

    /// Undoes [`arrive`](Self::arrive), unless an activation is left.
    #[inline]
    pub(super) fn leave(&self) {
        if self.activation.is_null() {
            self.participant.leave(&self.space.shared);
        }
    }

    /// Checks that code can be run from this place on the stack.
    #[inline]
    pub(super) fn prepare_to_run(&mut self, stack_pointer: usize) -> Result<(), EnterError> {
        if self.stack.is_exhausted_at(stack_pointer) {
            return Err(EnterError::StackOverflow);
        }
        self.prepare_for_faults().map_err(EnterError::CannotCatchFaults)
    }

    /// What a call from here would have, before the stub has noted its frame.
    #[inline]
    pub(super) fn next_activation(&self, invoker: *const Invoker) -> Activation {
        Activation {
            stub_frame: Cell::new(0),
            invoker,
            pinned: self.pinned,
            outer: self.activation,
            outer_stack_pointer: self.last_stack_pointer,
            depth: self.depth() + 1,
            exit: Cell::new(None),
        }
    }

    /// Writes once what would be the same in each outermost call of an entry pointer, whose time goes mostly on stores.
    ///
    /// # Safety
    ///
    /// The activation that was prepared before must not be in use.
    pub(super) unsafe fn prepare_outermost(&mut self) {
        let (outer, next) = (ptr::null(), self.next_activation(ptr::null()));
        self.ready_activation = self.outermost_memory();
        // SAFETY: the thread owns the memory, and nothing refers to it.
        unsafe {
            self.ready_activation.write(Activation {
                outer,
                outer_stack_pointer: 0,
                depth: 1,
                ..next
            })
        };
    }

    fn outermost_memory(&mut self) -> *mut Activation {
        self.cold
            .outermost
            .get_or_insert_with(|| Rc::new(MaybeUninit::uninit().into()))
            .get()
            .cast()
    }

    /// Allocates all that a call with so many arguments needs.
    pub(super) fn reserve_for_entering(&mut self, arguments: usize) {
        self.outermost_memory();
        self.cold.stack_arguments.clear();
        self.cold.stack_arguments.reserve(arguments.next_multiple_of(2));
    }

    /// Forgets the innermost activation, which is given.
    #[inline]
    pub(super) fn unlink(&mut self, activation: &Activation) {
        self.activation = activation.outer;
        self.last_stack_pointer = activation.outer_stack_pointer;
    }

    /// Whether stress forced the exit being taken. If so, the next period starts.
    pub(super) fn take_forced_exit(&mut self) -> bool {
        let is_forced = self.stress_countdown == 0;
        if is_forced {
            self.set_stress_period(self.stress_period);
        }
        is_forced
    }
}
