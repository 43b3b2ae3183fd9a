//! Generates valid IR programs that always end, from a seed.
//!
//! A program is a tree of statements. Each has a key that seeds its own choices, and picks its
//! operands by a hash of their keys, so leaving one statement out changes few others: that is how a
//! failing case shrinks.
//!
//! Random guards would mostly fail at once. So the program is first built with a logging call in the
//! place of each check, the oracle runs that, and each check is then turned the way that passes.

mod aliases;
mod calls;
mod control;
mod declarations;
mod edges;
mod inlining;
mod loops;
mod memory;
mod numbers;
mod objects;
mod patterns;
mod ranges;
mod shapes;
mod speculation;
mod statements;
mod traffic;
mod typing;
mod windows;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;

use ripcord_core::ir::{Function, Schema, Signature, Type};
use ripcord_core::{CpuFeatures, Options, Passes};

pub use edges::edge_values;
pub use numbers::converts;
pub(crate) use statements::STATEMENTS;

use self::declarations::Declarations;
use self::writer::Writer;
use crate::harness::{Failure, Harness};
use crate::program::{Call, Program};
use crate::random::Random;
use crate::trace::{Datum, Event};
use crate::world::layout;

/// A generated program, and how to compile and call it.
pub struct Case {
    /// The program.
    pub program: Program,
    /// Its calls. The first is the one that its checks were turned for.
    pub calls: Vec<Call>,
    /// How to compile it.
    pub options: Options,
    /// The keys of its statements, each before those that it contains.
    statements: Vec<u64>,
}

/// How a check came out in the survey.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Always,
    Never,
    Sometimes,
}

/// All that decides a case.
#[derive(Clone)]
pub struct Recipe {
    seed: u64,
    context: u64,
    options: Options,
    /// None during the survey. A check that is missing did not run.
    verdicts: Option<BTreeMap<u64, Verdict>>,
    omitted: BTreeSet<u64>,
}

impl Recipe {
    /// The recipe that a seed names, for running in this harness.
    pub fn new(seed: u64, harness: &mut Harness) -> Result<Self, Failure> {
        let context = harness.context();
        let mut random = Random::new(!seed);
        let wanted = random.pick(&[0, u32::MAX, u32::MAX]) ^ (random.word() & random.word()) as u32;
        let options = Options {
            features: CpuFeatures::from_bits_truncate(wanted) & harness.features(),
            passes: match random.below(10) {
                0 => Passes::empty(),
                1..4 => Passes::from_bits_truncate((random.word() | random.word()) as u16),
                _ => Passes::all(),
            },
            check_allocation: true.into(),
            stress: random.percent(30),
            landing_pads: random.percent(20),
            check_promises: random.percent(10).into(),
            retpolines: random.percent(10),
            return_thunks: random.percent(10),
            blinding: random.percent(10).then_some(seed),
            ..Options::default()
        };
        let options = if random.percent(10) { options.hardened(seed) } else { options };
        let recipe = Self { seed, context, options, verdicts: None, omitted: BTreeSet::new() };
        let survey = recipe.case();
        let mut verdicts = BTreeMap::new();
        for event in harness.interpret_unverified(&survey.program, &survey.calls[..1])?.events() {
            if let Event::Call(name, arguments) = event
                && let [Datum::Signed(key), Datum::Bool(passed)] = arguments[..]
                && name == declarations::SURVEY
            {
                let verdict = if passed { Verdict::Always } else { Verdict::Never };
                if *verdicts.entry(key as u64).or_insert(verdict) != verdict {
                    verdicts.insert(key as u64, Verdict::Sometimes);
                }
            }
        }
        Ok(Self { verdicts: Some(verdicts), ..recipe })
    }

    /// Builds the case.
    pub fn case(&self) -> Case {
        let mut random = Random::new(self.seed);
        let mut schema = Schema::new();
        let declarations = Declarations::new(&mut schema, &mut random).expect("they are valid");
        let mut statements = Vec::new();
        let write = |(number, callable): (usize, &declarations::Callable)| {
            let (mut function, declaration) = (Function::new(), &schema[callable.direct]);
            let builder = function.build(&schema, &declaration.name, &declaration.signature);
            statements.extend(Writer::write(builder, self, &declarations, number, random.word()));
            function
        };
        let functions: Vec<_> = declarations.functions.iter().enumerate().map(write).collect();
        let options = self.options;
        let calls = calls(&mut random, functions[0].signature(), options);
        let data = declarations::initial_data(&mut random);
        let mut program = Program { data, ..Program::new(schema, functions) };
        if declarations.theme.inlines {
            inlining::offer_bodies(&mut program, &declarations, &mut random);
        }
        Case { program, calls, options, statements }
    }

    /// Leaves out every statement that the case still fails without.
    pub fn shrink(&mut self, fails: &mut dyn FnMut(&Case) -> bool) {
        self.omitted = omit_statements(self.case().statements, &self.omitted, |omitted| {
            let smaller = Self { omitted: omitted.clone(), ..self.clone() }.case();
            fails(&smaller).then_some(smaller.statements)
        });
    }
}

/// Adds to the keys of the omitted statements for as long as a case still fails. If the case without them does,
/// `attempt` gives the keys that it has.
pub(crate) fn omit_statements(
    mut present: Vec<u64>,
    omitted: &BTreeSet<u64>,
    mut attempt: impl FnMut(&BTreeSet<u64>) -> Option<Vec<u64>>,
) -> BTreeSet<u64> {
    let mut omitted = omitted.clone();
    loop {
        let omitted_before = omitted.len();
        for key in present.clone() {
            if present.contains(&key) {
                omitted.insert(key);
                match attempt(&omitted) {
                    Some(smaller) => present = smaller,
                    None => _ = omitted.remove(&key),
                }
            }
        }
        if omitted.len() == omitted_before {
            return omitted;
        }
    }
}

/// Calls of the first function: one as surveyed, and then some that are likelier to exit.
fn calls(random: &mut Random, signature: &Signature, options: Options) -> Vec<Call> {
    let argument = |random: &mut Random, ty| match ty {
        Type::Traced if random.percent(50) => layout::record(any_record(random)),
        _ => edges::interesting(random, ty),
    };
    let arguments = signature.parameters.iter().map(|&ty| argument(random, ty));
    let mut calls = vec![Call::new(0, &arguments.collect::<Vec<_>>())];
    for _ in 0..if options.stress { 4 } else { 2 } {
        let mut call = calls[0].clone();
        for (bits, &ty) in call.arguments.iter_mut().zip(&signature.parameters) {
            if random.percent(30) {
                *bits = argument(random, ty);
            }
        }
        let latest = random.pick(&[3, 10, 40]);
        call.stress = NonZero::new(random.between(1, latest) as u32).filter(|_| options.stress);
        calls.push(call);
    }
    calls
}

fn any_record(random: &mut Random) -> u64 {
    1 + random.word() % layout::RECORDS
}
