//! The table of operations. The printer, the parser, the verifier and the passes all derive from it.
//!
//! Integer arithmetic wraps. Float arithmetic is IEEE 754's, rounding to nearest; where a result is
//! NaN it is quiet, and its sign and payload are those of an operand or the hardware's default.

/// The operands, attributes and typing rule that a family of opcodes shares.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// In no block, and available everywhere: a constant, an object, a pinned register, a slot's address.
    Floating,
    /// Defined on entry to a block.
    Parameter,
    /// No operand, and no result.
    Empty,
    /// No operand; the result is an `i64`.
    Nullary,
    /// One integer; the result has its type.
    IntegerUnary,
    /// Two integers of one type; the result has it too.
    IntegerBinary,
    /// Like `IntegerBinary`, with an optional site.
    Division,
    /// One integer or boolean; the result has its type.
    LogicUnary,
    /// Two integers or booleans of one type; the result has it too.
    LogicBinary,
    /// An integer, and a count of any integer type; the result has the first one's type.
    Shift,
    /// An integer, and a bit number of any integer type; the result is a boolean.
    BitTest,
    /// An [`Arithmetic`](super::Arithmetic), two integers of one type and a site; the result has that type.
    Checked,
    /// An [`Arithmetic`](super::Arithmetic) and two integers of one type; the result is a boolean.
    Overflows,
    /// A [`Condition`](super::Condition) and two non-floats of one type; the result is a boolean.
    Compare,
    /// One float; the result has its type.
    FloatUnary,
    /// Two floats of one type; the result has it too.
    FloatBinary,
    /// Three floats of one type; the result has it too.
    FloatTernary,
    /// A [`FloatCondition`](super::FloatCondition) and two floats of one type; the result is a boolean.
    FloatCompare,
    /// A boolean and two values of one type; the result has that type.
    Select,
    /// One value; the result's type is stated, and each opcode says which pairs it takes.
    Convert,
    /// A base, an `i64` index, a [`Scale`](super::Scale) and an offset; the result is an `i64`.
    Address,
    /// An address, an offset, an alias class and an optional site; the result's type is stated.
    Load,
    /// An address, a value, an offset, an alias class and an optional site.
    Store,
    /// An address, a counted reference, an offset and an alias class; the result is a counted reference.
    Exchange,
    /// An address, an integer, an offset and an alias class; the result has the integer's type.
    AtomicUpdate,
    /// An address, two integers of one type, an offset and an alias class; the result has that type.
    CompareAndSwap,
    /// An address and an offset.
    Prefetch,
    /// A variable; the result has its type.
    Get,
    /// A variable and a value of its type.
    Set,
    /// A variable.
    Unset,
    /// A [`StateData`](super::StateData).
    State,
    /// A callee, its arguments and an optional site; the result is the callee's first.
    Call,
    /// The call just before; the result is the callee's second.
    SecondResult,
    /// A boolean and a site.
    Guard,
    /// An assumption and a site.
    Assume,
    /// A reference and a [`TypeSet`](super::TypeSet); the result is a boolean.
    TypeTest,
    /// A box rule and a value on one side of it; the result is on the other.
    Boxing,
    /// An object kind and a value for each of its fields; the result has the kind's type.
    Allocate,
    /// A reference and a [`TypeSet`](super::TypeSet).
    HasType,
    /// A reference.
    KeepAlive,
    /// A reference and an `i64` address; the result is that address.
    Interior,
    /// An `i64` and an alias class; the result is a counted reference.
    Borrow,
    /// A counted reference, a [`TypeSet`](super::TypeSet) and a site.
    Drop,
    /// A number and an optional site.
    Count,
    /// A symbol.
    Note,
    /// A [`Promise`](super::Promise), its subject, the value expected of that, and the number of a declaration.
    Expect,
    /// One edge.
    Jump,
    /// A boolean and two edges.
    Branch,
    /// An integer, a default edge and a table of edges.
    Switch,
    /// The function's results.
    Return,
    /// A callee and its arguments.
    TailCall,
    /// A site.
    Exit,
    /// Nothing.
    Crash,
}

