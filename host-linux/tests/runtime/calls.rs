//! Entering compiled code, and coming back from it.

use std::arch::{asm, naked_asm};

use ripcord_core::ir::Type::{Bool, F32, F64, I8, I16, I32, I64};
use ripcord_core::ir::{AliasClass, Condition, Opcode, Reason, Site, Target};
use ripcord_core::runtime::{CodeId, EnterError, Outcome};

use crate::machine::{EXITED, Machine, guard_zero, plain, state};

#[test]
fn every_argument_of_a_long_mixed_list_arrives() {
    for count in [0, 1, 13, 14, 15, 16, 41] {
        let mut machine = Machine::new();
        let types: Vec<_> = [I64, F64].into_iter().cycle().take(count).collect();
        let code = machine.exiting(&types, |_, parameters| plain(parameters));
        let bits = |n: usize| if types[n] == F64 { (n as f64).to_bits() } else { n as u64 };
        machine.run(code, &(0..count).map(bits).collect::<Vec<_>>());
        let text = |n: usize| if types[n] == F64 { format!("{n}.0") } else { n.to_string() };
        let expected: Vec<_> = (0..count).map(text).collect();
        assert_eq!(machine.log, [format!("0@0[{}]", expected.join(" "))]);
    }
}

#[test]
fn bits_beyond_an_arguments_type_are_ignored() {
    let mut machine = Machine::new();
    for (ty, expected) in [(Bool, 1), (I8, 0xff), (I16, 0xffff), (I32, 0xffff_ffff)] {
        for position in [0, 7] {
            let code = machine.define(&[ty; 8], &[I64], |b, parameters| {
                let wide = b.zero_extend(I64, parameters[position]);
                b.ret(&[wide]);
            });
            assert_eq!(machine.run(code, &[u64::MAX; 8]), expected);
        }
    }
}

#[test]
fn both_results_come_back_from_a_return_and_from_an_exit() {
    let mut machine = Machine::new();
    let bits = [0x1111_2222_3333_4444, 0x5555_6666_7777_8888];
    machine.on_exit(move |_, _| Outcome::Return(bits));
    for types in [[I64, I64], [I8, F64], [F32, I32], [F64, F32]] {
        let returning = machine.define(&types, &types, |b, parameters| b.ret(parameters));
        let exiting = machine.define(&types, &types, |b, _| b.exit(Site::stateless(Reason::Raise)));
        for code in [returning, exiting] {
            let callee = machine.callee(code, &types, &types);
            let caller = machine.define(&types, &types, |b, parameters| {
                let first = b.call(callee, parameters);
                let second = b.second_result(first);
                b.ret(&[first, second]);
            });
            let expected = Ok([bits[0] & types[0].mask(), bits[1] & types[1].mask()]);
            assert_eq!(machine.enter(code, &bits), expected);
            assert_eq!(machine.enter(caller, &bits), expected);
        }
    }
}

#[test]
fn a_narrow_result_of_an_exit_is_extended_for_the_compiled_caller() {
    let mut machine = Machine::new();
    machine.on_exit(|_, _| Outcome::value(u64::MAX));
    let exiting = machine.define(&[], &[I8], |b, _| b.exit(Site::stateless(Reason::Raise)));
    let callee = machine.callee(exiting, &[], &[I8]);
    let caller = machine.unary(|b, _| {
        let narrow = b.call(callee, &[]);
        b.zero_extend(I64, narrow)
    });
    assert_eq!(machine.run(caller, &[0]), 0xff);
}

#[test]
fn a_wrong_call_is_refused_before_anything_runs() {
    let (mut machine, mut other) = (Machine::new(), Machine::new());
    let code = machine.zero_or_exit();
    assert_eq!(machine.enter(code, &[1, 2]), Err(EnterError::Arguments { expected: 1, given: 2 }));
    assert_eq!(other.enter(code, &[1]), Err(EnterError::UnknownCode(code)));
    assert!(machine.log.is_empty());
}

#[test]
fn pinned_registers_hold_the_threads_values() {
    let mut machine = Machine::new();
    let numbers = [(); 2].map(|()| machine.schema.pin_register().unwrap());
    machine.thread.set_pinned([50, 8]);
    let code = machine.exiting(&[], |b, _| {
        let [first, second] = numbers.map(|number| b.pinned(number));
        plain(&[first, second, b.sub(first, second)])
    });
    machine.run(code, &[]);
    assert_eq!(machine.log, ["0@0[50 8 42]"]);
}

