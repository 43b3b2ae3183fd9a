//! A moving collector under compiled frames.

use ripcord_core::ir::Type::{Counted, I64, Traced};
use ripcord_core::ir::{AliasClass, Builder, Condition, Opcode, Site, Target, Value};
use ripcord_core::runtime::{CodeId, Outcome};

use crate::machine::{EXITED, Machine, data, state};

extern "C" fn collect_and_allocate(machine: &mut Machine, payload: u64) -> u64 {
    machine.collect();
    machine.heap.allocate(payload)
}

/// Builds calls that move every object and then make a new one.
fn allocator(machine: &mut Machine) -> impl Fn(&mut Builder<'_>, Value) -> Value + use<> {
    let target = Target::Native(collect_and_allocate as *const () as u64);
    let callee = machine.declare(&[I64, I64], &[Traced], target);
    move |b, payload| {
        let context = b.context();
        b.call(callee, &[context, payload])
    }
}

fn add_payloads(b: &mut Builder<'_>, start: Value, objects: &[Value]) -> Value {
    objects.iter().fold(start, |sum, &object| {
        let payload = b.load(I64, AliasClass::ANY, object, 0);
        b.add(sum, payload)
    })
}

#[test]
fn a_loop_invariant_and_a_loop_local_reference_both_survive_each_iteration() {
    let mut machine = Machine::new();
    let allocate = allocator(&mut machine);
    let code = machine.define(&[Traced, I64], &[I64], |b, p| {
        let (head, done, zero) = (b.block_with(&[I64, I64]), b.block(), b.i64(0));
        b.jump(head, &[p[1], zero]);
        b.switch_to(head);
        let (left, sum) = (b.parameters(head)[0], b.parameters(head)[1]);
        let sum = add_payloads(b, sum, &[p[0]]);
        let local = allocate(b, left);
        allocate(b, zero);
        let sum = add_payloads(b, sum, &[local]);
        let left = b.binary_immediate(Opcode::Sub, left, 1);
        let goes_on = b.compare(Condition::NotEqual, left, zero);
        b.branch_with(goes_on, (head, &[left, sum]), (done, &[]));
        b.switch_to(done);
        b.ret(&[sum]);
    });
    let invariant = machine.heap.allocate(1_000_000);
    assert_eq!(machine.run(code, &[invariant, 100]), 100_000_000 + 5050);
}

/// Holds twelve objects, with payloads 1 to 12, across `call`, and adds them to its result.
fn holder(machine: &mut Machine, call: impl FnOnce(&mut Builder<'_>, Value) -> Value) -> CodeId {
    let allocate = allocator(machine);
    machine.unary(|b, x| {
        let payloads: Vec<_> = (1..=12).map(|payload| b.i64(payload)).collect();
        let objects: Vec<_> = payloads.into_iter().map(|payload| allocate(b, payload)).collect();
        let result = call(b, x);
        add_payloads(b, result, &objects)
    })
}

#[test]
fn roots_are_found_through_callers_activations_and_exits() {
    let mut machine = Machine::new();
    let (callback, allocate) = (machine.callback, allocator(&mut machine));
    let innermost = holder(&mut machine, |b, x| callback.call(b, x));
    let exiting = machine.unary(|b, x| {
        let (in_state, guilty) = (allocate(b, x), allocate(b, x));
        let at_end = state(b, 0, &[in_state]);
        let null = b.constant(Traced, 0);
        b.guard_is(guilty, null, Site::at(at_end));
        x
    });
    let exiting = machine.unary_callee(exiting);
    let rootless = machine.unary(|b, x| b.call(exiting, &[x]));
    let rootless = machine.unary_callee(rootless);
    let outermost = holder(&mut machine, |b, x| b.call(rootless, &[x]));
    machine.on_call(|machine, _| 1000 * machine.collect() as u64);
    machine.on_exit(move |machine, exit| {
        let result = machine.run(innermost, &[0]);
        let held =
            [data(exit)[0], exit.guilty().unwrap()].map(|datum| machine.heap.payload(datum.bits));
        Outcome::value(result + held[0] + held[1])
    });
    assert_eq!(machine.run(outermost, &[100]), 1000 * (12 + 2 + 12) + 78 + 200 + 78);
    assert_eq!(machine.collect(), 0);
}

#[test]
fn a_reference_that_only_a_later_state_holds_is_a_root() {
    let mut machine = Machine::new();
    let allocate = allocator(&mut machine);
    let code = machine.exiting(&[Traced, I64], |b, p| {
        allocate(b, p[1]);
        vec![p[0].into()]
    });
    machine.on_exit(|machine, exit| Outcome::value(machine.heap.payload(data(exit)[0].bits)));
    let object = machine.heap.allocate(31);
    assert_eq!(machine.run(code, &[object, 0]), 31);
}

#[test]
fn an_identity_guard_follows_its_object_and_refuses_a_twin() {
    let mut machine = Machine::new();
    let original = machine.heap.allocate(5);
    let code = machine.define(&[Traced], &[I64], |b, p| {
        let (expected, zero) = (b.object(Traced, original), b.i64(0));
        let counted = b.object(Counted, 0x1230);
        let at_start = state(b, 0, &[expected, counted]);
        b.guard_is(p[0], expected, Site::at(at_start));
        let payload = add_payloads(b, zero, &[expected]);
        b.ret(&[payload]);
    });
    assert_eq!(machine.run(code, &[original]), 5);
    assert_eq!(machine.collect(), 1);
    let mut tables = Vec::new();
    machine.runtime.visit_roots([], |root| tables.push(*root));
    let (&[moved], twin) = (&tables[..], machine.heap.allocate(5)) else { panic!("{tables:?}") };
    assert_eq!(
        [moved, twin, original].map(|argument| machine.run(code, &[argument])),
        [5, EXITED, EXITED]
    );
    assert_eq!(machine.log[1], format!("0@0[{moved:#x} 0x1230]"));
}

#[test]
fn a_number_made_from_an_address_does_not_follow_the_object() {
    let mut machine = Machine::new();
    let allocate = allocator(&mut machine);
    let code = machine.define(&[Traced, I64], &[I64], |b, p| {
        let bits = b.convert(Opcode::Bitcast, I64, p[0]);
        let scaled = b.binary_immediate(Opcode::Shl, bits, 3);
        allocate(b, p[1]);
        let hash = b.add(p[1], scaled);
        b.ret(&[hash]);
    });
    let object = machine.heap.allocate(0);
    assert_eq!(machine.run(code, &[object, 5]), 5 + (object << 3));
}
