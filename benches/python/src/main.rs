//! Times Python programs on Ripcord beside stock CPython, its own JIT and CinderX.

mod chart;
mod commands;
mod driver;
#[path = "../../lox/src/markdown.rs"]
mod markdown;
mod measure;
mod process;
#[path = "../../lox/src/processor_time.rs"]
mod processor_time;
mod program;
mod report;
mod summary;
#[path = "../../wasm/src/svg.rs"]
mod svg;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use xshell::{Shell, cmd};

use commands::{COMMANDS, Command, Overhead};
use driver::{Driver, FOLDER};
use measure::{Bench, Figure, Row};
use process::Engine;
use program::{Program, Set};
use summary::Group;

/// Times Python programs on each engine in turn, and gives the speed-ups over stock CPython.
#[derive(Parser)]
#[command(override_usage = "cargo xtask bench python [OPTIONS]")]
struct Arguments {
    /// Only these sets of programs [default: all]
    #[arg(long, value_delimiter = ',')]
    sets: Vec<Set>,
    /// Only these programs, by name [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// The engines to time. Without stock, its latest figures are used again [default: see --peers]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Engine>,
    /// The sets on which to time PYTHON_JIT=1 and CinderX, as well as stock and Ripcord
    #[arg(long, value_name = "SETS", value_delimiter = ',', conflicts_with = "engines")]
    #[arg(default_value = "named,ordinary,libraries")]
    peers: Vec<Set>,
    /// How many processes to run for each program and engine. The best counts. Short commands may
    /// take this many times as long to narrow their margin of error
    #[arg(long, default_value = "1")]
    rounds: NonZeroU32,
    /// Print the command line of each process, to run it again under a profiler
    #[arg(long)]
    command_lines: bool,
    /// An interpreter that has Ripcord's package, from `cargo xtask`
    #[arg(long, hide = true)]
    python: PathBuf,
}

impl Arguments {
    fn engines(&self, set: Set) -> Vec<Engine> {
        let is_wanted = |engine: &Engine| match engine {
            _ if !self.engines.is_empty() => self.engines.contains(engine),
            Engine::Stock | Engine::Ripcord => true,
            Engine::Jit | Engine::Cinderx => self.peers.contains(&set),
        };
        Engine::value_variants().iter().copied().filter(is_wanted).collect()
    }

    /// A trial must not overwrite the files of a full run.
    fn file_stem(&self) -> &'static str {
        if self.sets.is_empty() && self.only.is_empty() && !self.reuses_stock() {
            "results"
        } else {
            "trial"
        }
    }

    fn reuses_stock(&self) -> bool {
        !self.engines(Set::Named).contains(&Engine::Stock)
    }
}

#[derive(Default)]
struct Results {
    rows: Vec<Row>,
    overheads: Vec<(&'static Command, Result<Overhead>)>,
}

impl Results {
    fn measure(bench: &Bench, programs: &[Program], arguments: &Arguments) -> Self {
        let mut results = Self::default();
        for (number, program) in (1..).zip(programs) {
            let engines = arguments.engines(program.set);
            let mut progress = format!("{number}/{} {}", programs.len(), program.name);
            match COMMANDS.iter().find(|command| command.name == program.name) {
                Some(_) if !engines.contains(&Engine::Ripcord) => continue,
                Some(command) => {
                    let overhead = command.measure(bench.driver, bench.rounds.get());
                    results
                        .overheads
                        .push((command, overhead.inspect_err(|error| eprintln!("{error:#}"))));
                }
                None => {
                    let row = bench.measure(program, &engines);
                    let speed_ups = Figure::ALL.map(|figure| row.speed_up(Engine::Ripcord, figure));
                    if let [Some(warm), Some(whole)] = speed_ups {
                        progress += &format!(": {warm:.2} warm, {whole:.2} whole");
                    }
                    results.rows.push(row);
                }
            }
            eprintln!("{progress}");
        }
        results
    }

