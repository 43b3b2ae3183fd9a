//! The state of a running program, and the interpreter.
//!
//! An error is stored in the VM, and [`Unwind`] is returned in its place. Each frame that this passes
//! through, interpreted or compiled, adds its line to the trace.

mod call;
mod cursor;
mod interpret;
mod natives;
mod operations;
mod property;
mod text;
mod tier;

use alloc::vec;
use alloc::vec::Vec;

pub(crate) use call::{Call, MAX_DEPTH, function_of};
use natives::NATIVES;
pub(crate) use natives::Native;
use ripcord_core::runtime::Interrupter;
pub(crate) use tier::{Belief, Tier};

use crate::bytecode::{GlobalId, Literal, LiteralId, Position, Program, SiteId};
use crate::class::Classes;
use crate::error::Error;
use crate::feedback::{self, Site};
use crate::heap::{Collect, Heap, Kind, Object, Shape};
use crate::report::{Report, Stats};
use crate::system::System;
use crate::table::Table;
use crate::value::Value;

/// The program is ending, for the reason in [`Vm::error`].
pub(crate) struct Unwind;

pub(crate) type Outcome<T> = Result<T, Unwind>;

/// An interpreted call.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// May be nil if the function captures nothing.
    pub(crate) closure: Value,
    /// The next instruction.
    pub(crate) position: Position,
    /// Where its slots start on the stack.
    pub(crate) base: usize,
    /// The calls in progress, compiled ones and this one included.
    pub(crate) depth: u32,
}

pub(crate) struct Global {
    pub(crate) value: Value,
    /// It was written again after its definition.
    pub(crate) has_changed: bool,
}

impl Global {
    pub(crate) fn defined(&self) -> Option<Value> {
        (self.value != Value::UNDEFINED).then_some(self.value)
    }

    /// Its value, if that has been the only one so far.
    pub(crate) fn constant(&self) -> Option<Value> {
        self.defined().filter(|_| !self.has_changed)
    }
}

/// The whole state of a run. It is also the context that compiled code addresses.
#[repr(C)]
pub(crate) struct Vm<'p, T> {
    /// First, because Ripcord looks for its thread at the start of the context.
    pub(crate) tier: T,
    pub(crate) heap: Heap,
    pub(crate) program: &'p Program,
    pub(crate) stack: Vec<Value>,
    pub(crate) frames: Vec<Frame>,
    /// Never grows, so compiled code can hold the address of an entry.
    pub(crate) globals: Table<GlobalId, Global>,
    pub(crate) literals: Table<LiteralId, Value>,
    pub(crate) sites: Table<SiteId, Site>,
    /// For each position, how often a branch has led there.
    pub(crate) arrivals: Vec<u32>,
    pub(crate) has_ropes: bool,
    pub(crate) classes: Classes,
    pub(crate) system: &'p mut dyn System,
    pub(crate) interrupter: Interrupter,
    pub(crate) stats: Stats,
    error: Option<Error>,
}

impl<'p, T: Tier> Vm<'p, T> {
    pub(crate) fn new(
        program: &'p Program,
        system: &'p mut dyn System,
        pace: Collect,
        tier: T,
    ) -> Self {
        let undefined = |_| Global { value: Value::UNDEFINED, has_changed: false };
        Self {
            tier,
            heap: Heap::new(pace),
            program,
            stack: Vec::new(),
            frames: Vec::new(),
            globals: program.globals.iter().map(undefined).collect(),
            literals: Table::default(),
            sites: program.sites.iter().map(|_| Site::default()).collect(),
            arrivals: vec![0; program.code.len()],
            has_ropes: false,
            classes: Classes::default(),
            interrupter: system.interrupter(),
            system,
            stats: Stats::default(),
            error: None,
        }
    }

    pub(crate) fn run(mut self) -> Report {
        let outcome = self.load().and_then(|script| self.complete(script, 1));
        T::finish(&mut self);
        self.stats.peak_layouts = self.classes.peak_layouts() as u64;
        let result = outcome.map_err(|Unwind| self.error.expect("`raise` began the unwinding"));
        Report { result, stats: self.stats }
    }

