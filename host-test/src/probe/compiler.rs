//! The compiler on IR that nobody has vetted.
//!
//! Such IR may break the embedder's promises, and then has no one meaning. So all of it must pass the verifier after
//! each stage and the allocation checker, but only what needs no promise is compared with the oracle.

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{AliasClass, Fault, Function, Opcode, Schema, Type};
use ripcord_core::{CpuFeatures, Options, Passes};

use crate::random::mix;
use crate::{Call, Failure, Harness, Program, Random, edge_values};

const MEMORY_BUDGET: usize = 64 << 20;
/// Mutation makes many endless loops.
const FUEL: u64 = 5_000;
const CALLS: usize = 4;

/// Says whether it compiles. The bytes pick the options and the arguments.
pub(super) fn check(module: Module, bytes: &[u8], harness: &mut Harness) -> bool {
    let random = &mut Random::new(bytes.iter().fold(0, |hash, &byte| mix(hash, byte.into())));
    let options = Options {
        features: random.pick(&[CpuFeatures::empty(), harness.features()]),
        passes: if random.percent(75) {
            Passes::all()
        } else {
            Passes::from_bits_truncate(random.word() as u16)
        },
        stress: random.percent(10),
        origins: random.percent(10),
        landing_pads: random.percent(10),
        memory_budget: MEMORY_BUDGET,
        ..harness.options()
    };
    let mut program = Program::link(module);
    for function in program.functions.iter().filter(|function| needs_no_promise(function)) {
        compare(Program::new(Schema::new(), vec![function.clone()]), options, random, harness);
    }
    let callees: Vec<_> = program.schema.callees().map(|declared| declared.0).collect();
    callees.into_iter().for_each(|callee| _ = program.offer(callee));
    let outcome = harness.compile(&program, options).inspect_err(judge);
    let codes = outcome.iter().flat_map(|compiled| &compiled.1);
    codes.for_each(|code| assert!(super::decode(code.metadata().bytes()), "{}", code.name()));
    outcome.is_ok()
}

fn judge(failure: &Failure) {
    let is_the_inputs = match failure {
        Failure::Refused(_, error) => {
            !matches!(error.fault, Fault::Allocation(..) | Fault::Balance(..))
        }
        Failure::Undefined(_) => true,
        Failure::Optimization(..) | Failure::Native(_) | Failure::Host(_) => false,
    };
    assert!(is_the_inputs, "{failure}");
}

fn compare(program: Program, options: Options, random: &mut Random, harness: &mut Harness) {
    let types = &program.functions[0].signature().parameters;
    let mut call =
        || Call::new(0, &types.iter().map(|&ty| random.pick(&edge_values(ty))).collect::<Vec<_>>());
    let calls: Vec<_> = (0..CALLS)
        .map(|_| call())
        .filter(|call| harness.ends_within(&program, call, FUEL))
        .collect();
    if !calls.is_empty() {
        _ = harness.run(&program, &calls, options).inspect_err(judge);
    }
}

/// Whether it has no references, calls or alias classes, and cannot see a stack address or the bits of a NaN.
fn needs_no_promise(function: &Function) -> bool {
    let body =
        || function.blocks().flat_map(|block| function.body(block)).map(|&value| &function[value]);
    let has = |opcodes: &[Opcode]| body().any(|instruction| opcodes.contains(&instruction.opcode));
    let parameters = function.blocks().flat_map(|block| function.parameters(block));
    let operands = body().flat_map(|instruction| function.operands(instruction));
    let types: Vec<_> = parameters
        .chain(operands)
        .map(|&parameter| function[parameter].ty)
        .chain(body().map(|instruction| instruction.ty))
        .collect();
    let sees_floats = has(&[Opcode::Bitcast, Opcode::CopySign, Opcode::Store]);
    function.stack_slots().len() == 0
        && !function.signature().parameters.contains(&Type::Void)
        && !has(&[
            Opcode::Call,
            Opcode::TailCall,
            Opcode::StackPointer,
            Opcode::Poll,
            Opcode::CheckStack,
        ])
        && types.iter().all(|ty| !(ty.is_reference() || ty.is_float() && sees_floats))
        && body()
            .filter(|instruction| [Opcode::Load, Opcode::Store].contains(&instruction.opcode))
            .all(|instruction| instruction.alias_class() == AliasClass::ANY)
}
