//! One decoded exit or call, and the frames and objects that it leads to.
//!
//! Damaged links in a tree can form cycles. The walk ends all the same, since a tree's height follows from
//! its number of slots, which has a limit.

use alloc::borrow::Cow;

use super::delta::{DeltaState, Role, Row, Shape};
use super::format::{Link, Mode};
use super::packed::{Form, PackedSlot, Tag};
use super::reader::Reader;
use super::{Damage, DecodeError, Operand, Ownership};
use crate::ir::{
    CHUNK_WIDTH, Chunk, Handler, ObjectKind, Reason, SiteId, StateData, Symbol, limits,
};
use crate::table::ones;

/// What is known at one exit or call.
#[derive(Clone, Debug)]
#[doc(alias("deopt_record", "translation"))]
pub struct Record<'a> {
    pub(super) contents: Cow<'a, DeltaState>,
    pub(super) pool: Reader<'a>,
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
    row: &'a Row,
}

/// One removed object of a [`Record`].
#[derive(Clone, Copy, Debug)]
pub struct ObjectRecord<'a> {
    /// What the slots and fields that refer to it hold.
    pub reference: Operand,
    /// What it is.
    pub kind: ObjectKind,
    record: &'a Record<'a>,
    row: &'a Row,
    offsets: Reader<'a>,
}

impl<'a> Record<'a> {
    /// The site. A call may have none, and then has nothing else.
    #[inline]
    pub fn site(&self) -> Option<SiteId> {
        (self.contents.mode != Mode::Siteless).then(|| SiteId(self.contents.site.wrapping_sub(1)))
    }

    /// Why the site exits.
    #[inline]
    pub fn reason(&self) -> Reason {
        self.site().map_or_else(Reason::default, |_| self.contents.reason)
    }

    /// What went wrong, for people.
    #[inline]
    pub fn description(&self) -> Symbol {
        self.site().map_or_else(Symbol::default, |_| self.contents.description)
    }

    /// The embedder's number for the variable or field concerned.
    #[inline]
    pub fn name(&self) -> Option<u32> {
        self.contents.name
    }

    /// The value that was not as expected.
    #[inline(always)]
    pub fn guilty(&self) -> Result<Option<Operand>, DecodeError> {
        match self.contents.mode {
            Mode::Siteless | Mode::Stateless | Mode::Outline | Mode::NoGuilty => Ok(None),
            _ => self.unpack(self.contents.guilty).map(Some),
        }
    }

    /// The frames, outermost first.
    #[inline]
    pub fn frames(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<FrameRecord<'_>, DecodeError>> + ExactSizeIterator
    {
        self.rows().0.iter().map(|row| self.frame(row))
    }

    /// Gives the counted references that the code owns here, whether or not a frame holds them.
    #[inline]
    pub fn visit_owned(&self, mut visit: impl FnMut(Operand)) -> Result<(), DecodeError> {
        self.rows().1.map_or(Ok(()), |list| self.visit_owned_list(list, &mut visit))
    }

    fn visit_owned_list(
        &self,
        list: &Row,
        visit: &mut dyn FnMut(Operand),
    ) -> Result<(), DecodeError> {
        self.frame(list)?
            .visit_slots(|_, operand| visit(Operand { ownership: Ownership::Owned, ..operand }))
    }

    /// Those of the frames, and that of the list of owned references.
    #[inline]
    fn rows(&self) -> (&[Row], Option<&Row>) {
        let has_frames = !matches!(self.contents.mode, Mode::Siteless | Mode::Stateless);
        match if has_frames { self.contents.frames.get() } else { &[] } {
            [frames @ .., list] if list.shape.subject == StateData::OWNED_LIST => {
                (frames, Some(list))
            }
            frames => (frames, None),
        }
    }

    #[inline]
    fn frame<'r>(&'r self, row: &'r Row) -> Result<FrameRecord<'r>, DecodeError> {
        let (Shape { subject: function, locals, cells, .. }, position) = (row.shape, row.position);
        let [locals, cells, len] = if self.has_slots() { [locals, cells, row.len] } else { [0; 3] };
        if len as usize > limits::STATE_SLOTS || locals > len || cells > len - locals {
            return Err(Damage::Invalid("number of slots").at(self.contents.source));
        }
        Ok(FrameRecord { function, position, locals, cells, len, record: self, row })
    }

    /// The removed objects that the frames lead to, by number.
    #[inline]
    pub fn removed_objects(
        &self,
    ) -> impl ExactSizeIterator<Item = Result<ObjectRecord<'_>, DecodeError>> {
        let rows = if self.has_slots() { self.contents.objects.get() } else { &[] };
        rows.iter().enumerate().map(|(number, row)| {
            let mut layout = self.follow(Link(row.shape.subject))?;
            let (kind, form) = (ObjectKind(layout.number()?), Form::read(&mut layout)?);
            let reference =
                self.unpack(PackedSlot::place(Tag::Removed, number as u32).with(form))?;
            Ok(ObjectRecord { reference, kind, record: self, row, offsets: layout })
        })
    }

