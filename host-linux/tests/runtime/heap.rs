//! A heap of one-word objects, whose collector moves them all and poisons what it leaves.

use std::cell::Cell;
use std::collections::HashMap;

const CAPACITY: usize = 1 << 14;
const POISON: u64 = 0xdead_dead_dead_dead;

pub(crate) struct Heap {
    words: Vec<Cell<u64>>,
    /// Objects before this one have been collected.
    first_live: usize,
}

impl Heap {
    pub(crate) fn new() -> Self {
        Self { words: Vec::with_capacity(CAPACITY), first_live: 0 }
    }

    pub(crate) fn allocate(&mut self, payload: u64) -> u64 {
        assert!(self.words.len() < CAPACITY);
        self.words.push(Cell::new(payload));
        self.words[self.words.len() - 1].as_ptr() as u64
    }

    fn index(&self, reference: u64) -> usize {
        let index = reference.wrapping_sub(self.words.as_ptr() as u64) as usize / size_of::<u64>();
        assert!((self.first_live..self.words.len()).contains(&index), "{reference:#x} is stale");
        index
    }

    pub(crate) fn payload(&self, reference: u64) -> u64 {
        self.words[self.index(reference)].get()
    }

    /// Moves what `roots` leads to, and returns how many objects that is.
    pub(crate) fn collect(&mut self, roots: impl FnOnce(&mut dyn FnMut(&mut u64))) -> usize {
        let (end, mut moved) = (self.words.len(), HashMap::new());
        roots(&mut |root| {
            if *root != 0 {
                assert!(self.index(*root) < end, "a root was visited twice");
                let payload = self.payload(*root);
                *root = *moved.entry(*root).or_insert_with(|| self.allocate(payload));
            }
        });
        self.words[self.first_live..end].iter().for_each(|word| word.set(POISON));
        self.first_live = end;
        moved.len()
    }
}
