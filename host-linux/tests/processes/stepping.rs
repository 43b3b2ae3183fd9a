//! A signal and a native backtrace at every instruction, by way of the processor's trap flag.

use std::arch::naked_asm;
use std::cell::RefCell;
use std::hint::black_box;
use std::ptr::NonNull;
use std::thread;

use libc::{c_int, c_void};
use ripcord_core::Options;
use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{
    AliasClass, Builder, Check, Declaration, Effects, May, Opcode, Reason, Signature, Site, Target,
    Value,
};
use ripcord_core::runtime::{CodeId, EnterError, Outcome, Runtime, Thread, resume};
use ripcord_host_linux::LinuxHost;

use crate::WILD;
use crate::backtraces::{set_greedy_handler, with_registered_frames};
use crate::machine::{EXITED, FAILED, Machine, guard_zero};
use crate::recursion::{ENDLESS, implicit_check, recursive, take_stack};

const TRAP_FLAG: u64 = 1 << 8;
/// DWARF's numbers for `rbx`, `rbp` and `r12` to `r15`.
const CALLEE_SAVED: [c_int; 6] = [3, 6, 12, 13, 14, 15];
const MOST_STEPS: usize = 1 << 15;
const LISTED_FRAMES: usize = 8;

type Visitor = extern "C" fn(*mut c_void, &mut Step) -> c_int;

#[expect(improper_ctypes, reason = "the unwinder only passes the step on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visitor, step: &mut Step) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> u64;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
}

/// What one backtrace found.
#[derive(Default, Debug)]
struct Step {
    /// From the interrupted instruction outwards.
    addresses: [u64; LISTED_FRAMES],
    frames: usize,
    /// The stack pointer and callee-saved registers of [`stepped`].
    own_frame: Option<(usize, [usize; 6])>,
}

thread_local! {
    static STEPS: RefCell<Vec<Step>> = RefCell::new(Vec::with_capacity(MOST_STEPS));
}

extern "C" fn visit(frame: *mut c_void, step: &mut Step) -> c_int {
    let mut is_interrupted = 0;
    // SAFETY: the frame is the unwinder's, and every frame has these registers.
    unsafe {
        let address = _Unwind_GetIPInfo(frame, &mut is_interrupted);
        if is_interrupted != 0 || step.frames > 0 {
            step.addresses.get_mut(step.frames).into_iter().for_each(|place| *place = address);
            step.frames += 1;
        }
        if _Unwind_GetRegionStart(frame) == stepped as *const () as usize {
            let registers = CALLEE_SAVED.map(|register| _Unwind_GetGR(frame, register));
            step.own_frame = Some((_Unwind_GetCFA(frame), registers));
        }
    }
    step.own_frame.is_some().into()
}

extern "C" fn on_step(_: c_int) {
    let mut step = Step::default();
    // SAFETY: the visitor takes a step.
    unsafe { _Unwind_Backtrace(visit, &mut step) };
    STEPS.with_borrow_mut(|steps| {
        assert!(steps.len() < MOST_STEPS, "a handler must not allocate");
        steps.push(step);
    });
}

/// The frame that each backtrace must reach. It stands still while its callee is stepped through.
#[inline(never)]
fn stepped(work: &mut dyn FnMut()) {
    /// Turns stepping on or off.
    #[unsafe(naked)]
    extern "C" fn flip() {
        naked_asm!(
            ".cfi_startproc",
            "pushfq",
            ".cfi_adjust_cfa_offset 8",
            "xor qword ptr [rsp], {flag}",
            "popfq",
            ".cfi_adjust_cfa_offset -8",
            "ret",
            ".cfi_endproc",
            flag = const TRAP_FLAG,
        )
    }
    #[inline(never)]
    fn run(work: &mut dyn FnMut()) {
        flip();
        work();
        flip();
        black_box(());
    }
    run(work);
    black_box(());
}

/// Steps through `work`, and checks each backtrace. `chain` has the functions that run, each called by the one before.
fn check<T>(machine: &mut Machine, chain: &[CodeId], mut work: impl FnMut(&mut Machine) -> T) -> T {
    let mut result = None;
    STEPS.with_borrow_mut(Vec::clear);
    stepped(&mut || result = Some(work(machine)));
    STEPS.with_borrow(|steps| {
        let code_at = |&address: &u64| Some(machine.runtime.find(address)?.0);
        for step in steps {
            assert!(step.own_frame.is_some() && step.own_frame == steps[0].own_frame, "{step:x?}");
            let innermost = code_at(&step.addresses[0]);
            if let Some(depth) = chain.iter().position(|&code| Some(code) == innermost) {
                let found = step.addresses[..=depth].iter().rev().map(code_at);
                assert!(found.eq(chain[..=depth].iter().copied().map(Some)), "{step:x?}");
            }
        }
        for &code in chain {
            assert!(steps.iter().any(|step| code_at(&step.addresses[0]) == Some(code)));
        }
    });
    result.unwrap()
}

