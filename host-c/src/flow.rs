//! Describing bytecode, from which core's frontend finds its blocks and live slots.

use alloc::rc::Rc;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use ripcord_core::frontend::{Description, Flow, Shape};

use crate::handle::{self, Kind, Object};
use crate::id::ripcord_flow;
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::required;
use crate::status::ripcord_status;

/// Takes down what one instruction does, in the order in which that happens. It lasts until the callback that got it returns.
///
/// Unless told otherwise, an instruction takes one position, does nothing, and goes on to the next. A slot is a local or an
/// operand, numbered in that order from zero.
pub struct ripcord_description(NonNull<Description>);

impl Object for ripcord_description {
    const KIND: Kind = Kind::Description;
    const UNKNOWN: &str = "the description is null, or its callback has returned";
}

/// Where a function's bytecode lies, and what its frame holds.
#[repr(C)]
pub struct ripcord_shape {
    /// The position of its first instruction.
    pub start: usize,
    /// How many positions it takes.
    pub length: usize,
    /// How many locals or registers it has.
    pub locals: usize,
    /// How many operands are on the stack when it starts.
    pub operands: usize,
    /// Whether a slot counts as live even if nothing reads it, because a finalizer or a debugger could tell.
    pub all_live: bool,
}

/// Analyses a function's bytecode. `describe` is called once for each instruction that can be reached. A flow depends on the
/// bytecode alone, so keep it with the function.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_new_flow(
    jit: *mut ripcord_jit,
    shape: Option<&ripcord_shape>,
    describe: Option<
        extern "C" fn(data: *mut c_void, position: usize, op: *mut ripcord_description),
    >,
    data: *mut c_void,
    flow: Option<&mut MaybeUninit<ripcord_flow>>,
) -> ripcord_status {
    let result = flow.map(|result| result.write(ripcord_flow::default()));
    with_jit(jit, |jit| {
        let (result, describe) = (required(result)?, required(describe)?);
        let &ripcord_shape { start, length, locals, operands, all_live } = required(shape)?;
        let shape = Shape {
            code: start..start.saturating_add(length),
            locals,
            cells: 0,
            operands,
            all_live,
        };
        let mut outcome = Ok(());
        let flow = Flow::new(shape, |position, op| {
            let mut op = ripcord_description(op.into());
            if let Err(error) = handle::lend(&mut op, |op| describe(data, position, op)) {
                outcome = Err(error);
            }
        });
        let (flow, mut flows) = (outcome.and(Ok(flow))??, jit.flows.try_borrow_mut()?);
        let row = jit.vacant_flows.borrow_mut().pop().unwrap_or(flows.rows());
        *result = flows.insert(row, Rc::new(flow));
        Ok(())
    })
}

/// Frees a flow.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_free_flow(jit: *mut ripcord_jit, flow: ripcord_flow) -> ripcord_status {
    with_jit(jit, |jit| {
        let row = jit.flows.try_borrow_mut()?.remove(flow)?;
        Ok(jit.vacant_flows.borrow_mut().push(row))
    })
}

/// Whether a loop starts at an instruction. Every cycle passes such a one, so they are the places to poll and to count.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_is_loop_header(
    jit: *mut ripcord_jit,
    flow: ripcord_flow,
    position: usize,
) -> bool {
    with_jit(jit, |jit| Ok(jit.flows.try_borrow()?.get(flow)?.is_loop_header(position)))
}

/// Whether some path from before an instruction reads a slot before it writes it.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_is_live(
    jit: *mut ripcord_jit,
    flow: ripcord_flow,
    position: usize,
    slot: usize,
) -> bool {
    with_jit(jit, |jit| Ok(jit.flows.try_borrow()?.get(flow)?.is_live(position, slot)))
}

/// How many operands are on the stack before an instruction.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_height_at(
    jit: *mut ripcord_jit,
    flow: ripcord_flow,
    position: usize,
) -> usize {
    with_jit(jit, |jit| {
        let height = jit.flows.try_borrow()?.get(flow)?.height(position);
        height.ok_or_else(|| {
            crate::status::RIPCORD_BAD_ARGUMENT.because("no instruction can be reached there")
        })
    })
}

fn step(
    op: *mut ripcord_description,
    add: impl FnOnce(&mut Description) -> &mut Description,
) -> ripcord_status {
    // SAFETY: the handle is open, so `Flow::new` is waiting in the callback to which it has lent the description.
    ripcord_status::of(handle::find(op).map(|op| _ = add(unsafe { &mut *op.as_ref().0.as_ptr() })))
}

/// The instruction takes this many positions, its immediate operands included.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_takes(op: *mut ripcord_description, positions: usize) -> ripcord_status {
    step(op, |op| op.length(positions))
}

/// It reads `count` slots from `first` on, or may.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_reads(
    op: *mut ripcord_description,
    first: usize,
    count: usize,
) -> ripcord_status {
    step(op, |op| op.reads_all(first..first.saturating_add(count)))
}

/// It overwrites `count` slots from `first` on, always. Leave out a write that may not happen.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_writes(
    op: *mut ripcord_description,
    first: usize,
    count: usize,
) -> ripcord_status {
    step(op, |op| op.writes_all(first..first.saturating_add(count)))
}

/// It reads the top operands, and leaves them there.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_peeks(op: *mut ripcord_description, count: usize) -> ripcord_status {
    step(op, |op| op.peeks(count))
}

/// It takes operands off the stack, and reads them.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pops(op: *mut ripcord_description, count: usize) -> ripcord_status {
    step(op, |op| op.pops(count))
}

/// It takes operands off the stack without reading them.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_discards(op: *mut ripcord_description, count: usize) -> ripcord_status {
    step(op, |op| op.discards(count))
}

/// It puts operands on the stack.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pushes(op: *mut ripcord_description, count: usize) -> ripcord_status {
    step(op, |op| op.pushes(count))
}

/// It may jump at this point. The steps that follow happen only if it does not.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_branches_to(
    op: *mut ripcord_description,
    target: usize,
) -> ripcord_status {
    step(op, |op| op.branches_to(target))
}

/// It always jumps.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_jumps_to(op: *mut ripcord_description, target: usize) -> ripcord_status {
    step(op, |op| op.jumps_to(target))
}

/// It does not go on to the next instruction: it returns or raises.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_ends(op: *mut ripcord_description) -> ripcord_status {
    step(op, |op| op.ends())
}
