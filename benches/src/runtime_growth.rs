//! Work for the runtime that can be made as large as one likes: many threads, holds, entries or broken assumptions.
//!
//! Each shape does one cheap thing to each of many items, so its cost must follow their number. Functions are
//! compiled and installed beforehand, as that would hide the rest.

#![allow(unsafe_code, reason = "running compiled code is a promise")]

use std::cell::RefCell;

use anyhow::{Result, ensure};
use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    Assumption, Builder, Declaration, Function, Point, Schema, Signature, Target,
};
use ripcord_core::runtime::{CodeId, Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;

/// The part of a shape that is measured. It fails if the runtime did not do what was asked.
pub type Job = Box<dyn FnOnce(Progress) -> Result<()>>;

/// A job calls this before it deals with each item, with that item's number.
pub type Progress = fn(usize);

fn reporting<T>(items: impl IntoIterator<Item = T>, progress: Progress) -> impl Iterator<Item = T> {
    items.into_iter().enumerate().map(move |(number, item)| {
        progress(number);
        item
    })
}

/// A family of jobs.
#[derive(Clone, Copy)]
pub struct RuntimeShape {
    /// What there are many of.
    pub name: &'static str,
    /// Gets a job of this size ready.
    pub prepare: fn(usize) -> Result<Job>,
}

impl RuntimeShape {
    /// The smaller size at which they are measured.
    pub const SIZE: usize = 1000;
    /// Enough stack for ten times that many fibers, which nest.
    pub const STACK_BYTES: usize = 256 << 20;

    /// All the shapes.
    pub const ALL: [Self; 7] = [
        Self { name: "threads", prepare: threads },
        Self { name: "frees after threads", prepare: frees_after_threads },
        Self { name: "parked fibers", prepare: |size| fibers(size, Wait::Parked) },
        Self { name: "unparked fibers", prepare: |size| fibers(size, Wait::Searched) },
        Self { name: "held functions", prepare: held_functions },
        Self { name: "entries moved", prepare: entries_moved },
        Self { name: "breaks in a compile", prepare: breaks_in_a_compile },
    ];
}

#[derive(Clone, Copy)]
enum Wait {
    Parked,
    Searched,
}

#[repr(C)]
struct Fiber<'a> {
    thread: Thread,
    /// What it does when its code calls back.
    callback: &'a dyn Fn(&Thread),
}

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Fiber<'_> {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::value(0)
    }
}

impl<'a> Fiber<'a> {
    fn new(runtime: &mut Runtime, callback: &'a dyn Fn(&Thread)) -> Self {
        Self { thread: Thread::new(runtime), callback }
    }

    fn idle(runtime: &mut Runtime) -> Self {
        Self::new(runtime, &|_| {})
    }

    extern "C" fn call_back(&mut self) {
        (self.callback)(&self.thread);
    }

    fn run(&mut self, code: CodeId) -> Result<()> {
        // SAFETY: the code touches no memory, and calls nothing but `call_back`.
        unsafe { enter(self, code, &[]) }?;
        Ok(())
    }
}

