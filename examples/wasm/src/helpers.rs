//! The native functions that compiled code calls. One that returns a `bool` says whether it succeeded,
//! and has changed nothing if its operands were out of bounds.

use std::ops::Range;

use crate::context::{Context, MemoryId, TableId};
use crate::error::Trap;
use crate::memory::span;
use crate::schema::SignatureId;
use crate::value::FunctionId;

const GROWTH_REFUSED: u32 = u32::MAX;

fn running_memory(context: &Context) -> MemoryId {
    context.state.memory.expect("code that uses a memory has one")
}

/// Copies `items` into `target` from `start` on.
pub(crate) fn write<T: Copy>(target: &mut [T], start: u32, items: &[T]) -> Option<()> {
    target.get_mut(start as usize..)?.get_mut(..items.len())?.copy_from_slice(items);
    Some(())
}

#[inline]
fn copy_within<T: Copy>(items: &mut [T], to: u32, from: u32, count: u32) -> bool {
    let fits = span(to.max(from), count).end <= items.len();
    if fits {
        items.copy_within(span(from, count), to as usize);
    }
    fits
}

#[inline]
fn fill<T: Copy>(items: &mut [T], range: Range<usize>, item: T) -> bool {
    items.get_mut(range).map(|items| items.fill(item)).is_some()
}

pub(crate) extern "C" fn memory_grow(context: &mut Context, pages: u32) -> u32 {
    let memory = running_memory(context);
    let before = context[memory].pages() as u32;
    let outcome = context[memory].grow(pages.into());
    context.publish_memory(memory);
    outcome.map_or(GROWTH_REFUSED, |()| before)
}

pub(crate) extern "C" fn memory_copy(
    context: &mut Context,
    to: u32,
    from: u32,
    count: u32,
) -> bool {
    let memory = running_memory(context);
    copy_within(context[memory].bytes(), to, from, count)
}

pub(crate) extern "C" fn memory_fill(
    context: &mut Context,
    to: u32,
    byte: u32,
    count: u32,
) -> bool {
    let memory = running_memory(context);
    fill(context[memory].bytes(), span(to, count), byte as u8)
}

pub(crate) extern "C" fn memory_init(
    context: &mut Context,
    to: u32,
    from: u32,
    count: u32,
    segment: u32,
) -> bool {
    let MemoryId(memory) = running_memory(context);
    let target = context.state.memories[memory as usize].bytes();
    let source = context.state.data[segment as usize].get(span(from, count));
    source.and_then(|source| write(target, to, source)).is_some()
}

pub(crate) extern "C" fn data_drop(context: &mut Context, segment: u32) {
    context.state.data[segment as usize] = Box::default();
}

pub(crate) extern "C" fn table_grow(
    context: &mut Context,
    reference: u64,
    count: u32,
    table: u32,
) -> u32 {
    let table = TableId(table);
    let before = context[table].elements.len() as u32;
    let outcome = context[table].grow(count.into(), reference);
    context.publish_table(table);
    outcome.map_or(GROWTH_REFUSED, |()| before)
}

pub(crate) extern "C" fn table_copy(
    context: &mut Context,
    to: u32,
    from: u32,
    count: u32,
    target: u32,
    source: u32,
) -> bool {
    match context.state.tables.get_disjoint_mut([target as usize, source as usize]) {
        Ok([target, source]) => {
            let source = source.elements.get(span(from, count));
            source.and_then(|source| write(&mut target.elements, to, source)).is_some()
        }
        Err(_same_table) => copy_within(&mut context[TableId(target)].elements, to, from, count),
    }
}

pub(crate) extern "C" fn table_fill(
    context: &mut Context,
    to: u32,
    reference: u64,
    count: u32,
    table: u32,
) -> bool {
    fill(&mut context[TableId(table)].elements, span(to, count), reference)
}

pub(crate) extern "C" fn table_init(
    context: &mut Context,
    to: u32,
    from: u32,
    count: u32,
    table: u32,
    segment: u32,
) -> bool {
    let target = &mut context.state.tables[table as usize].elements;
    let source = context.state.elements[segment as usize].get(span(from, count));
    source.and_then(|source| write(target, to, source)).is_some()
}

pub(crate) extern "C" fn element_drop(context: &mut Context, segment: u32) {
    context.state.elements[segment as usize] = Box::default();
}

/// Calls the pending function for a bridge, which has put `arguments` words in the transfer area.
pub(crate) extern "C" fn cross_bridge(
    context: &mut Context,
    signature: u32,
    arguments: u32,
) -> bool {
    let function = FunctionId(context.pending);
    let outcome = if context[function].signature == SignatureId(signature) {
        let arguments = context.transfer[..arguments as usize].to_vec();
        // SAFETY: validated code made the arguments, for this very signature.
        unsafe { context.call(function, &arguments) }
    } else {
        Err(Trap::SignatureMismatch.into())
    };
    context.state.failure = outcome.err();
    context.state.failure.is_none()
}
