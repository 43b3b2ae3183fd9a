//! What Lox declares to Ripcord: its kinds of memory, its boxes, and the functions that code calls.

use alloc::vec;

use ripcord_core::ir::{
    AliasClass, BoxRule, Boxing, Builder, Callee, Condition, Declaration, Effects, Error, Failure,
    Memory, Opcode, Schema, Signature, Symbol, Target, Type, TypeSet, Value,
};
use ripcord_core::{Language, LanguageOperation};

use super::helpers::{self, FAILED};
use crate::bytecode::FunctionId;
use crate::table::Table;
use crate::value::{NOT_OBJECT_BITS, NUMBER_OFFSET, Value as Word};

pub(super) const NUMBER: TypeSet = TypeSet(1);
pub(super) const OBJECT: TypeSet = TypeSet(1 << 1);
const NIL: TypeSet = TypeSet(1 << 2);
const FALSE: TypeSet = TypeSet(1 << 3);
const TRUE: TypeSet = TypeSet(1 << 4);
pub(super) const FALSY: TypeSet = TypeSet(NIL.0 | FALSE.0);

/// Why a guard failed.
#[derive(Clone, Copy)]
pub(super) enum Surprise {
    NotNumber,
    Shape,
    Undefined,
    NeverRun,
}

/// In the order of [`Surprise`].
const DESCRIPTIONS: [&str; 4] = [
    "expected a number",
    "expected an object of a shape seen before",
    "a global is not defined",
    "reached code that had never run",
];

/// The ids that the schema gave out.
pub(super) struct Declared {
    pub(super) shapes: AliasClass,
    pub(super) fields: AliasClass,
    pub(super) cells: AliasClass,
    pub(super) globals: AliasClass,
    /// The contents of closures and bound methods.
    pub(super) captures: AliasClass,
    /// The interpreter's frame, as a loop finds it.
    pub(super) frame: AliasClass,
    /// The fields of the context.
    pub(super) runtime: AliasClass,
    pub(super) number: BoxRule,
    pub(super) boolean: BoxRule,
    pub(super) perform: Callee,
    pub(super) interpret: Callee,
    pub(super) allocate: Callee,
    /// Each function's entry.
    pub(super) functions: Table<FunctionId, Callee>,
    descriptions: [Symbol; DESCRIPTIONS.len()],
}

impl Declared {
    pub(super) fn new(schema: &mut Schema) -> Result<Self, Error> {
        use Type::{Bool, F64, I32, I64, Traced};
        let boxing = |name: &str, raw, types| Boxing {
            name: name.into(),
            raw,
            boxed: Traced,
            types,
            if_false: if raw == Bool { FALSE } else { TypeSet::EMPTY },
            effects: Effects::PURE,
        };
        let helper = |name, address: *const (), parameters: &[Type], rest| {
            let signature = Signature { rest, ..Signature::new(parameters, &[Traced]) };
            Declaration::new(name, signature, Target::Native(address as u64))
                .with_effects(Effects::USER_CODE)
                .with_failure(Failure::Sentinel(FAILED))
        };
        let perform = helper("perform", helpers::perform as _, &[I64, I32, I32], Some(Traced));
        let interpret =
            helper("interpret", helpers::interpret as _, &[I64, Traced, I32], Some(Traced));
        let allocate = helper("allocate", helpers::allocate as _, &[I64, I64], None);
        Ok(Self {
            shapes: schema.alias_class("shapes", Memory::Heap)?,
            fields: schema.alias_class("fields", Memory::Heap)?,
            cells: schema.alias_class("cells", Memory::Heap)?,
            globals: schema.alias_class("globals", Memory::Heap)?,
            captures: schema.alias_class("captures", Memory::Immutable)?,
            frame: schema.alias_class("frame", Memory::Private)?,
            runtime: schema.alias_class("runtime", Memory::Scratch)?,
            number: schema.box_rule(boxing("number", F64, NUMBER))?,
            boolean: schema.box_rule(boxing("boolean", Bool, FALSE | TRUE))?,
            perform: schema.declare(perform)?,
            // Its caller has no line of its own in a trace, so it checks the result itself.
            interpret: schema.declare(interpret.with_failure(Failure::Never))?,
            allocate: schema.declare(allocate.with_effects(Effects::ALLOCATES))?,
            functions: Table::default(),
            descriptions: DESCRIPTIONS.map(|text| schema.intern(text)),
        })
    }

    pub(super) fn describe(&self, surprise: Surprise) -> Symbol {
        self.descriptions[surprise as usize]
    }
}

/// A compiled function takes its closure, its depth, then its receiver if it has one and its arguments.
pub(super) fn function_signature(parameters: usize) -> Signature {
    let parameters = [vec![Type::Traced, Type::I32], vec![Type::Traced; parameters]].concat();
    Signature::new(&parameters, &[Type::Traced])
}

/// A compiled loop takes the address of the interpreter's slots in place of arguments. It leaves
/// only by an exit, so its result means nothing.
pub(super) fn loop_signature() -> Signature {
    Signature::new(&[Type::Traced, Type::I32, Type::I64], &[Type::Traced])
}

/// The bits that only numbers have. Adding them takes the offset off, so one constant does for all.
const NUMBER_BITS: u64 = NUMBER_OFFSET.wrapping_neg();

/// Spells out the type tests and boxes that optimization has left.
impl Language for &Declared {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let combine = |b: &mut Builder<'_>, opcode, value, constant| {
            let bits = b.bitcast(Type::I64, value);
            b.binary_immediate(opcode, bits, constant)
        };
        Some(match operation {
            LanguageOperation::TypeTest(value, types) => {
                let (opcode, mask, condition, expected) = match types {
                    NUMBER => (Opcode::And, NUMBER_BITS, Condition::NotEqual, 0),
                    OBJECT => (Opcode::And, NOT_OBJECT_BITS, Condition::Equal, 0),
                    FALSY => {
                        (Opcode::Or, Word::NIL.0 ^ Word::FALSE.0, Condition::Equal, Word::FALSE.0)
                    }
                    _ => return None,
                };
                let masked = combine(b, opcode, value, mask);
                b.compare_immediate(condition, masked, expected)
            }
            LanguageOperation::Box(raw, rule) if rule == self.number => {
                let bits = combine(b, Opcode::Sub, raw, NUMBER_BITS);
                b.bitcast(Type::Traced, bits)
            }
            LanguageOperation::Unbox(boxed, rule) if rule == self.number => {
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
            _ => return None,
        })
    }
}
