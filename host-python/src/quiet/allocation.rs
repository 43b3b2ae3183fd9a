//! Making objects, mostly from the memory of those that compiled code has just freed.
//!
//! Numbers, tuples and lists share CPython's own lists of free objects. Instances, functions and generators have none there, so their blocks
//! are kept here, by size. A function that cannot fail [gives up the reserve](crate::jit::shortage) if it must.

use std::ptr::null_mut;

use ripcord_core::runtime::Rest;

use super::dicts::{self, Found};
use super::{Counted, unless_raised};
use crate::cpython::*;
use crate::jit::shortage::without_failing;
use crate::jit::{interpreter, names};

const WORD: usize = size_of::<Object>();
const LARGEST_BLOCK_WORDS: usize = 63;
pub(super) const FUNCTION_WORDS: usize = size_of::<Function>() / WORD;
const MOST_FREE_BLOCKS: isize = 64;

// SAFETY: a list that is all zeros is empty.
static BLOCKS: Global<[Freelist; LARGEST_BLOCK_WORDS + 1]> =
    Global::new(unsafe { std::mem::zeroed() });

impl Freelist {
    /// What is on a list has the link in its first word.
    #[inline(always)]
    unsafe fn pop(&mut self) -> Option<Object> {
        let first = Some(self.first).filter(|first| !first.is_null())?;
        (self.first, self.length) = (first.cast::<Object>().read(), self.length - 1);
        Some(first)
    }

    /// An object with one reference, and with the class that it had.
    #[inline(always)]
    unsafe fn revive(&mut self) -> Option<Object> {
        self.pop().inspect(|object| object.cast::<usize>().write(1))
    }

    /// Says whether there was room. A list that CPython has closed has a negative length.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, object: Object, most: isize) -> bool {
        let has_room = (0..most).contains(&self.length);
        if has_room {
            object.cast::<Object>().write(std::mem::replace(&mut self.first, object));
            self.length += 1;
        }
        has_room
    }
}

#[inline(always)]
pub(super) unsafe fn free_tuples<'a>(length: usize) -> Option<&'a mut Freelist> {
    let first = (&raw mut (*interpreter()).free_tuples).cast::<Freelist>();
    (1..=LONGEST_FREE_TUPLE).contains(&length).then(|| &mut *first.add(length - 1))
}

#[inline(always)]
unsafe fn link_of(object: Object) -> *mut Link {
    object.cast::<Link>().sub(1)
}

/// Lists an object with the collector.
#[inline(always)]
unsafe fn track(object: Object) {
    let (link, collector) = (link_of(object), &mut (*interpreter()).collector);
    let last = std::mem::replace(&mut (*collector.young).previous, link);
    (*last).next = link;
    (*link).previous = last.map_addr(|address| address | (*link).previous.addr() & LINK_FLAGS);
    (*link).next = collector.young;
    collector.tracked += 1;
}

#[inline(always)]
pub(super) unsafe fn untrack(object: Object) {
    let link = link_of(object);
    let (next, previous) =
        ((*link).next, (*link).previous.map_addr(|address| address & !LINK_FLAGS));
    if !next.is_null() {
        (*previous).next = next;
        (*next).previous =
            previous.map_addr(|address| address | (*next).previous.addr() & LINK_FLAGS);
        ((*link).next, (*link).previous) = (null_mut(), null_mut());
        (*interpreter()).collector.tracked -= 1;
    }
}

/// For a tuple that is given other items. The collector stops tracking one that has only plain ones.
#[inline]
pub(crate) unsafe extern "C" fn track_again(tuple: Counted) {
    if (*link_of(tuple.0)).next.is_null() {
        track(tuple.0);
    }
}

/// What lies before an object that the collector can track.
#[inline(always)]
unsafe fn prefix_words(class: Class) -> usize {
    size_of::<Link>() / WORD + if has_flag(class, HAS_PREHEADER) { 2 } else { 0 }
}

