//! The interpreter's frames that one native frame stands for, copied out of it as its deoptimization record directs.
//!
//! What handles one slot is inlined by force: an operand that passes through memory stalls the processor.
//! That also saves a fifth of the instructions of an exit.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering;
use core::{fmt, ptr};

use super::space::{Installed, Space};
use crate::ir::limits::PINNED_REGISTERS;
use crate::ir::{BoxRule, Encoding, HEAP_BASE, Handler, ObjectKind, Type};
use crate::list::List;
use crate::metadata::{DecodeError, Kind, Location, Operand, Ownership, PackedSlot, Record};
use crate::sort::sort_by_key;

/// A value that compiled code held.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Datum {
    /// The value, extended to 64 bits by its kind.
    pub bits: u64,
    /// Its machine type.
    pub ty: Type,
    /// How the bits are read.
    pub kind: Kind,
    /// Whether the receiver owns it. An exit's handler owns every counted slot, and a stack walk none.
    pub ownership: Ownership,
    /// The rule by which it is still to be boxed. A stack walk leaves that undone; an exit does not.
    pub unboxed: Option<BoxRule>,
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Signed => write!(f, "{}", self.bits as i64),
            Kind::Unsigned => write!(f, "{}", self.bits),
            Kind::Boolean => write!(f, "{}", self.bits != 0),
            Kind::Float if self.ty == Type::F32 => {
                write!(f, "{:?}", f32::from_bits(self.bits as u32))
            }
            Kind::Float => write!(f, "{:?}", f64::from_bits(self.bits)),
            Kind::Reference => write!(f, "{:#x}", self.bits),
            Kind::Removed => write!(f, "removed{}", self.bits),
        }
    }
}

/// A local, cell or operand. During an exit the collector updates it, so read it after allocating.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct SourceSlot(pub(super) Cell<Option<Datum>>);

impl SourceSlot {
    /// The value, unless the slot is dead.
    #[inline]
    pub fn get(&self) -> Option<Datum> {
        self.0.get()
    }

    /// The value's bits, unless the slot is dead.
    #[inline]
    pub fn bits(&self) -> Option<u64> {
        self.get().map(|datum| datum.bits)
    }

    pub(super) fn visit_root(&self, visit: &mut impl FnMut(&mut u64)) {
        if let Some(mut datum) =
            self.get().filter(|datum| datum.ty == Type::Traced && datum.kind != Kind::Removed)
        {
            visit(&mut datum.bits);
            self.0.set(Some(datum));
        }
    }
}

/// One frame of the interpreter.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
#[doc(alias = "interpreter_frame")]
pub struct SourceFrame<'a> {
    /// The embedder's number for the function.
    pub function: u32,
    /// Where the interpreter resumes. In a frame that has another within it, the call that is in progress: give
    /// it the inner frame's result, and go on after it.
    pub position: u32,
    /// The locals, then the cells, then the operand stack.
    pub slots: &'a [SourceSlot],
    /// The locals alone.
    pub locals: &'a [SourceSlot],
    /// The cells alone.
    pub cells: &'a [SourceSlot],
    /// The operand stack alone, bottom first.
    pub stack: &'a [SourceSlot],
    /// The active handlers, outermost first.
    pub handlers: &'a [Handler],
}

/// An object that the optimizer removed, and that does not exist yet.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
#[doc(alias = "virtual_object")]
pub struct RemovedObject<'a> {
    /// What it is.
    pub kind: ObjectKind,
    /// What its fields hold, in the order of the kind's layout.
    pub fields: &'a [SourceSlot],
}

#[derive(Clone, Debug)]
pub(super) struct ObjectSlots {
    pub(super) kind: ObjectKind,
    pub(super) fields: Range<usize>,
    /// In `Frames::field_offsets`.
    pub(super) first_offset: usize,
}

/// A slot that waits for a box or an object.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pending {
    identity: PackedSlot,
    /// The first slot with this identity, once the list is sorted.
    first: usize,
    pub(super) slot: usize,
    /// The type of the reference.
    pub(super) ty: Type,
}

impl Pending {
    /// Puts the holders of each box or object together, in the order in which the slots first meet them.
    fn sort(list: &mut [Pending]) {
        sort_by_key(list, |pending| (pending.identity, pending.slot));
        for holders in list.chunk_by_mut(|one, other| one.identity == other.identity) {
            let first = holders[0].slot;
            holders.iter_mut().for_each(|holder| holder.first = first);
        }
        sort_by_key(list, |pending| (pending.first, pending.slot));
    }

