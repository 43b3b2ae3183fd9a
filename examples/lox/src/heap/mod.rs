//! The heap: bump allocation in one of two spaces, and a copying collector that swaps them.
//!
//! There are no generations, so stores need no barrier. Allocation takes two steps: make room, which
//! may collect, then [`Heap::allocate`], which cannot. Nothing moves between the second step and the
//! filling of the object.

mod object;
mod rope;

use alloc::vec::Vec;
use core::hash::BuildHasher;
use core::{mem, ptr};

use hashbrown::{DefaultHashBuilder, HashTable};
pub(crate) use object::*;
pub(crate) use rope::*;

use crate::class::Classes;
use crate::value::{NUMBER_OFFSET, Value};

/// The smallest space, which fits the second-level cache.
const MIN_WORDS: usize = 1 << 16;
/// Sizes and offsets must fit in half a header.
const MAX_WORDS: usize = u32::MAX as usize;
/// A space is this many times what the last collection had to visit, and as much again up to a limit:
/// touching new pages costs a large heap more than the collections that they would save.
const GROWTH: usize = 2;
const MAX_EXTRA_WORDS: usize = 1 << 22;
/// For the same reason, a space is given back only when it is this many times too large.
const SHRINKAGE: usize = 64;
/// An object of no more than this is copied as if it had this size, which takes no loop and no call.
const SMALL_WORDS: usize = 8;
/// Neither a valid header nor a mapped address, so that a stale pointer fails at once.
const POISON: u64 = 0x0001_dead_f0f0_f0f0;

/// When to collect.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Collect {
    /// When the heap is full.
    #[default]
    WhenFull,
    /// Before every allocation, overwriting the old objects, to expose a missed root.
    Always,
}

/// The system would not provide a larger space.
pub(crate) struct OutOfMemory;

pub(crate) struct Heap {
    /// The next free word. Compiled code bumps it too.
    pub(crate) top: *mut u64,
    pub(crate) limit: *mut u64,
    /// Only the capacity of the two spaces is used.
    space: Vec<u64>,
    spare: Vec<u64>,
    next_size: usize,
    pace: Collect,
    /// Every live string. It does not keep them alive.
    strings: HashTable<Object>,
    hasher: DefaultHashBuilder,
}

