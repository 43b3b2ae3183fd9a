//! Runs a program in the oracle, as it was built and as it was optimized, and then as native code.
//!
//! Native code runs only what the oracle has found well defined, so a crash is the compiler's fault.

use std::{fmt, io};

use ripcord_core::ir::{self, Fault, Function};
use ripcord_core::runtime::{Refusal, RuntimeError};
use ripcord_core::{Code, Compiler, CpuFeatures, Options, Remark, Stage};

use crate::native;
use crate::oracle::Oracle;
use crate::program::{Call, Program};
use crate::trace::{Guide, Tally, Trace};
use crate::world::World;

/// Far from all else, and the same in every process, so that runs repeat exactly.
const DEFAULT_CONTEXT: u64 = 0x2000_0000_0000;

/// Why a run did not show that a program compiles right.
#[derive(Debug)]
pub enum Failure {
    /// The compiler refused the function at this place in the program.
    Refused(usize, ir::Error),
    /// The program does not fit the test world, or does something that has no meaning.
    Undefined(String),
    /// After this stage, if one alone is to blame, the IR is malformed or does something else than before.
    Optimization(Option<Stage>, String),
    /// The native code does something else than its IR.
    Native(String),
    /// The system would not give what the native code needs to run, such as memory.
    Host(RuntimeError),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Refused(function, error) => {
                write!(f, "function {function} is refused: {error}")
            }
            Failure::Undefined(cause) => f.write_str(cause),
            Failure::Optimization(Some(stage), how) => write!(f, "wrong IR after {stage:?}: {how}"),
            Failure::Optimization(None, how) => write!(f, "wrong optimized IR: {how}"),
            Failure::Native(how) => write!(f, "wrong native code: {how}"),
            Failure::Host(refusal) => refusal.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

/// The cause of an error, if it is the system's refusal and so no fault of the compiler's.
fn host_refusal(error: &anyhow::Error) -> Option<RuntimeError> {
    let cause = error
        .downcast_ref::<Refusal>()
        .map(|&refusal| refusal.into())
        .or(error.downcast_ref().copied());
    cause.filter(|cause| {
        matches!(
            cause,
            RuntimeError::Host(_) | RuntimeError::Full | RuntimeError::CannotCatchFaults(_)
        )
    })
}

/// A run on which the oracle and native code agreed.
#[derive(Debug)]
pub struct Report {
    /// What both did.
    pub trace: Trace,
    /// For each function as it was built, by value, whether the instruction ran.
    pub reached: Vec<Vec<bool>>,
    /// How many of the exits were forced by stress.
    pub forced_exits: usize,
    /// What the passes did to all the functions.
    pub remarks: Vec<Remark>,
    /// What came of that in native code.
    pub tally: Tally,
}

/// Lowering is verified by the compiler itself, and may be what the embedder got wrong.
fn changes_ir(stage: Stage) -> bool {
    use Stage::*;
    !matches!(stage, Verify | Lower | Select | Allocate | Encode | Describe)
}

/// The rules of order bind the embedder alone: a pass may store into an object that it has just made, or
/// use the bits of a reference long after they were read.
pub fn is_about_order(error: &ir::Error) -> bool {
    matches!(error.fault, Fault::EffectAfterState(_) | Fault::DerivedPointer(_) | Fault::NoHolder)
}

/// A test world and a compiler. Reuse it: each run starts afresh.
pub struct Harness {
    world: World,
    compiler: Compiler,
    /// Verifies the forms that the other shows.
    verifier: Compiler,
    remarks: Vec<Remark>,
}

impl Harness {
    /// A harness whose context lies far above 4 GiB.
    pub fn new() -> io::Result<Self> {
        Self::near(DEFAULT_CONTEXT)
    }

    /// A harness whose context is at `address`, if that is free.
    pub fn near(address: u64) -> io::Result<Self> {
        let [compiler, verifier] = [(); 2].map(|()| Compiler::new(Options::default()));
        Ok(Self { world: World::new(address)?, compiler, verifier, remarks: Vec::new() })
    }

    /// The address of the context.
    pub fn context(&self) -> u64 {
        self.world.memory.at(0)
    }

    /// What this processor has.
    pub fn features(&self) -> CpuFeatures {
        ripcord_host_linux::cpu_features()
    }

    /// The default options, with all of this processor's features and the allocation checker.
    pub fn options(&self) -> Options {
        Options { features: self.features(), check_allocation: true.into(), ..Options::default() }
    }

    /// Compiles a copy of the program. Returns that, as it is afterwards, and the code.
    pub fn compile(
        &mut self,
        program: &Program,
        options: Options,
    ) -> Result<(Program, Vec<Code>), Failure> {
        (self.compiler.options, self.compiler.inlining) = (options, program.inlining.clone());
        self.remarks.clear();
        let mut lowered = program.clone();
        let compile = |(number, function)| {
            let mut malformed = None;
            let mut verify = |stage, form: &Function| {
                if malformed.is_none() && changes_ir(stage) {
                    let error = self.verifier.verify(form, &program.schema).err();
                    malformed =
                        error.filter(|error| !is_about_order(error)).map(|error| (stage, error));
                }
            };
            let code = self.compiler.compile_observed(
                function,
                &program.schema,
                &mut &*program,
                &mut verify,
            );
            self.remarks.extend(self.compiler.log().remarks());
            match malformed {
                Some((stage, error)) => {
                    Err(Failure::Optimization(Some(stage), format!("function {number}: {error}")))
                }
                None => code.map_err(|error| Failure::Refused(number, error)),
            }
        };
        let codes =
            lowered.functions.iter_mut().enumerate().map(compile).collect::<Result<_, _>>()?;
        Ok((lowered, codes))
    }

