//! Units: counting, compiling when that pays, and invalidating.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::mem::MaybeUninit;

use ripcord_core::ir::{Assumption, Callee, Entry, limits};
use ripcord_core::tier::{Costs, Decision, Fallback, Size, Tier, Unit};

use crate::compile::{Source, ripcord_code, ripcord_source};
use crate::id::{Id, ripcord_callee, ripcord_unit};
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::required;
use crate::status::*;
use crate::thread::{ripcord_thread, with_thread_and_jit};

/// A row of a JIT's units, which has the number of the tier's.
pub(crate) struct UnitData {
    unit: Unit,
    source: Rc<Source>,
    /// For a loop, the function that it is in.
    function: Option<ripcord_unit>,
    /// For a function, its loops.
    loops: core::cell::RefCell<Vec<ripcord_unit>>,
}

impl ripcord_jit {
    #[inline]
    fn unit(&self, unit: ripcord_unit) -> Result<Unit> {
        Ok(self.units.try_borrow()?.get(unit)?.unit)
    }

    pub(crate) fn entry(&self, unit: ripcord_unit) -> Result<Entry> {
        let entry = self.tier.try_borrow()?.entry(self.unit(unit)?);
        entry.ok_or_else(|| RIPCORD_BAD_ARGUMENT.because("the unit has not been given an entry"))
    }
}

#[inline]
fn with_unit<T: Reply>(
    jit: *const ripcord_jit,
    unit: ripcord_unit,
    work: impl FnOnce(&mut Tier, Unit) -> T,
) -> T::C {
    with_jit(jit, |jit| Ok(work(&mut *jit.tier.try_borrow_mut()?, jit.unit(unit)?)))
}

/// A function or a loop, for the JIT to compile once it is hot.
#[repr(C)]
pub struct ripcord_unit_info {
    pub source: ripcord_source,
    /// For a loop, the function or loop that it lies directly within. For a function, zero.
    pub outer: ripcord_unit,
    /// Roughly how many bytecode instructions it translates.
    pub instructions: usize,
    /// Roughly how many slots its interpreter frame has.
    pub slots: usize,
}

/// Adds a unit, which starts cold, or returns the zero unit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_add_unit(
    jit: *mut ripcord_jit,
    info: Option<&ripcord_unit_info>,
) -> ripcord_unit {
    with_jit(jit, |jit| {
        let info = required(info)?;
        // SAFETY: C's promise about pointers.
        let source = Rc::new(unsafe { info.source.read(jit) }?);
        let (mut tier, mut units) = (jit.tier.try_borrow_mut()?, jit.units.try_borrow_mut()?);
        let size = Size {
            instructions: info.instructions.min(limits::INSTRUCTIONS),
            slots: info.slots.min(limits::STATE_SLOTS),
        };
        let (unit, function) = match info.outer.given() {
            None => (tier.add_function(size), None),
            Some(id) => {
                let outer = units.get(id)?;
                (tier.add_loop(outer.unit, size), outer.function.or(Some(id)))
            }
        };
        let data = UnitData { unit, source, function, loops: Default::default() };
        let id: ripcord_unit = units.insert(unit.number() as usize, data);
        if let Some(function) = function {
            units.get(function)?.loops.borrow_mut().push(id);
        }
        Ok(id)
    })
}

fn check_function(data: &UnitData) -> Result<&UnitData> {
    if data.function.is_none() {
        Ok(data)
    } else {
        Err(RIPCORD_BAD_ARGUMENT.because("the unit is a loop"))
    }
}

/// Removes a function that will not be called again, with its loops, its code and its entry. Frames that are running go on.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_remove_unit(
    jit: *mut ripcord_jit,
    function: ripcord_unit,
) -> ripcord_status {
    with_jit(jit, |jit| {
        let (mut tier, mut units) = (jit.tier.try_borrow_mut()?, jit.units.try_borrow_mut()?);
        let data = check_function(units.get(function)?)?;
        tier.remove(data.unit);
        data.loops
            .take()
            .into_iter()
            .chain([function])
            .try_for_each(|id| units.remove(id).map(drop))
    })
}

/// How compiled code calls a function that has no code: through a helper that interprets it.
#[repr(C)]
pub struct ripcord_fallback {
    /// A C function of the context, `number` as a 32-bit integer, and the function's own arguments. It is declared never to
    /// fail, and with effects that include RIPCORD_MAY_INVALIDATE. ripcord_context_user() gives it the user pointer.
    pub helper: ripcord_callee,
    /// Whether the helper does without `number`. Functions of one signature then share their fallback's code.
    pub omits_number: bool,
    pub number: u32,
    /// Whether to exit, with RIPCORD_REASON_CALLEE_FAILED and no frames, if the helper's first result is `sentinel`.
    pub exits_on_sentinel: bool,
    pub sentinel: u64,
}

