//! Analysing and translating bytecode takes near-linear memory, however many locals it has. Each set of live slots that the
//! analysis arrives at takes memory, so this bounds its rounds too.

use ripcord_benches::Meter;
use ripcord_core::frontend::{Flow, FrameBuilder, Shape};
use ripcord_core::ir::{Function, Schema, Signature, Type};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

#[derive(Clone, Copy)]
enum Op {
    Set(usize),
    /// It reads a local, and may jump.
    Test(usize, usize),
    Jump(usize),
    Return,
}

use Op::*;

/// All locals are live along a chain of branches, each to a return of its own.
fn early_returns(size: usize) -> Vec<Op> {
    let tests = (0..size).map(|local| Test(local, 2 * size + 1 + local));
    (0..size).map(Set).chain(tests).chain((0..=size).map(|_| Return)).collect()
}

/// Every instruction of a chain may jump to one place, where all that the chain overwrites is live.
fn shared_exit(size: usize) -> Vec<Op> {
    let chain = (0..size).flat_map(|local| [Set(local), Test(local / 2, 2 * size + 1)]);
    let reads = (0..size).map(|local| Test(local, 3 * size + 1));
    chain.chain([Return]).chain(reads).chain([Return]).collect()
}

/// Each loop has a counter, which it tests first.
fn while_nest(size: usize) -> Vec<Op> {
    let heads = (0..size).flat_map(|level| [Set(level), Test(level, 3 * size - level)]);
    heads.chain((0..size).rev().map(|level| Jump(2 * level + 1))).chain([Return]).collect()
}

/// Each loop's header reads its counter and a local from outside the nest, and its end tests the counter.
fn repeat_nest(size: usize) -> Vec<Op> {
    let heads = (0..size).flat_map(|level| [Set(level), Test(size + level, 2 * level + 2)]);
    heads.chain((0..size).rev().map(|level| Test(level, 2 * level + 1))).chain([Return]).collect()
}

fn translate(code: &[Op], locals: usize, entry: usize) {
    let flow = Flow::new(Shape::new(code.len(), locals), |position, op| {
        match code[position] {
            Set(local) => op.writes(local),
            Test(local, target) => op.reads(local).branches_to(target),
            Jump(target) => op.jumps_to(target),
            Return => op.ends(),
        };
    });
    let (flow, schema, mut function) = (flow.unwrap(), Schema::new(), Function::new());
    let b = function.build(&schema, "large", &Signature::new(&[], &[]));
    let mut b = FrameBuilder::new(b, &flow, 0, Type::Bool);
    b.enter(entry, |b, _| b.bool(true));
    while let Some(position) = b.next_instruction() {
        let state = b.state_before();
        match code[position] {
            Set(local) => {
                let value = b.bool(false);
                b.set_local(local, value);
            }
            Test(local, target) => {
                let condition = b.local(local);
                b.goto_if(condition, target);
            }
            Jump(target) => b.goto(target),
            Return => b.exit(state),
        }
    }
}

#[test]
fn eight_times_the_code_and_the_locals_take_about_eight_times_the_memory() {
    for (number, shape) in [early_returns, shared_exit, while_nest, repeat_nest].iter().enumerate()
    {
        for entry_in_sizes in [0, 2] {
            let [small, large] = [2_500, 20_000].map(|size| {
                let (code, entry) = (shape(size), (entry_in_sizes * size).saturating_sub(1));
                Meter::measure(|| translate(&code, 2 * size, entry)).1.peak_bytes
            });
            assert!(large < 12 * small, "shape {number}: {small} and then {large} bytes");
        }
    }
}
