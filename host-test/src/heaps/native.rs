//! A heap as an embedder: what native code reaches when it calls a helper or exits.

use std::cell::Cell;

use anyhow::Result;
use ripcord_core::Code;
use ripcord_core::ir::{
    BoxRule, BrokenPromise, Entry, Function, ObjectKind, Signature, Target, Type,
};
use ripcord_core::metadata::Kind;
use ripcord_core::runtime::{
    CodeId, Datum, Embedder, EnterError, Exit, Outcome, RemovedObject, Runtime, SourceFrame,
    SourceSlot, Thread,
};
use ripcord_host_linux::LinuxHost;

use super::count::Release;
use super::heap::{Content, Heap};
use super::helpers::Stack;
use super::show::{Frame, Shown};
use crate::native::routes::{self, Route};
use crate::native::thunks::{self, Dispatch, Registers};
use crate::world::Roots;

/// A program's code, in a runtime of its own.
pub(super) struct Installed {
    runtime: Runtime,
    functions: Vec<(Entry, CodeId, Signature)>,
}

impl Installed {
    pub(super) fn new(codes: Vec<Code>, functions: &[Function]) -> Result<Self> {
        let mut runtime = Runtime::new(LinuxHost::new()?)?;
        let entries =
            codes.iter().map(|_| runtime.create_entry(None)).collect::<Result<Vec<_>, _>>()?;
        let codes = runtime.install_all(codes, runtime.ticket())?;
        let link = |((entry, code), function): ((Entry, CodeId), &Function)| {
            runtime.set_entry(entry, code).map(|()| (entry, code, function.signature().clone()))
        };
        let functions =
            entries.into_iter().zip(codes).zip(functions).map(link).collect::<Result<_, _>>()?;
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
    /// That of the present call from outside.
    route: Route,
    /// Whether compiled code has called the function that is exiting.
    has_caller: Cell<bool>,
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
        Self {
            machine: Machine { thread, installed },
            heap,
            route: Route::default(),
            has_caller: false.into(),
        }
    }

    /// Gives the function's result, unless it exits or jumps.
    ///
    /// # Safety
    ///
    /// The interpreter must have made the same call without a fault.
    pub(super) unsafe fn enter(&mut self, function: usize, arguments: &[u64]) -> Option<u64> {
        let (entry, code, signature) = self.machine.installed.functions[function].clone();
        let size = self.machine.installed.runtime.statistics().metadata_bytes;
        self.route = Route::chosen_by(
            [size, self.heap.events.len(), self.heap.eagerness].map(|number| number as u64),
        );
        self.heap.tally.pointer_calls += usize::from(self.route.is_by_pointer());
        let (route, mark) = (self.route, self.machine.thread.mark());
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            route.call(
                (self, mark),
                |context| &mut context.machine.installed.runtime,
                (entry, code, &signature),
                arguments,
            )
        };
        match outcome {
            Ok(Some(Ok([result, _]))) => return Some(result),
            Ok(None | Some(Err(EnterError::Abandoned))) => {}
            Ok(Some(Err(error))) => self.heap.fail(error.to_string()),
            Err(error) => self.heap.fail(error.to_string()),
        }
        None
    }
}

// SAFETY: the context is `repr(C)` and starts with its thread, and a cell has room for the fields of any kind.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let has_taken = self.route.takes_callers && self.has_caller.get();
        self.heap.tally.taken_callers += usize::from(has_taken);
        self.heap.tally.inlined_exits += usize::from(exit.frames().len() > 1 && !has_taken);
        self.heap.collect(&mut self.machine, false);
        let mut frames = self.machine.frames();
        frames.extend(exit.frames().map(image));
        self.heap.show_frames("exit", &frames);
        drop(frames);
        let slots = exit.frames().flat_map(|frame| frame.slots).filter_map(SourceSlot::get);
        slots.filter(|slot| slot.ty == Type::Counted).for_each(|slot| self.release(slot.bits));
        if self.route.jumps {
            // SAFETY: compiled callees have the worst effects, and this frame has nothing left to drop.
            unsafe { routes::jump(self) }
        }
        Outcome::Abandon
    }

    fn takes_callers(&self, _: &Exit) -> bool {
        self.has_caller.set(self.machine.thread.compiled_frames().next().is_some());
        self.route.takes_callers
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
        drop(arguments);
        if std::mem::take(&mut self.heap.is_jumping) {
            // SAFETY: the helper is declared to jump, and this frame has nothing left to drop.
            unsafe { routes::jump(self) }
        }
    }
}
