//! Freeing objects where no Python code may run, because the frames that it could look at do not exist.
//!
//! A dying container gives up its contents one by one, in CPython's order. If one of them cannot end quietly, the container stays,
//! without those before it. Nothing can see that, and CPython's own deallocator later goes on from there.

use super::allocation::{self, free_block, untrack};

use super::mortality::{Anatomy, DEEPEST, rehearse};
use super::{dicts, sets};
use crate::cpython::*;
use crate::feedback::kinds;
use crate::jit::{interpreter, report, request_chores};
use crate::{frames, generators};

const WORD: usize = size_of::<Object>();

/// The last references that compiled code gave up without a `drop`, to objects that do not end quietly.
static DEFERRED: Global<Vec<Object>> = Global::new(Vec::new());

#[inline(always)]
unsafe fn count(object: Object) -> *mut i32 {
    &raw mut (*object.cast::<Header>()).count
}

/// Gives up a reference if that is quiet.
#[inline(always)]
unsafe fn lose(object: Object, depth: usize) -> Option<()> {
    match *count(object) {
        1 => dismantle(object, depth + 1)?,
        // An immortal object's is negative.
        many => *count(object) = many - i32::from(many > 0),
    }
    Some(())
}

#[inline(always)]
unsafe fn clear(place: *mut Object, depth: usize) -> Option<()> {
    if !(*place).is_null() {
        lose(*place, depth)?;
        *place = NULL;
    }
    Some(())
}

/// Runs the deallocator of an object that holds nothing more that could die.
#[inline(always)]
unsafe fn destroy(object: Object) {
    *count(object) = 0;
    (*class_of(object)).tp_dealloc.unwrap_unchecked()(object);
}

/// Gives up the last reference to an object, if that is quiet.
#[inline(always)]
unsafe fn dismantle(object: Object, depth: usize) -> Option<()> {
    let class = class_of(object);
    let is_kept = if class == &raw mut ffi::PyFloat_Type {
        (*interpreter()).free_floats.push(object, MOST_FREE_FLOATS)
    } else if class == &raw mut ffi::PyLong_Type {
        one_digit(object).is_some() && (*interpreter()).free_ints.push(object, MOST_FREE_INTS)
    } else if class == &raw mut ffi::PyUnicode_Type {
        false
    } else {
        return dismantle_other(object, depth);
    };
    if !is_kept {
        destroy(object);
    }
    Some(())
}

#[inline(never)]
unsafe fn dismantle_other(object: Object, depth: usize) -> Option<()> {
    match Anatomy::of(object) {
        Anatomy::Unknown => return None,
        _ if depth > DEEPEST => return None,
        Anatomy::Leaf => destroy(object),
        Anatomy::Tuple => tuple(object, depth)?,
        Anatomy::List => list(object, depth)?,
        Anatomy::Dict if (*object.cast::<Dict>()).values.is_null() => dict(object, depth)?,
        Anatomy::Set => set(object, depth)?,
        Anatomy::Instance if !has_dict(object) => instance(object, depth)?,
        Anatomy::Function if is_bare(object.cast()) => function(object, depth)?,
        Anatomy::Method => method(object, depth)?,
        Anatomy::Generator if is_spent(object.cast()) => generator(object, depth)?,
        Anatomy::Cell => {
            clear(&raw mut (*object.cast::<Cell>()).content, depth)?;
            free_block(object, size_of::<Cell>() / WORD);
        }
        _ => rehearse(object).then(|| release(object))?,
    }
    Some(())
}

#[inline(always)]
unsafe fn tuple(tuple: Object, depth: usize) -> Option<()> {
    let (length, items) =
        (tuple_items(tuple).len(), (&raw mut (*tuple.cast::<Tuple>()).items).cast::<Object>());
    (0..length).rev().try_for_each(|index| clear(items.add(index), depth))?;
    untrack(tuple);
    if !allocation::free_tuples(length).is_some_and(|list| list.push(tuple, MOST_FREE_TUPLES)) {
        destroy(tuple);
    }
    Some(())
}

