//! The passes that improve IR in place. Each takes a verified function and leaves one.

mod evaluate;
mod fold;
mod numbering;
mod promote;
mod replacements;
mod simplify;
mod sweep;

pub(crate) use promote::Promoter;
pub(crate) use replacements::Replacements;
pub(crate) use simplify::{Edges, Simplifier};
pub(crate) use sweep::{Sweeper, Uses};
