//! Runs the manual's samples that are part of no example.

use std::error::Error;

use ripcord_core::ir::text::Printer;
use ripcord_core::ir::*;
use ripcord_core::runtime::*;
use ripcord_core::{Compiler, helper};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Context {
    thread: Thread,
}

// SAFETY: it starts with its thread.
unsafe impl Embedder for Context {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        Outcome::Return([exit.faulted.into(), (exit.reason == Reason::Interrupted).into()])
    }
}

#[test]
fn the_samples_run() -> Result<(), Box<dyn Error>> {
    let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let (mut context, mut language) = (Context { thread: Thread::new(&mut runtime) }, ());
    let (mut compiler, mut function) = (Compiler::new(runtime.options()), Function::new());
    let signature = Signature::new(&[Type::I64, Type::F64], &[Type::I64; 2]);
    let fields = schema.alias_class("fields", Memory::Heap)?;

    let ticket = runtime.ticket(); // before reading the facts that the function will assume
    let mut b = function.build(&schema, "length", &signature);
    let (object, state, forever) =
        (b.parameters(Block::ENTRY)[0], b.state(Point::new(0, 0), &[]), b.block());
    let site = Site::at(state).checked(Check::Implicit);
    let length = b.load_unless_null(Type::I64, fields, object, 8, site);
    b.continue_in(forever);
    let state = b.state(Point::new(0, 1), &[length.into()]);
    b.poll(state);
    b.jump(forever, &[]);

    compiler.options.origins = true;
    let code = compiler.compile(&mut function, &schema, &mut language)?;
    let id = runtime.install(code, ticket)?;

    let printer = Printer::new(&function, &schema);
    println!(
        "{}{printer}{}",
        compiler.log().display(&schema),
        runtime.code(id)?.disassemble(&printer)
    );

    let (integer, float) = (0, 1.5f64);
    // SAFETY: the code reads no memory but through its first argument, unless that is null.
    let [first, second] = unsafe { enter(&mut context, id, &[integer, float.to_bits()]) }?;
    assert_eq!([first, second], [1, 0]);

    let interrupter = context.thread.interrupter();
    std::thread::spawn(move || interrupter.interrupt());
    // SAFETY: as above.
    assert_eq!(unsafe { enter(&mut context, id, &[[0u64; 2].as_ptr() as u64, 0]) }?, [0, 1]);

    let fallback = id;
    let entry = runtime.create_entry(Some(fallback))?;
    let callee = schema.declare(Declaration::new("f", signature, Target::Entry(entry)))?;
    runtime.set_entry(entry, id)?;
    assert_eq!(
        (runtime.entry_code(entry)?, schema[callee].target),
        (Some(id), Target::Entry(entry))
    );
    Ok(())
}

#[test]
fn the_helper_sample_runs() -> Result<(), Box<dyn Error>> {
    use Type::{I8, I32};

    extern "C" fn scale(number: i32, factor: i8) -> Two<i32, bool> {
        let (product, overflowed) = number.overflowing_mul(factor.into());
        Two(product, overflowed)
    }

    let scale = helper!(scale(_, _)).with_failure(Failure::Flag);

    let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let (ticket, scale, mut function) = (runtime.ticket(), schema.declare(scale)?, Function::new());
    let mut b = function.build(&schema, "negate", &Signature::new(&[I32], &[I32]));
    let arguments = [b.parameters(Block::ENTRY)[0], b.constant(I8, 0xff)];
    let state = b.state(Point::new(0, 0), &[]);
    let negated = b.call_at(scale, &arguments, state);
    b.ret(&[negated]);
    let code = Compiler::new(runtime.options()).compile(&mut function, &schema, &mut ())?;
    let id = runtime.install(code, ticket)?;
    let mut context = Context { thread: Thread::new(&mut runtime) };
    // The handler's result here is zero.
    for (number, expected) in [(5, -5), (i32::MIN, 0)] {
        // SAFETY: the code touches no memory, and its helper is as declared.
        assert_eq!(unsafe { enter(&mut context, id, &[number as u64]) }?[0] as i32, expected);
    }
    Ok(())
}
