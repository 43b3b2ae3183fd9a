//! The options for kernels: no vector registers, and landing pads. And a compiler that a panic has passed through.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ripcord_core::ir::text::{Module, Printer};
use ripcord_core::{Compiler, Options, Stage};
use ripcord_host_test::{Call, Harness, Program, Recipe};

fn link(text: &str) -> Program {
    Program::link(Module::parse(text).unwrap())
}

/// Checks the program against the oracle, and returns its machine instructions.
fn listing(program: &Program, arguments: &[u64], change: impl Fn(Options) -> Options) -> String {
    let mut harness = Harness::new().unwrap();
    let options = change(harness.options());
    harness.run(program, &[Call::new(0, arguments)], options).unwrap();
    let (lowered, codes) = harness.compile(program, options).unwrap();
    codes[0].disassemble(&Printer::new(&lowered.functions[0], &lowered.schema)).to_string()
}

#[test]
fn integer_only_code_moves_between_slots_without_a_vector_register() {
    let names = |shift: usize| {
        (0..30).map(|index| format!("p{}", (index + shift) % 30)).collect::<Vec<_>>()
    };
    let firsts: Vec<_> = (0..30u64).map(|index| format!("{:#x}", (index + 1) << 40)).collect();
    let mut text =
        format!("function rotate(n: i64) -> i64 {{\n jump head(n, {})\n", firsts.join(", "));
    writeln!(text, "head(left: i64, {}: i64):", names(0).join(": i64, ")).unwrap();
    writeln!(
        text,
        " s = state(0, 0) [{}]\n more = cmp ne left, 0\n guard more at s",
        names(0).join(", ")
    )
    .unwrap();
    writeln!(text, " next = sub left, 1\n jump head(next, {})\n}}", names(7).join(", ")).unwrap();
    let [usual, integer_only] = [false, true].map(|integer_only| {
        listing(&link(&text), &[11], |options| Options { integer_only, ..options })
    });
    assert!(usual.contains("xmm") && !integer_only.contains("xmm"), "{integer_only}");
}

#[test]
fn integer_only_code_refuses_floats_wherever_they_come_from() {
    let mut compiler = Compiler::new(Options { integer_only: true, ..Options::default() });
    for text in [
        "function f(x: f32) {\n return\n}",
        "function f(p: i64) {\n store [p], 1.5\n return\n}",
        "function f(p: i64) -> i64 {\n x = bitcast.f64 p\n y = bitcast.i64 x\n return y\n}",
        "function f() -> f64 {\n exit because raise\n}",
        "declare g() -> i64, f64\nfunction f() {\n n = call g()\n return\n}",
    ] {
        let Program { schema, mut functions, .. } = link(text);
        let error = compiler.compile(&mut functions[0], &schema, &mut ()).unwrap_err();
        assert!(error.to_string().ends_with("integer-only code cannot have floats"), "{text}");
    }
}

#[test]
fn the_entry_and_each_target_of_a_switch_have_a_landing_pad() {
    let program = link(
        "function f(n: i64) -> i64 {\n switch n, other, [a, b, a]\na:\n return 1\nb:\n return 2\nother:\n return 3\n}",
    );
    let count = |landing_pads| {
        listing(&program, &[1], |options| Options { landing_pads, ..options })
            .matches("endbr64")
            .count()
    };
    assert_eq!([false, true].map(count), [0, 4]);
}

#[test]
fn a_compiler_works_after_a_callback_has_panicked() {
    let program = Recipe::new(3, &mut Harness::new().unwrap()).unwrap().case().program;
    let mut compiler = Compiler::new(Options::default());
    let mut compile = |stop: Option<Stage>| {
        let (mut function, mut observe) =
            (program.functions[0].clone(), |stage, _: &_| assert_ne!(Some(stage), stop));
        let compile = || {
            compiler.compile_observed(&mut function, &program.schema, &mut &program, &mut observe)
        };
        catch_unwind(AssertUnwindSafe(compile)).ok().map(|code| code.unwrap().bytes().to_vec())
    };
    let expected = compile(None);
    for stage in [Stage::Verify, Stage::Simplify, Stage::Select, Stage::Encode] {
        assert_eq!((compile(Some(stage)), compile(None)), (None, expected.clone()));
    }
}
