//! The moving collectors: one that copies everything, and one with two generations and a remembered set.
//!
//! Whatever survives a collection is old at once, so that a barrier is needed as early as it can be.

use super::Collector;
use super::heap::{Header, Heap};
use super::layout::CARD;
use crate::world::Roots;

impl Heap<'_> {
    pub(super) fn remember(&mut self, object: u64) {
        if let Some(cell) = self.follow(object) {
            self.headers[cell].is_remembered = true;
        }
    }

    fn clean_cards(&mut self) {
        for &cell in &self.objects {
            let card = self.address(cell) + CARD;
            self.headers[cell].is_remembered |= self.read(card, 1) != 0;
            self.write(card, 1, 0);
        }
    }

    fn check_remembered_set(&mut self) {
        for cell in self.objects.clone() {
            let Header { is_marked: is_old, is_remembered, .. } = self.headers[cell];
            for slot in self.slots(cell).filter(|_| is_old && !is_remembered) {
                if self.follow_slot(slot).is_some_and(|target| !self.headers[target].is_marked) {
                    self.fail("an old object refers to a young one, and is not remembered");
                }
            }
        }
    }

    pub(super) fn copy(&mut self, roots: &mut dyn Roots, is_full: bool) {
        if self.collector == Collector::Generational {
            self.clean_cards();
            self.check_remembered_set();
        }
        let before = std::mem::take(&mut self.objects);
        let stays = |header: &Header| header.is_marked && !is_full;
        let forward = |heap: &mut Self, reference| match heap.follow(reference) {
            Some(cell) if !stays(&heap.headers[cell]) => heap.evacuate(cell),
            _ => reference,
        };
        let update = |heap: &mut Self, (slot, encoding)| {
            let moved = forward(heap, heap.read_reference(slot, encoding));
            heap.write_reference(slot, encoding, moved);
        };
        roots.update_roots(&mut |reference| forward(self, reference));
        self.root_slots().into_iter().for_each(|slot| update(self, slot));
        for &cell in &before {
            if std::mem::take(&mut self.headers[cell].is_remembered) && stays(&self.headers[cell]) {
                self.slots(cell).for_each(|slot| update(self, slot));
            }
        }
        let mut scanned = 0;
        while let Some(&cell) = self.objects.get(scanned) {
            self.slots(cell).for_each(|slot| update(self, slot));
            scanned += 1;
        }
        for cell in before {
            match self.headers[cell] {
                header if stays(&header) => self.objects.push(cell),
                Header { moved_to: Some(_), .. } => self.poison(cell),
                _ => self.free(cell),
            }
        }
    }

    fn evacuate(&mut self, cell: usize) -> u64 {
        let copy = self.headers[cell].moved_to.unwrap_or_else(|| {
            let copy = self.new_cell(Header { is_remembered: false, ..self.headers[cell] });
            self.words_of(copy)
                .iter()
                .zip(self.words_of(cell))
                .for_each(|(new, old)| new.set(old.get()));
            self.set_mark(copy, true);
            copy
        });
        self.headers[cell].moved_to = Some(copy);
        self.reference(copy)
    }
}
