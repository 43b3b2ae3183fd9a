//! Writes each record as its differences from what the records before it have said.

use core::mem::replace;

use super::Input;
use super::pool::Pool;
use crate::ir::{CHUNK_WIDTH, Chunk, ChunkId, Site, Slot, State, Value};
use crate::list::List;
use crate::metadata::delta::{DeltaState, Role, Row, Shape};
use crate::metadata::format::{
    LONG_REASON, Link, MASK_SLOTS, Mode, REASON_BITS, extras, head, reason_number, row, zigzag,
};
use crate::metadata::packed::{CLASS_REGISTERS, PackedSlot, RecentForms, Tag};
use crate::metadata::section::Section;
use crate::table::ones;
use crate::x64::SiteRecord;

#[derive(Default)]
pub(super) struct Records {
    pub(super) section: Section,
    pub(super) pool: Pool,
    contents: DeltaState,
    /// The site's frames, innermost first.
    states: List<State>,
    /// The new slots of the row being written.
    slots: List<PackedSlot>,
}

impl Records {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        self.section.clear();
        self.pool.reset(input);
    }

    pub(super) fn start_group(&mut self) {
        self.contents.clear();
    }

    #[inline]
    pub(super) fn write(&mut self, input: Input<'_>, record: &SiteRecord) {
        let start = self.section.bytes.len();
        self.section.bytes.push((Mode::Siteless as u8) << head::MODE_SHIFT);
        let Some(id) = record.site else { return };
        let site = &input.function[id];
        let mut head =
            self.write_site(input.function.reported_site(id).0 + 1) | self.write_cause(site);
        let mut mode = Mode::Stateless;
        if site.names_values() || site.name.is_some() {
            for &(register, value) in &input.machine.registers[record.registers.range()] {
                let is_float = register.0 >= CLASS_REGISTERS && input.function[value].ty.is_float();
                let number = register.0 - if is_float { CLASS_REGISTERS } else { 0 };
                self.pool.displace(value, PackedSlot::place(Tag::Register, number.into()));
            }
            mode = self.write_values(input, site, &mut head);
            self.pool.go_home();
        }
        self.section.bytes[start] = (mode as u8) << head::MODE_SHIFT | head;
    }

    #[inline]
    fn write_site(&mut self, site: u32) -> u8 {
        let rise = site.wrapping_sub(replace(&mut self.contents.site, site));
        if (1..=head::SITE.into()).contains(&rise) {
            return rise as u8;
        }
        self.section.number(zigzag(rise as i32));
        0
    }

    #[inline]
    fn write_cause(&mut self, site: &Site) -> u8 {
        if (site.reason, site.description) == (self.contents.reason, self.contents.description) {
            return 0;
        }
        (self.contents.reason, self.contents.description) = (site.reason, site.description);
        let reason = reason_number(site.reason);
        self.section.number(
            u64::from(site.description.0) << REASON_BITS | u64::from(reason.min(LONG_REASON)),
        );
        self.section.numbers((reason >= LONG_REASON).then_some(reason));
        head::CAUSE
    }

    fn write_values(&mut self, input: Input<'_>, site: &Site, head: &mut u8) -> Mode {
        let (function, extras_offset) = (input.function, self.section.bytes.len());
        self.states.clear();
        self.states.extend(function.state_chain(site.state));
        let objects = site.state.iter().flat_map(|&state| function.removed_objects(state));
        let mut object_count = 0;
        for (object, _) in objects {
            self.pool.displace(object, PackedSlot::place(Tag::Removed, object_count));
            object_count += 1;
        }
        let widest =
            self.states.iter().map(|&state| function.state(state).len as usize).max().unwrap_or(0);
        let is_outline = widest == 0 && object_count == 0 && site.guilty.is_none();
        let mode = if is_outline { Mode::Outline } else { Mode::NoGuilty };

        let is_depth_new = self.contents.frames.set_len(self.states.len());
        *head |= if self.write_frames(input, mode) { head::FRAMES } else { 0 };
        let mut extras = 0;
        if !is_outline && (object_count > 0 || !self.contents.objects.get().is_empty()) {
            extras |= self.write_objects(input, site.state, object_count);
        }
        if widest > MASK_SLOTS {
            extras |= self.write_moved();
        }
        if let Some(name) = site.name {
            extras |= extras::NAME;
            self.section.number(name);
        }
        if is_depth_new || extras != 0 {
            *head |= head::EXTRAS;
            self.section
                .insert(extras_offset, (self.states.len() as u32) << extras::DEPTH_SHIFT | extras);
        }
        site.guilty.map_or(mode, |guilty| self.write_guilty(input, guilty))
    }

    /// Says whether any has changed.
    fn write_frames(&mut self, input: Input<'_>, mode: Mode) -> bool {
        let Self { section, pool, contents, states, slots } = self;
        let mut writer = RowWriter::new(section, &mut contents.forms);
        for (row, &state) in contents.frames.get_mut().iter_mut().rev().zip(&*states) {
            let data = input.function.state(state);
            let mut shape = Shape {
                subject: data.function,
                handlers: pool.handlers(input, state),
                ..row.shape
            };
            if mode == Mode::Outline {
                writer.outline(row, data.position, row.len, shape);
            } else {
                (shape.locals, shape.cells) = (data.locals, data.cells);
                writer.outline(row, data.position, data.len, shape);
                if row.is_wide(Role::Frame) {
                    writer
                        .tree(row, data.root().map_or(Link::NONE, |root| pool.chunk(input, root)));
                } else {
                    slots.clear();
                    slots.resize(data.len as usize, PackedSlot::DEAD);
                    data.root().into_iter().for_each(|root| flatten(input, pool, root, slots));
                    writer.slots(row, slots);
                }
            }
            writer.end_row();
        }
        writer.finish()
    }

    fn write_objects(&mut self, input: Input<'_>, state: Option<State>, count: u32) -> u32 {
        let Self { section, pool, contents, slots, .. } = self;
        let (start, is_count_new) = (section.bytes.len(), contents.objects.set_len(count as usize));
        section.number(count);
        let mut writer = RowWriter::new(section, &mut contents.forms);
        let objects = state.into_iter().flat_map(|state| input.function.removed_objects(state));
        for (row, (object, fields)) in
            contents.objects.get_mut().iter_mut().rev().zip(objects.rev())
        {
            let subject = pool.layout(input, input.function[object].object_kind()).0;
            writer.outline(row, 0, fields.len() as u32, Shape { subject, ..Shape::default() });
            slots.clear();
            slots.extend(fields.iter().map(|&field| pool.slot(input, field)));
            writer.slots(row, slots);
            writer.end_row();
        }
        match (writer.finish(), is_count_new) {
            (true, _) => {}
            (false, true) => section.bytes.extend((count > 0).then_some(UNCHANGED_ROW)),
            (false, false) => section.bytes.truncate(start),
        }
        if section.bytes.len() > start { extras::OBJECTS } else { 0 }
    }

    fn write_moved(&mut self) -> u32 {
        let moved = self.pool.moved();
        let count = moved.clone().count() as u32;
        if count == 0 {
            return 0;
        }
        self.section.number(count);
        for (link, place) in moved {
            self.section.number(link.0);
            place.write_place(0, &mut self.section);
        }
        extras::MOVED
    }

    fn write_guilty(&mut self, input: Input<'_>, value: Value) -> Mode {
        let guilty = self.pool.slot(input, Slot::Value(value));
        let known = [Mode::SameGuilty, Mode::GuiltyLastSlot, Mode::GuiltySlotBeforeLast];
        let mode =
            known.into_iter().find(|&mode| self.contents.implied_guilty(mode) == Some(guilty));
        self.contents.guilty = guilty;
        mode.unwrap_or_else(|| {
            self.contents.forms.write(guilty, &mut self.section);
            Mode::NewGuilty
        })
    }
}

