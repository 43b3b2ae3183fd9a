//! Materialization: at a deoptimization, makes the boxes, objects and reference counts that compiled code did without.
//!
//! Every value is in a slot by now, and the slots are roots. Boxes are made first, then every object, and only then are
//! the fields stored, with nothing that may collect in between. So cycles need no special case, and a failure leaves no
//! object that refers to another.

use core::ptr;

use super::frames::Pending;
use super::{Datum, Embedder, Frames, SourceSlot};
use crate::ir::Type;
use crate::metadata::{Kind, Ownership};

impl Frames {
    /// Makes the slots independent of the native frame: materializes what is missing, gives every counted slot a
    /// reference of its own, and only then releases the native frame's. If materializing fails, nothing is left to
    /// release.
    #[inline]
    pub(super) fn take_over(&self, embedder: &mut impl Embedder) -> Option<()> {
        self.retain_slots(embedder);
        let materialized = self.materialize(embedder);
        if materialized.is_none() {
            self.release_slots(embedder);
        }
        self.release_native(embedder);
        materialized
    }

    /// Retains each borrowed slot. This comes first, as boxing and allocating may run code that frees the object that a
    /// value is borrowed from.
    #[inline]
    pub(super) fn retain_slots(&self, embedder: &mut impl Embedder) {
        self.slots.iter().for_each(|slot| slot.own(embedder));
    }

    pub(super) fn release_slots(&self, embedder: &mut impl Embedder) {
        release_owned(&self.slots, embedder);
    }

    /// Releases what the native frame owned.
    #[inline]
    pub(super) fn release_native(&self, embedder: &mut impl Embedder) {
        self.owned.iter().for_each(|&bits| embedder.release(bits));
    }

    /// Makes the boxes and the removed objects. On failure, the slots own all that has been made so far.
    #[inline]
    pub(super) fn materialize(&self, embedder: &mut impl Embedder) -> Option<()> {
        if self.unboxed.is_empty() && self.unallocated.is_empty() {
            return Some(());
        }
        self.make_boxes(embedder)?;
        self.allocate_objects(embedder)?;
        if !self.objects.is_empty() {
            self.fill_objects(embedder);
        }
        self.frame_slots().iter().for_each(|slot| slot.own(embedder));
        Some(())
    }

    fn make_boxes(&self, embedder: &mut impl Embedder) -> Option<()> {
        for holders in Pending::groups(&self.unboxed) {
            let raw = self.slots[holders[0].slot].get()?;
            self.fill_holders(embedder.box_value(raw.unboxed?, raw)?, holders);
        }
        Some(())
    }

    fn allocate_objects(&self, embedder: &mut impl Embedder) -> Option<()> {
        for holders in Pending::groups(&self.unallocated) {
            let number = self.slots[holders[0].slot].bits()?;
            let object = self.removed_object(self.objects.get(number as usize)?);
            self.fill_holders(embedder.allocate(object)?, holders);
        }
        Some(())
    }

    /// Puts a new box or object in each slot that waits for it. The first of those owns a counted reference, and it is
    /// a frame's slot if any frame has one.
    fn fill_holders(&self, bits: u64, holders: &[Pending]) {
        for (rank, &Pending { slot, ty, .. }) in holders.iter().enumerate() {
            let ownership = match ty {
                Type::Counted if rank == 0 => Ownership::Owned,
                Type::Counted => Ownership::Borrowed,
                _ => Ownership::Uncounted,
            };
            let datum = Datum { bits, ty, kind: Kind::Reference, ownership, unboxed: None };
            self.slots[slot].0.set(Some(datum));
        }
    }

    /// Stores the fields of the new objects, moving each slot's reference into its field.
    fn fill_objects(&self, embedder: &mut impl Embedder) {
        let references = &self.slots[self.slots.len() - self.objects.len()..];
        let made = || {
            self.objects
                .iter()
                .zip(references)
                .filter_map(|(object, reference)| Some((object, reference.get()?)))
        };
        for (object, reference) in made() {
            let offsets = &self.field_offsets[object.first_offset..];
            for (slot, &(offset, encoding)) in self.slots[object.fields.clone()].iter().zip(offsets)
            {
                let Some(field) = slot.0.take() else { continue };
                if field.ownership == Ownership::Borrowed {
                    embedder.retain(field.bits);
                }
                let address = ((reference.bits & !self.tag_bits) as usize)
                    .wrapping_add_signed(offset as isize);
                let len = field.ty.bytes().min(encoding.bytes());
                let bytes =
                    &encoding.encode(field.bits, self.heap_base).to_le_bytes()[..len as usize];
                let address = ptr::with_exposed_provenance_mut::<u8>(address);
                // SAFETY: the embedder promised an object of the kind, and the schema gave its fields.
                unsafe { address.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            }
        }
        made().for_each(|(object, reference)| embedder.filled(object.kind, reference.bits));
        release_owned(references, embedder);
        references.iter().for_each(|slot| slot.0.set(None));
    }
}

impl SourceSlot {
    /// Retains the slot's value if that is only borrowed.
    pub(super) fn own(&self, embedder: &mut impl Embedder) {
        if let Some(datum) = self.get().filter(|datum| datum.ownership == Ownership::Borrowed) {
            embedder.retain(datum.bits);
            self.0.set(Some(Datum { ownership: Ownership::Owned, ..datum }));
        }
    }
}

fn release_owned(slots: &[SourceSlot], embedder: &mut impl Embedder) {
    let data = slots.iter().filter_map(SourceSlot::get);
    data.filter(|datum| datum.ownership == Ownership::Owned)
        .for_each(|datum| embedder.release(datum.bits));
}
