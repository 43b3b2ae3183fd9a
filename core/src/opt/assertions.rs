//! States the embedder's promises as `expect` instructions, for the checking mode.
//!
//! ```text
//! x = load.i64 [o + 8] in fields   =>   x = load.i64 [o + 8] in fields
//!                                       expect aliasing o, x
//! ```
//!
//! No pass removes an `expect` or learns from one, but each replaces its operands. So when a pass puts another value
//! in place of `x`, for whatever reason, the `expect` comes to test that reason. No pass needs to know of the mode.

use super::simplify::is_computation;
use super::{Outcome, Pass, PassContext};
use crate::analysis::Cfg;
use crate::ir::{
    AliasClass, Builder, Encoding, Error, Function, Instruction, Memory, Opcode, Promise, Schema,
    Type, TypeSet, Value,
};
use crate::table::Span;

/// Which IR gets its promises stated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// What the embedder wrote, in SSA form.
    Written,
    /// What the language's operations have become. Only their accesses are still to be optimized.
    Expanded,
}

/// Does nothing unless the function checks promises.
#[inline]
pub(super) fn state_promises(
    function: &mut Function,
    schema: &Schema,
    cfg: &Cfg,
    subject: Subject,
) -> Outcome {
    if function.checks_promises {
        ExpectInsertion { b: Builder::resume(function, schema), subject }.run(cfg);
    }
    Outcome::changed_if(function.checks_promises)
}

#[derive(Default)]
pub(crate) struct AssertWritten;

impl Pass for AssertWritten {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.checks_promises
    }
    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        Ok(state_promises(function, schema, &context.cfg, Subject::Written))
    }
}

#[derive(Default)]
pub(crate) struct AssertExpanded;

impl Pass for AssertExpanded {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.checks_promises
    }
    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        Ok(state_promises(function, schema, &context.cfg, Subject::Expanded))
    }
}

struct ExpectInsertion<'a> {
    b: Builder<'a>,
    subject: Subject,
}

impl ExpectInsertion<'_> {
    #[cold]
    fn run(mut self, cfg: &Cfg) {
        for &block in cfg.order() {
            let (body, edges) = self.b.reopen(block);
            for index in body.range() {
                let value = self.b.function.schedule[index];
                let instruction = self.b.function[value];
                self.b.stand_at(value);
                if self.subject == Subject::Written {
                    self.state_conditions(&instruction);
                }
                self.b.keep(value);
                match instruction.opcode {
                    Opcode::Load => self.state_load(value, &instruction),
                    Opcode::Store => self.state_store(&instruction),
                    _ if self.subject == Subject::Written => self.state_result(value, instruction),
                    _ => {}
                }
            }
            self.b.close(edges);
        }
    }

    /// What must hold before an instruction runs.
    fn state_conditions(&mut self, instruction: &Instruction) {
        let [first, second, _] = instruction.args;
        match instruction.opcode {
            Opcode::HasType => self.expect_types(Promise::HasType, first, instruction.types(), 0),
            Opcode::Unbox => {
                let types = self.b.schema()[instruction.box_rule()].types;
                self.expect_types(Promise::Unbox, first, types, instruction.immediate);
            }
            // A stack slot starts out uninitialized, and the address of a store with a site may be wild.
            Opcode::Store
                if self.b.type_of(second) == Type::Counted
                    && self.b.function[first].opcode != Opcode::SlotAddress
                    && instruction.site().is_none() =>
            {
                self.expect_content(Promise::Vacant, instruction, first);
            }
            // An exchange loses its load where what it overwrites is known, and so would this one.
            Opcode::Exchange => {
                let (class, offset) = (instruction.alias_class(), instruction.offset());
                let old = self.b.load(Type::Counted, class, first, offset);
                self.expect_unchanged(instruction, old);
            }
            _ => {}
        }
    }

    fn state_load(&mut self, loaded: Value, load: &Instruction) {
        if load.ty == Type::Bool && self.subject == Subject::Written {
            self.expect_content(Promise::Boolean, load, loaded);
        }
        self.expect_unchanged(load, loaded);
    }

    fn state_store(&mut self, store: &Instruction) {
        let (stored, ty) = (store.args[1], self.b.type_of(store.args[1]));
        if ty.is_reference() && self.b.schema().encoding(store.alias_class()) != Encoding::Word {
            if self.subject == Subject::Expanded {
                self.expect_content(Promise::Encoding, store, stored);
            }
        } else if ty != Type::Counted {
            self.expect_unchanged(store, stored);
        }
    }

    /// What the passes may take an instruction's result to be.
    fn state_result(&mut self, result: Value, instruction: Instruction) {
        let (schema, operand, number) =
            (self.b.schema(), instruction.args[0], instruction.immediate);
        match instruction.opcode {
            Opcode::TypeTest => self.expect(Promise::StableTypes, [operand, result], number, 0),
            Opcode::Unbox => self.expect(Promise::Inverse, [operand, result], 0, number),
            Opcode::Box => {
                let boxing = &schema[instruction.box_rule()];
                self.expect_types(Promise::BoxTypes, result, boxing.types, number);
                if boxing.raw == Type::Bool && boxing.if_false != TypeSet::EMPTY {
                    let is_false = self.b.unary(Opcode::Not, operand);
                    self.expect(Promise::BoxTypes, [result, is_false], boxing.if_false.0, number);
                }
                self.expect(Promise::Inverse, [result, operand], 0, number);
            }
            Opcode::Allocate => {
                let types = schema[instruction.object_kind()].types;
                self.expect_types(Promise::KindTypes, result, types, number);
            }
            Opcode::Call if is_computation(self.b.function, schema, &instruction) => {
                let (lists, arguments) = (&mut self.b.function.lists, instruction.list());
                let start = lists.len();
                lists.extend_from_within(arguments.range());
                let call = Instruction::new(Opcode::Call, instruction.ty, [])
                    .with_list(Span::new(start, lists.len()))
                    .with_immediate(number);
                let again = self.b.push(call.with_variant(Instruction::REPEATED_CALL));
                self.expect(Promise::Pure, [again, result], 0, number);
            }
            _ => {}
        }
    }

    /// Core itself adds writes of scratch memory, so that is only known once the language's operations are expanded.
    fn expect_unchanged(&mut self, access: &Instruction, content: Value) {
        let is_in = |memory: Memory| memory.classes().contains(access.alias_class().set());
        if is_in(Memory::Immutable) {
            self.expect_content(Promise::Immutable, access, content);
        } else if self.subject == Subject::Expanded || !is_in(Memory::Scratch) {
            self.expect_content(Promise::Aliasing, access, content);
        }
    }

    fn expect_content(&mut self, promise: Promise, access: &Instruction, content: Value) {
        let AliasClass(class) = access.alias_class();
        self.expect(promise, [access.args[0], content], access.immediate, class.into());
    }

    fn expect_types(&mut self, promise: Promise, subject: Value, types: TypeSet, declaration: u32) {
        if types.or_any() != TypeSet::ANY {
            let truth = self.b.bool(true);
            self.expect(promise, [subject, truth], types.0, declaration);
        }
    }

    #[inline(never)]
    fn expect(
        &mut self,
        promise: Promise,
        [subject, expected]: [Value; 2],
        immediate: u32,
        declaration: u32,
    ) {
        let declaration = self.b.constant(Type::I32, declaration.into());
        let expect = Instruction::new(Opcode::Expect, Type::Void, [subject, expected, declaration]);
        self.b.push(expect.with_variant(promise as u8).with_immediate(immediate));
    }
}
