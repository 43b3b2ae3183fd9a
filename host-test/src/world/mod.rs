//! The world that programs run in: a context, a moving heap, helpers and a small language.
//!
//! The oracle and native code take turns in the same real memory, so an address in the context means
//! the same to both, and the oracle can run lowered code that allocates inline.

mod exits;
mod heap;
mod helpers;
mod language;
pub mod layout;
mod memory;
mod objects;

use std::io;
use std::ops::Range;

use ripcord_core::ir::{Assumption, BrokenPromise, Callee, ObjectLayout, Signature, Type};

pub(crate) use exits::Departure;
pub(crate) use helpers::{Helper, Results};
pub use language::{TestLanguage, types};
pub(crate) use memory::Memory;
pub(crate) use objects::{MOST_KINDS, Removed, Sight};

use self::exits::ExitRules;
use crate::program::Program;
use crate::trace::{Datum, Event, FrameImage, Moment, Tally, Trace};

/// Whatever holds references that the collector must update.
pub(crate) trait Roots {
    /// Replaces each traced reference.
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64);
}

/// What helpers need from whichever runs the program: the oracle or native code.
pub(crate) trait Machine: Roots {
    /// The source-level frames of all activations that are in a call, outermost first.
    fn walk(&self, world: &World) -> Vec<FrameImage>;
    fn invalidate(&mut self, assumption: Assumption) -> Result<(), String>;
    /// Makes the next poll exit.
    fn interrupt(&mut self);
}

/// The parts of the context that are compared, with the type of their cells.
const AREAS: [(Range<i32>, Type); 4] = [
    (layout::DATA, Type::I64),
    (layout::DOUBLES, Type::F64),
    (layout::SINGLES, Type::F32),
    (layout::ROOTS, Type::Traced),
];
const RECORD_FIELDS: [(i32, Type); 2] =
    [(layout::RECORD_WORD, Type::I64), (layout::RECORD_LINK, Type::Traced)];

/// Each compared cell: the record that holds it if the context does not, its offset and its type.
fn cells() -> impl Iterator<Item = (Option<u64>, i32, Type)> {
    let context = AREAS.into_iter().flat_map(|(area, ty)| {
        area.step_by(ty.bytes() as usize).map(move |offset| (None, offset, ty))
    });
    let fields = |record| RECORD_FIELDS.map(|(offset, ty)| (Some(record), offset, ty));
    context.chain((1..=layout::RECORDS).flat_map(fields))
}

/// Where a cell of [`Trace::memory`] is.
pub(crate) fn cell_name(cell: usize) -> String {
    match cells().nth(cell) {
        Some((Some(record), offset, _)) => format!("record({record})+{offset}"),
        Some((None, offset, _)) => format!("context+{offset}"),
        None => format!("cell {cell}"),
    }
}

pub(crate) struct World {
    pub(crate) memory: Memory,
    pub(crate) moments: Vec<Moment>,
    pub(crate) exit_rules: ExitRules,
    /// The function that has been called from outside.
    pub(crate) entered: usize,
    /// Its results, once an exit or a jump has ended it and all its callees.
    pub(crate) final_results: Option<Results>,
    pub(crate) broken_promise: Option<BrokenPromise>,
    pub(crate) tally: Tally,
    kinds: Vec<ObjectLayout>,
    /// The latest name that an object has been given.
    last_name: u64,
}

impl World {
    pub(crate) fn new(near: u64) -> io::Result<Self> {
        let (moments, exit_rules, entered, final_results, tally, kinds, last_name) =
            Default::default();
        let memory = Memory::new(near)?;
        Ok(Self {
            broken_promise: None,
            memory,
            moments,
            exit_rules,
            entered,
            final_results,
            tally,
            kinds,
            last_name,
        })
    }

    /// Prepares for runs of a program as it was built, and of what is compiled from it.
    pub(crate) fn adopt(&mut self, program: &Program) {
        self.exit_rules = ExitRules::new(program);
        self.kinds = program.schema.object_kinds().map(|(_, layout)| layout.clone()).collect();
    }

