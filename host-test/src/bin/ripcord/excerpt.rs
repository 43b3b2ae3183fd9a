//! Cuts a file down to what one of its functions can call.
//!
//! A run links, verifies and compiles all of a program. If each `run` directive did that to the whole file, testing it
//! would be quadratic, and the test world has room for only so many functions.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ripcord_core::ir::{Callee, Function, Place, Target};
use ripcord_host_test::{layout, lines};

use crate::directives::MARK;
use crate::file::File;

/// A line, or the part of one that is a declaration or a directive, after the line's number.
type Piece<'a> = (u32, &'a str);

/// All that has one name: functions with their directives, and the declarations of callees.
#[derive(Default)]
struct Entry<'a> {
    pieces: Vec<Piece<'a>>,
    functions: Vec<usize>,
}

pub(crate) struct Excerpts<'a> {
    file: &'a File,
    entries: HashMap<&'a str, Entry<'a>>,
    /// The other declarations, which every excerpt has.
    common: Vec<Piece<'a>>,
    /// The names that every excerpt has.
    roots: Vec<&'a str>,
}

fn callees(function: &Function) -> impl Iterator<Item = Callee> {
    let instructions =
        function.blocks().flat_map(|block| function.body(block)).map(|&value| &function[value]);
    instructions.filter(|instruction| instruction.opcode.calls()).map(|call| call.callee())
}

/// The callee that a line declares, if its name is a plain word.
fn declared_name(line: &str) -> Option<&str> {
    let (name, _) = line.trim_start().strip_prefix("declare")?.split_once('(')?;
    Some(name.trim())
        .filter(|name| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'))
}

impl<'a> Excerpts<'a> {
    pub(crate) fn new(file: &'a File) -> Self {
        let (schema, definitions) = (&file.module.schema, &file.module.definitions);
        // Exits are traced otherwise once anything can be inlined, so one call that can be stays in.
        let inlines = |function: &&Function| callees(function).any(|callee| file.offers(callee));
        let inliner = definitions.iter().map(|definition| &definition.function).find(inlines);
        let batch = schema.counting().release_many.map(|callee| &*schema[callee].name);
        let roots = inliner.map(Function::name).into_iter().chain(batch).collect();
        let mut excerpts = Self { file, entries: HashMap::new(), common: Vec::new(), roots };
        excerpts.sort_lines();
        excerpts
    }

    fn sort_lines(&mut self) {
        let mut definitions = self.file.module.definitions.iter().enumerate().peekable();
        // The latest function, and the callee of a declaration that may go on for more lines.
        let (mut function, mut declared, mut is_in_body, mut open_lists) = (None, None, false, 0);
        for (number, line) in (1..).zip(lines(&self.file.text)) {
            if let Some((place, definition)) =
                definitions.next_if(|(_, next)| next.source.location(Place::Whole).line == number)
            {
                let name = definition.function.name();
                self.entries.entry(name).or_default().functions.push(place);
                (function, is_in_body) = (Some(name), true);
            }
            let code = line.split(';').next().unwrap_or_default().trim();
            if is_in_body {
                is_in_body = !code.starts_with('}') && !code.replace(' ', "").ends_with("{}");
                self.add(function, (number, line));
                continue;
            }
            let (before, directive) = line.split_at(line.find(MARK).unwrap_or(line.len()));
            if !code.is_empty() {
                declared = if open_lists > 0 { declared } else { declared_name(code) };
                open_lists = (open_lists + code.matches('(').count())
                    .saturating_sub(code.matches(')').count());
                self.add(declared, (number, before));
            }
            if !directive.is_empty() {
                self.add(function, (number, directive));
            }
        }
    }

    fn add(&mut self, name: Option<&'a str>, piece: Piece<'a>) {
        name.map_or(&mut self.common, |name| &mut self.entries.entry(name).or_default().pieces)
            .push(piece);
    }

    /// A file with a function and all that it needs, and the function's place in it. There is none if it calls by
    /// number or by address, as those hold only in the whole file.
    pub(crate) fn of(&self, function: usize) -> Result<Option<(File, usize)>> {
        let (schema, definitions) = (&self.file.module.schema, &self.file.module.definitions);
        let mut pending = [&self.roots[..], &[definitions[function].function.name()]].concat();
        let (mut names, mut functions, mut pieces) =
            (BTreeSet::new(), BTreeSet::<usize>::new(), self.common.clone());
        while let Some(name) = pending.pop() {
            let Some(entry) = self.entries.get(name).filter(|_| names.insert(name)) else {
                continue;
            };
            pieces.extend(&entry.pieces);
            functions.extend(&entry.functions);
            if functions.len() > layout::HELPERS {
                return Err(self
                    .file
                    .error(format_args!("a run may reach {} functions", layout::HELPERS)));
            }
            for callee in
                entry.functions.iter().flat_map(|&place| callees(&definitions[place].function))
            {
                if !matches!(schema[callee].target, Target::Native(_) | Target::Suspend) {
                    return Ok(None);
                }
                pending.push(&schema[callee].name);
            }
        }
        pieces.sort_by_key(|&(number, _)| number);
        Ok(Some((self.file.excerpt(&pieces)?, functions.range(..function).count())))
    }
}
