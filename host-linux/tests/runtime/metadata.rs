//! The size of metadata, and the decoder on bytes that are whole and damaged.

use ripcord_core::Code;
use ripcord_core::ir::Type::{F64, I8, I64, Traced};
use ripcord_core::ir::{AliasClass, Condition, Handler, Opcode, Point, Reason, Schema, Site, Slot};
use ripcord_core::metadata::{Damage, DecodeError, Decoder, Metadata};

use crate::boxing::rule;
use crate::machine::{Machine, guard_zero, state};

/// Loads the locals, and then changes one of them before each guard. Guard `n` fails for the argument `n`.
fn guards_over_locals(machine: &mut Machine, guards: u32, locals: usize) -> Code {
    machine.compile(&[I64, I64], &[], |b, p| {
        let variables: Vec<_> = (0..locals).map(|_| b.variable(I64)).collect();
        let frame = b.frame(&variables);
        for (offset, &variable) in (0..).step_by(8).zip(&variables) {
            let value = b.load(I64, AliasClass::ANY, p[1], offset);
            b.set(variable, value);
        }
        for guard in 0..guards {
            let variable = variables[guard as usize % locals];
            let old = b.get(variable);
            let new = b.binary_immediate(Opcode::Add, old, 1000);
            b.set(variable, new);
            let here = b.snapshot(Point::new(0, guard), frame, locals);
            let passes = b.compare_immediate(Condition::NotEqual, p[0], guard.into());
            b.guard(passes, here);
        }
        b.ret(&[]);
    })
}

#[test]
fn many_guards_over_many_locals_cost_their_sum() {
    let mut machine = Machine::new();
    machine.compiler.options.check_allocation = false.into();
    let code = guards_over_locals(&mut machine, 2000, 500);
    let bytes = code.metadata().bytes().len();
    assert!(bytes < 70 * (2000 + 500), "{bytes}");
    let (code, locals) = (machine.install(code), Vec::from_iter(0..500u64));
    for guard in [0, 499, 500, 1234, 1999] {
        machine.run(code, &[guard, locals.as_ptr() as u64]);
        let slots = locals.iter().map(|n| (n + (guard + 500 - n) / 500 * 1000).to_string());
        let expected = format!("0@{guard}[{}]", slots.collect::<Vec<_>>().join(" "));
        assert_eq!(machine.log.pop(), Some(expected));
    }
    let statistics = machine.runtime.statistics();
    assert_eq!((statistics.exit_sites, statistics.metadata_bytes), (2000, bytes));
}

#[test]
fn narrow_frames_take_a_few_bytes_an_exit_and_decode_in_any_order() {
    let mut machine = Machine::new();
    for locals in [1, 10, 64, 65] {
        let code = guards_over_locals(&mut machine, 100, locals as usize);
        let bytes = code.metadata().bytes().len();
        assert!(locals > 10 || bytes < 10 * 100, "{bytes}");
        let (code, values) = (machine.install(code), Vec::from_iter(0..locals));
        for guard in (0..200).map(|turn| turn / 2 * 37 % 100) {
            machine.run(code, &[guard, values.as_ptr() as u64]);
            let slots =
                values.iter().map(|n| (n + (guard + locals - n) / locals * 1000).to_string());
            assert_eq!(
                machine.log.pop(),
                Some(format!("0@{guard}[{}]", slots.collect::<Vec<_>>().join(" ")))
            );
        }
    }
}

#[test]
fn guards_that_alternate_between_wide_states_cost_their_sum() {
    let code = Machine::new().compile(&[I64], &[], |b, p| {
        let states = [0, 1].map(|side| {
            let values: Vec<_> = (0..500).map(|slot| b.i64(2 * slot + i64::from(side))).collect();
            state(b, side, &values)
        });
        for guard in 0..1000 {
            let passes = b.compare_immediate(Condition::NotEqual, p[0], 2 * guard + 5);
            b.guard(passes, states[guard as usize % 2]);
        }
        b.ret(&[]);
    });
    let (bytes, exits) = (code.metadata().bytes().len(), code.metadata().decoder().exit_count());
    assert!(exits == 1000 && bytes < 10 * (1000 + 2 * 500), "{bytes} for {exits}");
}

#[test]
fn what_no_site_needs_takes_no_bytes() {
    let mut machine = Machine::new();
    let [lean, padded] = [0, 50].map(|unused| {
        machine.compile_unary(|b, x| {
            for position in 0..unused {
                let constant = b.i64(position.into());
                state(b, position, &[constant]);
            }
            guard_zero(b, x, 0);
            x
        })
    });
    assert_eq!(lean.metadata(), padded.metadata());
    assert!(machine.compile_unary(|b, x| b.add(x, x)).metadata().bytes().is_empty());
}

