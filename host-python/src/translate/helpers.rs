//! The functions that compiled code calls, each with what it may read and write.

use ripcord_core::helper;
use ripcord_core::ir::Type::{Counted, F64, I64};
use ripcord_core::ir::{
    AliasSet, Callee, Declaration, Effects, Error, Memory, Schema, Signature, Target, Type,
};

use super::objects;
use super::vocabulary::{Classes, PYTHON_CODE};
use crate::jit::helpers as frames;
use crate::quiet::{
    self, allocation, attributes, dicts, freeing, iterators, keys, sequences, sets, texts,
};
use crate::{classes, generators, sinks};

/// Of what runs no Python code, and may allocate and free.
pub(super) fn writing(writes: impl Into<AliasSet>) -> Effects {
    Effects {
        reads: AliasSet::ALL,
        writes: writes.into() | Memory::Scratch.classes(),
        ..Effects::PURE
    }
}

fn reading(reads: impl Into<AliasSet>) -> Effects {
    Effects { reads: reads.into(), ..Effects::PURE }
}

/// Of Python code that is also given the native copy of the operand stack.
pub(super) fn with_operands(classes: &Classes) -> Effects {
    Effects { writes: PYTHON_CODE.writes | classes.operands, ..PYTHON_CODE }
}

fn indirect(name: &'static str, parameters: &[Type], result: Type) -> Declaration {
    Declaration::new(name, Signature::new(parameters, &[result]), Target::IndirectNative)
}

const LOOKS: Effects = Effects { reads: AliasSet::ALL, ..Effects::PURE };

