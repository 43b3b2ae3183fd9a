//! Breaks right allocations on purpose, to show that the checker notices.
//!
//! Each test makes one kind of mistake at every place where it can be made, one place at a time.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::checker::check;
use super::{Allocation, Constraint, Edit, Input, Location, Register};
use crate::ir::text::Module;
use crate::ir::{Error, Fault, Value};
use crate::table::Span;
use crate::x64::abi;
use crate::{Compiler, Options};

const FUNCTIONS: &str = "
class fields: heap
declare collect(i64) -> i64 = native(0x1000)

function across_calls(a: traced, b: traced, n: i64, x: f64, y: f64) -> i64, f64 {
    first = call collect(n)
    before = state(0, 1) [a, n, first, x]
    positive = cmp gt first, 0
    guard positive at before
    after = state(0, 2) [b, n, y]
    second = call collect(first) at after
    left = load.i64 [a + 8] in fields
    right = load.i64 [b + 8] in fields
    difference = sub left, right
    last = state(0, 3) [difference, second, left]
    sum = checked sadd difference, second at last
    quotient = fdiv x, y
    return sum, quotient
}

function rotation(a: i64, b: i64, c: i64, n: i64, x: f64, y: f64) -> i64, f64 {
    jump turn(a, b, c, n, x, y)
turn(p: i64, q: i64, r: i64, count: i64, u: f64, v: f64):
    rest = sub count, 1
    more = cmp gt rest, 0
    branch more, turn(q, r, p, rest, v, u), done
done:
    difference = sub p, q
    result = sdiv difference, r
    return result, u
}

function cold_call(object: traced, n: i64, x: f64) -> i64, f64 {
    rare = cmp lt n, 0
    branch rare, slow, join(7)
slow: cold
    answer = call collect(n)
    jump join(answer)
join(got: i64):
    field = load.i64 [object + 8] in fields
    result = sub field, got
    return result, x
}
";

/// A function with more values alive around its loop than there are registers.
fn crowded() -> String {
    let each = |line: &dyn Fn(usize) -> String| (0..20).map(line).collect::<String>();
    let loads = each(&|n| format!("start{n} = load.i64 [data + {}] in fields\n", n * 8));
    let parameters = each(&|n| format!(", old{n}: i64"));
    let updates = each(&|n| format!("new{n} = sub old{n}, old{}\n", (n + 7) % 20));
    let stores = each(&|n| format!("store [data + {}], new{n} in fields\n", n * 8));
    let [starts, news] = ["start", "new"].map(|name| each(&|n| format!(", {name}{n}")));
    format!(
        "function crowded(data: i64, n: i64) {{
            {loads} jump turn(n{starts})
        turn(count: i64{parameters}):
            {updates} rest = sub count, 1
            more = cmp gt rest, 0
            branch more, turn(rest{news}), done
        done:
            {stores} return
        }}"
    )
}

/// Makes each mistake that `find` lists in a fresh allocation, which the checker must accept before
/// and reject after.
#[track_caller]
fn assert_rejected<T: core::fmt::Debug>(
    find: impl Fn(Input<'_>, &Allocation) -> Vec<T>,
    make: impl Fn(&mut Allocation, &T),
) {
    let Module { schema, definitions } =
        Module::parse(&format!("{FUNCTIONS}{}", crowded())).unwrap();
    let machine = abi::machine(schema.pinned_registers());
    let mut compiler = Compiler::new(Options::default());
    let (mut tried, mut missed) = (0, Vec::new());
    for mut function in definitions.into_iter().map(|definition| definition.function) {
        compiler.compile(&mut function, &schema, &mut ()).unwrap();
        let (input, allocation) = compiler.last_allocation(&function, &machine);
        check(input, allocation).unwrap();
        for mistake in find(input, allocation) {
            let mut broken = allocation.clone();
            make(&mut broken, &mistake);
            tried += 1;
            let verdict = check(input, &broken);
            if !matches!(verdict, Err(Error { fault: Fault::Allocation(..), .. })) {
                missed.push(format!("{}: {mistake:?}", function.name()));
            }
        }
    }
    assert!(tried > 1, "the functions leave no room for this mistake");
    assert!(missed.is_empty(), "of {tried} mistakes, the checker accepts {missed:#?}");
}

fn positions<T>(items: &[T], wanted: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len()).filter(|&index| wanted(&items[index])).collect()
}

/// Every two positions of a span.
fn pairs(span: Span) -> impl Iterator<Item = (usize, usize)> {
    span.range().flat_map(move |a| (a + 1..span.range().end).map(move |b| (a, b)))
}

/// Takes an item out of the span that holds it, and leaves the other spans as they are.
fn remove<'a, T>(pool: &mut [T], mut spans: impl Iterator<Item = &'a mut Span>, index: usize) {
    let span = spans.find(|span| span.range().contains(&index)).unwrap();
    pool[index..span.range().end].rotate_left(1);
    span.end -= 1;
}

fn assert_needed(is_wanted: impl Fn(Edit) -> bool) {
    assert_rejected(
        |_, allocation| positions(&allocation.edits, |placed| is_wanted(placed.1)),
        |allocation, &index| _ = allocation.edits.remove(index),
    );
}

