//! Writes x86-64 instructions as bytes: only the forms that the selector uses, at a few nanoseconds each.
//!
//! Jumps are kept aside until [`Assembler::finish`] knows which can be short. Until then a position is
//! a [`Mark`], which stays right however the jumps before it turn out.

mod buffer;
mod encoding;
mod float;
mod indirect;
mod integer;
mod operands;
mod padding;
mod relax;
#[cfg(all(test, feature = "disassembler"))]
mod tests;

use alloc::vec::Vec;

use hashbrown::HashMap;

use self::buffer::Buffer;
pub(super) use self::float::{FloatLogic, FloatOperation, Overwritten, Precision, Rounding};
pub(super) use self::integer::{Alu, BitCount, Shift, Swap, Unary};
pub(super) use self::operands::{Address, Flag, Place, Size};
pub(super) use self::padding::LoopStart;
use self::padding::PaddedLoop;
use super::{Relocation, RelocationKind};
use crate::list::List;
use crate::table::{Span, Table, id};

id! {
    pub(super) Label, "label"
}

/// A position in the code.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    /// How many bytes were written before it.
    bytes: u32,
    /// How many gaps lie before it.
    gaps: u32,
}

#[derive(Clone, Copy)]
enum GapKind {
    Jump(Option<Flag>, Label),
    /// No-ops before a loop.
    Padding,
}

const LONG_JUMP: u8 = 5;
const LONG_CONDITIONAL_JUMP: u8 = 6;

/// Something whose length is decided last.
#[derive(Clone, Copy)]
struct Gap {
    /// How many bytes were written before it.
    at: u32,
    len: u8,
    kind: GapKind,
}

/// Four bytes that hold the distance from the end of their instruction to a constant or a table.
#[derive(Clone, Copy)]
struct Fixup {
    field: Mark,
    /// How many bytes of the instruction follow the field.
    trailing: u8,
    /// In the pool.
    offset: u32,
}

#[derive(Default)]
pub(super) struct Assembler {
    /// Whether float instructions get AVX's encoding.
    pub(super) has_avx: bool,
    /// Whether indirect calls and jumps are retpolines.
    pub(super) has_retpolines: bool,
    buffer: Buffer,
    gaps: List<Gap>,
    /// For each gap, the total length of those before it; and last, of all.
    shifts: List<u32>,
    labels: Table<Label, Mark>,
    /// How many gaps lie before the label that was bound last.
    labelled_gaps: usize,
    padded_loops: List<PaddedLoop>,
    fixups: List<Fixup>,
    /// The instructions that may fault, in order.
    pub(super) faults: List<Mark>,
    relocations: List<(Mark, RelocationKind)>,
    /// The constants and jump tables that follow the code.
    pool: List<u8>,
    pool_alignment: usize,
    constants: HashMap<(u64, u8), u32>,
    /// Each table's offset in the pool, and its run of `table_targets`.
    tables: List<(u32, Span)>,
    table_targets: List<Label>,
    exit_routine: Option<u32>,
}

