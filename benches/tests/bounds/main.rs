//! A compile stays within 64 KB of stack, within its budget of memory, and near-linear in that.

mod budget;
mod extremes;

use std::thread;

use ripcord_benches::{Meter, Shape, ShapeLanguage};
use ripcord_core::ir::{Block, Function, Language, Schema, Signature, Type, limits};
use ripcord_core::{Compiler, Options};
use ripcord_host_test::{Harness, Recipe};

use crate::extremes::{EXTREMES, tangle};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

/// Gives `check` the growing shapes, the tangles, the extremes and generated programs.
fn for_many_functions(mut check: impl FnMut(&Function, &Schema, &mut (dyn Language + Send))) {
    let (schema, mut function) = (Shape::schema(), Function::new());
    for shape in Shape::ALL {
        shape.build(shape.size, &schema, &mut function);
        check(&function, &schema, &mut ShapeLanguage);
    }
    for ty in [Type::I64, Type::Traced, Type::Counted] {
        check(&tangle(ty, 200, &schema), &schema, &mut ShapeLanguage);
    }
    for (name, write) in EXTREMES {
        write(&mut function.build(&schema, name, &Signature::new(&[Type::I64], &[])));
        check(&function, &schema, &mut ShapeLanguage);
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
fn ten_times_the_size_takes_at_most_fifteen_times_the_memory() {
    let schema = Shape::schema();
    for shape in Shape::ALL {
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
