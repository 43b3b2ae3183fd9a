//! The incremental collector, which marks a little at each step, sweeps at the end, and moves nothing.
//!
//! With an insertion barrier, no scanned object may refer to an unmarked one, and the roots are scanned again at the
//! end. With a deletion barrier, all that was reachable at the start must come to be marked without that.

use super::heap::Heap;
use crate::world::Roots;

pub(super) struct Marking {
    gray: Vec<usize>,
    snapshot: Vec<usize>,
}

impl Heap<'_> {
    pub(super) fn shade(&mut self, reference: u64) {
        self.follow(reference).into_iter().for_each(|cell| self.shade_cell(cell));
    }

    fn shade_cell(&mut self, cell: usize) {
        if let Some(marking) = self.marking.as_mut().filter(|_| !self.headers[cell].is_marked) {
            marking.gray.push(cell);
            self.set_mark(cell, true);
        }
    }

    fn root_cells(&mut self, roots: &mut dyn Roots) -> Vec<usize> {
        let mut cells: Vec<_> =
            self.root_slots().into_iter().filter_map(|slot| self.follow_slot(slot)).collect();
        roots.update_roots(&mut |reference| {
            cells.extend(self.follow(reference));
            reference
        });
        cells
    }

    fn reachable(&mut self, roots: &mut dyn Roots) -> Vec<usize> {
        let (mut pending, mut found) = (self.root_cells(roots), Vec::new());
        let mut is_found = vec![false; self.headers.len()];
        while let Some(cell) = pending.pop() {
            if !std::mem::replace(&mut is_found[cell], true) {
                found.push(cell);
                pending.extend(self.slots(cell).filter_map(|slot| self.follow_slot(slot)));
            }
        }
        found
    }

    fn shade_roots(&mut self, roots: &mut dyn Roots) {
        self.root_cells(roots).into_iter().for_each(|cell| self.shade_cell(cell));
    }

    fn scan(&mut self, most: usize) {
        for _ in 0..most {
            let Some(cell) = self.marking.as_mut().and_then(|marking| marking.gray.pop()) else {
                return;
            };
            self.slots(cell)
                .for_each(|(slot, encoding)| self.shade(self.read_reference(slot, encoding)));
        }
    }

    fn check_scanned_objects(&mut self) {
        let Some(Marking { gray, .. }) = &self.marking else { return };
        let is_scanned = |cell: &usize| self.headers[*cell].is_marked && !gray.contains(cell);
        for cell in self.objects.iter().copied().filter(is_scanned).collect::<Vec<_>>() {
            for slot in self.slots(cell) {
                if self.follow_slot(slot).is_some_and(|target| !self.headers[target].is_marked) {
                    self.fail("a scanned object refers to an unmarked one");
                }
            }
        }
    }

    fn check_marked(&mut self, cells: &[usize], cause: &str) {
        if cells.iter().any(|&cell| !self.headers[cell].is_marked) {
            self.fail(cause);
        }
    }

    fn start_marking(&mut self, roots: &mut dyn Roots) {
        if self.marking.is_none() {
            self.marking = Some(Marking { gray: Vec::new(), snapshot: self.reachable(roots) });
            self.shade_roots(roots);
        }
    }

    fn finish_marking(&mut self, roots: &mut dyn Roots) {
        self.start_marking(roots);
        self.scan(usize::MAX);
        if let Some(marking) =
            self.marking.as_mut().filter(|_| self.collector.needs_deletion_barrier())
        {
            let snapshot = std::mem::take(&mut marking.snapshot);
            self.check_marked(
                &snapshot,
                "an object that was reachable when marking began is not marked",
            );
        }
        if self.collector.needs_insertion_barrier() {
            self.shade_roots(roots);
            self.scan(usize::MAX);
        }
        let reachable = self.reachable(roots);
        self.check_marked(&reachable, "a reachable object is about to be swept");
        self.marking = None;
        for cell in self.objects.clone() {
            if self.headers[cell].is_marked { self.set_mark(cell, false) } else { self.free(cell) }
        }
        self.forget_freed();
    }

    /// It always leaves marking in progress, since only then do barriers matter.
    pub(super) fn mark(&mut self, roots: &mut dyn Roots, is_full: bool) {
        if self.collector.needs_insertion_barrier() {
            self.check_scanned_objects();
        }
        // The second cycle frees what the first had marked before it died.
        let cycles = if is_full { 2 } else { self.random.percent(25).into() };
        (0..cycles).for_each(|_| self.finish_marking(roots));
        self.start_marking(roots);
        let most = self.random.pick(&[0, 3, usize::MAX, usize::MAX]);
        self.scan(most);
    }
}
