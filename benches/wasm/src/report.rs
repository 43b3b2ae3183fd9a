//! Prints the results as Markdown, and saves them with the plot.

use std::fmt::Write;
use std::num::NonZeroU32;

use anyhow::Result;

use crate::engine::Engine;
use crate::inputs::Builtin;
use crate::measure::Results;
use crate::plot;
use crate::table::{Table, geometric_mean};
use crate::workspace::Workspace;

/// How many times as fast as Cranelift Ripcord must compile.
pub(crate) const COMPILE_SPEED_TARGET: f64 = 10.0;
/// How many times as long as Cranelift's its code may run.
pub(crate) const RUN_TIME_TARGET: f64 = 1.10;

const COMPILE_TIME: &str = "Compile time

Nanoseconds for an operator, from bytes to installed code, validation included. In brackets: how many
times as fast as Cranelift.";
const RUN_TIME: &str = "Run time

Milliseconds in the call of `run`. In brackets: against Cranelift's. Each checksum matched the others.";
const CODE_SIZE: &str = "Machine-code size

Kilobytes of the functions' instructions, constants and jump tables, without the padding between
functions or side tables. Wasmtime's and V8's trampolines are left out; Ripcord's bridges are counted, and
so are V8's safepoint tables. In brackets: against Cranelift's.";
const PEAK_MEMORY: &str = "Peak memory

Megabytes by which resident memory rose while compiling, the code included, in a new process that had
started its engine and read the module. The pages of the compiler's own program count as it first runs
them, which matters for small modules. In brackets: against Cranelift's.";

/// Which way up a ratio to Cranelift is shown.
#[derive(Clone, Copy)]
enum Ratio {
    /// More is better.
    Speed,
    /// Less is better.
    Cost,
}

impl Ratio {
    fn of_cost(self, cost: f64) -> f64 {
        match self {
            Self::Speed => cost.recip(),
            Self::Cost => cost,
        }
    }

    fn show(self, ratio: f64) -> String {
        match self {
            Self::Speed => format!("{ratio:.1}x"),
            Self::Cost => format!("{ratio:.2}"),
        }
    }

    fn reaches(self, ratio: f64, target: f64) -> bool {
        match self {
            Self::Speed => ratio >= target,
            Self::Cost => ratio <= target,
        }
    }
}