    /// Each failure's engine, and its line in a list.
    fn failures(&self) -> Vec<(Engine, String)> {
        let of_programs = self.rows.iter().flat_map(|row| {
            row.failures().map(|(engine, error)| (engine, row.name.as_str(), error))
        });
        let of_commands = self.overheads.iter().filter_map(|(command, overhead)| {
            Some((Engine::Ripcord, command.name, overhead.as_ref().err()?))
        });
        let describe = |(engine, name, error): (Engine, &str, &anyhow::Error)| {
            let error = error.to_string();
            let reason = error.lines().next().unwrap_or_default();
            (engine, format!("- {} on {name}: {reason}\n", engine.title()))
        };
        of_programs.chain(of_commands).map(describe).collect()
    }

    /// The titles and texts of the report's sections.
    fn sections(&self, all: &[Program]) -> Vec<(&'static str, String)> {
        let mut sections = Vec::new();
        if !self.rows.is_empty() {
            sections.push(("Summary", summary::section(all, &self.rows)));
        }
        if !self.overheads.is_empty() {
            sections.push((Set::Commands.title(), commands::section(&self.overheads)));
        }
        for &set in Set::value_variants() {
            let group = Group::new(set.title(), all, &self.rows, |_, other| other == set);
            if !group.rows.is_empty() {
                sections.push((group.title, report::table_of(&group)));
            }
        }
        sections.push(("Failures", self.failures().into_iter().map(|(_, line)| line).collect()));
        sections
    }
}

fn main() -> Result<()> {
    let (arguments, shell) = (Arguments::parse(), Shell::new()?);
    let root = Path::new(FOLDER).ancestors().nth(2);
    let folder = root.context("this package is not in its workspace")?.join("target/python-bench");

    let python = &std::path::absolute(&arguments.python)?;
    let driver = Driver::install(&shell, python, arguments.command_lines)?;
    let commands = COMMANDS.map(|command| format!("\n{}\tcommands", command.name));
    let list = driver.list()? + &commands.concat();
    let all = Program::choose(&list, &[], &[])?;
    let programs = Program::choose(&list, &arguments.sets, &arguments.only)?;
    for program in &programs {
        program.install_requirements(&driver)?;
    }
    let records = folder.join(format!("stock-{:016x}", driver.fingerprint()?));
    let bench = Bench { driver: &driver, rounds: arguments.rounds, records };
    let results = Results::measure(&bench, &programs, &arguments);

    let version = cmd!(shell, "{python} --version").read()?;
    let mut text = format!("# Python\n\nSpeed-ups over stock {version}, by processor time.\n");
    if arguments.reuses_stock() {
        text += "Stock's figures may be from an earlier run.\n";
    }
    let mut sections = results.sections(&all);
    if programs.len() == all.len() {
        sections.push(("Left out of pyperformance", driver.left_out()? + "\n"));
    }
    for (title, section) in sections.iter().filter(|(_, section)| !section.is_empty()) {
        text += &format!("\n## {title}\n\n{section}");
    }
    let chart = chart::draw(&Group::headlines(&all, &results.rows), &version);
    println!("{text}");
    save(&shell, &folder.join(arguments.file_stem()), [("md", Some(text)), ("svg", chart)])?;
    // A peer's failure is a finding, and the tables show it. Any other is a fault.
    let is_fault = |(engine, _): &(Engine, _)| matches!(engine, Engine::Stock | Engine::Ripcord);
    ensure!(!results.failures().iter().any(is_fault), "some programs failed");
    Ok(())
}

fn save(shell: &Shell, stem: &Path, files: [(&str, Option<String>); 2]) -> Result<()> {
    for (extension, contents) in files {
        let path = stem.with_extension(extension);
        // An earlier run's file would pass for this one's.
        shell.remove_path(&path)?;
        if let Some(contents) = contents {
            shell.write_file(&path, contents)?;
            println!("Written to {}", path.display());
        }
    }
    Ok(())
}
