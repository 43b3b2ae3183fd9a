//! What the embedder can say about inlining, and the costs that compilers remember for it.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicU32, Ordering};

use hashbrown::HashSet;

use crate::ir::{Callee, Entry, Function, Instruction, Opcode, Target, TypeSet};
use crate::table::mix;

/// Sizes are estimated bytes of machine code.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct InlineLimits {
    /// The largest region of one callee.
    pub callee_bytes: u32,
    /// The most for a callee together with the callers that it is nested in.
    pub chain_bytes: u32,
    /// The most for all callees in one function. The hottest calls get it first.
    pub function_bytes: u32,
    /// The most inlined frames within each other.
    pub depth: usize,
    /// The most times that one function is inlined within itself, directly or not.
    pub recursion: usize,
    /// The most interpreter slots that the frames of one chain hold.
    pub stack_slots: u32,
}

impl Default for InlineLimits {
    fn default() -> Self {
        Self {
            callee_bytes: 700,
            chain_bytes: 1200,
            function_bytes: 2000,
            depth: 6,
            recursion: 1,
            stack_slots: 1024,
        }
    }
}

/// A compiler's inlining policy.
#[derive(Clone, Default, Debug)]
pub struct Inlining {
    /// The budgets.
    pub limits: InlineLimits,
    /// Functions that are never inlined. One that builders declare is [`Callee::keyed`].
    pub denied: HashSet<Callee>,
    /// Give compilers that work from one schema clones of one cache, and they learn from each other.
    pub costs: CostCache,
}

/// The costs of specialized callees, by callee, version and argument types. It saves building a body
/// that will not fit. It takes no locks: an entry is one word, and a newer one may displace it.
#[derive(Clone, Debug)]
pub struct CostCache(Arc<[AtomicU32]>);

/// Picks a word of the cache, and has the tag that the word must hold.
#[derive(Clone, Copy)]
pub(super) struct CostKey(u64);

impl CostKey {
    /// A builder's key may stand for another callee in the next function. So such a callee is known by its entry, which
    /// is never given out twice, and without one its cost is not remembered.
    pub(super) fn new(
        callee: Callee,
        target: Target,
        version: u32,
        arguments: &[TypeSet],
        limit: u32,
    ) -> Option<Self> {
        let (identity, runtime) = match (callee.key(), target) {
            (None, _) => (callee.0.into(), 0),
            (Some(_), Target::Entry(Entry { number, runtime: Some(runtime), generation })) => {
                let add = |hash, part| mix(hash, u64::from(part) << 32);
                ([number, generation].into_iter().fold(callee.0.into(), add), runtime.get())
            }
            (Some(_), _) => return None,
        };
        let start = mix(mix(identity, u64::from(version) << 32), limit.into());
        let hash = arguments.iter().fold(start, |hash, types| mix(hash, u64::from(types.0) + 1));
        // The runtime changes only the tag, so that the same costs displace each other in every run.
        Some(Self(hash ^ mix(0, runtime.into()) << 32))
    }

    /// Never zero, which is an empty word.
    fn tag(self) -> u32 {
        ((self.0 >> 32) as u32 | 1 << 31) & !CostCache::COST_MASK
    }
}

impl Default for CostCache {
    fn default() -> Self {
        Self((0..Self::WORDS).map(|_| AtomicU32::new(0)).collect())
    }
}

impl CostCache {
    const WORDS: usize = 1024;
    const COST_MASK: u32 = (1 << 13) - 1;

    pub(super) fn get(&self, key: CostKey) -> Option<u32> {
        let word = self.0[key.0 as usize % Self::WORDS].load(Ordering::Relaxed);
        (word & !Self::COST_MASK == key.tag()).then_some(word & Self::COST_MASK)
    }

    pub(super) fn insert(&self, key: CostKey, cost: u32) {
        self.0[key.0 as usize % Self::WORDS]
            .store(key.tag() | cost.min(Self::COST_MASK), Ordering::Relaxed);
    }
}

/// Roughly the bytes of machine code for an instruction.
pub(super) fn cost_of(function: &Function, instruction: &Instruction) -> u32 {
    let operands = function.operands(instruction).len() as u32;
    match instruction.opcode {
        Opcode::State
        | Opcode::Count
        | Opcode::HasType
        | Opcode::Expect
        | Opcode::Adopt
        | Opcode::RefuseInlining
        | Opcode::KeepAlive => 0,
        Opcode::Jump | Opcode::Return => 1,
        Opcode::Call if instruction.variant == Instruction::REPEATED_CALL => 0,
        Opcode::Call | Opcode::TailCall => 12 + 4 * operands,
        Opcode::Allocate => 24 + 4 * operands,
        Opcode::Exchange => 24,
        Opcode::Switch => 24 + 4 * function.cases(instruction).len() as u32,
        _ if instruction.site().is_some() => 8,
        _ => 4,
    }
}

#[cfg(test)]
mod tests {
    use core::num::NonZero;

    use super::*;

    #[test]
    fn a_callee_has_the_same_word_in_every_runtime_and_another_tag() {
        let [first, second] = [1, 2].map(|runtime| {
            let entry = Entry { number: 7, runtime: NonZero::new(runtime), generation: 0 };
            CostKey::new(Callee::keyed(3), Target::Entry(entry), 0, &[], 700).unwrap()
        });
        assert_eq!(first.0 as usize % CostCache::WORDS, second.0 as usize % CostCache::WORDS);
        assert_ne!(first.tag(), second.tag());
    }
}
