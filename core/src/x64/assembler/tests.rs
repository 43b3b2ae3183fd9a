//! Decodes all that the assembler can write with iced-x86, and compares it with what was meant.
//!
//! The intent is spelled as Intel syntax, from tables that share nothing with the encoder. This file
//! has that spelling and the tests of addressing; its neighbours go through the instructions.

#[path = "tests_float.rs"]
mod float;
#[path = "tests_integer.rs"]
mod integer;
#[path = "tests_layout.rs"]
mod layout;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions, NumberBase,
};

use super::{Address, Assembler, Flag, Place, Precision, Shift, Size};
use crate::ir::{Condition, Scale, Type};
use crate::regalloc::Register;
use crate::x64::abi::{R9, R12, R13, RAX, RBP, RSP, xmm};
use crate::x64::{Relocation, RelocationKind};

/// Each with its width in bytes.
const SIZES: [(Size, u32); 2] = [(Size::Dword, 4), (Size::Qword, 8)];
const SCALES: [(Scale, u8); 4] =
    [(Scale::One, 1), (Scale::Two, 2), (Scale::Four, 4), (Scale::Eight, 8)];
/// Both sides of each boundary between encodings.
const NUMBERS: [i32; 13] =
    [0, 1, -1, 127, 128, -128, -129, 255, 256, 0x7fff, -0x8000, i32::MAX, i32::MIN];

/// The second constant in the pool of every [`Bench`].
const POOLED: Place = Place::Pool(8);
const POOLED_BITS: u64 = 0x0123_4567_89ab_cdef;
const CELL_KIND: RelocationKind = RelocationKind::Object(7);
const CELL: Place = Place::Cell(CELL_KIND);

/// Every condition code that can be named, with its mnemonics' suffix.
fn flags() -> impl Iterator<Item = (Flag, &'static str)> {
    let conditions = [
        (Condition::Equal, "e"),
        (Condition::NotEqual, "ne"),
        (Condition::Less, "l"),
        (Condition::GreaterOrEqual, "ge"),
        (Condition::Greater, "g"),
        (Condition::LessOrEqual, "le"),
        (Condition::Below, "b"),
        (Condition::AboveOrEqual, "ae"),
        (Condition::Above, "a"),
        (Condition::BelowOrEqual, "be"),
    ];
    let others = [
        (Flag::OVERFLOW, "o"),
        (Flag::OVERFLOW.negated(), "no"),
        (Flag::PARITY, "p"),
        (Flag::PARITY.negated(), "np"),
    ];
    conditions.map(|(condition, suffix)| (Flag::of(condition), suffix)).into_iter().chain(others)
}

fn general() -> impl Iterator<Item = Register> + Clone {
    (0..16).map(Register)
}

fn vectors() -> impl Iterator<Item = Register> + Clone {
    (0..16).map(xmm)
}

/// Every base, every index, and the pool: the memory that an immediate may follow.
fn addresses() -> impl Iterator<Item = Place> + Clone {
    let indexes = general().filter(|&index| index != RSP);
    let indexed = indexes.map(|index| Place::indexed(Register(15 - index.0), index, Scale::Four));
    general().map(|base| Place::at(base, -8)).chain(indexed).chain([POOLED])
}

fn memory() -> impl Iterator<Item = Place> + Clone {
    addresses().chain([CELL])
}

/// These registers, and then this memory.
fn either(
    registers: impl Iterator<Item = Register> + Clone,
    memory: impl Iterator<Item = Place> + Clone,
) -> impl Iterator<Item = Place> + Clone {
    registers.map(Place::from).chain(memory)
}

fn pairs<A: Copy, B>(
    firsts: impl IntoIterator<Item = A>,
    seconds: impl IntoIterator<Item = B, IntoIter: Clone>,
) -> impl Iterator<Item = (A, B)> {
    let seconds = seconds.into_iter();
    firsts.into_iter().flat_map(move |first| seconds.clone().map(move |second| (first, second)))
}

fn register_name(register: Register, bytes: u32) -> String {
    const OLD: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    match (usize::from(register.0), bytes) {
        (number @ 16.., _) => format!("xmm{}", number - 16),
        (number @ 8.., _) => format!("r{number}{}", ["b", "w", "d", ""][bytes.ilog2() as usize]),
        (number, 1) => format!("{}l", OLD[number].trim_end_matches('x')),
        (number, _) => format!("{}{}", ["", "e", "r"][bytes.ilog2() as usize - 1], OLD[number]),
    }
}

fn address_name(place: Place) -> String {
    let Place::Memory(Address { base, index, displacement, .. }) = place else {
        return if place == CELL { "[cell]" } else { "[pool]" }.into();
    };
    let index = index.map(|(index, scale)| {
        let (_, factor) = SCALES.iter().find(|known| known.0 == scale).unwrap();
        format!("{}*{factor}", register_name(index, 8))
    });
    let terms: Vec<_> = base.map(|base| register_name(base, 8)).into_iter().chain(index).collect();
    match (terms.join("+"), displacement) {
        (terms, _) if terms.is_empty() => format!("[{}]", displacement as u64),
        (terms, 0) => format!("[{terms}]"),
        (terms, _) => format!("[{terms}{displacement:+}]"),
    }
}

/// An operand of this many bytes.
fn name(place: impl Into<Place>, bytes: u32) -> String {
    const WIDTHS: [&str; 5] = ["byte", "word", "dword", "qword", "xmmword"];
    match place.into() {
        Place::Register(register) => register_name(register, bytes),
        place => format!("{} ptr {}", WIDTHS[bytes.ilog2() as usize], address_name(place)),
    }
}

