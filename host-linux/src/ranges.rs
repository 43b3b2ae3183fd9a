//! The addresses of all reservations whose code may fault, for a signal handler to read.
//!
//! The list only grows, and a reservation that goes leaves its node to the next. A range is one word, so
//! a reader needs no lock and never sees half of a change.

use std::iter;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::forks;
use crate::mapping::PAGE_BYTES;

/// The low bits of a range count its pages, and the rest are the number of its first page.
const COUNT_BITS: u32 = 20;
/// More than a runtime accepts.
const MOST_PAGES: usize = (1 << COUNT_BITS) - 1;
const FREE: usize = 0;

#[derive(Debug, Default)]
struct Node {
    range: AtomicUsize,
    /// Reading it never blocks.
    next: OnceLock<Box<Node>>,
}

static FIRST: Node = Node { range: AtomicUsize::new(FREE), next: OnceLock::new() };

/// Keeps a range in the list.
#[derive(Debug)]
pub(crate) struct Listing(&'static Node);

impl Listing {
    pub(crate) fn new(pages: NonNull<[u8]>) -> Self {
        let count = MOST_PAGES.min(pages.len() / PAGE_BYTES);
        let range = (pages.addr().get() / PAGE_BYTES) << COUNT_BITS | count;
        let mut node = &FIRST;
        while node.range.compare_exchange(FREE, range, Ordering::AcqRel, Ordering::Relaxed).is_err()
        {
            node = forks::get_or_init(&node.next, Box::default).as_ref();
        }
        Self(node)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.range.store(FREE, Ordering::Release);
    }
}

pub(crate) fn contains(address: usize) -> bool {
    iter::successors(Some(&FIRST), |node| node.next.get().map(Box::as_ref)).any(|node| {
        let range = node.range.load(Ordering::Acquire);
        (address / PAGE_BYTES).wrapping_sub(range >> COUNT_BITS) < range & MOST_PAGES
    })
}
