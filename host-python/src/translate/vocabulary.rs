//! What the compiler is told about CPython.

use std::mem::offset_of;

use ripcord_core::helper;
use ripcord_core::ir::Type::{Bool, Counted, F64, I64};
use ripcord_core::ir::{
    AliasClass, AliasSet, BoxRule, Boxing, Callee, Counting, Declaration, Effects, Error, Field,
    HeapContract, May, Memory, ObjectKind, ObjectLayout, Schema, Signature, Target, Type, TypeSet,
};

use crate::cpython::{self, Object, RangeIterator, Ref, Tuple};
use crate::feedback::kinds;
use crate::jit::{freeing, helpers, quiet, shortage};

/// The key of the kind of a range's iterator. A tuple's is its length.
const RANGE_ITERATOR: u32 = 0;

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
    /// The thread's state, and the context's alarm.
    pub(crate) thread: AliasClass,
    pub(crate) frames: AliasClass,
    /// The native copy of the operand stack.
    pub(crate) operands: AliasClass,
    pub(crate) counts: AliasClass,
    pub(crate) freelists: AliasClass,
}

pub(crate) struct Helpers {
    pub(crate) fallback: Callee,
    /// Any [operation](crate::operations::Operation), by its address.
    pub(crate) operation: Callee,
    /// One that runs no Python code and changes no object.
    pub(crate) quiet_operation: Callee,
    pub(crate) take: Callee,
    pub(crate) push_area: Callee,
    pub(crate) pop_area: Callee,
    pub(crate) resumption: Callee,
    pub(crate) make_generator: Callee,

    pub(crate) leave: Callee,
    pub(crate) unwind: Callee,
    pub(crate) catch: Callee,
    pub(crate) finalize: Callee,
    pub(crate) free: Callee,
    pub(crate) try_free: Callee,
    pub(crate) make_float: Callee,
    pub(crate) make_int: Callee,
    pub(crate) wide_value: Callee,
    pub(crate) make_range_iterator: Callee,
    pub(crate) make_tuple: Callee,
    pub(crate) make_cell: Callee,
    pub(crate) make_instance: Callee,
    pub(crate) grow: Callee,
    pub(crate) pop_and_shrink: Callee,
    pub(crate) get_item: Callee,
    pub(crate) set_item: Callee,
    pub(crate) has_key: Callee,
    pub(crate) has_item: Callee,
    pub(crate) has_member: Callee,
    pub(crate) are_equal_strings: Callee,
    pub(crate) is_instance: Callee,
    /// Functions of the C library's on floats, by their address.
    pub(crate) unary_math: Callee,
    pub(crate) binary_math: Callee,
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
            thread: class("thread", Memory::Heap)?,
            frames: class("frames", Memory::Heap)?,
            operands: class("operands", Memory::Private)?,
            counts: class("counts", Memory::Scratch)?,
            freelists: class("freelists", Memory::Scratch)?,
        })
    }
}

