//! Attributes, globals, cells, the names of a module or a class body, and imports.

use std::ffi::CStr;

use super::{operations, status};
use crate::cpython::*;
use crate::frames::{code_of, local};

unsafe fn raise_undefined(thread: *mut ThreadState, name: Object) -> Object {
    _PyEval_FormatExcCheckArg(
        thread,
        ffi::PyExc_NameError,
        c"name '%.200s' is not defined".as_ptr(),
        name,
    );
    NULL
}

/// The frame's namespace. If it has none, this raises with a format of the name.
unsafe fn namespace(thread: *mut ThreadState, format: &CStr, name: Object) -> Option<Object> {
    let namespace = (*(*thread).frame).namespace;
    if namespace.is_null() {
        ffi::PyErr_Format(ffi::PyExc_SystemError, format.as_ptr(), name);
    }
    (!namespace.is_null()).then_some(namespace)
}

unsafe fn cell(thread: *mut ThreadState, slot: u32) -> *mut Cell {
    local((*thread).frame, slot as usize).read().object().cast()
}

unsafe fn content(thread: *mut ThreadState, slot: u32) -> Object {
    let content = (*cell(thread, slot)).content;
    if content.is_null() {
        _PyEval_FormatExcUnbound(thread, code_of((*thread).frame), slot as i32);
        return NULL;
    }
    retain(content)
}

unsafe fn global(thread: *mut ThreadState, name: Object) -> Object {
    let (frame, mut value) = ((*thread).frame, Ref::NULL);
    _PyEval_LoadGlobalStackRef((*frame).globals, (*frame).builtins, name, &raw mut value);
    if value.is_null() { NULL } else { value.into_object() }
}

/// The value, with a lazy import carried out, or null for a failure. `None` if the mapping lacks the name.
unsafe fn look_up(thread: *mut ThreadState, mapping: Object, name: Object) -> Option<Object> {
    let mut value = NULL;
    if ffi::PyMapping_GetOptionalItem(mapping, name, &raw mut value) == 0 {
        return None;
    } else if value.is_null() || class_of(value) != &raw mut PyLazyImport_Type {
        return Some(value);
    }
    let imported = _PyLazyImport_Reify(thread, value, name, mapping);
    release(value);
    Some(imported)
}

