//! Tables: vectors of references that compiled code indexes itself.

use wasmparser::RefType;

use crate::context::Slot;

/// The limit that web browsers share.
pub(crate) const MAX_ELEMENTS: usize = 10_000_000;

pub(crate) struct Table {
    pub(crate) elements: Vec<u64>,
    pub(crate) element_type: RefType,
    pub(crate) maximum: Option<u64>,
    /// Where compiled code reads the address of the elements.
    pub(crate) base: Slot,
    /// Where it reads their number.
    pub(crate) size: Slot,
}

impl Table {
    /// The number of elements, if it can never change.
    pub(crate) fn fixed_size(&self) -> Option<u64> {
        self.maximum.filter(|&maximum| maximum == self.elements.len() as u64)
    }

    pub(crate) fn grow(&mut self, count: u64, reference: u64) -> Option<()> {
        let size = self.elements.len() as u64 + count;
        let fits = size <= self.maximum.unwrap_or(u64::MAX).min(MAX_ELEMENTS as u64);
        (fits && self.elements.try_reserve(count as usize).is_ok())
            .then(|| self.elements.resize(size as usize, reference))
    }
}
