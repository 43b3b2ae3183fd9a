//! Classes and callees, held weakly.

use std::ffi::CStr;
use std::rc::{Rc, Weak};

use super::{Entry, kinds};
use crate::cpython::*;
use crate::jit;
use crate::profile::Profile;
use crate::quiet::dicts;

/// A reference to something whose end nothing can tell, and runs no Python code.
pub(crate) struct Held(Object);

impl Held {
    pub(crate) fn get(&self) -> Object {
        self.0
    }
}

impl Clone for Held {
    fn clone(&self) -> Self {
        // SAFETY: feedback is used only under the GIL.
        Self(unsafe { retain(self.0) })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: likewise.
        unsafe { release(self.0) }
    }
}

/// A class has a plain weak reference anyway, for its bases' lists of subclasses. This shares it.
#[derive(Clone)]
pub(crate) struct WeakClass(Held);

impl WeakClass {
    pub(super) unsafe fn new(class: Class) -> Option<Self> {
        let reference = crate::quiet::unless_raised(ffi::PyWeakref_NewRef(class.cast(), NULL));
        (!reference.is_null()).then(|| Self(Held(reference)))
    }

    pub(crate) unsafe fn get(&self) -> Option<Class> {
        let target = (*self.0.get().cast::<WeakReference>()).target;
        (target != ffi::Py_None() && (*target.cast::<Header>()).count != 0).then_some(target.cast())
    }
}

/// What a built-in function or method is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Builtins,
    Math,
    /// Another module that switches no tool on.
    Library,
    /// That of its receiver, which is `OTHER` for most.
    Class(ripcord_core::ir::TypeSet),
}

/// A function that is written in C.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Native {
    pub(crate) function: usize,
    /// How it takes its arguments.
    pub(crate) convention: i32,
    /// Empty unless it is the interpreter's own, and so lasts.
    name: &'static CStr,
}

