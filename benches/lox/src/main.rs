//! Times Lox programs beside their JavaScript twins under node, with each pass switched off, and
//! beside the interpreter.

#[path = "../../../examples/lox/tests/common/awkward.rs"]
mod awkward;
mod markdown;
mod measure;
mod processor_time;
mod program;
mod report;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use xshell::{Shell, cmd};

use measure::{Engine, PASSES, Timings};
use program::{Output, Program};

/// Times Lox on Ripcord beside V8, in processor time of the whole process.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench lox")]
struct Arguments {
    /// Only these programs, by name [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    programs: Vec<String>,
    /// Also time the .lox files here, each with a .js twin beside it. Their output is not compared
    #[arg(long)]
    folder: Option<PathBuf>,
    /// How many times to run each. The best counts
    #[arg(long, default_value = "5")]
    rounds: NonZeroU32,
    /// The tables to measure
    #[arg(long, value_delimiter = ',', default_value = "node,passes,awkward")]
    tables: Vec<Table>,
    /// The columns of the table of passes [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PASSES)]
    passes: Vec<String>,
    /// The command to time [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    lox: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    /// Time beside node's, the share of it spent compiling, and the size of metadata
    Node,
    /// Time with each pass switched off
    Passes,
    /// Time beside the interpreter's, on generated programs that are hard on a JIT
    Awkward,
}

impl Arguments {
    /// The programs to time, under a heading for each folder.
    fn groups(&self) -> Result<Vec<(String, Vec<Program>)>> {
        let own = Program::all_in(env!("CARGO_MANIFEST_DIR").as_ref(), Output::Compared)?;
        let mut groups = vec![("Realistic programs".to_owned(), own)];
        if let Some(folder) = &self.folder {
            let heading = format!("Programs in {}", folder.display());
            groups.push((heading, Program::all_in(folder, Output::Ignored)?));
        }
        let names: Vec<_> =
            groups.iter().flat_map(|group| &group.1).map(|program| &program.name).collect();
        for name in &self.programs {
            ensure!(names.contains(&name), "no program is named {name}; there are {names:?}");
        }
        for (_, programs) in &mut groups {
            programs.retain(|program| {
                self.programs.is_empty() || self.programs.contains(&program.name)
            });
        }
        groups.retain(|(_, programs)| !programs.is_empty());
        Ok(groups)
    }

    fn passes(&self) -> Vec<&'static str> {
        let is_wanted = |pass: &&str| self.passes.iter().any(|wanted| wanted == pass);
        PASSES.into_iter().filter(|pass| self.passes.is_empty() || is_wanted(pass)).collect()
    }

    fn engines(&self) -> Vec<Engine> {
        let engines_for = |table: &Table| match table {
            Table::Node => vec![Engine::Node],
            Table::Passes => self.passes().into_iter().map(Engine::Without).collect(),
            Table::Awkward => Vec::new(),
        };
        [Engine::Lox].into_iter().chain(self.tables.iter().flat_map(engines_for)).collect()
    }
}

fn build_lox(shell: &Shell, target: &Path) -> Result<PathBuf> {
    cmd!(shell, "cargo build --release --package ripcord-lox --target-dir {target}").run()?;
    Ok(target.join("release/lox"))
}

fn main() -> Result<()> {
    let (arguments, shell) = (Arguments::parse(), Shell::new()?);
    let is_awkward = |table: &Table| *table == Table::Awkward;
    let groups =
        if arguments.tables.iter().all(is_awkward) { Vec::new() } else { arguments.groups()? };
    let mut text = format!("# Lox\n\nProcessor time, the best of {}.", arguments.rounds);
    if arguments.tables.contains(&Table::Node) {
        let version = cmd!(shell, "node --version").read();
        let version = version.context("node is needed: on Debian, `apt install nodejs`")?;
        text += &format!(" Node is {version}.");
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let target = root.context("this package is not in its workspace")?.join("target");
    let lox = arguments.lox.clone().map_or_else(|| build_lox(&shell, &target), Ok)?;
    text += "\n";
    for (heading, programs) in groups {
        let timings = Timings::measure(&lox, &programs, &arguments.engines(), arguments.rounds)?;
        text += &format!("\n## {heading}\n");
        for table in &arguments.tables {
            text += &match table {
                Table::Node => report::beside_node(&timings),
                Table::Passes => report::worth_of_passes(&timings, &arguments.passes()),
                Table::Awkward => continue,
            };
        }
    }
    if arguments.tables.iter().any(is_awkward) {
        let programs = Program::awkward(&shell, &target.join("lox-bench"))?;
        let engines = [Engine::Lox, Engine::Interpreter];
        let timings = Timings::measure(&lox, &programs, &engines, arguments.rounds)?;
        text += &format!("\n## Awkward programs\n{}", report::beside_interpreter(&timings));
    }
    let results = target.join("lox-bench/results.md");
    shell.write_file(&results, &text)?;
    println!("{text}\nWritten to {}", results.display());
    Ok(())
}
