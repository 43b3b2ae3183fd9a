//! The one rule by which a native unwinder gets from any instruction of any compiled function to its caller.
//!
//! Nearly everywhere, `rbp` points at the caller's `rbp`, with the return address above it. The exceptions are the
//! start of a prologue, the `ret` and a tail call's jump, and those instructions occur nowhere else. So the rule is a DWARF expression that
//! looks at the next instruction. Functions need no tables of their own, and installing or freeing one tells the
//! unwinder nothing.

use alloc::vec::Vec;

use super::abi::{TAIL_JUMP, TAIL_RETPOLINE};

// DWARF's numbers for registers, call frame instructions and the operations of an expression.
const RBP: u8 = 6;
const RSP: u8 = 7;
const RIP: u8 = 16;
const DEFINE_CFA_BY_EXPRESSION: u8 = 0x0f;
const VALUE_BY_EXPRESSION: u8 = 0x16;
const SAVED_AT_OFFSET: u8 = 0x80;
const LOAD: u8 = 0x06;
const CONSTANT: u8 = 0x0e;
const DROP: u8 = 0x13;
const SWAP: u8 = 0x16;
const AND: u8 = 0x1a;
const SKIP_IF: u8 = 0x28;
const EQUAL: u8 = 0x29;
const NOT_EQUAL: u8 = 0x2e;
const REGISTER_PLUS: u8 = 0x70;

/// How far the caller's stack pointer, which DWARF calls the CFA, is above the frame pointer.
const LINK_BYTES: u8 = 16;

/// The code at which `rbp` is the caller's, and how far above `rsp` the CFA then is.
const OUTSIDE_FRAME: [(&[u8], u8); 7] = [
    (&[0xf3, 0x0f, 0x1e, 0xfa, 0x55], 8), // endbr64; push rbp
    (&[0x55], 8),                         // push rbp
    (&[0x48, 0x8b, 0xec], 16),            // mov rbp, rsp
    (&[0xc3], 8),                         // ret
    (&TAIL_JUMP, 8),
    (&TAIL_RETPOLINE, 8),
    (TAIL_RETPOLINE.split_at(1).1, 16), // after its `push`
];

/// DWARF call frame instructions that hold at every instruction of all compiled code, for a host that tells an unwinder
/// of its reservation. They take a data alignment of -8, and the return address in column 16.
///
/// They recover `rip`, `rsp` and `rbp`. That is enough for a backtrace, as the runtime's own frame has the other
/// registers, but not for an exception to be caught in between.
pub fn call_frame_instructions() -> Vec<u8> {
    let in_frame = [REGISTER_PLUS + RBP, LINK_BYTES];
    let cfa = OUTSIDE_FRAME.iter().fold(in_frame.to_vec(), |otherwise, &(code, distance)| {
        let skip = [SKIP_IF, otherwise.len() as u8 + 1, 0, DROP];
        [&[REGISTER_PLUS + RSP, distance], &is_next(code)[..], &skip, &otherwise].concat()
    });
    // This starts with the CFA on its stack. Only if `rbp` is this function's own does it point at the caller's.
    let load_if_own = [NOT_EQUAL, REGISTER_PLUS + RBP, 0, SWAP, SKIP_IF, 1, 0, LOAD];
    let frame_pointer = [&in_frame[..], &load_if_own].concat();
    debug_assert!(cfa.len() < 0x100, "its length is written in two bytes, and a skip's in one");
    [
        &[DEFINE_CFA_BY_EXPRESSION, cfa.len() as u8 | 0x80, (cfa.len() >> 7) as u8],
        &cfa[..],
        &[VALUE_BY_EXPRESSION, RBP, frame_pointer.len() as u8],
        &frame_pointer,
        &[SAVED_AT_OFFSET + RIP, 1],
    ]
    .concat()
}

/// An expression for whether the code at `rip` starts with these bytes. It reads a whole word, which is safe because every
/// function is followed by room for the next one's header.
fn is_next(code: &[u8]) -> Vec<u8> {
    let (mut mask, mut wanted) = ([0; size_of::<u64>()], [0; size_of::<u64>()]);
    mask[..code.len()].fill(u8::MAX);
    wanted[..code.len()].copy_from_slice(code);
    [&[REGISTER_PLUS + RIP, 0, LOAD, CONSTANT][..], &mask, &[AND, CONSTANT], &wanted, &[EQUAL]]
        .concat()
}