impl Assembler {
    /// Starts a function, with this many labels made already.
    pub(super) fn reset(&mut self, labels: usize) {
        self.buffer.clear();
        self.gaps.clear();
        self.labels.reset(labels, Mark::default());
        self.labelled_gaps = 0;
        self.padded_loops.clear();
        self.fixups.clear();
        self.faults.clear();
        self.relocations.clear();
        self.pool.clear();
        self.pool_alignment = 1;
        self.constants.clear();
        self.tables.clear();
        self.table_targets.clear();
        self.exit_routine = None;
    }

    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark { bytes: self.buffer.len(), gaps: self.gaps.len() as u32 }
    }

    /// How many bytes have been written, without jumps and padding. Those leave the flags as they are.
    #[inline]
    pub(super) fn written(&self) -> u32 {
        self.buffer.len()
    }

    /// Lists the next instruction as one that may fault.
    #[inline]
    pub(super) fn note_fault(&mut self) {
        self.faults.push(self.mark());
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels.add(Mark::default())
    }

    #[inline]
    pub(super) fn bind(&mut self, label: Label) {
        (self.labels[label], self.labelled_gaps) = (self.mark(), self.gaps.len());
    }

    #[inline]
    pub(super) fn jump(&mut self, target: Label) {
        self.gap(LONG_JUMP, GapKind::Jump(None, target));
    }

    #[inline]
    pub(super) fn jump_if(&mut self, flag: Flag, target: Label) {
        self.gap(LONG_CONDITIONAL_JUMP, GapKind::Jump(Some(flag), target));
    }

    /// A jump that may follow a conditional one which is seldom taken. The two then trade targets, so that the usual
    /// path runs only one: `jne exit; jmp head` becomes `je head; jmp exit`.
    pub(super) fn jump_past_exit(&mut self, mut target: Label) {
        if let [.., Gap { at, kind: GapKind::Jump(Some(flag), exit), .. }] =
            &mut self.gaps[self.labelled_gaps..]
            && *at == self.buffer.len()
        {
            *flag = flag.negated();
            core::mem::swap(exit, &mut target);
        }
        self.jump(target);
    }

    #[inline]
    fn gap(&mut self, len: u8, kind: GapKind) {
        self.gaps.push(Gap { at: self.buffer.len(), len, kind });
    }

    /// Makes room at the end of the pool, and says where.
    fn reserve(&mut self, bytes: usize, alignment: usize) -> u32 {
        let start = self.pool.len().next_multiple_of(alignment);
        self.pool.resize(start + bytes, 0);
        self.pool_alignment = self.pool_alignment.max(alignment);
        start as u32
    }

    /// A word in the pool, followed by zeros up to `bytes` and aligned to that.
    fn pooled(&mut self, bits: u64, bytes: u8) -> Place {
        let offset = self.constants.get(&(bits, bytes)).copied().unwrap_or_else(|| {
            let offset = self.reserve(bytes.into(), bytes.into());
            self.pool[offset as usize..][..size_of::<u64>()].copy_from_slice(&bits.to_le_bytes());
            self.constants.insert((bits, bytes), offset);
            offset
        });
        Place::Pool(offset)
    }

    pub(super) fn constant(&mut self, bits: u64) -> Place {
        self.pooled(bits, 8)
    }

    /// A constant for the instructions that read a whole aligned vector.
    pub(super) fn vector_constant(&mut self, low_bits: u64) -> Place {
        self.pooled(low_bits, 16)
    }

    /// A word that the installer fills with the address of the exit routine.
    pub(super) fn exit_routine(&mut self) -> Place {
        let offset =
            self.exit_routine.unwrap_or_else(|| self.reserve(size_of::<u64>(), size_of::<u64>()));
        Place::Pool(*self.exit_routine.insert(offset))
    }

    /// A table of the targets' addresses, which the installer completes.
    pub(super) fn jump_table(&mut self, targets: impl Iterator<Item = Label>) -> Place {
        let targets = Span::append(&mut self.table_targets, targets);
        let offset = self.reserve(targets.len() * size_of::<u64>(), size_of::<u64>());
        self.tables.push((offset, targets));
        Place::Pool(offset)
    }

    /// Writes out the code and then the pool, and returns where the code ends.
    pub(super) fn finish(&mut self, code: &mut Vec<u8>, relocations: &mut Vec<Relocation>) -> u32 {
        self.relax();
        self.fill_gaps(code);
        let end = code.len() as u32;
        code.resize(code.len().next_multiple_of(self.pool_alignment), encoding::BREAKPOINT);
        let pool = code.len() as u32;
        code.extend_from_slice(&self.pool);
        let mut patch = |at: u32, distance: u32| {
            code[at as usize..][..size_of::<u32>()].copy_from_slice(&distance.to_le_bytes());
        };
        for fixup in &self.fixups {
            let field = self.offset(fixup.field);
            patch(field, pool + fixup.offset - (field + 4 + u32::from(fixup.trailing)));
        }
        relocations.clear();
        for &(offset, targets) in &self.tables {
            for (at, &target) in
                (pool + offset..).step_by(size_of::<u64>()).zip(targets.of(&self.table_targets))
            {
                patch(at, self.offset_of(target));
            }
            relocations.push(Relocation {
                offset: pool + offset,
                kind: RelocationKind::JumpTable(targets.len() as u32),
            });
        }
        relocations.extend(
            self.exit_routine
                .map(|at| Relocation { offset: pool + at, kind: RelocationKind::ExitRoutine }),
        );
        // After that, since a call may take its target from there.
        relocations.extend(self.relocations.iter().map(|&(at, mut kind)| {
            if let RelocationKind::Call(word) | RelocationKind::Jump(word) = &mut kind {
                *word += pool;
            }
            Relocation { offset: self.offset(at), kind }
        }));
        end
    }

    /// Where a mark is, once the code is finished.
    #[inline]
    pub(super) fn offset(&self, mark: Mark) -> u32 {
        mark.bytes + self.shifts[mark.gaps as usize]
    }

    #[inline]
    pub(super) fn offset_of(&self, label: Label) -> u32 {
        self.offset(self.labels[label])
    }
}
