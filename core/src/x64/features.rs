//! The instruction set extensions that the encoder can use.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::CpuidResult;

bitflags::bitflags! {
    /// Extensions beyond the baseline, SSE2. The embedder says which the processor has.
    #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
    pub struct CpuFeatures: u32 {
        /// `popcnt`.
        const POPCNT = 1;
        /// `lzcnt`.
        const LZCNT = 1 << 1;
        /// `tzcnt`.
        const BMI1 = 1 << 2;
        /// `shlx`, `shrx` and `sarx`.
        const BMI2 = 1 << 3;
        /// `roundss` and `roundsd`.
        const SSE41 = 1 << 4;
    }
}

#[cfg(target_arch = "x86_64")]
impl CpuFeatures {
    /// Asks the processor. That is slow under a hypervisor, so keep the answer.
    pub fn detect() -> Self {
        Self::decode(core::arch::x86_64::__cpuid)
    }

    fn decode(cpuid: impl Fn(u32) -> CpuidResult) -> Self {
        const EXTENDED: u32 = 0x8000_0000;
        const AVX: u32 = 1 << 28;
        /// How "GenuineIntel" starts.
        const INTEL: u32 = u32::from_le_bytes(*b"Genu");
        // Every x86-64 processor has these leaves, but not leaf 7.
        let (vendor, basic, extended) = (cpuid(0), cpuid(1).ecx, cpuid(EXTENDED + 1).ecx);
        // Intel's erratum SKL052: models without AVX may claim BMI1 and BMI2, which they lack too.
        let is_credible = vendor.ebx != INTEL || basic & AVX != 0;
        let structured = if vendor.eax >= 7 && is_credible { cpuid(7).ebx } else { 0 };
        let bits = [
            (Self::SSE41, basic, 19),
            (Self::POPCNT, basic, 23),
            (Self::LZCNT, extended, 5),
            (Self::BMI1, structured, 3),
            (Self::BMI2, structured, 8),
        ];
        bits.into_iter().filter(|&(_, word, bit)| word >> bit & 1 != 0).map(|row| row.0).collect()
    }
}

/// The processor's count of cycles since it was reset.
#[cfg(target_arch = "x86_64")]
pub(crate) use core::arch::x86_64::_rdtsc as time_stamp;

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// A processor that claims every extension, but for AVX perhaps.
    fn features(vendor: &[u8; 4], has_avx: bool) -> CpuFeatures {
        CpuFeatures::decode(|leaf| CpuidResult {
            eax: 7,
            ebx: if leaf == 0 { u32::from_le_bytes(*vendor) } else { u32::MAX },
            ecx: if leaf == 1 && !has_avx { !(1 << 28) } else { u32::MAX },
            edx: 0,
        })
    }

    #[test]
    fn bmi_is_not_believed_of_an_intel_processor_without_avx() {
        let all = CpuFeatures::all();
        assert_eq!(features(b"Genu", false), all - CpuFeatures::BMI1 - CpuFeatures::BMI2);
        assert_eq!([features(b"Genu", true), features(b"Auth", false)], [all; 2]);
    }
}
