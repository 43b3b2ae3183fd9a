//! The builder, which C has only within a callback.
//!
//! As in core, no operation needs checking by its caller. The first mistake is kept, and makes the compile fail.

mod arithmetic;
mod control;
mod memory;
mod speculation;

use alloc::rc::Rc;
use core::mem;

use ripcord_core::frontend::{Flow, FrameBuilder};
use ripcord_core::ir::{AliasClass, Block, Builder, Callee, SiteId, State, Type, Value, Variable};
use smallvec::SmallVec;

use crate::code::ripcord_type;
use crate::handle::{self, Kind, Object};
use crate::id::*;
use crate::jit::ripcord_jit;
use crate::pointer::array;
use crate::schema::Declared;
use crate::status::{Error, RIPCORD_OK, Reply, Result, ripcord_status};

/// Writes one function's IR. It lasts until the callback that got it returns.
///
/// Its functions need no checking. After a mistake they return zero ids, and the compile fails with the first mistake's message.
pub struct ripcord_builder {
    /// These lifetimes are really that of the call of `lend`.
    pub(crate) mode: Mode<'static>,
    pub(crate) ids: Ids<'static>,
    /// What a frame builder in `mode` refers to.
    pub(crate) flow: Option<Rc<Flow>>,
    mistake: Option<Error>,
}

pub(crate) enum Mode<'a> {
    /// A whole function, or a body to inline.
    Body(Builder<'a>),
    /// The same, from bytecode whose slots have one word or two.
    Words(FrameBuilder<'a, [Type; 1]>),
    Pairs(FrameBuilder<'a, [Type; 2]>),
    /// A language operation.
    Expansion(&'a mut Builder<'a>),
    /// Only while a body is being changed into one of the next two.
    Changing,
}

impl<'a> Mode<'a> {
    #[inline]
    pub(crate) fn builder(&mut self) -> &mut Builder<'a> {
        match self {
            Mode::Body(builder) => builder,
            Mode::Words(frame) => frame,
            Mode::Pairs(frame) => frame,
            Mode::Expansion(builder) => builder,
            Mode::Changing => unreachable!("nothing can fail during the change"),
        }
    }
}

impl Object for ripcord_builder {
    const KIND: Kind = Kind::Builder;
    const UNKNOWN: &str = "the builder is null, or its callback has returned";
}

/// Gives `callback` a builder's handle, and returns the first mistake that was made with it.
pub(crate) fn lend<'a, T>(
    mode: Mode<'a>,
    ids: Ids<'a>,
    callback: impl FnOnce(*mut ripcord_builder) -> Result<T>,
) -> Result<T> {
    // SAFETY: only the lifetimes change. The builder is dropped before this returns, and nothing copies a reference out of it.
    let (mode, ids) = unsafe {
        (
            mem::transmute::<Mode<'a>, Mode<'static>>(mode),
            mem::transmute::<Ids<'a>, Ids<'static>>(ids),
        )
    };
    let mut builder = ripcord_builder { mode, ids, flow: None, mistake: None };
    let outcome = handle::lend(&mut builder, callback).flatten();
    let outcome = builder.mistake.take().map_or(outcome, Err);
    outcome.inspect_err(|_| builder.mode.builder().reject(0, "the C API was misused"))
}

/// Converts between core's ids and C's, for one builder.
#[derive(Clone, Copy)]
pub(crate) struct Ids<'a> {
    pub(crate) stamp: Stamp,
    pub(crate) jit: &'a ripcord_jit,
    pub(crate) declared: &'a Declared,
}

impl<'a> Ids<'a> {
    pub(crate) fn new(jit: &'a ripcord_jit, declared: &'a Declared) -> Self {
        Self { stamp: Stamp::new(), jit, declared }
    }

    #[inline]
    pub(crate) fn value(&self, value: ripcord_value) -> Result<Value> {
        self.stamp.number(value).map(Value::numbered)
    }

    #[inline]
    pub(crate) fn optional_value(&self, value: ripcord_value) -> Result<Option<Value>> {
        value.given().map(|value| self.value(value)).transpose()
    }

    /// # Safety
    ///
    /// As for [`array`].
    #[inline]
    pub(crate) unsafe fn values(
        &self,
        first: *const ripcord_value,
        count: usize,
    ) -> Result<SmallVec<[Value; 8]>> {
        let mut values = SmallVec::new();
        // SAFETY: the caller's promise.
        for &value in unsafe { array(first, count) }? {
            values.push(self.value(value)?);
        }
        Ok(values)
    }

    #[inline]
    pub(crate) fn block(&self, block: ripcord_block) -> Result<Block> {
        self.stamp.number(block).map(Block::numbered)
    }

    #[inline]
    pub(crate) fn variable(&self, variable: ripcord_variable) -> Result<Variable> {
        self.stamp.number(variable).map(Variable::numbered)
    }

    #[inline]
    fn site(&self, site: ripcord_site) -> Result<SiteId> {
        self.stamp.number(site).map(SiteId::numbered)
    }

    #[inline]
    fn state(&self, b: &Builder<'_>, state: ripcord_state) -> Result<State> {
        let value = Value::numbered(self.stamp.number(state)?);
        b.function().as_state(value).ok_or_else(ripcord_state::unknown)
    }

