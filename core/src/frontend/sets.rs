//! Sets of slots that share their parts.
//!
//! In a frame of at most 64 slots, a set is the bits of a word. In a larger one it is a tree with such words for leaves,
//! whose nodes are interned. Equal sets are then the same word, and an operation costs only the parts in which its operands
//! differ from those seen before. Rows of bits would cost instructions times slots.

use alloc::vec;
use alloc::vec::Vec;
use core::array;
use core::ops::{ControlFlow, Range};

use hashbrown::HashTable;

use crate::table::mix;

const LEAF_SLOTS: usize = u64::BITS as usize;
const FAN_OUT: usize = 8;

/// At level zero it is bits, and above that the index of a node. The default is empty at every level.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) struct Set(u64);

const EMPTY: Set = Set(0);

type Node = [Set; FAN_OUT];

/// How many slots a set of this level covers.
#[inline]
fn width(level: u32) -> usize {
    LEAF_SLOTS << (level * FAN_OUT.ilog2())
}

/// One function's sets. The methods recurse once for each level, and there are at most four.
#[derive(Clone, Debug, Default)]
pub(super) struct Sets {
    /// The level of whole sets.
    top: u32,
    nodes: Vec<Node>,
}

impl Sets {
    #[inline]
    pub(super) fn contains(&self, mut set: Set, slot: usize) -> bool {
        for level in (0..self.top).rev() {
            set = self.nodes[set.0 as usize][slot / width(level) % FAN_OUT];
        }
        set.0 >> (slot % LEAF_SLOTS) & 1 != 0
    }

    /// Visits the members of `set` that `without` lacks, in ascending order.
    #[inline]
    pub(super) fn difference(
        &self,
        set: Set,
        without: Set,
        visit: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) {
        _ = self.visit_part(self.top, 0, [set, without], visit);
    }

    fn visit_part(
        &self,
        level: u32,
        first_slot: usize,
        [set, without]: [Set; 2],
        visit: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if level == 0 {
            let mut bits = set.0 & !without.0;
            while bits != 0 {
                visit(first_slot + bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
            }
        } else if set != without && set != EMPTY {
            for child in 0..FAN_OUT {
                let parts = [set, without].map(|parent| self.nodes[parent.0 as usize][child]);
                self.visit_part(level - 1, first_slot + child * width(level - 1), parts, visit)?;
            }
        }
        ControlFlow::Continue(())
    }
}

/// Makes sets.
#[derive(Default)]
pub(super) struct SetMaker {
    pub(super) sets: Sets,
    interned: HashTable<Set>,
    /// By level and operands. Without this, each of many jumps to one block would merge the same large sets again.
    unions: HashTable<([u64; 3], Set)>,
}

fn hash(words: &[u64]) -> u64 {
    words.iter().fold(1, |hash, &word| mix(hash, word))
}

impl SetMaker {
    pub(super) fn new(slots: usize) -> Self {
        let top = (0..).take_while(|&level| width(level) < slots).count() as u32;
        let nodes = if top == 0 { Vec::new() } else { vec![[EMPTY; FAN_OUT]] };
        Self { sets: Sets { top, nodes }, ..Self::default() }
    }

    /// Makes all of `slots`, which must not be empty, members or not.
    #[inline]
    pub(super) fn assign(&mut self, set: Set, slots: &Range<u32>, are_members: bool) -> Set {
        self.assign_part(self.sets.top, set, slots.start as usize..slots.end as usize, are_members)
    }

    #[inline]
    fn assign_part(&mut self, level: u32, set: Set, slots: Range<usize>, are_members: bool) -> Set {
        if level > 0 {
            return self.assign_children(level, set, slots, are_members);
        }
        let bits = u64::MAX >> (LEAF_SLOTS - (slots.end - slots.start)) << slots.start;
        Set(if are_members { set.0 | bits } else { set.0 & !bits })
    }

    #[inline(never)]
    fn assign_children(
        &mut self,
        level: u32,
        set: Set,
        slots: Range<usize>,
        are_members: bool,
    ) -> Set {
        let (mut node, stride) = (self.sets.nodes[set.0 as usize], width(level - 1));
        let children = node.iter_mut().zip((0..slots.end).step_by(stride));
        for (child, first) in children.skip(slots.start / stride) {
            let part = slots.start.saturating_sub(first)..stride.min(slots.end - first);
            *child = self.assign_part(level - 1, *child, part, are_members);
        }
        self.intern(node)
    }

    #[inline]
    pub(super) fn union(&mut self, one: Set, other: Set) -> Set {
        self.unite_part(self.sets.top, one, other)
    }

    #[inline]
    fn unite_part(&mut self, level: u32, one: Set, other: Set) -> Set {
        // Of two indexes that are equal, or of which one is zero, this gives the other.
        if level == 0 || one == other || one == EMPTY || other == EMPTY {
            return Set(one.0 | other.0);
        }
        self.unite_children(level, one, other)
    }

    #[inline(never)]
    fn unite_children(&mut self, level: u32, one: Set, other: Set) -> Set {
        let key = [level.into(), one.0, other.0];
        if let Some(known) = self.unions.find(hash(&key), |known| known.0 == key) {
            return known.1;
        }
        let [left, right] = [one, other].map(|set| self.sets.nodes[set.0 as usize]);
        let node = array::from_fn(|child| self.unite_part(level - 1, left[child], right[child]));
        let union = self.intern(node);
        self.unions.insert_unique(hash(&key), (key, union), |known| hash(&known.0));
        union
    }

    fn intern(&mut self, node: Node) -> Set {
        if node == [EMPTY; FAN_OUT] {
            return EMPTY;
        }
        let (nodes, hash_of) = (&mut self.sets.nodes, |node: Node| hash(&node.map(|set| set.0)));
        if let Some(&set) = self.interned.find(hash_of(node), |set| nodes[set.0 as usize] == node) {
            return set;
        }
        let set = Set(nodes.len() as u64);
        nodes.push(node);
        self.interned.insert_unique(hash_of(node), set, |set| hash_of(nodes[set.0 as usize]));
        set
    }
}
