//! One exit or safepoint, and the frames, slots and roots that it leads to.
//!
//! Damaged links can form cycles. The walks end all the same, since a tree's height follows from its
//! number of slots, and that and the number of frames have limits.

use super::format::{Field, Link, REGISTERS, WORD_BYTES, tag, unfold_sign};
use super::reader::Reader;
use super::{Damage, DecodeError, Decoder, Kind, Location, Operand, Ownership};
use crate::ir::{
    BoxRule, CHUNK_WIDTH, Chunk, Handler, ObjectKind, Reason, SiteId, Symbol, Type, limits,
};

/// What is known at one exit or safepoint.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    /// In the code: an exit's stub, or a call's return address.
    pub offset: u32,
    /// The site. A call may have none.
    pub site: Option<SiteId>,
    /// Why the site exits.
    pub reason: Reason,
    /// What went wrong, for people.
    pub description: Symbol,
    /// The embedder's number for the variable or field concerned.
    pub name: Option<u32>,
    /// The value that was not as expected.
    pub guilty: Option<Operand>,
    state: Option<Reader<'a>>,
    roots: Option<Reader<'a>>,
    objects: Option<Reader<'a>>,
    /// A bit for each of `registers` that the site lists.
    listed: u32,
    registers: [Link; REGISTERS],
    values: Reader<'a>,
    nodes: Reader<'a>,
}

