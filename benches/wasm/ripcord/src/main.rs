//! Ripcord as an engine of the benchmark: the default pipeline, with the host's processor features.

use anyhow::{Result, bail};
use clap::Parser;
use ripcord_wasm::{Module, Store, Unresolved, Value, native_options};
use wasm_bench_worker::{ENTRY, Engine, Job};

/// Measures Ripcord once.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    job: Job,
}

struct Ripcord(Store);

impl Engine for Ripcord {
    type Module<'a> = Module<'a>;

    fn compile<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Module<'a>> {
        Ok(self.0.compile(bytes)?)
    }

    fn code_bytes(module: &Module<'_>) -> usize {
        module.sizes().code_bytes
    }

    fn load(&mut self, bytes: &[u8]) -> Result<impl FnOnce(i32) -> Result<i32>> {
        let instance = self.compile(bytes)?.instantiate(Unresolved::Trap)?;
        Ok(move |argument| match self.0.call(instance, ENTRY, &[Value::I32(argument)])?[..] {
            [Value::I32(checksum)] => Ok(checksum),
            _ => bail!("`{ENTRY}` must return one i32"),
        })
    }
}

fn main() -> Result<()> {
    Arguments::parse().job.answer(&mut Ripcord(Store::new(native_options())?))
}
