//! Addresses, loads and stores.

use core::mem::offset_of;

use ripcord_core::ir::{Scale, Type};

use super::{build, ripcord_builder};
use crate::code::{self, ripcord_opcode, ripcord_type};
use crate::id::*;
use crate::status::{RIPCORD_BAD_ARGUMENT, ripcord_status};
use crate::thread::ripcord_thread;

/// The running thread's user pointer, as a RIPCORD_I64.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_user(b: *mut ripcord_builder) -> ripcord_value {
    build(b, |b, ids| {
        let (context, offset) = (b.context(), offset_of!(ripcord_thread, user) as i32);
        Ok(b.load(Type::I64, ids.declared.classes[0], context, offset))
    })
}

/// The content of a pinned register. Number zero is the context, which ripcord_context_user() takes.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pinned(b: *mut ripcord_builder, number: usize) -> ripcord_value {
    build(b, |b, _| Ok(b.pinned(number)))
}

/// A reference to an object, which the installed code keeps as a root. It must not move until the compile is over.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_object(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    bits: u64,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.object(ids.ty(r#type)?, bits)))
}

/// The address of new, uninitialized bytes in the native frame. They are aligned to 8, or to 16 if there are that many.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_stack_slot(b: *mut ripcord_builder, bytes: u32) -> ripcord_value {
    build(b, |b, _| {
        let slot = b.stack_slot(bytes);
        Ok(b.slot_address(slot))
    })
}

/// `base + index * scale + offset`, where the scale is 1, 2, 4 or 8. With a traced base, use it before the next collection.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_address(
    b: *mut ripcord_builder,
    base: ripcord_value,
    index: ripcord_value,
    scale: u32,
    offset: i32,
) -> ripcord_value {
    build(b, |b, ids| {
        let scale = Scale::ALL.iter().find(|known| known.factor() == u64::from(scale));
        let scale = scale.ok_or_else(|| RIPCORD_BAD_ARGUMENT.because("a scale is 1, 2, 4 or 8"))?;
        Ok(b.address(ids.value(base)?, ids.value(index)?, *scale, offset))
    })
}

/// Says that an address is part of `object`, or of a buffer that it owns, and returns it. Barriers are told of that object.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_interior(
    b: *mut ripcord_builder,
    object: ripcord_value,
    address: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.interior(ids.value(object)?, ids.value(address)?)))
}

/// Reads at `address + offset`. The address is a RIPCORD_I64 or a reference.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_load(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.load(ids.ty(r#type)?, ids.class(alias_class)?, ids.value(address)?, offset))
    })
}

/// Writes at `address + offset`. For a counted reference, the place must hold none yet.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_store(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| {
        Ok(b.store(ids.class(alias_class)?, ids.value(address)?, offset, ids.value(value)?))
    })
}

/// A load of a number that happens exactly as written, for a word that another thread or a device changes.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_volatile_load(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.volatile_load(ids.ty(r#type)?, ids.class(alias_class)?, ids.value(address)?, offset))
    })
}

/// A store of a number that happens exactly as written, after all earlier stores.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_volatile_store(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| {
        Ok(b.volatile_store(
            ids.class(alias_class)?,
            ids.value(address)?,
            offset,
            ids.value(value)?,
        ))
    })
}

/// A load that exits at `site` if the address is null.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_load_unless_null(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    site: ripcord_site,
) -> ripcord_value {
    build(b, |b, ids| {
        let (ty, site) = (ids.ty(r#type)?, ids.site(site)?);
        Ok(b.load_unless_null(ty, ids.class(alias_class)?, ids.value(address)?, offset, site))
    })
}

/// A load that exits at `site` if it faults, as it does on a guard page. Only the Linux host can catch faults.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_faulting_load(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    site: ripcord_site,
) -> ripcord_value {
    build(b, |b, ids| {
        let (ty, site) = (ids.ty(r#type)?, ids.site(site)?);
        Ok(b.faulting_load(ty, ids.class(alias_class)?, ids.value(address)?, offset, site))
    })
}

/// A store that exits at `site` if it faults, and then writes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_faulting_store(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
    site: ripcord_site,
) -> ripcord_status {
    build(b, |b, ids| {
        let (value, site) = (ids.value(value)?, ids.site(site)?);
        Ok(b.faulting_store(ids.class(alias_class)?, ids.value(address)?, offset, value, site))
    })
}

/// Overwrites a counted reference, and returns it. It is released unless it is used.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_exchange(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.exchange(ids.class(alias_class)?, ids.value(address)?, offset, ids.value(value)?))
    })
}

/// A RIPCORD_I64 as a counted reference, to an object that something in the class keeps alive until the class is next written.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_borrow(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| Ok(b.borrow(ids.class(alias_class)?, ids.value(address)?)))
}

/// Asks the processor to bring `address + offset` into its caches. It never faults.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_prefetch(
    b: *mut ripcord_builder,
    address: ripcord_value,
    offset: i32,
) -> ripcord_status {
    build(b, |b, ids| Ok(b.prefetch(ids.value(address)?, offset)))
}

/// Reads an aligned integer in one step. All that is atomic is sequentially consistent, and no access moves across it.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_atomic_load(
    b: *mut ripcord_builder,
    r#type: ripcord_type,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.atomic_load(ids.ty(r#type)?, ids.class(alias_class)?, ids.value(address)?, offset))
    })
}

/// Writes an aligned integer in one step.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_atomic_store(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
) -> ripcord_status {
    build(b, |b, ids| {
        Ok(b.atomic_store(ids.class(alias_class)?, ids.value(address)?, offset, ids.value(value)?))
    })
}

/// Any read-modify-write of an aligned integer, such as ripcord_atomic_add(). It gives what was there before.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_atomic_update(
    b: *mut ripcord_builder,
    opcode: ripcord_opcode,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    value: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.atomic_update(
            code::opcode(opcode)?,
            ids.class(alias_class)?,
            ids.value(address)?,
            offset,
            ids.value(value)?,
        ))
    })
}

/// Writes `replacement` if an aligned integer equals `expected`, in one step. It gives what was there before.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_compare_and_swap(
    b: *mut ripcord_builder,
    alias_class: ripcord_alias_class,
    address: ripcord_value,
    offset: i32,
    expected: ripcord_value,
    replacement: ripcord_value,
) -> ripcord_value {
    build(b, |b, ids| {
        Ok(b.compare_and_swap(
            ids.class(alias_class)?,
            ids.value(address)?,
            offset,
            ids.value(expected)?,
            ids.value(replacement)?,
        ))
    })
}

/// Makes other threads see every earlier access happen before any later one.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_fence(b: *mut ripcord_builder) -> ripcord_status {
    build(b, |b, _| Ok(b.fence()))
}
