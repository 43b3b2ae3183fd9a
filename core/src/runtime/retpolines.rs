//! The stubs' indirect calls and returns, with and without thunks.
//!
//! A stub that has a choice is generic over [`BARE`] and [`HARDENED`], and passes that to its assembly as `hardened`. The
//! stubs that drop frames are always hardened. Having skipped frames, their return is mispredicted anyway.

pub(super) const BARE: u8 = 0;
pub(super) const HARDENED: u8 = 1;

/// Calls the address in a word of memory, and may overwrite `rax` first. `$from_rsp` is 1 if an unwinder reckons the frame's
/// address from `rsp`, and 0 if from `rbp`.
macro_rules! call_through {
    ($place:literal, $from_rsp:literal) => {
        concat!(
            ".if {hardened}\n",
            concat!("mov rax, ", $place, "\n"),
            "jmp 24f\n",
            concat!(".if ", $from_rsp, "\n.cfi_adjust_cfa_offset 8\n.endif\n"),
            "22: call 23f\n",
            "int3\n",
            concat!(".if ", $from_rsp, "\n.cfi_adjust_cfa_offset 8\n.endif\n"),
            "23: mov [rsp], rax\n",
            "ret\n",
            "int3\n",
            concat!(".if ", $from_rsp, "\n.cfi_adjust_cfa_offset -16\n.endif\n"),
            "24: call 22b\n",
            ".else\n",
            concat!("call qword ptr ", $place, "\n"),
            ".endif",
        )
    };
}

/// Returns. An unwinder must be reckoning the frame's address from `rsp`.
macro_rules! return_to_caller {
    () => {
        ".if {hardened}
        call 25f
        int3
        .cfi_adjust_cfa_offset 8
        25: lea rsp, [rsp + 8]
        .cfi_adjust_cfa_offset -8
        ret
        int3
        .else
        ret
        .endif"
    };
}

pub(super) use {call_through, return_to_caller};

#[cfg(all(test, feature = "disassembler"))]
mod tests {
    use alloc::collections::BTreeSet;
    use alloc::vec;

    use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

    use super::super::pointer_stubs::{call_entry, copy_stack_arguments};
    use super::super::stubs::{call_compiled, drop_frames, empty_entry, exit_routine};
    use super::{BARE, HARDENED};

    fn instruction_at(address: u64) -> Instruction {
        const LONGEST: usize = 15;
        // SAFETY: the address is in the test's own code, which is readable and goes on for longer than that.
        let bytes = unsafe { core::slice::from_raw_parts(address as *const u8, LONGEST) };
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
    }

    /// Follows every path from a stub, short of calls of Rust. Counts the indirect branches, and the returns that are
    /// not predicted to go to a trap.
    fn bare_branches(stub: *const ()) -> usize {
        let (mut pending, mut seen, mut bare) = (vec![(stub as u64, false)], BTreeSet::new(), 0);
        while let Some((address, is_captured)) = pending.pop() {
            if !seen.insert((address, is_captured)) {
                continue;
            }
            let instruction = instruction_at(address);
            let (next, target) = (instruction.next_ip(), instruction.near_branch64());
            let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
            let is = |address, mnemonic| instruction_at(address).mnemonic() == mnemonic;
            match instruction.mnemonic() {
                Mnemonic::Ret => bare += usize::from(!is_captured || !is(next, Mnemonic::Int3)),
                Mnemonic::Jmp if is_direct => pending.push((target, is_captured)),
                Mnemonic::Jmp => bare += 1,
                Mnemonic::Call if is_direct && is(next, Mnemonic::Int3) => {
                    pending.push((target, true))
                }
                Mnemonic::Call => {
                    bare += usize::from(!is_direct);
                    pending.push((next, false));
                    pending.extend(
                        (is_direct && is(target, Mnemonic::Call)).then_some((target, false)),
                    );
                }
                _ => {
                    pending.push((next, is_captured));
                    pending.extend(is_direct.then_some((target, is_captured)));
                }
            }
        }
        bare
    }

    fn stubs<const KIND: u8>() -> [*const (); 5] {
        [
            call_compiled::<KIND> as _,
            exit_routine::<0, KIND> as _,
            exit_routine::<1, KIND> as _,
            call_entry::<KIND> as _,
            copy_stack_arguments::<KIND> as _,
        ]
    }

    #[test]
    fn hardened_stubs_have_no_bare_indirect_branch_or_return() {
        assert_eq!(stubs::<HARDENED>().map(bare_branches), [0; 5]);
        assert_eq!([drop_frames as _, empty_entry as _].map(bare_branches), [0; 2]);
        assert_eq!(stubs::<BARE>().map(bare_branches), [2, 2, 2, 7, 7]);
    }
}
