//! Helpers that are declared by their Rust types get their arguments, and give their results.

use std::ptr::NonNull;

use ripcord_core::helper;
use ripcord_core::ir::{Declaration, Type};
use ripcord_core::runtime::{Rest, Scalar, Two};

use crate::machine::Machine;

/// Calls a helper from compiled code. The arguments beyond its parameters go in its vector.
fn call(machine: &mut Machine, helper: Declaration, arguments: &[u64]) -> Vec<u64> {
    let (mut parameters, results) =
        (helper.signature.parameters.clone(), helper.signature.results.clone());
    parameters.resize(arguments.len(), helper.signature.rest.unwrap_or_default());
    let callee = machine.schema.declare(helper).unwrap();
    let code = machine.define(&parameters, &results, |b, parameters| {
        let mut values = vec![b.call(callee, parameters)];
        values.extend((results.len() == 2).then(|| b.second_result(values[0])));
        b.ret(&values[..results.len()]);
    });
    machine.enter(code, arguments).unwrap()[..results.len()].into()
}

#[test]
fn numbers_arrive_with_their_signs() {
    extern "C" fn sum(a: i8, b: u8, c: i16, d: u16, e: f32, f: bool, g: i32, h: i8, i: f64) -> f64 {
        let integers = [a.into(), b.into(), c.into(), d.into(), f.into(), g, h.into()];
        f64::from(integers.iter().sum::<i32>()) + f64::from(e) + i
    }
    let (all, half) = (u64::MAX, 0.5f32.to_bits().into());
    let arguments = [all, all, all, all, half, 1, all, all, 0.25f64.to_bits()];
    let results = call(&mut Machine::new(), helper!(sum(_, _, _, _, _, _, _, _, _)), &arguments);
    assert_eq!(results, [(255.0 + 65535.0 - 3.0 + 0.75f64).to_bits()]);
}

#[test]
fn two_results_come_back_in_every_layout() {
    extern "C" fn both<A: Scalar, B: Scalar>(first: A, second: B) -> Two<A, B> {
        Two(first, second)
    }
    macro_rules! each {
        ($machine:ident, $($first:ty),*) => {$(
            each!(@with $machine, $first: bool, i8, u16, i32, f32, u64, f64);
        )*};
        (@with $machine:ident, $first:ty: $($second:ty),*) => {$(
            let bits = [<$first>::TYPE.mask(), <$second>::TYPE.sign_bit()];
            assert_eq!(call(&mut $machine, helper!(both::<$first, $second>(_, _)), &bits), bits);
        )*};
    }
    let mut machine = Machine::new();
    each!(machine, bool, i8, u16, i32, f32, u64, f64);
}

#[test]
fn references_and_pointers_are_addresses() {
    unsafe extern "C" fn copy(to: &mut u32, from: *const u32, more: Option<NonNull<u32>>) {
        // SAFETY: the test passes the address of a number.
        *to = unsafe { *from } + u32::from(more.is_none());
    }
    let (mut to, from) = (0u32, 6u32);
    let arguments = [&raw mut to as u64, &raw const from as u64, 0];
    assert_eq!(call(&mut Machine::new(), helper!(copy(_, _, _)), &arguments), []);
    assert_eq!(to, 7);
}

#[test]
fn a_vector_arrives_in_registers_or_on_the_stack() {
    extern "sysv64" fn near(first: u64, _: f64, rest: Rest<'_, u64>) -> u64 {
        rest.as_slice().iter().fold(first, |digits, digit| 10 * digits + digit)
    }
    extern "C" fn far(_: u8, _: u8, _: u8, _: u8, _: u8, last: u64, rest: Rest<'_, u64>) -> u64 {
        near(last, 0.0, rest)
    }
    let (mut machine, near) = (Machine::new(), helper!(extern "sysv64" near(_, _, _)));
    assert_eq!(call(&mut machine, near.clone(), &[1, 0]), [1]);
    assert_eq!(call(&mut machine, near, &[1, 0, 2, 3]), [123]);
    let far = helper!(far(_, _, _, _, _, _, _));
    assert_eq!(call(&mut machine, far, &[0, 0, 0, 0, 0, 4, 5, 6]), [456]);
}

#[test]
fn a_traced_vector_shows_what_a_collection_has_done() {
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Object(u64);

    // SAFETY: an object is a transparent word.
    unsafe impl Scalar for Object {
        const TYPE: Type = Type::Traced;
    }

    extern "C" fn distance(machine: &mut Machine, objects: Rest<'_, Object>) -> u64 {
        let before = objects.get(0).unwrap();
        machine.runtime.visit_roots([&mut machine.thread], |word| *word += 16);
        assert!(objects.get(objects.len()).is_none());
        objects.iter().next().unwrap().0 - before.0
    }
    let mut machine = Machine::new();
    let callee = machine.schema.declare(helper!(distance(_, _))).unwrap();
    let code = machine.define(&[Type::Traced], &[Type::I64], |b, parameters| {
        let context = b.context();
        let moved = b.call(callee, &[context, parameters[0]]);
        b.ret(&[moved]);
    });
    assert_eq!(machine.run(code, &[0x1000]), 16);
}
