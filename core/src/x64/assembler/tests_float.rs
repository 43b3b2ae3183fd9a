//! Every float instruction, with every register in every position.

use super::super::{FloatLogic, FloatOperation, Overwritten, Rounding};
use super::*;

const VECTOR_BYTES: u32 = 16;
/// Each with its mnemonics' suffix and its width in bytes.
const PRECISIONS: [(Precision, &str, u32); 2] =
    [(Precision::Single, "ss", 4), (Precision::Double, "sd", 8)];

fn places() -> impl Iterator<Item = Place> + Clone {
    either(vectors(), memory())
}

#[test]
fn scalar_operations() {
    let mut bench = Bench::new();
    for (precision, suffix, bytes) in PRECISIONS {
        let other = if bytes == 4 { "sd" } else { "ss" };
        let operations = [
            (FloatOperation::Load, format!("mov{suffix}")),
            (FloatOperation::SquareRoot, format!("sqrt{suffix}")),
            (FloatOperation::Add, format!("add{suffix}")),
            (FloatOperation::Multiply, format!("mul{suffix}")),
            (FloatOperation::Resize, format!("cvt{suffix}2{other}")),
            (FloatOperation::Subtract, format!("sub{suffix}")),
            (FloatOperation::Minimum, format!("min{suffix}")),
            (FloatOperation::Divide, format!("div{suffix}")),
            (FloatOperation::Maximum, format!("max{suffix}")),
        ];
        let mut expect = |mnemonic: &str, write: &dyn Fn(&mut Assembler, Register, Place)| {
            bench.expect_all(mnemonic, (vectors(), VECTOR_BYTES), (places(), bytes), write);
        };
        for (operation, mnemonic) in operations {
            expect(&mnemonic, &|assembler, left, right| {
                assembler.float(operation, precision, left, right)
            });
        }
        expect(&format!("ucomi{suffix}"), &|assembler, a, b| {
            assembler.float_compare(precision, a, b)
        });
        for (from, to) in pairs(vectors(), memory()) {
            let meant = format!("mov{suffix} {},{}", name(to, bytes), name(from, bytes));
            bench.expect(meant, |assembler| assembler.float_store(precision, to, from));
        }
    }
}

#[test]
fn operations_on_whole_vectors() {
    let operations = [
        (FloatLogic::Copy, "movaps"),
        (FloatLogic::And, "andps"),
        (FloatLogic::Or, "orps"),
        (FloatLogic::Xor, "xorps"),
    ];
    let mut bench = Bench::new();
    for (operation, mnemonic) in operations {
        let (left, right) = ((vectors(), VECTOR_BYTES), (places(), VECTOR_BYTES));
        bench.expect_all(mnemonic, left, right, |assembler, a, b| {
            assembler.float_logic(operation, a, b)
        });
    }
}

#[test]
fn roundings_raise_no_inexact_exception() {
    let modes = [
        (Rounding::ToEven, 0b1000),
        (Rounding::Down, 0b1001),
        (Rounding::Up, 0b1010),
        (Rounding::ToZero, 0b1011),
    ];
    let mut bench = Bench::new();
    for ((precision, suffix, bytes), (rounding, mode)) in pairs(PRECISIONS, modes) {
        for (to, from) in pairs(vectors(), either(vectors(), addresses())) {
            let meant = format!("round{suffix} {},{},{mode}", name(to, bytes), name(from, bytes));
            bench.expect(meant, |assembler| assembler.round(rounding, precision, to, from));
        }
    }
}

#[test]
fn conversions_to_and_from_integers() {
    let mut bench = Bench::new();
    for ((precision, suffix, float_bytes), (size, bytes)) in pairs(PRECISIONS, SIZES) {
        let (to, from) = ((vectors(), VECTOR_BYTES), (either(general(), memory()), bytes));
        bench.expect_all(&format!("cvtsi2{suffix}"), to, from, |assembler, to, from| {
            assembler.integer_to_float(precision, to, size, from);
        });
        let (to, from) = ((general(), bytes), (places(), float_bytes));
        bench.expect_all(&format!("cvtt{suffix}2si"), to, from, |assembler, to, from| {
            assembler.float_to_integer(size, to, precision, from);
        });
    }
}

