//! The memory and the objects that all the collectors share.
//!
//! No cell is used twice in a run, and a freed one is poisoned. So a stale read gives a wrong value, a stale write is
//! found at the end, and a stale reference is known for one wherever a helper or a collector meets it.

use std::cell::Cell;

use ripcord_core::ir::{Encoding, ObjectKind, Schema, Type, TypeSet};

use super::layout::{self, CELL_BYTES, Layouts, Place, Role, WORD_BYTES, types};
use super::{Collector, Tally};
use crate::random::Random;

const POISON: u64 = 0xdead_dea8_dead_dea8;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) enum Content {
    #[default]
    Free,
    /// The globals, or a buffer.
    Words,
    Number,
    Object(ObjectKind),
}

/// What is known of a cell, out of the program's reach.
#[derive(Clone, Copy, Default)]
pub(super) struct Header {
    pub(super) content: Content,
    /// Given when an event first shows it, so that equal traces mean equal identities.
    pub(super) name: Option<u32>,
    /// Which record it is, if a helper made it.
    pub(super) serial: Option<u64>,
    pub(super) count: u32,
    /// Old, or marked.
    pub(super) is_marked: bool,
    pub(super) is_remembered: bool,
    pub(super) moved_to: Option<usize>,
}

pub(super) struct Heap<'a> {
    words: &'a [Cell<u64>],
    pub(super) schema: &'a Schema,
    pub(super) layouts: &'a Layouts,
    pub(super) collector: Collector,
    pub(super) headers: Vec<Header>,
    /// The cells of objects and boxes. Some may have been freed since the last collection.
    pub(super) objects: Vec<usize>,
    /// How many allocations in a hundred start a collection.
    pub(super) eagerness: usize,
    pub(super) random: Random,
    /// While marking: the cells that are marked and not yet scanned, and those that were reachable at its start.
    pub(super) marking: Option<super::mark::Marking>,
    /// Whether the moment of a finalizer is part of the result.
    pub(super) is_exact: bool,
    /// Whether the helper that has just run is to jump out of the whole call.
    pub(super) is_jumping: bool,
    pub(super) names: u32,
    records: u64,
    pub(super) events: Vec<String>,
    pub(super) fault: Option<String>,
    pub(super) tally: Tally,
}

impl<'a> Heap<'a> {
    pub(super) fn new(
        words: &'a [Cell<u64>],
        schema: &'a Schema,
        layouts: &'a Layouts,
        collector: Collector,
        eagerness: usize,
    ) -> Self {
        let mut heap = Self {
            words,
            schema,
            layouts,
            collector,
            headers: Vec::new(),
            objects: Vec::new(),
            eagerness,
            random: Random::new(eagerness as u64),
            marking: None,
            is_exact: false,
            is_jumping: false,
            names: 0,
            records: 0,
            events: Vec::new(),
            fault: None,
            tally: Tally::default(),
        };
        heap.new_cell(Header { content: Content::Words, ..Header::default() });
        for root in layout::ROOTS {
            let record = heap.new_leaf();
            heap.write(heap.base() + root, WORD_BYTES as u32, record);
        }
        heap
    }

    /// Notes what is wrong, unless something was before.
    pub(super) fn fail(&mut self, cause: impl Into<String>) {
        let after = self.events.len();
        self.fault.get_or_insert_with(|| format!("after {after} events, {}", cause.into()));
    }

    pub(super) fn base(&self) -> u64 {
        self.words.as_ptr().expose_provenance() as u64
    }

    pub(super) fn address(&self, cell: usize) -> u64 {
        self.base() + cell as u64 * CELL_BYTES
    }

    fn tag(&self) -> u64 {
        layout::object_tag(self.schema.heap().tag_bits)
    }

    pub(super) fn reference(&self, cell: usize) -> u64 {
        self.address(cell) | self.tag()
    }

    /// The cell that an address lies in, if that is in use.
    pub(super) fn cell_at(&self, address: u64) -> Option<usize> {
        let cell = (address.wrapping_sub(self.base()) / CELL_BYTES) as usize;
        self.headers.get(cell).filter(|header| header.content != Content::Free).map(|_| cell)
    }

