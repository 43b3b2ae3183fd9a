//! The compile budget, under a clock that the program moves: each `getc()` takes a millisecond.

mod common;

use std::time::Duration;

use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Options, Stats};

/// Each compile takes `cost`, as does each other reading of the clock.
fn run_costing(cost: Duration, source: &str, compile_share: u8, expected: &str) -> Stats {
    let options = Options { threshold: common::WARM, compile_share, ..Options::default() };
    let (behaviour, stats) = common::run_on(LinuxHost::new().unwrap(), source, &options, cost);
    assert_eq!((behaviour.result, behaviour.output.trim()), (Ok(()), expected));
    assert_eq!(stats.compile_failures, 0);
    stats
}

fn run(source: &str, compile_share: u8, expected: &str) -> Stats {
    run_costing(Duration::ZERO, source, compile_share, expected)
}

/// Adds code that never runs, for which the whole head start is kept back.
fn large(source: &str) -> String {
    format!("{source} fun unused(a) {{ return {}a; }}", "a + ".repeat(2000))
}

const CALLS: &str = "fun twice(x) { return x + x; }
fun work(x) { return twice(x) - x; }
fun batch() { var sum = 0; for (var i = 0; i < 5000; i = i + 1) sum = sum + work(1); return sum; }
fun wait(ms) { for (var i = 0; i < ms; i = i + 1) getc(); }";

#[test]
fn a_small_program_is_optimized_at_once() {
    let stats = run(&format!("{CALLS} print batch();"), 2, "5000");
    assert!(stats.cheap_compiles == 0 && stats.inlined_calls > 0, "{stats}");
}

#[test]
fn hot_code_is_compiled_without_room_and_inlined_once_there_is_some() {
    let source = |ms| large(&format!("{CALLS} batch(); wait({ms}); print batch();"));
    let early = run(&source(10), 2, "5000");
    assert!(early.cheap_compiles == 2 && early.inlined_calls + early.promotions == 0, "{early}");
    let late = run(&source(200), 2, "5000");
    assert!(late.cheap_compiles == 2 && late.promotions > 0 && late.inlined_calls > 0, "{late}");
    let unpaced = run(&source(10), 100, "5000");
    assert!(unpaced.cheap_compiles == 0 && unpaced.inlined_calls > 0, "{unpaced}");
}

#[test]
fn what_was_spent_is_earned_back_first() {
    let promotions = |cost, ms| {
        let source = large(&format!("{CALLS} batch(); wait({ms}); print batch();"));
        run_costing(Duration::from_micros(cost), &source, 2, "5000").promotions > 0
    };
    assert_eq!([promotions(0, 105), promotions(90, 105), promotions(90, 130)], [true, false, true]);
}

#[test]
fn the_head_start_runs_out_and_compiled_code_needs_no_reserve() {
    let callers = |count| {
        let each = |n| format!("fun f{n}(x) {{ return work(x); }} repeat(f{n});");
        let repeat = "fun repeat(f) { for (var i = 0; i < 300; i = i + 1) f(1); }";
        format!("{CALLS} {repeat} {} print 1;", (0..count).map(each).collect::<String>())
    };
    assert_eq!(run(&callers(2), 2, "1").cheap_compiles, 0);
    assert!(run(&callers(20), 2, "1").cheap_compiles > 0);

    let inlined_after = |rounds| {
        let sum = "a + ".repeat(300);
        let source = format!(
            "{CALLS} fun long(a) {{ if (a) return a; return a.never() + {sum}a; }}
            for (var i = 0; i < {rounds}; i = i + 1) long(long(1)); print batch();"
        );
        run(&source, 2, "5000").inlined_calls
    };
    // Only a full compile inlines `work`, and with it `twice` once more.
    assert_eq!([inlined_after(0), inlined_after(150)], [1, 3]);
}

