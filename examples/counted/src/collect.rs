//! Freeing objects, finding cycles, and running finalizers.
//!
//! A release never runs a finalizer: it puts the object aside. `collect` runs those of all the objects that are
//! out of reach, oldest first. That does not depend on when each reference was given up, so compiled code, which
//! releases at other moments, must show the same effects as the interpreter.

use std::cell::Cell;
use std::mem;

use super::heap::Heap;
use super::machine::{Machine, Stop};
use super::report::Feature;
use super::value::{Value, offset, types};

/// Finalizers can make more objects with finalizers. One `collect` runs this many generations of them.
const MOST_GENERATIONS: usize = 64;

impl Machine<'_> {
    #[inline]
    pub(super) fn retain(&mut self, value: Value) -> Value {
        self.heap.count(value, 1);
        value
    }

    #[inline]
    pub(super) fn release(&mut self, value: Value) {
        if self.heap.count(value, -1) {
            self.free(value);
        }
    }

    /// Frees an object whose count has reached zero, and all that only it held.
    pub(super) fn free(&mut self, first: Value) {
        let (mut dying, mut children) = mem::take(&mut self.scratch);
        dying.push(first);
        while let Some(object) = dying.pop() {
            if !object.is(types::SOME) {
                self.heap.violation("an object is freed twice".into());
            } else if self.heap.block(object).serial.is_some() {
                object.word(offset::COUNT).set(1);
                self.doomed.push(object);
            } else {
                self.take_children(object, &mut children);
                dying.extend(children.drain(..).filter(|&child| self.heap.count(child, -1)));
                self.heap.free(object);
            }
        }
        self.scratch = (dying, children);
    }

    /// The places in an object that hold references. A generator's are not among them.
    fn places<'o>(&'o self, object: &'o Value) -> &'o [Cell<u64>] {
        match object.ty() {
            types::LIST => object.items(),
            types::REAL | types::GENERATOR => &[],
            _ => self.heap.live[Heap::place(*object)].fields(),
        }
    }

    fn list_children(&self, object: Value, children: &mut Vec<Value>) {
        children.extend(self.places(&object).iter().map(|place| Value(place.get())));
        if object.is(types::GENERATOR) {
            self.list_sleeping(object, children);
        }
    }

    /// Lists an object's references, and leaves it none.
    fn take_children(&mut self, object: Value, children: &mut Vec<Value>) {
        self.list_children(object, children);
        self.places(&object).iter().for_each(|place| place.set(Value::NULL.0));
        if object.is(types::GENERATOR) {
            self.discard_sleep(object);
        }
    }

    /// The objects that only objects out of reach refer to. Their counts tell, so no roots are needed.
    fn unreachable(&self) -> Vec<Value> {
        let objects: Vec<_> = self.heap.live.iter().map(|block| block.object()).collect();
        let mut outside: Vec<_> =
            objects.iter().map(|value| value.word(offset::COUNT).get() as i64).collect();
        let mut references = self.doomed.clone();
        objects.iter().for_each(|&object| self.list_children(object, &mut references));
        let is_live = |value: &Value| Heap::is_mortal(*value) && value.is(types::SOME);
        references.drain(..).filter(is_live).for_each(|value| outside[Heap::place(value)] -= 1);

        let mut is_reached = vec![false; objects.len()];
        references.extend(objects.iter().filter(|&&value| outside[Heap::place(value)] > 0));
        while let Some(object) = references.pop() {
            if is_live(&object) && !mem::replace(&mut is_reached[Heap::place(object)], true) {
                self.list_children(object, &mut references);
            }
        }
        objects.into_iter().filter(|&value| !is_reached[Heap::place(value)]).collect()
    }

    /// Does nothing within a finalizer.
    pub(super) fn collect(&mut self) -> Result<(), Stop> {
        if mem::replace(&mut self.is_finalizing, true) {
            return Ok(());
        }
        let outcome = self.collect_generations();
        self.is_finalizing = false;
        outcome
    }

    fn collect_generations(&mut self) -> Result<(), Stop> {
        for _ in 0..MOST_GENERATIONS {
            let garbage = self.unreachable();
            let mut waiting: Vec<_> = garbage
                .iter()
                .filter_map(|&value| Some((self.heap.block(value).serial?, value)))
                .collect();
            if waiting.is_empty() {
                self.break_cycles(&garbage);
                break;
            }
            waiting.sort_unstable_by_key(|dying| dying.0);
            waiting.iter().for_each(|dying| _ = self.retain(dying.1));
            mem::take(&mut self.doomed).into_iter().for_each(|object| self.release(object));
            let outcome = waiting.iter().try_for_each(|dying| self.finalize(dying.1));
            waiting.into_iter().for_each(|dying| self.release(dying.1));
            outcome?;
        }
        Ok(())
    }

    /// What a finalizer raises is dropped.
    fn finalize(&mut self, object: Value) -> Result<(), Stop> {
        let serial = self.heap.block(object).serial.take().expect("it is waiting");
        self.finalizer_runs[serial as usize] += 1;
        self.features[Feature::Finalizer] += 1;
        let finalizer = self.program.classes[object.shape()].finalizer.expect("it has a serial");
        let result =
            self.call_function(finalizer, &[object]).unwrap_or_else(|Stop| self.take_exception());
        self.release(result);
        if self.fatality.is_some() { Err(Stop) } else { Ok(()) }
    }

    fn break_cycles(&mut self, garbage: &[Value]) {
        self.features[Feature::Cycle] += u64::from(!garbage.is_empty());
        let mut children = Vec::new();
        garbage.iter().for_each(|&object| self.take_children(object, &mut children));
        children.into_iter().for_each(|child| self.release(child));
    }
}
