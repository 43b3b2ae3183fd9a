//! The `compile` command: times a module's compilation, and shows what it makes.

use std::io::Write;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::ValueEnum;
use ripcord_core::Stage;
use ripcord_core::ir::text::Printer;
use ripcord_wasm::{Event, Options, Sizes, Store};

#[derive(clap::Args)]
pub(crate) struct Measurement {
    /// Compile N times, each time in a new store, and report the fastest
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Also print the time of each stage, from runs of their own
    #[arg(long)]
    stages: bool,
    /// Print each function in these forms first
    #[arg(long, value_name = "FORMS", value_delimiter = ',')]
    dump: Vec<Form>,
    /// Dump only the function of this index, in which imports count
    #[arg(long, value_name = "N", requires = "dump")]
    function: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    /// The IR as it was translated
    Input,
    /// The IR as it was optimized and lowered
    Ir,
    /// The machine code
    Asm,
}

/// What time is charged to, in the order of the pipeline.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Sections,
    Translate,
    Compiler(Stage),
    Package,
    Install,
}

impl Step {
    fn ended_by(event: Event<'_>) -> Self {
        match event {
            Event::Section => Step::Sections,
            Event::Translated(..) => Step::Translate,
            Event::Stage(stage) => Step::Compiler(stage),
            Event::Compiled(..) => Step::Package,
            Event::Installed => Step::Install,
        }
    }

    fn name(self) -> String {
        match self {
            Step::Sections => "other sections".into(),
            Step::Translate => "validate, translate".into(),
            Step::Compiler(stage) => format!("{stage:?}").to_lowercase(),
            Step::Package => "package".into(),
            Step::Install => "bridges, install".into(),
        }
    }

    fn rank(self) -> (u8, u8) {
        match self {
            Step::Sections => (0, 0),
            Step::Translate => (1, 0),
            Step::Compiler(stage) => (2, stage as u8),
            Step::Package => (3, 0),
            Step::Install => (4, 0),
        }
    }
}

impl Measurement {
    pub(crate) fn run(
        &self,
        bytes: &[u8],
        options: Options,
        out: &mut impl Write,
    ) -> anyhow::Result<()> {
        if !self.dump.is_empty() {
            self.dump(bytes, options, out)?;
        }
        let (mut best, mut sizes) = (Duration::MAX, Sizes::default());
        for _ in 0..self.repeat.get() {
            let mut store = Store::new(options)?;
            let start = Instant::now();
            sizes = store.compile(bytes)?.sizes();
            best = best.min(start.elapsed());
        }
        let Sizes { functions, operators, body_bytes, code_bytes, metadata_bytes } = sizes;
        let ratio = |bytes| bytes as f64 / body_bytes.max(1) as f64;
        writeln!(out, "functions  {functions}")?;
        writeln!(out, "operators  {operators}")?;
        writeln!(out, "bodies     {body_bytes} bytes")?;
        writeln!(
            out,
            "code       {code_bytes} bytes, {:.2} per byte of bodies",
            ratio(code_bytes)
        )?;
        writeln!(out, "metadata   {metadata_bytes} bytes")?;
        writeln!(out, "time       {}", describe(best, operators).trim_start())?;
        if self.stages {
            for (step, time) in self.time_steps(bytes, options)? {
                writeln!(out, "  {:<20}{}", step.name(), describe(time, operators))?;
            }
        }
        Ok(())
    }

    /// Reading the clock at every stage takes time, so these runs are not the ones that give the total.
    fn time_steps(&self, bytes: &[u8], options: Options) -> anyhow::Result<Vec<(Step, Duration)>> {
        let mut runs = Vec::new();
        for _ in 0..self.repeat.get() {
            let (mut store, mut steps) = (Store::new(options)?, Vec::new());
            let mut last = Instant::now();
            store.compile_observed(bytes, &mut |event| {
                let (step, now) = (Step::ended_by(event), Instant::now());
                match steps.iter_mut().find(|(known, _)| *known == step) {
                    Some((_, time)) => *time += now - last,
                    None => steps.push((step, now - last)),
                }
                last = now;
            })?;
            steps.sort_by_key(|(step, _)| step.rank());
            runs.push(steps);
        }
        let total =
            |steps: &Vec<(Step, Duration)>| steps.iter().map(|timed| timed.1).sum::<Duration>();
        Ok(runs.into_iter().min_by_key(total).unwrap_or_default())
    }

    fn dump(&self, bytes: &[u8], options: Options, out: &mut impl Write) -> anyhow::Result<()> {
        let (mut written, mut found) = (Ok(()), false);
        Store::new(Options { origins: true, ..options })?.compile_observed(
            bytes,
            &mut |event| {
                let (index, function, schema, code) = match event {
                    Event::Translated(index, function, schema) => (index, function, schema, None),
                    Event::Compiled(index, function, schema, code) => {
                        (index, function, schema, Some(code))
                    }
                    _ => return,
                };
                if written.is_err() || self.function.is_some_and(|wanted| wanted != index) {
                    return;
                }
                found = true;
                let printer = Printer::new(function, schema);
                written = self.dump.iter().try_for_each(|form| match (form, code) {
                    (Form::Input, None) | (Form::Ir, Some(_)) => writeln!(out, "{printer}"),
                    (Form::Asm, Some(code)) => writeln!(out, "{}", code.disassemble(&printer)),
                    _ => Ok(()),
                });
            },
        )?;
        if let Some(index) = self.function {
            ensure!(found, "the module defines no function {index}");
        }
        Ok(written?)
    }
}

fn describe(time: Duration, operators: usize) -> String {
    let each = time.as_nanos() as f64 / operators.max(1) as f64;
    format!("{:9.3} ms, {each:5.1} ns per operator", time.as_secs_f64() * 1e3)
}
