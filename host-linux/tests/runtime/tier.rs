//! The tier: when it hands out jobs, and what an embedder cannot get wrong with it.

use std::rc::Rc;

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{
    Assumption, Block, Builder, Callee, Counting, Declaration, Point, Schema, Signature, Site,
    State, Target, TypeSet, Value,
};
use ripcord_core::runtime::{
    CodeId, ContextSource, Embedder, Exit, Host, Outcome, Runtime, RuntimeError, Thread, enter,
};
use ripcord_core::tier::{
    Context, Costs, Decision, Fallback, Job, JobError, Policy, Size, Tier, Unit,
};
use ripcord_core::{Compiler, helper};
use ripcord_host_linux::LinuxHost;

use crate::machine::EXITED;
use crate::memory::{GRANTS, LIVE_BYTES, Strict};

const KEY: Assumption = Assumption(1);
const SMALL: Size = Size { instructions: 5, slots: 2 };
const OBJECT: u64 = 0x1000;

#[repr(C)]
struct Vm {
    thread: Thread,
    tier: Tier,
    compiler: Compiler,
    schema: Schema,
    /// Runs `on_call`, and returns its argument plus one.
    callback: Callee,
    numbered: Callee,
    on_call: Rc<dyn Fn(&mut Vm)>,
    /// The references to `OBJECT`.
    references: i32,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.tier.exited(exit);
        Outcome::value(EXITED)
    }

    fn retain(&mut self, _: u64) {
        self.references += 1;
    }

    fn release(&mut self, _: u64) {
        self.references -= 1;
    }
}

impl Context for Vm {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T {
        work(&mut self.tier, &self.thread)
    }
}

extern "C" fn callback(vm: &mut Vm, argument: u64) -> u64 {
    Rc::clone(&vm.on_call)(vm);
    argument + 1
}

extern "C" fn numbered(_: &mut Vm, number: u32, argument: u64) -> u64 {
    u64::from(number) * 1000 + argument
}

fn signature() -> Signature {
    Signature::new(&[I64], &[I64])
}

fn threshold(threshold: u32) -> Policy {
    Policy { threshold, ..Policy::default() }
}

