//! The runtime that the shapes are written for. Their code is never run.

use ripcord_core::ir::Type::{Counted, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Assumption, Binding, Block, Builder, Callee, CalleeInfo, Declaration, Effects,
    Field, HeapContract, InlineRequest, Memory, ObjectLayout, Schema, Signature, Target, TypeSet,
    Value,
};
use ripcord_core::{Language, LanguageOperation};

/// The callees, in the order of their declarations.
#[derive(Clone, Copy)]
pub(super) enum Helper {
    Combine,
    Square,
    Make,
    Look,
    Gather,
    Allocate,
}

impl Helper {
    pub(super) fn callee(self, b: &Builder<'_>) -> Callee {
        b.schema().callees().nth(self as usize).expect("the schema declares each").0
    }
}

pub(super) fn call(b: &mut Builder<'_>, helper: Helper, arguments: &[Value]) -> Value {
    b.call(helper.callee(b), arguments)
}

pub(super) fn schema() -> Schema {
    let mut schema = Schema::new();
    let gather = Signature { rest: Some(Traced), ..Signature::new(&[], &[I64]) };
    let helpers = [
        ("combine", Signature::new(&[I64; 2], &[I64]), Effects::UNKNOWN),
        ("square", Signature::new(&[I64], &[I64]), Effects::UNKNOWN),
        ("make", Signature::new(&[], &[Counted]), Effects::UNKNOWN),
        ("look", Signature::new(&[Counted], &[]), Effects::UNKNOWN),
        ("gather", gather, Effects::UNKNOWN),
        ("allocate", Signature::new(&[], &[Traced]), Effects::ALLOCATES),
    ];
    for (address, (name, signature, effects)) in (1..).zip(helpers) {
        let helper = Declaration::new(name, signature, Target::Native(address));
        schema.declare(helper.with_effects(effects)).expect("it is well formed");
    }
    let class = schema.alias_class("fields", Memory::Heap).expect("it is the first");
    let fields = [(8, I64), (16, Traced)].map(|(offset, ty)| Field { class, offset, ty }).into();
    let pair = ObjectLayout { name: "pair".into(), ty: Traced, types: TypeSet(2), fields };
    schema.object_kind(pair).expect("it is well formed");
    let fields = (1..=60).map(|word| Field { class, offset: 8 * word, ty: I64 }).collect();
    let wide = ObjectLayout { name: "wide".into(), ty: Traced, types: TypeSet(4), fields };
    schema.object_kind(wide).expect("it is well formed");
    let heap = HeapContract { late_allocation: true, ..HeapContract::default() };
    schema.set_heap(heap).expect("it is well formed");
    schema
}

/// Expands what the shapes use, and offers one small function for inlining.
pub struct ShapeLanguage;

impl Language for ShapeLanguage {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let (object, change) = match operation {
            LanguageOperation::Allocate(_) => return Some(call(b, Helper::Allocate, &[])),
            LanguageOperation::Retain(object, _) => (object, 1),
            LanguageOperation::Release(object, _) => (object, -1),
            _ => return None,
        };
        let (count, change) = (b.load(I64, AliasClass::ANY, object, 0), b.i64(change));
        let count = b.add(count, change);
        b.store(AliasClass::ANY, object, 0, count);
        Some(object)
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        let info = CalleeInfo { binding: Binding::Assumed(Assumption(0)), ..CalleeInfo::new(1) };
        (callee.index() == Helper::Square as usize).then_some(info)
    }

    fn build(&mut self, mut b: Builder<'_>, _: InlineRequest<'_>) {
        let number = b.parameters(Block::ENTRY)[0];
        let square = b.mul(number, number);
        b.ret(&[square]);
    }
}
