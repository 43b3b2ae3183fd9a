//! Why bytes are not metadata.

use core::fmt;

/// What is wrong with the bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Damage {
    /// They end in the middle of an item.
    Truncated,
    /// They are of another version of the format.
    Version,
    /// They do not match their checksum.
    Checksum,
    /// A link leads outside its section.
    Link,
    /// This field has a value that it cannot have.
    Invalid(&'static str),
}

/// Damaged metadata.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct DecodeError {
    /// What is wrong.
    pub damage: Damage,
    /// Where, in bytes from the start.
    pub offset: usize,
}

impl Damage {
    #[cold]
    pub(super) fn at(self, offset: usize) -> DecodeError {
        DecodeError { damage: self, offset }
    }
}

impl DecodeError {
    /// For bytes that are known to be sound, such as the encoder's own. Unlike `expect`, it links no `Debug` code.
    #[cold]
    pub(crate) fn impossible<T>(self) -> T {
        panic!("{self}")
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "damaged metadata at byte {}: ", self.offset)?;
        match self.damage {
            Damage::Truncated => f.write_str("the bytes end too early"),
            Damage::Version => f.write_str("unknown version"),
            Damage::Checksum => f.write_str("wrong checksum"),
            Damage::Link => f.write_str("a link leads outside its section"),
            Damage::Invalid(field) => write!(f, "invalid {field}"),
        }
    }
}

impl core::error::Error for DecodeError {}
