//! What each instruction has seen. The interpreter uses it as an inline cache, the JIT as a profile.
//!
//! Feedback only widens. An instruction that fails a guard runs again in the interpreter and records
//! the surprise, so the next compile cannot make the same guess.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use crate::bytecode::SiteId;
use crate::class::{Method, Place};
use crate::heap::{Collector, Shape};
use crate::table::Table;
use crate::value::Value;
use crate::vm::function_of;

/// The most shapes that a site tells apart.
const MAX_CASES: usize = 6;
/// The lines of a [`Cache`]: a power of two.
const LINES: usize = 256;

/// What a name means for objects of one shape.
#[derive(Clone, Copy)]
pub(crate) enum Property {
    Field(Place),
    /// An assignment adds the field, and changes the shape to this one.
    NewField(Place, Shape),
    Method(Method),
}

#[derive(Clone, Copy)]
pub(crate) struct Case<T> {
    pub(crate) shape: Shape,
    /// The class behind the shape, or nil. Holding it keeps the shape's id from being reused.
    pub(crate) class: Value,
    pub(crate) meaning: T,
    pub(crate) hits: u32,
}

/// The first few shapes met at a site.
pub(crate) struct Cases<T> {
    pub(crate) known: Vec<Case<T>>,
    pub(crate) is_megamorphic: bool,
}

impl<T: Copy> Cases<T> {
    /// Counts a hit.
    #[inline]
    pub(crate) fn find(&mut self, shape: Shape) -> Option<T> {
        let case = self.known.iter_mut().find(|case| case.shape == shape)?;
        case.hits = case.hits.saturating_add(1);
        Some(case.meaning)
    }

    pub(crate) fn has(&self, shape: Shape) -> bool {
        self.known.iter().any(|case| case.shape == shape)
    }

    pub(crate) fn record(&mut self, case: Case<T>) {
        match self.known.len() {
            MAX_CASES => self.is_megamorphic = true,
            _ => self.known.push(case),
        }
    }
}

impl<T> Default for Cases<T> {
    fn default() -> Self {
        Self { known: Vec::new(), is_megamorphic: false }
    }
}

/// What a site's name means for one shape, in a form that compiled code reads.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    /// The shape, if the name means an inline field. No object has the shape of an empty line.
    pub(crate) has_field: Shape,
    /// The shape, if the name means a method.
    pub(crate) has_method: Shape,
    /// The field's word, or the method's function.
    pub(crate) index: u32,
    /// The shape after an assignment.
    pub(crate) next: Shape,
    pub(crate) method: Value,
    class: Value,
}

impl Line {
    const EMPTY: Self = Self {
        has_field: Shape(0),
        has_method: Shape(0),
        index: 0,
        next: Shape(0),
        method: Value::NIL,
        class: Value::NIL,
    };
}

/// The shapes of a site that has met too many for a list. A shape's low bits pick its line.
pub(crate) struct Cache {
    pub(crate) lines: Box<[Line]>,
    /// The lines that are not empty. They keep nothing alive.
    used: Vec<usize>,
}

impl Cache {
    fn insert(&mut self, Case { shape, class, meaning, .. }: Case<Property>) {
        let blank = Line { class, ..Line::EMPTY };
        let field = |word, next| Line { has_field: shape, index: word as u32, next, ..blank };
        let line = match meaning {
            Property::Field(Place::Inline(word)) => field(word, shape),
            Property::NewField(Place::Inline(word), next) => field(word, next),
            Property::Method(Method { closure: method, word: None }) => {
                Line { has_method: shape, index: function_of(method).0, method, ..blank }
            }
            _ => return,
        };
        let at = shape.0 as usize % LINES;
        if core::mem::replace(&mut self.lines[at], line).class == Value::NIL {
            self.used.push(at);
        }
    }
}

#[derive(Default)]
pub(crate) struct Site {
    /// For `+` and `==`: the left operand was a number at least once.
    pub(crate) saw_numbers: bool,
    /// For `+` and `==`: some operand was something else at least once.
    pub(crate) saw_others: bool,
    pub(crate) receivers: Cases<Property>,
    pub(crate) callees: Cases<()>,
    /// Takes over from `receivers` once that is full.
    pub(crate) cache: Option<Box<Cache>>,
}

impl Site {
    pub(crate) fn record(&mut self, case: Case<Property>) {
        self.receivers.record(case);
        if self.receivers.is_megamorphic {
            let cache = self.cache.get_or_insert_with(|| {
                let mut cache = Cache { lines: vec![Line::EMPTY; LINES].into(), used: Vec::new() };
                // Older code may still test for the first few shapes, so the list goes on holding them.
                self.receivers.known.iter().for_each(|&case| cache.insert(case));
                Box::new(cache)
            });
            cache.insert(case);
        }
    }

    /// The cache, unless the site mostly meets fields that are not inline. No line can hold those.
    pub(crate) fn useful_cache(&self) -> Option<&Cache> {
        let overflows = |property| matches!(property, Property::Field(Place::Overflow(_)));
        self.cache.as_deref().filter(|_| !self.mostly_means(overflows))
    }

    /// Whether the name means such a property for most of the first shapes.
    pub(crate) fn mostly_means(&self, is_such: fn(Property) -> bool) -> bool {
        self.receivers.known.iter().filter(|case| is_such(case.meaning)).count() > MAX_CASES / 2
    }
}

pub(crate) fn visit_roots(sites: &mut Table<SiteId, Site>, collector: &mut Collector) {
    collector.count_work(sites.len());
    for site in sites.iter_mut() {
        for case in &mut site.receivers.known {
            collector.visit(&mut case.class);
            if let Property::Method(method) = &mut case.meaning {
                collector.visit(&mut method.closure);
            }
        }
        for case in &mut site.callees.known {
            collector.visit(&mut case.class);
        }
    }
}

/// Follows the classes that a collection moved, and empties the lines of the others.
pub(crate) fn sweep(sites: &mut Table<SiteId, Site>, collector: &Collector) {
    let moved = |value: Value| collector.survivor(value.as_object()?).map(Value::from);
    for Cache { lines, used } in sites.iter_mut().filter_map(|site| site.cache.as_deref_mut()) {
        used.retain(|&at| {
            let (line, class) = (lines[at], moved(lines[at].class));
            let method = || moved(line.method).unwrap_or(Value::NIL);
            lines[at] = class.map_or(Line::EMPTY, |class| Line { class, method: method(), ..line });
            class.is_some()
        });
    }
}
