//! What a text called the parts of a function, and where they stand in it.
//!
//! Passes never renumber, so this stays true through every stage. What they add has no name in the
//! text, and goes by its id.

use alloc::format;
use alloc::string::String;
use core::fmt::Display;

use hashbrown::HashMap;

use super::{Cause, Error, Location};
use crate::ir::{Block, Frame, Place, SiteId, StackSlot, Value, Variable};
use crate::table::{Id, Table};

/// The names and places of one kind of thing.
#[derive(Clone, Debug)]
pub(super) struct Scope<K> {
    rows: Table<K, (Option<String>, Location)>,
    ids: HashMap<String, (K, Location)>,
}

impl<K> Default for Scope<K> {
    fn default() -> Self {
        Self { rows: Table::default(), ids: HashMap::new() }
    }
}

impl<K: Id + Display> Scope<K> {
    /// Notes the next id, or does nothing for one that is known.
    pub(super) fn place(&mut self, id: K, location: Location) {
        if !self.rows.has(id) {
            self.rows.push((None, location));
        }
    }

    /// Places an id and names it. A constant can get several names.
    pub(super) fn define(&mut self, id: K, name: &str, location: Location) -> Result<(), Error> {
        self.place(id, location);
        self.rows[id].0 = Some(name.into());
        match self.ids.insert(name.into(), (id, location)) {
            Some((_, other)) => {
                let cause = Cause::Redefined { name: name.into(), first: other.min(location) };
                Err(cause.at(other.max(location)))
            }
            None => Ok(()),
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<K> {
        self.ids.get(name).map(|&(id, _)| id)
    }

    pub(super) fn written_name(&self, id: K) -> Option<&str> {
        self.rows.get(id)?.0.as_deref()
    }

    /// The name in the text, or else the id, kept apart from the names in the text.
    pub(super) fn name(&self, id: K) -> String {
        if let Some(name) = self.written_name(id) {
            return name.into();
        }
        let mut name = format!("{id}");
        while self.ids.contains_key(&name) {
            name.push('_');
        }
        name
    }

    pub(super) fn location(&self, id: K) -> Option<Location> {
        self.rows.get(id).map(|row| row.1)
    }
}

/// The names and places that a text gave to the parts of one function.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// None for a function that was built, not read.
    pub(super) header: Option<Location>,
    pub(super) values: Scope<Value>,
    pub(super) blocks: Scope<Block>,
    pub(super) sites: Scope<SiteId>,
    pub(super) variables: Scope<Variable>,
    pub(super) frames: Scope<Frame>,
    pub(super) slots: Scope<StackSlot>,
}

impl Source {
    /// Where a part of the function stands. What a pass added stands at the function's header.
    pub fn location(&self, place: Place) -> Location {
        let location = match place {
            Place::Whole => None,
            Place::Block(block) => self.blocks.location(block),
            Place::Instruction(value) => self.values.location(value),
        };
        location.or(self.header).unwrap_or_default()
    }

    /// The value of this name.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.values.find(name)
    }

    /// An instruction's name in the text, or else its id.
    pub fn value_name(&self, value: Value) -> String {
        self.values.name(value)
    }

    /// A block's label in the text, or else its id.
    pub(crate) fn block_name(&self, block: Block) -> String {
        self.blocks.name(block)
    }

    /// A site's name in the text, or else its id.
    pub fn site_name(&self, site: SiteId) -> String {
        self.sites.name(site)
    }

    /// Whether to print the id of something that nothing refers to: a built function shows them all.
    pub(super) fn shows<K: Id + Display>(&self, scope: &Scope<K>, id: K) -> bool {
        self.header.is_none() || scope.written_name(id).is_some()
    }
}
