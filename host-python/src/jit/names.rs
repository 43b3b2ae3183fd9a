//! The names that are looked up on classes.

use std::ffi::{CStr, CString};

use crate::cpython::op::NB_INPLACE_ADD;
use crate::cpython::{NULL, Object, identifier};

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

const COMPARISONS: [(&str, &CStr); 6] =
    [("lt", c"<"), ("le", c"<="), ("eq", c"=="), ("ne", c"!="), ("gt", c">"), ("ge", c">=")];

#[derive(Clone, Copy)]
pub(crate) struct Operator {
    pub(crate) symbol: &'static CStr,
    pub(crate) forward: Object,
    pub(crate) reflected: Object,
    pub(crate) in_place: Object,
}

macro_rules! names {
    ($($field:ident $name:literal,)*) => {
        pub(crate) struct Names {
            $(pub(crate) $field: Object,)*
            operators: [Operator; OPERATORS.len()],
            /// In the order of CPython's numbers for them.
            pub(crate) comparisons: [Operator; COMPARISONS.len()],
        }

        impl Names {
            /// CPython has all of these built in, so this allocates none.
            pub(super) unsafe fn new() -> Self {
                Self {
                    $($field: special("", $name),)*
                    operators: OPERATORS.map(|(name, symbol)| Operator {
                        symbol,
                        forward: special("", name),
                        reflected: special("r", name),
                        in_place: special("i", name),
                    }),
                    comparisons: COMPARISONS.map(|(name, symbol)| {
                        Operator { symbol, forward: special("", name), reflected: NULL, in_place: NULL }
                    }),
                }
            }
        }
    };
}

names! {
    annotations "annotations",
    boolean "bool",
    build_class "build_class",
    builtins "builtins",
    call "call",
    class "class",
    contains "contains",
    delete_item "delitem",
    function "func",
    get_attribute "getattribute",
    get_item "getitem",
    init "init",
    iterate "iter",
    length "len",
    name "name",
    new "new",
    set_attribute "setattr",
    set_item "setitem",
}

unsafe fn special(prefix: &str, name: &str) -> Object {
    identifier(&CString::new(format!("__{prefix}{name}__")).expect("it has no zero"))
}

impl Names {
    /// For any argument of `BINARY_OP` but the subscript's.
    pub(crate) fn operator(&self, argument: u32) -> Operator {
        self.operators[(argument % NB_INPLACE_ADD) as usize]
    }
}
