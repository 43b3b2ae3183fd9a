//! Turns the faults of compiled code into exits, and passes all others on to whoever had them before.
//!
//! The handler only moves the program counter. It stays installed for the life of the process, since a
//! later handler may be passing faults on to it. So the library that holds it must stay too.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sigaction, siginfo_t, ucontext_t};
use ripcord_core::runtime::{Refusal, Trap, TrapKind};

use crate::mapping::checked;
use crate::{forks, library, ranges, stacks};

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// A signal that we handle.
struct Caught {
    signal: c_int,
    /// The action that ours replaced.
    previous: OnceLock<sigaction>,
    /// Whether that has given way to the default action, as a handler that runs once does.
    is_spent: AtomicBool,
}

impl Caught {
    const fn new(signal: c_int) -> Self {
        Self { signal, previous: OnceLock::new(), is_spent: AtomicBool::new(false) }
    }
}

static SIGNALS: [Caught; 3] =
    [Caught::new(libc::SIGSEGV), Caught::new(libc::SIGBUS), Caught::new(libc::SIGFPE)];

thread_local! {
    static IS_PREPARED: Cell<bool> = const { Cell::new(false) };
}

/// Makes sure that the calling thread's faults reach the handler.
pub(crate) fn catch_faults() -> Result<(), Refusal> {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    prepare_thread()?;
    if !IS_INSTALLED.load(Ordering::Acquire) {
        install()?;
        IS_INSTALLED.store(true, Ordering::Release);
    }
    Ok(())
}

/// Makes sure that they will once the handler is installed, by whichever thread.
pub(crate) fn prepare_thread() -> Result<(), Refusal> {
    if !IS_PREPARED.get() {
        // Without its bounds, an exit near the end of the stack would crash.
        stacks::own()?;
        stacks::provide_alternate()?;
        unblock();
        IS_PREPARED.set(true);
    }
    Ok(())
}

/// After a refusal, the next call goes on with the signals that are left.
fn install() -> Result<(), Refusal> {
    static HANDLED: Mutex<usize> = Mutex::new(0);
    library::keep_own_loaded();
    let _forks = forks::delay();
    let mut handled = HANDLED.lock().unwrap_or_else(PoisonError::into_inner);
    for Caught { signal, previous, .. } in &SIGNALS[*handled..] {
        let mut action = current_action(*signal)?;
        previous.get_or_init(|| action);
        // The mask and the other flags stay, as the previous handler expects them.
        action.sa_sigaction = handle as Handler as usize;
        action.sa_flags &= !libc::SA_RESETHAND;
        action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK;
        // SAFETY: the handler has the type that the flags say, and the previous one is known before it can run.
        checked(unsafe { sigaction(*signal, &action, ptr::null_mut()) })?;
        *handled += 1;
    }
    Ok(())
}

fn current_action(signal: c_int) -> Result<sigaction, Refusal> {
    // SAFETY: zeros are a valid action, and asking changes nothing.
    unsafe {
        let mut action = mem::zeroed();
        checked(sigaction(signal, ptr::null(), &mut action)).map(|()| action)
    }
}

/// A fault whose signal is blocked kills the process, and thread pools often block every signal.
fn unblock() {
    // SAFETY: zeros are the empty set.
    unsafe {
        let mut set = mem::zeroed();
        for caught in &SIGNALS {
            libc::sigaddset(&mut set, caught.signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Does work that no handler on this thread may see half done.
pub(crate) fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are the empty set, and the calls write only to the locals.
    let before = unsafe {
        let (mut all, mut before) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are the kernel's arguments for this thread's signal.
    unsafe {
        if recover(&*info, &mut *context.cast()).is_none() {
            pass_on(signal, info, context);
        }
    }
}

/// Whether a process sent the signal, or the kernel did to warn of bad memory. The instruction at which it
/// arrived then did nothing wrong.
fn was_sent(info: &siginfo_t) -> bool {
    info.si_code <= libc::SI_USER
        || (info.si_signo, info.si_code) == (libc::SIGBUS, libc::BUS_MCEERR_AO)
}

/// # Safety
///
/// The arguments must be those of the signal that the calling thread is handling.
unsafe fn recover(info: &siginfo_t, context: &mut ucontext_t) -> Option<()> {
    let registers = &mut context.uc_mcontext.gregs;
    let [program_counter, stack_pointer, thread] = [libc::REG_RIP, libc::REG_RSP, libc::REG_R15]
        .map(|register| registers[register as usize] as usize);
    let kind = match (info.si_signo, info.si_code) {
        (libc::SIGFPE, _) => TrapKind::Division,
        (_, libc::SI_KERNEL) => TrapKind::Protection,
        // SAFETY: the other two signals have the field.
        _ => TrapKind::Page(unsafe { info.si_addr() }.addr()),
    };
    let is_wild_jump = kind == TrapKind::Page(program_counter);
    if was_sent(info) || is_wild_jump || !ranges::contains(program_counter) {
        return None;
    }
    let trap = Trap { program_counter, stack_pointer, kind };
    // SAFETY: an instruction in a reservation has faulted, and returning resumes as told.
    let resumption = unsafe { trap.recover(ptr::with_exposed_provenance_mut(thread)) }?;
    registers[libc::REG_RIP as usize] = resumption as i64;
    Some(())
}

/// Does what the kernel would have done without our handler.
///
/// # Safety
///
/// As for [`recover`].
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(caught) = SIGNALS.iter().find(|caught| caught.signal == signal) else { return };
    let Some(&previous) = caught.previous.get() else { return };
    let has_handler = ![SIG_DFL, SIG_IGN].contains(&previous.sa_sigaction);
    let runs_once = has_handler && previous.sa_flags & libc::SA_RESETHAND != 0;
    let is_spent = caught.is_spent.fetch_or(runs_once, Ordering::Relaxed);
    // SAFETY: the flags say which type the handler has, and these calls are allowed in a handler.
    unsafe {
        match if is_spent { SIG_DFL } else { previous.sa_sigaction } {
            SIG_IGN if was_sent(&*info) => {}
            SIG_DFL | SIG_IGN => {
                libc::signal(signal, SIG_DFL);
                // An instruction faults again by itself, which leaves its details in the core dump.
                if was_sent(&*info) || (*info).si_code == libc::SI_KERNEL {
                    libc::raise(signal);
                }
            }
            handler => {
                let before = current_action(signal);
                if previous.sa_flags & libc::SA_SIGINFO == 0 {
                    mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
                } else {
                    mem::transmute::<usize, Handler>(handler)(signal, info, context);
                }
                // A handler that removes or renews itself has displaced ours, and any later one.
                if let (Ok(before), Ok(after)) = (before, current_action(signal))
                    && after.sa_sigaction != before.sa_sigaction
                    && [SIG_DFL, handler].contains(&after.sa_sigaction)
                {
                    caught.is_spent.store(after.sa_sigaction == SIG_DFL, Ordering::Relaxed);
                    sigaction(signal, &before, ptr::null_mut());
                }
            }
        }
    }
}
