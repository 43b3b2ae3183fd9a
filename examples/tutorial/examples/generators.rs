//! Compiles a generator that yields the running total of what it is sent.

use std::ptr::NonNull;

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

    // It yields one `i64`, and is sent one.
    let yield_ = schema.declare(Declaration::suspension("yield", &[Type::I64], &[Type::I64]))?;

    let mut b = function.build(&schema, "totals", &Signature::new(&[Type::I64], &[Type::I64]));
    let buffer = b.parameters(Block::ENTRY)[0];
    let (header, zero) = (b.block_with(&[Type::I64]), b.i64(0));
    b.jump(header, &[zero]);
    b.switch_to(header);
    let total = b.parameters(header)[0];
    let sent = b.call(yield_, &[buffer, total]);
    let larger = b.add(total, sent);
    b.jump(header, &[larger]);
    let totals = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;

    let mut words = vec![0u64; runtime.code(totals)?.buffer_bytes().div_ceil(8)];
    let buffer = NonNull::from(&mut words[..]).cast::<u64>();
    // SAFETY: the buffer is large enough, and only this generator uses it.
    unsafe {
        assert_eq!(enter(&mut vm, totals, &[buffer.as_ptr() as u64])?[0], 0);
        assert_eq!(resume(&mut vm, buffer, &[5])?[0], 5);
        assert_eq!(resume(&mut vm, buffer, &[7])?[0], 12);
    }

    // SAFETY: the generator is suspended in this buffer, and its code is never freed.
    let sleeper = unsafe { vm.thread.sleeper(buffer) }.expect("it is suspended");
    assert_eq!(sleeper.code(), totals);
    Ok(())
}