/// One source-level frame of a [`Record`].
#[derive(Clone, Copy, Debug)]
pub struct FrameRecord<'a> {
    /// The embedder's number for the function.
    pub function: u32,
    /// Where the interpreter resumes.
    pub position: u32,
    /// How many of the slots are locals.
    pub locals: u32,
    /// How many of the slots are cells. The rest are the operand stack.
    pub cells: u32,
    /// How many slots there are.
    pub len: u32,
    record: &'a Record<'a>,
    parent: Option<Reader<'a>>,
    slots: Option<Reader<'a>>,
    handlers: Reader<'a>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn read(
        decoder: &Decoder<'a>,
        mut reader: Reader<'a>,
        offset: u32,
    ) -> Result<Self, DecodeError> {
        let Decoder { values, nodes, .. } = *decoder;
        let present = reader.bounded(..1 << super::format::FIELDS, "set of fields")?;
        let has = |field: Field| present & 1 << field as u32 != 0;
        let site = has(Field::Site).then(|| reader.number()).transpose()?.map(SiteId);
        let mut node = |field| has(field).then(|| nodes.follow_next(&mut reader)).transpose();
        let (state, registers) = (node(Field::State)?, node(Field::Registers)?);
        let mut record = Record {
            offset,
            site,
            reason: Reason::Guard,
            description: Symbol::default(),
            name: None,
            guilty: None,
            state,
            roots: node(Field::Roots)?,
            objects: node(Field::Objects)?,
            listed: 0,
            registers: [Link::NONE; REGISTERS],
            values,
            nodes,
        };
        if let Some(mut list) = registers {
            for _ in 0..list.bounded(..=REGISTERS as u32, "number of registers")? {
                let register = list.register()?;
                record.listed |= 1 << register;
                record.registers[usize::from(register)] = list.link()?;
            }
        }
        if has(Field::Guilty) {
            record.guilty = Some(record.operand(&mut reader)?);
        }
        if has(Field::Reason) {
            let built_in = Reason::BUILT_IN.len() as u32;
            let number = reader.bounded(..=built_in + u32::from(u8::MAX), "reason")?;
            let custom = || Reason::Custom((number - built_in) as u8);
            record.reason = Reason::BUILT_IN.get(number as usize).copied().unwrap_or_else(custom);
        }
        if has(Field::Description) {
            record.description = Symbol(reader.number()?);
        }
        record.name = has(Field::Name).then(|| reader.number()).transpose()?;
        Ok(record)
    }

    /// The frames, innermost first. An error is the last item.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Result<FrameRecord<'_>, DecodeError>> {
        let (mut next, mut depth) = (self.state, 0);
        core::iter::from_fn(move || {
            let state = next.take()?;
            depth += 1;
            if depth > limits::STATE_DEPTH {
                return Some(Err(Damage::Invalid("depth of inlining").at(state.offset)));
            }
            Some(self.frame(state).inspect(|frame| next = frame.parent))
        })
    }

    #[inline(always)]
    fn frame(&self, mut state: Reader<'a>) -> Result<FrameRecord<'_>, DecodeError> {
        let mut shape = self.nodes.follow_next(&mut state)?;
        let position = state.number()?;
        let len = state.bounded(..=limits::STATE_SLOTS as u32, "number of slots")?;
        let slots = self.nodes.follow_optional(&mut state)?;
        let function = shape.number()?;
        let locals = shape.bounded(..=len, "number of locals")?;
        let cells = shape.bounded(..=len - locals, "number of cells")?;
        let parent = self.nodes.follow_optional(&mut shape)?;
        let (record, handlers) = (self, shape);
        Ok(FrameRecord { function, position, locals, cells, len, record, parent, slots, handlers })
    }

    /// The removed objects that the frames lead to. An error is the last item.
    #[inline]
    pub fn removed_objects(&self) -> impl Iterator<Item = Result<ObjectRecord<'_>, DecodeError>> {
        let (mut list, mut left) = (self.objects, None);
        core::iter::from_fn(move || {
            let mut reader = list.take()?;
            let mut next = || {
                let count = left.map_or_else(|| reader.bounded(1.., "number of objects"), Ok)?;
                let (reference, kind) = (self.operand(&mut reader)?, ObjectKind(reader.number()?));
                let object = ObjectRecord { reference, kind, record: self, fields: reader };
                for _ in 0..2 * u64::from(reader.number()?) {
                    reader.wide_number()?;
                }
                (list, left) = ((count > 1).then_some(reader), Some(count - 1));
                Ok(object)
            };
            Some(next())
        })
    }

    /// Gives the offset from the frame pointer of each word that holds a traced reference, once.
    pub fn visit_roots(&self, mut visit: impl FnMut(i32)) -> Result<(), DecodeError> {
        const FRAME_WORDS: u32 = limits::FRAME_BYTES as u32 / WORD_BYTES as u32;
        let Some(mut runs) = self.roots else { return Ok(()) };
        let mut word = 0;
        for _ in 0..runs.number()? {
            word += runs.bounded(..=FRAME_WORDS - word, "gap between roots")?;
            for _ in 0..runs.bounded(..=FRAME_WORDS - word, "run of roots")? {
                word += 1;
                visit(-(word as i32) * WORD_BYTES);
            }
        }
        Ok(())
    }

    /// Reads a link from `source`, and the value that it leads to.
    #[inline(always)]
    fn operand(&self, source: &mut Reader<'a>) -> Result<Operand, DecodeError> {
        let mut value = self.value(source)?;
        let (identity, mut unsigned, mut boxing) = (value.link, false, None);
        if value.tag == tag::BOXED {
            let rule = value.payload.bounded(..=u32::from(u16::MAX), "box rule")?;
            boxing = Some((BoxRule(rule as u16), value.ty));
            value = self.value(&mut value.payload)?;
        } else if value.tag == tag::UNSIGNED {
            value = self.value(&mut value.payload)?;
            unsigned = value.ty.is_integer();
        }
        let ty = value.ty;
        let kind = if value.tag == tag::REMOVED {
            Kind::Removed
        } else if unsigned {
            Kind::Unsigned
        } else {
            Kind::of(ty)
        };
        let ownership =
            if ty == Type::Counted { Ownership::Borrowed } else { Ownership::Uncounted };
        Ok(Operand { location: self.location(value)?, ty, kind, ownership, boxing, identity })
    }

    #[inline(always)]
    fn value(&self, source: &mut Reader<'a>) -> Result<ValueHead<'a>, DecodeError> {
        let link_offset = source.offset;
        let link = source.link()?;
        let mut payload = self.values.follow(link, link_offset)?;
        let (offset, head) = (payload.offset, payload.byte()?);
        let number = usize::from(head % (1 << tag::SHIFT)).wrapping_sub(Type::ALL[0] as usize);
        let ty = *Type::ALL.get(number).ok_or_else(|| Damage::Invalid("type").at(offset))?;
        Ok(ValueHead { link, offset, tag: head >> tag::SHIFT, ty, payload })
    }

    #[inline(always)]
    fn location(&self, value: ValueHead<'a>) -> Result<Location, DecodeError> {
        let ValueHead { link, offset, tag, ty, mut payload } = value;
        let mut listed = set_bits(self.listed);
        if let Some(register) = listed.find(|&register| self.registers[register] == link) {
            return Ok(Location::Register(register as u8));
        }
        let mut frame_offset = || {
            let words = unfold_sign(payload.number()?.into()) as i32;
            words.checked_mul(WORD_BYTES).ok_or_else(|| Damage::Invalid("frame offset").at(offset))
        };
        Ok(match tag {
            tag::REGISTER => Location::Register(payload.register()?),
            tag::FRAME => Location::Frame(frame_offset()?),
            tag::FRAME_ADDRESS => Location::FrameAddress(frame_offset()?),
            tag::CONSTANT => {
                Location::Constant(unfold_sign(payload.wide_number()?) as u64 & ty.mask())
            }
            tag::REMOVED => Location::Removed(payload.number()?),
            tag::OBJECT => Location::Object(payload.number()?),
            tag::PINNED => {
                let count = limits::PINNED_REGISTERS as u32;
                Location::Pinned(payload.bounded(..count, "pinned register")? as u8)
            }
            _ => return Err(Damage::Invalid("location").at(offset)),
        })
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline]
fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest as usize)
    })
}

