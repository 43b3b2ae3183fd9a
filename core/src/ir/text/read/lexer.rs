//! Splits a text into tokens, one at a time.
//!
//! The end of a line is a token, except within parentheses and square brackets.

use alloc::string::String;
use core::fmt;

use crate::ir::text::{Cause, Error, Location};

const BYTE_ORDER_MARK: char = '\u{feff}';
const MARKS: &[&str] =
    &["->", "...", "(", ")", "[", "]", "{", "}", ",", ":", "=", "+", "-", "*", ".", "@", "#"];

#[derive(Clone, PartialEq, Debug)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Number(&'a str),
    Quoted(String),
    Mark(&'static str),
    LineEnd,
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Word(text) | Token::Number(text) | Token::Mark(text) => write!(f, "`{text}`"),
            Token::Quoted(text) => write!(f, "{text:?}"),
            Token::LineEnd => f.write_str("the end of the line"),
            Token::End => f.write_str("the end of the text"),
        }
    }
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    location: Location,
    open_brackets: usize,
}

fn is_line_end(character: char) -> bool {
    matches!(character, '\n' | '\r')
}

fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let rest = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        Self { rest, location: Location::default(), open_brackets: 0 }
    }

    pub(super) fn next(&mut self) -> Result<(Token<'a>, Location), Error> {
        loop {
            self.take_while(|character| character.is_whitespace() && !is_line_end(character));
            let location = self.location;
            if self.rest.starts_with(';') {
                self.take_while(|character| !is_line_end(character));
            }
            let token = match self.rest.chars().next() {
                None => Token::End,
                Some('\n' | '\r') => {
                    self.take(if self.rest.starts_with("\r\n") { 2 } else { 1 });
                    self.location = Location { line: location.line + 1, column: 1 };
                    if self.open_brackets > 0 {
                        continue;
                    }
                    Token::LineEnd
                }
                Some('"') => Token::Quoted(self.quoted()?),
                Some('0'..='9') => Token::Number(self.number()),
                Some(first) if continues_word(first) => {
                    Token::Word(self.take_while(continues_word))
                }
                Some(first) => {
                    Token::Mark(self.mark().ok_or(Cause::Character(first).at(location))?)
                }
            };
            return Ok((token, location));
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        self.location.column += taken.chars().count() as u32;
        taken
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        self.take(self.rest.find(|character| !belongs(character)).unwrap_or(self.rest.len()))
    }

    fn mark(&mut self) -> Option<&'static str> {
        let mark = *MARKS.iter().find(|mark| self.rest.starts_with(**mark))?;
        self.take(mark.len());
        match mark {
            "(" | "[" => self.open_brackets += 1,
            ")" | "]" => self.open_brackets = self.open_brackets.saturating_sub(1),
            _ => {}
        }
        Some(mark)
    }

    /// Takes all that could belong to a number, so that `12abc` is one bad number, not two tokens.
    fn number(&mut self) -> &'a str {
        let is_decimal = !self.rest.starts_with("0x");
        let mut after_exponent = false;
        self.take_while(|character| {
            let belongs = continues_word(character)
                || character == '.'
                || after_exponent && "+-".contains(character);
            after_exponent = is_decimal && matches!(character, 'e' | 'E');
            belongs
        })
    }

    fn quoted(&mut self) -> Result<String, Error> {
        let start = self.location;
        let mut text = String::new();
        self.take(1);
        loop {
            text.push_str(self.take_while(|character| {
                !matches!(character, '"' | '\\') && !is_line_end(character)
            }));
            let location = self.location;
            if self.rest.starts_with('"') {
                self.take(1);
                return Ok(text);
            }
            let escape = self.rest.strip_prefix('\\').ok_or(Cause::UnclosedString.at(start))?;
            let (character, bytes) = unescape(escape).ok_or(Cause::Escape.at(location))?;
            text.push(character);
            self.take(1 + bytes);
        }
    }
}

/// The character that the text after a backslash stands for, and how many bytes say so.
fn unescape(text: &str) -> Option<(char, usize)> {
    if let Some(code) = text.strip_prefix("u{") {
        let (digits, _) = code.split_once('}')?;
        let character = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
        return Some((character, digits.len() + "u{}".len()));
    }
    let character = match text.chars().next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        same @ ('\\' | '"' | '\'') => same,
        _ => return None,
    };
    Some((character, 1))
}
