//! What a run shows of itself, in a form that two correct runs share exactly.
//!
//! All that may rightly differ is left out: the addresses of objects and of the stack, the payloads of
//! NaNs, and whether a box or an object was made or is still to be made.

use std::fmt::{self, Display, Formatter};

use ripcord_core::ir::{Handler, Reason, SiteId};

use crate::random::mix;
use crate::world::cell_name;

/// A value, as far as it is specified.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Datum {
    /// A slot without a value.
    Dead,
    /// A boolean.
    Bool(bool),
    /// An integer of any width, extended by its sign.
    Signed(i64),
    /// An integer of any width, extended with zeros.
    Unsigned(u64),
    /// The bits of an `f32`. All NaNs have the same.
    F32(u32),
    /// The bits of an `f64`. All NaNs have the same.
    F64(u64),
    /// The null traced reference.
    Null,
    /// A boxed `i32`.
    Small(i32),
    /// A boxed boolean.
    Truth(bool),
    /// A boxed `f64`, as in [`Datum::F64`].
    Number(u64),
    /// The record with this number, counted from one.
    Record(u64),
    /// An object of one of the schema's kinds. They are numbered from one, as events first show them.
    Object(u64),
    /// Such an object by its address, until an event shows it. No trace has one.
    Unnamed(u64),
    /// A counted reference.
    Counted(u64),
    /// Some address in a stack frame.
    Stack,
    /// Bits that are no value of their type, such as a reference that the collector did not update.
    Wild(u64),
}

impl Datum {
    /// Folds the datum into a hash.
    pub(crate) fn mix_into(self, hash: u64) -> u64 {
        let (kind, word) = match self {
            Datum::Dead => (0, 0),
            Datum::Bool(truth) => (1, truth.into()),
            Datum::Signed(number) => (2, number as u64),
            Datum::Unsigned(number) => (3, number),
            Datum::F32(bits) => (4, bits.into()),
            Datum::F64(bits) => (5, bits),
            Datum::Null => (6, 0),
            Datum::Small(number) => (7, number as u64),
            Datum::Number(bits) => (8, bits),
            Datum::Record(number) => (9, number),
            Datum::Counted(bits) => (10, bits),
            Datum::Stack => (11, 0),
            Datum::Wild(bits) => (12, bits),
            Datum::Truth(truth) => (13, truth.into()),
            Datum::Object(name) => (14, name),
            Datum::Unnamed(_) => (15, 0),
        };
        mix(hash.wrapping_add(kind), word)
    }
}

/// One source-level frame.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct FrameImage {
    /// The embedder's number for the function.
    pub function: u32,
    /// Where the interpreter would resume.
    pub position: u32,
    /// How many of the slots are locals.
    pub locals: u32,
    /// How many of the slots are cells.
    pub cells: u32,
    /// The active handlers, outermost first.
    pub handlers: Vec<Handler>,
    /// The locals, the cells and the operand stack.
    pub slots: Vec<Datum>,
}

impl FrameImage {
    /// Leaves what a backtrace needs.
    pub(crate) fn drop_slots(&mut self) {
        (self.locals, self.cells, self.slots) = Default::default();
    }
}

/// An object, as an event finds it.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ObjectImage {
    /// Its number in [`Datum::Object`].
    pub name: u64,
    /// The name of its kind.
    pub kind: String,
    /// What its fields hold.
    pub fields: Vec<Datum>,
}

/// All that an exit reports.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ExitImage {
    /// The name of the function that left.
    pub function: String,
    /// Where it left, unless that was in a callee, which may or may not have been inlined.
    pub site: Option<SiteId>,
    /// Why.
    pub reason: Reason,
    /// Whether the interpreter goes on, rather than unwinds.
    pub resumes: bool,
    /// The site's description.
    pub description: String,
    /// The site's name.
    pub name: Option<u32>,
    /// The guilty value.
    pub guilty: Option<Datum>,
    /// The rebuilt frames, outermost first.
    pub frames: Vec<FrameImage>,
}

/// Something observable.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Event {
    /// A call of a helper that interacts, or of an invalidated function: its name and arguments.
    Call(String, Vec<Datum>),
    /// The frames that a stack walk found, outermost first.
    Walk(Vec<FrameImage>),
    /// Compiled code left.
    Exit(ExitImage),
    /// The outermost call returned these results.
    Return(Vec<Datum>),
    /// Native code broke the calling convention or gave a helper something invalid.
    Violation(String),
}

impl Event {
    /// Replaces each of the event's values, in the order of the frames.
    pub(crate) fn map_data(&mut self, mut map: impl FnMut(Datum) -> Datum) {
        let (frames, others): (&mut [FrameImage], &mut [Datum]) = match self {
            Event::Call(_, data) | Event::Return(data) => (&mut [], data),
            Event::Walk(frames) => (frames, &mut []),
            Event::Exit(exit) => (&mut exit.frames, exit.guilty.as_mut_slice()),
            Event::Violation(_) => return,
        };
        let slots = frames.iter_mut().flat_map(|frame| &mut frame.slots);
        slots.chain(others).for_each(|datum| *datum = map(*datum));
    }
}

/// An event, and the state of memory at the time.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Moment {
    /// What happened.
    pub event: Event,
    /// The objects that its values lead to, if the event is one that may read memory.
    pub objects: Vec<ObjectImage>,
    /// A hash of the world's memory, if the event is one that may read it.
    pub memory: Option<u64>,
}

/// All that a sequence of calls did.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Trace {
    /// The events, in order. Each call's last is its [`Event::Return`].
    pub moments: Vec<Moment>,
    /// The world's cells at the end.
    pub memory: Vec<Datum>,
}

