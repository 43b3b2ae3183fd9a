//! The builder for translating bytecode: it keeps the interpreter's frame, and leads from one instruction to the next.
//!
//! Each word of each slot is a variable, so the translation of an instruction may branch and join as it likes. A slot's variables are
//! unset once it is dead, and so snapshots leave it out. What the translation does is checked against the description, because a
//! difference between them would otherwise show only at a rare exit.

mod control;
mod slots;
mod states;

use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use self::control::Worklist;
pub use self::slots::SlotType;
use self::slots::Write;
use super::Flow;
use super::flow::Place;
use crate::ir::{Block, Builder, Frame, State, Type, Variable};

/// A [`Builder`] that also keeps the frame of the interpreter whose bytecode it translates. It has all of a builder's methods.
///
/// Call [`enter`](Self::enter), and then translate whatever [`next_instruction`](Self::next_instruction) gives. As with a builder,
/// no method fails: a translation that departs from the description is reported, with its position, when the function is compiled.
pub struct FrameBuilder<'a, T: SlotType = Type> {
    b: Builder<'a>,
    flow: &'a Flow,
    function: u32,
    /// Slot by slot, and word by word.
    variables: Vec<Variable>,
    /// How many of the embedder's own variables come before those in `frame`.
    extras: usize,
    frame: Frame,
    position: usize,
    place: &'a Place,
    /// Until the first instruction, `position` is where the unit is entered.
    has_started: bool,
    /// How many slots are in use.
    top: usize,
    /// The block in which the current instruction began.
    first_block: Option<Block>,
    /// What the current instruction has written.
    writes: Vec<Write<T::Value>>,
    /// Each slot's value, and the run in which that was set. A run is a stretch of instructions without a join.
    known: Vec<Option<(u32, T::Value)>>,
    run: u32,
    /// How many more variables may be unset.
    credit: usize,
    /// The current instruction's state, and the block that has it.
    state: Option<(Option<Block>, State)>,
    worklist: Worklist,
}

impl<'a, T: SlotType> FrameBuilder<'a, T> {
    /// Takes a builder that is in the entry block, of a whole function or of a body to inline. States name the function by the
    /// number `function`. Each slot holds a value of the type `ty`, or of an array of types, such as a tag and a payload.
    pub fn new(b: Builder<'a>, flow: &'a Flow, function: u32, ty: T) -> Self {
        Self::with_extras(b, flow, function, ty, &[])
    }

    /// Like [`new`](Self::new), for a frame that holds more than its slots, such as its closure. Each state starts with the
    /// variables `extras`, which are the embedder's to set. An exit counts them among the locals, unless the frame is all operands.
    pub fn with_extras(
        mut b: Builder<'a>,
        flow: &'a Flow,
        function: u32,
        ty: T,
        extras: &[Variable],
    ) -> Self {
        let words = (0..flow.tallest * T::WORDS).map(|index| b.variable(ty.word(index % T::WORDS)));
        let mut variables: Vec<_> = extras.iter().copied().chain(words).collect();
        let (frame, place) = (b.frame(&variables), &flow.places[0]);
        variables.drain(..extras.len());
        Self {
            b,
            flow,
            function,
            variables,
            extras: extras.len(),
            frame,
            position: flow.shape.code.start,
            place,
            has_started: false,
            top: place.top as usize,
            first_block: None,
            writes: Vec::new(),
            known: vec![None; flow.tallest],
            run: 0,
            credit: 0,
            state: None,
            worklist: Worklist::default(),
        }
    }

    /// The flow of the function that is being translated.
    pub fn flow(&self) -> &'a Flow {
        self.flow
    }

    /// The position of the instruction that is being translated.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    #[cold]
    fn misuse(&mut self, cause: &'static str) {
        self.b.reject(self.position as u32, cause);
    }
}

impl<'a, T: SlotType> Deref for FrameBuilder<'a, T> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.b
    }
}

impl<'a, T: SlotType> DerefMut for FrameBuilder<'a, T> {
    fn deref_mut(&mut self) -> &mut Builder<'a> {
        &mut self.b
    }
}
