//! Decides the length of jumps and padding.
//!
//! Everything starts at its longest and only shrinks, so a jump that has once been found to reach in a
//! byte always will. A fixed number of rounds keeps the time linear.

use alloc::vec::Vec;

use super::encoding::pad;
use super::{Assembler, Gap, GapKind};

const SHORT_JUMP: u8 = 2;
const ROUNDS: usize = 2;

impl GapKind {
    #[inline]
    pub(super) fn longest(self) -> u8 {
        match self {
            GapKind::Jump(None, _) => 5,
            GapKind::Jump(Some(_), _) => 6,
            GapKind::Align(boundary) => boundary - 1,
        }
    }
}

impl Assembler {
    pub(super) fn relax(&mut self) {
        for _ in 0..ROUNDS {
            self.sum_gaps(|gap, _| gap.len);
            if !self.shorten_jumps() {
                break;
            }
        }
        self.sum_gaps(|gap, offset| match gap.kind {
            GapKind::Align(boundary) => (offset.wrapping_neg() % u32::from(boundary)) as u8,
            GapKind::Jump(..) => gap.len,
        });
    }

    /// Sets each gap's length, given where it starts, and works out the shifts.
    fn sum_gaps(&mut self, len: impl Fn(&Gap, u32) -> u8) {
        let mut shift = 0;
        self.shifts.clear();
        self.shifts.push(0);
        self.shifts.extend(self.gaps.iter_mut().map(|gap| {
            gap.len = len(gap, gap.at + shift);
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
            let end = start + u32::from(if is_forward { gap.len } else { SHORT_JUMP });
            if gap.len != SHORT_JUMP
                && i8::try_from(self.offset_of(label).wrapping_sub(end) as i32).is_ok()
            {
                self.gaps[index].len = SHORT_JUMP;
                changed = true;
            }
        }
        changed
    }

    pub(super) fn fill_gaps(&self, code: &mut Vec<u8>) {
        code.clear();
        let mut copied = 0;
        for gap in &self.gaps {
            code.extend_from_slice(&self.bytes[copied..gap.at as usize]);
            copied = gap.at as usize;
            let GapKind::Jump(flag, label) = gap.kind else {
                pad(code, gap.len.into());
                continue;
            };
            let end = code.len() as u32 + u32::from(gap.len);
            let [a, b, c, d] = self.offset_of(label).wrapping_sub(end).to_le_bytes();
            match (flag, gap.len) {
                (None, SHORT_JUMP) => code.extend_from_slice(&[0xeb, a]),
                (None, _) => code.extend_from_slice(&[0xe9, a, b, c, d]),
                (Some(flag), SHORT_JUMP) => code.extend_from_slice(&[0x70 | flag.0, a]),
                (Some(flag), _) => code.extend_from_slice(&[0x0f, 0x80 | flag.0, a, b, c, d]),
            }
        }
        code.extend_from_slice(&self.bytes[copied..]);
    }
}
