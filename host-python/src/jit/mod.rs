//! The JIT's state, and the life of a code object in it: armed, warm, instrumented, gone.

mod allocator;
mod backend;
mod budget;
mod compile;
mod context;
mod exit;

pub(crate) mod helpers;
mod names;

pub(crate) mod report;
pub(crate) mod returns;
mod run;
mod settings;
pub(crate) mod shortage;

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use ripcord_core::ir::Assumption;

use self::backend::Backend;
pub(crate) use self::backend::unit_signature;
use self::budget::Budget;
pub(crate) use self::compile::{start_again, urge};
pub(crate) use self::context::{Context, alarms};
pub(crate) use self::exit::reasons;
use self::names::Names;
pub(crate) use self::returns::raise;
pub(crate) use self::run::{
    Ending, Next, Plan, RECURSION_MARGIN, finish, may_run, notice_changes, plan, run_frame,
    run_linked_frame, run_new_frame,
};
pub(crate) use self::settings::Settings;
use crate::cpython::*;
use crate::profile::Profile;
use crate::quiet::freeing;
use crate::{classes, executors, watchers};

struct Jit {
    is_enabled: bool,
    settings: Settings,
    interpreter: *mut Interpreter,
    /// Every code object that has been armed.
    codes: HashMap<*mut Code, Option<Rc<Profile>>>,
    /// Those that have just lost their executors.
    disarmed: HashSet<*mut Code>,
    /// By number.
    profiles: Vec<Option<Rc<Profile>>>,
    vacant_numbers: Vec<u32>,
    has_chores: bool,
    /// Whether all code has been disarmed for a hook on frames. We do not hear when that goes.
    is_hooked: bool,
    attention: Attention,
    budget: Budget,
}

/// Which code is counted. Most programs are over before counting all of it could pay.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attention {
    /// Of imported code, only what [can repeat by itself](watchers::code), and what recorded code calls.
    Dozing,
    /// The rest is about to be looked for.
    Waking,
    Awake,
}

static JIT: Global<Option<Jit>> = Global::new(None);
/// Why it cannot be switched on, although it has been set up.
static OBJECTION: Global<Option<&str>> = Global::new(None);
static NAMES: Global<Option<Names>> = Global::new(None);

#[inline]
unsafe fn jit<'a>() -> &'a mut Jit {
    JIT.get().as_mut().unwrap_unchecked()
}

#[inline]
pub(crate) unsafe fn settings<'a>() -> &'a Settings {
    &jit().settings
}

pub(crate) unsafe fn names<'a>() -> &'a Names {
    NAMES.get().get_or_insert_with(|| Names::new())
}

#[inline]
pub(crate) unsafe fn interpreter() -> *mut Interpreter {
    jit().interpreter
}

/// The settings of the first call stay.
pub(crate) unsafe fn enable(settings: Settings) -> Result<(), &'static str> {
    if JIT.get().is_none() {
        *JIT.get() = Some(Jit {
            is_enabled: false,
            budget: Budget::new(),
            attention: if settings.fixed_threshold.is_some() {
                Attention::Awake
            } else {
                Attention::Dozing
            },
            settings,
            interpreter: ffi::PyInterpreterState_Main().cast(),
            codes: HashMap::new(),
            disarmed: HashSet::new(),
            profiles: Vec::new(),
            vacant_numbers: Vec::new(),
            has_chores: false,
            is_hooked: false,
        });
        *OBJECTION.get() = start().err();
    }
    OBJECTION.get().map_or(Ok(()), Err)?;
    if !std::mem::replace(&mut jit().is_enabled, true) {
        shortage::reserve();
        run::accept_allocator();
        rearm();
        watchers::code::adopt_existing();
    }
    Ok(())
}

