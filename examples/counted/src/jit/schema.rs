//! What the compiler is told about the machine.

use anyhow::Result;
use ripcord_core::helper;
use ripcord_core::ir::Type::{Counted, F64, I32, I64};
use ripcord_core::ir::{
    AliasClass, AliasSet, BoxRule, Boxing, Callee, Counting, Declaration, Effects, Failure, Field,
    HeapContract, May, Memory, ObjectKind, ObjectLayout, Schema, Signature, Target, Type, TypeSet,
};

use super::helpers;
use crate::assemble::MOST_VALUES;
use crate::program::Program;
use crate::value::{offset, types};

/// A longer tuple is made by the runtime.
const LONGEST_TUPLE: usize = 6;
pub(super) const FAILS: Failure = Failure::Sentinel(0);

pub(super) struct Classes {
    /// Types, shapes, reals, and the fields of tuples and bound functions.
    pub(super) fixed: AliasClass,
    pub(super) fields: AliasClass,
    pub(super) cells: AliasClass,
    /// A list's length, capacity and buffer.
    pub(super) lists: AliasClass,
    pub(super) items: AliasClass,
    pub(super) globals: AliasClass,
    pub(super) generators: AliasClass,
    pub(super) exception: AliasClass,
    /// The frame that a loop is entered from, and what a resumer holds.
    pub(super) caller: AliasClass,
    pub(super) counts: AliasClass,
    pub(super) tally: AliasClass,
}

pub(super) struct Helpers {
    pub(super) perform: Callee,
    pub(super) construct: Callee,
    pub(super) call: Callee,
    pub(super) look_up: Callee,
    pub(super) resume: Callee,
    pub(super) resume_compiled: Callee,
    pub(super) suspend: Callee,
    pub(super) settle: Callee,
    pub(super) grow: Callee,
    pub(super) allocate: Callee,
    pub(super) free: Callee,
    release_many: Callee,
}

/// The ids in the schema.
pub(super) struct Vocabulary {
    pub(super) classes: Classes,
    pub(super) helpers: Helpers,
    pub(super) int: BoxRule,
    pub(super) real: BoxRule,
    pub(super) cell: ObjectKind,
    pub(super) bound: ObjectKind,
    /// By length.
    pub(super) tuples: Vec<ObjectKind>,
    /// By class. An object with a finalizer must exist, so it has no kind.
    pub(super) instances: Vec<Option<ObjectKind>>,
    /// By function. A generator has none.
    pub(super) callees: Vec<Option<Callee>>,
}

impl Classes {
    fn declare(schema: &mut Schema) -> Result<Self> {
        let mut class = |name, memory| schema.alias_class(name, memory);
        Ok(Self {
            fixed: class("fixed", Memory::Immutable)?,
            fields: class("fields", Memory::Heap)?,
            cells: class("cells", Memory::Heap)?,
            lists: class("lists", Memory::Heap)?,
            items: class("items", Memory::Heap)?,
            globals: class("globals", Memory::Heap)?,
            generators: class("generators", Memory::Heap)?,
            exception: class("exception", Memory::Heap)?,
            caller: class("caller", Memory::Private)?,
            counts: class("counts", Memory::Scratch)?,
            tally: class("tally", Memory::Scratch)?,
        })
    }
}

