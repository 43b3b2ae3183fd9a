//! The pipeline, as one table. [`Stage`], [`Passes`] and the compiler's driver all come from it.
//!
//! To add a pass, implement `opt::Pass` in a file of its own, and give it a row:
//!
//! - `stage` starts a new [`Stage`], which observers and the commands can show. `again` runs under an earlier one's name.
//! - `switch` defines a bit of [`Passes`], and `if` uses one. `after` runs the row only if that stage has changed something.
//! - `needs` lists the properties that the pass relies on. The driver first restores any that is stale, by computing an
//!   analysis or by running the row that `provides` it.
//! - `preserves` lists those that still hold when the pass has changed the function. All others are then stale.
//!
//! Between rows the function is always verified and in SSA form, and its control-flow graph is up to date.

/// Hands the table to a macro.
macro_rules! with_pipeline {
    ($consumer:ident) => { $consumer! {
        /// Checks ids, types, dominance, states, and what may lie between a state and its exit
        [stage Verify "verify"] [provides(VERIFIED)] needs() preserves(CFG, SIMPLIFIED) => opt::Verification;
        /// Turns variables and snapshots into SSA values and shared chunks
        [stage Promote "promote" aka "mem2reg"] [provides(SSA)] needs() preserves(CFG, SIMPLIFIED) => opt::SsaConstruction;
        /// Keeps each object alive while addresses from it are used
        [stage Anchor "anchor"] [provides(ANCHORED)] needs() preserves(CFG, SIMPLIFIED) => opt::KeepAliveInsertion;
        /// Refuses what the target cannot do
        [again Verify] [] needs() preserves() => steps::TargetCheck;
        /// In the checking mode, states the embedder's promises as instructions
        [stage Assert "assert"] [] needs() preserves(CFG) => opt::AssertWritten;
        /// Folds instructions and branches, numbers values, and removes needless checks and accesses
        [stage Simplify "simplify" aka "gvn"] [switch SIMPLIFY = 0 provides(SIMPLIFIED)] needs() preserves(CFG) => opt::Simplifier;
        /// Builds, specializes and copies in callees, hottest call first
        [stage Inline "inline"] [switch INLINE = 3] needs(SIMPLIFIED) preserves() => steps::Inline;
        /// Removes the hints that have served their purpose
        [stage Hints "hints"] [] needs(SIMPLIFIED) preserves(CFG, SIMPLIFIED) => opt::InliningHints;
        /// Drops the slots and polls that nothing can observe
        [stage Trim "trim"] [switch TRIM = 8] needs() preserves(CFG, SIMPLIFIED) => opt::Trimmer;
        /// Removes allocations, or makes them where they escape
        [stage Escape "escape" aka "scalar replacement"] [switch ESCAPE = 6] needs(SIMPLIFIED, USES) preserves(CFG) => opt::EscapeAnalysis;
        /// Passes raw values in place of boxes, and makes each box where it is needed
        [stage Unbox "unbox"] [switch UNBOX = 5] needs(SIMPLIFIED) preserves(CFG, SIMPLIFIED) => opt::Unboxer;
        /// Threads jumps and merges blocks
        [stage Clean "clean" aka "simplifycfg"] [switch CLEAN = 7] needs(SIMPLIFIED) preserves() => opt::JumpThreading;
        /// Uses what has been found out about loops and dominators
        [again Simplify] [if GUARDS] needs(SIMPLIFIED) preserves() => steps::SecondWalk;
        /// Merges blocks. Coming after that walk, it leaves counts of uses that later rows can share
        [again Clean] [if CLEAN] needs() preserves(SIMPLIFIED, USES) => opt::BlockMerging;
        /// Peels the first iteration off loops, which takes invariant checks out of the rest
        [stage Peel "peel"] [switch PEEL = 4] needs(SIMPLIFIED, LOOPS) preserves() => opt::Peeler;
        /// Carries what a loop stores to its next iteration's loads
        [stage Carry "carry" aka "scalar promotion"] [if MEMORY after Peel] needs(SIMPLIFIED, LOOPS) preserves(CFG) => opt::ScalarPromotion;
        /// Peeling has given loops' parameters the types of their back edges
        [again Unbox] [if UNBOX after Peel] needs(SIMPLIFIED) preserves(CFG, SIMPLIFIED) => opt::Unboxer;
        /// Threads jumps
        [again Clean] [if CLEAN after Peel] needs(SIMPLIFIED) preserves() => opt::JumpThreading;
        /// Likewise for what peeling has shown
        [again Simplify] [if GUARDS after Peel] needs(SIMPLIFIED) preserves() => steps::SecondWalk;
        /// Merges blocks
        [again Clean] [if CLEAN after Peel] needs() preserves(SIMPLIFIED, USES) => opt::BlockMerging;
        /// Removes the boxes with an identity that only states name
        [again Unbox] [if UNBOX] needs(SIMPLIFIED, USES) preserves(CFG, SIMPLIFIED) => opt::UniqueBoxRemoval;
        /// Makes the others where they escape
        [again Unbox] [if UNBOX] needs(SIMPLIFIED, USES) preserves(CFG) => opt::UniqueBoxPlacement;
        /// Makes each box that may be copied in the blocks that use it
        [stage Sink "sink"] [if UNBOX] needs(SIMPLIFIED, LOOPS) preserves(CFG, SIMPLIFIED) => opt::BoxSinking;
        /// Inserts write barriers
        [stage Barrier "barrier"] [] needs(SIMPLIFIED, USES) preserves(CFG) => opt::BarrierPlacer;
        /// Inserts retains and releases, and lists at each site what is owned
        [stage Own "own" aka "refcount"] [] needs(SIMPLIFIED) preserves(CFG, SIMPLIFIED) => steps::Refcounts;
        /// Removes the promises of types
        [again Hints] [] needs(SIMPLIFIED) preserves(CFG, SIMPLIFIED) => opt::TypeHints;
        /// Removes what nothing needs, and counts uses
        [stage Sweep "sweep" aka "dce"] [provides(USES)] needs() preserves(CFG, SIMPLIFIED) => steps::DeadCode;
        /// Expands the language's operations, visible frames, encoded references, and the arithmetic that the processor lacks
        [stage Lower "lower"] [] needs() preserves() => steps::LanguageOperations;
        /// Publishes frames around the calls that need them
        [again Lower] [] needs() preserves() => steps::VisibleFrames;
        /// States the promises in what the language has expanded
        [again Assert] [] needs() preserves(CFG, SIMPLIFIED) => opt::AssertExpanded;
        /// Decodes tagged and compressed references
        [again Lower] [] needs() preserves(CFG) => steps::EncodedReferences;
        /// Loads and carries as floats the integers that are mostly used as floats' bits
        [stage Retype "retype"] [if UNBOX] needs(SIMPLIFIED, USES, LOOPS) preserves(CFG, SIMPLIFIED) => opt::Retyper;
        /// Turns the promises into tests, which nothing may simplify
        [again Lower] [] needs(SIMPLIFIED, USES) preserves(SIMPLIFIED) => steps::PromiseTests;
        /// Decodes the references in those tests
        [again Lower] [] needs() preserves(CFG, SIMPLIFIED) => steps::TestsReferences;
        /// Hoists what is invariant out of small loops, reduces strength, and unrolls counted loops without their checks
        [stage Loops "loops" aka "licm"] [] needs(SIMPLIFIED, LOOPS) preserves(CFG, SIMPLIFIED, USES) => opt::LoopOptimizer;
        /// Callees and expansions are in now
        [again Verify] [] needs(SIMPLIFIED, USES) preserves() => steps::TargetCheck;
        /// Expands arithmetic
        [again Lower] [] needs(SIMPLIFIED, USES) preserves(CFG, SIMPLIFIED) => steps::Legalization;
        /// Blinds large constants, which nothing may fold again
        [again Lower] [] needs() preserves(CFG, SIMPLIFIED) => steps::ConstantBlinding;
        /// Picks machine instructions, fusing addresses, comparisons and loads
        [stage Select "select" aka "isel"] [] needs(LOOPS, USES) preserves(CFG, SIMPLIFIED, USES) => back_end::Selection;
        /// Gives every operand a register or a frame slot
        [stage Allocate "allocate" aka "regalloc"] [] needs() preserves(CFG, SIMPLIFIED, USES) => back_end::RegisterAllocation;
        /// Writes the machine code, with short jumps where they fit and cold code last
        [stage Encode "encode" aka "emit"] [] needs() preserves(CFG, SIMPLIFIED, USES) => back_end::Emission;
        /// Writes the metadata of exits and safepoints
        [stage Describe "describe" aka "stack maps"] [] needs() preserves(CFG, SIMPLIFIED, USES) => back_end::Description;
    } };
}
pub(crate) use with_pipeline;

