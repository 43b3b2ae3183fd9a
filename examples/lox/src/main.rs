//! The `lox` command.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Stdout, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::{Parser, ValueEnum};
use ripcord_core::Page;
use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Collect, Error, MAX_SOURCE, Options, Passes, Stream, System, WriteFailed};
use same_file::is_same_file;

/// Enough for the deepest recursion to stay compiled. Only what is used takes memory.
const STACK_BYTES: usize = 64 << 20;
/// The exit status when the source cannot be read or the output cannot be written.
const IO_ERROR: u8 = 74;
const PAGES_FAILED: &str = "cannot write the file of --dump-html";

/// Runs a Lox program, and compiles its hot parts to machine code.
#[derive(Parser)]
#[command(name = "lox", version)]
struct Arguments {
    /// The program
    file: PathBuf,
    /// Interpret everything
    #[arg(long)]
    no_jit: bool,
    /// Compile a function after N calls and a loop after N iterations; 0 compiles all at first entry
    #[arg(long, value_name = "N", default_value_t = Options::default().threshold)]
    jit_threshold: u32,
    /// Make every Nth guard executed exit
    #[arg(long, value_name = "N")]
    stress_deopt: Option<NonZeroU64>,
    /// Collect garbage at every allocation
    #[arg(long)]
    stress_gc: bool,
    /// Test Lox's promises to the compiler while the code runs
    #[arg(long)]
    check_promises: bool,
    /// Print each function that is compiled, on stderr
    #[arg(long, value_name = "FORMS", value_delimiter = ',')]
    dump: Vec<Dump>,
    /// Write a web page of each compile to this file
    #[arg(long, value_name = "FILE")]
    dump_html: Option<PathBuf>,
    /// Switch optimizations off: simplify, guards, memory, inline, peel, unbox, escape, clean, trim
    #[arg(long, value_name = "PASSES", value_delimiter = ',', value_parser = pass_named)]
    disable: Vec<Passes>,
    /// Print what each pass removed, hoisted, inlined or refused, and why, on stderr
    #[arg(long)]
    explain: bool,
    /// Print each exit's reason and rebuilt frames, and then the hottest exits, on stderr
    #[arg(long)]
    trace_deopt: bool,
    /// Print counters at the end, on stderr
    #[arg(long)]
    stats: bool,
    /// Name compiled functions in /tmp/perf-PID.map, for `perf report`
    #[arg(long)]
    perf_map: bool,
    /// Tell gdb of compiled functions, so that it names them, breaks on them and unwinds through them
    #[arg(long)]
    gdb: bool,
}

impl Arguments {
    /// `None` if nothing is to be compiled, or can be.
    fn host(&self) -> Option<LinuxHost> {
        let warn = |refusal: &_| _ = writeln!(io::stderr(), "lox: cannot compile: {refusal}");
        let host = (!self.no_jit).then(LinuxHost::new)?.inspect_err(warn).ok()?;
        let host = if self.perf_map { host.with_perf_map() } else { host };
        Some(if self.gdb { host.with_gdb() } else { host })
    }

    fn start_pages(&self) -> anyhow::Result<Option<File>> {
        let Some(path) = &self.dump_html else { return Ok(None) };
        ensure!(!is_same_file(path, &self.file).unwrap_or(false), "it is the program itself");
        let mut file = File::create(path)?;
        file.write_all(Page::PREAMBLE.as_bytes())?;
        Ok(Some(file))
    }
}

fn pass_named(name: &str) -> Result<Passes, &'static str> {
    Passes::from_name(&name.to_ascii_uppercase()).ok_or("no pass has this name")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Dump {
    Ir,
    Asm,
}

/// The process's own streams and clock.
struct Console {
    output: BufWriter<Stdout>,
    is_interactive: bool,
    start: Instant,
    /// Where web pages go, until that fails.
    pages: Option<io::Result<File>>,
}

impl Console {
    fn new(pages: Option<File>) -> Self {
        let is_interactive = io::stdout().is_terminal();
        Self {
            output: BufWriter::new(io::stdout()),
            is_interactive,
            start: Instant::now(),
            pages: pages.map(Ok),
        }
    }

    fn try_write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Output if self.is_interactive => io::stdout().write_all(bytes),
            Stream::Output => self.output.write_all(bytes),
            // Flushing first keeps the two in order when they go to one place.
            Stream::Diagnostics => self.output.flush().and_then(|()| io::stderr().write_all(bytes)),
            Stream::Pages => {
                self.pages = self
                    .pages
                    .take()
                    .map(|file| file.and_then(|mut file| file.write_all(bytes).map(|()| file)));
                Ok(())
            }
        }
    }
}

impl System for Console {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
        self.try_write(stream, bytes).map_err(|_| WriteFailed)
    }

    fn read_byte(&mut self) -> Option<u8> {
        io::stdin().lock().bytes().next()?.ok()
    }

    fn clock(&self) -> Duration {
        self.start.elapsed()
    }
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let source = File::open(&arguments.file)
        .and_then(|file| io::read_to_string(file.take(MAX_SOURCE as u64 + 1)))
        .with_context(|| format!("cannot read {}", arguments.file.display()))?;
    let options = Options {
        collect: if arguments.stress_gc { Collect::Always } else { Collect::WhenFull },
        threshold: arguments.jit_threshold,
        stress_deopt: arguments.stress_deopt,
        check_promises: arguments.check_promises,
        passes: !Passes::from_iter(arguments.disable.iter().copied()),
        explain: arguments.explain,
        dump_ir: arguments.dump.contains(&Dump::Ir),
        dump_asm: arguments.dump.contains(&Dump::Asm),
        dump_html: arguments.dump_html.is_some(),
        trace_deopt: arguments.trace_deopt,
        native_stack_bytes: STACK_BYTES,
    };
    let mut console = Console::new(arguments.start_pages().context(PAGES_FAILED)?);
    let report = match arguments.host() {
        Some(host) => ripcord_lox::run(&source, &options, &mut console, host),
        None => ripcord_lox::interpret(&source, &options, &mut console),
    };
    let mut ending = match &report.result {
        Ok(()) | Err(Error::Exit(_)) => String::new(),
        Err(error) => format!("{error}\n"),
    };
    if arguments.stats {
        ending += &report.stats.to_string();
    }
    console.try_write(Stream::Diagnostics, ending.as_bytes()).context("cannot write the output")?;
    console.pages.transpose().context(PAGES_FAILED)?;
    Ok(report.result.err().map_or(0, |error| error.exit_status()))
}

fn main() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(&arguments))?;
    let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(ExitCode::from(outcome.unwrap_or_else(|error| {
        // If stderr is what failed, the status is all that can be reported.
        _ = writeln!(io::stderr(), "lox: {error:#}");
        IO_ERROR
    })))
}
