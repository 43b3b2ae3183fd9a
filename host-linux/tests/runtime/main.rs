//! The runtime, tested with real compiled code on the Linux host.

mod boxing;
mod calls;
mod counts;
mod exits;
mod faults;
mod heap;
mod invalidation;
mod machine;
mod memory;
mod metadata;
mod overflow;
mod recursion;
mod roots;
mod walks;
