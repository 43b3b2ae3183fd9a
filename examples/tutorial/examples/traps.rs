//! Leaves a null check to the processor, and stops an endless recursion with a stack check.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        if exit.faulted { Outcome::value(0) } else { Outcome::Abandon }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let signature = Signature::new(&[Type::I64], &[Type::I64]);
    let mut b = function.build(&schema, "length", &signature);
    let object = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(0, 0), &[object.into()]);
    let site = Site::at(state).checked(Check::Implicit);
    let length = b.load_unless_null(Type::I64, AliasClass::ANY, object, 8, site);
    b.ret(&[length]);
    let length = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    let list = [0u64, 3];
    for (object, expected) in [(list.as_ptr() as u64, 3), (0, 0)] {
        // SAFETY: the code reads the second word of its argument, unless that is null.
        assert_eq!(unsafe { enter(&mut vm, length, &[object]) }?[0], expected);
    }

    let entry = runtime.create_entry(None)?;
    let itself =
        schema.declare(Declaration::new("dive", signature.clone(), Target::Entry(entry)))?;
    let mut b = function.build(&schema, "dive", &signature);
    b.check_stack(Site::stateless(Reason::Raise));
    let depth = b.binary_immediate(Opcode::Add, b.parameters(Block::ENTRY)[0], 1);
    let result = b.call(itself, &[depth]);
    b.ret(&[result]);
    let dive = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    runtime.set_entry(entry, dive)?;
    // SAFETY: the code touches no memory, and checks the stack.
    assert_eq!(unsafe { enter(&mut vm, dive, &[0]) }, Err(EnterError::Abandoned));
    Ok(())
}
