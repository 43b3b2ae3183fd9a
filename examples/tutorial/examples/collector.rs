//! Gives compiled code a write barrier, and moves an object that a compiled frame holds.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const IS_OLD: i32 = 0;
const FIELD: i32 = 8;

/// The address of an object.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Reference(u64);

// SAFETY: a reference is a transparent word.
unsafe impl Scalar for Reference {
    const TYPE: Type = Type::Traced;
}

#[repr(C)]
struct Vm {
    thread: Thread,
    runtime: Runtime,
    remembered: Vec<u64>,
    /// Where the next collection moves objects.
    new_addresses: std::collections::HashMap<u64, u64>,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

extern "C" fn collect(vm: &mut Vm) {
    vm.runtime.visit_roots([&mut vm.thread], |word| {
        if let Some(&moved) = vm.new_addresses.get(word) {
            *word = moved;
        }
    });
}

extern "C" fn remember(vm: &mut Vm, object: Reference) {
    vm.remembered.push(object.0);
}

struct Generational {
    ages: AliasClass,
    remember: Callee,
}

impl Language for Generational {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        match operation {
            LanguageOperation::InsertionBarrier(store) => {
                let (remember, done) = (b.cold_block(), b.block());
                let is_old = b.load(Type::Bool, self.ages, store.object, IS_OLD);
                b.branch(is_old, remember, done);
                b.switch_to(remember);
                let context = b.context();
                b.call(self.remember, &[context, store.object]);
                b.continue_in(done);
                Some(store.value) // any value will do: `None` means "not implemented"
            }
            _ => None,
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let collect = schema.declare(helper!(collect(_)).with_effects(Effects::ALLOCATES))?;

    let fields = schema.alias_class("fields", Memory::Heap)?;
    schema.set_heap(HeapContract {
        insertion_barrier: fields.set(),
        late_allocation: true,
        stable_types: TypeSet::ANY,
        ..HeapContract::default()
    })?;

    let ages = schema.alias_class("ages", Memory::Scratch)?;
    let bookkeeping = Effects { may: May::empty(), ..Effects::ALLOCATES };
    let remember = schema.declare(helper!(remember(_, _)).with_effects(bookkeeping))?;

    let mut b = function.build(&schema, "link", &Signature::new(&[Type::Traced; 2], &[]));
    let [one, other] = b.parameters(Block::ENTRY).try_into()?;
    let context = b.context();
    b.call(collect, &[context]);
    b.store(fields, one, FIELD, other);
    b.store(fields, other, FIELD, one);
    b.ret(&[]);
    let code = compiler.compile(&mut function, &schema, &mut Generational { ages, remember })?;
    let link = runtime.install(code, ticket)?;

    let mut objects = [[1u64, 0], [0, 0], [0, 0]];
    let [old, young, copy] = objects.each_mut().map(|object| object.as_mut_ptr() as u64);
    let (thread, new_addresses) = (Thread::new(&mut runtime), [(young, copy)].into());
    let mut vm = Vm { thread, runtime, remembered: Vec::new(), new_addresses };
    // SAFETY: both arguments are objects with an age and a field, and the helpers are as declared.
    unsafe { enter(&mut vm, link, &[old, young]) }?;
    assert_eq!((objects, vm.remembered), ([[1, copy], [0, 0], [0, old]], vec![old]));
    Ok(())
}