impl Form {
    /// How many operands an instruction holds itself. Calls, returns and allocations keep theirs in a list.
    const fn arity(self) -> u8 {
        use Form::*;
        match self {
            Floating | Parameter | Empty | Nullary | Get | Unset | State | Call | Assume | Jump
            | Return | TailCall | Exit | Crash | Allocate | Count | Note => 0,
            IntegerUnary | LogicUnary | FloatUnary | Convert | Load | Set | SecondResult
            | Guard | TypeTest | Boxing | Branch | Switch | HasType | KeepAlive | Drop | Borrow
            | Prefetch => 1,
            IntegerBinary | Division | LogicBinary | Shift | BitTest | Checked | Overflows
            | Compare | FloatBinary | FloatCompare | Address | Store | Exchange | Interior
            | AtomicUpdate => 2,
            FloatTernary | Select | Expect | CompareAndSwap => 3,
        }
    }

    /// Whether it has an address, an offset and an alias class. Any further operands are values to write or to compare.
    pub(crate) const fn is_access(self) -> bool {
        use Form::*;
        matches!(self, Load | Store | Exchange | AtomicUpdate | CompareAndSwap)
    }
}

/// What an opcode does besides giving a result. `Function::effects` refines it by the attributes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Nature {
    /// The result depends on the operands alone.
    Pure,
    /// Pure, and the two operands may swap.
    Commutative,
    /// The result depends on where the instruction stands, but an unused one can go.
    Reads,
    /// It must run even when nothing uses its result.
    Acts,
    /// It ends a block.
    Ends,
}

/// How an address in an operand can reach the result, for [`Provenance`](crate::analysis::Provenance).
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Flow {
    /// It cannot.
    Stops,
    /// The result is that address still, perhaps displaced or tagged.
    Keeps,
    /// The result may be all or part of it in another shape, or may be a mere number.
    Mixes,
    /// The first operand is used as an address, and the result is whatever lies there.
    Follows,
}

/// What some passes must know of a few opcodes. These follow the other columns of the table.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Trait {
    /// `Function::effects` can be other than pure for it.
    Effectful,
    /// It has nothing to do for some references, such as immediates.
    AboutObject,
    /// It seldom or never becomes code, so it does not count toward the size of a loop.
    Weightless,
    /// It names values, or other things, in a list outside the instruction.
    KeepsList,
    /// Its first operand can be a boolean.
    TakesBoolean,
    /// It synchronizes with other threads, so no access of any class may move across it.
    Atomic,
}

macro_rules! opcodes {
    ($(#[doc = $doc:literal] $variant:ident $name:literal $form:ident $nature:ident $flow:ident $($extra:ident)*;)*) => {
        /// What an instruction does.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum Opcode {
            $(#[doc = $doc] $variant,)*
        }

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Opcode] = &[$(Opcode::$variant),*];

            /// The opcode's name in IR text.
            pub const fn name(self) -> &'static str {
                match self { $(Opcode::$variant => $name,)* }
            }

            /// The opcode's meaning, in a line.
            pub const fn meaning(self) -> &'static str {
                match self { $(Opcode::$variant => $doc.trim_ascii(),)* }
            }

            /// The opcode's operands, attributes and typing rule.
            #[inline]
            pub const fn form(self) -> Form {
                const FORMS: &[Form] = &[$(Form::$form),*];
                FORMS[self as usize]
            }

            #[inline]
            pub(crate) const fn nature(self) -> Nature {
                const NATURES: &[Nature] = &[$(Nature::$nature),*];
                NATURES[self as usize]
            }

            #[inline]
            pub(crate) const fn flow(self) -> Flow {
                const FLOWS: &[Flow] = &[$(Flow::$flow),*];
                FLOWS[self as usize]
            }

            #[inline]
            pub(crate) const fn is(self, wanted: Trait) -> bool {
                const TRAITS: &[u8] = &[$(0 $(| 1 << Trait::$extra as u8)*),*];
                TRAITS[self as usize] >> wanted as u8 & 1 != 0
            }

            #[inline]
            pub(crate) const fn arity(self) -> usize {
                const ARITIES: &[u8] = &[$(Form::$form.arity()),*];
                ARITIES[self as usize] as usize
            }
        }
    };
}

