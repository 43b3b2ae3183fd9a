//! The compiler and the runtime. They are made when the first unit is hot, so a short program never pays for them.

use std::fs::File;
use std::io::Write;
use std::num::NonZero;
use std::ops::Range;
use std::ptr::NonNull;

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{Block, Declaration, Function, Schema, Signature, Target};
use ripcord_core::runtime::{Access, ContextSource, Host, Refusal, Runtime};
use ripcord_core::tier::{Fallback, Policy, Size, Tier};
use ripcord_core::{Code, Compiler, CpuFeatures, InlineLimits, Options, Page};
use ripcord_host_linux::LinuxHost;

use super::{Context, settings};
use crate::cpython::{Frame, Global, Object};
use crate::module::apologize;
use crate::translate::{DEEPEST_INLINING, Vocabulary};

/// Calls the code whose address is in a cell.
type Gate = unsafe extern "C" fn(*mut Context, *mut Frame, u64) -> Object;

pub(super) struct Backend {
    pub(super) tier: Tier,
    pub(super) gate: Gate,

    /// For entries, which are made while the other compiler is busy.
    pub(super) stub_compiler: Compiler,
    pub(super) fallback: Fallback,
    /// The cell of an entry that never has code, and so leads to the fallback.
    pub(super) idle_cell: u64,
    /// It is taken out while it is in use, since a translation needs the rest.
    pub(super) workshop: Option<Box<Workshop>>,
    pub(super) schema: &'static Schema,
}

pub(super) struct Workshop {
    pub(super) compiler: Compiler,
    pub(super) vocabulary: Vocabulary,
    pub(super) page: Option<File>,
}

/// A process's signal handlers and their stacks are the program's, and our code needs no fault caught.
struct GuestHost(LinuxHost);

// SAFETY: all that it promises is left to `LinuxHost`.
unsafe impl Host for GuestHost {
    fn reservation(&self) -> NonNull<[u8]> {
        self.0.reservation()
    }

    fn page_bytes(&self) -> usize {
        self.0.page_bytes()
    }

    fn features(&self) -> CpuFeatures {
        self.0.features()
    }

    fn identity(&self) -> NonZero<u32> {
        self.0.identity()
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        self.0.commit(pages, access)
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal> {
        self.0.write_code(runs)
    }

    /// Handing over the GIL is a fence.
    fn can_fence_threads(&self) -> bool {
        true
    }

    fn fence_threads(&self) -> Result<(), Refusal> {
        Ok(())
    }

    fn announce(&self, address: u64, code: &Code) {
        self.0.announce(address, code);
    }
}

enum State {
    Unmade,
    Made(Box<Backend>),
    Refused,
}

static BACKEND: Global<State> = Global::new(State::Unmade);

#[inline]
pub(super) unsafe fn existing<'a>() -> Option<&'a mut Backend> {
    if let State::Made(backend) = BACKEND.get() { Some(backend) } else { None }
}

pub(super) unsafe fn get<'a>() -> Option<&'a mut Backend> {
    if matches!(BACKEND.get(), State::Unmade) {
        let made =
            Backend::new().inspect_err(|error| apologize(&format!("cannot compile: {error}")));
        *BACKEND.get() = made.map_or(State::Refused, |backend| State::Made(Box::new(backend)));
    }
    existing()
}

pub(crate) fn unit_signature() -> Signature {
    Signature::new(&[I64], &[Counted])
}

impl Backend {
    unsafe fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let host = LinuxHost::new()?;
        let runtime = Runtime::new(GuestHost(if settings().writes_perf_map {
            host.with_perf_map()
        } else {
            host
        }))?;
        let (options, mut schema) = (runtime.options(), Schema::new());
        let vocabulary = Vocabulary::declare(&mut schema)?;
        let policy = Policy {
            // The tier asks for twice its threshold in runs of each instruction.
            threshold: settings()
                .fixed_threshold
                .unwrap_or(settings().threshold() / 2 / settings().runs_per_tick()),
            allowance: 400,
            guesses: 12,
            stack_bytes: 16 << 10,
        };
        let (mut tier, mut stub_compiler) = (Tier::new(runtime, policy), Compiler::new(options));
        let fallback = Fallback::new(vocabulary.helpers.fallback, &unit_signature());
        // This entry is never removed, and so neither is the stub that all entries share.
        let keeper = tier.add_function(Size { instructions: 0, slots: 0 });
        let idle = tier.create_entry(keeper, fallback.clone(), &mut stub_compiler, &schema)?;
        let idle_cell = tier.runtime.entry_cell(idle)?;
        let gate = make_gate(&mut tier.runtime, &mut stub_compiler, &schema)?;

        let workshop = Workshop { compiler: make_compiler(options), vocabulary, page: open_page() };
        let (workshop, schema) = (Some(Box::new(workshop)), Box::leak(Box::new(schema)));
        Ok(Self { tier, gate, stub_compiler, fallback, idle_cell, workshop, schema })
    }

    /// A compiler keeps its tables for the next function.
    pub(super) unsafe fn give_back_memory(&mut self) {
        if let Some(workshop) = &mut self.workshop {
            workshop.compiler = make_compiler(self.tier.runtime.options());
        }
    }
}

unsafe fn make_compiler(options: Options) -> Compiler {
    let mut compiler = Compiler::new(Options {
        stress: settings().stress_period > 0,
        origins: settings().page.is_some(),
        check_allocation: if settings().checks { true.into() } else { options.check_allocation },
        ..options
    });
    // The translation chooses what to offer, before a body has been built.
    let (callee_bytes, chain_bytes, function_bytes) = (1 << 15, 1 << 16, 1 << 17);
    compiler.inlining.limits = InlineLimits {
        callee_bytes,
        chain_bytes,
        function_bytes,
        depth: DEEPEST_INLINING,
        ..InlineLimits::default()
    };
    compiler
}

unsafe fn open_page() -> Option<File> {
    let path = settings().page.as_ref()?;
    let open = || {
        File::create(path)
            .and_then(|mut file| file.write_all(Page::PREAMBLE.as_bytes()).map(|()| file))
    };
    open()
        .inspect_err(|error| {
            super::report::print(&format!("ripcord: cannot write {}: {error}\n", path.display()))
        })
        .ok()
}

unsafe fn make_gate(
    runtime: &mut Runtime,
    compiler: &mut Compiler,
    schema: &Schema,
) -> Result<Gate, Box<dyn std::error::Error>> {
    let (ticket, signature, mut function) =
        (runtime.ticket(), Signature::new(&[I64, I64], &[Counted]), Function::new());
    let mut b = function.build(schema, "enter", &signature);
    let [frame, cell] = [0, 1].map(|index| b.parameters(Block::ENTRY)[index]);
    let address = b.load(I64, ripcord_core::ir::AliasClass::ANY, cell, 0);
    let unit = b.declare(0, Declaration::new("unit", unit_signature(), Target::IndirectCompiled));
    b.tail_call(unit, &[address, frame]);
    let code = runtime.install(compiler.compile(&mut function, schema, &mut ())?, ticket)?;
    let entry = runtime.create_entry(Some(code))?;
    let fail = |_: &mut Context, error| {
        unreachable!("a unit checks its stack, and no exit abandons it: {error}")
    };
    Ok(runtime.create_entry_pointer(entry, &signature, ContextSource::FirstArgument, fail)?.cast())
}
