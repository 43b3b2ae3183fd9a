//! The rules for a function that owns its parameters, for one that suspends, for one without floats, and for native calls.

use crate::analysis::Cfg;
use crate::ir::text::UNLINKED;
use crate::ir::{Block, Error, Fault, Function, Opcode, Schema, Type, Value};

pub(crate) fn check_conventions(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Result<(), Error> {
    if function.may_have(&[Opcode::Adopt]) {
        check_adoptions(function, cfg)?;
    }
    if schema.has_suspensions() { check_suspensions(function, schema, cfg) } else { Ok(()) }
}

/// A callee that has not been linked may yet turn out to be compiled code, and cannot run until then.
pub(crate) fn check_native_calls(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Result<(), Error> {
    if !schema.has_incomplete_prototypes {
        return Ok(());
    }
    let scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
    for &call in scheduled.filter(|&&value| function[value].opcode == Opcode::Call) {
        let callee = &schema[function[call].callee()];
        if callee.target != UNLINKED {
            callee.check_callable().map_err(|fault| fault.at(call))?;
        }
    }
    Ok(())
}

/// They come first, so that no exit is taken before them.
fn check_adoptions(function: &Function, cfg: &Cfg) -> Result<(), Error> {
    let scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
    for (rank, (number, &value)) in scheduled
        .enumerate()
        .filter(|numbered| function[*numbered.1].opcode == Opcode::Adopt)
        .enumerate()
    {
        let parameter = function[value].args[0];
        if rank != number
            || function[parameter].ty != Type::Counted
            || !function.parameters(Block::ENTRY).contains(&parameter)
        {
            let cause = "only a counted parameter can be adopted, and before anything else";
            return Err(Fault::Convention(cause).at(value));
        }
    }
    Ok(())
}

fn check_suspensions(function: &Function, schema: &Schema, cfg: &Cfg) -> Result<(), Error> {
    let scheduled = || cfg.order().iter().flat_map(|&block| function.body(block)).copied();
    let mut sent = None;
    for value in scheduled().filter(|&value| function[value].suspends(schema)) {
        let signature = &schema[function[value].callee()].signature;
        let cause = if signature.parameters[1..] != function.signature.results {
            "a suspension must yield the types that its function returns"
        } else if *sent.get_or_insert(&signature.results) != &signature.results {
            "all of a function's suspensions must be sent the same types"
        } else if function.may_have(&[Opcode::SlotAddress, Opcode::StackPointer]) {
            "a function that suspends can have neither stack slots nor the stack pointer"
        } else {
            continue;
        };
        return Err(Fault::Convention(cause).at(value));
    }
    Ok(())
}

pub(crate) fn refuse_floats(function: &Function, schema: &Schema, cfg: &Cfg) -> Result<(), Error> {
    let refusal = Fault::Convention("integer-only code cannot have floats");
    let has_float = |&value: &Value| {
        let instruction = &function[value];
        let results = if instruction.opcode == Opcode::Call {
            &schema[instruction.callee()].signature.results[..]
        } else {
            &[instruction.ty]
        };
        function
            .operands(instruction)
            .iter()
            .map(|&operand| &function[operand].ty)
            .chain(results)
            .any(|ty| ty.is_float())
    };
    match cfg.order().iter().flat_map(|&block| function.defined_in(block)).find(has_float) {
        Some(value) => Err(refusal.at(value)),
        None if function.signature.results.iter().any(|ty| ty.is_float()) => Err(refusal.into()),
        None => Ok(()),
    }
}
