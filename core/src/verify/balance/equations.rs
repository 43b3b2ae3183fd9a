//! What the edges say of the counts that blocks start with. An equation with one unknown left gives that unknown, so
//! counts spread forward from definitions and backward from exits, and each equation is looked at a few times.
//!
//! A count stays unknown only if no path tells: if on each, the value turns out to have no count, or nothing ends.

use alloc::vec;
use alloc::vec::Vec;

use crate::ir::{Error, Fault, Value};

/// The references to `value` that an edge has are those that its target's entries get.
pub(super) struct Equation {
    pub(super) terminator: Value,
    pub(super) value: Value,
    /// The edge has `constant` references, and those of this entry of its own block.
    pub(super) giver: Option<usize>,
    pub(super) constant: i64,
    pub(super) takers: Vec<usize>,
}

impl Equation {
    /// Each entry, and the sign with which it adds to `constant`. The sum is zero.
    fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        let takers = self.takers.iter().map(|&entry| (entry, -1));
        takers.chain(self.giver.map(|entry| (entry, 1)))
    }
}

pub(super) fn solve(equations: &[Equation], counts: &mut [Option<i64>]) -> Result<(), Error> {
    let mut waiting = vec![Vec::new(); counts.len()];
    let mut unknowns = vec![0; equations.len()];
    for (number, equation) in equations.iter().enumerate() {
        for (entry, _) in equation.terms().filter(|&(entry, _)| counts[entry].is_none()) {
            waiting[entry].push(number);
            unknowns[number] += 1;
        }
    }
    let mut ready: Vec<usize> = (0..equations.len()).filter(|&n| unknowns[n] <= 1).collect();
    while let Some(number) = ready.pop() {
        let equation = &equations[number];
        let known = equation.terms().filter_map(|(entry, sign)| Some(sign * counts[entry]?));
        let surplus = known.fold(equation.constant, i64::saturating_add);
        let unknown = equation.terms().find(|&(entry, _)| counts[entry].is_none());
        let cause = match unknown {
            Some((entry, sign)) if sign * surplus.signum() <= 0 => {
                counts[entry] = Some(surplus.saturating_abs());
                for &other in &waiting[entry] {
                    unknowns[other] -= 1;
                    ready.extend((unknowns[other] == 1).then_some(other));
                }
                continue;
            }
            None if surplus == 0 => continue,
            _ if surplus > 0 => "an edge brings more references than its target gives up",
            _ => "an edge brings fewer references than its target gives up",
        };
        return Err(Fault::Balance(cause, equation.value).at(equation.terminator));
    }
    Ok(())
}
