//! Values that change places all at once: on an edge, and as a call's arguments.

use ripcord_core::ir::{Builder, Condition, Effects, Opcode, Schema, Signature, Type, Value};
use ripcord_host_test::{Call, Datum, Harness, Program};

use crate::{agree, all_distinct, declare, function, logged};

const TYPES: [Type; 5] = [Type::I64, Type::I8, Type::F64, Type::F32, Type::Traced];

/// For each place, the one that its value comes from: every permutation of six, which includes those of
/// fewer, and every way for four to be copied too.
fn rearrangements() -> impl Iterator<Item = [usize; 6]> {
    let digits = |code: usize| std::array::from_fn(|place| code / 6usize.pow(place as u32) % 6);
    (0..6usize.pow(6)).map(digits).filter(|sources: &[usize; 6]| {
        (0..6).all(|place| sources.contains(&place))
            || sources[..4].iter().all(|&source| source < 4) && sources[4..] == [4, 5]
    })
}

/// The items, with the six from `start` on rearranged.
fn rearranged<T: Copy>(items: &[T], start: usize, sources: [usize; 6]) -> Vec<T> {
    let mut moved = items.to_vec();
    moved[start..][..6].copy_from_slice(&sources.map(|source| items[start + source]));
    moved
}

/// Values among which six, from `start` on, change places.
#[derive(Clone, Copy)]
struct Row {
    start: usize,
    len: usize,
}

/// `body` must log all its values, once each has been rearranged `times` times.
fn check(
    Row { start, len }: Row,
    times: usize,
    body: impl Fn(&mut Builder<'_>, &[Value], &dyn Fn(&[Value]) -> Vec<Value>),
) {
    let (mut harness, all) = (Harness::new().unwrap(), rearrangements().collect::<Vec<_>>());
    for (ty, batch) in
        TYPES.into_iter().flat_map(|ty| all.chunks(200).map(move |chunk| (ty, chunk)))
    {
        let (mut schema, types) = (Schema::new(), vec![ty; len]);
        declare(&mut schema, "log", &types, Effects::UNKNOWN);
        declare(&mut schema, "collect", &[], Effects::ALLOCATES);
        let build = |&sources: &[usize; 6]| {
            function(&schema, "moves", &Signature::new(&types, &[]), |b, values| {
                body(b, values, &|values| rearranged(values, start, sources));
                b.ret(&[]);
            })
        };
        let program =
            Program { functions: batch.iter().map(build).collect(), schema, ..Program::default() };
        let (arguments, data) = all_distinct(&types);
        let calls: Vec<_> = (0..batch.len()).map(|number| Call::new(number, &arguments)).collect();
        let options = harness.options();
        let trace = agree(&mut harness, &program, &calls, options);
        let expected = |&sources| {
            (0..times).fold(data.clone(), |current, _| rearranged(&current, start, sources))
        };
        assert_eq!(
            logged(&trace).collect::<Vec<_>>(),
            batch.iter().map(expected).collect::<Vec<Vec<Datum>>>()
        );
    }
}

fn call(b: &mut Builder<'_>, name: &str, arguments: &[Value]) {
    let (callee, _) =
        b.schema().callees().find(|(_, declaration)| declaration.name == name).unwrap();
    b.call(callee, arguments);
}

/// Seven is prime to the length of every cycle, so no wrong move can hide.
const BACK_EDGES: usize = 7;

/// A loop that rearranges its parameters on its back edge, and runs `within` each time round.
fn check_loop(row: Row, within: fn(&mut Builder<'_>)) {
    check(row, BACK_EDGES, |b, values, rearrange| {
        let types: Vec<_> = values.iter().map(|&value| b.type_of(value)).collect();
        let (header, exit) = (b.block_with(&[&types[..], &[Type::I32]].concat()), b.block());
        let count = b.i32(BACK_EDGES as i32);
        b.jump(header, &[values, &[count]].concat());

        b.switch_to(header);
        let mut carried = b.parameters(header).to_vec();
        let count = carried.pop().unwrap();
        within(b);
        let again = b.compare_immediate(Condition::NotEqual, count, 0);
        let next = [rearrange(&carried), vec![b.binary_immediate(Opcode::Sub, count, 1)]].concat();
        b.branch_with(again, (header, &next), (exit, &[]));

        b.switch_to(exit);
        call(b, "log", &carried);
    });
}

#[test]
fn an_edge_permutes_registers() {
    check_loop(Row { start: 0, len: 6 }, |_| {});
}

#[test]
fn an_edge_permutes_more_values_than_there_are_registers() {
    check_loop(Row { start: 11, len: 20 }, |_| {});
    check_loop(Row { start: 18, len: 24 }, |_| {});
}

#[test]
fn an_edge_permutes_values_that_a_call_has_spilled() {
    check_loop(Row { start: 0, len: 6 }, |b| call(b, "collect", &[]));
}

#[test]
fn a_call_permutes_its_callers_arguments_in_registers_and_on_the_stack() {
    for start in [0, 4, 8] {
        check(Row { start, len: start + 6 }, 1, |b, values, rearrange| {
            call(b, "log", &rearrange(values));
        });
    }
}

#[test]
fn a_call_permutes_values_that_an_earlier_one_has_spilled() {
    check(Row { start: 3, len: 9 }, 1, |b, values, rearrange| {
        call(b, "collect", &[]);
        call(b, "log", &rearrange(values));
    });
}
