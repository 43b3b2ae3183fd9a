//! The JIT: a schema, a compiler and a tier behind one handle.
//!
//! Callbacks can call back in, so C never gets more than a shared reference. Each part is in a cell, and a call that finds its
//! part in use fails with `RIPCORD_BUSY`.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::ffi::c_char;
use core::ptr::NonNull;

use ripcord_core::Compiler;
use ripcord_core::frontend::Flow;
use ripcord_core::ir::Function;
use ripcord_core::tier::Tier;

use crate::config::ripcord_config;
use crate::handle::{self, Kind, Object};
use crate::id::{Slab, Stamp};
use crate::pointer::{c_string, required};
use crate::schema::Declared;
use crate::status::*;
use crate::thread::ripcord_thread;
use crate::tier::UnitData;

/// A JIT: your declarations, a compiler, and the code that it has made.
pub struct ripcord_jit {
    pub(crate) config: ripcord_config,
    /// That of the ids in `declared`.
    pub(crate) stamp: Stamp,
    pub(crate) declared: RefCell<Declared>,
    pub(crate) compiler: RefCell<Compiler>,
    /// For compiles without a unit.
    pub(crate) function: RefCell<Function>,
    pub(crate) tier: RefCell<Tier>,
    pub(crate) units: RefCell<Slab<UnitData>>,
    pub(crate) flows: RefCell<Slab<Rc<Flow>>>,
    pub(crate) vacant_flows: RefCell<Vec<usize>>,
    pub(crate) threads: RefCell<Vec<NonNull<ripcord_thread>>>,
    /// What compiling has added up.
    pub(crate) totals: Cell<ripcord_statistics>,
    /// How many calls of `serve` have not returned.
    calls: Cell<usize>,
    message: RefCell<CString>,
}

impl Object for ripcord_jit {
    const KIND: Kind = Kind::Jit;
    const UNKNOWN: &str = "the JIT is null, or has been freed";
}

impl ripcord_jit {
    /// Runs the body of a C function, and keeps the cause of its failure. Nothing can free the JIT or its threads meanwhile.
    #[inline]
    pub(crate) fn serve<T: Reply, Work: FnOnce(&Self) -> Result<T>>(&self, work: Work) -> T::C {
        self.calls.update(|calls| calls + 1);
        let outcome = work(self);
        self.calls.update(|calls| calls - 1);
        outcome.map_or_else(|error| T::failure(self.fail(error.within::<Work>())), T::success)
    }

    #[cold]
    pub(crate) fn fail(&self, error: Error) -> ripcord_status {
        self.message.replace(c_string(&error.cause));
        error.status
    }

    /// Fails if the present call of `serve` is in a callback of another.
    pub(crate) fn check_outermost(&self) -> Result {
        if self.calls.get() == 1 { Ok(()) } else { Err(RIPCORD_BUSY.because(IN_CALLBACK)) }
    }
}

#[inline]
pub(crate) fn with_jit<T: Reply>(
    jit: *const ripcord_jit,
    work: impl FnOnce(&ripcord_jit) -> Result<T>,
) -> T::C {
    match handle::find(jit) {
        // SAFETY: the handle is open, no other thread uses the JIT, and `serve` keeps callbacks from freeing it.
        Ok(jit) => unsafe { jit.as_ref() }.serve(work),
        Err(error) => T::failure(error.status),
    }
}

/// Makes a JIT. It copies the configuration, and null means the default one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_new_jit(
    config: Option<&ripcord_config>,
    jit: Option<&mut core::mem::MaybeUninit<*mut ripcord_jit>>,
) -> ripcord_status {
    let config = config.copied().unwrap_or_else(|| crate::config::ripcord_default_config());
    ripcord_status::of(required(jit).and_then(|result| {
        let result = result.write(core::ptr::null_mut());
        // SAFETY: C's promise about pointers.
        let runtime = unsafe { config.runtime() }?;
        let jit = ripcord_jit {
            config,
            stamp: Stamp::new(),
            declared: Declared::new()?.into(),
            compiler: config.compiler(&runtime).into(),
            function: RefCell::default(),
            tier: Tier::new(runtime, config.policy()).into(),
            units: Slab::new().into(),
            flows: Slab::new().into(),
            vacant_flows: RefCell::default(),
            threads: RefCell::default(),
            totals: Cell::default(),
            calls: Cell::new(0),
            message: RefCell::default(),
        };
        *result = handle::adopt(Box::new(jit))?;
        Ok(())
    }))
}

/// Frees a JIT with all its code, units and flows. Free its threads first. The counted objects that its code holds are not
/// released.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_free_jit(jit: *mut ripcord_jit) -> ripcord_status {
    let status = with_jit(jit, |jit| {
        jit.check_outermost()?;
        let is_unused = jit.threads.try_borrow()?.is_empty();
        if is_unused { Ok(()) } else { Err(RIPCORD_BUSY.because("the JIT still has threads")) }
    });
    if status == RIPCORD_OK {
        // SAFETY: the handle is from `adopt`, and neither a call nor a thread refers to the JIT.
        unsafe { handle::free(jit) };
    }
    status
}

/// Describes the latest failure of a call that concerned this JIT. The string lasts until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_error(jit: *const ripcord_jit) -> *const c_char {
    match handle::find(jit) {
        // SAFETY: the handle is open, and no other thread uses the JIT.
        Ok(jit) => unsafe { jit.as_ref() }.message.borrow().as_ptr(),
        Err(error) => ripcord_status_text(error.status as u32),
    }
}

/// What a JIT has done since it was made, and what it has in memory now.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_statistics {
    /// Functions and loops that have been compiled.
    pub compiled: usize,
    /// Calls that were inlined in them.
    pub inlined_calls: usize,
    /// Guards that were removed or hoisted in them.
    pub guards_removed: usize,
    /// Allocations that were removed in them.
    pub allocations_removed: usize,
    /// Functions and loops that have been invalidated.
    pub invalidated: usize,
    /// The most native stack that one call of a unit's code takes.
    pub largest_frame_bytes: usize,
    /// The machine code that is in memory.
    pub code_bytes: usize,
    /// Its metadata.
    pub metadata_bytes: usize,
    /// Its exits, taken or not.
    pub exit_sites: usize,
}

impl OrZero for ripcord_statistics {}

/// A JIT's figures, or zeros after an error.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_get_statistics(jit: *const ripcord_jit) -> ripcord_statistics {
    with_jit(jit, |jit| {
        let tier = jit.tier.try_borrow()?;
        let memory = tier.runtime.statistics();
        Ok(ripcord_statistics {
            invalidated: memory.invalidated,
            largest_frame_bytes: tier.largest_stack_bytes(),
            code_bytes: memory.code_bytes,
            metadata_bytes: memory.metadata_bytes,
            exit_sites: memory.exit_sites,
            ..jit.totals.get()
        })
    })
}
