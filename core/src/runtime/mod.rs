//! Running compiled code: installing, entering, deoptimizing, invalidating, freeing and walking the stack.
//!
//! A [`Runtime`] owns installed code, in memory from a [`Host`]. The embedder's context starts with a [`Thread`] and
//! implements [`Embedder`]; [`enter`] runs code with it. When a guard fails, the code *exits*: the runtime deoptimizes
//! its frame, and gives the interpreter's frames to [`Embedder::exit`].
//!
//! Helpers and exit handlers get the whole context as `&mut`, and may install, invalidate, collect and enter again
//! while compiled frames are live. So nothing here holds a reference into the context across a call to them. All that
//! running code needs is outside the `Runtime`, in a space that threads share and read without locks.

#![allow(
    unsafe_code,
    reason = "this is the one module that touches machine code and native stacks"
)]

mod area;
mod atomic_stack;
mod deopt;
mod deopt_callers;
mod embedder;
mod enter;
mod entries;
mod entry_pointers;
mod epoch;
mod error;
mod exit_counts;
mod frames;
mod free;
mod generators;
mod helpers;
mod host;
mod install;
mod interrupt;
mod invalidate;
mod longjmp;
mod materialize;
mod multimap;
mod pointer_stubs;
mod prepare;
mod promises;
mod retpolines;
mod space;
mod stack;
mod stack_walk;
mod stubs;
mod thread;
mod trap;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::num::NonZero;

use hashbrown::HashMap;

pub use deopt::{Action, Exit};
pub use embedder::{Embedder, Outcome};
pub use enter::{enter, resume};
pub use entry_pointers::{ContextSource, EntryPointer};
pub use epoch::Parked;
pub use error::{EnterError, RuntimeError};
pub use exit_counts::SiteCount;
pub use frames::{Datum, Frames, RemovedObject, SourceFrame, SourceSlot};
pub use free::Hold;
pub use generators::{Sleeper, thaw};
pub use helpers::{Helper, Rest, Scalar, Two};
pub use host::{Access, Host, Refusal};
pub use interrupt::Interrupter;
pub use invalidate::Ticket;
pub use longjmp::{Mark, unwind};
pub use space::CodeId;
pub use stack::Stack;
pub use stack_walk::CompiledFrame;
pub use thread::Thread;
pub use trap::{Trap, TrapKind};

use crate::list::List;
use crate::{Code, CpuFeatures, Options};
use area::Area;
use multimap::Multimap;
use space::{Installed, Space};

/// Installed code, the entries that lead to it and the assumptions that it relies on.
///
/// Threads share one behind a lock of the embedder's, which running code does not need. Its memory goes back to
/// the host when it and all its [`Thread`]s have been dropped.
#[doc(alias = "code_cache")]
pub struct Runtime {
    space: Arc<Space>,
    /// It is part of each id and ticket that the runtime gives out.
    identity: NonZero<u32>,
    code_area: Area,
    data_area: Area,
    bitmap_area: Area,
    functions: HashMap<CodeId, FunctionData>,
    installs: u64,
    /// The number and the start of each function that has traced references in its object table.
    with_roots: Multimap,
    entries: List<entries::EntryData>,
    /// The numbers of those that have been freed, and that nothing can call any more.
    vacant_entries: Vec<usize>,
    /// For each assumption, the starts of the functions that are still to be patched if it is broken.
    dependents: Multimap,
    history: invalidate::History,
    retired: free::Retired,
    statistics: Statistics,
    /// What constants are blinded with, if the runtime is hardened.
    secret: Option<u64>,
}

/// What changes about installed code, and running it does not need.
#[derive(Default)]
struct FunctionData {
    is_patched: bool,
    is_given_up: bool,
    inbound: entries::Inbound,
    retention: free::Retention,
}

