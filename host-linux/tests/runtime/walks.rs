//! Source-level frames without deoptimizing.

use ripcord_core::ir::{Point, Slot, Type};
use ripcord_core::metadata::Ownership;
use ripcord_core::runtime::Outcome;

use crate::boxing::rule;
use crate::machine::{EXITED, Machine, describe, plain, state};

fn log_stack(machine: &mut Machine) {
    let frames = machine.thread.compiled_frames().map(|frame| {
        format!("{} {}: {}", frame.depth(), frame.code(), describe(frame.source_frames().iter()))
    });
    machine.log.extend(frames);
}

#[test]
fn a_walk_finds_inlined_frames_callers_and_outer_activations() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let inlining = machine.unary(|b, x| {
        let (doubled, half) = (b.add(x, x), b.f64(0.5));
        let outer = b.state(Point::new(1, 10), &plain(&[x]));
        let inner = Point { parent: Some(outer), ..Point::new(2, 20) };
        let inner = b.state(inner, &[doubled.into(), Slot::Dead, half.into()]);
        let result = callback.call_at(b, x, inner);
        b.add(result, doubled)
    });
    let inlining = machine.unary_callee(inlining);
    let stateless = machine.unary(|b, x| b.call(inlining, &[x]));
    let stateless = machine.unary_callee(stateless);
    let caller = machine.unary(|b, x| {
        let at_call = state(b, 30, &[x]);
        b.call_at(stateless, &[x], at_call)
    });
    machine.on_call(move |machine, x| {
        let result = if x == 3 { machine.run(caller, &[4]) } else { 0 };
        log_stack(machine);
        result
    });
    assert_eq!(machine.run(caller, &[3]), 14);
    let inner = ["2 code0: 1@10[4] 2@20[8 _ 0.5]", "2 code1: ", "2 code2: 0@30[4]"];
    let outer = ["1 code0: 1@10[3] 2@20[6 _ 0.5]", "1 code1: ", "1 code2: 0@30[3]"];
    assert_eq!(machine.log, [inner, outer, outer].concat());
    assert!(machine.runtime.exit_report().is_empty());
    assert_eq!(machine.thread.compiled_frames().count(), 0);
}

#[test]
fn a_handler_sees_the_callers_of_the_frame_that_exits() {
    let mut machine = Machine::new();
    let exiting = machine.zero_or_exit();
    let exiting = machine.unary_callee(exiting);
    let caller = machine.unary(|b, x| {
        let at_call = state(b, 8, &[x]);
        b.call_at(exiting, &[x], at_call)
    });
    machine.on_exit(|machine, _| {
        log_stack(machine);
        Outcome::value(EXITED)
    });
    machine.run(caller, &[2]);
    assert_eq!(machine.log, ["0@0[2]", "1 code1: 0@8[2]"]);
}

#[test]
fn each_call_reports_its_own_site_and_leaves_values_unboxed() {
    let mut machine = Machine::new();
    let (callback, rule) = (machine.callback, rule(&mut machine, Type::Traced));
    let code = machine.unary(|b, x| {
        (0..300).fold(x, |x, position| {
            let at_call = b.state(Point::new(0, position), &[Slot::Boxed(x, rule)]);
            callback.call_at(b, x, at_call)
        })
    });
    machine.on_call(move |machine, x| {
        let native = machine.thread.compiled_frames().next().unwrap();
        let frames = native.source_frames();
        let frame = frames.iter().next().unwrap();
        let datum = frame.stack[0].get().unwrap();
        assert_eq!(native.site().unwrap().index(), x as usize);
        assert_eq!((frame.position, datum.bits, datum.unboxed), (x as u32, x, Some(rule)));
        x + 1
    });
    assert_eq!(machine.run(code, &[0]), 300);
}

#[test]
fn a_walk_borrows_counted_slots_whether_or_not_the_code_owns_them() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.define(&[Type::Counted; 2], &[Type::Counted], |b, p| {
        b.adopt(p[0]);
        let (at_call, zero) = (state(b, 3, p), b.i64(0));
        callback.call_at(b, zero, at_call);
        b.ret(&[p[0]]);
    });
    machine.on_call(|machine, _| {
        let frames = machine.thread.compiled_frames().next().unwrap().source_frames();
        let mut slots = frames.iter().flat_map(|frame| frame.slots);
        assert!(slots.all(|slot| slot.get().unwrap().ownership == Ownership::Borrowed));
        log_stack(machine);
        0
    });
    assert_eq!(machine.run(code, &[4, 5]), 4);
    assert_eq!(machine.log, ["1 code0: 0@3[0x4 0x5]"]);
}
