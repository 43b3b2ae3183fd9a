//! What operations read, write and own.
//!
//! Each kind of [`Memory`] has a fixed share of the 64 alias classes, so that "all that user code can
//! write" is a constant which also covers the classes declared after it was used.

use core::ops::{BitOr, Range};

use super::{Function, Instruction, Opcode, Schema, Target, Trait, Type, Value};

/// Who can write an alias class, and whether the program can tell.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Memory {
    /// The managed heap: any user code may write it. Up to 32 classes.
    Heap,
    /// Data that user code cannot reach, such as a call's arguments. Up to 8 classes.
    Private,
    /// The runtime's bookkeeping, such as its allocation pointer. User code writes it, but a write that
    /// an exit repeats does no harm. Up to 8 classes.
    Scratch,
    /// Data that is initialized before any read and then never changes. Up to 16 classes.
    Immutable,
}

impl Memory {
    /// Every kind.
    pub const ALL: &[Memory] = &[Memory::Heap, Memory::Private, Memory::Scratch, Memory::Immutable];

    /// The name in IR text.
    pub const fn name(self) -> &'static str {
        ["heap", "private", "scratch", "immutable"][self as usize]
    }

    pub(super) const fn numbers(self) -> Range<u8> {
        match self {
            Memory::Heap => 0..32,
            Memory::Private => 32..40,
            Memory::Scratch => 40..48,
            Memory::Immutable => 48..64,
        }
    }

    /// All the classes of this kind, declared or not.
    pub const fn classes(self) -> AliasSet {
        let Range { start, end } = self.numbers();
        AliasSet(((1 << (end - start)) - 1) << start)
    }
}

/// A part of memory that overlaps no other class.
///
/// Within a class, accesses straight through references overlap only where their offsets do: such a
/// reference must point to the start of its object, or always the same distance from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[doc(alias("tbaa", "alias_analysis"))]
pub struct AliasClass(pub(crate) u8);

impl AliasClass {
    /// The class of an access that may touch anything.
    pub const ANY: AliasClass = AliasClass(u8::MAX);

    /// The set of this class alone, or of all for [`ANY`](Self::ANY).
    #[inline]
    pub const fn set(self) -> AliasSet {
        match 1u64.checked_shl(self.0 as u32) {
            Some(bit) => AliasSet(bit),
            None => AliasSet::ALL,
        }
    }
}

/// A union of alias classes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct AliasSet(pub(crate) u64);

impl AliasSet {
    /// No memory.
    pub const NONE: AliasSet = AliasSet(0);
    /// All memory.
    pub const ALL: AliasSet = AliasSet(u64::MAX);
    /// The memory whose writes a program can observe.
    pub const VISIBLE: AliasSet = Memory::Heap.classes().union(Memory::Private.classes());

    /// The set as a word, for a binding to another language. The union of two sets has the bits of both.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The set that has these [bits](Self::to_bits).
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The classes in either set.
    pub const fn union(self, other: AliasSet) -> AliasSet {
        AliasSet(self.0 | other.0)
    }

    /// Whether some class is in both sets.
    #[inline]
    pub const fn intersects(self, other: AliasSet) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether every class in `other` is in this set.
    #[inline]
    pub const fn contains(self, other: AliasSet) -> bool {
        other.0 & !self.0 == 0
    }
}

impl From<AliasClass> for AliasSet {
    fn from(class: AliasClass) -> AliasSet {
        class.set()
    }
}

impl<T: Into<AliasSet>> BitOr<T> for AliasSet {
    type Output = AliasSet;

    fn bitor(self, other: T) -> AliasSet {
        self.union(other.into())
    }
}

impl<T: Into<AliasSet>> BitOr<T> for AliasClass {
    type Output = AliasSet;

    fn bitor(self, other: T) -> AliasSet {
        self.set() | other
    }
}

bitflags::bitflags! {
    /// What an operation may do besides reading and writing.
    #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
    pub struct May: u8 {
        /// Run the collector, which may move objects.
        const COLLECT = 1;
        /// Break an assumption.
        const INVALIDATE = 1 << 1;
        /// Walk the stack and read its callers' frames.
        const INSPECT = 1 << 2;
        /// Do something that the program can observe outside memory, such as output.
        const INTERACT = 1 << 3;
        /// Walk the stack for its callers' functions and positions alone, as for a backtrace.
        const TRACE = 1 << 4;
        /// Leave by a jump over its callers' frames, as `longjmp` does.
        const JUMP = 1 << 5;
    }
}

