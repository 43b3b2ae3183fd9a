//! Fibers that take a context from a pool for each call into compiled code, with real switches of the stack.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::{mem, ptr};

use libc::ucontext_t;
use ripcord_core::ir::Type::{I64, Traced};
use ripcord_core::ir::{AliasClass, Check, Target};
use ripcord_core::runtime::{CodeId, Embedder, EnterError, Exit, Outcome, Stack, Thread, enter};

use crate::invalidation::{KEY, assume};
use crate::machine::Machine;
use crate::recursion::{ENDLESS, overflow_site, recursive};

const STACK_BYTES: usize = 64 << 10;

#[repr(C)]
struct Context<'a> {
    thread: Thread,
    fiber: Option<&'a Fiber<'a>>,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Context<'_> {
    /// Switches away in the middle of an exit too.
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let Some(frame) = exit.frames().next() else { return Outcome::Abandon };
        pause(self);
        Outcome::value(frame.slots[0].bits().unwrap() + 1000)
    }
}

extern "C" fn pause(context: &mut Context<'_>) {
    context.fiber.unwrap().pause();
}

/// What all the fibers of one thread share.
struct Pool<'a> {
    /// Only its runtime and its heap are used while fibers run.
    machine: RefCell<Machine>,
    all: RefCell<Vec<*mut Context<'a>>>,
    idle: RefCell<Vec<*mut Context<'a>>>,
}

impl<'a> Pool<'a> {
    fn new(machine: Machine) -> Self {
        Self { machine: machine.into(), all: RefCell::default(), idle: RefCell::default() }
    }

    fn new_context(&self) -> *mut Context<'a> {
        let thread = Thread::new(&mut self.machine.borrow_mut().runtime);
        let context = ptr::from_mut(Box::leak(Box::new(Context { thread, fiber: None })));
        self.all.borrow_mut().push(context);
        context
    }

    fn call(&self, fiber: &'a Fiber<'a>, code: CodeId, argument: u64) -> Result<u64, EnterError> {
        let context = self.idle.borrow_mut().pop().unwrap_or_else(|| self.new_context());
        // SAFETY: no other fiber has the context, and the tests' code reads only the heap.
        let results = unsafe {
            (*context).fiber = Some(fiber);
            (*context).thread.set_stack(Stack::new(fiber.addresses()));
            enter(&mut *context, code, &[argument])
        };
        self.idle.borrow_mut().push(context);
        Ok(results?[0])
    }

    fn collect(&self) -> usize {
        let (Machine { heap, runtime, .. }, all) =
            (&mut *self.machine.borrow_mut(), self.all.borrow());
        // SAFETY: every fiber is stopped.
        let threads = all.iter().map(|&context| unsafe { &mut (*context).thread });
        heap.collect(|visit| runtime.visit_roots(threads, visit))
    }
}

struct Fiber<'a> {
    stack: &'a [Cell<u8>],
    /// Its registers, and those of whoever resumed it.
    registers: [Cell<ucontext_t>; 2],
    has_started: Cell<bool>,
    work: &'a dyn Fn(&'a Fiber<'a>) -> u64,
    result: Cell<Option<u64>>,
}

