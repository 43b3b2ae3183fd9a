//! Calls. One whose callee the site has seen goes straight to that function's entry, which is all
//! that Ripcord needs to inline it.

use alloc::vec;

use ripcord_core::ir::{Callee, Opcode, Value};

use super::Translator;
use crate::bytecode::{FunctionId, SiteId};
use crate::class::{Class, Method};
use crate::feedback::Property;
use crate::heap::{BOUND_METHOD, BOUND_RECEIVER, INSTANCE_CLASS, INSTANCE_OVERFLOW, Kind, Shape};
use crate::jit::schema::NUMBER;
use crate::value::Value as Word;
use crate::vm::{Native, function_of};

impl Translator<'_, '_> {
    pub(super) fn call(&mut self, count: u8, site: SiteId) -> Option<Value> {
        let operands = self.operands();
        let (callee, arguments) = (operands[0], &operands[1..]);
        // A constant needs no check, as nothing callable changes its shape. A class must be in the
        // feedback all the same, since that is what keeps its layouts alive for as long as this code.
        if let Some(shape) =
            self.known(callee).and_then(Word::as_object).map(|object| object.shape())
            && match shape.kind() {
                Kind::Closure => self.has_arity(shape.id(), count),
                Kind::Class => self.vm.sites[site].callees.has(shape),
                _ => false,
            }
        {
            return Some(self.call_shape(shape, callee, arguments));
        }
        self.call_value(callee, arguments, site)
    }

    pub(super) fn invoke(&mut self, count: u8, site: SiteId) -> Option<Value> {
        let operands = self.operands();
        let (receiver, arguments) = (operands[0], &operands[1..=count.into()]);
        let superclass = operands.get(1 + arguments.len()).copied();
        let holder = superclass.unwrap_or(receiver);
        if let Some(cache) = self.vm.sites[site].useful_cache() {
            if self.vm.sites[site].mostly_means(|property| matches!(property, Property::Field(_))) {
                return Some(self.invoke_cached_field(cache, holder, arguments));
            }
            return Some(self.invoke_cached(cache, holder, &operands[..=count.into()]));
        }
        let plan = |this: &Self, _, property| match property {
            Property::Method(method) if !this.has_arity(function_of(method.closure), count) => None,
            _ => Some(property),
        };
        self.dispatch(holder, &self.vm.sites[site].receivers, plan, |this, property| match property
        {
            Property::Method(method) => {
                Some(this.call_method(method, superclass, receiver, arguments))
            }
            Property::Field(place) | Property::NewField(place, _) => {
                let callee = this.field(receiver, place);
                this.call_value(callee, arguments, site)
            }
        })
    }

    fn has_arity(&self, function: FunctionId, arguments: u8) -> bool {
        self.vm.program.functions[function].arity == arguments
    }

    fn call_value(&mut self, callee: Value, arguments: &[Value], site: SiteId) -> Option<Value> {
        let seen = &self.vm.sites[site].callees;
        if seen.is_megamorphic {
            return Some(self.call_any(callee, arguments));
        }
        let plan = |_: &Self, shape: Shape, ()| {
            (shape.kind() != Kind::Native || Native::reads_input(shape.id())).then_some(shape)
        };
        self.dispatch(callee, seen, plan, |this, shape| {
            Some(this.call_shape(shape, callee, arguments))
        })
    }

    /// Calls an object whose shape is known and whose arity fits.
    fn call_shape(&mut self, shape: Shape, callee: Value, arguments: &[Value]) -> Value {
        match shape.kind() {
            Kind::Class => self.instantiate(self.vm.classes.get(shape.id()), callee, arguments),
            Kind::Native => {
                let arguments = [self.b.context(), self.b.i32(shape.0 as i32)];
                let number = self.b.call(self.declared.read_input, &arguments);
                self.b.has_type(number, NUMBER);
                number
            }
            Kind::BoundMethod => {
                let receiver = self.load(self.declared.captures, callee, BOUND_RECEIVER);
                let method = self.load(self.declared.captures, callee, BOUND_METHOD);
                self.call_function(shape.id(), method, Some(receiver), arguments)
            }
            _ => self.call_function(shape.id(), callee, None, arguments),
        }
    }

    fn instantiate(&mut self, class: &Class, callee: Value, arguments: &[Value]) -> Value {
        let (shape, words) = class.blank;
        let mut contents = vec![self.constant(Word::NIL); words - INSTANCE_OVERFLOW];
        if class.is_shared {
            contents[INSTANCE_CLASS - INSTANCE_OVERFLOW] = callee;
        }
        let instance = self.allocate(shape, self.declared.fields, &contents);
        if let Some(initializer) = class.initializer {
            self.call_method(initializer, Some(callee), instance, arguments);
        }
        instance
    }

    fn call_method(
        &mut self,
        method: Method,
        class: Option<Value>,
        receiver: Value,
        arguments: &[Value],
    ) -> Value {
        let closure = self.closure_of(method, class, receiver);
        self.call_function(function_of(method.closure), closure, Some(receiver), arguments)
    }

    /// The closure of a method of `class`, which is by default the receiver's.
    pub(super) fn closure_of(
        &mut self,
        method: Method,
        class: Option<Value>,
        receiver: Value,
    ) -> Value {
        let Some(word) = method.word else { return self.constant(method.closure) };
        let class =
            class.unwrap_or_else(|| self.load(self.declared.fields, receiver, INSTANCE_CLASS));
        self.load(self.declared.captures, class, word as usize)
    }

    fn call_function(
        &mut self,
        function: FunctionId,
        closure: Value,
        receiver: Option<Value>,
        arguments: &[Value],
    ) -> Value {
        let all = [receiver.as_slice(), arguments].concat();
        let callee =
            self.declared.callee(&mut self.b, function, &self.vm.program.functions[function]);
        self.call_compiled(callee, &[closure], &all)
    }

    /// `first` is the closure, after the address if the call is indirect.
    pub(super) fn call_compiled(
        &mut self,
        callee: Callee,
        first: &[Value],
        rest: &[Value],
    ) -> Value {
        let depth = self.b.binary_immediate(Opcode::Add, self.depth, 1);
        let state = self.state_in_call();
        self.b.call_at(callee, &[first, &[depth], rest].concat(), state)
    }
}
