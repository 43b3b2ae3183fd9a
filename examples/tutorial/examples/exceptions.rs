//! Calls a helper that can fail: without a handler, with an interpreted one, and with a compiled one.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const FAILED: i64 = -1;

extern "C" fn root(vm: &mut Vm, number: i64) -> i64 {
    number.checked_isqrt().unwrap_or_else(|| {
        vm.exception = Some("negative number");
        FAILED
    })
}

#[repr(C)]
struct Vm {
    thread: Thread,
    exception: Option<&'static str>,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        match exit.action {
            Action::Unwind => Outcome::value(FAILED as u64), // pass the failure to the caller
            Action::Resume => {
                let frame = exit.frames().next().unwrap();
                let handler = frame.handlers.last().unwrap();
                Outcome::value(handler.position.into()) // stands in for interpreting from there
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Catch {
    Nowhere,
    Interpreted,
    Compiled,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime), exception: None };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let root = helper!(root(_, _)).with_failure(Failure::Sentinel(FAILED as u64));
    let root = schema.declare(root)?;

    for (catch, expected) in
        [(Catch::Nowhere, FAILED), (Catch::Interpreted, 30), (Catch::Compiled, 0)]
    {
        let mut b = function.build(&schema, "f", &Signature::new(&[Type::I64], &[Type::I64]));
        let (context, x) = (b.context(), b.parameters(Block::ENTRY)[0]);
        match catch {
            Catch::Nowhere => {
                let state = b.state(Point::new(0, 4), &[]);
                let result = b.call_at(root, &[context, x], state);
                b.ret(&[result]);
            }
            Catch::Interpreted => {
                let handlers = &[Handler { position: 30, stack_height: 0 }];
                let state = b.state(Point { handlers, ..Point::new(0, 4) }, &[]);
                let result = b.call_at(root, &[context, x], state);
                b.ret(&[result]);
            }
            Catch::Compiled => {
                let (state, handler) = (b.state(Point::new(0, 4), &[]), b.block());
                let result = b.call_catching(root, &[context, x], state, handler);
                b.ret(&[result]);
                b.switch_to(handler);
                let zero = b.i64(0);
                b.ret(&[zero]);
            }
        }
        let code = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
        for (x, expected) in [(49, 7), (-49i64, expected)] {
            // SAFETY: the code touches no memory, and its helper is as declared.
            assert_eq!(unsafe { enter(&mut vm, code, &[x as u64]) }?[0] as i64, expected);
            assert_eq!(vm.exception.take().is_some(), x < 0);
        }
    }
    Ok(())
}
