//! What Lox declares to Ripcord: its types, memory, boxes and objects, and the functions that code calls.

use alloc::vec::Vec;
use alloc::{format, vec};

use hashbrown::HashMap;
use ripcord_core::helper;
use ripcord_core::ir::{
    AliasClass, BoxRule, Boxing, Builder, Callee, Declaration, Effects, Entry, Error, Failure,
    Field, HeapContract, May, Memory, ObjectKind, ObjectLayout, Schema, Signature, Symbol, Target,
    Type, TypeSet,
};

use super::helpers::{self, FAILED};
use crate::bytecode::{Function, FunctionId};
use crate::class::MAX_INLINE;
use crate::heap::{CELL_VALUE, FIRST_INLINE_FIELD, WORD_BYTES};
use crate::table::Table;
use crate::value::Value;

pub(super) const NUMBER: TypeSet = TypeSet(1);
pub(super) const OBJECT: TypeSet = TypeSet(1 << 1);
pub(super) const NIL: TypeSet = TypeSet(1 << 2);
const FALSE: TypeSet = TypeSet(1 << 3);
const TRUE: TypeSet = TypeSet(1 << 4);
pub(super) const FALSY: TypeSet = TypeSet(NIL.0 | FALSE.0);
/// In the order of the bits.
pub(super) const TYPE_NAMES: [&str; 5] = ["number", "object", "nil", "false", "true"];

pub(super) fn type_of(value: Value) -> TypeSet {
    match value {
        Value::NIL => NIL,
        Value::FALSE => FALSE,
        Value::TRUE => TRUE,
        _ if value.as_number().is_some() => NUMBER,
        _ => OBJECT,
    }
}

/// Lox code may do anything but read its callers' slots, so a call keeps none of them alive.
const LOX_CODE: Effects =
    Effects { may: Effects::USER_CODE.may.difference(May::INSPECT), ..Effects::USER_CODE };

/// Why a guard failed.
#[derive(Clone, Copy)]
pub(super) enum Surprise {
    NotNumber,
    Number,
    Shape,
    Undefined,
    NeverRun,
}

/// In the order of [`Surprise`].
const DESCRIPTIONS: [&str; 5] = [
    "expected a number",
    "expected no number",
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
    /// The contents of closures, bound methods and classes.
    pub(super) captures: AliasClass,
    /// The interpreter's frame, as a loop finds it.
    pub(super) frame: AliasClass,
    /// The context, the caches and the entries.
    pub(super) runtime: AliasClass,
    /// The heap's free space.
    pub(super) allocator: AliasClass,
    pub(super) number: BoxRule,
    pub(super) boolean: BoxRule,
    pub(super) perform: Callee,
    pub(super) interpret: Callee,
    pub(super) allocate: Callee,
    pub(super) concatenate: Callee,
    pub(super) equal: Callee,
    pub(super) read_input: Callee,
    /// Each function's entry.
    entries: Table<FunctionId, Entry>,
    /// Any function, by its number of parameters.
    pub(super) indirect: HashMap<usize, Callee>,
    /// Cells and instances, by the class of their contents and their size in words.
    kinds: HashMap<(AliasClass, usize), ObjectKind>,
    pub(super) too_long: Symbol,
    descriptions: [Symbol; DESCRIPTIONS.len()],
}

