//! Exits that take all their compiled callers with them.

use std::cell::Cell;

use ripcord_core::ir::Type::{F64, I64, Traced};
use ripcord_core::ir::{
    Boxing, Builder, Check, Effects, Handler, Opcode, Point, Reason, Site, Slot, Target, Type,
    TypeSet, Value,
};
use ripcord_core::runtime::{Action, CodeId, Datum, EnterError, Outcome};

use crate::jumps::Helpers;
use crate::machine::{Machine, data, state};

fn taking_callers() -> Machine {
    let mut machine = Machine::new();
    machine.takes_callers = true;
    machine
}

/// Three functions that call each other, of which the last raises. Each owns its number, and has that, a box of it and
/// its argument in its frame. Only the first has a handler, and returns a float.
fn chain(machine: &mut Machine, boxed: Type) -> CodeId {
    let helpers = Helpers::new(machine);
    let (types, if_false, effects) = (TypeSet::ANY, TypeSet::EMPTY, Effects::ALLOCATES);
    let boxing = Boxing { name: "number".into(), raw: I64, boxed, types, if_false, effects };
    let rule = machine.schema.box_rule(boxing).unwrap();
    let frame = |b: &mut Builder<'_>, number: u32, owned: Value, object: Value| {
        let handlers =
            if number == 1 { &[Handler { position: 9, stack_height: 0 }][..] } else { &[] };
        let slots = [owned.into(), Slot::Boxed(b.i64(number.into()), rule), object.into()];
        b.state(Point { handlers, ..Point::new(number, 0) }, &slots)
    };
    let mut code = machine.define(&[Traced], &[I64], |b, objects| {
        helpers.owning(b, 3, |b, owned| {
            let (here, is_null) = (frame(b, 3, owned, objects[0]), b.constant(Traced, 0));
            b.guard_is(objects[0], is_null, Site::at(here).because(Reason::Raise));
        });
        let zero = b.i64(0);
        b.ret(&[zero]);
    });
    for (number, result) in [(2, I64), (1, F64)] {
        let callee = machine.callee(code, &[Traced], &[I64]);
        code = machine.define(&[Traced], &[result], |b, objects| {
            helpers.owning(b, number.into(), |b, owned| {
                let waiting = frame(b, number, owned, objects[0]);
                b.call_at(callee, objects, waiting)
            });
            let zero = b.constant(result, 0);
            b.ret(&[zero]);
        });
    }
    code
}

#[test]
fn the_handler_gets_every_frame_rebuilt_and_owned_and_answers_for_the_outermost() {
    let mut machine = taking_callers();
    let code = chain(&mut machine, Traced);
    machine.on_box(|machine, raw| {
        machine.collect();
        Some(machine.heap.allocate(10 * raw.bits))
    });
    machine.on_exit(|machine, exit| {
        assert_eq!((machine.collect(), machine.thread.compiled_frames().count()), (4, 0));
        let outlines: Vec<_> =
            exit.frames().map(|frame| (frame.function, frame.handlers.len())).collect();
        assert_eq!((&outlines[..], exit.action), (&[(1, 1), (2, 0), (3, 0)][..], Action::Resume));
        let read = |datum: Datum| match datum.ty {
            Traced => machine.heap.payload(datum.bits),
            _ => datum.bits,
        };
        let values: Vec<_> = data(exit).into_iter().map(read).collect();
        assert_eq!(values, [1, 10, 7, 2, 20, 7, 3, 30, 7]);
        Outcome::value(2.5f64.to_bits())
    });
    let object = machine.heap.allocate(7);
    assert_eq!(machine.run(code, &[object]), 2.5f64.to_bits());
    let counts = ["retain 1", "retain 2", "retain 3", "release 1", "release 2", "release 3"];
    assert_eq!((&machine.log[..6], machine.log.len()), (&counts.map(String::from)[..], 7));

    // The frames own nothing more that abandoning could release.
    machine.log.clear();
    machine.on_exit(|_, _| Outcome::Abandon);
    let object = machine.heap.allocate(7);
    assert_eq!(machine.enter(code, &[object]), Err(EnterError::Abandoned));
    assert_eq!((&machine.log[..6], machine.log.len()), (&counts.map(String::from)[..], 7));
}

#[test]
fn a_failure_to_rebuild_any_frame_releases_all_once() {
    for successes in 0..3 {
        let mut machine = taking_callers();
        let (code, made) = (chain(&mut machine, Type::Counted), Cell::new(0));
        machine.on_box(move |_, raw| {
            (made.replace(made.get() + 1) < successes).then_some(10 * raw.bits)
        });
        let object = machine.heap.allocate(7);
        assert_eq!(machine.enter(code, &[object]), Err(EnterError::Abandoned));
        assert_eq!(machine.log.pop().unwrap(), "failed with 0 frames");
        let count = |line: String| machine.log.iter().filter(|&logged| *logged == line).count();
        for number in 1..=3 {
            assert_eq!(
                [format!("retain {number}"), format!("release {number}")].map(count),
                [1, 2]
            );
            assert_eq!(count(format!("release {number}0")), usize::from(number <= successes));
        }
    }
}

#[test]
fn a_full_stack_is_handed_over_as_far_as_the_innermost_entry() {
    let mut machine = taking_callers();
    let entry = machine.runtime.create_entry(None).unwrap();
    let (itself, callback) =
        (machine.declare(&[I64], &[I64], Target::Entry(entry)), machine.callback);
    let code = machine.unary(|b, depth| {
        let start = state(b, 0, &[depth]);
        b.check_stack(Site::at(start).checked(Check::Explicit));
        let (deeper, waiting) = (b.binary_immediate(Opcode::Add, depth, 1), state(b, 1, &[depth]));
        b.call_at(itself, &[deeper], waiting)
    });
    machine.runtime.set_entry(entry, code).unwrap();
    let (_, function) = machine.unary_pointer_to(entry);
    let outer = machine.unary(|b, x| {
        let waiting = state(b, 2, &[]);
        let frames = callback.call_at(b, x, waiting);
        b.binary_immediate(Opcode::Xor, frames, u64::MAX)
    });
    machine.on_call(move |machine, x| function(machine, x));
    machine.on_exit(move |machine, exit| {
        assert!(data(exit).iter().map(|depth| depth.bits).eq(0..exit.frames().len() as u64));
        assert!(machine.thread.compiled_frames().map(|frame| frame.code()).eq([outer]));
        Outcome::value(exit.frames().len() as u64)
    });
    assert!((1000..1 << 24).contains(&!machine.run(outer, &[0])));
}
