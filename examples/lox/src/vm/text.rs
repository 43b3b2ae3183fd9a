//! Values as text, as clox prints them.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{Tier, Vm};
use crate::bytecode::FunctionId;
use crate::heap::{CELL_VALUE, Kind};
use crate::value::Value;

impl<T: Tier> Vm<'_, T> {
    /// What `print` shows. Strings need not be UTF-8, hence bytes.
    pub(crate) fn text(&self, value: Value) -> Vec<u8> {
        let Some(object) = value.as_object() else { return immediate_text(value).into() };
        if value.string_length().is_some() {
            return object.flatten();
        }
        let shape = object.shape();
        let class =
            self.classes.of(shape).map(|class| &self.program.declarations[class.declaration]);
        match (shape.kind(), class) {
            (Kind::Class, Some(class)) => class.name.clone().into(),
            (_, Some(class)) => format!("{} instance", class.name).into(),
            (Kind::Native, _) => "<native fn>".into(),
            (Kind::Cell, _) => self.text(object.get(CELL_VALUE)),
            _ => format!("<fn {}>", self.program.functions[shape.id::<FunctionId>()].name).into(),
        }
    }
}

fn immediate_text(value: Value) -> String {
    match value.as_number() {
        Some(number) => number_text(number),
        None if value == Value::NIL => "nil".into(),
        None => format!("{}", value == Value::TRUE),
    }
}

/// C's `%g`, but that a NaN never shows its sign, which depends on the order of operands.
fn number_text(number: f64) -> String {
    const DIGITS: i32 = 6;
    const SMALLEST_FIXED_EXPONENT: i32 = -4;
    let scientific = format!("{number:.*e}", DIGITS as usize - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_ascii_lowercase();
    };
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    if (SMALLEST_FIXED_EXPONENT..DIGITS).contains(&exponent) {
        trim_fraction(&format!("{number:.*}", (DIGITS - 1 - exponent) as usize)).into()
    } else {
        format!("{}e{exponent:+03}", trim_fraction(mantissa))
    }
}

fn trim_fraction(digits: &str) -> &str {
    match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.'),
        false => digits,
    }
}
