//! What the object files that are made in memory have in common.

use std::{mem, ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr};

/// The header of a file of this type for x86-64, without segments or sections so far.
pub(crate) fn header(file_type: u16) -> Elf64_Ehdr {
    Elf64_Ehdr {
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: file_type,
        e_machine: libc::EM_X86_64,
        e_version: libc::EV_CURRENT,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_shentsize: size_of::<Elf64_Shdr>() as u16,
        // SAFETY: the fields are integers.
        ..unsafe { mem::zeroed() }
    }
}

/// # Safety
///
/// The type must have no padding.
pub(crate) unsafe fn bytes_of<T>(tables: &T) -> &[u8] {
    // SAFETY: without padding, every byte is initialized.
    unsafe { slice::from_raw_parts(ptr::from_ref(tables).cast(), size_of::<T>()) }
}
