//! The names that are looked up on classes.

use std::ffi::{CStr, CString};

use crate::cpython::op::NB_INPLACE_ADD;
use crate::cpython::{Object, identifier};

/// In the order of `BINARY_OP`'s arguments.
const OPERATORS: [(&str, &CStr); NB_INPLACE_ADD as usize] = [
    ("add", c"+"),
    ("and", c"&"),
    ("floordiv", c"//"),
    ("lshift", c"<<"),
    ("matmul", c"@"),
    ("mul", c"*"),
    ("mod", c"%"),
    ("or", c"|"),
    ("pow", c"**"),
    ("rshift", c">>"),
    ("sub", c"-"),
    ("truediv", c"/"),
    ("xor", c"^"),
];

#[derive(Clone, Copy)]
pub(crate) struct Operator {
    pub(crate) symbol: &'static CStr,
    pub(crate) forward: Object,
    pub(crate) reflected: Object,
    pub(crate) in_place: Object,
}

pub(crate) struct Names {
    pub(crate) annotations: Object,
    pub(crate) build_class: Object,
    pub(crate) class: Object,
    pub(crate) function: Object,
    pub(crate) init: Object,
    pub(crate) get_attribute: Object,
    pub(crate) get_item: Object,
    pub(crate) set_item: Object,
    operators: [Operator; OPERATORS.len()],
}

impl Names {
    /// CPython has all of these built in, so this allocates none.
    pub(super) unsafe fn new() -> Self {
        let special = |prefix, name| {
            identifier(&CString::new(format!("__{prefix}{name}__")).expect("it has no zero"))
        };
        Self {
            annotations: special("", "annotations"),
            build_class: special("", "build_class"),
            class: special("", "class"),
            function: special("", "func"),
            init: special("", "init"),
            get_attribute: special("", "getattribute"),
            get_item: special("", "getitem"),
            set_item: special("", "setitem"),
            operators: OPERATORS.map(|(name, symbol)| Operator {
                symbol,
                forward: special("", name),
                reflected: special("r", name),
                in_place: special("i", name),
            }),
        }
    }

    /// For any argument of `BINARY_OP` but the subscript's.
    pub(crate) fn operator(&self, argument: u32) -> Operator {
        self.operators[(argument % NB_INPLACE_ADD) as usize]
    }
}
