//! Null checks, bounds checks and divisions that exit by faulting.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Barrier;
use std::{ptr, thread};

use ripcord_core::ir::Type::{F64, I8, I16, I32, I64, Traced};
use ripcord_core::ir::{AliasClass, Builder, Check, Opcode, Reason, Site, Value};
use ripcord_core::runtime::{Action, CodeId, Outcome, Refusal};
use ripcord_host_linux::GuardedMemory;

use crate::machine::{EXITED, Machine, data, state};

const ANY: AliasClass = AliasClass::ANY;
const PAGE: u64 = 4096;

/// One accessible page, and its address.
fn guarded_page() -> (GuardedMemory, u64) {
    let mut memory = GuardedMemory::reserve(1 << 32).unwrap();
    memory.grow_to(1).unwrap();
    let base = memory.accessible().addr().get() as u64;
    (memory, base)
}

fn field_reader(machine: &mut Machine, offset: i32, check: Check) -> CodeId {
    machine.unary(|b, object| {
        let site = Site::at(state(b, 3, &[object])).checked(check);
        b.load_unless_null(I64, ANY, object, offset, site)
    })
}

/// Adds a note of whether a fault caused it to each exit in the log.
fn noting_faults() -> Machine {
    let mut machine = Machine::new();
    machine.on_exit(|machine, exit| {
        assert_eq!((exit.action, exit.dropped), (Action::Resume, false));
        machine.log.push(format!("faulted: {}", exit.faulted));
        Outcome::value(EXITED)
    });
    machine
}

#[test]
fn a_null_check_faults_only_if_it_is_implicit_and_within_the_null_page() {
    let (mut machine, field) = (noting_faults(), 42u64);
    for (offset, check, faults) in [
        (0, Check::Implicit, true),
        (0, Check::Explicit, false),
        (4095, Check::Implicit, true),
        (4096, Check::Implicit, false),
        (-8, Check::Implicit, false),
    ] {
        let code = field_reader(&mut machine, offset, check);
        let object = (&raw const field as u64).wrapping_sub(offset as u64);
        assert_eq!([object, 0].map(|argument| machine.run(code, &[argument])), [42, EXITED]);
        assert_eq!(machine.log.split_off(0), ["0@3[0]".into(), format!("faulted: {faults}")]);
    }
}

#[test]
fn a_fault_reports_every_register_and_returns_to_a_caller_that_kept_its_own() {
    const EACH: u64 = 24;
    let faulting: [fn(&mut Builder<'_>, Value, Value, Site); 5] = [
        |b, zero, _, site| _ = b.load_unless_null(I64, ANY, zero, 8, site),
        |b, zero, _, site| _ = b.faulting_load(F64, ANY, zero, 0, site),
        |b, zero, x, site| b.store_unless_null(ANY, zero, 16, x, site),
        |b, zero, x, site| _ = b.checked_division(Opcode::SignedDiv, x, zero, site),
        |b, zero, x, site| _ = b.checked_division(Opcode::UnsignedRem, x, zero, site),
    ];
    let words: Vec<u64> = (1..=2 * EACH).map(|number| number * 0x0101_0101_0101_0101).collect();
    let load_all = |b: &mut Builder<'_>, base, types: &[_]| -> Vec<Value> {
        let all = (0..2 * EACH as usize).map(|at| (types[at % types.len()], 8 * at as i32));
        all.map(|(ty, offset)| b.load(ty, ANY, base, offset)).collect()
    };
    for fault in faulting {
        let (mut machine, expected) = (Machine::new(), words.clone());
        machine.on_exit(move |_, exit| {
            assert!(exit.faulted);
            assert_eq!(data(exit).iter().map(|datum| datum.bits).collect::<Vec<_>>(), expected);
            Outcome::value(EXITED)
        });
        let inner = machine.define(&[I64, I64], &[I64], |b, p| {
            let values = load_all(b, p[0], &[I64, F64]);
            let site = Site::at(state(b, 0, &values)).checked(Check::Implicit);
            fault(b, p[1], values[0], site);
            // Later uses keep the values in registers.
            values.iter().for_each(|&value| b.store(ANY, p[1], 0, value));
            b.ret(&[p[1]]);
        });
        let inner = machine.callee(inner, &[I64, I64], &[I64]);
        let outer = machine.unary(|b, base| {
            let (kept, zero) = (load_all(b, base, &[I64]), b.i64(0));
            let result = b.call(inner, &[base, zero]);
            kept.iter().fold(result, |sum, &value| b.add(sum, value))
        });
        let sum = words.iter().fold(EXITED, |sum, &word| sum.wrapping_add(word));
        assert_eq!(machine.run(outer, &[words.as_ptr() as u64]), sum);
    }
}

