//! Objects of the schema's kinds, as events show them.
//!
//! Two right runs may make an object at different times and addresses, or one of them only at an exit.
//! So an object gets a name when an event first shows it, and keeps that in its header. Equal names
//! and fields then mean equal structure, identity and cycles, also from one event to a later one.

use std::collections::BTreeMap;

use ripcord_core::ir::{ObjectKind, ObjectLayout, Type};

use super::layout::{self, ALIGNMENT};
use super::{World, types};
use crate::trace::{Datum, Event, Moment, ObjectImage};

/// A header is the type's bit, then a byte with the kind's number plus one, then the name.
const KIND_SHIFT: u32 = 32;
const NAME_SHIFT: u32 = 40;
pub(crate) const MOST_KINDS: usize = u8::MAX as usize;

/// The objects that an exit has yet to make, by stand-ins for their addresses.
pub(crate) type Removed = BTreeMap<u64, (ObjectKind, Vec<Datum>)>;

/// An object has the lowest of its kind's types, but rather one that is not built in.
pub(super) fn header(kind: ObjectKind, layout: &ObjectLayout) -> u64 {
    let own = (layout.types & !types::BUILT_IN).0;
    let types = if own == 0 { layout.types.0 } else { own };
    u64::from(types & types.wrapping_neg()) | (kind.index() as u64 + 1) << KIND_SHIFT
}

pub(super) fn bytes(layout: &ObjectLayout) -> u64 {
    let last = layout.fields.last().map(|field| field.offset as u64 + u64::from(field.ty.bytes()));
    last.unwrap_or(ALIGNMENT).next_multiple_of(ALIGNMENT)
}

/// Names the objects of one event, in the order in which it meets them.
struct Census<'a> {
    world: &'a World,
    removed: &'a Removed,
    names: BTreeMap<u64, u64>,
    addresses: Vec<u64>,
    last_name: u64,
    /// How many of the objects have been opened.
    opened: usize,
}

impl Census<'_> {
    fn name(&mut self, datum: Datum) -> Datum {
        let Datum::Unnamed(address) = datum else { return datum };
        Datum::Object(*self.names.entry(address).or_insert_with(|| {
            self.addresses.push(address);
            let exists = !self.removed.contains_key(&address);
            let name =
                if exists { self.world.word(address, layout::HEADER) >> NAME_SHIFT } else { 0 };
            self.last_name += u64::from(name == 0);
            if name == 0 { self.last_name } else { name }
        }))
    }

    /// The objects that have been met since the last call, and all that they lead to.
    fn open(&mut self) -> Vec<ObjectImage> {
        let (world, mut images) = (self.world, Vec::new());
        while let Some(&address) = self.addresses.get(self.opened) {
            self.opened += 1;
            let (layout, fields) = match self.removed.get(&address) {
                Some((kind, fields)) => (&world.kinds[kind.index()], fields.clone()),
                None => world.fields(address),
            };
            let fields = fields.into_iter().map(|field| self.name(field)).collect();
            images.push(ObjectImage {
                name: self.names[&address],
                kind: layout.name.clone(),
                fields,
            });
        }
        images
    }

    fn memory(&mut self) -> Vec<Datum> {
        self.world.cell_values().map(|cell| self.name(cell)).collect()
    }
}

/// What an event can see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    /// Stores may be moved across it.
    Operands,
    AllMemory,
}

impl World {
    pub(super) fn kind_of(&self, header: u64) -> Option<&ObjectLayout> {
        self.kinds.get(usize::from((header >> KIND_SHIFT) as u8).checked_sub(1)?)
    }

    fn fields(&self, object: u64) -> (&ObjectLayout, Vec<Datum>) {
        let layout = self.kind_of(self.word(object, layout::HEADER)).expect("it was described");
        let read = |ty: Type, offset: i32| self.memory.get(ty, object + offset as u64);
        (
            layout,
            layout
                .fields
                .iter()
                .map(|field| self.describe(field.ty, read(field.ty, field.offset)))
                .collect(),
        )
    }

    fn census<'a>(&'a self, removed: &'a Removed) -> Census<'a> {
        let (names, addresses) = Default::default();
        Census { world: self, removed, names, addresses, last_name: self.last_name, opened: 0 }
    }

    /// The event as it would be recorded, and the name of each object that it leads to.
    pub(crate) fn moment(
        &self,
        mut event: Event,
        removed: &Removed,
        sight: Sight,
    ) -> (Moment, BTreeMap<u64, u64>) {
        let mut census = self.census(removed);
        event.map_data(|datum| census.name(datum));
        let mut moment = Moment { event, objects: Vec::new(), memory: None };
        if sight == Sight::AllMemory {
            moment.objects = census.open();
            let cells = census.memory();
            let fields = census.open().into_iter().flat_map(|object| object.fields);
            moment.memory =
                Some(cells.into_iter().chain(fields).fold(0, |all, datum| datum.mix_into(all)));
        }
        (moment, census.names)
    }

    pub(super) fn record_event(&mut self, event: Event, removed: &Removed, sight: Sight) {
        let (moment, names) = self.moment(event, removed, sight);
        self.moments.push(moment);
        for (address, name) in names {
            self.last_name = self.last_name.max(name);
            if !removed.contains_key(&address) {
                let header = self.word(address, layout::HEADER);
                self.set_word(address, layout::HEADER, header | name << NAME_SHIFT);
            }
        }
    }

    /// The cells, with names in the place of addresses.
    pub(super) fn named_cells(&self) -> Vec<Datum> {
        self.census(&Removed::new()).memory()
    }
}
