//! C's `longjmp` out of helpers and handlers.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::LazyLock;

use libc::c_void;
use ripcord_core::ir::Type::{Counted, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Builder, Callee, Declaration, Effects, May, Reason, Signature, Site, Target, Type,
    Value,
};
use ripcord_core::runtime::{CodeId, Mark, thaw, unwind};

use crate::machine::{Machine, Unary, describe, plain, state};
use crate::memory::LIVE_BYTES;
use crate::native::Library;
use crate::recursion::{ENDLESS, implicit_check, recursive};

const SOURCE: &str = "#include <setjmp.h>
bool protect(void (*body)(void *, jmp_buf *), void *data) {
    jmp_buf buffer;
    if (setjmp(buffer)) return true;
    body(data, &buffer);
    return false;
}
void jump(jmp_buf *buffer) { longjmp(*buffer, 1); }";

type Body<'a> = (&'a mut Machine, &'a dyn Fn(&mut Machine));
type Protect = extern "C" fn(extern "C" fn(&mut Body<'_>, *mut c_void), &mut Body<'_>) -> bool;
type Jump = extern "C" fn(*mut c_void) -> !;

static C: LazyLock<(Protect, Jump)> = LazyLock::new(|| {
    let library = Library::of_c("jumps", SOURCE);
    let [protect, jump] = ["protect", "jump"].map(|name| library.address(name));
    // SAFETY: those are their types.
    unsafe { std::mem::transmute([protect, jump]) }
});

thread_local! {
    /// Where a jump can land, innermost last.
    static LANDINGS: RefCell<Vec<(*mut c_void, Mark)>> = const { RefCell::new(Vec::new()) };
}

/// Says whether the work ended by a jump.
fn catch(machine: &mut Machine, work: impl Fn(&mut Machine)) -> bool {
    extern "C" fn run((machine, work): &mut Body<'_>, buffer: *mut c_void) {
        LANDINGS.with_borrow_mut(|landings| landings.push((buffer, machine.thread.mark())));
        work(machine);
    }
    let has_jumped = C.0(run, &mut (machine, &work));
    LANDINGS.with_borrow_mut(Vec::pop);
    has_jumped
}

extern "C" fn throw(machine: &mut Machine) {
    let (buffer, mark) = LANDINGS.with_borrow(|landings| landings[landings.len() - 1]);
    // SAFETY: that `catch` is still running, the calls are declared to jump, and the jump follows.
    unsafe { unwind(machine, mark) };
    longjmp(buffer)
}

fn longjmp(buffer: *mut c_void) -> ! {
    C.1(buffer)
}

/// Gives a new reference to the number, as far as compiled code knows.
extern "C" fn own(number: u64) -> u64 {
    number
}

#[derive(Clone, Copy)]
pub(crate) struct Helpers {
    own: Callee,
    keep: Callee,
    throw: Callee,
}

impl Helpers {
    pub(crate) fn new(machine: &mut Machine) -> Self {
        let mut declare = |signature, address: *const (), may| {
            let declaration = Declaration::new("helper", signature, Target::Native(address as u64));
            let stolen = if declaration.signature.parameters == [Counted] { &[0][..] } else { &[] };
            let effects = Effects { may, ..Effects::PURE };
            machine.schema.declare(declaration.with_effects(effects).stealing(stolen)).unwrap()
        };
        Self {
            own: declare(Signature::new(&[I64], &[Counted]), own as _, May::INTERACT),
            keep: declare(Signature::new(&[Counted], &[]), own as _, May::INTERACT),
            throw: declare(Signature::new(&[I64], &[]), throw as _, May::JUMP),
        }
    }

    /// Owns a reference to `number` while `body` runs, and then gives it away.
    pub(crate) fn owning<T>(
        self,
        b: &mut Builder<'_>,
        number: i64,
        body: impl FnOnce(&mut Builder<'_>, Value) -> T,
    ) -> T {
        let number = b.i64(number);
        let owned = b.call(self.own, &[number]);
        let result = body(b, owned);
        b.call(self.keep, &[owned]);
        result
    }

    /// A function that owns 1, and calls one that owns 2 and throws.
    fn throwing_pair(self, machine: &mut Machine) -> CodeId {
        let inner = machine.unary(|b, _| {
            let context = b.context();
            self.owning(b, 2, |b, _| b.call(self.throw, &[context]));
            context
        });
        let inner = machine.unary_callee(inner);
        machine.unary(|b, x| self.owning(b, 1, |b, _| b.call(inner, &[x])))
    }
}

/// A helper with the default effects, which calls the pointer that is its argument.
fn relay(machine: &mut Machine) -> Callee {
    extern "C" fn relay(machine: &mut Machine, function: Unary) -> u64 {
        function(machine, 0)
    }
    machine.declare(&[I64, I64], &[I64], Target::Native(relay as *const () as u64))
}

#[test]
fn a_jump_releases_what_the_frames_of_every_dropped_activation_own() {
    let mut machine = Machine::new();
    let (helpers, relay) = (Helpers::new(&mut machine), relay(&mut machine));
    let pair = helpers.throwing_pair(&mut machine);
    let pointer = machine.unary_pointer(pair) as usize as u64;
    let outer = machine.unary(|b, function| {
        let context = b.context();
        helpers.owning(b, 3, |b, _| b.call(relay, &[context, function]))
    });
    for _ in 0..2 {
        assert!(catch(&mut machine, |machine| _ = machine.run(outer, &[pointer])));
        assert_eq!(std::mem::take(&mut machine.log), ["release 2", "release 1", "release 3"]);
        assert_eq!((machine.thread.depth(), machine.thread.compiled_frames().count()), (0, 0));
    }
    // The thread has left, so it holds up nothing.
    machine.runtime.free(outer).unwrap();
    assert!(machine.runtime.code(outer).is_err());
}

#[test]
fn the_frames_above_a_mark_keep_their_roots_and_their_code_and_go_on() {
    let mut machine = Machine::new();
    let (helpers, callback) = (Helpers::new(&mut machine), machine.callback);
    let pair = helpers.throwing_pair(&mut machine);
    let outer = machine.define(&[Traced], &[I64], |b, objects| {
        let seven = b.i64(7);
        let waiting = state(b, 5, &[seven]);
        helpers.owning(b, 3, |b, _| callback.call_at(b, seven, waiting));
        let payload = b.load(I64, AliasClass::ANY, objects[0], 0);
        b.ret(&[payload]);
    });
    machine.on_call(move |machine, x| {
        assert!(catch(machine, |machine| _ = machine.run(pair, &[0])));
        // No frame lies between this `setjmp` and its jump.
        assert!(catch(machine, |machine| throw(machine)));
        let frames: Vec<_> =
            machine.thread.compiled_frames().map(|frame| frame.source_frames()).collect();
        machine.log.extend(frames.iter().map(|frames| describe(frames.iter())));
        machine.runtime.free(outer).unwrap();
        assert_eq!((machine.runtime.code(outer).is_ok(), machine.collect()), (true, 1));
        x
    });
    let object = machine.heap.allocate(42);
    assert_eq!(machine.run(outer, &[object]), 42);
    assert_eq!(machine.log, ["release 2", "release 1", "0@5[7]"]);
}

#[test]
fn a_store_before_a_call_that_only_jumps_is_not_lost() {
    let mut machine = Machine::new();
    let helpers = Helpers::new(&mut machine);
    let code = machine.unary(|b, place| {
        let (context, first, second) = (b.context(), b.i64(1), b.i64(2));
        b.store(AliasClass::ANY, place, 0, first);
        b.call(helpers.throw, &[context]);
        b.store(AliasClass::ANY, place, 0, second);
        place
    });
    let word = Cell::new(0u64);
    assert!(catch(&mut machine, |machine| _ = machine.run(code, &[word.as_ptr() as u64])));
    assert_eq!(word.get(), 1);
}

#[test]
fn a_jump_out_of_a_handler_releases_the_callers_and_the_guilty_value() {
    let mut machine = Machine::new();
    let helpers = Helpers::new(&mut machine);
    let inner = machine.define(&[Counted], &[I64], |b, borrowed| {
        let empty = state(b, 0, &[]);
        b.exit(Site::at(empty).because(Reason::Guard).blaming(borrowed[0]));
    });
    let inner = machine.callee(inner, &[Counted], &[I64]);
    let outer = machine.unary(|b, _| helpers.owning(b, 1, |b, owned| b.call(inner, &[owned])));
    machine.after_exit = |machine| throw(machine);
    assert!(catch(&mut machine, |machine| _ = machine.run(outer, &[0])));
    assert_eq!(machine.log, ["retain 1", "0@0[]", "release 1", "release 1"]);
}

#[test]
fn jumps_out_of_exits_overflows_and_thawing_leave_no_memory_or_roots_behind() {
    const TYPES: [Type; 20] = [Traced; 20];
    let mut machine = Machine::new();
    let wide = machine.exiting(&TYPES, |_, objects| plain(objects));
    let endless = recursive(&mut machine, implicit_check, |_, x| x);
    let pause = machine.schema.declare(Declaration::suspension("yield", &[], &[])).unwrap();
    let generator = machine.define(&[I64, Traced], &[], |b, parameters| {
        let asleep = state(b, 0, &[parameters[1]]);
        b.call_at(pause, &[parameters[0]], asleep);
        b.ret(&[]);
    });
    machine.after_exit = |machine| throw(machine);
    let mut round = || {
        let object = machine.heap.allocate(1);
        assert!(catch(&mut machine, |machine| _ = machine.run(wide, &[object; TYPES.len()])));
        assert!(catch(&mut machine, |machine| _ = machine.run(endless, &[ENDLESS])));
        assert!(catch(&mut machine, |machine| {
            let mut words = [0u64; 8];
            let buffer = NonNull::from(&mut words).cast::<u64>();
            machine.run(generator, &[buffer.as_ptr() as u64, object]);
            // SAFETY: the generator sleeps in the buffer.
            unsafe { thaw(machine, buffer, |machine, _| throw(machine)) };
        }));
        assert_eq!((machine.log.drain(..).count(), machine.collect()), (2, 0));
        LIVE_BYTES.get()
    };
    assert_eq!(round(), round());
}
