//! From a translation in C to installed code.

use alloc::format;
use alloc::string::String;
use core::ffi::{c_char, c_void};
use core::mem::MaybeUninit;

use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Builder, Function, Schema, Signature};
use ripcord_core::runtime::{CodeId, Embedder};
use ripcord_core::tier::{Context, Job};
use ripcord_core::{Code, Compiler};

use crate::builder::{Ids, Mode, lend, ripcord_builder};
use crate::config::*;
use crate::declaration::ripcord_signature;
use crate::jit::{ripcord_jit, with_jit};
use crate::language::Callbacks;
use crate::pointer::{required, text};
use crate::status::*;
use crate::thread::{ripcord_thread, with_thread_and_jit};

/// Installed code, for ripcord_enter(). All zeros are no code.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_code {
    pub number: u64,
    pub id: u64,
}

impl ripcord_code {
    pub(crate) fn installed(self) -> Result<CodeId> {
        CodeId::from_bits([self.number, self.id])
            .ok_or_else(|| RIPCORD_BAD_HANDLE.because("the code is null"))
    }
}

impl OrZero for ripcord_code {}

impl From<CodeId> for ripcord_code {
    fn from(code: CodeId) -> Self {
        let [number, id] = code.to_bits();
        Self { number, id }
    }
}

/// Something to compile.
#[repr(C)]
pub struct ripcord_source {
    /// The name in dumps and profiles.
    pub name: *const c_char,
    pub signature: ripcord_signature,
    /// Builds the IR. The builder starts in the entry block.
    pub translate:
        Option<extern "C" fn(user: *mut c_void, b: *mut ripcord_builder, data: *mut c_void)>,
    /// What `translate` gets.
    pub data: *mut c_void,
}

pub(crate) struct Source {
    name: String,
    pub(crate) signature: Signature,
    translate: extern "C" fn(*mut c_void, *mut ripcord_builder, *mut c_void),
    pub(crate) data: *mut c_void,
}

impl ripcord_source {
    /// # Safety
    ///
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self, jit: &ripcord_jit) -> Result<Source> {
        // SAFETY: the caller's promise.
        let (name, signature) = unsafe { (text(self.name).into(), self.signature.read(jit)?) };
        Ok(Source { name, signature, translate: required(self.translate)?, data: self.data })
    }
}

/// Where a function is built and compiled: in a job of the tier's, or by itself.
trait Workplace {
    fn start<'a>(&'a mut self, schema: &'a Schema, source: &Source) -> Builder<'a>;

    fn compile(&mut self, compiler: &mut Compiler, language: &mut Callbacks<'_>);

    #[cfg(feature = "linux")]
    fn compile_to_page(
        &mut self,
        compiler: &mut Compiler,
        language: &mut Callbacks<'_>,
        clock: &dyn Fn() -> core::time::Duration,
    ) -> ripcord_core::Page;

    fn progress(&self) -> (&Function, Option<&Code>);
}

impl Workplace for Job {
    fn start<'a>(&'a mut self, schema: &'a Schema, source: &Source) -> Builder<'a> {
        self.build(schema, &source.name, &source.signature)
    }

    fn compile(&mut self, compiler: &mut Compiler, language: &mut Callbacks<'_>) {
        Job::compile(self, compiler, &language.declared.schema, language);
    }

    #[cfg(feature = "linux")]
    fn compile_to_page(
        &mut self,
        compiler: &mut Compiler,
        language: &mut Callbacks<'_>,
        clock: &dyn Fn() -> core::time::Duration,
    ) -> ripcord_core::Page {
        Job::compile_to_page(self, compiler, &language.declared.schema, language, clock)
    }

    fn progress(&self) -> (&Function, Option<&Code>) {
        (self.function(), self.code())
    }
}

struct Alone<'a> {
    function: &'a mut Function,
    outcome: Option<core::result::Result<Code, ripcord_core::ir::Error>>,
}

impl Workplace for Alone<'_> {
    fn start<'a>(&'a mut self, schema: &'a Schema, source: &Source) -> Builder<'a> {
        self.function.build(schema, &source.name, &source.signature)
    }

    fn compile(&mut self, compiler: &mut Compiler, language: &mut Callbacks<'_>) {
        self.outcome = Some(compiler.compile(self.function, &language.declared.schema, language));
    }

    #[cfg(feature = "linux")]
    fn compile_to_page(
        &mut self,
        compiler: &mut Compiler,
        language: &mut Callbacks<'_>,
        clock: &dyn Fn() -> core::time::Duration,
    ) -> ripcord_core::Page {
        let page =
            compiler.compile_to_page(self.function, &language.declared.schema, language, clock);
        self.outcome = Some(page.outcome.clone());
        page
    }

    fn progress(&self) -> (&Function, Option<&Code>) {
        (self.function, self.outcome.as_ref().and_then(|outcome| outcome.as_ref().ok()))
    }
}

impl ripcord_jit {
    /// Translates and compiles. This fails for a mistake of a callback's, and the workplace keeps what the compiler says.
    fn generate(
        &self,
        user: *mut c_void,
        source: &Source,
        place: &mut dyn Workplace,
        compiler: &mut Compiler,
    ) -> Result {
        let declared = &*self.declared.try_borrow()?;
        let mode = Mode::Body(place.start(&declared.schema, source));
        let built =
            lend(mode, Ids::new(self, declared), |b| Ok((source.translate)(user, b, source.data)));
        let mut language = Callbacks { jit: self, declared, user, mistake: None };
        let outcome = built.and_then(|()| contain_panic(|| language.compile(place, compiler)));
        let outcome = language.mistake.map_or(outcome, Err);
        outcome
            .map_err(|error| error.status.because(format!("in {}: {}", source.name, error.cause)))
    }

