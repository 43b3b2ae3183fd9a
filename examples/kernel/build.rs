//! Links the kernel by its own script, and without a C library.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=link.ld");
    println!("cargo::rustc-link-arg-bins=-T{}/link.ld", env!("CARGO_MANIFEST_DIR"));
    let arguments: &[_] = match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("none") => &[],
        _ => &["-nostartfiles", "-nostdlib", "-static"],
    };
    arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
}
