//! The tests that run inside the guest. A failure is a panic.

use alloc::vec::Vec;
use core::time::Duration;

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    AliasClass, Block, Builder, Check, Declaration, Function, Opcode, Point, Reason, Schema,
    Signature, Site, Target, Value,
};
use ripcord_core::runtime::{CodeId, Embedder, EnterError, Exit, Outcome, Runtime, Thread, enter};
use ripcord_core::{Compiler, Options};
use ripcord_lox::{Collect, Stats, Stream, System, WriteFailed};
use x86_64::registers::control::{Cr0, Cr0Flags};
use x86_64::structures::paging::PageTableFlags;

use crate::host::KernelHost;
use crate::{filter, memory};

pub(crate) fn run_all() {
    macro_rules! run {
        ($($check:ident,)*) => {$(
            $check();
            say!("test {} ... ok", stringify!($check));
        )*};
    }
    run! {
        lox_is_compiled_and_run,
        a_guard_fails,
        code_is_invalidated,
        a_collection_moves_what_compiled_code_holds,
        a_page_fault_becomes_an_exit,
        a_division_by_zero_becomes_an_exit,
        the_guard_page_stops_a_recursion,
        a_hardened_filter_runs_in_the_timer_interrupt,
        no_page_is_writable_and_executable,
    }
    if cfg!(target_feature = "sse") {
        say!(
            "test integer_only_code_runs_with_the_fpu_off ... not run: this target's own code needs the FPU"
        );
    } else {
        run!(integer_only_code_runs_with_the_fpu_off,);
    }
}

struct Transcript(Vec<u8>);

impl System for Transcript {
    fn write(&mut self, _: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
        self.0.extend(bytes);
        Ok(())
    }

    fn read_byte(&mut self) -> Option<u8> {
        None
    }

    fn clock(&self) -> Duration {
        Duration::ZERO
    }
}

fn lox(source: &str, collect: Collect, expected: &str) -> Stats {
    let (mut transcript, options) = (
        Transcript(Vec::new()),
        ripcord_lox::Options { collect, threshold: 20, ..crate::lox_options() },
    );
    let report = ripcord_lox::run(source, &options, &mut transcript, KernelHost::new());
    assert_eq!((report.result, str::from_utf8(&transcript.0)), (Ok(()), Ok(expected)));
    assert!(
        report.stats.functions_compiled > 0 && report.stats.compile_failures == 0,
        "{}",
        report.stats
    );
    report.stats
}

fn lox_is_compiled_and_run() {
    let source =
        "fun fib(n) { if (n < 2) return n; return fib(n - 1) + fib(n - 2); } print fib(20) / 2;";
    lox(source, Collect::WhenFull, "3382.5\n");
}

fn a_guard_fails() {
    let source = "fun twice(x) { return x + x; } for (var i = 0; i < 99; i = i + 1) twice(i); print twice(\"ab\");";
    assert!(lox(source, Collect::WhenFull, "abab\n").deopts > 0);
}

fn code_is_invalidated() {
    let source = "fun one() { return 1; } fun ten() { return 10; } fun swap() { one = ten; }
        var sum = 0; for (var i = 0; i < 100; i = i + 1) { if (i == 90) swap(); sum = sum + one(); } print sum;";
    assert!(lox(source, Collect::WhenFull, "190\n").invalidations > 0);
}

fn a_collection_moves_what_compiled_code_holds() {
    let source = "class Link { init(n, next) { this.n = n; this.next = next; } }
        fun chain() { var head = nil; for (var i = 1; i <= 100; i = i + 1) head = Link(i, head); return head; }
        var sum = 0; for (var it = chain(); it != nil; it = it.next) sum = sum + it.n; print sum;";
    assert!(lox(source, Collect::Always, "5050\n").collections >= 100);
}

fn a_hardened_filter_runs_in_the_timer_interrupt() {
    let filter::Report { counters, between_ticks, installed: (start, bytes) } = filter::run();
    // The three kinds of packet take turns, in the interrupt and outside it.
    let expected = [0, 1, 2].map(|kind| filter::TICKS / 3 + (between_ticks + 2 - kind) / 3);
    assert_eq!(
        [counters.passed, counters.dropped, counters.exited].map(|count| count.into_inner()),
        expected
    );

    assert!(!bytes.array_windows().any(|&word| u32::from_le_bytes(word) == filter::BLOCKED));
    let calls_log = |(end, &[opcode, distance @ ..]): (u64, &[u8; 5])| {
        let target = end.wrapping_add_signed(i32::from_le_bytes(distance).into());
        opcode == 0xe8 && target == filter::log_drop as *const () as u64
    };
    assert!((start + 5..).zip(bytes.array_windows()).any(calls_log), "the call is not direct");
}