opcodes! {
    /// A constant. One of a reference type is null or a tagged immediate: the collector never sees it.
    Constant "constant" Floating Pure Stops;
    /// A reference to an object, kept in a table that the collector sees.
    Object "object" Floating Pure Stops;
    /// The content of a pinned register. Number zero is the context pointer.
    Pinned "pinned" Floating Pure Stops;
    /// The address of a stack slot.
    SlotAddress "slot" Floating Pure Stops;
    /// Stands for a removed allocation in states, which say what its fields hold.
    Removed "removed" Floating Pure Stops;
    /// A block's parameter.
    Parameter "parameter" Parameter Reads Stops;
    /// Nothing. A pass puts it in place of an instruction that it has passed, and it goes with the dead code.
    Nop "nop" Empty Reads Stops Weightless;
    /// The native stack pointer.
    StackPointer "stack_pointer" Nullary Pure Stops;

    /// The sum.
    Add "add" IntegerBinary Commutative Keeps;
    /// The difference.
    Sub "sub" IntegerBinary Pure Keeps;
    /// The low half of the product.
    Mul "mul" IntegerBinary Commutative Mixes;
    /// The high half of the signed product.
    SignedMulHigh "smulhi" IntegerBinary Commutative Mixes;
    /// The high half of the unsigned product.
    UnsignedMulHigh "umulhi" IntegerBinary Commutative Mixes;
    /// The signed quotient, toward zero. `x / 0` and `MIN / -1` exit at the site, or without one give 0 and `MIN`.
    SignedDiv "sdiv" Division Pure Mixes;
    /// The unsigned quotient. `x / 0` exits at the site, or without one gives 0.
    UnsignedDiv "udiv" Division Pure Mixes;
    /// The remainder, with the dividend's sign. `MIN % -1` is 0. `x % 0` exits at the site, or without one gives `x`.
    SignedRem "srem" Division Pure Mixes;
    /// The unsigned remainder. `x % 0` exits at the site, or without one gives `x`.
    UnsignedRem "urem" Division Pure Mixes;
    /// The signed quotient, rounded down. `x / 0` and `MIN / -1` exit at the site, or without one give 0 and `MIN`.
    FloorDiv "floor_div" Division Pure Mixes;
    /// The remainder, with the divisor's sign. `MIN % -1` is 0. `x % 0` exits at the site, or without one gives `x`.
    FloorMod "floor_mod" Division Pure Mixes;
    /// The negation. That of `MIN` is `MIN`.
    Neg "neg" IntegerUnary Pure Mixes;
    /// The absolute value. That of `MIN` is `MIN`.
    Abs "abs" IntegerUnary Pure Mixes;
    /// The lesser, as signed numbers.
    SignedMin "smin" IntegerBinary Commutative Keeps;
    /// The greater, as signed numbers.
    SignedMax "smax" IntegerBinary Commutative Keeps;
    /// The lesser, as unsigned numbers.
    UnsignedMin "umin" IntegerBinary Commutative Keeps;
    /// The greater, as unsigned numbers.
    UnsignedMax "umax" IntegerBinary Commutative Keeps;
    /// The sum, difference or product. It exits at the site if that does not fit.
    Checked "checked" Checked Pure Mixes;
    /// Whether the sum, difference or product does not fit.
    Overflows "overflows" Overflows Pure Stops;

    /// Bitwise and.
    And "and" LogicBinary Commutative Keeps TakesBoolean;
    /// Bitwise or.
    Or "or" LogicBinary Commutative Keeps TakesBoolean;
    /// Bitwise exclusive or.
    Xor "xor" LogicBinary Commutative Keeps TakesBoolean;
    /// Every bit inverted.
    Not "not" LogicUnary Pure Mixes TakesBoolean;
    /// A left shift, by the count modulo the width.
    Shl "shl" Shift Pure Mixes;
    /// A right shift that brings in zeros, by the count modulo the width.
    Shr "shr" Shift Pure Mixes;
    /// A right shift that brings in the sign, by the count modulo the width.
    Sar "sar" Shift Pure Mixes;
    /// A left rotation, by the count modulo the width.
    Rotl "rotl" Shift Pure Mixes;
    /// A right rotation, by the count modulo the width.
    Rotr "rotr" Shift Pure Mixes;
    /// The number of leading zeros: the width, for zero.
    LeadingZeros "clz" IntegerUnary Pure Stops;
    /// The number of trailing zeros: the width, for zero.
    TrailingZeros "ctz" IntegerUnary Pure Stops;
    /// The number of ones.
    CountOnes "popcnt" IntegerUnary Pure Stops;
    /// The bytes in the opposite order.
    ByteSwap "bswap" IntegerUnary Pure Mixes;
    /// Whether a bit is set. Its number is taken modulo the width.
    BitTest "bit_test" BitTest Pure Stops;
    /// Whether the condition holds. Booleans and references take only `eq` and `ne`.
    Compare "cmp" Compare Pure Stops TakesBoolean;
    /// The second operand if the first is true, otherwise the third.
    Select "select" Select Pure Keeps TakesBoolean;

    /// The sum.
    FloatAdd "fadd" FloatBinary Commutative Mixes;
    /// The difference.
    FloatSub "fsub" FloatBinary Pure Mixes;
    /// The product.
    FloatMul "fmul" FloatBinary Commutative Mixes;
    /// The quotient.
    FloatDiv "fdiv" FloatBinary Pure Mixes;
    /// The product of the first two plus the third, rounded once. Without the processor's FMA it is exact too, but slow.
    MulAdd "fma" FloatTernary Pure Mixes;
    /// The lesser, with -0 below +0. NaN if either is.
    FloatMin "fmin" FloatBinary Commutative Mixes;
    /// The greater, with +0 above -0. NaN if either is.
    FloatMax "fmax" FloatBinary Commutative Mixes;
    /// The first operand with the second one's sign bit.
    CopySign "copysign" FloatBinary Pure Mixes;
    /// The operand with its sign bit inverted.
    FloatNeg "fneg" FloatUnary Pure Mixes;
    /// The operand with its sign bit cleared.
    FloatAbs "fabs" FloatUnary Pure Mixes;
    /// The square root.
    Sqrt "sqrt" FloatUnary Pure Mixes;
    /// Rounded to a whole number, down.
    Floor "floor" FloatUnary Pure Mixes;
    /// Rounded to a whole number, up.
    Ceil "ceil" FloatUnary Pure Mixes;
    /// Rounded to a whole number, toward zero.
    RoundToZero "round_to_zero" FloatUnary Pure Mixes;
    /// Rounded to the nearest whole number, ties to even.
    RoundToEven "round_to_even" FloatUnary Pure Mixes;
    /// Whether the condition holds. With a NaN, only `ne` and `unordered` do.
    FloatCompare "fcmp" FloatCompare Pure Stops;

    /// An integer widened by its sign.
    SignExtend "sext" Convert Pure Mixes;
    /// An integer or boolean widened with zeros.
    ZeroExtend "zext" Convert Pure Mixes TakesBoolean;
    /// The low bits of an integer.
    Truncate "trunc" Convert Pure Mixes;
    /// The same bits as another type of that width. One side is an integer.
    Bitcast "bitcast" Convert Pure Mixes;
    /// An `f32` as an `f64`, or the reverse.
    FloatResize "fresize" Convert Pure Mixes;
    /// A signed `i32` or `i64` as the nearest float.
    SignedToFloat "signed_to_float" Convert Pure Mixes;
    /// An unsigned `i32` or `i64` as the nearest float.
    UnsignedToFloat "unsigned_to_float" Convert Pure Mixes;
    /// A float as a signed `i32` or `i64`, toward zero. NaN and what does not fit give `MIN`.
    FloatToInteger "float_to_integer" Convert Pure Mixes;
    /// A float as a signed `i32` or `i64`, toward zero and saturating. NaN gives 0.
    FloatToSigned "float_to_signed" Convert Pure Mixes;
    /// A float as an unsigned `i32` or `i64`, toward zero and saturating. NaN gives 0.
    FloatToUnsigned "float_to_unsigned" Convert Pure Mixes;

    /// The same number, as a value that is never merged with another. It tells apart two boxes that exits make of one number.
    Copy "copy" Convert Reads Mixes TakesBoolean;
    /// `base + index * scale + offset`. The base is an `i64` or a reference.
    Address "address" Address Pure Keeps;
    /// The address, which is part of the object or of a buffer that it owns. Barriers are told of that object, and it stays alive while the address is used.
    Interior "interior" Interior Reads Keeps;
    /// The value at `address + offset`, which need not be aligned. A boolean's byte must be 0 or 1. If it faults, it exits at the site.
    Load "load" Load Reads Follows Effectful;
    /// Writes the value at `address + offset`, which need not be aligned. If it faults, it exits at the site and writes nothing.
    Store "store" Store Acts Follows Effectful;
    /// A load of a number that is never removed, repeated or moved. What was known of its class is forgotten.
    VolatileLoad "volatile_load" Load Acts Follows Effectful;
    /// A store of a number that is never removed, repeated or moved.
    VolatileStore "volatile_store" Store Acts Follows Effectful;
    /// A hint that `address + offset` will be read soon. It never faults, whatever the address.
    Prefetch "prefetch" Prefetch Acts Stops;
    /// Tells the collector that this slot has been given this reference. The compiler inserts it.
    InsertionBarrier "insertion_barrier" Store Acts Stops Effectful AboutObject;
    /// Tells the collector that this slot is about to lose this reference. The compiler inserts it.
    DeletionBarrier "deletion_barrier" Store Acts Stops Effectful AboutObject;
    /// Stores a counted reference in place of another, and gives that one, which is then owned.
    Exchange "exchange" Exchange Acts Follows Effectful;
    /// The bits as a counted reference, to an object that something in the class keeps alive until the class is next written.
    Borrow "borrow" Borrow Reads Stops Effectful Weightless;

    /// The aligned integer at `address + offset`, read in one step. Like all that is atomic, it is sequentially consistent.
    AtomicLoad "atomic_load" Load Acts Follows Effectful Atomic;
    /// Writes an aligned integer in one step.
    AtomicStore "atomic_store" Store Acts Follows Effectful Atomic;
    /// Adds to an aligned integer in one step, and gives what it was before.
    AtomicAdd "atomic_add" AtomicUpdate Acts Follows Effectful Atomic;
    /// Subtracts from an aligned integer in one step, and gives what it was before.
    AtomicSub "atomic_sub" AtomicUpdate Acts Follows Effectful Atomic;
    /// Bitwise and into an aligned integer in one step. It gives what that was before.
    AtomicAnd "atomic_and" AtomicUpdate Acts Follows Effectful Atomic;
    /// Bitwise or into an aligned integer in one step. It gives what that was before.
    AtomicOr "atomic_or" AtomicUpdate Acts Follows Effectful Atomic;
    /// Bitwise exclusive or into an aligned integer in one step. It gives what that was before.
    AtomicXor "atomic_xor" AtomicUpdate Acts Follows Effectful Atomic;
    /// Replaces an aligned integer in one step, and gives what it was before.
    AtomicExchange "atomic_exchange" AtomicUpdate Acts Follows Effectful Atomic;
    /// Replaces an aligned integer with the second value if it equals the first, in one step. It gives what was there before.
    CompareAndSwap "compare_and_swap" CompareAndSwap Acts Follows Effectful Atomic;
    /// Other threads see every access before it happen before any access after it.
    Fence "fence" Empty Acts Stops Effectful Atomic;

    /// The variable's value. It must have been set on every path.
    Get "get" Get Reads Stops;
    /// Gives the variable a value.
    Set "set" Set Acts Stops;
    /// Takes the variable's value away: snapshots report it as dead.
    Unset "unset" Unset Acts Stops;

    /// An interpreter frame as it is at this point. It costs nothing unless a site names it.
    State "state" State Reads Stops KeepsList;
    /// Calls a declared function. An indirect one takes its address as the first operand.
    Call "call" Call Acts Mixes Effectful KeepsList;
    /// The second result of the call just before.
    SecondResult "second_result" SecondResult Reads Mixes;
    /// Exits at the site unless the operand is true.
    Guard "guard" Guard Acts Stops TakesBoolean;
    /// A patch point: exits at the site once the code has been invalidated, as breaking the assumption does.
    Assume "assume" Assume Acts Stops;
    /// Exits at the site if the stack has grown past the thread's limit.
    CheckStack "check_stack" Exit Acts Stops;
    /// Exits at the site if the thread has been interrupted. A small function without calls loses the one at its entry.
    Poll "poll" Exit Acts Stops;
    /// A load of the runtime's own word of requests. It is never reused, and disturbs nothing that is known. At an inlined function's entry, it gives zero.
    PollLoad "poll_load" Load Acts Follows Effectful;
    /// Keeps a reference a root, or a counted object alive, up to here.
    KeepAlive "keep_alive" KeepAlive Acts Stops AboutObject Weightless;
    /// Says that the caller has handed over its reference to this counted parameter.
    Adopt "adopt" KeepAlive Acts Stops;
    /// How often the profile saw this point reached. With a site, inlining may leave the rest out and exit there.
    Count "count" Count Acts Stops;
    /// Refuses, for this reason, to be inlined with a region that holds this point.
    RefuseInlining "refuse_inlining" Note Acts Stops;

    /// Whether a reference has one of the language's types in the set.
    TypeTest "type_test" TypeTest Pure Stops;
    /// A raw value as a reference, by the rule. Each box is an object of its own, unless its type is declared a value type.
    Box "box" Boxing Pure Stops Effectful TakesBoolean;
    /// The raw value in a reference that is known to have the rule's types.
    Unbox "unbox" Boxing Pure Stops;
    /// Promises that a reference has one of the language's types in the set. Nothing is checked.
    HasType "has_type" HasType Acts Stops AboutObject Weightless;
    /// A new object with these fields. One that does not escape is never made, and exits make it instead.
    Allocate "allocate" Allocate Reads Stops Effectful KeepsList;
    /// Counts one more reference to an object of one of these types. The compiler inserts it.
    Retain "retain" HasType Acts Stops;
    /// Gives up a reference to an object of one of these types. The compiler inserts it.
    Release "release" HasType Acts Stops;
    /// Gives up a counted reference exactly here. If it was the last, finalizers run, and find the site's frames.
    Drop "drop" Drop Acts Stops Effectful AboutObject Weightless;
    /// Gives up a counted reference exactly here, or exits at the site if that would run the program's code.
    TryDrop "try_drop" Drop Acts Stops Effectful AboutObject Weightless;
    /// Tests a promise of the embedder's. The compiler inserts it in the checking mode, and text cannot.
    Expect "expect" Expect Acts Stops Effectful Weightless;

    /// Goes to a block.
    Jump "jump" Jump Ends Stops;
    /// Takes the first edge if the operand is true, otherwise the second.
    Branch "branch" Branch Ends Stops TakesBoolean;
    /// Takes the edge at the unsigned index in the table, or the default past its end.
    Switch "switch" Switch Ends Stops KeepsList;
    /// Returns to the caller.
    Return "return" Return Ends Stops KeepsList;
    /// Gives up this function's frame, and calls compiled code that returns to the caller in its place.
    TailCall "tail_call" TailCall Ends Stops KeepsList;
    /// Exits at the site: a guard that always fails.
    Exit "exit" Exit Ends Stops;
    /// Must not be reached. It raises the processor's invalid-opcode fault.
    Crash "crash" Crash Ends Stops;
}

