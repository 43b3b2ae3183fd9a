//! The oracle: a plain interpreter of the IR, at any stage, that says what native code must do.
//!
//! It relies on the function having been verified, and checks what a verifier cannot: memory, the
//! types of boxes, and that the program ends.

pub(crate) mod arithmetic;
mod calls;
mod instructions;
mod stack;
mod variables;

use std::collections::BTreeMap;
use std::rc::Rc;

use ripcord_core::ir::{Block, Function, Instruction, Opcode, Reason, SiteId, Value};

use self::stack::{Activation, Stack};

use crate::program::{Call, Program};
use crate::trace::{Event, Guide, Trace};
use crate::world::{Results, Sight, World};

/// How many instructions one call from outside may run.
const FUEL: u64 = 20_000_000;
/// How many activations there may be.
const DEPTH: usize = 200;

/// Why an activation stops short of a return.
enum Stop {
    Exit(SiteId),
    /// The function with this number takes its place, with these arguments.
    TailCall(usize, Vec<u64>),
    /// An exit or a jump has ended the whole call from outside, with these results.
    End(Results),
    /// The program did something that has no meaning.
    Undefined(String),
}

impl From<String> for Stop {
    fn from(cause: String) -> Stop {
        Stop::Undefined(cause)
    }
}

/// The number of the edge that a terminator takes, unless it has none.
pub(crate) fn edge_taken(
    function: &Function,
    terminator: &Instruction,
    operands: &[u64],
) -> Option<usize> {
    match terminator.opcode {
        Opcode::Jump => Some(0),
        Opcode::Branch => Some(usize::from(operands[0] == 0)),
        Opcode::Switch => {
            Some(function.cases(terminator).get(operands[0] as usize).map_or(0, |&edge| edge as _))
        }
        _ => None,
    }
}

