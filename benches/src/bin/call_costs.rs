//! Prints the time to call a function that adds one: as plain Rust through a pointer, and as compiled code through an entry
//! pointer and through `enter`.
//!
//! Each time is the thread's processor time for the fastest of many short batches, taken in turns.

#![allow(unsafe_code, reason = "running compiled code is a promise")]

use std::hint::black_box;

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use ripcord_core::Compiler;
use ripcord_core::ir::{Block, Function, Opcode, Schema, Signature, Type};
use ripcord_core::runtime::{ContextSource, Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_host_linux::LinuxHost;

const BATCHES: usize = 500;
const BATCH_CALLS: u64 = 100_000;

#[repr(C)]
struct Context(Thread);

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Context {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

type Increment = extern "C" fn(&mut Context, u64) -> u64;

extern "C" fn increment(_: &mut Context, number: u64) -> u64 {
    number + 1
}

/// Nanoseconds for each call of a batch.
#[inline(never)]
fn time(mut call: impl FnMut(u64) -> u64) -> Result<f64> {
    let start = ThreadTime::now();
    let sum: u64 = (0..BATCH_CALLS).map(&mut call).sum();
    let elapsed = start.elapsed();
    ensure!(sum == (1..=BATCH_CALLS).sum::<u64>(), "a call gave a wrong result");
    Ok(elapsed.as_nanos() as f64 / BATCH_CALLS as f64)
}

/// Both kinds of pointer are called by the very same loop.
fn time_pointer(context: &mut Context, function: Increment) -> Result<f64> {
    let function = black_box(function);
    time(|number| function(context, number))
}

fn main() -> Result<()> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut context = Context(Thread::new(&mut runtime));
    let (schema, mut function) = (Schema::new(), Function::new());
    let signature = Signature::new(&[Type::I64], &[Type::I64]);
    let mut b = function.build(&schema, "increment", &signature);
    let next = b.binary_immediate(Opcode::Add, b.parameters(Block::ENTRY)[0], 1);
    b.ret(&[next]);
    let code = Compiler::new(runtime.options()).compile(&mut function, &schema, &mut ())?;
    let code = runtime.install(code, runtime.ticket())?;
    let (entry, source) =
        (runtime.create_entry(Some(code))?, ContextSource::<Context>::FirstArgument);
    let pointer = runtime.create_entry_pointer(entry, &signature, source, |_, _| [0; 2])?;

    let mut best = [f64::MAX; 3];
    for _ in 0..BATCHES {
        let times = [
            time_pointer(&mut context, increment)?,
            // SAFETY: that is the pointer's type, and the code touches no memory and calls nothing.
            time_pointer(&mut context, unsafe { pointer.cast() })?,
            time(|number| {
                // SAFETY: the code touches no memory and calls nothing.
                unsafe { enter(&mut context, code, &[number]) }.map_or(0, |results| results[0])
            })?,
        ];
        best = std::array::from_fn(|way| best[way].min(times[way]));
    }
    for (name, nanoseconds) in ["plain_call", "entry_pointer", "enter"].iter().zip(best) {
        println!("{name}_ns: {nanoseconds:.2}");
    }
    Ok(())
}
