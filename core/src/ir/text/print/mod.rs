//! Prints functions. A dump is needed most when a function is wrong, so no id in it is trusted: one
//! that stands for nothing prints as it is.

mod declarations;
mod instruction;
mod usage;

use alloc::borrow::Cow;
use alloc::string::{String, ToString};
use core::fmt::{self, Display, Formatter};

use hashbrown::{HashMap, HashSet};

use self::declarations::Catalogue;
use self::instruction::Writer;
use self::usage::Usage;
use super::{Cause, Error, Module, Source};
use crate::ir::{self, Block, Fault, Function, Place, Schema, Signature, Value, Variable};

const INDENT: &str = "    ";

/// One of the embedder's names, which prints in quotes and with escapes unless it is a plain word.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(pub &'a str);

impl Name<'_> {
    /// The name of something that has `ordinal` namesakes before it.
    pub(super) fn numbered(self, ordinal: u32) -> impl Display {
        fmt::from_fn(
            move |f| if ordinal == 0 { self.fmt(f) } else { write!(f, "{self}#{ordinal}") },
        )
    }
}

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_word = self.0.starts_with(|first: char| !first.is_ascii_digit())
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_word { f.write_str(self.0) } else { write!(f, "{:?}", self.0) }
    }
}

/// Prints a function, at any stage, or a part of it.
///
/// ```
/// use ripcord_core::ir::{Function, Schema, Signature, Type, text::Printer};
///
/// let (schema, mut function) = (Schema::new(), Function::new());
/// let mut b = function.build(&schema, "three", &Signature::new(&[], &[Type::I32]));
/// let (one, two) = (b.i32(1), b.i32(2));
/// let sum = b.add(one, two);
/// b.ret(&[sum]);
/// let printer = Printer::new(&function, &schema);
/// assert_eq!(printer.instruction(sum).to_string(), "v2 = add 1:i32, 2");
/// assert!(printer.to_string().starts_with("function three() -> i32 {\nb0:\n"));
/// ```
#[derive(Clone, Debug)]
pub struct Printer<'a> {
    function: &'a Function,
    schema: &'a Schema,
    /// That with the function's own declarations.
    pub(crate) declared: Cow<'a, Schema>,
    source: Cow<'a, Source>,
}

impl<'a> Printer<'a> {
    /// A printer that names everything by its id. It displays as the function alone.
    pub fn new(function: &'a Function, schema: &'a Schema) -> Self {
        Self {
            function,
            schema,
            declared: function.schema(schema),
            source: Cow::Owned(Source::default()),
        }
    }

    /// The same with the names of the text that the function was read from.
    #[must_use]
    pub fn with_source(self, source: &'a Source) -> Self {
        Self { source: Cow::Borrowed(source), ..self }
    }

    /// The function that it prints.
    pub fn function(&self) -> &'a Function {
        self.function
    }

    /// The schema that the function was built against.
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// The names that it prints.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The function after the declarations that it uses: a text that can be read back.
    pub fn with_declarations(&self) -> impl Display {
        fmt::from_fn(|f| {
            let usage = Usage::of(self.function);
            let catalogue = Catalogue::used(&self.declared, &usage);
            write!(f, "{catalogue}{}", if catalogue.is_empty() { "" } else { "\n" })?;
            self.writer(&catalogue).function(f, &usage, 0)
        })
    }

    /// One instruction, on one line.
    pub fn instruction(&self, value: Value) -> impl Display {
        let ends = |&block: &Block| self.function.body(block).last() == Some(&value);
        let terminator = self
            .function
            .instructions
            .get(value)
            .filter(|instruction| instruction.opcode.is_terminator());
        self.instruction_in(terminator.and_then(|_| self.function.blocks().find(ends)), value)
    }

    /// The same for a caller that knows the block, which holds a terminator's edges.
    pub(crate) fn instruction_in(&self, block: Option<Block>, value: Value) -> impl Display {
        fmt::from_fn(move |f| {
            let catalogue = Catalogue::empty(&self.declared);
            self.writer(&catalogue).instruction(f, value, block, &mut HashSet::new())
        })
    }

    /// A value as an operand: its name, or a constant.
    pub fn value(&self, value: Value) -> impl Display {
        fmt::from_fn(move |f| {
            self.writer(&Catalogue::empty(&self.declared)).operand(value, None).fmt(f)
        })
    }

    /// The compiler's refusal of the function, with the instruction that it is about.
    pub(crate) fn error(&self, error: ir::Error) -> impl Display {
        fmt::from_fn(move |f| {
            match error.place {
                Place::Instruction(value) => write!(f, "`{}`: ", self.instruction(value))?,
                Place::Block(block) => write!(f, "{}: ", self.source.block_name(block))?,
                Place::Whole => {}
            }
            f.write_str(&self.message(error.fault))
        })
    }

    /// Gives the compiler's refusal of a function that was read its place in the text, and the text's names. For one
    /// that was built, use [`Compiler::explain`](crate::Compiler::explain).
    pub fn explain(&self, error: ir::Error) -> Error {
        let (fault, message) = (error.fault, self.message(error.fault));
        Cause::Refused { fault, message }.at(self.source.location(error.place))
    }

    fn message(&self, fault: Fault) -> String {
        let mut message = String::new();
        for piece in fault.to_string().split_inclusive(' ') {
            let word = piece.trim_end_matches([' ', ':', ',']);
            message.push_str(self.rename(word).as_deref().unwrap_or(word));
            message.push_str(&piece[word.len()..]);
        }
        message
    }

    /// The name of what `id` stands for, if it is an id.
    fn rename(&self, id: &str) -> Option<String> {
        let (prefix, number) = id.split_at(id.find(|character: char| character.is_ascii_digit())?);
        let number = number.parse().ok()?;
        match prefix {
            "v" => Some(self.value(Value(number)).to_string()),
            "var" => Some(self.source.variables.name(Variable(number))),
            "b" => Some(self.source.blocks.name(Block(number))),
            _ => None,
        }
    }

    fn writer<'w>(&'w self, catalogue: &'w Catalogue<'w>) -> Writer<'w> {
        Writer { function: self.function, schema: &self.declared, source: &self.source, catalogue }
    }
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let usage = Usage::of(self.function);
        self.writer(&Catalogue::used(&self.declared, &usage)).function(f, &usage, 0)
    }
}

