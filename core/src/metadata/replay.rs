//! Delta decoding: applies one record's differences to what the records before it have said.

use super::delta::{DeltaState, Role, Row, Rows, Shape};
use super::format::{
    LONG_REASON, MASK_SLOTS, Mode, REASON_BITS, extras, head, numbered_reason, row,
};
use super::packed::{PackedSlot, RecentForms};
use super::reader::Reader;
use super::{Damage, DecodeError};
use crate::ir::{Symbol, limits};
use crate::table::ones;

impl DeltaState {
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn replay(&mut self, reader: &mut Reader<'_>) -> Result<(), DecodeError> {
        self.source = reader.offset;
        let head = reader.byte()?;
        self.mode = Mode::ALL[usize::from(head >> head::MODE_SHIFT)];
        self.name = None;
        self.moved.clear();
        if self.mode == Mode::Siteless {
            return Ok(());
        }
        self.site = self.site.wrapping_add_signed(match head & head::SITE {
            0 => reader.signed()?,
            rise => rise.into(),
        });
        if head & head::CAUSE != 0 {
            self.read_cause(reader)?;
        }
        let mut extras = 0;
        if head & head::EXTRAS != 0 {
            let limit = (limits::STATE_DEPTH as u32 + 2) << extras::DEPTH_SHIFT;
            extras = reader.bounded(..limit, "depth of inlining")?;
            self.frames.set_len((extras >> extras::DEPTH_SHIFT) as usize);
        }
        if head & head::FRAMES != 0 {
            self.frames.replay(Role::Frame, &mut self.forms, reader)?;
        }
        if extras % (1 << extras::DEPTH_SHIFT) != 0 {
            self.read_extras(extras, reader)?;
        }
        if self.mode == Mode::NewGuilty {
            self.guilty = self.forms.read(reader)?;
        } else if let Some(guilty) = self.implied_guilty(self.mode) {
            self.guilty = guilty;
        }
        Ok(())
    }

    #[cfg_attr(not(for_size), inline(always))]
    fn read_cause(&mut self, reader: &mut Reader<'_>) -> Result<(), DecodeError> {
        let cause = reader.wide_number()?;
        let reason = match cause as u32 & LONG_REASON {
            LONG_REASON => reader.number()?,
            reason => reason,
        };
        self.reason =
            numbered_reason(reason).ok_or_else(|| Damage::Invalid("reason").at(self.source))?;
        self.description = Symbol((cause >> REASON_BITS) as u32);
        Ok(())
    }

    #[cfg_attr(not(for_size), inline(always))]
    fn read_extras(&mut self, extras: u32, reader: &mut Reader<'_>) -> Result<(), DecodeError> {
        if extras & extras::OBJECTS != 0 {
            // Each object has taken a byte or will.
            let count = reader.bounded(..=reader.bytes.len() as u32, "number of objects")?;
            self.objects.set_len(count as usize);
            if count > 0 {
                self.objects.replay(Role::Object, &mut self.forms, reader)?;
            }
        }
        if extras & extras::MOVED != 0 {
            for _ in 0..reader.number()? {
                self.moved.push((reader.link()?, PackedSlot::read_place(reader)?.0));
            }
        }
        if extras & extras::NAME != 0 {
            self.name = Some(reader.number()?);
        }
        Ok(())
    }
}

impl Rows {
    #[cfg_attr(not(for_size), inline(always))]
    fn replay(
        &mut self,
        role: Role,
        forms: &mut RecentForms,
        reader: &mut Reader<'_>,
    ) -> Result<(), DecodeError> {
        for row in self.get_mut().iter_mut().rev() {
            let head = reader.byte()?;
            row.read_outline(head, reader)?;
            if head & row::SLOTS != 0 && row.is_wide(role) {
                row.tree = reader.link()?;
            } else if head & row::SLOTS != 0 {
                row.read_slots(forms, reader)?;
            }
            if head & row::NEXT == 0 {
                return Ok(());
            }
        }
        Err(Damage::Invalid("number of rows").at(reader.offset))
    }
}

impl Row {
    #[cfg_attr(not(for_size), inline(always))]
    fn read_outline(&mut self, head: u8, reader: &mut Reader<'_>) -> Result<(), DecodeError> {
        self.position = self.position.wrapping_add_signed(match head & row::POSITION {
            row::POSITION => reader.signed()?,
            rise => rise.into(),
        });
        self.len = match head & row::RESIZED {
            row::RESIZED => reader.number()?,
            row::LONGER => self.len.wrapping_add(1),
            row::SHORTER => self.len.wrapping_sub(1),
            _ => self.len,
        };
        if head & row::SHAPE != 0 {
            let first = reader.wide_number()?;
            self.shape = Shape { subject: (first >> 1) as u32, ..Shape::default() };
            if first & 1 != 0 {
                let shape = &mut self.shape;
                (shape.locals, shape.cells, shape.handlers) =
                    (reader.number()?, reader.number()?, reader.link()?);
            }
        }
        Ok(())
    }

    #[cfg_attr(not(for_size), inline(always))]
    fn read_slots(
        &mut self,
        forms: &mut RecentForms,
        reader: &mut Reader<'_>,
    ) -> Result<(), DecodeError> {
        // Each mask takes a byte, so damage cannot ask for much memory.
        if self.len as usize / MASK_SLOTS > reader.rest().len() {
            return Err(Damage::Invalid("number of slots").at(reader.offset));
        }
        for part in self.slots_mut().rchunks_mut(MASK_SLOTS) {
            let start = reader.offset;
            for from_end in ones(reader.wide_number()?) {
                let slot = part.iter_mut().nth_back(from_end);
                *slot.ok_or_else(|| Damage::Invalid("mask of slots").at(start))? =
                    forms.read(reader)?;
            }
        }
        Ok(())
    }
}
