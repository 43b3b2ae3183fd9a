//! Exits and stack walks: showing the interpreter's frames to C.
//!
//! C gets no pointer to a frame. It asks the thread, which knows what the innermost running callback may see. So nothing can
//! be read after it has gone, and an exit allocates nothing here.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::mem::MaybeUninit;

use ripcord_core::ir::{BoxRule, BrokenPromise, ObjectKind, TypeSet};
use ripcord_core::metadata::Kind;
use ripcord_core::runtime::{
    Action, Datum, Embedder, Exit, Frames, Outcome, RemovedObject, SourceFrame, SourceSlot,
};

use crate::code::{self, ripcord_reason, ripcord_type};
use crate::compile::ripcord_code;
use crate::id::{Stamp, ripcord_box_rule, ripcord_symbol};
use crate::schema::symbol_id;
use crate::status::*;
use crate::thread::{ripcord_thread, with_thread, with_thread_and_jit};

/// A value that compiled code held.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_datum {
    /// The value. A narrow integer is extended by its sign.
    pub bits: u64,
    /// Its machine type, or RIPCORD_VOID if the slot is dead.
    pub r#type: ripcord_type,
    /// Unless zero, the rule by which it is still to be boxed. A stack walk leaves that undone, and an exit does not.
    pub unboxed: ripcord_box_rule,
    /// In a stack walk, whether it stands for an object that the optimizer removed. Its bits are then no reference.
    pub is_removed: bool,
}

impl ripcord_datum {
    fn new(datum: Option<Datum>, stamp: Stamp) -> Self {
        datum.map_or_else(Self::default, |datum| Self {
            bits: datum.bits,
            r#type: datum.ty as ripcord_type,
            unboxed: datum.unboxed.map(|rule| stamp.id(rule.index())).unwrap_or_default(),
            is_removed: datum.kind == Kind::Removed,
        })
    }
}

/// An exit that compiled code is taking.
#[repr(C)]
pub struct ripcord_exit_info {
    /// The code that it leaves.
    pub code: ripcord_code,
    pub reason: ripcord_reason,
    /// Whether to run the frames. Otherwise an error is on its way to the caller.
    pub resumes: bool,
    /// How many frames there are: one, more if calls were inlined, or none if the site has no state.
    pub frame_count: usize,
    /// The site's.
    pub description: ripcord_symbol,
    pub has_name: bool,
    pub name: u32,
    /// The site's guilty value, as it was when the callback began.
    pub guilty: ripcord_datum,
    /// Whether stress forced it. Such an exit says nothing about the guess.
    pub forced: bool,
    /// Whether a fault caused it.
    pub faulted: bool,
    /// Whether the stack ran out, so that all compiled frames up to the latest ripcord_enter() are gone already.
    pub dropped: bool,
    /// Whether `box_value` or `allocate` has failed. The exit then has no frames.
    pub boxing_failed: bool,
    /// How often the site has exited, forced exits aside.
    pub count: u32,
}

/// A callback that is running. It lives in the native frame that made the call.
pub(crate) struct Scope {
    /// That lifetime is really the native frame's.
    view: View<'static>,
    outer: *const Scope,
    /// How many scopes there are, up to this one.
    pub(crate) level: usize,
}

