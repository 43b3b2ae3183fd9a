//! Units, and the table of what the tier knows of each.
//!
//! The row of a removed unit is reused, so the table grows only with the units that exist at once. A row counts its
//! uses, and an id has that count, so an old id never reaches the code of a newer unit.

use alloc::vec::Vec;
use core::num::NonZero;
use core::ops::{Index, IndexMut};

use super::fallback::Link;
use crate::runtime::CodeId;

/// What is compiled as one: a function, or a loop for an interpreted frame to jump into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Unit {
    number: u32,
    generation: Option<NonZero<u32>>,
}

impl Unit {
    /// Whichever unit has this number at the time. A language that adds its functions in order needs no table of them.
    #[inline]
    pub const fn numbered(number: u32) -> Self {
        Self { number, generation: None }
    }

    /// Units are numbered from zero as they are added. The number of a removed one is given out again.
    #[inline]
    pub const fn number(self) -> u32 {
        self.number
    }
}

/// How large a unit is. A rough figure will do.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Size {
    /// The bytecode instructions that it translates.
    pub instructions: usize,
    /// The slots in its interpreter frame.
    pub slots: usize,
}

impl Size {
    /// How many times as long as the smallest an exit from the unit takes.
    pub(super) fn exit_weight(self) -> u64 {
        /// Past a small frame, an exit takes as long again for every so many slots.
        const SLOTS_AN_EXIT: usize = 4;
        const SMALL_FRAME: usize = 32;
        (1 + self.slots.saturating_sub(SMALL_FRAME) / SLOTS_AN_EXIT) as u64
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Interpreted,
    /// Its job has not come back.
    Compiling,
    Compiled(CodeId),
    /// It stays interpreted.
    GivenUp,
    Removed,
}

pub(super) struct State {
    pub(super) runs: u64,
    /// It is hot once `runs` has reached this.
    pub(super) hot_at: u64,
    pub(super) status: Status,
    /// Its entry leads to the interpreter, although it has code.
    pub(super) is_diverted: bool,
    /// Its runs may be too short to be worth an entry from the interpreter.
    pub(super) is_brief: bool,
    pub(super) has_deferred: bool,
    generation: NonZero<u32>,
    pub(super) size: Size,
    /// The function that it is, or is in.
    pub(super) function: Unit,
    /// The loop or function around a loop.
    pub(super) outer: Option<Unit>,
    /// All those of a function.
    pub(super) loops: Vec<Unit>,
    pub(super) link: Option<Link>,
    /// What compiling it was last reckoned to cost.
    pub(super) price: u64,
    /// How many of its runs are in the tier's estimate of the interpreter's work.
    pub(super) estimated_runs: u64,
    /// How many compiles of a function or of its loops have failed.
    pub(super) failures: u32,
    pub(super) discards: u32,
}

impl State {
    /// Leaves the next `runs` to the interpreter.
    pub(super) fn wait(&mut self, runs: u64) {
        if self.status != Status::GivenUp {
            self.hot_at = self.runs.saturating_add(runs);
        }
    }

    pub(super) fn give_up(&mut self) {
        (self.status, self.hot_at) = (Status::GivenUp, u64::MAX);
    }

    #[inline]
    fn is_named_by(&self, unit: Unit) -> bool {
        unit.generation.is_none_or(|generation| generation == self.generation)
    }
}

#[derive(Default)]
pub(super) struct Units {
    rows: Vec<State>,
    vacant: Vec<u32>,
}

impl Units {
    pub(super) fn add(&mut self, outer: Option<Unit>, size: Size, threshold: u32) -> Unit {
        let function = outer.map(|outer| self[outer].function);
        let next = u32::try_from(self.rows.len()).expect("there are fewer than 2^32 units");
        let number = self.vacant.pop().unwrap_or(next);
        let generation =
            self.rows.get(number as usize).map_or(NonZero::<u32>::MIN, |row| row.generation);
        let unit = Unit { number, generation: Some(generation) };
        let state = State {
            runs: 0,
            hot_at: threshold.into(),
            status: Status::Interpreted,
            is_diverted: false,
            is_brief: false,
            has_deferred: false,
            generation,
            size,
            function: function.unwrap_or(unit),
            outer,
            loops: Vec::new(),
            link: None,
            price: 0,
            estimated_runs: 0,
            failures: 0,
            discards: 0,
        };
        match self.rows.get_mut(number as usize) {
            Some(row) => *row = state,
            None => self.rows.push(state),
        }
        if let Some(function) = function {
            self[function].loops.push(unit);
        }
        unit
    }

    pub(super) fn remove(&mut self, unit: Unit) {
        let row = &mut self[unit];
        // It is hot, so that counting it leads to a method that notices.
        (row.status, row.hot_at) = (Status::Removed, 0);
        // A row that has run out of generations is left empty.
        if let Some(next) = row.generation.checked_add(1) {
            row.generation = next;
            self.vacant.push(unit.number);
        }
    }

    /// The id that names this unit and no later one.
    pub(super) fn exact(&self, unit: Unit) -> Unit {
        Unit { generation: Some(self[unit].generation), ..unit }
    }

    #[inline]
    pub(super) fn get(&self, unit: Unit) -> Option<&State> {
        let row = self.rows.get(unit.number as usize);
        row.filter(|row| row.is_named_by(unit) && row.status != Status::Removed)
    }

    /// For the hot path: a number may still reach an empty row.
    #[inline]
    pub(super) fn row(&mut self, unit: Unit) -> &mut State {
        let row = self.rows.get_mut(unit.number as usize);
        row.filter(|row| row.is_named_by(unit)).unwrap_or_else(|| no_such_unit())
    }
}

impl Index<Unit> for Units {
    type Output = State;

    #[inline]
    fn index(&self, unit: Unit) -> &State {
        self.get(unit).unwrap_or_else(|| no_such_unit())
    }
}

impl IndexMut<Unit> for Units {
    #[inline]
    fn index_mut(&mut self, unit: Unit) -> &mut State {
        let row = self.row(unit);
        if row.status == Status::Removed { no_such_unit() } else { row }
    }
}

#[cold]
#[inline(never)]
fn no_such_unit() -> ! {
    panic!("the unit has been removed, or is not of this tier")
}
