//! Compiling on another thread, while a collector moves the objects that the function names.

use std::sync::mpsc;
use std::thread;

use ripcord_core::Compiler;
use ripcord_core::ir::Type::{Bool, I64, Traced};
use ripcord_core::ir::text::{Module, Printer};
use ripcord_core::ir::{AliasClass, Block, Condition, Function, Point, Signature, Site};
use ripcord_core::runtime::{Outcome, RuntimeError};

use crate::machine::{Machine, data};

fn collect(machine: &mut Machine, roots: &mut [u64]) {
    machine.heap.collect(|visit| {
        roots.iter_mut().for_each(&mut *visit);
        machine.runtime.visit_roots([&mut machine.thread], visit);
    });
}

#[test]
fn objects_move_between_all_the_steps_of_a_compile_on_another_thread() {
    let mut machine = Machine::new();
    let [tens, ones] = [40, 2].map(|payload| machine.heap.allocate(payload));
    // A handle is an index here. The first and the last lead to one object.
    let mut roots = [tens, ones, tens];
    let (schema, options) = (machine.schema.clone(), machine.compiler.options);
    let (ticket, (turns, requests)) = (machine.runtime.ticket(), mpsc::sync_channel(0));
    let compiling = thread::spawn(move || {
        // The second is not taken until the collection that the first starts has ended.
        let let_collector_run = || (0..2).for_each(|_| turns.send(()).unwrap());
        let mut function = Function::new();
        let mut b = function.build(&schema, "sum", &Signature::new(&[Bool], &[I64, Bool]));
        let [tens, ones, alias] = [0, 1, 2].map(|handle| {
            let_collector_run();
            b.object_handle(Traced, handle)
        });
        assert_eq!(b.object_handle(Traced, 0), tens);
        let state = b.state(Point::new(0, 0), &[ones.into()]);
        b.guard(b.parameters(Block::ENTRY)[0], Site::at(state));
        let payloads = [tens, ones].map(|object| b.load(I64, AliasClass::ANY, object, 0));
        let results = [b.add(payloads[0], payloads[1]), b.compare(Condition::Equal, tens, alias)];
        b.ret(&results);
        let observer = &mut |_, _: &Function| let_collector_run();
        Compiler::new(options).compile_observed(&mut function, &schema, &mut (), observer).unwrap()
    });
    let collections = requests.iter().map(|()| collect(&mut machine, &mut roots)).count();
    let mut code = compiling.join().unwrap();
    assert!(collections > 10);
    assert_eq!(machine.runtime.install(code.clone(), ticket), Err(RuntimeError::UnresolvedHandles));

    code.resolve_handles(|handle| roots[handle as usize]);
    collect(&mut machine, &mut roots);

    let runtime = &mut machine.runtime;
    code.resolve_handles(|handle| roots[handle as usize]);
    let id = runtime.install(code, ticket).unwrap();

    machine.on_exit(|machine, exit| Outcome::value(machine.heap.payload(data(exit)[0].bits)));
    for _ in 0..2 {
        assert_eq!((machine.enter(id, &[1]), machine.run(id, &[0])), (Ok([42, 1]), 2));
        assert_eq!(machine.collect(), 2);
    }
}

#[test]
fn a_handle_is_not_the_object_that_has_its_bits() {
    let (mut machine, mut function) = (Machine::new(), Function::new());
    let [direct, handled] = [1, 2].map(|payload| machine.heap.allocate(payload));
    let mut b = function.build(&machine.schema, "both", &Signature::new(&[], &[Traced; 2]));
    let objects = [b.object(Traced, direct), b.object_handle(Traced, direct)];
    b.ret(&objects);
    let text = Printer::new(&function, &machine.schema).to_string();
    assert!(text.contains(&format!("object({direct:#x}), object(handle {direct:#x})")), "{text}");

    let read = Module::parse(&text).unwrap().definitions.remove(0).function;
    for mut function in [function, read] {
        let mut code = machine.compiler.compile(&mut function, &machine.schema, &mut ()).unwrap();
        code.resolve_handles(|_| handled);
        let code = machine.install(code);
        assert_eq!(machine.enter(code, &[]), Ok([direct, handled]));
    }
}
