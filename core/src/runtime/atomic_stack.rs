//! A lock-free stack, through which threads tell the runtime of something without holding its lock.
//!
//! This is Treiber's stack ("Systems Programming: Coping with Parallelism"). It is only ever emptied whole, so it has
//! no ABA problem. Each node holds its own link, so pushing allocates nothing.

use alloc::sync::Arc;
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use core::{fmt, ptr};

pub(super) struct Node<T> {
    content: T,
    is_linked: AtomicBool,
    next: AtomicPtr<Node<T>>,
}

impl<T> Node<T> {
    pub(super) fn new(content: T) -> Arc<Self> {
        Arc::new(Self { content, is_linked: false.into(), next: AtomicPtr::default() })
    }
}

impl<T> Deref for Node<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.content
    }
}

/// It owns one reference to each node in it.
pub(super) struct AtomicStack<T>(AtomicPtr<Node<T>>, PhantomData<Arc<Node<T>>>);

impl<T> AtomicStack<T> {
    /// Adds a node, unless it is on the stack already.
    pub(super) fn push(&self, node: Arc<Node<T>>) {
        if node.is_linked.swap(true, SeqCst) {
            return;
        }
        let (pushed, mut top) = (Arc::into_raw(node), self.0.load(Relaxed));
        loop {
            // SAFETY: the reference that was given up keeps the node alive, and nobody can take it yet.
            unsafe { &*pushed }.next.store(top, Relaxed);
            match self.0.compare_exchange_weak(top, pushed.cast_mut(), SeqCst, Relaxed) {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    /// Takes all the nodes, the latest first.
    pub(super) fn take_all(&self) -> Drain<T> {
        let is_empty = self.0.load(SeqCst).is_null();
        Drain(if is_empty { ptr::null_mut() } else { self.0.swap(ptr::null_mut(), SeqCst) })
    }
}

impl<T> Default for AtomicStack<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<T> Drop for AtomicStack<T> {
    fn drop(&mut self) {
        self.take_all().for_each(drop);
    }
}

impl<T> fmt::Debug for AtomicStack<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AtomicStack")
    }
}

/// The nodes that have been taken off a stack. Those that are not iterated over are leaked.
pub(super) struct Drain<T>(*mut Node<T>);

impl<T> Iterator for Drain<T> {
    type Item = Arc<Node<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: `push` gave up this reference, and `is_linked` keeps a node from being in two places.
        let node = (!self.0.is_null()).then(|| unsafe { Arc::from_raw(self.0) })?;
        self.0 = node.next.load(Relaxed);
        node.is_linked.store(false, SeqCst);
        Some(node)
    }
}
