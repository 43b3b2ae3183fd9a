//! Compiles source text to bytecode in one pass, with clox's grammar, messages and error recovery.
//!
//! Whether a variable needs a heap cell is known only once its scope ends, so the parser emits
//! drafts, and `link` turns them into instructions afterwards.

mod expression;
mod link;
mod scanner;
mod scope;
mod statement;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use hashbrown::HashMap;
use ripcord_core::ir::text::abridged;

use crate::bytecode::{GlobalId, Op, Program, Symbol};
use crate::error::{Error, SyntaxError};
use crate::table::{Id, Table};
use link::{Draft, Drafts, Label};
use scanner::{Kind, Scanner, Token};
use scope::{FunctionScope, Variable, VariableId};

/// How deeply statements and expressions may nest. The parser recurses, so this bounds its stack.
const MAX_NESTING: u32 = 1000;
/// The longest source in bytes. It keeps every id within the bits that a shape has for it.
pub const MAX_SOURCE: usize = 1 << 28;

pub(crate) fn compile(source: &str) -> Result<Program, Error> {
    if source.len() > MAX_SOURCE {
        let message = format!("Source is longer than {MAX_SOURCE} bytes.");
        return Err(Error::Syntax([SyntaxError { line: 1, place: String::new(), message }].into()));
    }
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut parser = Parser::new(&source);
    parser.script();
    if !parser.errors.is_empty() {
        return Err(Error::Syntax(parser.errors));
    }
    Ok(link::link(parser.program, &parser.finished, &parser.variables, parser.labels))
}

#[derive(Clone, Copy, PartialEq)]
enum Recovery {
    None,
    /// Errors are dropped until the next statement, as they follow from the last one.
    Statement,
    /// The rest of the source was skipped.
    Abandoned,
}

struct ClassScope {
    has_superclass: bool,
    fields: Vec<Symbol>,
}

struct Parser<'s> {
    scanner: Scanner<'s>,
    previous: Token<'s>,
    current: Token<'s>,
    errors: Vec<SyntaxError>,
    recovery: Recovery,
    nesting: u32,
    program: Program,
    /// The bodies of `program.functions`.
    finished: Vec<Drafts>,
    labels: u32,
    /// The functions being compiled, outermost first.
    functions: Vec<FunctionScope>,
    classes: Vec<ClassScope>,
    variables: Table<VariableId, Variable<'s>>,
    /// The innermost local of each name.
    visible: HashMap<&'s str, VariableId>,
    globals: HashMap<&'s str, GlobalId>,
    symbols: HashMap<&'s str, Symbol>,
}

impl<'s> Parser<'s> {
    fn new(source: &'s str) -> Self {
        let start = Token { kind: Kind::End, text: "", line: 1 };
        let mut parser = Self {
            scanner: Scanner::new(source),
            previous: start,
            current: start,
            errors: Vec::new(),
            recovery: Recovery::None,
            nesting: 0,
            program: Program::default(),
            finished: Vec::new(),
            labels: 0,
            functions: Vec::new(),
            classes: Vec::new(),
            variables: Table::default(),
            visible: HashMap::new(),
            globals: HashMap::new(),
            symbols: HashMap::new(),
        };
        parser.symbol("init");
        parser.advance();
        parser
    }

    fn advance(&mut self) {
        self.previous = self.current;
        self.current = self.scanner.next_token();
        while self.current.kind == Kind::Error {
            self.error_at(self.current, self.current.text);
            self.current = self.scanner.next_token();
        }
    }

    /// Whether the next token is this keyword or punctuation.
    fn sees(&self, text: &str) -> bool {
        self.current.text == text
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, text: &str, message: &str) {
        if !self.accept(text) {
            self.error_at(self.current, message);
        }
    }

    fn expect_name(&mut self, message: &str) -> &'s str {
        match self.current.kind {
            Kind::Identifier => self.advance(),
            _ => self.error_at(self.current, message),
        }
        self.previous.text
    }

    fn error(&mut self, message: &str) {
        self.error_at(self.previous, message);
    }

    fn error_at(&mut self, token: Token<'_>, message: &str) {
        if self.recovery != Recovery::None {
            return;
        }
        self.recovery = Recovery::Statement;
        let place = match token.kind {
            Kind::End => " at end".into(),
            Kind::Error => String::new(),
            _ => format!(" at '{}'", abridged(token.text)),
        };
        self.errors.push(SyntaxError { line: token.line, place, message: message.into() });
    }

    /// Runs `parse` one level deeper. Every cycle of the grammar passes through here.
    fn nested(&mut self, parse: impl FnOnce(&mut Self)) {
        if self.nesting == MAX_NESTING {
            self.error_at(self.current, &format!("Can't nest more than {MAX_NESTING} levels."));
            self.recovery = Recovery::Abandoned;
            self.scanner.skip_to_end();
            return self.advance();
        }
        self.nesting += 1;
        parse(self);
        self.nesting -= 1;
    }

    fn function_scope(&mut self) -> &mut FunctionScope {
        self.functions.last_mut().expect("the script encloses all code")
    }

    fn draft(&mut self, draft: Draft) {
        let line = self.previous.line;
        self.function_scope().drafts.push((draft, line));
    }

    fn emit(&mut self, op: Op) {
        self.draft(Draft::Always(op));
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        self.labels - 1
    }

    fn label_here(&mut self) -> Label {
        let label = self.label();
        self.draft(Draft::Bind(label));
        label
    }

    fn symbol(&mut self, name: &'s str) -> Symbol {
        intern(&mut self.symbols, &mut self.program.symbols, name)
    }

    fn global(&mut self, name: &'s str) -> GlobalId {
        intern(&mut self.globals, &mut self.program.globals, name)
    }
}

fn intern<'s, I: Id>(
    ids: &mut HashMap<&'s str, I>,
    all: &mut Table<I, String>,
    name: &'s str,
) -> I {
    *ids.entry(name).or_insert_with(|| all.push(name.into()))
}
