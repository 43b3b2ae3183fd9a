//! Every instruction on general registers, with every register in every position.

use super::super::{Alu, BitCount, Unary};
use super::*;

const TYPES: [(Type, u32); 9] = [
    (Type::Bool, 1),
    (Type::I8, 1),
    (Type::I16, 2),
    (Type::I32, 4),
    (Type::F32, 4),
    (Type::I64, 8),
    (Type::F64, 8),
    (Type::Traced, 8),
    (Type::Counted, 8),
];
const ALU: [(Alu, &str); 6] = [
    (Alu::Add, "add"),
    (Alu::Or, "or"),
    (Alu::And, "and"),
    (Alu::Sub, "sub"),
    (Alu::Xor, "xor"),
    (Alu::Compare, "cmp"),
];
const SHIFTS: [(Shift, &str); 5] = [
    (Shift::Left, "shl"),
    (Shift::Right, "shr"),
    (Shift::RightSigned, "sar"),
    (Shift::RotateLeft, "rol"),
    (Shift::RotateRight, "ror"),
];

fn places() -> impl Iterator<Item = Place> + Clone {
    either(general(), memory())
}

/// The operands of this width that an immediate may follow, with each that fits.
fn with_immediates(bytes: u32) -> impl Iterator<Item = (Place, i32)> {
    let fits = move |&number: &i32| bytes >= 4 || matches!(number >> (bytes * 8 - 1), 0 | -1);
    let registers = general().filter(move |_| bytes >= 4);
    pairs(either(registers, addresses()), NUMBERS.into_iter().filter(fits))
}

#[test]
fn operations_on_a_register_and_a_place() {
    let counts = [
        (BitCount::Ones, "popcnt"),
        (BitCount::TrailingZeros, "tzcnt"),
        (BitCount::LeadingZeros, "lzcnt"),
        (BitCount::LowestOne, "bsf"),
        (BitCount::HighestOne, "bsr"),
    ];
    let mut bench = Bench::new();
    for (size, bytes) in SIZES {
        let mut expect = |mnemonic: &str, write: &dyn Fn(&mut Assembler, Register, Place)| {
            bench.expect_all(mnemonic, (general(), bytes), (places(), bytes), write);
        };
        expect("mov", &|assembler, to, from| assembler.mov(size, to, from));
        expect("imul", &|assembler, left, right| assembler.multiply(size, left, right));
        for (operation, mnemonic) in ALU {
            expect(mnemonic, &|assembler, left, right| assembler.alu(operation, size, left, right));
        }
        for (operation, mnemonic) in counts {
            expect(mnemonic, &|assembler, to, word| assembler.count(operation, size, to, word));
        }
        for (flag, suffix) in flags() {
            expect(&format!("cmov{suffix}"), &|assembler, to, from| {
                assembler.move_if(flag, size, to, from)
            });
        }
    }
}

#[test]
fn extensions() {
    let mut bench = Bench::new();
    for (ty, from_bytes) in TYPES {
        let mnemonic = if from_bytes < 4 { "movzx" } else { "mov" };
        let (to, from) = ((general(), from_bytes.max(4)), (places(), from_bytes));
        bench.expect_all(mnemonic, to, from.clone(), |assembler, to, from| {
            assembler.zero_extend(to, ty, from)
        });
        for (size, bytes) in SIZES.into_iter().filter(|wider| wider.1 > from_bytes) {
            let mnemonic = if from_bytes < 4 { "movsx" } else { "movsxd" };
            bench.expect_all(mnemonic, (general(), bytes), from.clone(), |assembler, to, from| {
                assembler.sign_extend(size, to, ty, from);
            });
        }
    }
}

#[test]
fn registers_written_to_memory() {
    let mut bench = Bench::new();
    for ((ty, bytes), (from, to)) in pairs(TYPES, pairs(general(), memory()).collect::<Vec<_>>()) {
        let operands = format!("{},{}", name(to, bytes), name(from, bytes));
        bench.expect(format!("mov {operands}"), |assembler| assembler.store(ty, to, from));
        for (operation, mnemonic) in ALU {
            let meant = format!("{mnemonic} {operands}");
            bench.expect(meant, |assembler| assembler.alu_to_memory(operation, ty, to, from));
        }
    }
}

