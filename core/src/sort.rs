//! A sort that is small. Each use of the library's adds 3 to 8 KB to a binary, and the compiler has a dozen.

use core::cell::Cell;

use crate::table::Id;

/// A row's number under the key that it is sorted by. The sorts that every compile runs share one copy of the
/// library's, which is several times as fast, by sorting these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Keyed(u64);

impl Keyed {
    #[inline]
    pub(crate) fn new(key: u32, row: impl Id) -> Self {
        Self(u64::from(key) << u32::BITS | row.to_index() as u64)
    }

    #[inline]
    pub(crate) fn key(self) -> u32 {
        (self.0 >> u32::BITS) as u32
    }

    #[inline]
    pub(crate) fn row<K: Id>(self) -> K {
        K::from_index(self.0 as u32 as usize)
    }
}

/// Up to here, inserting is faster than a heap.
const SHORT: usize = 24;

/// Sorts in place, in `n log n` steps at most. Items with equal keys may change places.
#[inline(never)]
pub(crate) fn sort_by_key<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    if items.len() <= SHORT {
        for next in 1..items.len() {
            let (item, mut hole) = (items[next], next);
            while hole > 0 && key(&item) < key(&items[hole - 1]) {
                items[hole] = items[hole - 1];
                hole -= 1;
            }
            items[hole] = item;
        }
    } else if !items.is_sorted_by_key(&key) {
        let items = Cell::from_mut(items).as_slice_of_cells();
        let is_less =
            |left: usize, right: usize| key(&items[left].get()) < key(&items[right].get());
        heapsort(items.len(), &is_less, &|left, right| items[left].swap(&items[right]));
    }
}

/// It works on indexes, so that one copy serves all types. Long lists that are out of order are rare.
#[inline(never)]
fn heapsort(len: usize, is_less: &dyn Fn(usize, usize) -> bool, swap: &dyn Fn(usize, usize)) {
    // The first steps make a heap, and each of the others moves its greatest item to the end.
    for step in (0..len + len / 2).rev() {
        let (mut parent, end) = (step.saturating_sub(len), step.min(len));
        if step < len {
            swap(0, step);
        }
        while 2 * parent + 1 < end {
            let left = 2 * parent + 1;
            let child = left + usize::from(left + 1 < end && is_less(left, left + 1));
            if !is_less(parent, child) {
                break;
            }
            swap(parent, child);
            parent = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use crate::table::mix;

    #[test]
    fn it_agrees_with_the_librarys_at_every_length() {
        for (len, range) in (0..200).flat_map(|len| [(len, 3), (len, 1000)]) {
            let mut items: Vec<_> = (0..len).map(|at| mix(len, at) % range).collect();
            let mut expected = items.clone();
            expected.sort_unstable();
            super::sort_by_key(&mut items, |&item| item);
            assert_eq!(items, expected);
        }
    }
}
