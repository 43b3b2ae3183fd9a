//! Generated programs of the counted machine, each run in the interpreter and in compiled code with things forced on it.

mod expressions;
mod statements;

use std::fmt;
use std::num::NonZero;

use anyhow::{Result, ensure};
use ripcord_core::Passes;
pub use ripcord_counted::{AssemblyError, Ending, Feature, Features, Program, Report, Settings};

use crate::Random;

/// A program, and the ways in which it is compiled.
#[derive(Clone, Debug)]
pub struct Case {
    /// The program's text.
    pub text: String,
    /// Of each compiled run. All have the same `raise_period`. A failing allocation is taken modulo their number.
    pub runs: Vec<Settings>,
}

fn period(random: &mut Random, chance: usize, longest: usize) -> Option<NonZero<u32>> {
    let longest = random.between(1, longest);
    NonZero::new(random.between(1, longest) as u32).filter(|_| random.percent(chance))
}

fn settings(random: &mut Random) -> Settings {
    let dropped = if random.percent(20) {
        Passes::from_bits_truncate((random.word() & random.word()) as u16)
    } else {
        Passes::empty()
    };
    Settings {
        threshold: Some(random.pick(&[0, 1, 2, 3, 5, 8])),
        passes: Passes::all() - dropped,
        check_allocation: random.percent(3),
        hot_handlers: random.percent(70),
        exit_period: period(random, 50, 400),
        invalidation_period: period(random, 25, 60),
        thaw_period: period(random, 30, 8),
        check_promises: random.percent(10),
        ..Settings::default()
    }
}

impl Case {
    /// The case that a seed names.
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let text = statements::program(&mut random);
        let raise_period = period(&mut random, 25, 40);
        let failing = [None, NonZero::new(random.word() as u32)];
        let runs = failing.map(|failing_allocation| Settings {
            raise_period,
            failing_allocation,
            ..settings(&mut random)
        });
        Self { text, runs: runs.into() }
    }

    /// Compares each compiled run with the interpreter's. Returns what they reached.
    pub fn check(&self) -> Result<Features> {
        let program = Program::assemble(&self.text)?;
        let raise_period = self.runs.first().and_then(|settings| settings.raise_period);
        let expected = program.run(Settings { raise_period, ..Settings::interpreted() })?;
        ensure!(
            expected.violations.is_empty(),
            "in the interpreter: {}",
            expected.violations.join(", ")
        );
        let mut features = Features::default();
        for settings in &self.runs {
            let failing = settings
                .failing_allocation
                .map(|number| number.get() % expected.allocations.max(1) + 1);
            let found = program.run(Settings {
                failing_allocation: failing.and_then(NonZero::new),
                ..*settings
            })?;
            found.agrees_with(&expected)?;
            Feature::ALL.iter().for_each(|&feature| features[feature] += found.features[feature]);
        }
        Ok(features)
    }

    /// Takes out runs, lines and pairs of lines for as long as the case still `fails`.
    pub fn shrink(&mut self, fails: &mut dyn FnMut(&Case) -> bool) {
        let alone = self.runs.iter().map(|&run| Case { runs: vec![run], ..self.clone() });
        *self = alone.into_iter().find(|case| fails(case)).unwrap_or_else(|| self.clone());
        let mut lines: Vec<_> = self.text.lines().map(str::to_owned).collect();
        let mut before = usize::MAX;
        while lines.len() < std::mem::replace(&mut before, lines.len()) {
            for (first, len) in (0..lines.len())
                .rev()
                .flat_map(|first| [16, 8, 5, 4, 3, 2, 1].map(|len| (first, len)))
            {
                let Some(rest) = lines.get(first + len..) else { continue };
                let fewer = [&lines[..first], rest].concat();
                let case = Case { text: fewer.join("\n"), runs: self.runs.clone() };
                if Program::assemble(&case.text).is_ok() && fails(&case) {
                    (lines, *self) = (fewer, case);
                }
            }
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.runs.iter().try_for_each(|settings| writeln!(f, "# {settings:?}"))
    }
}
