//! The tables, in Markdown.

use std::slice;

use crate::measure::{Engine, Timings};

fn geometric_mean(all: &[Timings], ratio: impl Fn(&Timings) -> f64) -> f64 {
    (all.iter().map(|timings| ratio(timings).ln()).sum::<f64>() / all.len() as f64).exp()
}

/// A table whose first row is its heading and whose first column holds names.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let rule = (0..rows[0].len()).map(|column| match column {
        0 => "-".repeat(width(column)),
        _ => "-".repeat(width(column) - 1) + ":",
    });
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| match column {
            0 => format!("| {:1$} ", cell.replace('|', "\\|"), width(column)),
            _ => format!("| {cell:>0$} ", width(column)),
        });
        cells.collect::<String>() + "|\n"
    };
    [&rows[0], &rule.collect()].into_iter().chain(&rows[1..]).map(line).collect()
}

pub(crate) fn beside_node(all: &[Timings]) -> String {
    let per_exit = |group: &[Timings]| {
        let counters = || group.iter().map(|timings| timings.counters[&Engine::Lox]);
        match counters().map(|it| it.exit_sites).sum::<f64>() {
            0.0 => "no exits".to_owned(),
            exits => format!("{:.1}", counters().map(|it| it.metadata_bytes).sum::<f64>() / exits),
        }
    };
    let heading = [
        "program",
        "node ms",
        "lox ms",
        "lox / node",
        "compiling",
        "bytes an exit",
        "no budget: ms",
        "compiling",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(all.iter().map(|timings| {
        let Timings { name, microseconds, counters } = timings;
        let time = |engine| format!("{:.0}", microseconds[&engine] / 1e3);
        let share = |engine| {
            format!("{:.2}%", 100.0 * counters[&engine].compile_us / microseconds[&engine])
        };
        vec![
            name.clone(),
            time(Engine::Node),
            time(Engine::Lox),
            format!("{:.2}", timings.ratio(Engine::Lox, Engine::Node)),
            share(Engine::Lox),
            per_exit(slice::from_ref(timings)),
            time(Engine::Unpaced),
            share(Engine::Unpaced),
        ]
    }));
    let [paced, unpaced] = [Engine::Lox, Engine::Unpaced].map(|engine| {
        let ratio = |timings: &Timings| timings.ratio(engine, Engine::Node);
        let worst = all.iter().map(ratio).fold(0.0, f64::max);
        format!("geometric mean {:.2}, worst {worst:.2}", geometric_mean(all, ratio))
    });
    format!(
        "\n{}\nLox / node: {paced}. With no budget: {unpaced}.\nBytes of metadata an exit: {}.\n",
        table(&rows),
        per_exit(all),
    )
}

pub(crate) fn worth_of_passes(all: &[Timings], passes: &[&'static str]) -> String {
    let row = |name: &str, group: &[Timings]| {
        let ratio =
            |&pass| geometric_mean(group, |it| it.ratio(Engine::Without(pass), Engine::Unpaced));
        let cells = passes.iter().map(|pass| format!("{:.2}", ratio(pass)));
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let mut rows = vec![["program"].iter().chain(passes).map(ToString::to_string).collect()];
    rows.extend(all.chunks(1).map(|one| row(&one[0].name, one)));
    rows.push(row("geometric mean", all));
    format!(
        "\nTime without each pass, over the time with all of them, both with no compile budget:\n\n{}",
        table(&rows)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Counters;

    fn timings(name: &str, [lox, unpaced, node, without]: [f64; 4], exit_sites: f64) -> Timings {
        let times = [
            (Engine::Lox, lox),
            (Engine::Unpaced, unpaced),
            (Engine::Node, node),
            (Engine::Without("peel"), without),
        ];
        let counters = Counters { compile_us: 100.0, exit_sites, metadata_bytes: 60.0 };
        let counters = [Engine::Lox, Engine::Unpaced].map(|engine| (engine, counters)).into();
        Timings { name: name.into(), microseconds: times.into(), counters }
    }

    #[test]
    fn tables_give_ratios_and_their_geometric_means() {
        let all =
            [timings("a", [2e3, 1e3, 16e3, 1e3], 10.0), timings("b", [8e3, 4e3, 4e3, 36e3], 0.0)];
        let expected = "
| program | node ms | lox ms | lox / node | compiling | bytes an exit | no budget: ms | compiling |
| ------- | ------: | -----: | ---------: | --------: | ------------: | ------------: | --------: |
| a       |      16 |      2 |       0.12 |     5.00% |           6.0 |             1 |    10.00% |
| b       |       4 |      8 |       2.00 |     1.25% |      no exits |             4 |     2.50% |

Lox / node: geometric mean 0.50, worst 2.00. With no budget: geometric mean 0.25, worst 1.00.
Bytes of metadata an exit: 12.0.
";
        assert_eq!(beside_node(&all), expected);
        let passes = worth_of_passes(&all, &["peel"]);
        assert!(passes.ends_with("| b              | 9.00 |\n| geometric mean | 3.00 |\n"));
    }
}
