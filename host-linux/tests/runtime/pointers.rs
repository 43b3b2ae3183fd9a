//! Entry pointers: compiled code that Rust and C call as plain functions.

use std::cell::Cell;
use std::ptr;

use libc::{c_int, c_void};
use ripcord_core::ir::Type::{Bool, F32, F64, I8, I16, I32, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Arithmetic, Check, Opcode, Point, Reason, Signature, Site, Slot, Type,
};
use ripcord_core::runtime::{ContextSource, EnterError, Outcome, RuntimeError};

use crate::invalidation::{KEY, assume};
use crate::machine::{EXITED, FAILED, Machine, Unary, describe, state};
use crate::memory::Strict;
use crate::recursion::{ENDLESS, implicit_check, overflow_site, recursive};

fn in_memory(machine: &Machine) -> usize {
    machine.runtime.statistics().functions
}

#[test]
fn a_pointer_follows_its_entry_through_exits_invalidation_and_freeing() {
    let mut machine = Machine::new();
    let fallback = machine.unary(|b, x| b.binary_immediate(Opcode::Add, x, 1000));
    let entry = machine.runtime.create_entry(Some(fallback)).unwrap();
    let (_, function) = machine.unary_pointer_to(entry);
    assert_eq!(function(&mut machine, 1), 1001);

    let assuming = machine.unary(|b, x| assume(b, KEY, 0, x));
    machine.runtime.set_entry(entry, assuming).unwrap();
    assert_eq!(function(&mut machine, 2), 2);
    machine.runtime.invalidate(KEY).unwrap();
    assert_eq!(function(&mut machine, 3), 1003);

    let guarded = machine.zero_or_exit();
    machine.runtime.set_entry(entry, guarded).unwrap();
    assert_eq!([0, 4].map(|x| function(&mut machine, x)), [0, EXITED]);
    assert_eq!(machine.log, ["0@0[4]"]);
    machine.runtime.free(guarded).unwrap();
    assert_eq!((function(&mut machine, 5), in_memory(&machine)), (1005, 3));
}

#[test]
fn qsort_calls_a_comparator_whose_context_is_bound() {
    type Comparator = unsafe extern "C" fn(*const c_void, *const c_void) -> c_int;
    let machine = &mut Machine::new();
    let signature = Signature::new(&[I64, I64], &[I32]);
    let code = machine.define(&[I64, I64], &[I32], |b, places| {
        let [left, right] = [0, 1].map(|side| b.load(I32, AliasClass::ANY, places[side], 0));
        let before = state(b, 0, &[left, right]);
        let difference = b.checked(Arithmetic::SignedSub, left, right, before);
        b.ret(&[difference]);
    });
    machine.on_exit(|_, exit| {
        let slots = exit.frames().next().unwrap().slots;
        let [left, right] = [0, 1].map(|side| slots[side].bits().unwrap() as i32);
        Outcome::value(left.cmp(&right) as u64)
    });
    let entry = machine.runtime.create_entry(Some(code)).unwrap();
    let (context, variable) = (ptr::from_mut(machine), Cell::new(ptr::null_mut()));
    for source in [ContextSource::Fixed(context), ContextSource::Variable(variable.as_ptr())] {
        let mut numbers = [3, i32::MAX, -7, i32::MIN, 0, 12];
        // SAFETY: the machine is used only through `context`, and the code reads the two numbers that it is given.
        unsafe {
            let pointer =
                (*context).runtime.create_entry_pointer(entry, &signature, source, |_, _| [0; 2]);
            let comparator = Some(pointer.unwrap().cast::<Comparator>());
            variable.set(context);
            libc::qsort(numbers.as_mut_ptr().cast(), numbers.len(), size_of::<i32>(), comparator);
            assert!((*context).log.drain(..).count() > 0, "some differences overflow");
        }
        assert_eq!(numbers, [i32::MIN, -7, 0, 3, 12, i32::MAX]);
    }
}

