//! The runtime, tested with real compiled code on the Linux host.

mod boxing;
mod calls;
mod counts;
mod exits;
mod heap;
mod invalidation;
mod machine;
mod memory;
mod metadata;
mod roots;
mod walks;
