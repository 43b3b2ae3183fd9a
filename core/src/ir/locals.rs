//! Declarations and strings that belong to one function, and so go when it and its code do.
//!
//! A local id has its top bit set, above a key. The embedder chooses the keys of callees and kinds, so an id means the
//! same in a caller and in the bodies that are inlined into it, and nothing is renumbered.
//!
//! Passes know nothing of this. They get a copy of the schema that shares its tables and has the function's rows laid over
//! them. A local id is out of a shared table's bounds, so looking up any other id costs what it would without locals.

use alloc::string::String;
use alloc::sync::Arc;
use core::ops::{Index, IndexMut};

use hashbrown::HashMap;

use super::{Callee, Declaration, Fault, ObjectKind, ObjectLayout, Symbol, limits};
use crate::table::{Id, Table, mix};

const LOCAL: u32 = 1 << 31;

/// The number in the id for a key. One that is out of range gets a number that stands for nothing.
const fn number_for(key: u32) -> u32 {
    if key < limits::KEYS { LOCAL | key } else { u32::MAX }
}

const fn key_of(number: u32) -> Option<u32> {
    if number >= LOCAL { Some(number - LOCAL) } else { None }
}

impl Callee {
    /// What [`Builder::declare`](super::Builder::declare) gives for this key, in any function.
    pub const fn keyed(key: u32) -> Self {
        Self(number_for(key))
    }

    /// The key that a builder declared it with, or `None` if it is the schema's.
    pub const fn key(self) -> Option<u32> {
        key_of(self.0)
    }
}

impl ObjectKind {
    /// What [`Builder::object_kind`](super::Builder::object_kind) gives for this key, in any function.
    pub const fn keyed(key: u32) -> Self {
        Self(number_for(key))
    }

    /// The key that a builder declared it with, or `None` if it is the schema's.
    pub const fn key(self) -> Option<u32> {
        key_of(self.0)
    }
}

/// A function's rows of one sort, by id. Clones share them until one is added.
#[derive(Clone, Debug)]
pub(crate) struct LocalRows<Row>(Option<Arc<HashMap<u32, Arc<Row>>>>);

impl<Row> Default for LocalRows<Row> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Row> LocalRows<Row> {
    /// Out of line, to leave the least code where the schema's own rows are looked up.
    #[cold]
    #[inline(never)]
    pub(crate) fn get(&self, id: impl Id) -> Option<&Row> {
        self.0.as_ref()?.get(&(id.to_index() as u32)).map(|row| &**row)
    }

    #[cold]
    #[inline(never)]
    fn declared(&self, id: impl Id) -> &Row {
        self.get(id).expect(
            "the id is not this schema's: for one from a builder, use `Function::schema` or `Code::text`",
        )
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    fn iter(&self) -> impl Iterator<Item = (u32, &Arc<Row>)> {
        self.0.iter().flat_map(|rows| rows.iter()).map(|(&number, row)| (number, row))
    }

    /// Does nothing if the id has an equal row already.
    fn add(&mut self, id: impl Id, row: Arc<Row>) -> Result<(), Fault>
    where
        Row: PartialEq,
    {
        let number = id.to_index() as u32;
        match self.get(id) {
            _ if number == u32::MAX => {
                return Err(Fault::Limit { what: "keys", limit: limits::KEYS as usize });
            }
            None => _ = Arc::make_mut(self.0.get_or_insert_default()).insert(number, row),
            Some(earlier) if *earlier == *row => {}
            Some(_) => {
                let cause = "a key must have one declaration in a function and all that it inlines";
                return Err(Fault::Declaration(cause));
            }
        }
        Ok(())
    }
}

/// All that a function has declared, or has had declared by the bodies that were built for inlining into it.
#[derive(Clone, Default, Debug)]
pub(crate) struct Locals {
    pub(crate) callees: LocalRows<Declaration>,
    pub(crate) layouts: LocalRows<ObjectLayout>,
    pub(crate) symbols: LocalRows<String>,
    pub(super) traits: super::schema::CalleeTraits,
}

impl Locals {
    pub(super) fn add_callee(&mut self, id: Callee, callee: Arc<Declaration>) -> Result<(), Fault> {
        self.traits.include(&callee);
        self.callees.add(id, callee)
    }

