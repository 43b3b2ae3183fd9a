//! Values, and the layout of objects.

use std::cell::Cell;
use std::ptr;

use ripcord_core::ir::TypeSet;

/// The machine's types. Nil and functions are immortal objects.
pub(super) mod types {
    use ripcord_core::ir::TypeSet;

    /// No value: an unset variable, or a failure.
    pub(crate) const NULL: TypeSet = TypeSet(1);
    pub(crate) const INT: TypeSet = TypeSet(1 << 1);
    pub(crate) const NIL: TypeSet = TypeSet(1 << 2);
    pub(crate) const FUNCTION: TypeSet = TypeSet(1 << 3);
    pub(crate) const REAL: TypeSet = TypeSet(1 << 4);
    pub(crate) const TUPLE: TypeSet = TypeSet(1 << 5);
    pub(crate) const CELL: TypeSet = TypeSet(1 << 6);
    /// A function and its first argument.
    pub(crate) const BOUND: TypeSet = TypeSet(1 << 7);
    pub(crate) const LIST: TypeSet = TypeSet(1 << 8);
    pub(crate) const INSTANCE: TypeSet = TypeSet(1 << 9);
    pub(crate) const GENERATOR: TypeSet = TypeSet(1 << 10);

    pub(crate) const IMMORTAL: TypeSet = TypeSet(NIL.0 | FUNCTION.0);
    pub(crate) const SOME: TypeSet = TypeSet(!NULL.0);
}

/// Offsets in an object. Every part is a word.
pub(super) mod offset {
    /// Negative for an immortal object.
    pub(crate) const COUNT: i32 = 0;
    /// Empty once it has been freed.
    pub(crate) const TYPE: i32 = 8;
    /// Its place in the heap's list.
    pub(crate) const PLACE: i32 = 16;
    /// An instance's class, a tuple's length or a function's number.
    pub(crate) const SHAPE: i32 = 24;

    pub(crate) const fn field(number: usize) -> i32 {
        32 + 8 * number as i32
    }

    pub(crate) const LENGTH: i32 = field(0);
    pub(crate) const CAPACITY: i32 = field(1);
    pub(crate) const ITEMS: i32 = field(2);
    /// A generator's stand-in for a buffer, in which nothing sleeps.
    pub(crate) const EMPTY_BUFFER: i32 = field(0);
    pub(crate) const BUFFER: i32 = field(1);
}

pub(super) const INT_TAG: u64 = 1;
pub(super) const INT_SHIFT: u64 = 32;

/// Null, an `i32` above a tag, or the address of an object.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[repr(transparent)]
pub(super) struct Value(pub(super) u64);

impl Value {
    pub(super) const NULL: Value = Value(0);

    pub(super) const fn int(number: i32) -> Value {
        Value((number as u32 as u64) << INT_SHIFT | INT_TAG)
    }

    pub(super) fn as_int(self) -> Option<i32> {
        (self.0 & INT_TAG != 0).then_some((self.0 >> INT_SHIFT) as i32)
    }

    /// An integer or a real, as a real.
    pub(super) fn as_number(self) -> Option<f64> {
        let real = || self.is(types::REAL).then(|| f64::from_bits(self.field(0).0));
        self.as_int().map(f64::from).or_else(real)
    }

    pub(super) fn some(self) -> Option<Value> {
        (self != Value::NULL).then_some(self)
    }

    pub(super) fn is_object(self) -> bool {
        self.0 & INT_TAG == 0 && self != Value::NULL
    }

    pub(super) fn ty(self) -> TypeSet {
        match self {
            Value::NULL => types::NULL,
            _ if self.0 & INT_TAG != 0 => types::INT,
            _ => TypeSet(self.word(offset::TYPE).get() as u32),
        }
    }

    pub(super) fn is(self, types: TypeSet) -> bool {
        self.ty().intersects(types)
    }

    /// A word of an object that has it.
    pub(super) fn word(&self, offset: i32) -> &Cell<u64> {
        debug_assert!(self.is_object());
        // SAFETY: an object is a row of cells, which outlasts its references if the counts are right. If they are
        // wrong, which is what this machine is to find out, the heap's quarantine keeps it for a good while longer.
        unsafe { &*ptr::with_exposed_provenance(self.0 as usize + offset as usize) }
    }

    pub(super) fn shape(self) -> usize {
        self.word(offset::SHAPE).get() as usize
    }

    pub(super) fn field(self, number: usize) -> Value {
        Value(self.word(offset::field(number)).get())
    }

    /// Returns what the field held.
    pub(super) fn replace_field(self, number: usize, value: Value) -> Value {
        Value(self.word(offset::field(number)).replace(value.0))
    }

    /// A list's items, or a tuple's.
    pub(super) fn items(&self) -> &[Cell<u64>] {
        let (address, len) = match self.ty() {
            types::LIST => (self.word(offset::ITEMS).get(), self.word(offset::LENGTH).get()),
            types::TUPLE => (self.0 + offset::field(0) as u64, self.shape() as u64),
            _ => return &[],
        };
        // SAFETY: the object has that many cells there, and an outgrown buffer goes into quarantine.
        unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), len as usize)
        }
    }
}

/// The exceptions that the machine itself raises, as integers.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Complaint {
    WrongType = -1,
    Unset = -2,
    OutOfRange = -3,
    NoSuchField = -4,
    WrongArguments = -5,
    DivisionByZero = -6,
    AlreadyRunning = -7,
    Closed = -8,
    IgnoredClose = -9,
    Forced = -10,
}