    /// Verifies the program and makes the calls in the oracle alone.
    pub fn interpret(&mut self, program: &Program, calls: &[Call]) -> Result<Trace, Failure> {
        self.verify(program, calls)?;
        self.interpret_unverified(program, calls)
    }

    fn verify(&mut self, program: &Program, calls: &[Call]) -> Result<(), Failure> {
        for (number, function) in program.functions.iter().enumerate() {
            let verdict = self.compiler.verify(function, &program.schema);
            verdict.map_err(|error| Failure::Refused(number, error))?;
        }
        program.check(calls).map_err(Failure::Undefined)
    }

    /// Whether the call has a meaning, and takes no more than so many instructions.
    pub(crate) fn ends_within(&mut self, program: &Program, call: &Call, fuel: u64) -> bool {
        let calls = std::slice::from_ref(call);
        self.verify(program, calls).is_ok() && {
            self.world.adopt(program);
            let mut oracle = Oracle::new(program, &mut self.world, None);
            oracle.allowance = fuel;
            oracle.run(calls).is_ok()
        }
    }

    pub(crate) fn interpret_unverified(
        &mut self,
        program: &Program,
        calls: &[Call],
    ) -> Result<Trace, Failure> {
        self.world.adopt(program);
        Ok(self.consult(program, calls, None).map_err(Failure::Undefined)?.trace)
    }

    fn consult(
        &mut self,
        program: &Program,
        calls: &[Call],
        guide: Option<&Guide>,
    ) -> Result<Report, String> {
        let mut oracle = Oracle::new(program, &mut self.world, guide);
        let (trace, forced_exits) =
            (oracle.run(calls)?, guide.map_or(0, |guide| guide.forced.len()));
        let (remarks, tally) = Default::default();
        Ok(Report { trace, reached: oracle.reached, forced_exits, remarks, tally })
    }

    /// Makes the calls one after another, in each of the three ways, and compares all that happens.
    pub fn run(
        &mut self,
        program: &Program,
        calls: &[Call],
        options: Options,
    ) -> Result<Report, Failure> {
        let (lowered, codes) = self.compile(program, options)?;
        program.check(calls).map_err(Failure::Undefined)?;
        self.world.adopt(program);
        self.world.memory.set_stack_top(&raw const codes as u64);
        let mut report = self.consult(program, calls, None).map_err(Failure::Undefined)?;
        // The tests of promises read the runtime's own state, which the oracle does not have.
        if !options.check_promises.is_on()
            && let Some(how) = self.departure([program, &lowered], calls, &report.trace)
        {
            return Err(Failure::Optimization(self.blame(program, calls, &report.trace), how));
        }
        // SAFETY: the oracle has just run these calls, with every access checked.
        let native =
            unsafe { native::run(&mut self.world, &mut self.compiler, program, &codes, calls) };
        if let Some(broken) = self.world.broken_promise.take() {
            return Err(Failure::Undefined(broken.to_string()));
        }
        let native = native.map_err(|error| {
            host_refusal(&error).map_or_else(|| Failure::Native(error.to_string()), Failure::Host)
        })?;
        let tally = self.world.tally;
        if native.has_optional_exits() {
            report = self.consult(program, calls, Some(&native)).map_err(Failure::Undefined)?;
        }
        (report.remarks, report.tally) = (std::mem::take(&mut self.remarks), tally);
        report.trace.difference(&native.trace).map_or(Ok(report), |how| Err(Failure::Native(how)))
    }

    /// How a changed program departs from the original and its trace, if it does.
    fn departure(
        &mut self,
        [original, changed]: [&Program; 2],
        calls: &[Call],
        expected: &Trace,
    ) -> Option<String> {
        let mut compare = || {
            let found =
                Guide { trace: self.consult(changed, calls, None)?.trace, forced: Vec::new() };
            Ok(match found.has_optional_exits() {
                true => self.consult(original, calls, Some(&found))?.trace.difference(&found.trace),
                false => expected.difference(&found.trace),
            })
        };
        compare().unwrap_or_else(Some)
    }

    /// The first stage that changes what the program does, taking one function at a time.
    fn blame(&mut self, program: &Program, calls: &[Call], expected: &Trace) -> Option<Stage> {
        for (number, mut function) in program.functions.iter().cloned().enumerate() {
            let mut forms = Vec::new();
            let mut keep = |stage, form: &Function| forms.push((stage, form.clone()));
            let schema = &program.schema;
            self.compiler
                .compile_observed(&mut function, schema, &mut &*program, &mut keep)
                .ok()?;
            let mut changed = program.clone();
            for (stage, form) in forms {
                changed.functions[number] = form;
                if self.departure([program, &changed], calls, expected).is_some() {
                    return Some(stage);
                }
            }
        }
        None
    }
}
