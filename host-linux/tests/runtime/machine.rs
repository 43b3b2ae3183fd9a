//! An embedder whose behaviour each test supplies.

use std::rc::Rc;

use ripcord_core::ir::{
    Block, BoxRule, BrokenPromise, Builder, Callee, Declaration, Entry, Function, ObjectKind,
    Point, Schema, Signature, Site, SiteId, Slot, State, Target, Type, TypeSet, Value,
};
use ripcord_core::runtime::{
    CodeId, ContextSource, Datum, Embedder, EnterError, EntryPointer, Exit, Host, Outcome,
    RemovedObject, Runtime, RuntimeError, SourceFrame, SourceSlot, Thread, enter,
};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;

use crate::heap::Heap;

/// What a function returns when it exits, unless the test has a handler of its own.
pub(crate) const EXITED: u64 = 777;

/// Each result of a call of an entry pointer that has failed.
pub(crate) const FAILED: u64 = 999;

pub(crate) type Unary = extern "C" fn(&mut Machine, u64) -> u64;
type OnExit = dyn Fn(&mut Machine, &Exit) -> Outcome;
type OnCall = dyn Fn(&mut Machine, u64) -> u64;
type OnBox = dyn Fn(&mut Machine, Datum) -> Option<u64>;
type OnAllocate = dyn Fn(&mut Machine, RemovedObject<'_>) -> Option<u64>;

#[repr(C)]
pub(crate) struct Machine {
    pub(crate) thread: Thread,
    pub(crate) runtime: Runtime,
    pub(crate) schema: Schema,
    pub(crate) compiler: Compiler,
    pub(crate) heap: Heap,
    /// The frames of each exit, and whatever a test adds.
    pub(crate) log: Vec<String>,
    /// Calls the test's `on_call`, with the worst effects.
    pub(crate) callback: Callback,
    pub(crate) takes_callers: bool,
    /// The last thing that the exit handler does, when it has nothing left to drop.
    pub(crate) after_exit: fn(&mut Machine),
    on_exit: Rc<OnExit>,
    on_call: Rc<OnCall>,
    on_box: Rc<OnBox>,
    on_allocate: Rc<OnAllocate>,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Machine {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.log.push(describe(exit.frames()));
        let outcome = Rc::clone(&self.on_exit)(self, exit);
        (self.after_exit)(self);
        outcome
    }

    fn takes_callers(&self, _: &Exit) -> bool {
        self.takes_callers
    }

    fn box_value(&mut self, _: BoxRule, raw: Datum) -> Option<u64> {
        Rc::clone(&self.on_box)(self, raw)
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        Rc::clone(&self.on_allocate)(self, object)
    }

    fn filled(&mut self, kind: ObjectKind, _: u64) {
        self.log.push(format!("filled {kind}"));
    }

    fn retain(&mut self, counted: u64) {
        self.log.push(format!("retain {counted}"));
    }

    fn release(&mut self, counted: u64) {
        self.log.push(format!("release {counted}"));
    }

    fn boxing_failed(&mut self, exit: &Exit) -> Outcome {
        self.log.push(format!("failed with {} frames", exit.frames().len()));
        Outcome::Abandon
    }

    fn promise_broken(&mut self, broken: &BrokenPromise) {
        self.log.push(broken.to_string());
    }

    fn type_of(&self, guilty: Datum) -> TypeSet {
        TypeSet(1 << (guilty.bits % 8))
    }
}

extern "C" fn callback(machine: &mut Machine, argument: u64) -> u64 {
    Rc::clone(&machine.on_call)(machine, argument)
}

#[derive(Clone, Copy)]
pub(crate) struct Callback(Callee);

impl Callback {
    pub(crate) fn call(self, b: &mut Builder<'_>, argument: Value) -> Value {
        let context = b.context();
        b.call(self.0, &[context, argument])
    }

    pub(crate) fn call_at(self, b: &mut Builder<'_>, argument: Value, state: State) -> Value {
        let context = b.context();
        b.call_at(self.0, &[context, argument], state)
    }
}

impl Machine {
    pub(crate) fn new() -> Self {
        Self::with_host(LinuxHost::new().unwrap())
    }

    pub(crate) fn with_host(host: impl Host + 'static) -> Self {
        let (mut runtime, mut schema) = (Runtime::new(host).unwrap(), Schema::new());
        let signature = Signature::new(&[Type::I64; 2], &[Type::I64]);
        let target = Target::Native(callback as *const () as u64);
        let callee = schema.declare(Declaration::new("callback", signature, target)).unwrap();
        let features = runtime.features();
        Self {
            thread: Thread::new(&mut runtime),
            runtime,
            schema,
            compiler: Compiler::new(Options {
                features,
                check_allocation: true.into(),
                ..<_>::default()
            }),
            heap: Heap::new(),
            log: Vec::new(),
            callback: Callback(callee),
            takes_callers: false,
            after_exit: |_| {},
            on_exit: Rc::new(|_, _| Outcome::value(EXITED)),
            on_call: Rc::new(|_, argument| argument),
            on_box: Rc::new(|_, _| None),
            on_allocate: Rc::new(|_, _| None),
        }
    }

    pub(crate) fn on_exit(&mut self, handler: impl Fn(&mut Machine, &Exit) -> Outcome + 'static) {
        self.on_exit = Rc::new(handler);
    }

    pub(crate) fn on_call(&mut self, handler: impl Fn(&mut Machine, u64) -> u64 + 'static) {
        self.on_call = Rc::new(handler);
    }

    pub(crate) fn on_box(&mut self, boxer: impl Fn(&mut Machine, Datum) -> Option<u64> + 'static) {
        self.on_box = Rc::new(boxer);
    }

    pub(crate) fn on_allocate(
        &mut self,
        allocator: impl Fn(&mut Machine, RemovedObject<'_>) -> Option<u64> + 'static,
    ) {
        self.on_allocate = Rc::new(allocator);
    }

    pub(crate) fn compile(
        &mut self,
        parameters: &[Type],
        results: &[Type],
        body: impl FnOnce(&mut Builder<'_>, &[Value]),
    ) -> Code {
        let mut function = Function::new();
        let mut b = function.build(&self.schema, "test", &Signature::new(parameters, results));
        let parameters = b.parameters(Block::ENTRY).to_vec();
        body(&mut b, &parameters);
        self.compiler.compile(&mut function, &self.schema, &mut ()).unwrap()
    }

    pub(crate) fn define(
        &mut self,
        parameters: &[Type],
        results: &[Type],
        body: impl FnOnce(&mut Builder<'_>, &[Value]),
    ) -> CodeId {
        let code = self.compile(parameters, results, body);
        self.install(code)
    }

    pub(crate) fn install(&mut self, code: Code) -> CodeId {
        self.runtime.install(code, self.runtime.ticket()).unwrap()
    }

    /// A function from an `i64` to the `i64` that `body` gives.
    pub(crate) fn compile_unary(
        &mut self,
        body: impl FnOnce(&mut Builder<'_>, Value) -> Value,
    ) -> Code {
        self.compile(&[Type::I64], &[Type::I64], |b, parameters| {
            let result = body(b, parameters[0]);
            b.ret(&[result]);
        })
    }

    pub(crate) fn unary(&mut self, body: impl FnOnce(&mut Builder<'_>, Value) -> Value) -> CodeId {
        let code = self.compile_unary(body);
        self.install(code)
    }

    /// A function that exits unless its argument is zero.
    pub(crate) fn zero_or_exit(&mut self) -> CodeId {
        self.unary(|b, x| {
            guard_zero(b, x, 0);
            x
        })
    }

    /// A function that exits at once, with the slots that `slots` makes of its parameters.
    pub(crate) fn exiting(
        &mut self,
        parameters: &[Type],
        slots: impl FnOnce(&mut Builder<'_>, &[Value]) -> Vec<Slot>,
    ) -> CodeId {
        self.define(parameters, &[Type::I64], |b, parameters| {
            let slots = slots(b, parameters);
            let state = b.state(Point::new(0, 0), &slots);
            b.exit(state);
        })
    }

    pub(crate) fn declare(&mut self, parameters: &[Type], results: &[Type], to: Target) -> Callee {
        let declaration = Declaration::new("callee", Signature::new(parameters, results), to);
        self.schema.declare(declaration).unwrap()
    }

    /// A callee that leads to `code` through an entry of its own.
    pub(crate) fn callee(&mut self, code: CodeId, parameters: &[Type], results: &[Type]) -> Callee {
        let entry = self.runtime.create_entry(Some(code)).unwrap();
        self.declare(parameters, results, Target::Entry(entry))
    }

    pub(crate) fn unary_callee(&mut self, code: CodeId) -> Callee {
        self.callee(code, &[Type::I64], &[Type::I64])
    }

    /// A pointer that takes the machine first, and logs its errors.
    pub(crate) fn pointer_to(
        &mut self,
        entry: Entry,
        signature: &Signature,
    ) -> Result<EntryPointer, RuntimeError> {
        let on_failure = |machine: &mut Machine, error| {
            machine.log.push(format!("{error:?}"));
            [FAILED; 2]
        };
        self.runtime.create_entry_pointer(
            entry,
            signature,
            ContextSource::FirstArgument,
            on_failure,
        )
    }

    pub(crate) fn unary_pointer_to(&mut self, entry: Entry) -> (EntryPointer, Unary) {
        let pointer = self.pointer_to(entry, &Signature::new(&[Type::I64], &[Type::I64])).unwrap();
        // SAFETY: that is its type, and the tests' functions are as `enter` below needs.
        (pointer, unsafe { pointer.cast() })
    }

    pub(crate) fn unary_pointer(&mut self, code: CodeId) -> Unary {
        let entry = self.runtime.create_entry(Some(code)).unwrap();
        self.unary_pointer_to(entry).1
    }

    pub(crate) fn enter(
        &mut self,
        code: CodeId,
        arguments: &[u64],
    ) -> Result<[u64; 2], EnterError> {
        // SAFETY: the tests' functions use only this machine's heap and truly declared callees.
        unsafe { enter(self, code, arguments) }
    }

    pub(crate) fn run(&mut self, code: CodeId, arguments: &[u64]) -> u64 {
        self.enter(code, arguments).unwrap()[0]
    }

    /// Moves every object that compiled code holds, and returns how many there are.
    pub(crate) fn collect(&mut self) -> usize {
        self.heap.collect(|visit| self.runtime.visit_roots([&mut self.thread], visit))
    }
}

/// A state of function 0 with these values on its stack.
pub(crate) fn state(b: &mut Builder<'_>, position: u32, values: &[Value]) -> State {
    b.state(Point::new(0, position), &plain(values))
}

pub(crate) fn plain(values: &[Value]) -> Vec<Slot> {
    values.iter().map(|&value| value.into()).collect()
}

/// Exits at `position`, with `x` on the stack and blamed, unless it is zero.
pub(crate) fn guard_zero(b: &mut Builder<'_>, x: Value, position: u32) -> SiteId {
    let (zero, state) = (b.constant_like(x, 0), state(b, position, &[x]));
    b.guard_is(x, zero, Site::at(state))
}

/// Frames as `function@position[slots]`, with `_` for a dead slot.
pub(crate) fn describe<'a>(frames: impl Iterator<Item = SourceFrame<'a>>) -> String {
    let frames =
        frames.map(|frame| format!("{}@{}[{}]", frame.function, frame.position, show(frame.slots)));
    frames.collect::<Vec<_>>().join(" ")
}

pub(crate) fn show(slots: &[SourceSlot]) -> String {
    let slots = slots.iter().map(|slot| slot.get().map_or("_".into(), |datum| datum.to_string()));
    slots.collect::<Vec<_>>().join(" ")
}

/// The live values of an exit's frames.
pub(crate) fn data(exit: &Exit) -> Vec<Datum> {
    exit.frames().flat_map(|frame| frame.slots).filter_map(SourceSlot::get).collect()
}
