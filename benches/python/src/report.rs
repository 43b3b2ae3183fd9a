//! Every program's figures, as a table in Markdown for each set.

use crate::markdown::table;
use crate::measure::{Figure, Row};
use crate::process::Engine;
use crate::summary::Group;

/// A column that shows something that an engine reported, beside the speed-ups.
struct Detail {
    engine: Engine,
    title: &'static str,
    key: &'static str,
    unit: f64,
    decimals: usize,
}

#[rustfmt::skip]
const DETAILS: [Detail; 8] = {
    use Engine::{Cinderx, Ripcord, Stock};
    const PEAK: &str = "peak_kilobytes";
    const COMPILED: &str = "functions_compiled";
    [
        Detail { engine: Stock, title: "warm ms", key: "warm_seconds", unit: 1e-3, decimals: 2 },
        Detail { engine: Stock, title: "whole s", key: "whole_seconds", unit: 1.0, decimals: 1 },
        Detail { engine: Stock, title: "MB", key: PEAK, unit: 1024.0, decimals: 0 },
        Detail { engine: Ripcord, title: "MB", key: PEAK, unit: 1024.0, decimals: 0 },
        Detail { engine: Ripcord, title: "compile ms", key: "compile_us", unit: 1e3, decimals: 0 },
        Detail { engine: Ripcord, title: "deopts", key: "deopts", unit: 1.0, decimals: 0 },
        Detail { engine: Ripcord, title: "functions", key: COMPILED, unit: 1.0, decimals: 0 },
        Detail { engine: Cinderx, title: "functions", key: COMPILED, unit: 1.0, decimals: 0 },
    ]
};

pub(crate) fn table_of(group: &Group) -> String {
    let column = |title: String, cell: &dyn Fn(&Row) -> Option<String>, last: String| {
        let cells = group.rows.iter().map(|row| cell(row).unwrap_or_else(|| "failed".into()));
        [title].into_iter().chain(cells).chain([last]).collect::<Vec<_>>()
    };
    let engines = group.engines();
    let mut columns =
        vec![column("program".into(), &|row| Some(row.name.clone()), "geometric mean".into())];
    for &engine in &engines {
        for figure in Figure::ALL {
            let speed_up = |row: &Row| Some(format!("{:.2}", row.speed_up(engine, figure)?));
            let mean = group.mean(engine, figure).map_or("failed".into(), |(_, words)| words);
            columns.push(column(format!("{} {}", engine.title(), figure.title()), &speed_up, mean));
        }
    }
    for Detail { engine, title, key, unit, decimals } in DETAILS {
        if group.rows.iter().any(|row| row.value(engine, key).is_some()) {
            let cell = |row: &Row| Some(format!("{:.decimals$}", row.value(engine, key)? / unit));
            columns.push(column(format!("{} {title}", engine.title()), &cell, String::new()));
        }
    }
    let line = |index: usize| columns.iter().map(|cells| cells[index].clone()).collect();
    table(&(0..columns[0].len()).map(line).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::tests::row;
    use crate::program::Set;

    #[test]
    fn losses_and_failures_are_shown() {
        let rows = [("faster", 0.25, 7), ("slower", 4.0, 7), ("wrong", 0.1, 9)]
            .map(|(name, seconds, checksum)| row(name, Set::Named, &[(seconds, checksum)]));
        let expected = "\
| program        |  Ripcord warm | Ripcord whole | stock warm ms | stock whole s | stock MB | Ripcord MB |
| -------------- | ------------: | ------------: | ------------: | ------------: | -------: | ---------: |
| faster         |          8.00 |          2.40 |       2000.00 |           3.0 |      100 |        110 |
| slower         |          0.50 |          0.60 |       2000.00 |           3.0 |      100 |        110 |
| wrong          |        failed |        failed |       2000.00 |           3.0 |      100 |     failed |
| geometric mean | 2.00 (2 of 3) | 1.20 (2 of 3) |               |               |          |            |
";
        assert_eq!(table_of(&Group { title: "", size: 3, rows: rows.iter().collect() }), expected);
    }
}
