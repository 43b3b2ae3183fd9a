//! A packet filter that is compiled with every mitigation, and called from the timer interrupt.
//!
//! The interrupted code runs the same filter on the same counters, and holds the heap's lock all the while. So the kernel
//! would hang if entering the filter, or its exit, allocated.

use alloc::vec::Vec;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::{fmt, ptr, slice};

use ripcord_core::ir::Type::{I8, I32, I64};
use ripcord_core::ir::{
    AliasClass, Block, Condition, Declaration, Function, Opcode, Point, Schema, Signature, Target,
};
use ripcord_core::runtime::{CodeId, Embedder, Exit, Outcome, Runtime, Stack, Thread, enter};
use ripcord_core::{Code, Compiler, Options};
use x86_64::instructions::random::RdRand;

use crate::host::KernelHost;
use crate::{memory, timer};

pub(crate) const TICKS: u64 = 300;
/// The source whose packets are dropped, 192.168.1.99.
pub(crate) const BLOCKED: u32 = 0xc0a8_0163;
const DROP: u64 = 0;
const PASS: u64 = 1;

#[repr(C)]
struct Packet {
    version: u8,
    source: u32,
}

/// One that passes, one that is dropped, and one that the compiled code leaves to its exit.
static PACKETS: [Packet; 3] = [
    Packet { version: 4, source: 0x0a00_0001 },
    Packet { version: 4, source: BLOCKED },
    Packet { version: 6, source: 0 },
];

#[derive(Default)]
#[repr(C)]
pub(crate) struct Counters {
    pub(crate) passed: AtomicU64,
    pub(crate) dropped: AtomicU64,
    pub(crate) exited: AtomicU64,
}

pub(crate) extern "C" fn log_drop(counters: &Counters) {
    counters.dropped.fetch_add(1, Relaxed);
}

fn compile(options: Options) -> Code {
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let target = Target::Native(log_drop as *const () as u64);
    let log = Declaration::new("log_drop", Signature::new(&[I64], &[]), target);
    let log = schema.declare(log).expect("the signature is sound");
    let mut b = function.build(&schema, "filter", &Signature::new(&[I64, I64], &[I64]));
    let (packet, counters) = (b.parameters(Block::ENTRY)[0], b.parameters(Block::ENTRY)[1]);
    let (passing, dropping) = (b.block(), b.block());

    let state = b.state(Point::new(0, 0), &[packet.into()]);
    let version = b.load(I8, AliasClass::ANY, packet, offset_of!(Packet, version) as i32);
    let is_usual = b.compare_immediate(Condition::Equal, version, 4);
    b.guard(is_usual, state);
    let source = b.load(I32, AliasClass::ANY, packet, offset_of!(Packet, source) as i32);
    let is_blocked = b.compare_immediate(Condition::Equal, source, BLOCKED.into());
    b.branch(is_blocked, dropping, passing);

    b.switch_to(passing);
    let (passed, one) = (offset_of!(Counters, passed) as i32, b.i64(1));
    b.atomic_update(Opcode::AtomicAdd, AliasClass::ANY, counters, passed, one);
    let verdict = b.constant(I64, PASS);
    b.ret(&[verdict]);

    b.switch_to(dropping);
    b.call(log, &[counters]);
    let verdict = b.constant(I64, DROP);
    b.ret(&[verdict]);
    Compiler::new(options).compile(&mut function, &schema, &mut ()).expect("the filter is sound")
}

/// One for the interrupt, and one for what it interrupts.
#[repr(C)]
struct Context<'a> {
    thread: Thread,
    counters: &'a Counters,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, _: &Exit) -> Outcome {
        self.counters.exited.fetch_add(1, Relaxed);
        Outcome::value(PASS)
    }
}

impl Context<'_> {
    /// Filters the packet whose turn it is.
    fn filter(&mut self, code: CodeId, turn: u64) {
        let packet = &PACKETS[turn as usize % PACKETS.len()];
        let arguments = [ptr::from_ref(packet) as u64, ptr::from_ref(self.counters) as u64];
        // SAFETY: the filter reads the packet and updates the counters.
        let verdict = unsafe { enter(self, code, &arguments) };
        assert_eq!(verdict, Ok([if packet.source == BLOCKED { DROP } else { PASS }, 0]));
    }
}

pub(crate) struct Report {
    pub(crate) counters: Counters,
    /// How many packets the interrupted code has filtered.
    pub(crate) between_ticks: u64,
    /// Where the filter was installed, and its bytes there.
    pub(crate) installed: (u64, Vec<u8>),
}

pub(crate) fn run() -> Report {
    let secret = RdRand::new().and_then(RdRand::get_u64).expect("the processor has `rdrand`");
    let mut runtime =
        Runtime::hardened(KernelHost::new(), secret).expect("the reservation is sound");
    let code = compile(Options { integer_only: true, ..runtime.options() });
    let len = code.bytes().len();
    let code = runtime.install(code, runtime.ticket()).expect("there is room");

    let counters = Counters::default();
    let [mut interrupt, mut task] = [timer::stack(), memory::STACK].map(|stack| {
        let mut thread = Thread::new(&mut runtime);
        thread.set_stack(Stack::new(stack));
        runtime.prepare(&mut thread, code).expect("the code is installed");
        Context { thread, counters: &counters }
    });

    let (ticks, mut between_ticks) = (AtomicU64::new(0), 0);
    let mut on_tick = || {
        if ticks.load(Relaxed) < TICKS {
            interrupt.filter(code, ticks.fetch_add(1, Relaxed));
        }
    };
    let heap = memory::ALLOCATOR.lock();
    timer::while_ticking(&mut on_tick, || {
        while ticks.load(Relaxed) < TICKS {
            task.filter(code, between_ticks);
            between_ticks += 1;
        }
    });
    drop(heap);

    let address = runtime.address(code).expect("the code is installed");
    // SAFETY: the code is there, and can be read.
    let bytes =
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), len) };
    drop((interrupt, task));
    Report { counters, between_ticks, installed: (address, bytes.to_vec()) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { counters: Counters { passed, dropped, exited }, between_ticks, .. } = self;
        writeln!(
            f,
            "filtered {TICKS} packets in timer interrupts, and {between_ticks} between them"
        )?;
        write!(f, "passed: {passed:?}, dropped: {dropped:?}, left to an exit: {exited:?}")
    }
}
