//! From the loader's 32-bit entry to Rust, by the PVH protocol, which QEMU's `-kernel` speaks.

use core::ffi::CStr;
use core::{ptr, slice};

use crate::memory::{DIRECTORY, LARGE_PAGE, POINTERS, ROOT, STACK};

// The directory maps the first GiB to itself: the second page as code, the third as constants, the rest as data.
core::arch::global_asm!(
    ".pushsection .note.pvh, \"a\", @note",
    ".balign 4",
    ".long 4, 8, 18",
    ".asciz \"Xen\"",
    ".quad start",
    ".popsection",
    ".pushsection .data.segments, \"aw\"",
    ".balign 8",
    "boot_segments: .quad 0, 0x00af9b000000ffff",
    "boot_segments_limit: .word 15",
    ".long boot_segments",
    ".popsection",
    ".code32",
    ".global start",
    "start:",
    "mov esp, {stack_top}",
    "lea eax, [{pointers} + {present} + {writable}]",
    "mov [{root}], eax",
    "lea eax, [{directory} + {present} + {writable}]",
    "mov [{pointers}], eax",
    "xor ecx, ecx",
    "2:",
    "imul eax, ecx, {large_page}",
    "or eax, {present} + {writable} + {large}",
    "mov [{directory} + 8 * ecx], eax",
    "mov dword ptr [{directory} + 8 * ecx + 4], {no_execute}",
    "inc ecx",
    "cmp ecx, 512",
    "jb 2b",
    "xor dword ptr [{directory} + 8], {writable}",
    "mov dword ptr [{directory} + 12], 0",
    "xor dword ptr [{directory} + 16], {writable}",
    "lea eax, [{root}]",
    "mov cr3, eax",
    "mov eax, {pae_and_sse}",
    "mov cr4, eax",
    "mov ecx, {efer}",
    "rdmsr",
    "or eax, {long_mode_and_no_execute}",
    "wrmsr",
    "mov eax, {paging_and_write_protection}",
    "mov cr0, eax",
    "lgdt [boot_segments_limit]",
    "push 8",
    "lea eax, [in_long_mode]",
    "push eax",
    "retf",
    ".code64",
    "in_long_mode:",
    "xor eax, eax",
    "mov ss, eax",
    "mov esp, {stack_top}",
    "mov edi, ebx",
    "call {main}",
    root = sym ROOT,
    pointers = sym POINTERS,
    directory = sym DIRECTORY,
    main = sym crate::main,
    stack_top = const STACK.end,
    large_page = const LARGE_PAGE,
    present = const 1,
    writable = const 2,
    large = const 0x80,
    no_execute = const 1u32 << 31,
    pae_and_sse = const 0x620,
    efer = const 0xc000_0080u32,
    long_mode_and_no_execute = const 0x900,
    paging_and_write_protection = const 0x8001_0033u32,
);

/// What the loader passes.
#[repr(C)]
pub(crate) struct StartInfo {
    _magic_version_and_flags: [u32; 3],
    module_count: u32,
    modules: *const Module,
    command_line: *const core::ffi::c_char,
}

#[repr(C)]
struct Module {
    address: usize,
    bytes: usize,
}

impl StartInfo {
    /// Whether the command line is this word.
    pub(crate) fn asks_for(&self, word: &CStr) -> bool {
        // SAFETY: the loader gives a string or null.
        !self.command_line.is_null() && unsafe { CStr::from_ptr(self.command_line) } == word
    }

    /// The file that was given as the initial RAM disk. The loader puts it at the end of memory.
    pub(crate) fn file(&self) -> &'static [u8] {
        // SAFETY: the loader has described that many modules, and nothing else is put there.
        let module = (self.module_count > 0).then(|| unsafe { &*self.modules });
        // SAFETY: as above.
        module.map_or(&[], |module| unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(module.address), module.bytes)
        })
    }
}
