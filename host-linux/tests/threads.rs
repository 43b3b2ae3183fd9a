//! Threads that compile, run, fault, patch and free at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    AliasClass, Assumption, Block, Builder, Callee, Check, Condition, Declaration, Entry, Function,
    Opcode, Point, Reason, Schema, Signature, Site, Target, Value,
};
use ripcord_core::runtime::{
    CodeId, ContextSource, Embedder, EnterError, EntryPointer, Exit, Outcome, Runtime,
    RuntimeError, Thread, enter,
};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;

const FUNCTIONS: usize = 3;
const TRIPS: u64 = 40;

/// What function number `n` gives for a word, in every version. Null stands for a word that holds 1.
fn expected(number: usize, word: u64) -> u64 {
    word * (number as u64 + 2)
}

struct Shared {
    runtime: Mutex<Runtime>,
    schema: Schema,
    entries: Vec<(Entry, Callee)>,
    /// One for each entry.
    pointers: Vec<EntryPointer>,
    reclaim: Callee,
    /// The latest version of each function.
    latest: Mutex<[Option<CodeId>; FUNCTIONS]>,
    is_done: AtomicBool,
    faults: AtomicU64,
    stale_exits: AtomicU64,
    refusals: AtomicU64,
}

#[repr(C)]
struct Runner<'a> {
    thread: Thread,
    shared: &'a Shared,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Runner<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.shared.faults.fetch_add(exit.faulted.into(), Relaxed);
        self.shared.stale_exits.fetch_add((exit.reason == Reason::Invalidated).into(), Relaxed);
        let frame = exit.frames().next().unwrap();
        reclaim(self);
        // SAFETY: the slot is null or points to the caller's word.
        let word = unsafe { (frame.slots[0].bits().unwrap() as *const u64).as_ref() };
        Outcome::value(expected(frame.function as usize, word.copied().unwrap_or(1)))
    }
}

extern "C" fn reclaim(runner: &mut Runner<'_>) {
    runner.shared.runtime.lock().unwrap().reclaim([&runner.thread]);
}