macro_rules! table {
    (|$classes:ident| $($(#[$doc:meta])* $name:ident = $declaration:expr, $effects:expr;)*) => {
        pub(crate) struct Helpers {
            $($(#[$doc])* pub(crate) $name: Callee,)*
        }

        impl Helpers {
            pub(super) fn declare(schema: &mut Schema, $classes: &Classes) -> Result<Self, Error> {
                Ok(Self { $($name: schema.declare($declaration.with_effects($effects))?,)* })
            }
        }
    };
}

table! { |heap|
    /// Any [operation](crate::operations::Operation), by its address.
    operation = indirect("operation", &[I64; 3], Counted).publishing_frames(), with_operands(heap);
    /// One that runs no Python code and changes no object.
    quiet_operation = indirect("quiet_operation", &[I64; 3], Counted), writing(heap.operands);
    /// Functions of the C library's on floats, by their address.
    unary_math = indirect("unary_math", &[F64], F64), Effects::PURE;
    binary_math = indirect("binary_math", &[F64; 2], F64), Effects::PURE;

    fallback = helper!(frames::fallback(_, _)), PYTHON_CODE;
    take = helper!(frames::take(_)), writing(AliasSet::NONE);
    tag_slots = helper!(frames::tag_slots(_, _)), writing(heap.frames);
    push_area = helper!(frames::push_area(_, _)), writing(heap.thread);
    pop_area = helper!(frames::pop_area(_, _)), writing(heap.thread);
    prepare_call = helper!(frames::prepare_call(_, _, _)), writing(heap.frames);
    resumption = helper!(frames::resumption(_)), writing(AliasSet::NONE);
    make_generator = helper!(frames::make_generator(_, _, _)), PYTHON_CODE;
    leave = helper!(frames::leave(_, _, _, _)).stealing(&[3]), PYTHON_CODE;
    hand_back = helper!(frames::hand_back(_, _, _, _)), writing(heap.thread | heap.frames);
    unwind = helper!(frames::unwind(_, _, _, _, _)), with_operands(heap);
    catch = helper!(frames::catch(_, _, _, _)).publishing_frames(), with_operands(heap);

    finalize = helper!(frames::finalize(_)).publishing_frames(), PYTHON_CODE;
    free = helper!(freeing::free(_)), writing(AliasSet::NONE);
    try_free = helper!(freeing::try_free(_)), writing(AliasSet::NONE);

    wide_value = helper!(frames::wide_value(_)), Effects::PURE;
    make_float = helper!(allocation::make_float(_)), Effects::ALLOCATES;
    make_int = helper!(allocation::make_int(_)), Effects::ALLOCATES;
    make_object = helper!(objects::make_object(_)), Effects::ALLOCATES;
    make_tuple = helper!(allocation::make_tuple(_, _)), Effects::ALLOCATES;
    make_cell = helper!(allocation::make_cell(_)).stealing(&[0]), Effects::ALLOCATES;
    make_instance = helper!(allocation::make_instance(_)), Effects::ALLOCATES;
    make_named_tuple = helper!(allocation::make_named_tuple(_, _)), writing(AliasSet::NONE);
    make_function = helper!(allocation::make_function(_, _)), writing(AliasSet::NONE);
    call_generator_function = helper!(generators::call_function(_, _, _, _)), writing(AliasSet::NONE);
    collect_arguments = helper!(allocation::collect_arguments(_)), writing(AliasSet::NONE);
    collect_keywords = helper!(allocation::collect_keywords(_)), writing(AliasSet::NONE);
    track_again = helper!(allocation::track_again(_)), writing(heap.iterators);

    grow = helper!(sequences::grow(_)), writing(heap.lengths | heap.buffers);
    pop_and_shrink = helper!(sequences::pop_and_shrink(_)), writing(heap.lengths | heap.buffers | heap.items);
    slice = helper!(sequences::slice(_, _, _, _)), writing(AliasSet::NONE);
    has_item = helper!(sequences::has_item::<quiet::Counted>(_, _)), LOOKS;
    has_int_item = helper!(sequences::has_item::<i64>(_, _)), LOOKS;
    has_substring = helper!(sequences::has_substring(_, _)), reading(heap.fixed);

    add_int = helper!(sinks::add::<i64>(_, _)), writing(AliasSet::NONE);
    add_float = helper!(sinks::add::<f64>(_, _)), writing(AliasSet::NONE);
    is_no_better_int = helper!(sinks::is_no_better::<i64>(_, _)), writing(AliasSet::NONE);
    is_no_better_float = helper!(sinks::is_no_better::<f64>(_, _)), writing(AliasSet::NONE);
    keep_if_better = helper!(sinks::keep_if_better(_, _)), writing(AliasSet::NONE);
    is_passed_over = helper!(sinks::is_passed_over(_, _)), LOOKS;
    drain_into_set = helper!(sinks::add_member(_, _)), writing(heap.tables);

    decimal = helper!(texts::decimal(_)), writing(AliasSet::NONE);
    representation = helper!(texts::representation(_)), writing(AliasSet::NONE);

    get_item = helper!(dicts::get_item::<quiet::Counted>(_, _, _)).lending_from(heap.entries), LOOKS;
    get_int_item = helper!(dicts::get_item::<i64>(_, _, _)).lending_from(heap.entries), LOOKS;
    set_item = helper!(dicts::set_item(_, _, _)), writing(heap.entries | heap.tables);
    has_key = helper!(dicts::has_key::<quiet::Counted>(_, _)), LOOKS;
    has_int_key = helper!(dicts::has_key::<i64>(_, _)), LOOKS;
    add_member = helper!(sets::add_member(_, _)), writing(heap.tables);
    has_member = helper!(sets::has_member::<quiet::Counted>(_, _)), LOOKS;
    has_int_member = helper!(sets::has_member::<i64>(_, _)), LOOKS;

    make_iterator = helper!(iterators::make_iterator(_)), writing(AliasSet::NONE);
    next_entry = helper!(iterators::next_entry(_)), writing(heap.iterators | heap.results);
    next_member = helper!(iterators::next_member(_)), writing(heap.iterators);

    are_equal_strings = helper!(keys::are_equal_strings(_, _)), reading(heap.fixed);
    equals = helper!(keys::equals(_, _)), reading(heap.definitions | heap.fixed);
    truth = helper!(keys::truth(_)), LOOKS;
    is_instance = helper!(classes::is_instance(_, _)), reading(heap.definitions | heap.fixed);

    get_attribute = helper!(attributes::get_attribute(_, _, _))
        .lending_from(heap.attributes | heap.entries | heap.definitions), LOOKS;
    get_method = helper!(attributes::get_method(_, _)).lending_from(heap.definitions), LOOKS;
    has_attribute = helper!(attributes::has_attribute(_, _)), LOOKS;
    set_attribute = helper!(attributes::set_attribute(_, _, _)),
        writing(heap.attributes | heap.order | heap.entries | heap.tables);
}
