//! Builds core for bare-metal targets, and reports what it adds to a stripped binary.

use std::fs;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::bare::{Target, X86_64};

/// Without default features, and optimized for size.
const MOST_BYTES: u64 = 650_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Optimize for speed (opt-level 3), and not for size (opt-level s)
    #[arg(long)]
    for_speed: bool,
}

pub(crate) fn run(shell: &Shell, &Arguments { for_speed }: &Arguments) -> Result<()> {
    let targets = [Target::find(shell, X86_64)?, Target::find(shell, "thumbv7em-none-eabihf")?];
    let _level = for_speed.then(|| shell.push_env("CARGO_PROFILE_BARE_OPT_LEVEL", "3"));
    println!(
        "{:<24}{:>21}{:>18}",
        "bytes that core adds", "no default features", "default features"
    );
    for target in targets {
        let size = |features| {
            anyhow::Ok(fs::metadata(target.build(shell, "ripcord-size", features)?)?.len())
        };
        let empty = size("freestanding")?;
        let (plain, full) =
            (size("freestanding,core")? - empty, size("freestanding,disassembler")? - empty);
        println!("{:<24}{plain:>21}{full:>18}", target.name);
        ensure!(for_speed || plain <= MOST_BYTES, "core has grown past {MOST_BYTES} bytes");
    }
    Ok(())
}
