//! Where each value is, and the items that records link to: each is written once, when first needed.
//!
//! A wide frame's tree names values by their homes. That relies on a value having one home for its whole
//! life, and is what lets sites with different registers share the tree.

use super::{Input, words_of};
use crate::ir::{CHUNK_WIDTH, Chunk, ChunkId, ObjectKind, Slot, State, StateId, Value};
use crate::list::List;
use crate::metadata::format::{Link, zigzag};
use crate::metadata::packed::{Form, PackedSlot, Tag};
use crate::metadata::section::Section;
use crate::sort::sort_by_key;
use crate::table::{Id, Table};
use crate::x64::Home;

#[derive(Default)]
pub(super) struct Pool {
    pub(super) section: Section,
    /// At the record being written. Dead stands for a home that nobody has asked for yet.
    places: Table<Value, PackedSlot>,
    /// The values that are away from home at that record, and what `places` had before.
    away: List<(Value, PackedSlot)>,
    /// Each value that a tree names, with the place that its item gives. This and the next three tables
    /// grow only when they are used.
    items: Table<Value, (Link, PackedSlot)>,
    chunks: Table<ChunkId, Link>,
    handlers: Table<StateId, Link>,
    layouts: Table<ObjectKind, Link>,
    root_words: List<u32>,
}

fn entry<Key: Id, Item: Clone + Default>(table: &mut Table<Key, Item>, key: Key) -> &mut Item {
    if table.len() <= key.to_index() {
        table.resize(key.to_index() + 1, Item::default());
    }
    &mut table[key]
}

