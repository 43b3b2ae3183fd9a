//! The samples of the manual's page on collectors.

use ripcord_core::ir::*;
use ripcord_core::runtime::*;
use ripcord_core::{Compiler, Language, LanguageOperation};
use ripcord_host_linux::LinuxHost;

const AGE: i32 = 0;
const FIELD: i32 = 8;

#[repr(C)]
struct Vm {
    thread: Thread,
    remembered: Vec<u64>,
}

// SAFETY: the context starts with its thread.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

extern "C" fn remember(vm: &mut Vm, object: u64) {
    vm.remembered.push(object);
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
                let is_old = b.load(Type::Bool, self.ages, store.object, AGE);
                b.branch(is_old, remember, done);
                b.switch_to(remember);
                let context = b.context();
                b.call(self.remember, &[context, store.object]);
                b.continue_in(done);
                Some(store.value)
            }
            _ => None,
        }
    }
}

#[test]
fn only_an_old_object_is_remembered() -> Result<(), Box<dyn std::error::Error>> {
    let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let fields = schema.alias_class("fields", Memory::Heap)?;
    schema.set_heap(HeapContract {
        insertion_barrier: fields.set(),
        late_allocation: true,
        stable_types: TypeSet::ANY,
        ..HeapContract::default()
    })?;
    let signature = Signature::new(&[Type::I64, Type::Traced], &[]);
    let helper =
        Declaration::new("remember", signature, Target::Native(remember as *const () as u64));
    let mut language = Generational {
        ages: schema.alias_class("ages", Memory::Scratch)?,
        remember: schema
            .declare(helper.with_effects(Effects { may: May::empty(), ..Effects::ALLOCATES }))?,
    };

    let (ticket, mut function) = (runtime.ticket(), Function::new());
    let mut b = function.build(&schema, "link", &Signature::new(&[Type::Traced; 2], &[]));
    let [one, other] = b.parameters(Block::ENTRY).try_into()?;
    b.store(fields, one, FIELD, other);
    b.store(fields, other, FIELD, one);
    b.ret(&[]);
    let code = Compiler::new(runtime.options()).compile(&mut function, &schema, &mut language)?;
    let link = runtime.install(code, ticket)?;

    let mut objects = [[1u64, 0], [0, 0]];
    let [old, young] = objects.each_mut().map(|object| object.as_mut_ptr() as u64);
    let mut vm = Vm { thread: Thread::new(&mut runtime), remembered: Vec::new() };
    // SAFETY: both arguments are objects with an age and a field.
    unsafe { enter(&mut vm, link, &[old, young]) }?;
    assert_eq!((objects, vm.remembered), ([[1, young], [0, old]], vec![old]));
    Ok(())
}
