//! The test world as an embedder: what native code reaches when it calls a helper or exits.

use std::cell::Cell;

use ripcord_core::ir::{Assumption, BoxRule, BrokenPromise};
use ripcord_core::metadata::Kind;
use ripcord_core::runtime::{
    self, Action, Embedder, Exit, Outcome, RemovedObject, Runtime, SourceFrame, SourceSlot, Thread,
};

use super::routes::{self, Route};
use super::thunks::{self, Dispatch, Registers};
use crate::program::Program;
use crate::trace::{Datum, Event, ExitImage, FrameImage};
use crate::world::{Departure, Machine, Removed, Results, Roots, World, layout};

/// The start of the world's context, before the part that programs may touch.
#[repr(C)]
pub(super) struct Context<'a> {
    pub(super) thread: Thread,
    pub(super) runtime: &'a mut Runtime,
    pub(super) program: &'a Program,
    pub(super) world: &'a mut World,
    pub(super) notes: Box<Notes>,
}

/// What a run keeps, and the context has no room for.
#[derive(Default)]
pub(super) struct Notes {
    /// How many functions were installed before the program's.
    pub(super) fallbacks: usize,
    /// The numbers of the events that are exits forced by stress.
    pub(super) forced: Vec<usize>,
    /// That of the present call from outside.
    pub(super) route: Route,
    /// Whether compiled code has called the function that is exiting.
    pub(super) has_caller: Cell<bool>,
}

const _: () = assert!(size_of::<Context<'_>>() <= layout::DATA.start as usize);

/// Native code, stopped in a helper or an exit.
struct Stopped<'a> {
    thread: &'a mut Thread,
    runtime: &'a mut Runtime,
}

impl Roots for Stopped<'_> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        self.runtime.visit_roots([&mut *self.thread], |root| *root = update(*root));
    }
}

impl Machine for Stopped<'_> {
    fn interrupt(&mut self) {
        self.thread.interrupter().interrupt();
    }

    fn walk(&self, world: &World) -> Vec<FrameImage> {
        let frames: Vec<_> =
            self.thread.compiled_frames().map(|frame| frame.source_frames()).collect();
        frames
            .iter()
            .rev()
            .flat_map(|frames| frames.iter())
            .map(|frame| image(world, frame))
            .collect()
    }

    fn invalidate(&mut self, assumption: Assumption) -> Result<(), String> {
        self.runtime.invalidate(assumption).map(drop).map_err(|error| error.to_string())
    }
}

fn describe(world: &World, datum: runtime::Datum) -> Datum {
    let runtime::Datum { bits, ty, kind, unboxed, .. } = datum;
    let own = bits & ty.mask();
    let extended = if kind == Kind::Signed { ty.sign_extend(own) as u64 } else { own };
    match kind {
        // A walk could keep what it finds, so it must find no object that is still to be made.
        _ if bits != extended || kind == Kind::Removed => Datum::Wild(bits),
        _ if unboxed.is_some() => world.describe_box(ty, own),
        Kind::Unsigned => world.describe_unsigned(ty, own),
        _ => world.describe(ty, own),
    }
}

fn image(world: &World, frame: SourceFrame<'_>) -> FrameImage {
    let slots = frame
        .slots
        .iter()
        .map(|source_slot| source_slot.get().map_or(Datum::Dead, |datum| describe(world, datum)));
    FrameImage {
        function: frame.function,
        position: frame.position,
        locals: frame.locals.len() as u32,
        cells: frame.cells.len() as u32,
        handlers: frame.handlers.into(),
        slots: slots.collect(),
    }
}

