//! Whether it succeeds or refuses, a compile allocates no more than its budget.

use ripcord_benches::{Meter, Shape, ShapeLanguage};
use ripcord_core::ir::{Fault, Function, Language, Schema};
use ripcord_core::{Compiler, Options};

use crate::for_many_functions;

/// A compiler takes most of this before it has seen a function.
const LEAST_BUDGET: usize = 48 << 10;

/// The peak of a compile that succeeds. It checks that of any.
fn peak(
    function: &Function,
    schema: &Schema,
    language: &mut dyn Language,
    options: Options,
) -> Option<usize> {
    let (mut copy, budget) = (function.clone(), options.memory_budget);
    let (outcome, usage) =
        Meter::measure(|| Compiler::new(options).compile(&mut copy, schema, language));
    assert!(usage.moving_peak_bytes <= budget, "{} takes {usage:?} of {budget}", function.name());
    outcome.map_err(|error| assert_eq!(error.fault, Fault::Budget)).ok()?;
    Some(usage.moving_peak_bytes)
}

/// Tries a rising series of budgets, and then closes in on the least that will do. Returns that, and the peak.
fn least_budget(mut peak_within: impl FnMut(usize) -> Option<usize>) -> (usize, usize) {
    let (mut refused, mut enough) = (LEAST_BUDGET, LEAST_BUDGET);
    let peak = loop {
        match peak_within(enough) {
            Some(peak) => break peak,
            None => (refused, enough) = (enough, enough + enough / 2),
        }
    };
    while enough - refused > enough / 32 {
        let middle = refused.midpoint(enough);
        *if peak_within(middle).is_some() { &mut enough } else { &mut refused } = middle;
    }
    (enough, peak)
}

#[test]
fn a_compile_stays_within_any_budget_and_needs_no_vast_one() {
    for_many_functions(|function, schema, language| {
        let options = Options { stress: true, origins: true, ..Options::default() };
        let (budget, peak) = least_budget(|memory_budget| {
            peak(function, schema, language, Options { memory_budget, ..options })
        });
        assert!(budget < 8 * peak, "{} needs a budget of {budget} for {peak}", function.name());
    });
}

#[test]
fn the_allocation_checker_keeps_to_the_budget() {
    let (schema, mut function) = (Shape::schema(), Function::new());
    let options = Options { check_allocation: true.into(), ..Options::default() };
    for shape in Shape::ALL {
        shape.build(40, &schema, &mut function);
        least_budget(|memory_budget| {
            peak(&function, &schema, &mut ShapeLanguage, Options { memory_budget, ..options })
        });
    }
}

#[test]
fn verifying_keeps_to_the_budget() {
    let memory_budget = 256 << 10;
    for_many_functions(|function, schema, _| {
        let options = Options { memory_budget, ..Options::default() };
        let (_, usage) = Meter::measure(|| Compiler::new(options).verify(function, schema));
        assert!(usage.moving_peak_bytes <= memory_budget, "{} takes {usage:?}", function.name());
    });
}

#[test]
fn a_compiler_gives_up_the_tables_that_earlier_functions_left() {
    let (schema, memory_budget) = (Shape::schema(), 1 << 20);
    let function = |shape: &Shape, size| {
        let mut function = Function::new();
        shape.build(size, &schema, &mut function);
        function
    };
    let mut compiler = Compiler::new(Options::default());
    let compile = |compiler: &mut Compiler, mut function: Function| {
        compiler.compile(&mut function, &schema, &mut ShapeLanguage).unwrap();
    };
    compile(&mut compiler, function(&Shape::ALL[0], 10_000));
    compiler.options.memory_budget = memory_budget;
    compile(&mut compiler, function(&Shape::ALL[0], 10));
    let before = Meter::live_bytes();
    drop(compiler);
    assert!(before - Meter::live_bytes() < memory_budget as isize);
}