    #[inline]
    fn has_slots(&self) -> bool {
        !matches!(self.contents.mode, Mode::Siteless | Mode::Stateless | Mode::Outline)
    }

    #[cfg_attr(not(for_size), inline(always))]
    fn unpack(&self, slot: PackedSlot) -> Result<Operand, DecodeError> {
        slot.unpack(&self.pool, self.contents.source)
    }

    #[inline]
    fn follow(&self, link: Link) -> Result<Reader<'a>, DecodeError> {
        self.pool.follow(link, self.contents.source)
    }
}

impl FrameRecord<'_> {
    /// Gives the active handlers, outermost first.
    #[inline]
    pub fn visit_handlers(&self, mut visit: impl FnMut(Handler)) -> Result<(), DecodeError> {
        let Some(link) = self.row.shape.handlers.some() else { return Ok(()) };
        let mut list = self.record.follow(link)?;
        for _ in 0..list.number()? {
            visit(Handler { position: list.number()?, stack_height: list.number()? });
        }
        Ok(())
    }

    /// Gives the live slots with their numbers, in order. The others are dead.
    #[inline]
    pub fn visit_slots(&self, mut visit: impl FnMut(usize, Operand)) -> Result<(), DecodeError> {
        let len = self.len as usize;
        if len > 0 && self.row.is_wide(Role::Frame) {
            let root = self.row.tree.some();
            return root.map_or(Ok(()), |link| {
                self.visit_chunk(link, 0, Chunk::root_stride(len), &mut visit)
            });
        }
        for (number, &slot) in self.row.slots.iter().take(len).enumerate() {
            if slot != PackedSlot::DEAD {
                // Unlike `Record::unpack`, this is inlined at every level: most of an exit is spent in this loop.
                visit(number, slot.unpack(&self.record.pool, self.record.contents.source)?);
            }
        }
        Ok(())
    }

    /// Recurses once for each level of the tree.
    fn visit_chunk(
        &self,
        link: Link,
        first: usize,
        stride: usize,
        visit: &mut impl FnMut(usize, Operand),
    ) -> Result<(), DecodeError> {
        const { assert!(CHUNK_WIDTH == u8::BITS as usize) };
        let mut chunk = self.record.follow(link)?;
        let slots = ones(chunk.byte()?.into()).map(|child| first + child * stride);
        for slot in slots.take_while(|&slot| slot < self.len as usize) {
            let child = Link(link.0.wrapping_sub(chunk.number()?));
            if stride > 1 {
                self.visit_chunk(child, slot, stride / CHUNK_WIDTH, visit)?;
                continue;
            }
            let place = match self.record.contents.moved.iter().find(|moved| moved.0 == child) {
                Some(&(_, place)) => place,
                None => PackedSlot::read_place(&mut self.record.follow(child)?)?.0,
            };
            visit(slot, self.record.unpack(place.with(Form::read(&mut chunk)?))?);
        }
        Ok(())
    }
}

impl ObjectRecord<'_> {
    /// Gives each field with its offset from the reference, in order.
    pub fn visit_fields(&self, mut visit: impl FnMut(i32, Operand)) -> Result<(), DecodeError> {
        let mut offsets = self.offsets;
        for &field in self.row.slots.iter().take(self.row.len as usize) {
            visit(offsets.signed()?, self.record.unpack(field)?);
        }
        Ok(())
    }
}