/// Recurses once for each level of the tree, of which a narrow frame has at most two.
fn flatten(input: Input<'_>, pool: &mut Pool, chunk: ChunkId, packed: &mut [PackedSlot]) {
    const { assert!(MASK_SLOTS <= CHUNK_WIDTH * CHUNK_WIDTH) };
    match &input.function.states.chunks[chunk] {
        Chunk::Leaf(slots) => {
            packed
                .iter_mut()
                .zip(slots)
                .for_each(|(packed, &slot)| *packed = pool.slot(input, slot));
        }
        Chunk::Branch(children) => {
            for (part, child) in packed.chunks_mut(CHUNK_WIDTH).zip(children) {
                child.some().into_iter().for_each(|child| flatten(input, pool, child, part));
            }
        }
    }
}

const UNCHANGED_ROW: u8 = 0;

/// Brings rows up to date from the last backwards, and writes their changes.
struct RowWriter<'a> {
    section: &'a mut Section,
    forms: &'a mut RecentForms,
    /// Where the current row starts, and what its first byte has so far.
    start: usize,
    head: u8,
    /// Where the latest row that changed starts, if any has, and where the rows worth keeping end.
    changed: Option<usize>,
    end: usize,
}

impl<'a> RowWriter<'a> {
    #[inline]
    fn new(section: &'a mut Section, forms: &'a mut RecentForms) -> Self {
        let end = section.bytes.len();
        Self { section, forms, start: end, head: UNCHANGED_ROW, changed: None, end }
    }

