//! The tables, in Markdown: one for each set and figure, with its geometric means.

use std::collections::BTreeMap;

use crate::driver::Engine;
use crate::markdown::table;
use crate::measure::Row;
use crate::plan::Figure;
use crate::program::Set;

/// A column that shows something that an engine reported, beside the speed-ups.
struct Detail {
    figure: Figure,
    engine: Engine,
    title: &'static str,
    key: &'static str,
    unit: f64,
}

#[rustfmt::skip]
const DETAILS: [Detail; 8] = {
    use Engine::{Cinderx, Jit, Ripcord};
    use Figure::{Warm, Whole};
    const PEAK: &str = "peak_kilobytes";
    const COMPILED: &str = "functions_compiled";
    [
        Detail { figure: Warm, engine: Cinderx, title: "compiled", key: COMPILED, unit: 1.0 },
        Detail { figure: Warm, engine: Ripcord, title: "compiled", key: COMPILED, unit: 1.0 },
        Detail { figure: Warm, engine: Ripcord, title: "loops", key: "loops_compiled", unit: 1.0 },
        Detail { figure: Warm, engine: Ripcord, title: "deopts", key: "deopts", unit: 1.0 },
        Detail { figure: Whole, engine: Jit, title: "MB", key: PEAK, unit: 1024.0 },
        Detail { figure: Whole, engine: Cinderx, title: "MB", key: PEAK, unit: 1024.0 },
        Detail { figure: Whole, engine: Ripcord, title: "MB", key: PEAK, unit: 1024.0 },
        Detail { figure: Whole, engine: Ripcord, title: "compile ms", key: "compile_us", unit: 1e3 },
    ]
};

pub(crate) fn tables(rows: &[Row], engines: &[Engine]) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        groups.entry((row.set, row.figure)).or_default().push(row);
    }
    let section = |((set, figure), rows): ((Set, Figure), Vec<&Row>)| {
        let kind = format!("{figure:?}").to_lowercase();
        format!("\n## {}, {kind}\n\n{}", set.title(), table_of(&rows, figure, engines))
    };
    groups.into_iter().map(section).collect()
}

fn table_of(rows: &[&Row], figure: Figure, engines: &[Engine]) -> String {
    let column = |title: String, cell: &dyn Fn(&Row) -> Option<String>, last: String| {
        let cells = rows.iter().map(|row| cell(row).unwrap_or_else(|| "failed".into()));
        [title].into_iter().chain(cells).chain([last]).collect::<Vec<_>>()
    };
    let of_stock = |row: &Row, key| row.stock.get::<f64>(key).ok();
    let milliseconds = |row: &Row| Some(format!("{:.2}", of_stock(row, figure.key())? * 1e3));
    let mut columns = vec![
        column("program".into(), &|row| Some(row.name.clone()), "geometric mean".into()),
        column("stock ms".into(), &milliseconds, String::new()),
    ];
    for &engine in engines.iter().filter(|&&engine| engine != Engine::Stock) {
        let speed_up = |row: &Row| Some(format!("{:.2}", row.speed_up(engine)?));
        columns.push(column(engine.title().into(), &speed_up, geometric_mean(rows, engine)));
    }
    if figure == Figure::Whole {
        let peak = |row: &Row| Some(format!("{:.0}", of_stock(row, "peak_kilobytes")? / 1024.0));
        columns.push(column("stock MB".into(), &peak, String::new()));
    }
    for Detail { figure: shown_with, engine, title, key, unit } in DETAILS {
        if shown_with == figure && engines.contains(&engine) {
            let value = |row: &Row| row.value(engine, key).map(|value| value / unit);
            let cell =
                |row: &Row| Some(value(row).map_or("-".into(), |value| format!("{value:.0}")));
            columns.push(column(format!("{} {title}", engine.title()), &cell, String::new()));
        }
    }
    let line = |index: usize| columns.iter().map(|cells| cells[index].clone()).collect();
    table(&(0..columns[0].len()).map(line).collect::<Vec<_>>())
}

/// A mean that lacks some programs says so, since it cannot be compared with the others.
fn geometric_mean(rows: &[&Row], engine: Engine) -> String {
    let logarithms: Vec<_> =
        rows.iter().filter_map(|row| row.speed_up(engine)).map(f64::ln).collect();
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    match logarithms.len() {
        0 => "failed".into(),
        count if count < rows.len() => format!("{mean:.2} ({count} of {})", rows.len()),
        _ => format!("{mean:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::Run;

    fn run(seconds: f64, checksum: u32) -> Run {
        Run(format!("warm_seconds: {seconds}\nchecksum: {checksum}\noutput: \"\"\n"))
    }

    /// Stock takes 8 ms and gives the checksum 7.
    fn row(name: &str, rounds: &[(f64, u32)]) -> Row {
        let (set, figure) = (Set::Named, Figure::Warm);
        let mut row = Row { name: name.into(), set, figure, stock: run(0.008, 7), runs: [].into() };
        for &(seconds, checksum) in rounds {
            row.add(Engine::Jit, Ok(run(seconds, checksum))).unwrap();
        }
        row
    }

    #[test]
    fn the_best_round_counts_unless_any_gives_a_wrong_result() {
        let rows = [
            row("faster", &[(0.002, 7), (0.001, 7), (0.004, 7)]),
            row("slower", &[(0.016, 7)]),
            row("wrong", &[(0.002, 7), (0.004, 9), (0.001, 7)]),
        ];
        let expected = "
## The named 21, warm

| program        | stock ms |  PYTHON_JIT=1 |
| -------------- | -------: | ------------: |
| faster         |     8.00 |          8.00 |
| slower         |     8.00 |          0.50 |
| wrong          |     8.00 |        failed |
| geometric mean |          | 2.00 (2 of 3) |
";
        assert_eq!(tables(&rows, &[Engine::Stock, Engine::Jit]), expected);
    }
}