    pub(super) fn add_kind(
        &mut self,
        id: ObjectKind,
        layout: Arc<ObjectLayout>,
    ) -> Result<(), Fault> {
        self.layouts.add(id, layout)
    }

    /// A string's key is its hash, or the next that no other string has, so one table finds each from the other.
    pub(super) fn intern(&mut self, text: &str) -> Symbol {
        let mut key = (text.bytes().fold(1, |hash, byte| mix(hash, byte.into())) >> 32) as u32;
        loop {
            let symbol = Symbol(number_for(key % limits::KEYS));
            match self.symbols.get(symbol) {
                Some(known) if known == text => return symbol,
                Some(_) => key = key.wrapping_add(1),
                None => _ = self.symbols.add(symbol, Arc::new(text.into())),
            }
        }
    }

    /// Adds another function's callees and kinds.
    pub(super) fn include(&mut self, other: &Locals) -> Result<(), Fault> {
        other.callees.iter().try_for_each(|(id, row)| self.add_callee(Callee(id), row.clone()))?;
        other.layouts.iter().try_for_each(|(id, row)| self.add_kind(ObjectKind(id), row.clone()))
    }
}

/// One of a schema's tables: the rows that its clones share, and any of a function's that are laid over them.
#[derive(Clone, Debug)]
pub(crate) struct Layered<Key, Row> {
    shared: Arc<Table<Key, Row>>,
    pub(super) local: LocalRows<Row>,
}

impl<Key, Row> Default for Layered<Key, Row> {
    fn default() -> Self {
        Self { shared: Arc::default(), local: LocalRows::default() }
    }
}

impl<Key: Id, Row: Clone> Layered<Key, Row> {
    pub(super) fn add(&mut self, row: Row) -> Key {
        Arc::make_mut(&mut self.shared).add(row)
    }

    #[inline]
    pub(crate) fn get(&self, id: Key) -> Option<&Row> {
        self.shared.get(id).or_else(|| self.local.get(id))
    }

    #[inline]
    pub(crate) fn has(&self, id: Key) -> bool {
        self.get(id).is_some()
    }

    /// The schema's own rows.
    pub(crate) fn shared(&self) -> &Table<Key, Row> {
        &self.shared
    }

    #[inline]
    pub(super) fn has_layer(&self, rows: &LocalRows<Row>) -> bool {
        self.local.is(rows)
    }
}

impl<Key: Id, Row: Clone> Index<Key> for Layered<Key, Row> {
    type Output = Row;

    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    fn index(&self, id: Key) -> &Row {
        self.shared.get(id).unwrap_or_else(|| self.local.declared(id))
    }
}

impl<Key: Id, Row: Clone> IndexMut<Key> for Layered<Key, Row> {
    fn index_mut(&mut self, id: Key) -> &mut Row {
        &mut Arc::make_mut(&mut self.shared)[id]
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;
    use alloc::vec::Vec;

    use super::Locals;

    /// Among this many, several pairs have the same hash.
    #[test]
    fn strings_with_one_hash_get_two_symbols() {
        let mut locals = Locals::default();
        let texts: Vec<_> = (0..300_000).map(|number| format!("text {number}")).collect();
        let symbols: Vec<_> = texts.iter().map(|text| locals.intern(text)).collect();
        let mut displaced = 0;
        for (text, &symbol) in texts.iter().zip(&symbols) {
            assert_eq!((locals.intern(text), locals.symbols.get(symbol)), (symbol, Some(text)));
            displaced += usize::from(Locals::default().intern(text) != symbol);
        }
        assert!(displaced > 0);
    }
}
