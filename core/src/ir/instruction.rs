//! The instruction record, and the attributes that it can carry.

use super::{
    AliasClass, Assumption, BoxRule, Callee, ObjectKind, Opcode, Schema, SiteId, StackSlot,
    StateId, Symbol, Target, Type, TypeSet, Variable,
};
use crate::table::{Span, id};

id! {
    /// An instruction, and the one value that it gives. Passes never renumber values.
    pub Value, "v"
}

/// Defines an attribute that fits in a byte and has a name in IR text.
macro_rules! attribute {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[$name] = &[$($name::$variant),*];

            /// The name in IR text.
            pub const fn name(self) -> &'static str {
                match self { $($name::$variant => $text,)* }
            }
        }
    };
}

attribute! {
    /// A comparison of integers.
    Condition {
        /// `==`
        Equal "eq",
        /// `!=`
        NotEqual "ne",
        /// Signed `<`
        Less "lt",
        /// Signed `>=`
        GreaterOrEqual "ge",
        /// Signed `>`
        Greater "gt",
        /// Signed `<=`
        LessOrEqual "le",
        /// Unsigned `<`
        Below "ult",
        /// Unsigned `>=`
        AboveOrEqual "uge",
        /// Unsigned `>`
        Above "ugt",
        /// Unsigned `<=`
        BelowOrEqual "ule",
    }
}

impl Condition {
    /// The condition that holds exactly when this one does not.
    pub const fn negated(self) -> Self {
        use Condition::*;
        match self {
            Equal => NotEqual,
            NotEqual => Equal,
            Less => GreaterOrEqual,
            GreaterOrEqual => Less,
            Greater => LessOrEqual,
            LessOrEqual => Greater,
            Below => AboveOrEqual,
            AboveOrEqual => Below,
            Above => BelowOrEqual,
            BelowOrEqual => Above,
        }
    }

    /// The condition that says the same of swapped operands.
    pub(crate) const fn swapped(self) -> Self {
        use Condition::*;
        match self {
            Equal | NotEqual => self,
            Less => Greater,
            Greater => Less,
            LessOrEqual => GreaterOrEqual,
            GreaterOrEqual => LessOrEqual,
            Below => Above,
            Above => Below,
            BelowOrEqual => AboveOrEqual,
            AboveOrEqual => BelowOrEqual,
        }
    }
}

attribute! {
    /// A comparison of floats.
    FloatCondition {
        /// `==`
        Equal "eq",
        /// `!=`, which holds for NaN
        NotEqual "ne",
        /// `<`
        Less "lt",
        /// `<=`
        LessOrEqual "le",
        /// `>`
        Greater "gt",
        /// `>=`
        GreaterOrEqual "ge",
        /// Neither is NaN
        Ordered "ordered",
        /// One or both are NaN
        Unordered "unordered",
    }
}

attribute! {
    /// An integer operation whose exact result may not fit.
    Arithmetic {
        /// A sum that may overflow
        SignedAdd "sadd",
        /// A sum that may carry
        UnsignedAdd "uadd",
        /// A difference that may overflow
        SignedSub "ssub",
        /// A difference that may borrow
        UnsignedSub "usub",
        /// A signed product
        SignedMul "smul",
        /// An unsigned product
        UnsignedMul "umul",
    }
}

impl Arithmetic {
    /// Whether the operands are read as signed.
    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, Arithmetic::SignedAdd | Arithmetic::SignedSub | Arithmetic::SignedMul)
    }

    /// The opcode that gives the same result, wrapped.
    pub const fn wrapping(self) -> Opcode {
        match self {
            Arithmetic::SignedAdd | Arithmetic::UnsignedAdd => Opcode::Add,
            Arithmetic::SignedSub | Arithmetic::UnsignedSub => Opcode::Sub,
            Arithmetic::SignedMul | Arithmetic::UnsignedMul => Opcode::Mul,
        }
    }
}

attribute! {
    /// What an index is multiplied by.
    Scale {
        /// 1
        One "1",
        /// 2
        Two "2",
        /// 4
        Four "4",
        /// 8
        Eight "8",
    }
}

impl Scale {
    /// The multiplier.
    pub const fn factor(self) -> u64 {
        1 << self as u32
    }
}

/// One operation. Which attributes it has follows from its opcode's [`Form`](super::Form); the
/// accessors of the others return nothing meaningful.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Instruction {
    /// What it does.
    pub opcode: Opcode,
    /// The type of its result.
    pub ty: Type,
    /// A condition, an arithmetic, a scale, an alias class, or a variable's type unless that is left void.
    pub(crate) variant: u8,
    /// The operands. Constants keep their bits, and calls, returns and switches a list, in the last two.
    pub(crate) args: [Value; 3],
    /// An offset, a type set or an id.
    pub(crate) immediate: u32,
    pub(crate) site: SiteId,
}