impl Helpers {
    fn declare(schema: &mut Schema, classes: &Classes) -> Result<Self, Error> {
        let writing = |writes: AliasSet| Effects {
            reads: AliasSet::ALL,
            writes: writes | Memory::Scratch.classes(),
            may: May::empty(),
        };
        let reading = |reads: AliasSet| Effects { reads, ..Effects::PURE };
        let (frees, looks) = (writing(AliasSet::NONE), reading(AliasSet::ALL));
        let with_operands =
            Effects { writes: PYTHON_CODE.writes | classes.operands, ..PYTHON_CODE };
        let indirect = |name, parameters: &[Type], result| {
            Declaration::new(name, Signature::new(parameters, &[result]), Target::IndirectNative)
        };
        let mut declare =
            |declaration: Declaration, effects| schema.declare(declaration.with_effects(effects));
        Ok(Self {
            fallback: declare(helper!(helpers::fallback(_, _)), PYTHON_CODE)?,
            operation: declare(
                indirect("operation", &[I64; 3], Counted).publishing_frames(),
                with_operands,
            )?,
            quiet_operation: declare(
                indirect("quiet_operation", &[I64; 3], Counted),
                writing(classes.operands.set()),
            )?,
            take: declare(helper!(helpers::take(_)), frees)?,
            push_area: declare(helper!(helpers::push_area(_, _)), writing(classes.thread.set()))?,

            pop_area: declare(helper!(helpers::pop_area(_, _)), writing(classes.thread.set()))?,
            resumption: declare(helper!(helpers::resumption(_)), frees)?,
            make_generator: declare(helper!(helpers::make_generator(_, _, _)), PYTHON_CODE)?,
            leave: declare(helper!(helpers::leave(_, _, _, _)).stealing(&[3]), PYTHON_CODE)?,
            unwind: declare(helper!(helpers::unwind(_, _, _, _, _)), with_operands)?,
            catch: declare(helper!(helpers::catch(_, _, _, _)).publishing_frames(), with_operands)?,
            finalize: declare(helper!(helpers::finalize(_)).publishing_frames(), PYTHON_CODE)?,
            free: declare(helper!(freeing::free(_)), frees)?,
            try_free: declare(helper!(freeing::try_free(_)), frees)?,
            make_float: declare(helper!(helpers::make_float(_)), Effects::ALLOCATES)?,
            make_int: declare(helper!(helpers::make_int(_)), Effects::ALLOCATES)?,
            wide_value: declare(helper!(helpers::wide_value(_)), Effects::PURE)?,
            make_range_iterator: declare(
                helper!(helpers::make_range_iterator()),
                Effects::ALLOCATES,
            )?,
            make_tuple: declare(helper!(helpers::make_tuple(_)), Effects::ALLOCATES)?,
            make_cell: declare(helper!(helpers::make_cell(_)).stealing(&[0]), Effects::ALLOCATES)?,
            make_instance: declare(helper!(quiet::make_instance(_)), Effects::ALLOCATES)?,
            grow: declare(helper!(quiet::grow(_)), writing(classes.lengths | classes.buffers))?,
            pop_and_shrink: declare(
                helper!(quiet::pop_and_shrink(_)),
                writing(classes.lengths | classes.buffers | classes.items),
            )?,
            get_item: declare(
                helper!(quiet::get_item(_, _, _)).lending_from(classes.entries),
                looks,
            )?,
            set_item: declare(
                helper!(quiet::set_item(_, _, _)),
                writing(classes.entries | classes.tables),
            )?,
            has_key: declare(helper!(quiet::has_key(_, _)), looks)?,
            has_member: declare(helper!(quiet::has_member(_, _)), looks)?,
            has_item: declare(helper!(quiet::has_item(_, _)), looks)?,
            are_equal_strings: declare(
                helper!(quiet::are_equal_strings(_, _)),
                reading(classes.fixed.set()),
            )?,
            is_instance: declare(
                helper!(quiet::is_instance(_, _)),
                reading(classes.definitions | classes.fixed),
            )?,
            unary_math: declare(indirect("unary_math", &[F64], F64), Effects::PURE)?,
            binary_math: declare(indirect("binary_math", &[F64; 2], F64), Effects::PURE)?,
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

    /// With the key to declare it by.
    pub(super) fn range_iterator(&self) -> (u32, ObjectLayout) {
        let offsets = [
            offset_of!(RangeIterator, next),
            offset_of!(RangeIterator, step),
            offset_of!(RangeIterator, left),
        ];
        let fields = offsets
            .map(|offset| Field { class: self.classes.iterators, offset: offset as i32, ty: I64 })
            .into();
        (
            RANGE_ITERATOR,
            ObjectLayout {
                name: "range_iterator".into(),
                ty: Counted,
                types: kinds::RANGE_ITERATOR,
                fields,
            },
        )
    }

    /// Its first field is its length, which must not be zero.
    pub(super) fn tuple(&self, length: usize) -> (u32, ObjectLayout) {
        let field =
            |offset: usize, ty| Field { class: self.classes.fixed, offset: offset as i32, ty };
        let items = (0..length)
            .map(|index| field(offset_of!(Tuple, items) + index * size_of::<Object>(), Counted));
        let fields = [field(offset_of!(Tuple, length), I64)].into_iter().chain(items).collect();
        (
            length as u32,
            ObjectLayout {
                name: format!("tuple{length}"),
                ty: Counted,
                types: kinds::TUPLE,
                fields,
            },
        )
    }
}

/// The length of a kind of tuple, or `None` for a range's iterator.
pub(super) fn tuple_length(kind: ObjectKind) -> Option<u32> {
    kind.key().filter(|&key| key != RANGE_ITERATOR)
}

/// For an exit.
pub(crate) unsafe fn allocate(kind: ObjectKind) -> Object {
    tuple_length(kind)
        .map_or_else(
            || helpers::make_range_iterator(),
            |length| helpers::make_tuple(length as isize),
        )
        .0
}

/// For an exit.
pub(crate) unsafe fn box_value(rule: BoxRule, bits: u64) -> u64 {
    let rules = RULES.get().expect("code has been compiled");
    (match rule {
        _ if rule == rules.int => {
            shortage::without_failing(|| cpython::ffi::PyLong_FromLong(bits as i64))
                .expose_provenance()
        }
        _ if rule == rules.float => helpers::make_float(f64::from_bits(bits)).0.expose_provenance(),
        _ if rule == rules.boolean => cpython::boolean(bits != 0).expose_provenance(),
        _ => Ref::number(bits as usize).0,
    }) as u64
}