/// A tracked object of so many words, of which only the header is set. It leaves to CPython the allocation that starts a collection.
#[inline(always)]
unsafe fn reuse_block(class: Class, words: usize) -> Option<Object> {
    let (collector, prefix) = (&mut (*interpreter()).collector, prefix_words(class));
    if collector.allocations >= collector.threshold && collector.is_enabled != 0 {
        return None;
    }
    let block = BLOCKS.get().get_mut(prefix + words)?.pop()?.cast::<usize>();
    collector.allocations = collector.allocations.wrapping_add(1);
    let object: Object = block.add(prefix).cast();
    block.cast::<[usize; 2]>().write([0; 2]);
    (*link_of(object)).previous = null_mut();
    object.cast::<usize>().write(1);
    (*object.cast::<Header>()).class = retain(class.cast()).cast();
    track(object);
    Some(object)
}

/// Frees an object of at least so many words that the collector can track, and that holds nothing but its class.
#[inline(always)]
pub(super) unsafe fn free_block(object: Object, words: usize) {
    let (class, collector) = (class_of(object), &raw mut (*interpreter()).collector);
    let prefix = prefix_words(class);
    untrack(object);
    let keep = |list: &mut Freelist| list.push(object.byte_sub(prefix * WORD), MOST_FREE_BLOCKS);
    if BLOCKS.get().get_mut(prefix + words).is_some_and(keep) {
        (*collector).allocations -= i32::from((*collector).allocations > 0);
    } else {
        ffi::PyObject_GC_Del(object.cast());
    }
    release(class.cast());
}

/// Those of an instance's values, with their header and the order in which they were stored.
#[inline(always)]
pub(super) fn words_of_values(capacity: usize) -> usize {
    1 + capacity + capacity.div_ceil(WORD)
}

/// An instance without attributes, or null. Its class must derive from `object` through Python classes alone.
pub(crate) unsafe extern "C" fn make_instance(class: Class) -> Counted {
    #[inline(always)]
    unsafe fn reuse(class: Class) -> Option<Object> {
        let own = (*class).tp_basicsize as usize / WORD;
        let keys =
            has_flag(class, HAS_INLINE_VALUES).then(|| &*(*class.cast::<HeapClass>()).shared_keys);
        // CPython gives each of a class's first instances a place less than the last.
        if keys.is_some_and(|keys| keys.vacancies > 1) || !has_flag(class, ffi::Py_TPFLAGS_HAVE_GC)
        {
            return None;
        }
        let capacity = keys.map(|keys| keys.entries + keys.vacancies);
        let instance = reuse_block(class, own + capacity.map_or(0, words_of_values))?;
        for word in size_of::<Header>() / WORD..own + capacity.map_or(0, |capacity| 1 + capacity) {
            // A call of `memset` would take longer than these few stores.
            instance.cast::<usize>().add(word).write_volatile(0);
        }
        if let Some(capacity) = capacity {
            let values = &mut *instance.byte_add(own * WORD).cast::<Values>();
            (values.capacity, values.is_embedded, values.is_valid) = (capacity as u8, 1, 1);
        }
        Some(instance)
    }
    Counted(reuse(class).unwrap_or_else(|| unless_raised(ffi::PyType_GenericAlloc(class, 0))))
}

#[inline(always)]
pub(super) unsafe fn words_of_generator(code: *mut Code) -> usize {
    crate::generators::FRAME_OFFSET / WORD + (*code).frame_words as usize
}

