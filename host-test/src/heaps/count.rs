//! Reference counts, and the finalizers of records.

use ripcord_core::ir::{Effects, ReleaseOrder};

use super::Collector;
use super::heap::{Header, Heap};
use super::helpers::Stack;
use super::layout::FINALIZED;

/// What gives up a reference.
#[derive(Clone, Copy)]
pub(super) enum Release<'a> {
    /// A `drop`, whose finalizers do all that they are declared to.
    Drop(&'a dyn Stack),
    /// A helper. Its finalizers only log.
    Helper,
    /// A release that the program did not write. Where moments are exact, it must not be a record's last.
    Implicit,
    /// The end of a call or an exit, where no order is promised.
    Unordered,
}

impl Heap<'_> {
    fn counted(&mut self, reference: u64) -> Option<usize> {
        (self.collector == Collector::Counting).then(|| self.follow(reference)).flatten()
    }

    pub(super) fn retain(&mut self, reference: u64) {
        if let Some(cell) = self.counted(reference) {
            self.headers[cell].count += 1;
        }
    }

    pub(super) fn release(&mut self, reference: u64, how: Release<'_>) {
        let Some(cell) = self.counted(reference) else { return };
        self.headers[cell].count -= 1;
        if self.headers[cell].count > 0 {
            return;
        }
        if let Some(serial) = self.headers[cell].serial.filter(|_| self.is_exact) {
            self.finalize(serial, how);
        }
        let mut held: Vec<_> =
            self.slots(cell).map(|(slot, encoding)| self.read_reference(slot, encoding)).collect();
        if self.schema.heap().release_order != ReleaseOrder::Forward {
            held.reverse();
        }
        self.free(cell);
        held.into_iter().for_each(|reference| self.release(reference, how));
    }

    fn finalize(&mut self, serial: u64, how: Release<'_>) {
        match how {
            Release::Unordered => return,
            Release::Implicit => {
                return self.fail(format!("record {serial} dies where no drop is"));
            }
            Release::Drop(stack) if self.schema.heap().finalizers == Effects::UNKNOWN => {
                self.increment(FINALIZED);
                self.show_frames("finalizer under", &stack.frames());
            }
            Release::Drop(_) | Release::Helper => {}
        }
        self.tally.finalizers += 1;
        self.events.push(format!("finalize {serial}"));
    }

    /// Whether giving up the reference would run a finalizer.
    pub(super) fn would_finalize(&mut self, reference: u64) -> bool {
        let (mut pending, mut released) = (Vec::from_iter(self.counted(reference)), Vec::new());
        while let Some(cell) = pending.pop() {
            released.push(cell);
            if released.iter().filter(|&&other| other == cell).count()
                == self.headers[cell].count as usize
            {
                if self.headers[cell].serial.is_some() {
                    return true;
                }
                pending.extend(self.slots(cell).filter_map(|slot| self.follow_slot(slot)));
            }
        }
        false
    }

    /// Once no code runs, each count must be the number of slots that refer to its object.
    pub(super) fn audit(&mut self) {
        self.forget_freed();
        let mut counts = vec![0; self.headers.len()];
        let slots = self.objects.iter().flat_map(|&cell| self.slots(cell));
        for slot in slots.chain(self.root_slots()).collect::<Vec<_>>() {
            self.follow_slot(slot).into_iter().for_each(|cell| counts[cell] += 1);
        }
        if let Some(&cell) =
            self.objects.iter().find(|&&cell| self.headers[cell].count != counts[cell])
        {
            let Header { count, content, .. } = self.headers[cell];
            self.fail(format!(
                "{content:?} has a count of {count}, and {} references",
                counts[cell]
            ));
        }
    }
}