/// A function whose metadata has every part.
fn sample() -> Code {
    let mut machine = Machine::new();
    let (callback, rule) = (machine.callback, rule(&mut machine, Traced));
    let description = machine.schema.intern("negative");
    machine.compile(&[I64, I8, F64, Traced], &[Traced], |b, p| {
        let handlers = [Handler { position: 90, stack_height: 1 }];
        let outer = Point { locals: 1, cells: 1, handlers: &handlers, ..Point::new(1, 10) };
        let (object, constant) = (b.object(Traced, 0x1000), b.i32(-2));
        let outer = b.state(outer, &[p[3].into(), object.into(), constant.into()]);
        let mut slots = [Slot::Dead; 70];
        slots[9..12].copy_from_slice(&[Slot::Boxed(p[0], rule), Slot::Unsigned(p[1]), p[2].into()]);
        let inner = b.state(Point { parent: Some(outer), ..Point::new(2, 20) }, &slots);
        let site = Site::at(inner).because(Reason::Custom(7)).described(description).named(4);
        b.guard_not_negative(p[0], site);
        callback.call_at(b, p[0], inner);
        b.ret(&[p[3]]);
    })
}

/// Decodes all of the bytes.
fn listing(bytes: &[u8]) -> Result<Vec<String>, DecodeError> {
    let decoder = Decoder::new(bytes)?;
    decoder.safepoint_at(40)?;
    let exits = decoder.exits().map(|exit| Ok(exit?.to_string()));
    exits.chain(decoder.safepoints().map(|call| Ok(call?.to_string()))).collect()
}

#[test]
fn a_record_prints_every_part() {
    let code = sample();
    let copy = Metadata::load(&code.metadata().save()).unwrap();
    let [exit, call] = listing(copy.bytes()).unwrap().try_into().unwrap();
    // Where the allocator puts each value is its own affair.
    let in_order = |line: &str, parts: &str| {
        let found = parts.split('*').try_fold(line, |rest, part| Some(rest.split_once(part)?.1));
        assert!(found.is_some(), "{line}");
    };
    let frames = "; function 2 at 20 {stack9: i64 * by box0, stack10: u8 *, stack11: f64 *} in \
                  function 1 at 10 {local0: traced *, cell0: traced object0, stack0: i32 0xfffffffe, \
                  handler 90 over 1}";
    in_order(&exit, &format!("site0 custom 7, symbol1, name 4, guilty i64 *{frames}"));
    in_order(&call, &format!("site1 *{frames}; roots [rbp-"));
}

#[test]
fn every_changed_bit_and_every_cut_is_refused() {
    let code = sample();
    let bytes = code.metadata().save();
    for (offset, bit) in (0..bytes.len()).flat_map(|offset| (0..8).map(move |bit| (offset, bit))) {
        let mut damaged = bytes.to_vec();
        damaged[offset] ^= 1 << bit;
        assert!(Metadata::load(&damaged).is_err_and(|error| error.offset <= bytes.len()));
    }
    assert!((1..bytes.len()).all(|len| Metadata::load(&bytes[..len]).is_err()));
    let error = Metadata::load(&bytes[..3]).unwrap_err();
    assert_eq!(error, DecodeError { damage: Damage::Truncated, offset: 3 });
    assert_eq!(error.to_string(), "damaged metadata at byte 3: the bytes end too early");
}

#[test]
fn without_the_checksum_any_changed_byte_decodes_or_gives_an_error() {
    let code = sample();
    let mut messages = String::new();
    for offset in 0..code.metadata().bytes().len() {
        let mut damaged = code.metadata().bytes().to_vec();
        for byte in 0..=u8::MAX {
            damaged[offset] = byte;
            messages +=
                &listing(&damaged).map_or_else(|error| error.to_string(), |lines| lines.concat());
        }
    }
    let causes = ["too early", "link", "invalid register", "depth of inlining", "invalid type"];
    assert_eq!(causes.iter().find(|&cause| !messages.contains(cause)), None);
}

#[test]
fn a_description_is_interned_once() {
    let mut schema = Schema::new();
    let [first, other, again] = ["negative", "odd", "negative"].map(|text| schema.intern(text));
    assert_eq!(first, again);
    assert_eq!([&schema[first], &schema[other]], ["negative", "odd"]);
}
