//! Builds a loop that sums an array and calls a helper, and prints the IR and the machine code.

use ripcord_core::ir::text::Printer;
use ripcord_core::{Compiler, Page, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

#[repr(C)]
struct Vm {
    thread: Thread,
    printed: Vec<i64>,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

extern "C" fn print(vm: &mut Vm, number: i64) {
    vm.printed.push(number);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime), printed: Vec::new() };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let print = schema.declare(helper!(print(_, _)))?;

    let signature = Signature::new(&[Type::I64, Type::I64], &[Type::I64]);
    let mut b = function.build(&schema, "sum", &signature);
    let [array, length] = b.parameters(Block::ENTRY).try_into()?;

    let (total, index) = (b.variable(Type::I64), b.variable(Type::I64));
    let zero = b.i64(0);
    b.set(total, zero);
    b.set(index, zero);

    let (header, done) = (b.block(), b.block());
    b.continue_in(header); // while index < length
    let i = b.get(index);
    let more = b.compare(Condition::Less, i, length);
    b.jump_unless(more, done, &[]);

    let place = b.address(array, i, Scale::Eight, 0); // total += array[index]
    let item = b.load(Type::I64, AliasClass::ANY, place, 0);
    let so_far = b.get(total);
    let larger = b.add(so_far, item);
    b.set(total, larger);

    let next = b.binary_immediate(Opcode::Add, i, 1); // index += 1
    b.set(index, next);
    b.jump(header, &[]);

    b.switch_to(done);
    let (context, result) = (b.context(), b.get(total));
    b.call(print, &[context, result]);
    b.ret(&[result]);

    println!("{}", Printer::new(&function, &schema));

    let start = std::time::Instant::now();
    let page =
        compiler.compile_to_page(&mut function.clone(), &schema, &mut (), &|| start.elapsed());
    let html = format!("{}{}", Page::PREAMBLE, page.html(&schema, &Default::default()));
    assert!(page.outcome.is_ok() && html.contains("sum"));

    compiler.options.origins = true;
    let code = compiler
        .compile(&mut function, &schema, &mut ())
        .map_err(|error| compiler.explain(error, &function, &schema))?;

    let printer = Printer::new(&function, &schema);
    println!("{}", compiler.log().display(&schema)); // what the optimizer did
    println!("{printer}"); // the optimized IR
    println!("{}", code.disassemble(&printer)); // the machine code

    let sum = runtime.install(code, ticket)?;
    let numbers = [1i64, 2, 3, 4];
    // SAFETY: the code reads four numbers, and its helper is as declared.
    let [total, _] = unsafe { enter(&mut vm, sum, &[numbers.as_ptr() as u64, 4]) }?;
    assert_eq!((total, vm.printed), (10, vec![10]));
    Ok(())
}
