//! Compiles a global as a constant, and invalidates that code while it is running.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
    runtime: Runtime,
    rate: i64,
    rate_has_changed: bool,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        assert_eq!(exit.reason, Reason::Invalidated);
        Outcome::value(self.rate as u64) // stands in for the interpreter
    }
}

const RATE_IS_CONSTANT: Assumption = Assumption(0);

extern "C" fn set_rate(vm: &mut Vm, rate: i64) {
    if rate != vm.rate {
        for code in vm.runtime.invalidate(RATE_IS_CONSTANT).unwrap() {
            vm.runtime.free(code).unwrap();
        }
        vm.rate_has_changed = true;
        vm.rate = rate;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut compiler = Compiler::new(runtime.options());
    let mut vm =
        Vm { thread: Thread::new(&mut runtime), runtime, rate: 3, rate_has_changed: false };
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let set_rate = schema.declare(helper!(set_rate(_, _)))?;

    let ticket = vm.runtime.ticket(); // before reading `rate`
    let mut b = function.build(&schema, "update", &Signature::new(&[Type::I64], &[Type::I64]));
    let (context, new_rate) = (b.context(), b.parameters(Block::ENTRY)[0]);
    b.call(set_rate, &[context, new_rate]);
    let rate = if vm.rate_has_changed {
        b.load(Type::I64, AliasClass::ANY, context, std::mem::offset_of!(Vm, rate) as i32)
    } else {
        let state = b.state(Point::new(0, 1), &[]);
        b.assume(RATE_IS_CONSTANT, state);
        b.i64(vm.rate)
    };
    b.ret(&[rate]);

    let update = vm.runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    for (rate, stays_valid) in [(3, true), (5, false)] {
        // SAFETY: the code reads only the context, and its helper is as declared.
        assert_eq!(unsafe { enter(&mut vm, update, &[rate]) }?[0], rate);
        assert_eq!(vm.runtime.is_valid(update), stays_valid);
    }
    Ok(())
}