/// Steps through a function that is called by another, which keeps values in the callee-saved registers.
fn check_callee(
    machine: &mut Machine,
    argument: u64,
    body: impl FnOnce(&mut Builder<'_>, Value) -> Value,
) -> Result<u64, EnterError> {
    const FACTORS: [u64; 4] = [3, 5, 7, 9];
    let inner = machine.unary(body);
    let callee = machine.unary_callee(inner);
    let outer = machine.unary(|b, x| {
        let kept = FACTORS.map(|factor| b.binary_immediate(Opcode::Mul, x, factor));
        let result = b.call(callee, &[x]);
        kept.into_iter().fold(result, |sum, value| b.add(sum, value))
    });
    let results = check(machine, &[outer, inner], |machine| machine.enter(outer, &[argument]))?;
    Ok(results[0] - FACTORS.iter().sum::<u64>() * argument)
}

fn check_calls_and_exits(machine: &mut Machine) {
    let callback = machine.callback;
    assert_eq!(check_callee(machine, 2, |b, x| b.add(x, x)), Ok(4));
    let large = |b: &mut Builder<'_>, x| {
        take_stack(b, 10_000, x);
        let same = callback.call(b, x);
        b.add(same, x)
    };
    assert_eq!(check_callee(machine, 2, large), Ok(4));
    let switch = |b: &mut Builder<'_>, x| {
        let (cases, default) = ([(); 8].map(|()| b.block()), b.block());
        b.switch(x, &cases, default, &[]);
        for (number, case) in (10..).zip(cases) {
            b.switch_to(case);
            let result = b.i64(number);
            b.ret(&[result]);
        }
        b.switch_to(default);
        x
    };
    assert_eq!(check_callee(machine, 2, switch), Ok(12));
    let exit = |b: &mut Builder<'_>, x| {
        let same = callback.call(b, x);
        guard_zero(b, same, 0);
        x
    };
    assert_eq!(check_callee(machine, 1, exit), Ok(EXITED));
    let site = Site::stateless(Reason::Raise).checked(Check::Implicit);
    let load = |b: &mut Builder<'_>, x| b.faulting_load(I64, AliasClass::ANY, x, 0, site);
    assert_eq!(check_callee(machine, WILD, load), Ok(EXITED));
    let divide = |b: &mut Builder<'_>, x| b.checked_division(Opcode::UnsignedDiv, x, x, site);
    assert_eq!(check_callee(machine, 0, divide), Ok(EXITED));

    machine.on_exit(|_, _| Outcome::Abandon);
    assert_eq!(check_callee(machine, 1, exit), Err(EnterError::Abandoned));
    let entry = machine.runtime.create_entry(None).unwrap();
    let nothing = machine.declare(&[I64], &[I64], Target::Entry(entry));
    assert_eq!(check_callee(machine, 0, |b, x| b.call(nothing, &[x])), Err(EnterError::EmptyEntry));
}

/// Each way to remove a frame comes before the jump once.
fn check_tail_calls(machine: &mut Machine) {
    extern "C" fn nothing(_: u64) {}
    let target = Target::Native(nothing as *const () as u64);
    let quiet = Declaration::new("nothing", Signature::new(&[I64], &[]), target);
    let quiet = quiet.with_effects(Effects { may: May::INTERACT, ..Effects::PURE });
    let quiet = machine.schema.declare(quiet).unwrap();
    let last = machine.unary(|b, x| b.add(x, x));
    let mut next = machine.unary_callee(last);
    for (has_slot, saves_registers) in [(false, false), (true, false), (true, true)] {
        let code = machine.define(&[I64], &[I64], |b, parameters| {
            if has_slot {
                take_stack(b, 64, parameters[0]);
            }
            if saves_registers {
                b.call(quiet, parameters);
            }
            b.tail_call(next, parameters);
        });
        next = machine.unary_callee(code);
        let outer = machine.unary(|b, x| {
            let result = b.call(next, &[x]);
            b.add(result, x)
        });
        assert_eq!(check(machine, &[outer, code], |machine| machine.run(outer, &[2])), 6);
    }
}