/// Gives the result from the argument and a state.
trait Body: Fn(&mut Builder<'_>, Value, State) -> Value {}

impl<T: Fn(&mut Builder<'_>, Value, State) -> Value> Body for T {}

fn doubles(b: &mut Builder<'_>, argument: Value, _: State) -> Value {
    b.add(argument, argument)
}

fn assumes(b: &mut Builder<'_>, argument: Value, state: State) -> Value {
    b.assume(KEY, state);
    argument
}

fn expects_no_zero(b: &mut Builder<'_>, argument: Value, state: State) -> Value {
    b.guard_not_zero(argument, Site::at(state));
    argument
}

fn is_malformed(b: &mut Builder<'_>, _: Value, _: State) -> Value {
    b.i32(0)
}

fn translate(job: &mut Job, compiler: &mut Compiler, schema: &Schema, body: impl Body) {
    let mut b = job.build(schema, "unit", &signature());
    let argument = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(0, 0), &[argument.into()]);
    let result = body(&mut b, argument, state);
    b.ret(&[result]);
    job.compile(compiler, schema, &mut ());
}

impl Vm {
    fn new(policy: Policy) -> Self {
        Self::with_host(LinuxHost::new().unwrap(), policy)
    }

    fn with_host(host: impl Host + 'static, policy: Policy) -> Self {
        let (mut runtime, mut schema) = (Runtime::new(host).unwrap(), Schema::new());
        Self {
            thread: Thread::new(&mut runtime),
            compiler: Compiler::new(runtime.options()),
            tier: Tier::new(runtime, policy),
            callback: schema.declare(helper!(callback(_, _))).unwrap(),
            numbered: schema.declare(helper!(numbered(_, _, _))).unwrap(),
            schema,
            on_call: Rc::new(|_| {}),
            references: 0,
        }
    }

    /// The next job, and how many runs were interpreted before it.
    fn wait_for_job(&mut self, unit: Unit, costs: &impl Costs) -> Option<(Job, u32)> {
        (0..100_000).find_map(|runs| match self.tier.decide(unit, costs) {
            Decision::Interpret => None,
            Decision::Enter(_) => panic!("the unit has code"),
            Decision::Compile(job) => Some((job, runs)),
        })
    }

    fn job(&mut self, unit: Unit) -> Job {
        self.wait_for_job(unit, &()).expect("a job comes").0
    }

    fn finish(&mut self, mut job: Job, body: impl Body) -> Result<CodeId, JobError> {
        translate(&mut job, &mut self.compiler, &self.schema, body);
        job.install(self)
    }

    fn compile(&mut self, unit: Unit, body: impl Body) -> CodeId {
        let job = self.job(unit);
        self.finish(job, body).unwrap()
    }

    fn run(&mut self, code: CodeId, argument: u64) -> u64 {
        // SAFETY: no body touches memory or recurses, and the helpers are as declared.
        unsafe { enter(self, code, &[argument]) }.unwrap()[0]
    }

    fn declare(&mut self, function: Unit, fallback: Fallback) -> Callee {
        let entry = self.tier.create_entry(function, fallback, &mut self.compiler, &self.schema);
        let callee = Declaration::new("callee", signature(), Target::Entry(entry.unwrap()));
        self.schema.declare(callee).unwrap()
    }

    /// Gives a function an entry, and compiles another that calls it.
    fn compile_caller(&mut self, function: Unit, fallback: Fallback) -> CodeId {
        let callee = self.declare(function, fallback);
        let caller = self.tier.add_function(SMALL);
        self.compile(caller, |b: &mut Builder<'_>, argument, _| b.call(callee, &[argument]))
    }

    fn functions_in_memory(&self) -> usize {
        self.tier.runtime.statistics().functions
    }

    /// A job whose code calls back, assumes, and has `OBJECT` in a state.
    fn job_with_object(&mut self, unit: Unit) -> Job {
        let counting = Counting { null: TypeSet(1), uncounted: TypeSet::EMPTY, release_many: None };
        self.schema.set_counting(counting).unwrap();
        let (mut job, callback) = (self.job(unit), self.callback);
        translate(
            &mut job,
            &mut self.compiler,
            &self.schema,
            |b: &mut Builder<'_>, argument, _| {
                let context = b.context();
                let result = b.call(callback, &[context, argument]);
                let object = b.object(Counted, OBJECT);
                let state = b.state(Point::new(0, 1), &[object.into()]);
                assumes(b, result, state)
            },
        );
        job
    }
}

#[test]
fn a_unit_is_interpreted_until_it_is_hot_and_then_entered() {
    let mut vm = Vm::new(threshold(100));
    let unit = vm.tier.add_function(SMALL);
    let (job, runs) = vm.wait_for_job(unit, &()).unwrap();
    assert_eq!((runs, vm.tier.runs(unit)), (100, 100));
    assert!(vm.wait_for_job(unit, &()).is_none(), "one job at a time");
    let code = vm.finish(job, doubles).unwrap();
    assert!(matches!(vm.tier.decide(unit, &()), Decision::Enter(entered) if entered == code));
    assert_eq!(vm.run(code, 21), 42);
}

#[test]
fn an_assumption_that_breaks_during_a_job_keeps_its_code_out() {
    let mut vm = Vm::new(threshold(10));
    let unit = vm.tier.add_function(SMALL);
    let mut job = vm.job(unit);
    // Even before the translation starts: the embedder may have read the fact already.
    vm.tier.invalidate(KEY).unwrap();
    std::thread::scope(|scope| {
        let (compiler, schema) = (&mut vm.compiler, &vm.schema);
        scope.spawn(|| translate(&mut job, compiler, schema, assumes));
    });
    assert_eq!(job.install(&mut vm), Err(RuntimeError::Broken(KEY).into()));
    assert_eq!((vm.tier.code(unit), vm.functions_in_memory()), (None, 0));
    let code = vm.compile(unit, assumes);
    assert_eq!(vm.run(code, 5), 5);
}

#[test]
fn a_job_installs_only_what_was_built_in_it() {
    let mut vm = Vm::new(threshold(0));
    let [first, second, third] = [(); 3].map(|()| vm.tier.add_function(SMALL));
    vm.compile(first, doubles);
    let mut job = vm.job(second);
    job.compile(&mut vm.compiler, &vm.schema, &mut ());
    assert!(matches!(job.install(&mut vm), Err(JobError::Compile(_))));
    assert_eq!(vm.job(third).install(&mut vm), Err(JobError::NotCompiled));
}

#[test]
fn a_removed_unit_is_not_taken_for_the_next_with_its_number() {
    let mut vm = Vm::new(threshold(0));
    let old = vm.tier.add_function(SMALL);
    let job = vm.job(Unit::numbered(old.number()));
    vm.tier.remove(old);
    let new = vm.tier.add_function(SMALL);
    assert_eq!((new.number(), vm.tier.has(old), vm.tier.has(new)), (old.number(), false, true));
    assert_eq!(vm.finish(job, doubles), Err(JobError::Removed));
    let code = vm.compile(new, expects_no_zero);
    assert_eq!(vm.run(code, 4), 4);
}

#[test]
fn running_code_and_its_objects_outlive_every_way_to_give_it_up() {
    let ways: [fn(&mut Tier, Unit); 3] =
        [Tier::discard, Tier::remove, |tier, _| _ = tier.invalidate(KEY).unwrap()];
    for (give_up, expected) in ways.into_iter().zip([8, 8, EXITED]) {
        let mut vm = Vm::new(threshold(0));
        let unit = vm.tier.add_function(SMALL);
        let code = vm.job_with_object(unit).install(&mut vm).unwrap();
        vm.on_call = Rc::new(move |vm| {
            give_up(&mut vm.tier, unit);
            vm.reclaim_code();
            // This would take the place of the running code, were that free.
            let other = vm.tier.add_function(SMALL);
            vm.compile(other, doubles);
            assert_eq!((vm.functions_in_memory(), vm.references), (2, 1));
        });
        assert_eq!(vm.run(code, 7), expected);
        vm.reclaim_code();
        // An exit's handler owns its slots, and this one keeps them.
        assert_eq!((vm.functions_in_memory(), vm.references), (1, i32::from(expected == EXITED)));
    }
}

#[test]
fn a_job_retains_the_objects_that_its_handles_lead_to() {
    let mut vm = Vm::new(threshold(0));
    let unit = vm.tier.add_function(SMALL);
    let mut job = vm.job(unit);
    translate(&mut job, &mut vm.compiler, &vm.schema, |b: &mut Builder<'_>, argument, _| {
        let object = b.object_handle(Counted, 3);
        let state = b.state(Point::new(0, 1), &[object.into()]);
        assumes(b, argument, state)
    });
    job.resolve_handles(|handle| if handle == 3 { OBJECT } else { 0 });
    let code = job.install(&mut vm).unwrap();
    assert!(vm.tier.runtime.code(code).unwrap().objects().eq([OBJECT]));
    assert_eq!(vm.references, 1);
}