    pub(super) fn words_of(&self, cell: usize) -> &'a [Cell<u64>] {
        const WORDS: usize = (CELL_BYTES / WORD_BYTES) as usize;
        &self.words[cell * WORDS..][..WORDS]
    }

    /// The word that holds an aligned access, the access's first bit in it, and a mask of its width.
    fn locate(&self, address: u64, bytes: u32) -> (&Cell<u64>, u64, u64) {
        let word = &self.words[((address - self.base()) / WORD_BYTES) as usize];
        (
            word,
            address % WORD_BYTES * u64::from(u8::BITS),
            u64::MAX >> (u64::BITS - bytes * u8::BITS),
        )
    }

    pub(super) fn read(&self, address: u64, bytes: u32) -> u64 {
        let (word, shift, mask) = self.locate(address, bytes);
        word.get() >> shift & mask
    }

    pub(super) fn write(&self, address: u64, bytes: u32, bits: u64) {
        let (word, shift, mask) = self.locate(address, bytes);
        word.set(word.get() & !(mask << shift) | (bits & mask) << shift);
    }

    pub(super) fn increment(&self, global: u64) {
        let (word, ..) = self.locate(self.base() + global, WORD_BYTES as u32);
        word.set(word.get().wrapping_add(1));
    }

    pub(super) fn read_reference(&self, slot: u64, encoding: Encoding) -> u64 {
        let reference = encoding.decode(self.read(slot, encoding.bytes()), self.base());
        let is_distance = encoding.bytes() < WORD_BYTES as u32 && reference != 0;
        if is_distance { reference | self.tag() } else { reference }
    }

    pub(super) fn write_reference(&self, slot: u64, encoding: Encoding, reference: u64) {
        self.write(slot, encoding.bytes(), encoding.encode(reference, self.base()));
    }

    pub(super) fn places(&self, cell: usize) -> &'a [Place] {
        match self.headers[cell].content {
            Content::Object(kind) => &self.layouts.kinds[kind.index()].1,
            _ => &[],
        }
    }

    /// The address and the encoding of each of an object's references.
    pub(super) fn slots(
        &self,
        cell: usize,
    ) -> impl DoubleEndedIterator<Item = (u64, Encoding)> + use<'a> {
        let address = self.address(cell);
        self.places(cell)
            .iter()
            .filter_map(move |place| Some((address + place.offset, place.encoding()?)))
    }

    pub(super) fn root_slots(&self) -> [(u64, Encoding); layout::ROOTS.len()] {
        layout::ROOTS.map(|root| (self.base() + root, Encoding::Word))
    }

    /// The type of a reference that is not on the heap.
    pub(super) fn immediate_type(&self, reference: u64) -> Option<TypeSet> {
        let tag_bits = self.schema.heap().tag_bits;
        let tag = reference & tag_bits;
        match reference {
            0 => Some(types::NULL),
            _ if ![0, tag_bits, self.tag()].contains(&tag) => Some(types::NUMBER),
            _ => (reference & 1 == 1).then_some(types::SMALL),
        }
    }

    /// The cell of a reference, unless it is an immediate. One that leads to no object is a fault.
    pub(super) fn follow(&mut self, reference: u64) -> Option<usize> {
        if self.immediate_type(reference).is_some() {
            return None;
        }
        let cell = self.cell_at(reference ^ self.tag()).filter(|&cell| {
            self.reference(cell) == reference && self.headers[cell].content != Content::Words
        });
        if cell.is_none() {
            self.fail(format!("{reference:#x} is taken for an object, and is none"));
        }
        cell
    }

    pub(super) fn follow_slot(&mut self, (slot, encoding): (u64, Encoding)) -> Option<usize> {
        self.follow(self.read_reference(slot, encoding))
    }

    pub(super) fn type_of(&mut self, reference: u64) -> TypeSet {
        match self.follow(reference) {
            Some(cell) => {
                TypeSet(self.read(self.address(cell) + layout::TYPE, Type::I32.bytes()) as u32)
            }
            None => self.immediate_type(reference).unwrap_or(TypeSet::EMPTY),
        }
    }

    pub(super) fn set_type(&self, cell: usize, ty: TypeSet) {
        self.write(self.address(cell) + layout::TYPE, Type::I32.bytes(), ty.0.into());
    }

    /// Sets the mark, and the copies of it that hand-written barriers read.
    pub(super) fn set_mark(&mut self, cell: usize, is_marked: bool) {
        self.headers[cell].is_marked = is_marked;
        let copies = self.places(cell).iter().filter(|place| place.role == Role::Mark);
        for offset in copies.map(|place| place.offset).chain([layout::MARK]) {
            self.write(self.address(cell) + offset, 1, is_marked.into());
        }
    }

    pub(super) fn new_cell(&mut self, header: Header) -> usize {
        let cell = self.headers.len();
        self.words_of(cell).iter().for_each(|word| word.set(0));
        self.headers.push(header);
        self.objects.extend((header.content != Content::Words).then_some(cell));
        cell
    }

    /// An object or a box that is full of zeros. This does not collect.
    pub(super) fn new_object(&mut self, content: Content) -> usize {
        let cell = self.new_cell(Header { content, count: 1, ..Header::default() });
        let ty = match content {
            Content::Object(kind) if self.schema[kind].types == TypeSet::EMPTY => types::UNSTATED,
            Content::Object(kind) => self.schema[kind].types,
            _ => types::NUMBER,
        };
        self.set_type(cell, ty);
        // Nothing else would mark it: without an insertion barrier, the roots are not scanned again.
        self.set_mark(cell, self.collector == Collector::Deletion && self.marking.is_some());
        cell
    }

    /// A record whose references all lead to the first record.
    pub(super) fn new_leaf(&mut self) -> u64 {
        let cell = self.new_object(Content::Object(self.layouts.record));
        self.records += 1;
        self.headers[cell].serial = Some(self.records);
        let first = match self.records {
            1 => self.reference(cell),
            _ => self.read_reference(self.base() + layout::ROOTS[0], Encoding::Word),
        };
        for place in self.places(cell) {
            let (slot, number) =
                (self.address(cell) + place.offset, 100 * self.records + place.offset);
            match place.role {
                Role::Number(Type::F64) => self.write(slot, place.bytes, (number as f64).to_bits()),
                Role::Number(_) => self.write(slot, place.bytes, number),
                Role::Reference(encoding) | Role::Bits(encoding) => {
                    self.retain(first);
                    self.write_reference(slot, encoding, first);
                }
                Role::Buffer => {
                    let buffer =
                        self.new_cell(Header { content: Content::Words, ..Header::default() });
                    (number..).zip(self.words_of(buffer)).for_each(|(item, word)| word.set(item));
                    self.write(slot, place.bytes, self.address(buffer) >> layout::BUFFER_SHIFT);
                }
                Role::Mark | Role::Card => {}
            }
        }
        self.reference(cell)
    }

    /// A record whose references are not initialized, so that no collector may meet it yet.
    pub(super) fn new_raw(&mut self) -> u64 {
        let record = self.new_leaf();
        let places = self.layouts.kinds[self.layouts.record.index()].1.iter();
        for place in places.filter(|place| matches!(place.role, Role::Reference(_))) {
            self.write((record ^ self.tag()) + place.offset, place.bytes, POISON);
        }
        record
    }

    pub(super) fn buffer(&self, cell: usize, place: &Place) -> Option<usize> {
        let address =
            || self.read(self.address(cell) + place.offset, place.bytes) << layout::BUFFER_SHIFT;
        (place.role == Role::Buffer).then(address).and_then(|address| self.cell_at(address))
    }

    /// Frees an object and its buffers.
    pub(super) fn free(&mut self, cell: usize) {
        for place in self.places(cell) {
            self.buffer(cell, place).into_iter().for_each(|buffer| self.poison(buffer));
        }
        self.poison(cell);
    }

    pub(super) fn poison(&mut self, cell: usize) {
        self.headers[cell].content = Content::Free;
        self.words_of(cell).iter().for_each(|word| word.set(POISON));
    }

    pub(super) fn forget_freed(&mut self) {
        self.objects.retain(|&cell| self.headers[cell].content != Content::Free);
    }

    pub(super) fn check_poison(&mut self) {
        let mut freed =
            (0..self.headers.len()).filter(|&cell| self.headers[cell].content == Content::Free);
        if freed.any(|cell| self.words_of(cell).iter().any(|word| word.get() != POISON)) {
            self.fail("freed memory has been written");
        }
    }
}