/// A generator or a coroutine for a function, with a frame that is still to be filled. Null, with an exception, if there is no memory.
#[inline(always)]
pub(crate) unsafe fn generator_for(thread: *mut ThreadState, function: Object) -> *mut Generator {
    let Function { code, name, qualified_name, .. } = *function.cast();
    let class =
        match (*code).flags & (ffi::CO_GENERATOR | ffi::CO_COROUTINE | ffi::CO_ASYNC_GENERATOR) {
            ffi::CO_GENERATOR => Some(&raw mut ffi::PyGen_Type),
            ffi::CO_COROUTINE if (*thread).origin_depth == 0 => Some(&raw mut ffi::PyCoro_Type),
            _ => None,
        };
    let Some(object) = class.and_then(|class| reuse_block(class, words_of_generator(code))) else {
        return _Py_MakeCoro(function).cast();
    };
    let generator = &mut *object.cast::<Generator>();
    (generator.name, generator.qualified_name) = (retain(name), retain(qualified_name));
    (generator.weak_references, generator.origin) = (NULL, NULL);
    (generator.handled, generator.outer_handled) = (NULL, null_mut());
    object.cast()
}

pub(crate) unsafe extern "C" fn make_float(value: f64) -> Counted {
    Counted(without_failing(|| ffi::PyFloat_FromDouble(value)))
}

/// For one that is not cached.
pub(crate) unsafe extern "C" fn make_int(value: i64) -> Counted {
    let magnitude = value.unsigned_abs();
    let reused = (magnitude >> DIGIT_BITS == 0).then(|| (*interpreter()).free_ints.revive());
    let Some(int) = reused.flatten() else {
        return Counted(without_failing(|| ffi::PyLong_FromLong(value)));
    };
    let sign = if value < 0 { 2 } else { 0 };
    ((*int.cast::<Int>()).tag, (*int.cast::<Int>()).digit) =
        (1 << LENGTH_SHIFT | sign, magnitude as u32);
    Counted(int)
}

/// One that is not tracked, and whose items are still to be stored. The length must not be zero.
#[inline(always)]
unsafe fn new_tuple(length: usize) -> Object {
    let Some(tuple) = free_tuples(length).and_then(|list| list.revive()) else {
        let tuple = ffi::PyTuple_New(length as isize);
        return if tuple.is_null() {
            NULL
        } else {
            untrack(tuple);
            tuple
        };
    };
    (*tuple.cast::<Tuple>()).hash = -1;
    tuple
}

/// Its items are still to be stored.
pub(crate) unsafe extern "C" fn make_tuple(length: usize, is_tracked: bool) -> Counted {
    let tuple = without_failing(|| new_tuple(length));
    if is_tracked {
        track(tuple);
    }
    Counted(tuple)
}

/// As ever, it is tracked only if one of its items can be. Null, with an exception, if there is no memory.
#[inline(always)]
pub(crate) unsafe fn tuple_of(items: impl ExactSizeIterator<Item = Object>) -> Object {
    if items.len() == 0 {
        return ffi::PyTuple_New(0);
    }
    let (tuple, mut flags) = (new_tuple(items.len()), 0);
    for (index, item) in items.enumerate().take_while(|_| !tuple.is_null()) {
        (&raw mut (*tuple.cast::<Tuple>()).items).cast::<Object>().add(index).write(retain(item));
        flags |= (*class_of(item)).tp_flags;
    }
    if flags & ffi::Py_TPFLAGS_HAVE_GC != 0 {
        track(tuple);
    }
    tuple
}

/// Null, with an exception, if there is no memory.
#[inline(always)]
pub(super) unsafe fn list_of(items: impl ExactSizeIterator<Item = Object>) -> Object {
    let length = items.len();
    let buffer: *mut Object =
        if length == 0 { null_mut() } else { ffi::PyMem_Malloc(length * WORD).cast() };
    if buffer.is_null() && length > 0 {
        return ffi::PyErr_NoMemory();
    }
    let reused = (*interpreter()).free_lists.revive().inspect(|&list| track(list));
    let list = reused.unwrap_or_else(|| ffi::PyList_New(0));
    match list.cast::<List>().as_mut() {
        None => ffi::PyMem_Free(buffer.cast()),
        Some(list) => {
            items.enumerate().for_each(|(index, item)| buffer.add(index).write(retain(item)));
            (list.items, list.length, list.capacity) = (buffer, length, length);
        }
    }
    list
}

