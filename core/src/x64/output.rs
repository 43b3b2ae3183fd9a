//! What the encoder hands on: the bytes, and where everything is at each site.

use smallvec::SmallVec;

use crate::ir::{Entry, Fingerprint, SiteId, Type, Value, limits};
use crate::list::List;
use crate::regalloc::Register;
use crate::table::{Span, Table};

/// Where a value is at any site whose registers do not list it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Home {
    /// It is in a register at every site that names it.
    Nowhere,
    /// In the word at this offset from the frame pointer. Values whose lives are apart share words.
    Frame(i32),
    /// These bits.
    Constant(u64),
    /// This row of the object table.
    Object(u32),
    /// The pinned register with this number.
    Pinned(u8),
    /// It is the frame pointer plus this offset.
    FrameAddress(i32),
    /// It is an object that the site's state describes.
    Removed,
}

/// One exit, or one call that is a safepoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SiteRecord {
    /// A call may have none. Several records may have the same.
    pub(crate) site: Option<SiteId>,
    /// A call's return address. Zero for exits, which are found by number.
    pub(crate) offset: u32,
    /// In `MachineCode::registers`: a superset of the site's values that are not at home. Empty for calls.
    pub(crate) registers: Span,
    /// In `MachineCode::roots`: the frame's words that hold traced references. Empty for exits.
    pub(crate) roots: Span,
}

/// What the installer must fill in.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum RelocationKind {
    /// Four bytes that end their instruction: the distance from there to the cell of the entry with this number.
    Entry(u32),
    /// Four bytes that end their instruction: the distance from there to this row of the object table.
    Object(u32),
    /// Eight bytes: the address of the exit routine.
    ExitRoutine,
    /// This many words, each an offset in the code that must become its address.
    JumpTable(u32),
    /// Six bytes that call the address in the word at this offset in the code. They become a direct call if that reaches.
    Call(u32),
    /// The same for a jump.
    Jump(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Relocation {
    pub(crate) offset: u32,
    pub(crate) kind: RelocationKind,
}

/// An instruction that reaches an exit's stub without a jump of its own: a harmless one that invalidation
/// patches, or an access or division that may fault.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct ImplicitExit {
    pub(crate) offset: u32,
    pub(crate) stub: u32,
}

/// Says which IR instruction the machine code from `offset` to the next origin is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Origin {
    /// Where the machine code starts.
    pub offset: u32,
    /// The instruction. The prologue and the exits' shared tail have none.
    pub value: Option<Value>,
    /// The embedder's source position of that instruction.
    pub position: u32,
}

/// How a function that suspends lies in its buffer, and how it is resumed.
#[derive(Clone, Debug)]
pub(crate) struct Resumption {
    pub(crate) buffer_bytes: u32,
    /// The offset from the buffer that stands for the frame pointer.
    pub(crate) frame_pointer: u32,
    pub(crate) sent: SmallVec<[Type; limits::RESULTS]>,
}

/// One encoded function. It is position-independent but for its relocations.
#[derive(Default)]
pub(crate) struct MachineCode {
    /// The instructions, entered at offset zero, and then their constants and jump tables.
    pub(crate) bytes: List<u8>,
    /// Where the instructions end.
    pub(crate) instruction_bytes: u32,
    /// `rbp - rsp`, after the prologue.
    pub(crate) frame_bytes: u32,
    pub(crate) relocations: List<Relocation>,
    /// Each call through an entry, with the signature that it expects there.
    pub(crate) entry_calls: List<(Entry, Fingerprint)>,
    pub(crate) patch_points: List<ImplicitExit>,
    /// By rising offset.
    pub(crate) faults: List<ImplicitExit>,
    /// The exit to report if the frame finds no room, or any instruction runs into the guard page. It has no state.
    pub(crate) overflow_exit: Option<u32>,
    pub(crate) resumption: Option<Resumption>,
    /// The `object` values that the code or a state uses, by row.
    pub(crate) objects: List<Value>,
    /// By the number that their stubs push.
    pub(crate) exits: List<SiteRecord>,
    /// By rising offset.
    pub(crate) calls: List<SiteRecord>,
    /// In the checking mode, the places in `calls` of those that may not read source frames.
    pub(crate) untraced_calls: List<usize>,
    pub(crate) registers: List<(Register, Value)>,
    /// Offsets from the frame pointer, each a negative multiple of 8.
    pub(crate) roots: List<i32>,
    /// Filled for every value that a site names. Empty if there is none.
    pub(crate) homes: Table<Value, Home>,
    /// By rising offset.
    pub(crate) origins: List<Origin>,
}
