//! Shows compiled frames to a helper, in a list and by a stack walk, and polls a word of the runtime's.

use std::error::Error;
use std::mem::offset_of;

use ripcord_core::ir::{Type::I64, *};
use ripcord_core::runtime::*;
use ripcord_core::{Compiler, helper};
use ripcord_host_linux::LinuxHost;

const TOP: i32 = offset_of!(Vm, top) as i32;
const FLAGS: i32 = offset_of!(Vm, flags) as i32;
const EXITED: u64 = 1;

#[repr(C)]
struct Record {
    caller: *const Record,
    function: u32,
    position: u32,
}

#[repr(C)]
struct Vm {
    thread: Thread,
    top: *const Record,
    flags: u8,
    seen: Vec<(u32, u32)>,
}

// SAFETY: the context starts with its thread.
unsafe impl Embedder for Vm {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::value(EXITED)
    }
}

fn walk(thread: &Thread) -> Vec<(u32, u32)> {
    let mut places = Vec::new();
    for compiled in thread.compiled_frames() {
        for frame in compiled.source_frames().iter().rev() {
            places.push((frame.function, frame.position));
        }
    }
    places
}

extern "C" fn backtrace(vm: &mut Vm) {
    let mut next = vm.top;
    // SAFETY: the records stay in their native frame while this call lasts.
    while let Some(record) = unsafe { next.as_ref() } {
        vm.seen.push((record.function, record.position));
        next = record.caller;
    }
    assert_eq!(vm.seen, walk(&vm.thread));
    vm.flags = 1;
}

struct Publisher(AliasClass);

impl Language for Publisher {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let records = self.0;
        match operation {
            LanguageOperation::PublishFrames(frames) => {
                let (context, list) = (b.context(), frames.list(b)); // outermost first
                let area = frames.area(b, 16 * list.len() as u32);
                let previous = b.load(I64, records, context, TOP);
                let mut top = previous;
                for (offset, frame) in (0..).step_by(16).zip(list) {
                    let function = b.i32(frame.function as i32);
                    let position = b.i32(frame.position as i32);
                    b.store(records, area, offset, top);
                    b.store(records, area, offset + 8, function);
                    b.store(records, area, offset + 12, position);
                    top = b.binary_immediate(Opcode::Add, area, offset as u64);
                }
                b.store(records, context, TOP, top);
                Some(previous)
            }
            LanguageOperation::WithdrawFrames(_, previous) => {
                let context = b.context();
                b.store(records, context, TOP, previous);
                Some(previous)
            }
            _ => None,
        }
    }
}

fn poll_twice(b: &mut Builder<'_>, class: AliasClass, respond: Callee, state: State) {
    let word = PollWord { ty: Type::I8, class, address: b.context(), offset: FLAGS, mask: 0xff };
    b.poll_word(word, state); // exits
    b.poll_word_with(word, |b| _ = b.call_at(respond, &[], state)); // calls out, and goes on
}

fn main() -> Result<(), Box<dyn Error>> {
    extern "C" fn respond() {}

    let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let mut language = Publisher(schema.alias_class("records", Memory::Scratch)?);
    let requests = schema.alias_class("requests", Memory::Scratch)?;
    let backtrace = schema.declare(helper!(backtrace(_)).publishing_frames())?;
    let respond = schema.declare(helper!(respond()))?;

    let (ticket, mut function) = (runtime.ticket(), Function::new());
    let mut b = function.build(&schema, "inner", &Signature::new(&[], &[I64]));
    let outer = b.state(Point::new(1, 10), &[]);
    let (context, inner) =
        (b.context(), b.state(Point { parent: Some(outer), ..Point::new(2, 20) }, &[]));
    b.call_at(backtrace, &[context], inner);
    let (after, zero) = (b.state(Point::new(1, 11), &[]), b.i64(0));
    poll_twice(&mut b, requests, respond, after);
    b.ret(&[zero]);
    let code = Compiler::new(runtime.options()).compile(&mut function, &schema, &mut language)?;
    let code = runtime.install(code, ticket)?;

    let mut vm =
        Vm { thread: Thread::new(&mut runtime), top: std::ptr::null(), flags: 0, seen: Vec::new() };
    // SAFETY: the code touches only the context and its own frame.
    assert_eq!(unsafe { enter(&mut vm, code, &[]) }?[0], EXITED);
    assert_eq!((vm.seen, vm.top), (vec![(2, 20), (1, 10)], std::ptr::null()));
    Ok(())
}