impl Native {
    unsafe fn of(definition: *mut ffi::PyMethodDef, owner: Owner, is_lasting: bool) -> Self {
        let is_named = is_lasting || !matches!(owner, Owner::Library | Owner::Class(kinds::OTHER));
        Self {
            function: (*definition).ml_meth.as_ptr().expose_provenance(),
            convention: (*definition).ml_flags & !(ffi::METH_CLASS | ffi::METH_COEXIST),
            name: if is_named { CStr::from_ptr((*definition).ml_name) } else { c"" },
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    unsafe fn is(self, definition: *mut ffi::PyMethodDef) -> bool {
        (*definition).ml_meth.as_ptr().addr() == self.function
    }
}

/// A call with `*` or `**`.
pub(crate) struct Spread {
    pub(crate) target: Target,
    /// The length of its tuple.
    pub(crate) positional: usize,
    /// Each is an interned string, with its place in the dict.
    pub(crate) keywords: Vec<(Held, Entry)>,
}

#[derive(Clone)]
pub(crate) struct Callable {
    pub(crate) profile: Weak<Profile>,
    /// How many defaults the function has.
    pub(crate) defaults: usize,
    /// CPython gives a function its code's version, and takes that away when it gets other code or defaults.
    pub(crate) has_version: bool,
}

#[derive(Clone)]
pub(crate) enum Target {
    Function(Callable),
    Method(Callable),
    Class(WeakClass),
    /// An instance of this class, which has a `__call__` that is written in Python.
    Instance(WeakClass),
    /// A function of a module, or a method that is bound to its receiver.
    Builtin(Owner, Native),
    /// An unbound method. It is sure to be alive only if its owner has a kind.
    Descriptor(Owner, Native, Object),
    /// A special method of `object`'s.
    Wrapper(Object),
    Spread(Rc<Spread>),
}

impl Callable {
    pub(crate) unsafe fn of(function: Object) -> Option<Self> {
        let (code, defaults, has_version) = Self::describe(function)?;
        Some(Self { profile: Rc::downgrade(&jit::profile(code)?), defaults, has_version })
    }

    unsafe fn describe(function: Object) -> Option<(*mut Code, usize, bool)> {
        let is_function = class_of(function) == &raw mut ffi::PyFunction_Type;
        let Function { code, version, defaults, vectorcall, .. } =
            *is_function.then_some(function)?.cast();
        let defaults = if defaults.is_null() { 0 } else { tuple_items(defaults).len() };
        (vectorcall == _PyFunction_Vectorcall as *const () as usize).then_some((
            code,
            defaults,
            version == (*code).version && version != 0,
        ))
    }

    unsafe fn is(&self, function: Object) -> bool {
        self.profile.upgrade().is_some_and(|profile| {
            Self::describe(function) == Some((profile.code, self.defaults, self.has_version))
        })
    }
}

/// A method of a class that is a Python function. Asking makes it warm.
pub(crate) unsafe fn python_method(class: Class, name: Object) -> Option<(Object, Callable)> {
    let function = Some(_PyType_Lookup(class, name)).filter(|function| !function.is_null())?;
    Some((function, Callable::of(function)?))
}

pub(crate) unsafe fn owner_of(receiver: Object) -> Option<Owner> {
    if receiver.is_null() {
        return None;
    } else if class_of(receiver) != &raw mut ffi::PyModule_Type {
        return Some(Owner::Class(kinds::of_class(class_of(receiver))));
    }
    match CStr::from_ptr(ffi::PyModule_GetDef(receiver).as_ref()?.m_name).to_bytes() {
        b"builtins" => Some(Owner::Builtins),
        b"math" => Some(Owner::Math),
        b"_abc" | b"_asyncio" | b"_bisect" | b"_codecs" | b"_collections" | b"_contextvars"
        | b"_functools" | b"_heapq" | b"_json" | b"_operator" | b"_sre" | b"_struct"
        | b"binascii" | b"time" | b"unicodedata" => Some(Owner::Library),
        _ => None,
    }
}

unsafe fn is_builtin(class: Class) -> bool {
    class == &raw mut ffi::PyCFunction_Type || class == &raw mut PyCMethod_Type
}

/// The names in a dict of keywords, if they are few and each can be guarded.
unsafe fn keywords_of(dict: Object) -> Option<impl Iterator<Item = Option<(Object, Entry)>>> {
    const MOST: usize = 4;
    let count = if dict.is_null() { 0 } else { (*dict.cast::<Dict>()).length };
    let keyword = move |index| {
        let name = (*dicts::entry((*dict.cast::<Dict>()).keys, index)).key;
        (!name.is_null() && is_interned(name)).then(|| Some((name, Entry::find(dict, name)?.0)))?
    };
    (count <= MOST).then(|| (0..count).map(keyword))
}

impl Target {
    pub(crate) unsafe fn of(callable: Object) -> Option<Self> {
        let class = class_of(callable);
        Some(match kinds::of_class(class) {
            kinds::FUNCTION => Self::Function(Callable::of(callable)?),
            kinds::METHOD => Self::Method(Callable::of((*callable.cast::<Method>()).function)?),
            _ if is_builtin(class) => {
                let Builtin { definition, receiver, .. } = *callable.cast();
                let owner = owner_of(receiver)
                    .filter(|_| (*definition).ml_flags & ffi::METH_STATIC == 0)?;
                Self::Builtin(
                    owner,
                    Native::of(definition, owner, receiver == (&raw mut ffi::PyTuple_Type).cast()),
                )
            }
            _ if class == &raw mut ffi::PyMethodDescr_Type => {
                let MethodDescriptor { owner, definition, .. } = *callable.cast();
                let owner = Owner::Class(kinds::of_class(owner));
                Self::Descriptor(owner, Native::of(definition, owner, false), callable)
            }
            _ if class == &raw mut ffi::PyWrapperDescr_Type => {
                ((*callable.cast::<MethodDescriptor>()).owner == &raw mut ffi::PyBaseObject_Type)
                    .then_some(Self::Wrapper(callable))?
            }
            _ if is_class(callable) => {
                python_method(callable.cast(), jit::names().init);
                Self::Class(WeakClass::new(callable.cast())?)
            }
            _ => python_method(class, jit::names().call)
                .and_then(|_| WeakClass::new(class))
                .map(Self::Instance)?,
        })
    }

    /// Of the operands of a `CALL_FUNCTION_EX`.
    pub(super) unsafe fn spreading([callable, _, tuple, dict]: [Object; 4]) -> Option<Self> {
        let target =
            Self::of(callable).filter(|_| class_of(tuple) == &raw mut ffi::PyTuple_Type)?;
        let held = |keyword: Option<(Object, Entry)>| {
            keyword.map(|(name, entry)| (Held(retain(name)), entry))
        };
        let keywords = keywords_of(dict)?.map(held).collect::<Option<_>>()?;
        Some(Self::Spread(Rc::new(Spread {
            target,
            positional: tuple_items(tuple).len(),
            keywords,
        })))
    }

    pub(super) unsafe fn is_spreading(&self, [callable, _, tuple, dict]: [Object; 4]) -> bool {
        let Self::Spread(spread) = self else { return false };
        let known = spread.keywords.iter().map(|(name, entry)| Some((name.get(), *entry)));
        spread.target.is(callable)
            && class_of(tuple) == &raw mut ffi::PyTuple_Type
            && tuple_items(tuple).len() == spread.positional
            && keywords_of(dict).is_some_and(|found| found.eq(known))
    }

    pub(crate) fn is_of_same_sort(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Spread(one), Self::Spread(other)) => one.target.is_of_same_sort(&other.target),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    pub(super) unsafe fn is(&self, callable: Object) -> bool {
        let class = class_of(callable);
        match self {
            Self::Function(known) => known.is(callable),
            Self::Method(known) => {
                class == &raw mut PyMethod_Type && known.is((*callable.cast::<Method>()).function)
            }
            Self::Class(known) => known.get() == Some(callable.cast()),
            Self::Instance(known) => known.get() == Some(class),
            Self::Builtin(owner, native) => {
                is_builtin(class)
                    && native.is((*callable.cast::<Builtin>()).definition)
                    && (!matches!(owner, Owner::Class(_))
                        || owner_of((*callable.cast::<Builtin>()).receiver) == Some(*owner))
            }
            Self::Descriptor(_, native, known) => {
                *known == callable
                    && class == &raw mut ffi::PyMethodDescr_Type
                    && native.is((*callable.cast::<MethodDescriptor>()).definition)
            }
            Self::Wrapper(known) => *known == callable,
            Self::Spread(_) => false,
        }
    }
}