#[repr(C)]
struct Machine {
    thread: Thread,
    runtime: Runtime,
    schema: Schema,
    faults: usize,
}

/// Added to the sum of an exit's slots.
const EXITED: u64 = 1000;

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Machine {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.faults += usize::from(exit.faulted);
        Outcome::value(
            EXITED
                + exit
                    .frames()
                    .flat_map(|frame| frame.slots)
                    .filter_map(|slot| slot.bits())
                    .sum::<u64>(),
        )
    }
}

impl Machine {
    fn new() -> Self {
        let mut runtime = Runtime::new(KernelHost::new()).unwrap();
        Self { thread: Thread::new(&mut runtime), runtime, schema: Schema::new(), faults: 0 }
    }

    /// A function of one word, compiled as for a kernel that saves no vector register, tracks indirect branches
    /// and takes its faults on another stack.
    fn define(&mut self, body: impl FnOnce(&mut Builder<'_>, Value) -> Value) -> CodeId {
        let (ticket, mut function) = (self.runtime.ticket(), Function::new());
        let mut b = function.build(&self.schema, "test", &Signature::new(&[I64], &[I64]));
        let argument = b.parameters(Block::ENTRY)[0];
        let result = body(&mut b, argument);
        b.ret(&[result]);
        let options = Options {
            integer_only: true,
            landing_pads: true,
            guard_page_checks: true,
            ..Options::default()
        };
        let code = Compiler::new(options).compile(&mut function, &self.schema, &mut ()).unwrap();
        self.runtime.install(code, ticket).unwrap()
    }

    /// Loads the word that its argument points to. It exits with that and 7.
    fn loader(&mut self) -> CodeId {
        self.define(|b, pointer| {
            let site = implicit_site(b, pointer);
            b.faulting_load(I64, AliasClass::ANY, pointer, 0, site)
        })
    }

    fn run(&mut self, code: CodeId, argument: u64) -> Result<u64, EnterError> {
        // SAFETY: each access of the code has a site, and it calls only itself.
        unsafe { enter(self, code, &[argument]) }.map(|results| results[0])
    }
}

fn implicit_site(b: &mut Builder<'_>, value: Value) -> Site {
    let seven = b.i64(7);
    Site::at(b.state(Point::new(0, 0), &[value.into(), seven.into()])).checked(Check::Implicit)
}

fn a_page_fault_becomes_an_exit() {
    let (mut machine, word) = (Machine::new(), 5u64);
    let (code, unmapped) = (machine.loader(), 1 << 40);
    assert_eq!(machine.run(code, (&raw const word).expose_provenance() as u64), Ok(5));
    assert_eq!(
        [8, unmapped].map(|argument| machine.run(code, argument)),
        [Ok(EXITED + 15), Ok(EXITED + unmapped + 7)]
    );
    assert_eq!(machine.faults, 2);
}

fn a_division_by_zero_becomes_an_exit() {
    let mut machine = Machine::new();
    let code = machine.define(|b, divisor| {
        let (site, dividend) = (implicit_site(b, divisor), b.i64(60));
        b.checked_division(Opcode::UnsignedDiv, dividend, divisor, site)
    });
    assert_eq!(
        ([4, 0].map(|argument| machine.run(code, argument)), machine.faults),
        ([Ok(15), Ok(EXITED + 7)], 1)
    );
}

fn the_guard_page_stops_a_recursion() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    let itself = machine
        .schema
        .declare(Declaration::new("itself", Signature::new(&[I64], &[I64]), Target::Entry(entry)))
        .unwrap();
    let code = machine.define(|b, x| {
        b.check_stack(Site::stateless(Reason::Raise).checked(Check::Implicit));
        b.call(itself, &[x])
    });
    machine.runtime.set_entry(entry, code).unwrap();
    assert_eq!((machine.run(code, 0), machine.faults), (Err(EnterError::Abandoned), 1));
}

fn no_page_is_writable_and_executable() {
    let executable =
        || memory::mappings().filter(|flags| !flags.contains(PageTableFlags::NO_EXECUTE));
    let (before, mut machine) = (executable().count(), Machine::new());
    machine.loader();
    assert_eq!(executable().count(), before + 1);
    assert!(executable().all(|flags| !flags.contains(PageTableFlags::WRITABLE)));
}

/// With the flag set, any use of a vector register is an exception that stops the kernel.
fn integer_only_code_runs_with_the_fpu_off() {
    // SAFETY: this target's code uses no vector register.
    unsafe { Cr0::update(|flags| flags.insert(Cr0Flags::TASK_SWITCHED)) };
    a_page_fault_becomes_an_exit();
    a_division_by_zero_becomes_an_exit();
    // SAFETY: that only allows more.
    unsafe { Cr0::update(|flags| flags.remove(Cr0Flags::TASK_SWITCHED)) };
}
