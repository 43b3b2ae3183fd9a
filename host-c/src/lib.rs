//! Ripcord's C API. `docs/c.md` is its guide, and the package in `header/` makes `ripcord.h` from these files.
//!
//! Items that C sees have their C names, and their doc comments are the header's. Everything that C passes is checked before
//! core sees it: `handle` checks objects, `id` checks ids, and `code` checks the numbers that stand for enums. What cannot
//! be checked is the caller's promise, as the header's first comment lists:
//!
//! - a pointer that is not null leads to what its type says, and
//! - calls that concern one JIT do not run at the same time, but for those that the header exempts.

#![cfg_attr(not(feature = "linux"), no_std)]
#![allow(non_camel_case_types, non_upper_case_globals, reason = "these are the names in C")]
#![allow(unreachable_pub, reason = "`pub` marks what goes into the header")]
#![allow(
    clippy::unit_arg,
    reason = "a body that cannot fail is `Ok` of one call, whatever that gives"
)]

extern crate alloc;

// In the order of the header.
mod status;

mod handle;

mod id;

mod code;

mod pointer;

mod callbacks;

mod host;

mod config;

mod jit;

mod thread;

mod schema;

mod declaration;

mod builder;

mod flow;

mod frame;

mod language;

mod compile;

mod tier;

mod run;

mod exit;

mod freestanding;
