//! The runtime's part of the embedder's context, and the chain of calls into compiled code.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::Cell;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::AtomicBool;

use super::presence::Presence;
use super::promises::{Deeds, LatestBreak};
use super::space::Space;
use super::stubs::{Dispatch, DroppedExit};
use super::{CodeId, Embedder, Exit, Frames, Interrupter, Runtime, Stack};
use crate::ir::limits::PINNED_REGISTERS;
use crate::metadata::ExitCache;
use crate::x64::abi;

/// Tells a thread from what else a context may start with by mistake.
const SEAL: u64 = u64::from_le_bytes(*b"ripcord!");

/// The state of one thread that runs compiled code. It is the first field of the embedder's context.
#[repr(C)]
pub struct Thread {
    /// At the innermost activation's latest native safepoint, or zero before its first.
    pub(super) last_stack_pointer: usize,
    stress_countdown: u64,
    pub(super) stack: Stack,
    /// The flag of `interrupter`.
    interrupt_flag: *const AtomicBool,
    /// On the board of `space`.
    latest_break: *const LatestBreak,
    pub(super) deeds: Deeds,
    /// Always `SEAL`.
    seal: u64,
    interrupter: Interrupter,
    /// The innermost, or null.
    pub(super) activation: *const Activation,
    stress_period: u64,
    pub(super) pinned: [u64; PINNED_REGISTERS - 1],
    pub(super) space: Arc<Space>,
    pub(super) presence: Presence,
    /// The memory of the latest exit, for the next.
    pub(super) spare_frames: Option<Box<Frames>>,
    pub(super) latest_exit: Option<Box<ExitCache<CodeId>>>,
    /// The frames of the generators that are being thawed.
    pub(super) thawing: Vec<Rc<Frames>>,
    /// What is left of an exit whose frames are being dropped.
    pub(super) dropped: DroppedExit,
    /// Whether a fault led to the exit being taken.
    pub(super) has_faulted: bool,
    pub(super) catches_faults: bool,
}

const _: () = {
    assert!(offset_of!(Thread, last_stack_pointer) == abi::LAST_STACK_POINTER as usize);
    assert!(offset_of!(Thread, stress_countdown) == abi::STRESS_COUNTDOWN as usize);
    assert!(offset_of!(Thread, stack.limit) == abi::STACK_LIMIT as usize);
    assert!(offset_of!(Thread, interrupt_flag) == abi::INTERRUPT_FLAG as usize);
    assert!(offset_of!(Thread, latest_break) == abi::LATEST_BREAK as usize);
    assert!(offset_of!(Thread, deeds) == abi::DEEDS as usize);
};

/// One call of `enter` that has not returned. It lives in that call's frame.
#[repr(C)]
pub(super) struct Activation {
    /// The frame pointer of the entering stub, which writes it.
    pub(super) stub_frame: Cell<usize>,
    pub(super) dispatch: Dispatch,
    /// Compiled code never writes these, so they hold for all its frames. The first is the context.
    pub(super) pinned: [u64; PINNED_REGISTERS],
    pub(super) outer: *const Activation,
    /// The `last_stack_pointer` of `outer`.
    pub(super) outer_stack_pointer: usize,
    pub(super) depth: usize,
    /// The exit that its innermost frame is taking, and that frame's pointer.
    pub(super) exit: Cell<Option<(ptr::NonNull<Exit>, usize)>>,
}

impl Thread {
    /// A thread that can run the code of `runtime`, on the stack of the caller.
    pub fn new(runtime: &mut Runtime) -> Self {
        let flag = Arc::default();
        Self {
            interrupt_flag: Arc::as_ptr(&flag),
            interrupter: Interrupter(flag),
            latest_break: &raw const runtime.space.board.latest_break,
            deeds: Deeds::default(),
            seal: SEAL,
            last_stack_pointer: 0,
            stress_countdown: u64::MAX,
            stack: runtime.space.host.stack(),
            activation: ptr::null(),
            stress_period: 0,
            pinned: [0; PINNED_REGISTERS - 1],
            space: Arc::clone(&runtime.space),
            presence: runtime.limbo.watchlist.admit(&runtime.space.board),
            spare_frames: None,
            latest_exit: None,
            thawing: Vec::new(),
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
    pub fn set_stack(&mut self, stack: Stack) {
        self.stack = stack;
    }

    /// Sets what pinned registers 1 and 2 hold, from the next [`enter`](super::enter) on.
    pub fn set_pinned(&mut self, values: [u64; PINNED_REGISTERS - 1]) {
        self.pinned = values;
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

    /// How many calls of [`enter`](super::enter) have not returned.
    pub fn depth(&self) -> usize {
        self.innermost().map_or(0, |activation| activation.depth)
    }

    #[inline]
    pub(super) fn innermost(&self) -> Option<&Activation> {
        // SAFETY: `enter` unlinks its activation before it returns, and has the promise that the thread
        // stays in place until then.
        unsafe { self.activation.as_ref() }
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
