//! The passes that improve IR in place. Each takes a verified function and leaves one.

mod bypass;
mod carry;
mod clean;
mod copy;
mod escape;
mod inline;
mod log;
mod own;
mod peel;
mod promote;
mod remap;
mod replacements;
mod simplify;
mod sink;
mod sweep;
mod trim;
mod unbox;
mod workbench;

pub(crate) use bypass::Bypasser;
pub(crate) use carry::Carrier;
pub(crate) use clean::{Cleaner, Cleaning};
pub(crate) use escape::Escape;
pub(crate) use inline::Inliner;
pub use inline::{CostCache, InlineLimits, Inlining};
pub use log::{CallSite, Cause, Log, Passes, Remark, Verdict};
pub(crate) use own::Owner;
pub(crate) use peel::{Peeler, Round};
pub(crate) use replacements::Replacements;
pub(crate) use sink::Sinker;
pub(crate) use sweep::Uses;
pub(crate) use trim::{Trimmer, remove_hints};
pub(crate) use unbox::Unboxer;
pub(crate) use workbench::{Admission, Workbench, speculates};