#[test]
fn immediates_written_to_places() {
    let mut bench = Bench::new();
    for (ty, bytes) in TYPES {
        for (place, number) in with_immediates(bytes) {
            let operands = format!("{},{number}", name(place, bytes));
            let full_len = bench.expect(format!("mov {operands}"), |assembler| {
                assembler.store_immediate(ty, place, number)
            });
            let saved = if i8::try_from(number).is_ok() { bytes.min(4) as usize - 1 } else { 0 };
            for (operation, mnemonic) in ALU {
                let meant = format!("{mnemonic} {operands}");
                let len = bench.expect(&meant, |assembler| {
                    assembler.alu_immediate(operation, ty, place, number)
                });
                assert_eq!(len, full_len - saved, "{meant}");
            }
        }
    }
}

#[test]
fn narrow_immediates_may_be_given_unsigned() {
    let mut bench = Bench::new();
    let place = Place::at(RAX, 0);
    for (ty, number, seen) in
        [(Type::I8, 0x80, -128), (Type::I8, 0xff, -1), (Type::I16, 0xffff, -1)]
    {
        let operands = format!("{},{seen}", name(place, ty.bytes()));
        bench.expect(format!("mov {operands}"), |assembler| {
            assembler.store_immediate(ty, place, number)
        });
        let compare =
            |assembler: &mut Assembler| assembler.alu_immediate(Alu::Compare, ty, place, number);
        bench.expect(format!("cmp {operands}"), compare);
    }
}

#[test]
fn constants_take_the_fewest_bytes() {
    // The bits, and the width and length of the instruction for one of the first eight registers.
    let cases: [(i64, u32, usize); 9] = [
        (0, 4, 5),
        (0x7fff_ffff, 4, 5),
        (0x8000_0000, 4, 5),
        (0xffff_ffff, 4, 5),
        (0x1_0000_0000, 8, 10),
        (-1, 8, 7),
        (-0x8000_0000, 8, 7),
        (-0x8000_0001, 8, 10),
        (i64::MIN, 8, 10),
    ];
    let mut bench = Bench::new();
    for (to, (bits, bytes, len)) in pairs(general(), cases) {
        let shown = if bytes == 4 { i64::from(bits as i32) } else { bits };
        let meant = format!("mov {},{shown}", name(to, bytes));
        let found = bench.expect(&meant, |assembler| assembler.mov_immediate(to, bits as u64));
        assert_eq!(found, len + usize::from(bytes == 4 && to.0 >= 8), "{meant}");
    }
}

#[test]
fn addresses_tests_and_exchanges() {
    let mut bench = Bench::new();
    for (size, bytes) in SIZES {
        for (to, place) in pairs(general(), memory()) {
            let meant = format!("lea {},{}", name(to, bytes), address_name(place));
            bench.expect(meant, |assembler| assembler.lea(size, to, place));
        }
        for (left, right) in pairs(general(), places()) {
            let meant = format!("test {},{}", name(right, bytes), name(left, bytes));
            bench.expect(meant, |assembler| assembler.test(size, left, right));
        }
        for (left, mask) in with_immediates(bytes) {
            let meant = match mask {
                0..=255 => format!("test {},{}", name(left, 1), mask as i8),
                _ => format!("test {},{mask}", name(left, bytes)),
            };
            bench.expect(meant, |assembler| assembler.test_immediate(size, left, mask));
        }
    }
    for (a, b) in pairs(general(), general()) {
        bench.expect(format!("xchg {},{}", name(b, 8), name(a, 8)), |assembler| {
            assembler.exchange(a, b)
        });
    }
}

#[test]
fn products_and_quotients() {
    let operations = [
        (Unary::Not, "not"),
        (Unary::Negate, "neg"),
        (Unary::Multiply, "mul"),
        (Unary::MultiplySigned, "imul"),
        (Unary::Divide, "div"),
        (Unary::DivideSigned, "idiv"),
    ];
    let mut bench = Bench::new();
    for (size, bytes) in SIZES {
        for ((operation, mnemonic), place) in pairs(operations, places()) {
            let meant = format!("{mnemonic} {}", name(place, bytes));
            bench.expect(meant, |assembler| assembler.unary(operation, size, place));
        }
        for ((left, right), to) in pairs(with_immediates(bytes), general()) {
            // Intel syntax names a register once if it is both the source and the destination.
            let mut operands = Vec::from([name(to, bytes), name(left, bytes)]);
            operands.dedup();
            let meant = format!("imul {},{right}", operands.join(","));
            bench.expect(meant, |assembler| assembler.multiply_immediate(size, to, left, right));
        }
    }
    bench.expect("cdq", |assembler| assembler.spread_sign(Size::Dword));
    bench.expect("cqo", |assembler| assembler.spread_sign(Size::Qword));
}

