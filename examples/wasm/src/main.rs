//! The `wasm` command.

mod measure;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Parser, Subcommand};
use ripcord_core::ir::text::abridged;
use ripcord_wasm::{
    CpuFeatures, Options, Store, Unresolved, ValType, Value, native_options, script,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest module or script, so that an endless input is refused.
const MOST_BYTES: u64 = 256 << 20;

/// Compiles WebAssembly 2.0, without SIMD, to machine code.
#[derive(Parser)]
#[command(name = "wasm", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Use no processor extension beyond SSE2
    #[arg(long, global = true)]
    baseline: bool,
    /// Prove each register allocation right
    #[arg(long, global = true)]
    check_allocation: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the specification's scripts, and count their assertions
    Wast {
        /// The scripts
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Validate a module and compile all of it on one thread, and print the time and the sizes
    Compile {
        /// The module, binary or text
        file: PathBuf,
        #[command(flatten)]
        measurement: measure::Measurement,
    },
    /// Call an exported function and print its results. An unresolved import traps when called
    Run {
        /// The module, binary or text
        file: PathBuf,
        /// The function's name
        export: String,
        /// Numbers, or `null` for a reference
        #[arg(allow_negative_numbers = true)]
        arguments: Vec<String>,
    },
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, name) = (Vec::new(), file.display());
    File::open(file)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "{name} is too long: the limit is {MOST_BYTES} bytes"
    );
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// An integer may be written signed or unsigned.
fn parse_argument(text: &str, ty: ValType) -> Option<Value> {
    Some(match ty {
        ValType::I32 => Value::I32(text.parse().or(text.parse().map(u32::cast_signed)).ok()?),
        ValType::I64 => Value::I64(text.parse().or(text.parse().map(u64::cast_signed)).ok()?),
        ValType::F32 => Value::F32(text.parse().map(f32::to_bits).ok()?),
        ValType::F64 => Value::F64(text.parse().map(f64::to_bits).ok()?),
        ValType::FUNCREF if text == "null" => Value::Function(None),
        ValType::EXTERNREF if text == "null" => Value::Extern(None),
        _ => return None,
    })
}

fn call(
    bytes: &[u8],
    export: &str,
    texts: &[String],
    options: Options,
) -> anyhow::Result<Vec<Value>> {
    let mut store = Store::new(options)?;
    let instance = store.compile(bytes)?.instantiate(Unresolved::Trap)?;
    let ty = store.function_type(instance, export)?;
    let (wanted, given) = (ty.params().len(), texts.len());
    ensure!(wanted == given, "{export:?} is {ty}: expected {wanted} arguments, found {given}");
    let parse = |(text, &ty): (&String, _)| {
        parse_argument(text, ty).with_context(|| format!("the argument {text:?} is no {ty}"))
    };
    let arguments = texts.iter().zip(ty.params()).map(parse).collect::<Result<Vec<_>, _>>()?;
    Ok(store.call(instance, export, &arguments)?)
}

/// Gives `work` the binary form of a module, and names the file in its errors.
fn with_module<T>(file: &Path, work: impl FnOnce(&[u8]) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let source = read(file)?;
    let bytes = wat::Parser::new().parse_bytes(Some(file), &source)?;
    work(&bytes).with_context(|| file.display().to_string())
}

/// A script that cannot be read counts as one failure.
fn run_scripts(files: &[PathBuf], options: Options, out: &mut impl Write) -> io::Result<ExitCode> {
    let (mut passed, mut failed) = (0, 0);
    for file in files {
        match read(file).and_then(|bytes| script::run(str::from_utf8(&bytes)?, options)) {
            Ok(report) => {
                for (line, cause) in &report.failures {
                    writeln!(out, "{}:{line}: {}", file.display(), abridged(cause))?;
                }
                passed += report.passed;
                failed += report.failures.len();
            }
            Err(error) => {
                writeln!(out, "{}: {}", file.display(), abridged(format_args!("{error:#}")))?;
                failed += 1;
            }
        }
    }
    writeln!(out, "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(arguments: Arguments, out: &mut impl Write) -> anyhow::Result<ExitCode> {
    let mut options =
        Options { check_allocation: arguments.check_allocation.into(), ..native_options() };
    if arguments.baseline {
        options.features = CpuFeatures::empty();
    }
    match arguments.command {
        Command::Wast { files } => return Ok(run_scripts(&files, options, out)?),
        Command::Compile { file, measurement } => {
            with_module(&file, |bytes| measurement.run(bytes, options, out))?;
        }
        Command::Run { file, export, arguments } => {
            for result in with_module(&file, |bytes| call(bytes, &export, &arguments, options))? {
                writeln!(out, "{result}")?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout());
    let outcome = run(Arguments::parse(), &mut out);
    let flushed = out.flush();
    outcome.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(|error| {
        // If stderr is what failed, the status is all that can be reported.
        _ = writeln!(io::stderr(), "wasm: {}", abridged(format_args!("{error:#}")));
        ExitCode::FAILURE
    })
}
