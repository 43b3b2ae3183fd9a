//! Polls of a word that the runtime has already, such as its flags for signals or hooks.

use super::Builder;
use crate::ir::{
    AliasClass, Condition, Instruction, Opcode, Reason, Site, SiteId, State, Type, Value,
};

/// An integer in which the runtime notes requests. Another thread or a signal handler may write it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct PollWord {
    /// Its type.
    pub ty: Type,
    /// Its alias class.
    pub class: AliasClass,
    /// With `offset`, where it is.
    pub address: Value,
    /// Its distance from `address`.
    pub offset: i32,
    /// The bits that stand for a request.
    pub mask: u64,
}

impl Builder<'_> {
    /// Exits to `state`, with [`Reason::Interrupted`], if the word has a request. Clearing it is up to the runtime.
    pub fn poll_word(&mut self, word: PollWord, state: State) -> SiteId {
        let is_quiet = self.is_quiet(word);
        self.guard(is_quiet, Site::at(state).because(Reason::Interrupted))
    }

    /// Runs what `respond` builds, on a cold path, if the word has a request. The code then goes on, unless `respond`
    /// has ended its block. At a function's entry, put this after the stack check and the count.
    pub fn poll_word_with(&mut self, word: PollWord, respond: impl FnOnce(&mut Self)) {
        let (is_quiet, onward, requested) = (self.is_quiet(word), self.block(), self.cold_block());
        self.branch(is_quiet, onward, requested);
        self.switch_to(requested);
        respond(self);
        self.continue_in(onward);
    }

    fn is_quiet(&mut self, PollWord { ty, class, address, offset, mask }: PollWord) -> Value {
        let load = Instruction::new(Opcode::PollLoad, ty, [address]);
        let bits = self.access(load, class, offset, SiteId::NONE);
        let requests = self.binary_immediate(Opcode::And, bits, mask);
        self.compare_immediate(Condition::Equal, requests, 0)
    }
}
