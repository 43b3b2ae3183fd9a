//! Polls: stopping compiled loops that never end.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread;

use ripcord_core::ir::{AliasClass, Builder, PollWord, Reason, Type};
use ripcord_core::runtime::{CodeId, Interrupter, Outcome};

use crate::machine::{Machine, state};

/// Counts for ever, after one call of the callback. Its exit gives whether stress forced it.
fn endless_loop(machine: &mut Machine) -> CodeId {
    let callback = machine.callback;
    machine.on_exit(|_, exit| {
        assert_eq!(exit.reason, Reason::Interrupted);
        Outcome::value(exit.forced.into())
    });
    machine.define(&[Type::I64], &[Type::I64], |b, p| {
        let (header, count) = (b.block(), b.variable(Type::I64));
        let step = callback.call(b, p[0]);
        b.set(count, step);
        b.jump(header, &[]);
        b.switch_to(header);
        let old = b.get(count);
        let here = state(b, 5, &[old]);
        b.poll(here);
        let new = b.add(old, step);
        b.set(count, new);
        b.jump(header, &[]);
    })
}

/// Runs `stop` on another thread once the code has started.
fn run_until(machine: &mut Machine, stop: impl FnOnce() + Send) {
    let (code, (started, start)) = (endless_loop(machine), mpsc::channel());
    machine.on_call(move |_, step| started.send(()).map_or(0, |()| step));
    thread::scope(|scope| {
        scope.spawn(move || start.recv().map(|()| stop()));
        assert_eq!(machine.run(code, &[1]), 0);
    });
    assert!(matches!(&machine.log[..], [frames] if frames.starts_with("0@5[")));
    assert!(!machine.thread.take_interrupt());
}

#[test]
fn another_thread_stops_an_endless_loop() {
    let mut machine = Machine::new();
    let interrupter = machine.thread.interrupter();
    run_until(&mut machine, || interrupter.interrupt());
}

#[test]
fn a_signal_stops_an_endless_loop() {
    static INTERRUPTER: OnceLock<Interrupter> = OnceLock::new();
    extern "C" fn on_signal(_: libc::c_int) {
        INTERRUPTER.get().inspect(|interrupter| interrupter.interrupt());
    }
    let mut machine = Machine::new();
    INTERRUPTER.set(machine.thread.interrupter()).unwrap();
    // SAFETY: the handler only uses atomics, and no other test uses this signal.
    let this_thread = unsafe {
        libc::signal(libc::SIGUSR1, on_signal as *const () as libc::sighandler_t);
        libc::pthread_self()
    };
    // SAFETY: the thread waits for the one that sends the signal.
    run_until(&mut machine, || _ = unsafe { libc::pthread_kill(this_thread, libc::SIGUSR1) });
}

#[test]
fn a_request_during_the_handler_waits_for_the_next_poll() {
    let mut machine = Machine::new();
    let code = endless_loop(&mut machine);
    machine.on_exit(|machine, exit| {
        assert!(!machine.thread.take_interrupt());
        machine.thread.interrupter().interrupt();
        Outcome::value(exit.count.into())
    });
    machine.thread.interrupter().interrupt();
    assert_eq!([3, 4].map(|step| machine.run(code, &[step])), [1, 2]);
    assert_eq!(machine.log, ["0@5[3]", "0@5[4]"]);
    assert_eq!([(); 2].map(|()| machine.thread.take_interrupt()), [true, false]);
}

#[test]
fn stress_does_not_hide_a_request() {
    let mut machine = Machine::new();
    machine.compiler.options.stress = true;
    machine.thread.set_stress_period(1);
    let code = endless_loop(&mut machine);
    machine.thread.interrupter().interrupt();
    assert_eq!([(); 2].map(|()| machine.run(code, &[1])), [0, 1]);
}

/// The other thread sets each bit only once the loop has answered the one before.
#[test]
fn a_loop_polls_the_runtimes_word_to_call_out_and_go_on_and_then_to_exit() {
    const CALL_OUT: u32 = 1;
    const EXIT: u32 = 2;
    const UNRELATED: u32 = 4;
    static REQUESTS: AtomicU32 = AtomicU32::new(UNRELATED);
    let word = |b: &mut Builder<'_>, mask: u32| {
        let address = b.i64(REQUESTS.as_ptr() as i64);
        PollWord { ty: Type::I32, class: AliasClass::ANY, address, offset: 0, mask: mask.into() }
    };
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.define(&[Type::I64], &[Type::I64], |b, parameters| {
        let (header, responses) = (b.block(), b.variable(Type::I64));
        let none = callback.call(b, parameters[0]);
        b.set(responses, none);
        b.continue_in(header);
        let (so_far, exit, call_out) = (b.get(responses), word(b, EXIT), word(b, CALL_OUT));
        let here = state(b, 5, &[so_far]);
        b.poll_word(exit, here);
        b.poll_word_with(call_out, |b| {
            let more = callback.call(b, so_far);
            b.set(responses, more);
        });
        b.jump(header, &[]);
    });
    let (answered, answer) = mpsc::channel();
    machine.on_call(move |_, responses| {
        REQUESTS.fetch_and(!CALL_OUT, Ordering::SeqCst);
        answered.send(()).map_or(0, |()| responses + 1)
    });
    machine.on_exit(|_, exit| Outcome::value((exit.reason == Reason::Interrupted).into()));
    thread::scope(|scope| {
        scope.spawn(move || {
            for request in [CALL_OUT, CALL_OUT, EXIT] {
                answer.recv().unwrap();
                REQUESTS.fetch_or(request, Ordering::SeqCst);
            }
        });
        assert_eq!(machine.run(code, &[0]), 1);
    });
    assert_eq!(machine.log, ["0@5[3]"]);
}
