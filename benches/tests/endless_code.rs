//! A runtime that makes code without end stays in flat memory.

#![allow(unsafe_code, reason = "running compiled code is a promise")]

use anyhow::Result;
use ripcord_benches::Meter;
use ripcord_core::ir::{
    Builder, Callee, CalleeInfo, Declaration, Entry, Function, InlineRequest, ObjectLayout, Point,
    Profile, Schema, Signature, Site, Target, Type, TypeSet,
};
use ripcord_core::runtime::{CodeId, Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_core::{Code, Compiler, Language, Options, Passes};
use ripcord_host_linux::LinuxHost;

#[global_allocator]
static ALLOCATOR: Meter = Meter;

/// How many functions live at once.
const BATCH: u32 = 100;

#[repr(C)]
struct Context {
    thread: Thread,
    runtime: Runtime,
    schema: Schema,
    /// That of the latest exit.
    description: String,
}

// SAFETY: it starts with its thread.
unsafe impl Embedder for Context {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let text = self.runtime.code(exit.code).unwrap().text(exit.description, &self.schema);
        self.description = text.into();
        Outcome::Abandon
    }
}

/// Makes all that each function needs afresh.
struct Maker<'a> {
    runtime: &'a mut Runtime,
    fallback: CodeId,
    entries: Vec<Entry>,
}

impl Maker<'_> {
    /// A function that calls the next one, and exits.
    fn function(&mut self, mut b: Builder<'_>, number: u32) {
        let (name, signature, runtime) =
            (number.to_string(), Signature::default(), &mut *self.runtime);
        let (fallback, layout) = (self.fallback, layout(&name));

        let entry = runtime.create_entry(Some(fallback)).unwrap();
        let description = b.intern(&name);
        let callee = b.declare(number, Declaration::new(name, signature, Target::Entry(entry)));
        let kind = b.object_kind(number, layout);

        assert_eq!((callee.key(), kind.key()), (Some(number), Some(number)));
        self.entries.push(entry);
        let state = b.state(Point::new(number, 0), &[]);
        b.call_at(callee, &[], state);
        let state = b.state(Point::new(number, 1), &[]);
        b.exit(Site::at(state).described(description));
    }
}

fn layout(name: &str) -> ObjectLayout {
    ObjectLayout { name: name.into(), ty: Type::Traced, types: TypeSet::EMPTY, fields: Vec::new() }
}

/// The keys of the callees that only inlined bodies call.
const NESTED: u32 = 1 << 30;

impl Language for Maker<'_> {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        (callee.key()? < NESTED)
            .then(|| CalleeInfo { profile: Profile::Complete, ..CalleeInfo::new(0) })
    }

    fn build(&mut self, mut b: Builder<'_>, request: InlineRequest<'_>) {
        let number = NESTED + request.callee.key().unwrap();
        let entry = self.runtime.create_entry(Some(self.fallback)).unwrap();
        self.entries.push(entry);
        let nested =
            Declaration::new(number.to_string(), Signature::default(), Target::Entry(entry));
        let callee = b.declare(number, nested);
        b.call(callee, &[]);
        b.ret(&[]);
    }
}

/// Makes, runs a sample of, and frees this many functions. Memory must be after each batch as it was after the first few.
fn check_flat(functions: u32, passes: Passes) -> Result<()> {
    let (mut runtime, schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let options = Options { passes, check_allocation: false.into(), ..runtime.options() };
    let (mut compiler, mut function) = (Compiler::new(options), Function::new());
    function.build(&schema, "fallback", &Signature::default()).ret(&[]);
    let fallback =
        runtime.install(compiler.compile(&mut function, &schema, &mut ())?, runtime.ticket())?;
    let thread = Thread::new(&mut runtime);
    let mut context = Context { thread, runtime, schema, description: String::new() };

    let mut settled = None;
    for first in (0..functions).step_by(BATCH as usize) {
        let Context { runtime, schema, .. } = &mut context;
        let (ticket, mut maker) =
            (runtime.ticket(), Maker { runtime, fallback, entries: Vec::new() });
        let codes = (first..first + BATCH).map(|number| {
            maker.function(function.build(schema, "f", &Signature::default()), number);
            compiler.compile(&mut function, schema, &mut maker)
        });
        let (codes, entries) = (codes.collect::<Result<Vec<Code>, _>>()?, maker.entries);
        assert_eq!(compiler.log().inlined_calls(), usize::from(passes.contains(Passes::INLINE)));
        let ids = context.runtime.install_all(codes, ticket)?;
        entries.into_iter().try_for_each(|entry| context.runtime.free_entry(entry))?;
        // SAFETY: the code touches no memory, and calls only the fallback.
        assert!(unsafe { enter(&mut context, ids[0], &[]) }.is_err());
        assert_eq!(context.description, first.to_string());
        ids.into_iter().try_for_each(|id| context.runtime.free(id))?;

        let statistics = context.runtime.statistics();
        assert_eq!((statistics.functions, statistics.entries), (1, 0));
        let used = Meter::live_bytes() + statistics.committed_bytes as isize;
        if first >= 10 * BATCH {
            /// Less than a byte for each function. Numbers get longer, and a hash table may double once.
            const SLACK: isize = 16 << 10;
            assert!(used <= *settled.get_or_insert(used) + SLACK, "{used} bytes after {first}");
        }
    }
    Ok(())
}

#[test]
fn a_million_functions_with_their_own_declarations_descriptions_and_entries() -> Result<()> {
    check_flat(1_000_000, Passes::empty())
}

#[test]
fn functions_whose_inlined_bodies_declare_and_make_entries() -> Result<()> {
    check_flat(20_000, Passes::all())
}
