//! What the embedder chooses when it makes a JIT.

use ripcord_core::runtime::Runtime;
use ripcord_core::tier::Policy;
use ripcord_core::{Compiler, CpuFeatures, InlineLimits, Options, Passes};

use crate::callbacks::ripcord_callbacks;
use crate::host::{EmbeddersHost, ripcord_host};
use crate::status::Result;

/// Logs each function's IR as it was built, and after optimization.
pub const RIPCORD_DUMP_IR: u32 = 1;
/// Logs what was inlined, removed and refused, and why.
pub const RIPCORD_DUMP_REMARKS: u32 = 2;
/// Logs the machine code. The freestanding library cannot.
pub const RIPCORD_DUMP_ASSEMBLY: u32 = 4;
/// Logs a web page of each compile, pass by pass. The freestanding library cannot.
pub const RIPCORD_DUMP_HTML: u32 = 8;

/// How much to inline. Sizes are estimated bytes of machine code.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ripcord_inline_limits {
    /// One callee.
    pub callee_bytes: u32,
    /// A callee together with the inlined callers that it is nested in.
    pub chain_bytes: u32,
    /// All callees in one function.
    pub function_bytes: u32,
    /// Inlined frames within each other.
    pub depth: usize,
    /// How often a function is inlined within itself.
    pub recursion: usize,
    /// The interpreter slots of one chain of frames.
    pub stack_slots: u32,
}

/// How a JIT works. Start from ripcord_default_config().
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ripcord_config {
    pub callbacks: ripcord_callbacks,
    /// Where code lives. Null means this Linux process.
    pub host: *const ripcord_host,
    /// The calls or iterations to interpret before compiling. With zero, everything is compiled when it first runs.
    pub threshold: u32,
    /// The instructions of IR that a program may compile before interpreting has paid for any.
    pub allowance: u64,
    /// How often a unit's code may be discarded before ripcord_may_guess() turns false.
    pub guesses: u32,
    /// A unit stays interpreted if its native frame would be larger.
    pub frame_bytes: usize,
    /// A compile that might take more memory fails.
    pub memory_budget: usize,
    pub inlining: ripcord_inline_limits,
    /// The RIPCORD_PASS_ bits of the passes that run.
    pub passes: u32,
    /// The RIPCORD_CPU_ bits of the extensions that code may use, if the processor has them.
    pub features: u32,
    /// RIPCORD_DUMP_ bits, for the `log` callback.
    pub dump: u32,
    /// Unless zero, every so many guards exit although they hold. That tests your frame states and your `exit`.
    pub stress_period: u64,
    /// The checking mode: code tests what you have declared, such as alias classes and effects, as it runs.
    pub check_promises: bool,
    /// Refuses floats, so that code touches no vector register.
    pub integer_only: bool,
    /// Starts every target of an indirect call or jump with endbr64.
    pub landing_pads: bool,
    /// Makes every indirect call and jump a retpoline.
    pub retpolines: bool,
    /// Makes every return go through a thunk.
    pub return_thunks: bool,
    /// Unless zero, a secret random number with which every constant of over 16 bits is blinded.
    pub blinding: u64,
    /// Names compiled functions for perf, in /tmp/perf-PID.map. It has no effect with a host of your own.
    pub perf_map: bool,
}

/// The defaults, with no callbacks.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_default_config() -> ripcord_config {
    let (options, policy) = (Options::default(), Policy::default());
    let InlineLimits { callee_bytes, chain_bytes, function_bytes, depth, recursion, stack_slots } =
        InlineLimits::default();
    ripcord_config {
        callbacks: ripcord_callbacks::default(),
        host: core::ptr::null(),
        threshold: policy.threshold,
        allowance: policy.allowance,
        guesses: policy.guesses,
        frame_bytes: policy.stack_bytes,
        memory_budget: options.memory_budget,
        inlining: ripcord_inline_limits {
            callee_bytes,
            chain_bytes,
            function_bytes,
            depth,
            recursion,
            stack_slots,
        },
        passes: options.passes.bits().into(),
        features: CpuFeatures::all().bits(),
        dump: 0,
        stress_period: 0,
        check_promises: false,
        integer_only: options.integer_only,
        landing_pads: options.landing_pads,
        retpolines: options.retpolines,
        return_thunks: options.return_thunks,
        blinding: 0,
        perf_map: false,
    }
}

impl ripcord_config {
    /// # Safety
    ///
    /// `host` must be null or valid.
    pub(crate) unsafe fn runtime(&self) -> Result<Runtime> {
        // SAFETY: the caller's promise.
        let host = unsafe { self.host.as_ref() };
        #[cfg(feature = "linux")]
        if host.is_none() {
            let host = ripcord_host_linux::LinuxHost::new()
                .map_err(ripcord_core::runtime::RuntimeError::from)?;
            return Ok(Runtime::new(if self.perf_map { host.with_perf_map() } else { host })?);
        }
        Ok(Runtime::new(EmbeddersHost::new(crate::pointer::required(host)?)?)?)
    }

    pub(crate) fn policy(&self) -> Policy {
        let &Self { threshold, allowance, guesses, frame_bytes, .. } = self;
        Policy { threshold, allowance, guesses, stack_bytes: frame_bytes }
    }

    pub(crate) fn compiler(&self, runtime: &Runtime) -> Compiler {
        let mut compiler = Compiler::new(Options {
            features: runtime.features() & CpuFeatures::from_bits_truncate(self.features),
            passes: Passes::from_bits_truncate(self.passes as _),
            check_promises: self.check_promises.into(),
            stress: self.stress_period != 0,
            origins: self.dump & RIPCORD_DUMP_ASSEMBLY != 0,
            integer_only: self.integer_only,
            landing_pads: self.landing_pads,
            retpolines: self.retpolines,
            return_thunks: self.return_thunks,
            blinding: Some(self.blinding).filter(|&secret| secret != 0),
            memory_budget: self.memory_budget,
            ..runtime.options()
        });
        let (limits, given) = (&mut compiler.inlining.limits, self.inlining);
        (limits.callee_bytes, limits.chain_bytes) = (given.callee_bytes, given.chain_bytes);
        (limits.function_bytes, limits.depth) = (given.function_bytes, given.depth);
        (limits.recursion, limits.stack_slots) = (given.recursion, given.stack_slots);
        compiler
    }
}
