//! Awkward programs take a bounded amount of work, which is counted and never timed.

#[path = "common/awkward.rs"]
mod awkward;
#[expect(dead_code, reason = "these programs are too long to run in every mode")]
mod common;

use ripcord_benches::Meter;
use ripcord_lox::{Options, Stats};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

fn run(source: &str, expected: &str) -> Stats {
    let (behaviour, stats) = common::run(source, &Options::default());
    assert_eq!((behaviour.output.trim_end(), behaviour.result), (expected, Ok(())));
    stats
}

/// Reading a rope allocates a buffer for its bytes.
#[test]
fn comparing_long_strings_again_reads_no_bytes() {
    let requests = |rounds| {
        let source = awkward::long_strings(500, rounds);
        Meter::measure(|| run(&source, &rounds.to_string())).1.requests
    };
    let (few, many) = (requests(10), requests(1000));
    assert!(many < few + 100, "{few} allocations grew to {many}");
}

#[test]
fn classes_of_one_declaration_share_their_layouts() {
    let stats = run(&awkward::class_for_each_node(5000, 20), "100000");
    assert!(stats.peak_layouts <= 4 && stats.inlined_calls > 0, "{stats}");
}

#[test]
fn the_interpreter_seldom_enters_tiny_methods() {
    let stats = run(&awkward::megamorphic_sites(300, 50), "675000");
    assert!(stats.functions_compiled >= 10 && stats.calls_entered < 150_000 / 10, "{stats}");
}

#[test]
fn calls_near_the_depth_limit_seldom_leave_the_fast_path() {
    for room in 1..12 {
        let stats = run(&awkward::near_the_depth_limit(room, 50_000), "50000");
        assert!(stats.too_deep < 50_000 / 20, "{room}: {stats}");
        assert!(stats.too_deep > 0 || room > 8, "{room}: {stats}");
    }
}

#[test]
fn a_large_function_is_compiled_again_only_once_that_is_paid_for() {
    let stats = run(&awkward::compiled_again(400, 10_000), "400000");
    assert!((2..8).contains(&stats.functions_compiled), "{stats}");
}

#[test]
fn a_nest_of_loops_does_not_fail_to_compile_once_for_each() {
    let source = awkward::nest_that_fails(200, 500);
    let (behaviour, stats) = common::run(&source, &Options { threshold: 1, ..Options::default() });
    assert_eq!(behaviour.output, "100000\n");
    assert!((1..4).contains(&stats.compile_failures), "{stats}");
}