impl Pool {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        self.section.clear();
        self.places.reset(input.machine.homes.len(), PackedSlot::DEAD);
        self.items.clear();
        self.chunks.clear();
        self.handlers.clear();
        self.layouts.clear();
    }

    /// The size of what has been written, and of the one table that grows with the schema.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.section.bytes.len() + size_of_val(self.layouts.as_slice())
    }

    /// Says where a value is until [`go_home`](Self::go_home).
    #[inline]
    pub(super) fn displace(&mut self, value: Value, place: PackedSlot) {
        if self.places.has(value) {
            self.away.push((value, core::mem::replace(&mut self.places[value], place)));
        }
    }

    #[inline]
    pub(super) fn go_home(&mut self) {
        while let Some((value, place)) = self.away.pop() {
            self.places[value] = place;
        }
    }

    /// The values of trees that are not where their items say.
    pub(super) fn moved(&self) -> impl Iterator<Item = (Link, PackedSlot)> + Clone {
        self.away.iter().filter_map(|&(value, _)| {
            let (link, usual) = *self.items.get(value)?;
            Some((link.some()?, self.places[value])).filter(|&(_, place)| place != usual)
        })
    }

    #[inline]
    pub(super) fn slot(&mut self, input: Input<'_>, slot: Slot) -> PackedSlot {
        let Some((value, form)) = form_of(input, slot) else { return PackedSlot::DEAD };
        if self.places[value] == PackedSlot::DEAD {
            self.places[value] =
                self.home(input, value).expect("the site places a value without a home");
        }
        self.places[value].with(form)
    }

    fn home(&mut self, input: Input<'_>, value: Value) -> Option<PackedSlot> {
        let (tag, number) = match input.machine.homes[value] {
            Home::Nowhere | Home::Removed => return None,
            Home::Frame(offset) => (Tag::Frame, zigzag(words_of(offset))),
            Home::Object(row) => (Tag::Object, row),
            Home::Pinned(number) => (Tag::Pinned, number.into()),
            Home::FrameAddress(offset) => (Tag::FrameAddress, zigzag(words_of(offset))),
            Home::Constant(bits) => {
                let link = self.section.next_link();
                self.section.constant(bits);
                (Tag::Constant, self.section.share(link).0)
            }
        };
        Some(PackedSlot::place(tag, number))
    }

    /// Recurses once for each level of the tree.
    pub(super) fn chunk(&mut self, input: Input<'_>, id: ChunkId) -> Link {
        if let Some(link) = entry(&mut self.chunks, id).some() {
            return link;
        }
        let children: [Option<(Link, Option<Form>)>; CHUNK_WIDTH] =
            match &input.function.states.chunks[id] {
                Chunk::Leaf(slots) => slots.map(|slot| {
                    form_of(input, slot).map(|(value, form)| (self.item(input, value), Some(form)))
                }),
                Chunk::Branch(children) => {
                    children.map(|child| Some((self.chunk(input, child.some()?), None)))
                }
            };
        let link = self.section.next_link();
        self.section
            .bytes
            .push(children.iter().rfold(0, |bits, child| bits << 1 | u8::from(child.is_some())));
        for (child, form) in children.into_iter().flatten() {
            self.section.number(link.0 - child.0);
            self.section.numbers(form.map(|form| form.0));
        }
        self.chunks[id] = link;
        link
    }

    /// Two values with one home stay apart: a site may have one there, and the other in a register.
    fn item(&mut self, input: Input<'_>, value: Value) -> Link {
        if entry(&mut self.items, value).0 == Link::NONE {
            // Most values without a home never move, so later sites need not list them.
            let place = self.home(input, value).unwrap_or(self.places[value]);
            self.items[value] = (self.section.next_link(), place);
            place.write_place(0, &mut self.section);
        }
        self.items[value].0
    }

    #[inline]
    pub(super) fn handlers(&mut self, input: Input<'_>, state: State) -> Link {
        let handlers = input.function.handlers(state);
        if handlers.is_empty() {
            return Link::NONE;
        }
        let link = entry(&mut self.handlers, input.function[state.0].state_id());
        if *link == Link::NONE {
            let start = self.section.next_link();
            self.section.number(handlers.len() as u32);
            self.section.numbers(
                handlers.iter().flat_map(|handler| [handler.position, handler.stack_height]),
            );
            *link = self.section.share(start);
        }
        *link
    }

    pub(super) fn layout(&mut self, input: Input<'_>, kind: ObjectKind) -> Link {
        let write = |section: &mut Section| {
            let (start, layout) = (section.next_link(), &input.schema[kind]);
            section.numbers([kind.0, Form::plain(layout.ty).0]);
            section.numbers(layout.fields.iter().map(|field| zigzag(field.offset)));
            start
        };
        // Keys are too sparse for the table.
        if kind.key().is_some() {
            let start = write(&mut self.section);
            return self.section.share(start);
        }
        let link = entry(&mut self.layouts, kind);
        if *link == Link::NONE {
            *link = write(&mut self.section);
        }
        *link
    }

    /// A mask of words above a one if they are near the frame pointer, or else a link above a zero.
    pub(super) fn roots(&mut self, offsets: &[i32]) -> u64 {
        let words = offsets.iter().map(|&offset| -words_of(offset) as u32);
        if let Some(mask) =
            words.clone().try_fold(1, |mask, word| Some(mask | 1u64.checked_shl(word)?))
        {
            return mask;
        }
        self.root_words.clear();
        self.root_words.extend(words);
        sort_by_key(&mut self.root_words, |&word| word);
        self.root_words.dedup();
        let runs = self.root_words.chunk_by(|&word, &next| word + 1 == next);
        let (link, mut previous) = (self.section.next_link(), 0);
        self.section.number(runs.clone().count() as u32);
        for run in runs {
            self.section.numbers([run[0] - 1 - previous, run.len() as u32]);
            previous = run[run.len() - 1];
        }
        u64::from(self.section.share(link).0) << 1
    }
}

#[inline]
fn form_of(input: Input<'_>, slot: Slot) -> Option<(Value, Form)> {
    let ty = |value: Value| input.function[value].ty;
    match slot {
        Slot::Dead => None,
        Slot::Value(value) => Some((value, Form::plain(ty(value)))),
        Slot::Unsigned(value) => Some((value, Form::unsigned(ty(value)))),
        Slot::Boxed(value, rule) => {
            Some((value, Form::boxed(ty(value), rule, input.schema[rule].boxed)))
        }
    }
}