operations! {
    load_attribute = |_, instruction, operands| operands.close(1, ffi::PyObject_GetAttr(operands.object(0), instruction.object));

    load_method = |thread, instruction, operands| {
        let mut receiver = Ref::NULL;
        let method = _Py_LoadAttr_StackRefSteal(thread, operands.get(0).normal(), instruction.object, &raw mut receiver);
        operands.set(1, if method.is_null() { Ref::NULL } else { receiver });
        if method.is_null() { NULL } else { method.into_object() }
    };

    store_attribute = |_, instruction, operands| {
        operands.close(2, status(ffi::PyObject_SetAttr(operands.object(1), instruction.object, operands.object(0))))
    };

    delete_attribute = |_, instruction, operands| {
        operands.close(1, status(ffi::PyObject_SetAttr(operands.object(0), instruction.object, NULL)))
    };

    load_special = |_, instruction, operands| {
        let (special, receiver) = (_Py_SpecialMethods.as_ptr().add(instruction.argument as usize), operands.get(0).normal());
        let mut pair = [Ref::NULL, receiver];
        let code = _PyObject_LookupSpecialMethod((*special).name, pair.as_mut_ptr());
        if code > 0 {
            operands.set(1, pair[1]);
            return pair[0].into_object();
        } else if code == 0 {
            let can_suggest = _PyEval_SpecialMethodCanSuggest(receiver.object(), instruction.argument as i32) != 0;
            let format = if can_suggest { (*special).suggestion } else { (*special).error };
            ffi::PyErr_Format(ffi::PyExc_TypeError, format, receiver.object());
        }
        close_all(pair.as_ptr(), pair.len());
        operands.set(1, Ref::NULL);
        NULL
    };

    load_from_super = |_, instruction, operands| {
        let [callable, class, receiver] = operands.objects();
        let (wants_method, mut is_method) = (instruction.argument & 1 != 0, 0);
        let attribute = if callable == (&raw mut ffi::PySuper_Type).cast() && is_class(class) {
            let is_plain = crate::classes::has_generic_attributes(class_of(receiver));
            let found = if wants_method && is_plain { &raw mut is_method } else { std::ptr::null_mut() };
            let attribute = _PySuper_Lookup(class.cast(), receiver, instruction.object, found);
            if !attribute.is_null() && is_method != 0 {
                retain(receiver);
            }
            operands.close(3, attribute)
        } else {
            let count = (instruction.argument & 2) as usize;
            let proxy = operands.close(3, ffi::PyObject_Vectorcall(callable, [class, receiver].as_ptr(), count, NULL));
            let attribute = if proxy.is_null() { NULL } else { ffi::PyObject_GetAttr(proxy, instruction.object) };
            release_unless_null(proxy);
            attribute
        };
        operands.set(1, if !attribute.is_null() && is_method != 0 { Ref::owning(receiver) } else { Ref::NULL });
        attribute
    };

    load_global = |thread, instruction, operands| {
        if instruction.argument & 1 != 0 {
            operands.set(1, Ref::NULL);
        }
        global(thread, instruction.object)
    };

    store_global = |thread, instruction, operands| {
        operands.close(1, status(ffi::PyDict_SetItem((*(*thread).frame).globals, instruction.object, operands.object(0))))
    };

    delete_global = |thread, instruction, _| match ffi::PyDict_Pop((*(*thread).frame).globals, instruction.object, std::ptr::null_mut()) {
        0 => raise_undefined(thread, instruction.object),
        code => status(code),
    };

    load_name = |thread, instruction, _| _PyEval_LoadName(thread, (*thread).frame, instruction.object);

    store_name = |thread, instruction, operands| {
        let namespace = namespace(thread, c"no locals found when storing %R", instruction.object);
        let store = |namespace| ffi::PyObject_SetItem(namespace, instruction.object, operands.object(0));
        operands.close(1, status(namespace.map_or(-1, store)))
    };

    delete_name = |thread, instruction, _| match namespace(thread, c"no locals when deleting %R", instruction.object) {
        Some(namespace) if ffi::PyObject_DelItem(namespace, instruction.object) == 0 => ffi::Py_None(),
        Some(_) => raise_undefined(thread, instruction.object),
        None => NULL,
    };

    load_namespace = |thread, _, _| namespace(thread, c"no locals found", NULL).map_or(NULL, |namespace| retain(namespace));

    set_up_annotations = |thread, _, _| {
        let Some(namespace) = namespace(thread, c"no locals found when setting up annotations", NULL) else { return NULL };
        let (name, mut annotations) = (crate::jit::names().annotations, NULL);
        let mut code = ffi::PyMapping_GetOptionalItem(namespace, name, &raw mut annotations);
        if code == 0 {
            annotations = ffi::PyDict_New();
            code = if annotations.is_null() { -1 } else { ffi::PyObject_SetItem(namespace, name, annotations) };
        }
        release_unless_null(annotations);
        status(code)
    };

    load_class_builder = |thread, _, _| {
        let (name, mut builder) = (crate::jit::names().build_class, NULL);
        if ffi::PyMapping_GetOptionalItem((*(*thread).frame).builtins, name, &raw mut builder) == 0 {
            ffi::PyErr_SetString(ffi::PyExc_NameError, c"__build_class__ not found".as_ptr());
        }
        builder
    };

    load_cell = |thread, instruction, _| content(thread, instruction.argument);

    store_cell = |thread, instruction, operands| {
        let place = &raw mut (*cell(thread, instruction.argument)).content;
        release_unless_null(place.replace(operands.get(0).into_object()));
        ffi::Py_None()
    };

    clear_cell = |thread, instruction, _| {
        let old = content(thread, instruction.argument);
        if old.is_null() {
            return NULL;
        }
        (*cell(thread, instruction.argument)).content = NULL;
        release(old);
        release(old);
        ffi::Py_None()
    };

    load_from_dict_or_cell = |thread, instruction, operands| {
        let name = tuple_items((*code_of((*thread).frame)).local_names)[instruction.argument as usize];
        let value = look_up(thread, operands.object(0), name);
        operands.close(1, value.unwrap_or_else(|| content(thread, instruction.argument)))
    };

    load_from_dict_or_globals = |thread, instruction, operands| {
        let value = look_up(thread, operands.object(0), instruction.object);
        operands.get(0).close();
        value.unwrap_or_else(|| global(thread, instruction.object))
    };

    import = |thread, instruction, operands| {
        const IS_EAGER: u32 = 2;
        let Frame { builtins, globals, namespace, .. } = *(*thread).frame;
        let (name, level, from) = (instruction.object, operands.object(0), operands.object(1));
        operands.close(2, if instruction.argument & IS_EAGER != 0 {
            _PyEval_ImportName(thread, builtins, globals, namespace, name, from, level)
        } else {
            _PyEval_LazyImportName(thread, builtins, globals, namespace, name, from, level, (instruction.argument & 1) as i32)
        })
    };

    import_from = |thread, instruction, operands| match operands.below(1) {
        module if class_of(module) == &raw mut PyLazyImport_Type => {
            _PyEval_LazyImportFrom(thread, (*thread).frame, module, instruction.object)
        }
        module => _PyEval_ImportFrom(thread, module, instruction.object),
    };
}