pub(crate) struct Oracle<'a> {
    program: &'a Program,
    world: &'a mut World,
    stack: Stack<'a>,
    always_set: Vec<Rc<BTreeMap<Block, Vec<bool>>>>,
    /// What each call from outside starts with, and what the current one has left.
    pub(crate) allowance: u64,
    fuel: u64,
    /// A run whose optional exits are to be taken too. Which guard stress forces, and which regions are
    /// left out, is for the optimizer to decide, so only a run of its output can say.
    guide: Option<&'a Guide>,
    /// For each function, by value, whether the instruction has run.
    pub(crate) reached: Vec<Vec<bool>>,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(
        program: &'a Program,
        world: &'a mut World,
        guide: Option<&'a Guide>,
    ) -> Self {
        let always_set =
            program.functions.iter().map(|function| Rc::new(variables::always_set(function)));
        Self {
            program,
            world,
            stack: Stack::default(),
            always_set: always_set.collect(),
            allowance: FUEL,
            fuel: 0,
            guide,
            reached: program
                .functions
                .iter()
                .map(|function| vec![false; function.value_count()])
                .collect(),
        }
    }

    /// Makes the calls one after another, in a fresh world.
    pub(crate) fn run(&mut self, calls: &[Call]) -> Result<Trace, String> {
        self.world.reset(self.program);
        for call in calls {
            let signature = self.program.functions[call.function].signature();
            let arguments = self.world.resolve_arguments(signature, &call.arguments);
            (self.fuel, self.world.entered) = (self.allowance, call.function);
            let results = match self.enter(call.function, &arguments) {
                Ok(results) | Err(Stop::End(results)) => results,
                Err(Stop::Undefined(cause)) => return Err(cause),
                Err(Stop::Exit(_) | Stop::TailCall(..)) => {
                    unreachable!("each call finishes its own")
                }
            };
            self.world.witness_return(&signature.results, results);
        }
        Ok(self.world.take_trace())
    }

    fn top(&mut self) -> &mut Activation<'a> {
        self.stack.activations.last_mut().expect("a function is running")
    }

    fn bits(&self, value: Value) -> Result<u64, String> {
        let top = self.stack.activations.last();
        top.and_then(|top| top.bits(self.world, value))
            .ok_or_else(|| format!("{value} is used before it is defined"))
    }

    fn all_bits(&self, values: &[Value]) -> Result<Vec<u64>, String> {
        values.iter().map(|&value| self.bits(value)).collect()
    }

    /// Runs a function's own code, whether or not it has been invalidated.
    fn activate(
        &mut self,
        index: usize,
        arguments: &[u64],
        is_callee: bool,
    ) -> Result<Results, Stop> {
        let function = &self.program.functions[index];
        if self.stack.activations.len() == DEPTH {
            return Err(format!("calls nest more than {DEPTH} deep").into());
        }
        self.stack.activations.push(Activation::new(function, index, is_callee, self.world));
        let mut outcome = self.run_blocks(index, arguments.into());
        if let Err(Stop::Exit(site)) = outcome {
            self.stack.is_interrupted &= function[site].reason != Reason::Interrupted;
            let exit = self.stack.departure(self.world, &self.program.schema, site);
            let results = self.world.finish_exit(&mut self.stack, &exit);
            outcome =
                if self.world.exit_rules.ends_all { Err(Stop::End(results)) } else { Ok(results) };
        }
        let activation = self.stack.activations.pop().expect("it was pushed above");
        self.world.memory.pop_slots(activation.stack_pointer);
        outcome
    }

    fn run_blocks(&mut self, index: usize, mut arguments: Vec<u64>) -> Result<Results, Stop> {
        let function = &self.program.functions[index];
        let always_set = Rc::clone(&self.always_set[index]);
        let mut block = Block::ENTRY;
        loop {
            let top = self.top();
            for (&parameter, &bits) in function.parameters(block).iter().zip(&arguments) {
                top.define(parameter, bits);
            }
            let flags = always_set.get(&block).into_iter().flatten();
            for (variable, &is_set) in top.variables.iter_mut().zip(flags) {
                variable.take_if(|_| !is_set);
            }
            let terminator = self.run_body(index, block)?;
            let operands = self.all_bits(function.operands(terminator))?;
            let edge = match terminator.opcode {
                _ if let Some(edge) = edge_taken(function, terminator, &operands) => edge,
                Opcode::TailCall => return Err(self.tail_call(terminator, operands)),
                Opcode::Return => {
                    return Ok(std::array::from_fn(|at| {
                        operands.get(at).map_or(0, |&operand| operand)
                    }));
                }
                _ => return Err(format!("{}, {block}: it crashes", function.name()).into()),
            };
            let (target, values) = function.successors(block).nth(edge).expect("it is verified");
            (block, arguments) = (target, self.all_bits(values)?);
        }
    }

    /// Runs a block up to its terminator, and returns that.
    fn run_body(&mut self, index: usize, block: Block) -> Result<&'a Instruction, Stop> {
        let function = &self.program.functions[index];
        for &value in function.body(block) {
            let instruction = &function[value];
            self.reached[index][value.index()] = true;
            self.fuel = self.fuel.checked_sub(1).ok_or_else(|| "it runs too long".to_owned())?;
            self.step(function, value).map_err(|stop| match stop {
                Stop::Undefined(cause) => format!("{}, {value}: {cause}", function.name()).into(),
                exit => exit,
            })?;
            if instruction.opcode.is_terminator() {
                return Ok(instruction);
            }
        }
        Err(format!("{}, {block}: it has no terminator", function.name()).into())
    }

    /// Exits at the instruction's site, if it has one, unless its check passes and is not forced.
    fn check(&mut self, instruction: &Instruction, passes: bool) -> Result<(), Stop> {
        match instruction.site() {
            Some(site) if !passes || self.is_guided(instruction, site) => Err(Stop::Exit(site)),
            _ => Ok(()),
        }
    }

    /// Whether the guide's next event is this very exit, optional, with the same frames and memory.
    fn is_guided(&self, instruction: &Instruction, site: SiteId) -> bool {
        let number = self.world.moments.len();
        let (Some(guide), Some(top)) = (self.guide, self.stack.activations.last()) else {
            return false;
        };
        let Some(next) = guide.trace.moments.get(number) else { return false };
        let reason = top.function[site].reason;
        let is_optional = match instruction.opcode {
            Opcode::Count => top.is_callee,
            _ => reason.is_speculative() && guide.forced.contains(&number),
        };
        let here = || {
            let exit = self.stack.departure(self.world, &self.program.schema, site);
            let (image, _) = self.world.exit_image(&self.stack, &exit);
            self.world.moment(Event::Exit(image), &exit.removed, Sight::AllMemory).0
        };
        is_optional
            && matches!(&next.event, Event::Exit(exit) if exit.reason == reason && exit.site.is_none_or(|other| other == site))
            && *next == here()
    }
}