#[test]
fn arguments_of_every_class_arrive_in_registers_and_on_the_stack() {
    #[derive(PartialEq, Debug)]
    #[repr(C)]
    struct Both(f64, u64);
    #[rustfmt::skip]
    type Wide = extern "C" fn(
        &mut Machine, i8, f32, i16, bool, i32, i64, f64, f64, f64, f64, f64, f64, f64, f32, i32, i8, f64,
    ) -> Both;
    const TYPES: [Type; 17] =
        [I8, F32, I16, Bool, I32, I64, F64, F64, F64, F64, F64, F64, F64, F32, I32, I8, F64];
    let mut machine = Machine::new();
    let code = machine.define(&TYPES, &[F64, I64], |b, parameters| {
        let slots: Vec<_> = parameters.iter().copied().map(Slot::Value).collect();
        let all = b.state(Point::new(0, 0), &slots);
        b.guard(parameters[3], all);
        let [first, last] =
            [0, 14].map(|number| b.convert(Opcode::ZeroExtend, I64, parameters[number]));
        let sum = b.add(first, last);
        b.ret(&[parameters[16], sum]);
    });
    let entry = machine.runtime.create_entry(Some(code)).unwrap();
    let pointer = machine.pointer_to(entry, &Signature::new(&TYPES, &[F64, I64])).unwrap();
    // SAFETY: that is its type, and the code touches no memory.
    let wide: Wide = unsafe { pointer.cast() };
    let call = |machine: &mut Machine, passes| {
        wide(machine, -1, 0.5, -2, passes, -3, -4, 1., 2., 3., 4., 5., 6., 7., 1.5, -5, -6, 8.)
    };
    // The first call of a thread takes the slow way.
    for _ in 0..2 {
        assert_eq!(call(&mut machine, true), Both(8., 0xff + 0xffff_fffb));
    }
    machine.on_exit(|_, _| Outcome::Abandon);
    assert_eq!(call(&mut machine, false), Both(f64::from_bits(FAILED), FAILED));
    assert_eq!(
        machine.log,
        ["0@0[-1 0.5 -2 false -3 -4 1.0 2.0 3.0 4.0 5.0 6.0 7.0 1.5 -5 -6 8.0]", "Abandoned"]
    );
}

#[test]
fn a_call_without_results_returns_what_the_embedder_makes_of_its_error() {
    let mut machine = Machine::new();
    let empty = machine.runtime.create_entry(None).unwrap();
    let (_, nothing) = machine.unary_pointer_to(empty);
    assert_eq!(nothing(&mut machine, 0), FAILED);
    assert_eq!(machine.log, ["EmptyEntry"]);

    machine.on_exit(|_, _| Outcome::Abandon);
    let explicit =
        recursive(&mut machine, |b, _| _ = b.check_stack(overflow_site(Check::Explicit)), |_, x| x);
    let implicit = recursive(&mut machine, implicit_check, |_, x| x);
    for code in [explicit, implicit] {
        let function = machine.unary_pointer(code);
        assert_eq!([ENDLESS, 100].map(|depth| function(&mut machine, depth)), [FAILED, 100]);
        assert_eq!((machine.log.pop().unwrap(), machine.thread.depth()), ("Abandoned".into(), 0));
    }
}

#[test]
fn recursion_through_native_code_ends_at_the_stacks_floor() {
    let mut machine = Machine::new();
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    let function = machine.unary_pointer(code);
    machine.on_call(move |machine, depth| {
        assert_eq!(machine.thread.depth() as u64, depth);
        function(machine, depth + 1)
    });
    assert_eq!(function(&mut machine, 1), FAILED);
    assert_eq!(machine.log, ["StackOverflow"]);
}

#[test]
fn a_fault_becomes_an_exit() {
    let mut machine = Machine::new();
    let site = Site::stateless(Reason::Raise).checked(Check::Implicit);
    let entry = machine.runtime.create_entry(None).unwrap();
    let (_, function) = machine.unary_pointer_to(entry);
    let code = machine.unary(|b, x| b.load_unless_null(I64, AliasClass::ANY, x, 0, site));
    machine.runtime.set_entry(entry, code).unwrap();
    machine.on_exit(|_, exit| Outcome::value(exit.faulted.into()));
    let word = 42u64;
    assert_eq!([0, &raw const word as u64, 0].map(|x| function(&mut machine, x)), [1, 42, 1]);
}