/// Gives a function the entry through which compiled code calls it. That leads to its code whenever it has some, and otherwise
/// to the fallback. This compiles, so a translation cannot call it.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_add_entry(
    jit: *mut ripcord_jit,
    function: ripcord_unit,
    fallback: Option<&ripcord_fallback>,
) -> ripcord_status {
    with_jit(jit, |jit| {
        let (given, units) = (required(fallback)?, jit.units.try_borrow()?);
        let data = check_function(units.get(function)?)?;
        let helper = Callee::numbered(jit.stamp.number(given.helper)?);
        let mut fallback = Fallback::new(helper, &data.source.signature);
        if !given.omits_number {
            fallback = fallback.with_number(given.number);
        }
        if given.exits_on_sentinel {
            fallback = fallback.with_exit_on(given.sentinel);
        }
        let (compiler, schema) =
            (&mut *jit.compiler.try_borrow_mut()?, &jit.declared.try_borrow()?.schema);
        jit.tier.try_borrow_mut()?.create_entry(data.unit, fallback, compiler, schema)?;
        Ok(())
    })
}

/// The address of the word that holds where a function's entry leads, or zero. Code can load that word and call it as
/// RIPCORD_TARGET_INDIRECT_COMPILED, with no call in between that may invalidate.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_entry_cell(jit: *const ripcord_jit, function: ripcord_unit) -> u64 {
    with_jit(jit, |jit| Ok(jit.tier.try_borrow()?.runtime.entry_cell(jit.entry(function)?)?))
}

/// The callbacks that measure costs.
struct Measures<'a>(&'a ripcord_jit, *mut c_void);

impl Measures<'_> {
    fn data(&self, unit: Unit) -> Option<*mut c_void> {
        self.0
            .units
            .borrow()
            .at::<ripcord_unit>(unit.number() as usize)
            .map(|row| row.1.source.data)
    }
}

impl Costs for Measures<'_> {
    fn work(&self) -> Option<u64> {
        Some(self.0.config.callbacks.work_done?(self.1))
    }

    fn price(&self, unit: Unit) -> Option<u64> {
        Some(self.0.config.callbacks.price?(self.1, self.data(unit)?))
    }

    fn is_brief(&self, function: Unit) -> bool {
        let question = self.0.config.callbacks.is_brief.zip(self.data(function));
        question.is_some_and(|(is_brief, data)| is_brief(self.1, data))
    }
}

/// Counts a call or an iteration, and compiles the unit if it is time. If `code` is then set, enter it. Otherwise go on
/// interpreting, after an error too: a unit that fails to compile stays interpreted.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_decide(
    thread: *mut ripcord_thread,
    unit: ripcord_unit,
    code: Option<&mut MaybeUninit<ripcord_code>>,
) -> ripcord_status {
    let result = code.map(|result| result.write(ripcord_code::default()));
    with_thread_and_jit(thread, |thread, jit| {
        let (result, compiler) = (required(result)?, &mut *jit.compiler.try_borrow_mut()?);
        let decision =
            jit.tier.try_borrow_mut()?.decide(jit.unit(unit)?, &Measures(jit, thread.user));
        match decision {
            Decision::Interpret => {}
            Decision::Enter(code) => *result = code.into(),
            Decision::Compile(job) => {
                let source = jit.units.borrow().get(unit)?.source.clone();
                *result = jit.run_job(thread, &source, job, compiler)?.into();
            }
        }
        Ok(())
    })
}

/// Breaks an assumption, and discards the code that relied on it. Call it before the fact changes. If it fails, frames that
/// are running that code would not notice the change.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_invalidate(jit: *mut ripcord_jit, assumption: u32) -> ripcord_status {
    with_jit(jit, |jit| Ok(_ = jit.tier.try_borrow_mut()?.invalidate(Assumption(assumption))?))
}

/// False once a unit has been wrong too often. Its translation should then neither guess nor assume.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_may_guess(jit: *const ripcord_jit, unit: ripcord_unit) -> bool {
    with_unit(jit, unit, |tier, unit| tier.may_guess(unit))
}

/// The calls or iterations that were left to the interpreter, and so are in its feedback.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_runs(jit: *const ripcord_jit, unit: ripcord_unit) -> u64 {
    with_unit(jit, unit, |tier, unit| tier.runs(unit))
}

/// A unit's code, or zeros. This counts nothing.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_code_of(jit: *const ripcord_jit, unit: ripcord_unit) -> ripcord_code {
    with_unit(jit, unit, |tier, unit| {
        tier.code(unit).map_or_else(ripcord_code::default, ripcord_code::from)
    })
}

/// Gives up a unit's code, if it has any, as when you know that you can do better.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_discard_code(
    jit: *mut ripcord_jit,
    unit: ripcord_unit,
) -> ripcord_status {
    with_unit(jit, unit, |tier, unit| tier.discard(unit))
}

/// Makes a unit hot at once, unless its code has ever been discarded.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_hasten(jit: *mut ripcord_jit, unit: ripcord_unit) -> ripcord_status {
    with_unit(jit, unit, |tier, unit| tier.hasten(unit))
}

/// Leaves a unit's next few runs to the interpreter, as when its code cannot be entered just now.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pause(jit: *mut ripcord_jit, unit: ripcord_unit) -> ripcord_status {
    with_unit(jit, unit, |tier, unit| tier.pause(unit))
}

/// Pauses a unit for compiled callers too, until the interpreter next enters its code.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_divert(jit: *mut ripcord_jit, unit: ripcord_unit) -> ripcord_status {
    with_unit(jit, unit, |tier, unit| tier.divert(unit))
}
