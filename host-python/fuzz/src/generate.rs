//! Expands the grammar into a program. These holes are not rules:
//!
//! - `$declarations` sets each variable that its production uses, from the rule `initial_NAME`.
//! - `$own` is a name that is the same throughout one production, and used by no other.
//! - `$defined` names a new function, which `$callee` may choose once its production has ended.
//!   So generated functions never recurse. `$latest` is the last of them.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::grammar::{Production, RULES, Rule};

const DECLARATIONS: &str = "$declarations";

/// The program of a seed.
pub fn generate(seed: u64) -> String {
    Generator::default().program(seed)
}

/// Makes programs, and remembers which productions they took.
#[derive(Default)]
pub struct Generator {
    taken: BTreeSet<&'static str>,
}

impl Generator {
    /// The program of a seed.
    pub fn program(&mut self, seed: u64) -> String {
        let mut expansion = Expansion {
            random: Rng::with_seed(seed),
            taken: &mut self.taken,
            depths: [0; 2],
            variables: BTreeSet::new(),
            functions: 0,
            productions: 0,
        };
        expansion.rule("program") + "\n"
    }

    /// The productions that no program has taken so far.
    pub fn untaken(&self) -> Vec<&'static str> {
        let productions = RULES.values().flat_map(|rule| &rule.productions);
        let texts = productions.map(|production| production.text.as_str());
        texts.filter(|text| !self.taken.contains(text)).collect()
    }
}

struct Expansion<'a> {
    random: Rng,
    taken: &'a mut BTreeSet<&'static str>,
    /// How many rules of each `Nesting` are being expanded.
    depths: [usize; 2],
    /// Those used so far in the innermost scope.
    variables: BTreeSet<&'static str>,
    /// The last function that is complete. The prelude has `f0`.
    functions: u32,
    productions: u32,
}

impl Expansion<'_> {
    fn rule(&mut self, name: &str) -> String {
        let rule = RULES.get(name).unwrap_or_else(|| panic!("no rule is named {name}"));
        let Some(nesting) = rule.nesting else {
            let production = self.choose(rule);
            return self.production(production);
        };
        let deep_enough = self.random.usize(..nesting.limit()) < self.depths[nesting as usize];
        let production = if deep_enough { &rule.productions[0] } else { self.choose(rule) };
        self.depths[nesting as usize] += 1;
        let text = self.production(production);
        self.depths[nesting as usize] -= 1;
        text
    }

    fn choose(&mut self, rule: &'static Rule) -> &'static Production {
        let total: u32 = rule.productions.iter().map(|production| production.weight).sum();
        let (ticket, mut passed) = (self.random.u32(..total), 0);
        let chosen = rule.productions.iter().find(|production| {
            passed += production.weight;
            ticket < passed
        });
        chosen.expect("the ticket is below the total")
    }

    fn production(&mut self, production: &'static Production) -> String {
        let template = production.text.as_str();
        self.taken.insert(template);
        let text = if template.contains(DECLARATIONS) {
            self.scope(template)
        } else {
            self.fill(template)
        };
        self.functions += u32::from(template.contains("$defined"));
        text
    }

    fn scope(&mut self, template: &'static str) -> String {
        let outer = std::mem::take(&mut self.variables);
        let text = self.fill(template);
        let used = std::mem::replace(&mut self.variables, outer);
        let mut declarations: Vec<_> = (used.iter())
            .map(|name| format!("{name} = {}", self.rule(&format!("initial_{name}"))))
            .collect();
        if declarations.is_empty() {
            declarations.push("pass".into());
        }
        let (before, after) = text.split_once(DECLARATIONS).expect("`fill` leaves this hole");
        let mut text = before.to_owned();
        push_indented(&mut text, &declarations.join("\n"));
        text + after
    }

    fn fill(&mut self, mut template: &'static str) -> String {
        self.productions += 1;
        let (mut text, own) = (String::new(), self.productions);
        while let Some(start) = template.find(['$', '@']) {
            text += &template[..start];
            let (sigil, rest) = template[start..].split_at(1);
            let end = rest.find(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
            let (name, rest) = rest.split_at(end.unwrap_or(rest.len()));
            template = rest;
            let filling = match (sigil, name) {
                // A doubled `@` is Python's own.
                ("@", "") => {
                    template = rest.strip_prefix('@').expect("a name or a second `@`");
                    "@".into()
                }
                ("@", _) => {
                    self.variables.insert(name);
                    name.into()
                }
                (_, "declarations") => DECLARATIONS.into(),
                (_, "own") => format!("v{own}"),
                (_, "defined") => format!("f{}", self.functions + 1),
                (_, "latest") => format!("f{}", self.functions),
                (_, "callee") => format!("f{}", self.random.u32(..=self.functions)),
                _ => self.rule(name),
            };
            push_indented(&mut text, &filling);
        }
        text + template
    }
}

/// Appends `lines`, with those after the first indented like the last line of `text`.
fn push_indented(text: &mut String, lines: &str) {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    let indent = last_line.len() - last_line.trim_start().len();
    *text += &lines.replace('\n', &format!("\n{:indent$}", ""));
}
