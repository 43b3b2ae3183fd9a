//! The processor's exceptions and interrupts. An exception in compiled code becomes an exit, and any other stops the kernel.
//!
//! They are handled on a stack of their own, since the fault may be that the stack has run out.

use alloc::boxed::Box;
use alloc::vec;
use core::arch::naked_asm;
use core::ptr;

use ripcord_core::runtime::{Thread, Trap, TrapKind};
use x86_64::VirtAddr;
use x86_64::instructions::tables::load_tss;
use x86_64::registers::control::Cr2;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable};
use x86_64::structures::idt::InterruptDescriptorTable;
use x86_64::structures::tss::TaskStateSegment;

use crate::memory::RESERVATION;
use crate::timer;

const HANDLER_STACK_BYTES: usize = 64 << 10;
const DIVISION: u64 = 0;
const INVALID_OPCODE: u64 = 6;
const NO_FPU: u64 = 7;
const STACK_SEGMENT: u64 = 12;
const PROTECTION: u64 = 13;
const PAGE: u64 = 14;
const TICK: u64 = timer::VECTOR as u64;

/// The top of the handler's stack.
#[repr(C)]
struct Fault {
    vector: u64,
    error_code: u64,
    program_counter: usize,
    _code_segment_and_flags: [u64; 2],
    stack_pointer: usize,
}

pub(crate) fn install_handlers() {
    let (stack, mut task) = (vec![0u8; HANDLER_STACK_BYTES].leak(), TaskStateSegment::new());
    task.interrupt_stack_table[0] = VirtAddr::from_ptr(stack.as_mut_ptr_range().end);
    task.interrupt_stack_table[1] = VirtAddr::new(timer::stack().end as u64);
    // The code segment keeps the place that it has had since booting.
    let segments = Box::leak(Box::new(GlobalDescriptorTable::new()));
    segments.append(Descriptor::kernel_code_segment());
    let task = segments.append(Descriptor::tss_segment(Box::leak(Box::new(task))));
    segments.load();

    let table = Box::leak(Box::new(InterruptDescriptorTable::new()));
    macro_rules! handle {
        ($($entry:ident $vector:ident $has_error_code:literal,)*) => {$(
            let address = VirtAddr::from_ptr(stub::<$vector, $has_error_code> as *const ());
            // SAFETY: the stub fits the vector, and the task has that stack.
            unsafe { table.$entry.set_handler_addr(address).set_stack_index(0) };
        )*};
    }
    handle! {
        divide_error DIVISION 0,
        invalid_opcode INVALID_OPCODE 0,
        device_not_available NO_FPU 0,
        stack_segment_fault STACK_SEGMENT 1,
        general_protection_fault PROTECTION 1,
        page_fault PAGE 1,
    }
    let tick = VirtAddr::from_ptr(stub::<TICK, 0> as *const ());
    // SAFETY: as for the exceptions. The stack is another, since the timer's handler may fault.
    unsafe { table[timer::VECTOR].set_handler_addr(tick).set_stack_index(1) };
    // SAFETY: the selector is of the table that has just been loaded.
    unsafe { load_tss(task) };
    table.load();
}

/// Saves what Rust may change, calls `handle`, and goes on where that says.
#[unsafe(naked)]
unsafe extern "sysv64" fn stub<const VECTOR: u64, const HAS_ERROR_CODE: u8>() {
    naked_asm!(
        ".if {has_error_code} == 0",
        "push 0",
        ".endif",
        "push {vector}",
        ".irp saved, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\saved",
        ".endr",
        "lea rdi, [rsp + 9 * 8]",
        "mov rsi, r15",
        "sub rsp, 512",
        ".if {uses_vectors}",
        "fxsave [rsp]",
        ".endif",
        "call {handle}",
        ".if {uses_vectors}",
        "fxrstor [rsp]",
        ".endif",
        "add rsp, 512",
        ".irp saved, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\saved",
        ".endr",
        "add rsp, 16",
        "iretq",
        has_error_code = const HAS_ERROR_CODE,
        vector = const VECTOR,
        uses_vectors = const cfg!(target_feature = "sse") as u8,
        handle = sym handle,
    )
}

extern "sysv64" fn handle(fault: &mut Fault, context: usize) {
    let &mut Fault { vector, error_code, program_counter, stack_pointer, .. } = fault;
    if vector == TICK {
        return timer::tick();
    }
    let address = Cr2::read_raw() as usize;
    let kind = match vector {
        DIVISION => Some(TrapKind::Division),
        PAGE if address != program_counter => Some(TrapKind::Page(address)),
        STACK_SEGMENT | PROTECTION => Some(TrapKind::Protection),
        _ => None,
    };
    let trap = kind.filter(|_| RESERVATION.contains(&program_counter)).map(|kind| Trap {
        program_counter,
        stack_pointer,
        kind,
    });
    // SAFETY: an instruction in the reservation has faulted, and the stub resumes as told.
    let resumption = trap.and_then(|trap| unsafe {
        trap.recover(ptr::with_exposed_provenance_mut::<Thread>(context))
    });
    fault.program_counter = resumption.unwrap_or_else(|| {
        panic!("exception {vector} at {program_counter:#x}, with error code {error_code:#x} and address {address:#x}")
    });
}
