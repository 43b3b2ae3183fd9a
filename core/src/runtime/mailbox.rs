//! A way to tell the runtime of something without holding its lock.
//!
//! A mailbox is a stack that anyone pushes onto and that is only ever emptied whole, so one word is all that is
//! shared. Each letter holds its own link, and posting one therefore allocates nothing.

use alloc::sync::Arc;
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use core::{fmt, ptr};

pub(super) struct Letter<T> {
    content: T,
    is_posted: AtomicBool,
    next: AtomicPtr<Letter<T>>,
}

impl<T> Letter<T> {
    pub(super) fn new(content: T) -> Arc<Self> {
        Arc::new(Self { content, is_posted: false.into(), next: AtomicPtr::default() })
    }
}

impl<T> Deref for Letter<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.content
    }
}

/// It owns one reference to each letter in it.
pub(super) struct Mailbox<T>(AtomicPtr<Letter<T>>, PhantomData<Arc<Letter<T>>>);

impl<T> Mailbox<T> {
    /// Adds a letter, unless that is still waiting to be collected.
    pub(super) fn post(&self, letter: Arc<Letter<T>>) {
        if letter.is_posted.swap(true, SeqCst) {
            return;
        }
        let (posted, mut top) = (Arc::into_raw(letter), self.0.load(Relaxed));
        loop {
            // SAFETY: the reference that was given up keeps the letter alive, and nobody can collect it yet.
            unsafe { &*posted }.next.store(top, Relaxed);
            match self.0.compare_exchange_weak(top, posted.cast_mut(), SeqCst, Relaxed) {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    /// Takes all the letters, the latest first.
    pub(super) fn collect(&self) -> Letters<T> {
        let is_empty = self.0.load(SeqCst).is_null();
        Letters(if is_empty { ptr::null_mut() } else { self.0.swap(ptr::null_mut(), SeqCst) })
    }
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.collect().for_each(drop);
    }
}

impl<T> fmt::Debug for Mailbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mailbox")
    }
}

/// Those that are not read are leaked.
pub(super) struct Letters<T>(*mut Letter<T>);

impl<T> Iterator for Letters<T> {
    type Item = Arc<Letter<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: `post` gave up this reference, and `is_posted` keeps a letter from being in two places.
        let letter = (!self.0.is_null()).then(|| unsafe { Arc::from_raw(self.0) })?;
        self.0 = letter.next.load(Relaxed);
        letter.is_posted.store(false, SeqCst);
        Some(letter)
    }
}
