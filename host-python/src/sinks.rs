//! Lets a generator's own code do its consumer's work, so that it need not yield each item.
//!
//! In `sum(x * x for x in numbers)`, the consumer *offers* its running total before it resumes the generator. Where the generator's
//! compiled code would yield a number, it adds that to the total and goes on. It still yields whatever could make the consumer run
//! Python code or stop, and the interpreter yields everything. So a consumer works as usual, and only sees fewer items.

use crate::cpython::*;
use crate::feedback::kinds;
use crate::quiet::{Counted, freeing, keys, sets};
use crate::{executors, frames, generators, jit};

/// What a consumer does with each item. The numbers fit in the low bits of a frame's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sink {
    List = 1,
    Set,
    Any,
    All,
    Sum,
    Min,
    Max,
}

impl Sink {
    pub(crate) fn has_container(self) -> bool {
        matches!(self, Self::List | Self::Set)
    }
}

/// The total so far, or the value of the best item, while that is a number.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    /// With the error that `sum` carries along (Neumaier's summation).
    Float {
        value: f64,
        error: f64,
    },
    Other,
}

#[repr(C)]
pub(crate) struct Accumulator {
    /// The list, the set, or the best item. Only the last is owned, and it is null at first.
    pub(crate) object: Object,
    pub(crate) number: Number,
    sink: Sink,
}

/// A unit that starts takes the accumulator if the key is its frame's address plus the sink that it was compiled for.
#[repr(C)]
pub(crate) struct Offer {
    pub(crate) key: usize,
    pub(crate) accumulator: *mut Accumulator,
}

pub(crate) static OFFER: Global<Offer> =
    Global::new(Offer { key: 0, accumulator: std::ptr::null_mut() });

/// Has a generator's code compiled for a sink, unless it has one already. Most generators have one consumer.
#[inline]
pub(crate) unsafe fn propose(generator: Object, sink: Sink) {
    let code = frames::code_of(generators::frame_of(generator.cast()));
    if let Some(profile) = executors::profile_of(code).filter(|known| known.sink.get().is_none()) {
        profile.sink.set(Some(sink));
        jit::start_again(profile);
    }
}

impl Number {
    pub(crate) unsafe fn of(object: Object) -> Self {
        if class_of(object) == &raw mut ffi::PyFloat_Type {
            return Self::Float { value: (*object.cast::<Float>()).value, error: 0.0 };
        }
        if let Some(small) = one_digit(object) {
            return Self::Int(small as i64);
        }
        let mut overflow = 0;
        let int = (kinds::ANY_INT | kinds::BOOL)
            .contains(kinds::of_class(class_of(object)))
            .then(|| ffi::PyLong_AsLongAndOverflow(object, &raw mut overflow));
        int.filter(|_| overflow == 0).map_or(Self::Other, Self::Int)
    }

    /// What `sum` has after one more item, unless it then needs objects.
    #[inline(always)]
    pub(crate) fn plus(self, item: Self) -> Option<Self> {
        let (total, error, item) = match (self, item) {
            (Self::Int(total), Self::Int(item)) => return total.checked_add(item).map(Self::Int),
            (Self::Int(total), Self::Float { value, .. }) => {
                return Some(Self::Float { value: total as f64 + value, error: 0.0 });
            }
            (Self::Float { value, error }, Self::Int(item)) => (value, error, item as f64),
            (Self::Float { value, error }, Self::Float { value: item, .. }) => (value, error, item),
            _ => return None,
        };
        let (larger, smaller) =
            if total.abs() >= item.abs() { (total, item) } else { (item, total) };
        let value = total + item;
        Some(Self::Float { value, error: error + ((larger - value) + smaller) })
    }
}

impl Accumulator {
    pub(crate) fn new(sink: Sink, object: Object) -> Self {
        Self {
            sink,
            object,
            number: if sink == Sink::Sum { Number::Int(0) } else { Number::Other },
        }
    }

    /// Has `resume` get a generator's next item, with the accumulator on offer meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn offer(
        &mut self,
        generator: Object,
        resume: impl FnOnce() -> Object,
    ) -> Object {
        if generators::waiting(generator).is_none() {
            return resume();
        }
        propose(generator, self.sink);
        let key = generators::frame_of(generator.cast()).addr() + self.sink as usize;
        *OFFER.get() = Offer { key, accumulator: self };
        let item = resume();
        OFFER.get().key = 0;
        item
    }

    /// Whether a number is better than the best so far, if that is of the same sort.
    #[inline(always)]
    pub(crate) fn is_outdone_by(&self, item: Number) -> Option<bool> {
        let (lesser, greater) =
            if self.sink == Sink::Min { (item, self.number) } else { (self.number, item) };
        match (lesser, greater) {
            (Number::Int(lesser), Number::Int(greater)) => Some(lesser < greater),
            (Number::Float { value: lesser, .. }, Number::Float { value: greater, .. }) => {
                Some(lesser < greater)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, item: Number) -> bool {
        self.number.plus(item).map(|total| self.number = total).is_some()
    }
}

/// A number that has no box.
pub(crate) trait Raw {
    fn number(self) -> Number;
}

impl Raw for i64 {
    #[inline]
    fn number(self) -> Number {
        Number::Int(self)
    }
}

impl Raw for f64 {
    #[inline]
    fn number(self) -> Number {
        Number::Float { value: self, error: 0.0 }
    }
}

// Compiled code calls these. Each runs no Python code, and says whether the consumer is done with the item.

pub(crate) unsafe extern "C" fn add<T: Raw>(accumulator: *mut Accumulator, item: T) -> bool {
    (*accumulator).add(item.number())
}

pub(crate) unsafe extern "C" fn is_no_better<T: Raw>(
    accumulator: *mut Accumulator,
    item: T,
) -> bool {
    (*accumulator).is_outdone_by(item.number()) == Some(false)
}

/// For an int or a float.
pub(crate) unsafe extern "C" fn keep_if_better(
    accumulator: *mut Accumulator,
    item: Counted,
) -> bool {
    let (accumulator, number) = (&mut *accumulator, Number::of(item.0));
    let is_better = accumulator.object.is_null() || accumulator.is_outdone_by(number) == Some(true);
    if is_better {
        accumulator.number = number;
        release_unless_null(std::mem::replace(&mut accumulator.object, retain(item.0)));
    }
    is_better
}

/// Whether `any` or `all` goes on after the item.
pub(crate) unsafe extern "C" fn is_passed_over(
    accumulator: *mut Accumulator,
    item: Counted,
) -> bool {
    keys::truth(item) == u64::from((*accumulator).sink == Sink::All) && freeing::may_lose(item.0)
}

pub(crate) unsafe extern "C" fn add_member(accumulator: *mut Accumulator, item: Counted) -> bool {
    sets::add_member(Counted((*accumulator).object), item)
}
