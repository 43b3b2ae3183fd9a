//! What the WebAssembly benchmark asks of an engine, and how the answer is measured.
//!
//! A worker is a program that does one [`Job`] and prints its answer as a line of JSON. A process for
//! each sample keeps one engine's heap and signal handlers from another's, and lets Ripcord be rebuilt
//! without its peers. Times are the whole process's processor time, so a helper thread would count.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};

/// The function that a program exports. It takes an `i32`, and returns a checksum in another.
pub const ENTRY: &str = "run";

/// A WebAssembly compiler with a runtime.
pub trait Engine {
    /// A compiled module.
    type Module<'a>
    where
        Self: 'a;

    /// Validates a module, and compiles all its functions to code that is ready to run.
    fn compile<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Self::Module<'a>>;

    /// The size of the functions' instructions and constants, without padding or side tables.
    fn code_bytes(module: &Self::Module<'_>) -> usize;

    /// Compiles and instantiates a module, with imports that trap. The result calls its [`ENTRY`].
    fn load(&mut self, bytes: &[u8]) -> Result<impl FnOnce(i32) -> Result<i32>>;
}

/// One measurement.
#[derive(clap::Subcommand)]
pub enum Job {
    /// Compiles a module, and prints the time, the peak memory and the code's size
    Compile {
        /// A WebAssembly module
        file: PathBuf,
        /// Keep the best time of this many
        #[arg(long, default_value = "1")]
        repeat: NonZeroU32,
    },
    /// Calls a program's `run`, and prints the time of the call and its result
    Run {
        /// A WebAssembly module that exports `run(i32) -> i32`
        file: PathBuf,
        /// What to pass to `run`
        #[arg(long)]
        argument: i32,
    },
}

/// The answer to [`Job::Compile`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Compilation {
    /// Processor time.
    pub seconds: f64,
    /// How far resident memory rose during the first compilation. The baseline is a started engine
    /// with the module's bytes in memory.
    pub peak_bytes: usize,
    /// See [`Engine::code_bytes`]. V8 does not tell it to scripts.
    pub code_bytes: Option<usize>,
}

/// The answer to [`Job::Run`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Execution {
    /// Processor time, without compilation and instantiation.
    pub seconds: f64,
    /// What the program returned.
    pub checksum: i32,
}

impl Job {
    /// Does the job, and prints the answer.
    pub fn answer(&self, engine: &mut impl Engine) -> Result<()> {
        let answer = match self {
            Job::Compile { file, repeat } => {
                serde_json::to_string(&compile(engine, &read(file)?, *repeat)?)
            }
            Job::Run { file, argument } => {
                serde_json::to_string(&run(engine, &read(file)?, *argument)?)
            }
        };
        println!("{}", answer?);
        Ok(())
    }
}

/// Reads a file. An error names it.
pub fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

fn compile<E: Engine>(engine: &mut E, bytes: &[u8], repeat: NonZeroU32) -> Result<Compilation> {
    let baseline = reset_peak_memory()?;
    let (module, mut seconds) = timed(|| engine.compile(bytes))?;
    let peak_bytes = peak_memory()?.saturating_sub(baseline);
    let code_bytes = Some(E::code_bytes(&module));
    drop(module);
    for _ in 1..repeat.get() {
        seconds = seconds.min(timed(|| engine.compile(bytes))?.1);
    }
    Ok(Compilation { seconds, peak_bytes, code_bytes })
}

fn run(engine: &mut impl Engine, bytes: &[u8], argument: i32) -> Result<Execution> {
    let entry = engine.load(bytes)?;
    let (checksum, seconds) = timed(|| entry(argument))?;
    Ok(Execution { seconds, checksum })
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = ProcessTime::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64()))
}

/// Has Linux lower the peak to what is resident now, and returns that.
fn reset_peak_memory() -> Result<usize> {
    const RESET_PEAK: &str = "5";
    fs::write("/proc/self/clear_refs", RESET_PEAK).context("cannot reset the peak memory")?;
    peak_memory()
}

fn peak_memory() -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    Ok(kibibytes.context("the kernel reports no peak memory")?.parse::<usize>()? * 1024)
}
