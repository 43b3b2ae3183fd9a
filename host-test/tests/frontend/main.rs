//! `ripcord_core::frontend`: its analyses beside their definitions, its refusals, and a machine that is built on it.

mod definitions;
mod refusals;
mod registers;
mod running;
