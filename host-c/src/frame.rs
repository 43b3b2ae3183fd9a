//! Translating bytecode: a builder that keeps the interpreter's frame.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::mem::{self, MaybeUninit};

use ripcord_core::frontend::FrameBuilder;
use ripcord_core::ir::{Site, Type, Value};

use crate::builder::{Ids, Mode, ripcord_builder, with_builder};
use crate::code::ripcord_type;
use crate::id::*;
use crate::pointer::{array, required};
use crate::status::{OrZero, RIPCORD_BAD_ARGUMENT, Result, ripcord_status};

/// What a slot of two words holds.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_pair {
    pub tag: ripcord_value,
    pub payload: ripcord_value,
}

impl OrZero for ripcord_pair {}

impl Ids<'_> {
    #[inline]
    fn pair(&self, pair: ripcord_pair) -> Result<[Value; 2]> {
        Ok([self.value(pair.tag)?, self.value(pair.payload)?])
    }
}

/// The frame of the function that is to be translated, and where to start.
#[repr(C)]
pub struct ripcord_frame_layout {
    pub flow: ripcord_flow,
    /// Your number for the function, which exits give back.
    pub function: u32,
    /// The type of a slot's tag, or RIPCORD_VOID if a slot is one word. With a tag, use the functions that end in `_pair`.
    pub tag: ripcord_type,
    /// The type of a slot's payload, or of its only word.
    pub payload: ripcord_type,
    /// Variables of your own, such as the closure, that each state starts with.
    pub extras: *const ripcord_variable,
    pub extra_count: usize,
    /// The function's first instruction or, to enter a running loop (on-stack replacement), that loop's header.
    pub position: usize,
    /// What the slots hold there, word by word. A slot that is dead, zero or past the end is left without a value.
    pub words: *const ripcord_value,
    pub word_count: usize,
}

/// Makes a builder keep the interpreter's frame. Call it once, and then translate what ripcord_next_instruction() gives.
///
/// The translation is checked against the flow. If it reads another slot or jumps elsewhere, the compile fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_start_frame(
    b: *mut ripcord_builder,
    layout: Option<&ripcord_frame_layout>,
) -> ripcord_status {
    with_builder(b, |b| {
        let (layout, ids) = (required(layout)?, b.ids);
        // SAFETY: C's promise about pointers.
        let (extras, words) = unsafe {
            (array(layout.extras, layout.extra_count)?, array(layout.words, layout.word_count)?)
        };
        let extras: Vec<_> =
            extras.iter().map(|&extra| ids.variable(extra)).collect::<Result<_>>()?;
        let words: Vec<_> =
            words.iter().map(|&word| ids.optional_value(word)).collect::<Result<_>>()?;
        let tag = (layout.tag != 0).then(|| ids.ty(layout.tag)).transpose()?;
        let (payload, flow) =
            (ids.ty(layout.payload)?, ids.jit.flows.try_borrow()?.get(layout.flow)?.clone());
        let builder = match mem::replace(&mut b.mode, Mode::Changing) {
            Mode::Body(builder) => builder,
            other => {
                b.mode = other;
                return Err(
                    RIPCORD_BAD_ARGUMENT.because("a function has one frame, and an expansion none")
                );
            }
        };
        // SAFETY: the handle's object keeps the flow until after it has dropped `mode`, and never gets here again.
        let flow = unsafe { &*Rc::as_ptr(b.flow.insert(flow)) };
        let (function, position) = (layout.function, layout.position);
        b.mode = match tag {
            None => Mode::Words(enter(
                FrameBuilder::with_extras(builder, flow, function, [payload], &extras),
                position,
                &words,
            )),
            Some(tag) => Mode::Pairs(enter(
                FrameBuilder::with_extras(builder, flow, function, [tag, payload], &extras),
                position,
                &words,
            )),
        };
        Ok(())
    })
}

fn enter<'a, const WORDS: usize>(
    mut frame: FrameBuilder<'a, [Type; WORDS]>,
    position: usize,
    words: &[Option<Value>],
) -> FrameBuilder<'a, [Type; WORDS]> {
    frame.enter(position, |_, slot| {
        let words: &[_; WORDS] = words.as_chunks().0.get(slot)?;
        words.iter().all(Option::is_some).then(|| words.map(Option::unwrap_or_default))
    });
    frame
}

/// Runs the body of a C function with the frame, which must be of one of these modes.
macro_rules! with_frame {
    ($b:ident, $($mode:ident)|*, |$frame:ident, $ids:pat_param| $body:expr) => {
        with_builder($b, |b| match (&mut b.mode, &b.ids) {
            $((Mode::$mode($frame), $ids) => $body,)*
            _ => Err(RIPCORD_BAD_ARGUMENT.because("the builder has no frame, or its slots have another number of words")),
        })
    };
}

