//! Values as callers see them, and the machine types that hold them.

use std::fmt;

use ripcord_core::ir::Type;
use wasmparser::ValType;

/// A function of a [`Store`](crate::Store).
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct FunctionId(pub(crate) u32);

/// An argument, a result or the content of a global. Floats are bits, so that NaNs compare exactly.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Value {
    /// An `i32`.
    I32(i32),
    /// An `i64`.
    I64(i64),
    /// The bits of an `f32`.
    F32(u32),
    /// The bits of an `f64`.
    F64(u64),
    /// A `funcref`, which may be null.
    Function(Option<FunctionId>),
    /// An `externref`, which may be null. The number means what the caller likes.
    Extern(Option<u32>),
}

impl Value {
    /// The value's type.
    pub fn ty(self) -> ValType {
        match self {
            Value::I32(_) => ValType::I32,
            Value::I64(_) => ValType::I64,
            Value::F32(_) => ValType::F32,
            Value::F64(_) => ValType::F64,
            Value::Function(_) => ValType::FUNCREF,
            Value::Extern(_) => ValType::EXTERNREF,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Value::I32(number) => number.fmt(f),
            Value::I64(number) => number.fmt(f),
            Value::F32(bits) => write!(f, "{:?}", f32::from_bits(bits)),
            Value::F64(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Value::Function(None) | Value::Extern(None) => f.write_str("null"),
            Value::Function(Some(FunctionId(number))) => write!(f, "function {number}"),
            Value::Extern(Some(number)) => write!(f, "extern {number}"),
        }
    }
}

/// A reference is a raw word, and zero if null: functions live as long as their store.
#[inline]
pub(crate) fn machine_type(ty: ValType) -> Type {
    match ty {
        ValType::I32 => Type::I32,
        ValType::I64 | ValType::Ref(_) => Type::I64,
        ValType::F32 => Type::F32,
        ValType::F64 => Type::F64,
        ValType::V128 => unreachable!("validation refuses SIMD"),
    }
}
