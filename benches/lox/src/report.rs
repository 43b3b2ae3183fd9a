//! The tables, in Markdown.

use crate::markdown::table;
use crate::measure::{Engine, Timings};

fn geometric_mean(all: &[Timings], ratio: impl Fn(&Timings) -> f64) -> f64 {
    (all.iter().map(|timings| ratio(timings).ln()).sum::<f64>() / all.len() as f64).exp()
}

pub(crate) fn beside_node(all: &[Timings]) -> String {
    let ratio = |timings: &Timings| timings.ratio(Engine::Lox, Engine::Node);
    let per_exit = |bytes: f64, exits: f64| match exits {
        0.0 => "no exits".to_owned(),
        _ => format!("{:.1}", bytes / exits),
    };
    let heading = ["program", "lox ms", "node ms", "lox / node", "compiling", "bytes an exit"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(all.iter().map(|timings| {
        let Timings { name, microseconds, counters } = timings;
        vec![
            name.clone(),
            format!("{:.0}", microseconds[&Engine::Lox] / 1e3),
            format!("{:.0}", microseconds[&Engine::Node] / 1e3),
            format!("{:.2}", ratio(timings)),
            format!("{:.2}%", 100.0 * counters.compile_us / microseconds[&Engine::Lox]),
            per_exit(counters.metadata_bytes, counters.exit_sites),
        ]
    }));
    format!(
        "\n{}\nLox / node: geometric mean {:.2}, worst {:.2}. Bytes of metadata an exit: {}.\n",
        table(&rows),
        geometric_mean(all, ratio),
        all.iter().map(ratio).fold(0.0, f64::max),
        per_exit(
            all.iter().map(|timings| timings.counters.metadata_bytes).sum(),
            all.iter().map(|timings| timings.counters.exit_sites).sum(),
        ),
    )
}

pub(crate) fn beside_interpreter(all: &[Timings]) -> String {
    let heading = ["program", "lox ms", "--no-jit ms", "lox / --no-jit"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(all.iter().map(|timings| {
        let ms = |engine| format!("{:.0}", timings.microseconds[&engine] / 1e3);
        let ratio = format!("{:.2}", timings.ratio(Engine::Lox, Engine::Interpreter));
        vec![timings.name.clone(), ms(Engine::Lox), ms(Engine::Interpreter), ratio]
    }));
    format!("\n{}", table(&rows))
}

pub(crate) fn worth_of_passes(all: &[Timings], passes: &[&'static str]) -> String {
    let row = |name: &str, group: &[Timings]| {
        let ratio = |&pass| {
            geometric_mean(group, |timings| timings.ratio(Engine::Without(pass), Engine::Lox))
        };
        let cells = passes.iter().map(|pass| format!("{:.2}", ratio(pass)));
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let mut rows = vec![["program"].iter().chain(passes).map(ToString::to_string).collect()];
    rows.extend(all.chunks(1).map(|one| row(&one[0].name, one)));
    rows.push(row("geometric mean", all));
    format!("\nTime without each pass, over the time with all of them:\n\n{}", table(&rows))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Counters;

    fn timings(name: &str, [lox, node, without]: [f64; 3], exit_sites: f64) -> Timings {
        let times = [(Engine::Lox, lox), (Engine::Node, node), (Engine::Without("peel"), without)];
        let counters = Counters { compile_us: 100.0, exit_sites, metadata_bytes: 60.0 };
        Timings { name: name.into(), microseconds: times.into(), counters }
    }

    #[test]
    fn tables_give_ratios_and_their_geometric_means() {
        let all = [timings("a", [2e3, 16e3, 2e3], 10.0), timings("b", [8e3, 4e3, 72e3], 0.0)];
        let expected = "
| program | lox ms | node ms | lox / node | compiling | bytes an exit |
| ------- | -----: | ------: | ---------: | --------: | ------------: |
| a       |      2 |      16 |       0.12 |     5.00% |           6.0 |
| b       |      8 |       4 |       2.00 |     1.25% |      no exits |

Lox / node: geometric mean 0.50, worst 2.00. Bytes of metadata an exit: 12.0.
";
        assert_eq!(beside_node(&all), expected);
        let passes = worth_of_passes(&all, &["peel"]);
        assert!(passes.ends_with("| b              | 9.00 |\n| geometric mean | 3.00 |\n"));
    }
}
