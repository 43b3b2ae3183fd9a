//! Keeps track of which values a statement may use, and strings statements together.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use ripcord_core::ir::Type;

use super::plan::Plan;
use super::statements::STATEMENTS;
use crate::heaps::layout::ROOTS;
use crate::random::Random;

/// Writes a line of IR.
macro_rules! emit {
    ($writer:expr, $($text:tt)*) => { $writer.line(format_args!($($text)*)) };
}

/// Writes an instruction, and gives the name of its result.
macro_rules! value {
    ($writer:expr, $($text:tt)*) => { $writer.result(format_args!($($text)*)) };
}

pub(super) use {emit, value};

/// An operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    Value(usize),
    Word(&'static str),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Value(number) => write!(f, "x{number}"),
            Name::Word(word) => f.write_str(word),
        }
    }
}

/// What is known of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Integer,
    Float,
    /// Any reference.
    Any,
    /// A boxed float.
    Number,
    /// A node or a record.
    Node,
    /// One whose field of bits is not null.
    Linked,
    Record,
    /// The address of a node or a record.
    Address,
    /// That of a record's buffer.
    Buffer,
}

impl Sort {
    pub(super) fn is_a(self, other: Sort) -> bool {
        use Sort::*;
        self == other
            || matches!(
                (self, other),
                (Number | Node | Linked | Record, Any) | (Linked | Record, Node) | (Record, Linked)
            )
    }