/// For a function's `*arguments`.
pub(crate) unsafe extern "C" fn collect_arguments(items: Rest<'_, Counted>) -> Counted {
    Counted(without_failing(|| tuple_of(items.iter().map(|item| item.0))))
}

/// For a function's `**keywords`. It takes a name, a value, another name and so on.
pub(crate) unsafe extern "C" fn collect_keywords(items: Rest<'_, Counted>) -> Counted {
    Counted(without_failing(|| {
        let (dict, mut items) = (Counted(ffi::PyDict_New()), items.iter());
        while let (false, Some(name), Some(value)) = (dict.0.is_null(), items.next(), items.next())
        {
            if dicts::set_item(dict, name, value).0.is_null() {
                release(dict.0);
                return NULL;
            }
        }
        dict.0
    }))
}

/// What `tuple.__new__` makes of an exact tuple for a subclass, or null.
pub(crate) unsafe extern "C" fn make_named_tuple(class: Class, items: Counted) -> Counted {
    let items = tuple_items(items.0);
    let tuple = unless_raised(ffi::PyType_GenericAlloc(class, items.len() as isize));
    if let Some(fields) = tuple.cast::<Tuple>().as_mut() {
        fields.hash = -1;
        let first = (&raw mut (*tuple.cast::<Tuple>()).items).cast::<Object>();
        items.iter().enumerate().for_each(|(index, &item)| first.add(index).write(retain(item)));
    }
    Counted(tuple)
}

/// It takes over the content, which may be null.
pub(crate) unsafe extern "C" fn make_cell(content: Counted) -> Counted {
    let reused = reuse_block(&raw mut ffi::PyCell_Type, size_of::<Cell>() / WORD);
    let cell = reused.unwrap_or_else(|| without_failing(|| ffi::PyCell_New(NULL)));
    (*cell.cast::<Cell>()).content = content.0;
    Counted(cell)
}

/// Null if a watcher would hear of it, or CPython would ask the frame for its builtins.
pub(crate) unsafe extern "C" fn make_function(code: Counted, globals: Object) -> Counted {
    let is_quiet = (*interpreter()).function_watchers == 0
        && (*(*globals.cast::<Dict>()).keys).kind == STRING_KEYS;
    let global = |name| match dicts::find(globals, Counted(name)) {
        Found::Value(place) => Some(*place),
        _ => None,
    };
    let Some(builtins) = is_quiet.then(|| global(names().builtins)).flatten() else {
        return Counted(NULL);
    };
    let code = code.0.cast::<Code>();
    let reused = ((*code).flags & HAS_DOCSTRING == 0)
        .then(|| reuse_block(&raw mut ffi::PyFunction_Type, FUNCTION_WORDS));
    let function = match reused.flatten() {
        Some(function) => {
            let is_module = ffi::PyModule_Check(builtins) != 0;
            let builtins = if is_module { ffi::PyModule_GetDict(builtins) } else { builtins };
            function
                .cast::<Header>()
                .add(1)
                .cast::<[Object; FUNCTION_WORDS - 2]>()
                .write([NULL; _]);
            let fields = &mut *function.cast::<Function>();
            (fields.globals, fields.builtins) = (retain(globals), retain(builtins));
            (fields.name, fields.qualified_name) =
                (retain((*code).short_name), retain((*code).name));
            (fields.code, fields.documentation) = (retain(code.cast()).cast(), ffi::Py_None());
            fields.module = global(names().name).map_or(NULL, |name| retain(name));
            fields.vectorcall = _PyFunction_Vectorcall as *const () as usize;
            function
        }
        None => unless_raised(ffi::PyFunction_New(code.cast(), globals)),
    };
    if !function.is_null() {
        _PyFunction_SetVersion(function, (*code).version);
    }
    Counted(function)
}
