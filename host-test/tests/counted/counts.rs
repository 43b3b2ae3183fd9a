//! How few counts compiled code changes.

use std::fs;
use std::path::Path;

use ripcord_host_test::counted::{Feature, Settings};

use crate::{eager, repeat, run};

/// Builds a ring of nodes and a list of them, and then runs a loop so many times.
fn reading(body: &str, trips: u32) -> String {
    "class Node value next".to_owned()
        + &repeat(
            "list 0; set nodes; real 0.5; tuple 1; nil; new Node; dup; set node; set first; int 0; set n
             fill: real 1.5; tuple 1; get node; new Node; set node; get nodes; get node; append
             get n; int 1; add; dup; set n; int 4; less; jump_if fill
             get first; get node; set_field next; get nodes; set_global shared; real 0; set sum",
            trips,
            &format!("{body}; get node; get_field value; int 0; get_item; get sum; add; set sum"),
            "get sum; print",
        )
}

#[test]
fn a_loop_that_only_reads_fields_or_items_changes_no_count() {
    for body in [
        "get node; get_field next; set node",
        "get nodes; get i; int 4; remainder; get_item; set node",
        "get_global shared; get i; int 4; remainder; get_item; get_field next; set node",
        "int 0; set j; inner: get nodes; get j; get_item; set item; get j; int 1; add; dup; set j
         int 4; less; jump_if inner; get item; set node",
        "get i; int 2; remainder; jump_if odd; get first; set node; odd:",
        "get node; get_field next; set node; get i; int 2; remainder; jump_if odd
         get i; int 1; add; set i; jump again; odd:",
    ] {
        let [short, long] =
            [200, 2200].map(|trips| run(&reading(body, trips), eager(30)).count_operations);
        assert_eq!(short, long, "{body}");
    }
}

#[test]
fn the_benchmarks_need_at_most_a_quarter_of_the_interpreters_count_operations() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/counted");
    let mut totals = [0; 2];
    for entry in fs::read_dir(folder).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        let [slow, fast] =
            [Settings::interpreted(), eager(200)].map(|settings| run(&text, settings));
        fast.agrees_with(&slow).unwrap();
        assert!(fast.features[Feature::Compile] > 0);
        totals = [totals[0] + slow.count_operations, totals[1] + fast.count_operations];
    }
    assert!(totals[1] > 0 && 4 * totals[1] <= totals[0], "{totals:?}");
}

#[test]
fn a_constant_of_an_inlined_or_refused_call_is_not_left_retained() {
    let large = "get x; real 1; add; set x;".repeat(400);
    for body in ["", &large] {
        let text = format!("function scale(x, by=0.5)\n{body} get x; get by; tuple 2; return")
            + "\nfunction through(x)\nget_global scale; get x; call 1; return"
            + &repeat("", 20, "get_global through; real 2; call 1; pop", "");
        assert!(run(&text, eager(3)).features[Feature::DefaultArgument] > 0);
    }
}