    fn is_address(self) -> bool {
        matches!(self, Sort::Address | Sort::Buffer)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Local {
    pub(super) name: Name,
    pub(super) sort: Sort,
    /// How deep the scope that has it is nested.
    pub(super) depth: usize,
    /// For an address, the reference that it was made from, if that is known.
    pub(super) owner: Option<Name>,
    /// For an address that the next collection makes stale, how many may have run before it was made.
    pub(super) epoch: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Callee {
    pub(super) name: &'static str,
    pub(super) result: Sort,
    /// Whether it steals its first reference.
    pub(super) steals: bool,
}

pub(super) struct Writer<'a> {
    pub(super) plan: &'a Plan,
    omitted: &'a BTreeSet<u64>,
    pub(super) random: Random,
    pub(super) text: String,
    pub(super) keys: Vec<u64>,
    pub(super) locals: Vec<Local>,
    names: usize,
    pub(super) depth: usize,
    pub(super) epoch: usize,
    /// Whether an address is waiting to be used, so that nothing may collect.
    pub(super) is_quiet: bool,
    /// How many guards there are that the parameter `stop` can fail.
    pub(super) stops: usize,
    /// The latest function that has been written, for the next to call.
    pub(super) callee: Option<Callee>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(plan: &'a Plan, omitted: &'a BTreeSet<u64>, random: Random) -> Self {
        let (text, keys, locals) = (plan.declarations.clone(), Vec::new(), Vec::new());
        let (names, depth, epoch, is_quiet, stops, callee) = Default::default();
        Self {
            plan,
            omitted,
            random,
            text,
            keys,
            locals,
            names,
            depth,
            epoch,
            is_quiet,
            stops,
            callee,
        }
    }

    pub(super) fn line(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.text, "    {line}").expect("a string takes any text");
    }

    pub(super) fn label(&mut self, label: fmt::Arguments<'_>) {
        writeln!(self.text, "{label}").expect("a string takes any text");
    }

    pub(super) fn fresh(&mut self) -> Name {
        self.names += 1;
        Name::Value(self.names)
    }

    pub(super) fn result(&mut self, instruction: fmt::Arguments<'_>) -> Name {
        let name = self.fresh();
        emit!(self, "{name} = {instruction}");
        name
    }

    /// Makes a value available to later statements.
    pub(super) fn add(&mut self, name: Name, sort: Sort) -> Name {
        self.locals.push(Local { name, sort, depth: self.depth, owner: None, epoch: None });
        name
    }

    pub(super) fn type_of(&self, sort: Sort) -> Type {
        match sort {
            Sort::Float => Type::F64,
            _ if sort.is_a(Sort::Any) => self.plan.reference(),
            _ => Type::I64,
        }
    }

    /// Notes that a collection may have run, or an object been freed.
    pub(super) fn disturb(&mut self) {
        self.epoch += 1;
    }

    pub(super) fn is_usable(&self, local: &Local) -> bool {
        let is_held = |owner| self.locals.iter().any(|other| other.name == owner);
        local.epoch.is_none_or(|epoch| epoch == self.epoch)
            && (!self.plan.is_exact || local.owner.is_none_or(is_held))
    }

    /// One of the values that pass the test, and likelier a recent one.
    pub(super) fn find(&mut self, test: impl Fn(&Local) -> bool) -> Option<Local> {
        let (choice, reach) =
            (self.random.word() as usize, self.random.pick(&[1, 2, 4, usize::MAX]));
        let fitting = self.locals.iter().rev().filter(|local| test(local) && self.is_usable(local));
        let fitting: Vec<_> = fitting.take(reach).collect();
        fitting.get(choice % fitting.len().max(1)).map(|&&local| local)
    }

    /// A value of the sort, which is made if need be. Only making a [`Sort::Number`] may collect.
    pub(super) fn pick(&mut self, sort: Sort) -> Name {
        if sort == Sort::Any && self.random.percent(8) {
            let null = if self.plan.is_counted() { "null:counted" } else { "null" };
            return Name::Word(null);
        }
        self.find(|local| local.sort.is_a(sort))
            .map_or_else(|| self.supply(sort), |local| local.name)
    }

    fn supply(&mut self, sort: Sort) -> Name {
        match sort {
            Sort::Integer => Name::Word("flags"),
            Sort::Float => Name::Word("real"),
            Sort::Number => self.new_number(),
            Sort::Address => self.new_address().name,
            Sort::Buffer => self.new_buffer().name,
            _ => {
                let (reference, root) = (self.plan.reference(), self.random.pick(&ROOTS[..2]));
                let record = value!(self, "load.{reference} [pinned(1) + {root}] in roots");
                self.add(record, Sort::Record)
            }
        }
    }

    /// Takes a value for an instruction that steals it. Where moments are exact, that may be its last use.
    pub(super) fn give(&mut self, name: Name) {
        // An integer that was loaded from it may be an address, and would keep it alive.
        let mut younger = self.locals.iter().rev().take_while(|local| local.name != name);
        let is_anchored =
            !self.plan.has_plain_integers() && younger.any(|local| local.sort == Sort::Integer);
        // Parameters stay, so that every function has a drop.
        let is_parameter = matches!(name, Name::Word(_));
        if self.random.percent(60) && self.plan.is_exact && !is_anchored && !is_parameter {
            self.locals.retain(|local| local.name != name || local.depth < self.depth);
        }
    }

    /// A state that an exit can report. The interpreter would go on to drop each reference, so it must get them all.
    pub(super) fn state(&mut self, included: &[Name]) -> Name {
        let owned =
            self.locals.iter().filter(|local| self.plan.is_exact && local.sort.is_a(Sort::Any));
        let slots: Vec<_> = owned.map(|local| local.name).chain(included.iter().copied()).collect();
        self.partial_state(&slots)
    }

    /// A state with some of the values, and these.
    pub(super) fn partial_state(&mut self, included: &[Name]) -> Name {
        let (chance, mut choices) =
            (self.random.pick(&[0, 30, 60, 100]), Random::new(self.random.word()));
        let locals = self.locals.iter().rev().filter(|local| !local.sort.is_address()).take(8);
        let slots = locals.filter(|_| choices.percent(chance)).map(|local| local.name);
        let (slots, position) = (list(slots.chain(included.iter().copied())), self.names);
        value!(self, "state(0, {position}) [{slots}]")
    }

    /// Writes something that shrinking may leave out.
    pub(super) fn optionally(&mut self, write: impl FnOnce(&mut Self)) {
        let key = self.random.word();
        if !self.omitted.contains(&key) {
            self.keys.push(key);
            let outer = std::mem::replace(&mut self.random, Random::new(key));
            write(self);
            self.random = outer;
        }
    }

    pub(super) fn statements(&mut self, most: usize) {
        for _ in 0..self.random.between(most / 3, most) {
            self.optionally(|writer| {
                let weights = STATEMENTS.iter().map(|statement| statement.weight(writer));
                let weights: Vec<_> = weights.collect();
                let mut choice = writer.random.below(weights.iter().sum());
                let is_chosen = |&weight: &usize| {
                    choice.checked_sub(weight).map(|rest| choice = rest).is_none()
                };
                (STATEMENTS[weights.iter().position(is_chosen).expect("it is below their sum")]
                    .write)(writer);
            });
        }
    }
}

pub(super) fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
