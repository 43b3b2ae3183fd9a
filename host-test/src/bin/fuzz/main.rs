//! Runs generated programs through the oracle and as native code.
//!
//! Cases run in child processes that count in shared memory, so a crash or a hang costs one case and
//! is reported by its seed. This process has a single thread, which makes forking it safe.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{ptr, slice};

use anyhow::Result;
use clap::{Args, Parser};
use ripcord_core::ir::text::Printer;
use ripcord_host_test::{Case, Failure, Harness, Recipe, feature_names, features_reached};

/// Where the context lies: in reach of a signed 32-bit address, of an unsigned one, and of neither.
const CONTEXTS: [u64; 3] = [0x1000_0000, 0x9000_0000, 0x2000_0000_0000];
/// How long a case may take before it counts as hung: when first run, and while it shrinks.
const PATIENCE_SECONDS: u32 = 10;
const SHRINKING_PATIENCE_SECONDS: u32 = 1;

/// Tests Ripcord on generated input.
#[derive(Parser)]
enum Command {
    /// Compares native code with the oracle, on generated IR.
    Ir(Campaign),
}

#[derive(Args)]
struct Campaign {
    /// The first case's seed. The others follow it.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many cases to run.
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// How many of the failing cases to shrink and print in full.
    #[arg(long, default_value_t = 1)]
    explain: u64,
    /// Stops once this many cases have failed.
    #[arg(long, default_value_t = 20)]
    max_failures: u64,
    /// Prints the first case alone, with its optimized IR and machine code, shrunk if it fails.
    #[arg(long)]
    show: bool,
}

/// Counters that child processes share with this one.
fn shared_counters(count: usize) -> io::Result<&'static [AtomicU64]> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: this asks for fresh memory, anywhere.
    let start =
        unsafe { libc::mmap(ptr::null_mut(), count * size_of::<u64>(), access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the memory is zeroed, aligned, and never unmapped.
    Ok(unsafe { slice::from_raw_parts(start.cast(), count) })
}

/// Kills this process unless it calls this again in time. Only its own processor time counts, so that a
/// busy machine fails no case.
fn set_deadline(seconds: u32) {
    let time = |seconds: u32| libc::timeval { tv_sec: seconds.into(), tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds) };
    // SAFETY: it only sets a timer.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) };
}

/// Runs `work` in a child process, which exits with its result.
fn isolated(work: impl FnOnce() -> i32) -> ExitStatus {
    // SAFETY: there is no other thread whose locks the child could inherit.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
    if child == 0 {
        std::process::exit(work());
    }
    let mut status = 0;
    // SAFETY: the status is a local.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    ExitStatus::from_raw(status)
}

/// An exit code for each kind of failure, so that shrinking keeps to one.
fn exit_code(failure: &Failure) -> i32 {
    match failure {
        Failure::Refused(..) => 1,
        Failure::Undefined(_) => 2,
        Failure::Optimization(..) => 3,
        Failure::Native(_) => 4,
    }
}

fn print_failure(failure: &Failure) -> i32 {
    println!("{failure}");
    exit_code(failure)
}

fn print_death(status: ExitStatus) {
    match status.signal() {
        Some(libc::SIGPROF) => println!("it hangs"),
        Some(_) => println!("it crashes with {status}"),
        None => {}
    }
}

fn print_case(harness: &mut Harness, case: &Case) {
    println!("{}\n{:?}", case.program, case.options);
    if !case.program.bodies.is_empty() {
        println!("{:?}\n{:?}", case.program.inlining.limits, case.program.bodies);
    }
    case.calls.iter().for_each(|call| println!("{call:x?}"));
    isolated(|| {
        set_deadline(PATIENCE_SECONDS);
        let Ok((lowered, codes)) =
            harness.compile(&case.program, ripcord_core::Options { origins: true, ..case.options })
        else {
            return 0;
        };
        for (function, code) in lowered.functions.iter().zip(codes) {
            let printer = Printer::new(function, &lowered.schema);
            println!("\n{printer}\n{}", code.disassemble(&printer));
        }
        0
    });
}