#[test]
fn nothing_waits_for_more_than_a_second() {
    let source = |ms| {
        format!(
            "{CALLS} batch(); wait({ms}); for (var i = 0; i < 190; i = i + 1) batch(); print 1;"
        )
    };
    assert_eq!(run(&source(900), 0, "1").promotions, 0);
    assert!(run(&source(1100), 0, "1").promotions > 0);

    let lukewarm = |calls| format!("fun f() {{ getc(); }} {} print 1;", "f();".repeat(calls));
    assert_eq!(run(&lukewarm(900), 0, "1").functions_compiled, 0);
    assert_eq!(run(&lukewarm(1400), 0, "1").functions_compiled, 1);
}

#[test]
fn older_activations_do_not_have_a_function_promoted_again() {
    let source = large(&format!(
        "{CALLS} fun nest(depth, rounds, ms) {{
            var sum = 0;
            if (depth > 0) sum = nest(depth - 1, rounds, ms); else wait(ms);
            for (var i = 0; i < rounds; i = i + 1) sum = sum + twice(1);
            return sum;
        }}
        for (var i = 0; i < 60; i = i + 1) nest(5, i == 0 and 1 or 0, 0);
        print nest(3, 4000, 150);"
    ));
    assert_eq!(run(&source, 2, "32000").promotions, 1);
    assert_eq!(common::run_in_all_modes(&source).output, "32000\n");
}

#[test]
fn a_little_room_inlines_only_leaves() {
    let stats = run(&large(&format!("{CALLS} wait(30); print batch();")), 2, "5000");
    assert_eq!((stats.cheap_compiles, stats.inlined_calls), (2, 1), "{stats}");
}

#[test]
fn a_running_loop_is_promoted() {
    let source = large(&format!(
        "{CALLS} var sum = 0;
        for (var i = 0; i < 20000; i = i + 1) {{ sum = sum + twice(1); if (i == 5000) wait(200); }}
        print sum;"
    ));
    let stats = run(&source, 2, "40000");
    assert!(stats.promotions == 1 && stats.inlined_calls > 0, "{stats}");
}

#[test]
fn lukewarm_code_waits_for_room_unless_it_is_long() {
    let source = |terms| {
        let body = "x + ".repeat(terms);
        format!(
            "fun f(x) {{ return {body}0; }} var sum = 0;
            fun some() {{ {} getc(); }} {} print sum > 0;",
            "sum = sum + f(1);".repeat(20),
            "some();".repeat(100)
        )
    };
    assert_eq!(run(&source(1), 0, "true").functions_compiled, 0);
    assert_eq!(run(&large(&source(1)), 2, "true").functions_compiled, 1);
    assert_eq!(run(&source(1000), 0, "true").functions_compiled, 1);
}

const SHAPES: &str = "class Base { init() { this.n = 1; } get() { return this.n; } }
class A < Base {} class B < Base {} class C < Base {} class D < Base {}
fun times(n, f, a, b) { var sum = 0; for (var i = 0; i < n; i = i + 1) sum = sum + f(a) + f(b); return sum; }";

#[test]
fn a_new_shape_needs_no_new_cheap_code() {
    let source = |rest| {
        format!(
            "{SHAPES} fun get(it) {{ return it.get(); }} var a = A(); var b = B();
        for (var i = 0; i < 1000; i = i + 1) {{ get(a); get(b); }} print {rest};"
        )
    };
    let before = run(&source("2"), 0, "2");
    let after = run(&source("times(150, get, C(), D())"), 0, "300");
    assert!(after.deopts > before.deopts, "{after}");
    // `Base.get` has no call, so it got the full effort, and it tests for each shape.
    assert_eq!(after.cheap_compiles, before.cheap_compiles, "{after}");
    assert!(after.deopts < 10, "{after}");
}

#[test]
fn code_gives_up_tables_that_cannot_hold_its_shapes() {
    let source = format!(
        "{SHAPES} fun bind(it) {{ var method = it.get; return method(); }}
        print times(5000, bind, A(), B());"
    );
    let stats = run(&source, 0, "10000");
    assert!((100..110).contains(&stats.deopts), "{stats}");
}
