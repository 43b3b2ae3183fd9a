//! Frames at their extremes: every register live, many pages deep, and far from what they address.

use ripcord_core::ir::{
    AliasClass, Builder, Condition, Effects, Fault, Point, Schema, Signature, Slot, Target, Type,
    Value, limits,
};
use ripcord_host_test::{Call, Datum, Event, Failure, Harness, Program, layout};

use crate::{agree, all_distinct, declare, function, logged};

fn negate(b: &mut Builder<'_>, value: Value) -> Value {
    if b.type_of(value).is_float() { b.fneg(value) } else { b.neg(value) }
}

fn negated(datum: &Datum) -> Datum {
    match *datum {
        Datum::Signed(number) => Datum::Signed(-number),
        Datum::F32(bits) => Datum::F32((-f32::from_bits(bits)).to_bits()),
        Datum::F64(bits) => Datum::F64((-f64::from_bits(bits)).to_bits()),
        other => panic!("{other} is no number"),
    }
}

#[test]
fn an_exit_sees_every_general_and_float_register() {
    let mut harness = Harness::new().unwrap();
    let kinds = [[Type::I64, Type::F64], [Type::I8, Type::F32], [Type::I32, Type::F64]];
    for (pairs, kind) in (10..=20).flat_map(|pairs| kinds.map(|kind| (pairs, kind))) {
        for pinned in 1..=limits::PINNED_REGISTERS {
            let (mut schema, types) = (Schema::new(), kind.repeat(pairs));
            (1..pinned).for_each(|_| _ = schema.pin_register().unwrap());
            let log = declare(&mut schema, "log", &types, Effects::UNKNOWN);
            // Computed here and used afterwards, the values have every reason to be in registers.
            let crowded = function(&schema, "crowded", &Signature::new(&types, &[]), |b, given| {
                let values: Vec<_> = given.iter().map(|&value| negate(b, value)).collect();
                let slots: Vec<Slot> = values.iter().map(|&value| value.into()).collect();
                let state = b.state(Point::new(0, 0), &slots);
                let passes = b.compare(Condition::Equal, values[0], values[2]);
                b.guard(passes, state);
                b.call(log, &values);
                b.ret(&[]);
            });
            let program = Program { schema, functions: vec![crowded], ..Program::default() };
            let ((arguments, data), options) = (all_distinct(&types), harness.options());
            let trace = agree(&mut harness, &program, &[Call::new(0, &arguments)], options);
            let Some(Event::Exit(exit)) = trace.events().next() else { panic!("no exit: {trace}") };
            assert_eq!(exit.frames[0].slots, data.iter().map(negated).collect::<Vec<_>>());
        }
    }
}

/// A function that keeps its first argument at both ends of each slot, and logs all that it has.
fn with_slots(sizes: &[u32], types: &[Type]) -> Program {
    let mut schema = Schema::new();
    let log = declare(&mut schema, "log", types, Effects::UNKNOWN);
    let deep = function(&schema, "deep", &Signature::new(types, &[]), |b, given| {
        let mut ends = Vec::new();
        for &bytes in sizes {
            let slot = b.stack_slot(bytes);
            let last = i32::try_from(bytes - types[0].bytes()).unwrap_or(i32::MAX);
            ends.extend([0, last].map(|offset| (b.slot_address(slot), offset)));
        }
        ends.iter().for_each(|&(slot, offset)| b.store(AliasClass::ANY, slot, offset, given[0]));
        b.call(log, given);
        for (slot, offset) in ends {
            let kept = b.load(types[0], AliasClass::ANY, slot, offset);
            b.call(log, &[&[kept], &given[1..]].concat());
        }
        b.ret(&[]);
    });
    Program { schema, functions: vec![deep], ..Program::default() }
}

#[test]
fn a_frame_of_many_pages_keeps_its_arguments_and_its_alignment() {
    let check = || {
        let mut harness = Harness::new().unwrap();
        let around_pages = [1, 2, 3, 4, 5, 16]
            .into_iter()
            .flat_map(|pages| (4096 * pages - 256..4096 * pages + 32).step_by(8));
        for bytes in around_pages.chain([8, 17, 1 << 20, limits::FRAME_BYTES as u32 - 4096]) {
            let types = [Type::I64, Type::F64].repeat(10);
            let ((arguments, data), options) = (all_distinct(&types), harness.options());
            let program = with_slots(&[bytes], &types);
            let trace = agree(&mut harness, &program, &[Call::new(0, &arguments)], options);
            assert_eq!(logged(&trace).collect::<Vec<_>>(), [&data; 3], "{bytes} bytes");
        }
    };
    let thread = std::thread::Builder::new().stack_size(2 * limits::FRAME_BYTES);
    thread.spawn(check).unwrap().join().unwrap();
}

