//! Adds dynamically typed values, and has an exit make an object whose allocation was removed.

use ripcord_core::{Compiler, helper, ir::*, runtime::*};
use ripcord_host_linux::LinuxHost;

const INTEGER: TypeSet = TypeSet(1 << 0);
const PAIR: TypeSet = TypeSet(1 << 1);

/// An integer has its lowest bit set. Any other value is the address of a pair.
fn integer(number: i32) -> u64 {
    (number as u64) << 32 | 1
}

/// This example has no collector, so pairs are never freed.
extern "C" fn new_pair() -> u64 {
    Box::into_raw(Box::new([0u64; 2])) as u64
}

struct Tagging {
    new_pair: Callee,
}

impl Language for Tagging {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        Some(match operation {
            LanguageOperation::TypeTest(value, types @ (INTEGER | PAIR)) => {
                let bits = b.bitcast(Type::I64, value);
                let tag = b.binary_immediate(Opcode::And, bits, 1);
                b.compare_immediate(Condition::Equal, tag, (types == INTEGER).into())
            }
            LanguageOperation::Unbox(value, _) => {
                let bits = b.bitcast(Type::I64, value);
                let number = b.binary_immediate(Opcode::Shr, bits, 32);
                b.truncate(Type::I32, number)
            }
            LanguageOperation::Box(number, _) => {
                let wide = b.zero_extend(Type::I64, number);
                let shifted = b.binary_immediate(Opcode::Shl, wide, 32);
                let bits = b.binary_immediate(Opcode::Or, shifted, 1);
                b.bitcast(Type::Traced, bits)
            }
            LanguageOperation::Allocate(_) => {
                let address = b.call(self.new_pair, &[]);
                b.bitcast(Type::Traced, address)
            }
            _ => return None,
        })
    }
}

#[repr(C)]
struct Vm {
    thread: Thread,
}

// SAFETY: `Vm` is `repr(C)`, and starts with its `Thread`.
unsafe impl Embedder for Vm {
    /// Returns the frame's first slot, so that `main` can look at it.
    fn exit(&mut self, exit: &Exit) -> Outcome {
        Outcome::value(exit.frames().next().unwrap().slots[0].bits().unwrap())
    }

    fn box_value(&mut self, _: BoxRule, raw: Datum) -> Option<u64> {
        Some(integer(raw.bits as i32))
    }

    fn allocate(&mut self, _: RemovedObject<'_>) -> Option<u64> {
        Some(new_pair())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut vm = Vm { thread: Thread::new(&mut runtime) };
    let mut compiler = Compiler::new(runtime.options());
    let (mut schema, mut function) = (Schema::new(), Function::new());
    let ticket = runtime.ticket();

    let int = schema.box_rule(Boxing {
        name: "int".into(),
        raw: Type::I32,
        boxed: Type::Traced,
        types: INTEGER,
        if_false: TypeSet::EMPTY,
        effects: Effects::PURE, // or `Effects::ALLOCATES`, for a box on the heap
    })?;

    let fields = schema.alias_class("fields", Memory::Heap)?;
    let pair = schema.object_kind(ObjectLayout {
        name: "pair".into(),
        ty: Type::Traced,
        types: PAIR,
        fields: [0, 8].map(|offset| Field { class: fields, offset, ty: Type::Traced }).into(),
    })?;
    let new_pair = schema.declare(helper!(new_pair()).with_effects(Effects::ALLOCATES))?;

    let mut b =
        function.build(&schema, "double", &Signature::new(&[Type::Traced], &[Type::Traced]));
    let x = b.parameters(Block::ENTRY)[0];
    let both = b.allocate(pair, &[x, x]);
    let state = b.state(Point::new(0, 1), &[both.into()]);
    let first = b.load(Type::Traced, fields, both, 0);

    b.guard_type(first, INTEGER, Site::at(state));
    let number = b.unbox(int, first);
    let twice = b.checked(Arithmetic::SignedAdd, number, number, state);
    let result = b.box_value(int, twice);
    b.ret(&[result]);

    let code = compiler.compile(&mut function, &schema, &mut Tagging { new_pair })?;
    assert_eq!(compiler.log().allocations_removed(), 1);
    let double = runtime.install(code, ticket)?;
    // SAFETY: the code touches no memory, and its exit returns a pair.
    unsafe {
        assert_eq!(enter(&mut vm, double, &[integer(21)])?[0], integer(42));
        let [rebuilt, _] = enter(&mut vm, double, &[integer(i32::MAX)])?;
        assert_eq!(*(rebuilt as *const [u64; 2]), [integer(i32::MAX); 2]);
    }
    Ok(())
}
