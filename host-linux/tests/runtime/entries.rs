//! What keeps an entry's calls sound: its fallback stays, and all that meets at it has one signature.

use ripcord_core::Code;
use ripcord_core::ir::Type::{F64, I64};
use ripcord_core::ir::{Entry, Target, Type};
use ripcord_core::runtime::{CodeId, EnterError, Outcome, RuntimeError};

use crate::machine::{Machine, plain};

fn identity(machine: &mut Machine, ty: Type) -> CodeId {
    machine.define(&[ty], &[ty], |b, parameters| b.ret(parameters))
}

fn caller(machine: &mut Machine, entry: Entry, ty: Type) -> Code {
    let callee = machine.declare(&[ty], &[ty], Target::Entry(entry));
    machine.compile(&[ty], &[ty], |b, parameters| {
        let result = b.call(callee, parameters);
        b.ret(&[result]);
    })
}

#[test]
fn a_fallback_goes_on_serving_when_the_handler_frees_the_code_that_exited() {
    let mut machine = Machine::new();
    let fallback = machine.exiting(&[I64], |_, parameters| plain(parameters));
    machine.on_exit(|machine, exit| {
        machine.runtime.free(exit.code).unwrap();
        Outcome::value(7)
    });
    let callers = [(); 2].map(|()| {
        let entry = machine.runtime.create_entry(Some(fallback)).unwrap();
        let code = caller(&mut machine, entry, I64);
        let code = machine.install(code);
        for _ in 0..3 {
            assert_eq!(machine.enter(code, &[1]), Ok([7, 0]));
            machine.runtime.reclaim([]);
        }
        code
    });
    machine.runtime.invalidate_code(fallback).unwrap();
    machine.runtime.reclaim([]);
    assert_eq!(machine.runtime.statistics().functions, callers.len());
    assert_eq!(callers.map(|code| machine.enter(code, &[1])), [Err(EnterError::EmptyEntry); 2]);
}

#[test]
fn code_must_have_the_signature_of_the_fallback_the_present_code_and_the_callers() {
    let mut machine = Machine::new();
    let [integer, float] = [I64, F64].map(|ty| identity(&mut machine, ty));
    let other_result = machine.define(&[I64], &[], |b, _| b.ret(&[]));
    let entries =
        [Some(integer), None, None].map(|code| machine.runtime.create_entry(code).unwrap());
    machine.runtime.set_entry(entries[1], integer).unwrap();
    let calling = caller(&mut machine, entries[2], I64);
    machine.install(calling);
    for entry in entries {
        let (refusal, wrong) = (RuntimeError::Signature(entry), caller(&mut machine, entry, F64));
        let runtime = &mut machine.runtime;
        assert_eq!(
            [float, other_result].map(|code| runtime.set_entry(entry, code)),
            [Err(refusal); 2]
        );
        assert_eq!(runtime.install(wrong, runtime.ticket()), Err(refusal));
        assert_eq!(runtime.set_entry(entry, integer), Ok(()));
    }
}

#[test]
fn callers_that_are_installed_together_must_agree() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    let callers = [I64, F64].map(|ty| caller(&mut machine, entry, ty));
    let runtime = &mut machine.runtime;
    assert_eq!(runtime.install_all(callers, runtime.ticket()), Err(RuntimeError::Signature(entry)));
}

#[test]
fn the_entry_of_a_function_that_has_gone_can_take_another_signature() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    for ty in [I64, F64, I64] {
        let (calling, callee) = (caller(&mut machine, entry, ty), identity(&mut machine, ty));
        let calling = machine.install(calling);
        machine.runtime.set_entry(entry, callee).unwrap();
        assert_eq!(machine.run(calling, &[5]), 5);
        [calling, callee].into_iter().for_each(|code| machine.runtime.free(code).unwrap());
    }
}

#[test]
fn freeing_code_empties_just_the_entries_that_have_not_moved_off_it() {
    let mut machine = Machine::new();
    let [old, new] = [(); 2].map(|()| identity(&mut machine, I64));
    let runtime = &mut machine.runtime;
    let entries = [(); 7].map(|()| runtime.create_entry(None).unwrap());
    entries.into_iter().for_each(|entry| runtime.set_entry(entry, old).unwrap());
    let moved = [0, 6, 3, 5];
    moved.into_iter().for_each(|at| runtime.set_entry(entries[at], new).unwrap());
    runtime.free(old).unwrap();
    let expected = std::array::from_fn(|at| Ok(moved.contains(&at).then_some(new)));
    assert_eq!(entries.map(|entry| runtime.entry_code(entry)), expected);
}