/// A value whose first byte has been read.
struct ValueHead<'a> {
    link: Link,
    offset: usize,
    tag: u8,
    ty: Type,
    payload: Reader<'a>,
}

impl<'a> FrameRecord<'a> {
    /// Gives the active handlers, outermost first.
    #[inline]
    pub fn visit_handlers(&self, mut visit: impl FnMut(Handler)) -> Result<(), DecodeError> {
        let mut list = self.handlers;
        for _ in 0..list.number()? {
            visit(Handler { position: list.number()?, stack_height: list.number()? });
        }
        Ok(())
    }

    /// Gives the live slots with their numbers, in order. The others are dead.
    #[inline]
    pub fn visit_slots(&self, mut visit: impl FnMut(usize, Operand)) -> Result<(), DecodeError> {
        let Some(root) = self.slots else { return Ok(()) };
        self.visit_chunk(root, 0, Chunk::root_stride(self.len as usize), &mut visit)
    }

    /// Recurses once for each level of the tree.
    fn visit_chunk(
        &self,
        mut chunk: Reader<'a>,
        first: usize,
        stride: usize,
        visit: &mut impl FnMut(usize, Operand),
    ) -> Result<(), DecodeError> {
        const { assert!(CHUNK_WIDTH == u8::BITS as usize) };
        for child in set_bits(chunk.byte()?.into()) {
            let slot = first + child * stride;
            if slot >= self.len as usize {
                break;
            } else if stride == 1 {
                visit(slot, self.record.operand(&mut chunk)?);
            } else {
                let child = self.record.nodes.follow_next(&mut chunk)?;
                self.visit_chunk(child, slot, stride / CHUNK_WIDTH, visit)?;
            }
        }
        Ok(())
    }
}

/// One removed object of a [`Record`].
#[derive(Clone, Copy, Debug)]
pub struct ObjectRecord<'a> {
    /// What the slots and fields that refer to it hold.
    pub reference: Operand,
    /// What it is.
    pub kind: ObjectKind,
    record: &'a Record<'a>,
    fields: Reader<'a>,
}

impl ObjectRecord<'_> {
    /// Gives each field with its offset from the reference, in order.
    pub fn visit_fields(&self, mut visit: impl FnMut(i32, Operand)) -> Result<(), DecodeError> {
        let mut list = self.fields;
        for _ in 0..list.number()? {
            visit(unfold_sign(list.number()?.into()) as i32, self.record.operand(&mut list)?);
        }
        Ok(())
    }
}