/// Totals over the code that a [`Runtime`] has in memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Functions.
    pub functions: usize,
    /// How many have ever been invalidated.
    pub invalidated: usize,
    /// Their machine code and constants.
    pub code_bytes: usize,
    /// Their metadata.
    pub metadata_bytes: usize,
    /// Their exits, taken or not.
    pub exit_sites: usize,
    /// Entries, those that have been freed and may still be called included.
    pub entries: usize,
    /// The memory that the host has committed.
    pub committed_bytes: usize,
}

impl Statistics {
    /// Adds or subtracts a function.
    fn count(&mut self, code: &Code, change: fn(usize, usize) -> usize) {
        self.functions = change(self.functions, 1);
        self.code_bytes = change(self.code_bytes, code.bytes.len());
        self.metadata_bytes = change(self.metadata_bytes, code.metadata.bytes().len());
        self.exit_sites = change(self.exit_sites, code.metadata.decoder().exit_count());
    }
}

impl Runtime {
    /// A runtime without code. It fails if the host's reservation is not as [`Host`] asks.
    pub fn new(host: impl Host + 'static) -> Result<Self, RuntimeError> {
        let (space, [code_area, data_area, bitmap_area]) =
            Space::new(alloc::boxed::Box::new(host))?;
        Ok(Self {
            identity: space.host.identity(),
            space: Arc::new(space),
            code_area,
            data_area,
            bitmap_area,
            functions: HashMap::new(),
            installs: 0,
            with_roots: Multimap::default(),
            entries: List::default(),
            vacant_entries: Vec::new(),
            dependents: Multimap::default(),
            history: Default::default(),
            retired: Default::default(),
            statistics: Statistics::default(),
            secret: None,
        })
    }

    /// A runtime that takes only [hardened](Options::hardened) code, and whose [`options`](Self::options) make such. Its
    /// entry pointers have retpolines and return thunks too. `secret` must be random, and hidden from the programs.
    pub fn hardened(host: impl Host + 'static, secret: u64) -> Result<Self, RuntimeError> {
        let mut runtime = Self::new(host)?;
        runtime.secret = Some(secret);
        Ok(runtime)
    }

    /// What the host's processor has.
    pub fn features(&self) -> CpuFeatures {
        self.space.features
    }

    /// The default options for code that is to run here.
    pub fn options(&self) -> Options {
        let options = Options { features: self.features(), ..Options::default() };
        self.secret.map_or(options, |secret| options.hardened(secret))
    }

    /// What was installed.
    pub fn code(&self, code: CodeId) -> Result<&Code, RuntimeError> {
        Ok(&self.installed(code)?.code)
    }

    /// Where code starts, for compiled code to call. Native code must use [`enter`] or an [`EntryPointer`].
    pub fn address(&self, code: CodeId) -> Result<u64, RuntimeError> {
        Ok(self.space.address(self.installed(code)?.id.start()))
    }

    /// The code that an address lies in, and how far into it.
    pub fn find(&self, address: u64) -> Option<(CodeId, u32)> {
        self.space.find(address).map(|(installed, offset)| (installed.id, offset))
    }

    /// The sizes of what has been installed.
    pub fn statistics(&self) -> Statistics {
        let areas = [&self.code_area, &self.data_area, &self.bitmap_area];
        let committed_bytes = areas.iter().map(|area| area.committed_bytes()).sum();
        let entries = self.entries.len() - self.vacant_entries.len();
        Statistics { entries, committed_bytes, ..self.statistics }
    }

    fn function(&mut self, code: CodeId) -> Result<&mut FunctionData, RuntimeError> {
        self.functions.get_mut(&code).ok_or(RuntimeError::UnknownCode(code))
    }

    /// For an id from the runtime's own tables.
    fn known(&mut self, code: CodeId) -> &mut FunctionData {
        self.functions.get_mut(&code).expect("no table names code that has been freed")
    }

    fn installed(&self, code: CodeId) -> Result<&Installed, RuntimeError> {
        self.space.get(code).ok_or(RuntimeError::UnknownCode(code))
    }
}
