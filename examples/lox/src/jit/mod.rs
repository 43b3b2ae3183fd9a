//! The JIT: all of Lox that knows Ripcord.
//!
//! This file moves execution from the interpreter into compiled code. Ripcord's tier decides when,
//! from `unit` and `costs`. `schema`, `translate` and `language` describe Lox to Ripcord, `compile`
//! drives it, `helpers` is what compiled code calls, and `exit` is the way back.

mod compile;
mod costs;
mod exit;
mod helpers;
mod language;
mod schema;
mod stack;
mod trace;
mod translate;
mod unit;

use alloc::vec::Vec;
use core::cell::RefCell;
use core::time::Duration;

use ripcord_core::Compiler;
use ripcord_core::ir::{Assumption, Schema};
use ripcord_core::runtime::{self, CodeId, EnterError, Hold, Thread};
use ripcord_core::tier::{self, Decision};
use schema::Declared;
use smallvec::{SmallVec, smallvec};
use stack::{Anchor, NativeStack};
use unit::{Unit, UnitId};

use crate::bytecode::{FunctionId, LoopId};
use crate::heap::Collector;
use crate::options::Options;
use crate::table::Table;
use crate::value::Value;
use crate::vm::{Belief, Call, Outcome, Tier, Unwind, Vm};

/// What compiled code's context register points to.
type Context<'p> = Vm<'p, Jit>;

#[repr(C)]
pub(crate) struct Jit {
    thread: Thread,
    stack: NativeStack,
    tiering: tier::Tier,
    /// Reused for every compile, during which the rest of the VM is only read.
    compiler: RefCell<Compiler>,
    schema: Schema,
    declared: Declared,
    units: Table<UnitId, Unit>,
    last_unit: u32,
    /// By function.
    targets: Vec<CallTarget>,
    options: Options,
    compile_time: Duration,
    /// The report of the hottest exits reads the counts of all code at the end.
    reported: Vec<Hold>,
}

/// What compiled code needs to call a function that it did not expect.
#[repr(C)]
struct CallTarget {
    entry_cell: u64,
    parameters: u32,
}

impl From<Belief> for Assumption {
    fn from(belief: Belief) -> Self {
        match belief {
            Belief::Constant(global) => Self(global.0),
            Belief::NoRopes => Self(u32::MAX),
        }
    }
}

impl Tier for Jit {
    #[inline]
    fn run_call(
        vm: &mut Context<'_>,
        function: FunctionId,
        call: Call,
        depth: u32,
    ) -> Option<Outcome<Value>> {
        let is_hot = vm.tier.tiering.count(UnitId(function.0).into());
        if is_hot { vm.run_hot_call(function, call, depth) } else { None }
    }

    #[inline]
    fn loop_is_hot(&mut self, id: LoopId) -> bool {
        self.tiering.count(self.unit_of_loop(id).into())
    }

    fn run_loop(vm: &mut Context<'_>, id: LoopId) -> Outcome<()> {
        let (frame, unit) = (*vm.frame(), vm.tier.unit_of_loop(id));
        let Some((code, anchor)) = vm.prepare(unit, frame.depth) else { return Ok(()) };
        vm.stats.osr_entries += 1;
        // Until an exit says where the frame is, an error trace finds it in its first instruction.
        vm.frame().position += 1;
        let slots = vm.stack[frame.base..].as_ptr() as u64;
        vm.enter(code, anchor, &[frame.closure.0, frame.depth.into(), slots]).map(|_| ())
    }

    fn before_change(vm: &mut Context<'_>, belief: Belief) -> Outcome<()> {
        match vm.tier.tiering.invalidate(belief.into()) {
            Ok(stale) => vm.stats.invalidations += stale as u64,
            // The host would not let the stale code be patched. It is never entered again,
            // but a frame that is already running it cannot be stopped.
            Err(_) if vm.tier.thread.depth() == 0 => {}
            Err(_) => return Err(vm.out_of_memory()),
        }
        Ok(())
    }

    fn finish(vm: &mut Context<'_>) {
        vm.report_exits();
    }

    fn visit_roots(&mut self, collector: &mut Collector) {
        self.tiering.runtime.visit_roots([&mut self.thread], |word| {
            let mut value = Value(*word);
            collector.visit(&mut value);
            *word = value.0;
        });
    }
}

impl tier::Context for Context<'_> {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut tier::Tier, &Thread) -> T) -> T {
        work(&mut self.tier.tiering, &self.tier.thread)
    }
}

impl Context<'_> {
    /// A hot unit's code, compiled now if need be. `None` leaves this run to the interpreter.
    fn prepare(&mut self, id: UnitId, depth: u32) -> Option<(CodeId, Anchor)> {
        let Some(anchor) = self.tier.stack.anchor(depth) else {
            self.stats.too_deep += 1;
            self.tier.tiering.pause(id.into());
            return None;
        };
        let code = match self.decide(id) {
            Decision::Interpret => return None,
            Decision::Enter(code) => code,
            Decision::Compile(job) => self.compile(job)?,
        };
        Some((code, anchor))
    }

    /// Apart from `run_call`, so that interpreted calls pay only for the count.
    #[inline(never)]
    fn run_hot_call(
        &mut self,
        function: FunctionId,
        call: Call,
        depth: u32,
    ) -> Option<Outcome<Value>> {
        let (code, anchor) = self.prepare(UnitId(function.0), depth)?;
        self.stats.calls_entered += 1;
        let parameters = &self.stack[call.base..][self.program.functions[function].parameters()];
        let mut arguments: SmallVec<[u64; 8]> = smallvec![call.closure.0, depth.into()];
        arguments.extend(parameters.iter().map(|value| value.0));
        Some(self.enter(code, anchor, &arguments))
    }

    fn enter(&mut self, code: CodeId, anchor: Anchor, arguments: &[u64]) -> Outcome<Value> {
        let outer = self.tier.stack.replace_anchor(anchor);
        // SAFETY: the code is this program's translation, and the arguments fit its signature. Its
        // addresses are of this VM, its helpers do as the schema says, and the anchor leaves it room.
        let results = unsafe { runtime::enter(self, code, arguments) };
        self.tier.stack.replace_anchor(outer);
        match results {
            Ok([result, _]) => Ok(Value(result)),
            Err(EnterError::Abandoned) => Err(Unwind),
            Err(error) => unreachable!("{error}"),
        }
    }
}
