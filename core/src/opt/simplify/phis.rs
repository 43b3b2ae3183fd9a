//! Type and range inference for block parameters, which other compilers call phis.
//!
//! ```text
//!     jump head(0)
//! head(i):                            i is never negative
//!     next = checked sadd i, 1
//!     jump head(next)
//! ```
//!
//! A forward join is settled as the walk gets there. A loop's header needs facts from the loop's end, so it is settled after
//! the walk, for the next one. Types start from nothing and grow to a fixed point. An integer that only counts one way without
//! wrapping keeps its other bound.

use alloc::vec::Vec;

use super::Surroundings;
use super::facts::{Fact, View};
use super::range::Range;
use crate::analysis::Predecessor;
use crate::ir::{EdgeId, Opcode, TypeSet, Value};
use crate::table::Table;

/// Types are given up on if they have not settled after this many rounds.
const MOST_ROUNDS: usize = 8;

/// What one edge brings to a reference parameter.
struct Flow {
    parameter: Value,
    argument: Value,
    types: TypeSet,
    /// Whether the argument's object can have changed since the argument was defined.
    may_have_changed: bool,
}

/// What holds of parameters whenever their block is entered. It stays true as the function is optimized.
#[derive(Default)]
pub(in crate::opt) struct Invariants {
    /// Either may be shorter than the function's values.
    types: Table<Value, TypeSet>,
    ranges: Table<Value, Range>,
    flows: Vec<Flow>,
    guesses: Table<Value, TypeSet>,
}

impl Invariants {
    /// Starts on a function whose parameters have these types.
    pub(super) fn reset(&mut self, arguments: &[TypeSet]) {
        self.ranges.clear();
        self.types.clear();
        // A function's parameters are its first values.
        self.types.extend_from_slice(arguments);
    }

    pub(in crate::opt) fn types(&self, parameter: Value) -> TypeSet {
        self.types.get(parameter).copied().unwrap_or(TypeSet::ANY)
    }

    fn range(&self, parameter: Value) -> Range {
        self.ranges.get(parameter).copied().unwrap_or(Range::ANY)
    }

    /// Gives the walk what is known of a parameter of the view's block. `sources` are all the edges that
    /// can be taken, or `None` if some are yet to be seen.
    pub(super) fn introduce(
        &self,
        view: &mut View<'_>,
        column: usize,
        sources: Option<impl Iterator<Item = Predecessor>>,
    ) {
        let parameter = view.function.parameters(view.block)[column];
        let ty = view.function[parameter].ty;
        if ty.is_reference() {
            let joined = sources.and_then(|edges| {
                edges.map(|source| view.on_edge(source, column, View::types)).reduce(|a, b| a | b)
            });
            view.add_types(parameter, self.types(parameter) & joined.unwrap_or(TypeSet::ANY));
        } else if ty.is_integer() {
            let joined = sources.and_then(|edges| {
                edges.map(|source| view.on_edge(source, column, View::range)).reduce(Range::join)
            });
            let range = self.range(parameter).meet(joined.unwrap_or(Range::ANY));
            if !range.contains(Range::of(ty)) {
                view.add(parameter, Fact::Range(range));
            }
        }
    }

