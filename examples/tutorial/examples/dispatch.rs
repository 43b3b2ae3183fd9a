//! Calls a method directly for each class that a call has seen, and deoptimizes for any other.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const DOG: i64 = 1;
const BIRD: i64 = 2;
const FISH: i64 = 3;

extern "C" fn legs_of_dog() -> i64 {
    4
}

extern "C" fn legs_of_bird() -> i64 {
    2
}

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::value(0) // stands in for the interpreter
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();
    let methods =
        [schema.declare(helper!(legs_of_dog()))?, schema.declare(helper!(legs_of_bird()))?];

    let mut b = function.build(&schema, "legs", &Signature::new(&[Type::I64], &[Type::I64]));
    let class = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(0, 0), &[class.into()]);

    let (seen, done) = ([b.i64(DOG), b.i64(BIRD)], b.block_with(&[Type::I64]));
    for (case, method) in methods.into_iter().enumerate() {
        let next = b.dispatch(class, &seen[case..], Otherwise::Exit(Site::at(state)));
        let result = b.call_at(method, &[], state);
        b.jump(done, &[result]);
        b.switch_to(next.unwrap_or(done));
    }
    let result = b.parameters(done)[0];
    b.ret(&[result]);

    let legs = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    for (class, expected) in [(DOG, 4), (BIRD, 2), (FISH, 0)] {
        // SAFETY: the code touches no memory, and its helpers are as declared.
        assert_eq!(unsafe { enter(&mut vm, legs, &[class as u64]) }?[0], expected);
    }
    Ok(())
}