/// Prints a case, shrunk if it fails. Returns whether it passes.
fn explain(harness: &mut Harness, seed: u64) -> Result<bool> {
    let mut recipe = Recipe::new(seed, harness)?;
    let mut quietly = |case: &Case, seconds| {
        isolated(|| {
            std::panic::set_hook(Box::new(|_| {}));
            set_deadline(seconds);
            harness
                .run(&case.program, &case.calls, case.options)
                .map_or_else(|it| exit_code(&it), |_| 0)
        })
    };
    let status = quietly(&recipe.case(), PATIENCE_SECONDS);
    if !status.success() {
        recipe.shrink(&mut |case| quietly(case, SHRINKING_PATIENCE_SECONDS) == status);
    }
    let case = recipe.case();
    print_case(harness, &case);
    println!("seed {seed}{}:", if status.success() { " passes" } else { ", shrunk" });
    print_death(isolated(|| {
        set_deadline(PATIENCE_SECONDS);
        let outcome = harness.run(&case.program, &case.calls, case.options);
        outcome.inspect(|it| print!("{}", it.trace)).map_or_else(|it| print_failure(&it), |_| 0)
    }));
    Ok(status.success())
}

fn harness_for(harnesses: &mut [Harness], seed: u64) -> &mut Harness {
    &mut harnesses[(seed % CONTEXTS.len() as u64) as usize]
}

fn run_case(harness: &mut Harness, seed: u64, features: &[AtomicU64]) -> Result<(), Failure> {
    let case = Recipe::new(seed, harness)?.case();
    let report = harness.run(&case.program, &case.calls, case.options)?;
    for (count, is_reached) in features.iter().zip(features_reached(&case, &report)) {
        count.fetch_add(is_reached.into(), Relaxed);
    }
    Ok(())
}

fn print_features(counts: &[AtomicU64], passed: u64) {
    const COLUMNS: usize = 3;
    let features: Vec<_> = feature_names().zip(counts).collect();
    for group in features.chunk_by(|(one, _), (other, _)| one.0 == other.0) {
        println!("\nOf {passed} passing cases, those that reached each {}:", group[0].0.0);
        for row in group.chunks(COLUMNS) {
            let cell = |((_, name), count): &(_, &AtomicU64)| {
                format!("{:>7} {name:<32}", count.load(Relaxed))
            };
            println!("{}", row.iter().map(cell).collect::<String>().trim_end());
        }
    }
}

impl Campaign {
    /// Returns how many cases passed, and how many failed.
    fn run(&self, harnesses: &mut [Harness]) -> Result<(u64, u64)> {
        let (done, features) = shared_counters(1 + feature_names().count())?.split_at(1);
        let (done, mut failed) = (&done[0], 0);
        while done.load(Relaxed) < self.cases && failed < self.max_failures {
            let status = isolated(|| {
                while done.load(Relaxed) < self.cases {
                    set_deadline(PATIENCE_SECONDS);
                    let seed = self.seed.wrapping_add(done.load(Relaxed));
                    if let Err(failure) = run_case(harness_for(harnesses, seed), seed, features) {
                        return print_failure(&failure);
                    }
                    done.fetch_add(1, Relaxed);
                }
                0
            });
            if !status.success() {
                let seed = self.seed.wrapping_add(done.fetch_add(1, Relaxed));
                print_death(status);
                println!("seed {seed} failed\n");
                failed += 1;
                if failed <= self.explain {
                    explain(harness_for(harnesses, seed), seed)?;
                }
            }
        }
        let passed = done.load(Relaxed) - failed;
        print_features(features, passed);
        Ok((passed, failed))
    }
}

fn main() -> Result<ExitCode> {
    let Command::Ir(campaign) = Command::parse();
    let mut harnesses = CONTEXTS.into_iter().map(Harness::near).collect::<io::Result<Vec<_>>>()?;
    let (passed, failed) = if campaign.show {
        let passes = explain(harness_for(&mut harnesses, campaign.seed), campaign.seed)?;
        (passes.into(), (!passes).into())
    } else {
        campaign.run(&mut harnesses)?
    };
    println!("\n{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
