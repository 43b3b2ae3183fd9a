//! The objects whose layout the compiler is told, so that it makes one only where it escapes.

use std::mem::offset_of;

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{
    Builder, Condition, Field, ObjectKind, ObjectLayout, Opcode, TypeSet, Value,
};

use super::operands::Operand;
use super::vocabulary::Classes;
use super::{Translator, Vocabulary, at};
use crate::cpython::*;
use crate::feedback::kinds::{self, BOOL, FLOAT, INT, NONE, STR};
use crate::jit::shortage::without_failing;
use crate::quiet::{self, allocation};

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// The next number, the step, and how many are left.
    RangeIterator,
    /// Its length.
    EmptyDict,
    /// Its three bounds.
    Slice,
    /// The function, the receiver, and its list of weak references.
    Method,
    /// Its length, which must not be zero, and its items.
    Tuple { length: usize, is_tracked: bool },
}

impl Layout {
    const FIXED: [Self; 4] = [Self::RangeIterator, Self::EmptyDict, Self::Slice, Self::Method];

    fn key(self) -> u32 {
        match self {
            Self::RangeIterator => 0,
            Self::EmptyDict => 1,
            Self::Slice => 2,
            Self::Method => 3,
            Self::Tuple { length, is_tracked } => {
                (Self::FIXED.len() + 2 * length) as u32 + u32::from(is_tracked)
            }
        }
    }

    fn with_key(key: u32) -> Self {
        match (key as usize).checked_sub(Self::FIXED.len()) {
            Some(rank) => Self::Tuple { length: rank / 2, is_tracked: rank % 2 != 0 },
            None => Self::FIXED[key as usize],
        }
    }

    fn describe(self, classes: &Classes) -> ObjectLayout {
        let number = |class, offset| Field { class, offset, ty: I64 };
        let references = |first: usize, count| {
            let offsets = (0..count).map(move |index| (first + index * size_of::<Object>()) as i32);
            offsets.map(|offset| Field { class: classes.fixed, offset, ty: Counted })
        };
        let (name, types, fields) = match self {
            Self::RangeIterator => {
                let offsets =
                    [at!(RangeIterator, next), at!(RangeIterator, step), at!(RangeIterator, left)];
                (
                    "range_iterator",
                    kinds::RANGE_ITERATOR,
                    offsets.map(|offset| number(classes.iterators, offset)).into(),
                )
            }
            Self::EmptyDict => {
                ("dict", kinds::DICT, vec![number(classes.tables, at!(Dict, length))])
            }
            Self::Slice => {
                ("slice", kinds::SLICE, references(offset_of!(Slice, bounds), 3).collect())
            }
            Self::Method => {
                let weak_references = number(classes.definitions, at!(Method, weak_references));
                (
                    "method",
                    kinds::METHOD,
                    references(offset_of!(Method, function), 2).chain([weak_references]).collect(),
                )
            }
            Self::Tuple { length, .. } => {
                let first = [number(classes.fixed, at!(Tuple, length))].into_iter();
                (
                    "tuple",
                    kinds::TUPLE,
                    first.chain(references(offset_of!(Tuple, items), length)).collect(),
                )
            }
        };
        ObjectLayout { name: format!("{name}{}", self.key()), ty: Counted, types, fields }
    }
}

/// One whose fields are still to be stored. Until then its references are to `None`, which needs no release.
pub(super) unsafe extern "C" fn make_object(key: u32) -> quiet::Counted {
    let none = ffi::Py_None();
    quiet::Counted(match Layout::with_key(key) {
        Layout::RangeIterator => {
            without_failing(|| ffi::PyObject_New(&raw mut ffi::PyRangeIter_Type))
        }
        Layout::EmptyDict => without_failing(|| ffi::PyDict_New()),
        Layout::Slice => without_failing(|| ffi::PySlice_New(none, none, none)),
        Layout::Method => without_failing(|| PyMethod_New(none, none)),
        Layout::Tuple { length, is_tracked } => allocation::make_tuple(length, is_tracked).0,
    })
}

