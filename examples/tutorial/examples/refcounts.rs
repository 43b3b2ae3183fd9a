//! Overwrites a field in a heap that counts references. The compiler places the retain and the release.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const COUNT: i32 = 0;
const FIELD: i32 = 8;

/// The address of an object. It is never null.
#[repr(transparent)]
struct Reference(*mut u64);

// SAFETY: a reference is a transparent word.
unsafe impl Scalar for Reference {
    const TYPE: Type = Type::Counted;
}

extern "C" fn free(vm: &mut Vm, object: Reference) {
    vm.freed.push(object.0 as u64);
}

struct Refcounts {
    counts: AliasClass,
    free: Callee,
}

impl Refcounts {
    fn add_to_count(&self, b: &mut Builder<'_>, object: Value, change: i64) -> Value {
        let old = b.load(Type::I64, self.counts, object, COUNT);
        let new = b.binary_immediate(Opcode::Add, old, change as u64);
        b.store(self.counts, object, COUNT, new);
        new
    }
}

impl Language for Refcounts {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        match operation {
            LanguageOperation::Retain(object, _) => Some(self.add_to_count(b, object, 1)),
            LanguageOperation::Release(object, _) => {
                let count = self.add_to_count(b, object, -1);
                let (last, done) = (b.cold_block(), b.block());
                let is_last = b.compare_immediate(Condition::Equal, count, 0);
                b.branch(is_last, last, done);
                b.switch_to(last);
                let context = b.context();
                b.call(self.free, &[context, object]);
                b.continue_in(done);
                Some(count)
            }
            _ => None,
        }
    }
}

#[repr(C)]
struct Vm {
    thread: Thread,
    freed: Vec<u64>,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        unreachable!("the code has no guards")
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime), freed: Vec::new() };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let fields = schema.alias_class("fields", Memory::Heap)?;
    let counts = schema.alias_class("counts", Memory::Scratch)?;
    let bookkeeping = Effects { may: May::empty(), ..Effects::ALLOCATES };
    let free = schema.declare(helper!(free(_, _)).with_effects(bookkeeping))?;

    let mut b = function.build(&schema, "set_name", &Signature::new(&[Type::Counted; 2], &[]));
    let [user, name] = b.parameters(Block::ENTRY).try_into()?;
    b.exchange(fields, user, FIELD, name);
    b.ret(&[]);
    let code = compiler.compile(&mut function, &schema, &mut Refcounts { counts, free })?;
    let set_name = runtime.install(code, ticket)?;

    let mut names = [[1u64, 0]; 2];
    let [old, new] = names.each_mut().map(|name| name.as_mut_ptr() as u64);
    let mut user = [1, old];
    // SAFETY: the arguments are objects, and so is the first one's field.
    unsafe { enter(&mut vm, set_name, &[user.as_mut_ptr() as u64, new]) }?;
    assert_eq!((user, names, vm.freed), ([1, new], [[0, 0], [2, 0]], vec![old]));
    Ok(())
}
