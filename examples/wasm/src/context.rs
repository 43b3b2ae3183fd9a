//! All that running code can reach, in one block at the context register.
//!
//! Globals, the sizes of memories, the places and sizes of tables and the records of functions are
//! slots of one array, so each is one instruction away. The array never moves, and takes memory only
//! as far as it is used.

use std::mem::{self, offset_of};
use std::ops::{Index, IndexMut};

use ripcord_core::ir::{Callee, Reason, limits};
use ripcord_core::runtime::{CodeId, Embedder, EnterError, Exit, Outcome, Thread, enter};

use crate::error::{Error, Trap};
use crate::memory::Memory;
use crate::schema::SignatureId;
use crate::table::Table;
use crate::value::FunctionId;

const SLOTS: usize = 1 << 22;
/// Validation allows a function no more parameters than this, and no more results.
const TRANSFER_WORDS: usize = 1000;
const WORD_BYTES: usize = size_of::<u64>();

/// A `funcref` is the address of a record of two slots. These are the offsets of its fields.
pub(crate) mod record {
    /// An `i32` that is equal for functions of one signature and one memory.
    pub(crate) const KEY: i32 = 0;
    /// The function's id, an `i32`.
    pub(crate) const FUNCTION: i32 = 4;
    /// The address of its code.
    pub(crate) const CODE: i32 = 8;
}

/// A word of the context.
#[derive(Clone, Copy)]
pub(crate) struct Slot(u32);

impl Slot {
    #[inline]
    pub(crate) fn offset(self) -> i32 {
        (offset_of!(Context, slots) + self.0 as usize * WORD_BYTES) as i32
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MemoryId(pub(crate) u32);

#[derive(Clone, Copy)]
pub(crate) struct TableId(pub(crate) u32);

pub(crate) struct FunctionData {
    pub(crate) signature: SignatureId,
    pub(crate) record: Slot,
    /// The second slot of the record.
    pub(crate) address: Slot,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    /// An import of this name that nothing provides.
    Unresolved(String),
    /// The code is missing only while its module is being compiled.
    Defined { memory: Option<MemoryId>, callee: Callee, code: Option<CodeId> },
}

/// The part of the context that only Rust reads.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) functions: Vec<FunctionData>,
    pub(crate) memories: Vec<Memory>,
    pub(crate) tables: Vec<Table>,
    /// The passive segments. Any other, and one that was dropped, is empty.
    pub(crate) data: Vec<Box<[u8]>>,
    pub(crate) elements: Vec<Box<[u64]>>,
    /// The memory of the code that runs now.
    pub(crate) memory: Option<MemoryId>,
    /// Why the frames are being abandoned.
    pub(crate) failure: Option<Error>,
    slots_used: usize,
}

/// How much a [`State`] held at some time.
pub(crate) struct Mark([usize; 5]);

impl State {
    pub(crate) fn mark(&self) -> Mark {
        let Self { functions, memories, tables, data, elements, .. } = self;
        Mark([functions.len(), memories.len(), tables.len(), data.len(), elements.len()])
    }

    /// Drops what a module that failed to compile has added since the mark.
    pub(crate) fn release(&mut self, Mark([functions, memories, tables, data, elements]): Mark) {
        self.functions.truncate(functions);
        self.memories.truncate(memories);
        self.tables.truncate(tables);
        self.data.truncate(data);
        self.elements.truncate(elements);
    }
}

#[repr(C)]
pub(crate) struct Context {
    pub(crate) thread: Thread,
    /// The id of the function that a bridge is to call.
    pub(crate) pending: u32,
    pub(crate) state: State,
    /// The results of a call beyond those in registers, and all that passes over a bridge.
    pub(crate) transfer: [u64; TRANSFER_WORDS],
    slots: [u64; SLOTS],
}

impl Context {
    pub(crate) const PENDING: i32 = offset_of!(Context, pending) as i32;

    pub(crate) fn transfer_offset(index: usize) -> i32 {
        (offset_of!(Context, transfer) + index * WORD_BYTES) as i32
    }

    pub(crate) fn new(thread: Thread) -> Box<Self> {
        let mut context = Box::<Self>::new_zeroed();
        let place = context.as_mut_ptr();
        // SAFETY: the other fields are integers, for which zeros will do.
        unsafe {
            (&raw mut (*place).thread).write(thread);
            (&raw mut (*place).state).write(State::default());
            context.assume_init()
        }
    }

