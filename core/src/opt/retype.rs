//! Loads and carries as floats the integers that are mostly used as floats' bits, such as the payload of a tagged value.
//!
//! ```text
//! head(p: i64):                      head(x: f64):
//!     x = bitcast.f64 p                  p = bitcast.i64 x
//!     y = fmul x, k          =>          y = fmul x, k
//!     q = bitcast.i64 y                  q = bitcast.i64 y
//!     jump head(q)                       jump head(y)
//! ```
//!
//! Loads and block parameters that edges join form a web, which changes its type as a whole if that saves moves between
//! the register classes. LLVM does the same in `CodeGenPrepare::optimizePhiType`. Each integer lives on as a `bitcast` of
//! its float, which costs nothing where only states and stores use it.

use super::{Outcome, Pass, PassContext, Replacements};
use crate::ir::{Block, Builder, Error, Function, Instruction, Opcode, Schema, Type, Value};
use crate::list::List;
use crate::sort::Keyed;
use crate::table::Table;

#[derive(Clone, Copy)]
struct Node {
    /// As in a union-find. It is none for a value that is in no web.
    leader: Value,
    /// For a leader, how many moves retyping its web would save.
    gain: i64,
    /// How often its block is taken to run.
    frequency: u32,
}

#[derive(Default)]
pub(crate) struct Retyper {
    nodes: Table<Value, Node>,
    members: List<Value>,
    /// The blocks, in the order in which they were built.
    blocks: List<Keyed>,
    replacements: Replacements,
}

fn can_change_type(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Load | Opcode::Parameter)
        && matches!(instruction.ty, Type::I32 | Type::I64)
}

fn makes_float(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Bitcast && instruction.ty.is_float()
}

/// Whether an instruction can take its operand from a register of either class.
fn takes_either(instruction: &Instruction, operand: usize) -> bool {
    instruction.opcode == Opcode::Store && operand == 1
}

fn float_like(integer: Type) -> Type {
    if integer == Type::I32 { Type::F32 } else { Type::F64 }
}

fn frequency(context: &PassContext, block: Block) -> u32 {
    const TRIPS: u32 = 8;
    TRIPS.saturating_pow(context.loops().depth(block))
}

impl Pass for Retyper {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        let is_candidate = |cast: &Instruction| {
            makes_float(cast)
                && function.instructions.get(cast.args[0]).is_some_and(can_change_type)
        };
        // The checking mode compares values with what the embedder has promised of them.
        function.may_have(&[Opcode::Bitcast])
            && !function.checks_promises
            && function.instructions.iter().any(is_candidate)
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.find_webs(function, context);
        self.weigh(function, context);
        let first_float = function.value_count();
        for index in 0..self.members.len() {
            let (value, leader) = (self.members[index], self.leader(self.members[index]));
            if self.nodes[leader].gain > 0 {
                let integer = function[value];
                let float = Instruction { ty: float_like(integer.ty), ..integer };
                let float = function.add(float, function.position(value));
                function.redefine(value, Instruction::new(Opcode::Bitcast, integer.ty, [float]));
            }
        }
        if function.value_count() == first_float {
            return Ok(Outcome::Unchanged);
        }
        self.blocks.clear();
        for &block in context.cfg.order() {
            self.blocks.push(Keyed::new(function.blocks[block].body.start, block));
        }
        self.blocks.sort_unstable();
        self.replacements.reset(function);
        let first_new = function.schedule.len();
        for index in 0..self.blocks.len() {
            self.rebuild(
                Builder::resume(function, schema),
                context,
                self.blocks[index].row(),
                first_float,
            );
        }
        self.replacements.apply_everywhere(function, first_new);
        Ok(Outcome::Changed)
    }
}

impl Retyper {
    fn leader(&mut self, mut value: Value) -> Value {
        while self.nodes[value].leader != value {
            let above = self.nodes[self.nodes[value].leader].leader;
            self.nodes[value].leader = above;
            value = above;
        }
        value
    }

    fn is_member(&self, value: Value) -> bool {
        self.nodes[value].leader != Value::NONE
    }

