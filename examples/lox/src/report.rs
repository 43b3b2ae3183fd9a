//! What a run leaves behind: its result, and counters that describe it.

use core::fmt;

use crate::error::Error;

/// How a run went.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Report {
    /// Whether the program ran to its end.
    pub result: Result<(), Error>,
    /// What the JIT and the collector did meanwhile.
    pub stats: Stats,
}

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What the JIT and the collector did. Displays as one `name: number` line each.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl fmt::Display for Stats {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                $(writeln!(out, "{}: {}", stringify!($name), self.$name)?;)*
                Ok(())
            }
        }
    };
}

stats! {
    /// Functions and loops compiled, each recompile included.
    functions_compiled,
    /// How many of those were loops.
    loops_compiled,
    /// Compiles that failed, which leaves the code interpreted.
    compile_failures,
    /// Times that the interpreter moved a running loop into compiled code.
    osr_entries,
    /// Times that it made a call into compiled code.
    calls_entered,
    /// Times that hot code was left to the interpreter, because the call was too deep.
    too_deep,
    /// Calls replaced by the body of their callee.
    inlined_calls,
    /// Guards and patch points removed, or moved out of a loop.
    guards_removed,
    /// Allocations removed on every path.
    allocations_removed,
    /// Exits to the interpreter because a guess was wrong, or was forced to look so.
    deopts,
    /// Compiled functions and loops discarded because something that they assumed changed.
    invalidations,
    /// Places at which compiled code can exit.
    exit_sites,
    /// The work of the interpreter: one for each instruction, and more for those that leave its fast path.
    interpreted,
    /// Microseconds spent translating, compiling and installing.
    compile_us,
    /// Machine code produced.
    code_bytes,
    /// Frame states and root maps produced.
    metadata_bytes,
    /// Garbage collections.
    collections,
    /// The most instance layouts that existed at once.
    peak_layouts,
}