    /// Slots that are added one after the other are adjacent.
    pub(crate) fn add_slot(&mut self, word: u64) -> Result<Slot, Error> {
        let next = self.state.slots_used;
        let Some(slot) = self.slots.get_mut(next) else {
            return Err(Error::Limit { what: "words for a store's definitions", limit: SLOTS });
        };
        *slot = word;
        self.state.slots_used += 1;
        Ok(Slot(next as u32))
    }

    pub(crate) fn add_function(
        &mut self,
        signature: SignatureId,
        key: u32,
        body: Body,
    ) -> Result<FunctionId, Error> {
        let id = FunctionId(self.state.functions.len() as u32);
        let record = self.add_slot(u64::from(id.0) << u32::BITS | u64::from(key))?;
        let address = self.add_slot(0)?;
        self.state.functions.push(FunctionData { signature, record, address, body });
        Ok(id)
    }

    /// The bits of a `funcref`.
    pub(crate) fn reference(&self, function: FunctionId) -> u64 {
        (&raw const self[self[function].record]).expose_provenance() as u64
    }

    /// The function that a `funcref` names.
    pub(crate) fn referent(&self, reference: u64) -> Option<FunctionId> {
        let offset = (reference as usize).checked_sub(self.slots.as_ptr().addr())?;
        Some(FunctionId((self.slots[offset / WORD_BYTES] >> u32::BITS) as u32))
    }

    /// Tells compiled code how large a memory is now.
    pub(crate) fn publish_memory(&mut self, id: MemoryId) {
        let (slot, pages) = (self[id].size, self[id].pages());
        self[slot] = pages;
    }

    /// Tells compiled code where a table is now, and how large.
    pub(crate) fn publish_table(&mut self, id: TableId) {
        let Table { ref mut elements, base, size, .. } = self[id];
        let (address, count) = (elements.as_mut_ptr().expose_provenance(), elements.len());
        self[base] = address as u64;
        self[size] = count as u64;
    }

    /// Calls a function with its own memory pinned, and leaves all its results in `transfer`.
    ///
    /// # Safety
    ///
    /// The arguments must have the function's types, and a `funcref` must be null or of this store.
    pub(crate) unsafe fn call(
        &mut self,
        function: FunctionId,
        arguments: &[u64],
    ) -> Result<(), Error> {
        let (memory, code) = match self[function].body {
            Body::Unresolved(ref name) => return Err(Error::UnresolvedCall(name.clone())),
            Body::Defined { memory, code, .. } => (memory, code.expect("instances have code")),
        };
        self.thread.set_pinned([memory.map_or(0, |memory| self[memory].base()), 0]);
        let outer = mem::replace(&mut self.state.memory, memory);
        // SAFETY: validated code touches only its memory's reservation, this context, and tables within
        // their bounds. It checks the stack, and the signature of what it calls.
        let outcome = unsafe { enter(self, code, arguments) };
        self.state.memory = outer;
        let results = outcome.map_err(|error| match error {
            EnterError::StackOverflow => Trap::StackExhausted.into(),
            _ => self.state.failure.take().unwrap_or(Error::Enter(error)),
        })?;
        self.transfer[..limits::RESULTS].copy_from_slice(&results);
        Ok(())
    }
}

// SAFETY: the context is `repr(C)` and starts with its thread.
unsafe impl Embedder for Context {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        // A bridge exits for another reason, and its helper has recorded the failure.
        if let Reason::Custom(trap) = exit.reason {
            self.state.failure = Some(Trap::ALL[usize::from(trap)].into());
        }
        Outcome::Abandon
    }
}

macro_rules! indexed {
    ($($id:ty => $($field:ident).+: $output:ty,)*) => {$(
        impl Index<$id> for Context {
            type Output = $output;

            #[inline]
            fn index(&self, id: $id) -> &$output {
                &self.$($field).+[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Context {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $output {
                &mut self.$($field).+[id.0 as usize]
            }
        }
    )*};
}

indexed! {
    Slot => slots: u64,
    FunctionId => state.functions: FunctionData,
    MemoryId => state.memories: Memory,
    TableId => state.tables: Table,
}