    fn find_webs(&mut self, function: &Function, context: &PassContext) {
        self.nodes
            .reset(function.value_count(), Node { leader: Value::NONE, gain: 0, frequency: 0 });
        self.members.clear();
        for &block in context.cfg.order() {
            for value in function.defined_in(block) {
                self.nodes[value].frequency = frequency(context, block);
                let is_argument =
                    block == Block::ENTRY && function[value].opcode == Opcode::Parameter;
                if can_change_type(&function[value]) && !is_argument {
                    self.nodes[value].leader = value;
                    self.members.push(value);
                }
            }
        }
        for &block in context.cfg.order() {
            for (target, arguments) in function.successors(block) {
                for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)) {
                    if self.is_member(argument) {
                        let leader = self.leader(argument);
                        self.nodes[leader].leader = self.leader(parameter);
                    }
                }
            }
        }
    }

    fn credit(&mut self, member: Value, gain: i64) {
        let leader = self.leader(member);
        self.nodes[leader].gain += gain;
    }

    fn weigh(&mut self, function: &Function, context: &PassContext) {
        for &block in context.cfg.order() {
            let here = frequency(context, block);
            for &user in function.body(block) {
                let user = &function[user];
                for (number, &operand) in function.operands(user).iter().enumerate() {
                    if self.is_member(operand) && !takes_either(user, number) {
                        let cost = here.min(self.nodes[operand].frequency);
                        self.credit(
                            operand,
                            if makes_float(user) { here.into() } else { -i64::from(cost) },
                        );
                    }
                }
            }
            for (target, arguments) in function.successors(block) {
                for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)) {
                    if self.is_member(parameter)
                        && !self.is_member(argument)
                        && function.as_constant(argument).is_none()
                    {
                        let saving =
                            function.float_under(argument).map(|_| self.nodes[argument].frequency);
                        self.credit(parameter, saving.map_or(-i64::from(here), i64::from));
                    }
                }
            }
        }
    }

    /// Schedules the new floats, whose numbers start at `first_float`, and gives them their uses.
    fn rebuild(
        &mut self,
        mut b: Builder<'_>,
        context: &PassContext,
        block: Block,
        first_float: usize,
    ) {
        let new_float = |function: &Function, value| {
            function.float_under(value).filter(|float| float.index() >= first_float)
        };
        let ((body, edges), here) = (b.reopen(block), frequency(context, block));
        for index in b.function.blocks[block].parameters.range() {
            let parameter = b.function.lists[index];
            if let Some(float) = new_float(b.function, parameter) {
                b.function.lists[index] = float;
                b.keep(parameter);
            }
        }
        for index in body.range() {
            let value = b.function.schedule[index];
            b.stand_at(value);
            if makes_float(&b.function[value])
                && let Some(float) = new_float(b.function, b.function[value].args[0])
            {
                self.replacements.replace(value, float);
                continue;
            }
            let float = new_float(b.function, value);
            let user = float.unwrap_or(value);
            for number in 0..b.function.operands_mut(user).len() {
                if !takes_either(&b.function[user], number) {
                    let operand = b.function.operands_mut(user)[number];
                    b.function.operands_mut(user)[number] = self.sink(&mut b, operand, here);
                }
            }
            if index + 1 == body.end as usize {
                for edge in b.function.blocks[block].edge_ids() {
                    let edge = b.function.edges[edge];
                    for (column, index) in edge.arguments.range().enumerate() {
                        let (argument, parameter) =
                            (b.function.lists[index], b.parameters(edge.target)[column]);
                        // The target may have been rebuilt already, or not yet.
                        if parameter.index() >= first_float
                            || new_float(b.function, parameter).is_some()
                        {
                            b.function.lists[index] = as_float(&mut b, argument);
                        }
                    }
                }
            }
            float.into_iter().for_each(|float| b.keep(float));
            b.keep(value);
        }
        b.close(edges);
    }

    /// A float's bits that are needed only after a loop are taken there, and not on each iteration.
    fn sink(&self, b: &mut Builder<'_>, operand: Value, here: u32) -> Value {
        match b.function.float_under(operand) {
            Some(float) if self.nodes[operand].frequency > here => {
                b.bitcast(b.type_of(operand), float)
            }
            _ => operand,
        }
    }
}

fn as_float(b: &mut Builder<'_>, integer: Value) -> Value {
    let ty = float_like(b.type_of(integer));
    match b.function.as_constant(integer) {
        Some(bits) => b.constant(ty, bits),
        None => b.function.float_under(integer).unwrap_or_else(|| b.bitcast(ty, integer)),
    }
}