#[test]
fn bits_move_between_the_classes() {
    let mut bench = Bench::new();
    for ((size, bytes), mnemonic) in SIZES.into_iter().zip(["movd", "movq"]) {
        for (vector, word) in pairs(vectors(), general()) {
            let (a, b) = (name(vector, bytes), name(word, bytes));
            bench.expect(format!("{mnemonic} {a},{b}"), |assembler| {
                assembler.bits_to_float(size, vector, word)
            });
            bench.expect(format!("{mnemonic} {b},{a}"), |assembler| {
                assembler.float_to_bits(size, word, vector)
            });
        }
    }
}

#[test]
fn avx_names_a_third_register() {
    let mut bench = Bench::new();
    bench.assembler.has_avx = true;
    let operations = [
        (FloatOperation::Add, "vadd"),
        (FloatOperation::Subtract, "vsub"),
        (FloatOperation::Multiply, "vmul"),
        (FloatOperation::Divide, "vdiv"),
    ];
    for ((to, right), (precision, suffix, bytes)) in pairs(pairs(vectors(), places()), PRECISIONS) {
        let left = xmm(31 - to.0);
        let operands = format!("{},{},{}", name(to, bytes), name(left, bytes), name(right, bytes));
        for (operation, mnemonic) in operations {
            bench.expect(format!("{mnemonic}{suffix} {operands}"), |assembler| {
                assembler.float_into(operation, precision, to, left, right)
            });
        }
        for (overwritten, order) in [(Overwritten::Factor, 213), (Overwritten::Addend, 231)] {
            bench.expect(format!("vfmadd{order}{suffix} {operands}"), |assembler| {
                assembler.multiply_add(overwritten, precision, to, left, right)
            });
        }
    }
}

/// The tests above have checked the spelling of each in SSE.
#[test]
fn avx_encodes_the_same_operations() {
    let mut bench = Bench::new();
    let mut expect_same = |names_destination_twice: bool, write: &dyn Fn(&mut Assembler)| {
        bench.assembler.has_avx = false;
        let sse = bench.assemble(write)[0];
        let sse = bench.text(&sse);
        let (mnemonic, operands) = sse.split_once(' ').unwrap();
        let destination = operands.split_inclusive(',').next().filter(|_| names_destination_twice);
        bench.assembler.has_avx = true;
        bench.expect(format!("v{mnemonic} {}{operands}", destination.unwrap_or_default()), write);
    };
    for ((precision, ..), (size, _)) in pairs(PRECISIONS, SIZES) {
        for (vector, word) in vectors()
            .zip(general())
            .chain(vectors().zip(general().map(|word| Register(15 - word.0))))
        {
            expect_same(false, &|assembler| assembler.bits_to_float(size, vector, word));
            expect_same(false, &|assembler| assembler.float_to_bits(size, word, vector));
            for from in [word.into(), Place::at(word, 8), POOLED] {
                expect_same(true, &|assembler| {
                    assembler.integer_to_float(precision, vector, size, from)
                });
            }
            let memory = Place::indexed(word, R9, Scale::Two);
            expect_same(false, &|assembler| assembler.float_store(precision, memory, vector));
            expect_same(false, &|assembler| {
                assembler.float(FloatOperation::Load, precision, vector, memory)
            });
            for from in [xmm(word.0).into(), memory, POOLED] {
                use FloatOperation::{Maximum, Minimum, Resize, SquareRoot};
                for operation in [SquareRoot, Resize, Minimum, Maximum] {
                    expect_same(true, &|assembler| {
                        assembler.float(operation, precision, vector, from)
                    });
                }
                for logic in [FloatLogic::Copy, FloatLogic::And, FloatLogic::Or, FloatLogic::Xor] {
                    expect_same(logic != FloatLogic::Copy, &|assembler| {
                        assembler.float_logic(logic, vector, from)
                    });
                }
                expect_same(true, &|assembler| {
                    assembler.round(Rounding::Up, precision, vector, from)
                });
                expect_same(false, &|assembler| assembler.float_compare(precision, vector, from));
                expect_same(false, &|assembler| {
                    assembler.float_to_integer(size, word, precision, from)
                });
            }
        }
    }
}
