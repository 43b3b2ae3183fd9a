//! Compiles an addition that guesses it will not overflow, and runs it with a right and a wrong guess.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

/// The context: the state of your runtime, which compiled code can reach.
#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    /// Finishes a call whose guess was wrong. A real runtime resumes its interpreter here.
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let frame = exit.frames().next().unwrap();
        let [x, y] = [0, 1].map(|slot| frame.slots[slot].bits().unwrap() as i64);
        Outcome::value(x.saturating_add(y) as u64)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Set up, once.
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let schema = Schema::new();

    // Build the IR.
    let ticket = runtime.ticket();
    let mut function = Function::new();
    let signature = Signature::new(&[Type::I64, Type::I64], &[Type::I64]);
    let mut b = function.build(&schema, "add", &signature);
    let [x, y] = b.parameters(Block::ENTRY).try_into()?;
    let state = b.state(Point::new(0, 0), &[x.into(), y.into()]);
    let sum = b.checked(Arithmetic::SignedAdd, x, y, state);
    b.ret(&[sum]);

    // Compile it, and put it in executable memory.
    let code = compiler.compile(&mut function, &schema, &mut ())?;
    let add = runtime.install(code, ticket)?;

    // Run it. The second call overflows, and goes through `exit`.
    for (x, y) in [(2, 3), (i64::MAX, 1)] {
        // SAFETY: the code touches no memory and calls nothing.
        let [sum, _] = unsafe { enter(&mut vm, add, &[x as u64, y as u64]) }?;
        assert_eq!(sum as i64, x.saturating_add(y));
        println!("{x} + {y} = {sum}");
    }
    Ok(())
}
