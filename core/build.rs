//! Tells the crate whether it is being optimized for size.
//!
//! The compiler obeys `#[inline]` and `#[inline(always)]` at every level, and copies some hot functions into a hundred
//! callers. Under `cfg(for_size)` those stay out of line.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(for_size)");
    if matches!(std::env::var("OPT_LEVEL").as_deref(), Ok("s" | "z")) {
        println!("cargo::rustc-cfg=for_size");
    }
}
