//! Statements that call helpers and the program's other functions.

use ripcord_core::ir::{Assumption, Callee, Failure, Opcode, Signature, Type, Value};

use super::declarations::{Callable, RECURSION};
use super::inlining::SHARED;
use super::memory::{Access, Pointer};
use super::speculation::Freshness;
use super::traffic::Place;
use super::writer::Writer;
use crate::world::layout;

/// Compiled functions are called only where the loops around repeat this little, to bound the work.
const CALL_REPEATS: usize = 6;
const ASSUMPTIONS: usize = 4;

/// How many arguments System V passes on the stack.
fn stack_words(signature: &Signature) -> usize {
    const INTEGER_REGISTERS: usize = 6;
    const FLOAT_REGISTERS: usize = 8;
    let floats = signature.parameters.iter().filter(|ty| ty.is_float()).count();
    (signature.parameters.len() - floats).saturating_sub(INTEGER_REGISTERS)
        + floats.saturating_sub(FLOAT_REGISTERS)
}

impl Writer<'_> {
    /// Makes the call, with a state or without, and offers its results.
    pub(super) fn call(&mut self, callee: Callee, arguments: &[Value]) {
        let declaration = &self.b.schema()[callee];
        let with_state = if self.declared.theme.inlines { 90 } else { 60 };
        let call = if self.random.percent(with_state) || declaration.failure != Failure::Never {
            let state = self.any_state(Freshness::Any);
            self.b.call_at(callee, arguments, state)
        } else {
            self.b.call(callee, arguments)
        };
        self.effects += usize::from(declaration.effects.is_visible());
        if !declaration.signature.results.is_empty() {
            self.offer(call);
        }
        if declaration.signature.results.len() > 1 {
            let second = self.b.second_result(call);
            self.offer(second);
        }
    }

    /// Calls with any arguments, and by address so many times in a hundred.
    fn call_either_way(&mut self, callable: Callable, by_address: usize) {
        let declaration = &self.b.schema()[callable.direct];
        let mut arguments = self.operands(&declaration.signature.parameters);
        if let Some(ty) = declaration.signature.rest {
            let count = self.random.pick(&[0, 1, 2, 3, 9]);
            arguments.extend(self.operands(&vec![ty; count]));
        }
        if declaration.failure != Failure::Never {
            arguments[0] = self.likely(arguments[0]);
        }
        let callee = self.either_way(callable, by_address, &mut arguments);
        self.call(callee, &arguments);
    }

    /// Chooses the declaration to call by, and puts an indirect one's address before the arguments.
    fn either_way(
        &mut self,
        Callable { direct, indirect }: Callable,
        by_address: usize,
        arguments: &mut Vec<Value>,
    ) -> Callee {
        if !self.random.percent(by_address) {
            return direct;
        }
        let context = self.b.context();
        let address = self.b.load(Type::I64, self.declared.cells, context, layout::callee(direct));
        arguments.insert(0, address);
        indirect
    }

    pub(super) fn helper_call(&mut self) {
        let callable = self.random.pick(&self.declared.helpers);
        self.call_either_way(callable, 25);
    }

    fn share_by_address(&self, function: usize) -> usize {
        if self.may_assume(function) { 0 } else { 40 }
    }

    fn call_function(&mut self, number: usize) {
        let by_address = self.share_by_address(number);
        self.mark_activation();
        self.assume_shared();
        self.call_either_way(self.declared.functions[number], by_address);
        self.mark_activation();
        // An inlined callee must have left its caller's stack slots alone.
        if let Some(&Pointer { base, offset, region, .. }) = self.pointers.first() {
            self.load_from(Place { class: region.class, base, offset, ty: Type::I64 });
        }
    }

    /// The oracle knows a forced exit by its frames and by memory, so that must tell activations apart.
    fn mark_activation(&mut self) {
        if self.recipe.options.stress {
            let one = self.b.i64(1);
            self.add_to_checksum(one);
        }
    }

    /// An address does not follow invalidation, so only the other functions are called by theirs.
    pub(super) fn may_assume(&self, function: usize) -> bool {
        function != 2 || self.declared.theme.shares_assumption()
    }

    pub(super) fn compiled_call(&mut self) {
        let last = self.declared.functions.len() - 1;
        if self.number < last && self.repeats <= CALL_REPEATS {
            let number = self.random.between(self.number + 1, last);
            self.call_function(number);
        }
    }

    /// A call of any function, this one included, while a count in memory lasts.
    pub(super) fn recursive_call(&mut self) {
        self.while_recursion_lasts(|writer| {
            let (scope, number) =
                (writer.scope(), writer.random.below(writer.declared.functions.len()));
            writer.call_function(number);
            writer.observe_unused(scope);
        });
    }

    /// A tail call. One that could close a cycle is on a branch of its own, and leaves the block open.
    pub(super) fn tail_call(&mut self) {
        let (schema, own) = (self.b.schema(), stack_words(self.b.function().signature()));
        let functions = self.declared.functions.iter().enumerate();
        let fitting = functions
            .filter(|(_, callable)| stack_words(&schema[callable.direct].signature) <= own);
        let number = self.random.pick(&fitting.map(|(number, _)| number).collect::<Vec<_>>());
        if number > self.number {
            self.tail_call_function(number);
        } else {
            self.while_recursion_lasts(|writer| writer.tail_call_function(number));
        }
    }

    fn tail_call_function(&mut self, number: usize) {
        self.mark_activation();
        self.assume_shared();
        let callable = self.declared.functions[number];
        let types = &self.b.schema()[callable.direct].signature.parameters;
        let argument = |&ty| if ty == Type::Counted { self.lendable() } else { self.operand(ty) };
        let mut arguments = types.iter().map(argument).collect();
        let callee = self.either_way(callable, self.share_by_address(number), &mut arguments);
        self.b.tail_call(callee, &arguments);
    }

    /// A counted value that outlives the frame.
    fn lendable(&mut self) -> Value {
        let mut choices = self.borrowed.clone();
        choices.push(self.b.constant(Type::Counted, 0));
        self.random.pick(&choices)
    }

    fn while_recursion_lasts(&mut self, write: impl FnOnce(&mut Self)) {
        let (class, context) = (self.declared.cells, self.b.context());
        let left = self.b.load(Type::I8, class, context, RECURSION);
        let (any_left, then, join) = (self.is_not_zero(left), self.b.block(), self.b.block());
        self.b.branch(any_left, then, join);
        self.b.switch_to(then);
        let fewer = self.b.binary_immediate(Opcode::Sub, left, 1);
        self.b.store(class, context, RECURSION, fewer);
        self.effects += 1;
        let scope = self.scope();
        write(self);
        self.leave(scope);
        self.b.continue_in(join);
    }

    fn address_of(&mut self, pointer: Pointer) -> Value {
        self.b.binary_immediate(Opcode::Add, pointer.base, pointer.offset as u64)
    }

    pub(super) fn poke(&mut self, pointer: Pointer) {
        let arguments = [self.address_of(pointer), self.operand(Type::I64)];
        self.call(pointer.region.poke.expect("the region is writable"), &arguments);
    }

    pub(super) fn memory_call(&mut self) {
        let pointer = self.any_pointer(Access::Write);
        for _ in 0..self.random.between(1, 3) {
            if self.random.percent(40) {
                self.poke(pointer);
            } else {
                let address = self.address_of(pointer);
                self.call(pointer.region.peek, &[address]);
            }
        }
    }

    pub(super) fn any_assumption(&mut self) -> Assumption {
        let any = Assumption(self.random.below(ASSUMPTIONS) as u32);
        if self.declared.theme.shares_assumption() { SHARED } else { any }
    }

    pub(super) fn invalidation(&mut self) {
        match self.random.percent(30) {
            true => self.spoil_in_loop(Self::assumption, Self::invalidate),
            false => self.invalidate(),
        }
    }

    fn invalidate(&mut self) {
        if self.declared.theme.invalidates {
            let Assumption(key) = self.any_assumption();
            let key = self.b.i32(key as i32);
            self.call(self.declared.invalidate, &[key]);
        }
    }
}
