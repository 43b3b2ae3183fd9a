//! What the interpreter has seen of each function.

use ripcord_core::ir::TypeSet;

use crate::interpret::Frame;
use crate::program::{Function, Op};
use crate::value::{Value, types};

/// After so many failed guesses an instruction is left to the runtime.
const MOST_MISSES: u8 = 2;
/// So many exceptions at an instruction make its handler hot.
const HOT_FAILURES: u8 = 2;

/// The class of a receiver, or the function of a callee.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Key {
    #[default]
    None,
    One(usize),
    Many,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Feedback {
    pub(super) is_reached: bool,
    /// Of the first two operands.
    pub(super) types: [TypeSet; 2],
    pub(super) key: Key,
    failures: u8,
    misses: u8,
}

impl Feedback {
    pub(super) fn fails_often(&self) -> bool {
        self.failures >= HOT_FAILURES
    }

    pub(super) fn has_misled(&self) -> bool {
        self.misses >= MOST_MISSES
    }
}

pub(crate) struct Profile {
    /// Beside the code.
    pub(super) feedback: Vec<Feedback>,
}

impl Profile {
    pub(crate) fn new(function: &Function) -> Self {
        Self { feedback: vec![Feedback::default(); function.code.len()] }
    }

    /// Notes an instruction that is about to run.
    #[inline]
    pub(crate) fn observe(&mut self, op: Op, frame: &Frame) {
        let (feedback, operands) = (&mut self.feedback[frame.position], frame.top(op.traffic().0));
        feedback.is_reached = true;
        for (seen, operand) in feedback.types.iter_mut().zip(operands) {
            *seen = *seen | operand.ty();
        }
        let subject = match (op, operands) {
            (Op::CallMethod(_), [Value::NULL, subject, ..]) | (_, [subject, ..]) => *subject,
            (_, []) => return,
        };
        let key = match subject.ty() {
            types::INSTANCE | types::FUNCTION | types::TUPLE => Key::One(subject.shape()),
            types::BOUND => Key::One(subject.field(0).shape()),
            _ => return,
        };
        feedback.key = if [Key::None, key].contains(&feedback.key) { key } else { Key::Many };
    }

    pub(crate) fn note_failure(&mut self, position: usize) {
        let failures = &mut self.feedback[position].failures;
        *failures = failures.saturating_add(1);
    }

    pub(super) fn note_miss(&mut self, position: usize) {
        let feedback = &mut self.feedback[position];
        feedback.misses = feedback.misses.saturating_add(feedback.is_reached.into());
    }
}
