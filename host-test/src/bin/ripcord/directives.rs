//! Reads the `;>` comments that say what is expected of the function that starts before them.

use anyhow::{Context, Result, anyhow};
use ripcord_core::ir::Place;
use ripcord_core::ir::text::Location;
use ripcord_host_test::lines;

use crate::file::{File, stages_with_ir};
use crate::offer::Offer;
use ripcord_core::Stage;

pub(crate) const MARK: &str = ";>";
/// What starts a further line of an `is` directive.
const CONTINUATION: &str = "  ";

/// Lines that the compiler gives for a function.
#[derive(Clone, Copy)]
pub(crate) enum View {
    After(Stage),
    /// The machine instructions, with every extension.
    Assembly,
    /// The same with none.
    Baseline,
    /// The whole disassembly, with every extension.
    Listing,
    /// The optimizer's remarks.
    Log,
}

pub(crate) enum Expectation<'a> {
    /// Calls of the function may be inlined. This one cannot fail.
    Inlinable(Offer),
    /// The function is refused at this column of the directive's line, with this cause.
    Refusal(u32, &'a str),
    /// With these arguments, the function has these events.
    Run(Vec<&'a str>, &'a str),
    /// The pattern occurs so many times, or else at least once.
    Occurs(View, Option<usize>, &'a str),
    /// The view is exactly these lines.
    Is(View, Vec<&'a str>),
}

pub(crate) struct Directive<'a> {
    pub(crate) location: Location,
    pub(crate) expectation: Expectation<'a>,
}

/// Each function's directives.
pub(crate) fn read(file: &File) -> Result<Vec<Vec<Directive<'_>>>> {
    let definitions = &file.module.definitions;
    let mut all: Vec<Vec<Directive<'_>>> = definitions.iter().map(|_| Vec::new()).collect();
    for (line, text) in (1..).zip(lines(&file.text)) {
        let Some((before, text)) = text.split_once(MARK) else { continue };
        let location = Location { line, column: before.chars().count() as u32 + 1 };
        let started = definitions
            .partition_point(|definition| definition.source.location(Place::Whole) < location);
        let directives = (all[..started].last_mut()).ok_or_else(|| {
            file.error_at(location, "a directive must follow a function's header")
        })?;
        if let Some(Directive { expectation: Expectation::Is(_, lines), .. }) =
            directives.last_mut()
            && text.starts_with(CONTINUATION)
        {
            lines.push(text.trim());
        } else {
            let expectation = expectation(text).map_err(|cause| file.error_at(location, cause))?;
            directives.push(Directive { location, expectation });
        }
    }
    Ok(all)
}

fn expectation(text: &str) -> Result<Expectation<'_>> {
    let (head, body) = text.split_once(':').context("a directive needs a `:`")?;
    let body = body.trim();
    Ok(match head.split_whitespace().collect::<Vec<_>>()[..] {
        ["error", column] => {
            Expectation::Refusal(column.parse().context("expected a column")?, body)
        }
        ["inlinable"] => Expectation::Inlinable(Offer::parse(body)?),
        ["run"] => {
            let (arguments, events) = body.split_once("=>").context("`run` needs a `=>`")?;
            let arguments =
                arguments.split(',').map(str::trim).filter(|argument| !argument.is_empty());
            Expectation::Run(arguments.collect(), events.trim())
        }
        [name, "is"] if body.is_empty() => Expectation::Is(view(name)?, Vec::new()),
        [name] if !body.is_empty() => Expectation::Occurs(view(name)?, None, body),
        [name, count] if !body.is_empty() => {
            Expectation::Occurs(view(name)?, Some(count.parse().context("expected a count")?), body)
        }
        _ => return Err(anyhow!("malformed directive {:?}", text.trim())),
    })
}

fn view(name: &str) -> Result<View> {
    Ok(match name {
        "asm" => View::Assembly,
        "baseline" => View::Baseline,
        "listing" => View::Listing,
        "log" => View::Log,
        _ => View::After(
            stages_with_ir()
                .find(|stage| stage.name() == name)
                .ok_or_else(|| anyhow!("unknown directive {name:?}"))?,
        ),
    })
}
