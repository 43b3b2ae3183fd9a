//! Boxing raw values at an exit.

use ripcord_core::ir::{BoxRule, Boxing, Effects, Point, Slot, Type, TypeSet};
use ripcord_core::runtime::{CodeId, EnterError, Outcome};

use crate::machine::{Machine, data};

pub(crate) fn rule(machine: &mut Machine, boxed: Type) -> BoxRule {
    let (name, types, effects) = ("integer".into(), TypeSet(1), Effects::ALLOCATES);
    machine
        .schema
        .box_rule(Boxing {
            name,
            raw: Type::I64,
            boxed,
            types,
            if_false: Default::default(),
            effects,
        })
        .unwrap()
}

/// Exits with each of three values boxed in two frames, and the first also raw.
fn three_boxes(machine: &mut Machine) -> CodeId {
    let rule = rule(machine, Type::Counted);
    machine.define(&[Type::I64; 3], &[], |b, p| {
        let [x, y, z] = [p[0], p[1], p[2]].map(|value| Slot::Boxed(value, rule));
        let outer = b.state(Point::new(0, 1), &[x, y, x, p[0].into(), z]);
        let inner = b.state(Point { parent: Some(outer), ..Point::new(1, 2) }, &[z, y]);
        b.exit(inner);
    })
}

#[test]
fn a_value_is_boxed_once_and_each_slot_owns_it() {
    let mut machine = Machine::new();
    let code = three_boxes(&mut machine);
    machine.on_box(|machine, raw| {
        machine.log.push(format!("box {raw}"));
        Some(machine.log.len() as u64)
    });
    machine.on_exit(|machine, exit| {
        let owners: Vec<_> = data(exit).iter().map(|datum| datum.ownership).collect();
        machine.log.push(format!("{owners:?}"));
        Outcome::value(0)
    });
    machine.run(code, &[7, 7, 9]);
    let frames = "0@1[0x1 0x2 0x1 7 0x3] 1@2[0x3 0x2]";
    let owners = "[Owned, Owned, Owned, Uncounted, Owned, Owned, Owned]";
    assert_eq!(
        machine.log,
        ["box 7", "box 7", "box 9", "retain 1", "retain 3", "retain 2", frames, owners]
    );
}

#[test]
fn a_failure_releases_each_earlier_box_once() {
    let mut machine = Machine::new();
    let code = three_boxes(&mut machine);
    machine.on_box(|_, raw| Some(raw.bits).filter(|&bits| bits != 0));
    for (arguments, released) in [([0, 2, 3], 0), ([1, 0, 3], 1), ([1, 2, 0], 2)] {
        assert_eq!(machine.enter(code, &arguments), Err(EnterError::Abandoned));
        let expected =
            [&["release 1", "release 2"][..released], &["failed with 0 frames"]].concat();
        assert_eq!(std::mem::take(&mut machine.log), expected);
    }
    assert!(machine.enter(code, &[1, 2, 3]).is_ok());
}

#[test]
fn a_failure_releases_the_exception_that_was_being_raised() {
    let mut machine = Machine::new();
    let rule = rule(&mut machine, Type::Counted);
    for is_adopted in [false, true] {
        let code = machine.define(&[Type::Counted, Type::I64], &[], |b, p| {
            if is_adopted {
                b.adopt(p[0]);
            }
            let here = b.state(Point::new(0, 1), &[Slot::Boxed(p[1], rule)]);
            b.raise(p[0], here);
        });
        assert_eq!(machine.enter(code, &[5, 7]), Err(EnterError::Abandoned));
        let releases = vec!["release 5"; 1 + usize::from(is_adopted)];
        let expected = [&["retain 5"], &releases[..], &["failed with 0 frames"]].concat();
        assert_eq!(std::mem::take(&mut machine.log), expected);
    }
}

#[test]
fn references_and_earlier_boxes_survive_a_collection_at_each_box() {
    let mut machine = Machine::new();
    let rule = rule(&mut machine, Type::Traced);
    let code = machine.exiting(&[Type::Traced, Type::I64, Type::I64], |_, p| {
        let [x, y] = [p[1], p[2]].map(|value| Slot::Boxed(value, rule));
        vec![x, p[0].into(), y, x, p[0].into()]
    });
    machine.on_box(|machine, raw| {
        machine.collect();
        Some(machine.heap.allocate(raw.bits))
    });
    machine.on_exit(|machine, exit| {
        assert_eq!(machine.collect(), 3);
        let payloads = data(exit).into_iter().map(|datum| machine.heap.payload(datum.bits));
        Outcome::value(payloads.fold(0, |digits, digit| digits * 10 + digit))
    });
    let object = machine.heap.allocate(5);
    assert_eq!(machine.run(code, &[object, 1, 2]), 15215);
}
