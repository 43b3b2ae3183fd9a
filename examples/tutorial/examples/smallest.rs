//! The smallest embedding with a guard.

use ripcord_core::{Compiler, ir::*, runtime::*};

#[repr(C)]
struct Vm(Thread);

// SAFETY: the context starts with its thread.
unsafe impl Embedder for Vm {
    /// A guess was wrong. A real runtime resumes its interpreter with these frames.
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let frame = exit.frames().next().unwrap();
        Outcome::value(frame.slots[0].bits().unwrap().wrapping_neg())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(ripcord_host_linux::LinuxHost::new()?)?;
    let ticket = runtime.ticket(); // before reading any fact that the code will assume
    let (schema, mut function) = (Schema::new(), Function::new());
    let mut b = function.build(&schema, "abs", &Signature::new(&[Type::I64], &[Type::I64]));
    let x = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(0, 0), &[x.into()]); // function 0, position 0, one slot
    b.guard_not_negative(x, Site::at(state)); // the guess
    b.ret(&[x]);
    let code = Compiler::new(runtime.options()).compile(&mut function, &schema, &mut ())?;
    let (abs, mut vm) = (runtime.install(code, ticket)?, Vm(Thread::new(&mut runtime)));
    // SAFETY: the code touches no memory and calls nothing.
    assert_eq!(unsafe { enter(&mut vm, abs, &[-5i64 as u64]) }?[0], 5);
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