#[test]
fn a_store_that_reaches_a_guard_page_writes_nothing_until_the_memory_grows() {
    for ty in [I8, I16, I32, I64, F64] {
        let (mut machine, (mut memory, base)) = (Machine::new(), guarded_page());
        let code = machine.define(&[I32, ty], &[I64], |b, p| {
            let (base, index) = (b.constant(I64, base), b.zero_extend(I64, p[0]));
            let (address, here) = (b.add(base, index), state(b, 0, &p[..1]));
            b.faulting_store(ANY, address, 0, p[1], here);
            b.ret(&[index]);
        });
        let last = PAGE - u64::from(ty.bytes());
        for index in [last + 1, PAGE, 1 << 30] {
            assert_eq!(machine.run(code, &[index, u64::MAX]), EXITED);
            assert_eq!(machine.log.pop().unwrap(), format!("0@0[{index}]"));
        }
        // SAFETY: the bytes are accessible, and no code is running.
        assert!(unsafe { memory.accessible().as_ref() }.iter().all(|&byte| byte == 0));
        assert_eq!(machine.run(code, &[last, 1]), last);
        memory.grow_to(PAGE as usize + 1).unwrap();
        assert_eq!(machine.run(code, &[last + 1, 1]), last + 1);
    }
}

#[test]
fn guarded_memory_neither_shrinks_nor_outgrows_its_reservation() {
    let mut memory = GuardedMemory::reserve(3 * PAGE as usize).unwrap();
    let outcomes =
        [PAGE + 1, 0, 3 * PAGE + 1, u64::MAX].map(|bytes| memory.grow_to(bytes as usize));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(Refusal::OutOfMemory), Err(Refusal::OutOfMemory)]);
    assert_eq!(memory.accessible().len() as u64, 2 * PAGE);
}

#[test]
fn an_update_in_place_of_a_page_that_is_only_readable_exits() {
    static CONSTANT: u64 = 5;
    let mut machine = Machine::new();
    let code = machine.unary(|b, address| {
        let site = b.site(Site::stateless(Reason::Raise));
        let old = b.faulting_load(I64, ANY, address, 0, site);
        let new = b.add(old, address);
        b.faulting_store(ANY, address, 0, new, site);
        address
    });
    assert_eq!(machine.run(code, &[&raw const CONSTANT as u64]), EXITED);
}

#[test]
fn addresses_that_are_not_canonical_or_past_the_end_of_a_file_exit_too() {
    let mut machine = Machine::new();
    let code = field_reader(&mut machine, 0, Check::Implicit);
    // SAFETY: the file and the mapping are new.
    let past_the_end = unsafe {
        let file = OwnedFd::from_raw_fd(libc::memfd_create(c"empty".as_ptr(), 0));
        libc::mmap(ptr::null_mut(), 1, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    assert_ne!(past_the_end, libc::MAP_FAILED);
    for address in [1 << 63, u64::MAX - 8, past_the_end as u64] {
        assert_eq!(machine.run(code, &[address]), EXITED);
    }
}

#[test]
fn the_handler_of_a_fault_can_collect_and_fault_again() {
    let mut machine = Machine::new();
    let code = machine.define(&[Traced, Traced], &[I64], |b, p| {
        let site = Site::at(state(b, 0, &p[1..])).checked(Check::Implicit);
        let payload = b.load_unless_null(I64, ANY, p[0], 0, site);
        b.ret(&[payload]);
    });
    machine.on_exit(move |machine, exit| {
        let depth = machine.thread.depth();
        assert_eq!(machine.collect(), depth);
        let object = machine.heap.allocate(depth as u64 + 1);
        let inner = if depth < 4 { machine.run(code, &[0, object]) } else { 0 };
        Outcome::value(10 * inner + machine.heap.payload(data(exit)[0].bits))
    });
    let object = machine.heap.allocate(1);
    assert_eq!(machine.run(code, &[0, object]), 4321);
}

#[test]
fn a_site_that_keeps_faulting_is_recompiled_as_explicit() {
    const TOLERATED: u32 = 3;
    let mut machine = Machine::new();
    let mut code = field_reader(&mut machine, 8, Check::Implicit);
    for _ in 0..10 {
        assert_eq!(machine.run(code, &[0]), EXITED);
        if machine.runtime.exit_counts(code).unwrap()[0].faults == TOLERATED {
            code = field_reader(&mut machine, 8, Check::Explicit);
        }
    }
    let report: Vec<_> =
        machine.runtime.exit_report().iter().map(|count| count.to_string()).collect();
    assert_eq!(
        report,
        [
            "code1 site0 guard in function 0 at 3: 7 taken, 0 forced",
            "code0 site0 guard in function 0 at 3: 3 taken, 0 forced, 3 by faults",
        ]
    );
}

#[test]
fn many_threads_fault_at_once_while_runtimes_come_and_go() {
    const THREADS: usize = 8;
    let start = Barrier::new(THREADS);
    let work = |offset| {
        start.wait();
        for _ in 0..20 {
            let mut machine = Machine::new();
            let code = field_reader(&mut machine, offset, Check::Implicit);
            for address in 0..50 {
                assert_eq!(machine.run(code, &[address]), EXITED);
                assert_eq!(machine.log.pop().unwrap(), format!("0@3[{address}]"));
            }
        }
    };
    thread::scope(|scope| {
        (0..THREADS as i32).for_each(|number| _ = scope.spawn(move || work(number)))
    });
}
