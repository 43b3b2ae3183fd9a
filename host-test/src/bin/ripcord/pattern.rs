//! Patterns over lines. ` | ` parts one line from the next, `..` stands for any text within a line,
//! and a part that is `...` for any number of lines.

const NEXT_LINE: &str = " | ";
const ANY_TEXT: &str = "..";
const ANY_LINES: &str = "...";

/// Whether the pattern's pieces occur in the line, in order.
fn occurs(pattern: &str, line: &str) -> bool {
    let after = |rest, piece| str::split_once(rest, piece).map(|(_, rest)| rest);
    pattern.split(ANY_TEXT).try_fold(line, after).is_some()
}

/// Whether the pattern covers the whole line.
pub(crate) fn covers(pattern: &str, line: &str) -> bool {
    occurs(&format!("\n{pattern}\n"), &format!("\n{line}\n"))
}

/// Whether the pattern covers all the lines, one part each.
pub(crate) fn covers_all(pattern: &str, lines: &[String]) -> bool {
    let parts: Vec<_> = pattern.split(NEXT_LINE).collect();
    parts.len() == lines.len() && parts.iter().zip(lines).all(|(part, line)| covers(part, line))
}

/// At how many lines an occurrence of the pattern starts.
pub(crate) fn count(pattern: &str, lines: &[String]) -> usize {
    let parts: Vec<_> = pattern.split(NEXT_LINE).collect();
    let starts_at = |run: &[&str], at: usize| {
        let lines = lines.get(at..at + run.len());
        lines.is_some_and(|lines| run.iter().zip(lines).all(|(part, line)| occurs(part, line)))
    };
    let is_start = |&start: &usize| {
        let mut runs = parts.split(|&part| part == ANY_LINES);
        let first = runs.next().unwrap_or_default();
        let pass = |from, run: &[&str]| {
            (from..=lines.len()).find(|&at| starts_at(run, at)).map(|at| at + run.len())
        };
        starts_at(first, start) && runs.try_fold(start + first.len(), pass).is_some()
    };
    (0..lines.len()).filter(is_start).count()
}
