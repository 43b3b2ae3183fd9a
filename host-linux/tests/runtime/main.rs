//! The runtime, tested with real compiled code on the Linux host.

mod boxing;
mod calls;
mod counts;
mod entries;
mod exits;
mod faults;
mod generators;
mod heap;
mod helpers;
mod interrupts;
mod invalidation;
mod lifetime;
mod machine;
mod memory;
mod metadata;
mod native;
mod objects;
mod overflow;
mod promises;
mod recursion;
mod roots;
mod tail_calls;
mod tier;
mod visible_frames;
mod walks;
