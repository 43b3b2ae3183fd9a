//! What a case exercised, so that the fuzzer can show that its programs tempt the passes.

use ripcord_core::ir::Opcode;
use ripcord_core::{Passes, Verdict};

use super::Report;
use crate::coverage::{Optimization, REMARKS};

/// The opcodes that only these heaps give a meaning, and those that matter most to them.
const OPCODES: &[Opcode] = {
    use Opcode::*;
    &[
        Drop,
        TryDrop,
        Adopt,
        Exchange,
        Interior,
        Borrow,
        Copy,
        VolatileLoad,
        VolatileStore,
        Allocate,
        Box,
        Unbox,
        TypeTest,
        TailCall,
    ]
};

/// Those of the test world's optimizations that these programs aim at too.
const SHARED: &[&str] = &[
    "guard on a known type",
    "known load",
    "hoisted load",
    "carried load",
    "dead store",
    "inlined call",
    "inlined tail call",
    "peeled loop",
    "unboxed parameter",
    "removed object",
    "delayed object",
];

const OWN: &[Optimization] = &[
    ("store to a fresh object", Passes::MEMORY, Verdict::Changed, Opcode::Store, "fresh"),
    ("box only for exits", Passes::UNBOX, Verdict::Removed, Opcode::Box, "only exits"),
    ("delayed box", Passes::UNBOX, Verdict::Delayed, Opcode::Box, ""),
    ("box kept in place", Passes::UNBOX, Verdict::Refused, Opcode::Box, ""),
    ("box kept for its identity", Passes::UNBOX, Verdict::Refused, Opcode::Parameter, "identity"),
    (
        "object kept by the contract",
        Passes::ESCAPE,
        Verdict::Refused,
        Opcode::Allocate,
        "late allocation",
    ),
    (
        "object kept by a live address",
        Passes::ESCAPE,
        Verdict::Refused,
        Opcode::Allocate,
        "is live",
    ),
    (
        "object that holds an address",
        Passes::ESCAPE,
        Verdict::Refused,
        Opcode::Allocate,
        "not plain",
    ),
];

type Test = fn(&Report) -> bool;

const RUNS: &[(&str, Test)] = &[
    ("return", |report| report.events.iter().any(|event| event.starts_with("return"))),
    ("exit", |report| report.events.iter().any(|event| event.starts_with("exit"))),
    ("jump out of a helper", |report| report.events.iter().any(|event| event.starts_with("jump"))),
    ("call of an entry pointer", |report| report.tally.pointer_calls > 0),
    ("exit that takes its callers", |report| report.tally.taken_callers > 0),
    ("stack walk", |report| report.events.iter().any(|event| event.starts_with("walk"))),
    ("exit from inlined code", |report| report.tally.inlined_exits > 0),
    ("exit that makes an object", |report| report.tally.rebuilt_objects > 0),
    ("exit that makes a box", |report| report.tally.rebuilt_boxes > 0),
    ("barrier that core placed", |report| report.tally.barriers > 0),
    ("exact finalizer", |report| report.tally.finalizers > 0),
];

fn optimizations() -> impl Iterator<Item = &'static Optimization> {
    REMARKS.iter().filter(|optimization| SHARED.contains(&optimization.0)).chain(OWN)
}

/// Each feature's group and name.
pub fn feature_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let opcodes = OPCODES.iter().map(|opcode| ("opcode", opcode.name()));
    let optimizations = optimizations().map(|optimization| ("optimization", optimization.0));
    opcodes.chain(optimizations).chain(RUNS.iter().map(|&(name, _)| ("run", name)))
}

/// Whether a case reached each feature, in the order of [`feature_names`].
pub fn features_reached(report: &Report) -> impl Iterator<Item = bool> {
    let opcodes = OPCODES.iter().map(|&opcode| report.reached[opcode as usize]);
    let optimizations = optimizations()
        .map(|optimization| crate::coverage::has_fired(optimization, &report.remarks));
    opcodes.chain(optimizations).chain(RUNS.iter().map(|(_, test)| test(report)))
}
