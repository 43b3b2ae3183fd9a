//! Deoptimization metadata: where every value is at each exit and safepoint of one function.
//!
//! Nearly every site is never looked at, so the description is a string of bytes that is decoded on
//! demand. It keeps the sharing of the IR's states: each state, chunk of slots and value is written
//! once, and a site adds only what its registers hold. `docs/deoptimization.md` gives the format.

mod decode;
mod display;
mod encode;
mod error;
mod format;
mod operand;
mod reader;
mod record;
mod section;

use alloc::boxed::Box;

pub use decode::Decoder;
pub(crate) use encode::Encoder;
pub use error::{Damage, DecodeError};
pub(crate) use format::Link as Identity;
pub use operand::{Kind, Location, Operand, Ownership};
pub use record::{FrameRecord, ObjectRecord, Record};

/// The encoded exits and safepoints of one function. Without any, it has no bytes.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Metadata(Box<[u8]>);

impl Metadata {
    /// Copies what [`bytes`](Self::bytes) gave. It fails if the header or the checksum is wrong.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        Decoder::new(bytes)?.verify_checksum()?;
        Ok(Self(bytes.into()))
    }

    /// The encoding.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// A decoder of these bytes.
    #[inline]
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&self.0).expect("both constructors give a sound header")
    }
}
