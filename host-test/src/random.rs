//! Seeded randomness. It is written out here so that a seed names the same program for ever.

/// Folds a word into a hash.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    const ODD_MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];
    let scramble = |x: u64, by: u64| (x ^ x >> 32).wrapping_add(by).wrapping_mul(by);
    let mixed = ODD_MULTIPLIERS.into_iter().fold(hash.rotate_left(23) ^ word, scramble);
    mixed ^ mixed >> 32
}

/// A stream of pseudo-random choices.
#[derive(Clone, Debug)]
pub struct Random {
    key: u64,
    drawn: u64,
}

impl Random {
    /// The stream that a seed names.
    pub fn new(seed: u64) -> Self {
        Self { key: mix(seed, seed), drawn: 0 }
    }

    /// Any word.
    pub fn word(&mut self) -> u64 {
        self.drawn += 1;
        mix(self.key, self.drawn)
    }

    /// A number below `end`, which must not be zero.
    pub fn below(&mut self, end: usize) -> usize {
        (self.word() % end as u64) as usize
    }

    /// A number from `low` to `high`, both included.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.below(high - low + 1)
    }

    /// True so many times in a hundred.
    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// One of the choices, of which there must be some.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Puts the items in any order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }
}
