//! Calls one compiled function from another and from Rust, then replaces and frees it.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let signature = Signature::new(&[], &[Type::I64]);
    let mut constant = |number| {
        let mut b = function.build(&schema, "answer", &signature);
        let number = b.i64(number);
        b.ret(&[number]);
        compiler.compile(&mut function, &schema, &mut ())
    };
    let [fallback, version_1] = runtime.install_all([constant(0)?, constant(1)?], ticket)?[..]
    else {
        unreachable!("two were installed")
    };

    let entry = runtime.create_entry(Some(fallback))?;
    let answer = Declaration::new("answer", signature.clone(), Target::Entry(entry));
    let answer = schema.declare(answer)?;

    let mut b = function.build(&schema, "caller", &signature);
    let result = b.call(answer, &[]);
    b.ret(&[result]);
    let caller = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;

    // SAFETY: the code touches no memory, and calls only itself.
    let mut run = || unsafe { enter(&mut vm, caller, &[]) }.unwrap()[0];
    assert_eq!(run(), 0); // the fallback
    runtime.set_entry(entry, version_1)?;
    assert_eq!(run(), 1);
    runtime.free(version_1)?;
    assert_eq!(run(), 0); // the fallback again

    let on_failure = |_: &mut Vm, _: EnterError| [u64::MAX, 0];
    let source = ContextSource::FirstArgument;
    let pointer = runtime.create_entry_pointer(entry, &signature, source, on_failure)?;
    // SAFETY: the type is the context and then the entry's signature.
    let answer: extern "C" fn(&mut Vm) -> i64 = unsafe { pointer.cast() };
    assert_eq!(answer(&mut vm), 0);
    Ok(())
}
