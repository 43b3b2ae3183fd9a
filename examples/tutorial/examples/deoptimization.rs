//! Fails a guard, resumes from its frame state, counts the exits and forces some by stress.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let frame = exit.frames().next().unwrap();
        assert_eq!((frame.function, frame.position), (7, 12));
        let x = frame.locals[0].bits().unwrap() as i64;
        Outcome::value((x / 2) as u64) // stands in for the interpreter
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let mut b = function.build(&schema, "half", &Signature::new(&[Type::I64], &[Type::I64]));
    let x = b.parameters(Block::ENTRY)[0];
    let point = Point { locals: 2, ..Point::new(7, 12) }; // function 7, bytecode position 12
    let state = b.state(point, &[x.into(), Slot::Dead]);
    b.guard_not_negative(x, Site::at(state));
    let half = b.binary_immediate(Opcode::Shr, x, 1); // right only if x is not negative
    b.ret(&[half]);

    compiler.options.stress = true;
    let half = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    for period in 0..4 {
        vm.thread.set_stress_period(period);
        for x in [8, 9, 10, -9] {
            // SAFETY: the code touches no memory and calls nothing.
            let [result, _] = unsafe { enter(&mut vm, half, &[x as u64]) }?;
            assert_eq!(result as i64, x / 2);
        }
    }

    for site in runtime.exit_report() {
        println!("{site}");
    }
    let line = "code0 site0 guard in function 7 at 12: 2 taken, 7 forced, guilty i64";
    assert_eq!(runtime.exit_report()[0].to_string(), line);
    Ok(())
}
