//! Uses all that an embedding does, on input that the optimizer cannot see. It is linked and measured, never run.

#![no_std]
#![no_main]

extern crate alloc;

use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;

/// A value that comes from elsewhere.
fn unknown<T>() -> T {
    // SAFETY: the program never runs.
    unsafe { black_box(core::ptr::dangling::<T>()).read() }
}

struct Elsewhere;

// SAFETY: as above.
unsafe impl GlobalAlloc for Elsewhere {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unknown::<fn(Layout) -> *mut u8>()(layout)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        black_box(pointer);
    }
}

#[global_allocator]
static ALLOCATOR: Elsewhere = Elsewhere;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    unknown::<fn(alloc::string::String) -> !>()(alloc::format!("{info}"))
}

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    #[cfg(feature = "core")]
    black_box(compile().map_err(|error| alloc::format!("{error}")).ok());
    #[cfg(all(feature = "core", target_arch = "x86_64"))]
    black_box(running::run().map_err(|error| alloc::format!("{error}")).ok());
    panic!("it ran");
}

#[cfg(feature = "core")]
fn compile() -> Result<ripcord_core::Code, ripcord_core::ir::Error> {
    let (mut schema, mut function) =
        (ripcord_core::ir::Schema::new(), ripcord_core::ir::Function::new());
    schema.declare(unknown())?;
    let mut b = function.build(&schema, unknown(), unknown());
    let state = b.snapshot(unknown(), unknown(), unknown());
    b.call_at(unknown(), unknown(), state);
    b.guard_type(unknown(), unknown(), unknown());
    let code = ripcord_core::Compiler::new(unknown()).compile(
        black_box(&mut function),
        black_box(&schema),
        unknown(),
    )?;
    #[cfg(feature = "disassembler")]
    black_box(alloc::format!(
        "{}",
        code.disassemble(&ripcord_core::ir::text::Printer::new(&function, &schema))
    ));
    Ok(code)
}

#[cfg(all(feature = "core", target_arch = "x86_64"))]
mod running {
    use core::hint::black_box;
    use core::ops::Range;
    use core::ptr::NonNull;

    use ripcord_core::runtime::{
        self, Access, Embedder, Exit, Host, Outcome, Refusal, Runtime, RuntimeError, Thread, Trap,
    };

    use crate::unknown;

    #[repr(C)]
    struct Machine(Thread);

    // SAFETY: the thread is the first field of a `repr(C)` type.
    unsafe impl Embedder for Machine {
        fn exit(&mut self, exit: &Exit) -> Outcome {
            black_box(exit);
            unknown()
        }

        fn box_value(&mut self, _: ripcord_core::ir::BoxRule, _: runtime::Datum) -> Option<u64> {
            unknown()
        }
    }

    // SAFETY: the program never runs.
    unsafe impl Host for crate::Elsewhere {
        fn reservation(&self) -> NonNull<[u8]> {
            unknown()
        }

        fn page_bytes(&self) -> usize {
            unknown()
        }

        unsafe fn commit(&self, _: Range<usize>, _: Access) -> Result<(), Refusal> {
            unknown()
        }

        unsafe fn write_code(&self, _: &[(usize, &[u8])]) -> Result<(), Refusal> {
            unknown()
        }
    }

    pub(crate) fn run() -> Result<(), RuntimeError> {
        let mut runtime = black_box(Runtime::new(crate::Elsewhere)?);
        // SAFETY: as above.
        unsafe {
            let mut machine = Machine(Thread::new(&mut runtime));
            let (code, entry) =
                (runtime.install(unknown(), runtime.ticket())?, runtime.create_entry(unknown())?);
            runtime.set_entry(entry, code)?;
            black_box((
                runtime::enter(&mut machine, code, unknown()).ok(),
                runtime::resume(&mut machine, unknown(), unknown()).ok(),
            ));
            black_box((
                unknown::<Trap>().recover(unknown()),
                runtime.invalidate(unknown())?,
                runtime.exit_report(),
            ));
            machine.0.compiled_frames().for_each(|frame| _ = black_box(frame.source_frames()));
            runtime.visit_roots([&mut machine.0], |root| *root = unknown());
            runtime.reclaim([&machine.0]);
            runtime.free(code)
        }
    }
}
