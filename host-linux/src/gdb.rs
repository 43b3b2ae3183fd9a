//! Tells gdb of compiled functions, through its JIT interface: a list of object files in memory, and a function
//! that it watches.
//!
//! Each file has one symbol and nothing else. Every function starts by setting up the frame pointer, which gdb
//! recognizes and unwinds by.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};
use ripcord_core::Code;

use crate::{elf, forks};

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    file_bytes: u64,
    /// It owns the file.
    bytes: Vec<u8>,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[unsafe(export_name = "__jit_debug_descriptor")]
static mut DESCRIPTOR: Descriptor =
    Descriptor { version: 1, action: 0, relevant: ptr::null_mut(), first: ptr::null_mut() };

/// gdb keeps a breakpoint here.
#[unsafe(export_name = "__jit_debug_register_code")]
#[inline(never)]
extern "C" fn notify() {
    std::hint::black_box(&raw const DESCRIPTOR);
}

/// The address of each function's entry. Its lock also guards the descriptor and the entries.
static ENTRIES: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

pub(crate) fn announce(address: u64, code: &Code) {
    let _forks = forks::delay();
    let mut entries = ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
    let bytes = object_file(address, code);
    // SAFETY: the lock is held, and every entry in the list is a leaked box.
    unsafe {
        let (next, file, file_bytes) = (DESCRIPTOR.first, bytes.as_ptr(), bytes.len() as u64);
        let entry = Box::into_raw(Box::new(Entry {
            next,
            previous: ptr::null_mut(),
            file,
            file_bytes,
            bytes,
        }));
        if let Some(next) = next.as_mut() {
            next.previous = entry;
        }
        entries.insert(address, entry.expose_provenance());
        DESCRIPTOR = Descriptor { version: 1, action: REGISTER, relevant: entry, first: entry };
    }
    notify();
}

pub(crate) fn withdraw(address: u64) {
    let _forks = forks::delay();
    let mut entries = ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(entry) = entries.remove(&address).map(ptr::with_exposed_provenance_mut::<Entry>)
    else {
        return;
    };
    // SAFETY: as above.
    unsafe {
        let Entry { next, previous, .. } = *entry;
        if let Some(next) = next.as_mut() {
            next.previous = previous;
        }
        match previous.as_mut() {
            Some(previous) => previous.next = next,
            None => DESCRIPTOR.first = next,
        }
        (DESCRIPTOR.action, DESCRIPTOR.relevant) = (UNREGISTER, entry);
        notify();
        drop(Box::from_raw(entry));
    }
}

/// All of an object file but its strings, which follow.
#[repr(C)]
struct Tables {
    header: Elf64_Ehdr,
    sections: [Elf64_Shdr; 4],
    symbols: [Elf64_Sym; 2],
}

fn object_file(address: u64, code: &Code) -> Vec<u8> {
    const SECTION_NAMES: &str = "\0.text\0.symtab\0.strtab\0";
    const SYMBOL_TABLE: u32 = 2;
    const STRING_TABLE: u32 = 3;
    const NO_BITS: u32 = 8;
    const ALLOCATED_AND_EXECUTABLE: u64 = 0b110;
    const GLOBAL_FUNCTION: u8 = 0x12;

    let (strings, size) =
        (format!("{SECTION_NAMES}{}\0", code.printable_name()), code.bytes().len() as u64);
    let name = |section| SECTION_NAMES.find(section).unwrap_or_default() as u32;
    // SAFETY: the tables are integers, without padding.
    let mut tables: Tables = unsafe { std::mem::zeroed() };
    let Tables { header, sections: [_, text, symbols, names], symbols: [_, symbol] } = &mut tables;
    *header = elf::header(libc::ET_REL);
    (header.e_shoff, header.e_shnum, header.e_shstrndx) = (size_of::<Elf64_Ehdr>() as u64, 4, 3);
    (text.sh_name, text.sh_type, text.sh_flags) =
        (name(".text"), NO_BITS, ALLOCATED_AND_EXECUTABLE);
    (text.sh_addr, text.sh_size) = (address, size);
    (symbols.sh_name, symbols.sh_type, symbols.sh_link, symbols.sh_info) =
        (name(".symtab"), SYMBOL_TABLE, 3, 1);
    (symbols.sh_offset, symbols.sh_entsize) =
        (std::mem::offset_of!(Tables, symbols) as u64, size_of::<Elf64_Sym>() as u64);
    symbols.sh_size = 2 * symbols.sh_entsize;
    (names.sh_name, names.sh_type) = (name(".strtab"), STRING_TABLE);
    (names.sh_offset, names.sh_size) = (size_of::<Tables>() as u64, strings.len() as u64);
    (symbol.st_name, symbol.st_info, symbol.st_shndx, symbol.st_size) =
        (SECTION_NAMES.len() as u32, GLOBAL_FUNCTION, 1, size);
    // SAFETY: as above.
    [unsafe { elf::bytes_of(&tables) }, strings.as_bytes()].concat()
}
