//! Changes IR text by whole lines and words, so that it mostly still reads.

use ripcord_core::ir::{Opcode, Type};

use crate::Random;

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "7",
    "8",
    "31",
    "32",
    "63",
    "64",
    "127",
    "128",
    "255",
    "4095",
    "4096",
    "65535",
    "0x7fffffff",
    "0x80000000",
    "0xffffffff",
    "0x7fffffffffffffff",
    "0x8000000000000000",
];
/// How many lines away a line or a word may come from.
const REACH: usize = 12;

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(line: &str) -> Vec<&str> {
    line.split(|character| !is_in_word(character)).filter(|word| !word.is_empty()).collect()
}

/// Makes one change.
pub fn mutate_text(text: &str, random: &mut Random) -> String {
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    let inner: Vec<_> = (0..lines.len()).filter(|&at| lines[at].starts_with(' ')).collect();
    if inner.is_empty() {
        return text.into();
    }
    let at = if random.percent(90) { random.pick(&inner) } else { random.below(lines.len()) };
    let near = random.between(at.saturating_sub(REACH), (at + REACH).min(lines.len() - 1));
    match random.below(10) {
        0 => _ = lines.remove(at),
        1 => lines.swap(at, near),
        2 | 3 => lines.insert(near, renamed(&lines[at], random)),
        4 => {
            let line = lines.remove(at);
            lines.insert(near, line);
        }
        _ => lines[at] = with_another_word(&lines[at], &lines, random),
    }
    lines.join("\n") + "\n"
}

/// A copy of a line that defines another name.
fn renamed(line: &str, random: &mut Random) -> String {
    let line = line.split(" as ").next().unwrap_or(line);
    line.split_once(" = ")
        .map_or(line.into(), |(_, rest)| format!("    n{} = {rest}", random.below(1000)))
}

fn with_another_word(line: &str, lines: &[String], random: &mut Random) -> String {
    let own = words(line);
    if own.is_empty() {
        return line.into();
    }
    let word = random.pick(&own);
    let start = word.as_ptr().addr() - line.as_ptr().addr();
    format!("{}{}{}", &line[..start], akin_to(word, lines, random), &line[start + word.len()..])
}

/// A word that may be able to stand in this one's place.
fn akin_to<'a>(word: &str, lines: &'a [String], random: &mut Random) -> &'a str {
    if let Some(opcode) = Opcode::ALL.iter().find(|opcode| opcode.name() == word) {
        let kin: Vec<_> =
            Opcode::ALL.iter().filter(|other| other.form() == opcode.form()).collect();
        return random.pick(&kin).name();
    } else if Type::ALL.iter().any(|ty| ty.name() == word) {
        return random.pick(&Type::ALL[..]).name();
    } else if word.starts_with(|character: char| character.is_ascii_digit()) && random.percent(70) {
        return random.pick(NUMBERS);
    }
    let is_label = |word| {
        lines.iter().any(|line| !line.starts_with(' ') && words(line).first() == Some(&word))
    };
    let wants_label = is_label(word);
    let defining = lines.iter().filter(|line| {
        if wants_label {
            line.contains(':') && !line.starts_with(' ')
        } else {
            line.contains(" = ")
        }
    });
    let mut choices: Vec<_> = defining.filter_map(|line| words(line).first().copied()).collect();
    if choices.is_empty() || random.percent(25) {
        choices = words(&lines[random.below(lines.len())]);
    }
    if choices.is_empty() { "0" } else { random.pick(&choices) }
}
