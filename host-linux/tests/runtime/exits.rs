//! What an exit reports.

use ripcord_core::ir::Type::{Bool, Counted, F32, F64, I8, I16, I32, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Condition, Failure, Handler, Opcode, Point, Reason, Site, Slot, Target,
};
use ripcord_core::ir::{Declaration, Signature};
use ripcord_core::runtime::{Outcome, RuntimeError};

use crate::machine::{EXITED, Machine, data, plain, show, state};

#[test]
fn values_are_extended_by_their_kind_from_registers_frames_and_constants() {
    let types = [Bool, I8, I16, I32, I64, F32, F64, Traced];
    let floats = [(-1.5f32).to_bits().into(), 2.25f64.to_bits()];
    let bits = [1, 0x80, 0x8000, 0x8000_0000, u64::MAX, floats[0], floats[1], 0];
    let with_unsigned = |values: &[_]| {
        let unsigned = values[1..5].iter().map(|&value| Slot::Unsigned(value));
        plain(values).into_iter().chain(unsigned).collect()
    };
    let mut machine = Machine::new();
    let callback = machine.callback;
    let in_registers = machine.exiting(&types, |_, parameters| with_unsigned(parameters));
    let in_frame = machine.exiting(&types, |b, parameters| {
        let at_call = state(b, 0, parameters);
        callback.call_at(b, parameters[4], at_call);
        with_unsigned(parameters)
    });
    let constant = machine.exiting(&types, |b, _| {
        let constants: Vec<_> = types.iter().zip(bits).map(|(&ty, n)| b.constant(ty, n)).collect();
        with_unsigned(&constants)
    });
    for code in [in_registers, in_frame, constant] {
        machine.run(code, &bits);
    }
    let expected = "0@0[true -128 -32768 -2147483648 -1 -1.5 2.25 0x0 \
                    128 32768 2147483648 18446744073709551615]";
    assert_eq!(machine.log, [expected; 3]);
}

#[test]
fn a_signalling_nan_keeps_its_bits() {
    let bits = [0x7f80_0001, 0xfff0_0000_0000_0001];
    let mut machine = Machine::new();
    let code = machine.exiting(&[F32, F64], |_, parameters| plain(parameters));
    machine.on_exit(|_, exit| Outcome::Return([0, 1].map(|slot| data(exit)[slot].bits)));
    assert_eq!(machine.run(code, &bits), bits[0]);
    machine.on_exit(|_, exit| Outcome::value(data(exit)[1].bits));
    assert_eq!(machine.run(code, &bits), bits[1]);
}

#[test]
fn each_value_has_its_kind_and_ownership() {
    let mut machine = Machine::new();
    let code = machine.exiting(&[I8, Bool, F32, Traced, Counted], |_, parameters| {
        [plain(parameters), vec![Slot::Unsigned(parameters[0])]].concat()
    });
    machine.on_exit(|machine, exit| {
        let data = data(exit).into_iter();
        machine.log = data
            .map(|datum| format!("{} {:?} {:?}", datum.ty, datum.kind, datum.ownership))
            .collect();
        Outcome::value(0)
    });
    machine.run(code, &[0; 5]);
    let expected = [
        "i8 Signed Uncounted",
        "bool Boolean Uncounted",
        "f32 Float Uncounted",
        "traced Reference Uncounted",
        "counted Reference Owned",
        "i8 Unsigned Uncounted",
    ];
    assert_eq!(machine.log, expected);
}

#[test]
fn more_values_than_registers_all_survive() {
    let mut machine = Machine::new();
    let code = machine.exiting(&[I64, F64], |b, parameters| {
        let mut values = parameters.to_vec();
        for previous in 0..78 {
            let opcode = [Opcode::Add, Opcode::FloatAdd][previous % 2];
            values.push(b.binary(opcode, values[previous], parameters[previous % 2]));
        }
        plain(&values)
    });
    machine.run(code, &[1, 1f64.to_bits()]);
    let expected: Vec<_> = (1..=40).map(|n| format!("{n} {n}.0")).collect();
    assert_eq!(machine.log, [format!("0@0[{}]", expected.join(" "))]);
}

#[test]
fn the_address_of_a_stack_slot_is_good_during_the_exit() {
    let mut machine = Machine::new();
    let code = machine.exiting(&[I64], |b, parameters| {
        let slot = b.stack_slot(8);
        let address = b.slot_address(slot);
        b.store(AliasClass::ANY, address, 0, parameters[0]);
        plain(&[address])
    });
    // SAFETY: the exiting frame is on the stack until the handler returns.
    machine.on_exit(|_, exit| Outcome::value(unsafe { *(data(exit)[0].bits as *const u64) }));
    assert_eq!(machine.run(code, &[1234]), 1234);
}

#[test]
fn inlined_frames_come_outermost_first_with_all_their_parts() {
    let mut machine = Machine::new();
    let code = machine.define(&[I64; 3], &[], |b, p| {
        let [x, y, z] = [p[0], p[1], p[2]].map(Slot::Value);
        let handlers =
            [(40, 0), (30, 1)].map(|(position, stack_height)| Handler { position, stack_height });
        let outer = Point { locals: 2, cells: 1, handlers: &handlers, ..Point::new(7, 20) };
        let outer = b.state(outer, &[x, Slot::Dead, y, z, x]);
        let middle = b.state(Point { parent: Some(outer), ..Point::new(8, 5) }, &[]);
        let inner = Point { locals: 1, cells: 2, parent: Some(middle), ..Point::new(9, 0) };
        let inner = b.state(inner, &[z, Slot::Dead, y]);
        b.exit(inner);
    });
    machine.on_exit(|machine, exit| {
        for frame in exit.frames() {
            let parts = [frame.locals, frame.cells, frame.stack].map(show).join("|");
            let handlers: Vec<_> = frame
                .handlers
                .iter()
                .map(|handler| (handler.position, handler.stack_height))
                .collect();
            machine.log.push(format!("{parts} {handlers:?}"));
        }
        Outcome::value(0)
    });
    machine.run(code, &[1, 2, 3]);
    let frames = "7@20[1 _ 2 3 1] 8@5[] 9@0[3 _ 2]";
    assert_eq!(machine.log, [frames, "1 _|2|3 1 [(40, 0), (30, 1)]", "|| []", "3|_ 2| []"]);
}

