//! Deoptimization metadata.

use alloc::boxed::Box;

use crate::ir::{Function, Schema};
use crate::x64::MachineCode;

/// The encoded exits and safepoints of one function.
#[derive(Clone, Debug, Default)]
pub struct Metadata(Box<[u8]>);

#[derive(Default)]
pub(crate) struct Encoder {}

impl Encoder {
    pub(crate) fn encode(&mut self, _: &Function, _: &Schema, _: &MachineCode) -> Metadata {
        Metadata::default()
    }
}
