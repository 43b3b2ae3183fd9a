//! The headline figures: the means over three groups of programs, the worst program, and memory.

use crate::markdown::table;
use crate::measure::{Figure, Row};
use crate::process::Engine;
use crate::program::{Program, Set};

/// Those of the named and ordinary programs whose work is mostly in generators or coroutines.
const GENERATORS: [&str; 5] =
    ["nqueens", "generators", "coroutines", "async_orders", "log_pipeline"];
const COMPARED: [Engine; 3] = [Engine::Ripcord, Engine::Cinderx, Engine::Jit];
const WORST_TARGETS: &str = "0.97, 0.9";
/// Peak memory may exceed stock's by the greater of these.
const EXTRA_MEMORY_SHARE: f64 = 0.25;
const EXTRA_MEGABYTES: f64 = 20.0;

struct Definition {
    title: &'static str,
    /// The speed-ups to reach, warm and whole.
    targets: &'static str,
    has: fn(&str, Set) -> bool,
}

const DEFINITIONS: [Definition; 3] = [
    Definition {
        title: "The named 21 and the ordinary programs",
        targets: "2.5, 2.2",
        has: |_, set| matches!(set, Set::Named | Set::Ordinary),
    },
    Definition {
        title: "Generators and coroutines among them",
        targets: "1.5, -",
        has: |name, _| GENERATORS.contains(&name),
    },
    Definition {
        title: "Pure-Python libraries and applications",
        targets: "1.35, 1.15",
        has: |_, set| matches!(set, Set::Libraries | Set::Applications),
    },
];

/// Programs that have a mean.
pub(crate) struct Group<'a> {
    pub(crate) title: &'static str,
    /// How many programs it has, measured or not.
    pub(crate) size: usize,
    pub(crate) rows: Vec<&'a Row>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(
        title: &'static str,
        programs: &[Program],
        rows: &'a [Row],
        has: impl Fn(&str, Set) -> bool,
    ) -> Self {
        let size = programs.iter().filter(|program| has(&program.name, program.set)).count();
        Self { title, size, rows: rows.iter().filter(|row| has(&row.name, row.set)).collect() }
    }

    /// The three groups of the summary.
    pub(crate) fn headlines(programs: &[Program], rows: &'a [Row]) -> [Self; 3] {
        DEFINITIONS.map(|Definition { title, has, .. }| Self::new(title, programs, rows, has))
    }

    fn speed_ups(&self, engine: Engine, figure: Figure) -> Vec<(f64, &str)> {
        let is_compared = self.engines().contains(&engine);
        let rows = self.rows.iter().filter(|_| is_compared);
        rows.filter_map(|row| Some((row.speed_up(engine, figure)?, row.name.as_str()))).collect()
    }

    /// A figure that lacks some programs says so, since it cannot be compared with the others.
    fn caveat(&self, count: usize) -> String {
        if count < self.size { format!(" ({count} of {})", self.size) } else { String::new() }
    }

    /// The geometric mean, as a number and in words.
    pub(crate) fn mean(&self, engine: Engine, figure: Figure) -> Option<(f64, String)> {
        let speed_ups = self.speed_ups(engine, figure);
        let logarithms: f64 = speed_ups.iter().map(|(speed_up, _)| speed_up.ln()).sum();
        let mean = (logarithms / speed_ups.len() as f64).exp();
        (!speed_ups.is_empty())
            .then(|| (mean, format!("{mean:.2}{}", self.caveat(speed_ups.len()))))
    }

    fn worst(&self, engine: Engine, figure: Figure) -> Option<String> {
        let speed_ups = self.speed_ups(engine, figure);
        let (speed_up, name) = speed_ups.iter().min_by(|one, other| one.0.total_cmp(&other.0))?;
        Some(format!("{speed_up:.2} {name}{}", self.caveat(speed_ups.len())))
    }

    /// The engines that were timed on all of its rows, Ripcord first. A mean over only some
    /// would invite a false comparison.
    pub(crate) fn engines(&self) -> Vec<Engine> {
        // Where stock failed, no other engine ran.
        let timed = self.rows.iter().filter(|row| row.runs.len() > 1);
        let has_run = |engine: &Engine| {
            timed.clone().next().is_some() && timed.clone().all(|row| row.runs.contains_key(engine))
        };
        COMPARED.into_iter().filter(has_run).collect()
    }
}