impl Heap {
    pub(crate) fn new(pace: Collect) -> Self {
        let mut space = Vec::new();
        Self {
            top: space.as_mut_ptr(),
            limit: space.as_mut_ptr(),
            space,
            spare: Vec::new(),
            next_size: MIN_WORDS,
            pace,
            strings: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub(crate) fn has_room(&self, words: usize) -> bool {
        words <= words_between(self.top, self.limit)
    }

    /// Makes an object whose words are all nil.
    pub(crate) fn allocate(&mut self, shape: Shape, words: usize) -> Object {
        assert!(self.has_room(words));
        let object = Object::at(self.top);
        self.top = self.top.wrapping_add(words);
        object.set_word(0, shape.header(words));
        (1..words).for_each(|word| object.set(word, Value::NIL));
        object
    }

    /// Finds or makes the one string with these bytes. There must be room for it.
    pub(crate) fn intern(&mut self, bytes: &[u8]) -> Object {
        let hash = self.hasher.hash_one(bytes);
        if let Some(&known) = self.strings.find(hash, |string| string.as_bytes() == Some(bytes)) {
            return known;
        }
        let string = self.allocate(Shape::STRING, Object::string_words(bytes.len()));
        string.fill_string(bytes, hash);
        self.strings.insert_unique(hash, string, |string| string.string_hash());
        string
    }

    /// Starts a collection that will leave room for `wanted` words.
    pub(crate) fn begin_collection(&mut self, wanted: usize) -> Result<Collector, OutOfMemory> {
        let needed = words_between(self.space.as_mut_ptr(), self.top) + wanted;
        let size = needed.max(self.next_size.min(MAX_WORDS));
        if size > MAX_WORDS {
            return Err(OutOfMemory);
        }
        if !(size + SMALL_WORDS..size * SHRINKAGE).contains(&self.spare.capacity()) {
            self.spare = Vec::new();
            // Rounding up spares a new mapping for each small change in the live size.
            self.spare
                .try_reserve_exact(size.next_power_of_two() + SMALL_WORDS)
                .map_err(|_| OutOfMemory)?;
        }
        let start = self.spare.as_mut_ptr();
        if start.wrapping_add(size) as u64 >= NUMBER_OFFSET {
            return Err(OutOfMemory);
        }
        Ok(Collector { start, free: start, size, wanted, visited: 0 })
    }

    /// Forgets what was not copied, and swaps the spaces.
    pub(crate) fn finish_collection(&mut self, collector: Collector, classes: &mut Classes) {
        classes.sweep(|class| collector.survivor(class));
        self.strings
            .retain(|string| collector.survivor(*string).map(|new| *string = new).is_some());

        let live = words_between(collector.start, collector.free);
        let grown = (live + collector.visited + collector.wanted) * GROWTH;
        self.next_size = MIN_WORDS.max(grown + grown.min(MAX_EXTRA_WORDS));
        let room = match self.pace {
            Collect::WhenFull => (collector.size.min(self.next_size)) - live,
            Collect::Always => {
                let start = self.space.as_mut_ptr();
                // SAFETY: these words are in the old space, which nothing may use any more.
                (0..words_between(start, self.top))
                    .for_each(|at| unsafe { *start.add(at) = POISON });
                collector.wanted
            }
        };
        mem::swap(&mut self.space, &mut self.spare);
        self.top = collector.free;
        self.limit = self.top.wrapping_add(room);
    }
}

fn words_between(start: *mut u64, end: *mut u64) -> usize {
    (end.addr() - start.addr()) / size_of::<u64>()
}

/// A collection in progress: Cheney's algorithm.
pub(crate) struct Collector {
    start: *mut u64,
    free: *mut u64,
    size: usize,
    wanted: usize,
    /// The number of roots, which cost time as live words do.
    visited: usize,
}

impl Collector {
    /// Keeps a root alive and updates it. Each root must be visited once.
    pub(crate) fn visit(&mut self, root: &mut Value) {
        self.visited += 1;
        *root = self.forward(*root);
    }

    /// Notes a search for roots that took about as long as copying `words`.
    pub(crate) fn count_work(&mut self, words: usize) {
        self.visited += words;
    }

    #[inline(always)]
    fn forward(&mut self, value: Value) -> Value {
        // Compiled code that builds a cycle leaves a field null until the next object exists.
        let Some(object) = value.as_object().filter(|_| value.0 != 0) else { return value };
        if let Some(copy) = self.survivor(object) {
            return copy.into();
        }
        let (copy, words) = (self.free, object.words());
        // SAFETY: the new space is as large as all that the old one holds, and is apart from it. Both
        // end in some slack.
        unsafe {
            match words {
                ..=SMALL_WORDS => ptr::copy_nonoverlapping(object.address(), copy, SMALL_WORDS),
                _ => ptr::copy_nonoverlapping(object.address(), copy, words),
            }
        }
        self.free = copy.wrapping_add(words);
        object.set_moved_to(words_between(self.start, copy));
        Object::at(copy).into()
    }

    pub(crate) fn survivor(&self, old: Object) -> Option<Object> {
        old.moved_to().map(|offset| Object::at(self.start.wrapping_add(offset)))
    }

    /// Copies all that the visited roots reach.
    pub(crate) fn copy_reachable(&mut self, classes: &mut Classes) {
        let (mut next, mut last_instance) = (self.start, None);
        while next < self.free {
            let object = Object::at(next);
            let (shape, words) = (object.shape(), object.words());
            next = next.wrapping_add(words);
            match shape.kind() {
                Kind::String => continue,
                Kind::Instance if last_instance.replace(shape) != Some(shape) => {
                    self.forward(classes.of_instance(shape).object);
                }
                Kind::Class => classes.trace(object, |value| self.forward(value)),
                _ => {}
            }
            (1..words).for_each(|word| object.set(word, self.forward(object.get(word))));
        }
    }
}