    /// The holders of each box or object in a sorted list.
    #[inline]
    pub(super) fn groups(list: &[Pending]) -> impl Iterator<Item = &[Pending]> {
        list.chunk_by(|one, other| one.first == other.first)
    }
}

#[derive(Clone, Debug)]
struct Layout {
    function: u32,
    position: u32,
    locals: usize,
    cells: usize,
    slots: Range<usize>,
    handlers: Range<usize>,
}

/// The source-level frames of one native frame: its function, and those inlined into it.
#[derive(Clone, Debug, Default)]
pub struct Frames {
    /// Outermost first.
    layouts: List<Layout>,
    /// The frames' slots, then the removed objects' fields, then one slot for each object itself.
    pub(super) slots: List<SourceSlot>,
    pub(super) handlers: List<Handler>,
    pub(super) objects: List<ObjectSlots>,
    /// Where each of the objects' fields is, and how it holds a reference.
    pub(super) field_offsets: List<(i32, Encoding)>,
    /// The heap's base, and the bits of a reference that are no part of its address.
    pub(super) heap_base: u64,
    pub(super) tag_bits: u64,
    /// The slots that wait for a box, sorted.
    pub(super) unboxed: List<Pending>,
    /// The slots that wait for an object, sorted.
    pub(super) unallocated: List<Pending>,
    /// The counted references that the native frame owns.
    pub(super) owned: List<u64>,
}

impl Frames {
    /// The frames, outermost first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = SourceFrame<'_>> + ExactSizeIterator {
        self.layouts.iter().map(|layout| {
            let Layout { function, position, .. } = *layout;
            let slots = &self.slots[layout.slots.clone()];
            let (locals, rest) = slots.split_at(layout.locals);
            let (cells, stack) = rest.split_at(layout.cells);
            let handlers = &self.handlers[layout.handlers.clone()];
            SourceFrame { function, position, slots, locals, cells, stack, handlers }
        })
    }

    /// The objects that slots of [`Kind::Removed`] stand for, by number.
    pub fn removed_objects(&self) -> impl ExactSizeIterator<Item = RemovedObject<'_>> {
        self.objects.iter().map(|object| self.removed_object(object))
    }

    pub(super) fn removed_object(&self, object: &ObjectSlots) -> RemovedObject<'_> {
        RemovedObject { kind: object.kind, fields: &self.slots[object.fields.clone()] }
    }

    /// The slots of all the frames.
    pub(super) fn frame_slots(&self) -> &[SourceSlot] {
        &self.slots[..self.layouts.last().map_or(0, |layout| layout.slots.end)]
    }

    /// The frames of all the parts, which have been rebuilt and are given outermost first.
    pub(super) fn join<'a>(parts: impl Iterator<Item = &'a Frames>) -> Self {
        let mut joined = Self::default();
        for part in parts {
            let after = |range: &Range<usize>, len: usize| range.start + len..range.end + len;
            joined.layouts.extend(part.layouts.iter().map(|layout| Layout {
                slots: after(&layout.slots, joined.slots.len()),
                handlers: after(&layout.handlers, joined.handlers.len()),
                ..*layout
            }));
            joined.slots.extend_from_slice(part.frame_slots());
            joined.handlers.extend_from_slice(&part.handlers);
        }
        joined
    }

    pub(super) fn clear(&mut self) {
        self.layouts.clear();
        self.slots.clear();
        self.handlers.clear();
        self.unboxed.clear();
        self.unallocated.clear();
        self.objects.clear();
        self.field_offsets.clear();
        self.owned.clear();
    }

    /// Makes room in empty frames, so that [filling](Self::fill) them from this record allocates nothing.
    pub(super) fn reserve(&mut self, record: &Record<'_>) -> Result<(), DecodeError> {
        let (mut slots, mut handlers, mut fields, mut owned) = (0, 0, 0, 0);
        for frame in record.frames() {
            let frame = frame?;
            slots += frame.len as usize;
            frame.visit_handlers(|_| handlers += 1)?;
        }
        for object in record.removed_objects() {
            object?.visit_fields(|_, _| fields += 1)?;
        }
        record.visit_owned(|_| owned += 1)?;
        let objects = record.removed_objects().len();
        slots += fields + objects;
        self.layouts.reserve(record.frames().len());
        self.slots.reserve(slots);
        self.handlers.reserve(handlers);
        self.objects.reserve(objects);
        self.field_offsets.reserve(fields);
        self.unboxed.reserve(slots);
        self.unallocated.reserve(if objects > 0 { slots } else { 0 });
        self.owned.reserve(owned);
        Ok(())
    }

    /// Replaces the frames with those of the record at which `native` is stopped.
    pub(super) fn fill(
        &mut self,
        record: &Record<'_>,
        native: &NativeFrame<'_>,
    ) -> Result<(), DecodeError> {
        self.clear();
        for frame in record.frames() {
            let frame = frame?;
            let (first_slot, first_handler) = (self.slots.len(), self.handlers.len());
            self.slots.resize(first_slot + frame.len as usize, SourceSlot::default());
            frame.visit_slots(
                #[inline(always)]
                |slot, operand| self.copy(first_slot + slot, &operand, native),
            )?;
            frame.visit_handlers(|handler| self.handlers.push(handler))?;
            self.layouts.push(Layout {
                function: frame.function,
                position: frame.position,
                locals: frame.locals as usize,
                cells: frame.cells as usize,
                slots: first_slot..self.slots.len(),
                handlers: first_handler..self.handlers.len(),
            });
        }
        if record.removed_objects().len() > 0 {
            self.copy_objects(record, native)?;
        }
        if self.unboxed.len() > 1 {
            Pending::sort(&mut self.unboxed);
        }
        record.visit_owned(|operand| self.owned.push(native.read(&operand).bits))
    }

    #[inline(always)]
    fn copy(&mut self, slot: usize, operand: &Operand, native: &NativeFrame<'_>) {
        self.slots[slot].0.set(Some(native.read(operand)));
        let Operand { identity, ty, .. } = *operand;
        if let Some((_, ty)) = operand.boxing {
            self.unboxed.push(Pending { identity, first: slot, slot, ty });
        } else if operand.kind == Kind::Removed {
            self.unallocated.push(Pending { identity, first: slot, slot, ty });
        }
    }

    fn copy_next(&mut self, operand: &Operand, native: &NativeFrame<'_>) {
        self.slots.push(SourceSlot::default());
        self.copy(self.slots.len() - 1, operand, native);
    }

    #[inline(never)]
    fn copy_objects(
        &mut self,
        record: &Record<'_>,
        native: &NativeFrame<'_>,
    ) -> Result<(), DecodeError> {
        let code = &native.installed.code;
        (self.heap_base, self.tag_bits) = (native.pinned[HEAP_BASE], code.tag_bits);
        for object in record.removed_objects() {
            let (object, first, first_offset) =
                (object?, self.slots.len(), self.field_offsets.len());
            object.visit_fields(|offset, field| {
                self.field_offsets.push((offset, code.encoding(object.kind, offset)));
                self.copy_next(&field, native);
            })?;
            self.objects.push(ObjectSlots {
                kind: object.kind,
                fields: first..self.slots.len(),
                first_offset,
            });
        }

        for object in record.removed_objects() {
            self.copy_next(&object?.reference, native);
        }
        Pending::sort(&mut self.unallocated);
        Ok(())
    }
}