/// An assembler, its latest output, and the means to read that.
struct Bench {
    assembler: Assembler,
    code: Vec<u8>,
    relocations: Vec<Relocation>,
    formatter: IntelFormatter,
}

impl Bench {
    fn new() -> Self {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_number_base(NumberBase::Decimal);
        options.set_signed_immediate_operands(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
        options.set_always_show_scale(true);
        options.set_rip_relative_addresses(true);
        options.set_show_useless_prefixes(true);
        options.set_show_branch_size(false);
        options.set_branch_leading_zeros(false);
        let assembler = Assembler::default();
        Self { assembler, code: Vec::new(), relocations: Vec::new(), formatter }
    }

    /// The instructions that `write` makes, which must fill the code exactly.
    fn assemble(&mut self, write: impl FnOnce(&mut Assembler)) -> Vec<Instruction> {
        self.assembler.reset(0);
        self.assembler.constant(0);
        assert_eq!(self.assembler.constant(POOLED_BITS), POOLED);
        write(&mut self.assembler);
        let end = self.assembler.finish(&mut self.code, &mut self.relocations);
        let code = &self.code[..end as usize];
        let decoded: Vec<_> = Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect();
        assert!(!decoded.iter().any(Instruction::is_invalid), "{code:02x?} does not decode");
        decoded
    }

    /// The bytes from where an instruction's operand points, relative to `rip`.
    fn pointee(&self, instruction: &Instruction) -> &[u8] {
        assert!(instruction.is_ip_rel_memory_operand());
        &self.code[instruction.ip_rel_memory_address() as usize..]
    }

    /// An operand relative to `rip` is shown by name if it really leads to [`CELL`] or [`POOLED`].
    fn text(&mut self, instruction: &Instruction) -> String {
        let mut text = String::new();
        self.formatter.format(instruction, &mut text);
        if let Some((start, end)) = text.find("[rip").zip(text.find(']')) {
            let last_field = (instruction.next_ip() as usize - size_of::<u32>()) as u32;
            if self.relocations.contains(&Relocation { offset: last_field, kind: CELL_KIND }) {
                text.replace_range(start..=end, "[cell]");
            } else if self.pointee(instruction).starts_with(&POOLED_BITS.to_le_bytes()) {
                text.replace_range(start..=end, "[pool]");
            }
        }
        text
    }

    /// Checks that `write` makes this instruction and not a byte more. Returns its length.
    #[track_caller]
    fn expect(&mut self, meant: impl ToString, write: impl FnOnce(&mut Assembler)) -> usize {
        let decoded = self.assemble(write);
        let texts: Vec<_> = decoded.iter().map(|instruction| self.text(instruction)).collect();
        assert_eq!(texts, [meant.to_string()], "from {:02x?}", self.code);
        decoded[0].len()
    }

    /// Checks an instruction with a register and then a place, each given with its width, on all pairs.
    #[track_caller]
    fn expect_all(
        &mut self,
        mnemonic: &str,
        (registers, register_bytes): (impl Iterator<Item = Register>, u32),
        (places, place_bytes): (impl Iterator<Item = Place> + Clone, u32),
        write: impl Fn(&mut Assembler, Register, Place),
    ) {
        for (register, place) in pairs(registers, places) {
            let (first, second) = (name(register, register_bytes), name(place, place_bytes));
            self.expect(format!("{mnemonic} {first},{second}"), |assembler| {
                write(assembler, register, place)
            });
        }
    }
}

fn every_address() -> impl Iterator<Item = Address> {
    let indexes = pairs(general().filter(|&index| index != RSP), SCALES.map(|known| known.0));
    let indexes: Vec<_> = indexes.map(Some).chain([None]).collect();
    pairs(pairs(general().map(Some).chain([None]), indexes), NUMBERS).map(
        |((base, index), displacement)| Address { base, index, displacement, may_fault: false },
    )
}

/// The fewest bytes that can follow an opcode for this address.
fn shortest_len(Address { base, index, displacement, .. }: Address) -> usize {
    let Some(base) = base else { return 6 };
    let displacement_len = match displacement {
        0 if base != RBP && base != R13 => 0,
        -128..=127 => 1,
        _ => 4,
    };
    1 + usize::from(index.is_some() || base == RSP || base == R12) + displacement_len
}

#[test]
fn every_address_has_its_shortest_encoding() {
    let mut bench = Bench::new();
    for address in every_address() {
        let place = Place::Memory(address);
        let meant = format!("mov rax,{}", name(place, 8));
        let len = bench.expect(&meant, |assembler| assembler.mov(Size::Qword, RAX, place));
        assert_eq!(len, 2 + shortest_len(address), "{meant}");
    }
}

#[test]
fn every_address_works_with_prefixes_and_immediates() {
    let mut bench = Bench::new();
    for place in every_address().map(Place::Memory) {
        bench.expect(format!("mov {},-2", name(place, 2)), |assembler| {
            assembler.store_immediate(Type::I16, place, -2);
        });
        bench.expect(format!("movsd {},xmm9", name(place, 8)), |assembler| {
            assembler.float_store(Precision::Double, place, xmm(9));
        });
        bench.expect(format!("shlx eax,{},r9d", name(place, 4)), |assembler| {
            assembler.shift_by(Shift::Left, Size::Dword, RAX, place, R9);
        });
    }
}
