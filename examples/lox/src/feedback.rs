//! What each instruction has seen. The interpreter uses it as an inline cache, the JIT as a profile.
//!
//! Feedback only widens. An instruction that fails a guard runs again in the interpreter and records
//! the surprise, so the next compile cannot make the same guess.

use alloc::vec::Vec;

use crate::bytecode::SiteId;
use crate::class::Place;
use crate::heap::{Collector, Shape};
use crate::table::Table;
use crate::value::Value;

/// The most shapes that a site tells apart.
const MAX_CASES: usize = 4;

/// What a name means for objects of one shape.
#[derive(Clone, Copy)]
pub(crate) enum Property {
    Field(Place),
    /// An assignment adds the field, and changes the shape to this one.
    NewField(Place, Shape),
    Method(Value),
}

#[derive(Clone, Copy)]
pub(crate) struct Case<T> {
    pub(crate) shape: Shape,
    /// The class behind the shape, or nil. Holding it keeps the shape's id from being reused.
    pub(crate) class: Value,
    pub(crate) meaning: T,
}

/// The first few shapes met at a site.
pub(crate) struct Cases<T> {
    pub(crate) known: Vec<Case<T>>,
    pub(crate) is_megamorphic: bool,
}

impl<T: Copy> Cases<T> {
    #[inline]
    pub(crate) fn find(&self, shape: Shape) -> Option<T> {
        self.known.iter().find(|case| case.shape == shape).map(|case| case.meaning)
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

#[derive(Default)]
pub(crate) struct Site {
    /// For `+` and `==`: both operands were numbers at least once.
    pub(crate) saw_numbers: bool,
    /// For `+` and `==`: they were something else at least once.
    pub(crate) saw_others: bool,
    pub(crate) receivers: Cases<Property>,
    pub(crate) callees: Cases<()>,
}

pub(crate) fn visit_roots(sites: &mut Table<SiteId, Site>, collector: &mut Collector) {
    collector.count_work(sites.len());
    for site in sites.iter_mut() {
        for case in &mut site.receivers.known {
            collector.visit(&mut case.class);
            if let Property::Method(method) = &mut case.meaning {
                collector.visit(method);
            }
        }
        for case in &mut site.callees.known {
            collector.visit(&mut case.class);
        }
    }
}
