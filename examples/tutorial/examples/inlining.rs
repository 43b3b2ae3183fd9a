//! Inlines a callee that the builder declares, and exits from within it with two frames.

use ripcord_core::{Compiler, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const MAIN: u32 = 0;
const SQUARE: u32 = 1;

fn signature() -> Signature {
    Signature::new(&[Type::I64], &[Type::I64])
}

fn translate_square(mut b: Builder<'_>) {
    let x = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(SQUARE, 0), &[x.into()]);
    let site = Site::at(state).described(b.intern("the square overflowed"));
    let square = b.checked(Arithmetic::SignedMul, x, x, site);
    b.ret(&[square]);
}

struct Program;

impl Language for Program {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        (callee.key() == Some(SQUARE)).then(|| CalleeInfo::new(1)) // it takes one argument
    }

    fn build(&mut self, b: Builder<'_>, _: InlineRequest<'_>) {
        translate_square(b);
    }
}

#[repr(C)]
struct Vm {
    thread: Thread,
    frames: Vec<(u32, u32)>,
    description: Symbol,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.frames = exit.frames().map(|frame| (frame.function, frame.position)).collect();
        self.description = exit.description;
        Outcome::value(0)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm {
        thread: Thread::new(&mut runtime),
        frames: Vec::new(),
        description: Symbol::default(),
    };
    let mut compiler = Compiler::new(runtime.options());
    let (schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    translate_square(function.build(&schema, "square", &signature()));
    let square = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
    let entry = runtime.create_entry(Some(square))?;

    let mut b = function.build(&schema, "main", &signature());
    let square = b.declare(SQUARE, Declaration::new("square", signature(), Target::Entry(entry)));
    let (x, state) = (b.parameters(Block::ENTRY)[0], b.state(Point::new(MAIN, 5), &[]));
    let result = b.call_at(square, &[x], state);
    b.ret(&[result]);

    let code = compiler.compile(&mut function, &schema, &mut Program)?;
    assert_eq!(compiler.log().inlined_calls(), 1);

    let main = runtime.install(code, ticket)?;
    for (x, expected) in [(7, 49), (1 << 40, 0)] {
        // SAFETY: the code touches no memory, and calls only compiled code.
        assert_eq!(unsafe { enter(&mut vm, main, &[x]) }?[0], expected);
    }
    assert_eq!(vm.frames, [(MAIN, 5), (SQUARE, 0)]);
    assert_eq!(runtime.code(main)?.text(vm.description, &schema), "the square overflowed");
    Ok(())
}