pub(crate) fn section(programs: &[Program], rows: &[Row]) -> String {
    let all = Group::new("The worst single program", programs, rows, |_, set| set != Set::Commands);
    let mut engines = COMPARED.to_vec();
    engines.retain(|engine| rows.iter().any(|row| row.runs.contains_key(engine)));
    let line = |title: String, targets: &str, cell: &dyn Fn(Engine, Figure) -> Option<String>| {
        let cells = engines.iter().flat_map(|&engine| {
            Figure::ALL.map(|figure| cell(engine, figure).unwrap_or_else(|| "-".into()))
        });
        [title, targets.into()].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let heading =
        |engine: Engine, figure: Figure| Some(format!("{} {}", engine.title(), figure.title()));
    let mut lines = vec![line("programs".into(), "targets", &heading)];
    for (group, definition) in Group::headlines(programs, rows).iter().zip(DEFINITIONS) {
        let mean = |engine, figure| Some(group.mean(engine, figure)?.1);
        lines.push(line(format!("{} ({})", group.title, group.size), definition.targets, &mean));
    }
    let worst = |engine, figure| all.worst(engine, figure);
    lines.push(line(format!("{} (of {})", all.title, all.size), WORST_TARGETS, &worst));
    format!(
        "{}\nThe first three rows are geometric means. The second is of {}.\n\
         The third is of the tables \"{}\" and \"{}\".\n{}",
        table(&lines),
        GENERATORS.join(", "),
        Set::Libraries.title(),
        Set::Applications.title(),
        memory(rows),
    )
}

/// Names every program whose peak with Ripcord is over the limit, or else the one nearest to it.
fn memory(rows: &[Row]) -> String {
    let share_of_limit = |row: &Row| {
        let stock = row.peak_megabytes(Engine::Stock)?;
        let ripcord = row.peak_megabytes(Engine::Ripcord)?;
        let share = (ripcord - stock) / (EXTRA_MEMORY_SHARE * stock).max(EXTRA_MEGABYTES);
        Some((share, format!("{} ({ripcord:.0} MB against {stock:.0})", row.name)))
    };
    let mut peaks: Vec<_> = rows.iter().filter_map(share_of_limit).collect();
    peaks.sort_by(|one, other| other.0.total_cmp(&one.0));
    let over: Vec<_> = peaks.iter().filter(|peak| peak.0 > 1.0).map(|peak| &*peak.1).collect();
    let verdict = match (peaks.first(), over.is_empty()) {
        (None, _) => return String::new(),
        (Some((_, nearest)), true) => format!("Nearest to the limit is {nearest}"),
        (Some(_), false) => format!("Over the limit: {}", over.join(", ")),
    };
    format!(
        "\nPeak memory is within {}% or {EXTRA_MEGABYTES} MB of stock's, whichever is more, \
         for {} of {} programs.\n{verdict}.\n",
        EXTRA_MEMORY_SHARE * 100.0,
        peaks.len() - over.len(),
        peaks.len(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::tests::{row, run};

    #[test]
    fn each_mean_is_of_its_own_programs_and_says_if_it_lacks_any() {
        let list = "go\tnamed\nlog_pipeline\tordinary\nmako\tapplications\nyaml\tapplications\n\
                    telco\tothers\npydoc\tcommands";
        let rows = [
            row("go", Set::Named, &[(0.25, 7)]),
            row("log_pipeline", Set::Ordinary, &[(1.0, 7)]),
            row("mako", Set::Applications, &[(2.0, 7)]),
            row("yaml", Set::Applications, &[(0.1, 9)]),
            row("telco", Set::Others, &[(4.0, 7)]),
        ];
        let expected = "\
| programs                                   |    targets |        Ripcord warm |       Ripcord whole |
| ------------------------------------------ | ---------: | ------------------: | ------------------: |
| The named 21 and the ordinary programs (2) |   2.5, 2.2 |                4.00 |                1.90 |
| Generators and coroutines among them (1)   |     1.5, - |                2.00 |                1.50 |
| Pure-Python libraries and applications (2) | 1.35, 1.15 |       1.00 (1 of 2) |       1.00 (1 of 2) |
| The worst single program (of 5)            |  0.97, 0.9 | 0.50 telco (4 of 5) | 0.60 telco (4 of 5) |
";
        let text = section(&Program::choose(list, &[], &[]).unwrap(), &rows);
        assert_eq!(&text[..expected.len()], expected);
    }

    #[test]
    fn a_peer_has_a_mean_only_where_it_ran_on_every_program() {
        let mut rows = [("toml_loads", Set::Libraries), ("mako", Set::Applications)]
            .map(|(name, set)| row(name, set, &[(1.0, 7)]));
        rows[0].add(Engine::Cinderx, run(0.5, 100, 7));
        let mean = |rows: &[Row]| {
            let group = Group { title: "", size: rows.len(), rows: rows.iter().collect() };
            group.mean(Engine::Cinderx, Figure::Warm).map(|(_, words)| words)
        };
        assert_eq!(mean(&rows[..1]), Some("4.00".into()));
        assert_eq!(mean(&rows), None);
    }

    #[test]
    fn the_memory_limit_is_the_greater_of_a_share_and_an_amount() {
        let peaks = [("a", 10, 30), ("b", 10, 31), ("c", 200, 249), ("d", 200, 260)];
        let rows = peaks.map(|(name, stock, ripcord)| {
            let mut row = Row::new(name, Set::Named);
            row.add(Engine::Stock, run(1.0, stock, 7));
            row.add(Engine::Ripcord, run(1.0, ripcord, 7));
            row
        });
        let over =
            "2 of 4 programs.\nOver the limit: d (260 MB against 200), b (31 MB against 10).\n";
        assert!(memory(&rows).ends_with(over));
        assert!(memory(&rows[..1]).ends_with("Nearest to the limit is a (30 MB against 10).\n"));
    }
}
