//! A freestanding x86-64 kernel that runs a Lox program with the JIT, and a compiled filter in its timer
//! interrupt. `host` is all that Ripcord asks of it.

#![no_std]
#![no_main]

extern crate alloc;

/// Writes a line to the serial port.
macro_rules! say {
    ($($argument:tt)*) => {
        _ = core::fmt::Write::write_fmt(&mut crate::devices::Serial, format_args!("{}\n", format_args!($($argument)*)))
    };
}

mod boot;
mod checks;
mod devices;
mod faults;
mod filter;
mod host;
#[cfg(target_os = "linux")]
mod intrinsics;
mod memory;
mod timer;

use alloc::string::ToString;

use ripcord_lox::Options;

use crate::boot::StartInfo;
use crate::devices::{Console, Verdict, switch_off};
use crate::host::KernelHost;

/// It leaves some of the stack for the kernel's own frames.
fn lox_options() -> Options {
    Options { native_stack_bytes: memory::STACK.len() - memory::LARGE_PAGE, ..Options::default() }
}

extern "sysv64" fn main(start: *const StartInfo) -> ! {
    // SAFETY: the loader's tables are in the first page, which is mapped until they have been read.
    let (file, [is_test, is_demo]) =
        unsafe { ((*start).file(), [c"test", c"demo"].map(|word| (*start).asks_for(word))) };
    // SAFETY: this runs once.
    unsafe { memory::initialize(file) };
    faults::install_handlers();
    if is_test {
        checks::run_all();
        switch_off(Verdict::Success);
    }
    let source = str::from_utf8(file).unwrap_or_else(|error| {
        say!("the program is not text: {error}");
        switch_off(Verdict::Failure)
    });
    let report = ripcord_lox::run(source, &lox_options(), &mut Console::new(), KernelHost::new());
    let failure = report.result.err().filter(|error| error.exit_status() != 0);
    failure.iter().for_each(|error| say!("{error}"));
    say!("{}", report.stats.to_string().trim_end());
    if is_demo {
        say!("{}", filter::run());
    }
    switch_off(if failure.is_some() { Verdict::Failure } else { Verdict::Success })
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    say!("{info}");
    switch_off(Verdict::Failure)
}
