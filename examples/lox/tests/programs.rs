//! Runs each file in `programs/` in every mode, against the expectations in its comments:
//!
//! - `// expect: TEXT` is the next line of output.
//! - `// expect runtime error: MESSAGE` is the error, raised on that line.
//! - `// trace: FUNCTION` is the next line of that error's trace.
//! - `// stats: NAME >= N, NAME <= N` bounds the counters of a run with a threshold of 200.

mod common;

use ripcord_lox::{Error, Options, Stats};

/// The line number and the rest of each line that holds `marker`.
fn marked<'s>(source: &'s str, marker: &'s str) -> impl Iterator<Item = (u32, &'s str)> {
    (1..)
        .zip(source.lines())
        .filter_map(move |(line, text)| Some((line, text.split_once(marker)?.1.trim())))
}

fn check_bound(stats: &Stats, bound: &str) {
    let [name, relation, limit] = bound.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("not a bound: {bound}");
    };
    let text = stats.to_string();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let (value, limit): (u64, u64) = (value.unwrap().parse().unwrap(), limit.parse().unwrap());
    let holds = match relation {
        ">=" => value >= limit,
        "<=" => value <= limit,
        _ => panic!("not a relation: {relation}"),
    };
    assert!(holds, "expected {bound}, but it is {value}");
}

fn check(source: &str) {
    let behaviour = common::run_in_all_modes(source);
    let expected: Vec<_> = marked(source, "// expect:").map(|(_, text)| text).collect();
    assert_eq!(behaviour.output.lines().collect::<Vec<_>>(), expected);
    match (behaviour.result, marked(source, "// expect runtime error:").next()) {
        (Ok(()), None) => {}
        (Err(Error::Runtime { message, trace }), Some(expected)) => {
            assert_eq!((trace[0].line, &*message), expected);
            for (index, (line, function)) in marked(source, "// trace:").enumerate() {
                assert_eq!(trace[index + 1].to_string(), format!("[line {line}] in {function}"));
            }
        }
        (result, expected) => panic!("expected the error {expected:?}, but got {result:?}"),
    }
    let (_, stats) =
        common::run(source, &Options { threshold: common::WARM, ..Options::default() });
    for bound in marked(source, "// stats:").flat_map(|(_, bounds)| bounds.split(',')) {
        check_bound(&stats, bound);
    }
}

macro_rules! programs {
    ($($name:ident)*) => {
        $(
            #[test]
            fn $name() {
                check(include_str!(concat!("programs/", stringify!($name), ".lox")));
            }
        )*

        #[test]
        fn every_program_is_listed() {
            let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs"));
            assert_eq!(folder.unwrap().count(), [$(stringify!($name)),*].len());
        }
    };
}

programs! {
    callee_redefines_global
    callee_replaced_by_its_argument
    captured_on_cold_path
    classes_made_in_a_loop
    classes_share_a_declaration
    closures
    error_in_compiled_frames
    error_in_inlined_frames
    exit_after_effect
    exit_from_inlined_frames
    field_shadows_method_late
    fields_overflow
    globals_carried_round_loops
    invalidated_callee
    left_out_path_is_taken
    logic
    long_strings
    long_strings_compared_again
    loop_variable_changes_type
    many_arguments
    many_shapes_without_inline_methods
    nan_and_signed_zero
    nested_loops
    numbers_print_as_c_does
    object_escapes_rarely
    polymorphic_calls
    references_survive_collections
    removed_objects_come_back
    same_function_other_closure
    shapes_change_late
    short_loops_stay_compiled
    sites_with_many_shapes
    stack_overflow
    strings_stay_interned
    types_change_late
    undefined_global_in_hot_code
}
