//! The interpreter's loop, with the fast path of each instruction.
//!
//! A Lox call pushes a [`Frame`](super::Frame) and not a native one. The loop resumes whatever frame
//! is on top, at any position, which is all that an exit from compiled code needs.

use super::cursor::Cursor;
use super::{Outcome, Tier, Vm};
use crate::bytecode::{Op, SiteId};
use crate::class::Place;
use crate::feedback::Property;
use crate::heap::{CELL_VALUE, FIRST_CAPTURE, Object};
use crate::value::Value;

impl<T: Tier> Vm<'_, T> {
    /// Runs until only `floor` frames are left. The last result takes the place of its frame.
    pub(crate) fn interpret(&mut self, floor: usize) -> Outcome<()> {
        let outcome = self.dispatch(floor);
        while self.frames.len() > floor
            && let Some(frame) = self.frames.pop()
        {
            self.add_to_trace(frame.position - 1);
        }
        outcome
    }

    fn dispatch(&mut self, floor: usize) -> Outcome<()> {
        loop {
            let mut cursor = Cursor::open(self);
            let op = loop {
                let op = cursor.fetch();
                if self.try_quickly(&mut cursor, op).is_none() {
                    break *op;
                }
            };
            let depth = cursor.close(self).depth;
            let call = match op {
                Op::Call(arguments, site) => self.call_value(arguments, site)?,
                Op::Invoke(arguments, site) => self.invoke(arguments, site)?,
                Op::Loop(id) => {
                    self.poll()?;
                    self.frame().position = self.program.loops[id].start;
                    T::run_loop(self, id).map(|()| None)?
                }
                Op::Return => {
                    let frame = self.frames.pop().expect("a frame is running");
                    self.replace_from(frame.base, self.peek(0));
                    if self.frames.len() == floor {
                        return Ok(());
                    }
                    None
                }
                _ => self.perform(op)?,
            };
            if let Some(call) = call {
                self.begin(call, depth + 1)?;
            }
        }
    }

    /// Executes `op` if that takes no call, allocation or error. Otherwise changes nothing.
    #[inline(always)]
    fn try_quickly(&mut self, at: &mut Cursor<'_>, op: &Op) -> Option<()> {
        match *op {
            Op::Literal(literal) => at.push(self.literals[literal]),
            Op::Nil => at.push(Value::NIL),
            Op::Boolean(truth) => at.push(truth.into()),
            Op::Pop => _ = at.pop(),
            Op::GetLocal(slot) => at.push(at.local(slot)),
            Op::SetLocal(slot) => at.set_local(slot, at.peek(0)),
            Op::GetCapture(index) => {
                at.push(at.closure.object().get(FIRST_CAPTURE + index as usize))
            }
            Op::LoadCell => at.replace(1, at.peek(0).object().get(CELL_VALUE)),
            Op::StoreCell => at.pop().object().set(CELL_VALUE, at.peek(0)),
            Op::GetGlobal(global) => at.push(self.globals[global].defined()?),
            Op::SetGlobal(global) if self.globals[global].has_changed => {
                self.globals[global].value = at.peek(0);
            }
            Op::GetProperty(site) => self.get_cached_field(at, site)?,
            Op::SetProperty(site) => self.set_cached_field(at, site)?,
            Op::Equal(site) => self.equal(at, site),
            Op::Less => at.arithmetic(|left, right| left < right)?,
            Op::LessOrEqual => at.arithmetic(|left, right| left <= right)?,
            Op::Greater => at.arithmetic(|left, right| left > right)?,
            Op::GreaterOrEqual => at.arithmetic(|left, right| left >= right)?,
            Op::Add(site) => {
                at.arithmetic(|left, right| left + right)?;
                self.sites[site].saw_numbers = true;
            }
            Op::Subtract => at.arithmetic(|left, right| left - right)?,
            Op::Multiply => at.arithmetic(|left, right| left * right)?,
            Op::Divide => at.arithmetic(|left, right| left / right)?,
            Op::Negate => at.replace(1, (-at.peek(0).as_number()?).into()),
            Op::Not => at.replace(1, (!at.peek(0).is_truthy()).into()),
            Op::Jump(target) => at.jump(target),
            Op::Branch(when, target) | Op::ShortCircuit(when, target) => {
                let jumps = at.peek(0).is_truthy() == when;
                if !jumps || matches!(op, Op::Branch(..)) {
                    at.pop();
                }
                if jumps {
                    at.jump(target);
                }
                self.note_arrival(at.position());
            }
            Op::Loop(id) if !self.interrupter.is_requested() && !self.tier.loop_is_hot(id) => {
                at.jump(self.program.loops[id].start)
            }
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    fn equal(&mut self, at: &mut Cursor<'_>, site: SiteId) {
        let (left, right) = (at.peek(1), at.peek(0));
        let site = &mut self.sites[site];
        site.saw_numbers |= left.as_number().is_some();
        site.saw_others |= left.as_number().and(right.as_number()).is_none();
        at.replace(2, left.equals(right).into());
    }

    #[inline(always)]
    fn cached_property(&mut self, receiver: Value, site: SiteId) -> Option<(Object, Property)> {
        let receiver = receiver.as_object()?;
        Some((receiver, self.sites[site].receivers.find(receiver.shape())?))
    }

    #[inline(always)]
    fn get_cached_field(&mut self, at: &mut Cursor<'_>, site: SiteId) -> Option<()> {
        let (instance, Property::Field(place)) = self.cached_property(at.peek(0), site)? else {
            return None;
        };
        let (object, word) = place.locate(instance);
        at.replace(1, object.get(word));
        Some(())
    }

    #[inline(always)]
    fn set_cached_field(&mut self, at: &mut Cursor<'_>, site: SiteId) -> Option<()> {
        let (object, word) = match self.cached_property(at.peek(1), site)? {
            (instance, Property::Field(place)) => place.locate(instance),
            (instance, Property::NewField(Place::Inline(word), next)) => {
                instance.set_shape(next);
                (instance, word)
            }
            _ => return None,
        };
        object.set(word, at.peek(0));
        at.replace(2, at.peek(0));
        Some(())
    }
}
