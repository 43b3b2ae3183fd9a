//! Makes the code of the checking mode: a test for each `expect`, and around each call, tests that it did only what
//! it declared.
//!
//! Each test is a guard without a state, whose site stands for a [`BrokenPromise`]. This runs after the last
//! simplification, which would remove the tests on the strength of the very promises that they test.

mod calls;
mod overlap;

use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashSet;

pub(crate) use self::calls::ContextOffsets;
use self::overlap::Window;
use super::Expansions;
use super::language::NO_EXPANSION;
use crate::analysis::Cfg;
use crate::ir::{
    AliasClass, Block, BoxRule, BrokenPromise, Builder, Callee, Condition, Error, Fault, Function,
    Instruction, Language, ObjectKind, Opcode, Promise, Reason, Schema, Site, SiteId, Type,
    TypeSet, Value, Wording,
};

/// Adds the tests, and returns what each of their sites stands for, by rising site. The graph is then out of date.
#[cold]
pub(crate) fn test_promises(
    function: &mut Function,
    schema: &Schema,
    cfg: &Cfg,
    language: &mut dyn Language,
    offsets: ContextOffsets,
) -> Result<Vec<(SiteId, BrokenPromise)>, Error> {
    let b = Builder::resume(function, schema);
    let mut instrumenter = Instrumenter {
        b,
        language,
        offsets,
        reports: Vec::new(),
        names: HashSet::new(),
        source: Value::NONE,
    };
    for &block in cfg.order() {
        instrumenter.rewrite(block)?;
    }
    Ok(instrumenter.reports)
}

struct Instrumenter<'a> {
    b: Builder<'a>,
    language: &'a mut dyn Language,
    offsets: ContextOffsets,
    reports: Vec<(SiteId, BrokenPromise)>,
    /// Reports share their names, which may be long.
    names: HashSet<Arc<str>>,
    /// The instruction that is being tested.
    source: Value,
}

