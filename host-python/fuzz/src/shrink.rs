//! Makes failing programs small, by edits that follow Python's indentation. An edit may break the
//! syntax: stock Python then refuses the program, which is another fault, so the edit is dropped.

/// Shrinks the programs of a process, whose last one fails, for as long as `fails` agrees.
pub fn shrink(programs: &[String], mut fails: impl FnMut(&[String]) -> bool) -> Vec<String> {
    let mut programs = programs.to_vec();
    drop_earlier_programs(&mut programs, &mut fails);
    for index in (0..programs.len()).rev() {
        let mut trial = programs.clone();
        programs[index] = shrink_program(&programs[index], |source| {
            trial[index] = source.into();
            fails(&trial)
        });
    }
    programs
}

/// Tries to drop all of them at once, then halves, and so on.
fn drop_earlier_programs(programs: &mut Vec<String>, fails: &mut impl FnMut(&[String]) -> bool) {
    let mut length = programs.len() - 1;
    while length > 0 {
        let mut start = 0;
        while start + length < programs.len() {
            let trial = [&programs[..start], &programs[start + length..]].concat();
            if fails(&trial) {
                *programs = trial;
            } else {
                start += length;
            }
        }
        length /= 2;
    }
}

fn shrink_program(source: &str, mut fails: impl FnMut(&str) -> bool) -> String {
    let mut lines: Vec<String> = source.lines().map(|line| format!("{line}\n")).collect();
    loop {
        let before = lines.clone();
        let mut start = 0;
        while start < lines.len() {
            match edits(&lines, start).into_iter().find(|edited| fails(&edited.concat())) {
                Some(edited) => lines = edited,
                None => start += 1,
            }
        }
        if lines == before {
            return lines.concat();
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The program without the statement at `start`, with its first block in its place, or with `pass`.
fn edits(lines: &[String], start: usize) -> Vec<Vec<String>> {
    let depth = indent(&lines[start]);
    let is_inside = |line: &&String| indent(line) > depth;
    let is_clause = |line: &String| {
        let words = ["else:", "elif ", "except", "finally:"];
        indent(line) == depth && words.iter().any(|word| line[depth..].starts_with(word))
    };
    let after = &lines[start + 1..];
    let end =
        start + 1 + after.iter().take_while(|line| is_inside(line) || is_clause(line)).count();
    let block: Vec<_> = after.iter().take_while(is_inside).collect();

    let mut replacements = vec![Vec::new()];
    if let Some(first) = block.first() {
        let step = indent(first) - depth;
        replacements.push(block.iter().map(|line| line[step..].to_owned()).collect());
    }
    let is_alone = start > 0
        && indent(&lines[start - 1]) < depth
        && lines.get(end).is_none_or(|next| indent(next) < depth);
    if is_alone && lines[start].trim() != "pass" {
        replacements.push(vec![format!("{:depth$}pass\n", "")]);
    }
    replacements.iter().map(|new| [&lines[..start], new, &lines[end..]].concat()).collect()
}