    /// Says whether it found anything that the walk did not know.
    pub(super) fn infer(
        &mut self,
        view: &mut View<'_>,
        around: Surroundings<'_>,
        is_taken: &Table<EdgeId, bool>,
    ) -> bool {
        let (function, cfg) = (view.function, view.cfg);
        self.types.resize(function.value_count(), TypeSet::ANY);
        self.ranges.resize(function.value_count(), Range::ANY);
        self.guesses.reset(function.value_count(), TypeSet::ANY);
        self.flows.clear();
        let mut is_news = false;
        for &block in &cfg.order()[1..] {
            if around.is_settled(block) {
                function
                    .parameters(block)
                    .iter()
                    .for_each(|&parameter| self.guesses[parameter] = self.types[parameter]);
                continue;
            }
            let sources =
                || cfg.predecessors(block).iter().copied().filter(|source| is_taken[source.edge]);
            let is_header = sources().any(|predecessor| !cfg.is_forward(predecessor.block, block));
            for (column, &parameter) in function.parameters(block).iter().enumerate() {
                if function[parameter].ty.is_reference() {
                    self.guesses[parameter] = TypeSet::EMPTY;
                    self.flows.extend(sources().map(|source| {
                        view.on_edge(source, column, |view, argument| Flow {
                            parameter,
                            argument,
                            types: view.types(argument),
                            may_have_changed: view.expiry.may_mutate(argument, view.now),
                        })
                    }));
                } else if function[parameter].ty.is_integer() && is_header {
                    let bounds = sources().map(|source| {
                        view.on_edge(source, column, |view, value| view.bounds(parameter, value))
                    });
                    let range = bounds
                        .reduce(Range::join)
                        .unwrap_or(Range::ANY)
                        .meet(self.ranges[parameter]);
                    let before = self.ranges[parameter].meet(Range::of(function[parameter].ty));
                    if !range.is_empty() && !range.contains(before) {
                        is_news |= range.low >= 0 && before.low < 0;
                        self.ranges[parameter] = range;
                    }
                }
            }
        }
        self.settle_types(view) || is_news
    }

    fn settle_types(&mut self, view: &mut View<'_>) -> bool {
        let guesses = &mut self.guesses;
        let mut grows = || {
            self.flows.iter().fold(
                false,
                |has_grown, &Flow { parameter, argument, types, may_have_changed }| {
                    let first = guesses[argument];
                    let brought = if may_have_changed {
                        view.schema.types_after_change(first)
                    } else {
                        first
                    };
                    let all = guesses[parameter] | types & brought;
                    has_grown | (core::mem::replace(&mut guesses[parameter], all) != all)
                },
            )
        };
        if (0..MOST_ROUNDS).all(|_| grows()) {
            return false;
        }
        let mut is_news = false;
        for &block in &view.cfg.order()[1..] {
            let is_header = view
                .cfg
                .predecessors(block)
                .iter()
                .any(|predecessor| !view.cfg.is_forward(predecessor.block, block));
            for &parameter in view.function.parameters(block) {
                let types = self.types[parameter] & self.guesses[parameter];
                is_news |= is_header && types != self.types[parameter];
                self.types[parameter] = types;
            }
        }
        is_news
    }
}

impl<'a> View<'a> {
    /// Asks about an edge's argument as things stand at the end of its source.
    fn on_edge<T>(
        &mut self,
        source: Predecessor,
        column: usize,
        ask: impl FnOnce(&View<'a>, Value) -> T,
    ) -> T {
        let argument = self.function.list(self.function.edges[source.edge].arguments)[column];
        let block = core::mem::replace(&mut self.block, source.block);
        let now = core::mem::replace(&mut self.now, self.function.terminator(source.block));
        let answer = ask(self, argument);
        (self.block, self.now) = (block, now);
        answer
    }

    /// The bounds that an argument can push its parameter to. A step away from a bound does not move it.
    fn bounds(&self, parameter: Value, argument: Value) -> Range {
        let (instruction, range) = (&self.function[argument], self.range(argument));
        let opcode = match instruction.opcode {
            Opcode::Checked if instruction.arithmetic().is_signed() => {
                instruction.arithmetic().wrapping()
            }
            opcode => opcode,
        };
        if !matches!(opcode, Opcode::Add | Opcode::Sub) || instruction.args[0] != parameter {
            return range;
        }
        let ((exact, fits), step) =
            (self.exact(opcode, parameter, instruction.args[1]), self.range(instruction.args[1]));
        let (rises, falls) = if opcode == Opcode::Add {
            (step.low >= 0, step.high <= 0)
        } else {
            (step.high <= 0, step.low >= 0)
        };
        if !fits && instruction.opcode != Opcode::Checked {
            return range;
        }
        let range = range.meet(exact);
        Range {
            low: if rises { i64::MAX } else { range.low },
            high: if falls { i64::MIN } else { range.high },
        }
    }
}