/// What a callback can see.
#[derive(Clone, Copy)]
enum View<'a> {
    Nothing,
    Exit(&'a Exit),
    Walk(&'a Frames),
    Fields(&'a [SourceSlot]),
}

impl Scope {
    pub(crate) fn outer(&self) -> Option<&Scope> {
        // SAFETY: an outer scope's frame is further up the stack.
        unsafe { self.outer.as_ref() }
    }

    pub(crate) fn may_jump(&self) -> bool {
        matches!(self.view, View::Exit(_))
    }
}

impl ripcord_thread {
    /// Runs a callback. This has nothing to drop, so that it can be jumped over.
    fn in_scope<T>(&mut self, view: View<'_>, callback: impl FnOnce(*mut c_void) -> T) -> T {
        // SAFETY: only the lifetime changes. The scope is unlinked below, or by `ripcord_unwind` before a jump.
        let view = unsafe { core::mem::transmute::<View<'_>, View<'static>>(view) };
        let level = self.innermost().map_or(0, |scope| scope.level) + 1;
        let scope = Scope { view, outer: self.scope.get(), level };
        self.scope.set(&scope);
        let result = callback(self.user);
        self.scope.set(scope.outer);
        result
    }

    /// Runs callbacks that see no frames, and that `ripcord_unwind` refuses to jump out of.
    pub(crate) fn shielded<T>(&mut self, callbacks: impl FnOnce(*mut c_void) -> T) -> T {
        self.in_scope(View::Nothing, callbacks)
    }

    pub(crate) fn innermost(&self) -> Option<&Scope> {
        // SAFETY: a scope is unlinked before its frame goes.
        unsafe { self.scope.get().as_ref() }
    }

    fn view(&self) -> View<'_> {
        self.innermost().map_or(View::Nothing, |scope| scope.view)
    }

    fn frame(&self, number: usize) -> Option<SourceFrame<'_>> {
        match self.view() {
            View::Exit(exit) => exit.frames().nth(number),
            View::Walk(frames) => frames.iter().nth(number),
            View::Nothing | View::Fields(_) => None,
        }
    }

    fn handle(&mut self, exit: &Exit, boxing_failed: bool) -> Outcome {
        let Some(handler) = self.callbacks.exit else { return Outcome::Abandon };
        let info = ripcord_exit_info {
            code: exit.code.into(),
            reason: code::of_reason(exit.reason),
            resumes: exit.action == Action::Resume && !boxing_failed,
            frame_count: exit.frames().len(),
            description: symbol_id(self.stamp, exit.description),
            has_name: exit.name.is_some(),
            name: exit.name.unwrap_or(0),
            guilty: ripcord_datum::new(exit.guilty(), self.stamp),
            forced: exit.forced,
            faulted: exit.faulted,
            dropped: exit.dropped,
            boxing_failed,
            count: exit.count,
        };
        let mut results = [0; 2];
        let returns =
            self.in_scope(View::Exit(exit), |user| handler(user, &info, results.as_mut_ptr()));
        if returns { Outcome::Return(results) } else { Outcome::Abandon }
    }

    fn tell(&mut self, callback: Option<extern "C" fn(*mut c_void, u64)>, counted: u64) {
        callback.inspect(|callback| self.shielded(|user| callback(user, counted)));
    }
}

// SAFETY: it is `repr(C)` and starts with its thread, and the header asks of `allocate` what this trait does.
unsafe impl Embedder for ripcord_thread {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.handle(exit, false)
    }

    fn boxing_failed(&mut self, exit: &Exit) -> Outcome {
        self.handle(exit, true)
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        let (callback, rule, mut boxed) =
            (self.callbacks.box_value?, self.stamp.id(rule.index()), 0);
        self.shielded(|user| callback(user, rule, raw.bits, &mut boxed)).then_some(boxed)
    }

    fn allocate(&mut self, RemovedObject { kind, fields, .. }: RemovedObject<'_>) -> Option<u64> {
        let (callback, kind, mut object) =
            (self.callbacks.allocate?, self.stamp.id(kind.index()), 0);
        let is_made = self
            .in_scope(View::Fields(fields), |user| callback(user, kind, fields.len(), &mut object));
        is_made.then_some(object)
    }

    fn filled(&mut self, kind: ObjectKind, object: u64) {
        if let Some(filled) = self.callbacks.filled {
            let kind = self.stamp.id(kind.index());
            self.shielded(|user| filled(user, kind, object));
        }
    }

    fn retain(&mut self, counted: u64) {
        self.tell(self.callbacks.retain, counted);
    }

    fn release(&mut self, counted: u64) {
        self.tell(self.callbacks.release, counted);
    }

    fn promise_broken(&mut self, broken: &BrokenPromise) {
        let callbacks = self.callbacks;
        self.shielded(|user| callbacks.write(user, &format!("{broken}\n")));
        self.has_broken_promise = true;
    }

    fn type_of(&self, guilty: Datum) -> TypeSet {
        let guilty = ripcord_datum::new(Some(guilty), self.stamp);
        TypeSet(self.callbacks.type_of.map_or(0, |type_of| type_of(self.user, guilty)))
    }
}

