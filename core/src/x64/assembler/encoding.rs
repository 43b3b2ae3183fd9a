//! Prefixes, opcode maps, and the ModRM and SIB bytes: the parts that all instructions share.

use super::buffer::Cursor;
use super::{Address, Assembler, Fixup, Mark, Place, Size};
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
    /// The escape bytes and the opcode, the first lowest, and how many they are.
    code: u32,
    code_len: u8,
    /// `REX` forces that prefix, to reach `sil` and its like.
    rex: u8,
    immediate: i32,
    immediate_len: u8,
}

impl Op {
    /// `code` has its escape bytes above it, as in `0x0f3a0b`.
    #[inline]
    pub(super) fn new(code: u32) -> Op {
        let code_len = 1 + u8::from(code > 0xff) + u8::from(code > 0xffff);
        let code = code.swap_bytes() >> (u32::BITS - u8::BITS * u32::from(code_len));
        Op { prefix: 0, code, code_len, rex: 0, immediate: 0, immediate_len: 0 }
    }

    #[inline]
    pub(super) fn prefixed(self, prefix: u8) -> Op {
        Op { prefix, ..self }
    }

    #[inline]
    pub(super) fn sized(self, size: Size) -> Op {
        Op { rex: self.rex | if size == Size::Qword { REX_W } else { 0 }, ..self }
    }

    #[inline]
    pub(super) fn followed_by(self, immediate: i32, immediate_len: u8) -> Op {
        Op { immediate, immediate_len, ..self }
    }

    /// Writes the bytes up to the opcode's last. `extensions` are the bits R, X and B.
    #[inline(always)]
    fn head(self, out: &mut Cursor<'_>, extensions: u8) {
        let rex = self.rex | extensions;
        out.byte_if(self.prefix != 0, self.prefix).byte_if(rex != 0, REX | rex);
        out.part(self.code as i32, self.code_len);
    }

    /// For an opcode whose even neighbour below is the one for bytes.
    #[inline]
    pub(super) fn typed(self, ty: Type) -> Op {
        match ty.bytes() {
            1 => Op { code: self.code - (1 << (8 * (self.code_len - 1))), ..self },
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

/// The extension bits R, X and B of the operands.
#[inline(always)]
fn extensions(reg: u8, place: Place) -> u8 {
    reg >> 3 << 2
        | match place {
            Place::Register(register) => number(register) >> 3,
            Place::Memory(Address { base, index, .. }) => {
                base.map_or(0, |register| number(register) >> 3)
                    | index.map_or(0, |scaled| number(scaled.0) >> 3 << 1)
            }
            Place::Pool(_) | Place::Cell(_) => 0,
        }
}

/// Writes the bytes that say where the operands are. A place in the pool or a cell gets a blank distance.
#[inline(always)]
fn operands(out: &mut Cursor<'_>, reg: u8, place: Place) {
    let reg = (reg & 7) << 3;
    match place {
        Place::Register(register) => out.byte(0b11 << 6 | reg | number(register) & 7),
        Place::Pool(_) | Place::Cell(_) => out.byte(reg | NO_BASE).part(0, 4),
        Place::Memory(Address { base, index, displacement, .. }) => {
            let scaled = index
                .map_or(SIB << 3, |(index, scale)| (scale as u8) << 6 | (number(index) & 7) << 3);
            let Some(rm) = base.map(|base| number(base) & 7) else {
                out.byte(reg | SIB).byte(scaled | NO_BASE).part(displacement, 4);
                return;
            };
            let is_long = i8::try_from(displacement).is_err();
            let mode = u8::from((displacement != 0) | (rm == NO_BASE)) + u8::from(is_long);
            let has_sib = index.is_some() | (rm == SIB);
            out.byte(mode << 6 | reg | if has_sib { SIB } else { rm })
                .byte_if(has_sib, scaled | rm);
            out.part(displacement, mode * mode)
        }
    };
}

impl Assembler {
    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.write(|out| _ = out.bytes(bytes));
    }

    /// `reg` is a register's number, or the digit that extends the opcode.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn encode(&mut self, op: Op, reg: u8, place: Place) {
        match place {
            Place::Register(_) => self.encode_any(op, reg, place),
            Place::Memory(address) if address.may_fault => self.encode_faulting(op, reg, address),
            Place::Memory(address) => self.encode_memory(op, reg, address),
            _ => self.encode_relative(op, reg, place),
        }
    }

    #[inline(always)]
    fn encode_any(&mut self, op: Op, reg: u8, place: Place) {
        self.buffer.write(
            #[inline(always)]
            |out| {
                op.head(out, extensions(reg, place));
                operands(out, reg, place);
                out.part(op.immediate, op.immediate_len);
            },
        );
    }

    #[inline(never)]
    fn encode_faulting(&mut self, op: Op, reg: u8, address: Address) {
        self.note_fault();
        self.encode_memory(op, reg, address);
    }

    #[inline(never)]
    fn encode_memory(&mut self, op: Op, reg: u8, address: Address) {
        self.encode_any(op, reg, Place::Memory(address));
    }

    #[inline(never)]
    fn encode_relative(&mut self, op: Op, reg: u8, place: Place) {
        self.encode_any(op, reg, place);
        self.note_distance(place, op.immediate_len);
    }

    /// Lists the four bytes before the immediate to be filled in, if the place needs that.
    fn note_distance(&mut self, place: Place, trailing: u8) {
        let field = || Mark {
            bytes: self.buffer.len() - 4 - u32::from(trailing),
            gaps: self.gaps.len() as u32,
        };
        match place {
            Place::Pool(offset) => self.fixups.push(Fixup { field: field(), trailing, offset }),
            Place::Cell(kind) => self.relocations.push((field(), kind)),
            Place::Register(_) | Place::Memory(_) => {}
        }
    }

    /// Encodes, and adds an immediate of `len` bytes.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn encode_with(&mut self, op: Op, reg: u8, place: Place, immediate: i32, len: u8) {
        self.encode(op.followed_by(immediate, len), reg, place);
    }

