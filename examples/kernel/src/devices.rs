//! The serial port, the clock, and QEMU's way to switch off.

use core::arch::x86_64::_rdtsc;
use core::fmt;
use core::time::Duration;

use ripcord_lox::{Stream, System, WriteFailed};
use x86_64::instructions::port::Port;

const SERIAL_DATA: u16 = 0x3f8;
const SERIAL_STATUS: u16 = SERIAL_DATA + 5;
const READY_TO_SEND: u8 = 0x20;
const TIMER_CHANNEL: u16 = 0x42;
pub(crate) const TIMER_MODE: u16 = 0x43;
const TIMER_GATE: u16 = 0x61;
pub(crate) const TIMER_HERTZ: u64 = 1_193_182;
const EXIT: u16 = 0xf4;

fn read(port: u16) -> u8 {
    // SAFETY: none of this file's ports touches memory.
    unsafe { Port::new(port).read() }
}

pub(crate) fn write(port: u16, byte: u8) {
    // SAFETY: as above.
    unsafe { Port::new(port).write(byte) }
}

pub(crate) struct Serial;

impl Serial {
    fn send(bytes: &[u8]) {
        for &byte in bytes {
            while read(SERIAL_STATUS) & READY_TO_SEND == 0 {}
            write(SERIAL_DATA, byte);
        }
    }
}

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        Self::send(text.as_bytes());
        Ok(())
    }
}

/// QEMU exits with twice this, plus one. Zero would look like a triple fault.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Success = 0x10,
    Failure = 0x11,
}

pub(crate) fn switch_off(verdict: Verdict) -> ! {
    write(EXIT, verdict as u8);
    loop {
        x86_64::instructions::hlt();
    }
}

fn cycles() -> u64 {
    // SAFETY: the kernel may read the counter.
    unsafe { _rdtsc() }
}

/// Lox's world: both streams go to the serial port, and there is no input.
pub(crate) struct Console {
    start: u64,
    cycles_a_second: u64,
}

impl Console {
    /// Counts the cycles in one run of the interval timer.
    pub(crate) fn new() -> Self {
        const TICKS: u16 = 0x4000;
        const COUNT_DOWN_ONCE: u8 = 0xb0;
        const HAS_RUN_OUT: u8 = 0x20;
        write(TIMER_GATE, 1);
        write(TIMER_MODE, COUNT_DOWN_ONCE);
        TICKS.to_le_bytes().into_iter().for_each(|byte| write(TIMER_CHANNEL, byte));
        let start = cycles();
        while read(TIMER_GATE) & HAS_RUN_OUT == 0 {}
        Self { start, cycles_a_second: (cycles() - start) * TIMER_HERTZ / u64::from(TICKS) }
    }
}

impl System for Console {
    fn write(&mut self, _: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
        Serial::send(bytes);
        Ok(())
    }

    fn read_byte(&mut self) -> Option<u8> {
        None
    }

    fn clock(&self) -> Duration {
        Duration::from_nanos_u128(
            u128::from(cycles() - self.start) * 1_000_000_000 / u128::from(self.cycles_a_second),
        )
    }
}
