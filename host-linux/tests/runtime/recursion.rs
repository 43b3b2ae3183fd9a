//! Functions that use up the stack.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{AliasClass, Builder, Check, Opcode, Reason, Site, Target, Value};
use ripcord_core::runtime::{CodeId, EnterError, Outcome};

use crate::machine::Machine;

pub(crate) const OVERFLOW: Reason = Reason::Custom(1);
/// A depth that no stack has room for.
pub(crate) const ENDLESS: u64 = u64::MAX;

pub(crate) fn overflow_site(check: Check) -> Site {
    Site::stateless(OVERFLOW).checked(check)
}

pub(crate) fn implicit_check(b: &mut Builder<'_>, _: Value) {
    b.check_stack(overflow_site(Check::Implicit));
}

/// A machine whose implicit stack checks cost no instruction.
pub(crate) fn trusting_the_guard_page() -> Machine {
    let mut machine = Machine::new();
    machine.compiler.options.guard_page_checks = true;
    machine
}

/// A function that calls itself as often as its argument says, and then returns what `bottom` gives.
pub(crate) fn recursive(
    machine: &mut Machine,
    top: impl FnOnce(&mut Builder<'_>, Value),
    bottom: impl FnOnce(&mut Builder<'_>, Value) -> Value,
) -> CodeId {
    let entry = machine.runtime.create_entry(None).unwrap();
    let itself = machine.declare(&[I64], &[I64], Target::Entry(entry));
    let code = machine.unary(|b, depth| {
        top(b, depth);
        let (last, deeper) = (b.block(), b.block());
        b.switch(depth, &[last], deeper, &[]);
        b.switch_to(last);
        let result = bottom(b, depth);
        b.ret(&[result]);
        b.switch_to(deeper);
        let less = b.binary_immediate(Opcode::Sub, depth, 1);
        let result = b.call(itself, &[less]);
        b.binary_immediate(Opcode::Add, result, 1)
    });
    machine.runtime.set_entry(entry, code).unwrap();
    code
}

/// Makes the frame larger by `bytes`.
pub(crate) fn take_stack(b: &mut Builder<'_>, bytes: u32, value: Value) {
    let slot = b.stack_slot(bytes);
    let address = b.slot_address(slot);
    b.store(AliasClass::ANY, address, 0, value);
}

/// Overflows the calling thread's stack more than once, by each kind of check. Only the guard page takes a fault.
pub(crate) fn survive_overflows(machine: &mut Machine) {
    machine.on_exit(|machine, exit| {
        machine.log.push(format!("{:?} {} {}", exit.reason, exit.faulted, exit.dropped));
        Outcome::Abandon
    });
    for (check, drops) in [(Check::Explicit, false), (Check::Implicit, true)] {
        let faults = drops && machine.compiler.options.guard_page_checks;
        let code = recursive(machine, |b, _| _ = b.check_stack(overflow_site(check)), |_, x| x);
        for _ in 0..3 {
            assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::Abandoned));
            assert_eq!(machine.log.pop().unwrap(), format!("{OVERFLOW:?} {faults} {drops}"));
            assert_eq!(machine.run(code, &[100]), 100);
        }
        let count = machine.runtime.exit_counts(code).unwrap()[0];
        assert_eq!((count.taken, count.faults), (3, 3 * u32::from(faults)));
    }
}
