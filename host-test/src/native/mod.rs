//! Installs a program's code in a runtime of its own, and runs it in the test world.

mod embedder;
pub(crate) mod routes;
pub(crate) mod thunks;

use anyhow::{Context as _, Result, ensure};
use ripcord_core::ir::{Block, Declaration, Entry, Function, Prototype, Schema, Signature, Target};
use ripcord_core::runtime::{CodeId, Runtime, Thread};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;

use self::embedder::{Context, Notes};
use self::routes::Route;
use crate::program::{Call, Program, complete};
use crate::trace::Guide;
use crate::world::{World, layout};

/// The helper that does the work of an invalidated function.
fn stand_in(number: usize, signature: &Signature) -> Declaration {
    let target = Target::Native(thunks::address(layout::HELPERS + number));
    let prototype = complete(Prototype::default(), signature);
    Declaration { prototype, ..Declaration::new("stand_in", signature.clone(), target) }
}

/// Code for the entry of an invalidated function to fall back on. It calls the world's stand-in.
fn fallback(compiler: &mut Compiler, program: &Program, number: usize) -> Result<Code> {
    let (mut schema, signature) = (Schema::new(), program.functions[number].signature());
    while schema.pinned_registers() < program.schema.pinned_registers() {
        schema.pin_register()?;
    }
    let callee = schema.declare(stand_in(number, signature))?;
    let mut function = Function::new();
    let mut b = function.build(&schema, "fallback", signature);
    let arguments = b.parameters(Block::ENTRY).to_vec();
    let mut results = vec![b.call(callee, &arguments)];
    if signature.results.len() > 1 {
        results.push(b.second_result(results[0]));
    }
    b.ret(&results[..signature.results.len()]);
    Ok(compiler.compile(&mut function, &schema, &mut ())?)
}

/// Makes an entry for each function, with a fallback if the function can be invalidated.
fn create_entries(
    runtime: &mut Runtime,
    compiler: &mut Compiler,
    program: &Program,
) -> Result<Vec<(Entry, Option<CodeId>)>> {
    let create = |(number, function): (usize, &Function)| {
        let install =
            || Ok(runtime.install(fallback(compiler, program, number)?, runtime.ticket())?);
        let code: Option<Result<_>> = (!function.assumptions().is_empty()).then(install);
        let code = code.transpose()?;
        Ok((runtime.create_entry(code)?, code))
    };
    program.functions.iter().enumerate().map(create).collect()
}

/// Makes the calls one after another, in a fresh world.
///
/// # Safety
///
/// `codes` must be the program's functions, and the oracle must have found the calls well defined.
pub(crate) unsafe fn run(
    world: &mut World,
    compiler: &mut Compiler,
    program: &Program,
    codes: &[Code],
    calls: &[Call],
) -> Result<Guide> {
    let mut runtime = match compiler.options {
        Options { retpolines: true, return_thunks: true, blinding: Some(secret), .. } => {
            Runtime::hardened(LinuxHost::new()?, secret)
        }
        _ => Runtime::new(LinuxHost::new()?),
    }?;
    let entries = create_entries(&mut runtime, compiler, program)?;
    let fallbacks = runtime.statistics().functions;
    let ids = runtime.install_all(codes.iter().cloned(), runtime.ticket())?;
    for (&(entry, _), &id) in entries.iter().zip(&ids) {
        runtime.set_entry(entry, id)?;
    }
    world.reset(program);
    runtime.visit_roots([], |object| *object = world.resolve(*object));
    for (callee, declaration) in program.schema.callees() {
        if let Target::Entry(entry) = declaration.target {
            world.list_callee(callee, runtime.address(ids[entry.index()])?);
        }
    }
    let mut thread = Thread::new(&mut runtime);
    let [address, pinned @ ..] = world.pinned();
    thread.set_pinned(pinned);
    world.memory.is_running_native = true;

    let (place, runtime) = (address as *mut Context<'_>, &mut runtime);
    // SAFETY: the world keeps the start of its context free for this, and the caller vouches for the code.
    unsafe {
        let notes = Box::new(Notes { fallbacks, ..Notes::default() });
        place.write(Context { thread, runtime, program, world, notes });
        let outcome = calls.iter().try_for_each(|call| {
            let id = ids[call.function];
            let is_valid = (*place).runtime.is_valid(id);
            let (entry, fallback) = entries[call.function];
            enter(&mut *place, entry, fallback.filter(|_| !is_valid).unwrap_or(id), call)
        });
        let Context { world, notes, .. } = place.read();
        outcome.map(|()| Guide { trace: world.take_trace(), forced: notes.forced })
    }
}

/// # Safety
///
/// As for [`run`].
unsafe fn enter(context: &mut Context<'_>, entry: Entry, code: CodeId, call: &Call) -> Result<()> {
    let signature = context.program.functions[call.function].signature();
    let arguments = context.world.resolve_arguments(signature, &call.arguments);
    context.thread.set_stress_period(call.stress.map_or(0, |period| period.get().into()));
    context.world.entered = call.function;
    let size = context.program.functions[call.function].value_count();
    let past = [size, context.world.moments.len()].map(|number| number as u64);
    let (route, mark) = (
        Route::chosen_by(past.into_iter().chain(call.arguments.iter().copied())),
        context.thread.mark(),
    );
    context.notes.route = route;
    context.world.tally.pointer_calls += usize::from(route.is_by_pointer());
    // SAFETY: the caller's promise.
    let outcome = unsafe {
        route.call((context, mark), |context| context.runtime, (entry, code, signature), &arguments)
    }?;
    ensure!(context.thread.mark() == mark, "the thread is still in compiled code");
    let results = match context.world.final_results.take() {
        Some(results) => results,
        None => outcome.context("the call has jumped without cause")??,
    };
    context.world.witness_return(&signature.results, results);
    Ok(())
}