impl Context<'_> {
    fn finish_exit(&mut self, exit: &Exit) -> Results {
        let function = exit.code.index() - self.notes.fallbacks;
        let image = ExitImage {
            function: self.program.functions[function].name().into(),
            site: Some(exit.site),
            reason: exit.reason,
            resumes: exit.action == Action::Resume,
            description: self.program.schema[exit.description].into(),
            name: exit.name,
            guilty: exit.guilty().map(|guilty| describe(self.world, guilty)),
            frames: exit.frames().map(|frame| image(self.world, frame)).collect(),
        };
        self.notes.forced.extend(exit.forced.then_some(self.world.moments.len()));
        let has_caller = self.notes.has_caller.get();
        let (world, mut machine) = self.split();
        world.finish_exit(
            &mut machine,
            &Departure { image, removed: Removed::new(), function, has_caller },
        )
    }

    fn split(&mut self) -> (&mut World, Stopped<'_>) {
        (self.world, Stopped { thread: &mut self.thread, runtime: self.runtime })
    }
}

// SAFETY: the context is `repr(C)` and starts with its thread, and objects have room for their fields.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let results = self.finish_exit(exit);
        let Route { takes_callers, jumps, .. } = self.notes.route;
        if !self.world.exit_rules.ends_all {
            return Outcome::Return(results);
        }
        self.world.tally.taken_callers += usize::from(takes_callers && self.notes.has_caller.get());
        if takes_callers && !jumps {
            return Outcome::Return(results);
        }
        self.world.final_results = Some(results);
        if jumps {
            self.world.tally.handler_jumps += 1;
            // SAFETY: compiled callees have the worst effects, and this frame has nothing to drop.
            unsafe { routes::jump(self) }
        }
        Outcome::Abandon
    }

    fn takes_callers(&self, _: &Exit) -> bool {
        self.notes.has_caller.set(self.thread.compiled_frames().next().is_some());
        self.world.exit_rules.ends_all && self.notes.route.takes_callers
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        let (world, mut machine) = self.split();
        let is_link =
            |field: &SourceSlot| field.get().is_some_and(|datum| datum.kind == Kind::Removed);
        world.tally.rebuilt_objects += 1;
        world.tally.linked_objects += usize::from(object.fields.iter().any(is_link));
        world.allocate_object(&mut machine, object.kind).ok()
    }

    fn promise_broken(&mut self, broken: &BrokenPromise) {
        self.world.broken_promise = Some(broken.clone());
    }

    fn retain(&mut self, _: u64) {}

    fn release(&mut self, _: u64) {}

    fn box_value(&mut self, _: BoxRule, raw: runtime::Datum) -> Option<u64> {
        let (world, mut machine) = self.split();
        world.box_value(&mut machine, raw.ty, raw.bits).ok()
    }
}

impl Dispatch for Context<'_> {
    unsafe extern "sysv64" fn dispatch(&mut self, registers: &mut Registers) {
        // SAFETY: the caller's promise.
        unsafe { self.call_helper(registers) };
        if self.world.final_results.is_some() {
            self.world.tally.helper_jumps += 1;
            // SAFETY: the helper is declared to jump, and this frame has nothing to drop.
            unsafe { routes::jump(self) }
        }
    }
}

impl Context<'_> {
    /// # Safety
    ///
    /// As for [`Dispatch::dispatch`].
    unsafe fn call_helper(&mut self, registers: &mut Registers) {
        let (program, thunk) = (self.program, registers.thunk);
        let (world, mut machine) = self.split();
        if !registers.is_stack_aligned() {
            world.note(Event::Violation("a helper is called on a misaligned stack".into()));
        }
        let stands_in_for = thunk.checked_sub(layout::HELPERS).map(|number| {
            let function = &program.functions[number];
            (function.name(), super::stand_in(number, function.signature()))
        });
        let helper = match &stands_in_for {
            Some((_, stand_in)) => stand_in,
            None => program.declared_at(thunks::address(thunk)).expect("a declared helper"),
        };
        // SAFETY: the caller's promise.
        let arguments = unsafe { registers.take_arguments(helper) };
        let results = arguments.and_then(|arguments| match stands_in_for {
            Some((name, _)) => Ok(world.stand_in(name, &helper.signature, &arguments)),
            None => world.call_helper(&mut machine, helper, &arguments),
        });
        let results = results.map_err(|cause| world.note(Event::Violation(cause)));
        registers.set_results(helper, results.unwrap_or_default());
    }
}
