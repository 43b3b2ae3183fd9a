//! Ripcord's callbacks: the bodies that it inlines, and the code for the type tests, boxes and
//! allocations that optimization has left.

use core::mem::offset_of;

use ripcord_core::ir::{
    Builder, Callee, CalleeInfo, Condition, InlineRequest, ObjectKind, Opcode, Profile, Reason,
    Site, Type, TypeSet, Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::Context;
use super::schema::{Declared, FALSY, NUMBER, OBJECT};
use super::translate::{HIDDEN_SLOTS, Role, translate};
use super::unit::{Confidence, UnitId};
use crate::bytecode::FunctionId;
use crate::heap::{SIZE_OFFSET, WORD_BYTES};
use crate::value::{NOT_OBJECT_BITS, NUMBER_OFFSET, Value as Word};

/// The bits that only numbers have. Adding them takes the offset off, so one constant does for all.
const NUMBER_BITS: u64 = NUMBER_OFFSET.wrapping_neg();
const HEAP_TOP: i32 = offset_of!(Context<'_>, heap.top) as i32;
const HEAP_LIMIT: i32 = offset_of!(Context<'_>, heap.limit) as i32;
/// A function with more instructions would not fit, and is not worth translating to find that out.
const LONGEST_INLINED: usize = 400;

/// Lox, while one unit is being compiled.
pub(super) struct Lox<'a, 'p> {
    pub(super) vm: &'a Context<'p>,
    /// That unit's. It covers all that is inlined, since a wrong guess there discards the unit too.
    pub(super) confidence: Confidence,
}

impl Language for Lox<'_, '_> {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        let function = function_of(callee)?;
        let parameters = self.vm.program.functions[function].parameters().len();
        let is_settled =
            self.confidence == Confidence::Full && self.vm.tier.has_settled(UnitId(function.0));
        Some(CalleeInfo {
            profile: if is_settled { Profile::Complete } else { Profile::Partial },
            ..CalleeInfo::new(HIDDEN_SLOTS + parameters)
        })
    }

    fn build(&mut self, mut b: Builder<'_>, request: InlineRequest<'_>) {
        let declared = &self.vm.tier.declared;
        let function = function_of(request.callee).expect("it has been described");
        if self.vm.program.functions[function].code.len() > LONGEST_INLINED {
            b.refuse_inlining(declared.too_long);
            return b.crash();
        }
        translate(b, self, UnitId(function.0), Role::Inlined);
    }

    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let declared = &self.vm.tier.declared;
        Some(match operation {
            LanguageOperation::TypeTest(value, types) => type_test(b, value, types)?,
            LanguageOperation::Box(raw, rule) if rule == declared.number => {
                let bits = combine(b, Opcode::Sub, raw, NUMBER_BITS);
                b.bitcast(Type::Traced, bits)
            }
            LanguageOperation::Unbox(boxed, rule) if rule == declared.number => {
                let bits = combine(b, Opcode::Add, boxed, NUMBER_BITS);
                b.bitcast(Type::F64, bits)
            }
            LanguageOperation::Box(truth, _) => {
                let bit = b.zero_extend(Type::I64, truth);
                let bits = b.binary_immediate(Opcode::Or, bit, Word::FALSE.0);
                b.bitcast(Type::Traced, bits)
            }
            LanguageOperation::Unbox(boxed, _) => {
                b.compare_immediate(Condition::Equal, boxed, Word::TRUE.0)
            }
            LanguageOperation::Allocate(kind) => allocate(b, declared, kind),
            _ => return None,
        })
    }
}

/// `None` for a helper or an indirect call.
fn function_of(callee: Callee) -> Option<FunctionId> {
    callee.key().map(FunctionId)
}

fn combine(b: &mut Builder<'_>, opcode: Opcode, value: Value, constant: u64) -> Value {
    let bits = b.bitcast(Type::I64, value);
    b.binary_immediate(opcode, bits, constant)
}

fn type_test(b: &mut Builder<'_>, value: Value, types: TypeSet) -> Option<Value> {
    let (opcode, mask, condition, expected) = match types {
        NUMBER => (Opcode::And, NUMBER_BITS, Condition::NotEqual, 0),
        OBJECT => (Opcode::And, NOT_OBJECT_BITS, Condition::Equal, 0),
        FALSY => (Opcode::Or, Word::NIL.0 ^ Word::FALSE.0, Condition::Equal, Word::FALSE.0),
        _ => return None,
    };
    let masked = combine(b, opcode, value, mask);
    Some(b.compare_immediate(condition, masked, expected))
}

/// Bumps the heap pointer, or calls the collector.
fn allocate(b: &mut Builder<'_>, declared: &Declared, kind: ObjectKind) -> Value {
    let (words, context) = (b.schema()[kind].fields.len(), b.context());
    let (room, full, join) = (b.block(), b.cold_block(), b.block_with(&[Type::Traced]));
    let top = b.load(Type::I64, declared.allocator, context, HEAP_TOP);
    let end = b.binary_immediate(Opcode::Add, top, (words * WORD_BYTES) as u64);
    let limit = b.load(Type::I64, declared.allocator, context, HEAP_LIMIT);
    let fits = b.compare(Condition::BelowOrEqual, end, limit);
    b.branch(fits, room, full);

    b.switch_to(room);
    b.store(declared.allocator, context, HEAP_TOP, end);
    let (object, size) = (b.bitcast(Type::Traced, top), b.i32(words as i32));
    b.store(declared.allocator, object, SIZE_OFFSET, size);
    b.jump(join, &[object]);

    b.switch_to(full);
    let size = b.i64(words as i64);
    let object = b.call(declared.allocate, &[context, size]);
    let succeeded = b.compare_immediate(Condition::NotEqual, object, super::helpers::FAILED);
    b.guard(succeeded, Site::stateless(Reason::CalleeFailed));
    b.jump(join, &[object]);

    b.switch_to(join);
    b.parameters(join)[0]
}
