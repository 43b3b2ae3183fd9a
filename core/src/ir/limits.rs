//! The largest input that the compiler accepts. Past a limit it returns an error.

/// Instructions in a function, constants and parameters included.
pub const INSTRUCTIONS: usize = 1 << 24;
/// Arguments of calls and of edges in a function, and block parameters.
pub const OPERANDS: usize = 1 << 26;
/// Entries in a table that pairs values or variables with the joins, calls or stretches of code that they live through.
pub const LIVE_PAIRS: usize = 1 << 24;
/// Blocks in a function.
pub const BLOCKS: usize = 1 << 22;
/// Slots in one frame of a state.
pub const STATE_SLOTS: usize = 1 << 18;
/// Frames in a state: the function itself and the callers that it was inlined into.
pub const STATE_DEPTH: usize = 256;
/// Bytes in a native stack frame.
pub const FRAME_BYTES: usize = 1 << 24;
/// Results of a function.
pub const RESULTS: usize = 2;
/// Registers that a schema may pin, the context register included.
pub const PINNED_REGISTERS: usize = 3;
/// The alignment of a stack slot, in bytes.
pub const STACK_ALIGNMENT: usize = 16;
/// The bytes from address zero on that a host which catches faults never maps.
pub const NULL_PAGE_BYTES: usize = 4096;
/// The keys with which a builder [declares](super::Builder::declare) are below this.
pub const KEYS: u32 = (1 << 31) - 1;
