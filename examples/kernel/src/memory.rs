//! The page tables, in which every address is its own physical one, and no page is both writable and executable.
//!
//! | MiB | content |
//! | --- | --- |
//! | 0 to 2 | Nothing, so that null faults |
//! | 2 to 8 | The kernel's code, constants and data |
//! | 8 to 10 | Nothing: the stack's guard |
//! | 10 to 32 | The stack |
//! | 32 to 64 | The JIT's reservation, in small pages |
//! | 64 on | The heap, and after it the program's file |

use core::ops::Range;

use linked_list_allocator::LockedHeap;
use x86_64::instructions::tlb;
use x86_64::structures::paging::{PageTable, PageTableFlags as Flags};
use x86_64::{PhysAddr, VirtAddr};

pub(crate) const PAGE: usize = 1 << 12;
pub(crate) const LARGE_PAGE: usize = 1 << 21;
const ENTRIES: usize = LARGE_PAGE / PAGE;
pub(crate) const STACK: Range<usize> = 10 << 20..32 << 20;
pub(crate) const RESERVATION: Range<usize> = STACK.end..64 << 20;
/// The machine must have 1 GiB.
const HEAP: Range<usize> = RESERVATION.end..960 << 20;

pub(crate) const CODE: Flags = Flags::PRESENT;
pub(crate) const DATA: Flags = Flags::PRESENT.union(Flags::WRITABLE).union(Flags::NO_EXECUTE);

pub(crate) static mut ROOT: PageTable = PageTable::new();
pub(crate) static mut POINTERS: PageTable = PageTable::new();
pub(crate) static mut DIRECTORY: PageTable = PageTable::new();
static mut SMALL_PAGES: [PageTable; (RESERVATION.end - RESERVATION.start) / LARGE_PAGE] =
    [const { PageTable::new() }; _];

#[global_allocator]
pub(crate) static ALLOCATOR: LockedHeap = LockedHeap::empty();

/// Takes away what only booting needed, and starts the heap.
///
/// # Safety
///
/// Call it once, when the loader's tables have been read.
pub(crate) unsafe fn initialize(file: &[u8]) {
    assert!(
        file.is_empty() || file.as_ptr().addr() >= HEAP.end,
        "the file is too large, or memory too small"
    );
    // SAFETY: there is one processor, and nothing uses these pages.
    unsafe {
        let (directory, tables) =
            (&mut *(&raw mut DIRECTORY).cast::<PageTable>(), &raw const SMALL_PAGES);
        directory[0].set_unused();
        directory[STACK.start / LARGE_PAGE - 1].set_unused();
        for (table, address) in (*tables).iter().zip(RESERVATION.step_by(LARGE_PAGE)) {
            let table = PhysAddr::new(core::ptr::from_ref(table).expose_provenance() as u64);
            directory[address / LARGE_PAGE].set_addr(table, Flags::PRESENT | Flags::WRITABLE);
        }
        tlb::flush_all();
        ALLOCATOR.lock().init(core::ptr::with_exposed_provenance_mut(HEAP.start), HEAP.len());
    }
}

/// Gives the pages that these addresses of the reservation touch their permissions, or with none unmaps them.
///
/// # Safety
///
/// Nothing may need a permission that they lose.
pub(crate) unsafe fn protect(addresses: Range<usize>, flags: Flags) {
    for page in addresses.start / PAGE..addresses.end.div_ceil(PAGE) {
        let number = page - RESERVATION.start / PAGE;
        // SAFETY: there is one processor, and no other reference to the tables.
        unsafe {
            SMALL_PAGES[number / ENTRIES][number % ENTRIES]
                .set_addr(PhysAddr::new((page * PAGE) as u64), flags)
        };
        tlb::flush(VirtAddr::new((page * PAGE) as u64));
    }
}

/// The permissions of every page that is mapped.
pub(crate) fn mappings() -> impl Iterator<Item = Flags> {
    let (directory, tables) = (&raw const DIRECTORY, &raw const SMALL_PAGES);
    // SAFETY: nothing changes the tables while they are read.
    let (directory, tables) = unsafe { (&*directory, &*tables) };
    let large = directory.iter().filter(|entry| entry.flags().contains(Flags::HUGE_PAGE));
    large
        .chain(tables.iter().flat_map(PageTable::iter))
        .map(|entry| entry.flags())
        .filter(|flags| flags.contains(Flags::PRESENT))
}