#[test]
fn a_dropped_spill() {
    assert_needed(|edit| matches!(edit, Edit::Spill { .. }));
}

#[test]
fn a_dropped_reload() {
    assert_needed(|edit| matches!(edit, Edit::Move { from: Location::Home(_), .. }));
}

#[test]
fn a_dropped_move_between_registers() {
    assert_needed(|edit| {
        matches!(edit, Edit::Move { from: Location::Register(_), .. } | Edit::Swap(..))
    });
}

#[test]
fn a_dropped_move_on_an_edge() {
    assert_rejected(
        |_, allocation| allocation.edges.iter().flat_map(|span| span.range()).collect(),
        |allocation, &index| remove(&mut allocation.edge_edits, allocation.edges.iter_mut(), index),
    );
}

#[test]
fn a_spill_from_the_wrong_register() {
    assert_rejected(
        |_, allocation| {
            positions(&allocation.edits, |placed| matches!(placed.1, Edit::Spill { .. }))
        },
        |allocation, &index| {
            if let Edit::Spill { from, .. } = &mut allocation.edits[index].1 {
                *from = Register(from.0 ^ 1);
            }
        },
    );
}

#[test]
fn two_operands_in_each_others_places() {
    assert_rejected(
        |input, Allocation { locations, .. }| {
            let is_placed = |at: usize| input.program.operands[at].constraint != Constraint::Edge;
            let all = input.program.steps.iter().flat_map(|step| pairs(step.operands));
            all.filter(|&(a, b)| is_placed(a) && is_placed(b) && locations[a] != locations[b])
                .collect()
        },
        |allocation, &(a, b)| allocation.locations.swap(a, b),
    );
}

#[test]
fn a_result_in_a_reserved_register() {
    assert_rejected(
        |input, _| {
            let results =
                positions(&input.program.operands, |operand| !operand.constraint.is_use());
            results
                .iter()
                .flat_map(|&at| [abi::RSP, abi::RBP, abi::R15].map(|register| (at, register)))
                .collect()
        },
        |allocation, &(at, register)| allocation.locations[at] = Location::Register(register),
    );
}

#[test]
fn a_callee_saved_register_that_is_not_saved() {
    assert_rejected(
        |input, allocation| (allocation.used & input.machine.callee_saved).iter().collect(),
        |allocation, &register| allocation.used.remove(register),
    );
}

#[test]
fn a_dropped_root() {
    assert_rejected(
        |_, allocation| {
            allocation.placements.iter().flat_map(|placement| placement.roots.range()).collect()
        },
        |allocation, &at| {
            remove(
                &mut allocation.roots,
                allocation.placements.iter_mut().map(|placement| &mut placement.roots),
                at,
            )
        },
    );
}

#[test]
fn a_root_listed_twice() {
    assert_rejected(
        |_, allocation| {
            allocation.placements.iter().flat_map(|placement| pairs(placement.roots)).collect()
        },
        |allocation, &(a, b)| allocation.roots[a] = allocation.roots[b],
    );
}

#[test]
fn a_dropped_register_of_a_site() {
    assert_rejected(
        // A value that has a home may be there too, and then the site does not need its register.
        |_, allocation| {
            positions(&allocation.registers, |&(_, value)| {
                allocation.slot(Location::Home(value)).is_none()
            })
        },
        |Allocation { registers, placements, .. }, &at| {
            remove(registers, placements.iter_mut().map(|placement| &mut placement.registers), at);
        },
    );
}

#[test]
fn two_registers_of_a_site_confused() {
    assert_rejected(
        |_, allocation| {
            allocation.placements.iter().flat_map(|placement| pairs(placement.registers)).collect()
        },
        |allocation, &(a, b)| allocation.registers[a].0 = allocation.registers[b].0,
    );
}

#[test]
fn a_dropped_site() {
    assert_rejected(
        |_, allocation| (0..allocation.placements.len()).collect(),
        |allocation, &index| _ = allocation.placements.remove(index),
    );
}

/// Pairs of values where the second is spilled between the spill and a reload of the first, and all
/// three are in one block.
fn overlapping_homes(input: Input<'_>, allocation: &Allocation) -> Vec<(Value, Value)> {
    let mut found = Vec::new();
    for &block in input.layout.order() {
        let steps = input.program.blocks[block].range();
        let mut spilled = Vec::new();
        for &(_, edit) in
            allocation.edits.iter().filter(|placed| steps.contains(&(placed.0 as usize)))
        {
            match edit {
                Edit::Spill { value, .. } => spilled.push(value),
                Edit::Move { from: Location::Home(first), .. } => {
                    let since = spilled.iter().skip_while(|&&value| value != first).skip(1);
                    found.extend(since.map(|&second| (first, second)));
                }
                _ => {}
            }
        }
    }
    found
}

#[test]
fn two_live_values_in_one_slot() {
    assert_rejected(overlapping_homes, |allocation, &(first, second)| {
        allocation.slots[second] = allocation.slots[first]
    });
}
