//! Indirect calls and jumps: plain, or as retpolines (Turner, "Retpoline: a software construct for preventing
//! branch-target-injection").
//!
//! ```text
//!                      call set          ; The processor now expects a `ret` to go to the `int3`.
//!                      int3
//! jmp [rax]   =>  set: lea rsp, [rsp+8]
//!                      push [rax]
//!                      ret
//!                      int3
//! ```
//!
//! Each is written in line and needs no register, so an exit can use it too. Where the target is a constant, the installer
//! overwrites the first six bytes with a direct branch if that reaches.

use super::encoding::{BREAKPOINT, Op, REPEAT_PREFIX};
use super::{Assembler, Place, Size};
use crate::x64::RelocationKind;
use crate::x64::abi::{DIRECT_CALL, RSP, TAIL_JUMP, TAIL_RETPOLINE, WORD};

impl Assembler {
    /// Calls the address that the place holds.
    pub(in crate::x64) fn call(&mut self, target: Place) {
        if self.has_retpolines {
            return self.call_retpoline(target);
        }
        self.note_branch(target, RelocationKind::Call);
        self.encode(Op::new(0xff), 2, target);
    }

    /// Jumps to the address that the place holds.
    pub(in crate::x64) fn jump_to(&mut self, target: Place) {
        self.note_branch(target, RelocationKind::Jump);
        if self.has_retpolines {
            return self.retpoline(target);
        }
        self.encode(Op::new(0xff), 4, target);
    }

    /// Jumps to `rax`, from outside the frame. With retpolines, speculation must have been captured already.
    pub(in crate::x64) fn tail_jump(&mut self) {
        if self.has_retpolines {
            self.bytes(&TAIL_RETPOLINE);
            self.stop_speculation();
        } else {
            self.bytes(&TAIL_JUMP);
        }
    }

    /// Makes the processor predict that the next `ret` goes to a trap. It pushes a word, which must be dropped first.
    #[inline(never)]
    pub(in crate::x64) fn capture_speculation(&mut self) {
        self.bytes(&[0xe8, 1, 0, 0, 0, BREAKPOINT]);
    }

    /// Follows a `ret`, past which some processors speculate in a straight line.
    #[inline(never)]
    pub(in crate::x64) fn stop_speculation(&mut self) {
        self.bytes(&[BREAKPOINT]);
    }

    /// Lists the next instruction as one that can become direct, if its target is a constant.
    #[inline]
    fn note_branch(&mut self, target: Place, kind: fn(u32) -> RelocationKind) {
        if let Place::Pool(offset) = target {
            self.relocations.push((self.mark(), kind(offset)));
        }
    }

    #[cold]
    #[inline(never)]
    fn retpoline(&mut self, target: Place) {
        self.capture_speculation();
        self.lea(Size::Qword, RSP, Place::at(RSP, WORD));
        self.encode(Op::new(0xff), 6, target);
        // By the needless prefix, the unwind rule tells that this `ret` is within the frame.
        self.bytes(&[REPEAT_PREFIX, 0xc3, BREAKPOINT]);
    }

    /// The call comes last, so that its return address is where a plain call's would be. No gap lies within.
    #[cold]
    #[inline(never)]
    fn call_retpoline(&mut self, target: Place) {
        const SHORT_JUMP: u8 = 0xeb;
        self.bytes(&[SHORT_JUMP, 0]);
        let start = self.written();
        self.retpoline(target);
        let len = self.written() - start;
        self.buffer.overwrite(start - 1, len as u8);
        self.note_branch(target, RelocationKind::Call);
        let back = -((len as usize + DIRECT_CALL.len() + size_of::<i32>()) as i32);
        self.buffer.write(|out| _ = out.bytes(&DIRECT_CALL).part(back, 4));
    }
}
