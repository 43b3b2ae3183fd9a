//! The compiler's questions to the language, passed on to C.

use alloc::vec::Vec;
use core::ffi::c_void;

use ripcord_core::ir::{
    Assumption, BarrierStore, Binding, Builder, Callee, CalleeInfo, InlineRequest, Profile, Value,
};
use ripcord_core::{Language, LanguageOperation};

use crate::builder::{Export, Ids, Mode, lend};
use crate::code::ripcord_type_set;
use crate::id::*;
use crate::jit::ripcord_jit;
use crate::schema::Declared;
use crate::status::{Error, Result};

/// What `expand` is asked to build. It may make blocks and exits without frames, and must end in an open block.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub enum ripcord_operation_kind {
    /// Whether `value` has one of the `types`.
    #[default]
    RIPCORD_EXPAND_TYPE_TEST,
    /// The raw `value`, boxed by `rule`.
    RIPCORD_EXPAND_BOX,
    /// The raw value in `value`, by `rule`.
    RIPCORD_EXPAND_UNBOX,
    /// A new object of `object_kind`. Ripcord stores its `field_count` fields straight afterwards.
    RIPCORD_EXPAND_ALLOCATE,
    /// One more reference to the counted `value`, which has one of the `types`. The result is ignored, as are those below.
    RIPCORD_EXPAND_RETAIN,
    /// One fewer, and freeing the object with its last. It cannot exit, collect or run the program's code.
    RIPCORD_EXPAND_RELEASE,
    /// One fewer, and with the last, finalizing and freeing the object at once.
    RIPCORD_EXPAND_DROP,
    /// The `slot` of `object` has just been given `value`. It cannot collect, and writes only scratch memory.
    RIPCORD_EXPAND_INSERTION_BARRIER,
    /// That slot is about to lose `value`. Likewise.
    RIPCORD_EXPAND_DELETION_BARRIER,
}

/// An operation that optimization has left, and that now needs code. Its kind says which fields it has.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_operation {
    pub kind: ripcord_operation_kind,
    pub value: ripcord_value,
    pub types: ripcord_type_set,
    pub rule: ripcord_box_rule,
    pub object_kind: ripcord_object_kind,
    pub field_count: usize,
    pub object: ripcord_value,
    /// An address.
    pub slot: ripcord_value,
    /// The slot's.
    pub alias_class: ripcord_alias_class,
}

impl ripcord_operation {
    /// `None` for those that C has no way to ask for.
    fn new(operation: LanguageOperation, b: &Builder<'_>, ids: &Ids<'_>) -> Option<Self> {
        use LanguageOperation::*;
        use ripcord_operation_kind::*;
        let stamp = ids.jit.stamp;
        let on = |kind, value: Value| Self { kind, value: value.export(ids), ..Self::default() };
        let barrier = |kind, store: BarrierStore| {
            let class = ids.declared.classes.iter().position(|&class| class == store.class);
            Self {
                object: store.object.export(ids),
                slot: store.slot.export(ids),
                alias_class: class.map(|number| stamp.id(number)).unwrap_or_default(),
                ..on(kind, store.value)
            }
        };
        Some(match operation {
            TypeTest(value, types) => {
                Self { types: types.0, ..on(RIPCORD_EXPAND_TYPE_TEST, value) }
            }
            Retain(value, types) => Self { types: types.0, ..on(RIPCORD_EXPAND_RETAIN, value) },
            Release(value, types) => Self { types: types.0, ..on(RIPCORD_EXPAND_RELEASE, value) },
            Drop(value, types) => Self { types: types.0, ..on(RIPCORD_EXPAND_DROP, value) },
            Box(raw, rule) => Self { rule: stamp.id(rule.index()), ..on(RIPCORD_EXPAND_BOX, raw) },
            Unbox(boxed, rule) => {
                Self { rule: stamp.id(rule.index()), ..on(RIPCORD_EXPAND_UNBOX, boxed) }
            }
            Allocate(kind) => Self {
                kind: RIPCORD_EXPAND_ALLOCATE,
                object_kind: kind.export(ids),
                field_count: b.function().schema(b.schema())[kind].fields.len(),
                ..Self::default()
            },
            InsertionBarrier(store) => barrier(RIPCORD_EXPAND_INSERTION_BARRIER, store),
            DeletionBarrier(store) => barrier(RIPCORD_EXPAND_DELETION_BARRIER, store),
            _ => return None,
        })
    }
}

/// What the inliner must know of a function before it asks for the body. It starts as zeros.
#[derive(Default)]
#[repr(C)]
pub struct ripcord_callee_info {
    /// How many arguments it takes.
    pub arguments: usize,
    /// How many of those a call may leave out. The body supplies their defaults.
    pub optional_arguments: usize,
    /// Whether calls go to this body only while `assumption` holds. The caller must then ripcord_assume() it first.
    pub is_assumed: bool,
    pub assumption: u32,
    /// Whether its feedback has settled, so that what never ran can be left out.
    pub has_complete_profile: bool,
    /// A number that changes when it is redefined, so that its old cost is forgotten.
    pub version: u32,
}

/// The language, during one compile.
pub(crate) struct Callbacks<'a> {
    pub(crate) jit: &'a ripcord_jit,
    pub(crate) declared: &'a Declared,
    pub(crate) user: *mut c_void,
    /// The first that a callback has made.
    pub(crate) mistake: Option<Error>,
}

impl Callbacks<'_> {
    pub(crate) fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| _ = self.mistake.get_or_insert(error)).ok()
    }
}

impl Language for Callbacks<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let (expand, ids) = (self.jit.config.callbacks.expand?, Ids::new(self.jit, self.declared));
        let operation = ripcord_operation::new(operation, b, &ids)?;
        // SAFETY: this only shortens the builder's own lifetime, and nothing replaces the builder through the reference.
        let b = unsafe { &mut *core::ptr::from_mut(b).cast::<Builder<'_>>() };
        let outcome =
            lend(Mode::Expansion(b), ids, |b| ids.optional_value(expand(self.user, b, &operation)));
        self.note(outcome).flatten()
    }

    fn inlines(&self) -> bool {
        let callbacks = &self.jit.config.callbacks;
        callbacks.describe_callee.is_some() && callbacks.build_callee.is_some()
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        let (describe, mut info) =
            (self.jit.config.callbacks.describe_callee?, ripcord_callee_info::default());
        describe(self.user, self.jit.stamp.id(callee.index()), &mut info).then(|| CalleeInfo {
            arguments: info.arguments.saturating_sub(info.optional_arguments)..=info.arguments,
            binding: match info.is_assumed {
                true => Binding::Assumed(Assumption(info.assumption)),
                false => Binding::Fixed,
            },
            is_resumable: false,
            profile: if info.has_complete_profile { Profile::Complete } else { Profile::Partial },
            version: info.version,
        })
    }

    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        let Some(build) = self.jit.config.callbacks.build_callee else { return };
        let ids = Ids::new(self.jit, self.declared);
        let types: Vec<_> = request.arguments.iter().map(|types| types.0).collect();
        let outcome = lend(Mode::Body(b), ids, |b| {
            Ok(build(self.user, b, request.callee.export(&ids), types.as_ptr(), types.len()))
        });
        self.note(outcome);
    }
}
