//! Assumptions, patch points and entries.

use ripcord_core::Passes;
use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{AliasClass, Assumption, Builder, Condition, Entry, Target, Value};
use ripcord_core::runtime::{CodeId, EnterError, Outcome, RuntimeError};

use crate::machine::{EXITED, Machine, state};

pub(crate) const KEY: Assumption = Assumption(3);
const OTHER_KEY: Assumption = Assumption(4);

pub(crate) fn assume(b: &mut Builder<'_>, key: Assumption, position: u32, x: Value) -> Value {
    let here = state(b, position, &[x]);
    b.assume(key, here);
    x
}

fn constant_under(machine: &mut Machine, key: Assumption, result: i64) -> CodeId {
    machine.unary(|b, x| {
        assume(b, key, 0, x);
        b.i64(result)
    })
}

/// One function that calls through the entry by name, and one that loads its cell.
fn callers(machine: &mut Machine, entry: Entry) -> [CodeId; 2] {
    let direct = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let indirect = machine.declare(&[I64], &[I64], Target::IndirectCompiled);
    let cell = machine.runtime.entry_cell(entry).unwrap();
    let through_cell = machine.unary(|b, x| {
        let cell = b.constant(I64, cell);
        let address = b.load(I64, AliasClass::ANY, cell, 0);
        b.call(indirect, &[address, x])
    });
    [machine.unary(|b, x| b.call(direct, &[x])), through_cell]
}

#[test]
fn frames_on_the_stack_exit_when_a_callee_breaks_what_they_assumed() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| {
        assume(b, KEY, 1, x);
        let result = callback.call(b, x);
        assume(b, KEY, 2, result)
    });
    machine.on_call(move |machine, x| match x {
        0 => 0,
        1 => machine.runtime.invalidate(KEY).unwrap().len() as u64,
        _ => machine.run(code, &[x - 1]),
    });
    machine.on_exit(|machine, exit| {
        machine.log.push(exit.reason.name().into());
        Outcome::value(EXITED)
    });
    assert_eq!([0, 2, 0].map(|x| machine.run(code, &[x])), [0, EXITED, EXITED]);
    let frames = ["0@2[1]", "0@2[777]", "0@1[0]"];
    assert_eq!(machine.log, frames.map(|frame| [frame, "invalidated"]).concat());
}

#[test]
fn only_the_code_that_relies_on_an_assumption_is_invalidated_and_only_once() {
    let mut machine = Machine::new();
    let [first, other, second] =
        [KEY, OTHER_KEY, KEY].map(|assumption| constant_under(&mut machine, assumption, 1));
    let both = machine.unary(|b, x| {
        assume(b, KEY, 0, x);
        assume(b, OTHER_KEY, 0, x)
    });
    assert_eq!(machine.runtime.invalidate(KEY), Ok(vec![first, second, both]));
    let all = [first, other, second, both];
    assert_eq!(all.map(|code| machine.run(code, &[0])), [EXITED, 1, EXITED, EXITED]);
    assert_eq!(all.map(|code| machine.runtime.is_valid(code)), [false, true, false, false]);
    assert_eq!(machine.runtime.invalidate(KEY), Ok(vec![]));
    assert_eq!(machine.runtime.invalidate(OTHER_KEY), Ok(vec![other]));
    assert_eq!(machine.runtime.invalidate_code(other), Ok(()));
    assert_eq!(machine.runtime.statistics().invalidated, 4);
}

#[test]
fn an_assumption_broken_during_the_compile_refuses_the_install() {
    let mut machine = Machine::new();
    let ticket = machine.runtime.ticket();
    let code = machine.compile_unary(|b, x| assume(b, KEY, 0, x));
    machine.runtime.invalidate(OTHER_KEY).unwrap();
    assert!(machine.runtime.install(code.clone(), ticket).is_ok());
    machine.runtime.invalidate(KEY).unwrap();
    assert_eq!(machine.runtime.install(code.clone(), ticket), Err(RuntimeError::Broken(KEY)));
    let renewed = machine.install(code);
    assert_eq!(machine.run(renewed, &[9]), 9);
}

