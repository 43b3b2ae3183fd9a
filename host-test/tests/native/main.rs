//! Tests that build programs in Rust, and compare their native code with the oracle.

mod arithmetic;
mod frames;
mod generated;
mod hardening;
mod harness;
mod kernels;
mod malformed;
mod moves;
mod passes;
mod stress;
mod variables;

use ripcord_core::Options;
use ripcord_core::ir::{
    Block, Builder, Callee, Declaration, Effects, Function, Schema, Sign, Signature, Type, Value,
};
use ripcord_host_test::{Call, Datum, Event, Harness, Program, Trace, helper, layout};

/// Declares a helper without results.
fn declare(schema: &mut Schema, name: &str, parameters: &[Type], effects: Effects) -> Callee {
    let target = helper(schema.callees().count());
    let declaration = Declaration::new(name, Signature::new(parameters, &[]), target);
    let narrow = parameters.iter().filter(|&&ty| Sign::is_needed_by(ty));
    let signs: Vec<_> = narrow.map(|_| Sign::Signed).collect();
    schema.declare(declaration.with_signs(&signs).with_effects(effects)).unwrap()
}

/// A function whose body is written from its parameters.
fn function(
    schema: &Schema,
    name: &str,
    signature: &Signature,
    body: impl FnOnce(&mut Builder<'_>, &[Value]),
) -> Function {
    let mut function = Function::new();
    let mut b = function.build(schema, name, signature);
    let parameters = b.parameters(Block::ENTRY).to_vec();
    body(&mut b, &parameters);
    function
}

/// The trace that the oracle and native code agree on.
#[track_caller]
fn agree(harness: &mut Harness, program: &Program, calls: &[Call], options: Options) -> Trace {
    match harness.run(program, calls, options) {
        Ok(report) => report.trace,
        Err(failure) => panic!("{program}\n{options:?}\n{failure}"),
    }
}

/// The arguments of each logged call.
fn logged(trace: &Trace) -> impl Iterator<Item = &[Datum]> {
    trace
        .events()
        .filter_map(|event| if let Event::Call(_, data) = event { Some(&data[..]) } else { None })
}

/// The bits of a value that no other small number gives, and how a trace shows it.
fn distinct(ty: Type, number: usize) -> (u64, Datum) {
    let signed = -2 - number as i64;
    match ty {
        Type::F32 => ((signed as f32).to_bits().into(), Datum::F32((signed as f32).to_bits())),
        Type::F64 => ((signed as f64).to_bits(), Datum::F64((signed as f64).to_bits())),
        Type::Traced if number < layout::RECORDS as usize => {
            (layout::record(number as u64 + 1), Datum::Record(number as u64 + 1))
        }
        Type::Traced => (layout::small(signed as i32), Datum::Small(signed as i32)),
        _ => (signed as u64, Datum::Signed(signed)),
    }
}

/// A [`distinct`] value for each type.
fn all_distinct(types: &[Type]) -> (Vec<u64>, Vec<Datum>) {
    types.iter().enumerate().map(|(number, &ty)| distinct(ty, number)).unzip()
}
