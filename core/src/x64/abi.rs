//! The contract between compiled code and the runtime.
//!
//! Calls follow System V, with these additions.
//!
//! - `r15` always holds the context pointer, whose first bytes are the runtime's `Thread`. Further
//!   pinned registers are `r14` and `r13`. Compiled code never writes a pinned register.
//! - In a general register, a value narrower than 64 bits is extended with zeros. That includes the
//!   arguments and results of compiled functions. In a frame, only its own bytes are meaningful.
//! - Two results of a compiled function each have a register, however narrow they are. Calls of native functions
//!   convert to and from what C does.
//! - Every function starts with `push rbp; mov rbp, rsp`, and `rsp` is then constant and aligned to 16.
//!   It ends with `pop rbp; ret` or `leave; ret`, and a tail call has [`TAIL_JUMP`] or [`TAIL_RETPOLINE`] for the `ret`. The rule in `unwind`
//!   relies on nothing else changing `rbp`.
//! - Just before a native call that is a safepoint, the code stores `rsp` at [`LAST_STACK_POINTER`].
//!   The call's return address is the word below that.
//! - At a safepoint, roots and the values of the state are in the frame, never in registers only.
//! - An exit pushes its number and calls the exit routine, with every register as the site left it.
//!   The routine returns the function's results in their usual registers, and the function's own
//!   epilogue then restores `rsp` and the callee-saved registers from `rbp`.
//! - An instruction that may fault has changed nothing when it does, so the host need only set the
//!   program counter to its stub.
//! - In stress mode, each speculative exit first decrements the word at [`STRESS_COUNTDOWN`], and is
//!   taken if that makes it zero.

use crate::analysis::Cfg;
use crate::ir::{Error, Fault, Function, Schema, Signature, Type};
use crate::regalloc::{Machine, Register, RegisterSet};
use crate::verify::tail_calls;

/// The offset in the context of the stack pointer at the latest native safepoint.
pub(crate) const LAST_STACK_POINTER: i32 = 0;
/// The offset in the context of the number of guards still to pass before a forced exit.
pub(crate) const STRESS_COUNTDOWN: i32 = 8;
/// The offset in the context of the lowest stack pointer that passes an explicit stack check.
pub(crate) const STACK_LIMIT: i32 = 16;
/// The offset in the context of the lowest stack pointer that passes an implicit one.
pub(crate) const STACK_FLOOR: i32 = 24;
/// The offset in the context of the stack's lowest address.
pub(crate) const STACK_END: i32 = 32;
/// What a prologue pushes in place of an exit's number if its frame would pass the floor. The frames are then dropped.
pub(crate) const NO_ROOM_FOR_FRAME: i32 = -1;
/// The offset in the context of a pointer to a byte that is not zero while the thread is interrupted.
pub(crate) const INTERRUPT_FLAG: i32 = 40;
/// The offset in the context of a pointer to the record of the latest broken assumption, for the checking mode.
pub(crate) const LATEST_BREAK: i32 = 48;
/// The offset in the context of the counts of what helpers have done, for the checking mode.
pub(crate) const EVENT_COUNTS: i32 = 56;
/// Code starts on a cache line, so that the assembler knows where in a line each loop starts.
pub(crate) const CODE_ALIGNMENT: usize = 64;
/// A patch point is `test eax, imm32` with the distance to its stub. This first byte makes it `jmp rel32`.
pub(crate) const PATCHED_OPCODE: u8 = 0xe9;
pub(super) const PATCH_BYTES: u32 = 5;
/// `jmp rax`, with a needless prefix by which the unwind rule tells it from a switch's jump.
pub(super) const TAIL_JUMP: [u8; 3] = [0x48, 0xff, 0xe0];
/// `push rax; ret 0`, which is that jump as a retpoline. The rule tells this `ret` from the others by its operand.
pub(super) const TAIL_RETPOLINE: [u8; 4] = [0x50, 0xc2, 0, 0];
/// `call` and `jmp` with a distance of four bytes, each padded to the length of a branch through a constant.
pub(crate) const DIRECT_CALL: [u8; 2] = [0x67, 0xe8];
pub(crate) const DIRECT_JUMP: [u8; 2] = [0x90, 0xe9];

