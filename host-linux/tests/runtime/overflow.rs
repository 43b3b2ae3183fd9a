//! Running out of stack, in every place where that can happen.

use std::hint::black_box;
use std::{mem, ptr, thread};

use ripcord_core::ir::Type::{I64, Traced};
use ripcord_core::ir::{AliasClass, Builder, Check, Opcode, Reason, Site, Value};
use ripcord_core::runtime::{CodeId, EnterError, Outcome, Stack, Thread};

use crate::machine::{EXITED, Machine, state};
use crate::recursion::{
    ENDLESS, implicit_check, recursive, survive_overflows, take_stack, trusting_the_guard_page,
};

const STACK_BYTES: usize = 256 << 10;

/// Runs a test with each way to make an implicit check.
fn on_stack(bytes: usize, test: fn(&mut Machine)) {
    for machine in [Machine::new, trusting_the_guard_page] {
        let thread = thread::Builder::new().stack_size(bytes);
        thread.spawn(move || test(&mut machine())).unwrap().join().unwrap();
    }
}

fn on_small_stack(test: fn(&mut Machine)) {
    on_stack(STACK_BYTES, test);
}

fn use_native_stack() {
    black_box(&mut [0u8; 32 << 10]);
}

#[test]
fn both_kinds_of_check_work_on_large_and_small_stacks() {
    for bytes in [48 << 10, STACK_BYTES, 16 << 20] {
        on_stack(bytes, survive_overflows);
    }
}

#[test]
fn a_thread_that_c_made_with_every_signal_blocked_can_run_code_installed_by_another() {
    extern "C" fn start(job: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: zeros are a set of signals, and the job's owner waits for this thread.
        let (machine, code) = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
            &mut *job.cast::<(Machine, CodeId)>()
        };
        machine.thread = Thread::new(&mut machine.runtime);
        assert_eq!(machine.enter(*code, &[ENDLESS]), Err(EnterError::Abandoned));
        survive_overflows(machine);
        job
    }
    let mut machine = trusting_the_guard_page();
    let code = recursive(&mut machine, implicit_check, |_, x| x);
    let (mut job, mut thread) = ((machine, code), 0);
    // SAFETY: the job is not touched until the thread has ended.
    unsafe {
        assert_eq!(libc::pthread_create(&mut thread, ptr::null(), start, (&raw mut job).cast()), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
    assert_eq!(job.0.runtime.exit_counts(code).unwrap()[0].faults, 1);
}

#[test]
fn an_explicit_check_resumes_at_the_limit_that_was_set() {
    on_small_stack(|machine| {
        let top = |b: &mut Builder<'_>, depth| {
            let here = state(b, 0, &[depth]);
            b.check_stack(Site::at(here).checked(Check::Implicit));
        };
        let code = recursive(machine, top, |_, x| x);
        machine.on_exit(|_, _| {
            use_native_stack();
            Outcome::value(0)
        });
        let (stack, depth) = (machine.thread.stack(), machine.run(code, &[ENDLESS]));
        assert_eq!(machine.log, [format!("0@0[{}]", !depth as i64)]);
        let frame = machine.runtime.code(code).unwrap().stack_bytes();
        machine.thread.set_stack(stack.with_limit(stack.limit() + 10 * frame));
        assert_eq!(machine.run(code, &[ENDLESS]), depth - 10);
    });
}

#[test]
fn no_size_of_frame_steps_over_the_guard_page() {
    on_small_stack(|machine| {
        machine.on_exit(|_, _| Outcome::Abandon);
        for bytes in (4000..4200).step_by(8).chain([8, 8184, 8192, 100_000, 2 * STACK_BYTES as u32])
        {
            let top = |b: &mut Builder<'_>, depth| {
                implicit_check(b, depth);
                take_stack(b, bytes, depth);
            };
            let code = recursive(machine, top, |_, x| x);
            assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::Abandoned), "{bytes}");
        }
    });
}

/// What happens as `leaf` is called ever deeper beneath frames with implicit checks, without repeats.
fn outcomes_by_depth(machine: &mut Machine, leaf: CodeId) -> Vec<String> {
    machine.on_exit(|machine, exit| {
        use_native_stack();
        machine.log.push(format!(
            "{:?}{}",
            exit.reason,
            if exit.dropped { " dropped" } else { "" }
        ));
        Outcome::value(EXITED)
    });
    let leaf = machine.unary_callee(leaf);
    let code = recursive(machine, implicit_check, |b, zero| b.call(leaf, &[zero]));
    let mut outcomes: Vec<String> = Vec::new();
    for depth in 0.. {
        let result = machine.enter(code, &[depth]).map(|[result, _]| result - depth);
        let exit = machine.log.split_off(0).pop().unwrap_or("no exit".into());
        outcomes.push(format!("{exit}, {result:?}"));
        if exit == "Custom(1) dropped" {
            break;
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes.pop().unwrap(), "Custom(1) dropped, Err(Abandoned)");
    outcomes
}

const UNREPORTED: &str = "no exit, Err(StackOverflow)";

/// What happens to a leaf that meets the guard page, if its callers let it get that far.
fn at_the_guard_page(machine: &Machine) -> Option<&'static str> {
    machine.compiler.options.guard_page_checks.then_some(UNREPORTED)
}

