//! Branch relaxation: decides which jumps can take two bytes, and then how much padding each loop gets.
//!
//! Everything starts at its longest and only shrinks, so a jump that has once been found to reach in a
//! byte always will. A fixed number of rounds keeps the time linear.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::buffer::WINDOW;
use super::encoding::no_ops;
use super::{Assembler, GapKind};

const SHORT_JUMP: u8 = 2;
const ROUNDS: usize = 2;

impl Assembler {
    pub(super) fn relax(&mut self) {
        self.sum_gaps();
        let mut is_stale = false;
        for round in 1..=ROUNDS {
            is_stale = self.shorten_jumps();
            if !is_stale || round == ROUNDS {
                break;
            }
            self.sum_gaps();
        }
        if self.settle_padding() || is_stale {
            self.sum_gaps();
        }
    }

    /// Works out the shifts from the gaps' lengths.
    fn sum_gaps(&mut self) {
        let mut shift = 0;
        self.shifts.clear();
        self.shifts.push(0);
        self.shifts.extend(self.gaps.iter().map(|gap| {
            shift += u32::from(gap.len);
            shift
        }));
    }

    fn shorten_jumps(&mut self) -> bool {
        let mut changed = false;
        for index in 0..self.gaps.len() {
            let gap = self.gaps[index];
            let GapKind::Jump(_, label) = gap.kind else { continue };
            let start = gap.at + self.shifts[index];
            let is_forward = self.labels[label].gaps as usize > index;
            let end = start + u32::from(select_unpredictable(is_forward, gap.len, SHORT_JUMP));
            let reaches = i8::try_from(self.offset_of(label).wrapping_sub(end) as i32).is_ok();
            changed |= reaches & (gap.len != SHORT_JUMP);
            self.gaps[index].len = select_unpredictable(reaches, SHORT_JUMP, gap.len);
        }
        changed
    }

    pub(super) fn fill_gaps(&mut self, code: &mut Vec<u8>) {
        let (written, shifts) = (self.buffer.len() as usize, &self.shifts);
        let (bytes, total) = (self.buffer.padded(), written + shifts[self.gaps.len()] as usize);
        code.resize(total + WINDOW, 0);
        let (mut from, mut to) = (0, 0);
        for gap in &self.gaps {
            let len = gap.at as usize - from;
            // A copy of a fixed length needs no call. `RegisterSet::filter_at_once` says what the two gain.
            if len <= WINDOW {
                code[to..][..WINDOW].copy_from_slice(&bytes[from..][..WINDOW]);
            } else {
                code[to..][..len].copy_from_slice(&bytes[from..][..len]);
            }
            let start = to + len;
            (from, to) = (from + len, start + usize::from(gap.len));
            let GapKind::Jump(flag, label) = gap.kind else {
                let padding = no_ops(gap.len.into()).flatten();
                code[start..to].iter_mut().zip(padding).for_each(|(byte, &filler)| *byte = filler);
                continue;
            };
            let target = self.labels[label];
            let distance = (target.bytes + shifts[target.gaps as usize]).wrapping_sub(to as u32);
            let condition = flag.map_or(0, |flag| u64::from(flag.0));
            let short = select_unpredictable(flag.is_some(), 0x70 | condition, 0xeb);
            let long = select_unpredictable(flag.is_some(), 0x800f | condition << u8::BITS, 0xe9);
            let opcode = select_unpredictable(gap.len == SHORT_JUMP, short, long);
            let opcode_len = 1 + u32::from(opcode > u8::MAX.into());
            let jump = opcode | u64::from(distance) << (opcode_len * u8::BITS);
            code[start..][..size_of::<u64>()].copy_from_slice(&jump.to_le_bytes());
        }
        code[to..total].copy_from_slice(&bytes[from..written]);
        code.truncate(total);
    }
}