impl Declared {
    pub(super) fn new(schema: &mut Schema) -> Result<Self, Error> {
        use Type::{Bool, F64, Traced};
        let boxing = |name: &str, raw, types, if_false| Boxing {
            name: name.into(),
            raw,
            boxed: Traced,
            types,
            if_false,
            effects: Effects::PURE,
        };
        let fails = Failure::Sentinel(FAILED);
        let joins =
            Effects { may: May::COLLECT | May::TRACE | May::INVALIDATE, ..Effects::ALLOCATES };
        let reads = Effects { may: May::INTERACT, ..Effects::PURE };
        let [perform, interpret, allocate, concatenate, equal, read_input] = [
            helper!(extern "sysv64" helpers::perform(_, _, _, _)).with_effects(LOX_CODE),
            helper!(extern "sysv64" helpers::interpret(_, _, _, _)).with_effects(LOX_CODE),
            helper!(extern "sysv64" helpers::allocate(_, _)).with_effects(Effects::ALLOCATES),
            helper!(extern "sysv64" helpers::concatenate(_, _, _)).with_effects(joins),
            helper!(extern "sysv64" helpers::equal(_, _)).with_effects(Effects::PURE),
            helper!(extern "sysv64" helpers::read_input(_, _)).with_effects(reads),
        ];
        let mut this = Self {
            shapes: schema.alias_class("shapes", Memory::Heap)?,
            fields: schema.alias_class("fields", Memory::Heap)?,
            cells: schema.alias_class("cells", Memory::Heap)?,
            globals: schema.alias_class("globals", Memory::Heap)?,
            captures: schema.alias_class("captures", Memory::Immutable)?,
            frame: schema.alias_class("frame", Memory::Private)?,
            runtime: schema.alias_class("runtime", Memory::Scratch)?,
            allocator: schema.alias_class("allocator", Memory::Scratch)?,
            number: schema.box_rule(boxing("number", F64, NUMBER, TypeSet::EMPTY))?,
            boolean: schema.box_rule(boxing("boolean", Bool, FALSE | TRUE, FALSE))?,
            perform: schema.declare(perform.with_failure(fails))?,
            concatenate: schema.declare(concatenate.with_failure(fails))?,
            // These two are called without a state, so their callers check the result themselves.
            interpret: schema.declare(interpret)?,
            allocate: schema.declare(allocate)?,
            equal: schema.declare(equal)?,
            read_input: schema.declare(read_input)?,
            entries: Table::default(),
            indirect: HashMap::new(),
            kinds: HashMap::new(),
            too_long: schema.intern("its bytecode is too long"),
            descriptions: DESCRIPTIONS.map(|text| schema.intern(text)),
        };
        // The collector copies the whole heap, so it needs no barriers.
        schema.set_heap(HeapContract {
            late_allocation: true,
            plain: this.shapes | this.runtime,
            stable_types: TypeSet::ANY,
            ..HeapContract::default()
        })?;
        this.add_kind(schema, "cell", this.cells, CELL_VALUE + 1)?;
        // An instance of a shared class has one word more.
        for capacity in 1..=MAX_INLINE + 1 {
            this.add_kind(schema, "instance", this.fields, FIRST_INLINE_FIELD + capacity)?;
        }
        Ok(this)
    }

    /// Notes the next function's entry, and declares how to call any function with as many parameters.
    pub(super) fn add_function(
        &mut self,
        schema: &mut Schema,
        function: &Function,
        entry: Entry,
    ) -> Result<(), Error> {
        self.entries.push(entry);
        let parameters = function.parameters().len();
        if !self.indirect.contains_key(&parameters) {
            let any = lox_code("any", parameters, Target::IndirectCompiled);
            self.indirect.insert(parameters, schema.declare(any)?);
        }
        Ok(())
    }

    /// A function is declared only in the units that call it, with its number as the key.
    pub(super) fn callee(
        &self,
        b: &mut Builder<'_>,
        id: FunctionId,
        function: &Function,
    ) -> Callee {
        let target = Target::Entry(self.entries[id]);
        b.declare(id.0, lox_code(&function.name, function.parameters().len(), target))
    }

    /// Closures and bound methods come in any size, so each is declared where it is made.
    pub(super) fn kind(&self, b: &mut Builder<'_>, class: AliasClass, words: usize) -> ObjectKind {
        if class == self.captures {
            b.object_kind(words as u32, self.layout("closure", class, words))
        } else {
            self.kinds[&(class, words)]
        }
    }

    fn add_kind(
        &mut self,
        schema: &mut Schema,
        name: &str,
        class: AliasClass,
        words: usize,
    ) -> Result<(), Error> {
        self.kinds.insert((class, words), schema.object_kind(self.layout(name, class, words))?);
        Ok(())
    }

    /// An object has one field for each word. The first is the shape: the size beside it never changes.
    fn layout(&self, name: &str, class: AliasClass, words: usize) -> ObjectLayout {
        let field = |word| Field { class, offset: (word * WORD_BYTES) as i32, ty: Type::Traced };
        let mut fields: Vec<_> = (0..words).map(field).collect();
        fields[0] = Field { class: self.shapes, offset: 0, ty: Type::I32 };
        ObjectLayout { name: format!("{name}{words}"), ty: Type::Traced, types: OBJECT, fields }
    }

    pub(super) fn describe(&self, surprise: Surprise) -> Symbol {
        self.descriptions[surprise as usize]
    }
}

fn lox_code(name: &str, parameters: usize, target: Target) -> Declaration {
    Declaration::new(name, function_signature(parameters), target).with_effects(LOX_CODE)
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