macro_rules! define_names {
    ($(
        #[doc = $doc:literal]
        [$(stage $stage:ident $name:literal $(aka $alias:literal)?)? $(again $earlier:ident)?]
        [$(switch $switch:ident = $bit:literal)? $(if $used:ident)? $(after $leader:ident)? $(provides $provided:tt)?]
        needs $needed:tt preserves $preserved:tt => $pass:ty;
    )*) => {
        /// A step of the pipeline. One with nothing to do is skipped, and some run more than once.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub enum Stage {
            $($(#[doc = $doc] $(#[doc(alias = $alias)])? $stage,)?)*
        }

        impl Stage {
            /// Every stage, in the order of their first runs.
            pub const ALL: &[Stage] = &[$($(Stage::$stage,)?)*];

            /// Its name, in lower case.
            pub const fn name(self) -> &'static str {
                match self { $($(Stage::$stage => $name,)?)* }
            }

            /// What it does, in a line.
            pub const fn summary(self) -> &'static str {
                match self { $($(Stage::$stage => $doc.trim_ascii(),)?)* }
            }
        }

        bitflags::bitflags! {
            /// The optional passes. All are on by default: switch one off only to find a fault, or its worth.
            #[derive(Clone, Copy, PartialEq, Eq, Debug)]
            pub struct Passes: u16 {
                $($(#[doc = $doc] const $switch = 1 << $bit;)?)*
                /// A part of `SIMPLIFY`: removes the checks that types, branches, ranges and earlier checks decide
                const GUARDS = 1 << 1;
                /// A part of `SIMPLIFY`: removes repeated loads, dead stores and repeated patch points
                const MEMORY = 1 << 2;
                /// A part of the stage `loops`: hoists invariant computations and loads
                const LICM = 1 << 9;
                /// A part of the stage `loops`: turns products of induction variables into sums
                const STRENGTH = 1 << 10;
                /// A part of the stage `loops`: runs most iterations in an unrolled copy without range checks
                const SPLIT = 1 << 11;
                /// A part of the stage `loops`: turns short branches into selects
                const IF_CONVERSION = 1 << 12;
            }
        }
    };
}

with_pipeline!(define_names);

impl Passes {
    /// The name of one pass.
    pub fn name(self) -> &'static str {
        self.iter_names().next().map_or("", |(name, _)| name)
    }
}

impl Default for Passes {
    fn default() -> Self {
        Self::all()
    }
}