pub(crate) fn publish(workspace: &Workspace, results: &Results, rounds: NonZeroU32) -> Result<()> {
    let shell = &workspace.shell;
    let processors = shell.read_file("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let processor = model.map_or("an unknown processor", |(_, name)| name);
    let text = format!(
        "Processor time on one thread of {processor}: the best of {rounds}, the engines taking turns.\n{}",
        markdown(results)?
    );
    println!("\n{text}");

    let [tables, picture] = ["results.md", "plot.svg"].map(|name| workspace.folder.join(name));
    shell.write_file(&tables, text)?;
    println!("Wrote {}", tables.display());
    // An earlier run's plot would pass for this one's.
    shell.remove_path(&picture)?;
    if let Some(svg) = plot::draw(results) {
        shell.write_file(&picture, svg)?;
        println!("Wrote {}", picture.display());
    }
    Ok(())
}

fn markdown(results: &Results) -> Result<String> {
    let label = |input: &str| input.replace('|', "\\|");
    let sized = |input: &str| format!("{} ({} operators)", label(input), results.operators[input]);
    let sections = [
        (COMPILE_TIME, comparison(&results.nanoseconds_per_operator, Ratio::Speed, sized)),
        (RUN_TIME, comparison(&results.run_milliseconds, Ratio::Cost, label)),
        (CODE_SIZE, comparison(&results.code_kilobytes, Ratio::Cost, label)),
        (PEAK_MEMORY, comparison(&results.peak_megabytes, Ratio::Cost, label)),
        ("Latency\n\nOne small function, with both compilers as libraries.", latency(results)),
        ("Targets\n\nRipcord against Cranelift, on the inputs above.", targets(results)),
    ];
    let mut text = String::new();
    for (heading, lines) in sections.iter().filter(|(_, lines)| lines.len() > 1) {
        write!(text, "\n## {heading}\n\n{}", align(lines))?;
    }
    for (task, error) in &results.failures {
        write!(text, "\n## Failed: {}\n\n    {}\n", label(task), error.replace('\n', "\n    "))?;
    }
    Ok(text)
}

/// The cells of a table, with its heading first.
type Lines = Vec<Vec<String>>;

fn comparison(table: &Table, kind: Ratio, label: impl Fn(&str) -> String) -> Lines {
    let engines = table.engines();
    let line = |first: String, cell: &dyn Fn(Engine) -> String| -> Vec<String> {
        [first].into_iter().chain(engines.iter().map(|&engine| cell(engine))).collect()
    };
    let cell = |engine, figure: Option<f64>, cost: Option<f64>| match (figure, cost) {
        (None, _) => "failed".to_owned(),
        (Some(figure), Some(cost)) if engine != Engine::Cranelift => {
            format!("{figure:.1} ({})", kind.show(kind.of_cost(cost)))
        }
        (Some(figure), _) => format!("{figure:.1}"),
    };
    let mut lines = vec![line("input".into(), &|engine| engine.to_string())];
    for row in &table.rows {
        let figure = |engine| cell(engine, row.best.get(&engine).copied(), row.ratio(engine));
        lines.push(line(label(&row.input), &figure));
    }
    if table.rows.len() > 1 {
        lines.push(line("geometric mean".into(), &|engine| {
            cell(engine, table.mean(|row| row.best.get(&engine).copied()), table.mean_ratio(engine))
        }));
    }
    lines
}

fn latency(results: &Results) -> Lines {
    let heading = vec!["workload".into(), "Ripcord's speed against Cranelift".into()];
    let rows =
        results.latency.iter().map(|(name, ratio)| vec![name.clone(), Ratio::Speed.show(*ratio)]);
    [heading].into_iter().chain(rows).collect()
}

fn targets(results: &Results) -> Lines {
    use Ratio::{Cost, Speed};
    let mean = |table: &Table| table.mean_ratio(Engine::Ripcord);
    let worst = |table: &Table| table.worst_ratio(Engine::Ripcord);
    let (compile, run) = (&results.nanoseconds_per_operator, &results.run_milliseconds);
    let latency: Vec<_> = results.latency.iter().map(|(_, speed)| speed.recip()).collect();
    let esbuild = results.peak_megabytes.row(&Builtin::Esbuild.name());
    let memory = esbuild.and_then(|row| row.ratio(Engine::Ripcord));
    let targets = [
        ("compile throughput", mean(compile), Speed, COMPILE_SPEED_TARGET, Some(20.0)),
        ("compile throughput, worst module", worst(compile), Speed, 7.0, None),
        ("latency, 20 and 200 instructions", geometric_mean(&latency), Speed, 8.0, Some(15.0)),
        ("run time", mean(run), Cost, RUN_TIME_TARGET, Some(1.0)),
        ("run time, worst program", worst(run), Cost, 1.25, None),
        ("machine-code size", mean(&results.code_kilobytes), Cost, 1.15, Some(1.0)),
        ("peak memory compiling esbuild", memory, Cost, 0.5, Some(0.25)),
    ];
    let mut lines = vec![["measure", "Ripcord", "target", "met", "aim"].map(String::from).into()];
    for (name, cost, kind, target, aim) in targets {
        let Some(ratio) = cost.map(|cost| kind.of_cost(cost)) else { continue };
        let met = if kind.reaches(ratio, target) { "yes" } else { "no" };
        let aim = aim.map(|aim| kind.show(aim)).unwrap_or_default();
        lines.push(vec![name.into(), kind.show(ratio), kind.show(target), met.into(), aim]);
    }
    lines
}

/// A Markdown table that also reads well in a terminal.
fn align(lines: &Lines) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
    let mut rule: Vec<_> = widths.iter().map(|width| format!("{:->width$}", ':')).collect();
    rule[0] = "-".repeat(widths[0]);
    let mut text = String::new();
    for line in [&lines[0], &rule].into_iter().chain(&lines[1..]) {
        let figures = line.iter().zip(&widths).skip(1);
        let figures: String = figures.map(|(cell, width)| format!(" {cell:>width$} |")).collect();
        text += &format!("| {:1$} |{figures}\n", line[0], widths[0]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_judged_the_right_way_up() {
        let mut results = Results::default();
        for (input, ripcord) in [("a", 20.0), ("b", 5.0)] {
            for table in [&mut results.nanoseconds_per_operator, &mut results.code_kilobytes] {
                table.record(input, Engine::Ripcord, ripcord);
                table.record(input, Engine::Cranelift, 120.0);
            }
        }
        results.run_milliseconds.record("a", Engine::Ripcord, 120.0);
        results.run_milliseconds.record("a", Engine::Cranelift, 100.0);
        assert_eq!(
            align(&targets(&results)),
            "\
| measure                          | Ripcord | target | met |   aim |
| -------------------------------- | ------: | -----: | --: | ----: |
| compile throughput               |   12.0x |  10.0x | yes | 20.0x |
| compile throughput, worst module |    6.0x |   7.0x |  no |       |
| run time                         |    1.20 |   1.10 |  no |  1.00 |
| run time, worst program          |    1.20 |   1.25 | yes |       |
| machine-code size                |    0.08 |   1.15 | yes |  1.00 |
"
        );
    }
}