#[test]
fn new_calls_avoid_invalidated_code_through_every_entry() {
    let mut machine = Machine::new();
    let fallback = machine.unary(|b, _| b.i64(100));
    let (old, new) =
        (constant_under(&mut machine, KEY, 1), constant_under(&mut machine, OTHER_KEY, 2));
    let entries = [(); 3].map(|()| machine.runtime.create_entry(Some(fallback)).unwrap());
    let callers = entries.map(|entry| callers(&mut machine, entry));
    let expect = |machine: &mut Machine, results: [u64; 3]| {
        let found = callers.map(|pair| pair.map(|caller| machine.run(caller, &[0])));
        assert_eq!(found, results.map(|result| [result; 2]));
    };
    expect(&mut machine, [100; 3]);
    entries.into_iter().for_each(|entry| machine.runtime.set_entry(entry, old).unwrap());
    expect(&mut machine, [1; 3]);
    machine.runtime.set_entry(entries[1], new).unwrap();
    machine.runtime.invalidate(KEY).unwrap();
    expect(&mut machine, [100, 2, 100]);
    assert_eq!(
        entries.map(|entry| machine.runtime.entry_code(entry).unwrap()),
        [None, Some(new), None]
    );
    assert_eq!(machine.runtime.set_entry(entries[0], old), Err(RuntimeError::Invalidated(old)));
    machine.runtime.set_entry(entries[1], None).unwrap();
    expect(&mut machine, [100; 3]);
    assert!(machine.log.is_empty());
}

#[test]
fn an_entry_that_leads_nowhere_ends_the_call_safely() {
    let mut machine = Machine::new();
    let fallback = machine.unary(|_, x| x);
    let entries = [None, Some(fallback)].map(|code| machine.runtime.create_entry(code).unwrap());
    machine.runtime.invalidate_code(fallback).unwrap();
    for entry in entries {
        for caller in callers(&mut machine, entry) {
            assert_eq!(machine.enter(caller, &[0]), Err(EnterError::EmptyEntry));
        }
    }
    assert_eq!(machine.thread.depth(), 0);
}

#[test]
fn another_runtimes_ids_are_refused() {
    let (mut machine, mut other) = (Machine::new(), Machine::new());
    let (code, entry) = (other.zero_or_exit(), other.runtime.create_entry(None).unwrap());
    let callee = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let caller = machine.compile_unary(|b, x| b.call(callee, &[x]));
    let runtime = &mut machine.runtime;
    assert_eq!(runtime.install(caller, runtime.ticket()), Err(RuntimeError::UnknownEntry(entry)));
    assert_eq!(runtime.set_entry(entry, None), Err(RuntimeError::UnknownEntry(entry)));
    assert_eq!(runtime.create_entry(Some(code)), Err(RuntimeError::UnknownCode(code)));
    assert_eq!(runtime.invalidate_code(code), Err(RuntimeError::UnknownCode(code)));
}

#[test]
fn a_handler_replaces_the_code_that_is_exiting() {
    let mut machine = Machine::new();
    let (code, entry) = (machine.zero_or_exit(), machine.runtime.create_entry(None).unwrap());
    machine.runtime.set_entry(entry, code).unwrap();
    let callee = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let twice = machine.unary(|b, x| {
        let first = b.call(callee, &[x]);
        b.call(callee, &[first])
    });
    machine.on_exit(move |machine, exit| {
        machine.runtime.invalidate_code(exit.code).unwrap();
        let better = machine.unary(|b, x| b.add(x, x));
        machine.runtime.set_entry(entry, better).unwrap();
        Outcome::value(machine.run(better, &[exit.guilty().unwrap().bits]))
    });
    assert_eq!(machine.run(twice, &[5]), 20);
    assert_eq!(machine.log, ["0@0[5]"]);
}

#[test]
fn patches_fit_beside_each_other_a_branch_target_and_the_end() {
    // Only without that pass do both of two patch points in a row stay.
    for (passes, removed) in [(Passes::all(), 1), (!Passes::MEMORY, 0)] {
        let mut machine = Machine::new();
        machine.compiler.options.passes = passes;
        let callback = machine.callback;
        let crowded = machine.compile(&[I64], &[], |b, p| {
            let (x, calls, join) = (p[0], b.block(), b.block());
            callback.call(b, x);
            let is_zero = b.compare_immediate(Condition::Equal, x, 0);
            b.branch(is_zero, join, calls);
            b.switch_to(calls);
            assume(b, KEY, 1, x);
            assume(b, OTHER_KEY, 2, x);
            b.jump(join, &[]);
            b.switch_to(join);
            assume(b, KEY, 3, x);
            b.ret(&[]);
        });
        assert_eq!(machine.compiler.log().guards_removed(), removed);
        let neighbour = machine.compile_unary(|b, x| b.add(x, x));
        let ticket = machine.runtime.ticket();
        let ids = machine.runtime.install_all([crowded, neighbour], ticket).unwrap();
        machine.on_call(|machine, _| machine.runtime.invalidate(OTHER_KEY).unwrap().len() as u64);
        machine.run(ids[0], &[0]);
        machine.run(ids[0], &[1]);
        assert_eq!(machine.log, ["0@3[0]", "0@1[1]"]);
        assert_eq!(machine.run(ids[1], &[4]), 8);
    }
}
