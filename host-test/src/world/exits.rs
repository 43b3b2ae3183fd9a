//! What an exit shows, and what happens after it.
//!
//! No interpreter could resume the frames of a test. Where nothing is inlined, the function that exits
//! returns invented results. In a program that offers bodies for inlining, that would depend on which
//! calls were inlined. There an exit shows the frames of all its callers too, and ends them all.

use ripcord_core::ir::{Failure, Function, May, Opcode, Reason, Signature, SiteId};

use super::helpers::hash_of;
use super::objects::{Removed, Sight};
use super::{Machine, Results, World};
use crate::program::Program;
use crate::trace::{Datum, Event, ExitImage, FrameImage};

/// What exits depend on in the program as it was built.
#[derive(Default)]
pub(crate) struct ExitRules {
    /// Whether an exit ends the whole call from outside.
    pub(crate) ends_all: bool,
    /// Whether a failed call may have lost its slots.
    may_trim: bool,
    /// Whether an activation without a caller may yet be a callee's, which might have been inlined.
    has_tail_calls: bool,
    functions: Vec<Outline>,
}

struct Outline {
    name: String,
    signature: Signature,
    /// Any later site is an inlined function's.
    last_site: Option<SiteId>,
}

impl ExitRules {
    pub(super) fn new(program: &Program) -> Self {
        let outline = |function: &Function| {
            let values = function.blocks().flat_map(|block| function.body(block));
            Outline {
                name: function.name().into(),
                signature: function.signature().clone(),
                last_site: values
                    .filter_map(|&value| function[value].site())
                    .max_by_key(|site| site.index()),
            }
        };
        let makes_tail_call = |function: &Function| {
            let mut terminators = function.blocks().filter_map(|block| function.body(block).last());
            terminators.any(|&last| function[last].opcode == Opcode::TailCall)
        };
        let only_traces = |may: May| may & (May::TRACE | May::INSPECT) == May::TRACE;
        let mut callees = program.schema.callees().map(|(_, declaration)| declaration);
        Self {
            ends_all: !program.bodies.is_empty(),
            may_trim: callees.any(|declaration| {
                declaration.failure != Failure::Never && only_traces(declaration.effects.may)
            }),
            has_tail_calls: program.functions.iter().any(makes_tail_call),
            functions: program.functions.iter().map(outline).collect(),
        }
    }
}

/// An exit as a machine sees it, from within one activation.
pub(crate) struct Departure {
    pub(crate) image: ExitImage,
    pub(crate) removed: Removed,
    /// The activation's function.
    pub(crate) function: usize,
    /// Whether compiled code called it.
    pub(crate) has_caller: bool,
}

impl World {
    /// What an exit shows, and the function that returns after it.
    pub(crate) fn exit_image(&self, machine: &dyn Machine, exit: &Departure) -> (ExitImage, usize) {
        let (rules, mut image) = (&self.exit_rules, exit.image.clone());
        let function = if rules.ends_all { self.entered } else { exit.function };
        if rules.ends_all {
            let Outline { name, last_site, .. } = &rules.functions[function];
            let is_own =
                |site: &SiteId| last_site.is_some_and(|other| site.index() <= other.index());
            image.function.clone_from(name);
            image.site =
                image.site.filter(|site| !exit.has_caller && !rules.has_tail_calls && is_own(site));
            image.frames.splice(0..0, machine.walk(self));
            image.resumes |= image.frames.iter().any(|frame| !frame.handlers.is_empty());
        }
        // An object that has been removed is not blamed.
        image.guilty.take_if(|guilty| matches!(guilty, Datum::Unnamed(_)));
        let may_be_trimmed = !image.resumes || rules.ends_all;
        if rules.may_trim && may_be_trimmed && image.reason == Reason::CalleeFailed {
            image.frames.iter_mut().for_each(FrameImage::drop_slots);
        }
        (image, function)
    }

    /// Invents the results of the whole call from outside, which a helper is about to jump out of.
    pub(super) fn end_call(&mut self, hash: u64) {
        let types = &self.exit_rules.functions[self.entered].signature.results;
        self.final_results = Some(self.invent(types, hash));
    }

    /// Plays the interpreter after an exit: records it, collects, and invents results.
    pub(crate) fn finish_exit(&mut self, machine: &mut dyn Machine, exit: &Departure) -> Results {
        let (image, function) = self.exit_image(machine, exit);
        self.tally.inlined_exits += usize::from(
            image.site.is_none() && !exit.has_caller && !self.exit_rules.has_tail_calls,
        );
        let hash = hash_of(image.frames.iter().flat_map(|frame| &frame.slots));
        self.record_event(Event::Exit(image), &exit.removed, Sight::AllMemory);
        self.collect(machine);
        self.invent(&self.exit_rules.functions[function].signature.results, hash)
    }
}
