//! The instruction set extensions that the encoder can use.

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
        use core::arch::x86_64::__cpuid;

        const EXTENDED: u32 = 0x8000_0000;
        // Every x86-64 processor has these two leaves, but not leaf 7.
        let (basic, extended) = (__cpuid(1).ecx, __cpuid(EXTENDED + 1).ecx);
        let structured = if __cpuid(0).eax >= 7 { __cpuid(7).ebx } else { 0 };
        let bits = [
            (Self::SSE41, basic, 19),
            (Self::POPCNT, basic, 23),
            (Self::LZCNT, extended, 5),
            (Self::BMI1, structured, 3),
            (Self::BMI2, structured, 8),
        ];
        bits.into_iter().filter(|&(_, word, bit)| word >> bit & 1 != 0).map(|it| it.0).collect()
    }
}
