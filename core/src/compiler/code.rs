//! The compiler's product: one function's machine code, ready to be installed.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use smallvec::SmallVec;

use super::Options;
use super::checks::Checks;
use crate::ir::{
    Assumption, Encoding, Entry, Fingerprint, Function, LocalRows, ObjectKind, Opcode, Schema,
    Symbol, Type, Value, limits,
};
use crate::metadata::Metadata;
use crate::sort::sort_by_key;
use crate::x64::{CpuFeatures, ImplicitExit, MachineCode, Origin, Relocation, Resumption};

/// Machine code with all that the runtime needs to run it and to leave it. It is plain data, and can
/// move to another thread.
#[derive(Clone, Debug)]
pub struct Code {
    pub(crate) name: String,
    pub(crate) parameters: SmallVec<[Type; 16]>,
    pub(crate) results: SmallVec<[Type; limits::RESULTS]>,
    pub(crate) bytes: Box<[u8]>,
    pub(crate) instruction_bytes: u32,
    pub(crate) frame_bytes: u32,
    pub(crate) features: CpuFeatures,
    pub(crate) is_integer_only: bool,
    /// Whether it has retpolines or return thunks, and so needs the stubs that have both.
    pub(crate) has_thunks: bool,
    /// Whether it has both, and blinded constants too.
    pub(crate) is_hardened: bool,
    pub(crate) relocations: Box<[Relocation]>,
    pub(crate) entry_calls: Box<[(Entry, Fingerprint)]>,
    pub(crate) patch_points: Box<[ImplicitExit]>,
    pub(crate) faults: Box<[ImplicitExit]>,
    pub(crate) overflow_exit: Option<u32>,
    pub(crate) resumption: Option<Box<Resumption>>,
    /// False if it has no counted values.
    pub(crate) counts: bool,
    /// The references in removed objects that are not plain words, by kind and offset, in order.
    encoded_fields: Box<[((ObjectKind, i32), Encoding)]>,
    pub(crate) tag_bits: u64,
    pub(crate) objects: Box<[(Type, u64)]>,
    /// The rows of `objects` that were given as handles, each with its handle. They are null until they are resolved.
    pub(crate) handles: Box<[(u32, u64)]>,
    pub(crate) awaits_handles: bool,
    /// The strings that its builders interned.
    symbols: LocalRows<String>,
    pub(crate) assumptions: Box<[Assumption]>,
    pub(crate) metadata: Metadata,
    pub(crate) origins: Box<[Origin]>,
    /// Only in the checking mode.
    pub(crate) checks: Option<Box<Checks>>,
}

fn encoded_fields(function: &Function, schema: &Schema) -> Box<[((ObjectKind, i32), Encoding)]> {
    if !schema.encodes_references() {
        return Box::default();
    }
    let removed = function
        .floating
        .iter()
        .map(|&value| &function[value])
        .filter(|value| value.opcode == Opcode::Removed);
    let mut kinds: Vec<_> = removed.map(|object| object.object_kind()).collect();
    sort_by_key(&mut kinds, |&kind| kind);
    kinds.dedup();
    let fields =
        kinds.iter().flat_map(|&kind| schema[kind].fields.iter().map(move |field| (kind, field)));
    let references = fields.filter(|(_, field)| field.ty.is_reference());
    let encoded =
        references.map(|(kind, field)| ((kind, field.offset), schema.encoding(field.class)));
    encoded.filter(|&(_, encoding)| encoding != Encoding::Word).collect()
}

