//! Facts about a function's graph. None of these changes the function. `opt::PassContext` keeps those that
//! passes share, and knows when they are stale.

mod ancestry;
mod cfg;
mod clobbers;
mod collection_points;
mod layout;
mod loops;
mod provenance;
mod semidominators;
mod state_walk;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use ancestry::Ancestry;
pub(crate) use cfg::{Cfg, Predecessor, Region};
pub(crate) use clobbers::Clobbers;
pub(crate) use collection_points::CollectionPoints;
pub(crate) use layout::Layout;
pub(crate) use loops::Loops;
pub(crate) use provenance::{MOST_OWNERS, Provenance, dereferenced, sources};
pub(crate) use state_walk::StateWalk;
