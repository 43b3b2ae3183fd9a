//! How a program is run, and what comes of it.

use std::num::NonZero;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ripcord_core::{Options, Passes};

/// How to run a program. Each period says that every so many of its events are forced.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many calls make a function hot, and how many iterations a loop. With `None`, nothing is compiled.
    pub threshold: Option<u32>,
    /// The optional passes that run.
    pub passes: Passes,
    /// Whether to prove each register allocation right.
    pub check_allocation: bool,
    /// Whether compiled code tests the machine's promises to the compiler. A broken one is a violation.
    pub check_promises: bool,
    /// Whether an exception that recurs is handled in compiled code.
    pub hot_handlers: bool,
    /// Of guards that exit.
    pub exit_period: Option<NonZero<u32>>,
    /// Of operations left to the runtime that invalidate code.
    pub invalidation_period: Option<NonZero<u32>>,
    /// Of resumptions from the interpreter that turn a compiled generator into a frame.
    pub thaw_period: Option<NonZero<u32>>,
    /// Of `print` instructions that raise. This one changes what the program does.
    pub raise_period: Option<NonZero<u32>>,
    /// The allocation that fails, counted from one.
    pub failing_allocation: Option<NonZero<u32>>,
    /// The release that is left out of compiled code, counted from one, to show that the checks notice.
    pub omitted_release: Option<NonZero<u32>>,
    /// Whether compiled code tallies its retains and releases, as the interpreter always does.
    pub tallies: bool,
    /// Whether to keep each function's IR, with its retains and releases.
    pub dumps: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threshold: Some(200),
            passes: Passes::all(),
            check_allocation: false,
            check_promises: false,
            hot_handlers: true,
            exit_period: None,
            invalidation_period: None,
            thaw_period: None,
            raise_period: None,
            failing_allocation: None,
            omitted_release: None,
            tallies: false,
            dumps: false,
        }
    }
}

impl Settings {
    /// The settings of a run that compiles nothing.
    pub fn interpreted() -> Self {
        Self { threshold: None, ..Self::default() }
    }

    pub(super) fn options(&self) -> Options {
        let Self { passes, check_allocation, check_promises, .. } = *self;
        let features = ripcord_host_linux::cpu_features();
        Options {
            features,
            passes,
            check_allocation: check_allocation.into(),
            check_promises: check_promises.into(),
            stress: self.exit_period.is_some(),
            ..Options::default()
        }
    }
}

/// How a program ended.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Ending {
    /// `main` returned this.
    Returned(String),
    /// `main` raised this.
    Raised(String),
    /// An allocation failed. No handler catches that.
    OutOfMemory,
    /// The native stack ran out. Nor that.
    TooDeep,
}

macro_rules! features {
    ($($variant:ident $name:literal,)*) => {
        /// Something that a run counts.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum Feature {
            $(#[doc = $name] $variant,)*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Feature] = &[$(Feature::$variant),*];

            /// What it is, in a few words.
            pub const fn name(self) -> &'static str {
                match self { $(Feature::$variant => $name,)* }
            }
        }
    };
}

features! {
    Compile "compiled function",
    LoopEntry "loop entry",
    GeneratorLoopEntry "loop entry in a generator",
    InlinedCall "inlined call",
    RemovedAllocation "removed allocation",
    DefaultArgument "compiled default argument",
    HotHandler "compiled handler",
    BatchedRelease "batch of releases",
    GuardExit "failed guard",
    ForcedExit "forced exit",
    InvalidatedExit "exit from invalid code",
    UnsetExit "exit for an unset variable",
    RaiseExit "exit that raises",
    FailureExit "exit for a failed call",
    HandlerExit "exit with handlers",
    UnwindingExit "exit that unwinds",
    InvalidUnwinding "exit that unwinds invalid code",
    InlinedExit "exit with inlined frames",
    InlinedFailure "exception in inlined frames",
    MethodExit "exit with a pending method",
    RebuiltObject "object made by an exit",
    RebuiltBox "real made by an exit",
    GeneratorExit "exit from a generator",
    CompiledResume "compiled generator resumed",
    CompiledThrow "compiled generator thrown into",
    Thaw "compiled generator thawed",
    DroppedSleeper "compiled generator dropped",
    Invalidation "invalidation",
    FinalizerInvalidation "invalidation by a finalizer",
    Finalizer "finalizer",
    Cycle "collected cycle",
    FailedAllocation "failed allocation",
    FailedInCode "failed allocation in code",
    FailedInExit "failed allocation in an exit",
    Abandonment "abandoned callers",
}

/// How often each feature was reached.
#[derive(Clone, Debug)]
pub struct Features([u64; Feature::ALL.len()]);

impl Default for Features {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Index<Feature> for Features {
    type Output = u64;

    fn index(&self, feature: Feature) -> &u64 {
        &self.0[feature as usize]
    }
}

impl IndexMut<Feature> for Features {
    fn index_mut(&mut self, feature: Feature) -> &mut u64 {
        &mut self.0[feature as usize]
    }
}

/// What a run did.
#[derive(Clone, Debug)]
pub struct Report {
    /// The printed lines.
    pub output: Vec<String>,
    /// How many of them came before the end of `main`. The others are from the last finalizers.
    pub lines_of_main: usize,
    /// How `main` ended.
    pub ending: Ending,
    /// Whether an allocation failed, in `main` or afterwards.
    pub has_run_out: bool,
    /// Leaks, double frees, uses after free, finalizers that did not run once, and failed compiles.
    pub violations: Vec<String>,
    /// Changes to the count of a mortal object while `main` ran.
    pub count_operations: u64,
    /// How many objects and buffers were allocated.
    pub allocations: u32,
    /// How long `main` took, compiling included.
    pub time: Duration,
    /// How often each feature was reached.
    pub features: Features,
    /// The IR that was asked for.
    pub dumps: Vec<String>,
}

impl Report {
    /// Checks this run's heap, and that it did what the interpreter's did. Compiled code allocates less, so one
    /// that has run out of memory need only have done the same until then.
    pub fn agrees_with(&self, expected: &Report) -> Result<()> {
        ensure!(self.violations.is_empty(), "{}", self.violations.join(", "));
        let [ours, theirs] = [self, expected].map(|report| {
            if self.has_run_out { &report.output[..report.lines_of_main] } else { &report.output }
        });
        if let Some((number, (found, wanted))) =
            (1..).zip(ours.iter().zip(theirs)).find(|(_, pair)| pair.0 != pair.1)
        {
            bail!("line {number} is {found}, and should be {wanted}");
        }
        let is_cut_short =
            self.ending == Ending::OutOfMemory && self.has_run_out && ours.len() <= theirs.len();
        ensure!(
            is_cut_short || ours.len() == theirs.len(),
            "it prints {} lines, not {}",
            ours.len(),
            theirs.len()
        );
        ensure!(
            is_cut_short || self.ending == expected.ending,
            "it ends as {:?}, not as {:?}",
            self.ending,
            expected.ending
        );
        Ok(())
    }
}
