//! Shows CPython the frames that a call is made from.
//!
//! A unit's own frame is always linked, and only lacks its position and the locals that have changed. Inlined frames are
//! written into the unit's area of the data stack. All references in them are borrowed, so no count changes.
//!
//! Whatever reads or writes a frame first gives it a frame object. So afterwards the alarm is raised if any has one, and the
//! code then exits. A unit whose own frame is expected to have one compares the locals instead.

use std::mem::offset_of;

use ripcord_core::ir::Type::{I32, I64};
use ripcord_core::ir::{Builder, Opcode, Slot, Value, VisibleFrame, VisibleFrames};

use super::expansions::box_boolean;
use super::{EXTRAS, Session, Vocabulary, address_of, at, local_offset};
use crate::cpython::*;
use crate::jit::{self, Context, returns};
use crate::profile::Profile;

/// A frame's place: a base, and the distance from it.
#[derive(Clone, Copy)]
struct Place(Value, i32);

pub(super) fn borrowed(b: &mut Builder<'_>, value: Value) -> Value {
    let word = b.bitcast(I64, value);
    b.binary_immediate(Opcode::Or, word, Ref::BORROWED as u64)
}

/// The only box that a local has and that may not exist is a boolean's.
unsafe fn word_of(b: &mut Builder<'_>, slot: Slot) -> Option<Value> {
    let value = match slot {
        Slot::Boxed(truth, _) => box_boolean(b, truth),
        _ => slot.value()?,
    };
    Some(borrowed(b, value))
}

unsafe fn places(list: &[VisibleFrame]) -> Vec<Place> {
    let [frame, area] =
        [0, 1].map(|index| list[0].slots[index].value().expect("a state starts with its extras"));
    let (mut places, mut bytes) = (vec![Place(frame, 0)], 0);
    for inlined in &list[1..] {
        places.push(Place(area, bytes as i32));
        bytes += jit::numbered(inlined.function).frame_bytes;
    }
    places
}

/// How much deeper in recursion a call is than the unit's own frame.
unsafe fn uncounted_levels(b: &Builder<'_>, list: &[VisibleFrame]) -> i32 {
    let levels = |frame: &VisibleFrame| {
        let profile = jit::numbered(frame.function);
        let constant = |place: usize| {
            let operand =
                &b.function()[frame.slots.get(EXTRAS + profile.locals + place)?.value()?];
            (operand.opcode == Opcode::Constant).then(|| Ref(operand.bits() as usize))
        };
        1 + i32::from(returns::is_constructing(&profile, frame.position as usize, constant))
    };
    list.iter().map(levels).sum::<i32>() - 1
}

impl Vocabulary {
    pub(super) fn thread(&self, b: &mut Builder<'_>) -> Value {
        let context = b.context();
        b.load(I64, self.classes.fixed, context, at!(Context, thread))
    }

    /// Makes a frame the innermost, which is so many deeper than the last.
    pub(super) fn set_innermost(&self, b: &mut Builder<'_>, frame: Value, deeper: i32) {
        let thread = self.thread(b);
        b.store(self.classes.thread, thread, at!(ThreadState, frame), frame);
        let remaining =
            b.load(I32, self.classes.thread, thread, at!(ThreadState, recursion_remaining));
        let remaining = b.binary_immediate(Opcode::Sub, remaining, deeper as u64);
        b.store(self.classes.thread, thread, at!(ThreadState, recursion_remaining), remaining);
    }

    /// Writes what stays the same while a function runs, but for its references to the function and the code.
    pub(super) unsafe fn write_header(
        &self,
        b: &mut Builder<'_>,
        (base, start): (Value, i32),
        profile: &Profile,
        function: Value,
        previous: Value,
    ) {
        let [globals, builtins] = match profile.fixed_scope() {
            Some(scope) => [scope.globals, scope.builtins].map(|dict| address_of(b, dict)),
            None => [at!(Function, globals), at!(Function, builtins)]
                .map(|offset| b.load(I64, self.classes.fixed, function, offset)),
        };
        let (zero, stack) = (
            b.i64(0),
            b.binary_immediate(Opcode::Add, base, (start + local_offset(profile.locals)) as u64),
        );
        let fields = [
            (at!(Frame, previous), previous),
            (at!(Frame, globals), globals),
            (at!(Frame, builtins), builtins),
            (at!(Frame, namespace), zero),
            (at!(Frame, object), zero),
            (at!(Frame, stack_pointer), stack),
            (at!(Frame, return_offset), zero),
        ];
        const _: () = assert!(
            offset_of!(Frame, locals) - offset_of!(Frame, return_offset) == size_of::<usize>()
        );
        fields
            .into_iter()
            .for_each(|(offset, value)| b.store(self.classes.frames, base, start + offset, value));
    }
}

impl Session<'_> {
    pub(super) unsafe fn publish(&self, b: &mut Builder<'_>, frames: VisibleFrames) -> Value {
        let (list, class) = (frames.list(b), self.names.classes.frames);
        let places = places(&list);
        let address = |b: &mut Builder<'_>, Place(base, start)| {
            b.binary_immediate(Opcode::Add, base, start as u64)
        };
        for (depth, (frame, &Place(base, start))) in list.iter().zip(&places).enumerate() {
            let profile = jit::numbered(frame.function);
            if depth > 0 && !(frame.is_standing && frame.unchanged[0]) {
                let (function, previous) = (
                    frame.slots[0].value().expect("it is an object"),
                    address(b, places[depth - 1]),
                );
                self.names.write_header(b, (base, start), &profile, function, previous);
                let (function, code) =
                    (borrowed(b, function), b.i64(Ref::borrowing(profile.code.cast()).0 as i64));
                b.store(class, base, start + at!(Frame, function), function);
                b.store(class, base, start + at!(Frame, code), code);
            }
            if !frame.has_same_position {
                let offset = profile.bytecode.instructions[frame.position as usize].offset;
                let instruction = address_of(b, code_unit(profile.code, offset));
                b.store(class, base, start + at!(Frame, instruction), instruction);
            }
            for slot in (0..profile.locals).filter(|&slot| !frame.unchanged[EXTRAS + slot]) {
                word_of(b, frame.slots[EXTRAS + slot])
                    .into_iter()
                    .for_each(|word| b.store(class, base, start + local_offset(slot), word));
            }
        }
        if let levels @ 1.. = uncounted_levels(b, &list) {
            let innermost = address(b, places[list.len() - 1]);
            self.names.set_innermost(b, innermost, levels);
        }
        places[0].0
    }

    pub(super) unsafe fn withdraw(&self, b: &mut Builder<'_>, frames: VisibleFrames) -> Value {
        let (list, classes, context) = (frames.list(b), &self.names.classes, b.context());
        let places = places(&list);
        let mut alarm = b.load(I64, classes.thread, context, at!(Context, alarm));
        for &Place(base, start) in &places[usize::from(self.is_exposed)..] {
            let object = b.load(I64, classes.frames, base, start + at!(Frame, object));
            alarm = b.or(alarm, object);
        }
        for slot in 0..if self.is_exposed { jit::numbered(list[0].function).locals } else { 0 } {
            let written = word_of(b, list[0].slots[EXTRAS + slot])
                .expect("an exposed frame leaves no local in place");
            let found = b.load(I64, classes.frames, places[0].0, local_offset(slot));
            let difference = b.xor(written, found);
            alarm = b.or(alarm, difference);
        }
        b.store(classes.thread, context, at!(Context, alarm), alarm);
        if let levels @ 1.. = uncounted_levels(b, &list) {
            self.names.set_innermost(b, places[0].0, -levels);
        }
        alarm
    }
}
