//! Expands the language's operations. Most become calls, so that the heap can check each reference that they get.

use ripcord_core::ir::{
    Builder, Callee, CalleeInfo, Condition, Effects, InlineRequest, Opcode, Type, TypeSet, Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::layout::{FLOAT_BIAS, PAYLOAD, SMALL_SHIFT};
use crate::program::Program;

pub(super) struct HeapLanguage<'a>(pub(super) &'a Program);

fn call(b: &mut Builder<'_>, helper: &str, arguments: &[Value]) -> Option<Value> {
    let (callee, _) = b.schema().callees().find(|(_, declaration)| declaration.name == helper)?;
    Some(b.call(callee, arguments))
}

fn count(b: &mut Builder<'_>, helper: &str, value: Value, types: TypeSet) -> Option<Value> {
    let types = b.i64(types.0.into());
    call(b, helper, &[value, types])
}

impl Language for HeapLanguage<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        use LanguageOperation::*;
        let schema = b.schema();
        let (payloads, ..) = schema.alias_classes().find(|class| class.2 == "payloads")?;
        match operation {
            TypeTest(value, types) => {
                let ty = call(b, "type_of", &[value])?;
                let common = b.binary_immediate(Opcode::And, ty, types.0.into());
                Some(b.compare_immediate(Condition::NotEqual, common, 0))
            }
            Box(raw, rule) if schema[rule].effects != Effects::PURE => {
                let number = call(b, "new_number", &[])?;
                b.store(payloads, number, PAYLOAD as i32, raw);
                Some(number)
            }
            Unbox(boxed, rule) if schema[rule].effects != Effects::PURE => {
                Some(b.load(Type::F64, payloads, boxed, PAYLOAD as i32))
            }
            Box(raw, rule) => {
                let word = if schema[rule].raw == Type::F64 {
                    let bits = b.bitcast(Type::I64, raw);
                    b.binary_immediate(Opcode::Add, bits, FLOAT_BIAS)
                } else {
                    let wide = b.sign_extend(Type::I64, raw);
                    let shifted = b.binary_immediate(Opcode::Shl, wide, SMALL_SHIFT);
                    b.binary_immediate(Opcode::Or, shifted, 1)
                };
                Some(b.bitcast(schema[rule].boxed, word))
            }
            Unbox(boxed, rule) => {
                let word = b.bitcast(Type::I64, boxed);
                Some(if schema[rule].raw == Type::F64 {
                    let bits = b.binary_immediate(Opcode::Sub, word, FLOAT_BIAS);
                    b.bitcast(Type::F64, bits)
                } else {
                    let shifted = b.binary_immediate(Opcode::Shr, word, SMALL_SHIFT);
                    b.truncate(Type::I16, shifted)
                })
            }
            Allocate(kind) => {
                let number = b.i64(kind.index() as i64);
                call(b, "new_object", &[number])
            }
            Retain(value, types) => count(b, "add_reference", value, types),
            Release(value, types) => count(b, "remove_reference", value, types),
            Drop(value, types) if schema.heap().finalizers == Effects::UNKNOWN => {
                count(b, "finalize", value, types)
            }
            Drop(value, types) => count(b, "finalize_quietly", value, types),
            TryDrop(value, types, site) => {
                let is_done = count(b, "try_finalize", value, types)?;
                b.guard(is_done, site);
                Some(value)
            }
            InsertionBarrier(store) => {
                call(b, "slot_gains", &[store.object, store.value, store.slot])
            }
            DeletionBarrier(store) => {
                call(b, "slot_loses", &[store.object, store.value, store.slot])
            }
            _ => None,
        }
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.0.describe(callee)
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        self.0.build(builder, request);
    }
}