#[test]
fn refused_code_keeps_no_object() {
    let mut vm = Vm::new(threshold(0));
    let unit = vm.tier.add_function(SMALL);
    let job = vm.job_with_object(unit);
    assert!(job.code().unwrap().counted_objects().eq([OBJECT]));
    vm.tier.invalidate(KEY).unwrap();
    assert!(job.install(&mut vm).is_err());
    assert_eq!(vm.references, 0);
}

/// Each embedder here never learns, and ignores `may_guess`.
#[test]
fn no_unit_is_compiled_without_end() {
    let follies: [fn(&mut Vm, Job); 4] = [
        |vm, job| {
            let code = vm.finish(job, expects_no_zero).unwrap();
            assert_eq!(vm.run(code, 0), EXITED);
        },
        |vm, job| {
            vm.finish(job, assumes).unwrap();
            assert_eq!(vm.tier.invalidate(KEY), Ok(1));
        },
        |vm, job| {
            vm.tier.invalidate(KEY).unwrap();
            vm.finish(job, assumes).unwrap_err();
        },
        |vm, job| {
            let unit = job.unit();
            vm.finish(job, doubles).unwrap();
            vm.tier.discard(unit);
            vm.tier.hasten(unit);
            vm.tier.pause(unit);
        },
    ];
    for (folly, start) in follies.into_iter().flat_map(|folly| [(folly, 0), (folly, 100)]) {
        let mut vm = Vm::new(threshold(start));
        let (unit, mut guesses) = (vm.tier.add_function(SMALL), Vec::new());
        while let Some((job, _)) = vm.wait_for_job(unit, &()).filter(|_| guesses.len() < 100) {
            guesses.push(job.may_guess());
            folly(&mut vm, job);
        }
        assert_eq!(guesses, [[true; 32].as_slice(), &[false; 8]].concat());
        vm.reclaim_code();
        assert_eq!(vm.functions_in_memory(), 0);
    }
}

