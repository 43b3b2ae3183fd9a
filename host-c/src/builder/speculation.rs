//! States, guards, assumptions and the language's own operations.

use ripcord_core::ir::{Assumption, Check, ObjectKind, Point, Site, Slot, TypeSet};
use smallvec::SmallVec;

use super::{build, ripcord_builder};
use crate::code::{self, ripcord_reason, ripcord_type_set};
use crate::id::*;
use crate::pointer::{array, required};
use crate::schema::ripcord_layout;
use crate::status::{Result, ripcord_status};

/// What an exit reports. All zeros make a failed guard with no frames.
#[repr(C)]
pub struct ripcord_site_info {
    /// The frames to rebuild. A site that only unwinds needs none.
    pub state: ripcord_state,
    pub reason: ripcord_reason,
    /// What went wrong, for people.
    pub description: ripcord_symbol,
    /// The value that was not as expected, or the exception that is raised.
    pub guilty: ripcord_value,
    /// Whether there is a `name`.
    pub has_name: bool,
    /// Your number for the variable or field concerned.
    pub name: u32,
    /// Whether a null check, a division or a stack check may be left to the processor's faults.
    pub is_implicit: bool,
}

/// Describes the interpreter's frame slot by slot, for a translation that does not use ripcord_start_frame(). `function` is your
/// number for it, and `position` is where it resumes. A zero value is a dead slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_new_state(
    b: *mut ripcord_builder,
    function: u32,
    position: u32,
    slots: *const ripcord_value,
    count: usize,
) -> ripcord_state {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let slots = unsafe { array(slots, count) }?;
        let slot = |&value| Ok(ids.optional_value(value)?.map_or(Slot::Dead, Slot::Value));
        let slots: SmallVec<[Slot; 16]> = slots.iter().map(slot).collect::<Result<_>>()?;
        Ok(b.state(Point::new(function, position), &slots))
    })
}

/// The site of a guard that resumes at `state`.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_site_at(b: *mut ripcord_builder, state: ripcord_state) -> ripcord_site {
    build(b, |b, ids| Ok(b.site(Site::at(ids.state(b, state)?))))
}

/// Any other site.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_new_site(
    b: *mut ripcord_builder,
    info: Option<&ripcord_site_info>,
) -> ripcord_site {
    build(b, |b, ids| {
        let info = required(info)?;
        Ok(b.site(Site {
            state: ids.optional_state(b, info.state)?,
            reason: code::reason(info.reason)?,
            description: ids.declared.symbol(ids.jit.stamp, info.description)?,
            name: info.has_name.then_some(info.name),
            guilty: ids.optional_value(info.guilty)?,
            check: if info.is_implicit { Check::Implicit } else { Check::Explicit },
        }))
    })
}

/// Exits at `site` unless the condition is true. The interpreter repeats what ran since the site's state, so nothing that the
/// program can see may lie between them.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_guard(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    site: ripcord_site,
) -> ripcord_status {
    build(b, |b, ids| Ok(_ = b.guard(ids.value(condition)?, ids.site(site)?)))
}

/// Ends the block with an exit: a guard that always fails.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_exit(b: *mut ripcord_builder, site: ripcord_site) -> ripcord_status {
    build(b, |b, ids| Ok(b.exit(ids.site(site)?)))
}

/// Exits at `site` if the native stack is low. Put it first in every function that may recurse.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_check_stack(
    b: *mut ripcord_builder,
    site: ripcord_site,
) -> ripcord_status {
    build(b, |b, ids| Ok(_ = b.check_stack(ids.site(site)?)))
}

/// Relies on a fact from here on, at no cost. `assumption` is your number for it. After ripcord_invalidate(), code that gets
/// here exits to `state`. Repeat this wherever the fact is used.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_assume(
    b: *mut ripcord_builder,
    assumption: u32,
    state: ripcord_state,
) -> ripcord_status {
    build(b, |b, ids| Ok(_ = b.assume(Assumption(assumption), ids.state(b, state)?)))
}

/// Exits to `state` if the thread has been interrupted. Put one in every loop.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_poll(b: *mut ripcord_builder, state: ripcord_state) -> ripcord_status {
    build(b, |b, ids| Ok(_ = b.poll(ids.state(b, state)?)))
}

/// Says how often the profile saw this point reached. If it is rare and has a state, inlining may leave out what follows.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_frequency(
    b: *mut ripcord_builder,
    times: u32,
    state: ripcord_state,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.count(times, ids.optional_state(b, state)?)))
}

/// Refuses to be inlined, unless this point is left out.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_refuse_inlining(
    b: *mut ripcord_builder,
    reason: ripcord_symbol,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.refuse_inlining(ids.declared.symbol(ids.jit.stamp, reason)?)))
}

/// Whether a reference has one of these types. Your `expand` builds the tests that optimization leaves.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_type_test(
    b: *mut ripcord_builder,
    reference: ripcord_value,
    types: ripcord_type_set,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.type_test(ids.value(reference)?, TypeSet(types))))
}

/// Promises that a reference has one of these types.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_has_type(
    b: *mut ripcord_builder,
    reference: ripcord_value,
    types: ripcord_type_set,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.has_type(ids.value(reference)?, TypeSet(types))))
}

/// Boxes a raw value. A box that only states and ripcord_unbox() see is never made.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_box(
    b: *mut ripcord_builder,
    rule: ripcord_box_rule,
    raw: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.box_value(*ids.jit.stamp.row(rule, &ids.declared.rules)?, ids.value(raw)?))
    })
}

/// Unboxes a reference that is known to have the rule's types.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_unbox(
    b: *mut ripcord_builder,
    rule: ripcord_box_rule,
    boxed: ripcord_value,
) -> ripcord_value {
    build(
        b,
        |b, ids| Ok(b.unbox(*ids.jit.stamp.row(rule, &ids.declared.rules)?, ids.value(boxed)?)),
    )
}

/// Declares a kind of object for this function alone, as ripcord_declare_local() does a callee.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare_local_object_kind(
    b: *mut ripcord_builder,
    key: u32,
    layout: Option<&ripcord_layout>,
) -> ripcord_object_kind {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let layout = unsafe { required(layout)?.read(ids.jit) }?;
        Ok(b.object_kind(key, layout))
    })
}

/// Makes an object, with a value for each of the kind's fields. One that does not escape is made only by exits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_allocate(
    b: *mut ripcord_builder,
    kind: ripcord_object_kind,
    fields: *const ripcord_value,
    count: usize,
) -> ripcord_value {
    build(b, |b, ids| {
        // SAFETY: C's promise about pointers.
        let fields = unsafe { ids.values(fields, count) }?;
        Ok(b.allocate(ObjectKind::numbered(ids.jit.stamp.number(kind)?), &fields))
    })
}

/// Keeps a reference a root, or a counted object alive, up to here.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_keep_alive(
    b: *mut ripcord_builder,
    reference: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.keep_alive(ids.value(reference)?)))
}

/// Takes over the caller's reference to a counted parameter, as a function must that is declared to steal it. Do this first.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_adopt(
    b: *mut ripcord_builder,
    parameter: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.adopt(ids.value(parameter)?)))
}

/// Gives up a counted reference exactly here. If it was the last, its finalizer runs, and a stack walk from that finds `state`.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_drop(
    b: *mut ripcord_builder,
    reference: ripcord_value,
    state: ripcord_state,
) -> ripcord_status {
    build(b, |b, ids| Ok(_ = b.drop(ids.value(reference)?, ids.state(b, state)?)))
}
