//! Reads the rules that programs are made from. They are data, in the folder `grammar`, so that
//! reaching a new fast path takes one line there.
//!
//! ```text
//! [sign] + -          A rule whose productions are the words on its line.
//! [int:value]         A rule that nests. `value` or `statement` says which limit it counts against,
//! 4| @i               and the first production is the way out. A number is a weight.
//! | ($int $sign 1)    `$name` is a hole for a rule, and `@name` is a variable.
//! | if $bool:
//!       $block        A line that starts with two spaces continues the production.
//! ```

use std::collections::BTreeMap;
use std::sync::LazyLock;

const FILES: [&str; 5] = [
    include_str!("../grammar/program.txt"),
    include_str!("../grammar/statements.txt"),
    include_str!("../grammar/values.txt"),
    include_str!("../grammar/protocols.txt"),
    include_str!("../grammar/surprises.txt"),
];

pub(crate) static RULES: LazyLock<BTreeMap<&str, Rule>> = LazyLock::new(read);

#[derive(Clone, Copy)]
pub(crate) enum Nesting {
    Value,
    Statement,
}

impl Nesting {
    pub(crate) fn limit(self) -> usize {
        match self {
            Nesting::Value => 3,
            Nesting::Statement => 2,
        }
    }
}

pub(crate) struct Rule {
    pub(crate) nesting: Option<Nesting>,
    pub(crate) productions: Vec<Production>,
}

pub(crate) struct Production {
    pub(crate) weight: u32,
    pub(crate) text: String,
}

fn read() -> BTreeMap<&'static str, Rule> {
    let (mut rules, mut current) = (BTreeMap::new(), "");
    let lines = FILES.iter().flat_map(|file| file.lines());
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(header) = line.strip_prefix('[') {
            let (name, rule) = read_header(header);
            assert!(rules.insert(name, rule).is_none(), "two rules are named {name}");
            current = name;
            continue;
        }
        let productions = &mut rules.get_mut(current).expect("a header comes first").productions;
        if let Some(continuation) = line.strip_prefix("  ") {
            let production = productions.last_mut().expect("a production to continue");
            production.text.extend(["\n", continuation]);
        } else {
            let (weight, text) = line.split_once("| ").expect("a production starts with `| `");
            let weight = if weight.is_empty() { 1 } else { weight.parse().expect("a weight") };
            productions.push(Production { weight, text: text.into() });
        }
    }
    rules
}

fn read_header(header: &str) -> (&str, Rule) {
    let (title, words) = header.split_once(']').expect("a header ends with `]`");
    let (name, nesting) = match title.split_once(':') {
        None => (title, None),
        Some((name, "value")) => (name, Some(Nesting::Value)),
        Some((name, "statement")) => (name, Some(Nesting::Statement)),
        Some((_, other)) => panic!("no limit is named {other}"),
    };
    let productions =
        words.split_whitespace().map(|word| Production { weight: 1, text: word.into() }).collect();
    (name, Rule { nesting, productions })
}
