//! A slot's content in one word, and in the one byte that most of them are written as.
//!
//! At one site a place holds one value, so two slots with equal words hold the same value in the same way.

use super::format::{Link, WORD_BYTES, unzigzag};
use super::reader::Reader;
use super::section::Section;
use super::{Damage, DecodeError, Kind, Location, Operand, Ownership};
use crate::ir::{BoxRule, Type, limits};

/// The registers of one class. A value's type says which class it is in. Only an integer that is a float's bits
/// can be in the other, and then has a number beyond these.
pub(super) const CLASS_REGISTERS: u8 = 16;

/// A kind of place. Each but the first has a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tag {
    Dead,
    Register,
    Frame,
    /// The number is a link to its bits.
    Constant,
    Object,
    Pinned,
    FrameAddress,
    Removed,
}

const TAGS: [Tag; 8] = {
    use Tag::*;
    [Dead, Register, Frame, Constant, Object, Pinned, FrameAddress, Removed]
};

/// A value's type and how a slot reads it: from the lowest bit up, the type, a view and a box rule.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct Form(pub(super) u32);

impl Form {
    const VIEW_SHIFT: u32 = 4;
    const RULE_SHIFT: u32 = 6;
    const UNSIGNED: u32 = 1;
    const TRACED_BOX: u32 = 2;
    const COUNTED_BOX: u32 = 3;

    #[inline]
    pub(super) const fn plain(ty: Type) -> Form {
        Form(ty as u32)
    }

    #[inline]
    pub(super) fn unsigned(ty: Type) -> Form {
        Form(ty as u32 | Self::UNSIGNED << Self::VIEW_SHIFT)
    }

    #[inline]
    pub(super) fn boxed(ty: Type, rule: BoxRule, boxed: Type) -> Form {
        let view = if boxed == Type::Traced { Self::TRACED_BOX } else { Self::COUNTED_BOX };
        Form(ty as u32 | view << Self::VIEW_SHIFT | u32::from(rule.0) << Self::RULE_SHIFT)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Form, DecodeError> {
        let start = reader.offset;
        let form = Form(reader.bounded(..1 << (Self::RULE_SHIFT + u16::BITS), "box rule")?);
        form.ty().map(|_| form).ok_or_else(|| Damage::Invalid("type").at(start))
    }

    #[inline]
    fn ty(self) -> Option<Type> {
        let number = self.0 as usize % (1 << Self::VIEW_SHIFT);
        Type::ALL.get(number.wrapping_sub(Type::ALL[0] as usize)).copied()
    }

    #[inline]
    fn view(self) -> u32 {
        (self.0 % (1 << Self::RULE_SHIFT)) >> Self::VIEW_SHIFT
    }
}

/// From the lowest bit up: a place's number, its tag and a form.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub(crate) struct PackedSlot(u64);

impl PackedSlot {
    pub(super) const DEAD: PackedSlot = PackedSlot(0);
    const TAG_SHIFT: u32 = u32::BITS;
    const FORM_SHIFT: u32 = Self::TAG_SHIFT + TAGS.len().ilog2();

    /// A place, still without a form.
    #[inline]
    pub(super) fn place(tag: Tag, number: u32) -> PackedSlot {
        PackedSlot((tag as u64) << Self::TAG_SHIFT | u64::from(number))
    }

    #[inline]
    pub(super) fn with(self, form: Form) -> PackedSlot {
        PackedSlot(self.0 | u64::from(form.0) << Self::FORM_SHIFT)
    }

    #[inline]
    fn parts(self) -> (Tag, u32, Form) {
        let tag = TAGS[(self.0 >> Self::TAG_SHIFT) as usize % TAGS.len()];
        (tag, self.0 as u32, Form((self.0 >> Self::FORM_SHIFT) as u32))
    }

    /// Writes the place of a live value, with `choice` in the bits that its first byte has to spare.
    pub(super) fn write_place(self, choice: u8, section: &mut Section) {
        let (tag, number, _) = self.parts();
        let code = match tag {
            Tag::Register if number < CLASS_REGISTERS.into() => number as u8,
            Tag::Frame if number % 2 == 1 && number / 2 < NEAR_WORDS => {
                CLASS_REGISTERS + number as u8 / 2
            }
            _ => FIRST_TAG + tag as u8,
        };
        section.bytes.push(choice << CHOICE_SHIFT | code);
        if code > FIRST_TAG {
            section.number(number);
        }
    }

