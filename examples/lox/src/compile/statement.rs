//! Parses declarations and statements.

use alloc::vec::Vec;

use super::link::{Draft, Drafts, Label};
use super::scanner::Kind;
use super::{ClassScope, Parser, Recovery};
use crate::bytecode::{Declaration, FunctionKind, INIT, Op};

const STATEMENT_KEYWORDS: [&str; 8] =
    ["class", "fun", "var", "for", "if", "while", "print", "return"];

impl Parser<'_> {
    pub(super) fn script(&mut self) {
        self.begin_function(FunctionKind::Script);
        while self.current.kind != Kind::End {
            self.declaration();
        }
        self.implicit_return();
        self.end_function("script", 0);
    }

    fn declaration(&mut self) {
        if self.accept("class") {
            self.class_declaration();
        } else if self.accept("fun") {
            let name = self.expect_name("Expect function name.");
            let binding = self.declare_recursive(name);
            self.function(name, FunctionKind::Function);
            self.define_recursive(binding);
        } else if self.accept("var") {
            self.variable_declaration();
        } else {
            self.statement();
        }
        if self.recovery == Recovery::Statement {
            self.skip_to_statement();
        }
    }

    fn skip_to_statement(&mut self) {
        self.recovery = Recovery::None;
        while self.current.kind != Kind::End
            && self.previous.text != ";"
            && !STATEMENT_KEYWORDS.contains(&self.current.text)
        {
            self.advance();
        }
    }

    fn variable_declaration(&mut self) {
        let name = self.expect_name("Expect variable name.");
        let binding = self.declare(name);
        match self.accept("=") {
            true => self.expression(),
            false => self.emit(Op::Nil),
        }
        self.expect(";", "Expect ';' after variable declaration.");
        self.define(binding);
    }

    fn function(&mut self, name: &str, kind: FunctionKind) {
        self.begin_function(kind);
        self.expect("(", "Expect '(' after function name.");
        let mut arity: u8 = 0;
        let mut more = !self.sees(")");
        while more {
            if arity == u8::MAX {
                self.error_at(self.current, "Can't have more than 255 parameters.");
            }
            arity = arity.saturating_add(1);
            let parameter = self.expect_name("Expect parameter name.");
            self.declare_parameter(parameter);
            more = self.accept(",");
        }
        self.expect(")", "Expect ')' after parameters.");
        self.expect("{", "Expect '{' before function body.");
        self.nested(Self::block);
        self.implicit_return();
        self.end_function(name, arity);
    }

    fn class_declaration(&mut self) {
        let name = self.expect_name("Expect class name.");
        let binding = self.declare_recursive(name);
        self.scoped(|parser| {
            let has_superclass = parser.accept("<");
            parser.classes.push(ClassScope { has_superclass, fields: Vec::new() });
            match has_superclass {
                true => parser.superclass(name),
                false => parser.emit(Op::Nil),
            }
            parser.class_body(name);
            parser.define_recursive(binding);
        });
    }

    /// Keeps the superclass in a local for the methods to capture, and pushes it again.
    fn superclass(&mut self, subclass: &str) {
        let name = self.expect_name("Expect superclass name.");
        self.read_name(name);
        if name == subclass {
            self.error("A class can't inherit from itself.");
        }
        self.emit(Op::CheckSuperclass);
        self.hidden_local("super");
        self.read_name("super");
    }

    fn class_body(&mut self, name: &str) {
        self.expect("{", "Expect '{' before class body.");
        let mut methods = Vec::new();
        while !self.sees("}") && self.current.kind != Kind::End {
            let method = self.expect_name("Expect method name.");
            let symbol = self.symbol(method);
            let kind =
                if symbol == INIT { FunctionKind::Initializer } else { FunctionKind::Method };
            self.function(method, kind);
            methods.push(symbol);
        }
        self.expect("}", "Expect '}' after class body.");
        let fields = self.classes.pop().map(|class| class.fields).unwrap_or_default();
        let declaration = Declaration { name: name.into(), methods, fields };
        let declaration = self.program.declarations.push(declaration);
        self.emit(Op::Class(declaration));
    }

    fn statement(&mut self) {
        self.nested(|parser| {
            if parser.accept("print") {
                parser.expression();
                parser.expect(";", "Expect ';' after value.");
                parser.emit(Op::Print);
            } else if parser.accept("if") {
                parser.if_statement();
            } else if parser.accept("while") {
                parser.while_statement();
            } else if parser.accept("for") {
                parser.scoped(Self::for_statement);
            } else if parser.accept("return") {
                parser.return_statement();
            } else if parser.accept("{") {
                parser.scoped(Self::block);
            } else {
                parser.expression_statement();
            }
        });
    }

    fn block(&mut self) {
        while !self.sees("}") && self.current.kind != Kind::End {
            self.declaration();
        }
        self.expect("}", "Expect '}' after block.");
    }

    fn expression_statement(&mut self) {
        self.expression();
        self.expect(";", "Expect ';' after expression.");
        self.emit(Op::Pop);
    }

    /// Takes a chain of `else if` in a loop, so that its length does not count as nesting.
    fn if_statement(&mut self) {
        let end = self.label();
        loop {
            let otherwise = self.label();
            self.expect("(", "Expect '(' after 'if'.");
            self.condition(")", "Expect ')' after condition.", otherwise);
            self.statement();
            if !self.accept("else") {
                self.draft(Draft::Bind(otherwise));
                break;
            }
            self.emit(Op::Jump(end));
            self.draft(Draft::Bind(otherwise));
            if !self.accept("if") {
                self.statement();
                break;
            }
        }
        self.draft(Draft::Bind(end));
    }

    fn condition(&mut self, closer: &str, message: &str, otherwise: Label) {
        self.expression();
        self.expect(closer, message);
        self.emit(Op::Branch(false, otherwise));
    }

    fn while_statement(&mut self) {
        let (start, end) = (self.label_here(), self.label());
        self.expect("(", "Expect '(' after 'while'.");
        self.condition(")", "Expect ')' after condition.", end);
        self.loop_body(start, Drafts::new(), end);
    }

    fn for_statement(&mut self) {
        self.expect("(", "Expect '(' after 'for'.");
        if self.accept("var") {
            self.variable_declaration();
        } else if !self.accept(";") {
            self.expression_statement();
        }
        let (start, end) = (self.label_here(), self.label());
        if !self.accept(";") {
            self.condition(";", "Expect ';' after loop condition.", end);
        }
        let before_step = self.function_scope().drafts.len();
        if !self.accept(")") {
            self.expression();
            self.emit(Op::Pop);
            self.expect(")", "Expect ')' after for clauses.");
        }
        let step = self.function_scope().drafts.split_off(before_step);
        self.loop_body(start, step, end);
    }

    fn loop_body(&mut self, start: Label, step: Drafts, end: Label) {
        self.statement();
        self.function_scope().drafts.extend(step);
        let id = self.program.loops.push(start..end);
        self.emit(Op::Loop(id));
        self.draft(Draft::Bind(end));
    }

    fn return_statement(&mut self) {
        let kind = self.function_scope().kind;
        if kind == FunctionKind::Script {
            self.error("Can't return from top-level code.");
        }
        if self.accept(";") {
            return self.implicit_return();
        }
        if kind == FunctionKind::Initializer {
            self.error("Can't return a value from an initializer.");
        }
        self.expression();
        self.expect(";", "Expect ';' after return value.");
        self.emit(Op::Return);
    }

    fn implicit_return(&mut self) {
        let is_initializer = self.function_scope().kind == FunctionKind::Initializer;
        self.emit(if is_initializer { Op::GetLocal(0) } else { Op::Nil });
        self.emit(Op::Return);
    }
}
