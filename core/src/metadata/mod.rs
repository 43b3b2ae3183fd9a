//! Deoptimization metadata and stack maps: where every value is at each exit and safepoint of one function.
//!
//! Nearly every site is never looked at, so the description is a string of bytes that is decoded on demand.
//! Neighbouring sites are much alike, so records are delta-encoded: each holds only its differences from those before
//! it, in groups that bound the work of decoding one. `docs/reference/metadata.md` gives the format.

mod decode;
mod delta;
mod display;
mod encode;
mod error;
mod format;
mod operand;
mod packed;
mod reader;
mod record;
mod replay;
mod safepoint;
mod section;

use alloc::boxed::Box;
use alloc::vec::Vec;

pub use decode::Decoder;
pub(crate) use decode::ExitCache;
pub(crate) use encode::Encoder;
pub use error::{Damage, DecodeError};
pub use operand::{Kind, Location, Operand, Ownership};
pub(crate) use packed::PackedSlot;
pub use record::{FrameRecord, ObjectRecord, Record};
pub use safepoint::Safepoint;

/// The encoded exits and safepoints of one function. Without any, it has no bytes.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
#[doc(alias("deopt_info", "debug_info"))]
pub struct Metadata(Box<[u8]>);

impl Metadata {
    /// The encoding after a version and a checksum, to be kept outside this process.
    pub fn save(&self) -> Vec<u8> {
        [&[format::VERSION][..], &format::checksum(&self.0), &self.0].concat()
    }

    /// Copies what [`save`](Self::save) gave. It fails if any of that has changed.
    pub fn load(saved: &[u8]) -> Result<Self, DecodeError> {
        const SEAL_BYTES: usize = 5;
        let Some(([version, checksum @ ..], bytes)) = saved.split_first_chunk::<SEAL_BYTES>()
        else {
            return Err(Damage::Truncated.at(saved.len()));
        };
        if *version != format::VERSION {
            return Err(Damage::Version.at(0));
        } else if *checksum != format::checksum(bytes) {
            return Err(Damage::Checksum.at(size_of_val(version)));
        }
        Decoder::new(bytes).map_err(|error| error.damage.at(SEAL_BYTES + error.offset))?;
        Ok(Self(bytes.into()))
    }

    /// The encoding, as it is kept in memory and as a [`Decoder`] reads it.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// A decoder of these bytes.
    #[inline(never)]
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&self.0).unwrap_or_else(DecodeError::impossible)
    }
}
