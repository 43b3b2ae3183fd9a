//! Replays descriptions into Ripcord, with the default pipeline: its verifier is on, calls are
//! safepoints, and the metadata of every exit is written.

use std::time::{Duration, Instant};

use anyhow::Result;
use ripcord_core::ir::{
    AliasClass, Block, Callee, Condition, Declaration, Function, Memory, Opcode, Point, Schema,
    Signature, Target, Type, Value, Variable,
};
use ripcord_core::{Code, Compiler, Options, Stage};
use ripcord_host_linux::cpu_features;

use crate::description::{CALLEES, Operator, PARAMETERS, Relation, Step, gather};
use crate::{Contender, Description, Workload};

/// The code never runs, so calls need no real target.
const TARGET: Target = Target::Native(0x7f00_0000_0000);

/// Where the time of compiling a workload went.
#[derive(Default)]
pub struct StageTimes {
    /// Building the IR.
    pub build: Duration,
    /// Each stage that ran, in order.
    pub stages: Vec<(Stage, Duration)>,
}

impl StageTimes {
    fn add(&mut self, stage: Stage, time: Duration) {
        match self.stages.iter_mut().find(|(known, _)| *known == stage) {
            Some((_, total)) => *total += time,
            None => self.stages.push((stage, time)),
        }
    }

    /// Building and then each stage, by name.
    pub fn named(&self) -> impl Iterator<Item = (String, Duration)> {
        let stages =
            self.stages.iter().map(|(stage, time)| (format!("{stage:?}").to_lowercase(), *time));
        [("build".into(), self.build)].into_iter().chain(stages)
    }
}

/// Ripcord, set up for this processor.
pub struct Ripcord {
    compiler: Compiler,
    pub(crate) function: Function,
    schema: Schema,
    signature: Signature,
    heap: AliasClass,
    callees: Vec<Callee>,
    values: Vec<Value>,
    variables: Vec<Variable>,
    blocks: Vec<Block>,
}

fn words(count: usize) -> Signature {
    Signature::new(&vec![Type::I64; count], &[Type::I64])
}

impl Ripcord {
    /// Declares what descriptions use.
    pub fn new() -> Result<Self> {
        let mut schema = Schema::new();
        let declare = |count| schema.declare(Declaration::new("helper", words(count), TARGET));
        Ok(Self {
            compiler: Compiler::new(Options { features: cpu_features(), ..Options::default() }),
            function: Function::new(),
            signature: words(PARAMETERS),
            callees: (1..=CALLEES).map(declare).collect::<Result<_, _>>()?,
            heap: schema.alias_class("heap", Memory::Heap)?,
            schema,
            values: Vec::new(),
            variables: Vec::new(),
            blocks: Vec::new(),
        })
    }

    /// Builds a function's IR and compiles it.
    pub fn code_of(&mut self, description: &Description) -> Result<Code> {
        self.build(description);
        Ok(self.compiler.compile(&mut self.function, &self.schema, &mut ())?)
    }

    /// Compiles a workload, and reads the clock after each stage. Each time includes one such reading.
    pub fn time_stages(&mut self, workload: &Workload) -> Result<StageTimes> {
        let mut times = StageTimes::default();
        for description in &workload.functions {
            let mut last = Instant::now();
            let mut lap = || {
                let before = std::mem::replace(&mut last, Instant::now());
                last - before
            };
            self.build(description);
            times.build += lap();
            let observer = &mut |stage, _: &Function| times.add(stage, lap());
            self.compiler.compile_observed(&mut self.function, &self.schema, &mut (), observer)?;
        }
        Ok(times)
    }

    /// Compiles a workload. Gives its bytes of metadata and its number of exits.
    pub fn metadata_size(&mut self, workload: &Workload) -> Result<(usize, usize)> {
        workload.functions.iter().try_fold((0, 0), |(bytes, exits), description| {
            self.build(description);
            let code = self.compiler.compile(&mut self.function, &self.schema, &mut ())?;
            Ok((
                bytes + code.metadata().bytes().len(),
                exits + code.metadata().decoder().exit_count(),
            ))
        })
    }

    fn build(&mut self, description: &Description) {
        let Self { function, schema, signature, heap, callees, values, variables, blocks, .. } =
            self;
        let mut b = function.build(schema, "measured", signature);
        values.clear();
        values.extend(b.parameters(Block::ENTRY));
        variables.clear();
        variables.extend((0..description.locals).map(|_| b.variable(Type::I64)));
        blocks.clear();
        blocks.extend((0..description.labels).map(|_| b.block()));
        let mut frame = None;
        for step in &description.steps {
            match *step {
                Step::Constant(number) => values.push(b.i64(number)),
                Step::Get(local) => values.push(b.get(variables[local.0])),
                Step::Set(local, value) => b.set(variables[local.0], values[value.0]),
                Step::Binary(operator, left, right) => {
                    values.push(b.binary(opcode(operator), values[left.0], values[right.0]));
                }
                Step::Compare(relation, left, right) => {
                    values.push(b.compare(condition(relation), values[left.0], values[right.0]));
                }
                Step::Load { base, offset } => {
                    values.push(b.load(Type::I64, *heap, values[base.0], offset));
                }
                Step::Store { base, offset, value } => {
                    b.store(*heap, values[base.0], offset, values[value.0]);
                }
                Step::Call(ref operands) => {
                    let (arguments, count) = (gather(operands, values), operands.len());
                    values.push(b.call(callees[count - 1], &arguments[..count]));
                }
                Step::Guard { condition, position } => {
                    let frame = *frame.get_or_insert_with(|| b.frame(variables));
                    let state = b.snapshot(Point::new(0, position), frame, variables.len());
                    b.guard(values[condition.0], state);
                }
                Step::Start(label) | Step::StartLoop(label) => b.switch_to(blocks[label.0]),
                Step::Jump(label) | Step::Repeat(label) => b.jump(blocks[label.0], &[]),
                Step::Branch { condition, if_true, if_false } => {
                    b.branch(values[condition.0], blocks[if_true.0], blocks[if_false.0]);
                }
                Step::Return(value) => b.ret(&[values[value.0]]),
            }
        }
    }
}

impl Contender for Ripcord {
    fn compile(&mut self, description: &Description) -> Result<usize> {
        Ok(self.code_of(description)?.bytes().len())
    }
}

fn opcode(operator: Operator) -> Opcode {
    match operator {
        Operator::Add => Opcode::Add,
        Operator::Subtract => Opcode::Sub,
        Operator::Multiply => Opcode::Mul,
        Operator::And => Opcode::And,
        Operator::Or => Opcode::Or,
        Operator::Xor => Opcode::Xor,
        Operator::ShiftLeft => Opcode::Shl,
        Operator::ShiftRight => Opcode::Shr,
    }
}

fn condition(relation: Relation) -> Condition {
    match relation {
        Relation::Equal => Condition::Equal,
        Relation::Less => Condition::Less,
        Relation::Below => Condition::Below,
    }
}
