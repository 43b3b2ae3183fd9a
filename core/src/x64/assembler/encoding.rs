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

/// Up to eight bytes, the first lowest.
#[derive(Clone, Copy, Default)]
struct Packet {
    bytes: u64,
    len: u32,
}

impl Packet {
    #[inline(always)]
    fn with(self, byte: u8) -> Packet {
        self.with_if(true, byte)
    }

    /// It takes no branch, as which parts an instruction has is hard to predict.
    #[inline(always)]
    fn with_if(self, is_present: bool, byte: u8) -> Packet {
        let byte = u64::from(byte) * u64::from(is_present);
        Packet {
            bytes: self.bytes | byte << (self.len * u8::BITS),
            len: self.len + u32::from(is_present),
        }
    }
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

    /// The bytes up to the opcode's last.
    #[inline(always)]
    fn head(self, reg: u8, place: Place) -> Packet {
        let rex = self.rex | reg >> 3 << 2 | extensions(place);
        let prefixes =
            Packet::default().with_if(self.prefix != 0, self.prefix).with_if(rex != 0, REX | rex);
        let [code, escape, first_escape, _] = self.code.to_le_bytes();
        prefixes.with_if(first_escape != 0, first_escape).with_if(escape != 0, escape).with(code)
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
        self.encode_operands(op.head(reg, place), reg, place, op.trailing);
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

        let head = [VEX, !extensions << 5 | MAP, third, op.code as u8];
        self.encode_operands(
            Packet { bytes: u32::from_le_bytes(head).into(), len: head.len() as u32 },
            reg,
            place,
            0,
        );
    }

    /// Writes the bytes up to the opcode, and then those that say where the operands are.
    #[inline(always)]
    fn encode_operands(&mut self, head: Packet, reg: u8, place: Place, trailing: u8) {
        let reg = (reg & 7) << 3;
        match place {
            Place::Register(register) => {
                self.write(head.with(0b11 << 6 | reg | number(register) & 7))
            }
            Place::Memory(address) => self.encode_address(head, reg, address),
            _ => self.encode_relative(head.with(reg | NO_BASE), place, trailing),
        }
    }

    /// Copying a whole word and cutting it short is faster than copying a few bytes.
    #[inline(always)]
    fn write(&mut self, Packet { bytes, len }: Packet) {
        let end = self.bytes.len() + len as usize;
        self.bytes.extend_from_slice(&bytes.to_le_bytes());
        self.bytes.truncate(end);
    }

    fn encode_relative(&mut self, head: Packet, place: Place, trailing: u8) {
        self.write(head);
        match place {
            Place::Pool(offset) => self.fixups.push(Fixup { field: self.mark(), trailing, offset }),
            Place::Cell(kind) => self.relocations.push((self.mark(), kind)),
            Place::Register(_) | Place::Memory(_) => {}
        }
        self.word(0);
    }

    fn encode_address(
        &mut self,
        head: Packet,
        reg: u8,
        Address { base, index, displacement, may_fault }: Address,
    ) {
        if may_fault {
            self.note_fault();
        }
        let scaled =
            index.map_or(SIB << 3, |(index, scale)| (scale as u8) << 6 | (number(index) & 7) << 3);
        let (rm, is_based) = (base.map_or(NO_BASE, |base| number(base) & 7), base.is_some());
        let is_long = !is_based | i8::try_from(displacement).is_err();
        let is_short = !is_long & ((displacement != 0) | (rm == NO_BASE));
        let mode = u8::from(is_long & is_based) << 1 | u8::from(is_short);
        let has_sib = index.is_some() | (rm == SIB) | !is_based;
        self.write(
            head.with(mode << 6 | reg | if has_sib { SIB } else { rm })
                .with_if(has_sib, scaled | rm),
        );
        self.write(Packet {
            bytes: displacement as u64,
            len: 4 * u32::from(is_long) + u32::from(is_short),
        });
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