/// Everything that an operation does besides computing its result.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Effects {
    /// The memory that it may read.
    pub reads: AliasSet,
    /// The memory that it may write.
    pub writes: AliasSet,
    /// What else it may do.
    pub may: May,
}

impl Effects {
    /// The result depends on the operands alone.
    pub const PURE: Effects =
        Effects { reads: AliasSet::NONE, writes: AliasSet::NONE, may: May::empty() };
    /// The worst case.
    pub const UNKNOWN: Effects =
        Effects { reads: AliasSet::ALL, writes: AliasSet::ALL, may: May::all() };
    /// Running the program's own code: it clobbers the heap, but not private memory.
    pub const USER_CODE: Effects = Effects {
        writes: Memory::Heap.classes().union(Memory::Scratch.classes()),
        ..Effects::UNKNOWN
    };
    /// Allocating: it may collect, and changes nothing that the program can see.
    pub const ALLOCATES: Effects = Effects {
        reads: Memory::Scratch.classes(),
        writes: Memory::Scratch.classes(),
        may: May::COLLECT,
    };

    /// Freeing an object without running the program's code. An exit cannot repeat that.
    const FREES: Effects = Effects { may: May::INTERACT, ..Effects::BOOKKEEPING };
    /// What a barrier may do.
    const BOOKKEEPING: Effects =
        Effects { reads: AliasSet::ALL, writes: Memory::Scratch.classes(), may: May::empty() };

    /// Whether the program could tell one run of the operation from two.
    #[inline]
    pub fn is_visible(&self) -> bool {
        self.writes.intersects(AliasSet::VISIBLE) || self.may.contains(May::INTERACT)
    }

    /// Whether the runtime may look at the native stack meanwhile.
    #[inline]
    pub(crate) fn is_safepoint(&self) -> bool {
        self.may.intersects(May::COLLECT | May::INVALIDATE | May::INSPECT | May::TRACE | May::JUMP)
    }
}

/// Who owns a counted result.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum ResultOwnership {
    /// The receiver, which must release it.
    #[default]
    Owned,
    /// Some object in these classes, which the arguments or the runtime lead to. It is alive while they are,
    /// until one of the classes is written.
    Borrowed(AliasSet),
}

impl Opcode {
    /// Whether [`Function::effects`] can be other than pure for it.
    #[inline]
    pub(crate) const fn has_effects(self) -> bool {
        self.is(Trait::Effectful)
    }
}

impl Function {
    /// The effects of an instruction of a verified function. A check that passes has none.
    #[inline]
    pub fn effects(&self, schema: &Schema, instruction: &Instruction) -> Effects {
        match instruction.opcode {
            Opcode::Load | Opcode::VolatileLoad | Opcode::PollLoad | Opcode::Borrow => {
                Effects { reads: instruction.alias_class().set(), ..Effects::PURE }
            }
            Opcode::Store | Opcode::VolatileStore => {
                Effects { writes: instruction.alias_class().set(), ..Effects::PURE }
            }
            Opcode::Exchange => {
                let class = instruction.alias_class().set();
                Effects { reads: class, writes: class, ..Effects::PURE }
            }
            Opcode::Call => schema[instruction.callee()].effects,
            Opcode::Box => schema[instruction.box_rule()].effects,
            Opcode::Allocate => Effects::ALLOCATES,
            Opcode::Drop => {
                let finalizers = schema.heap().finalizers;
                Effects { may: finalizers.may | Effects::FREES.may, ..finalizers }
            }
            Opcode::TryDrop => Effects::FREES,
            Opcode::InsertionBarrier | Opcode::DeletionBarrier => Effects::BOOKKEEPING,
            Opcode::Expect | Opcode::AtomicLoad | Opcode::Fence => {
                Effects { reads: AliasSet::ALL, ..Effects::PURE }
            }
            opcode if opcode.is_atomic() => {
                let writes = instruction.alias_class().set();
                Effects { reads: AliasSet::ALL, writes, ..Effects::PURE }
            }
            _ => Effects::PURE,
        }
    }

