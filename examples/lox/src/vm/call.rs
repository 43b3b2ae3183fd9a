//! Calls: finds what a call instruction runs, checks its arguments, and starts it.

use alloc::format;

use super::property::Member;
use super::{Frame, Outcome, Tier, Vm};
use crate::bytecode::{FunctionId, SiteId};
use crate::class::Class;
use crate::heap::{BOUND_METHOD, BOUND_RECEIVER, INSTANCE_CLASS, Kind, Shape};
use crate::value::Value;

/// The most calls in progress at once, top-level code included.
pub(crate) const MAX_DEPTH: u32 = 1 << 14;

/// A checked call of a Lox function. Its first slots are on the stack, from `base` up.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) closure: Value,
    pub(crate) base: usize,
}

pub(crate) fn function_of(closure: Value) -> FunctionId {
    closure.object().shape().id()
}

impl<T: Tier> Vm<'_, T> {
    /// Runs a call to its end, and leaves the result in place of its slots.
    pub(crate) fn complete(&mut self, call: Call, depth: u32) -> Outcome<()> {
        let floor = self.frames.len();
        self.begin(call, depth)?;
        if self.frames.len() > floor { self.interpret(floor) } else { Ok(()) }
    }

    /// Either runs a call in compiled code, or pushes a frame for the interpreter.
    #[inline]
    pub(super) fn begin(&mut self, call: Call, depth: u32) -> Outcome<()> {
        self.poll()?;
        let function = function_of(call.closure);
        if let Some(result) = T::run_call(self, function, call, depth) {
            self.replace_from(call.base, result?);
            return Ok(());
        }
        let position = self.program.functions[function].code.start;
        self.push_frame(function, Frame { closure: call.closure, position, base: call.base, depth })
    }

    /// Pushes a frame whose slots so far are on top of the stack, and makes room for the rest.
    /// Exits call it too, which would otherwise keep it from being inlined into each interpreted call.
    #[inline(always)]
    pub(crate) fn push_frame(&mut self, function: FunctionId, frame: Frame) -> Outcome<()> {
        if frame.depth > MAX_DEPTH {
            return Err(self.fail("Stack overflow."));
        }
        let size = self.program.functions[function].frame_size;
        self.stack.try_reserve(size).map_err(|_| self.out_of_memory())?;
        self.frames.push(frame);
        Ok(())
    }

    #[inline]
    pub(super) fn call_value(&mut self, arguments: u8, site: SiteId) -> Outcome<Option<Call>> {
        const NOT_CALLABLE: &str = "Can only call functions and classes.";
        let base = self.base_of(arguments);
        let callee = self.stack[base].as_object().ok_or_else(|| self.fail(NOT_CALLABLE))?;
        let shape = callee.shape();
        let closure = match shape.kind() {
            Kind::Closure => Some(callee.into()),
            Kind::BoundMethod => {
                self.stack[base] = callee.get(BOUND_RECEIVER);
                Some(callee.get(BOUND_METHOD))
            }
            Kind::Class => self.instantiate(shape, arguments)?,
            Kind::Native => self.call_native(shape.id(), arguments).map(|()| None)?,
            _ => return Err(self.fail(NOT_CALLABLE)),
        };
        let call = closure.map(|closure| self.checked_call(closure, arguments)).transpose()?;
        // Only now, so that feedback holds no callee with the wrong arity.
        if self.sites[site].callees.find(shape).is_none() {
            let case = self.case(shape, ());
            self.sites[site].callees.record(case);
        }
        Ok(call)
    }

    #[inline]
    pub(super) fn invoke(&mut self, arguments: u8, site: SiteId) -> Outcome<Option<Call>> {
        let base = self.base_of(arguments);
        let error = "Only instances have methods.";
        let instance = self.object_of_kind(self.stack[base], Kind::Instance, error)?;
        let member = self.member(instance, site)?;
        self.call_member(member, arguments, site)
    }

    pub(super) fn invoke_super(&mut self, arguments: u8, site: SiteId) -> Outcome<Option<Call>> {
        let superclass = self.pop().object();
        let member = self.member(superclass, site)?;
        self.call_member(member, arguments, site)
    }

    #[inline]
    fn call_member(
        &mut self,
        member: Member,
        arguments: u8,
        site: SiteId,
    ) -> Outcome<Option<Call>> {
        match member {
            Member::Method(method) => self.checked_call(method, arguments).map(Some),
            Member::Field(callee) => {
                let base = self.base_of(arguments);
                self.stack[base] = callee;
                self.call_value(arguments, site)
            }
        }
    }

    /// Replaces the class by a new instance, and returns its initializer.
    fn instantiate(&mut self, class: Shape, arguments: u8) -> Outcome<Option<Value>> {
        let Class { blank: (shape, words), is_shared, .. } = *self.classes.get(class.id());
        let (base, instance) = (self.base_of(arguments), self.allocate(shape, words)?);
        if is_shared {
            instance.set(INSTANCE_CLASS, self.stack[base]);
        }
        self.stack[base] = instance.into();
        let initializer =
            self.classes.get(class.id()).initializer.map(|method| method.of(instance));
        if initializer.is_none() {
            self.check_arity(0, arguments)?;
        }
        Ok(initializer)
    }

    #[inline]
    fn checked_call(&mut self, closure: Value, arguments: u8) -> Outcome<Call> {
        self.check_arity(self.program.functions[function_of(closure)].arity, arguments)?;
        Ok(Call { closure, base: self.base_of(arguments) })
    }

    #[inline]
    pub(super) fn check_arity(&mut self, arity: u8, arguments: u8) -> Outcome<()> {
        if arity == arguments {
            return Ok(());
        }
        Err(self.fail(&format!("Expected {arity} arguments but got {arguments}.")))
    }

    /// The index of the slot under a call's arguments.
    pub(super) fn base_of(&self, arguments: u8) -> usize {
        self.stack.len() - usize::from(arguments) - 1
    }
}
