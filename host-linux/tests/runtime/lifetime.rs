//! Freeing code, and reusing its space.

use std::ptr::NonNull;

use ripcord_core::ir::Type::{Counted, I64, Traced};
use ripcord_core::ir::{AliasClass, Assumption, Declaration, Opcode, Target};
use ripcord_core::runtime::{CodeId, EnterError, Outcome, RuntimeError, Thread, resume};
use ripcord_host_linux::LinuxHost;

use crate::invalidation::{KEY, assume};
use crate::machine::{EXITED, Machine, state};
use crate::memory::{LIVE_BYTES, Strict};

fn adder(machine: &mut Machine, number: u64) -> CodeId {
    machine.unary(|b, x| b.binary_immediate(Opcode::Add, x, number))
}

fn in_memory(machine: &Machine) -> usize {
    machine.runtime.statistics().functions
}

#[test]
fn freed_code_is_gone_and_its_place_is_reused_under_another_id() {
    let mut machine = Machine::new();
    let [first, second] = [1, 2].map(|number| adder(&mut machine, number));
    let address = machine.runtime.address(first).unwrap();
    machine.runtime.free(first).unwrap();
    assert_eq!(machine.runtime.find(address), None);
    let third = adder(&mut machine, 3);
    assert_eq!(machine.runtime.address(third), Ok(address));
    assert_eq!(machine.enter(first, &[0]), Err(EnterError::UnknownCode(first)));
    assert_eq!(machine.runtime.free(first), Err(RuntimeError::UnknownCode(first)));
    assert_eq!([second, third].map(|code| machine.run(code, &[10])), [12, 13]);
}

#[test]
fn callers_follow_a_replaced_function() {
    let mut machine = Machine::new();
    let [fallback, mut current] = [1000, 0].map(|number| adder(&mut machine, number));
    let entry = machine.runtime.create_entry(Some(fallback)).unwrap();
    let callee = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let caller = machine.unary(|b, x| b.call(callee, &[x]));
    for number in 1..5 {
        let next = adder(&mut machine, number);
        machine.runtime.set_entry(entry, next).unwrap();
        machine.runtime.free(std::mem::replace(&mut current, next)).unwrap();
        assert_eq!((machine.run(caller, &[10]), in_memory(&machine)), (10 + number, 3));
    }
    machine.runtime.free(current).unwrap();
    assert_eq!(machine.run(caller, &[10]), 1010);
}

#[test]
fn a_frame_keeps_its_code_which_is_still_invalidated_and_traced() {
    let mut machine = Machine::new();
    let (callback, object) = (machine.callback, machine.heap.allocate(5));
    let code = machine.unary(|b, x| {
        callback.call(b, x);
        let object = b.object(Traced, object);
        let payload = b.load(I64, AliasClass::ANY, object, 0);
        assume(b, KEY, 0, payload)
    });
    machine.on_call(move |machine, _| {
        let idle = adder(machine, 1);
        [code, idle].into_iter().for_each(|code| machine.runtime.free(code).unwrap());
        assert_eq!(in_memory(machine), 2);
        machine.runtime.reclaim([&machine.thread]);
        assert_eq!((in_memory(machine), machine.collect()), (1, 1));
        assert_eq!(machine.runtime.invalidate(KEY), Ok(vec![]));
        adder(machine, 2);
        0
    });
    machine.on_exit(|machine, _| {
        machine.runtime.reclaim([&machine.thread]);
        Outcome::value(in_memory(machine) as u64)
    });
    assert_eq!(machine.run(code, &[0]), 2);
    assert_eq!(machine.log, ["0@0[5]"]);
    machine.runtime.reclaim([]);
    assert_eq!((in_memory(&machine), machine.collect()), (1, 0));
}

#[test]
fn a_sleeping_generator_keeps_its_code_and_that_its_objects() {
    let mut machine = Machine::new();
    let pause = machine.schema.declare(Declaration::suspension("yield", &[I64], &[])).unwrap();
    let code = machine.unary(|b, buffer| {
        let object = b.object(Counted, 0x40);
        let asleep = state(b, 0, &[object]);
        b.call_at(pause, &[buffer, buffer], asleep);
        b.i64(7)
    });
    let (hold, mut words) = (machine.runtime.hold(code).unwrap(), [0u64; 4]);
    let buffer = NonNull::from(&mut words).cast::<u64>();
    machine.run(code, &[buffer.as_ptr() as u64]);
    machine.runtime.free(code).unwrap();
    machine.runtime.reclaim([]);
    adder(&mut machine, 1);
    assert_eq!(machine.runtime.unused_objects(), []);
    // SAFETY: the generator sleeps in the buffer, and its code is held.
    assert_eq!(unsafe { resume(&mut machine, buffer, &[]) }, Ok([7, 0]));
    drop(hold);
    machine.runtime.reclaim([]);
    assert_eq!((in_memory(&machine), machine.runtime.unused_objects()), (1, vec![0x40]));
}

