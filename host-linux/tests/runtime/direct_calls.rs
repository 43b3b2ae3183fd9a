//! Calls of native functions become direct as they are installed, where that reaches.

use ripcord_core::ir::Target;
use ripcord_core::ir::Type::I64;
use ripcord_core::runtime::CodeId;

use crate::machine::Machine;

/// Where the direct calls in installed code lead.
fn direct_targets(machine: &Machine, code: CodeId) -> Vec<u64> {
    let (start, len) =
        (machine.runtime.address(code).unwrap(), machine.runtime.code(code).unwrap().bytes().len());
    // SAFETY: the code is installed there, and readable.
    let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, len) };
    let target = |(end, call): (u64, &[u8; 6])| match *call {
        [0x67, 0xe8, distance @ ..] => {
            Some(end.wrapping_add_signed(i32::from_le_bytes(distance).into()))
        }
        _ => None,
    };
    (start + 6..).zip(bytes.array_windows()).filter_map(target).collect()
}

#[test]
fn a_call_is_direct_if_its_target_is_in_reach() {
    for retpolines in [false, true] {
        let mut machine = Machine::new();
        machine.compiler.options.retpolines = retpolines;
        // Compiled code can stand in for a native function that is sure to be near.
        let double = machine.unary(|b, x| b.add(x, x));
        let near = machine.runtime.address(double).unwrap();
        let native = machine.declare(&[I64], &[I64], Target::Native(near));
        let code = machine.unary(|b, x| {
            let twice = b.call(native, &[x]);
            b.call(native, &[twice])
        });
        assert_eq!(machine.run(code, &[5]), 20);
        assert_eq!(
            direct_targets(&machine, code).iter().filter(|&&target| target == near).count(),
            2
        );
    }
}

#[test]
fn a_call_is_direct_up_to_the_last_byte_in_reach() {
    let mut machine = Machine::new();
    let mut install = |target| {
        let callee = machine.declare(&[I64], &[I64], Target::Native(target));
        let code = machine.unary(|b, x| b.call(callee, &[x]));
        let found = (machine.runtime.address(code).unwrap(), direct_targets(&machine, code));
        machine.runtime.free(code).unwrap();
        found
    };
    // The code is never run. Each copy takes the place of the one before.
    let (start, _) = install(1);
    for edge in [start + (1 << 31), start - (1 << 31)] {
        let mut direct = 0;
        for target in edge - 64..edge + 64 {
            let (place, found) = install(target);
            assert!(
                place == start && (found.is_empty() || found == [target]),
                "{target:#x}: {found:x?}"
            );
            direct += found.len();
        }
        assert!(0 < direct && direct < 128);
    }
}
