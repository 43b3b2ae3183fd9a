//! Writes seeded functions that look like a front end's output: assignments, field and array accesses,
//! calls, conditionals and counted loops.
//!
//! Nothing is dead, since each assignment uses the variable's old value and the result uses them all.
//! Little folds, since no operation has only constants, and loads range over many fields.

use fastrand::Rng;

use crate::description::{CALLEES, Label, Local, Operand, Operator, PARAMETERS, Relation, Step};
use crate::{Description, Speculation};

/// The first parameter points to the fields.
const OBJECT: Operand = Operand(0);
const FIELDS: i32 = 64;
const WORD_BYTES: i32 = 8;
const TAG_MASK: i64 = 7;
/// How deep conditionals and loops nest.
const DEPTH: usize = 3;
/// The range of instructions in an arm of a conditional, and in a loop's body.
const ARM: (usize, usize) = (2, 14);
const BODY: (usize, usize) = (4, 48);
/// The room that a conditional or a loop needs.
const COMPOUND: usize = 9;
/// The instructions of a typical simple statement.
const STATEMENT: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) instructions: usize,
    pub(crate) variables: usize,
    pub(crate) speculation: Speculation,
}

pub(crate) fn generate(shape: Shape, random: &mut Rng) -> Description {
    let function = Description { locals: shape.variables, ..Description::default() };
    let mut writer = Writer { shape, random, function, values: PARAMETERS };
    for number in 0..shape.variables {
        let value = if number + 1 < PARAMETERS { Operand(number + 1) } else { writer.field() };
        writer.push(Step::Set(Local(number), value));
    }
    // The sum and the return take one instruction for each variable.
    writer.statements(shape.instructions - shape.variables, DEPTH);
    let mut sum = writer.value(Step::Get(Local(0)));
    for number in 1..shape.variables {
        let next = writer.value(Step::Get(Local(number)));
        sum = writer.value(Step::Binary(Operator::Add, sum, next));
    }
    writer.push(Step::Return(sum));
    writer.function
}

struct Writer<'a> {
    shape: Shape,
    random: &'a mut Rng,
    function: Description,
    values: usize,
}

