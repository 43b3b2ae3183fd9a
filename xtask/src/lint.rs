//! The static checks. Any warning fails them.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::bare::Target;
use crate::python;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also check the code that drives other compilers and libFuzzer, whose first build takes minutes
    #[arg(long)]
    peers: bool,
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let peers = arguments.peers.then_some(
        "--features=ripcord-benches/peers,wasm-bench-wasmtime/wasm-peers,ripcord-host-test/guided",
    );
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets {peers...} -- -D warnings").run()?;
    // One at a time, because Cargo unites the features of packages that it builds together.
    for package in ["ripcord-core", "ripcord-host-c", "ripcord-lox"] {
        cmd!(shell, "cargo clippy --package {package} --lib --no-default-features -- -D warnings")
            .run()?;
    }
    for (package, features) in
        [("ripcord-kernel", "freestanding"), ("ripcord-size", "freestanding,disassembler")]
    {
        Target::host(shell)?
            .cargo(shell, "clippy", package, features)
            .args(["--", "-D", "warnings"])
            .run()?;
    }
    let document = cmd!(shell, "cargo doc --workspace --no-deps {peers...}");
    document.env("RUSTDOCFLAGS", "-D warnings").run()?;
    python::lint(shell)
}
