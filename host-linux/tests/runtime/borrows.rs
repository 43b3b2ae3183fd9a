//! A `borrow` of a constant becomes a plain constant, which exits must still count.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    Block, Builder, Callee, Declaration, Effects, Function, Memory, Signature, Target, Value,
};
use ripcord_core::{Language, LanguageOperation, Passes};

use crate::machine::{EXITED, Machine, state};

/// Has the callback log each retain.
struct Logging(Callee);

impl Language for Logging {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let LanguageOperation::Retain(object, _) = operation else { return None };
        let (context, bits) = (b.context(), b.bitcast(I64, object));
        Some(b.call(self.0, &[context, bits]))
    }
}

extern "C" fn log_retain(machine: &mut Machine, object: u64) -> u64 {
    machine.log.push(format!("code retains {object}"));
    object
}

#[test]
fn an_exit_retains_a_borrowed_constant_and_releases_each_that_the_code_owns() {
    for passes in [Passes::all(), Passes::empty()] {
        let mut machine = Machine::new();
        machine.compiler.options.passes = passes;
        let [first, second] =
            ["first", "second"].map(|name| machine.schema.alias_class(name, Memory::Heap).unwrap());
        let target = Target::Native(log_retain as *const () as u64);
        let retain = Declaration::new("retain", Signature::new(&[I64; 2], &[I64]), target);
        let counts = Effects { writes: Memory::Scratch.classes(), ..Effects::PURE };
        let retain = machine.schema.declare(retain.with_effects(counts)).unwrap();

        let mut function = Function::new();
        let mut b = function.build(&machine.schema, "test", &Signature::new(&[I64], &[I64]));
        let (x, [kept, lent]) = (b.parameters(Block::ENTRY)[0], [64, 128].map(|bits| b.i64(bits)));
        let (one, other) = (b.borrow(first, kept), b.borrow(second, kept));
        machine.callback.call(&mut b, x);
        let late = b.borrow(first, lent);
        let here = state(&mut b, 1, &[one, other, late]);
        b.exit(here);

        let code = machine.compiler.compile(&mut function, &machine.schema, &mut Logging(retain));
        let code = machine.install(code.unwrap());
        assert_eq!(machine.run(code, &[0]), EXITED);
        let counting = "code retains 64, code retains 64, retain 64, retain 64, retain 128, release 64, release 64";
        assert_eq!(machine.log[..machine.log.len() - 1].join(", "), counting);
    }
}
