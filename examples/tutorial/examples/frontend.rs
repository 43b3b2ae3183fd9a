//! Translates the bytecode of a stack machine, from its start and from the middle of a loop (OSR).

use ripcord_core::frontend::{Flow, FrameBuilder, Shape};
use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[derive(Clone, Copy)]
enum Op {
    Push(i64),
    Get(usize),
    Set(usize),
    Add,
    JumpUnlessZero(usize),
    Return,
}

use Op::*;

const N: usize = 0;
const TOTAL: usize = 1;
const LOOP_HEADER: usize = 2;
#[rustfmt::skip]
const CODE: [Op; 14] = [
    Push(0), Set(TOTAL),                    // total = 0
    Get(TOTAL), Get(N), Add, Set(TOTAL),    // do { total += n
    Get(N), Push(-1), Add, Set(N),          //      n -= 1
    Get(N), JumpUnlessZero(LOOP_HEADER),    // } while n != 0
    Get(TOTAL), Return,
];

fn translate(builder: Builder<'_>, flow: &Flow, start: usize) {
    let mut b = FrameBuilder::new(builder, flow, 0, Type::I64); // function 0, whose slots are `i64`
    b.enter(start, |b, slot| b.parameters(Block::ENTRY)[slot]);
    while let Some(position) = b.next_instruction() {
        match CODE[position] {
            Push(number) => {
                let value = b.i64(number);
                b.push(value);
            }
            Get(local) => {
                let value = b.local(local);
                b.push(value);
            }
            Set(local) => {
                let value = b.pop();
                b.set_local(local, value);
            }
            Add => {
                let (right, left) = (b.pop(), b.pop());
                let state = b.state_before(); // has both operands back on the stack
                let sum = b.checked(Arithmetic::SignedAdd, left, right, state);
                b.push(sum);
            }
            JumpUnlessZero(target) => {
                let value = b.pop();
                let is_not_zero = b.compare_immediate(Condition::NotEqual, value, 0);
                b.goto_if(is_not_zero, target);
            }
            Return => {
                let value = b.pop();
                b.ret(&[value]);
            }
        }
    }
}

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    /// Returns where the interpreter would resume, so that `main` can look at it.
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let frame = exit.frames().next().unwrap();
        assert_eq!(frame.stack.len(), 2);
        Outcome::value(frame.position.into())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let flow = Flow::new(Shape::new(CODE.len(), 2), |position, op| {
        match CODE[position] {
            Push(_) => op.pushes(1),
            Get(local) => op.reads(local).pushes(1),
            Set(local) => op.pops(1).writes(local),
            Add => op.pops(2).pushes(1),
            JumpUnlessZero(target) => op.pops(1).branches_to(target),
            Return => op.pops(1).ends(),
        };
    })?;

    let signature = Signature::new(&[Type::I64; 2], &[Type::I64]);
    translate(function.build(&schema, "sum", &signature), &flow, 0);
    let sum = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;

    translate(function.build(&schema, "sum.loop", &signature), &flow, LOOP_HEADER);
    let rest = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    let (n, total) = (98, 199); // the interpreter has run two iterations
    // SAFETY: the code touches no memory and calls nothing.
    assert_eq!(unsafe { enter(&mut vm, rest, &[n, total]) }?[0], 5050);

    // SAFETY: as above. The second call overflows at position 4.
    unsafe {
        assert_eq!(enter(&mut vm, sum, &[100, 0])?[0], 5050);
        assert_eq!(enter(&mut vm, sum, &[i64::MAX as u64, 0])?[0], 4);
    }
    Ok(())
}
