//! Suspending and resuming, mostly with raw and traced values. The counted machine tests counted ones.

use std::ptr::NonNull;

use ripcord_core::ir::Type::{Bool, Counted, F32, F64, I8, I32, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Assumption, Boxing, Builder, Callee, Condition, Declaration, Effects, Opcode,
    Point, Slot, Type, TypeSet, Value,
};
use ripcord_core::runtime::{CodeId, EnterError, Sleeper, resume, thaw};

use crate::boxing::rule;
use crate::machine::{EXITED, Machine, describe, state};

struct Generator(Vec<u64>);

impl Generator {
    /// Runs the code, whose first parameter is the buffer, up to its first suspension.
    fn start(machine: &mut Machine, code: CodeId, arguments: &[u64]) -> (Self, [u64; 2]) {
        let mut generator = Self(vec![0; machine.runtime.code(code).unwrap().buffer_bytes() / 8]);
        let arguments = [&[generator.buffer().as_ptr() as u64], arguments].concat();
        (generator, machine.enter(code, &arguments).unwrap())
    }

    fn buffer(&mut self) -> NonNull<u64> {
        NonNull::from(&mut self.0[..]).cast()
    }

    fn resume(&mut self, machine: &mut Machine, sent: &[u64]) -> Result<[u64; 2], EnterError> {
        // SAFETY: only the machine's code writes to the buffer.
        unsafe { resume(machine, self.buffer(), sent) }
    }

    fn sleeper<'a>(&mut self, machine: &'a Machine) -> Option<Sleeper<'a>> {
        // SAFETY: as above.
        unsafe { machine.thread.sleeper(self.buffer()) }
    }
}

fn suspension(machine: &mut Machine, yielded: &[Type], sent: &[Type]) -> Callee {
    machine.schema.declare(Declaration::suspension("yield", yielded, sent)).unwrap()
}

#[test]
fn a_counter_is_exact_after_a_million_yields() {
    let mut machine = Machine::new();
    let pause = suspension(&mut machine, &[I64], &[I64]);
    let code = machine.define(&[I64], &[I64], |b, p| {
        let (head, zero) = (b.block_with(&[I64]), b.i64(0));
        b.jump(head, &[zero]);
        b.switch_to(head);
        let count = b.parameters(head)[0];
        let step = b.call(pause, &[p[0], count]);
        let count = b.add(count, step);
        b.jump(head, &[count]);
    });
    let (mut generator, _) = Generator::start(&mut machine, code, &[]);
    let last = (0..1_000_000).map(|_| generator.resume(&mut machine, &[3]).unwrap()[0]).last();
    assert_eq!(last, Some(3_000_000));
}

fn as_word(b: &mut Builder<'_>, value: Value) -> Value {
    match b.type_of(value) {
        I64 => value,
        F32 | F64 => b.convert(Opcode::FloatToSigned, I64, value),
        _ => b.zero_extend(I64, value),
    }
}

