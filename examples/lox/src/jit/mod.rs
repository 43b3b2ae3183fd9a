//! The JIT: all of Lox that knows Ripcord.
//!
//! This file moves execution from the interpreter into compiled code. `unit` and `schedule` decide
//! when, `schema`, `translate` and `language` describe Lox to Ripcord, `compile` drives it, `helpers`
//! is what compiled code calls, and `exit` is the way back.

mod compile;
mod exit;
mod helpers;
mod language;
mod liveness;
mod schedule;
mod schema;
mod stack;
mod trace;
mod translate;
mod unit;

use alloc::vec::Vec;
use core::cell::RefCell;
use core::time::Duration;

use ripcord_core::Compiler;
use ripcord_core::ir::{Assumption, Function, Schema};
use ripcord_core::runtime::{self, CodeId, EnterError, Runtime, Thread};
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
    runtime: Runtime,
    /// Reused for every compile, during which the rest of the VM is only read.
    compiler: RefCell<(Compiler, Function)>,
    schema: Schema,
    declared: Declared,
    units: Table<UnitId, Unit>,
    first_loop: u32,
    /// By function.
    targets: Vec<CallTarget>,
    options: Options,
    compile_time: Duration,
    /// The prices of all compiles so far.
    spent: u64,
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
        let unit = UnitId(function.0);
        if vm.tier.units[unit].is_hot() { vm.run_hot_call(function, call, depth) } else { None }
    }

    #[inline]
    fn loop_is_hot(&mut self, id: LoopId) -> bool {
        self.units[UnitId(self.first_loop + id.0)].is_hot()
    }

    fn run_loop(vm: &mut Context<'_>, id: LoopId) -> Outcome<()> {
        let (frame, unit) = (*vm.frame(), UnitId(vm.tier.first_loop + id.0));
        if unit::defer_to_outer(&mut vm.tier.units, unit) {
            return Ok(());
        }
        let Some((code, anchor)) = vm.prepare(unit, frame.depth) else { return Ok(()) };
        vm.stats.osr_entries += 1;
        // Until an exit says where the frame is, an error trace finds it in its first instruction.
        vm.frame().position += 1;
        let slots = vm.stack[frame.base..].as_ptr() as u64;
        vm.enter(code, anchor, &[frame.closure.0, frame.depth.into(), slots]).map(|_| ())
    }

    fn before_change(vm: &mut Context<'_>, belief: Belief) -> Outcome<()> {
        match vm.tier.runtime.invalidate(belief.into()) {
            Ok(stale) => vm.stats.invalidations += stale.len() as u64,
            // The host would not let the stale code be patched. It is harmless if never entered again,
            // but a frame that is already running it cannot be stopped.
            Err(_) if vm.tier.thread.depth() == 0 => {
                vm.tier.units.iter_mut().for_each(Unit::give_up)
            }
            Err(_) => return Err(vm.out_of_memory()),
        }
        Ok(())
    }

    fn finish(vm: &mut Context<'_>) {
        vm.report_exits();
    }

    fn visit_roots(&mut self, collector: &mut Collector) {
        self.runtime.visit_roots([&mut self.thread], |word| {
            let mut value = Value(*word);
            collector.visit(&mut value);
            *word = value.0;
        });
    }
}

impl Jit {
    /// Stops new calls from reaching a unit's code. Frames that are running it go on.
    fn discard(&mut self, id: UnitId) {
        let compiled = self.units[id].compiled;
        self.units[id].discard();
        self.link(id, None);
        // The report of the hottest exits reads each function's counts at the end.
        if let Some(code) = compiled.filter(|_| !self.options.trace_deopt) {
            self.runtime.free(code).expect("this runtime has the code");
        }
    }

    /// Sends compiled callers to a unit's code, or to the interpreter.
    fn link(&mut self, id: UnitId, code: Option<CodeId>) {
        self.units[id].is_linked = code.is_some();
        if let Some(entry) = self.units[id].entry {
            self.runtime.set_entry(entry, code).expect("this runtime made both, for each other");
        }
    }
}

impl Context<'_> {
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