    /// An instruction that has its register in the opcode's low bits, and then an immediate.
    #[inline(always)]
    pub(super) fn encode_short(
        &mut self,
        code: u32,
        size: Size,
        register: Register,
        immediate: &[u8],
    ) {
        let op = Op::new(code | u32::from(number(register) & 7)).sized(size);
        self.buffer.write(|out| {
            op.head(out, number(register) >> 3);
            out.bytes(immediate);
        });
    }

    /// An instruction with a VEX prefix, and a third register unless `extra` is `None`.
    pub(super) fn encode_vex(&mut self, op: Op, reg: u8, extra: Option<Register>, place: Place) {
        const SHORT_VEX: u8 = 0xc5;
        const LONG_VEX: u8 = 0xc4;
        let prefix = match op.prefix {
            OPERAND_SIZE_PREFIX => 1,
            REPEAT_PREFIX => 2,
            REPEAT_NOT_PREFIX => 3,
            _ => 0,
        };
        let (map, code) = match op.code.to_le_bytes() {
            [_, code, ..] if op.code_len == 2 => (1, code),
            [_, 0x38, code, _] => (2, code),
            [_, _, code, _] => (3, code),
        };
        if place.may_fault() {
            self.note_fault();
        }
        let (inverted, wide) = (!extensions(reg, place) << 5, (op.rex & REX_W) << 4);
        let last = (!extra.map_or(0, number) & 15) << 3 | prefix;
        self.buffer.write(|out| {
            // The short form has no room for the bits X, B and W.
            if map == 1 && wide == 0 && extensions(0, place) == 0 {
                out.bytes(&[SHORT_VEX, inverted & 0x80 | last, code]);
            } else {
                out.bytes(&[LONG_VEX, inverted | map, wide | last, code]);
            }
            operands(out, reg, place);
            out.part(op.immediate, op.immediate_len);
        });
        self.note_distance(place, op.immediate_len);
    }
}

/// As few no-ops as will fill `len` bytes. These are the forms that Intel and AMD recommend.
pub(super) fn no_ops(len: usize) -> impl Iterator<Item = &'static [u8]> {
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
    (0..len).step_by(NO_OPS.len()).map(move |done| NO_OPS[(len - done).min(NO_OPS.len()) - 1])
}