unsafe fn start() -> Result<(), &'static str> {
    extern "C" fn at_exit() {
        // SAFETY: the interpreter has ended, so no other thread can take the GIL.
        unsafe {
            jit().is_enabled = false;
            report::at_exit();
            *OBJECTION.get() = Some("Python has been started a second time in this process");
        }
    }
    if !executors::prepare() || !classes::prepare() {
        ffi::PyErr_Clear();
        return Err(
            "this interpreter's internals differ from those of the one that it was built for",
        );
    } else if !watchers::globals::watch() || !watchers::code::watch() {
        return Err("other extensions have taken all of CPython's watchers");
    }
    crate::slots::take_over();
    crate::consumers::prepare();
    ffi::Py_AtExit(Some(at_exit));
    Ok(())
}

pub(crate) unsafe fn disable() {
    if JIT.get().as_mut().is_some_and(|jit| std::mem::take(&mut jit.is_enabled)) {
        executors::withdraw_sentry();
        disarm_all();
    }
}

unsafe fn disarm_all() {
    for code in jit().codes.keys().copied().collect::<Vec<_>>() {
        executors::disarm(code);
        lose(code);
    }
}

/// How many times longer than usual code is left alone between recordings.
unsafe fn patience() -> u32 {
    settings().fixed_threshold.map_or_else(|| jit().budget.patience(), |_| 1)
}

/// Likewise before the first recording.
pub(crate) unsafe fn patience_with_cold_code() -> u32 {
    settings().fixed_threshold.map_or_else(|| jit().budget.patience_with_cold_code(), |_| 1)
}

#[inline]
pub(crate) unsafe fn is_dozing() -> bool {
    jit().attention == Attention::Dozing
}

#[inline]
unsafe fn wake() {
    if is_dozing() {
        jit().attention = Attention::Waking;
        request_chores();
    }
}

/// Starts to count a code object's runs.
pub(crate) unsafe fn adopt(code: *mut Code) {
    if !jit().is_enabled || !shortage::reserve() || knows(code) {
        return;
    }
    if (*code).monitoring.is_null() && !jit().is_hooked {
        executors::arm(code).then(|| jit().codes.insert(code, None));
    } else {
        jit().codes.insert(code, None);
        lose(code);
    }
}

/// Of code that has had a profile, even if it has no executors now.
pub(crate) unsafe fn known_profile(code: *mut Code) -> Rc<Profile> {
    jit().codes[&code].clone().expect("a profile lasts as long as its code")
}

pub(crate) unsafe fn knows(code: *mut Code) -> bool {
    jit().codes.contains_key(&code)
}

/// The code object is about to be freed.
pub(crate) unsafe fn forget(code: *mut Code) {
    let Some(profile) = jit().codes.remove(&code) else { return };
    jit().disarmed.remove(&code);
    if let Some(profile) = profile {
        report::keep_explanation(&profile);
        invalidate_profile(&profile);
        jit().profiles[profile.number as usize] = None;
        jit().vacant_numbers.push(profile.number);
    }
}

/// The code object's executors are gone, and some tool may be about to watch it. So all compiled frames must exit as soon
/// as they run again.
pub(crate) unsafe fn lose(code: *mut Code) {
    // Whoever has held on to an old executor may free it at any time.
    let Some(profile) = jit().codes.get(&code).filter(|_| !executors::is_armed(code)).cloned()
    else {
        return;
    };
    jit().disarmed.insert(code);
    if let Some(profile) = profile {
        profile.is_armed.set(false);
        invalidate_profile(&profile);
    }
    context::alarm_all();
    if jit().is_enabled && !(jit().is_hooked && has_hook()) {
        request_chores();
    }
}

unsafe fn has_hook() -> bool {
    (*jit().interpreter).eval_frame != 0
}

/// Has some thread call us when it next answers requests, which is where any Python code can run.
pub(crate) unsafe fn request_chores() {
    unsafe extern "C" fn do_chores(_: *mut c_void) -> c_int {
        jit().has_chores = false;
        rearm();
        if jit().attention == Attention::Waking {
            jit().attention = Attention::Awake;
            watchers::code::adopt_existing();
        }
        freeing::release_deferred();
        0
    }
    if !jit().has_chores && _PyRuntime.finalizing == 0 {
        jit().has_chores =
            _PyEval_AddPendingCall(jit().interpreter, do_chores, std::ptr::null_mut(), 0) == 0;
    }
}

