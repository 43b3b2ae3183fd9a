//! Runs the specification's `.wast` scripts. Nothing is skipped: what cannot be run fails.

mod notation;

use std::collections::HashMap;
use std::fmt::Display;

use anyhow::{Context, Result, bail, ensure};
use wast::core::{AbstractHeapType, HeapType, NanPattern, WastArgCore, WastRetCore};
use wast::lexer::Lexer;
use wast::parser::{ParseBuffer, parse};
use wast::token::Id;
use wast::{QuoteWat, Wast, WastArg, WastDirective, WastExecute, WastInvoke, WastRet};

use crate::{Error, Instance, Options, Store, Unresolved, Value};

/// The sign bit, and the bits that every quiet NaN has, of each float type.
const F32_BITS: (u64, u64) = (1 << 31, 0x7fc0 << 16);
const F64_BITS: (u64, u64) = (1 << 63, 0x7ff8 << 48);

/// How a script went.
#[derive(Debug, Default)]
pub struct Report {
    /// The assertions that held.
    pub passed: usize,
    /// The line and the cause of each assertion, or other command, that failed.
    pub failures: Vec<(usize, String)>,
}

/// Runs a script in a store of its own. An error means that none of it ran.
pub fn run(text: &str, options: Options) -> Result<Report> {
    let mut lexer = Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    let locate = |error: wast::Error| {
        let (line, column) = error.span().linecol_in(text);
        anyhow::anyhow!("line {}, column {}: {}", line + 1, column + 1, error.message())
    };
    let buffer = ParseBuffer::new_with_lexer(lexer).map_err(locate)?;
    let script: Wast<'_> = parse(&buffer).map_err(locate)?;

    let (mut runner, mut report) = (Runner::new(options)?, Report::default());
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    for directive in script.directives {
        let line = 1 + line_ends.partition_point(|&end| end < directive.span().offset());
        match runner.obey(directive) {
            Ok(Obeyed::Assertion) => report.passed += 1,
            Ok(Obeyed::Command) => {}
            Err(error) => report.failures.push((line, format!("{error:#}"))),
        }
    }
    Ok(report)
}

enum Obeyed {
    Command,
    Assertion,
}

struct Runner<'a> {
    store: Store,
    /// The latest instance has no name, besides any of its own.
    instances: HashMap<Option<&'a str>, Instance>,
}

impl<'a> Runner<'a> {
    fn new(options: Options) -> Result<Self> {
        let mut runner = Self { store: Store::new(options)?, instances: HashMap::new() };
        let spectest = runner.instantiate(&wat::parse_str(include_str!("../spectest.wat"))?)?;
        runner.store.register("spectest", spectest);
        Ok(runner)
    }

    fn obey(&mut self, directive: WastDirective<'a>) -> Result<Obeyed> {
        match directive {
            WastDirective::Module(module) => self.define(module)?,
            WastDirective::Register { name, module, .. } => {
                self.store.register(name, self.instance(module)?);
            }
            WastDirective::Invoke(call) => _ = self.invoke(call)?,
            assertion => return self.check(assertion).map(|()| Obeyed::Assertion),
        }
        Ok(Obeyed::Command)
    }

    fn check(&mut self, assertion: WastDirective<'a>) -> Result<()> {
        match assertion {
            WastDirective::AssertReturn { exec, results: expected, .. } => {
                let found = self.execute(exec)?;
                let agree = found.len() == expected.len()
                    && found.iter().zip(&expected).all(|(&value, pattern)| matches(value, pattern));
                ensure!(
                    agree,
                    "expected {}, found {}",
                    notation::patterns(&expected),
                    notation::values(&found)
                );
                Ok(())
            }
            WastDirective::AssertTrap { exec, message, .. } => {
                expect_trap(self.execute(exec), message)
            }
            WastDirective::AssertExhaustion { call, message, .. } => {
                expect_trap(self.invoke(call), message)
            }
            WastDirective::AssertUnlinkable { module, message, .. } => {
                let outcome = self.execute(WastExecute::Wat(module)).map(|_| "a module that links");
                expect_error(outcome, message, |error| {
                    matches!(error, Error::UnknownImport(_) | Error::IncompatibleImport(_))
                        && error.to_string().starts_with(message)
                })
            }
            WastDirective::AssertInvalid { mut module, message, .. } => {
                self.expect_refusal(&module.encode()?, message)
            }
            WastDirective::AssertMalformed { mut module, message, .. } => match module.encode() {
                Ok(bytes) => self.expect_refusal(&bytes, message),
                Err(_malformed_text) => Ok(()),
            },
            _ => bail!("this directive is not part of WebAssembly 2.0"),
        }
    }

    /// The specification leaves a validator's wording free, so only the kind of error is compared.
    fn expect_refusal(&mut self, bytes: &[u8], message: &str) -> Result<()> {
        fn blames_module(error: &Error) -> bool {
            match error {
                Error::InFunction(_, error) => blames_module(error),
                _ => matches!(error, Error::Invalid { .. } | Error::Unsupported { .. }),
            }
        }
        let outcome = self.store.compile(bytes).map(|_| "a valid module");
        expect_error(outcome.map_err(Into::into), message, blames_module)
    }

