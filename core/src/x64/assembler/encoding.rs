//! Prefixes, opcode maps, and the ModRM and SIB bytes: the parts that all instructions share.

use alloc::vec::Vec;

use super::{Address, Assembler, Fixup, Place, Size};
use crate::ir::Type;
use crate::regalloc::Register;

pub(super) const BREAKPOINT: u8 = 0xcc;
pub(super) const OPERAND_SIZE_PREFIX: u8 = 0x66;
pub(super) const REPEAT_PREFIX: u8 = 0xf3;
pub(super) const REPEAT_NOT_PREFIX: u8 = 0xf2;

const REX: u8 = 0x40;
const REX_W: u8 = 0x08;
/// As the `rm` field: a SIB byte follows. As its index: there is none.
const SIB: u8 = 0b100;
/// As the `rm` field or the SIB's base, without a displacement size: there is no base register.
const NO_BASE: u8 = 0b101;

/// The number of a register within its class.
#[inline]
pub(super) fn number(register: Register) -> u8 {
    register.0 & 15
}

/// An instruction's fixed bytes.
#[derive(Clone, Copy)]
pub(super) struct Op {
    prefix: u8,
    /// With its escape bytes above it, as in `0x0f3a0b`.
    code: u32,
    /// `REX` forces that prefix, to reach `sil` and its like.
    rex: u8,
    /// The length of the immediate that the caller will add.
    trailing: u8,
}

impl Op {
    #[inline]
    pub(super) fn new(code: u32) -> Op {
        Op { prefix: 0, code, rex: 0, trailing: 0 }
    }

    #[inline]
    pub(super) fn prefixed(self, prefix: u8) -> Op {
        Op { prefix, ..self }
    }

    #[inline]
    pub(super) fn sized(self, size: Size) -> Op {
        Op { rex: self.rex | if size == Size::Full { REX_W } else { 0 }, ..self }
    }

    /// For an opcode whose even neighbour below is the one for bytes.
    #[inline]
    pub(super) fn typed(self, ty: Type) -> Op {
        match ty.bytes() {
            1 => Op { code: self.code - 1, ..self },
            2 => self.prefixed(OPERAND_SIZE_PREFIX),
            _ => self.sized(Size::of(ty)),
        }
    }

    /// Makes a register in this place mean its low byte, and never `ah`, `ch`, `dh` or `bh`.
    #[inline]
    pub(super) fn low_byte_of(self, place: Place) -> Op {
        let needs_rex = matches!(place, Place::Register(register) if number(register) >= 4);
        Op { rex: self.rex | if needs_rex { REX } else { 0 }, ..self }
    }
}

/// The extension bits X and B of a place.
#[inline]
fn extensions(place: Place) -> u8 {
    match place {
        Place::Register(register) => number(register) >> 3,
        Place::Memory(Address { base, index, .. }) => {
            base.map_or(0, |it| number(it) >> 3) | index.map_or(0, |it| number(it.0) >> 3 << 1)
        }
        Place::Pool(_) | Place::Cell(_) => 0,
    }
}

impl Assembler {
    #[inline]
    pub(super) fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub(super) fn word(&mut self, word: i32) {
        self.bytes.extend_from_slice(&word.to_le_bytes());
    }

    /// `reg` is a register's number, or the digit that extends the opcode.
    #[inline]
    pub(super) fn encode(&mut self, op: Op, reg: u8, place: Place) {
        self.note_access(place);
        if op.prefix != 0 {
            self.byte(op.prefix);
        }
        let rex = op.rex | reg >> 3 << 2 | extensions(place);
        if rex != 0 {
            self.byte(REX | rex);
        }
        if op.code > 0xffff {
            self.byte((op.code >> 16) as u8);
        }
        if op.code > 0xff {
            self.byte((op.code >> 8) as u8);
        }
        self.byte(op.code as u8);
        self.modrm(reg, place, op.trailing);
    }

    #[inline]
    fn note_access(&mut self, place: Place) {
        if place.may_fault() {
            self.note_fault();
        }
    }

    /// Encodes, and adds an immediate of `len` bytes.
    #[inline]
    pub(super) fn encode_with(&mut self, op: Op, reg: u8, place: Place, immediate: i32, len: u8) {
        self.encode(Op { trailing: len, ..op }, reg, place);
        self.word(immediate);
        self.bytes.truncate(self.bytes.len() - size_of::<i32>() + usize::from(len));
    }

    /// An instruction that has its register in the opcode's low bits.
    #[inline]
    pub(super) fn encode_short(&mut self, code: u8, size: Size, register: Register) {
        let rex = Op::new(0).sized(size).rex | number(register) >> 3;
        if rex != 0 {
            self.byte(REX | rex);
        }
        self.byte(code | number(register) & 7);
    }

    /// An instruction of the `0f 38` map with a three-byte VEX prefix.
    pub(super) fn encode_vex(&mut self, op: Op, reg: u8, extra: Register, place: Place) {
        const VEX: u8 = 0xc4;
        const MAP: u8 = 2;
        let prefix = match op.prefix {
            OPERAND_SIZE_PREFIX => 1,
            REPEAT_PREFIX => 2,
            REPEAT_NOT_PREFIX => 3,
            _ => 0,
        };
        let extensions = reg >> 3 << 2 | extensions(place);
        let third = (op.rex & REX_W) << 4 | (!number(extra) & 15) << 3 | prefix;
        self.note_access(place);
        self.bytes.extend_from_slice(&[VEX, !extensions << 5 | MAP, third, op.code as u8]);
        self.modrm(reg, place, 0);
    }

    #[inline]
    fn modrm(&mut self, reg: u8, place: Place, trailing: u8) {
        let reg = (reg & 7) << 3;
        match place {
            Place::Register(register) => self.byte(0b11 << 6 | reg | number(register) & 7),
            Place::Memory(address) => self.address(reg, address),
            Place::Pool(offset) => {
                self.byte(reg | NO_BASE);
                self.fixups.push(Fixup { field: self.mark(), trailing, offset });
                self.word(0);
            }
            Place::Cell(kind) => {
                self.byte(reg | NO_BASE);
                self.relocations.push((self.mark(), kind));
                self.word(0);
            }
        }
    }

    #[inline]
    fn address(&mut self, reg: u8, Address { base, index, displacement, .. }: Address) {
        let scaled =
            index.map_or(SIB << 3, |(index, scale)| (scale as u8) << 6 | (number(index) & 7) << 3);
        let Some(base) = base.map(|base| number(base) & 7) else {
            self.bytes.extend_from_slice(&[reg | SIB, scaled | NO_BASE]);
            return self.word(displacement);
        };
        let mode = match i8::try_from(displacement) {
            Ok(0) if base != NO_BASE => 0,
            Ok(_) => 1,
            Err(_) => 2,
        };
        if index.is_some() || base == SIB {
            self.bytes.extend_from_slice(&[mode << 6 | reg | SIB, scaled | base]);
        } else {
            self.byte(mode << 6 | reg | base);
        }
        match mode {
            0 => {}
            1 => self.byte(displacement as u8),
            _ => self.word(displacement),
        }
    }
}

/// Appends no-ops, as few as will fill `len` bytes. These are the forms that Intel and AMD recommend.
pub(super) fn pad(code: &mut Vec<u8>, mut len: usize) {
    const NO_OPS: [&[u8]; 9] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0x00],
        &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    while len > 0 {
        let no_op = NO_OPS[len.min(NO_OPS.len()) - 1];
        code.extend_from_slice(no_op);
        len -= no_op.len();
    }
}
