//! The timer interrupt, from the interval timer through the legacy interrupt controller.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use x86_64::instructions::interrupts;

use crate::devices::{TIMER_HERTZ, TIMER_MODE, write};

/// The first after the processor's exceptions.
pub(crate) const VECTOR: u8 = 32;
const TICKS_A_SECOND: u64 = 2000;
const CONTROLLER_COMMAND: u16 = 0x20;
const CONTROLLER_DATA: u16 = 0x21;
const TIMER_CHANNEL: u16 = 0x40;

static mut STACK: [u8; 256 << 10] = [0; _];
static HANDLER: AtomicPtr<&mut dyn FnMut()> = AtomicPtr::new(ptr::null_mut());

/// The stack that the handler runs on.
pub(crate) fn stack() -> Range<usize> {
    let stack = &raw const STACK;
    stack.expose_provenance()..stack.wrapping_add(1).addr()
}

/// Runs `work`, and interrupts it with `handler` at each tick. Interrupts are off at all other times.
pub(crate) fn while_ticking(mut handler: &mut dyn FnMut(), work: impl FnOnce()) {
    const INITIALIZE: u8 = 0x11;
    const SECOND_CONTROLLER_ON_LINE_2: u8 = 4;
    const X86_MODE: u8 = 1;
    const ONLY_THE_TIMER: u8 = !1;
    const PERIODIC: u8 = 0x34;
    write(CONTROLLER_COMMAND, INITIALIZE);
    for byte in [VECTOR, SECOND_CONTROLLER_ON_LINE_2, X86_MODE, ONLY_THE_TIMER] {
        write(CONTROLLER_DATA, byte);
    }
    write(TIMER_MODE, PERIODIC);
    let period = (TIMER_HERTZ / TICKS_A_SECOND) as u16;
    period.to_le_bytes().into_iter().for_each(|byte| write(TIMER_CHANNEL, byte));

    HANDLER.store((&raw mut handler).cast(), Ordering::SeqCst);
    interrupts::enable();
    work();
    interrupts::disable();
    HANDLER.store(ptr::null_mut(), Ordering::SeqCst);
}

pub(crate) fn tick() {
    const END_OF_INTERRUPT: u8 = 0x20;
    // SAFETY: interrupts are on only while `while_ticking` lends its handler, and are off during this one.
    unsafe { (*HANDLER.load(Ordering::SeqCst))() };
    write(CONTROLLER_COMMAND, END_OF_INTERRUPT);
}
