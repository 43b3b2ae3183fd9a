//! Watches the dicts of globals and builtins, so that code can take a name that has kept its value for a constant.
//!
//! Names go by their hashes, since an equal string can stand for one. Two that collide only invalidate more.

use std::ffi::c_int;
use std::rc::{Rc, Weak};

use hashbrown::HashMap;
use ripcord_core::ir::Assumption;

use crate::cpython::*;
use crate::jit;
use crate::profile::{Profile, Scope};

const DEALLOCATED: c_int = 5;
/// A name that has changed this often while it was watched is a variable.
const MOST_CHANGES: u8 = 3;

#[derive(Default)]
struct Name {
    /// That it has its present value, or stays absent.
    assumption: Option<Assumption>,
    changes: u8,
}

#[derive(Default)]
struct Namespace {
    /// Those that recorded code has used.
    names: HashMap<isize, Name>,
    /// The code whose scope this is, or was.
    users: Vec<Weak<Profile>>,
}

#[derive(Default)]
struct Watcher {
    id: c_int,
    namespaces: HashMap<Object, Namespace>,
    /// Odd, as those of profiles are even.
    next_assumption: u32,
}

static WATCHER: Global<Option<Watcher>> = Global::new(None);

unsafe fn watcher<'a>() -> &'a mut Watcher {
    WATCHER.get().as_mut().expect("the JIT has been switched on")
}

/// Says whether a watcher was to be had.
pub(crate) unsafe fn watch() -> bool {
    let id = super::last_watcher(|| PyDict_AddWatcher(on_event), |id| ffi::PyDict_ClearWatcher(id));
    *WATCHER.get() = id.map(|id| Watcher { id, next_assumption: 1, ..Watcher::default() });
    id.is_some()
}

/// The bits of a dict's watchers but for ours, and for CPython's of modules, which only looks for lazy imports.
pub(crate) unsafe fn other_watchers() -> u64 {
    DICT_WATCHERS & !MODULE_WATCHER & !(1 << watcher().id)
}

/// Gives code the scope of a frame that runs it, in place of any other.
#[cold]
pub(crate) unsafe fn bind(profile: &Rc<Profile>, scope: Scope) {
    if profile.fixed_scope().is_some() {
        unbind(profile, Profile::MOST_SCOPE_CHANGES);
    } else if [scope.globals, scope.builtins]
        .iter()
        .any(|&dict| class_of(dict) != &raw mut ffi::PyDict_Type)
    {
        profile.scope_changes.set(Profile::MOST_SCOPE_CHANGES);
    } else {
        profile.scope.set(scope);
        for dict in [scope.globals, scope.builtins] {
            let users = &mut namespace(dict).users;
            if users.len() == users.capacity() {
                users.retain(|user| user.strong_count() > 0);
                users.reserve(users.len());
            }
            users.push(Rc::downgrade(profile));
        }
    }
}

unsafe fn namespace<'a>(dict: Object) -> &'a mut Namespace {
    ffi::PyDict_Watch(watcher().id, dict);
    watcher().namespaces.entry(dict).or_default()
}

/// Watches a module's dict from now on.
pub(crate) unsafe fn watch_dict(dict: Object) -> Object {
    namespace(dict);
    dict
}

unsafe fn unbind(profile: &Profile, changes: u8) {
    profile.scope.set(Scope::UNKNOWN);
    profile.scope_changes.set(profile.scope_changes.get() + changes);
    jit::invalidate_profile(profile);
}

unsafe fn name<'a>(dict: Object, key: Object) -> Option<&'a mut Name> {
    Some(watcher().namespaces.get_mut(&dict)?.names.entry(ffi::PyObject_Hash(key)).or_default())
}

/// Starts to count a name's changes.
pub(crate) unsafe fn note_use(dict: Object, key: Object) {
    name(dict, key);
}

/// The assumption that a name of a watched dict stays as it is, unless that is a variable.
pub(crate) unsafe fn assume_constant(dict: Object, key: Object) -> Option<Assumption> {
    let (fresh, name) =
        (watcher().next_assumption, name(dict, key).filter(|name| name.changes < MOST_CHANGES)?);
    let assumption = *name.assumption.get_or_insert(Assumption(fresh));
    watcher().next_assumption = fresh.wrapping_add(2);
    Some(assumption)
}

/// Whether no code will ever take the name for a constant, so that it can be assigned behind our watcher's back.
pub(crate) unsafe fn is_variable(dict: Object, key: Object) -> bool {
    name(dict, key).is_some_and(|name| name.changes >= MOST_CHANGES)
}

/// It comes before the change. The key is not a string if all of the dict changes, and may not be one otherwise.
unsafe extern "C" fn on_event(event: c_int, dict: Object, key: Object, _: Object) -> c_int {
    let Some(namespace) = watcher().namespaces.get_mut(&dict) else { return 0 };
    let change = |name: &mut Name| {
        name.changes = name.changes.saturating_add(1);
        name.assumption.take()
    };
    if !key.is_null() && class_of(key) == &raw mut ffi::PyUnicode_Type {
        let broken = namespace.names.get_mut(&ffi::PyObject_Hash(key)).and_then(change);
        broken.into_iter().for_each(|assumption| jit::invalidate(assumption));
        return 0;
    }
    let broken: Vec<_> = namespace.names.values_mut().filter_map(change).collect();
    broken.into_iter().for_each(|assumption| jit::invalidate(assumption));
    if event == DEALLOCATED {
        let users =
            watcher().namespaces.remove(&dict).into_iter().flat_map(|namespace| namespace.users);
        let uses_it = |user: &Rc<Profile>| {
            [user.scope.get().globals, user.scope.get().builtins].contains(&dict)
        };
        users.filter_map(|user| user.upgrade()).filter(uses_it).for_each(|user| unbind(&user, 1));
    }
    0
}
