//! What a generated case exercised when it ran, so that the fuzzer can show that it reaches everything.

use ripcord_core::ir::{Declaration, Form, Function, Instruction, Opcode, Reason, Target};

use ripcord_core::{CallSite, Cause, Passes, Remark, Verdict};

use crate::generate::{Case, STATEMENTS};
use crate::harness::Report;
use crate::trace::{Datum, Event, ExitImage};

type Test = fn(&Case, &Report) -> bool;

/// Features of a whole run.
const RUNS: &[(&str, Test)] = &[
    ("all passes off", |case, _| case.options.passes.is_empty()),
    ("some passes off", |case, _| ![Passes::empty(), Passes::all()].contains(&case.options.passes)),
    ("baseline processor", |case, _| case.options.features.is_empty()),
    ("pinned registers", |case, _| case.program.schema.pinned_registers() > 1),
    ("first call runs to its end", |_, report| {
        let mut first =
            report.trace.events().take_while(|event| !matches!(event, Event::Return(_)));
        !first.any(|event| matches!(event, Event::Exit(exit) if exit.function == "f0"))
    }),
    ("half of the first function runs", |case, report| {
        let function = &case.program.functions[0];
        let all: usize = function.blocks().map(|block| function.body(block).len()).sum();
        2 * report.reached[0].iter().filter(|&&reached| reached).count() >= all
    }),
    ("forced exit", |_, report| report.forced_exits > 0),
    ("exit of a callee", |_, report| exits(report).any(|exit| exit.function != "f0")),
    ("exit after invalidation", |_, report| {
        exits(report).any(|exit| exit.reason == Reason::Invalidated)
    }),
    ("exit after a failed call", |_, report| {
        exits(report).any(|exit| exit.reason == Reason::CalleeFailed)
    }),
    ("exit of a load", |case, report| exits_at(case, report, Form::Load)),
    ("exit of a store", |case, report| exits_at(case, report, Form::Store)),
    ("exit of a division", |case, report| exits_at(case, report, Form::Division)),
    ("exit at a poll", |case, report| {
        exits(report).any(|exit| exit.reason == Reason::Interrupted) && !case.options.stress
    }),
    ("exit from inlined code", |_, report| report.tally.inlined_exits > 0),
    ("exit at a left-out region", |_, report| {
        report.tally.inlined_exits > 0 && exits(report).any(|exit| exit.reason == Reason::LeftOut)
    }),
    ("call of an entry pointer", |_, report| report.tally.pointer_calls > 0),
    ("jump out of a helper", |_, report| report.tally.helper_jumps > 0),
    ("jump out of a handler", |_, report| report.tally.handler_jumps > 0),
    ("exit that takes its callers", |_, report| report.tally.taken_callers > 0),
    ("exit that rebuilds an object", |_, report| report.tally.rebuilt_objects > 0),
    ("exit that links objects", |_, report| report.tally.linked_objects > 0),
    ("exit that rebuilds a cycle", |_, report| {
        let mut objects = report.trace.moments.iter().flat_map(|moment| &moment.objects);
        report.tally.linked_objects > 0
            && objects
                .any(|object_image| object_image.fields.contains(&Datum::Object(object_image.name)))
    }),
    ("nested inlining", |_, report| inlined(report).any(|call| call.caller.is_some())),
    ("recursive inlining", |_, report| {
        inlined(report).any(|call| call.caller == Some(call.callee))
    }),
    ("exit that unwinds", |_, report| exits(report).any(|exit| !exit.resumes)),
    ("exit with inlined frames", |_, report| exits(report).any(|exit| exit.frames.len() > 1)),
    ("exit with over 64 slots", |_, report| {
        exits(report).flat_map(|exit| &exit.frames).any(|frame| frame.slots.len() > 64)
    }),
    ("exit with a heap box", |_, report| {
        let mut slots = exits(report).flat_map(|exit| &exit.frames).flat_map(|frame| &frame.slots);
        slots.any(|slot| matches!(slot, Datum::Number(_)))
    }),
    ("walk with several frames", |_, report| {
        report.trace.events().any(|event| matches!(event, Event::Walk(frames) if frames.len() > 1))
    }),
    ("collection", |case, report| {
        callees(case, report).any(|declaration| declaration.name.starts_with("collect"))
    }),
    ("vector call", |case, report| {
        callees(case, report).any(|declaration| declaration.signature.rest.is_some())
    }),
    ("call with over 14 arguments", |case, report| {
        callees(case, report).any(|declaration| declaration.signature.parameters.len() > 14)
    }),
    ("indirect native call", |case, report| {
        callees(case, report).any(|declaration| declaration.target == Target::IndirectNative)
    }),
    ("indirect tail call", |case, report| {
        tail_callees(case, report).any(|callee| callee.target == Target::IndirectCompiled)
    }),
    ("tail call with over 14 arguments", |case, report| {
        tail_callees(case, report).any(|callee| callee.signature.parameters.len() > 14)
    }),
    ("indirect compiled call", |case, report| {
        callees(case, report).any(|declaration| declaration.target == Target::IndirectCompiled)
    }),
];

