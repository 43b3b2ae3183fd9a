//! The harness itself: that the oracle gives known answers, and that each of its checks can fail.

use ripcord_core::Stage;
use ripcord_core::ir::{
    AliasClass, Builder, Declaration, Effects, Opcode, Schema, Signature, Type, Value,
};
use ripcord_host_test::{Call, Failure, Harness, Program, helper, layout};

use crate::{declare, function};

/// Runs a function of no arguments that returns what `body` gives.
fn run(
    schema: Schema,
    ty: Type,
    body: impl FnOnce(&mut Builder<'_>) -> Value,
) -> Result<String, Failure> {
    let main = function(&schema, "main", &Signature::new(&[], &[ty]), |b, _| {
        let result = body(b);
        b.ret(&[result]);
    });
    let program = Program { schema, functions: vec![main], ..Program::default() };
    let mut harness = Harness::new().unwrap();
    Ok(harness.run(&program, &[Call::new(0, &[])], harness.options())?.trace.to_string())
}

#[test]
fn edge_cases_have_their_documented_results() {
    use Opcode::*;
    let double = f64::to_bits;
    for (opcode, ty, left, right, expected) in [
        (SignedDiv, Type::I8, 0x80, 0xff, "-128"),
        (SignedDiv, Type::I32, 7, 0, "0"),
        (SignedRem, Type::I16, 0xfff9, 2, "-1"),
        (UnsignedRem, Type::I64, 7, 0, "7"),
        (SignedMulHigh, Type::I8, 0x80, 0x80, "64"),
        (UnsignedMulHigh, Type::I64, u64::MAX, u64::MAX, "-2"),
        (Shl, Type::I8, 3, 9, "6"),
        (Sar, Type::I16, 0x8000, 15, "-1"),
        (Rotr, Type::I8, 0x81, 1, "-64"),
        (FloatMin, Type::F64, double(0.0), double(-0.0), "-0.0"),
        (FloatMax, Type::F64, double(1.0), double(f64::NAN), "NaN"),
        (FloatAdd, Type::F64, double(-0.0), double(0.0), "0.0"),
    ] {
        let trace = run(Schema::new(), ty, |b| {
            let left = b.constant(ty, left);
            b.binary_immediate(opcode, left, right)
        });
        assert_eq!(trace.unwrap(), format!("return {expected}\n"), "{opcode:?}");
    }
}

#[track_caller]
fn assert_undefined(cause: &str, schema: Schema, body: impl FnOnce(&mut Builder<'_>) -> Value) {
    let outcome = run(schema, Type::I64, body);
    assert!(
        matches!(&outcome, Err(Failure::Undefined(message)) if message.contains(cause)),
        "{outcome:?}"
    );
}

#[test]
fn a_program_without_a_meaning_never_runs_natively() {
    assert_undefined("out of bounds", Schema::new(), |b| {
        let context = b.context();
        b.load(Type::I64, AliasClass::ANY, context, layout::DATA.start - 1)
    });
    assert_undefined("not aligned", Schema::new(), |b| {
        let context = b.context();
        b.atomic_load(Type::I64, AliasClass::ANY, context, layout::DATA.start + 4)
    });
    for (offset, cause) in [(0, "before it is written"), (1, "out of bounds")] {
        assert_undefined(cause, Schema::new(), |b| {
            let slot = b.stack_slot(8);
            let address = b.slot_address(slot);
            b.load(Type::I64, AliasClass::ANY, address, offset)
        });
    }
    for (name, effects, cause) in [
        ("launch", Effects::UNKNOWN, "no helper is named"),
        ("collect", Effects::PURE, "must include"),
    ] {
        let mut schema = Schema::new();
        declare(&mut schema, name, &[], effects);
        assert_undefined(cause, schema, |b| b.i64(0));
    }
}

#[test]
fn a_pass_that_changes_the_result_is_named() {
    let mut schema = Schema::new();
    let poke = Declaration::new("poke", Signature::new(&[Type::I64], &[]), helper(0));
    // The lie lets the compiler drop the call.
    let poke = schema.declare(poke.with_effects(Effects::PURE)).unwrap();
    let outcome = run(schema, Type::I64, |b| {
        let context = b.context();
        let address = b.binary_immediate(Opcode::Add, context, layout::DATA.start as u64);
        b.call(poke, &[address]);
        b.i64(0)
    });
    let Err(Failure::Optimization(stage, how)) = outcome else { panic!("{outcome:?}") };
    assert!(matches!(stage, Some(Stage::Simplify | Stage::Sweep)), "{stage:?}");
    assert!(how.contains("context+256"), "{how}");
}

#[test]
fn native_code_that_differs_is_reported() {
    // The oracle's stack is at no real address.
    let outcome = run(Schema::new(), Type::I64, |b| {
        let stack_pointer = b.stack_pointer();
        b.binary_immediate(Opcode::Shr, stack_pointer, 48)
    });
    assert!(
        matches!(&outcome, Err(Failure::Native(message)) if message.contains("found    return 0")),
        "{outcome:?}"
    );
}

#[test]
fn a_number_that_looks_like_a_stack_address_is_the_same_to_the_oracle_and_native_code() {
    const BELOW_ALL_FRAMES: u64 = 1 << 20;
    let schema = Schema::new();
    let number = &raw const schema as u64 - BELOW_ALL_FRAMES;
    let trace = run(schema, Type::I64, |b| b.constant(Type::I64, number)).unwrap();
    assert_eq!(trace.trim(), "return stack");
}
