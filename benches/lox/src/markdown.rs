//! Lays out tables in Markdown, for this benchmark and for Python's.

/// A table whose first row is its heading and whose first column holds names.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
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
