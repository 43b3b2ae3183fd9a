//! Exit counts, and exits forced by stress.

use ripcord_core::ir::{Condition, Opcode, Reason, Site, Type, TypeSet};
use ripcord_core::runtime::Outcome;

use crate::machine::{EXITED, Machine, guard_zero, state};

#[test]
fn exits_are_counted_by_site_with_the_guilty_types() {
    let mut machine = Machine::new();
    let quiet = machine.zero_or_exit();
    let code = machine.define(&[Type::I64, Type::I32, Type::I64], &[], |b, parameters| {
        for (position, &x) in (10..).zip(parameters) {
            guard_zero(b, x, position);
        }
        b.ret(&[]);
    });
    machine.on_exit(|machine, exit| {
        *machine.log.last_mut().unwrap() = exit.count.to_string();
        Outcome::value(0)
    });
    for arguments in [[0, 1, 0], [3, 0, 0], [0, 2, 0], [0, 0, 0], [0, 2, 0]] {
        machine.run(code, &arguments);
    }
    assert_eq!(machine.log, ["1", "1", "2", "3"]);
    assert_eq!(machine.runtime.exit_counts(quiet), Ok(Vec::new()));
    let report: Vec<_> = machine.runtime.exit_report().iter().map(ToString::to_string).collect();
    let expected = [
        "code1 site1 guard in function 0 at 11: 3 taken, 0 forced, guilty i32 of types 0x6",
        "code1 site0 guard in function 0 at 10: 1 taken, 0 forced, guilty i64 of types 0x8",
    ];
    assert_eq!(report, expected);
}

#[test]
fn guards_that_share_a_site_share_its_count() {
    let mut machine = Machine::new();
    let code = machine.unary(|b, x| {
        let site = b.site(Site::stateless(Reason::Raise));
        for bad in [1, 2] {
            let is_good = b.compare_immediate(Condition::NotEqual, x, bad);
            b.guard(is_good, site);
        }
        x
    });
    assert_eq!([1, 2, 3].map(|x| machine.run(code, &[x])), [EXITED, EXITED, 3]);
    let counts = machine.runtime.exit_counts(code).unwrap();
    assert_eq!(
        counts.iter().map(|count| (count.taken, count.place)).collect::<Vec<_>>(),
        [(2, None)]
    );
}

#[test]
fn stress_forces_every_nth_guard_and_is_counted_apart() {
    let mut machine = Machine::new();
    machine.compiler.options.stress = true;
    let code = machine.zero_or_exit();
    machine.on_exit(|_, exit| Outcome::value(if exit.forced { 2 } else { 1 }));
    let mut run = |period, arguments: [u64; 7]| {
        machine.thread.set_stress_period(period);
        arguments.map(|x| machine.run(code, &[x]))
    };
    assert_eq!(run(3, [0; 7]), [0, 0, 2, 0, 0, 2, 0]);
    assert_eq!(run(1, [0; 7]), [2; 7]);
    assert_eq!(run(0, [0, 0, 5, 0, 0, 0, 0]), [0, 0, 1, 0, 0, 0, 0]);
    let count = machine.runtime.exit_report()[0];
    assert_eq!((count.taken, count.forced, count.guilty_types), (1, 9, TypeSet(1 << 5)));
}

#[test]
fn stress_never_forces_an_error() {
    let mut machine = Machine::new();
    machine.compiler.options.stress = true;
    machine.thread.set_stress_period(1);
    let code = machine.unary(|b, x| {
        let at_start = state(b, 0, &[x]);
        b.guard_not_zero(x, Site::at(at_start).because(Reason::UnboundLocal));
        x
    });
    assert_eq!(machine.run(code, &[5]), 5);
}

#[test]
fn the_copies_of_a_site_in_a_peeled_loop_count_as_one() {
    let mut machine = Machine::new();
    let code = machine.compile(&[Type::I64; 2], &[Type::I64], |b, p| {
        let (header, left) = (b.block(), b.variable(Type::I64));
        b.set(left, p[0]);
        b.jump(header, &[]);
        b.switch_to(header);
        let old = b.get(left);
        let here = state(b, 8, &[old]);
        b.guard_not_negative(p[1], Site::at(here));
        let goes_on = b.compare_immediate(Condition::NotEqual, old, 3);
        b.guard(goes_on, Site::at(here).blaming(old));
        let new = b.binary_immediate(Opcode::Sub, old, 1);
        b.set(left, new);
        b.jump(header, &[]);
    });
    let decoder = code.metadata().decoder();
    assert_eq!((decoder.exit_count(), decoder.site_limit()), (3, 2));
    let code = machine.install(code);
    machine.on_exit(|_, exit| Outcome::value(exit.count.into()));
    assert_eq!([3, 9].map(|start| machine.run(code, &[start, 0])), [1, 2]);
    let [line] = machine.runtime.exit_report().try_into().unwrap();
    assert!(
        line.to_string().ends_with(
            "site1 guard in function 0 at 8: 2 taken, 0 forced, guilty i64 of types 0x8"
        ),
        "{line}"
    );
}