impl Writer<'_> {
    fn push(&mut self, step: Step) {
        self.function.instructions += usize::from(step.is_instruction());
        self.function.steps.push(step);
    }

    fn value(&mut self, step: Step) -> Operand {
        self.push(step);
        self.values += 1;
        Operand(self.values - 1)
    }

    fn labels<const N: usize>(&mut self) -> [Label; N] {
        self.function.labels += N;
        std::array::from_fn(|number| Label(self.function.labels - N + number))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn local(&mut self) -> Local {
        Local(self.random.usize(..self.shape.variables))
    }

    fn offset(&mut self) -> i32 {
        self.random.i32(0..FIELDS) * WORD_BYTES
    }

    fn variable(&mut self) -> Operand {
        let local = self.local();
        self.value(Step::Get(local))
    }

    fn field(&mut self) -> Operand {
        let offset = self.offset();
        self.value(Step::Load { base: OBJECT, offset })
    }

    fn with_constant(&mut self, operator: Operator, left: Operand, right: i64) -> Operand {
        let right = self.value(Step::Constant(right));
        self.value(Step::Binary(operator, left, right))
    }

    fn guard(&mut self, relation: Relation, left: Operand, right: Operand) {
        let condition = self.value(Step::Compare(relation, left, right));
        self.push(Step::Guard { condition, position: self.function.instructions as u32 });
    }

    /// A field whose tag is checked, if there are guards.
    fn tagged_field(&mut self) -> Operand {
        let field = self.field();
        if self.shape.speculation == Speculation::Guarded {
            let tag = self.with_constant(Operator::And, field, TAG_MASK);
            let expected = self.value(Step::Constant(0));
            self.guard(Relation::Equal, tag, expected);
        }
        field
    }

    /// The address of an array's element, within bounds if there are guards.
    fn element(&mut self) -> Operand {
        let (array, index) = (self.field(), self.variable());
        if self.shape.speculation == Speculation::Guarded {
            let len = self.value(Step::Load { base: array, offset: 0 });
            self.guard(Relation::Below, index, len);
        }
        let scaled = self.with_constant(Operator::ShiftLeft, index, WORD_BYTES.ilog2().into());
        self.value(Step::Binary(Operator::Add, array, scaled))
    }

    fn expression(&mut self) -> Operand {
        use Operator::{Add, And, Multiply, Or, ShiftLeft, ShiftRight, Subtract, Xor};
        match self.random.u8(..10) {
            0..2 => {
                let (left, operator) = (self.variable(), self.pick(&[Add, Multiply, And, Or]));
                let right = self.random.i64(3..1000);
                self.with_constant(operator, left, right)
            }
            2 => {
                let (left, operator) = (self.variable(), self.pick(&[ShiftLeft, ShiftRight]));
                let count = self.random.i64(1..32);
                self.with_constant(operator, left, count)
            }
            3..6 => {
                let (left, right) = (self.variable(), self.expression());
                let operator = self.pick(&[Add, Subtract, Multiply, Xor]);
                self.value(Step::Binary(operator, left, right))
            }
            6..9 => self.tagged_field(),
            _ => {
                let base = self.element();
                self.value(Step::Load { base, offset: WORD_BYTES })
            }
        }
    }

    fn accumulate(&mut self, value: Operand) {
        let local = self.local();
        let old = self.value(Step::Get(local));
        let operator = self.pick(&[Operator::Add, Operator::Subtract, Operator::Xor]);
        let new = self.value(Step::Binary(operator, old, value));
        self.push(Step::Set(local, new));
    }

    /// Writes at least one statement, and stops when the function has about `end` instructions.
    fn statements(&mut self, end: usize, depth: usize) {
        loop {
            let has_room = depth > 0 && self.function.instructions + COMPOUND <= end;
            match self.random.u8(..if has_room { 20 } else { 15 }) {
                0..9 => {
                    let value = self.expression();
                    self.accumulate(value);
                }
                9..12 => {
                    let (value, offset) = (self.expression(), self.offset());
                    self.push(Step::Store { base: OBJECT, offset, value });
                }
                12 => {
                    let (base, value) = (self.element(), self.variable());
                    self.push(Step::Store { base, offset: WORD_BYTES, value });
                }
                13..15 => {
                    let count = self.random.usize(1..=CALLEES);
                    let arguments = (0..count).map(|_| self.variable()).collect();
                    let result = self.value(Step::Call(arguments));
                    self.accumulate(result);
                }
                15..18 => self.conditional(end, depth - 1),
                _ => self.counted_loop(end, depth - 1),
            }
            if self.function.instructions + STATEMENT > end {
                break;
            }
        }
    }

    fn nested(&mut self, (least, most): (usize, usize), end: usize, depth: usize) {
        let wanted = self.function.instructions + self.random.usize(least..=most);
        self.statements(wanted.min(end - STATEMENT), depth);
    }

    fn conditional(&mut self, end: usize, depth: usize) {
        let [if_true, if_false, join] = self.labels();
        let (left, right) = (self.variable(), self.field());
        let relation = self.pick(&[Relation::Equal, Relation::Less, Relation::Below]);
        let condition = self.value(Step::Compare(relation, left, right));
        self.push(Step::Branch { condition, if_true, if_false });
        for (arm, end) in [(if_true, end - STATEMENT), (if_false, end)] {
            self.push(Step::Start(arm));
            self.nested(ARM, end, depth);
            self.push(Step::Jump(join));
        }
        self.push(Step::Start(join));
    }

    /// Counts one of the variables up to a field's value.
    fn counted_loop(&mut self, end: usize, depth: usize) {
        let [header, body, after] = self.labels();
        let (counter, limit) = (self.local(), self.field());
        self.push(Step::Jump(header));
        self.push(Step::StartLoop(header));
        let count = self.value(Step::Get(counter));
        let condition = self.value(Step::Compare(Relation::Less, count, limit));
        self.push(Step::Branch { condition, if_true: body, if_false: after });
        self.push(Step::Start(body));
        self.nested(BODY, end, depth);
        let count = self.value(Step::Get(counter));
        let next = self.with_constant(Operator::Add, count, 1);
        self.push(Step::Set(counter, next));
        self.push(Step::Repeat(header));
        self.push(Step::Start(after));
    }
}
