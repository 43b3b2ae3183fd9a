//! Compiles one guarded function again and again, just as `compile_cost.c` does. `cargo xtask c bench` compares the two.

use std::error::Error;

use ripcord_core::Compiler;
use ripcord_core::frontend::{Flow, FrameBuilder, Shape};
use ripcord_core::ir::{Type::*, *};
use ripcord_core::runtime::{Runtime, Thread};
use ripcord_host_linux::LinuxHost;

const REGISTERS: usize = 4;

fn translate(mut b: FrameBuilder<'_>, fields: AliasClass, length: usize) {
    b.enter(0, |b, register| b.parameters(Block::ENTRY)[register]);
    while let Some(position) = b.next_instruction() {
        let object = b.local((position + 3) % REGISTERS);
        if position == length {
            b.ret(&[object]);
            continue;
        }
        let shape = b.load(I32, fields, object, 0);
        let (is_expected, state) =
            (b.compare_immediate(Condition::Equal, shape, position as u64), b.state_before());
        b.guard(is_expected, state);
        let (field, other, state) =
            (b.load(I64, fields, object, 8), b.local(position % REGISTERS), b.state_before());
        let sum = b.checked(Arithmetic::SignedAdd, field, other, state);
        b.set_local(position % REGISTERS, sum);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|text| text.parse()).collect::<Result<_, _>>()?;
    let [length, compiles] = numbers[..] else {
        return Err("give a length and a number of compiles".into());
    };
    let (mut runtime, mut schema, mut function) =
        (Runtime::new(LinuxHost::new()?)?, Schema::new(), Function::new());
    let (thread, mut compiler) = (Thread::new(&mut runtime), Compiler::new(runtime.options()));
    let (fields, signature) =
        (schema.alias_class("fields", Memory::Heap)?, Signature::new(&[I64; REGISTERS], &[I64]));
    let flow = Flow::new(Shape::new(length + 1, REGISTERS), |position, op| {
        op.reads_all(0..REGISTERS);
        _ = if position == length { op.ends() } else { op.writes(position % REGISTERS) };
    })?;
    for number in 0..compiles {
        let ticket = runtime.ticket();
        translate(
            FrameBuilder::new(function.build(&schema, "guarded", &signature), &flow, 0, I64),
            fields,
            length,
        );
        let code = compiler.compile(&mut function, &schema, &mut ())?;
        runtime.reclaim([&thread]);
        let code = runtime.install(code, ticket)?;
        if number == 0 {
            println!("{} bytes", runtime.statistics().code_bytes);
        }
        runtime.free(code)?;
    }
    Ok(())
}