impl Code {
    pub(crate) fn new(
        function: &Function,
        schema: &Schema,
        machine: &MachineCode,
        options: Options,
        metadata: Metadata,
        checks: Option<Box<Checks>>,
    ) -> Self {
        let object = |&value: &Value| {
            let object = &function[value];
            (object.ty, if object.is_handle() { 0 } else { object.bits() })
        };
        let rows = (0..).zip(machine.objects.iter().map(|&value| &function[value]));
        let handles = rows.filter(|(_, object)| object.is_handle());
        let handles: Box<[_]> = handles.map(|(row, object)| (row, object.bits())).collect();
        let mut assumptions: Vec<_> = function.assumptions.to_vec();
        sort_by_key(&mut assumptions, |&assumption| assumption);
        assumptions.dedup();
        Self {
            name: function.name().into(),
            parameters: SmallVec::from_slice(&function.signature().parameters),
            results: SmallVec::from_slice(&function.signature().results),
            bytes: machine.bytes[..].into(),
            instruction_bytes: machine.instruction_bytes,
            frame_bytes: machine.frame_bytes,
            features: options.features,
            is_integer_only: options.integer_only,
            has_thunks: options.retpolines | options.return_thunks,
            is_hardened: options.retpolines & options.return_thunks & options.blinding.is_some(),
            relocations: machine.relocations[..].into(),
            entry_calls: machine.entry_calls[..].into(),
            patch_points: machine.patch_points[..].into(),
            faults: machine.faults[..].into(),
            overflow_exit: machine.overflow_exit,
            resumption: machine.resumption.clone().map(Box::new),
            counts: function.may_have_type(Type::Counted),
            encoded_fields: encoded_fields(function, schema),
            tag_bits: schema.heap().tag_bits,
            objects: machine.objects.iter().map(object).collect(),
            awaits_handles: !handles.is_empty(),
            handles,
            symbols: function.locals.symbols.clone(),
            assumptions: assumptions.into(),
            metadata,
            origins: machine.origins[..].into(),
            checks,
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.parameters.iter(), &self.results)
    }

    #[cfg(target_arch = "x86_64")]
    /// How an exit must store a reference in a removed object.
    pub(crate) fn encoding(&self, kind: ObjectKind, offset: i32) -> Encoding {
        let found = self.encoded_fields.binary_search_by_key(&(kind, offset), |&(field, _)| field);
        found.map_or(Encoding::Word, |index| self.encoded_fields[index].1)
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name as one line of plain text, for a symbol table or a log.
    pub fn printable_name(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let name = if self.name.trim().is_empty() { "unnamed" } else { &self.name };
            name.chars().try_for_each(|character| {
                if "'\"\\".contains(character) {
                    write!(f, "{character}")
                } else {
                    write!(f, "{}", character.escape_debug())
                }
            })
        })
    }

    /// The instructions and their constants, before relocation.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The native stack that one activation takes, its return address included.
    pub fn stack_bytes(&self) -> usize {
        self.frame_bytes as usize + (2 + usize::from(self.has_thunks)) * size_of::<u64>()
    }

    /// The size of the buffer that the function suspends into, which must be aligned to 8 and start with a zero word.
    pub fn buffer_bytes(&self) -> usize {
        self.resumption
            .as_ref()
            .map_or(size_of::<u64>(), |resumption| resumption.buffer_bytes as usize)
    }

    /// The extensions that the code may use.
    pub fn features(&self) -> CpuFeatures {
        self.features
    }

    /// The assumptions that the code relies on.
    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }

    /// The bits of the objects that the code refers to. Installing it makes roots of the traced ones. The embedder must keep the counted
    /// ones alive until the runtime lists them as [unused](crate::runtime::Runtime::unused_objects).
    pub fn objects(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        self.objects.iter().map(|object| object.1)
    }

    /// The counted ones among those.
    pub fn counted_objects(&self) -> impl Iterator<Item = u64> + '_ {
        self.objects.iter().filter(|object| object.0 == Type::Counted).map(|object| object.1)
    }

    /// Puts in the present bits of each object that was given as a [handle](crate::ir::Builder::object_handle). Code that has
    /// any cannot be installed without this. If objects move before it is installed, resolve them again.
    pub fn resolve_handles(&mut self, mut resolve: impl FnMut(u64) -> u64) {
        for &(row, handle) in &self.handles {
            self.objects[row as usize].1 = resolve(handle);
        }
        self.awaits_handles = false;
    }

    /// The string for the description of one of its exits, whether the schema or a builder interned that.
    pub fn text<'a>(&'a self, description: Symbol, schema: &'a Schema) -> &'a str {
        self.symbols.get(description).map_or_else(|| &schema[description], String::as_str)
    }

    /// The description of its exits and safepoints.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The IR instruction and source position that the machine code at `offset` came from, if it was
    /// compiled with [`Options::origins`](crate::Options::origins).
    pub fn origin(&self, offset: u32) -> Option<Origin> {
        let after = self.origins.partition_point(|origin| origin.offset <= offset);
        self.origins[..after].last().copied().filter(|_| offset < self.instruction_bytes)
    }
}
