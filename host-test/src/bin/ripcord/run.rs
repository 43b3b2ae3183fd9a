//! Calls a function of a file in the test world.
//!
//! No address in the file is ever called: every direct callee is linked by its name. Native code runs
//! only after the interpreter has made the same call with each access checked.

use anyhow::{Context, Result, bail, ensure};
use ripcord_core::Options;
use ripcord_core::ir::text::{Constant, Name, UNLINKED};
use ripcord_core::ir::{Place, Target, Type};
use ripcord_host_test::{Call, Event, ExitImage, Failure, Harness, Moment, Program, layout};

use crate::file::File;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Machine {
    Oracle,
    /// Native code, compared with the oracle.
    Native(Options),
}

/// What the call does, a line for each event.
pub(crate) fn events(
    file: &File,
    function: usize,
    arguments: &[impl AsRef<str>],
    machine: Machine,
) -> Result<Vec<String>> {
    let callee = &file.module.definitions[function].function;
    let types = &callee.signature().parameters;
    if arguments.len() != types.len() {
        let (name, expected, given) = (Name(callee.name()), types.len(), arguments.len());
        return Err(file.error(format_args!("`{name}` takes {expected} arguments, not {given}")));
    }
    let read = |(number, (&ty, text)): (_, (_, &str))| {
        argument(ty, text).with_context(|| format!("argument {number}"))
    };
    let arguments = (1..).zip(types.iter().zip(arguments.iter().map(AsRef::as_ref))).map(read);
    let calls = [Call::new(function, &arguments.collect::<Result<Vec<_>>>()?)];

    let (program, mut harness) = (link_by_name(file)?, Harness::new()?);
    let trace = match machine {
        Machine::Oracle => harness.interpret(&program, &calls),
        Machine::Native(options) => {
            harness.run(&program, &calls, options).map(|report| report.trace)
        }
    };
    let trace = trace.map_err(|failure| explain(file, failure))?;
    let mut events: Vec<_> = trace.moments.iter().collect();
    // After an exit, the results are only the test world's stand-in for an interpreter's.
    if matches!(events[..], [.., Moment { event: Event::Exit(exit), .. }, _] if exit.function == callee.name())
    {
        events.pop();
    }
    Ok(events.into_iter().map(|event| describe(file, event)).collect())
}

fn link_by_name(file: &File) -> Result<Program> {
    let mut module = file.module.clone();
    for (callee, declaration) in file.module.schema.callees() {
        if matches!(declaration.target, Target::Native(_)) {
            module.link(callee, UNLINKED);
        }
    }
    file.link(module)
}

fn argument(ty: Type, text: &str) -> Result<u64> {
    let constant = |ty, text| match Constant::parse(ty, text) {
        Ok(constant) => Ok(constant.bits),
        Err(error) => Err(anyhow::anyhow!("{}", error.cause)),
    };
    if ty != Type::Traced || text == "null" {
        return constant(ty, text);
    }
    match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        Some(("small", number)) => Ok(layout::small(constant(Type::I32, number)? as i32)),
        Some(("record", number)) => {
            let (number, last) = (constant(Type::I64, number)?, layout::RECORDS);
            ensure!((1..=last).contains(&number), "the records are numbered 1 to {last}");
            Ok(layout::record(number))
        }
        _ => bail!("expected `null`, `small(N)` or `record(N)`, found {text:?}"),
    }
}

/// The event, with the file's name for its site.
fn describe(file: &File, moment: &Moment) -> String {
    let Event::Exit(exit @ ExitImage { site: Some(site), .. }) = &moment.event else {
        return moment.to_string();
    };
    let definition = file.module.definition(&exit.function);
    let name = definition.map_or(site.to_string(), |definition| definition.source.site_name(*site));
    let head =
        |site: &dyn std::fmt::Display| format!("exit {} {site}", exit.function.escape_debug());
    moment.to_string().replacen(&head(site), &head(&name), 1)
}

fn explain(file: &File, failure: Failure) -> anyhow::Error {
    match failure {
        Failure::Refused(function, error) => file.refusal(function, error),
        Failure::Undefined(cause) => locate(file, &cause).unwrap_or_else(|| file.error(cause)),
        Failure::Host(refusal) => file.error(refusal),
        fault => anyhow::Error::new(fault).context(file.error("a fault in Ripcord")),
    }
}

/// The oracle starts a complaint about an instruction with its function's name and its id.
fn locate(file: &File, complaint: &str) -> Option<anyhow::Error> {
    file.module.definitions.iter().find_map(|definition| {
        let function = &definition.function;
        let rest = complaint.strip_prefix(function.name())?.strip_prefix(", ")?;
        let (id, cause) = rest.split_once(": ")?;
        let mut values = function.blocks().flat_map(|block| function.body(block));
        let value = *values.find(|value| value.to_string() == id)?;
        Some(file.error_at(definition.source.location(Place::Instruction(value)), cause))
    })
}