#[inline(always)]
unsafe fn list(list: Object, depth: usize) -> Option<()> {
    let List { items, length, .. } = *list.cast();
    (0..length).rev().try_for_each(|index| clear(items.add(index), depth))?;
    (*list.cast::<List>()).length = 0;
    destroy(list);
    Some(())
}

unsafe fn dict(dict: Object, depth: usize) -> Option<()> {
    let keys = (*dict.cast::<Dict>()).keys;
    if (*keys).owners == 1 {
        for entry in (0..(*keys).entries).map(|index| dicts::entry(keys, index)) {
            clear(&raw mut (*entry).key, depth)?;
            clear(&raw mut (*entry).value, depth)?;
        }
        (*keys).entries = 0;
    }
    destroy(dict);
    Some(())
}

unsafe fn set(set: Object, depth: usize) -> Option<()> {
    let Set { mut length, table: mut entry, .. } = *set.cast();
    while length > 0
        && (!sets::is_in_use(entry)
            || clear(&raw mut (*entry).key, depth).inspect(|()| length -= 1).is_some())
    {
        entry = entry.add(1);
    }
    (*set.cast::<Set>()).length = length;
    (length == 0).then(|| destroy(set))
}

#[inline(always)]
unsafe fn has_dict(instance: Object) -> bool {
    has_flag(class_of(instance), HAS_MANAGED_DICT) && !(*field(instance, MANAGED_DICT)).is_null()
}

#[inline(always)]
unsafe fn instance(instance: Object, depth: usize) -> Option<()> {
    let (class, first) = (class_of(instance), instance.cast::<Object>());
    let mut words = (*class).tp_basicsize as usize / WORD;
    (size_of::<Header>() / WORD..words).try_for_each(|word| clear(first.add(word), depth))?;
    if has_flag(class, HAS_INLINE_VALUES) {
        let values = first.add(words).cast::<Values>();
        let (capacity, items) =
            (usize::from((*values).capacity), (&raw mut (*values).items).cast::<Object>());
        let held = if (*values).is_valid != 0 { capacity } else { 0 };
        (0..held).try_for_each(|index| clear(items.add(index), depth))?;
        words += allocation::words_of_values(capacity);
    }
    free_block(instance, words);
    Some(())
}

unsafe fn is_string(object: Object) -> bool {
    class_of(object) == &raw mut ffi::PyUnicode_Type
}

/// Whether nothing that matters dies with a function but its defaults and its closure.
unsafe fn is_bare(function: *mut Function) -> bool {
    let function = &*function;
    let extras = [
        function.keyword_defaults,
        function.dict,
        function.annotations,
        function.annotate,
        function.type_parameters,
    ];
    let texts = [function.name, function.qualified_name, function.module, function.documentation];
    // The globals may be the builtins too.
    let is_shared = |object: Object, references| *count(object) as u32 > references;
    extras.into_iter().all(|extra| extra.is_null())
        && texts.into_iter().all(|text| text.is_null() || is_immortal(text) || is_string(text))
        && is_shared(function.globals, 2)
        && is_shared(function.builtins, 2)
        && is_shared(function.code.cast(), 1)
}

/// Its defaults may hold the other references to its globals or its code.
unsafe fn function(function: Object, depth: usize) -> Option<()> {
    clear(&raw mut (*function.cast::<Function>()).defaults, depth)?;
    clear(&raw mut (*function.cast::<Function>()).closure, depth)?;
    let &Function {
        globals,
        builtins,
        name,
        qualified_name,
        code,
        documentation,
        module,
        version,
        ..
    } = &*is_bare(function.cast()).then_some(function)?.cast();
    let by_version = (&raw mut (*interpreter()).functions_by_version).cast::<[Object; 2]>();
    let [known, _] = &mut *by_version.add(version as usize % FUNCTIONS_BY_VERSION);
    if *known == function {
        *known = NULL;
    }
    free_block(function, allocation::FUNCTION_WORDS);
    [globals, builtins, name, qualified_name, code.cast(), documentation, module]
        .into_iter()
        .for_each(|held| release_unless_null(held));
    Some(())
}

