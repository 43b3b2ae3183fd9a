//! The x86-64 target: instruction selection, the calling convention and the encoder.

pub(crate) mod abi;
mod features;
mod output;

pub use features::CpuFeatures;
pub use output::Origin;
pub(crate) use output::{Home, MachineCode, PatchPoint, Relocation, RelocationKind, SiteRecord};