/// A frame of compiled code that is stopped at a site, and stays on the stack for `'a`.
#[derive(Clone, Copy)]
pub(super) struct NativeFrame<'a> {
    pub(super) space: &'a Space,
    pub(super) pinned: [u64; PINNED_REGISTERS],
    pub(super) installed: &'a Installed,
    pub(super) frame_pointer: usize,
    /// Empty at a call, where no value is in a register.
    pub(super) registers: &'a [u64],
}

impl NativeFrame<'_> {
    #[inline]
    pub(super) fn word(&self, offset: i32) -> *mut u64 {
        ptr::with_exposed_provenance_mut(self.frame_pointer.wrapping_add_signed(offset as isize))
    }

    /// The operand must be of the record at which the frame is stopped.
    #[inline(always)]
    pub(super) fn read(&self, operand: &Operand) -> Datum {
        let word = match operand.location {
            Location::Register(number) => self.registers[usize::from(number)],
            // SAFETY: the compiler put the value in this word of the frame, which is on the stack.
            Location::Frame(offset) => unsafe { self.word(offset).read() },
            Location::Constant(bits) => bits,
            Location::Object(row) => {
                self.space.object(self.installed, row as usize).load(Ordering::Relaxed)
            }
            Location::Pinned(number) => self.pinned[usize::from(number)],
            Location::FrameAddress(offset) => self.word(offset) as u64,
            Location::Removed(number) => number.into(),
        };
        let Operand { ty, kind, ownership, boxing, .. } = *operand;
        Datum {
            bits: operand.extend(word),
            ty,
            kind,
            ownership,
            unboxed: boxing.map(|rule| rule.0),
        }
    }
}
