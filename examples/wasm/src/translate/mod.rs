//! Translates a function's body to Ripcord IR, in the same pass that validates it.
//!
//! Each operator is validated first, so the code here trusts every index and finds every operand. The
//! operand stack holds IR values, and locals are the builder's variables.

mod calls;
mod control;
mod numbers;
mod operators;
mod storage;
mod visitor;

use std::mem;

use ripcord_core::ir::{
    Block, Builder, Check, Condition, Function, Site, SiteId, Type, Value, Variable,
};
use wasmparser::{
    BinaryReader, FuncToValidate, FuncValidator, FuncValidatorAllocations, FunctionBody, Operator,
    OperatorsReader, ValidatorResources,
};

use crate::context::{Body, Context};
use crate::error::Trap;
use crate::link::Indices;
use crate::schema::{Classes, Declared, SignatureId};
use crate::value::machine_type;
pub(crate) use calls::translate_bridge;
use control::Construct;
use visitor::Visitor;

type Validator = FuncValidator<ValidatorResources>;

/// The opcodes of `if`, `br_if` and `select`. A comparison, itself one byte, hands them a boolean.
const TAKE_A_CONDITION: [u8; 3] = [0x04, 0x0d, 0x1b];

/// The module around a function.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a> {
    pub(crate) context: &'a Context,
    pub(crate) declared: &'a Declared,
    pub(crate) indices: &'a Indices,
}

/// Working memory, which is kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The signatures whose bridges the code so far calls.
    pub(crate) bridges: Vec<SignatureId>,
    validator: FuncValidatorAllocations,
    stack: Vec<Value>,
    constructs: Vec<Construct>,
    /// Only the entries of the locals that the body names mean anything.
    locals: Vec<Variable>,
    types: Vec<Type>,
    targets: Vec<Block>,
}

struct Translator<'a> {
    b: Builder<'a>,
    environment: Environment<'a>,
    classes: &'a Classes,
    scratch: &'a mut Scratch,
    /// How many constructs are open that began in unreachable code.
    skipped_constructs: u32,
    /// One for each kind of trap, shared by the whole function.
    sites: [Option<SiteId>; Trap::ALL.len()],
    /// The body's bytes, and where the current operator starts in them.
    body: &'a [u8],
    position: usize,
    context: Value,

    zero: Value,
}

/// Validates a body and builds its IR in `function`. Returns the number of its operators.
pub(crate) fn translate(
    environment: Environment<'_>,
    header: FuncToValidate<ValidatorResources>,
    body: &FunctionBody<'_>,
    function: &mut Function,
    scratch: &mut Scratch,
) -> wasmparser::Result<usize> {
    let (index, ty) = (header.index, header.ty);
    let mut validator = header.into_validator(mem::take(&mut scratch.validator));
    let mut reader = body.get_binary_reader();
    validator.read_locals(&mut reader)?;

    let mut translator = Translator::new(environment, index, function, scratch);
    translator.declare_locals(&validator, &reader);
    translator.begin_body(ty);
    translator.body = body.as_bytes();
    let mut visitor = Visitor { validator, translator, offset: 0 };
    let mut operators = 0;
    while !reader.eof() {
        visitor.offset = reader.original_position();
        visitor.translator.position = reader.current_position();
        visitor.translator.b.set_position(visitor.offset as u32);
        reader.visit_operator(&mut visitor)??;
        operators += 1;
    }
    reader.finish_expression(&visitor)?;
    scratch.validator = visitor.validator.into_allocations();
    Ok(operators)
}

impl<'a> Translator<'a> {
    fn new(
        environment: Environment<'a>,
        index: u32,
        function: &'a mut Function,
        scratch: &'a mut Scratch,
    ) -> Self {
        let Environment { context, declared, indices } = environment;
        let Body::Defined { callee, .. } = context[indices.functions[index as usize]].body else {
            unreachable!("a function with a body is defined")
        };
        let declaration = &declared.schema[callee];
        let mut b = function.build(&declared.schema, &declaration.name, &declaration.signature);
        b.check_stack(trap_site(Trap::StackExhausted));
        scratch.stack.clear();
        scratch.constructs.clear();
        Self {
            context: b.context(),

            zero: b.i32(0),
            b,
            environment,
            classes: &declared.classes,
            scratch,
            skipped_constructs: 0,
            sites: [None; _],
            body: &[],
            position: 0,
        }
    }

    /// A few bytes can declare 50,000 locals. When there are more than the operators could name, a look
    /// ahead finds those that they do name, so the work stays in proportion to the body's size.
    fn declare_locals(&mut self, validator: &Validator, operators: &BinaryReader<'_>) {
        let count = validator.len_locals();
        if count as usize <= operators.bytes_remaining() {
            return (0..count).for_each(|index| self.declare_local(validator, index));
        }
        // The look ahead can stop at an error, as the real pass will.
        for operator in OperatorsReader::new(operators.clone()).into_iter().map_while(Result::ok) {
            if let Operator::LocalGet { local_index }
            | Operator::LocalSet { local_index }
            | Operator::LocalTee { local_index } = operator
            {
                self.declare_local(validator, local_index);
            }
        }
    }

    fn declare_local(&mut self, validator: &Validator, index: u32) {
        let Some(ty) = validator.get_local_type(index).map(machine_type) else { return };
        let (index, variable) = (index as usize, self.b.variable(ty));
        let initial = match self.b.parameters(Block::ENTRY).get(index) {
            Some(&parameter) => parameter,
            None if ty == Type::I32 => self.zero,
            None => self.b.constant(ty, 0),
        };
        self.b.set(variable, initial);
        let locals = &mut self.scratch.locals;
        if locals.len() <= index {
            locals.resize(index + 1, variable);
        }
        locals[index] = variable;
    }

    #[inline]
    fn is_reachable(&self) -> bool {
        self.b.current_block().is_some()
    }

    #[inline]
    fn push(&mut self, value: Value) {
        self.scratch.stack.push(value);
    }

    #[inline]
    fn pop(&mut self) -> Value {
        self.scratch.stack.pop().expect("validation has counted the operands")
    }

    #[inline]
    fn pop_pair(&mut self) -> (Value, Value) {
        let right = self.pop();
        (self.pop(), right)
    }

    /// Replaces the top operand with what is built from it.
    #[inline]
    fn replace_top(&mut self, build: impl FnOnce(&mut Builder<'a>, Value) -> Value) {
        let top = self.scratch.stack.last_mut().expect("validation has counted the operands");
        *top = build(&mut self.b, *top);
    }

    #[inline]
    fn push_boolean(&mut self, truth: Value) {
        let next = self.body.get(self.position + 1);
        let is_consumed = next.is_some_and(|opcode| TAKE_A_CONDITION.contains(opcode));
        let operand = if is_consumed { truth } else { self.b.zero_extend(Type::I32, truth) };
        self.push(operand);
    }

    #[inline]
    fn pop_boolean(&mut self) -> Value {
        let operand = self.pop();
        if self.b.type_of(operand) == Type::Bool {
            operand
        } else {
            self.b.compare(Condition::NotEqual, operand, self.zero)
        }
    }

    #[inline]
    fn site(&mut self, trap: Trap) -> SiteId {
        *self.sites[trap as usize].get_or_insert_with(|| self.b.site(trap_site(trap)))
    }

    fn trap_unless(&mut self, condition: Value, trap: Trap) {
        let site = self.site(trap);
        self.b.guard(condition, site);
    }
}

fn trap_site(trap: Trap) -> Site {
    Site::stateless(trap.reason()).checked(Check::Implicit)
}