unsafe fn method(method: Object, depth: usize) -> Option<()> {
    for place in
        [&raw mut (*method.cast::<Method>()).function, &raw mut (*method.cast::<Method>()).receiver]
    {
        lose(*place, depth)?;
        *place = ffi::Py_None();
    }
    destroy(method);
    Some(())
}

/// Whether a generator holds only its frame, its names and a code object that others have too.
#[inline(always)]
unsafe fn is_spent(generator: *mut Generator) -> bool {
    let (Generator { name, qualified_name, origin, handled, .. }, code) =
        (&*generator, (*generators::frame_of(generator)).code);
    let is_shared = !code.is_owned() || *count(code.object()) > 1;
    let holds_more = !handled.is_null()
        || class_of(generator.cast()) == &raw mut ffi::PyCoro_Type && !origin.is_null();
    is_shared
        && !holds_more
        && is_string(*name)
        && is_string(*qualified_name)
        && class_of(code.object()) == &raw mut ffi::PyCode_Type
}

#[inline(always)]
unsafe fn generator(generator: Object, depth: usize) -> Option<()> {
    let frame = generators::frame_of(generator.cast());
    if (*generator.cast::<Generator>()).state != FINISHED {
        let slots = (*frame).stack_pointer.offset_from_unsigned(frames::local(frame, 0));
        let places = (0..slots).rev().map(move |slot| frames::local(frame, slot));
        for place in places.chain([&raw mut (*frame).function]) {
            if (*place).is_owned() {
                lose((*place).object(), depth)?;
            }
            *place = Ref::NULL;
        }
        (*generator.cast::<Generator>()).state = FINISHED;
        is_spent(generator.cast()).then_some(())?;
    }
    let (Generator { name, qualified_name, .. }, code) =
        (generator.cast::<Generator>().read(), (*frame).code);
    free_block(generator, allocation::words_of_generator(code.object().cast()));
    code.close();
    [name, qualified_name].into_iter().for_each(|name| release(name));
    Some(())
}

/// Whether a site that frees this object must do so with its frames published. A large container is taken to be plain.
pub(crate) unsafe fn is_awkward(object: Object) -> bool {
    const MOST_EXAMINED: usize = 64;
    let length = match kinds::of_class(class_of(object)) {
        kinds::DICT => (*object.cast::<Dict>()).length,
        kinds::SET | kinds::FROZEN_SET => (*object.cast::<Set>()).length,
        kinds::LIST | kinds::TUPLE => (*object.cast::<List>()).length,
        _ => 0,
    };
    length <= MOST_EXAMINED && !rehearse(object)
}

/// Whether giving up a reference to an object would be quiet.
#[inline]
pub(crate) unsafe fn may_lose(object: Object) -> bool {
    *count(object) != 1 || rehearse(object)
}

/// Gives up the last reference to an object, if that is quiet. Says whether it was.
pub(crate) unsafe extern "C" fn try_free(object: Object) -> bool {
    dismantle(object, 0).is_some()
}

/// Gives up the last reference to an object, now or as soon as Python code may run.
pub(crate) unsafe extern "C" fn free(object: Object) {
    if dismantle(object, 0).is_none() {
        report::counters().late_frees += 1;
        DEFERRED.get().push(object);
        request_chores();
    }
}

/// Closes a reference where Python code may run. If the object ends quietly, its memory is kept for the next.
#[inline]
pub(crate) unsafe fn recycle(reference: Ref) {
    if !(reference.is_owned() && *count(reference.object()) == 1 && try_free(reference.object())) {
        reference.close();
    }
}

pub(crate) unsafe fn release_quietly(reference: Ref) {
    if reference.is_owned() && *count(reference.object()) == 1 {
        free(reference.object());
    } else {
        reference.close();
    }
}

pub(crate) unsafe fn release_deferred() {
    std::mem::take(DEFERRED.get()).into_iter().for_each(|object| release(object));
}
