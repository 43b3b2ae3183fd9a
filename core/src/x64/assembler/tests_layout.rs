//! What is decided last: the lengths of jumps and padding, and the places of constants and tables.

use iced_x86::Mnemonic;

use super::super::Label;
use super::*;
use crate::table::mix;

const SHORT: usize = 2;

/// The plain jump and every conditional one, each with its mnemonic and its long form's length.
fn jumps() -> impl Iterator<Item = (Option<Flag>, String, usize)> {
    let conditional = flags().map(|(flag, suffix)| (Some(flag), format!("j{suffix}"), 6));
    conditional.chain([(None, "jmp".into(), 5)])
}

fn jump(assembler: &mut Assembler, flag: Option<Flag>, target: Label) {
    match flag {
        Some(flag) => assembler.jump_if(flag, target),
        None => assembler.jump(target),
    }
}

fn is_padding(instructions: &[Instruction]) -> bool {
    instructions.iter().all(|instruction| instruction.mnemonic() == Mnemonic::Nop)
}

#[test]
fn jumps_are_short_exactly_when_they_reach() {
    let mut bench = Bench::new();
    for (flag, mnemonic, long) in jumps() {
        for distance in (0..4).chain(120..136).chain([300, 70_000]) {
            let forward = bench.assemble(|assembler| {
                let target = assembler.label();
                jump(assembler, flag, target);
                assembler.no_op(distance);
                assembler.bind(target);
            })[0];
            let len = if distance <= 127 { SHORT } else { long };
            assert_eq!(bench.text(&forward), format!("{mnemonic} {}", len + distance));
            assert_eq!(forward.len(), len, "{mnemonic} over {distance}");

            let code = bench.assemble(|assembler| {
                let target = assembler.label();
                assembler.ret();
                assembler.bind(target);
                assembler.no_op(distance);
                jump(assembler, flag, target);
            });
            let backward = code.last().unwrap();
            let len = if distance + SHORT <= 128 { SHORT } else { long };
            assert_eq!(bench.text(backward), format!("{mnemonic} 1"));
            assert_eq!(backward.len(), len, "{mnemonic} back over {distance}");
        }
    }
}

#[test]
fn a_jump_shrinks_because_one_within_it_did() {
    let code = Bench::new().assemble(|assembler| {
        let target = assembler.label();
        assembler.jump(target);
        assembler.jump_if(Flag::EQUAL, target);
        assembler.no_op(127 - SHORT);
        assembler.bind(target);
    });
    for jump in &code[..2] {
        assert_eq!((jump.len(), jump.near_branch_target()), (SHORT, 129));
    }
}

/// Each label is followed by a push of its number, which shows where a jump has really landed.
#[test]
fn tangles_of_jumps_and_padding_keep_their_targets() {
    const LABELS: usize = 12;
    let mut bench = Bench::new();
    for seed in 0..2000 {
        let mut state = seed;
        let mut below = |limit: usize| {
            state = mix(state, seed + 1);
            (state >> 32) as usize % limit
        };
        let (mut labels, mut targets) = (Vec::new(), Vec::new());
        let code = bench.assemble(|assembler| {
            labels.extend((0..LABELS).map(|_| assembler.label()));
            for (number, &label) in labels.iter().enumerate() {
                let start = assembler.start_loop();
                assembler.bind(label);
                assembler.push_immediate(number as i32);
                for _ in 0..below(4) {
                    assembler.no_op(below(24));
                    let target = below(LABELS);
                    targets.push(target);
                    jump(assembler, [None, Some(Flag::BELOW)][below(2)], labels[target]);
                }
                if below(2) == 0 {
                    assembler.end_loop(start);
                }
            }
        });
        let all = |mnemonics: &'static [Mnemonic]| {
            code.iter().filter(|instruction| mnemonics.contains(&instruction.mnemonic()))
        };
        let starts: Vec<_> = all(&[Mnemonic::Push]).map(Instruction::ip).collect();
        let landings = all(&[Mnemonic::Jmp, Mnemonic::Jb]).map(Instruction::near_branch_target);
        assert!(landings.eq(targets.iter().map(|&target| starts[target])), "seed {seed}");
        let offsets = labels.iter().map(|&label| u64::from(bench.assembler.offset_of(label)));
        assert!(offsets.eq(starts), "seed {seed}");
    }
}

#[test]
fn no_ops_of_every_length_are_as_few_as_can_be() {
    const LONGEST: usize = 9;
    let mut bench = Bench::new();
    for len in 0..=64 {
        let code = bench.assemble(|assembler| assembler.no_op(len));
        assert!(is_padding(&code), "{len}");
        assert_eq!(code.iter().map(Instruction::len).sum::<usize>(), len);
        assert_eq!(code.len(), len.div_ceil(LONGEST));
    }
}