fn check_overflows(machine: &mut Machine) {
    for frame_bytes in [3000, 20_000, 100_000] {
        let top = |b: &mut Builder<'_>, depth| {
            implicit_check(b, depth);
            take_stack(b, frame_bytes, depth);
        };
        let code = recursive(machine, top, |_, x| x);
        let result = check(machine, &[code], |machine| machine.enter(code, &[ENDLESS]));
        assert_eq!(result, Err(EnterError::Abandoned));
    }
}

/// Takes each path of the stub: the slow one, the outermost, the nested, with a searched thread, and failing.
fn check_pointers(machine: &mut Machine) {
    type Wide = extern "C" fn(&mut Machine, u64, u64, u64, u64, u64, u64, u64) -> u64;
    let (callback, signature) = (machine.callback, Signature::new(&[I64; 7], &[I64]));
    let code = machine.define(&[I64; 7], &[I64], |b, parameters| {
        guard_zero(b, parameters[5], 0);
        let result = callback.call(b, parameters[6]);
        b.ret(&[result]);
    });
    let entry = machine.runtime.create_entry(Some(code)).unwrap();
    // SAFETY: that is its type, and the code touches no memory.
    let wide: Wide = unsafe { machine.pointer_to(entry, &signature).unwrap().cast() };
    let call = move |machine: &mut Machine, exits, way| wide(machine, 0, 0, 0, 0, 0, exits, way);
    machine.on_exit(|_, _| Outcome::Abandon);
    machine.on_call(move |machine, way| match way {
        1 => call(machine, 0, 0) + 1,
        2 => {
            drop(machine.runtime.park(&machine.thread));
            way
        }
        _ => way,
    });
    machine.thread = Thread::new(&mut machine.runtime);
    for (exits, way, result) in [(0, 0, 0), (0, 0, 0), (0, 1, 1), (0, 2, 2), (1, 0, FAILED)] {
        assert_eq!(check(machine, &[code], |machine| call(machine, exits, way)), result);
    }
}

fn check_generator(machine: &mut Machine) {
    let pause = machine.schema.declare(Declaration::suspension("yield", &[I64], &[I64])).unwrap();
    let callback = machine.callback;
    let code = machine.define(&[I64, I64], &[I64], |b, parameters| {
        let same = callback.call(b, parameters[1]);
        let sent = b.call(pause, &[parameters[0], same]);
        let sum = b.add(sent, parameters[1]);
        b.ret(&[sum]);
    });
    let words = machine.runtime.code(code).unwrap().buffer_bytes() / size_of::<u64>();
    let buffer = NonNull::from(vec![0u64; words].leak()).cast::<u64>();
    let arguments = [buffer.as_ptr() as u64, 5];
    assert_eq!(check(machine, &[code], |machine| machine.run(code, &arguments)), 5);
    // SAFETY: the generator is asleep in that buffer.
    let resumed = check(machine, &[code], |machine| unsafe { resume(machine, buffer, &[2]) });
    assert_eq!(resumed, Ok([7, 0]));
}

fn check_all(handler_flags: c_int, machine: fn() -> Machine) {
    set_greedy_handler(libc::SIGTRAP, on_step, handler_flags);
    let all = move || {
        let machine = &mut machine();
        check_calls_and_exits(machine);
        check_tail_calls(machine);
        check_overflows(machine);
        check_generator(machine);
        check_pointers(machine);
    };
    thread::Builder::new().stack_size(256 << 10).spawn(all).unwrap().join().unwrap();
}

/// The handler runs on the code's own stack, so it also needs room at every instruction of an overflow.
pub(super) fn a_backtrace_is_whole_at_every_instruction() {
    check_all(0, Machine::new);
}

pub(super) fn a_backtrace_is_whole_at_every_instruction_of_a_kernels_code() {
    check_all(libc::SA_ONSTACK, || {
        let mut machine = Machine::new();
        machine.compiler.options = Options {
            integer_only: true,
            landing_pads: true,
            guard_page_checks: true,
            ..machine.compiler.options
        };
        machine
    });
}

pub(super) fn a_backtrace_is_whole_at_every_instruction_of_hardened_code() {
    check_all(0, || {
        let mut machine = Machine::new();
        machine.runtime = Runtime::hardened(LinuxHost::new().unwrap(), 1).unwrap();
        machine.thread = Thread::new(&mut machine.runtime);
        machine.compiler.options = machine.runtime.options();
        machine
    });
}

pub(super) fn a_backtrace_is_whole_at_every_instruction_with_registered_tables() {
    check_all(0, with_registered_frames);
}