#[test]
fn shifts_and_bit_tests() {
    let mut bench = Bench::new();
    for ((size, bytes), word) in pairs(SIZES, general()) {
        let (operand, counts) = (name(word, bytes), 0..bytes as u8 * 8);
        for (operation, mnemonic) in SHIFTS {
            let start = format!("{mnemonic} {operand}");
            bench.expect(format!("{start},cl"), |assembler| {
                assembler.shift_by_cl(operation, size, word)
            });
            for count in counts.clone() {
                let shift = |assembler: &mut Assembler| {
                    assembler.shift_immediate(operation, size, word, count)
                };
                bench.expect(format!("{start},{count}"), shift);
            }
        }
        for bit in counts {
            bench.expect(format!("bt {operand},{bit}"), |assembler| {
                assembler.bit_test_immediate(size, word, bit)
            });
        }
        for bit in general() {
            let meant = format!("bt {operand},{}", name(bit, bytes));
            bench.expect(meant, |assembler| assembler.bit_test(size, word, bit));
        }
    }
}

#[test]
fn shifts_with_three_operands() {
    let mut bench = Bench::new();
    for ((size, bytes), &(operation, mnemonic)) in pairs(SIZES, &SHIFTS[..3]) {
        for ((to, count), word) in pairs(pairs(general(), general()), places()) {
            let operands =
                [to.into(), word, count.into()].map(|place| name(place, bytes)).join(",");
            let meant = format!("{mnemonic}x {operands}");
            bench.expect(meant, |assembler| assembler.shift_by(operation, size, to, word, count));
        }
    }
}

#[test]
fn flags_the_stack_and_control() {
    let mut bench = Bench::new();
    for register in general() {
        for (flag, suffix) in flags() {
            let meant = format!("set{suffix} {}", name(register, 1));
            bench.expect(meant, |assembler| assembler.set_if(flag, register));
        }
        let operand = name(register, 8);
        bench.expect(format!("push {operand}"), |assembler| assembler.push(register));
        bench.expect(format!("pop {operand}"), |assembler| assembler.pop(register));
        bench.expect(format!("jmp {operand}"), |assembler| assembler.jump_to(register.into()));
    }
    for address in memory() {
        bench.expect(format!("jmp {}", name(address, 8)), |assembler| assembler.jump_to(address));
    }
    for (before, target) in pairs([0, 126, 127, 300], [0, 129, 130]) {
        let code = bench.assemble(|assembler| {
            assembler.no_op(before);
            assembler.jump_directly(target);
        });
        assert_eq!(code[code.len() - 1].near_branch_target(), target.into());
    }
    for number in NUMBERS {
        let len =
            bench.expect(format!("push {number}"), |assembler| assembler.push_immediate(number));
        assert_eq!(len, if i8::try_from(number).is_ok() { 2 } else { 5 });
    }
    for target in places() {
        bench.expect(format!("call {}", name(target, 8)), |assembler| assembler.call(target));
    }
    bench.expect("leave", Assembler::leave);
    bench.expect("ret", Assembler::ret);
    bench.expect("ud2", Assembler::crash);
}

#[test]
fn operations_that_leave_their_operands_alone() {
    let mut bench = Bench::new();
    for ((to, word), (size, bytes)) in
        pairs(pairs(general(), either(general(), addresses())), SIZES)
    {
        let other = Register(15 - to.0);
        let [to_name, word_name, other_name] =
            [to.into(), word, other.into()].map(|place| name(place, bytes));
        bench.expect(format!("rorx {to_name},{word_name},19"), |assembler| {
            assembler.rotate_right_into(size, to, word, 19)
        });
        bench.expect(format!("mulx {to_name},{to_name},{word_name}"), |assembler| {
            assembler.multiply_high(size, to, word)
        });
        bench.expect(format!("andn {to_name},{other_name},{word_name}"), |assembler| {
            assembler.and_not(size, to, other, word)
        });
    }
}

#[test]
fn byte_swaps_and_prefetches() {
    let mut bench = Bench::new();
    for ((size, bytes), word) in pairs(SIZES, general()) {
        bench.expect(format!("bswap {}", name(word, bytes)), |assembler| {
            assembler.byte_swap(size, word)
        });
    }
    for address in addresses() {
        bench.expect(format!("prefetcht0 {}", name(address, 1)), |assembler| {
            assembler.prefetch(address)
        });
    }
}