/// One frame of the interpreter.
#[repr(C)]
pub struct ripcord_frame {
    /// Your number for the function.
    pub function: u32,
    /// Where the interpreter resumes. In a frame that has another within it, the call that is in progress: give that the
    /// inner frame's result, and go on after it.
    pub position: u32,
    /// How many words it has: the extras, then those of each local and each operand.
    pub word_count: usize,
}

/// In `exit` or a stack walk, gives one of the frames, counted from the outermost.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_get_frame(
    thread: *mut ripcord_thread,
    number: usize,
    frame: Option<&mut MaybeUninit<ripcord_frame>>,
) -> ripcord_status {
    with_thread(thread, |thread| {
        let (found, frame) = thread.frame(number).zip(frame).ok_or(RIPCORD_BAD_ARGUMENT)?;
        let SourceFrame { function, position, slots, .. } = found;
        Ok(_ = frame.write(ripcord_frame { function, position, word_count: slots.len() }))
    })
}

fn read(
    thread: &ripcord_thread,
    slot: Option<&SourceSlot>,
    datum: Option<&mut MaybeUninit<ripcord_datum>>,
) -> core::result::Result<(), ripcord_status> {
    let datum = datum.ok_or(RIPCORD_BAD_ARGUMENT)?;
    datum.write(ripcord_datum::new(slot.and_then(SourceSlot::get), thread.stamp));
    slot.map(drop).ok_or(RIPCORD_BAD_ARGUMENT)
}

/// Gives one word of such a frame. During an exit the collector updates traced words, so read them after allocating.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_get_word(
    thread: *mut ripcord_thread,
    frame: usize,
    word: usize,
    datum: Option<&mut MaybeUninit<ripcord_datum>>,
) -> ripcord_status {
    with_thread(thread, |thread| {
        read(thread, thread.frame(frame).and_then(|frame| frame.slots.get(word)), datum)
    })
}

/// In the `allocate` callback, gives what one of the object's fields will hold.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_get_field(
    thread: *mut ripcord_thread,
    field: usize,
    datum: Option<&mut MaybeUninit<ripcord_datum>>,
) -> ripcord_status {
    with_thread(thread, |thread| match thread.view() {
        View::Fields(fields) => read(thread, fields.get(field), datum),
        _ => read(thread, None, datum),
    })
}

/// Tells the JIT of the exit that is being handled. If a guess was wrong, it discards the unit's code and returns true: note
/// then what was wrong, so that the next translation does better.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_exited(thread: *mut ripcord_thread) -> bool {
    with_thread_and_jit(thread, |thread, jit| match thread.view() {
        View::Exit(exit) => Ok(jit.tier.try_borrow_mut()?.exited(exit).is_some()),
        _ => Err(RIPCORD_BAD_ARGUMENT.because("no exit is being handled")),
    })
}

/// Calls `visit` for each compiled function that is waiting in a call, innermost first. It can read the `frame_count` frames of
/// that call's state with ripcord_get_frame(). `depth` is the ripcord_depth() at which the function runs.
///
/// The calls must be declared with RIPCORD_MAY_INSPECT, or with RIPCORD_MAY_TRACE if you need only functions and positions.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_walk_stack(
    thread: *mut ripcord_thread,
    visit: Option<extern "C" fn(data: *mut c_void, depth: usize, frame_count: usize)>,
    data: *mut c_void,
) -> ripcord_status {
    with_thread(thread, |thread| {
        let visit = visit.ok_or(RIPCORD_BAD_ARGUMENT)?;
        // Copied first, as `visit` may use the thread.
        let calls: Vec<_> = thread
            .thread
            .compiled_frames()
            .map(|call| (call.depth(), call.source_frames()))
            .collect();
        for (depth, frames) in &calls {
            thread.in_scope(View::Walk(frames), |_| visit(data, *depth, frames.iter().len()));
        }
        Ok(())
    })
}

/// Logs every site that has exited in code that is still in memory, the most frequent first.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_log_exits(thread: *mut ripcord_thread) -> ripcord_status {
    with_thread_and_jit(thread, |thread, jit| {
        let sites = jit.tier.try_borrow()?.runtime.exit_report();
        let text: String = sites.iter().map(|site| format!("{site}\n")).collect();
        Ok(jit.config.callbacks.write(thread.user, &text))
    })
}