impl Instruction {
    #[inline]
    pub(crate) fn new<const N: usize>(opcode: Opcode, ty: Type, operands: [Value; N]) -> Self {
        let mut args = [Value::NONE; 3];
        args[..N].copy_from_slice(&operands);
        Self { opcode, ty, variant: 0, args, immediate: 0, site: SiteId::NONE }
    }

    #[inline]
    pub(crate) fn with_variant(self, variant: u8) -> Self {
        Self { variant, ..self }
    }

    #[inline]
    pub(crate) fn with_immediate(self, immediate: u32) -> Self {
        Self { immediate, ..self }
    }

    #[inline]
    pub(crate) fn with_site(self, site: SiteId) -> Self {
        Self { site, ..self }
    }

    #[inline]
    pub(crate) fn with_bits(self, bits: u64) -> Self {
        Self { args: [self.args[0], Value(bits as u32), Value((bits >> 32) as u32)], ..self }
    }

    #[inline]
    pub(crate) fn with_list(self, list: Span) -> Self {
        Self { args: [self.args[0], Value(list.start), Value(list.end)], ..self }
    }

    #[inline]
    pub(crate) fn list(&self) -> Span {
        Span { start: self.args[1].0, end: self.args[2].0 }
    }

    #[inline]
    pub(crate) fn has_operand_list(&self) -> bool {
        matches!(self.opcode, Opcode::Call | Opcode::Return | Opcode::TailCall | Opcode::Allocate)
    }

    #[inline]
    pub(crate) fn state_id(&self) -> StateId {
        StateId(self.immediate)
    }

    /// The bits of a constant or an object, extended with zeros.
    #[inline]
    pub fn bits(&self) -> u64 {
        u64::from(self.args[1].0) | u64::from(self.args[2].0) << 32
    }

    /// The site, if the instruction has one.
    #[inline]
    pub fn site(&self) -> Option<SiteId> {
        self.site.some()
    }

    /// The condition of a `cmp`.
    #[inline]
    pub fn condition(&self) -> Condition {
        self.choice(Condition::ALL)
    }

    /// The condition of an `fcmp`.
    #[inline]
    pub fn float_condition(&self) -> FloatCondition {
        self.choice(FloatCondition::ALL)
    }

    /// The operation of a `checked` or an `overflows`.
    #[inline]
    pub fn arithmetic(&self) -> Arithmetic {
        self.choice(Arithmetic::ALL)
    }

    /// The scale of an `address`.
    #[inline]
    pub fn scale(&self) -> Scale {
        self.choice(Scale::ALL)
    }

    #[inline]
    pub(super) fn choice<T: Copy>(&self, all: &[T]) -> T {
        all[usize::from(self.variant).min(all.len() - 1)]
    }

    /// The alias class of an access or a `borrow`.
    #[inline]
    pub fn alias_class(&self) -> AliasClass {
        AliasClass(self.variant)
    }

    /// The offset of an access or an `address`.
    #[inline]
    pub fn offset(&self) -> i32 {
        self.immediate as i32
    }

    /// The number of a `pinned` register.
    pub fn pinned_number(&self) -> usize {
        self.immediate as usize
    }

    /// The stack slot whose address this is.
    pub fn stack_slot(&self) -> StackSlot {
        StackSlot(self.immediate)
    }

    /// The variable of a `get`, a `set` or an `unset`.
    #[inline]
    pub fn variable(&self) -> Variable {
        Variable(self.immediate)
    }

    /// Whether it is a call that suspends its function.
    #[inline]
    pub(crate) fn suspends(&self, schema: &Schema) -> bool {
        self.opcode == Opcode::Call
            && schema
                .callees
                .get(self.callee())
                .is_some_and(|declaration| declaration.target == Target::Suspend)
    }

    /// The function that a `call` or a `tail_call` calls.
    #[inline]
    pub fn callee(&self) -> Callee {
        Callee(self.immediate)
    }

    /// The key of an `assume`.
    pub fn assumption(&self) -> Assumption {
        Assumption(self.immediate)
    }

    /// The types of a `type_test`, a `has_type`, a `retain`, a `release` or a drop.
    pub fn types(&self) -> TypeSet {
        TypeSet(self.immediate)
    }

    pub(crate) fn handle(ty: Type, handle: u64) -> Self {
        Self::new(Opcode::Object, ty, []).with_bits(handle).with_immediate(1)
    }

    /// Whether the bits of an `object` are the embedder's handle, and not the reference.
    #[inline]
    pub fn is_handle(&self) -> bool {
        self.opcode == Opcode::Object && self.immediate != 0
    }

    /// The kind of an `allocate` or a `removed`.
    pub fn object_kind(&self) -> ObjectKind {
        ObjectKind(self.immediate)
    }

    /// The number in a `count`.
    pub fn count(&self) -> u32 {
        self.immediate
    }

    /// The reason in a `refuse_inlining`.
    pub fn symbol(&self) -> Symbol {
        Symbol(self.immediate)
    }

    /// The rule of a `box` or an `unbox`.
    pub fn box_rule(&self) -> BoxRule {
        BoxRule(self.immediate as u16)
    }
}
