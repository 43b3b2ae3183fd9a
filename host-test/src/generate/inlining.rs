//! What a program offers the inliner, and the statements that speak to that and to the runtime.

use ripcord_core::InlineLimits;
use ripcord_core::ir::{Assumption, Binding, Block, CalleeInfo, PollWord, Profile, Type};

use super::declarations::{CHECKSUM, Declarations, ZERO};
use super::speculation::Freshness;
use super::writer::Writer;
use crate::program::{Body, Program};
use crate::random::Random;

/// Breaking an inlined function's assumption invalidates its caller, which would show what was inlined.
/// So where a program inlines and invalidates, every function makes this assumption and no other.
pub(super) const SHARED: Assumption = Assumption(0);
const ENTRIES: u32 = 1000;

pub(super) fn offer_bodies(program: &mut Program, declared: &Declarations, random: &mut Random) {
    for (function, callable) in declared.functions.iter().enumerate() {
        let info = CalleeInfo {
            binding: if declared.theme.invalidates {
                Binding::Assumed(SHARED)
            } else {
                Binding::Fixed
            },
            profile: random.pick(&[Profile::Complete, Profile::Complete, Profile::Partial]),
            is_resumable: random.percent(5),
            ..CalleeInfo::new(program.functions[function].signature().parameters.len())
        };
        for callee in [callable.direct, callable.indirect] {
            program.bodies.insert(callee, Body { function, info: info.clone() });
        }
    }
    let callee_bytes = random.pick(&[300, 1000, 3000, 3000]);
    program.inlining.limits = InlineLimits {
        callee_bytes,
        chain_bytes: 2 * callee_bytes,
        function_bytes: 3 * callee_bytes,
        recursion: random.between(0, 2),
        ..InlineLimits::default()
    };
}

impl Writer<'_> {
    /// What an embedder puts first in a function.
    pub(super) fn prologue(&mut self) {
        if self.declared.theme.inlines {
            self.assume_shared();
            self.b.count(ENTRIES, None);
            if self.random.percent(40) {
                self.nested(0, Self::stack_slot);
            }
        }
        if self.random.percent(20) {
            self.nested(0, Self::poll);
        }
    }

    pub(super) fn assume_shared(&mut self) {
        if self.declared.theme.shares_assumption() {
            let state = self.any_state(Freshness::NoEffectSince);
            self.b.assume(SHARED, state);
        }
    }

    /// A branch to a region that inlining may leave out, whether or not it really is rare.
    pub(super) fn counted_region(&mut self) {
        let condition = self.condition();
        self.either(condition, |writer, truth| {
            if truth {
                let state = writer.any_state(Freshness::NoEffectSince);
                let times = writer.random.pick(&[0, 0, 1, 10, ENTRIES]);
                writer.b.count(times, Some(state).filter(|_| writer.random.percent(90)));
                if writer.random.percent(10) {
                    writer.b.refuse_inlining(writer.declared.descriptions[1]);
                }
                writer.interlude();
            }
        });
    }

    /// A poll in the entry block may be dropped, so only programs that never interrupt have one.
    pub(super) fn poll(&mut self) {
        if self.random.percent(40) {
            self.poll_word();
        } else if !self.declared.theme.interrupts || self.b.current_block() != Some(Block::ENTRY) {
            let state = self.any_state(Freshness::NoEffectSince);
            self.b.poll(state);
        }
    }

    /// For the same reason, the word at a function's entry stays zero.
    fn poll_word(&mut self) {
        let is_quiet = self.b.current_block() == Some(Block::ENTRY) || self.random.percent(40);
        let (ty, class, address) = (self.integer_type(), self.declared.cells, self.b.context());
        let (offset, mask) =
            (if is_quiet { ZERO } else { CHECKSUM }, self.random.pick(&[1, 0x88, u64::MAX]));
        let word = PollWord { ty, class, address, offset, mask };
        // A forced exit of this poll would take a waiting interrupt, as if it were the thread's own.
        if is_quiet && self.random.percent(50) && !self.declared.theme.interrupts {
            let state = self.any_state(Freshness::NoEffectSince);
            self.b.poll_word(word, state);
        } else {
            let log = self.declared.logs
                [Type::ALL.iter().position(|&other| other == Type::I64).expect("it is a type")];
            let mark = self.b.i64(offset.into());
            self.b.poll_word_with(word, |b| _ = b.call(log, &[mark]));
            self.effects += 1;
        }
    }

    pub(super) fn interruption(&mut self) {
        if self.declared.theme.interrupts {
            self.call(self.declared.interrupt, &[]);
        }
    }
}
