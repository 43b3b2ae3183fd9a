//! Why a schema or a function was refused.

use core::fmt;

use super::{Block, Callee, Type, Value, Variable};

/// A refusal: its cause and its place.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Error {
    /// What is wrong.
    pub fault: Fault,
    /// Where.
    pub place: Place,
    /// The callee whose body the place is in, if that was built for inlining.
    pub inlined: Option<Callee>,
}

/// The part of the input that an [`Error`] is about.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Place {
    /// The function or the declaration as a whole.
    Whole,
    /// A block.
    Block(Block),
    /// An instruction.
    Instruction(Value),
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// There are too many of something.
    Limit {
        /// Of what.
        what: &'static str,
        /// How many there may be.
        limit: usize,
    },
    /// The compile might need more memory than its budget.
    Budget,
    /// A declaration contradicts itself.
    Declaration(&'static str),
    /// An id of the named kind belongs to another function or schema.
    Unknown(&'static str),
    /// A parameter, result, variable or constant has the type `void`, or an operand has no result.
    VoidValue,
    /// A block that can be reached has no terminator.
    Unterminated,
    /// An instruction was built after its block's terminator.
    OutsideBlock,
    /// A block was filled a second time.
    FilledTwice,
    /// An edge leads to the entry block.
    EdgeToEntry,
    /// A second edge leads to the block in which a conditional jump goes on.
    EdgeToFallThrough,
    /// The opcode does not belong to the family that the builder's method makes.
    WrongOpcode,
    /// A value has another type than its use needs.
    Type {
        /// The value.
        value: Value,
        /// Its type.
        found: Type,
        /// What would do.
        expected: &'static str,
    },
    /// The opcode does not convert between these types.
    Conversion(Type, Type),
    /// A call, a return or an edge has the wrong number of values.
    Count {
        /// How many it has.
        found: usize,
        /// How many it needs.
        expected: usize,
    },
    /// A value is used, or named by a state, where its definition does not dominate.
    Unavailable(Value),
    /// A variable is read on a path that has not set it.
    Unset(Variable),
    /// A variable was made a slot twice.
    SlotTwice(Variable),
    /// A state has fewer slots than its locals and cells, or more than its frame.
    StateLayout,
    /// The instruction needs a site, or a site with a state, and has none.
    MissingState,
    /// A visible effect lies between this state and an exit that would repeat it.
    EffectAfterState(Value),
    /// An address derived from a traced reference is used after a point where the collector may run.
    DerivedPointer(Value),
    /// A store needs a barrier, and nothing says which object it goes to.
    NoHolder,
    /// A `second_result` does not come straight after a call with two results.
    SecondResult,
    /// A removed object is used outside a state, or a site's state does not give its fields.
    Removed(Value),
    /// The function breaks a rule of adopting parameters, of suspending, or of integer-only code.
    Convention(&'static str),
    /// The embedder's expansion of a language operation is missing or breaks a rule.
    Expansion(&'static str),
    /// The translator [rejected](super::Builder::reject) the function.
    Rejected {
        /// The source position concerned.
        position: u32,
        /// Why.
        cause: &'static str,
    },
    /// The allocation checker found the compiler's own output wrong. This is a bug in Ripcord.
    Allocation(&'static str, Value),
    /// The checker of reference counts found the compiler's own output wrong. This is a bug in Ripcord.
    Balance(&'static str, Value),
}

impl Fault {
    pub(crate) fn at(self, value: Value) -> Error {
        Error { fault: self, place: Place::Instruction(value), inlined: None }
    }

    pub(crate) fn in_block(self, block: Block) -> Error {
        Error { fault: self, place: Place::Block(block), inlined: None }
    }
}

impl Error {
    pub(crate) fn within(self, callee: Callee) -> Error {
        Error { inlined: Some(callee), ..self }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error { fault, place: Place::Whole, inlined: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Fault::Limit { what, limit } => write!(f, "too many {what}: the limit is {limit}"),
            Fault::Declaration(cause) | Fault::Convention(cause) | Fault::Expansion(cause) => {
                f.write_str(cause)
            }
            Fault::Rejected { position, cause } => write!(f, "position {position}: {cause}"),
            Fault::Budget => f.write_str("compiling it might take more memory than the budget"),
            Fault::Unknown(kind) => write!(f, "unknown {kind}"),
            Fault::VoidValue => f.write_str("a value cannot be void"),
            Fault::Unterminated => f.write_str("the block has no terminator"),
            Fault::OutsideBlock => f.write_str("the instruction follows its block's terminator"),
            Fault::FilledTwice => f.write_str("the block is already filled"),
            Fault::EdgeToEntry => f.write_str("no edge may lead to the entry block"),
            Fault::EdgeToFallThrough => {
                f.write_str("only its conditional jump may lead to this block")
            }
            Fault::WrongOpcode => f.write_str("the opcode takes other operands"),
            Fault::Type { value, found, expected } => {
                write!(f, "{value} has type {found}, expected {expected}")
            }
            Fault::Conversion(from, to) => write!(f, "the opcode cannot convert {from} to {to}"),
            Fault::Count { found, expected } => write!(f, "{found} values, expected {expected}"),
            Fault::Unavailable(value) => write!(f, "{value} is not defined on every path to here"),
            Fault::Unset(variable) => write!(f, "{variable} is not set on every path to here"),
            Fault::SlotTwice(variable) => write!(f, "{variable} is already a slot of a frame"),
            Fault::StateLayout => f.write_str("the state's slots do not match its layout"),
            Fault::MissingState => f.write_str("the instruction needs a site with a state"),
            Fault::EffectAfterState(state) => {
                write!(
                    f,
                    "an exit here would repeat an effect that follows state {state}: take a later state"
                )
            }
            Fault::DerivedPointer(value) => {
                write!(f, "{value} is derived from a traced reference, which may have moved since")
            }
            Fault::Removed(value) => {
                write!(f, "{value} is a removed object, and nothing here describes it")
            }
            Fault::NoHolder => f.write_str(
                "the barrier of this store needs its object: store through that, an `address` from it, or `interior`",
            ),
            Fault::SecondResult => f.write_str("it must directly follow a call with two results"),
            Fault::Allocation(cause, value) => write!(f, "wrong allocation of {value}: {cause}"),
            Fault::Balance(cause, value) => write!(f, "wrong counting of {value}: {cause}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inlined.map_or(Ok(()), |callee| write!(f, "in the body of {callee}: "))?;
        match self.place {
            Place::Whole => write!(f, "{}", self.fault),
            Place::Block(block) => write!(f, "{block}: {}", self.fault),
            Place::Instruction(value) => write!(f, "{value}: {}", self.fault),
        }
    }
}

impl core::error::Error for Error {}
