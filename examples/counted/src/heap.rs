//! The heap, which knows every live object and checks every count.
//!
//! What is freed gets a count of zero, no type and poisoned fields, and stays in quarantine. A later retain,
//! release or write shows when it leaves. A later read finds an integer that no program computes.

use std::cell::Cell;
use std::collections::VecDeque;
use std::num::NonZero;
use std::rc::Rc;

use ripcord_core::ir::TypeSet;

use super::generators::Sleep;
use super::value::{Value, offset};

const QUARANTINED_BLOCKS: usize = 1 << 12;
const MOST_VIOLATIONS: usize = 8;
const POISON: Value = Value::int(-0x0dea_dbad);
const IMMORTAL: u64 = 1 << 63;
const HEADER_WORDS: usize = offset::field(0) as usize / size_of::<u64>();

/// Memory whose address compiled code has.
#[derive(Clone, Default)]
pub(super) struct Words(Rc<[Cell<u64>]>);

impl Words {
    pub(super) fn zeroed(len: usize) -> Self {
        Self(std::iter::repeat_n(Cell::new(0), len).collect())
    }

    pub(super) fn address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    pub(super) fn cells(&self) -> &[Cell<u64>] {
        &self.0
    }
}

/// A live object, and what it has besides its words.
pub(super) struct Block {
    words: Words,
    pub(super) items: Option<Words>,
    pub(super) sleep: Option<Sleep>,
    /// Orders the objects whose finalizers are still to run.
    pub(super) serial: Option<u64>,
}

impl Block {
    pub(super) fn object(&self) -> Value {
        Value(self.words.address())
    }

    pub(super) fn fields(&self) -> &[Cell<u64>] {
        &self.words.cells()[HEADER_WORDS..]
    }
}

#[derive(Default)]
pub(super) struct Heap {
    pub(super) live: Vec<Block>,
    immortal: Vec<Words>,
    /// Each with how many of its first words are zero.
    quarantine: VecDeque<(Words, usize)>,
    pub(super) allocations: u32,
    pub(super) failing_allocation: Option<NonZero<u32>>,
    pub(super) count_operations: u64,
    pub(super) violations: Vec<String>,
}

fn object(count: u64, ty: TypeSet, shape: usize, words: &Words) -> Value {
    let object = Value(words.address());
    object.word(offset::COUNT).set(count);
    object.word(offset::TYPE).set(ty.0.into());
    object.word(offset::SHAPE).set(shape as u64);
    object
}

impl Heap {
    #[cold]
    pub(super) fn violation(&mut self, text: String) {
        if self.violations.len() < MOST_VIOLATIONS {
            self.violations.push(text);
        }
    }

    pub(super) fn immortal(&mut self, ty: TypeSet, shape: usize) -> Value {
        object(IMMORTAL, ty, shape, self.immortal.push_mut(Words::zeroed(HEADER_WORDS)))
    }

    pub(super) fn words(&mut self, len: usize) -> Option<Words> {
        self.allocations = self.allocations.saturating_add(1);
        (NonZero::new(self.allocations) != self.failing_allocation).then(|| Words::zeroed(len))
    }

    /// An object with one reference, and null in its fields.
    pub(super) fn allocate(&mut self, ty: TypeSet, shape: usize, fields: usize) -> Option<Value> {
        let words = self.words(HEADER_WORDS + fields)?;
        let object = object(1, ty, shape, &words);
        object.word(offset::PLACE).set(self.live.len() as u64);
        self.live.push(Block { words, items: None, sleep: None, serial: None });
        Some(object)
    }

    pub(super) fn place(object: Value) -> usize {
        object.word(offset::PLACE).get() as usize
    }

    pub(super) fn block(&mut self, object: Value) -> &mut Block {
        &mut self.live[Self::place(object)]
    }

    /// Whether a value is an object with a count.
    #[inline]
    pub(super) fn is_mortal(value: Value) -> bool {
        value.is_object() && value.word(offset::COUNT).get() < IMMORTAL
    }

    /// Adds to a value's count. Says whether that has reached zero.
    #[inline]
    pub(super) fn count(&mut self, value: Value, change: i64) -> bool {
        if !Self::is_mortal(value) {
            return false;
        }
        let count = value.word(offset::COUNT);
        if count.get() == 0 {
            self.violation(format!(
                "a freed object is {}",
                if change > 0 { "retained" } else { "released" }
            ));
            return false;
        }
        self.count_operations += 1;
        count.set(count.get().wrapping_add_signed(change));
        count.get() == 0
    }

    pub(super) fn free(&mut self, object: Value) {
        let place = Self::place(object);
        let Block { words, items, .. } = self.live.swap_remove(place);
        if let Some(moved) = self.live.get(place) {
            moved.object().word(offset::PLACE).set(place as u64);
        }
        self.retire(words, HEADER_WORDS);
        items.into_iter().for_each(|items| self.retire(items, 0));
    }

    pub(super) fn retire(&mut self, words: Words, zeros: usize) {
        let (header, rest) = words.cells().split_at(zeros);
        header.iter().for_each(|word| word.set(0));
        rest.iter().for_each(|word| word.set(POISON.0));
        self.quarantine.push_back((words, zeros));
        if self.quarantine.len() > QUARANTINED_BLOCKS {
            self.discharge();
        }
    }

    /// Says whether there was anything in quarantine.
    fn discharge(&mut self) -> bool {
        let Some((words, zeros)) = self.quarantine.pop_front() else { return false };
        let (header, rest) = words.cells().split_at(zeros);
        if header.iter().any(|word| word.get() != 0) {
            self.violation("a freed object's count was changed".into());
        } else if rest.iter().any(|word| word.get() != POISON.0) {
            self.violation("freed memory was written".into());
        }
        true
    }

    /// Call it once every reference has been given up.
    pub(super) fn audit(&mut self) {
        while self.discharge() {}
        if self.immortal.iter().any(|words| words.cells()[0].get() != IMMORTAL) {
            self.violation("an immortal object's count was changed".into());
        }
        if !self.live.is_empty() {
            self.violation(format!("{} objects have leaked", self.live.len()));
        }
    }
}
