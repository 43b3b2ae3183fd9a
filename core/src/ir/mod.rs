//! The intermediate representation: scheduled SSA with frame states, and with block parameters in place of phi nodes.
//!
//! An embedder declares its world once in a [`Schema`], then describes each [`Function`] through a [`Builder`].
//! Building checks nothing and cannot fail: the verifier judges the finished function.
//!
//! | if you know it as | look for |
//! | --- | --- |
//! | phi node | [`Builder::block_with`], or [`Builder::variable`] to have SSA built for you |
//! | deoptimization point, side exit | [`Site`], [`Builder::guard`] |
//! | frame state, snapshot | [`State`] |
//! | watchpoint, dependency | [`Assumption`] |
//! | inline cache | [`Builder::dispatch`] |
//! | safepoint poll | [`Builder::poll`] |
//! | type-based alias analysis | [`AliasClass`] |
//! | reference counting | [`Type::Counted`], [`Counting`] |

mod budget;
mod builder;
mod declaration;
mod effects;
mod entry;
mod error;
mod function;
mod heap;
mod instruction;
mod language;
pub mod limits;
mod locals;
mod opcode;
mod promise;
mod prototype;
mod schema;
mod site;
mod state;
pub mod text;
mod types;
mod visible;

pub(crate) use budget::{Budget, Charge, Footprint};
pub use builder::{Builder, IntoSite, Otherwise, PollWord};
pub(crate) use declaration::Fingerprint;
pub use declaration::{Declaration, Failure, Signature, Target};
pub use effects::{AliasClass, AliasSet, Effects, May, Memory, ResultOwnership};
pub use entry::Entry;
pub use error::{Error, Fault, Place};
pub use function::{Block, Function, StackSlot, Variable};
pub(crate) use function::{Edge, EdgeId};
pub use heap::{Encoding, HeapContract, ReleaseOrder};
pub use instruction::{Arithmetic, Condition, FloatCondition, Instruction, Scale, Value};
pub use language::{
    BarrierStore, Binding, CalleeInfo, InlineRequest, Language, LanguageOperation, Profile,
};
pub(crate) use locals::{LocalRows, Locals};
pub(crate) use opcode::{Flow, Nature, Opcodes, Trait};
pub use opcode::{Form, Opcode};
pub use promise::{BrokenPromise, Promise};
pub(crate) use promise::{RuntimeEvent, Wording};
pub use prototype::{Pair, Prototype, Sign};
pub use schema::{
    Assumption, BoxRule, Boxing, Callee, Counting, Field, HEAP_BASE, ObjectKind, ObjectLayout,
    Schema, Symbol,
};
pub use site::{Check, Reason, Site, SiteId};
pub(crate) use state::{CHUNK_WIDTH, Chunk, ChunkId, Slots, StateId};
pub use state::{Frame, Handler, Point, Slot, State, StateData};
pub use types::{Type, TypeSet};
pub(crate) use visible::Published;
pub use visible::{VisibleFrame, VisibleFrames};
