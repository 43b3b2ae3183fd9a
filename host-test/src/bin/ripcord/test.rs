//! Checks a file against its directives.
//!
//! Whatever they say, a function that is not expected to be refused must compile, with every extension
//! and with none, and its text must read back and verify after every stage.

use anyhow::{Result, anyhow, bail, ensure};
use ripcord_core::ir::Place;
use ripcord_core::ir::text::{Location, Module, Printer};
use ripcord_core::{Compiler, CpuFeatures, Options, Passes};
use ripcord_host_test::is_about_order;

use crate::directives::{self, Directive, Expectation, View};
use crate::excerpt::Excerpts;
use crate::file::File;
use crate::run::{self, Machine};
use crate::{checked, pattern};

/// One function of a file.
struct Subject<'a> {
    file: &'a File,
    function: usize,
    excerpts: &'a Excerpts<'a>,
}

pub(crate) fn failures(file: &File) -> Vec<anyhow::Error> {
    let excerpts = &Excerpts::new(file);
    match directives::read(file) {
        Ok(all) => (file.functions().zip(all))
            .flat_map(|(function, directives)| {
                Subject { file, function, excerpts }.failures(&directives)
            })
            .collect(),
        Err(malformed) => vec![malformed],
    }
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n    {line}")).collect()
}

/// The instruction alone, if this line of a listing has one.
fn machine_instruction(line: &str) -> Option<&str> {
    let (_offset, text) = line.split(';').next()?.trim().split_once(' ')?;
    Some(text.trim_start())
}

fn reads_back(printer: &Printer<'_>) -> Result<()> {
    let text = printer.with_declarations().to_string();
    let module = Module::parse(&text).map_err(|error| anyhow!("{error} in\n{text}"))?;
    ensure!(module.to_string() == text, "this text\n{text}reads back as\n{module}");
    let verdict =
        Compiler::new(Options::default()).verify(&module.definitions[0].function, &module.schema);
    match verdict {
        Err(error) if !is_about_order(&error) => bail!("{error} in\n{text}"),
        _ => Ok(()),
    }
}

impl Subject<'_> {
    fn failures(&self, directives: &[Directive<'_>]) -> Vec<anyhow::Error> {
        let is_refusal =
            |directive: &Directive<'_>| matches!(directive.expectation, Expectation::Refusal(..));
        if !directives.iter().any(is_refusal)
            && let Err(failure) = self.compiles_and_reads_back()
        {
            return vec![failure];
        }
        let failure = |directive: &Directive<'_>| {
            let cause = self.meets(directive).err()?;
            Some(self.file.error_at(directive.location, format_args!("{cause:#}")))
        };
        directives.iter().filter_map(failure).collect()
    }

    fn compiles_and_reads_back(&self) -> Result<()> {
        let Self { file, function, .. } = *self;
        let header = file.module.definitions[function].source.location(Place::Whole);
        for features in [CpuFeatures::all(), CpuFeatures::empty()] {
            let compilation = file.compile(function, checked(features));
            for (stage, form) in compilation.map_err(|error| file.refusal(function, error))?.forms {
                let by_id = Printer::new(&form, &file.module.schema);
                let result = reads_back(&by_id).and(reads_back(&file.printer(function, &form)));
                result.map_err(|error| {
                    file.error_at(header, format_args!("after {stage:?}: {error}"))
                })?;
            }
        }
        Ok(())
    }

    fn meets(&self, directive: &Directive<'_>) -> Result<()> {
        match directive.expectation {
            Expectation::Refusal(column, cause) => {
                self.is_refused(Location { column, ..directive.location }, cause)?;
            }
            Expectation::Inlinable(_) => {}
            Expectation::Run(ref arguments, events) => self.runs(arguments, events)?,
            Expectation::Occurs(view, expected, pattern) => {
                let lines = self.lines(view)?;
                let found = pattern::count(pattern, &lines);
                let is_met = expected.map_or(found > 0, |expected| found == expected);
                ensure!(is_met, "the pattern occurs {found} times in{}", indented(&lines));
            }
            Expectation::Is(view, ref expected) => {
                let lines = self.lines(view)?;
                ensure!(lines == *expected, "found instead{}", indented(&lines));
            }
        }
        Ok(())
    }

    fn is_refused(&self, location: Location, cause: &str) -> Result<()> {
        let Err(error) = self.file.compile(self.function, checked(CpuFeatures::all())) else {
            bail!("the function compiles");
        };
        let error = self.file.explain(self.function, error);
        let is_met = error.location == location && pattern::covers(cause, &error.cause.to_string());
        ensure!(is_met, "found instead {error}");
        Ok(())
    }

    fn runs(&self, arguments: &[&str], expected: &str) -> Result<()> {
        let full = checked(ripcord_host_linux::cpu_features());
        let remarks = self
            .file
            .compile(self.function, full)
            .map_or(Vec::new(), |compilation| compilation.remarks);
        let without = |off: Passes| Machine::Native(Options { passes: !off, ..full });
        let active = Passes::from_iter(remarks.iter().map(|remark| remark.pass));
        let each_off =
            active.iter().map(|pass| (format!("without {}", pass.name()), without(pass)));
        let always = [
            ("in the oracle", Machine::Oracle),
            ("natively", Machine::Native(full)),
            ("at the baseline", Machine::Native(checked(CpuFeatures::empty()))),
            ("without any pass", without(Passes::all())),
        ];
        let excerpt = self.excerpts.of(self.function)?;
        let (file, function) =
            excerpt.as_ref().map_or((self.file, self.function), |(file, place)| (file, *place));
        for (name, machine) in
            always.map(|named| (named.0.into(), named.1)).into_iter().chain(each_off)
        {
            let events = run::events(file, function, arguments, machine);
            let events = events.map_err(|error| error.context(name.clone()))?;
            ensure!(pattern::covers_all(expected, &events), "{name}, found{}", indented(&events));
        }
        Ok(())
    }

    fn lines(&self, view: View) -> Result<Vec<String>> {
        let Self { file, function, .. } = *self;
        let is_baseline = matches!(view, View::Baseline);
        let options = checked(if is_baseline { CpuFeatures::empty() } else { CpuFeatures::all() });
        let text = match view {
            View::After(step) => {
                file.printer(function, file.compile(function, options)?.after(step)).to_string()
            }
            View::Log => return file.log(function, options),
            _ => file.listing(function, options)?,
        };
        let body = text.lines().skip(1).map(str::trim).filter(|&line| line != "}");
        Ok(match view {
            View::After(_) | View::Listing => body.map(String::from).collect(),
            _ => body.filter_map(machine_instruction).map(String::from).collect(),
        })
    }
}