#[test]
fn holes_join_and_a_full_budget_recovers() {
    let mut machine = Machine::with_host(LinuxHost::with_capacity(4 << 12).unwrap());
    let small = machine.compile_unary(|b, x| b.add(x, x));
    let large = machine.compile_unary(|b, x| (0..1000).fold(x, |x, _| b.mul(x, x)));
    let (ticket, runtime) = (machine.runtime.ticket(), &mut machine.runtime);
    let mut ids: Vec<_> =
        std::iter::from_fn(|| runtime.install(small.clone(), ticket).ok()).collect();
    let last = ids.pop().unwrap();
    for parity in [0, 1] {
        assert_eq!(runtime.install(large.clone(), ticket), Err(RuntimeError::Full));
        ids.iter().skip(parity).step_by(2).for_each(|&code| runtime.free(code).unwrap());
    }
    let large = runtime.install(large, ticket).unwrap();
    assert_eq!([large, last].map(|code| machine.run(code, &[1])), [1, 2]);
}

/// Each cycle has an assumption of its own, and functions of several sizes outlive each other. Through one
/// entry, each replaces a function that stays, and is replaced by it.
#[test]
fn a_million_cycles_of_compile_run_replace_invalidate_and_free_keep_memory_flat() {
    let mut machine = Machine::new();
    let (mut kept, mut readings) = ([None; 61], Vec::with_capacity(10));
    let (lasting, entry) = (adder(&mut machine, 1), machine.runtime.create_entry(None).unwrap());
    let callee = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let caller = machine.unary(|b, x| b.call(callee, &[x]));
    for cycle in 0..1_000_000u32 {
        let key = Assumption(cycle);
        let code = machine.unary(|b, x| {
            let x = (0..cycle % 7 * 4).fold(x, |x, _| b.mul(x, x));
            assume(b, key, 0, x)
        });
        for (target, result) in [(code, 1), (lasting, 2)] {
            machine.runtime.set_entry(entry, target).unwrap();
            assert_eq!(machine.run(caller, &[1]), result);
        }
        machine.runtime.invalidate(key).unwrap();
        assert_eq!(machine.run(code, &[1]), EXITED);
        machine.log.clear();
        if let Some(old) = kept[cycle as usize * 13 % kept.len()].replace(code) {
            machine.runtime.free(old).unwrap();
        }
        if cycle % 100_000 == 99_999 {
            readings.push((LIVE_BYTES.get(), machine.runtime.statistics().committed_bytes));
        }
    }
    let is_flat =
        |reading: &(isize, usize)| reading.0 < readings[0].0 + 8192 && reading.1 == readings[0].1;
    assert!(readings.iter().all(is_flat) && readings[0].1 < 32 << 10, "{readings:?}");
}

#[test]
fn a_ticket_that_is_too_old_to_judge_is_refused() {
    let mut machine = Machine::new();
    let (code, ticket) =
        (machine.compile_unary(|b, x| assume(b, KEY, 0, x)), machine.runtime.ticket());
    machine.runtime.invalidate(KEY).unwrap();
    (0..20_000).for_each(|key| _ = machine.runtime.invalidate(Assumption(1000 + key)));
    assert_eq!(machine.runtime.install(code, ticket), Err(RuntimeError::Broken(KEY)));
}

#[test]
fn a_parked_thread_holds_up_only_the_code_on_its_stack() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.on_call(move |machine, _| {
        let [early, late] = [1, 2].map(|number| adder(machine, number));
        let parked = machine.runtime.park(&machine.thread);
        [code, early].into_iter().for_each(|code| machine.runtime.free(code).unwrap());
        assert!(machine.runtime.code(code).is_ok() && machine.runtime.code(early).is_err());
        drop(parked);
        machine.runtime.free(late).unwrap();
        in_memory(machine) as u64
    });
    assert_eq!(machine.run(code, &[0]), 2);
}

