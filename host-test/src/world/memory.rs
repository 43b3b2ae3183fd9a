//! The world's memory, and the checks on every access that the oracle or a helper makes.

use std::ops::Range;
use std::{io, ptr};

use ripcord_core::ir::{Opcode, Type, limits};

use super::layout;

const CONTEXT_BYTES: u64 = 4096;
/// How much of the stack compiled frames are taken to lie in.
const STACK_BYTES: u64 = 1 << 25;
/// The pages before the context.
const PROTECTED_BYTES: usize = -layout::READ_ONLY.start as usize;
pub(super) const SPACE_BYTES: u64 = 1 << 16;
/// The heap moves round a ring, so that a stale address stays invalid over several collections.
const SPACES: u64 = 7;
const MAPPED_BYTES: usize = (CONTEXT_BYTES + SPACES * SPACE_BYTES) as usize;

/// One of the oracle's stack slots. Its addresses only stand for the bytes, which are kept here.
struct StackSlot {
    address: u64,
    bytes: Vec<Option<u8>>,
}

/// Where the oracle's stack seems to be: no real address, and no likely number.
const ORACLE_STACK: u64 = 0x57ac_57ac_0000_0000;

pub(crate) struct Memory {
    base: u64,
    space: u64,
    slots: Vec<StackSlot>,
    /// The addresses in those slots that hold traced references, rising.
    pub(crate) slot_roots: Vec<u64>,
    /// Where native code's frames lie. A number that happens to be in here passes for a stack address, so the
    /// oracle must take it for one too.
    native_stack: Range<u64>,
    pub(crate) is_running_native: bool,
}

