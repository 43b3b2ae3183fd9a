//! Makes the same calls in both engines, and compares results, traps, globals and memory after each.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use ripcord_wasm::{Error, Instance, Store, Trap, Unresolved, Value};
use wasmi::{ExternRef, Nullable, TrapCode, Val};
use wasmparser::ExternalKind;

use crate::generate::{Case, FUEL, FUEL_NAME, argument};

/// How often each function is called.
const ROUNDS: usize = 3;

/// What the cases did.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) instantiated: u64,
    pub(crate) changed_memory: u64,
    pub(crate) returned: u64,
    /// The interpreter's own fuel, which is about one for each operator.
    pub(crate) executed: u64,
    pub(crate) traps: BTreeMap<String, u64>,
}

/// A value in terms that both engines can give.
#[derive(PartialEq, Debug)]
enum Seen {
    Value(Value),
    SomeFunction,
}

struct Pair {
    ours: Store,
    our_instance: Instance,
    theirs: wasmi::Store<()>,
    their_instance: wasmi::Instance,
}

/// Returns whether the module got as far as being an instance.
pub(crate) fn run(mut case: Case, tally: &mut Tally) -> Result<bool> {
    let mut config = wasmi::Config::default();
    // Lazy compilation would count as fuel.
    let engine = wasmi::Engine::new(
        config.consume_fuel(true).compilation_mode(wasmi::CompilationMode::Eager),
    );
    let (mut ours, mut theirs) = (Store::new(case.options)?, wasmi::Store::new(&engine, ()));
    theirs.set_fuel(u64::MAX)?;
    let module = wasmi::Module::new(&engine, &case.module)?;
    let instances = tally.agree(
        ours.compile(&case.module)?.instantiate(Unresolved::Refuse),
        wasmi::Instance::new(&mut theirs, &module, &[]),
    );
    let Some((our_instance, their_instance)) = instances.context("instantiation")? else {
        return Ok(false);
    };
    let mut pair = Pair { ours, our_instance, theirs, their_instance };
    let named = |kind| {
        case.exports.iter().filter(move |export| export.1 == kind).map(|export| export.0.as_str())
    };
    let memory = named(ExternalKind::Memory).next().context("the module exports no memory")?;
    let initial = pair.ours.memory(our_instance, memory)?.to_vec();
    for name in (0..ROUNDS).flat_map(|_| named(ExternalKind::Func)) {
        let types = pair.ours.function_type(our_instance, name)?.params();
        let arguments: Vec<_> = types.iter().map(|&ty| argument(ty, &mut case.random)).collect();
        pair.call(name, &arguments, tally)
            .and_then(|()| {
                named(ExternalKind::Global).try_for_each(|name| pair.compare_global(name))
            })
            .and_then(|()| pair.compare_memory(memory))
            .with_context(|| format!("{name:?} with {arguments:?}"))?;
    }
    tally.instantiated += 1;
    tally.changed_memory += u64::from(*pair.ours.memory(our_instance, memory)? != initial);
    tally.executed += u64::MAX - pair.theirs.get_fuel()?;
    Ok(true)
}

impl Pair {
    fn call(&mut self, name: &str, arguments: &[Value], tally: &mut Tally) -> Result<()> {
        self.ours.set_global(self.our_instance, FUEL_NAME, Value::I32(FUEL))?;
        self.their_global(FUEL_NAME)?.set(&mut self.theirs, Val::I32(FUEL))?;
        let function = self.their_instance.get_func(&self.theirs, name).context("no function")?;
        let inputs: Vec<_> = arguments.iter().map(|&value| self.give(value)).collect();
        let mut outputs = vec![Val::I32(0); function.ty(&self.theirs).results().len()];
        let theirs = function.call(&mut self.theirs, &inputs, &mut outputs);
        if let Some((found, ())) =
            tally.agree(self.ours.call(self.our_instance, name, arguments), theirs)?
        {
            let found: Vec<_> = found.into_iter().map(Seen::from).collect();
            let expected: Vec<_> = outputs.iter().map(|value| self.take(value)).collect();
            ensure!(found == expected, "expected {expected:?}, found {found:?}");
            tally.returned += 1;
        }
        Ok(())
    }

    fn their_global(&self, name: &str) -> Result<wasmi::Global> {
        self.their_instance.get_global(&self.theirs, name).context("no global")
    }