/// Ends the current instruction, and gives the position of another to translate, until there is none. Only what the translation
/// has jumped or fallen to comes up. In a unit that starts within a nest of loops, an instruction can come up three times.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_next_instruction(
    b: *mut ripcord_builder,
    position: Option<&mut MaybeUninit<usize>>,
) -> bool {
    with_frame!(b, Words | Pairs, |b, _| {
        let position = required(position)?;
        Ok(b.next_instruction().map(|next| position.write(next)).is_some())
    })
}

/// The value of a local, or of any other slot.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_local(b: *mut ripcord_builder, slot: usize) -> ripcord_value {
    with_frame!(b, Words, |b, _| Ok(b.local(slot)[0]))
}

/// The same for slots of two words.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_local_pair(b: *mut ripcord_builder, slot: usize) -> ripcord_pair {
    with_frame!(b, Pairs, |b, _| Ok(b.local(slot)))
}

/// Overwrites a local, or any other slot.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_local(
    b: *mut ripcord_builder,
    slot: usize,
    value: ripcord_value,
) -> ripcord_status {
    with_frame!(b, Words, |b, ids| Ok(b.set_local(slot, [ids.value(value)?])))
}

/// The same for slots of two words.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_local_pair(
    b: *mut ripcord_builder,
    slot: usize,
    value: ripcord_pair,
) -> ripcord_status {
    with_frame!(b, Pairs, |b, ids| Ok(b.set_local(slot, ids.pair(value)?)))
}

/// Puts an operand on the stack.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_push(b: *mut ripcord_builder, value: ripcord_value) -> ripcord_status {
    with_frame!(b, Words, |b, ids| Ok(b.push([ids.value(value)?])))
}

/// The same for slots of two words.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_push_pair(
    b: *mut ripcord_builder,
    value: ripcord_pair,
) -> ripcord_status {
    with_frame!(b, Pairs, |b, ids| Ok(b.push(ids.pair(value)?)))
}

/// Takes the top operand off the stack.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pop(b: *mut ripcord_builder) -> ripcord_value {
    with_frame!(b, Words, |b, _| Ok(b.pop()[0]))
}

/// The same for slots of two words.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pop_pair(b: *mut ripcord_builder) -> ripcord_pair {
    with_frame!(b, Pairs, |b, _| Ok(b.pop()))
}

/// The operand that has `depth` others above it.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_peek(b: *mut ripcord_builder, depth: usize) -> ripcord_value {
    with_frame!(b, Words, |b, _| Ok(b.peek(depth)[0]))
}

/// The same for slots of two words.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_peek_pair(b: *mut ripcord_builder, depth: usize) -> ripcord_pair {
    with_frame!(b, Pairs, |b, _| Ok(b.peek(depth)))
}

/// Takes operands off the stack without reading them.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_discard(b: *mut ripcord_builder, count: usize) -> ripcord_status {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.discard(count)))
}

/// How many operands are on the stack.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_height(b: *mut ripcord_builder) -> usize {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.height()))
}

/// Sets the height without touching any operand, as for the second of two paths through an instruction.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_set_height(b: *mut ripcord_builder, height: usize) -> ripcord_status {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.set_height(height)))
}

/// Ends the block with a jump to the instruction at `position`.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_goto(b: *mut ripcord_builder, position: usize) -> ripcord_status {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.goto(position)))
}

/// Jumps there if the condition is true, and otherwise goes on.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_goto_if(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    position: usize,
) -> ripcord_status {
    with_frame!(b, Words | Pairs, |b, ids| Ok(b.goto_if(ids.value(condition)?, position)))
}

/// Jumps there if the condition is false, and otherwise goes on.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_goto_unless(
    b: *mut ripcord_builder,
    condition: ripcord_value,
    position: usize,
) -> ripcord_status {
    with_frame!(b, Words | Pairs, |b, ids| Ok(b.goto_unless(ids.value(condition)?, position)))
}

/// The block of the instruction at `position`, for a ripcord_branch() or a ripcord_switch() that is built next.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_block_at(b: *mut ripcord_builder, position: usize) -> ripcord_block {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.block_at(position)))
}

/// The frame as it was before this instruction, for an exit after which the interpreter runs that. Ask for it before the
/// instruction pushes or writes anything.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_state_before(b: *mut ripcord_builder) -> ripcord_state {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.state_before()))
}

/// The site of a guard that resumes at ripcord_state_before().
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_site_before(b: *mut ripcord_builder) -> ripcord_site {
    with_frame!(b, Words | Pairs, |b, _| {
        let state = b.state_before();
        Ok(b.site(Site::at(state)))
    })
}

/// The frame as it is now, stopped in this instruction: the state for a call.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_state_now(b: *mut ripcord_builder) -> ripcord_state {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.state_now()))
}

/// The frame as it is now, for the interpreter to go on at `position`.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_state_at(b: *mut ripcord_builder, position: usize) -> ripcord_state {
    with_frame!(b, Words | Pairs, |b, _| Ok(b.state_at(position)))
}
