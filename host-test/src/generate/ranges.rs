//! Statements that tempt range analysis: values at the very ends of what tests say about them.

use ripcord_core::ir::{Arithmetic, Condition, Opcode, Type, Value};

use super::declarations::ZERO;
use super::edges::interesting;
use super::writer::Writer;

impl Writer<'_> {
    fn near(&mut self, bits: u64) -> u64 {
        bits.wrapping_add_signed(self.random.pick(&[-2, -1, -1, 0, 0, 0, 1, 1, 2]))
    }

    fn constant_near(&mut self, ty: Type, bits: u64) -> Value {
        let bits = self.near(bits);
        self.b.constant(ty, bits)
    }

    fn hidden_near(&mut self, ty: Type, bits: u64) -> Value {
        let bits = self.near(bits);
        self.hidden(ty, bits)
    }

    /// An integer that the compiler cannot know.
    pub(super) fn hidden(&mut self, ty: Type, bits: u64) -> Value {
        let (context, constant) = (self.b.context(), self.b.constant(ty, bits));
        let zero = self.b.load(ty, self.declared.cells, context, ZERO);
        self.b.binary(Opcode::Xor, zero, constant)
    }

    /// Often where signed or unsigned arithmetic wraps.
    fn landmark(&mut self, ty: Type) -> u64 {
        let any = interesting(&mut self.random, ty);
        self.random.pick(&[0, 3, ty.sign_bit(), ty.sign_bit() - 3, ty.sign_bit() + 2, any, any])
    }

    /// One operation on both a value and a constant that is near it.
    fn derive(&mut self, pair: [Value; 2]) -> [Value; 2] {
        use Opcode::*;
        let (ty, other) = (self.b.type_of(pair[0]), self.integer_type());
        let opcode = self.random.pick(&[
            Add,
            Add,
            Sub,
            Mul,
            And,
            Shr,
            Sar,
            UnsignedRem,
            SignedRem,
            FloorDiv,
            FloorMod,
            SignedMin,
            SignedMax,
            UnsignedMin,
            UnsignedMax,
            Abs,
            CountOnes,
            ZeroExtend,
            SignExtend,
        ]);
        let landmark = self.landmark(ty);
        let bits = self.random.pick(&[1, 2, 3, 7, !0, !1, landmark]);
        pair.map(|value| match opcode {
            Abs | CountOnes => self.b.unary(opcode, value),
            ZeroExtend | SignExtend if other.bits() > ty.bits() => {
                self.b.convert(opcode, other, value)
            }
            ZeroExtend | SignExtend if other == ty => value,
            ZeroExtend | SignExtend => self.b.truncate(other, value),
            _ => self.b.binary_immediate(opcode, value, bits),
        })
    }

    /// Tests that what is known of `value`, which is near `bits`, decides or only just fails to.
    fn question(&mut self, value: Value, bits: u64) {
        for _ in 0..self.random.between(1, 4) {
            self.nested(0, |writer| {
                let mut pair = [value, writer.constant_near(writer.b.type_of(value), bits)];
                for _ in 0..writer.random.pick(&[0, 0, 1, 1, 2]) {
                    pair = writer.derive(pair);
                }
                let (arithmetic, ty) =
                    (writer.random.pick(Arithmetic::ALL), writer.b.type_of(pair[0]));
                let (step, test) =
                    (writer.constant_near(ty, 1), writer.compare_any(pair[0], pair[1]));
                let answer = match writer.random.below(8) {
                    0 => return writer.guard_likely(test),
                    1 => writer.checked_on(arithmetic, pair[0], step),
                    2 => writer.b.overflows(arithmetic, pair[0], step),
                    3 => writer.b.overflows(arithmetic, pair[0], pair[1]),
                    _ => test,
                };
                writer.observe(answer);
            });
        }
    }

    /// Learns of a value by guards and branches, and questions it. `other` may be what it is compared with.
    fn bound(&mut self, [value, other]: [Value; 2], bits: u64, levels: usize) {
        let ty = self.b.type_of(value);
        let limit = if self.random.percent(30) { other } else { self.constant_near(ty, bits) };
        let mut sides = [value, limit];
        self.random.shuffle(&mut sides);
        let mut test = self.compare_any(sides[0], sides[1]);
        if self.random.percent(25) {
            let (second, opcode) =
                (self.compare_any(value, other), self.random.pick(&[Opcode::And, Opcode::Or]));
            test = self.b.binary(opcode, test, second);
        }
        let onward = |writer: &mut Self| {
            if levels > 0 && writer.random.percent(50) {
                writer.bound([value, other], bits, levels - 1);
            }
            let again = writer.compare_any(value, limit);
            writer.offer(again);
            writer.question(value, bits);
        };
        if self.random.percent(40) {
            self.guard_likely(test);
            return onward(self);
        }
        let joined = self.fork(test, (&[], &[ty]), |writer, _| {
            onward(writer);
            vec![if writer.random.percent(50) { value } else { writer.constant_near(ty, bits) }]
        });
        self.question(joined[0], bits);
    }

    pub(super) fn implied_checks(&mut self) {
        let ty = self.integer_type();
        let bits = self.landmark(ty);
        let pair = [(); 2].map(|()| match self.random.percent(80) {
            true => self.hidden_near(ty, bits),
            false => self.operand(ty),
        });
        self.bound(pair, bits, 2);
    }

    /// A variable that counts past a landmark, wrapping or checked.
    pub(super) fn induction_loop(&mut self) {
        let ty = self.integer_type();
        let bits = self.landmark(ty);
        let [first, limit, step] = [bits, bits, 0].map(|bits| match self.random.percent(30) {
            true => self.hidden_near(ty, bits),
            false => self.constant_near(ty, bits),
        });
        let test = self.random.percent(50).then(|| (self.random.pick(Condition::ALL), limit));
        let last = self.carry(first, test, |writer, index| {
            writer.question(index, bits);
            writer.interlude();
            let arithmetic = writer.random.pick(&Arithmetic::ALL[..4]);
            match writer.random.percent(50) {
                true => writer.checked_on(arithmetic, index, step),
                false => writer.b.binary(arithmetic.wrapping(), index, step),
            }
        });
        self.question(last, bits);
    }
}
