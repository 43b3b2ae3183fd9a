//! Decides what to compile and when, and looks after the code from then until it is freed.
//!
//! A [`Tier`] has a [`Unit`] for each function and loop. At each call or back edge the interpreter asks it to
//! [`decide`](Tier::decide): interpret, enter code, or translate for a [`Job`]. The exit handler tells it of
//! [exits](Tier::exited), and the language of [broken assumptions](Tier::invalidate). What to guess stays with the language.
//!
//! The tier takes each ticket before it hands out the job, frees only through the runtime's own wait for running frames,
//! and bounds each unit's compiles. It counts work and never time, so a program compiles the same on every run.
//!
//! The module is optional, and uses nothing but core's public API.

mod discard;
mod fallback;
mod job;
mod policy;
mod schedule;
mod unit;

use alloc::vec::Vec;

use hashbrown::HashMap;

pub use fallback::Fallback;
pub use job::{Context, Job, JobError};
pub use policy::{Costs, Policy};
pub use schedule::Decision;
pub use unit::{Size, Unit};

use crate::ir::Function;
use crate::runtime::{CodeId, Runtime};
use unit::{Status, Units};

/// The units of a program, with their counters and their code.
pub struct Tier {
    /// For threads, roots, holds and reports. Code that is installed here directly belongs to no unit.
    pub runtime: Runtime,
    policy: Policy,
    units: Units,
    /// The unit of all code that has not been discarded.
    owners: HashMap<CodeId, Unit>,
    stubs: fallback::Stubs,
    /// The last job's, for its memory.
    spare_function: Option<Function>,
    /// Counted objects that were retained for code that was then refused.
    refused_objects: Vec<u64>,
    largest_stack_bytes: usize,
    /// How often the interpreter has been told to enter code.
    entries: u64,
    /// The prices of all jobs so far.
    spent: u64,
    /// The interpreter's work, as far as the counters show it.
    estimated_work: u64,
}

impl Tier {
    /// A tier without units.
    pub fn new(runtime: Runtime, policy: Policy) -> Self {
        Self {
            runtime,
            policy,
            units: Units::default(),
            owners: HashMap::new(),
            stubs: HashMap::new(),
            spare_function: None,
            refused_objects: Vec::new(),
            largest_stack_bytes: 0,
            entries: 0,
            spent: 0,
            estimated_work: 0,
        }
    }

    /// Adds a function, which starts cold.
    pub fn add_function(&mut self, size: Size) -> Unit {
        self.units.add(None, size, self.policy.threshold)
    }

    /// Adds a loop that lies directly within `outer`, which is a function or another loop.
    pub fn add_loop(&mut self, outer: Unit, size: Size) -> Unit {
        self.units.add(Some(outer), size, self.policy.threshold)
    }

    /// Removes a function that will not be called again, with its loops, its code and its entry. Frames that are running
    /// the code go on, installed callers reach its fallback, and a job for it installs nothing.
    ///
    /// # Panics
    ///
    /// If the unit is a loop.
    pub fn remove(&mut self, function: Unit) {
        assert!(self.units[function].outer.is_none(), "a loop is removed with its function");
        let loops = core::mem::take(&mut self.units[function].loops);
        for unit in loops.into_iter().chain([function]) {
            self.discard(unit);
            self.remove_entry(unit);
            self.units.remove(unit);
        }
    }

    /// Whether the unit has been added, and not removed. The other methods panic on any other unit.
    pub fn has(&self, unit: Unit) -> bool {
        self.units.get(unit).is_some()
    }

    /// A unit's code. This counts nothing.
    #[inline]
    pub fn code(&self, unit: Unit) -> Option<CodeId> {
        match self.units[unit].status {
            Status::Compiled(code) => Some(code),
            _ => None,
        }
    }

    /// The unit whose code this is, unless it has been discarded.
    pub fn unit_of(&self, code: CodeId) -> Option<Unit> {
        self.owners.get(&code).copied()
    }

    /// The calls or iterations that were left to the interpreter, and so are in its feedback.
    pub fn runs(&self, unit: Unit) -> u64 {
        self.units[unit].runs
    }

    /// False once a unit has been wrong too often. Its translation should then neither guess nor assume, in what it
    /// inlines too.
    pub fn may_guess(&self, unit: Unit) -> bool {
        self.units[unit].discards < self.policy.guesses
    }

    /// The most native stack that one activation takes, of all the code that the tier has ever installed.
    pub fn largest_stack_bytes(&self) -> usize {
        self.largest_stack_bytes
    }
}