    #[inline]
    fn optional_state(&self, b: &Builder<'_>, state: ripcord_state) -> Result<Option<State>> {
        state.given().map(|state| self.state(b, state)).transpose()
    }

    #[inline]
    fn callee(&self, callee: ripcord_callee) -> Result<Callee> {
        self.jit.stamp.number(callee).map(Callee::numbered)
    }

    #[inline]
    fn class(&self, class: ripcord_alias_class) -> Result<AliasClass> {
        self.declared.class(self.jit.stamp, class)
    }

    #[inline]
    pub(crate) fn ty(&self, ty: ripcord_type) -> Result<Type> {
        self.jit.ty(ty)
    }
}

/// What a builder gives, and C's form of it.
pub(crate) trait Export {
    type C: Reply;

    fn export(self, ids: &Ids<'_>) -> Self::C;
}

macro_rules! exports {
    ($($core:ty => $c:ty, |$built:ident, $ids:pat_param| $conversion:expr;)*) => {$(
        impl Export for $core {
            type C = $c;

            #[inline]
            fn export(self, $ids: &Ids<'_>) -> $c {
                let $built = self;
                $conversion
            }
        }
    )*};
}

exports! {
    () => (), |nothing, _| nothing;
    bool => bool, |truth, _| truth;
    usize => usize, |number, _| number;
    Type => ripcord_type, |ty, _| ty as ripcord_type;
    Value => ripcord_value, |value, ids| ids.stamp.id(value.index());
    Block => ripcord_block, |block, ids| ids.stamp.id(block.index());
    Variable => ripcord_variable, |variable, ids| ids.stamp.id(variable.index());
    SiteId => ripcord_site, |site, ids| ids.stamp.id(site.index());
    State => ripcord_state, |state, ids| ids.stamp.id(state.value().index());
    Callee => ripcord_callee, |callee, ids| ids.jit.stamp.id(callee.index());
    ripcord_core::ir::ObjectKind => ripcord_object_kind, |kind, ids| ids.jit.stamp.id(kind.index());
    [Value; 2] => crate::frame::ripcord_pair, |words, ids| crate::frame::ripcord_pair {
        tag: words[0].export(ids),
        payload: words[1].export(ids),
    };
}

/// What a C function returns for a builder's result.
pub(crate) type Exported<T> = <<T as Export>::C as Reply>::C;

/// Runs the body of a C function that takes a builder.
#[inline(always)]
pub(crate) fn with_builder<T: Export, Work: FnOnce(&mut ripcord_builder) -> Result<T>>(
    b: *mut ripcord_builder,
    work: Work,
) -> Exported<T> {
    let b = match handle::find(b) {
        // SAFETY: the handle is open, and no body calls C, so this is the only reference.
        Ok(mut b) => unsafe { b.as_mut() },
        Err(error) => return T::C::failure(error.status),
    };
    match work(b) {
        Ok(built) => built.export(&b.ids).success(),
        Err(error) => T::C::failure(b.note(error.within::<Work>())),
    }
}

impl ripcord_builder {
    #[cold]
    fn note(&mut self, error: Error) -> ripcord_status {
        let status = error.status;
        self.mistake.get_or_insert(error);
        status
    }
}

#[inline(always)]
fn build<T: Export>(
    b: *mut ripcord_builder,
    work: impl FnOnce(&mut Builder<'static>, &Ids<'_>) -> Result<T>,
) -> Exported<T> {
    with_builder(b, |b| work(b.mode.builder(), &b.ids))
}

/// The status of the first bad handle or argument that a builder was given. The IR itself is checked when it is compiled.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_builder_status(b: *mut ripcord_builder) -> ripcord_status {
    match handle::find(b) {
        // SAFETY: the handle is open.
        Ok(b) => unsafe { b.as_ref() }.mistake.as_ref().map_or(RIPCORD_OK, |error| error.status),
        Err(error) => error.status,
    }
}

/// Makes the compile fail with RIPCORD_INVALID and this message, as for bytecode that you cannot translate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_reject(
    b: *mut ripcord_builder,
    message: *const core::ffi::c_char,
) {
    // SAFETY: C's promise about pointers.
    let message = unsafe { crate::pointer::text(message) }.into_owned();
    build::<()>(b, |_, _| Err(crate::status::RIPCORD_INVALID.because(message)));
}

/// Sets the source position of the instructions that follow. Its meaning is yours.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_position(b: *mut ripcord_builder, position: u32) -> ripcord_status {
    build(b, |b, _| Ok(b.set_position(position)))
}

/// A value's machine type.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_type_of(b: *mut ripcord_builder, value: ripcord_value) -> ripcord_type {
    build(b, |b, ids| Ok(b.type_of(ids.value(value)?)))
}

/// Declares a variable. It has no value until it is set.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_new_variable(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
) -> ripcord_variable {
    build(b, |b, ids| Ok(b.variable(ids.ty(r#type)?)))
}

/// A variable's value. It must have been set on every path to here.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_get(
    b: *mut ripcord_builder,
    variable: ripcord_variable,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.get(ids.variable(variable)?)))
}

/// Gives a variable a value.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set(
    b: *mut ripcord_builder,
    variable: ripcord_variable,
    value: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.set(ids.variable(variable)?, ids.value(value)?)))
}
