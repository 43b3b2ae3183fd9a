//! Writes values and expected results as a script does, for the report of a failed assertion.

use wast::WastRet;
use wast::core::{NanPattern, WastRetCore};

use super::{F32_BITS, F64_BITS, null};
use crate::Value;

fn list(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    if items.is_empty() { "no result".into() } else { items.join(" ") }
}

pub(super) fn values(values: &[Value]) -> String {
    list(values.iter().copied().map(value))
}

pub(super) fn patterns(patterns: &[WastRet<'_>]) -> String {
    let show = |expected: &WastRet<'_>| match expected {
        WastRet::Core(expected) => pattern(expected),
        _ => None,
    };
    list(patterns.iter().map(|expected| show(expected).unwrap_or("(an unsupported result)".into())))
}

fn value(value: Value) -> String {
    let nan = |bits: u64, (sign, quiet): (u64, u64)| {
        let payload = bits & (2 * (quiet & quiet.wrapping_neg()) - 1);
        format!(
            "({}.const {}nan:{payload:#x})",
            value.ty(),
            if bits & sign == 0 { "" } else { "-" }
        )
    };
    match value {
        Value::F32(bits) if f32::from_bits(bits).is_nan() => nan(bits.into(), F32_BITS),
        Value::F64(bits) if f64::from_bits(bits).is_nan() => nan(bits, F64_BITS),
        Value::Function(None) => "(ref.null func)".into(),
        Value::Function(Some(_)) => "(ref.func)".into(),
        Value::Extern(None) => "(ref.null extern)".into(),
        Value::Extern(Some(number)) => format!("(ref.extern {number})"),
        _ => format!("({}.const {value})", value.ty()),
    }
}

fn pattern(pattern: &WastRetCore<'_>) -> Option<String> {
    Some(match *pattern {
        WastRetCore::I32(number) => value(Value::I32(number)),
        WastRetCore::I64(number) => value(Value::I64(number)),
        WastRetCore::F32(ref float) => float_pattern("f32", float, |float| Value::F32(float.bits)),
        WastRetCore::F64(ref float) => float_pattern("f64", float, |float| Value::F64(float.bits)),
        WastRetCore::RefNull(Some(ref ty)) => value(null(ty)?),
        WastRetCore::RefNull(None) => "(ref.null)".into(),
        WastRetCore::RefFunc(None) => "(ref.func)".into(),
        WastRetCore::RefExtern(None) => "(ref.extern)".into(),
        WastRetCore::RefExtern(number) => value(Value::Extern(number)),
        _ => return None,
    })
}

fn float_pattern<T>(ty: &str, pattern: &NanPattern<T>, value_of: fn(&T) -> Value) -> String {
    match pattern {
        NanPattern::CanonicalNan => format!("({ty}.const nan:canonical)"),
        NanPattern::ArithmeticNan => format!("({ty}.const nan:arithmetic)"),
        NanPattern::Value(float) => value(value_of(float)),
    }
}
