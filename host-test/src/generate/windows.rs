//! A few bytes of memory, and views of them that overlap though their addresses look unrelated: through
//! references, raw addresses, constants and compressed addresses, at any width and alignment.

use std::ops::Range;

use ripcord_core::ir::{AliasClass, HEAP_BASE, Scale, Type, Value};

use super::declarations::RECORD_ROOT;
use super::memory::{Access, Pointer};
use super::objects::Kind;
use super::traffic::Place;
use super::writer::Writer;
use crate::world::layout;

const WORD: i32 = size_of::<u64>() as i32;

/// What a window lies in.
#[derive(Clone, Copy)]
enum Owner {
    /// The part of the data at this offset in the context. It also passes for an immortal counted object.
    Part(i32),
    Slot(Value),
    Record(Value),
    Pair(Value),
}

/// Writable bytes, at least a word of them, that hold any bits.
pub(super) struct Window {
    owner: Owner,
    /// Counted from the owner's start.
    bytes: Range<i32>,
    class: AliasClass,
    /// The same bytes, if a helper can write them.
    pub(super) pointer: Option<Pointer>,
}

/// A way to name a window. An owner that lacks one takes another in its place.
#[derive(Clone, Copy)]
enum Route {
    Reference,
    /// A reference that the compiler cannot tell is the same.
    HiddenReference,
    Raw,
    HiddenRaw,
    Constant,
    Compressed,
    HiddenCompressed,
}

/// Each as often as it is to be taken.
const ROUTES: &[Route] = {
    use Route::*;
    &[
        Reference,
        Reference,
        HiddenReference,
        Raw,
        HiddenRaw,
        Constant,
        Constant,
        Constant,
        Compressed,
        HiddenCompressed,
    ]
};

/// A raw address of a traced object does not outlast a collection, so each access makes it anew.
#[derive(Clone, Copy)]
enum Base {
    Lasting(Value),
    /// So many bytes into an object, at an index of zero.
    Within {
        object: Value,
        index: Value,
        distance: i32,
    },
    /// The bits of the reference in [`RECORD_ROOT`].
    RecordRoot,
}

/// An integer within a window, by one route.
#[derive(Clone, Copy)]
pub(super) struct View {
    base: Base,
    offset: i32,
    class: AliasClass,
    pub(super) ty: Type,
}