#[test]
fn values_of_every_type_survive_and_every_pair_can_be_sent() {
    const TYPES: [Type; 6] = [Bool, I8, I32, I64, F32, F64];
    let bits = |ty: Type, number: u8| match ty {
        Bool => 1,
        F32 => f32::from(number).to_bits().into(),
        F64 => f64::from(number).to_bits(),
        _ => number.into(),
    };
    let number = |ty: Type, number: u8| if ty == Bool { 1 } else { u64::from(number) };
    for pair in TYPES.into_iter().flat_map(|first| TYPES.map(|second| [first, second])) {
        let mut machine = Machine::new();
        let (pause, kept) = (suspension(&mut machine, &[F64, I64], &pair), TYPES.repeat(6));
        let code = machine.define(&[&[I64], &kept[..]].concat(), &[F64, I64], |b, p| {
            let (half, seven) = (b.f64(0.5), b.i64(7));
            let first = b.call(pause, &[p[0], half, seven]);
            let values = [&p[1..], &[first, b.second_result(first)]].concat();
            let hash = values.into_iter().fold(seven, |hash, value| {
                let (word, hash) = (as_word(b, value), b.binary_immediate(Opcode::Mul, hash, 31));
                b.add(hash, word)
            });
            b.ret(&[half, hash]);
        });
        let all: Vec<_> = kept.iter().chain(&pair).copied().zip(2..).collect();
        let words: Vec<_> = all.iter().map(|&(ty, number)| bits(ty, number)).collect();
        let (mut generator, yielded) = Generator::start(&mut machine, code, &words[..kept.len()]);
        assert_eq!(yielded, [0.5f64.to_bits(), 7]);
        let hash = all
            .iter()
            .fold(7u64, |hash, &(ty, seed)| hash.wrapping_mul(31).wrapping_add(number(ty, seed)));
        assert_eq!(
            generator.resume(&mut machine, &words[kept.len()..]).unwrap()[1],
            hash,
            "{pair:?}"
        );
        assert_eq!(generator.resume(&mut machine, &[0, 0]), Err(EnterError::NotAsleep));
    }
}

/// Sleeps with one object live, one only in its state, and a number that its state has boxed.
fn holder(machine: &mut Machine) -> CodeId {
    let (types, if_false, effects) = (TypeSet(1), TypeSet::EMPTY, Effects::ALLOCATES);
    let boxing =
        Boxing { name: "number".into(), raw: I64, boxed: Traced, types, if_false, effects };
    let (rule, pause) =
        (machine.schema.box_rule(boxing).unwrap(), suspension(machine, &[I64], &[]));
    machine.define(&[I64, Traced, Traced, I64], &[I64], |b, p| {
        let asleep = b.state(Point::new(0, 5), &[p[2].into(), Slot::Boxed(p[3], rule)]);
        b.call_at(pause, &[p[0], p[3]], asleep);
        let awake = state(b, 6, &[p[3]]);
        b.assume(Assumption(1), awake);
        let payload = b.load(I64, AliasClass::ANY, p[1], 0);
        b.ret(&[payload]);
    })
}

fn sleeping_holder(machine: &mut Machine) -> Generator {
    let (code, objects) = (holder(machine), [11, 22].map(|content| machine.heap.allocate(content)));
    Generator::start(machine, code, &[objects[0], objects[1], 33]).0
}

#[test]
fn a_sleeper_is_traced_moved_and_inspected() {
    let mut machine = Machine::new();
    let mut generator = Generator(sleeping_holder(&mut machine).0.clone());
    let mut heap = std::mem::replace(&mut machine.heap, crate::heap::Heap::new());
    assert_eq!(heap.collect(|visit| generator.sleeper(&machine).unwrap().visit_roots(visit)), 2);
    let frames = generator.sleeper(&machine).unwrap().source_frames();
    let frame = frames.iter().next().unwrap();
    assert_eq!((frame.position, heap.payload(frame.slots[0].bits().unwrap())), (5, 22));
    assert_eq!(frame.slots[1].bits(), Some(33));
    assert_eq!(generator.resume(&mut machine, &[]).unwrap()[0], 11);
    assert!(generator.sleeper(&machine).is_none());
}

#[test]
fn thawing_boxes_and_keeps_the_frame_rooted() {
    let mut machine = Machine::new();
    let mut generator = sleeping_holder(&mut machine);
    machine.on_box(|machine, raw| {
        machine.collect();
        Some(machine.heap.allocate(raw.bits))
    });
    // SAFETY: the generator sleeps in the buffer.
    let payloads = unsafe {
        thaw(&mut machine, generator.buffer(), |machine, frames| {
            machine.collect();
            let slots = frames.unwrap().iter().flat_map(|frame| frame.slots);
            slots.map(|slot| machine.heap.payload(slot.bits().unwrap())).collect::<Vec<_>>()
        })
    };
    assert_eq!(payloads, [22, 33]);
    assert_eq!(generator.resume(&mut machine, &[]), Err(EnterError::NotAsleep));
}