/// What native code did that no trace shows, since it depends on the optimizer's choices.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Tally {
    /// Calls from outside that went through an entry pointer.
    pub pointer_calls: usize,
    /// Jumps out of helpers.
    pub helper_jumps: usize,
    /// Jumps out of exit handlers.
    pub handler_jumps: usize,
    /// Exits that took the frames of compiled callers.
    pub taken_callers: usize,
    /// How many removed objects its exits made.
    pub rebuilt_objects: usize,
    /// How many of those referred to a removed object.
    pub linked_objects: usize,
    /// How many exits left the code of a callee that was inlined into the function called from outside.
    pub inlined_exits: usize,
}

/// A run whose optional exits another must take too.
pub(crate) struct Guide {
    pub(crate) trace: Trace,
    /// The numbers of the events that are exits forced by stress.
    pub(crate) forced: Vec<usize>,
}

impl Guide {
    /// Whether stress or a left-out region made the run differ from a plain one.
    pub(crate) fn has_optional_exits(&self) -> bool {
        let is_left_out =
            |event: &Event| matches!(event, Event::Exit(exit) if exit.reason == Reason::LeftOut);
        !self.forced.is_empty() || self.trace.events().any(is_left_out)
    }
}

impl Trace {
    /// The events, in order.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.moments.iter().map(|moment| &moment.event)
    }

    /// Says where `found` first departs from this trace, if it does.
    pub fn difference(&self, found: &Trace) -> Option<String> {
        let pairs = self.moments.iter().zip(&found.moments);
        let agreed = pairs.take_while(|(expected, found)| expected == found).count();
        let [expected_event, found_event] =
            [self, found].map(|trace| trace.moments.get(agreed).map(Moment::to_string));
        if expected_event != found_event {
            let show = |event: Option<String>| event.unwrap_or("nothing".into());
            let (expected, found) = (show(expected_event), show(found_event));
            return Some(format!("event {agreed}\n  expected {expected}\n  found    {found}"));
        }
        let cells = self.memory.iter().zip(&found.memory).enumerate();
        let cells: String = (cells.filter(|(_, (expected, found))| expected != found))
            .map(|(cell, (expected, found))| {
                format!("\n  at the end, {}: expected {expected}, found {found}", cell_name(cell))
            })
            .collect();
        match expected_event {
            Some(event) => Some(format!("memory at event {agreed}, {event}{cells}")),
            None => (!cells.is_empty()).then(|| format!("memory{cells}")),
        }
    }
}

/// Shows items with commas between them.
struct List<'a, T>(&'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

impl Display for Datum {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Datum::Dead => f.write_str("dead"),
            Datum::Bool(truth) => write!(f, "{truth}"),
            Datum::Signed(number) => write!(f, "{number}"),
            Datum::Unsigned(number) => write!(f, "{number}u"),
            Datum::F32(bits) => write!(f, "{:?}f", f32::from_bits(bits)),
            Datum::F64(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Datum::Null => f.write_str("null"),
            Datum::Small(number) => write!(f, "small({number})"),
            Datum::Number(bits) => write!(f, "number({:?})", f64::from_bits(bits)),
            Datum::Record(number) => write!(f, "record({number})"),
            Datum::Truth(truth) => write!(f, "truth({truth})"),
            Datum::Object(name) => write!(f, "object({name})"),
            Datum::Unnamed(address) => write!(f, "object({address:#x})"),
            Datum::Counted(bits) => write!(f, "counted({bits:#x})"),
            Datum::Stack => f.write_str("stack"),
            Datum::Wild(bits) => write!(f, "wild({bits:#x})"),
        }
    }
}

impl Display for FrameImage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.function, self.position)?;
        for (what, count) in [("locals", self.locals), ("cells", self.cells)] {
            if count != 0 {
                write!(f, " {what} {count}")?;
            }
        }
        for Handler { position, stack_height } in &self.handlers {
            write!(f, " handler {position}:{stack_height}")?;
        }
        write!(f, " [{}]", List(&self.slots))
    }
}

impl Display for ExitImage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let site = self.site.map_or("callee".into(), |site| site.to_string());
        write!(f, "exit {} {site} {}", self.function.escape_debug(), self.reason.name())?;
        if let Reason::Custom(number) = self.reason {
            write!(f, " {number}")?;
        }
        if !self.description.is_empty() {
            write!(f, " {:?}", self.description)?;
        }
        if let Some(name) = self.name {
            write!(f, " name {name}")?;
        }
        if let Some(guilty) = self.guilty {
            write!(f, " guilty {guilty}")?;
        }
        write!(f, " {} ({})", if self.resumes { "resume" } else { "unwind" }, List(&self.frames))
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Event::Call(name, arguments) => {
                write!(f, "call {}({})", name.escape_debug(), List(arguments))
            }
            Event::Walk(frames) => write!(f, "walk ({})", List(frames)),
            Event::Exit(exit) => exit.fmt(f),
            Event::Return(results) if results.is_empty() => f.write_str("return"),
            Event::Return(results) => write!(f, "return {}", List(results)),
            Event::Violation(cause) => write!(f, "violation: {cause}"),
        }
    }
}

impl Display for ObjectImage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "object({}) = {}({})", self.name, self.kind.escape_debug(), List(&self.fields))
    }
}

impl Display for Moment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.objects[..] {
            [] => self.event.fmt(f),
            objects => write!(f, "{} where {}", self.event, List(objects)),
        }
    }
}

/// One event a line.
impl Display for Trace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.moments.iter().try_for_each(|moment| writeln!(f, "{moment}"))
    }
}