/// Something that a pass can do, by its remark: to which opcode, and some words of the cause.
pub(crate) type Optimization = (&'static str, Passes, Verdict, Opcode, &'static str);

pub(crate) const REMARKS: &[Optimization] = &[
    ("repeated check", Passes::SIMPLIFY, Verdict::Removed, Opcode::Checked, ""),
    ("decided branch", Passes::SIMPLIFY, Verdict::Removed, Opcode::Branch, ""),
    ("repeated guard", Passes::GUARDS, Verdict::Removed, Opcode::Guard, "an earlier check"),
    ("guard on a known type", Passes::GUARDS, Verdict::Removed, Opcode::Guard, "its types"),
    ("implied guard", Passes::GUARDS, Verdict::Removed, Opcode::Guard, "ranges"),
    ("guard that must fail", Passes::GUARDS, Verdict::Changed, Opcode::Guard, ""),
    ("hoisted guard", Passes::GUARDS, Verdict::Hoisted, Opcode::Guard, ""),
    ("overflow check", Passes::GUARDS, Verdict::Removed, Opcode::Checked, ""),
    ("known load", Passes::MEMORY, Verdict::Removed, Opcode::Load, ""),
    ("hoisted load", Passes::MEMORY, Verdict::Hoisted, Opcode::Load, ""),
    ("carried load", Passes::MEMORY, Verdict::Removed, Opcode::Load, "every path"),
    ("dead store", Passes::MEMORY, Verdict::Removed, Opcode::Store, "overwritten"),
    ("repeated store", Passes::MEMORY, Verdict::Removed, Opcode::Store, "already"),
    ("repeated patch point", Passes::MEMORY, Verdict::Removed, Opcode::Assume, ""),
    ("hoisted patch point", Passes::MEMORY, Verdict::Hoisted, Opcode::Assume, ""),
    ("inlined call", Passes::INLINE, Verdict::Inlined, Opcode::Call, ""),
    ("inlined tail call", Passes::INLINE, Verdict::Inlined, Opcode::TailCall, ""),
    ("refused call", Passes::INLINE, Verdict::Refused, Opcode::Call, "too large"),
    ("left-out region", Passes::INLINE, Verdict::Changed, Opcode::Count, ""),
    ("peeled loop", Passes::PEEL, Verdict::Changed, Opcode::Branch, ""),
    ("unboxed parameter", Passes::UNBOX, Verdict::Changed, Opcode::Parameter, ""),
    ("removed object", Passes::ESCAPE, Verdict::Removed, Opcode::Allocate, ""),
    ("delayed object", Passes::ESCAPE, Verdict::Delayed, Opcode::Allocate, ""),
    ("kept object", Passes::ESCAPE, Verdict::Refused, Opcode::Allocate, ""),
    ("threaded jump", Passes::CLEAN, Verdict::Changed, Opcode::Branch, ""),
    ("hoisted computation", Passes::LICM, Verdict::Hoisted, Opcode::Xor, ""),
    ("hoisted address", Passes::LICM, Verdict::Hoisted, Opcode::Address, ""),
    ("regrouped sum", Passes::LICM, Verdict::Changed, Opcode::Add, ""),
    ("regrouped address", Passes::LICM, Verdict::Changed, Opcode::Address, ""),
    ("load before its loop", Passes::LICM, Verdict::Hoisted, Opcode::Load, "overwrites"),
    ("load of the last iteration's store", Passes::LICM, Verdict::Hoisted, Opcode::Load, "stored"),
    ("reduced product", Passes::STRENGTH, Verdict::Changed, Opcode::Mul, ""),
    ("main loop without a guard", Passes::SPLIT, Verdict::Hoisted, Opcode::Guard, ""),
    ("main loop without an overflow check", Passes::SPLIT, Verdict::Hoisted, Opcode::Checked, ""),
    ("unrolled loop", Passes::SPLIT, Verdict::Changed, Opcode::Branch, ""),
    ("converted branch", Passes::IF_CONVERSION, Verdict::Changed, Opcode::Branch, ""),
    ("trimmed call", Passes::TRIM, Verdict::Changed, Opcode::Call, ""),
    ("dropped poll", Passes::TRIM, Verdict::Removed, Opcode::Poll, ""),
];