pub(super) fn whole(f: &mut Formatter<'_>, module: &Module) -> fmt::Result {
    write_module(f, module, &Catalogue::whole(&module.schema))
}

pub(super) fn used_part(f: &mut Formatter<'_>, module: &Module) -> fmt::Result {
    let mut usage = Usage::default();
    module
        .definitions
        .iter()
        .for_each(|definition| usage.add_declarations(Usage::of(&definition.function)));
    write_module(f, module, &Catalogue::used(&module.schema, &usage))
}

fn write_module(f: &mut Formatter<'_>, module: &Module, catalogue: &Catalogue<'_>) -> fmt::Result {
    let mut namesakes = Namesakes::default();
    catalogue.fmt(f)?;
    for (index, definition) in module.definitions.iter().enumerate() {
        if index > 0 || !catalogue.is_empty() {
            writeln!(f)?;
        }
        let (function, printer) = (&definition.function, definition.printer(&module.schema));
        let ordinal = namesakes.count(function.name());
        printer.writer(catalogue).function(f, &Usage::of(function), ordinal)?;
    }
    Ok(())
}

/// Tells things of the same name apart.
#[derive(Default)]
struct Namesakes<'a>(HashMap<&'a str, u32>);

impl<'a> Namesakes<'a> {
    /// How many had this name before.
    fn count(&mut self, name: &'a str) -> u32 {
        *self.0.entry(name).and_modify(|count| *count += 1).or_insert(0)
    }
}

/// The items with commas between them.
fn series<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        for (index, item) in items.clone().into_iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    })
}

/// `(parameters, ...rest) -> results`.
fn signature(f: &mut Formatter<'_>, parameters: impl Display, declared: &Signature) -> fmt::Result {
    write!(f, "({parameters}")?;
    if let Some(rest) = declared.rest {
        write!(f, "{}...{rest}", if declared.parameters.is_empty() { "" } else { ", " })?;
    }
    write!(
        f,
        "){}{}",
        if declared.results.is_empty() { "" } else { " -> " },
        series(&declared.results)
    )
}

impl Writer<'_> {
    fn function(&self, f: &mut Formatter<'_>, usage: &Usage, ordinal: u32) -> fmt::Result {
        write!(f, "function {}", Name(self.function.name()).numbered(ordinal))?;
        signature(f, self.parameters(Block::ENTRY), self.function.signature())?;
        writeln!(f, " {{")?;
        self.locals(f, usage)?;
        let mut defined_sites = HashSet::new();
        for block in self.function.blocks.ids() {
            let body = self.function.body(block);
            let defines = !body.is_empty() || !self.function.parameters(block).is_empty();
            if block == Block::ENTRY || defines || usage.targets.contains(&block) {
                self.label(f, block)?;
            }
            for &value in body {
                f.write_str(INDENT)?;
                self.instruction(f, value, Some(block), &mut defined_sites)?;
                writeln!(f)?;
            }
        }
        writeln!(f, "}}")
    }

    fn locals(&self, f: &mut Formatter<'_>, usage: &Usage) -> fmt::Result {
        let Source { variables, frames, slots, .. } = self.source;
        for (variable, ty) in
            self.function.variables().filter(|variable| usage.variables.contains(&variable.0))
        {
            writeln!(f, "{INDENT}variable {}: {ty}", variables.name(variable))?;
        }
        for frame in self.function.frames().filter(|frame| usage.frames.contains(frame)) {
            let members = self
                .function
                .frame_variables(frame)
                .iter()
                .map(|&variable| variables.name(variable));
            writeln!(f, "{INDENT}frame {} [{}]", frames.name(frame), series(members))?;
        }
        for (slot, bytes) in self.function.stack_slots() {
            writeln!(f, "{INDENT}stack {}: {bytes}", slots.name(slot))?;
        }
        if !usage.merged_assumptions.is_empty() {
            let keys = usage.merged_assumptions.iter().map(|assumption| assumption.0);
            writeln!(f, "{INDENT}assumes {}", series(keys))?;
        }
        Ok(())
    }

    fn label(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let is_entry = block == Block::ENTRY;
        if is_entry && !self.source.shows(&self.source.blocks, block) {
            return Ok(());
        }
        f.write_str(&self.source.blocks.name(block))?;
        if !is_entry && !self.function.parameters(block).is_empty() {
            write!(f, "({})", self.parameters(block))?;
        }
        writeln!(f, ":{}", if self.function.is_cold(block) { " cold" } else { "" })
    }

    fn parameters(&self, block: Block) -> impl Display {
        series(self.parameters_of(block).iter().map(|&value| {
            let (name, ty) = (self.source.values.name(value), self.function[value].ty);
            fmt::from_fn(move |f| write!(f, "{name}: {ty}"))
        }))
    }
}