impl Opcode {
    /// Whether the opcode ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        matches!(self.nature(), Nature::Ends)
    }

    /// Whether it is an atomic access or a fence.
    #[inline]
    pub const fn is_atomic(self) -> bool {
        self.is(Trait::Atomic)
    }

    /// Whether it names a [`Callee`](super::Callee).
    #[inline]
    pub const fn calls(self) -> bool {
        matches!(self, Opcode::Call | Opcode::TailCall)
    }

    /// Whether it ends a block by handing the function's results, or the job of making them, to another function.
    #[inline]
    pub(crate) const fn returns(self) -> bool {
        matches!(self, Opcode::Return | Opcode::TailCall)
    }

    /// Whether it writes its second operand at its first.
    #[inline]
    pub(crate) const fn stores(self) -> bool {
        matches!(self, Opcode::Store | Opcode::Exchange)
    }

    /// Whether it gives up a counted reference at an exact point.
    #[inline]
    pub(crate) const fn drops(self) -> bool {
        matches!(self.form(), Form::Drop)
    }

    /// Whether its value can be another after a suspension, which may be resumed on another stack or thread.
    #[inline]
    pub(crate) const fn is_of_activation(self) -> bool {
        matches!(self, Opcode::Pinned | Opcode::SlotAddress | Opcode::StackPointer)
    }

    /// Whether it does more than give a result.
    #[inline]
    pub(crate) const fn acts(self) -> bool {
        matches!(self.nature(), Nature::Acts | Nature::Ends)
    }

    /// Whether its values stand in no block and are available everywhere.
    #[inline]
    pub(crate) const fn is_floating(self) -> bool {
        matches!(self.form(), Form::Floating)
    }
}

const _: () = assert!(Opcode::ALL.len() <= 128);

/// A set of opcodes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(crate) struct Opcodes([u64; 2]);

impl Opcodes {
    #[inline]
    pub(crate) const fn insert(&mut self, opcode: Opcode) {
        self.0[opcode as usize / 64 % 2] |= 1 << (opcode as usize % 64);
    }

    #[inline]
    pub(crate) const fn of(mut opcodes: &[Opcode]) -> Self {
        let mut set = Self([0; 2]);
        while let [first, rest @ ..] = opcodes {
            set.insert(*first);
            opcodes = rest;
        }
        set
    }

    #[inline]
    pub(crate) const fn contains(self, opcode: Opcode) -> bool {
        self.0[opcode as usize / 64 % 2] >> (opcode as usize % 64) & 1 != 0
    }

    #[inline]
    pub(crate) fn intersects(self, other: Opcodes) -> bool {
        self.0[0] & other.0[0] | self.0[1] & other.0[1] != 0
    }
}

impl core::ops::BitOr for Opcodes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}
