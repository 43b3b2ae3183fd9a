//! Reads a text in two steps: its syntax, and then, with every name known, its meaning.
//!
//! The grammar does not nest, so nothing here recurses. The reader refuses what the builder could not
//! have built, and leaves every other rule to the verifier.

mod cursor;
mod declarations;
mod grammar;
mod lexer;
mod operands;
mod resolve;
mod syntax;

use alloc::vec::Vec;

use self::cursor::Cursor;
use self::declarations::Declarations;
use self::lexer::Token;
use super::{Cause, Error, Location, MAXIMUM_BYTES, Module};
use crate::ir::{Fault, Schema, Type};

pub(super) fn module(text: &str, schema: Schema) -> Result<Module, Error> {
    let mut cursor = open(text)?;
    let mut declarations = Declarations::new(schema);
    let mut functions = Vec::new();
    cursor.skip_blank_lines()?;
    while cursor.token != Token::End {
        if cursor.accept("function")? {
            let function = cursor.function()?;
            declarations.note_function(&function.name, &function.signature)?;
            functions.push(function);
        } else {
            declarations.read(&mut cursor)?;
        }
        cursor.end_line()?;
    }
    let definitions =
        functions.into_iter().map(|function| resolve::function(&function, &mut declarations));
    let definitions = definitions.collect::<Result<_, _>>()?;
    Ok(Module { schema: declarations.schema, definitions })
}

pub(super) fn constant(ty: Type, text: &str) -> Result<u64, Error> {
    let mut cursor = open(text)?;
    let location = cursor.location;
    let literal = cursor.literal("a constant")?;
    if cursor.token != Token::End {
        return Err(cursor.unexpected("the end of the constant"));
    }
    literal.bits(ty).map_err(|cause| cause.at(location))
}

fn open(text: &str) -> Result<Cursor<'_>, Error> {
    if text.len() > MAXIMUM_BYTES {
        let fault = Fault::Limit { what: "bytes of text", limit: MAXIMUM_BYTES };
        return Err(refusal(fault, Location::default()));
    }
    Cursor::new(text)
}

fn refusal(fault: Fault, location: Location) -> Error {
    Cause::from(fault).at(location)
}