#[test]
fn sparse_frames_of_every_height_keep_their_slots_in_place() {
    for len in [1, 8, 9, 64, 65, 512, 513, 5000] {
        let mut machine = Machine::new();
        let is_live = |slot: usize| slot % 97 == 3 || slot == len - 1;
        let code = machine.exiting(&[], |b, _| {
            let slot = |n| if is_live(n) { b.i64(n as i64).into() } else { Slot::Dead };
            (0..len).map(slot).collect()
        });
        machine.run(code, &[]);
        let slots = (0..len).map(|n| if is_live(n) { n.to_string() } else { "_".into() });
        assert_eq!(machine.log, [format!("0@0[{}]", slots.collect::<Vec<_>>().join(" "))]);
    }
}

#[test]
fn an_exit_resumes_after_a_wrong_guess_or_under_any_handler() {
    let mut machine = Machine::new();
    machine.on_exit(|machine, exit| {
        machine.log = vec![format!("{:?} {:?}", exit.reason, exit.action)];
        Outcome::value(0)
    });
    let handler = [Handler { position: 9, stack_height: 0 }];
    for &reason in Reason::BUILT_IN.iter().chain(&[Reason::Custom(0), Reason::Custom(255)]) {
        for [outer, inner] in [[0, 0], [1, 0], [0, 1]] {
            let code = machine.define(&[], &[], |b, _| {
                let caller =
                    b.state(Point { handlers: &handler[..outer], ..Point::new(0, 1) }, &[]);
                let point = Point { handlers: &handler[..inner], ..Point::new(1, 2) };
                let callee = b.state(Point { parent: Some(caller), ..point }, &[]);
                b.exit(Site::at(callee).because(reason));
            });
            machine.run(code, &[]);
            let resumes = matches!(
                reason,
                Reason::Guard | Reason::Invalidated | Reason::Interrupted | Reason::LeftOut
            ) || outer + inner > 0;
            let action = if resumes { "Resume" } else { "Unwind" };
            assert_eq!(machine.log, [format!("{reason:?} {action}")]);
        }
    }
}

#[test]
fn a_callee_that_fails_makes_its_caller_exit_with_the_pending_operands() {
    let mut machine = Machine::new();
    let failing = machine.zero_or_exit();
    let target = Target::Entry(machine.runtime.create_entry(Some(failing)).unwrap());
    let declaration = Declaration::new("failing", Signature::new(&[I64], &[I64]), target);
    let callee =
        machine.schema.declare(declaration.with_failure(Failure::Sentinel(EXITED))).unwrap();
    let caller = machine.unary(|b, x| {
        let pending = b.add(x, x);
        let at_call = state(b, 6, &[pending]);
        b.call_at(callee, &[x], at_call)
    });
    machine.on_exit(|machine, exit| {
        machine.log.push(format!("{} {:?} {:?}", exit.code, exit.reason, exit.action));
        Outcome::value(EXITED)
    });
    assert_eq!([0, 4].map(|x| machine.run(caller, &[x])), [0, EXITED]);
    assert_eq!(
        machine.log,
        ["0@0[4]", "code0 Guard Resume", "0@6[8]", "code1 CalleeFailed Unwind"]
    );
}

#[test]
fn an_exit_names_its_site_and_what_went_wrong() {
    let mut machine = Machine::new();
    let description = machine.schema.intern("too large");
    let mut sites = Vec::new();
    let code = machine.unary(|b, x| {
        let (always, at_start) = (b.bool(true), state(b, 0, &[]));
        b.guard(always, at_start);
        let (is_small, doubled) = (b.compare_immediate(Condition::Less, x, 10), b.add(x, x));
        let site = Site::at(at_start).described(description).named(300).blaming(doubled);
        sites.push(b.guard(is_small, site));
        let is_positive = b.compare_immediate(Condition::Greater, x, 0);
        sites.push(b.guard(is_positive, at_start));
        x
    });
    machine.on_exit(|machine, exit| {
        let (text, guilty) =
            (&machine.schema[exit.description], exit.guilty().map(|datum| datum.bits));
        machine.log = vec![format!("{} {text:?} {:?} {guilty:?}", exit.site, exit.name)];
        Outcome::value(0)
    });
    machine.run(code, &[21]);
    assert_eq!(machine.log, [format!("{} \"too large\" Some(300) Some(42)", sites[0])]);
    machine.run(code, &[0]);
    assert_eq!(machine.log, [format!("{} \"\" None None", sites[1])]);
}

#[test]
fn a_thread_cannot_be_prepared_during_an_exit() {
    let mut machine = Machine::new();
    let code = machine.zero_or_exit();
    machine.on_exit(move |machine, _| {
        let outcome = machine.runtime.prepare(&mut machine.thread, code);
        Outcome::value((outcome == Err(RuntimeError::ThreadIsRunning)).into())
    });
    assert_eq!(machine.run(code, &[5]), 1);
}
