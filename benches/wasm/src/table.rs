//! The best figure of each engine on each input, and its ratio to Cranelift's.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::Engine;

/// Figures of which less is better.
#[derive(Default)]
pub(crate) struct Table {
    /// In the order in which they were first measured.
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Row {
    pub(crate) input: String,
    pub(crate) best: BTreeMap<Engine, f64>,
}

impl Row {
    /// An engine's figure over Cranelift's.
    pub(crate) fn ratio(&self, engine: Engine) -> Option<f64> {
        let cranelift = self.best.get(&Engine::Cranelift).filter(|&&figure| figure > 0.0)?;
        Some(self.best.get(&engine)? / cranelift)
    }
}

impl Table {
    pub(crate) fn record(&mut self, input: &str, engine: Engine, figure: f64) {
        let Some(row) = self.rows.iter_mut().find(|row| row.input == input) else {
            return self.rows.push(Row { input: input.into(), best: [(engine, figure)].into() });
        };
        row.best.entry(engine).and_modify(|best| *best = best.min(figure)).or_insert(figure);
    }

    pub(crate) fn row(&self, input: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.input == input)
    }

    pub(crate) fn get(&self, input: &str, engine: Engine) -> Option<f64> {
        self.row(input)?.best.get(&engine).copied()
    }

    pub(crate) fn engines(&self) -> BTreeSet<Engine> {
        self.rows.iter().flat_map(|row| row.best.keys().copied()).collect()
    }

    /// The geometric mean over the rows, if each has a value: a mean of some would mislead.
    pub(crate) fn mean(&self, value: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
        geometric_mean(&self.rows.iter().map(value).collect::<Option<Vec<_>>>()?)
    }

    pub(crate) fn mean_ratio(&self, engine: Engine) -> Option<f64> {
        self.mean(|row| row.ratio(engine))
    }

    pub(crate) fn worst_ratio(&self, engine: Engine) -> Option<f64> {
        let ratios: Option<Vec<_>> = self.rows.iter().map(|row| row.ratio(engine)).collect();
        ratios?.into_iter().reduce(f64::max)
    }
}

pub(crate) fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (logarithms / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_of_best_samples_and_need_every_row() {
        let mut table = Table::default();
        for (input, ripcord, cranelift) in [("a", 2.0, 3.0), ("a", 5.0, 1.0), ("b", 16.0, 2.0)] {
            table.record(input, Engine::Ripcord, ripcord);
            table.record(input, Engine::Cranelift, cranelift);
        }
        table.record("a", Engine::Winch, 1.0);
        assert!((table.mean_ratio(Engine::Ripcord).unwrap() - 4.0).abs() < 1e-9);
        assert_eq!(table.worst_ratio(Engine::Ripcord), Some(8.0));
        assert_eq!(table.mean_ratio(Engine::Winch), None);
        assert_eq!(table.worst_ratio(Engine::Winch), None);
    }
}