impl Writer<'_> {
    pub(super) fn any_window(&mut self) -> Window {
        match self.random.below(10) {
            0 => self.window_in_slot(),
            1 | 2 => self.window_in_record(),
            3 if self.style.calls => self.window_in_pair(),
            4 | 5 if self.style.calls && self.declared.theme.derives => self.window_in_pair(),
            _ => self.window_in_part(),
        }
    }

    fn window_in_part(&mut self) -> Window {
        let (region, part) = self.any_part(Access::Write);
        let start = self.random.below(2 * WORD as usize) as i32;
        let bytes = start..start + WORD * self.random.between(1, 3) as i32;
        let pointer = Pointer::new(self.b.context(), part.start + start, bytes.len(), region);
        Window {
            owner: Owner::Part(part.start),
            bytes,
            class: region.class,
            pointer: Some(pointer),
        }
    }

    fn window_in_slot(&mut self) -> Window {
        self.stack_slot();
        let pointer = *self.pointers.last().expect("the slot has left one");
        Window {
            owner: Owner::Slot(pointer.base),
            bytes: pointer.offset..pointer.offset + pointer.room as i32,
            class: pointer.region.class,
            pointer: Some(pointer),
        }
    }

    fn window_in_record(&mut self) -> Window {
        let (record, context) = (self.aside(Self::any_record), self.b.context());
        let root = Place {
            class: self.declared.cells,
            base: context,
            offset: RECORD_ROOT,
            ty: Type::Traced,
        };
        self.store_at(root, record);
        let bytes = layout::RECORD_WORD..layout::RECORD_WORD + WORD;
        Window { owner: Owner::Record(record), bytes, class: self.declared.fields, pointer: None }
    }

    fn window_in_pair(&mut self) -> Window {
        let (pair, word) = (self.object_of(Kind::Pair), self.fields(Kind::Pair)[0]);
        let bytes = word.offset..word.offset + WORD;
        Window { owner: Owner::Pair(pair), bytes, class: word.class, pointer: None }
    }

    /// Views of which the later ones mostly meet the first, often by a single byte.
    pub(super) fn views(&mut self, window: &Window, count: usize) -> Vec<View> {
        let (usual, mut first) = (self.random.pick(ROUTES), None);
        let view = |_| {
            let ty = self.random.pick(&[Type::I8, Type::I16, Type::I32, Type::I64, Type::I64]);
            let start = self.start_near(window, first.clone(), ty.bytes() as i32);
            first.get_or_insert(start..start + ty.bytes() as i32);
            let route = if self.random.percent(55) { usual } else { self.random.pick(ROUTES) };
            let (base, distance) = self.aside(|writer| writer.base_of(window.owner, route, start));
            let class = if self.random.percent(10) { AliasClass::ANY } else { window.class };
            View { base, offset: start - distance, class, ty }
        };
        (0..count).map(view).collect()
    }

    fn start_near(&mut self, window: &Window, other: Option<Range<i32>>, width: i32) -> i32 {
        let anywhere = window.bytes.start + self.random.below(window.bytes.len()) as i32;
        let start = other.map_or(anywhere, |Range { start, end }| {
            let within = start + self.random.below((end - start) as usize) as i32;
            let (at_first_byte, at_last_byte) = (start + 1 - width, end - 1);
            self.random.pick(&[start, start, within, at_first_byte, at_last_byte, end, anywhere])
        });
        start.clamp(window.bytes.start, window.bytes.end - width)
    }

    /// A base for an access at `start`, and how far into the owner it points.
    fn base_of(&mut self, owner: Owner, route: Route, start: i32) -> (Base, i32) {
        let [near, far] =
            [16, 1024].map(|reach| self.random.below(2 * reach) as i32 - reach as i32);
        let distance = self.random.pick(&[0, start, start, near, far]);
        match (owner, route) {
            (Owner::Part(part), _) => {
                let (base, distance) = self.base_in_part(part, route, distance);
                (Base::Lasting(base), distance)
            }
            (Owner::Slot(slot), Route::Reference | Route::Constant) => (Base::Lasting(slot), 0),
            (Owner::Slot(slot), _) => {
                let hidden = self.hidden(Type::I64, distance as u64);
                (Base::Lasting(self.b.add(slot, hidden)), distance)
            }
            (Owner::Record(object) | Owner::Pair(object), Route::Reference) => {
                (Base::Lasting(object), 0)
            }
            (Owner::Record(object) | Owner::Pair(object), Route::HiddenReference) => {
                let (truth, other) = (self.hidden_truth(), self.record_constant());
                (Base::Lasting(self.b.select(truth, object, other)), 0)
            }
            (Owner::Record(object) | Owner::Pair(object), _) if self.declared.theme.derives => {
                let is_hidden = self.random.percent(75);
                let index = if is_hidden { self.hidden(Type::I64, 0) } else { self.b.i64(0) };
                (Base::Within { object, index, distance }, distance)
            }
            (Owner::Record(_), _) => (Base::RecordRoot, 0),
            (Owner::Pair(pair), _) => (Base::Lasting(pair), 0),
        }
    }

    /// References point to the start of the part, as the optimizer requires, whatever `distance` is asked for.
    fn base_in_part(&mut self, part: i32, route: Route, distance: i32) -> (Value, i32) {
        let address = self.recipe.context + part as u64;
        let displaced = address.wrapping_add_signed(distance.into());
        let compresses = self.b.schema().pinned_registers() > HEAP_BASE;
        let compressed = (part - layout::DATA.start + distance).max(0);
        let compressed_distance = compressed + layout::DATA.start - part;
        match route {
            Route::Reference => (self.b.constant(Type::Counted, address), 0),
            Route::HiddenReference => {
                let bits = self.hidden(Type::I64, address);
                (self.b.bitcast(Type::Counted, bits), 0)
            }
            Route::Raw => (self.b.context(), -part),
            Route::Compressed if compresses => {
                (self.b.constant(Type::I32, compressed as u64), compressed_distance)
            }
            Route::HiddenCompressed if compresses => {
                (self.hidden(Type::I32, compressed as u64), compressed_distance)
            }
            Route::Constant | Route::Compressed => {
                (self.b.constant(Type::I64, displaced), distance)
            }
            Route::HiddenRaw | Route::HiddenCompressed => {
                (self.hidden(Type::I64, displaced), distance)
            }
        }
    }

    /// The place of a view, for one access that comes at once.
    pub(super) fn place_of(&mut self, View { base, offset, class, ty }: View) -> Place {
        let base = match base {
            Base::Lasting(base) => base,
            Base::Within { object, index, distance } => {
                self.b.address(object, index, Scale::One, distance)
            }
            Base::RecordRoot => {
                let context = self.b.context();
                self.b.load(Type::I64, self.declared.cells, context, RECORD_ROOT)
            }
        };
        Place { class, base, offset, ty }
    }
}
