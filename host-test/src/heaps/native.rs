//! A heap as an embedder: what native code reaches when it calls a helper or exits.

use anyhow::Result;
use ripcord_core::Code;
use ripcord_core::ir::{BoxRule, BrokenPromise, ObjectKind, Target, Type};
use ripcord_core::metadata::Kind;
use ripcord_core::runtime::{
    self, CodeId, Datum, Embedder, EnterError, Exit, Outcome, RemovedObject, Runtime, SourceFrame,
    SourceSlot, Thread,
};
use ripcord_host_linux::LinuxHost;

use super::count::Release;
use super::heap::{Content, Heap};
use super::helpers::Stack;
use super::show::{Frame, Shown};
use crate::native::thunks::{self, Dispatch, Registers};
use crate::world::Roots;

/// A program's code, in a runtime of its own.
pub(super) struct Installed {
    runtime: Runtime,
    functions: Vec<CodeId>,
}

impl Installed {
    pub(super) fn new(codes: Vec<Code>) -> Result<Self> {
        let mut runtime = Runtime::new(LinuxHost::new()?)?;
        let entries =
            codes.iter().map(|_| runtime.create_entry(None)).collect::<Result<Vec<_>, _>>()?;
        let functions = runtime.install_all(codes, runtime.ticket())?;
        entries
            .into_iter()
            .zip(&functions)
            .try_for_each(|(entry, &code)| runtime.set_entry(entry, code))?;
        Ok(Self { runtime, functions })
    }
}

#[repr(C)]
struct Machine<'a> {
    thread: Thread,
    installed: &'a mut Installed,
}

#[repr(C)]
pub(super) struct Context<'a> {
    machine: Machine<'a>,
    pub(super) heap: Heap<'a>,
}

/// The target of the helper that is this callee of its schema.
pub(super) fn helper(number: usize) -> Target {
    Target::Native(thunks::address_for::<Context<'_>>(number))
}

fn image(frame: SourceFrame<'_>) -> Frame {
    let show = |slot: &SourceSlot| match slot.get() {
        Some(Datum { unboxed: Some(rule), bits, .. }) => Shown::Unboxed(rule, bits),
        Some(Datum { ty, bits, kind, .. }) if kind != Kind::Removed => Shown::Value(ty, bits),
        _ => Shown::Dead,
    };
    Frame { position: frame.position, slots: frame.slots.iter().map(show).collect() }
}

impl Roots for Machine<'_> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        self.installed.runtime.visit_roots([&mut self.thread], |root| *root = update(*root));
    }
}

impl Stack for Machine<'_> {
    fn frames(&self) -> Vec<Frame> {
        let frames: Vec<_> =
            self.thread.compiled_frames().map(|frame| frame.source_frames()).collect();
        frames.iter().rev().flat_map(|frames| frames.iter()).map(image).collect()
    }
}

impl<'a> Context<'a> {
    pub(super) fn new(installed: &'a mut Installed, heap: Heap<'a>) -> Self {
        let mut thread = Thread::new(&mut installed.runtime);
        thread.set_pinned([heap.base(), 0]);
        Self { machine: Machine { thread, installed }, heap }
    }

    /// Gives the function's result, unless it exits.
    ///
    /// # Safety
    ///
    /// The interpreter must have made the same call without a fault.
    pub(super) unsafe fn enter(&mut self, function: usize, arguments: &[u64]) -> Option<u64> {
        let code = self.machine.installed.functions[function];
        // SAFETY: the caller's promise.
        match unsafe { runtime::enter(self, code, arguments) } {
            Ok([result, _]) => return Some(result),
            Err(EnterError::Abandoned) => {}
            Err(error) => self.heap.fail(error.to_string()),
        }
        None
    }
}

// SAFETY: the context is `repr(C)` and starts with its thread, and a cell has room for the fields of any kind.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.heap.tally.inlined_exits += usize::from(exit.frames().len() > 1);
        self.heap.collect(&mut self.machine, false);
        let mut frames = self.machine.frames();
        frames.extend(exit.frames().map(image));
        self.heap.show_frames("exit", &frames);
        let slots = exit.frames().flat_map(|frame| frame.slots).filter_map(SourceSlot::get);
        slots.filter(|slot| slot.ty == Type::Counted).for_each(|slot| self.release(slot.bits));
        Outcome::Abandon
    }

    fn promise_broken(&mut self, broken: &BrokenPromise) {
        self.heap.fail(broken.to_string());
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        self.heap.tally.rebuilt_boxes += 1;
        Some(self.heap.box_value(&mut self.machine, rule, raw.bits))
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        self.heap.tally.rebuilt_objects += 1;
        Some(self.heap.allocate(&mut self.machine, Content::Object(object.kind)))
    }

    fn filled(&mut self, _: ObjectKind, object: u64) {
        self.heap.filled(object);
    }

    fn retain(&mut self, counted: u64) {
        self.heap.retain(counted);
    }

    fn release(&mut self, counted: u64) {
        self.heap.release(counted, Release::Unordered);
    }
}

impl Dispatch for Context<'_> {
    unsafe extern "sysv64" fn dispatch(&mut self, registers: &mut Registers) {
        let (_, helper) =
            self.heap.schema.callees().nth(registers.thunk).expect("a declared helper");
        // SAFETY: the caller's promise.
        let arguments = unsafe { registers.take_arguments(helper) };
        let arguments = arguments.map_err(|cause| self.heap.fail(cause)).unwrap_or_default();
        let result = self.heap.call(&mut self.machine, helper, &arguments);
        registers.set_results(helper, [result, 0]);
    }
}
