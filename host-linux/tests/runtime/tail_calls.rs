//! Tail calls: constant stack, and what the runtime finds once a frame has been given up.

use ripcord_core::ir::Type::{F64, I64, Traced};
use ripcord_core::ir::{AliasClass, Builder, Callee, Condition, Opcode, Target, Type, Value};
use ripcord_core::runtime::{EnterError, Outcome};

use crate::machine::{EXITED, Machine, describe, guard_zero, state};

const CALLS: u64 = 10_000_000;

/// Returns the stack pointer and `result` if `left` is zero. Otherwise it goes on, and gives one less.
fn count_down(b: &mut Builder<'_>, left: Value, result: Value) -> Value {
    let (done, more) = (b.block(), b.block());
    let is_done = b.compare_immediate(Condition::Equal, left, 0);
    b.branch(is_done, done, more);
    b.switch_to(done);
    let stack_pointer = b.stack_pointer();
    b.ret(&[stack_pointer, result]);
    b.switch_to(more);
    b.binary_immediate(Opcode::Sub, left, 1)
}

#[test]
fn ten_million_tail_calls_of_itself_run_in_constant_stack() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    let itself = machine.declare(&[I64; 2], &[I64; 2], Target::Entry(entry));
    let code = machine.define(&[I64; 2], &[I64; 2], |b, parameters| {
        let less = count_down(b, parameters[0], parameters[1]);
        let sum = b.add(parameters[0], parameters[1]);
        b.tail_call(itself, &[less, sum]);
    });
    machine.runtime.set_entry(entry, code).unwrap();
    let [shallow, deep] = [0, CALLS].map(|calls| machine.enter(code, &[calls, 0]).unwrap());
    assert_eq!(deep, [shallow[0], CALLS * (CALLS + 1) / 2]);
}

/// One calls through an entry and the other by address, and each turns the arguments, of which four are on the stack.
#[test]
fn ten_million_mutual_tail_calls_with_stack_arguments_run_in_constant_stack() {
    const TYPES: [Type; 10] = [I64; 10];
    let mut machine = Machine::new();
    let entries = [(); 2].map(|()| machine.runtime.create_entry(None).unwrap());
    let by_entry = machine.declare(&TYPES, &[I64; 2], Target::Entry(entries[1]));
    let by_address = machine.declare(&TYPES, &[I64; 2], Target::IndirectCompiled);
    let cell = machine.runtime.entry_cell(entries[0]).unwrap();
    let turn = |b: &mut Builder<'_>, parameters: &[Value]| {
        let less = count_down(b, parameters[0], parameters[1]);
        [&[less], &parameters[2..], &parameters[1..2]].concat()
    };
    let even = machine.define(&TYPES, &[I64; 2], |b, parameters| {
        let arguments = turn(b, parameters);
        b.tail_call(by_entry, &arguments);
    });
    let odd = machine.define(&TYPES, &[I64; 2], |b, parameters| {
        let mut arguments = turn(b, parameters);
        let cell = b.i64(cell as i64);
        arguments.insert(0, b.load(I64, AliasClass::ANY, cell, 0));
        b.tail_call(by_address, &arguments);
    });
    machine.runtime.set_entry(entries[0], even).unwrap();
    machine.runtime.set_entry(entries[1], odd).unwrap();
    let [shallow, deep] = [0, CALLS + 4]
        .map(|calls| machine.enter(even, &[calls, 0, 1, 2, 3, 4, 5, 6, 7, 8]).unwrap());
    assert_eq!(deep, [shallow[0], (CALLS + 4) % 9]);
}

/// A callee that passes its argument on to `next` by a tail call, after a call with a state.
fn passing_on(machine: &mut Machine, next: Callee) -> Callee {
    let callback = machine.callback;
    let code = machine.define(&[I64], &[I64], |b, parameters| {
        let (zero, here) = (b.i64(0), state(b, 2, parameters));
        callback.call_at(b, zero, here);
        b.tail_call(next, parameters);
    });
    machine.unary_callee(code)
}

#[test]
fn walks_and_exits_skip_the_frame_that_was_given_up() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let last = machine.unary(|b, x| {
        let here = state(b, 3, &[x]);
        callback.call_at(b, x, here);
        guard_zero(b, x, 4);
        x
    });
    let last = machine.unary_callee(last);
    let middle = passing_on(&mut machine, last);
    let first = machine.unary(|b, x| {
        let here = state(b, 1, &[x]);
        let result = b.call_at(middle, &[x], here);
        b.add(result, x)
    });
    machine.on_call(|machine, x| {
        let frames =
            machine.thread.compiled_frames().map(|frame| describe(frame.source_frames().iter()));
        machine.log.push(frames.collect::<Vec<_>>().join(" < "));
        x
    });
    assert_eq!(machine.run(first, &[5]), EXITED + 5);
    assert_eq!(machine.log, ["0@2[5] < 0@1[5]", "0@3[5] < 0@1[5]", "0@4[5]"]);
    machine.on_exit(|_, _| Outcome::Abandon);
    assert_eq!(machine.enter(first, &[5]), Err(EnterError::Abandoned));
}

#[test]
fn code_that_a_tail_call_has_left_can_be_freed() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let last = machine.unary(|b, x| callback.call(b, x));
    let last = machine.unary_callee(last);
    let left = machine.define(&[I64], &[I64], |b, parameters| b.tail_call(last, parameters));
    let address = machine.runtime.address(left).unwrap();
    machine.on_call(move |machine, x| {
        machine.runtime.free(left).unwrap();
        machine.runtime.reclaim([&machine.thread]);
        let successor = machine.define(&[], &[], |b, _| b.crash());
        assert_eq!(machine.runtime.address(successor), Ok(address));
        x + 1
    });
    assert_eq!(machine.run(left, &[5]), 6);
}

#[test]
fn a_tail_call_follows_its_entry_and_must_match_it() {
    let mut machine = Machine::new();
    let entry = machine.runtime.create_entry(None).unwrap();
    let callee = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let code = machine.define(&[I64], &[I64], |b, parameters| b.tail_call(callee, parameters));
    assert_eq!(machine.enter(code, &[1]), Err(EnterError::EmptyEntry));
    let other = machine.define(&[F64], &[F64], |b, parameters| b.ret(parameters));
    assert!(machine.runtime.set_entry(entry, other).is_err());
    let double = machine.unary(|b, x| b.add(x, x));
    machine.runtime.set_entry(entry, double).unwrap();
    assert_eq!(machine.run(code, &[4]), 8);
}

#[test]
fn a_traced_argument_on_the_stack_is_the_callees_root() {
    const TYPES: [Type; 7] = [I64, I64, I64, I64, I64, I64, Traced];
    let mut machine = Machine::new();
    let callback = machine.callback;
    let last = machine.define(&TYPES, &[I64], |b, parameters| {
        callback.call(b, parameters[0]);
        let payload = b.load(I64, AliasClass::ANY, parameters[6], 0);
        b.ret(&[payload]);
    });
    let last = machine.callee(last, &TYPES, &[I64]);
    let first = machine.define(&TYPES, &[I64], |b, parameters| {
        callback.call(b, parameters[0]);
        b.tail_call(last, parameters);
    });
    machine.on_call(|machine, _| {
        assert_eq!(machine.collect(), 1);
        0
    });
    let object = machine.heap.allocate(42);
    assert_eq!(machine.run(first, &[0, 0, 0, 0, 0, 0, object]), 42);
}