#[test]
fn walks_roots_and_pinned_registers_hold_across_pointers_and_enter() {
    let mut machine = Machine::new();
    let (callback, pinned) = (machine.callback, machine.schema.pin_register().unwrap());
    let code = machine.define(&[Traced], &[I64], |b, objects| {
        let (payload, own) = (b.load(I64, AliasClass::ANY, objects[0], 0), b.pinned(pinned));
        let waiting = state(b, 0, &[payload, own]);
        let inner = callback.call_at(b, payload, waiting);
        let payload = b.load(I64, AliasClass::ANY, objects[0], 0);
        let sum = b.add(inner, payload);
        b.ret(&[sum]);
    });
    let entry = machine.runtime.create_entry(Some(code)).unwrap();
    let pointer = machine.pointer_to(entry, &Signature::new(&[Traced], &[I64])).unwrap();
    // SAFETY: that is its type, and it is given objects of the heap.
    let function: Unary = unsafe { pointer.cast() };
    machine.on_call(move |machine, payload| {
        let object = machine.heap.allocate(payload + 1);
        machine.thread.set_pinned([10 * payload, 0]);
        let result = match payload {
            0 | 2 => function(machine, object),
            1 => machine.run(code, &[object]),
            _ => 0,
        };
        let frames = machine.thread.compiled_frames();
        let walk = frames
            .map(|frame| format!("{}:{}", frame.depth(), describe(frame.source_frames().iter())));
        machine.log.push(walk.collect::<Vec<_>>().join(" "));
        assert_eq!(machine.collect() as u64, payload + 1);
        result
    });
    machine.thread.set_pinned([5, 0]);
    let object = machine.heap.allocate(0);
    assert_eq!(function(&mut machine, object), 6);
    assert_eq!(machine.log[0], "4:0@0[3 20] 3:0@0[2 10] 2:0@0[1 0] 1:0@0[0 5]");
    assert_eq!(machine.log[3], "1:0@0[0 5]");
    assert_eq!(machine.collect(), 0);

    // Each outermost call gets the values that were set last, even if that was within the call before.
    for set in [None, None, Some(8), None, Some(9), None] {
        let own = set.inspect(|&own| machine.thread.set_pinned([own, 0])).unwrap_or(30);
        let object = machine.heap.allocate(3);
        machine.on_call(|machine, _| {
            machine.thread.set_pinned([30, 0]);
            let frames = machine.thread.compiled_frames().next().unwrap().source_frames();
            frames.iter().next().unwrap().slots[1].bits().unwrap()
        });
        assert_eq!(function(&mut machine, object), own + 3);
    }
}

fn free_all_from_within(mut machine: Machine, reclaims: bool) {
    let callback = machine.callback;
    let code = machine.unary(|b, x| callback.call(b, x));
    let entry = machine.runtime.create_entry(None).unwrap();
    machine.runtime.set_entry(entry, code).unwrap();
    let (pointer, function) = machine.unary_pointer_to(entry);
    assert_eq!(function(&mut machine, 1), 1);
    machine.on_call(move |machine, x| {
        machine.runtime.free(code).unwrap();
        machine.runtime.free_entry_pointer(pointer).unwrap();
        if reclaims {
            machine.runtime.reclaim([&machine.thread]);
        }
        x + in_memory(machine) as u64
    });
    assert_eq!(function(&mut machine, 10), 12);
    machine.runtime.reclaim([]);
    assert_eq!(in_memory(&machine), 0);
}

#[test]
fn a_pointer_and_its_code_outlast_the_call_that_frees_them() {
    for reclaims in [false, true] {
        free_all_from_within(Machine::new(), reclaims);
        // This host does not fence for its threads.
        free_all_from_within(Strict::machine(), reclaims);
    }
}

#[test]
fn a_pointer_fixes_its_entrys_signature_until_it_is_freed() {
    let mut machine = Machine::new();
    let (entry, code) = (machine.runtime.create_entry(None).unwrap(), machine.zero_or_exit());
    let (other, refusal) = (Signature::new(&[F64], &[I64]), RuntimeError::Signature(entry));
    assert_eq!(machine.pointer_to(entry, &Signature::new(&[], &[I64; 3])), Err(refusal));
    let pointer = machine.pointer_to(entry, &other).unwrap();
    assert_eq!(machine.runtime.set_entry(entry, code), Err(refusal));
    let (thunk, _) = machine.runtime.find(pointer.address()).unwrap();
    assert_eq!(machine.enter(thunk, &[]), Err(EnterError::UnknownCode(thunk)));

    machine.runtime.free_entry_pointer(pointer).unwrap();
    assert_eq!(machine.runtime.set_entry(entry, code), Ok(()));
    assert_eq!(machine.pointer_to(entry, &other), Err(refusal));
}