    /// Makes the world as a program expects to find it.
    pub(crate) fn reset(&mut self, program: &Program) {
        self.moments.clear();
        (self.final_results, self.tally, self.last_name) = Default::default();
        self.memory.reset();
        self.reset_heap();
        for (offset, &byte) in layout::DATA.zip(&program.data) {
            self.memory.set(Type::I8, self.memory.at(offset), byte.into());
        }
        for (callee, declaration) in program.schema.callees() {
            self.list_callee(callee, Program::address_of(declaration));
        }
    }

    /// Puts a callee's address where indirect calls look for it.
    pub(crate) fn list_callee(&mut self, callee: Callee, address: u64) {
        self.memory.set(Type::I64, self.memory.at(layout::callee(callee)), address);
    }

    /// The words to pass for a call's arguments.
    pub(crate) fn resolve_arguments(&self, signature: &Signature, arguments: &[u64]) -> Vec<u64> {
        let resolve = |(&ty, &bits): (&Type, &u64)| match ty {
            Type::Traced => self.resolve(bits),
            _ => bits & ty.mask(),
        };
        signature.parameters.iter().zip(arguments).map(resolve).collect()
    }

    /// The contents of the pinned registers.
    pub(crate) fn pinned(&self) -> [u64; 3] {
        [self.memory.at(0), self.memory.at(layout::DATA.start), layout::PINNED_WORD]
    }

    /// What is specified of a value, whose bits are extended with zeros.
    pub(crate) fn describe(&self, ty: Type, bits: u64) -> Datum {
        match ty {
            _ if bits & !ty.mask() != 0 => Datum::Wild(bits),
            Type::Void => Datum::Dead,
            Type::Bool => Datum::Bool(bits == 1),
            Type::I64 if self.memory.is_stack(bits) => Datum::Stack,
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => Datum::Signed(ty.sign_extend(bits)),
            Type::F32 if f32::from_bits(bits as u32).is_nan() => Datum::F32(f32::NAN.to_bits()),
            Type::F32 => Datum::F32(bits as u32),
            Type::F64 if f64::from_bits(bits).is_nan() => Datum::F64(f64::NAN.to_bits()),
            Type::F64 => Datum::F64(bits),
            Type::Traced => self.describe_reference(bits),
            Type::Counted => Datum::Counted(bits),
        }
    }

    fn describe_all(&self, types: &[Type], words: &[u64]) -> Vec<Datum> {
        types.iter().zip(words).map(|(&ty, &bits)| self.describe(ty, bits)).collect()
    }

    /// What is specified of an integer that is reported as unsigned.
    pub(crate) fn describe_unsigned(&self, ty: Type, bits: u64) -> Datum {
        match self.describe(ty, bits) {
            Datum::Signed(_) => Datum::Unsigned(bits),
            other => other,
        }
    }

    fn cell_values(&self) -> impl Iterator<Item = Datum> {
        cells().map(|(record, offset, ty)| {
            let base = record.map_or(self.memory.at(0), |number| self.record(number));
            self.describe(ty, self.memory.get(ty, base + offset as u64))
        })
    }

    /// Records an event that can see all of memory.
    pub(crate) fn witness(&mut self, event: Event) {
        self.record_event(event, &Removed::new(), Sight::AllMemory);
    }

    /// Records an event that stores may be moved across.
    pub(crate) fn note(&mut self, event: Event) {
        self.record_event(event, &Removed::new(), Sight::Operands);
    }

    pub(crate) fn witness_return(&mut self, types: &[Type], results: Results) {
        self.witness(Event::Return(self.describe_all(types, &results)));
    }

    pub(crate) fn take_trace(&mut self) -> Trace {
        Trace { moments: std::mem::take(&mut self.moments), memory: self.named_cells() }
    }
}
