//! What the compiler is told about CPython.

use ripcord_core::ir::Type::{Bool, Counted, F64, I64};
use ripcord_core::ir::{
    AliasClass, BoxRule, Boxing, Counting, Effects, Error, HeapContract, May, Memory, Schema,
    TypeSet,
};

use super::helpers::Helpers;
use crate::cpython::{self, Object, Ref};
use crate::feedback::kinds;
use crate::jit::shortage;
use crate::quiet::allocation;

pub(crate) struct Classes {
    /// Lengths, numbers, a tuple's items, and whether an object is of a built-in class.
    pub(crate) fixed: AliasClass,
    /// The locals that a unit leaves in its frame.
    pub(crate) resident: AliasClass,
    /// An object's class, and what classes, functions and watched globals have in them. Only Python code changes those.
    pub(crate) definitions: AliasClass,
    pub(crate) attributes: AliasClass,
    /// Which attributes an instance has, and in which order.
    pub(crate) order: AliasClass,
    /// The values in dicts.
    pub(crate) entries: AliasClass,
    /// Their lengths and their tables.
    pub(crate) tables: AliasClass,
    pub(crate) cells: AliasClass,
    /// The lengths of lists and byte arrays, and their capacities.
    pub(crate) lengths: AliasClass,
    pub(crate) buffers: AliasClass,
    pub(crate) items: AliasClass,
    pub(crate) bytes: AliasClass,
    pub(crate) iterators: AliasClass,
    /// The items of the tuples that iterators keep for their results.
    pub(crate) results: AliasClass,
    /// The thread's state, and the context's alarm.
    pub(crate) thread: AliasClass,
    pub(crate) frames: AliasClass,
    /// The native copy of the operand stack.
    pub(crate) operands: AliasClass,
    pub(crate) counts: AliasClass,
    pub(crate) freelists: AliasClass,
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) int: BoxRule,
    pub(crate) float: BoxRule,
    pub(crate) boolean: BoxRule,
    pub(crate) index: BoxRule,
}

/// The ids in the schema.
pub(crate) struct Vocabulary {
    pub(crate) classes: Classes,
    pub(crate) helpers: Helpers,
    pub(crate) rules: Rules,
    /// The strings of one ASCII character.
    pub(crate) characters: Box<[Object; 128]>,
}

/// Of running any Python code. CPython never jumps over its callers.
pub(crate) const PYTHON_CODE: Effects =
    Effects { may: May::all().difference(May::JUMP), ..Effects::USER_CODE };

impl Classes {
    fn declare(schema: &mut Schema) -> Result<Self, Error> {
        let mut class = |name, memory| schema.alias_class(name, memory);
        Ok(Self {
            fixed: class("fixed", Memory::Immutable)?,
            resident: class("resident", Memory::Immutable)?,
            definitions: class("definitions", Memory::Heap)?,
            attributes: class("attributes", Memory::Heap)?,
            order: class("order", Memory::Heap)?,
            entries: class("entries", Memory::Heap)?,
            tables: class("tables", Memory::Heap)?,
            cells: class("cells", Memory::Heap)?,
            lengths: class("lengths", Memory::Heap)?,
            buffers: class("buffers", Memory::Heap)?,
            items: class("items", Memory::Heap)?,
            bytes: class("bytes", Memory::Heap)?,
            iterators: class("iterators", Memory::Heap)?,
            results: class("results", Memory::Heap)?,
            thread: class("thread", Memory::Heap)?,
            frames: class("frames", Memory::Heap)?,
            operands: class("operands", Memory::Private)?,
            counts: class("counts", Memory::Scratch)?,
            freelists: class("freelists", Memory::Scratch)?,
        })
    }
}

static RULES: cpython::Global<Option<Rules>> = cpython::Global::new(None);

impl Vocabulary {
    pub(crate) unsafe fn declare(schema: &mut Schema) -> Result<Self, Error> {
        let classes = Classes::declare(schema)?;
        let helpers = Helpers::declare(schema, &classes)?;
        schema.set_counting(Counting {
            null: kinds::NULL_KIND,
            uncounted: kinds::UNCOUNTED,
            release_many: None,
        })?;
        let Classes {
            fixed,
            resident,
            definitions,
            order,
            lengths,
            bytes,
            iterators,
            thread,
            frames,
            operands,
            counts,
            ..
        } = classes;
        schema.set_heap(HeapContract {
            non_moving: true,
            late_allocation: true,
            plain: fixed
                | resident
                | definitions
                | order
                | lengths
                | bytes
                | iterators
                | thread
                | frames
                | operands
                | counts,
            stable_types: TypeSet::ANY,
            plain_types: kinds::LEAF,
            finalizers: PYTHON_CODE,
            ..HeapContract::default()
        })?;
        let mut rule = |name: &str, raw, types, if_false, effects| {
            schema.box_rule(Boxing {
                name: name.into(),
                raw,
                boxed: Counted,
                types,
                if_false,
                effects,
            })
        };
        let rules = *RULES.get().insert(Rules {
            int: rule("int", I64, kinds::INT, TypeSet::EMPTY, Effects::ALLOCATES)?,
            float: rule("float", F64, kinds::FLOAT, TypeSet::EMPTY, Effects::ALLOCATES)?,
            boolean: rule("bool", Bool, kinds::BOOL, kinds::FALSE, Effects::PURE)?,
            index: rule("index", I64, kinds::INDEX, TypeSet::EMPTY, Effects::PURE)?,
        });
        let characters =
            Box::new(std::array::from_fn(|code| cpython::ffi::PyUnicode_FromOrdinal(code as i32)));
        Ok(Self { classes, helpers, rules, characters })
    }
}

/// For an exit.
pub(crate) unsafe fn box_value(rule: BoxRule, bits: u64) -> u64 {
    let rules = RULES.get().expect("code has been compiled");
    (match rule {
        _ if rule == rules.int => {
            shortage::without_failing(|| cpython::ffi::PyLong_FromLong(bits as i64))
                .expose_provenance()
        }
        _ if rule == rules.float => {
            allocation::make_float(f64::from_bits(bits)).0.expose_provenance()
        }
        _ if rule == rules.boolean => cpython::boolean(bits != 0).expose_provenance(),
        _ => Ref::number(bits as usize).0,
    }) as u64
}
