//! The test language. A reference is null, a tagged `i32` or boolean, an `f64` on the heap, a record, or
//! an object of one of the schema's kinds.

use ripcord_core::ir::{
    AliasClass, Builder, Callee, Condition, Memory, Opcode, Schema, Type, TypeSet, Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::{Helper, layout, objects};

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
    /// What a box rule from `bool` makes of false.
    pub const FALSE: TypeSet = TypeSet(64);
    /// What it makes of true.
    pub const TRUE: TypeSet = TypeSet(128);
    /// All of the above. The other types are for the schema's kinds of object.
    pub const BUILT_IN: TypeSet =
        TypeSet(NULL.0 | SMALL.0 | NUMBER.0 | RECORD.0 | FALSE.0 | TRUE.0);
}

/// Expands the test language's operations, and inlines nothing. Making an object or boxing an `f64`
/// needs an `allocate` helper and a scratch alias class in the schema.
pub struct TestLanguage;

impl Language for TestLanguage {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let schema = b.schema();
        match operation {
            LanguageOperation::TypeTest(value, types) => Some(test_type(b, value, types)),
            LanguageOperation::Box(raw, rule) => match schema[rule].raw {
                Type::I32 => Some(tag(b, raw, layout::SMALL_TAG, schema[rule].boxed)),
                Type::Bool => Some(tag(b, raw, layout::TRUTH_TAG, schema[rule].boxed)),
                Type::F64 if schema[rule].boxed == Type::Counted => mock_counted(b),
                Type::F64 => {
                    let number = allocate(b, types::NUMBER.0.into(), layout::NUMBER_BYTES)?;
                    b.store(scratch_class(schema)?, number, layout::PAYLOAD, raw);
                    Some(number)
                }
                _ => None,
            },
            LanguageOperation::Unbox(boxed, rule) => match schema[rule].raw {
                Type::I32 => Some(untag(b, boxed)),
                Type::Bool => {
                    Some(b.compare_immediate(Condition::Equal, boxed, layout::truth(true)))
                }
                Type::F64 => Some(b.load(Type::F64, AliasClass::ANY, boxed, layout::PAYLOAD)),
                _ => None,
            },
            LanguageOperation::Allocate(kind) if schema[kind].ty == Type::Counted => {
                mock_counted(b)
            }
            LanguageOperation::Allocate(kind) => {
                allocate(b, objects::header(kind, &schema[kind]), objects::bytes(&schema[kind]))
            }
            // Its counted references are only words.
            LanguageOperation::Retain(value, _)
            | LanguageOperation::Release(value, _)
            | LanguageOperation::Drop(value, _)
            | LanguageOperation::TryDrop(value, ..) => Some(value),
            // Its collector copies everything.
            LanguageOperation::InsertionBarrier(store)
            | LanguageOperation::DeletionBarrier(store) => Some(store.value),
            // Its helpers walk the stack instead.
            LanguageOperation::PublishFrames(_) | LanguageOperation::WithdrawFrames(..) => {
                Some(b.context())
            }
            _ => None,
        }
    }
}

/// A function that makes a counted object can be looked at, but not run.
fn mock_counted(b: &mut Builder<'_>) -> Option<Value> {
    let (context, class) = (b.context(), scratch_class(b.schema())?);
    Some(b.load(Type::Counted, class, context, layout::HEAP_NEXT))
}

fn scratch_class(schema: &Schema) -> Option<AliasClass> {
    schema.alias_classes().find(|class| class.1 == Memory::Scratch).map(|class| class.0)
}

fn allocator(schema: &Schema) -> Option<Callee> {
    schema
        .callees()
        .find(|callee| Helper::of(callee.1) == Ok(Helper::Allocate))
        .map(|declared| declared.0)
}

fn tag(b: &mut Builder<'_>, raw: Value, tag: u64, boxed: Type) -> Value {
    let wide = b.zero_extend(Type::I64, raw);
    let shifted = b.binary_immediate(Opcode::Shl, wide, layout::SMALL_SHIFT.into());
    let tagged = b.binary_immediate(Opcode::Or, shifted, tag);
    b.bitcast(boxed, tagged)
}

fn untag(b: &mut Builder<'_>, boxed: Value) -> Value {
    let word = b.bitcast(Type::I64, boxed);
    let shifted = b.binary_immediate(Opcode::Shr, word, layout::SMALL_SHIFT.into());
    b.truncate(Type::I32, shifted)
}

fn test_type(b: &mut Builder<'_>, value: Value, wanted: TypeSet) -> Value {
    let (untagged, object, done) = (b.block(), b.block(), b.block_with(&[Type::Bool]));
    let [mut if_small, if_null] =
        [types::SMALL, types::NULL].map(|types| b.bool(wanted.contains(types)));
    if b.schema().box_rules().any(|(_, rule)| rule.raw == Type::Bool) {
        for (truth, ty) in [(false, types::FALSE), (true, types::TRUE)] {
            let is_it = b.compare_immediate(Condition::Equal, value, layout::truth(truth));
            let answer = b.bool(wanted.contains(ty));
            if_small = b.select(is_it, answer, if_small);
        }
    }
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

/// Bump allocation with a cold call, and the object carried to the join in a variable.
fn allocate(b: &mut Builder<'_>, header: u64, bytes: u64) -> Option<Value> {
    let (scratch, allocator) = (scratch_class(b.schema())?, allocator(b.schema())?);
    let (fast, slow, done) = (b.block(), b.cold_block(), b.block());
    let (context, object) = (b.context(), b.variable(Type::Traced));
    let next = b.load(Type::I64, scratch, context, layout::HEAP_NEXT);
    let end = b.binary_immediate(Opcode::Add, next, bytes);
    let limit = b.load(Type::I64, scratch, context, layout::HEAP_LIMIT);
    let fits = b.compare(Condition::BelowOrEqual, end, limit);
    b.branch(fits, fast, slow);

    b.switch_to(fast);
    b.store(scratch, context, layout::HEAP_NEXT, end);
    let word = b.constant(Type::I64, header);
    b.store(scratch, next, layout::HEADER, word);
    let bumped = b.bitcast(Type::Traced, next);
    b.set(object, bumped);
    b.jump(done, &[]);

    b.switch_to(slow);
    if header != types::NUMBER.0.into() {
        b.store(scratch, context, layout::HEAP_REQUEST, word);
    }
    let allocated = b.call(allocator, &[]);
    b.set(object, allocated);
    b.jump(done, &[]);

    b.switch_to(done);
    Some(b.get(object))
}
