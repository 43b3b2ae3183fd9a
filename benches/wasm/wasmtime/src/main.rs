//! Wasmtime's two compilers as engines of the benchmark.
//!
//! Wasmtime keeps its defaults: the host's processor features, guard pages and traps by signal. It is
//! spared the address maps, unwind tables and symbols that Ripcord does not produce either.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};
use wasm_bench_worker::{ENTRY, Engine, Job, read};
use wasmtime::{Config, Linker, Module, OptLevel, ProfilingStrategy, Store, Strategy};

/// Measures one of Wasmtime's compilers once, or shows its code.
#[derive(Parser)]
struct Arguments {
    compiler: Compiler,
    /// Name the compiled functions for `perf report`
    #[arg(long, global = true)]
    perf_map: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, ValueEnum)]
enum Compiler {
    Cranelift,
    Winch,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Measure(Job),
    /// Writes a module's machine code as an ELF file, for `objdump -d`
    Elf { file: PathBuf, output: PathBuf },
}

struct Wasmtime(wasmtime::Engine);

impl Engine for Wasmtime {
    type Module<'a> = Module;

    fn compile(&mut self, bytes: &[u8]) -> Result<Module> {
        Ok(Module::from_binary(&self.0, bytes)?)
    }

    fn code_bytes(module: &Module) -> usize {
        module.functions().map(|function| function.len).sum()
    }

    fn load(&mut self, bytes: &[u8]) -> Result<impl FnOnce(i32) -> Result<i32>> {
        let module = self.compile(bytes)?;
        let mut store = Store::new(&self.0, ());
        let mut linker = Linker::new(&self.0);
        linker.define_unknown_imports_as_traps(&module)?;
        let entry = linker.instantiate(&mut store, &module)?.get_typed_func(&mut store, ENTRY)?;
        Ok(move |argument: i32| Ok(entry.call(&mut store, argument)?))
    }
}

fn main() -> Result<()> {
    let Arguments { compiler, perf_map, command } = Arguments::parse();
    let mut config = Config::new();
    config
        .strategy(match compiler {
            Compiler::Cranelift => Strategy::Cranelift,
            Compiler::Winch => Strategy::Winch,
        })
        .cranelift_opt_level(OptLevel::Speed)
        .generate_address_map(false)
        .native_unwind_info(false)
        .debug_symbols(perf_map || matches!(command, Command::Elf { .. }));
    if perf_map {
        config.profiler(ProfilingStrategy::PerfMap);
    }
    let engine = wasmtime::Engine::new(&config)?;
    match command {
        Command::Measure(job) => job.answer(&mut Wasmtime(engine)),
        Command::Elf { file, output } => {
            fs::write(&output, engine.precompile_module(&read(&file)?)?)
                .with_context(|| format!("cannot write {}", output.display()))
        }
    }
}