pub(crate) fn has_fired(
    &(_, pass, verdict, opcode, words): &Optimization,
    remarks: &[Remark],
) -> bool {
    remarks.iter().any(|remark| {
        (remark.pass, remark.verdict, remark.opcode) == (pass, verdict, opcode)
            && matches!(remark.cause, Cause::Core(cause) if cause.contains(words))
    })
}

fn inlined(report: &Report) -> impl Iterator<Item = CallSite> {
    report
        .remarks
        .iter()
        .filter(|remark| remark.verdict == Verdict::Inlined)
        .filter_map(|remark| remark.call)
}

fn exits(report: &Report) -> impl Iterator<Item = &ExitImage> {
    report
        .trace
        .events()
        .filter_map(|event| if let Event::Exit(exit) = event { Some(exit) } else { None })
}

fn exits_at(case: &Case, report: &Report, form: Form) -> bool {
    executed(case, report).filter(|(_, instruction, _)| instruction.opcode.form() == form).any(
        |(function, instruction, _)| {
            exits(report).any(|exit| {
                exit.function == function.name()
                    && instruction.site().is_some_and(|site| exit.site == Some(site))
            })
        },
    )
}

/// The instructions that ran, each with its function and its source position.
fn executed<'a>(
    case: &'a Case,
    report: &'a Report,
) -> impl Iterator<Item = (&'a Function, &'a Instruction, u32)> {
    case.program.functions.iter().zip(&report.reached).flat_map(|(function, reached)| {
        let values = function.blocks().flat_map(|block| function.body(block));
        let values = values.filter(|value| reached[value.index()]);
        values.map(move |&value| (function, &function[value], function.position(value)))
    })
}

fn callees<'a>(case: &'a Case, report: &'a Report) -> impl Iterator<Item = &'a Declaration> {
    let calls =
        executed(case, report).filter(|(_, instruction, _)| instruction.opcode == Opcode::Call);
    calls.map(|(_, call, _)| &case.program.schema[call.callee()])
}

fn tail_callees<'a>(case: &'a Case, report: &'a Report) -> impl Iterator<Item = &'a Declaration> {
    let calls = executed(case, report).filter(|(_, call, _)| call.opcode == Opcode::TailCall);
    calls.map(|(_, call, _)| &case.program.schema[call.callee()])
}

/// Those that a program of this world can have. The compiler inserts the others, or the heaps' fuzzer covers them.
fn written_opcodes() -> impl Iterator<Item = Opcode> {
    use Opcode::*;
    let others = [
        Retain,
        Release,
        InsertionBarrier,
        DeletionBarrier,
        Copy,
        Expect,
        Drop,
        TryDrop,
        Interior,
        Borrow,
        VolatileLoad,
        VolatileStore,
        Nop,
    ];
    Opcode::ALL.iter().copied().filter(move |opcode| !others.contains(opcode))
}

/// Each feature's group and name.
pub fn feature_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let opcodes = written_opcodes().map(|opcode| ("opcode", opcode.name()));
    let statements = STATEMENTS.iter().map(|statement| ("statement", statement.name));
    let remarks = REMARKS.iter().map(|remark| ("optimization", remark.0));
    opcodes.chain(statements).chain(remarks).chain(RUNS.iter().map(|&(name, _)| ("run", name)))
}

/// Whether a run reached each feature, in the order of [`feature_names`].
pub fn features_reached(case: &Case, report: &Report) -> impl Iterator<Item = bool> {
    let (mut opcodes, mut positions) = ([false; Opcode::ALL.len()], [false; 1 + STATEMENTS.len()]);
    for (function, instruction, position) in executed(case, report) {
        positions[position as usize] = true;
        opcodes[instruction.opcode as usize] = true;
        for &operand in function.operands(instruction) {
            opcodes[function[operand].opcode as usize] = true;
        }
    }
    opcodes[Opcode::Removed as usize] = report.tally.rebuilt_objects > 0;
    let remarks = REMARKS.iter().map(|optimization| has_fired(optimization, &report.remarks));
    let runs = RUNS.iter().map(|(_, test)| test(case, report));
    written_opcodes()
        .map(move |opcode| opcodes[opcode as usize])
        .chain(positions.into_iter().skip(1))
        .chain(remarks)
        .chain(runs)
}