pub(crate) const RAX: Register = Register(0);
pub(crate) const RCX: Register = Register(1);
pub(crate) const RDX: Register = Register(2);
pub(crate) const RBX: Register = Register(3);
pub(crate) const RSP: Register = Register(4);
pub(crate) const RBP: Register = Register(5);
pub(crate) const RSI: Register = Register(6);
pub(crate) const RDI: Register = Register(7);
pub(crate) const R8: Register = Register(8);
pub(crate) const R9: Register = Register(9);
#[cfg(target_arch = "x86_64")]
pub(super) const R10: Register = Register(10);
pub(crate) const R11: Register = Register(11);
pub(crate) const R12: Register = Register(12);
pub(crate) const R13: Register = Register(13);
pub(crate) const R14: Register = Register(14);
pub(crate) const R15: Register = Register(15);

/// Vector registers are numbered after the sixteen general ones.
pub(crate) const fn xmm(number: u8) -> Register {
    Register(16 + number)
}

pub(crate) const PINNED: [Register; crate::ir::limits::PINNED_REGISTERS] = [R15, R14, R13];
pub(crate) const INTEGER_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
pub(crate) const FLOAT_ARGUMENTS: [Register; 8] =
    [xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7)];
pub(crate) const INTEGER_RESULTS: [Register; 2] = [RAX, RDX];
pub(crate) const FLOAT_RESULTS: [Register; 2] = [xmm(0), xmm(1)];

/// Never allocated: moves between two places in memory go through it.
pub(super) const FLOAT_SCRATCH: Register = xmm(15);
pub(super) const CALLEE_SAVED: RegisterSet = RegisterSet::of(&[RBX, R12, R13, R14, R15]);
/// The bytes of a spill slot, of an argument on the stack and of a pushed register.
pub(super) const WORD: i32 = 8;

/// The registers that are left when the first `pinned` of [`PINNED`] are taken.
pub(crate) fn machine(pinned: usize) -> Machine {
    let general = RegisterSet::between(RAX, R15)
        - RegisterSet::of(&[RSP, RBP])
        - RegisterSet::of(&PINNED[..pinned]);
    let float = RegisterSet::between(xmm(0), xmm(15)) - RegisterSet::of(&[FLOAT_SCRATCH]);
    Machine { classes: [general, float], callee_saved: CALLEE_SAVED & general, pinned: PINNED }
}

/// The caller removes stack arguments, so a tail call has room for only as many as its function was given.
pub(crate) fn check_room_for_tail_calls(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Result<(), Error> {
    let stack_bytes = |signature: &Signature| {
        let mut assigner = Assigner::arguments();
        signature.parameters.iter().for_each(|&ty| _ = assigner.next(ty));
        assigner.stack_bytes
    };
    let mut room = None;
    for (_, call) in tail_calls(function, cfg) {
        let needed = stack_bytes(&schema[function[call].callee()].signature);
        if needed > *room.get_or_insert_with(|| stack_bytes(function.signature())) {
            let cause =
                "a tail call cannot pass more arguments on the stack than its function takes there";
            return Err(Fault::Convention(cause).at(call));
        }
    }
    Ok(())
}

/// Hands out the places of a call's arguments, or of its results, in order.
pub(super) struct Assigner {
    registers: [&'static [Register]; 2],
    /// The bytes of stack taken so far.
    pub(super) stack_bytes: i32,
}

impl Assigner {
    pub(super) fn arguments() -> Self {
        Self { registers: [&INTEGER_ARGUMENTS, &FLOAT_ARGUMENTS], stack_bytes: 0 }
    }

    pub(super) fn results() -> Self {
        Self { registers: [&INTEGER_RESULTS, &FLOAT_RESULTS], stack_bytes: 0 }
    }

    /// A register, or else an offset from the first argument on the stack.
    #[inline]
    pub(super) fn next(&mut self, ty: Type) -> Result<Register, i32> {
        self.registers[Machine::class_number(ty)].split_off_first().copied().ok_or_else(|| {
            self.stack_bytes = self.stack_bytes.saturating_add(WORD);
            self.stack_bytes - WORD
        })
    }
}
