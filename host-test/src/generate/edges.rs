//! The values at which arithmetic and its encodings change behaviour.

use ripcord_core::ir::Type;

use crate::random::Random;
use crate::world::layout;

/// The bits of a type's edge values.
pub fn edge_values(ty: Type) -> Vec<u64> {
    let mut values: Vec<u64> = match ty {
        Type::F32 | Type::F64 => float_edges(ty),
        Type::Traced => vec![0, layout::small(0), layout::small(-1), layout::small(i32::MIN)],
        _ => integer_edges(ty),
    };
    values.sort_unstable();
    values.dedup();
    values
}

fn integer_edges(ty: Type) -> Vec<u64> {
    let width = u64::from(ty.bits());
    let small = [0, 1, 2, 3, 5, 7, 8, 9, 10, -1, -2, -3, -7, -8, -128, -129, -(1 << 31)];
    let limits = [7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|at| [(1 << at) - 1, 1 << at]);
    let others = [width - 1, width, width + 1, (1 << (width - 1)) + 1, 0x1234_5678_9abc_def1];
    let all = small.map(|number: i64| number as u64).into_iter().chain(limits).chain(others);
    all.map(|bits| bits & ty.mask()).collect()
}

fn float_edges(ty: Type) -> Vec<u64> {
    let bits = |number: f64| {
        if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
    };
    let plain = [0.0, 1.0, 1.5, 2.0, 2.5, 0.1, 2147483648.5, f64::INFINITY, f64::NAN].map(bits);
    // Halves, and the powers where fractions end and where the integer types do, with their neighbours.
    let fraction_bits =
        if ty == Type::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1;
    let powers = [-1, fraction_bits as i32, 31, 32, 63, 64].map(|power| bits(2f64.powi(power)));
    let (least, greatest, signalling) = (1, bits(f64::INFINITY) - 1, bits(f64::INFINITY) + 1);
    let positive = (plain.into_iter().chain(powers).chain(powers.map(|power| power - 1))).chain([
        least,
        greatest,
        signalling,
        powers[1] + 1,
    ]);
    positive.flat_map(|magnitude| [magnitude, magnitude | bits(-0.0)]).collect()
}

/// Bits of a type: often an edge value or a small one, sometimes anything.
pub(super) fn interesting(random: &mut Random, ty: Type) -> u64 {
    static EDGES: std::sync::LazyLock<[Vec<u64>; Type::ALL.len()]> =
        std::sync::LazyLock::new(|| Type::ALL.map(edge_values));
    let number = Type::ALL.iter().position(|&other| other == ty).expect("a value is not void");
    let small = random.below(64) as i32 - 16;
    let bits = match (ty, random.below(10)) {
        (_, 0..4) => random.pick(&EDGES[number]),
        (Type::Traced, _) => layout::small(small),
        (Type::F32, 4..9) => (small as f32 / 4.0).to_bits().into(),
        (Type::F64, 4..9) => (f64::from(small) / 4.0).to_bits(),
        (_, 4..7) => small as u64,
        (_, 7) => (1u64 << random.below(ty.bits() as usize)).wrapping_sub(random.below(2) as u64),
        (_, 8) => (random.word() as i64 >> random.below(64)) as u64,
        _ => random.word(),
    };
    bits & ty.mask()
}