#[test]
fn an_absurdly_large_frame_is_an_error() {
    let mut harness = Harness::new().unwrap();
    let limit = limits::FRAME_BYTES as u32;
    for sizes in [&[limit + 1][..], &[limit / 2; 3], &[1 << 31; 2], &[u32::MAX], &[limit; 256]] {
        let outcome = harness.compile(&with_slots(sizes, &[Type::I64]), harness.options());
        let Err(Failure::Refused(_, error)) = outcome else { panic!("{sizes:?} are accepted") };
        assert!(matches!(error.fault, Fault::Limit { limit: limits::FRAME_BYTES, .. }), "{error}");
    }
}

#[test]
fn loads_stores_and_calls_reach_any_address() {
    let types = [Type::I64, Type::I32, Type::I8, Type::F64];
    for context in [0x1100_0000, 0x7fff_f000, 0x8100_0000, 0xffff_f000, 1 << 33, 0x3000_0000_0000] {
        let (mut harness, mut schema) = (Harness::near(context).unwrap(), Schema::new());
        assert_eq!(harness.context(), context);
        let log = declare(&mut schema, "log", &types, Effects::UNKNOWN);
        assert!(matches!(schema[log].target, Target::Native(address) if address > u32::MAX.into()));
        let offsets = [0, 8, -8, i32::MAX, i32::MIN];
        let build = |offset: i32| {
            function(&schema, "far", &Signature::new(&types, &[]), |b, given| {
                let first = (context + layout::DATA.start as u64).wrapping_sub(offset as u64);
                let bases =
                    [0, 8, 16, 24].map(|cell| b.constant(Type::I64, first.wrapping_add(cell)));
                for (&base, &value) in bases.iter().zip(given) {
                    b.store(AliasClass::ANY, base, offset, value);
                }
                b.call(log, given);
                let loaded =
                    [0, 1, 2, 3].map(|at| b.load(types[at], AliasClass::ANY, bases[at], offset));
                b.call(log, &loaded);
                b.ret(&[]);
            })
        };
        let program =
            Program { functions: offsets.map(build).into(), schema, ..Program::default() };
        let ((arguments, data), options) = (all_distinct(&types), harness.options());
        for number in 0..offsets.len() {
            let trace = agree(&mut harness, &program, &[Call::new(number, &arguments)], options);
            assert_eq!(logged(&trace).collect::<Vec<_>>(), [&data; 2]);
            assert_eq!(trace.memory[0], data[0]);
        }
    }
}

#[test]
fn offsets_that_add_up_past_a_displacement_reach_their_address() {
    let mut harness = Harness::new().unwrap();
    let (extremes, signature) =
        ([i32::MIN, -1, 1, i32::MAX], Signature::new(&[Type::I64], &[Type::I8]));
    for (addend, offset) in extremes.into_iter().flat_map(|one| extremes.map(|other| (one, other)))
    {
        let schema = Schema::new();
        let read = function(&schema, "read", &signature, |b, given| {
            let constant = b.i64(addend.into());
            let address = b.add(given[0], constant);
            let byte = b.load(Type::I8, AliasClass::ANY, address, offset);
            b.ret(&[byte]);
        });
        let program =
            Program { schema, functions: vec![read], data: vec![42], ..Program::default() };
        let distance = i64::from(layout::DATA.start) - i64::from(addend) - i64::from(offset);
        let (base, options) = (harness.context().wrapping_add_signed(distance), harness.options());
        let trace = agree(&mut harness, &program, &[Call::new(0, &[base])], options);
        assert_eq!(trace.to_string(), "return 42\n");
    }
}

/// Each round makes more values than there are registers, and keeps them across a call that is seldom made.
fn with_slow_paths(rounds: usize) -> Program {
    let (mut schema, types) = (Schema::new(), [Type::I64; 16]);
    let log = declare(&mut schema, "log", &types, Effects::UNKNOWN);
    let chain = function(&schema, "chain", &Signature::new(&types, &[]), |b, given| {
        let mut values = given.to_vec();
        for _ in 0..rounds {
            let (slow, join) = (b.cold_block(), b.block());
            let is_rare = b.compare(Condition::Less, values[0], values[1]);
            b.branch(is_rare, slow, join);
            b.switch_to(slow);
            b.call(log, &values);
            b.jump(join, &[]);
            b.switch_to(join);
            let neighbours = values.iter().cycle().skip(1);
            values = values.iter().zip(neighbours).map(|(&one, &next)| b.sub(one, next)).collect();
        }
        b.call(log, &values);
        b.ret(&[]);
    });
    Program { schema, functions: vec![chain], ..Program::default() }
}

#[test]
fn a_frame_does_not_grow_with_its_slow_paths() {
    let mut harness = Harness::new().unwrap();
    let [few, many] = [4, 100].map(|rounds| {
        let (program, options) = (with_slow_paths(rounds), harness.options());
        agree(&mut harness, &program, &[Call::new(0, &all_distinct(&[Type::I64; 16]).0)], options);
        harness.compile(&program, options).unwrap().1[0].stack_bytes()
    });
    assert!(many < 2 * few, "{many} bytes against {few}");
}
