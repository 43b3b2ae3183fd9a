//! The vector that the compiler keeps its working memory in.
//!
//! The compiler has four hundred vectors, and uses them in thousands of places. A `Vec` leaves code in each of those: to
//! grow it, to report where an index was out of bounds, to create it and to drop it. A [`List`] shares that code.

use alloc::vec::Vec;
use core::mem::{self, ManuallyDrop};
use core::ops::{Deref, DerefMut, Index, IndexMut};
use core::slice::{self, SliceIndex};

/// A `Vec` whose uses take less machine code.
#[derive(Debug)]
pub(crate) struct List<T>(ManuallyDrop<Vec<T>>);

impl<T> List<T> {
    /// Shadows `Vec::push`, which is inlined even where code is optimized for size.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn push(&mut self, item: T) {
        self.0.push(item);
    }

    /// Adds copies of `item` until it is at least this long.
    pub(crate) fn grow_to(&mut self, len: usize, item: T)
    where
        T: Clone,
    {
        if self.len() < len {
            self.0.resize(len, item);
        }
    }
}

impl<T> Default for List<T> {
    #[inline(never)]
    fn default() -> Self {
        Self(ManuallyDrop::new(Vec::new()))
    }
}

impl<T: Clone> Clone for List<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    /// Keeps its memory, which a derived `Clone` would not.
    fn clone_from(&mut self, source: &Self) {
        Vec::clone_from(self, source);
    }
}

impl<T> Drop for List<T> {
    #[inline(never)]
    fn drop(&mut self) {
        drop(mem::take::<Vec<T>>(self));
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T, I: SliceIndex<[T]>> Index<I> for List<T> {
    type Output = I::Output;

    #[inline]
    fn index(&self, index: I) -> &I::Output {
        self.0.get(index).unwrap_or_else(|| out_of_bounds())
    }
}

impl<T, I: SliceIndex<[T]>> IndexMut<I> for List<T> {
    #[inline]
    fn index_mut(&mut self, index: I) -> &mut I::Output {
        self.0.get_mut(index).unwrap_or_else(|| out_of_bounds())
    }
}

impl<T> Extend<T> for List<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        if cfg!(for_size) {
            items.into_iter().for_each(|item| self.push(item));
        } else {
            self.0.extend(items);
        }
    }
}

impl<'a, T: Copy> Extend<&'a T> for List<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = &'a T>>(&mut self, items: I) {
        self.0.extend(items);
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut List<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

/// It takes nothing, so all the checks in a function share one call, and none keeps its index in a register for it.
#[cold]
#[inline(never)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn out_of_bounds() -> ! {
    panic!("an index is beyond its table")
}