    /// Starts a row.
    #[inline]
    fn outline(&mut self, row: &mut Row, position: u32, len: u32, shape: Shape) {
        self.start = self.section.bytes.len();
        self.section.bytes.push(row::NEXT);
        let rise = position.wrapping_sub(replace(&mut row.position, position));
        self.head = rise.min(row::POSITION.into()) as u8;
        if self.head == row::POSITION {
            self.section.number(zigzag(rise as i32));
        }
        match len.wrapping_sub(replace(&mut row.len, len)) as i32 {
            0 => {}
            1 => self.head |= row::LONGER,
            -1 => self.head |= row::SHORTER,
            _ => {
                self.head |= row::RESIZED;
                self.section.number(len);
            }
        }
        if replace(&mut row.shape, shape) != shape {
            self.head |= row::SHAPE;
            let rest = Some([shape.locals, shape.cells, shape.handlers.0])
                .filter(|&counts| counts != [0; 3]);
            self.section.number(u64::from(shape.subject) << 1 | u64::from(rest.is_some()));
            self.section.numbers(rest.into_iter().flatten());
        }
    }

    fn tree(&mut self, row: &mut Row, tree: Link) {
        if replace(&mut row.tree, tree) != tree {
            self.head |= row::SLOTS;
            self.section.number(tree.0);
        }
    }

    /// A mask counts from the last slot, as the top of a stack changes most.
    #[inline]
    fn slots(&mut self, row: &mut Row, slots: &[PackedSlot]) {
        let start = self.section.bytes.len();
        for (old, new) in row.slots_mut().rchunks_mut(MASK_SLOTS).zip(slots.rchunks(MASK_SLOTS)) {
            let differences = old.iter_mut().zip(new).map(|(old, &new)| replace(old, new) != new);
            let mask = differences.fold(0, |mask, differs| mask << 1 | u64::from(differs));
            self.section.number(mask);
            for from_end in ones(mask) {
                self.head |= row::SLOTS;
                self.forms.write(new[new.len() - 1 - from_end], self.section);
            }
        }
        if self.head & row::SLOTS == 0 {
            self.section.bytes.truncate(start);
        }
    }

    #[inline]
    fn end_row(&mut self) {
        if self.head != UNCHANGED_ROW {
            self.section.bytes[self.start] |= self.head;
            (self.changed, self.end) = (Some(self.start), self.section.bytes.len());
        }
    }

    /// Takes back the unchanged rows at the end. Says whether any row is left.
    #[inline]
    fn finish(self) -> bool {
        self.section.bytes.truncate(self.end);
        self.changed.map(|last| self.section.bytes[last] &= !row::NEXT).is_some()
    }
}
