//! Classes and callees, held weakly.

use std::ffi::CStr;
use std::rc::{Rc, Weak};

use super::kinds;
use crate::cpython::*;
use crate::jit;
use crate::profile::Profile;

/// A class has a plain weak reference anyway, for its bases' lists of subclasses. This shares it.
pub(crate) struct WeakClass(Object);

impl WeakClass {
    pub(super) unsafe fn new(class: Class) -> Option<Self> {
        let reference = ffi::PyWeakref_NewRef(class.cast(), NULL);
        if reference.is_null() {
            ffi::PyErr_Clear();
        }
        (!reference.is_null()).then(|| Self(reference))
    }

    pub(crate) unsafe fn get(&self) -> Option<Class> {
        let target = (*self.0.cast::<WeakReference>()).target;
        (target != ffi::Py_None() && (*target.cast::<Header>()).count != 0).then_some(target.cast())
    }
}

impl Clone for WeakClass {
    fn clone(&self) -> Self {
        // SAFETY: feedback is used only under the GIL.
        Self(unsafe { retain(self.0) })
    }
}

impl Drop for WeakClass {
    fn drop(&mut self) {
        // SAFETY: likewise, and freeing a weak reference that has no callback runs no Python code.
        unsafe { release(self.0) }
    }
}

/// What a built-in function or method is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Builtins,
    Math,
    Class(ripcord_core::ir::TypeSet),
}

#[derive(Clone)]
pub(crate) struct Callable {
    pub(crate) profile: Weak<Profile>,
    /// How many defaults the function has.
    pub(crate) defaults: usize,
}

#[derive(Clone)]
pub(crate) enum Target {
    Function(Callable),
    Method(Callable),
    Class(WeakClass),
    /// A function of a module, or a method that is bound to its receiver.
    Builtin(Owner, *mut ffi::PyMethodDef),
    /// An unbound method of a built-in class, which is never freed.
    Descriptor(Owner, Object),
}

impl Callable {
    /// CPython gives a function its code's version, and takes that away when it gets other code or defaults.
    pub(crate) unsafe fn of(function: Object) -> Option<Self> {
        let Function { code, version, defaults, .. } = *Some(function)
            .filter(|&function| class_of(function) == &raw mut ffi::PyFunction_Type)?
            .cast();
        let profile =
            (version == (*code).version && version != 0).then(|| jit::profile(code))??;
        let defaults = if defaults.is_null() { 0 } else { tuple_items(defaults).len() };
        Some(Self { profile: Rc::downgrade(&profile), defaults })
    }

    unsafe fn is(&self, function: Object) -> bool {
        let has_version = |profile: Rc<Profile>| {
            (*profile.code).version == (*function.cast::<Function>()).version
        };
        class_of(function) == &raw mut ffi::PyFunction_Type
            && self.profile.upgrade().is_some_and(has_version)
    }
}

/// A method of a class that is a Python function. Asking makes it warm.
pub(crate) unsafe fn python_method(class: Class, name: Object) -> Option<(Object, Callable)> {
    let function = Some(_PyType_Lookup(class, name)).filter(|function| !function.is_null())?;
    Some((function, Callable::of(function)?))
}

unsafe fn owner_of(receiver: Object) -> Option<Owner> {
    if receiver.is_null() {
        return None;
    } else if class_of(receiver) != &raw mut ffi::PyModule_Type {
        return owning_class(class_of(receiver));
    }
    match CStr::from_ptr(ffi::PyModule_GetDef(receiver).as_ref()?.m_name).to_bytes() {
        b"builtins" => Some(Owner::Builtins),
        b"math" => Some(Owner::Math),
        _ => None,
    }
}

unsafe fn owning_class(class: Class) -> Option<Owner> {
    Some(kinds::of_class(class)).filter(|&kind| kind != kinds::OTHER).map(Owner::Class)
}

impl Target {
    pub(crate) unsafe fn of(callable: Object) -> Option<Self> {
        let class = class_of(callable);
        Some(match kinds::of_class(class) {
            kinds::FUNCTION => Self::Function(Callable::of(callable)?),
            kinds::METHOD => Self::Method(Callable::of((*callable.cast::<Method>()).function)?),
            kinds::BUILTIN => {
                let Builtin { definition, receiver, .. } = *callable.cast();
                Self::Builtin(owner_of(receiver)?, definition)
            }
            _ if class == &raw mut ffi::PyMethodDescr_Type => Self::Descriptor(
                owning_class((*callable.cast::<MethodDescriptor>()).owner)?,
                callable,
            ),
            _ if is_class(callable) => {
                python_method(callable.cast(), jit::names().init);
                Self::Class(WeakClass::new(callable.cast())?)
            }
            _ => return None,
        })
    }

    pub(super) unsafe fn is(&self, callable: Object) -> bool {
        let class = class_of(callable);
        match self {
            Self::Function(known) => known.is(callable),
            Self::Method(known) => {
                class == &raw mut PyMethod_Type && known.is((*callable.cast::<Method>()).function)
            }
            Self::Class(known) => known.get() == Some(callable.cast()),
            Self::Builtin(_, definition) => {
                class == &raw mut ffi::PyCFunction_Type
                    && (*callable.cast::<Builtin>()).definition == *definition
            }
            Self::Descriptor(_, descriptor) => *descriptor == callable,
        }
    }
}
