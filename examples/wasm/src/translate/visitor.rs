//! Hands each operator to the validator and then to the translator, straight from the decoder.

use wasmparser::{FrameKind, FrameStack, VisitOperator};

use super::{Translator, Validator};

pub(super) struct Visitor<'a> {
    pub(super) validator: Validator,
    pub(super) translator: Translator<'a>,
    pub(super) offset: u64,
}

/// In unreachable code, only the nesting of constructs matters.
macro_rules! translate {
    ($t:expr, $visit:ident, opens $($argument:ident)*) => {
        if $t.is_reachable() { $t.$visit($($argument),*) } else { $t.skipped_constructs += 1 }
    };
    ($t:expr, $visit:ident, Block $ty:ident) => { translate!($t, $visit, opens $ty) };
    ($t:expr, $visit:ident, Loop $ty:ident) => { translate!($t, $visit, opens $ty) };
    ($t:expr, $visit:ident, If $ty:ident) => { translate!($t, $visit, opens $ty) };
    ($t:expr, $visit:ident, Else) => { if $t.skipped_constructs == 0 { $t.$visit() } };
    ($t:expr, $visit:ident, End) => {
        if $t.skipped_constructs == 0 { $t.$visit() } else { $t.skipped_constructs -= 1 }
    };
    ($t:expr, $visit:ident, $operator:ident $($argument:ident)*) => {
        if $t.is_reachable() { $t.$visit($($argument),*) }
    };
}

/// The first expression for an operator of WebAssembly 2.0, and the second for any other.
macro_rules! if_supported {
    (reference_types TypedSelectMulti, $yes:expr, $no:expr) => {
        $no
    };
    (mvp $operator:ident, $yes:expr, $no:expr) => {
        $yes
    };
    (sign_extension $operator:ident, $yes:expr, $no:expr) => {
        $yes
    };
    (saturating_float_to_int $operator:ident, $yes:expr, $no:expr) => {
        $yes
    };
    (bulk_memory $operator:ident, $yes:expr, $no:expr) => {
        $yes
    };
    (reference_types $operator:ident, $yes:expr, $no:expr) => {
        $yes
    };
    ($proposal:ident $operator:ident, $yes:expr, $no:expr) => {
        $no
    };
}

macro_rules! visit_methods {
    ($(@$proposal:ident $operator:ident $({ $($argument:ident: $ty:ty),* })? => $visit:ident $arity:tt)*) => {$(
        fn $visit(&mut self $($(, $argument: $ty)*)?) -> Self::Output {
            self.validator.visitor(self.offset).$visit($($($argument.clone()),*)?)?;
            if_supported!(
                $proposal $operator,
                {
                    translate!(self.translator, $visit, $operator $($($argument)*)?);
                    Ok(())
                },
                unreachable!("validation refuses other operators")
            )
        }
    )*};
}

impl<'a> VisitOperator<'a> for Visitor<'_> {
    type Output = wasmparser::Result<()>;

    wasmparser::for_each_visit_operator!(visit_methods);
}

impl FrameStack for Visitor<'_> {
    #[inline]
    fn current_frame(&self) -> Option<FrameKind> {
        self.validator.get_control_frame(0).map(|frame| frame.kind)
    }
}