#[test]
fn a_short_loop_lies_in_one_line_and_a_longer_one_starts_near_the_middle() {
    let mut bench = Bench::new();
    for (instructions, before) in pairs([1, 12, 13, 30, 37], 0..=64) {
        let code = bench.assemble(|assembler| {
            let (next, head) = (assembler.label(), assembler.label());
            assembler.jump(next);
            assembler.bind(next);
            assembler.no_op(before);
            let start = assembler.start_loop();
            assembler.bind(head);
            (0..instructions).for_each(|_| assembler.mov(Size::Qword, RAX, RBP.into()));
            assembler.jump(head);
            assembler.end_loop(start);
        });
        let [_, padding @ .., head] = &code[..code.len() - instructions] else {
            panic!("too few instructions")
        };
        let last = code[code.len() - 1];
        assert!(is_padding(padding) && last.near_branch_target() == head.ip());
        let (unpadded, bytes) = ((SHORT + before) as u64, last.next_ip() - head.ip());
        let lies_well = |start: &u64| match instructions {
            ..=12 => start / 64 == (start + bytes - 1) / 64,
            13..=36 => (24..=36).contains(&(start % 64)),
            _ => true,
        };
        assert_eq!(Some(head.ip()), (unpadded..).find(lies_well), "{instructions} after {before}");
    }
}

#[test]
fn a_jump_trades_targets_with_an_exit_only_if_nothing_lies_between() {
    let mut bench = Bench::new();
    for between in ["nothing", "a label", "an instruction"] {
        let code = bench.assemble(|assembler| {
            let [head, exit, other] = [(); 3].map(|()| assembler.label());
            assembler.bind(head);
            assembler.jump_if(Flag::BELOW, exit);
            match between {
                "a label" => assembler.bind(other),
                "an instruction" => assembler.no_op(1),
                _ => {}
            }
            assembler.jump_past_exit(head);
            assembler.bind(exit);
        });
        let last = code[code.len() - 1];
        let found = (code[0].mnemonic(), code[0].near_branch_target(), last.near_branch_target());
        let expected = if between == "nothing" {
            (Mnemonic::Jae, 0, last.next_ip())
        } else {
            (Mnemonic::Jb, last.next_ip(), 0)
        };
        assert_eq!(found, expected, "{between}");
    }
}

#[test]
fn a_jump_table_holds_the_offsets_of_its_targets() {
    let mut bench = Bench::new();
    let cases = [2, 0, 1, 2];
    let code = bench.assemble(|assembler| {
        let labels = [assembler.label(), assembler.label(), assembler.label()];
        let table = assembler.jump_table(cases.iter().map(|&case| labels[case]));
        assembler.lea(Size::Qword, RAX, table);
        for label in labels {
            assembler.jump(label);
            assembler.no_op(3);
            assembler.bind(label);
            assembler.ret();
        }
    });
    let returns: Vec<_> =
        code.iter().filter(|instruction| instruction.mnemonic() == Mnemonic::Ret).collect();
    let table = code[0].ip_rel_memory_address();
    assert_eq!(table % 8, 0);
    assert_eq!(
        bench.relocations[..],
        [Relocation { offset: table as u32, kind: RelocationKind::JumpTable(4) }]
    );
    let (entries, _) = bench.pointee(&code[0]).as_chunks();
    let targets = entries.iter().map(|&entry| u64::from_le_bytes(entry));
    assert!(targets.eq(cases.map(|case| returns[case].ip())));
}

#[test]
fn constants_are_shared_and_aligned_wherever_the_code_ends() {
    let mut bench = Bench::new();
    for padding in 0..32 {
        let code = bench.assemble(|assembler| {
            let (word, vector) = (assembler.constant(5), assembler.vector_constant(5));
            assert_eq!((assembler.constant(5), assembler.vector_constant(5)), (word, vector));
            assembler.lea(Size::Qword, RAX, word);
            assembler.lea(Size::Qword, RAX, vector);
            assembler.no_op(padding);
        });
        for (instruction, bytes) in code.iter().zip([8, 16]) {
            assert_eq!(instruction.ip_rel_memory_address() % bytes as u64, 0);
            assert_eq!(bench.pointee(instruction)[..bytes], 5u128.to_le_bytes()[..bytes]);
        }
    }
}

#[test]
fn references_out_of_the_code_follow_the_jumps_before_them() {
    let mut bench = Bench::new();
    let code = bench.assemble(|assembler| {
        let (next, routine) = (assembler.label(), assembler.exit_routine());
        assembler.jump(next);
        assembler.bind(next);
        assembler.call(CELL);
        assembler.store_immediate(Type::I32, POOLED, 1);
        assembler.call(routine);
    });
    assert_eq!(bench.text(&code[1]), "call qword ptr [cell]");
    assert_eq!(bench.text(&code[2]), "mov dword ptr [pool],1");
    let offset = code[3].ip_rel_memory_address() as u32;
    assert_eq!(bench.relocations[0], Relocation { offset, kind: RelocationKind::ExitRoutine });
    let call = Relocation { offset: code[3].ip32(), kind: RelocationKind::Call(offset) };
    assert_eq!(bench.relocations[2..], [call]);
    assert_eq!(bench.pointee(&code[3]), [0; 8]);
}