#[test]
fn each_wrong_guess_lengthens_the_wait_but_a_forced_exit_does_not() {
    let mut vm = Vm::new(threshold(100));
    vm.compiler.options.stress = true;
    let unit = vm.tier.add_function(SMALL);
    let waits = [(); 4].map(|()| {
        let (job, runs) = vm.wait_for_job(unit, &()).unwrap();
        let code = vm.finish(job, expects_no_zero).unwrap();
        vm.thread.set_stress_period(1);
        assert_eq!((vm.run(code, 1), vm.tier.code(unit)), (EXITED, Some(code)));
        vm.thread.set_stress_period(0);
        assert_eq!((vm.run(code, 0), vm.tier.code(unit)), (EXITED, None));
        runs
    });
    assert_eq!(waits, [100, 26, 54, 84]);
}

struct Work(u64);

impl Costs for Work {
    fn work(&self) -> Option<u64> {
        Some(self.0)
    }
}

#[test]
fn work_pays_for_each_compile_and_a_failure_doubles_the_prices_in_its_function() {
    let mut vm = Vm::new(Policy { allowance: 0, ..threshold(2) });
    let size = Size { instructions: 250, slots: 2 };
    let function = vm.tier.add_function(size);
    let inner = vm.tier.add_loop(function, Size { instructions: 100, ..size });
    assert!(vm.wait_for_job(function, &Work(999)).is_none());
    let (job, _) = vm.wait_for_job(function, &Work(1000)).unwrap();
    let error = vm.finish(job, is_malformed).unwrap_err();
    assert!(error.to_string().starts_with("in unit: "), "{error}");
    assert!(vm.wait_for_job(function, &Work(u64::MAX)).is_none());
    assert!(vm.wait_for_job(inner, &Work(1000 + 2 * 400 - 1)).is_none());
    assert!(vm.wait_for_job(inner, &Work(1000 + 2 * 400)).is_some());
}

#[test]
fn without_a_count_of_work_the_runs_pay() {
    let mut vm = Vm::new(Policy { allowance: 0, ..threshold(64) });
    for _ in 0..3 {
        let unit = vm.tier.add_function(Size { instructions: 10_000, slots: 2 });
        assert_eq!(vm.wait_for_job(unit, &()).unwrap().1, 128 + 64);
    }
}

#[test]
fn a_loop_with_many_short_runs_lets_its_function_be_compiled() {
    let mut vm = Vm::new(threshold(1000));
    let function = vm.tier.add_function(SMALL);
    let inner = vm.tier.add_loop(function, SMALL);
    let calls = (0..1000).position(|_| {
        let decision = vm.tier.decide(function, &());
        (0..10).for_each(|_| assert!(matches!(vm.tier.decide(inner, &()), Decision::Interpret)));
        matches!(decision, Decision::Compile(_))
    });
    assert_eq!(calls, Some(101));
}

#[test]
fn an_entry_leads_to_the_code_if_there_is_some_and_else_to_the_fallback() {
    let mut vm = Vm::new(threshold(0));
    let function = vm.tier.add_function(SMALL);
    let caller = vm.compile_caller(function, Fallback::new(vm.callback, &signature()));
    assert_eq!(vm.run(caller, 10), 11);
    vm.compile(function, doubles);
    assert_eq!(vm.run(caller, 10), 20);
    vm.tier.divert(function);
    assert_eq!(vm.run(caller, 10), 11);
    assert!(matches!(vm.tier.decide(function, &()), Decision::Enter(_)));
    assert_eq!(vm.run(caller, 10), 20);
    vm.tier.discard(function);
    assert_eq!(vm.run(caller, 10), 11);

    let mut job = vm.job(function);
    job.build(&vm.schema, "other", &Signature::new(&[], &[])).ret(&[]);
    job.compile(&mut vm.compiler, &vm.schema, &mut ());
    assert!(matches!(job.install(&mut vm), Err(JobError::Runtime(RuntimeError::Signature(_)))));
    assert_eq!(vm.run(caller, 10), 11);
}

#[test]
fn a_fallback_can_pass_a_number_and_exit_on_failure() {
    let mut vm = Vm::new(threshold(0));
    let function = vm.tier.add_function(SMALL);
    let caller = vm.compile_caller(
        function,
        Fallback::new(vm.numbered, &signature()).with_number(3).with_exit_on(3002),
    );
    assert_eq!([vm.run(caller, 1), vm.run(caller, 2)], [3001, EXITED]);
}