fn compile(schema: &Schema, body: impl FnOnce(&mut Builder<'_>)) -> Result<Code> {
    let mut function = Function::new();
    body(&mut function.build(schema, "shape", &Signature::default()));
    Ok(Compiler::new(Options::default()).compile(&mut function, schema, &mut ())?)
}

/// A runtime with this many functions, each of which calls back.
fn with_functions(count: usize) -> Result<(Runtime, Vec<CodeId>)> {
    let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
    let (ticket, target) = (runtime.ticket(), Target::Native(Fiber::call_back as *const () as u64));
    let callee = schema.declare(Declaration::new("back", Signature::new(&[I64], &[]), target))?;
    let code = compile(&schema, |b| {
        let context = b.context();
        b.call(callee, &[context]);
        b.ret(&[]);
    })?;
    let codes = runtime.install_all(vec![code; count], ticket)?;
    Ok((runtime, codes))
}

fn expect_functions(runtime: &Runtime, expected: usize) -> Result<()> {
    let found = runtime.statistics().functions;
    ensure!(found == expected, "{found} functions are in memory, and not {expected}");
    Ok(())
}

/// All the threads are made. Each then runs a function, which is freed.
fn threads(size: usize) -> Result<Job> {
    let (mut runtime, codes) = with_functions(size)?;
    Ok(Box::new(move |progress| {
        let mut fibers: Vec<_> =
            reporting(0..size, progress).map(|_| Fiber::idle(&mut runtime)).collect();
        for (fiber, code) in reporting(fibers.iter_mut().zip(codes), progress) {
            fiber.run(code)?;
            runtime.free(code)?;
        }
        reporting(fibers, progress).for_each(drop);
        expect_functions(&runtime, 0)
    }))
}

/// Only the freeing is measured, once the threads have all run and gone.
fn frees_after_threads(size: usize) -> Result<Job> {
    let (mut runtime, codes) = with_functions(size)?;
    let mut fibers: Vec<_> = (0..size).map(|_| Fiber::idle(&mut runtime)).collect();
    fibers.iter_mut().try_for_each(|fiber| fiber.run(codes[0]))?;
    Ok(Box::new(move |progress| {
        reporting(codes, progress).try_for_each(|code| runtime.free(code))?;
        expect_functions(&runtime, 0)
    }))
}

/// Each fiber gives up the function that it is in, and waits there for the next fiber.
fn fibers(size: usize, wait: Wait) -> Result<Job> {
    fn start(runtime: &RefCell<Runtime>, codes: &[CodeId], wait: Wait, progress: Progress) {
        let Some((&code, rest)) = codes.split_first() else { return };
        progress(rest.len());
        let callback = |thread: &Thread| {
            runtime.borrow_mut().free(code).expect("it is installed");
            runtime.borrow_mut().reclaim([thread]);
            let _parked = matches!(wait, Wait::Parked).then(|| runtime.borrow_mut().park(thread));
            start(runtime, rest, wait, progress);
        };
        let mut fiber = Fiber::new(&mut runtime.borrow_mut(), &callback);
        fiber.run(code).expect("the stack has room");
        progress(rest.len());
        runtime.borrow_mut().reclaim([]);
    }
    let (runtime, codes) = with_functions(size)?;
    Ok(Box::new(move |progress| {
        let runtime = RefCell::new(runtime);
        start(&runtime, &codes, wait, progress);
        expect_functions(&runtime.borrow(), 0)
    }))
}

/// As with sleeping generators, which then finish one by one.
fn held_functions(size: usize) -> Result<Job> {
    let (mut runtime, codes) = with_functions(size)?;
    Ok(Box::new(move |progress| {
        let holds: Vec<_> =
            codes.iter().map(|&code| runtime.hold(code)).collect::<Result<_, _>>()?;
        reporting(codes, progress).try_for_each(|code| runtime.free(code))?;
        for (hold, left) in reporting(holds, progress).zip((0..size).rev()) {
            drop(hold);
            runtime.reclaim([]);
            expect_functions(&runtime, left)?;
        }
        Ok(())
    }))
}

fn entries_moved(size: usize) -> Result<Job> {
    let (mut runtime, codes) = with_functions(2)?;
    let entries: Vec<_> =
        (0..size).map(|_| runtime.create_entry(None)).collect::<Result<_, _>>()?;
    entries.iter().try_for_each(|&entry| runtime.set_entry(entry, codes[0]))?;
    Ok(Box::new(move |progress| {
        reporting(&entries, progress).try_for_each(|&entry| runtime.set_entry(entry, codes[1]))?;
        runtime.free(codes[0])?;
        ensure!(entries.iter().all(|&entry| runtime.entry_code(entry) == Ok(Some(codes[1]))));
        Ok(())
    }))
}

/// Many functions are installed with a ticket from before as many unrelated assumptions were broken.
fn breaks_in_a_compile(size: usize) -> Result<Job> {
    let (mut runtime, _) = with_functions(1)?;
    let ticket = runtime.ticket();
    let code = compile(&Schema::new(), |b| {
        let state = b.state(Point::new(0, 0), &[]);
        b.assume(Assumption(0), state);
        b.ret(&[]);
    })?;
    (1..=size as u32).try_for_each(|key| runtime.invalidate(Assumption(key)).map(drop))?;
    let codes = vec![code; size];
    Ok(Box::new(move |progress| {
        runtime.install_all(reporting(codes, progress), ticket)?;
        expect_functions(&runtime, size + 1)
    }))
}