fn key_of(kind: ObjectKind) -> u32 {
    kind.key().expect("each is declared where it is used")
}

/// For an exit.
pub(crate) unsafe fn allocate(kind: ObjectKind) -> Object {
    make_object(key_of(kind)).0
}

impl Vocabulary {
    pub(super) fn allocate(&self, b: &mut Builder<'_>, kind: ObjectKind) -> Value {
        let Layout::Tuple { length, is_tracked } = Layout::with_key(key_of(kind)) else {
            let key = b.i32(key_of(kind) as i32);
            return b.call(self.helpers.make_object, &[key]);
        };
        let arguments = [b.i64(length as i64), b.bool(is_tracked)];
        b.call(self.helpers.make_tuple, &arguments)
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn make(&mut self, layout: Layout, fields: &[Value]) -> Operand {
        let description = layout.describe(&self.names.classes);
        let types = description.types;
        let kind = self.b.object_kind(layout.key(), description);
        Operand::of(self.b.allocate(kind, fields), types)
    }

    pub(super) fn make_tuple(&mut self, items: &[Operand], is_tracked: bool) -> Operand {
        let length = self.b.i64(items.len() as i64);
        let fields: Vec<_> =
            [length].into_iter().chain(items.iter().map(|item| item.value)).collect();
        self.make(Layout::Tuple { length: items.len(), is_tracked }, &fields)
    }

    pub(super) fn make_empty_dict(&mut self) -> Operand {
        let length = self.b.i64(0);
        self.make(Layout::EmptyDict, &[length])
    }

    /// The collector tracks a tuple only if it can track one of its items, so that has to be known.
    pub(super) fn build_tuple(&mut self) -> Option<()> {
        const LEAVES: TypeSet = TypeSet(INT.0 | FLOAT.0 | STR.0 | NONE.0 | BOOL.0);
        let items = Some(self.operands())
            .filter(|items| (1..=self.feedback.kinds.len()).contains(&items.len()))?;
        let is_inert = self.pin_all(&[LEAVES; 4]).is_some();
        if !is_inert {
            let is_container = |&(index, &item): &(usize, &Operand)| {
                let kinds = self.kinds(item, index);
                !kinds.intersects(kinds::LEAF | kinds::BYTE_ARRAY | kinds::NOT_IMPLEMENTED)
                    && (!kinds.intersects(kinds::OTHER) || !self.feedback.flags.is_unusual)
            };
            let container = *items.iter().enumerate().find(is_container)?.1;
            if !(kinds::LIST | kinds::TUPLE | kinds::DICT).contains(container.facts.types) {
                let class = self.class_of(container.value);
                let flags = self.b.load(
                    I64,
                    self.names.classes.fixed,
                    class,
                    at!(ffi::PyTypeObject, tp_flags),
                );
                let can_be_tracked =
                    self.b.binary_immediate(Opcode::And, flags, ffi::Py_TPFLAGS_HAVE_GC);
                self.guard_that(Condition::NotEqual, can_be_tracked, 0);
            }
        }
        let mut tuple = self.make_tuple(&items, !is_inert);
        tuple.facts.is_inert = is_inert;
        self.finish_dropping(&[tuple], &[])
    }

    pub(super) fn build_dict(&mut self) -> Option<()> {
        let dict = (self.instruction.argument == 0).then(|| self.make_empty_dict())?;
        self.finish(&[dict])
    }

    /// The code's constants hold the code object.
    pub(super) fn make_function(&mut self) -> Option<()> {
        let (code, scope) = (self.peek(0), self.profile.fixed_scope()?);
        code.object()?;
        let (site, globals) = (self.retry_site(), super::address_of(&mut self.b, scope.globals));
        let function = self.b.call(self.names.helpers.make_function, &[code.value, globals]);
        let function = self.made(function, kinds::FUNCTION, site);
        self.finish(&[function])
    }
}