#[test]
fn helpers_and_handlers_enter_again() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let countdown = machine.unary(|b, n| {
        let at_start = state(b, 0, &[n]);
        b.guard_not_zero(n, Site::at(at_start));
        let below = callback.call(b, n);
        b.add(below, n)
    });
    let constant = machine.unary(|b, _| b.i64(1000));
    machine.on_call(move |machine, n| machine.run(countdown, &[n - 1]));
    machine.on_exit(move |machine, _| {
        Outcome::value(machine.run(constant, &[0]) + machine.thread.depth() as u64)
    });
    assert_eq!(machine.run(countdown, &[10]), 55 + 1000 + 11);
    assert_eq!(machine.thread.depth(), 0);
}

/// Recurses `depth` compiled frames deep with values live across each call, and exits there.
fn deep_exit(machine: &mut Machine) -> CodeId {
    let entry = machine.runtime.create_entry(None).unwrap();
    let itself = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let code = machine.unary(|b, depth| {
        b.guard_not_zero(depth, Site::stateless(Reason::Raise));
        let kept: Vec<_> = (1..8).map(|n| b.i64(n)).collect();
        let kept: Vec<_> = kept.into_iter().map(|n| b.sub(depth, n)).collect();
        let below = b.call(itself, &kept[..1]);
        kept.into_iter().fold(below, |sum, value| b.add(sum, value))
    });
    machine.runtime.set_entry(entry, code).unwrap();
    code
}

#[test]
fn abandoning_stops_at_the_innermost_enter_and_restores_its_callers_registers() {
    let mut machine = Machine::new();
    let (deep, callback) = (deep_exit(&mut machine), machine.callback);
    machine.on_exit(|_, _| Outcome::Abandon);
    machine.on_call(move |machine, depth| {
        assert_eq!(machine.enter(deep, &[depth]), Err(EnterError::Abandoned));
        machine.thread.depth() as u64
    });
    let outer = machine.unary(|b, x| {
        let powers = std::iter::successors(Some(x), |&power| Some(b.mul(power, x)));
        let powers: Vec<_> = powers.take(6).collect();
        let depth = callback.call(b, x);
        powers.into_iter().fold(depth, |sum, power| b.add(sum, power))
    });
    assert_eq!(machine.run(outer, &[10]), 1_111_111);
}

#[test]
fn callers_go_on_with_their_values_after_a_callee_exits() {
    let mut machine = Machine::new();
    let deep = deep_exit(&mut machine);
    assert_eq!(machine.run(deep, &[100]), EXITED + 7 * 5050 - 100 * 28);
}

/// How far the stack was from alignment at the call.
#[unsafe(naked)]
extern "C" fn misalignment() -> u64 {
    naked_asm!("lea rax, [rsp + 8]", "and eax, 15", "ret")
}

#[test]
fn the_stack_is_aligned_for_helpers_and_handlers_from_any_frame() {
    let mut machine = Machine::new();
    let probe = machine.declare(&[], &[I64], Target::Native(misalignment as *const () as u64));
    machine.on_exit(|_, _| {
        let stack_pointer: u64;
        // SAFETY: it reads one register. Without `nostack`, Rust aligns the stack as for a call.
        unsafe { asm!("mov {}, rsp", out(reg) stack_pointer) };
        Outcome::value(EXITED + stack_pointer % 16)
    });
    for (count, slot_bytes) in (1..12).flat_map(|n| [1, 8, 24, 5000].map(|bytes| (n, bytes))) {
        let code = machine.define(&vec![I64; count], &[I64], |b, parameters| {
            let (slot, x) = (b.stack_slot(slot_bytes), parameters[0]);
            let (address, byte) = (b.slot_address(slot), b.truncate(I8, x));
            b.store(AliasClass::ANY, address, 0, byte);
            let (hot, cold) = (b.block(), b.cold_block());
            let is_rare = b.compare_immediate(Condition::Equal, x, 1);
            b.branch(is_rare, cold, hot);
            for block in [hot, cold] {
                b.switch_to(block);
                let offset = b.call(probe, &[]);
                let high = b.binary_immediate(Opcode::Shr, x, 1);
                guard_zero(b, high, 0);
                let sum = parameters[1..].iter().fold(offset, |sum, &zero| b.add(sum, zero));
                b.ret(&[sum]);
            }
        });
        for (first, expected) in [(0, 0), (1, 0), (2, EXITED)] {
            let mut arguments = vec![0; count];
            arguments[0] = first;
            assert_eq!(machine.run(code, &arguments), expected);
        }
    }
}