#[test]
fn a_freed_entry_serves_its_installed_callers_and_goes_with_the_last() {
    let mut machine = Machine::new();
    let (fallback, code) = (machine.unary(|b, _| b.i64(1)), machine.unary(|b, _| b.i64(2)));
    let entry = machine.runtime.create_entry(Some(fallback)).unwrap();
    machine.runtime.set_entry(entry, code).unwrap();
    let [early, late] = [(); 2].map(|()| caller(&mut machine, entry, I64));
    let early = machine.install(early);
    machine.runtime.free_entry(entry).unwrap();
    machine.runtime.free(fallback).unwrap();

    let other = machine.runtime.create_entry(None).unwrap();
    assert_ne!(other.index(), entry.index());
    assert_eq!(machine.run(early, &[0]), 2);
    machine.runtime.free(code).unwrap();
    assert_eq!(machine.run(early, &[0]), 1);
    machine.runtime.free(early).unwrap();
    let statistics = machine.runtime.statistics();
    assert_eq!((statistics.functions, statistics.entries), (0, 1));

    let heir = machine.runtime.create_entry(None).unwrap();
    assert_eq!(heir.index(), entry.index());
    let (runtime, unknown) = (&mut machine.runtime, RuntimeError::UnknownEntry(entry));
    assert_eq!(runtime.install(late, runtime.ticket()), Err(unknown));
    assert_eq!([runtime.set_entry(entry, None), runtime.free_entry(entry)], [Err(unknown); 2]);
    assert_eq!(runtime.entry_code(heir), Ok(None));
}

#[test]
fn a_running_frame_calls_through_an_entry_that_was_freed_with_its_code() {
    let mut machine = Machine::new();
    let fallback = machine.unary(|b, x| b.add(x, x));
    let entry = machine.runtime.create_entry(Some(fallback)).unwrap();
    let (callback, callee) =
        (machine.callback, machine.declare(&[I64], &[I64], Target::Entry(entry)));
    let code = machine.unary(|b, x| {
        let x = callback.call(b, x);
        b.call(callee, &[x])
    });
    machine.on_call(move |machine, x| {
        machine.runtime.free_entry(entry).unwrap();
        for code in [code, fallback] {
            machine.runtime.free(code).unwrap();
        }
        for _ in 0..3 {
            machine.runtime.reclaim([&machine.thread]);
            assert_ne!(machine.runtime.create_entry(None).unwrap().index(), entry.index());
        }
        x
    });
    assert_eq!(machine.run(code, &[21]), 42);
    machine.runtime.reclaim([]);
    let statistics = machine.runtime.statistics();
    assert_eq!((statistics.functions, statistics.entries), (0, 3));
}

#[test]
fn a_cell_is_not_reused_while_a_thread_may_have_its_address() {
    let mut machine = Machine::new();
    let (callback, entry) = (machine.callback, machine.runtime.create_entry(None).unwrap());
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.on_call(move |machine, _| {
        machine.runtime.free_entry(entry).unwrap();
        machine.runtime.statistics().entries as u64
    });
    assert_eq!(machine.run(code, &[0]), 1);
    machine.runtime.reclaim([]);
    assert_eq!(machine.runtime.statistics().entries, 0);
}

#[test]
fn entries_that_share_code_and_a_fallback_are_freed_in_any_order() {
    let mut machine = Machine::new();
    let [fallback, code] = [(); 2].map(|()| identity(&mut machine, I64));
    let runtime = &mut machine.runtime;
    let entries = [(); 5].map(|()| runtime.create_entry(Some(fallback)).unwrap());
    entries.iter().for_each(|&entry| runtime.set_entry(entry, code).unwrap());
    [0, 4, 1].iter().for_each(|&index| runtime.free_entry(entries[index]).unwrap());
    let heirs = [(); 3].map(|()| runtime.create_entry(Some(code)).unwrap());
    runtime.invalidate_code(fallback).unwrap();
    assert_eq!([2, 3].map(|index| runtime.entry_code(entries[index])), [Ok(Some(code)); 2]);
    for heir in heirs {
        let caller = caller(&mut machine, heir, I64);
        let caller = machine.install(caller);
        assert_eq!(machine.enter(caller, &[9]).map(|results| results[0]), Ok(9));
    }
}

#[test]
fn a_freed_caller_fixes_the_signature_while_a_frame_of_it_may_run() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    let (calling, float) = (caller(&mut machine, entry, I64), identity(&mut machine, F64));
    let calling = machine.install(calling);
    let runtime = &mut machine.runtime;
    let hold = runtime.hold(calling).unwrap();
    runtime.free(calling).unwrap();
    assert_eq!(runtime.set_entry(entry, float), Err(RuntimeError::Signature(entry)));
    drop(hold);
    runtime.reclaim([]);
    assert_eq!(runtime.set_entry(entry, float), Ok(()));
}