#[test]
fn a_thread_is_parked_until_its_last_guard_is_dropped_in_whatever_order() {
    for first in [0, 1] {
        let mut machine = Machine::new();
        let callback = machine.callback;
        let code = machine.unary(|b, x| callback.call(b, x));
        machine.on_call(move |machine, _| {
            let [early, late] = [1, 2].map(|number| adder(machine, number));
            let mut guards = Vec::from([(); 2].map(|()| machine.runtime.park(&machine.thread)));
            drop(guards.remove(first));
            machine.runtime.free(early).unwrap();
            drop(guards);
            // The thread may run this from now on, for all that the runtime knows.
            machine.runtime.free(late).unwrap();
            assert_eq!([early, late].map(|code| machine.runtime.code(code).is_ok()), [false, true]);
            0
        });
        machine.run(code, &[0]);
    }
}

#[test]
fn neither_a_leaked_guard_nor_another_runtime_leaves_a_thread_parked() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.on_call(|machine, round| {
        let idle = adder(machine, 1);
        let elsewhere = Machine::new().runtime.park(&machine.thread);
        machine.runtime.free(idle).unwrap();
        assert!(machine.runtime.code(idle).is_ok(), "in round {round}");
        drop(elsewhere);
        std::mem::forget(machine.runtime.park(&machine.thread));
        0
    });
    (0..3).for_each(|round| _ = machine.run(code, &[round]));
}

#[test]
fn a_detained_thread_holds_up_only_the_code_that_was_in_memory() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.on_call(|machine, _| {
        let [given_up, early] = [1, 2].map(|number| adder(machine, number));
        machine.runtime.free(given_up).unwrap();
        // SAFETY: the thread runs nothing but what it returns to, and that is never freed.
        let holds = unsafe { machine.runtime.detain(&[&machine.thread]) };
        let late = adder(machine, 3);
        [early, late].into_iter().for_each(|code| machine.runtime.free(code).unwrap());
        let kept = |machine: &Machine| {
            [given_up, early, late].map(|code| machine.runtime.code(code).is_ok())
        };
        assert_eq!(kept(machine), [true, true, false]);
        drop(holds);
        machine.runtime.reclaim([]);
        assert_eq!(kept(machine), [false; 3]);
        in_memory(machine) as u64
    });
    assert_eq!(machine.run(code, &[0]), 1);
}

#[test]
fn threads_that_have_run_and_gone_leave_nothing_behind() {
    let mut machine = Machine::new();
    let (code, before) = (adder(&mut machine, 1), LIVE_BYTES.get());
    for _ in 0..10_000 {
        machine.thread = Thread::new(&mut machine.runtime);
        machine.run(code, &[0]);
    }
    assert!(LIVE_BYTES.get() < before + 4096);
}

#[test]
fn a_thread_that_is_gone_can_be_forgotten() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.on_call(|machine, _| {
        let idle = adder(machine, 1);
        machine.runtime.free(idle).unwrap();
        let before = in_memory(machine);
        // SAFETY: the code that the thread returns to is never freed.
        unsafe { machine.runtime.forget_threads_except(&[]) };
        machine.runtime.reclaim([]);
        (before - in_memory(machine)) as u64
    });
    assert_eq!(machine.run(code, &[0]), 1);
}

#[test]
fn the_id_of_another_runtime_is_unknown() {
    let (mut one, mut other) = (Machine::new(), Machine::new());
    let [foreign, _] = [&mut one, &mut other].map(|machine| adder(machine, 1));
    assert_eq!(other.enter(foreign, &[0]), Err(EnterError::UnknownCode(foreign)));
    assert_eq!(other.runtime.free(foreign), Err(RuntimeError::UnknownCode(foreign)));
}

/// The next runtime usually gets the same addresses. One of the hosts leaves its identity to the default.
#[test]
fn what_a_dropped_runtime_gave_out_is_unknown_to_the_next() {
    let handles = |machine: &mut Machine| {
        (adder(machine, 1), machine.runtime.create_entry(None).unwrap(), machine.runtime.ticket())
    };
    for new in [Machine::new, Strict::machine].repeat(10) {
        let (code, entry, ticket) = handles(&mut new());
        let mut next = new();
        let (own, ..) = handles(&mut next);
        assert_eq!(next.enter(code, &[0]), Err(EnterError::UnknownCode(code)));
        assert_eq!(next.runtime.set_entry(entry, own), Err(RuntimeError::UnknownEntry(entry)));
        let callee = next.declare(&[I64], &[I64], Target::Entry(entry));
        let caller = next.compile_unary(|b, x| b.call(callee, &[x]));
        let (plain, runtime) = (next.compile_unary(|_, x| x), &mut next.runtime);
        assert_eq!(
            runtime.install(caller, runtime.ticket()),
            Err(RuntimeError::UnknownEntry(entry))
        );
        assert_eq!(runtime.install(plain, ticket), Err(RuntimeError::UnknownTicket));
    }
}