    fn instantiate(&mut self, bytes: &[u8]) -> Result<Instance> {
        Ok(self.store.compile(bytes)?.instantiate(Unresolved::Refuse)?)
    }

    fn define(&mut self, mut module: QuoteWat<'a>) -> Result<()> {
        let names = [None, module.name().map(|id| id.name())];
        // If this fails, what follows must not run against an earlier module.
        names.iter().for_each(|name| _ = self.instances.remove(name));
        let instance = self.instantiate(&module.encode()?)?;
        self.instances.extend(names.map(|name| (name, instance)));
        Ok(())
    }

    fn instance(&self, name: Option<Id<'a>>) -> Result<Instance> {
        let instance = self.instances.get(&name.map(|id| id.name()));
        instance.copied().context("the module has not been instantiated")
    }

    fn invoke(&mut self, call: WastInvoke<'a>) -> Result<Vec<Value>> {
        let arguments = (1..).zip(&call.args).map(|(number, given)| {
            argument(given).with_context(|| format!("argument {number} has an unsupported type"))
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        Ok(self.store.call(self.instance(call.module)?, call.name, &arguments)?)
    }

    fn execute(&mut self, action: WastExecute<'a>) -> Result<Vec<Value>> {
        match action {
            WastExecute::Invoke(call) => self.invoke(call),
            WastExecute::Wat(mut module) => self.instantiate(&module.encode()?).map(|_| Vec::new()),
            WastExecute::Get { module, global, .. } => {
                Ok(vec![self.store.global(self.instance(module)?, global)?])
            }
        }
    }
}

fn expect_error(
    outcome: Result<impl Display>,
    message: &str,
    fits: impl Fn(&Error) -> bool,
) -> Result<()> {
    match outcome {
        Ok(found) => bail!("expected {message:?}, found {found}"),
        Err(error) if error.downcast_ref().is_some_and(fits) => Ok(()),
        Err(error) => bail!("expected {message:?}, found {error:#}"),
    }
}

/// As in the specification's interpreter, the script may give only the start of the trap's message. That interpreter
/// ends some messages with the index of a table's element, which traps here do not carry.
fn expect_trap(outcome: Result<Vec<Value>>, message: &str) -> Result<()> {
    let wording = message.trim_end_matches(|last: char| last.is_ascii_digit()).trim_end();
    let fits = |found: &str| found.starts_with(message) || found == wording;
    expect_error(
        outcome.map(|found| notation::values(&found)),
        message,
        |error| matches!(error, Error::Trap(trap) if fits(&trap.to_string())),
    )
}

fn null(ty: &HeapType<'_>) -> Option<Value> {
    match ty {
        HeapType::Abstract { ty: AbstractHeapType::Func, .. } => Some(Value::Function(None)),
        HeapType::Abstract { ty: AbstractHeapType::Extern, .. } => Some(Value::Extern(None)),
        _ => None,
    }
}

fn argument(argument: &WastArg<'_>) -> Option<Value> {
    match *argument {
        WastArg::Core(WastArgCore::I32(number)) => Some(Value::I32(number)),
        WastArg::Core(WastArgCore::I64(number)) => Some(Value::I64(number)),
        WastArg::Core(WastArgCore::F32(float)) => Some(Value::F32(float.bits)),
        WastArg::Core(WastArgCore::F64(float)) => Some(Value::F64(float.bits)),
        WastArg::Core(WastArgCore::RefNull(ref ty)) => null(ty),
        WastArg::Core(WastArgCore::RefExtern(number)) => Some(Value::Extern(Some(number))),
        _ => None,
    }
}

fn matches(value: Value, pattern: &WastRet<'_>) -> bool {
    let WastRet::Core(pattern) = pattern else { return false };
    match (value, pattern) {
        (Value::I32(found), &WastRetCore::I32(expected)) => found == expected,
        (Value::I64(found), &WastRetCore::I64(expected)) => found == expected,
        (Value::F32(bits), WastRetCore::F32(pattern)) => {
            matches_float(bits.into(), pattern, F32_BITS, |float| float.bits.into())
        }
        (Value::F64(bits), WastRetCore::F64(pattern)) => {
            matches_float(bits, pattern, F64_BITS, |float| float.bits)
        }
        (_, WastRetCore::RefNull(Some(ty))) => Some(value) == null(ty),
        (Value::Function(None) | Value::Extern(None), WastRetCore::RefNull(None))
        | (Value::Function(Some(_)), WastRetCore::RefFunc(None)) => true,
        (Value::Extern(Some(found)), WastRetCore::RefExtern(expected)) => {
            expected.is_none_or(|expected| expected == found)
        }
        _ => false,
    }
}

fn matches_float<T>(
    bits: u64,
    pattern: &NanPattern<T>,
    (sign, quiet): (u64, u64),
    bits_of: fn(&T) -> u64,
) -> bool {
    match pattern {
        NanPattern::CanonicalNan => bits & !sign == quiet,
        NanPattern::ArithmeticNan => bits & quiet == quiet,
        NanPattern::Value(expected) => bits == bits_of(expected),
    }
}
