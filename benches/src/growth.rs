//! Functions that grow in one direction each, to show how compile time and memory follow.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    AliasClass, Assumption, Block, Builder, Callee, Condition, Declaration, Function, Opcode,
    Point, Schema, Signature, Target, Value,
};

/// A way in which a function can be large.
#[derive(Clone, Copy)]
pub struct Shape {
    /// What there is a lot of.
    pub name: &'static str,
    /// A size that real programs reach.
    pub size: usize,
    write: fn(&mut Builder<'_>, usize, Callee) -> Value,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Shape; 7] = [
        Shape { name: "chained blocks", size: 15_000, write: chain },
        Shape { name: "nested loops", size: 300, write: nest },
        Shape { name: "live values", size: 2_000, write: live_values },
        Shape { name: "cases of a switch", size: 10_000, write: jump_table },
        Shape { name: "calls", size: 5_000, write: calls },
        Shape { name: "guards and locals", size: 1_000, write: guards },
        Shape { name: "assumptions", size: 4_000, write: assumptions },
    ];

    /// A schema for all of them.
    pub fn schema() -> Schema {
        let mut schema = Schema::new();
        let helper =
            Declaration::new("helper", Signature::new(&[I64; 2], &[I64]), Target::Native(1));
        schema.declare(helper).expect("it is well formed");
        schema
    }

    /// Builds the function of this shape and size. It takes a pointer.
    pub fn build(self, size: usize, schema: &Schema, function: &mut Function) {
        let mut b = function.build(schema, self.name, &Signature::new(&[I64], &[I64]));
        let helper = schema.callees().next().expect("the schema has one").0;
        let result = (self.write)(&mut b, size, helper);
        b.ret(&[result]);
    }
}

fn word(b: &mut Builder<'_>, number: usize) -> Value {
    let pointer = b.parameters(Block::ENTRY)[0];
    b.load(I64, AliasClass::ANY, pointer, (number * size_of::<u64>()) as i32)
}

/// Each block changes the one variable, and may skip the next.
fn chain(b: &mut Builder<'_>, size: usize, _: Callee) -> Value {
    let (variable, first) = (b.variable(I64), word(b, 0));
    let blocks: Vec<_> = (0..size + 2).map(|_| b.block()).collect();
    b.set(variable, first);
    b.jump(blocks[0], &[]);
    for (number, window) in blocks.windows(3).enumerate() {
        b.switch_to(window[0]);
        let (old, step) = (b.get(variable), word(b, number));
        let new = b.add(old, step);
        b.set(variable, new);
        let skips = b.compare_immediate(Condition::Less, new, 0);
        b.branch(skips, window[2], window[1]);
    }
    b.switch_to(blocks[size]);
    b.jump(blocks[size + 1], &[]);
    b.switch_to(blocks[size + 1]);
    b.get(variable)
}

/// Each loop has a counter and a check of its own, and the innermost adds to a sum.
fn nest(b: &mut Builder<'_>, size: usize, _: Callee) -> Value {
    let (sum, zero) = (b.variable(I64), b.i64(0));
    b.set(sum, zero);
    let open = |level| {
        let (counter, header) = (b.variable(I64), b.block());
        b.set(counter, zero);
        b.jump(header, &[]);
        b.switch_to(header);
        let count = b.get(counter);
        let state = b.state(Point::new(0, level as u32), &[count.into()]);
        b.poll(state);
        (counter, header)
    };
    let loops: Vec<_> = (0..size).map(open).collect();
    let (old, step) = (b.get(sum), word(b, 0));
    let new = b.add(old, step);
    b.set(sum, new);
    for (level, (counter, header)) in loops.into_iter().enumerate().rev() {
        let (count, limit) = (b.get(counter), word(b, level));
        let count = b.binary_immediate(Opcode::Add, count, 1);
        b.set(counter, count);
        let has_more = b.compare(Condition::Less, count, limit);
        b.jump_if(has_more, header, &[]);
    }
    b.get(sum)
}

/// All are loaded before a call, and used after it in the opposite order.
fn live_values(b: &mut Builder<'_>, size: usize, helper: Callee) -> Value {
    let values: Vec<_> = (0..size).map(|number| word(b, number)).collect();
    let start = b.call(helper, &[values[0], values[0]]);
    values.into_iter().rev().fold(start, |product, value| b.mul(product, value))
}

/// An interpreter's loop: each case changes the variable in its own way.
fn jump_table(b: &mut Builder<'_>, size: usize, _: Callee) -> Value {
    let (variable, first, head, done) = (b.variable(I64), word(b, 0), b.block(), b.block());
    let cases: Vec<_> = (0..size).map(|_| b.block()).collect();
    b.set(variable, first);
    b.jump(head, &[]);
    b.switch_to(head);
    let index = b.get(variable);
    b.switch(index, &cases, done, &[]);
    for (number, case) in cases.into_iter().enumerate() {
        b.switch_to(case);
        let (old, step) = (b.get(variable), word(b, number));
        let new = b.xor(old, step);
        b.set(variable, new);
        b.jump(head, &[]);
    }
    b.switch_to(done);
    b.get(variable)
}

/// One value is the first argument and the second in turn.
fn calls(b: &mut Builder<'_>, size: usize, helper: Callee) -> Value {
    let shared = word(b, 0);
    (0..size).fold(shared, |latest, number| {
        let state = b.state(Point::new(0, number as u32), &[shared.into(), latest.into()]);
        b.call_at(helper, &if number % 2 == 0 { [shared, latest] } else { [latest, shared] }, state)
    })
}

/// There are as many locals as guards. Each guard's state has them all, and one changes between two.
fn guards(b: &mut Builder<'_>, size: usize, _: Callee) -> Value {
    let locals: Vec<_> = (0..size).map(|_| b.variable(I64)).collect();
    let frame = b.frame(&locals);
    for (number, &local) in locals.iter().enumerate() {
        let value = word(b, number);
        b.set(local, value);
    }
    for (number, &local) in locals.iter().enumerate() {
        let (old, state) = (b.get(local), b.snapshot(Point::new(0, number as u32), frame, size));
        let is_positive = b.compare_immediate(Condition::Greater, old, 0);
        b.guard(is_positive, state);
        let new = b.mul(old, old);
        b.set(local, new);
    }
    b.get(locals[0])
}

/// Each assumption is another. A call comes before every few, so only the first of those needs a patch point.
fn assumptions(b: &mut Builder<'_>, size: usize, helper: Callee) -> Value {
    const BETWEEN_CALLS: u32 = 8;
    (0..size as u32).fold(word(b, 0), |mut latest, number| {
        if number.is_multiple_of(BETWEEN_CALLS) {
            latest = b.call(helper, &[latest, latest]);
        }
        let state = b.state(Point::new(0, number), &[latest.into()]);
        b.assume(Assumption(number), state);
        latest
    })
}
