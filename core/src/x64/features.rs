//! The instruction set extensions that the encoder can use.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::CpuidResult;

use crate::ir::{Opcode, Opcodes};

bitflags::bitflags! {
    /// Extensions beyond the baseline, SSE2. The embedder says which the processor has.
    #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
    pub struct CpuFeatures: u32 {
        /// `popcnt`.
        const POPCNT = 1;
        /// `lzcnt`.
        const LZCNT = 1 << 1;
        /// `tzcnt` and `andn`.
        const BMI1 = 1 << 2;
        /// `shlx`, `shrx`, `sarx`, `rorx` and `mulx`.
        const BMI2 = 1 << 3;
        /// `roundss` and `roundsd`.
        const SSE41 = 1 << 4;
        /// Float instructions with three operands. They clear the upper part of the `ymm` register that they write.
        const AVX = 1 << 5;
        /// Fused multiply-add. It clears that part too.
        const FMA = 1 << 6;
    }
}

impl CpuFeatures {
    /// The opcodes that the selector does not take as they are, so that lowering must expand them.
    pub(crate) fn lacking_opcodes(self) -> Opcodes {
        use Opcode::*;
        const DIVISIONS: Opcodes =
            Opcodes::of(&[SignedDiv, UnsignedDiv, SignedRem, UnsignedRem, FloorDiv, FloorMod]);
        const CHOICES: Opcodes =
            Opcodes::of(&[Abs, SignedMin, SignedMax, UnsignedMin, UnsignedMax]);
        const FLOATS: Opcodes =
            Opcodes::of(&[CopySign, UnsignedToFloat, FloatToSigned, FloatToUnsigned]);
        let unless =
            |feature, opcodes| if self.contains(feature) { Opcodes::default() } else { opcodes };
        DIVISIONS
            | CHOICES
            | FLOATS
            | unless(Self::SSE41, const { Opcodes::of(&[Floor, Ceil, RoundToZero, RoundToEven]) })
            | unless(Self::POPCNT, const { Opcodes::of(&[CountOnes]) })
            | unless(Self::FMA, const { Opcodes::of(&[MulAdd]) })
    }
}

#[cfg(target_arch = "x86_64")]
impl CpuFeatures {
    /// `saved_state` reads the register that says what the system saves for each thread. It is called only if that
    /// register exists.
    pub(crate) fn decode(
        cpuid: impl Fn(u32) -> CpuidResult,
        saved_state: impl Fn() -> u64,
    ) -> Self {
        const OSXSAVE: u32 = 1 << 27;
        const XMM_AND_YMM: u64 = 0b110;
        const EXTENDED: u32 = 0x8000_0000;
        const AVX: u32 = 1 << 28;
        /// How "GenuineIntel" starts.
        const INTEL: u32 = u32::from_le_bytes(*b"Genu");
        // Every x86-64 processor has these leaves, but not leaf 7.
        let (vendor, basic, extended) = (cpuid(0), cpuid(1).ecx, cpuid(EXTENDED + 1).ecx);
        // Intel's erratum SKL052: models without AVX may claim BMI1 and BMI2, which they lack too.
        let is_credible = vendor.ebx != INTEL || basic & AVX != 0;
        let structured = if vendor.eax >= 7 && is_credible { cpuid(7).ebx } else { 0 };
        let saves_vectors = basic & OSXSAVE != 0 && saved_state() & XMM_AND_YMM == XMM_AND_YMM;
        let vector = if saves_vectors && basic & AVX != 0 { basic } else { 0 };
        let bits = [
            (Self::AVX, vector, 28),
            (Self::FMA, vector, 12),
            (Self::SSE41, basic, 19),
            (Self::POPCNT, basic, 23),
            (Self::LZCNT, extended, 5),
            (Self::BMI1, structured, 3),
            (Self::BMI2, structured, 8),
        ];
        bits.into_iter().filter(|&(_, word, bit)| word >> bit & 1 != 0).map(|row| row.0).collect()
    }
}

/// The instructions that identify the processor, read what the system saves, and count cycles since a reset.
#[cfg(target_arch = "x86_64")]
pub(crate) use core::arch::x86_64::{
    __cpuid as identify, _rdtsc as time_stamp, _xgetbv as saved_state,
};

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// A processor that claims every extension but for those in `missing`, of leaf 1.
    fn features(vendor: &[u8; 4], missing: u32, saved_state: Option<u64>) -> CpuFeatures {
        let cpuid = |leaf| CpuidResult {
            eax: 7,
            ebx: if leaf == 0 { u32::from_le_bytes(*vendor) } else { u32::MAX },
            ecx: if leaf == 1 { !missing } else { u32::MAX },
            edx: 0,
        };
        CpuFeatures::decode(cpuid, || saved_state.expect("reading it would fault"))
    }

    const WITHOUT_AVX: CpuFeatures = CpuFeatures::AVX.union(CpuFeatures::FMA).complement();

    #[test]
    fn bmi_is_not_believed_of_an_intel_processor_without_avx() {
        assert_eq!(
            features(b"Genu", 1 << 28, Some(7)),
            WITHOUT_AVX - CpuFeatures::BMI1 - CpuFeatures::BMI2
        );
        assert_eq!(features(b"Auth", 1 << 28, Some(7)), WITHOUT_AVX);
        assert_eq!(features(b"Genu", 0, Some(7)), CpuFeatures::all());
    }

    #[test]
    fn avx_needs_a_system_that_saves_its_registers() {
        assert_eq!(features(b"Auth", 0, Some(3)), WITHOUT_AVX);
        assert_eq!(features(b"Auth", 1 << 27, None), WITHOUT_AVX);
    }
}