    /// Gives the place and the choice.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn read_place(reader: &mut Reader<'_>) -> Result<(PackedSlot, u8), DecodeError> {
        let byte = reader.byte()?;
        let place = match byte % (1 << CHOICE_SHIFT) {
            code @ ..CLASS_REGISTERS => PackedSlot::place(Tag::Register, code.into()),
            code @ ..FIRST_TAG => {
                PackedSlot::place(Tag::Frame, u32::from(code - CLASS_REGISTERS) * 2 + 1)
            }
            FIRST_TAG => PackedSlot::DEAD,
            code => PackedSlot::place(TAGS[usize::from(code - FIRST_TAG)], reader.number()?),
        };
        Ok((place, byte >> CHOICE_SHIFT))
    }

    /// The operand, which must be live. An error blames the byte at `source`.
    #[inline(always)]
    pub(super) fn unpack(self, pool: &Reader<'_>, source: usize) -> Result<Operand, DecodeError> {
        let (tag, number, form) = self.parts();
        let invalid = |field| Damage::Invalid(field).at(source);
        let ty = form.ty().ok_or_else(|| invalid("type"))?;
        let frame_offset =
            || unzigzag(number).checked_mul(WORD_BYTES).ok_or_else(|| invalid("frame offset"));
        let location = match tag {
            Tag::Register if number < CLASS_REGISTERS.into() => {
                Location::Register(number as u8 + CLASS_REGISTERS * u8::from(ty.is_float()))
            }
            Tag::Register if number < (2 * CLASS_REGISTERS).into() && ty.is_integer() => {
                Location::Register(number as u8)
            }
            Tag::Frame => Location::Frame(frame_offset()?),
            Tag::FrameAddress => Location::FrameAddress(frame_offset()?),
            Tag::Constant => {
                Location::Constant(pool.follow(Link(number), source)?.constant()? & ty.mask())
            }
            Tag::Object => Location::Object(number),
            Tag::Pinned if number < limits::PINNED_REGISTERS as u32 => {
                Location::Pinned(number as u8)
            }
            Tag::Removed => Location::Removed(number),
            Tag::Register | Tag::Pinned => return Err(invalid("register")),
            Tag::Dead => return Err(invalid("location")),
        };
        let rule = BoxRule((form.0 >> Form::RULE_SHIFT) as u16);
        let (kind, boxing) = match form.view() {
            _ if tag == Tag::Removed => (Kind::Removed, None),
            Form::UNSIGNED if ty.is_integer() => (Kind::Unsigned, None),
            Form::TRACED_BOX => (Kind::of(ty), Some((rule, Type::Traced))),
            Form::COUNTED_BOX => (Kind::of(ty), Some((rule, Type::Counted))),
            _ => (Kind::of(ty), None),
        };
        let is_counted = ty == Type::Counted && tag != Tag::Removed;
        let ownership = if is_counted { Ownership::Borrowed } else { Ownership::Uncounted };
        Ok(Operand { location, ty, kind, ownership, boxing, identity: self })
    }
}

/// A place's first byte: the registers, the words just below the frame pointer, and then the tags.
const CHOICE_SHIFT: u32 = 6;
const FIRST_TAG: u8 = (1 << CHOICE_SHIFT) - TAGS.len() as u8;
const NEAR_WORDS: u32 = (FIRST_TAG - CLASS_REGISTERS) as u32;

/// The choice that says that a form follows. The others name one of the recent forms.
const NEW_FORM: u8 = 3;

/// The forms that a slot can name in two bits. A new one replaces the oldest.
#[derive(Clone, Debug)]
pub(super) struct RecentForms([Form; NEW_FORM as usize]);

impl Default for RecentForms {
    fn default() -> Self {
        Self([Type::Traced, Type::I32, Type::I64].map(Form::plain))
    }
}

impl RecentForms {
    #[inline]
    fn add(&mut self, form: Form) {
        self.0 = [form, self.0[0], self.0[1]];
    }

    #[cfg_attr(not(for_size), inline)]
    pub(super) fn write(&mut self, slot: PackedSlot, section: &mut Section) {
        let (tag, _, form) = slot.parts();
        let choice = if tag == Tag::Dead {
            Some(0)
        } else {
            self.0.iter().position(|&recent| recent == form)
        };
        slot.write_place(choice.map_or(NEW_FORM, |index| index as u8), section);
        if choice.is_none() {
            section.number(form.0);
            self.add(form);
        }
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn read(&mut self, reader: &mut Reader<'_>) -> Result<PackedSlot, DecodeError> {
        Ok(match PackedSlot::read_place(reader)? {
            (PackedSlot::DEAD, _) => PackedSlot::DEAD,
            (place, NEW_FORM) => {
                self.add(Form::read(reader)?);
                place.with(self.0[0])
            }
            (place, choice) => place.with(self.0[usize::from(choice)]),
        })
    }
}
