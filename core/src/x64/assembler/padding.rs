//! Loop alignment: pads before an innermost loop, if the processor can then fetch it in fewer cycles.
//!
//! A processor fetches from one cache line at a time, and only so many instructions: twelve, on Zen 5. So a loop of up to
//! twelve should lie in one line. A longer one should not start a line, as that line would then take two fetches, and
//! the loop up to twice as long. It should start near the middle. Padding runs each time that its loop is entered, so a
//! loop that lies well by chance gets none, and nor does one so long that a fetch more hardly counts.

use core::ops::RangeInclusive;

use super::{Assembler, Gap, GapKind, Mark};
use crate::x64::abi::CODE_ALIGNMENT;

const LINE: u32 = CODE_ALIGNMENT as u32;
/// Jumps are not counted, since most fuse with the instruction before them.
const INSTRUCTIONS_PER_FETCH: u32 = 12;
const MOST_INSTRUCTIONS: u32 = 3 * INSTRUCTIONS_PER_FETCH;
/// The offsets in a line at which a loop of more than one fetch may start.
const MIDDLE: RangeInclusive<u32> = 24..=36;

#[derive(Clone, Copy)]
pub(in crate::x64) struct LoopStart {
    gap: usize,
    /// How many come before it.
    instructions: u32,
}

pub(super) struct PaddedLoop {
    gap: usize,
    end: Mark,
    is_one_fetch: bool,
}

impl Assembler {
    /// Leaves a place for padding, which stays empty unless [`end_loop`](Self::end_loop) is called.
    pub(in crate::x64) fn start_loop(&mut self) -> LoopStart {
        self.gap(0, GapKind::Padding);
        LoopStart { gap: self.gaps.len() - 1, instructions: self.buffer.instructions }
    }

    /// Loops must not overlap.
    pub(in crate::x64) fn end_loop(&mut self, LoopStart { gap, instructions }: LoopStart) {
        let instructions = self.buffer.instructions - instructions;
        if instructions <= MOST_INSTRUCTIONS {
            let is_one_fetch = instructions <= INSTRUCTIONS_PER_FETCH;
            self.padded_loops.push(PaddedLoop { gap, end: self.mark(), is_one_fetch });
            self.gaps[gap].len = LINE as u8 - 1;
        }
    }

    /// Comes once the jumps have their lengths. Says whether any loop might have been padded.
    pub(super) fn settle_padding(&mut self) -> bool {
        let total = |gaps: &[Gap]| gaps.iter().map(|gap| u32::from(gap.len)).sum::<u32>();
        let (mut shift, mut summed) = (0, 0);
        for &PaddedLoop { gap, end, is_one_fetch } in &self.padded_loops {
            shift += total(&self.gaps[summed..gap]);
            summed = gap;
            let at = self.gaps[gap].at;
            let (offset, bytes) = (
                (at + shift) % LINE,
                end.bytes - at + total(&self.gaps[gap + 1..end.gaps as usize]),
            );
            let start = match is_one_fetch && bytes <= LINE {
                true if offset + bytes > LINE => 0,
                false if !MIDDLE.contains(&offset) => *MIDDLE.start(),
                _ => offset,
            };
            self.gaps[gap].len = (start.wrapping_sub(offset) % LINE) as u8;
        }
        !self.padded_loops.is_empty()
    }
}
