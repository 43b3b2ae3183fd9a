//! Calls. One that stays with the same memory is a plain machine call. Any other goes to its
//! signature's bridge, so that a call site holds nothing of the slow path but a store.

use ripcord_core::ir::{Block, Callee, Condition, Function, Reason, Site, Type, Value, limits};

use super::{Environment, Translator, trap_site};
use crate::context::{Body, Context, record};
use crate::error::Trap;
use crate::schema::{Declared, SignatureData, SignatureId};
use crate::value::machine_type;

impl Translator<'_> {
    pub(super) fn visit_call(&mut self, index: u32) {
        let Environment { context, declared, indices } = self.environment;
        let id = indices.functions[index as usize];
        let signature = context[id].signature;
        let callee = match context[id].body {
            Body::Defined { memory, callee, .. } if memory == indices.memory => callee,
            _ => {
                let id = self.b.i32(id.0.cast_signed());
                self.prepare_bridge(signature, id);
                declared[signature].bridge.callee
            }
        };
        let signature = &declared[signature];
        self.call(callee, signature, self.scratch.stack.len() - signature.ty.params().len());
    }

    pub(super) fn visit_call_indirect(&mut self, ty: u32, table: u32) {
        let Environment { declared, indices, .. } = self.environment;
        let (signature, key) = (indices.types[ty as usize], indices.keys[ty as usize]);
        let (data, fixed) = (&declared[signature], self.classes.fixed);
        let element = self.pop_element_address(table, Trap::UndefinedElement);
        let function = self.b.load(Type::I64, self.classes.elements, element, 0);
        let if_null = self.site(Trap::UninitializedElement);
        let found = self.b.load_unless_null(Type::I32, fixed, function, record::KEY, if_null);
        let direct = self.b.load(Type::I64, fixed, function, record::CODE);
        let is_direct = self.b.compare_immediate(Condition::Equal, found, key.into());
        let (detour, call) = (self.b.cold_block(), self.b.block_with(&[Type::I64]));
        self.b.branch_with(is_direct, (call, &[direct]), (detour, &[]));

        self.b.switch_to(detour);
        let id = self.b.load(Type::I32, fixed, function, record::FUNCTION);
        self.prepare_bridge(signature, id);
        let bridge = self.b.load(Type::I64, fixed, self.context, data.bridge.address.offset());
        self.b.jump(call, &[bridge]);

        self.b.switch_to(call);
        let first = self.scratch.stack.len() - data.ty.params().len();
        self.scratch.stack.insert(first, self.b.parameters(call)[0]);
        self.call(data.indirect, data, first);
    }

    fn prepare_bridge(&mut self, signature: SignatureId, function: Value) {
        self.b.store(self.classes.transfer, self.context, Context::PENDING, function);
        self.scratch.bridges.push(signature);
    }

    /// Replaces the operands from `first` on with the results of a call that takes them.
    fn call(&mut self, callee: Callee, signature: &SignatureData, first: usize) {
        let call = self.b.call(callee, &self.scratch.stack[first..]);
        self.scratch.stack.truncate(first);
        for (index, &ty) in signature.ty.results().iter().enumerate() {
            let result = match index {
                0 => call,
                1 => self.b.second_result(call),
                _ => {
                    let offset = Context::transfer_offset(index);
                    self.b.load(machine_type(ty), self.classes.transfer, self.context, offset)
                }
            };
            self.push(result);
        }
    }

    /// Calls a helper with the context, the top `operands`, and then `immediates`.
    pub(super) fn call_helper(
        &mut self,
        helper: Callee,
        operands: usize,
        immediates: &[u32],
    ) -> Value {
        let stack = &mut self.scratch.stack;
        let first = stack.len() - operands;
        stack.insert(first, self.context);
        stack.extend(immediates.iter().map(|number| self.b.i32(number.cast_signed())));
        let call = self.b.call(helper, &stack[first..]);
        stack.truncate(first);
        call
    }
}

/// Builds the bridge of a signature. The results beyond those in registers pass by it untouched.
pub(crate) fn translate_bridge(declared: &Declared, id: SignatureId, function: &mut Function) {
    let SignatureData { machine, bridge, .. } = &declared[id];
    let (schema, transfer) = (&declared.schema, declared.classes.transfer);
    let mut b = function.build(schema, &schema[bridge.callee].name, machine);
    b.check_stack(trap_site(Trap::StackExhausted));
    let (context, count) = (b.context(), machine.parameters.len());
    for index in 0..count {
        let argument = b.parameters(Block::ENTRY)[index];
        b.store(transfer, context, Context::transfer_offset(index), argument);
    }
    let arguments = [context, b.i32(id.0.cast_signed()), b.i32(count as i32)];
    let succeeded = b.call(declared.helpers.cross_bridge, &arguments);
    b.guard(succeeded, Site::stateless(Reason::CalleeFailed));
    let mut results = [context; limits::RESULTS];
    for (index, &ty) in machine.results.iter().enumerate() {
        results[index] = b.load(ty, transfer, context, Context::transfer_offset(index));
    }
    b.ret(&results[..machine.results.len()]);
}