impl Helpers {
    fn declare(schema: &mut Schema, classes: &Classes) -> Result<Self> {
        let counting = |writes: AliasSet, may| Effects {
            reads: AliasSet::ALL,
            writes: writes | Memory::Scratch.classes(),
            may,
        };
        let (user_code, frees) = (Effects::USER_CODE, counting(AliasSet::NONE, May::empty()));
        let raises = counting(classes.exception.set(), May::COLLECT);
        let resumption = Signature::new(&[I64, Counted], &[Counted, I64]);
        let operands: Vec<_> = (3..3 + MOST_VALUES).collect();
        let mut declare = |declaration| schema.declare(declaration);
        Ok(Self {
            perform: declare(
                helper!(helpers::perform(_, _, _, _)).with_effects(user_code).with_failure(FAILS),
            )?,
            construct: declare(
                helper!(helpers::construct(_, _, _, _)).with_effects(raises).stealing(&operands),
            )?,
            call: declare(helper!(helpers::call(_, _, _)).with_effects(user_code))?,
            look_up: declare(
                helper!(helpers::look_up(_, _, _)).with_effects(raises).with_failure(FAILS),
            )?,
            resume: declare(helper!(helpers::resume(_, _, _, _)).with_effects(user_code))?,
            resume_compiled: declare(
                Declaration::new("resume_compiled", resumption, Target::IndirectCompiled)
                    .with_effects(user_code),
            )?,
            suspend: declare(
                Declaration::suspension("yield", &[Counted, I64], &[Counted])
                    .with_failure(FAILS)
                    .lending_from(classes.caller),
            )?,
            settle: declare(
                helper!(helpers::settle(_, _))
                    .with_effects(counting(classes.generators.set(), May::empty())),
            )?,
            grow: declare(
                helper!(helpers::grow(_, _))
                    .with_effects(counting(classes.lists.set(), May::COLLECT)),
            )?,
            allocate: declare(
                helper!(helpers::allocate(_, _, _)).with_effects(Effects::ALLOCATES),
            )?,
            free: declare(helper!(helpers::free(_, _)).with_effects(frees))?,
            release_many: declare(helper!(helpers::release_many(_, _)).with_effects(frees))?,
        })
    }
}

/// Its first field is the shape, and all the others are counted.
fn layout(
    name: String,
    types: TypeSet,
    [fixed, class]: [AliasClass; 2],
    fields: usize,
) -> ObjectLayout {
    let shape = Field { class: fixed, offset: offset::SHAPE, ty: I64 };
    let fields =
        (0..fields).map(|number| Field { class, offset: offset::field(number), ty: Counted });
    ObjectLayout { name, ty: Counted, types, fields: [shape].into_iter().chain(fields).collect() }
}

fn boxing(name: &str, raw: Type, types: TypeSet, effects: Effects) -> Boxing {
    Boxing { name: name.into(), raw, boxed: Counted, types, if_false: TypeSet::EMPTY, effects }
}

impl Vocabulary {
    /// It leaves the functions to be declared once they have entries.
    pub(super) fn declare(schema: &mut Schema, program: &Program) -> Result<Self> {
        let classes = Classes::declare(schema)?;
        let helpers = Helpers::declare(schema, &classes)?;
        let (null, uncounted) = (types::NULL, types::INT | types::IMMORTAL);
        schema.set_counting(Counting {
            null,
            uncounted,
            release_many: Some(helpers.release_many),
        })?;
        schema.set_heap(HeapContract {
            non_moving: true,
            late_allocation: true,
            plain: classes.fixed.set(),
            stable_types: TypeSet::ANY,
            value_types: types::REAL,
            ..HeapContract::default()
        })?;
        let int = schema.box_rule(boxing("int", I32, types::INT, Effects::PURE))?;
        let real = schema.box_rule(boxing("real", F64, types::REAL, Effects::ALLOCATES))?;
        let fixed = classes.fixed;
        let mut kind = |name, types, class, fields| {
            schema.object_kind(layout(name, types, [fixed, class], fields))
        };
        let (cell, bound) = (
            kind("cell".into(), types::CELL, classes.cells, 1)?,
            kind("bound".into(), types::BOUND, fixed, 2)?,
        );
        let tuples = (0..=LONGEST_TUPLE)
            .map(|length| kind(format!("tuple{length}"), types::TUPLE, fixed, length));
        let tuples = tuples.collect::<Result<_, _>>()?;
        let instances = program.classes.iter().map(|class| {
            let declare =
                || kind(class.name.clone(), types::INSTANCE, classes.fields, class.fields.len());
            class.finalizer.is_none().then(declare).transpose()
        });
        let instances = instances.collect::<Result<_, _>>()?;
        Ok(Self {
            classes,
            helpers,
            int,
            real,
            cell,
            bound,
            tuples,
            instances,
            callees: Vec::new(),
        })
    }
}
