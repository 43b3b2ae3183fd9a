//! Parses expressions by precedence climbing.

use super::Parser;
use super::link::Draft;
use super::scanner::Kind;
use crate::bytecode::{Literal, Op, SiteId, Symbol};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Assignment,
    Or,
    And,
    Equality,
    Comparison,
    Term,
    Factor,
    Unary,
    Call,
}

/// How tightly an infix operator binds, and what its right operand may contain.
fn binding_power(operator: &str) -> Option<(Precedence, Precedence)> {
    use Precedence::*;
    Some(match operator {
        "or" => (Or, And),
        "and" => (And, Equality),
        "==" | "!=" => (Equality, Comparison),
        "<" | "<=" | ">" | ">=" => (Comparison, Term),
        "+" | "-" => (Term, Factor),
        "*" | "/" => (Factor, Unary),
        "(" | "." => (Call, Call),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) {
        self.operand(Precedence::Assignment);
    }

    fn operand(&mut self, context: Precedence) {
        self.nested(|parser| {
            parser.advance();
            if !parser.prefix(context) {
                return parser.error("Expect expression.");
            }
            while let Some((power, right)) = binding_power(parser.current.text)
                && power >= context
            {
                parser.infix(context, right);
            }
            if parser.accept_assignment(context) {
                parser.error("Invalid assignment target.");
            }
        });
    }

    fn accept_assignment(&mut self, context: Precedence) -> bool {
        context == Precedence::Assignment && self.accept("=")
    }

    /// Parses what the token just read begins. False if it begins no expression.
    fn prefix(&mut self, context: Precedence) -> bool {
        match (self.previous.kind, self.previous.text) {
            (Kind::Number, digits) => {
                self.literal(Literal::Number(digits.parse().expect("the scanner checked it")));
            }
            (Kind::String, quoted) => {
                self.literal(Literal::String(quoted[1..quoted.len() - 1].into()));
            }
            (Kind::Identifier, name) => {
                let binding = self.resolve(name);
                if self.accept_assignment(context) {
                    self.expression();
                    self.assign(binding);
                } else {
                    self.read(binding);
                }
            }
            (_, "(") => {
                self.expression();
                self.expect(")", "Expect ')' after expression.");
            }
            (_, operator @ ("-" | "!")) => {
                self.operand(Precedence::Unary);
                self.emit(if operator == "-" { Op::Negate } else { Op::Not });
            }
            (_, "nil") => self.emit(Op::Nil),
            (_, truth @ ("true" | "false")) => self.emit(Op::Boolean(truth == "true")),
            (_, "this") if self.classes.is_empty() => {
                self.error("Can't use 'this' outside of a class.");
            }
            (_, "this") => self.read_name("this"),
            (_, "super") => self.super_access(),
            _ => return false,
        }
        true
    }

    fn infix(&mut self, context: Precedence, right: Precedence) {
        let follows_this = self.previous.text == "this";
        self.advance();
        match self.previous.text {
            "(" => {
                let op = Op::Call(self.arguments(), self.site(None));
                self.emit(op);
            }
            "." => {
                let assigned = self.property(context);
                if follows_this && let Some(class) = self.classes.last_mut() {
                    class.fields.extend(assigned);
                }
            }
            operator @ ("and" | "or") => {
                let end = self.label();
                self.emit(Op::ShortCircuit(operator == "or", end));
                self.operand(right);
                self.draft(Draft::Bind(end));
            }
            operator => {
                self.operand(right);
                self.binary(operator);
            }
        }
    }

    fn binary(&mut self, operator: &str) {
        let op = match operator {
            "+" => Op::Add(self.site(None)),
            "-" => Op::Subtract,
            "*" => Op::Multiply,
            "/" => Op::Divide,
            "<" => Op::Less,
            "<=" => Op::LessOrEqual,
            ">" => Op::Greater,
            ">=" => Op::GreaterOrEqual,
            _ => Op::Equal(self.site(None)),
        };
        self.emit(op);
        if operator == "!=" {
            self.emit(Op::Not);
        }
    }

    /// Parses what follows a dot. Returns the field that it assigns, if any.
    fn property(&mut self, context: Precedence) -> Option<Symbol> {
        let name = self.expect_name("Expect property name after '.'.");
        let name = self.symbol(name);
        let site = self.site(Some(name));
        if self.accept_assignment(context) {
            self.expression();
            self.emit(Op::SetProperty(site));
            return Some(name);
        }
        let op = match self.accept("(") {
            true => Op::Invoke(self.arguments(), site),
            false => Op::GetProperty(site),
        };
        self.emit(op);
        None
    }

    fn super_access(&mut self) {
        match self.classes.last() {
            None => self.error("Can't use 'super' outside of a class."),
            Some(class) if class.has_superclass => {}
            Some(_) => self.error("Can't use 'super' in a class with no superclass."),
        }
        self.expect(".", "Expect '.' after 'super'.");
        let name = self.expect_name("Expect superclass method name.");
        let name = self.symbol(name);
        let site = self.site(Some(name));
        self.read_name("this");
        let op = match self.accept("(") {
            true => Op::InvokeSuper(self.arguments(), site),
            false => Op::GetSuper(site),
        };
        self.read_name("super");
        self.emit(op);
    }

    fn arguments(&mut self) -> u8 {
        let mut count: u8 = 0;
        let mut more = !self.sees(")");
        while more {
            self.expression();
            if count == u8::MAX {
                self.error("Can't have more than 255 arguments.");
            }
            count = count.saturating_add(1);
            more = self.accept(",");
        }
        self.expect(")", "Expect ')' after arguments.");
        count
    }

    fn literal(&mut self, literal: Literal) {
        let literal = self.program.literals.push(literal);
        self.emit(Op::Literal(literal));
    }

    fn site(&mut self, name: Option<Symbol>) -> SiteId {
        self.program.sites.push(name)
    }
}