#[test]
fn an_exit_with_values_and_no_room_for_its_handler_is_an_error() {
    on_small_stack(|machine| {
        let leaf = machine.exiting(&[I64], |_, p| vec![p[0].into()]);
        assert_eq!(outcomes_by_depth(machine, leaf), ["Guard, Ok(777)", UNREPORTED]);
    });
}

#[test]
fn an_exit_without_values_is_reported_once_dropping_its_frames_has_made_room() {
    on_small_stack(|machine| {
        let leaf = machine.unary(|b, zero| {
            let site = Site::stateless(Reason::Raise).checked(Check::Implicit);
            b.checked_division(Opcode::UnsignedDiv, zero, zero, site)
        });
        let mut expected = vec!["Raise, Ok(777)", "Raise dropped, Err(Abandoned)"];
        expected.extend(at_the_guard_page(machine));
        assert_eq!(outcomes_by_depth(machine, leaf), expected);
    });
}

#[test]
fn a_function_that_calls_native_code_keeps_room_for_it_at_any_depth() {
    on_small_stack(|machine| {
        let callback = machine.callback;
        machine.on_call(|_, argument| {
            use_native_stack();
            argument
        });
        let leaf = machine.unary(|b, zero| {
            b.check_stack(Site::stateless(Reason::Raise).checked(Check::Implicit));
            callback.call(b, zero)
        });
        let mut expected =
            vec!["no exit, Ok(0)", "Raise, Ok(777)", "Raise dropped, Err(Abandoned)"];
        expected.extend(at_the_guard_page(machine));
        assert_eq!(outcomes_by_depth(machine, leaf), expected);
    });
}

#[test]
fn handlers_that_keep_entering_again_are_refused_before_the_stack_ends() {
    on_small_stack(|machine| {
        let code = machine.zero_or_exit();
        machine.on_exit(move |machine, _| match machine.enter(code, &[1]) {
            Ok(results) => Outcome::Return(results),
            Err(error) => Outcome::value((error == EnterError::StackOverflow).into()),
        });
        assert_eq!(machine.run(code, &[1]), 1);
        assert!(machine.log.len() > 10);
    });
}

#[test]
fn an_exit_on_a_stack_that_the_thread_does_not_know_is_taken_as_usual() {
    let mut machine = Machine::new();
    let code = machine.zero_or_exit();
    let large = machine.unary(|b, x| {
        take_stack(b, 10_000, x);
        x
    });
    let above = (&raw const machine).addr() + STACK_BYTES;
    machine.thread.set_stack(Stack::new(above..above + STACK_BYTES));
    assert_eq!([code, large].map(|code| machine.run(code, &[1])), [EXITED, 1]);
}

#[test]
fn dropping_frames_leaves_the_frames_and_roots_of_outer_activations() {
    on_small_stack(|machine| {
        let callback = machine.callback;
        let endless = recursive(machine, implicit_check, |_, x| x);
        let endless = machine.unary_callee(endless);
        let holder = |machine: &mut Machine, then: &dyn Fn(&mut Builder<'_>, Value)| {
            machine.define(&[Traced, I64], &[I64], |b, p| {
                callback.call(b, p[1]);
                then(b, p[1]);
                let payload = b.load(I64, AliasClass::ANY, p[0], 0);
                b.ret(&[payload]);
            })
        };
        let inner = holder(machine, &|b, depth| _ = b.call(endless, &[depth]));
        let outer = holder(machine, &|_, _| {});
        machine.on_call(move |machine, depth| {
            if depth == 0 {
                let lost = machine.heap.allocate(1);
                assert_eq!(machine.enter(inner, &[lost, ENDLESS]), Err(EnterError::Abandoned));
                assert_eq!(machine.collect(), 1);
            }
            0
        });
        machine.on_exit(move |machine, _| {
            let frames: Vec<_> =
                machine.thread.compiled_frames().map(|frame| frame.code()).collect();
            assert_eq!((frames, machine.thread.depth(), machine.collect()), (vec![outer], 2, 1));
            Outcome::value(EXITED)
        });
        let kept = machine.heap.allocate(42);
        assert_eq!((machine.run(outer, &[kept, 0]), machine.log.len()), (42, 1));
    });
}
