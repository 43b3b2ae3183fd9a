//! A sort that is small. Each use of the library's adds 3 to 8 KB to a binary, and the compiler has a dozen.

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
        // The first steps make a heap, and each of the others moves its greatest item to the end.
        for step in (0..items.len() + items.len() / 2).rev() {
            let (root, end) = (step.saturating_sub(items.len()), step.min(items.len()));
            if step < items.len() {
                items.swap(0, step);
            }
            sift_down(&mut items[..end], root, &key);
        }
    }
}

fn sift_down<T, K: Ord>(heap: &mut [T], mut parent: usize, key: impl Fn(&T) -> K) {
    while let Some(left) = heap.get(2 * parent + 1) {
        let is_right = heap.get(2 * parent + 2).is_some_and(|right| key(left) < key(right));
        let child = 2 * parent + 1 + usize::from(is_right);
        if key(&heap[parent]) >= key(&heap[child]) {
            break;
        }
        heap.swap(parent, child);
        parent = child;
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
