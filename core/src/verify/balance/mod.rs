//! Proves that the retains and releases in a function balance.
//!
//! It counts the references that the code owns to each value. A block's count for a value that it starts with is an
//! unknown, and each edge, site and return gives an [equation](equations) about those:
//!
//! ```text
//!     x = call make()        ; x: 1
//!     jump next(x)           ; 1 = x' + y'
//! next(y: counted):          ; x: x', y: y'
//!     retain x
//!     return x               ; x' + 1 - 1 = 0, and y' = 0. So the edge's equation fails: a reference leaks
//! ```
//!
//! A first walk finds the unknowns. A second, which knows them, also sees a count that falls below zero, and a value
//! that is used once nothing holds it. It reads only the IR, and shares nothing with the pass that wrote the counts.

mod entries;
mod equations;
mod kinds;
#[cfg(test)]
mod tests;
mod walk;

use self::entries::Entries;
use self::walk::BalanceCheck;
use crate::analysis::Cfg;
use crate::ir::{Error, Function, Schema};

/// A function whose counts have just been written. It still has its `adopt`, `exchange` and `has_type` instructions.
#[derive(Clone, Copy)]
pub(crate) struct Counted<'a> {
    pub(crate) function: &'a Function,
    pub(crate) schema: &'a Schema,
    pub(crate) cfg: &'a Cfg,
    /// The values before this number are the embedder's, so any counting among them is its own business.
    pub(crate) first_new: usize,
}

pub(crate) fn check_balance(input: Counted<'_>) -> Result<(), Error> {
    let entries = Entries::of(input)?;
    let mut walk = BalanceCheck::new(input, &entries);
    walk.run()?;
    walk.run()
}
