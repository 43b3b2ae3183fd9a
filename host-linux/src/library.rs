//! Dealings with glibc's dynamic loader: loading a shared library that is nothing but unwind tables and empty
//! addresses, and keeping our own library loaded.
//!
//! musl's never unloads anything, so it would not give the addresses back, and needs no asking to keep us.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::mem::{self, offset_of};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::{self, NonNull};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PF_R, PF_W, RTLD_LAZY, RTLD_NOLOAD};

use crate::elf;
use crate::mapping::PAGE_BYTES;

/// The file is less than a page: its headers, and then the unwind tables. The loader maps it once to be read, and once
/// more to write in its dynamic section. The empty addresses follow.
const TABLES: usize = size_of::<Headers>();
const RESERVED: usize = 2 * PAGE_BYTES;
/// From the unwind tables to the empty addresses.
pub(crate) const DISTANCE: usize = RESERVED - TABLES;

#[repr(C)]
struct Headers {
    file: Elf64_Ehdr,
    segments: [Elf64_Phdr; 6],
    /// Tags and values.
    dynamic: [[usize; 2]; 6],
    /// There are no symbols, but the loader looks for them all the same.
    symbols: [Elf64_Sym; 1],
    hash_table: [u32; 4],
    strings: [u8; 8],
}

/// The start of the loader's record of a library.
#[repr(C)]
struct LinkMap {
    base: *mut u8,
    name: *const c_char,
}

/// The request for that record, to `dlinfo` and to `dladdr1`.
const LINK_MAP: libc::c_int = 2;

unsafe extern "C" {
    /// The `libc` crate declares it only for glibc, and this module is compiled for musl too.
    fn dlinfo(library: *mut c_void, request: libc::c_int, map: &mut *const LinkMap) -> libc::c_int;
}

/// A loaded library, until it is dropped.
#[derive(Debug)]
pub(crate) struct Library(NonNull<c_void>);

// SAFETY: a library belongs to the process, and the loader has its own locks.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads one with these tables and this many inaccessible bytes, and says where those are.
    pub(crate) fn load(tables: &[u8], bytes: usize) -> Option<(Self, NonNull<u8>)> {
        if !cfg!(target_env = "gnu") {
            return None;
        }
        // SAFETY: the name ends in a zero, and nothing else owns a new descriptor.
        let mut file = unsafe {
            let number = libc::memfd_create(c"ripcord".as_ptr(), libc::MFD_CLOEXEC);
            (number >= 0).then(|| File::from_raw_fd(number))?
        };
        let headers = headers(tables.len(), bytes);
        // SAFETY: the headers are integers, without padding.
        file.write_all(&[unsafe { elf::bytes_of(&headers) }, tables].concat()).ok()?;
        let (_folder, path) = passing_path(&file)?;
        // For a name or a file that it has seen, the loader hands out what it loaded then.
        if Self::open(&path, RTLD_NOLOAD).is_some() {
            return None;
        }
        let (library, mut map) = (Self::open(&path, 0)?, ptr::null::<LinkMap>());
        // SAFETY: the handle is open, and the request writes a pointer to a record that lasts as long.
        let base = unsafe {
            dlinfo(library.0.as_ptr(), LINK_MAP, &mut map);
            map.as_ref()?.base
        };
        Some((library, NonNull::new(base.wrapping_add(RESERVED))?))
    }

    fn open(path: &CStr, flags: libc::c_int) -> Option<Self> {
        // SAFETY: the library is loaded already, or is ours and has no code to run.
        NonNull::new(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | flags) }).map(Self)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and whoever used the library's addresses has kept it until now.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// A path that leads to the file for as long as it and the returned folder are open.
///
/// The loader keeps the path, and whoever looks for symbols opens it later. By then `/proc/self/fd/N` would be some other
/// file of the program's. So the path goes through a second descriptor, which would have to be a folder as well.
fn passing_path(file: &File) -> Option<(File, CString)> {
    // To a debugger, `self` would mean the debugger.
    let descriptors = format!("/proc/{}/fd", fs::read_link("/proc/self").ok()?.display());
    let folder = File::open(&descriptors).ok()?;
    // Each library needs a name of its own, so steps that lead nowhere spell the file's inode number in binary.
    let detour = format!("{:b}", file.metadata().ok()?.ino()).replace('0', "/").replace('1', "/.");
    let path = format!("{descriptors}/{}{detour}/{}", folder.as_raw_fd(), file.as_raw_fd());
    Some((folder, CString::new(path).ok()?))
}

fn headers(table_bytes: usize, reserved_bytes: usize) -> Headers {
    const HASH_TABLE: usize = 4;
    const STRINGS: usize = 5;
    const SYMBOLS: usize = 6;
    const STRING_BYTES: usize = 10;
    const SYMBOL_BYTES: usize = 11;

    let segment = |kind, flags, address: usize, bytes: usize| Elf64_Phdr {
        p_type: kind,
        p_flags: flags,
        p_offset: (address % PAGE_BYTES) as u64,
        p_vaddr: address as u64,
        p_paddr: address as u64,
        p_filesz: if address == RESERVED { 0 } else { bytes as u64 },
        p_memsz: bytes as u64,
        p_align: if kind == libc::PT_LOAD { PAGE_BYTES } else { size_of::<u64>() } as u64,
    };
    let dynamic = [
        [HASH_TABLE, offset_of!(Headers, hash_table)],
        [STRINGS, offset_of!(Headers, strings)],
        [SYMBOLS, offset_of!(Headers, symbols)],
        [STRING_BYTES, 1],
        [SYMBOL_BYTES, size_of::<Elf64_Sym>()],
        [0, 0],
    ];
    let writable_dynamic = PAGE_BYTES + offset_of!(Headers, dynamic);
    let segments = [
        segment(libc::PT_LOAD, PF_R, 0, TABLES + table_bytes),
        segment(libc::PT_LOAD, PF_R | PF_W, PAGE_BYTES, TABLES),
        segment(libc::PT_LOAD, 0, RESERVED, reserved_bytes),
        segment(libc::PT_DYNAMIC, PF_R | PF_W, writable_dynamic, size_of_val(&dynamic)),
        segment(libc::PT_GNU_EH_FRAME, PF_R, TABLES, table_bytes),
        // Without this, the loader would make every stack executable.
        segment(libc::PT_GNU_STACK, PF_R | PF_W, 0, 0),
    ];
    let file = Elf64_Ehdr {
        e_phoff: offset_of!(Headers, segments) as u64,
        e_phnum: segments.len() as u16,
        ..elf::header(libc::ET_DYN)
    };
    // SAFETY: zeros are the null symbol.
    let symbols = unsafe { mem::zeroed() };
    // One bucket and one chain, both empty.
    Headers { file, segments, dynamic, symbols, hash_table: [1, 1, 0, 0], strings: [0; _] }
}

/// Makes `dlclose` leave the library that holds this code in place.
pub(crate) fn keep_own_loaded() {
    #[cfg(target_env = "gnu")]
    // SAFETY: zeros are valid details, and the request writes a pointer to the record of a library that is running.
    unsafe {
        let (mut details, mut map) = (mem::zeroed(), ptr::null::<LinkMap>());
        libc::dladdr1(
            keep_own_loaded as *const c_void,
            &mut details,
            (&raw mut map).cast(),
            LINK_MAP,
        );
        if let Some(map) = map.as_ref() {
            Library::open(CStr::from_ptr(map.name), RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
