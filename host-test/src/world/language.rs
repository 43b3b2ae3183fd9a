//! The test language. A reference is null, a tagged `i32`, an `f64` on the heap, or a record.

use ripcord_core::ir::{
    AliasClass, Builder, Callee, Condition, Memory, Opcode, Schema, Type, TypeSet, Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::{Helper, layout};

/// The test language's types.
pub mod types {
    use ripcord_core::ir::TypeSet;

    /// The null reference.
    pub const NULL: TypeSet = TypeSet(1);
    /// A tagged `i32`: what a box rule from `i32` makes.
    pub const SMALL: TypeSet = TypeSet(2);
    /// An `f64` on the heap: what a box rule from `f64` makes.
    pub const NUMBER: TypeSet = TypeSet(4);
    /// One of the world's records.
    pub const RECORD: TypeSet = TypeSet(8);
}

/// Expands the test language's operations. Boxing an `f64` needs an `allocate` helper and a scratch
/// alias class in the schema.
pub struct TestLanguage;

impl Language for TestLanguage {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let schema = b.schema();
        match operation {
            LanguageOperation::TypeTest(value, types) => Some(test_type(b, value, types)),
            LanguageOperation::Box(raw, rule) => match schema[rule].raw {
                Type::I32 => Some(tag(b, raw)),
                Type::F64 => Some(allocate(b, raw, scratch_class(schema)?, allocator(schema)?)),
                _ => None,
            },
            LanguageOperation::Unbox(boxed, rule) => match schema[rule].raw {
                Type::I32 => Some(untag(b, boxed)),
                Type::F64 => Some(b.load(Type::F64, AliasClass::ANY, boxed, layout::PAYLOAD)),
                _ => None,
            },
            _ => None,
        }
    }
}

fn scratch_class(schema: &Schema) -> Option<AliasClass> {
    schema.alias_classes().find(|class| class.1 == Memory::Scratch).map(|class| class.0)
}

fn allocator(schema: &Schema) -> Option<Callee> {
    schema.callees().find(|callee| Helper::of(callee.1) == Ok(Helper::Allocate)).map(|it| it.0)
}

fn tag(b: &mut Builder<'_>, raw: Value) -> Value {
    let wide = b.zero_extend(Type::I64, raw);
    let shifted = b.binary_immediate(Opcode::Shl, wide, layout::SMALL_SHIFT.into());
    let tagged = b.binary_immediate(Opcode::Or, shifted, layout::SMALL_TAG);
    b.bitcast(Type::Traced, tagged)
}

fn untag(b: &mut Builder<'_>, boxed: Value) -> Value {
    let word = b.bitcast(Type::I64, boxed);
    let shifted = b.binary_immediate(Opcode::Shr, word, layout::SMALL_SHIFT.into());
    b.truncate(Type::I32, shifted)
}

fn test_type(b: &mut Builder<'_>, value: Value, wanted: TypeSet) -> Value {
    let (untagged, object, done) = (b.block(), b.block(), b.block_with(&[Type::Bool]));
    let [if_small, if_null] = [types::SMALL, types::NULL].map(|it| b.bool(wanted.contains(it)));
    let word = b.bitcast(Type::I64, value);
    let tag = b.binary_immediate(Opcode::And, word, layout::SMALL_TAG);
    let is_small = b.compare_immediate(Condition::NotEqual, tag, 0);
    b.branch_with(is_small, (done, &[if_small]), (untagged, &[]));

    b.switch_to(untagged);
    let is_null = b.compare_immediate(Condition::Equal, value, 0);
    b.branch_with(is_null, (done, &[if_null]), (object, &[]));

    b.switch_to(object);
    let header = b.load(Type::I32, AliasClass::ANY, value, layout::HEADER);
    let common = b.binary_immediate(Opcode::And, header, wanted.0.into());
    let is_wanted = b.compare_immediate(Condition::NotEqual, common, 0);
    b.jump(done, &[is_wanted]);

    b.switch_to(done);
    b.parameters(done)[0]
}

/// Bump allocation with a cold call, and the number carried to the join in a variable.
fn allocate(b: &mut Builder<'_>, raw: Value, scratch: AliasClass, allocator: Callee) -> Value {
    let (fast, slow, done) = (b.block(), b.cold_block(), b.block());
    let (context, number) = (b.context(), b.variable(Type::Traced));
    let next = b.load(Type::I64, scratch, context, layout::HEAP_NEXT);
    let end = b.binary_immediate(Opcode::Add, next, layout::NUMBER_BYTES);
    let limit = b.load(Type::I64, scratch, context, layout::HEAP_LIMIT);
    let fits = b.compare(Condition::BelowOrEqual, end, limit);
    b.branch(fits, fast, slow);

    b.switch_to(fast);
    b.store(scratch, context, layout::HEAP_NEXT, end);
    let header = b.i64(types::NUMBER.0.into());
    b.store(scratch, next, layout::HEADER, header);
    let bumped = b.bitcast(Type::Traced, next);
    b.set(number, bumped);
    b.jump(done, &[]);

    b.switch_to(slow);
    let allocated = b.call(allocator, &[]);
    b.set(number, allocated);
    b.jump(done, &[]);

    b.switch_to(done);
    let number = b.get(number);
    b.store(scratch, number, layout::PAYLOAD, raw);
    number
}