    /// Makes the objects that a program starts with, and the call of its top-level code.
    fn load(&mut self) -> Outcome<Call> {
        for literal in self.program.literals.iter() {
            let value = match literal {
                Literal::Number(number) => Value::from(*number),
                Literal::String(text) => self.string(text.as_bytes())?,
            };
            self.literals.push(value);
        }
        for (global, name) in self.program.globals.iter().enumerate() {
            if let Some(native) = NATIVES.iter().position(|native| native.0 == name) {
                let native = self.allocate(Shape::new(Kind::Native, native as u32), 1)?;
                self.globals[GlobalId(global as u32)].value = native.into();
            }
        }
        self.make_closure(self.program.script())?;
        Ok(Call { closure: self.peek(0), base: 0 })
    }

    #[inline]
    pub(crate) fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a frame is running")
    }

    #[inline]
    pub(crate) fn note_arrival(&mut self, position: Position) {
        let count = &mut self.arrivals[position as usize];
        *count = count.saturating_add(1);
    }

    #[inline]
    fn peek(&self, distance: usize) -> Value {
        self.stack[self.stack.len() - 1 - distance]
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Value {
        self.stack.pop().expect("an instruction's operands were pushed")
    }

    /// Replaces all the slots from `base` up by one value.
    #[inline]
    fn replace_from(&mut self, base: usize, value: Value) {
        self.stack[base] = value;
        self.stack.truncate(base + 1);
    }

    /// May move every object.
    #[inline]
    pub(crate) fn allocate(&mut self, shape: Shape, words: usize) -> Outcome<Object> {
        self.make_room(words)?;
        Ok(self.heap.allocate(shape, words))
    }

    /// May move every object, so `bytes` must lie outside the heap.
    fn string(&mut self, bytes: &[u8]) -> Outcome<Value> {
        self.make_room(Object::string_words(bytes.len()))?;
        Ok(self.heap.intern(bytes).into())
    }

    #[inline]
    fn make_room(&mut self, words: usize) -> Outcome<()> {
        if self.heap.has_room(words) { Ok(()) } else { self.collect(words) }
    }

    #[cold]
    fn collect(&mut self, wanted: usize) -> Outcome<()> {
        let mut collector = self.heap.begin_collection(wanted).map_err(|_| self.out_of_memory())?;
        let slots = self.stack.iter_mut().chain(self.literals.iter_mut());
        let closures = self.frames.iter_mut().map(|frame| &mut frame.closure);
        let globals = self.globals.iter_mut().map(|global| &mut global.value);
        slots.chain(closures).chain(globals).for_each(|root| collector.visit(root));
        feedback::visit_roots(&mut self.sites, &mut collector);
        self.tier.visit_roots(&mut collector);
        collector.copy_reachable(&mut self.classes);
        feedback::sweep(&mut self.sites, &collector);
        self.heap.finish_collection(collector, &mut self.classes);
        self.stats.collections += 1;
        Ok(())
    }

    #[inline]
    fn poll(&mut self) -> Outcome<()> {
        if self.interrupter.take() { Err(self.fail("Interrupted.")) } else { Ok(()) }
    }

    #[cold]
    fn raise(&mut self, error: Error) -> Unwind {
        self.error = Some(error);
        Unwind
    }

    #[cold]
    fn fail(&mut self, message: &str) -> Unwind {
        self.raise(Error::Runtime { message: message.into(), trace: Vec::new() })
    }

    pub(crate) fn out_of_memory(&mut self) -> Unwind {
        self.fail("Out of memory.")
    }

    /// Records that the error passed through the instruction at `position`.
    pub(crate) fn add_to_trace(&mut self, position: Position) {
        let Some(Error::Runtime { trace, .. }) = &mut self.error else { return };
        trace.push(self.program.trace_line(position));
    }
}
