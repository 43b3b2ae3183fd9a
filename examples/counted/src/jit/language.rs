//! The machine's side of compilation: the expansions of its operations, and bodies to inline.

use std::mem::offset_of;

use ripcord_core::ir::Type::{Bool, Counted, F64, I32, I64};
use ripcord_core::ir::{
    Block, Builder, Callee, CalleeInfo, Condition, InlineRequest, Opcode, Reason, Site, TypeSet,
    Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::Unit;
use super::schema::Vocabulary;
use super::translate::translate;
use crate::heap::Heap;
use crate::machine::{Machine, World};
use crate::program::Program;
use crate::report::{Features, Settings};
use crate::value::{INT_SHIFT, INT_TAG, offset, types};

/// The reasons of the exits that end the program.
pub(super) const DYING: Reason = Reason::Custom(0);
pub(super) const TOO_DEEP: Reason = Reason::Custom(1);

/// All that a compile reads, and what it counts.
pub(super) struct Session<'a> {
    pub(super) program: &'a Program,
    pub(super) world: &'a World,
    pub(super) names: &'a Vocabulary,
    pub(super) settings: &'a Settings,
    pub(super) features: &'a mut Features,
    /// Of the unit. It covers all that is inlined, since a wrong guess there discards the unit too.
    pub(super) may_guess: bool,
    /// How many releases have been expanded in the whole run.
    pub(super) releases: &'a mut u32,
}

impl Language for Session<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let fixed = self.names.classes.fixed;
        Some(match operation {
            LanguageOperation::TypeTest(value, types) => self.test_type(b, value, types),
            LanguageOperation::Box(raw, rule) if rule == self.names.int => {
                let wide = b.zero_extend(I64, raw);
                let shifted = b.binary_immediate(Opcode::Shl, wide, INT_SHIFT);
                let tagged = b.binary_immediate(Opcode::Or, shifted, INT_TAG);
                b.bitcast(Counted, tagged)
            }
            LanguageOperation::Unbox(boxed, rule) if rule == self.names.int => {
                let word = b.bitcast(I64, boxed);
                let shifted = b.binary_immediate(Opcode::Shr, word, INT_SHIFT);
                b.truncate(I32, shifted)
            }
            LanguageOperation::Box(raw, _) => {
                let real = self.allocate(b, types::REAL, 1);
                b.store(fixed, real, offset::field(0), raw);
                real
            }
            LanguageOperation::Unbox(boxed, _) => b.load(F64, fixed, boxed, offset::field(0)),
            LanguageOperation::Allocate(kind) => {
                let layout = &b.schema()[kind];
                self.allocate(b, layout.types, layout.fields.len() - 1)
            }
            LanguageOperation::Retain(value, types) => self.count(b, value, types, Opcode::Add),
            LanguageOperation::Release(value, types) => {
                *self.releases += 1;
                let is_omitted = self
                    .settings
                    .omitted_release
                    .is_some_and(|number| number.get() == *self.releases);
                if is_omitted { value } else { self.count(b, value, types, Opcode::Sub) }
            }
            _ => return None,
        })
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.function_of(callee)
            .map(|index| CalleeInfo::new(self.program.functions[index].parameters))
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        let function = self.function_of(request.callee).expect("it was described");
        translate(self, builder, Unit { function, loop_start: None }, &[]);
    }
}

fn is_int(b: &mut Builder<'_>, value: Value) -> Value {
    let word = b.bitcast(I64, value);
    let tag = b.binary_immediate(Opcode::And, word, INT_TAG);
    b.compare_immediate(Condition::NotEqual, tag, 0)
}

/// Jumps, with the arguments that `brought` gives for the type, if a value of these types is no object.
fn skip_immediates(
    b: &mut Builder<'_>,
    value: Value,
    types: TypeSet,
    target: Block,
    brought: impl Fn(&mut Builder<'_>, TypeSet) -> Vec<Value>,
) {
    if types.contains(types::INT) {
        let (condition, arguments) = (is_int(b, value), brought(b, types::INT));
        b.jump_if(condition, target, &arguments);
    }
    if types.contains(types::NULL) {
        let (condition, arguments) =
            (b.compare_immediate(Condition::Equal, value, 0), brought(b, types::NULL));
        b.jump_if(condition, target, &arguments);
    }
}

impl Session<'_> {
    fn function_of(&self, callee: Callee) -> Option<usize> {
        self.names.callees.iter().position(|&known| known == Some(callee))
    }

    fn test_type(&self, b: &mut Builder<'_>, value: Value, wanted: TypeSet) -> Value {
        match wanted {
            types::INT => return is_int(b, value),
            types::SOME => return b.compare_immediate(Condition::NotEqual, value, 0),
            _ => {}
        }
        let done = b.block_with(&[Bool]);
        skip_immediates(b, value, TypeSet::ANY, done, |b, ty| vec![b.bool(wanted.contains(ty))]);
        let ty = b.load(I32, self.names.classes.fixed, value, offset::TYPE);
        let common = b.binary_immediate(Opcode::And, ty, wanted.0.into());
        let is_wanted = b.compare_immediate(Condition::NotEqual, common, 0);
        b.jump(done, &[is_wanted]);
        b.switch_to(done);
        b.parameters(done)[0]
    }

    fn allocate(&self, b: &mut Builder<'_>, ty: TypeSet, fields: usize) -> Value {
        let arguments = [b.context(), b.i32(ty.0 as i32), b.i32(fields as i32)];
        let object = b.call(self.names.helpers.allocate, &arguments);
        let exists = b.compare_immediate(Condition::NotEqual, object, 0);
        b.guard(exists, Site::stateless(DYING));
        object
    }

    /// Adds or subtracts one. It tests only for what the types allow.
    fn count(&self, b: &mut Builder<'_>, value: Value, types: TypeSet, change: Opcode) -> Value {
        let (done, classes) = (b.block(), &self.names.classes);
        skip_immediates(b, value, types, done, |_, _| Vec::new());
        let count = b.load(I64, classes.counts, value, offset::COUNT);
        if types.intersects(types::IMMORTAL) {
            let is_immortal = b.compare_immediate(Condition::Less, count, 0);
            b.jump_if(is_immortal, done, &[]);
        }
        let (count, context) = (b.binary_immediate(change, count, 1), b.context());
        b.store(classes.counts, value, offset::COUNT, count);
        if self.settings.tallies {
            let place = (offset_of!(Machine<'_>, heap) + offset_of!(Heap, count_operations)) as i32;
            let tally = b.load(I64, classes.tally, context, place);
            let tally = b.binary_immediate(Opcode::Add, tally, 1);
            b.store(classes.tally, context, place, tally);
        }
        if change == Opcode::Sub {
            let (last, is_last) = (b.cold_block(), b.compare_immediate(Condition::Equal, count, 0));
            b.branch(is_last, last, done);
            b.switch_to(last);
            b.call(self.names.helpers.free, &[context, value]);
        }
        b.jump(done, &[]);
        b.switch_to(done);
        value
    }
}