/// Gives executors back to the code that has lost them.
unsafe fn rearm() {
    let is_silent = |monitors: &[u8]| monitors.iter().all(|&tools| tools == 0);
    if !jit().is_enabled {
        return;
    } else if has_hook() {
        if !std::mem::replace(&mut jit().is_hooked, true) {
            disarm_all();
        }
        return;
    }
    jit().is_hooked = false;
    executors::post_sentry();
    for code in std::mem::take(&mut jit().disarmed) {
        executors::disarm(code);
        let is_free = is_silent(&(*jit().interpreter).monitors)
            && _Py_Instrument(code, jit().interpreter) == 0
            && (*code).monitoring.as_ref().is_none_or(|monitoring| is_silent(&monitoring.active));
        if !is_free {
            ffi::PyErr_Clear();
            executors::post_lookout(code);
        } else if executors::arm(code) {
            executors::arm_loops(code);
            if let Some(profile) = jit().codes[&code].clone() {
                profile.is_armed.set(true);
                executors::attach(&profile);
            }
        }
    }
}

/// The profile of a code object that is armed or can be, which this makes if need be.
pub(crate) unsafe fn profile(code: *mut Code) -> Option<Rc<Profile>> {
    if !executors::is_armed(code) {
        adopt(code);
    }
    if !executors::is_armed(code) || !shortage::has_reserve() {
        return None;
    } else if let Some(profile) = jit().codes.get(&code)? {
        return Some(profile.clone());
    } else if (*jit().interpreter).has_own_jit {
        // CPython switches it on only after the `.pth` files have run.
        crate::module::apologize(probe::OWN_JIT);
        disable();
        return None;
    }
    let number = jit().vacant_numbers.pop().unwrap_or_else(|| {
        jit().profiles.push(None);
        jit().profiles.len() as u32 - 1
    });
    let profile = match Profile::new(number, code, jit().interpreter) {
        Ok(profile) => Rc::new(profile),
        Err(reason) => {
            jit().vacant_numbers.push(number);
            report::refuse_code(code, &reason);
            executors::disarm(code);
            return None;
        }
    };
    profile.units.iter().for_each(|unit| unit.to_record.set(settings().recorded_runs()));
    jit().profiles[number as usize] = Some(profile.clone());
    jit().codes.insert(code, Some(profile.clone()));
    executors::attach(&profile);
    Some(profile)
}

/// That of a code object that is alive.
pub(crate) unsafe fn numbered(number: u32) -> Rc<Profile> {
    jit().profiles[number as usize].clone().expect("a frame keeps its code object alive")
}

pub(crate) unsafe fn was_compiled(code: *mut Code) -> bool {
    JIT.get()
        .as_ref()
        .and_then(|jit| jit.codes.get(&code)?.as_ref())
        .is_some_and(|profile| profile.was_compiled.get())
}

pub(crate) unsafe fn invalidate(assumption: Assumption) {
    let Some(Backend { tier, .. }) = backend::existing() else { return };
    match tier.invalidate(assumption) {
        Ok(units) => report::counters().invalidations += units as u64,
        // The code that is running has not been patched.
        Err(_) => context::alarm_all(),
    }
}

/// Throws away all code that has the code object in it or calls it directly. That is no fault of its units, so they start afresh.
pub(crate) unsafe fn invalidate_profile(profile: &Profile) {
    crate::generators::forget(profile);
    if profile.was_compiled.get() || profile.units[0].tier.get().is_some() {
        invalidate(profile.assumption());
    }
    if let (Some(function), Some(backend)) = (profile.units[0].tier.get(), backend::existing()) {
        backend.tier.remove(function);
    }
    for unit in &profile.units {
        unit.cell.set(0);
        unit.tier.set(None);
    }
}
