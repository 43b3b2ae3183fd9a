//! Makes a failing program smaller, by edits to its text.
//!
//! It relies on the generator's layout. No edit touches the head of a loop, so loops still end, and
//! recursion that has lost its base case ends in "Stack overflow.". An edit that breaks the program
//! in some other way is simply not kept.

use std::ops::Range;

/// The lines of the statement that starts at `first`.
fn statement_at(lines: &[&str], first: usize) -> Range<usize> {
    let mut depth = 0;
    let length = lines[first..].iter().position(|line| {
        depth += i32::from(line.ends_with('{')) - i32::from(line.trim() == "}");
        depth <= 0
    });
    first..length.map_or(lines.len(), |length| first + length + 1)
}

/// The parenthesized parts of a line, each with the name before it, if there is one.
fn operations(line: &str) -> Vec<Range<usize>> {
    let (mut starts, mut found) = (Vec::new(), Vec::new());
    for (index, character) in line.char_indices() {
        if character == '(' {
            let before = line[..index].trim_end_matches(|character: char| {
                character.is_alphanumeric() || character == '.'
            });
            starts.push(before.len());
        } else if character == ')' {
            found.extend(starts.pop().map(|start| start..index + 1));
        }
    }
    found.sort_by_key(|range| range.start);
    found
}

/// Shorter programs that differ at line `first`, boldest first.
fn edits_at(source: &str, first: usize) -> Vec<String> {
    let lines: Vec<_> = source.lines().collect();
    let (line, statement) = (lines[first], statement_at(&lines, first));
    let replace = |range: Range<usize>, with: &[&str]| {
        [&lines[..range.start], with, &lines[range.end..]].concat().join("\n") + "\n"
    };
    let mut edits = Vec::new();
    if line.trim() != "}" {
        edits.push(replace(statement.clone(), &[]));
    }
    if statement.len() > 2 {
        edits.push(replace(statement.clone(), &lines[first + 1..statement.end - 1]));
    }
    if !["for ", "while "].iter().any(|keyword| line.trim_start().starts_with(keyword)) {
        for range in operations(line) {
            for value in ["1", "origin"].into_iter().filter(|value| value.len() < range.len()) {
                let simpler = [&line[..range.start], value, &line[range.end..]].concat();
                edits.push(replace(first..first + 1, &[&simpler]));
            }
        }
    }
    edits
}

/// A program that `still_fails`, and that no single edit makes smaller.
pub fn shrink(source: &str, mut still_fails: impl FnMut(&str) -> bool) -> String {
    let mut source = source.to_owned();
    loop {
        let length = source.len();
        // Backwards, so that uses go before their declarations.
        for first in (0..source.lines().count()).rev() {
            while first < source.lines().count()
                && let Some(smaller) = (edits_at(&source, first).into_iter())
                    .find(|edit| edit.len() < source.len() && still_fails(edit))
            {
                source = smaller;
            }
        }
        if source.len() == length {
            return source;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_the_failure_needs_is_left() {
        let source = "a;\nwhile ((i = i + 1) < 3) {\nif (b) {\nc;\nbad((d * e), f(g));\n}\n}\nh;\n";
        let fails = |text: &str| text.contains("while") && text.contains("bad(");
        assert_eq!(super::shrink(source, fails), "while ((i = i + 1) < 3) {\nbad(1, 1);\n}\n");
    }
}
