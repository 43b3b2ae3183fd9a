//! Compiles an endless loop on one thread, runs it on another, and interrupts it from a third.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        assert_eq!(exit.reason, Reason::Interrupted);
        Outcome::Abandon
    }
}

fn build_endless_loop(schema: &Schema) -> Function {
    let mut function = Function::new();
    let mut b = function.build(schema, "spin", &Signature::new(&[], &[]));
    let header = b.block();
    b.continue_in(header);
    let state = b.state(Point::new(0, 0), &[]);
    b.poll(state);
    b.jump(header, &[]);
    function
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let schema = Schema::new();

    let (ticket, options) = (runtime.ticket(), runtime.options());
    let compile =
        || Compiler::new(options).compile(&mut build_endless_loop(&schema), &schema, &mut ());
    let code = std::thread::scope(|scope| scope.spawn(compile).join().unwrap())?;
    let spin = runtime.install(code, ticket)?;

    let interrupter = vm.thread.interrupter();
    std::thread::spawn(move || interrupter.interrupt());
    // SAFETY: the code touches no memory and calls nothing.
    assert_eq!(unsafe { enter(&mut vm, spin, &[]) }, Err(EnterError::Abandoned));
    Ok(())
}