    fn compare_global(&self, name: &str) -> Result<()> {
        let found = Seen::from(self.ours.global(self.our_instance, name)?);
        let expected = self.take(&self.their_global(name)?.get(&self.theirs));
        ensure!(found == expected, "global {name:?}: expected {expected:?}, found {found:?}");
        Ok(())
    }

    fn compare_memory(&mut self, name: &str) -> Result<()> {
        let memory = self.their_instance.get_memory(&self.theirs, name).context("no memory")?;
        let (found, expected) =
            (&*self.ours.memory(self.our_instance, name)?, memory.data(&self.theirs));
        let same = || found.iter().zip(expected).take_while(|(one, other)| one == other).count();
        ensure!(found == expected, "the memories differ at {:#x}", same());
        Ok(())
    }

    fn give(&mut self, value: Value) -> Val {
        match value {
            Value::I32(number) => Val::I32(number),
            Value::I64(number) => Val::I64(number),
            Value::F32(bits) => Val::F32(wasmi::F32::from_bits(bits)),
            Value::F64(bits) => Val::F64(wasmi::F64::from_bits(bits)),
            Value::Function(_) => Val::FuncRef(Nullable::Null),
            Value::Extern(None) => Val::ExternRef(Nullable::Null),
            Value::Extern(Some(number)) => {
                Val::ExternRef(Nullable::Val(ExternRef::new(&mut self.theirs, number)))
            }
        }
    }

    fn take(&self, value: &Val) -> Seen {
        Seen::Value(match value {
            &Val::I32(number) => Value::I32(number),
            &Val::I64(number) => Value::I64(number),
            Val::F32(float) => Value::F32(float.to_bits()),
            Val::F64(float) => Value::F64(float.to_bits()),
            Val::FuncRef(Nullable::Null) => Value::Function(None),
            Val::FuncRef(_) => return Seen::SomeFunction,
            Val::ExternRef(reference) => Value::Extern(
                reference
                    .val()
                    .and_then(|extern_ref| extern_ref.data(&self.theirs).downcast_ref().copied()),
            ),
            Val::V128(_) => unreachable!("SIMD is not generated"),
        })
    }
}

impl From<Value> for Seen {
    fn from(value: Value) -> Self {
        if let Value::Function(Some(_)) = value { Seen::SomeFunction } else { Seen::Value(value) }
    }
}

impl Tally {
    /// Both outcomes, or none if they are the same trap.
    fn agree<A, B>(
        &mut self,
        ours: Result<A, Error>,
        theirs: Result<B, wasmi::Error>,
    ) -> Result<Option<(A, B)>> {
        match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => Ok(Some((ours, theirs))),
            (Err(Error::Trap(trap)), Err(error)) if their_trap(&error) == Some(code(trap)) => {
                *self.traps.entry(trap.to_string()).or_default() += 1;
                Ok(None)
            }
            (ours, theirs) => bail!("expected {:?}, found {:?}", theirs.err(), ours.err()),
        }
    }
}

/// The interpreter has errors of its own for segments that do not fit.
fn their_trap(error: &wasmi::Error) -> Option<TrapCode> {
    use wasmi::errors::{ErrorKind, InstantiationError};
    match error.kind() {
        ErrorKind::Instantiation(InstantiationError::ElementSegmentDoesNotFit { .. }) => {
            Some(TrapCode::TableOutOfBounds)
        }
        _ => error.as_trap_code(),
    }
}

fn code(trap: Trap) -> TrapCode {
    match trap {
        Trap::Unreachable => TrapCode::UnreachableCodeReached,
        Trap::MemoryOutOfBounds => TrapCode::MemoryOutOfBounds,
        Trap::TableOutOfBounds | Trap::UndefinedElement => TrapCode::TableOutOfBounds,
        Trap::UninitializedElement => TrapCode::IndirectCallToNull,
        Trap::SignatureMismatch => TrapCode::BadSignature,
        Trap::DivisionByZero => TrapCode::IntegerDivisionByZero,
        Trap::IntegerOverflow => TrapCode::IntegerOverflow,
        Trap::InvalidConversion => TrapCode::BadConversionToInteger,
        Trap::StackExhausted => TrapCode::StackOverflow,
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>12} modules instantiated", self.instantiated)?;
        writeln!(f, "{:>12} of them changed their memory", self.changed_memory)?;
        writeln!(f, "{:>12} units of the interpreter's fuel spent", self.executed)?;
        writeln!(f, "{:>12} calls returned", self.returned)?;
        self.traps.iter().try_for_each(|(trap, count)| writeln!(f, "{count:>12} traps: {trap}"))
    }
}
