//! Typed ids and the dense tables that they index.
//!
//! Every stage keeps its tables from one function to the next, so a warm compiler allocates nothing.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Index, IndexMut, Range};

use crate::list::{List, out_of_bounds};

/// A small number that names one row of a [`Table`].
pub(crate) trait Id: Copy {
    fn from_index(index: usize) -> Self;
    fn to_index(self) -> usize;
}

/// Defines an id type that prints as its prefix and its number.
macro_rules! id {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
        $visibility struct $name(pub(crate) u32);

        #[allow(dead_code, unreachable_pub, reason = "not every id needs every member")]
        impl $name {
            pub(crate) const NONE: Self = Self(u32::MAX);

            /// The id's number. Those that one schema or function numbers are dense and start at zero.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            /// The id with this [number](Self::index), for a binding to another language. The verifier refuses one that
            /// names nothing.
            #[inline]
            pub const fn numbered(number: u32) -> Self {
                Self(number)
            }

            #[inline]
            pub(crate) fn some(self) -> Option<Self> {
                (self != Self::NONE).then_some(self)
            }
        }

        impl $crate::table::Id for $name {
            #[inline]
            fn from_index(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn to_index(self) -> usize {
                self.0 as usize
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use id;

/// A vector indexed by one kind of id.
#[derive(Clone, Debug)]
pub(crate) struct Table<K, V>(List<V>, PhantomData<K>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(List::default(), PhantomData)
    }
}

impl<K: Id, V> Table<K, V> {
    #[inline]
    pub(crate) fn add(&mut self, row: V) -> K {
        let id = self.next_id();
        self.0.push(row);
        id
    }

    #[inline]
    pub(crate) fn next_id(&self) -> K {
        K::from_index(self.0.len())
    }

    #[inline]
    pub(crate) fn get(&self, id: K) -> Option<&V> {
        self.0.get(id.to_index())
    }

    #[inline]
    pub(crate) fn has(&self, id: K) -> bool {
        id.to_index() < self.0.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + use<K, V> {
        (0..self.0.len()).map(K::from_index)
    }

    /// Makes the table `len` copies of `row`, keeping its memory.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn reset(&mut self, len: usize, row: V)
    where
        V: Clone,
    {
        // A small table is filled faster if the processor can guess how far.
        const GRAIN: usize = 8;
        self.0.clear();
        self.0.resize(len.next_multiple_of(GRAIN), row);
        self.0.truncate(len);
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = List<V>;

    #[inline]
    fn deref(&self) -> &List<V> {
        &self.0
    }
}

impl<K, V> DerefMut for Table<K, V> {
    #[inline]
    fn deref_mut(&mut self) -> &mut List<V> {
        &mut self.0
    }
}

impl<K: Id, V> Index<K> for Table<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, id: K) -> &V {
        #[cfg(test)]
        crate::growth::count_look();
        self.0.get(id.to_index()).unwrap_or_else(|| out_of_bounds())
    }
}

impl<K: Id, V> IndexMut<K> for Table<K, V> {
    #[inline]
    fn index_mut(&mut self, id: K) -> &mut V {
        #[cfg(test)]
        crate::growth::count_look();
        self.0.get_mut(id.to_index()).unwrap_or_else(|| out_of_bounds())
    }
}

/// A run of rows in a pool that many lists share.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Appends `rows` to `pool` and says where they went.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn append<T>(pool: &mut Vec<T>, rows: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(rows);
        Self::new(start, pool.len())
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Its rows.
    #[inline]
    pub(crate) fn of<T>(self, pool: &[T]) -> &[T] {
        #[cfg(test)]
        crate::growth::count_look();
        pool.get(self.range()).unwrap_or_else(|| out_of_bounds())
    }

    #[inline]
    pub(crate) fn of_mut<T>(self, pool: &mut [T]) -> &mut [T] {
        pool.get_mut(self.range()).unwrap_or_else(|| out_of_bounds())
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// One growing list for each id, all linked through a single pool. The newest item comes first.
pub(crate) struct Chains<K, V> {
    heads: Table<K, u32>,
    links: List<(V, u32)>,
}

impl<K, V> Default for Chains<K, V> {
    fn default() -> Self {
        Self { heads: Table::default(), links: List::default() }
    }
}

impl<K: Id, V: Copy> Chains<K, V> {
    const END: u32 = u32::MAX;

    pub(crate) fn reset(&mut self, len: usize) {
        self.heads.reset(len, Self::END);
        self.links.clear();
    }

    #[cfg_attr(not(for_size), inline)]
    pub(crate) fn push(&mut self, id: K, item: V) {
        let next = core::mem::replace(&mut self.heads[id], self.links.len() as u32);
        self.links.push((item, next));
    }

    #[inline]
    pub(crate) fn has(&self, id: K) -> bool {
        self.heads.has(id)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// How many items all the lists have.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.links.len()
    }

    #[inline]
    pub(crate) fn newest(&self, id: K) -> Option<V> {
        self.iter(id).next()
    }

    #[inline]
    pub(crate) fn iter(&self, id: K) -> impl Iterator<Item = V> + '_ {
        let mut at = self.heads.get(id).copied().unwrap_or(Self::END);
        core::iter::from_fn(move || {
            let &(item, next) = self.links.get(at as usize)?;
            at = next;
            Some(item)
        })
    }
}

/// One list for each id, all made at once and stored back to back.
pub(crate) struct Groups<K, V> {
    spans: Table<K, Span>,
    items: List<V>,
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self { spans: Table::default(), items: List::default() }
    }
}

impl<K: Id, V: Copy> Groups<K, V> {
    /// Sorts `pairs` into `len` lists, keeping their order within each.
    pub(crate) fn fill(&mut self, len: usize, pairs: &[(K, V)]) {
        self.spans.reset(len, Span::default());
        for &(id, _) in pairs {
            self.spans[id].end += 1;
        }
        let mut start = 0;
        for span in self.spans.iter_mut() {
            let count = span.end;
            *span = Span { start, end: start };
            start += count;
        }
        self.items.clear();
        self.items.extend(pairs.iter().map(|pair| pair.1));
        for &(id, item) in pairs {
            let span = &mut self.spans[id];
            self.items[span.end as usize] = item;
            span.end += 1;
        }
    }

    /// Where a list lies among [`all`](Self::all) the items.
    #[inline]
    pub(crate) fn span(&self, id: K) -> Span {
        self.spans[id]
    }

    #[inline]
    pub(crate) fn all(&self) -> &[V] {
        &self.items
    }
}

impl<K: Id, V> Index<K> for Groups<K, V> {
    type Output = [V];

    #[inline]
    fn index(&self, id: K) -> &[V] {
        self.spans[id].of(&self.items)
    }
}

/// The numbers of a word's set bits, lowest first.
#[inline]
pub(crate) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let bit = word.trailing_zeros();
        word &= word.checked_sub(1)?;
        // The remainder changes nothing, and spares callers a bounds check.
        Some((bit % u64::BITS) as usize)
    })
}

/// Folds one more word into a hash. Keys are the compiler's own ids and constants, so speed matters most.
#[inline]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(hash ^ word) * u128::from(GOLDEN_RATIO);
    product as u64 ^ (product >> 64) as u64
}