    /// Adds the latest compile to the totals.
    fn count(&self, compiler: &Compiler) {
        let (mut totals, log) = (self.totals.get(), compiler.log());
        totals.compiled += 1;
        totals.inlined_calls += log.inlined_calls();
        totals.guards_removed += log.guards_removed();
        totals.allocations_removed += log.allocations_removed();
        self.totals.set(totals);
    }

    pub(crate) fn run_job(
        &self,
        thread: &mut ripcord_thread,
        source: &Source,
        mut job: Job,
        compiler: &mut Compiler,
    ) -> Result<CodeId> {
        thread.shielded(|user| self.generate(user, source, &mut job, compiler))?;
        let code = job.install(thread)?;
        self.count(compiler);
        Ok(code)
    }
}

impl Callbacks<'_> {
    /// Compiles, with the dumps that the configuration asks for.
    fn compile(&mut self, place: &mut dyn Workplace, compiler: &mut Compiler) {
        let (config, schema, user) = (&self.jit.config, &self.declared.schema, self.user);
        let dump = |what: u32, text: &dyn Fn() -> String| {
            if config.dump & what != 0 {
                config.callbacks.write(user, &text());
            }
        };
        dump(RIPCORD_DUMP_IR, &|| format!("{}\n", Printer::new(place.progress().0, schema)));
        match config.dump & RIPCORD_DUMP_HTML {
            #[cfg(feature = "linux")]
            RIPCORD_DUMP_HTML => {
                let clock = || {
                    core::time::Duration::from_nanos(
                        config.callbacks.clock.map_or(0, |clock| clock(user)),
                    )
                };
                let page = place.compile_to_page(compiler, self, &clock);
                let source = Default::default();
                config.callbacks.write(
                    user,
                    &format!("{}{}", ripcord_core::Page::PREAMBLE, page.html(schema, &source)),
                );
            }
            _ => place.compile(compiler, self),
        }
        let (function, Some(_code)) = place.progress() else { return };
        dump(RIPCORD_DUMP_REMARKS, &|| {
            format!("compiled {}\n{}", function.name(), compiler.log().display(schema))
        });
        dump(RIPCORD_DUMP_IR, &|| format!("{}\n", Printer::new(function, schema)));
        #[cfg(feature = "linux")]
        dump(RIPCORD_DUMP_ASSEMBLY, &|| {
            format!("{}\n", _code.disassemble(&Printer::new(function, schema)))
        });
    }
}

/// A compiler can be used again after a panic. Without `std`, none unwinds.
fn contain_panic(work: impl FnOnce()) -> Result {
    #[cfg(feature = "linux")]
    return std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .map_err(|_| RIPCORD_INTERNAL_ERROR.because("the compiler has panicked"));
    #[cfg(not(feature = "linux"))]
    Ok(work())
}

/// Compiles a function now, without a unit or counters. The code stays until ripcord_free_code().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_compile(
    thread: *mut ripcord_thread,
    source: Option<&ripcord_source>,
    code: Option<&mut MaybeUninit<ripcord_code>>,
) -> ripcord_status {
    let result = code.map(|result| result.write(ripcord_code::default()));
    with_thread_and_jit(thread, |thread, jit| {
        // SAFETY: C's promise about pointers.
        let (result, source) = (required(result)?, unsafe { required(source)?.read(jit) }?);
        let (compiler, function) =
            (&mut *jit.compiler.try_borrow_mut()?, &mut *jit.function.try_borrow_mut()?);
        let (ticket, mut place) =
            (jit.tier.try_borrow_mut()?.runtime.ticket(), Alone { function, outcome: None });
        thread.shielded(|user| jit.generate(user, &source, &mut place, compiler))?;
        let schema = &jit.declared.try_borrow()?.schema;
        let explain =
            |error| RIPCORD_INVALID.because(compiler.explain(error, place.function, schema));
        let code = place.outcome.expect("it has been compiled").map_err(explain)?;
        let objects: alloc::vec::Vec<_> = code.counted_objects().collect();
        objects.iter().for_each(|&object| thread.retain(object));
        thread.reclaim_code();
        let installed = jit.tier.borrow_mut().runtime.install(code, ticket);
        *result = installed
            .inspect_err(|_| objects.iter().for_each(|&object| thread.release(object)))?
            .into();
        jit.count(compiler);
        Ok(())
    })
}

/// Gives up code from ripcord_compile(). It cannot be entered again, and frames that are running it go on.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_free_code(jit: *mut ripcord_jit, code: ripcord_code) -> ripcord_status {
    with_jit(jit, |jit| {
        let code = code.installed()?;
        let mut tier = jit.tier.try_borrow_mut()?;
        if tier.unit_of(code).is_some() {
            return Err(
                RIPCORD_BAD_ARGUMENT.because("a unit's code is given up by ripcord_discard_code()")
            );
        }
        Ok(tier.runtime.free(code)?)
    })
}

/// Frees the code that has been given up and is no longer running. Compiling does this too.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_reclaim(thread: *mut ripcord_thread) -> ripcord_status {
    with_thread_and_jit(thread, |thread, jit| {
        drop(jit.tier.try_borrow_mut()?);
        Ok(thread.reclaim_code())
    })
}
