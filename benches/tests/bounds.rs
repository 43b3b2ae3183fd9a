//! A compile stays within 64 KB of stack, within its budget of memory, and near-linear in that.

use std::thread;

use ripcord_benches::{Meter, Shape, ShapeLanguage};
use ripcord_core::ir::{
    AliasClass, Block, Condition, Fault, Function, Language, Point, Schema, Signature, Type, limits,
};
use ripcord_core::{Compiler, Options};
use ripcord_host_test::{Harness, Recipe, TestLanguage};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

/// Thousands of values of a type live through thousands of calls and of blocks that they skip, and thousands of
/// variables are merged at as many joins. That is quadratic.
fn tangle(ty: Type, size: usize, schema: &Schema) -> Function {
    let (mut function, helper) = (Function::new(), schema.callees().next().unwrap().0);
    let mut b = function.build(schema, "tangle", &Signature::new(&[Type::I64], &[]));
    let pointer = b.parameters(Block::ENTRY)[0];
    let variables: Vec<_> = (0..size).map(|_| b.variable(ty)).collect();
    let joins: Vec<_> = (0..size).map(|_| b.block()).collect();
    for (&join, number) in joins.iter().zip(0..) {
        for (&variable, place) in
            variables.iter().zip(0..).filter(|it| number == 0 || it.1 == number)
        {
            let value = b.load(ty, AliasClass::ANY, pointer, 8 * place);
            b.set(variable, value);
        }
        let result = b.call(helper, &[pointer, pointer]);
        let leaves = b.compare_immediate(Condition::Equal, result, 0);
        b.jump_if(leaves, join, &[]);
    }
    for join in joins.into_iter().rev() {
        b.jump(join, &[]);
        b.switch_to(join);
        b.call(helper, &[pointer, pointer]);
    }
    let frame = b.frame(&variables);
    let state = b.snapshot(Point::new(0, 0), frame, size);
    b.exit(state);
    function
}

/// The others still take quadratic memory.
fn linear_shapes() -> impl Iterator<Item = &'static Shape> {
    Shape::ALL
        .iter()
        .filter(|shape| !["sum of counted fields", "guarded ifs"].contains(&shape.name))
}

/// Gives `check` the growing shapes, the tangles, and generated programs.
fn for_many_functions(check: impl Fn(&Function, &Schema, &mut (dyn Language + Send))) {
    let (schema, mut function) = (Shape::schema(), Function::new());
    for shape in linear_shapes() {
        shape.build(shape.size, &schema, &mut function);
        check(&function, &schema, &mut ShapeLanguage);
    }
    for ty in [Type::I64, Type::Traced, Type::Counted] {
        check(&tangle(ty, 200, &schema), &schema, &mut TestLanguage);
    }
    let mut harness = Harness::new().unwrap();
    for seed in 0..400 {
        let program = Recipe::new(seed, &mut harness).unwrap().case().program;
        program
            .functions
            .iter()
            .for_each(|function| check(function, &program.schema, &mut &program));
    }
}

#[test]
fn compiling_needs_at_most_64_kb_of_stack() {
    for_many_functions(|function, schema, language| {
        let compile = || {
            Compiler::new(Options::default())
                .compile(&mut function.clone(), schema, language)
                .unwrap()
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .stack_size(64_000)
                .spawn_scoped(scope, compile)
                .unwrap()
                .join()
                .unwrap()
        });
    });
}

#[test]
fn a_compile_succeeds_or_fails_within_its_budget() {
    for_many_functions(|function, schema, language| {
        let (mut memory_budget, name) = (48 << 10, function.name());
        let peak = loop {
            let mut copy = function.clone();
            let compile = || {
                Compiler::new(Options { memory_budget, ..Options::default() })
                    .compile(&mut copy, schema, language)
            };
            let (outcome, usage) = Meter::measure(compile);
            assert!(usage.peak_bytes <= memory_budget, "{name} takes {usage:?} of {memory_budget}");
            match outcome {
                Ok(_) => break usage.peak_bytes,
                Err(error) => assert_eq!(error.fault, Fault::Budget),
            }
            memory_budget += memory_budget / 4;
        };
        assert!(memory_budget < 12 * peak, "{name} needs a budget of {memory_budget} for {peak}");
    });
}

#[test]
fn ten_times_the_size_takes_at_most_fifteen_times_the_memory() {
    let schema = Shape::schema();
    for shape in linear_shapes() {
        let [small, large] = [shape.size, 10 * shape.size].map(|size| {
            let compile = || {
                let mut function = Function::new();
                shape.build(size, &schema, &mut function);
                Compiler::new(Options::default())
                    .compile(&mut function, &schema, &mut ShapeLanguage)
                    .unwrap()
            };
            Meter::measure(compile).1.peak_bytes
        });
        assert!(large <= 15 * small, "{} go from {small} bytes to {large}", shape.name);
    }
}

#[test]
fn what_is_quadratic_is_refused_before_it_is_huge() {
    let (schema, mut compiler) = (Shape::schema(), Compiler::new(Options::default()));
    let mut function = tangle(Type::Traced, 20_000, &schema);
    let (error, usage) =
        Meter::measure(|| compiler.compile(&mut function, &schema, &mut ()).unwrap_err());
    assert_eq!(
        error.to_string(),
        "too many pairs of a value and a place where it is live: the limit is 16777216"
    );
    assert!(usage.peak_bytes < 1 << 30, "{usage:?}");
    compiler.compile(&mut tangle(Type::Traced, 5, &schema), &schema, &mut ()).unwrap();
}

#[test]
fn a_function_past_a_limit_is_refused_before_any_work() {
    let (schema, mut function) = (Schema::new(), Function::new());
    for (what, limit) in [("instructions", limits::INSTRUCTIONS), ("blocks", limits::BLOCKS)] {
        let mut b = function.build(&schema, "huge", &Signature::new(&[Type::I64], &[]));
        let x = b.parameters(Block::ENTRY)[0];
        (0..limit).for_each(|_| if what == "blocks" { _ = b.block() } else { _ = b.neg(x) });
        b.ret(&[]);
        let compile = || Compiler::new(Options::default()).compile(&mut function, &schema, &mut ());
        let (outcome, usage) = Meter::measure(compile);
        assert_eq!(
            outcome.unwrap_err().to_string(),
            format!("too many {what}: the limit is {limit}")
        );
        assert!(usage.peak_bytes < 1 << 20, "{usage:?}");
    }
}