impl Memory {
    /// Maps the memory, at `near` if that is free.
    pub(super) fn new(near: u64) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let (near, bytes) =
            (near.saturating_sub(PROTECTED_BYTES as u64), PROTECTED_BYTES + MAPPED_BYTES);
        // SAFETY: without MAP_FIXED, the kernel only gives addresses that nothing else uses.
        let start = unsafe { libc::mmap(near as _, bytes, access, flags, -1, 0) };
        let base = start.wrapping_byte_add(PROTECTED_BYTES);
        // SAFETY: the pages are in the new mapping.
        let protect = |pages: Range<i32>, access| unsafe {
            libc::mprotect(base.byte_offset(pages.start as isize), pages.len(), access) == 0
        };
        if start == libc::MAP_FAILED
            || !protect(layout::READ_ONLY, libc::PROT_READ)
            || !protect(layout::GUARD, libc::PROT_NONE)
        {
            return Err(io::Error::last_os_error());
        }
        let (slots, slot_roots) = Default::default();
        Ok(Self {
            base: base as u64,
            space: 0,
            slots,
            slot_roots,
            native_stack: 0..0,
            is_running_native: false,
        })
    }

    /// Says that native code will run below this address on the thread's stack.
    pub(crate) fn set_stack_top(&mut self, top: u64) {
        self.native_stack = top - STACK_BYTES..top;
    }

    fn open_stack(&self) -> Range<u64> {
        if self.is_running_native { self.native_stack.clone() } else { 0..0 }
    }

    pub(super) fn reset(&mut self) {
        self.fill(self.mapping(), 0);
        (self.space, self.is_running_native) = (0, false);
        self.pop_slots(ORACLE_STACK);
    }

    /// The address at an offset in the context.
    pub(crate) fn at(&self, offset: i32) -> u64 {
        self.base.wrapping_add_signed(offset.into())
    }

    /// The part of the heap that is in use.
    pub(super) fn space(&self) -> Range<u64> {
        let start = self.base + CONTEXT_BYTES + self.space * SPACE_BYTES;
        start..start + SPACE_BYTES
    }

    pub(super) fn advance_space(&mut self) {
        self.space = (self.space + 1) % SPACES;
    }

    fn mapping(&self) -> Range<u64> {
        self.base..self.base + MAPPED_BYTES as u64
    }

    /// A pointer to bytes of the mapping or of the native stack.
    fn pointer(&self, address: u64, len: usize) -> *mut u8 {
        assert!(covers(&self.mapping(), address, len) || covers(&self.open_stack(), address, len));
        address as *mut u8
    }

    pub(super) fn fill(&mut self, range: Range<u64>, byte: u8) {
        let len = (range.end - range.start) as usize;
        // SAFETY: `pointer` checks the bounds, and no Rust reference points into the world.
        unsafe { self.pointer(range.start, len).write_bytes(byte, len) }
    }

    /// Reads at an address that the world itself worked out.
    #[inline]
    pub(crate) fn get(&self, ty: Type, address: u64) -> u64 {
        let pointer = self.pointer(address, ty.bytes() as usize);
        // SAFETY: `pointer` checks the bounds.
        unsafe {
            match ty.bytes() {
                1 => pointer.read().into(),
                2 => pointer.cast::<u16>().read_unaligned().into(),
                4 => pointer.cast::<u32>().read_unaligned().into(),
                8 => pointer.cast::<u64>().read_unaligned(),
                _ => 0,
            }
        }
    }

    /// Writes at an address that the world itself worked out.
    pub(crate) fn set(&mut self, ty: Type, address: u64, bits: u64) {
        let len = ty.bytes() as usize;
        // SAFETY: `pointer` checks the bounds, and no Rust reference points into the world.
        unsafe { ptr::copy(bits.to_le_bytes().as_ptr(), self.pointer(address, len), len) }
    }

    fn is_open(&self, address: u64, len: usize) -> bool {
        let context = self.at(layout::DATA.start)..self.at(layout::CALLEES.end);
        [&context, &self.space(), &self.open_stack()]
            .iter()
            .any(|range| covers(range, address, len))
    }

    /// Whether an access at this address is sure to fault.
    pub(crate) fn faults_at(&self, address: u64, ty: Type, opcode: Opcode) -> bool {
        let first = match opcode {
            Opcode::Load | Opcode::VolatileLoad | Opcode::AtomicLoad => {
                layout::GUARD.start + 1 - ty.bytes() as i32
            }
            _ => layout::READ_ONLY.start,
        };
        address < limits::NULL_PAGE_BYTES as u64
            || (self.at(first)..self.at(layout::GUARD.end)).contains(&address)
    }

    /// The stack slot that holds all of an access, and the access's place in it.
    fn slot_of(&self, address: u64, len: usize) -> Result<(usize, Range<usize>), String> {
        let after = self.slots.partition_point(|slot| slot.address <= address);
        let found = after.checked_sub(1).filter(|&slot| {
            let StackSlot { address: start, bytes } = &self.slots[slot];
            covers(&(*start..start + bytes.len() as u64), address, len)
        });
        let slot = found.ok_or_else(|| format!("{len} bytes at {address:#x} are out of bounds"))?;
        let start = (address - self.slots[slot].address) as usize;
        Ok((slot, start..start + len))
    }

    /// Reads at an address that the program gave.
    pub(crate) fn read(&self, ty: Type, address: u64) -> Result<u64, String> {
        let len = ty.bytes() as usize;
        if self.is_open(address, len) {
            return Ok(self.get(ty, address));
        }
        if covers(&(self.at(layout::READ_ONLY.start)..self.at(layout::READ_ONLY.end)), address, len)
        {
            return Ok(0);
        }
        let (slot, range) = self.slot_of(address, len)?;
        let mut bytes = self.slots[slot].bytes[range].iter();
        (bytes.try_rfold(0, |word, &byte| Some(word << 8 | u64::from(byte?))))
            .ok_or_else(|| "a stack slot is read before it is written".into())
    }

    /// Writes at an address that the program gave.
    pub(crate) fn write(&mut self, ty: Type, address: u64, bits: u64) -> Result<(), String> {
        let len = ty.bytes() as usize;
        if self.is_open(address, len) {
            self.set(ty, address, bits);
        } else {
            let (slot, range) = self.slot_of(address, len)?;
            self.slots[slot].bytes[range].copy_from_slice(&bits.to_le_bytes().map(Some)[..len]);
        }
        Ok(())
    }

    fn stack_top(&self) -> u64 {
        self.slots.last().map_or(ORACLE_STACK, |slot| slot.address + slot.bytes.len() as u64 + 1)
    }

    /// Adds an uninitialized slot to the oracle's stack, and returns its address.
    pub(crate) fn push_slot(&mut self, bytes: usize) -> u64 {
        let address = self.stack_top().next_multiple_of(limits::STACK_ALIGNMENT as u64);
        self.slots.push(StackSlot { address, bytes: vec![None; bytes] });
        address
    }

    /// Frees the slot at `address` and all that were added after it.
    pub(crate) fn pop_slots(&mut self, address: u64) {
        self.slots.truncate(self.slots.partition_point(|slot| slot.address < address));
        self.slot_roots.retain(|&root| root < address);
    }

    pub(super) fn is_stack(&self, address: u64) -> bool {
        self.native_stack.contains(&address) && !self.mapping().contains(&address)
            || address >= ORACLE_STACK && address < self.stack_top()
    }
}

fn covers(range: &Range<u64>, address: u64, len: usize) -> bool {
    range.start <= address && address.saturating_add(len as u64) <= range.end
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no code runs in the world any more.
        unsafe {
            libc::munmap(self.at(layout::READ_ONLY.start) as _, PROTECTED_BYTES + MAPPED_BYTES)
        };
    }
}