fn compile(
    compiler: &mut Compiler,
    schema: &Schema,
    body: impl FnOnce(&mut Builder<'_>, Value) -> Value,
) -> Code {
    let mut function = Function::new();
    let mut b = function.build(schema, "test", &Signature::new(&[I64], &[I64]));
    let argument = b.parameters(Block::ENTRY)[0];
    let result = body(&mut b, argument);
    b.ret(&[result]);
    compiler.compile(&mut function, schema, &mut ()).unwrap()
}

/// Versions differ in their size, and in where their patch points are. Version zero assumes nothing.
fn version(
    b: &mut Builder<'_>,
    pointer: Value,
    number: usize,
    version: u64,
    reclaim: Callee,
) -> Value {
    let state = |b: &mut Builder<'_>| b.state(Point::new(number as u32, 0), &[pointer.into()]);
    let site = Site::at(state(b)).checked(Check::Implicit);
    let word = b.load_unless_null(I64, AliasClass::ANY, pointer, 0, site);
    let mut product = b.binary_immediate(Opcode::Mul, word, expected(number, 1));
    for round in 0..version % 5 {
        product = b.binary_immediate(Opcode::Xor, product, version + round);
        let context = b.context();
        b.call(reclaim, &[context]);
        let state = state(b);
        b.assume(Assumption(number as u32), state);
        product = b.binary_immediate(Opcode::Xor, product, version + round);
    }
    product
}

/// Sums what all the functions give, many times over, without leaving compiled code.
fn driver(b: &mut Builder<'_>, pointer: Value, entries: &[(Entry, Callee)]) -> Value {
    let (head, zero) = (b.block_with(&[I64, I64]), b.i64(0));
    b.jump(head, &[zero, zero]);
    b.switch_to(head);
    let (trips, sum) = (b.parameters(head)[0], b.parameters(head)[1]);
    let sum = entries.iter().fold(sum, |sum, &(_, callee)| {
        let result = b.call(callee, &[pointer]);
        b.add(sum, result)
    });
    let trips = b.binary_immediate(Opcode::Add, trips, 1);
    let has_more = b.compare_immediate(Condition::Less, trips, TRIPS);
    b.jump_if(has_more, head, &[trips, sum]);
    sum
}

impl Shared {
    fn new(host: LinuxHost) -> (Self, CodeId) {
        let (mut runtime, mut schema) = (Runtime::new(host).unwrap(), Schema::new());
        let compiler = &mut Compiler::new(Options::default());
        let target = Target::Native(reclaim as *const () as u64);
        let reclaim = schema
            .declare(Declaration::new("reclaim", Signature::new(&[I64], &[]), target))
            .unwrap();
        let entries: Vec<_> = (0..FUNCTIONS)
            .map(|number| {
                let code = compile(compiler, &schema, |b, pointer| {
                    version(b, pointer, number, 0, reclaim)
                });
                let fallback = runtime.install(code, runtime.ticket()).unwrap();
                let entry = runtime.create_entry(Some(fallback)).unwrap();
                let declaration =
                    Declaration::new("f", Signature::new(&[I64], &[I64]), Target::Entry(entry));
                (entry, schema.declare(declaration).unwrap())
            })
            .collect();
        let point_to = |&(entry, _): &(Entry, Callee)| {
            let (signature, source) =
                (Signature::new(&[I64], &[I64]), ContextSource::<Runner<'_>>::FirstArgument);
            runtime
                .create_entry_pointer(entry, &signature, source, |_, error| panic!("{error}"))
                .unwrap()
        };
        let pointers = entries.iter().map(point_to).collect();
        let code = compile(compiler, &schema, |b, pointer| driver(b, pointer, &entries));
        let driver = runtime.install(code, runtime.ticket()).unwrap();
        let (runtime, (latest, is_done, faults, stale_exits, refusals)) =
            (runtime.into(), Default::default());
        (
            Self {
                runtime,
                schema,
                entries,
                pointers,
                reclaim,
                latest,
                is_done,
                faults,
                stale_exits,
                refusals,
            },
            driver,
        )
    }

    fn run(&self, driver: CodeId) {
        let mut runner =
            Runner { thread: Thread::new(&mut self.runtime.lock().unwrap()), shared: self };
        for round in (1..).take_while(|_| !self.is_done.load(Relaxed)) {
            let (word, pointer) =
                if round % 4 == 0 { (1, 0) } else { (round, &raw const round as u64) };
            let (number, sum) = (
                round as usize % FUNCTIONS,
                (0..FUNCTIONS).map(|number| expected(number, word)).sum::<u64>(),
            );
            let latest = self.latest.lock().unwrap()[number];
            // SAFETY: the code reads the word, or exits if there is none.
            let mut call = |code| unsafe { enter(&mut runner, code, &[pointer]) };
            assert_eq!(call(driver), Ok([TRIPS * sum, 0]));
            let direct = latest
                .map(call)
                .filter(|outcome| !matches!(outcome, Err(EnterError::UnknownCode(_))));
            assert!(
                direct.is_none_or(|outcome| outcome == Ok([expected(number, word), 0])),
                "{direct:?}"
            );
            // SAFETY: that is its type, and the code is as above.
            let function: extern "C" fn(&mut Runner<'_>, u64) -> u64 =
                unsafe { self.pointers[number].cast() };
            (0..TRIPS)
                .for_each(|_| assert_eq!(function(&mut runner, pointer), expected(number, word)));
        }
    }

    /// Compiles without the lock.
    fn replace(&self, versions: std::ops::Range<u64>) {
        let compiler = &mut Compiler::new(Options::default());
        for serial in versions {
            let (number, ticket) =
                (serial as usize % FUNCTIONS, self.runtime.lock().unwrap().ticket());
            let code = compile(compiler, &self.schema, |b, pointer| {
                version(b, pointer, number, serial, self.reclaim)
            });
            if serial % 7 < 3 {
                self.runtime
                    .lock()
                    .unwrap()
                    .invalidate(Assumption((serial / 7) as u32 % FUNCTIONS as u32))
                    .unwrap();
            }
            let mut runtime = self.runtime.lock().unwrap();
            match runtime.install(code, ticket) {
                Ok(code) => {
                    runtime.set_entry(self.entries[number].0, code).unwrap();
                    let old = self.latest.lock().unwrap()[number].replace(code);
                    old.into_iter().for_each(|old| runtime.free(old).unwrap());
                }
                Err(RuntimeError::Broken(_)) => _ = self.refusals.fetch_add(1, Relaxed),
                Err(error) => panic!("{error}"),
            }
        }
    }
}

fn stress(host: LinuxHost) {
    const ROUND: u64 = 1500;
    const MOST_ROUNDS: u64 = 200;
    let (shared, driver) = Shared::new(host);
    let counts = || {
        [&shared.faults, &shared.stale_exits, &shared.refusals]
            .map(|atomic_u64| atomic_u64.load(Relaxed))
    };
    thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| shared.run(driver)));
        // How the threads meet is up to the scheduler, so it goes on until they have in every way.
        let replace = || {
            let is_enough = |&round: &u64| round >= 3 && counts().iter().all(|&count| count > 10);
            (0..MOST_ROUNDS)
                .take_while(|round| !is_enough(round))
                .for_each(|round| shared.replace(round * ROUND..(round + 1) * ROUND));
        };
        let outcomes = [scope.spawn(replace), scope.spawn(replace)].map(|worker| worker.join());
        shared.is_done.store(true, Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert!(counts().iter().all(|&count| count > 0), "{:?}", counts());
    let mut runtime = shared.runtime.lock().unwrap();
    runtime.reclaim([]);
    assert_eq!(runtime.statistics().functions, 3 * FUNCTIONS + 1);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.lines().all(|line| !line.split(' ').nth(1).unwrap().contains("wx")), "{maps}");
}

#[test]
fn threads_run_fault_patch_and_free_at_once() {
    stress(LinuxHost::new().unwrap());
}

#[test]
fn they_do_where_pages_must_be_replaced_too() {
    stress(LinuxHost::new().unwrap().replacing_pages());
}