impl Instrumenter<'_> {
    fn rewrite(&mut self, block: Block) -> Result<(), Error> {
        let (body, edges) = self.b.reopen(block);
        if block == Block::ENTRY {
            self.count_entry();
        }
        let mut window = Window::new();
        let (mut previous, mut latest_calls) = (Value::NONE, [Value::NONE; 2]);
        for index in body.range() {
            let value = self.b.function.schedule[index];
            let instruction = self.b.function[value];
            self.b.function.check_room(0)?;
            self.source = value;
            self.b.stand_at(value);
            match instruction.opcode {
                Opcode::Expect => {
                    if !self.is_evident(&instruction, previous, latest_calls[0]) {
                        self.test(&instruction).map_err(|fault| fault.at(value))?;
                    }
                    continue;
                }
                Opcode::Call => {
                    latest_calls = [latest_calls[1], value];
                    self.watch_call(&instruction, self.b.function.schedule[index + 1]);
                }
                Opcode::SecondResult => {}
                _ => self.b.keep(value),
            }
            self.watch_access(&mut window);
            previous = value;
        }
        self.b.close(edges);
        Ok(())
    }

    /// Whether the instruction that an `expect` was for is still there, so that no promise has been relied on. Testing
    /// anyway would take another thread's write for a broken promise.
    fn is_evident(&self, expect: &Instruction, previous: Value, call_before_last: Value) -> bool {
        let (function, [subject, expected, _]) = (&*self.b.function, expect.args);
        match (expect.promise(), function.instructions.get(previous)) {
            (Promise::Aliasing | Promise::Immutable, Some(access)) => match access.opcode {
                Opcode::Load => previous == expected,
                Opcode::Store => {
                    (access.args[0], access.args[1], access.offset())
                        == (subject, expected, expect.offset())
                }
                _ => false,
            },
            // An inlined body may give another NaN than the call would.
            (Promise::Pure, _) => {
                expected == call_before_last || function[expected].opcode != Opcode::Call
            }
            _ => false,
        }
    }

    fn test(&mut self, expect: &Instruction) -> Result<(), Fault> {
        let (schema, [subject, expected, number]) = (self.b.schema(), expect.args);
        let (number, ty) = (self.b.function[number].bits() as u32, self.b.type_of(expected));
        let (class, promise) = (AliasClass(number as u8), expect.promise());
        let class_name = schema.class_name(class);
        let rule_name = || Some(&*schema[BoxRule(number as u16)].name);
        let (holds, name) = match promise {
            Promise::Aliasing | Promise::Immutable | Promise::Encoding => {
                let found = self.b.load(ty, class, subject, expect.offset());
                (Some(self.have_same_bits(found, expected)), class_name)
            }
            Promise::Boolean => {
                let byte = self.b.load(Type::I8, class, subject, expect.offset());
                (Some(self.b.compare_immediate(Condition::BelowOrEqual, byte, 1)), class_name)
            }
            Promise::Vacant => (self.is_vacant(class, subject, expect.offset())?, class_name),
            Promise::Pure => {
                (Some(self.have_same_bits(subject, expected)), Some(&*schema[Callee(number)].name))
            }
            Promise::Inverse => {
                let raw = self.expand(Opcode::Unbox, ty, subject, number)?;
                (raw.map(|raw| self.have_same_bits(raw, expected)), rule_name())
            }
            _ => {
                let truth = self.expand(Opcode::TypeTest, Type::Bool, subject, expect.immediate)?;
                let name = match promise {
                    Promise::Unbox | Promise::BoxTypes => rule_name(),
                    Promise::KindTypes => Some(&*schema[ObjectKind(number)].name),
                    _ => None,
                };
                (truth.map(|truth| self.have_same_bits(truth, expected)), name)
            }
        };
        holds.into_iter().for_each(|holds| self.require(holds, promise, name));
        Ok(())
    }

    /// Gives nothing if that cannot be told.
    fn is_vacant(
        &mut self,
        class: AliasClass,
        address: Value,
        offset: i32,
    ) -> Result<Option<Value>, Fault> {
        if self.language.leaves_uninitialized(class) {
            return Ok(None);
        }
        let content = self.b.load(Type::Counted, class, address, offset);
        let is_null = self.b.compare_immediate(Condition::Equal, content, 0);
        let uncounted = self.b.schema().uncounted_types();
        if uncounted == TypeSet::EMPTY {
            return Ok(Some(is_null));
        }
        let is_uncounted = self.expand(Opcode::TypeTest, Type::Bool, content, uncounted.0)?;
        Ok(is_uncounted.map(|is_uncounted| self.b.binary(Opcode::Or, is_null, is_uncounted)))
    }

    /// The language's code for an operation. It need have none for one that its own IR never leaves to it.
    fn expand(
        &mut self,
        opcode: Opcode,
        ty: Type,
        operand: Value,
        immediate: u32,
    ) -> Result<Option<Value>, Fault> {
        let operation = Instruction::new(opcode, ty, [operand]).with_immediate(immediate);
        match Expansions::expand(&mut self.language, &mut self.b, &operation) {
            Err(NO_EXPANSION) => Ok(None),
            expansion => expansion.map(Some),
        }
    }

    fn have_same_bits(&mut self, found: Value, expected: Value) -> Value {
        let [found, expected] = [found, expected].map(|value| match self.b.type_of(value) {
            Type::F32 => self.b.bitcast(Type::I32, value),
            Type::F64 => self.b.bitcast(Type::I64, value),
            _ => value,
        });
        self.b.compare(Condition::Equal, found, expected)
    }

    /// The runtime knows the site before it looks at its reason. That need only be one that stress never forces.
    fn require(&mut self, holds: Value, promise: Promise, declaration: Option<&str>) {
        let site = self.b.guard(holds, Site::stateless(Reason::CalleeFailed));
        let (function, schema) = (&*self.b.function, self.b.schema());
        let author = function.author(self.source).map(|callee| &*schema[callee].name);
        let mut share =
            |name: &str| Arc::clone(self.names.get_or_insert_with(name, |name| name.into()));
        let broken = BrokenPromise {
            promise,
            function: share(author.unwrap_or(function.name())),
            position: function.position(self.source),
            declaration: declaration.map(share),
            wording: Wording::MESSAGE,
        };
        self.reports.push((site, broken));
    }
}