#[test]
fn a_thaw_that_fails_to_box_releases_everything_and_ends_the_generator() {
    let mut machine = Machine::new();
    let (rule, pause) = (rule(&mut machine, Counted), suspension(&mut machine, &[Counted], &[]));
    let code = machine.define(&[I64, Counted, I64, I64], &[Counted], |b, p| {
        b.adopt(p[1]);
        let slots = [p[1].into(), Slot::Boxed(p[2], rule), Slot::Boxed(p[3], rule)];
        let (asleep, null) = (b.state(Point::new(0, 5), &slots), b.constant(Counted, 0));
        b.call_at(pause, &[p[0], null], asleep);
        b.ret(&[p[1]]);
    });
    let (mut generator, _) = Generator::start(&mut machine, code, &[5, 7, 0]);
    machine.on_box(|_, raw| Some(raw.bits).filter(|&bits| bits != 0));
    // SAFETY: the generator sleeps in the buffer.
    assert!(unsafe { thaw(&mut machine, generator.buffer(), |_, frames| frames.is_none()) });
    assert_eq!(machine.log, ["retain 5", "release 5", "release 7", "release 5"]);
    assert_eq!(generator.resume(&mut machine, &[]), Err(EnterError::NotAsleep));
}

#[test]
fn invalidated_code_resumes_in_the_interpreter() {
    let mut machine = Machine::new();
    let mut generator = sleeping_holder(&mut machine);
    machine.runtime.invalidate(Assumption(1)).unwrap();
    assert_eq!(
        generator.resume(&mut machine, &[1]),
        Err(EnterError::Arguments { expected: 0, given: 1 })
    );
    assert_eq!(generator.resume(&mut machine, &[]).unwrap()[0], EXITED);
    assert_eq!(machine.log, ["0@6[33]"]);
}

#[test]
fn a_running_generator_is_on_the_stack_and_not_in_its_buffer() {
    let mut machine = Machine::new();
    let (pause, callback) = (suspension(&mut machine, &[I64], &[]), machine.callback);
    let code = machine.define(&[I64], &[I64], |b, p| {
        b.call(pause, &[p[0], p[0]]);
        let (word, running) = (b.load(I64, AliasClass::ANY, p[0], 0), state(b, 9, &[]));
        let result = callback.call_at(b, word, running);
        b.ret(&[result]);
    });
    machine.on_call(|machine, word| {
        let frames = machine.thread.compiled_frames().next().unwrap().source_frames();
        machine.log.push(describe(frames.iter()));
        word
    });
    let (mut generator, _) = Generator::start(&mut machine, code, &[]);
    assert_eq!(generator.resume(&mut machine, &[]).unwrap()[0], 0);
    assert_eq!(machine.log, ["0@9[]"]);
}

#[test]
fn nothing_computed_from_a_pinned_register_is_reused_after_a_suspension() {
    let mut machine = Machine::new();
    let (pinned, pause) =
        (machine.schema.pin_register().unwrap(), suspension(&mut machine, &[Bool], &[]));
    let code = machine.define(&[I64], &[Bool], |b, p| {
        let pinned = b.pinned(pinned);
        let is_five = b.compare_immediate(Condition::Equal, pinned, 5);
        b.call(pause, &[p[0], is_five]);
        let is_five = b.compare_immediate(Condition::Equal, pinned, 5);
        b.ret(&[is_five]);
    });
    machine.thread.set_pinned([5, 0]);
    let (mut generator, [before, _]) = Generator::start(&mut machine, code, &[]);
    machine.thread.set_pinned([6, 0]);
    assert_eq!([before, generator.resume(&mut machine, &[]).unwrap()[0]], [1, 0]);
}
