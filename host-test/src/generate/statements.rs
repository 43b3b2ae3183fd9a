//! The kinds of statement. Each function draws its own mix of them, often leaving many out, as
//! programs that are all alike find fewer faults.

use super::writer::Writer;

/// What a kind of statement needs its function to allow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Plain,
    Calls,
    Exits,
    /// It calls the program's own functions.
    Inlines,
    /// It holds other statements, and speaks to the inliner.
    Profiles,
    /// It holds other statements.
    Nests,
    /// It holds other statements, and checks of its own.
    Tempts,
    /// The same, and it allocates.
    Builds,
}

impl Family {
    pub(super) fn nests(self) -> bool {
        matches!(self, Family::Profiles | Family::Nests | Family::Tempts | Family::Builds)
    }
}

pub(crate) struct Statement {
    pub(crate) name: &'static str,
    pub(super) family: Family,
    pub(super) weight: usize,
    pub(super) write: fn(&mut Writer<'_>),
}

macro_rules! statements {
    ($($method:ident $family:ident $weight:literal,)*) => {
        /// Instructions have their statement's place in this list, plus one, as their source position.
        pub(crate) const STATEMENTS: &[Statement] = &[$(Statement {
            name: stringify!($method),
            family: Family::$family,
            weight: $weight,
            write: |writer| writer.$method(),
        }),*];
    };
}

statements! {
    integer_arithmetic Plain 30,
    shift Plain 8,
    division Plain 5,
    float_arithmetic Plain 16,
    multiply_add Plain 2,
    conversion Plain 14,
    comparison Plain 6,
    selection Plain 8,
    foldable_pattern Plain 16,
    idiom Plain 4,
    repetition Plain 5,
    register_pressure Plain 2,
    load Plain 10,
    store Plain 10,
    prefetch Plain 1,
    exchange Plain 2,
    atomic Plain 5,
    fused_load Plain 8,
    update_in_place Plain 4,
    pointer Plain 3,
    stack_slot Plain 2,
    typed_cell Plain 6,
    record_field Plain 6,
    set_variable Plain 12,
    get_variable Plain 10,
    update_variable Plain 8,
    unset_variable Plain 2,
    early_state Exits 3,
    boxing Calls 6,
    unboxing Exits 5,
    guard Exits 14,
    checked_arithmetic Exits 8,
    checked_division Exits 3,
    stack_check Exits 2,
    assumption Exits 3,
    early_departure Exits 3,
    helper_call Calls 12,
    memory_call Calls 3,
    compiled_call Inlines 10,
    recursive_call Inlines 1,
    invalidation Calls 1,
    loop_departure Plain 8,
    conditional Nests 10,
    switch Nests 3,
    counted_loop Nests 7,
    irreducible_graph Nests 2,
    poll Exits 2,
    interruption Calls 2,
    counted_region Profiles 4,
    implied_checks Exits 5,
    induction_loop Tempts 3,
    invariant_loop Tempts 2,
    payload_loop Tempts 2,
    boolean_join Nests 3,
    memory_traffic Tempts 5,
    aliased_accesses Tempts 8,
    type_dispatch Tempts 3,
    typed_join Tempts 3,
    typed_loop Builds 3,
    allocation Calls 4,
    object_field Calls 6,
    object_use Calls 2,
    object_life Builds 8,
    array_loop Plain 3,
    checked_array_loop Exits 3,
}