thread_local! {
    static STARTING: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

impl<'a> Fiber<'a> {
    fn new(stack: &'a [Cell<u8>], work: &'a dyn Fn(&'a Fiber<'a>) -> u64) -> Self {
        Self {
            stack,
            // SAFETY: zeros are a valid `ucontext_t`.
            registers: unsafe { mem::zeroed() },
            has_started: false.into(),
            work,
            result: None.into(),
        }
    }

    fn addresses(&self) -> Range<usize> {
        self.stack.as_ptr().addr()..self.stack.as_ptr().addr() + self.stack.len()
    }

    /// Runs it until it pauses, or gives its result.
    fn resume(&'a self) -> Option<u64> {
        extern "C" fn start() {
            // SAFETY: the fiber that is starting outlives its work.
            let fiber = unsafe { &*STARTING.get().cast::<Fiber<'_>>() };
            fiber.result.set(Some((fiber.work)(fiber)));
        }
        let [own, resumer] = self.registers.each_ref().map(Cell::as_ptr);
        // SAFETY: the stack and the registers stay in place, and the stack holds what the fiber left there.
        unsafe {
            if !self.has_started.replace(true) {
                STARTING.set(ptr::from_ref(self).cast());
                libc::getcontext(own);
                (*own).uc_stack.ss_sp = self.stack.as_ptr().cast_mut().cast();
                ((*own).uc_stack.ss_size, (*own).uc_link) = (self.stack.len(), resumer);
                libc::makecontext(own, start, 0);
            }

            libc::swapcontext(resumer, own);
        }
        self.result.get()
    }

    fn pause(&self) {
        // SAFETY: it is running, and its resumer is waiting.
        unsafe { libc::swapcontext(self.registers[0].as_ptr(), self.registers[1].as_ptr()) };
    }
}

fn stack() -> Vec<Cell<u8>> {
    vec![Cell::new(0); STACK_BYTES]
}

/// Pauses, and then gives its argument's payload if the key still holds.
fn pausing(machine: &mut Machine) -> CodeId {
    let pause = machine.declare(&[I64], &[], Target::Native(pause as *const () as u64));
    machine.define(&[Traced], &[I64], |b, objects| {
        let context = b.context();
        b.call(pause, &[context]);
        let payload = b.load(I64, AliasClass::ANY, objects[0], 0);
        let result = assume(b, KEY, 0, payload);
        b.ret(&[result]);
    })
}

#[test]
fn fibers_end_in_any_order_while_their_code_is_traced_invalidated_and_freed() {
    let mut machine = Machine::new();
    let code = pausing(&mut machine);
    let (stacks, next) = ([(); 3].map(|()| stack()), Cell::new(0));
    let pool = Pool::new(machine);
    let work = |fiber| {
        let object = pool.machine.borrow_mut().heap.allocate(next.replace(next.get() + 1));
        pool.call(fiber, code, object).unwrap()
    };
    let fibers = stacks.each_ref().map(|stack| Fiber::new(stack, &work));
    assert_eq!(fibers.each_ref().map(Fiber::resume), [None; 3]);
    assert_eq!((pool.collect(), fibers[1].resume(), pool.collect()), (3, Some(1), 2));

    pool.machine.borrow_mut().runtime.invalidate(KEY).unwrap();
    pool.machine.borrow_mut().runtime.free(code).unwrap();
    let in_memory = || {
        let runtime = &mut pool.machine.borrow_mut().runtime;
        runtime.reclaim([]);
        runtime.statistics().functions
    };
    assert_eq!([0, 2, 0].map(|number| fibers[number].resume()), [None, None, Some(1000)]);
    assert_eq!((in_memory(), fibers[2].resume(), in_memory()), (1, Some(1002), 0));
}

#[test]
fn fibers_that_share_one_stack_need_a_context_only_while_they_are_in_compiled_code() {
    const FIBERS: u64 = 100;
    let mut machine = Machine::new();
    let (code, stack, next) = (pausing(&mut machine), stack(), Cell::new(0));
    let pool = Pool::new(machine);
    let work = |fiber| {
        let object = pool.machine.borrow_mut().heap.allocate(next.replace(next.get() + 1));
        let payload = pool.call(fiber, code, object).unwrap();
        fiber.pause();
        payload
    };
    let fibers: Vec<_> = (0..FIBERS).map(|_| Fiber::new(&stack, &work)).collect();
    // As under greenlet, a fiber's stack is copied in before it runs, and out afterwards.
    let mut copies = vec![stack.clone(); fibers.len()];
    let mut resume = |number: usize| {
        stack.iter().zip(&copies[number]).for_each(|(byte, copy)| byte.set(copy.get()));
        let result = fibers[number].resume();
        copies[number].clone_from(&stack);
        result
    };
    // Two at a time are in compiled code, and all the earlier ones are idle outside it.
    for first in (0..fibers.len()).step_by(2) {
        assert_eq!([0, 1, 0, 1].map(|number| resume(first + number)), [None; 4]);
    }
    assert!((0..fibers.len()).map(resume).eq((0..FIBERS).map(Some)));
    assert_eq!(pool.all.borrow().len(), 2);
}

#[test]
fn a_pooled_context_checks_the_stack_of_the_fiber_that_has_it() {
    for check in [Check::Explicit, Check::Implicit] {
        let mut machine = Machine::new();
        let code =
            recursive(&mut machine, |b, _| _ = b.check_stack(overflow_site(check)), |_, x| x);
        let stacks = [stack(), stack()];
        let pool = Pool::new(machine);
        let work = |fiber| {
            assert_eq!(pool.call(fiber, code, ENDLESS), Err(EnterError::Abandoned));
            pool.call(fiber, code, 100).unwrap()
        };
        let fibers = stacks.each_ref().map(|stack| Fiber::new(stack, &work));
        assert_eq!(
            (fibers.each_ref().map(Fiber::resume), pool.all.borrow().len()),
            ([Some(100); 2], 1)
        );
    }
}