#[test]
fn a_shared_fallback_lasts_as_long_as_any_function_or_caller_needs_it() {
    let mut vm = Vm::new(threshold(0));
    let [first, second] = [(); 2].map(|()| vm.tier.add_function(SMALL));
    let fallback = Fallback::new(vm.callback, &signature());
    vm.tier.create_entry(first, fallback.clone(), &mut vm.compiler, &vm.schema).unwrap();
    let caller = vm.compile_caller(second, fallback);
    assert_eq!(vm.functions_in_memory(), 2);
    vm.tier.remove(first);
    assert_eq!(vm.run(caller, 1), 2);
    vm.tier.remove(second);
    vm.reclaim_code();
    assert_eq!(vm.run(caller, 1), 2);
    vm.tier.remove(vm.tier.unit_of(caller).unwrap());
    vm.reclaim_code();
    assert_eq!(vm.functions_in_memory(), 0);
}

#[test]
fn a_job_whose_callee_is_removed_is_done_again() {
    let mut vm = Vm::new(threshold(0));
    let [function, caller] = [(); 2].map(|()| vm.tier.add_function(SMALL));
    let callee = vm.declare(function, Fallback::new(vm.callback, &signature()));
    let job = vm.job(caller);
    vm.tier.remove(function);
    let outcome = vm.finish(job, |b: &mut Builder<'_>, argument, _| b.call(callee, &[argument]));
    assert!(matches!(outcome, Err(JobError::Runtime(RuntimeError::UnknownEntry(_)))));
    vm.compile(caller, doubles);
}

#[test]
fn code_that_the_host_will_not_patch_is_not_entered_again() {
    let mut vm = Vm::with_host(Strict(LinuxHost::new().unwrap()), threshold(0));
    let [stale, other] = [(); 2].map(|()| vm.tier.add_function(SMALL));
    vm.compile(stale, assumes);
    let kept = vm.compile(other, doubles);
    GRANTS.set(0);
    assert!(vm.tier.invalidate(KEY).is_err());
    assert_eq!((vm.tier.code(stale), vm.tier.code(other)), (None, Some(kept)));
}

#[test]
fn units_come_and_go_in_flat_memory() {
    let mut vm = Vm::new(threshold(0));
    let mut churn = |rounds: u64| {
        for round in 0..rounds {
            let function = vm.tier.add_function(SMALL);
            let inner = vm.tier.add_loop(function, SMALL);
            let fallback = Fallback::new(vm.numbered, &signature()).with_number(round as u32);
            vm.tier.create_entry(function, fallback, &mut vm.compiler, &vm.schema).unwrap();
            for unit in [function, inner] {
                let code = vm.compile(unit, assumes);
                assert_eq!(vm.run(code, round), round);
            }
            vm.tier.remove(function);
        }
        (LIVE_BYTES.get(), vm.tier.runtime.statistics().committed_bytes)
    };
    assert_eq!(churn(100), churn(3000));
}

#[test]
fn an_entry_pointer_follows_its_function_through_the_tier() {
    let mut vm = Vm::new(threshold(0));
    let function = vm.tier.add_function(SMALL);
    let fallback = Fallback::new(vm.callback, &signature());
    let entry = vm.tier.create_entry(function, fallback, &mut vm.compiler, &vm.schema).unwrap();
    let source = ContextSource::<Vm>::FirstArgument;
    let pointer = vm.tier.runtime.create_entry_pointer(entry, &signature(), source, |_, _| [0; 2]);
    let pointer = pointer.unwrap();
    // SAFETY: that is its signature, and it is called with its own context until it is freed.
    let call: extern "C" fn(&mut Vm, u64) -> u64 = unsafe { pointer.cast() };
    assert_eq!(call(&mut vm, 10), 11);
    vm.compile(function, expects_no_zero);
    assert_eq!([10, 0, 10].map(|argument| call(&mut vm, argument)), [10, EXITED, 11]);
    vm.tier.remove(function);
    assert_eq!(call(&mut vm, 10), 11);
    vm.tier.runtime.free_entry_pointer(pointer).unwrap();
    vm.reclaim_code();
    assert_eq!(vm.functions_in_memory(), 0);
}
