//! One token of look-ahead, and the small phrases that declarations and functions share.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::{fmt, mem};

use super::lexer::{Lexer, Token};
use crate::ir::text::constant::{Literal, Number};
use crate::ir::text::{Cause, Error, Location, Name};
use crate::ir::{Signature, Type};

pub(super) const OFFSET: &str = "an offset that fits 32 signed bits";

/// A name within a function, and where it stands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    pub(super) location: Location,
}

impl Word<'_> {
    pub(super) fn undefined(self, kind: &'static str) -> Error {
        Cause::Undefined { kind, name: self.text.into() }.at(self.location)
    }

    pub(super) fn is_not(self, expected: &'static str) -> Error {
        Cause::Expected { expected, found: Token::Word(self.text).to_string() }.at(self.location)
    }
}

/// The name of a declaration or a function. The embedder's names need not be unique, so the text
/// numbers the later ones: `add`, `add#1`.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(super) struct Key {
    pub(super) name: String,
    pub(super) ordinal: u32,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Name(&self.name).numbered(self.ordinal).fmt(f)
    }
}

/// A name outside any function, and where it stands.
#[derive(Clone, Debug)]
pub(super) struct Global {
    pub(super) key: Key,
    pub(super) location: Location,
}

pub(super) struct Cursor<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token<'a>,
    pub(super) location: Location,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Error> {
        let mut lexer = Lexer::new(text);
        let (token, location) = lexer.next()?;
        Ok(Self { lexer, token, location })
    }

    pub(super) fn advance(&mut self) -> Result<Token<'a>, Error> {
        let (token, location) = self.lexer.next()?;
        self.location = location;
        Ok(mem::replace(&mut self.token, token))
    }

    pub(super) fn unexpected(&self, expected: &'static str) -> Error {
        Cause::Expected { expected, found: self.token.to_string() }.at(self.location)
    }

    /// Whether the next token is this mark or keyword.
    pub(super) fn sees(&self, text: &str) -> bool {
        matches!(self.token, Token::Word(next) | Token::Mark(next) if next == text)
    }

    /// Passes this mark or keyword, if it is next.
    pub(super) fn accept(&mut self, text: &str) -> Result<bool, Error> {
        let is_next = self.sees(text);
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    /// Passes a mark or keyword, which is given in backquotes as an error shows it.
    pub(super) fn expect(&mut self, quoted: &'static str) -> Result<(), Error> {
        if self.accept(quoted.trim_matches('`'))? { Ok(()) } else { Err(self.unexpected(quoted)) }
    }

    /// Reads a phrase if its keyword is next.
    pub(super) fn clause<T>(
        &mut self,
        keyword: &str,
        phrase: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if self.accept(keyword)? { phrase(self).map(Some) } else { Ok(None) }
    }

    pub(super) fn is_at_line_end(&self) -> bool {
        matches!(self.token, Token::LineEnd | Token::End)
    }

    pub(super) fn skip_blank_lines(&mut self) -> Result<(), Error> {
        while self.token == Token::LineEnd {
            self.advance()?;
        }
        Ok(())
    }

    pub(super) fn end_line(&mut self) -> Result<(), Error> {
        if !self.is_at_line_end() {
            return Err(self.unexpected("the end of the line"));
        }
        self.skip_blank_lines()
    }

    pub(super) fn word(&mut self, expected: &'static str) -> Result<Word<'a>, Error> {
        let Token::Word(text) = self.token else { return Err(self.unexpected(expected)) };
        let word = Word { text, location: self.location };
        self.advance()?;
        Ok(word)
    }

    pub(super) fn global(&mut self) -> Result<Global, Error> {
        let location = self.location;
        let name = match self.quoted()? {
            Some(name) => name,
            None => self.word("a name")?.text.into(),
        };
        let ordinal = self.clause("#", Self::number)?.unwrap_or(0);
        Ok(Global { key: Key { name, ordinal }, location })
    }

    pub(super) fn quoted(&mut self) -> Result<Option<String>, Error> {
        let Token::Quoted(text) = &mut self.token else { return Ok(None) };
        let text = mem::take(text);
        self.advance()?;
        Ok(Some(text))
    }

    /// One of several things that each have a name.
    pub(super) fn choice<T: Copy>(
        &mut self,
        expected: &'static str,
        choices: &[T],
        name: impl Fn(T) -> &'static str,
    ) -> Result<T, Error> {
        let (Token::Word(text) | Token::Number(text)) = self.token else {
            return Err(self.unexpected(expected));
        };
        let choice = choices.iter().copied().find(|&choice| name(choice) == text);
        let choice = choice.ok_or_else(|| self.unexpected(expected))?;
        self.advance()?;
        Ok(choice)
    }

    pub(super) fn ty(&mut self) -> Result<Type, Error> {
        if self.accept(Type::Void.name())? {
            return Ok(Type::Void);
        }
        self.choice("a type", &Type::ALL, Type::name)
    }

    fn digits(&mut self, expected: &'static str) -> Result<Number<'a>, Error> {
        let is_negative = self.accept("-")?;
        let (Token::Number(digits) | Token::Word(digits @ "inf")) = self.token else {
            return Err(self.unexpected(expected));
        };
        self.advance()?;
        Ok(Number { is_negative, digits })
    }

    pub(super) fn integer<T: TryFrom<i128>>(&mut self, what: &'static str) -> Result<T, Error> {
        let location = self.location;
        let number = self.digits(what)?;
        let integer = number.integer().and_then(|integer| T::try_from(integer).ok());
        integer.ok_or_else(|| Cause::Number { what, text: number.to_string() }.at(location))
    }

    pub(super) fn number(&mut self) -> Result<u32, Error> {
        self.integer("a number that fits 32 unsigned bits")
    }

    pub(super) fn bits(&mut self) -> Result<u64, Error> {
        self.integer("a number that fits 64 unsigned bits")
    }

    /// `+ 8`, `- 8`, or nothing.
    pub(super) fn offset(&mut self) -> Result<i32, Error> {
        if self.accept("+")? || self.sees("-") { self.integer(OFFSET) } else { Ok(0) }
    }

    pub(super) fn literal(&mut self, expected: &'static str) -> Result<Literal<'a>, Error> {
        Ok(if self.accept("true")? {
            Literal::Bool(true)
        } else if self.accept("false")? {
            Literal::Bool(false)
        } else if self.accept("null")? {
            Literal::Null
        } else if self.accept("nan")? {
            Literal::Nan(self.sees("(").then(|| self.enclosed(Self::bits)).transpose()?)
        } else {
            Literal::Number(self.digits(expected)?)
        })
    }

    /// A phrase in parentheses.
    pub(super) fn enclosed<T>(
        &mut self,
        phrase: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.expect("`(`")?;
        let result = phrase(self)?;
        self.expect("`)`")?;
        Ok(result)
    }

    /// One or more items with commas between them.
    pub(super) fn series<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = alloc::vec![item(self)?];
        while self.accept(",")? && !self.sees(")") && !self.sees("]") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items in parentheses.
    pub(super) fn list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.enclosed(|cursor| if cursor.sees(")") { Ok(Vec::new()) } else { cursor.series(item) })
    }

    /// Any number of items in square brackets.
    pub(super) fn table<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.expect("`[`")?;
        let items = if self.sees("]") { Vec::new() } else { self.series(item)? };
        self.expect("`]`")?;
        Ok(items)
    }

    /// `(parameters, ...rest) -> results`.
    pub(super) fn signature(
        &mut self,
        mut parameter: impl FnMut(&mut Self) -> Result<Type, Error>,
    ) -> Result<Signature, Error> {
        let mut signature = Signature::default();
        self.list(|cursor| {
            if signature.rest.is_some() {
                return Err(cursor.unexpected("`)`"));
            }
            signature.rest = cursor.clause("...", Self::ty)?;
            if signature.rest.is_none() {
                signature.parameters.push(parameter(cursor)?);
            }
            Ok(())
        })?;
        signature.results =
            self.clause("->", |cursor| cursor.series(Self::ty))?.unwrap_or_default();
        Ok(signature)
    }
}