    /// Its effects, with those of the threads that it synchronizes with: they may write any class meanwhile.
    #[inline]
    pub(crate) fn shared_effects(&self, schema: &Schema, instruction: &Instruction) -> Effects {
        let effects = self.effects(schema, instruction);
        let is_atomic = instruction.opcode.is_atomic();
        Effects { writes: if is_atomic { AliasSet::ALL } else { effects.writes }, ..effects }
    }

    /// Its effects on what is known of memory. Whoever a volatile load waits for may have written its class.
    #[inline]
    pub(crate) fn disturbance(&self, schema: &Schema, instruction: &Instruction) -> Effects {
        let effects = self.shared_effects(schema, instruction);
        let is_volatile = instruction.opcode == Opcode::VolatileLoad;
        Effects { writes: if is_volatile { effects.reads } else { effects.writes }, ..effects }
    }

    /// The classes that the chosen kinds of access name, even those that have been optimized away.
    pub(crate) fn classes_of(&self, is_chosen: fn(Opcode) -> bool) -> AliasSet {
        let chosen = self.instructions.iter().filter(|access| is_chosen(access.opcode));
        chosen.fold(AliasSet::NONE, |all, access| all | access.alias_class())
    }

    /// Whether any instruction's result depends on where the collector has put an object.
    pub(crate) fn exposes_addresses(&self) -> bool {
        self.may_have(&[Opcode::Bitcast, Opcode::Address])
            && self.may_have_type(Type::Traced)
            && self.instructions.iter().any(|instruction| self.exposes_address(instruction))
    }

    /// Whether an instruction's result depends on where the collector has put an object.
    #[inline]
    pub(crate) fn exposes_address(&self, instruction: &Instruction) -> bool {
        matches!(instruction.opcode, Opcode::Bitcast | Opcode::Address)
            && self
                .instructions
                .get(instruction.args[0])
                .is_some_and(|instruction| instruction.ty == Type::Traced)
    }

    /// Whether an instruction of a verified function must run even when nothing uses its result.
    #[inline]
    pub(crate) fn is_required(&self, schema: &Schema, instruction: &Instruction) -> bool {
        if instruction.opcode == Opcode::Call {
            let callee = &schema[instruction.callee()];
            return callee.effects.writes != AliasSet::NONE
                || !callee.effects.may.is_empty()
                || !callee.steals.is_empty();
        }
        instruction.site().is_some() | instruction.opcode.acts()
    }

    /// Whether an instruction of a verified function takes over the reference in one of its operands.
    pub fn steals(&self, schema: &Schema, value: Value, operand: usize) -> bool {
        let instruction = &self[value];
        let is_counted = |&operand: &Value| self[operand].ty == Type::Counted;
        self.operands(instruction).get(operand).is_some_and(is_counted)
            && match instruction.opcode {
                Opcode::Store | Opcode::Exchange => operand == 1,
                Opcode::Return | Opcode::Allocate | Opcode::Drop | Opcode::TryDrop => true,
                Opcode::Call | Opcode::TailCall => {
                    let callee = &schema[instruction.callee()];
                    let argument = operand.checked_sub(callee.target.address_operands());
                    callee.target == Target::Suspend
                        || argument.is_some_and(|argument| callee.steals.contains(&argument))
                }
                _ => false,
            }
    }

    /// Who owns the result of an instruction of a verified function, if it is a counted reference.
    pub fn result_ownership(&self, schema: &Schema, value: Value) -> Option<ResultOwnership> {
        let instruction = &self[value];
        (instruction.ty == Type::Counted).then(|| match instruction.opcode {
            Opcode::Load | Opcode::Borrow => {
                ResultOwnership::Borrowed(instruction.alias_class().set())
            }
            Opcode::Call => schema[instruction.callee()].result,
            Opcode::SecondResult => schema[self[instruction.args[0]].callee()].result,
            Opcode::Box | Opcode::Allocate | Opcode::Exchange => ResultOwnership::Owned,
            _ => ResultOwnership::Borrowed(AliasSet::NONE),
        })
    }
}
