//! The `ripcord` command: checks, optimizes, disassembles, runs and tests files of IR text, and runs
//! programs of the counted machine.

mod counted;
mod directives;
mod excerpt;
mod file;
mod memory;
mod offer;
mod pattern;
mod run;
mod test;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use ripcord_core::ir::text::{Name, abridged};
use ripcord_core::{CpuFeatures, Options, Passes};
use ripcord_host_test::Failure;
use same_file::is_same_file;

use crate::file::{File, stages_with_ir};
use crate::run::Machine;
use ripcord_core::Stage;

#[global_allocator]
static ALLOCATOR: memory::Allocator = memory::Allocator;

/// The input was refused, a test failed, or memory ran out. Wrong usage is 2, from clap.
const REFUSED: u8 = 1;
/// The compiled code and the interpreter disagree: a fault in Ripcord.
const MISCOMPILED: u8 = 3;

/// Checks, optimizes, disassembles, runs and tests files of Ripcord's IR.
#[derive(Parser)]
#[command(name = "ripcord", version)]
enum Command {
    /// Report each function that does not compile
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Print the IR as it is after a stage
    Optimize {
        #[command(flatten)]
        input: Input,
        /// The last stage to apply
        #[arg(long, value_parser = stage_parser(), default_value = Stage::Sweep.name())]
        after: Stage,
        /// Add what each pass did and declined to do, as comments
        #[arg(long)]
        explain: bool,
    },
    /// Print the machine code, with its IR, exits and safepoints
    Disassemble(Input),
    /// Call a function, and print its calls, exits and results
    Run {
        #[command(flatten)]
        input: Input,
        /// Use only the interpreter
        #[arg(long)]
        oracle: bool,
        /// Test the promises of the declarations while the code runs
        #[arg(long, conflicts_with = "oracle")]
        check_promises: bool,
        /// Constants as in IR text, or `small(N)` or `record(N)` for a traced reference
        #[arg(allow_negative_numbers = true)]
        arguments: Vec<String>,
    },
    /// Run a program of the counted machine, and audit its heap
    Counted(counted::Arguments),
    /// Check the `;>` directives in files
    Test {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(Args)]
struct Input {
    file: PathBuf,
    /// The function. Without this, `run` takes the first and the others take all
    #[arg(short, long)]
    function: Option<String>,
    /// Use SSE2 only, whatever the processor has
    #[arg(long)]
    baseline: bool,
    /// Switch passes off, by name and with commas between them
    #[arg(long, value_name = "PASSES", value_delimiter = ',', ignore_case = true, value_parser = pass_names())]
    without: Vec<Passes>,
    /// Also write a web page of each compile to this file
    #[arg(long, value_name = "FILE")]
    dump_html: Option<PathBuf>,
}

fn stage_parser() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(
        stages_with_ir().map(|stage| PossibleValue::new(stage.name()).help(stage.summary())),
    )
    .try_map(|name| stages_with_ir().find(|stage| stage.name() == name).ok_or("unknown stage"))
}

fn pass_names() -> impl TypedValueParser<Value = Passes> {
    PossibleValuesParser::new(Passes::all().iter().map(Passes::name))
        .try_map(|name| Passes::from_name(&name.to_uppercase()).ok_or("unknown pass"))
}

impl Input {
    /// The file, the numbers of the chosen functions, and how to compile them.
    fn open(&self) -> Result<(File, Vec<usize>, Options)> {
        let file = File::read(&self.file)?;
        let chosen = match &self.function {
            Some(name) => vec![file.function_named(name)?],
            None => file.functions().collect(),
        };
        let features =
            if self.baseline { CpuFeatures::empty() } else { ripcord_host_linux::cpu_features() };
        let passes = !Passes::from_iter(self.without.iter().copied());
        let options = Options { passes, ..checked(features) };
        if let Some(path) = &self.dump_html {
            ensure!(
                !is_same_file(path, &self.file).unwrap_or(false),
                "{}: the page would overwrite the input",
                path.display()
            );
            let pages = file.pages(&chosen, Options { check_allocation: false.into(), ..options });
            fs::write(path, pages).with_context(|| path.display().to_string())?;
        }
        Ok((file, chosen, options))
    }
}

/// The default options, with the allocation checker on.
fn checked(features: CpuFeatures) -> Options {
    Options { features, check_allocation: true.into(), origins: true, ..Options::default() }
}

/// Examines every file, whatever is wrong with the earlier ones.
fn examine(files: &[PathBuf], faults: fn(&File) -> Vec<anyhow::Error>) -> Vec<anyhow::Error> {
    let of_file =
        |path: &PathBuf| File::read(path).map_or_else(|error| vec![error], |file| faults(&file));
    files.iter().flat_map(of_file).collect()
}

impl Command {
    /// Returns the faults that did not stop it.
    fn execute(self, out: &mut impl Write) -> Result<Vec<anyhow::Error>> {
        match self {
            Command::Check { files } => return Ok(examine(&files, File::refusals)),
            Command::Test { files } => return Ok(examine(&files, test::failures)),
            Command::Counted(arguments) => arguments.execute(out)?,
            Command::Optimize { input, after, explain } => {
                let (file, chosen, options) = input.open()?;
                write!(out, "{}", file.optimized(&chosen, after, options)?)?;
                for function in chosen.into_iter().filter(|_| explain) {
                    let name = Name(file.module.definitions[function].function.name());
                    for line in file.log(function, options)? {
                        writeln!(out, "; {name}: {line}")?;
                    }
                }
            }
            Command::Disassemble(input) => {
                let (file, chosen, options) = input.open()?;
                let listings = chosen.into_iter().map(|function| file.listing(function, options));
                write!(out, "{}", listings.collect::<Result<Vec<_>>>()?.join("\n"))?;
            }
            Command::Run { input, oracle, check_promises, arguments } => {
                let (file, chosen, options) = input.open()?;
                let function = chosen.first().ok_or_else(|| file.error("it has no function"))?;
                let options = Options { check_promises: check_promises.into(), ..options };
                let machine = if oracle { Machine::Oracle } else { Machine::Native(options) };
                for event in run::events(&file, *function, &arguments, machine)? {
                    writeln!(out, "{event}")?;
                }
            }
        }
        Ok(Vec::new())
    }
}

fn main() -> ExitCode {
    let mut faults =
        Command::parse().execute(&mut io::stdout().lock()).unwrap_or_else(|error| vec![error]);
    faults.retain(|error| error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe));
    faults.iter().for_each(|fault| eprintln!("{}", abridged(format_args!("{fault:#}"))));
    if faults.iter().any(|fault| fault.is::<Failure>()) {
        ExitCode::from(MISCOMPILED)
    } else if faults.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(REFUSED)
    }
}
