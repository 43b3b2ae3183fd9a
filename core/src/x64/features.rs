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
