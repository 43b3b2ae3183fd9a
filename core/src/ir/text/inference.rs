//! What a text may leave unsaid. The printer omits just what the reader infers, so both ask here.

use crate::ir::{Form, Function, Instruction, ObjectKind, Opcode, Reason, Schema, Type};

/// Where an instruction's result gets its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ResultType {
    Always(Type),
    /// From the text, as in `load.i32`.
    Stated,
    /// From the operand with this number.
    Operand(usize),
    /// From the declaration of its variable, callee, box rule or object kind.
    Declared,
}

pub(super) fn result_type(form: Form) -> ResultType {
    use Form::*;
    match form {
        Nullary | Address | Interior => ResultType::Always(Type::I64),
        BitTest | Overflows | Compare | FloatCompare | TypeTest => ResultType::Always(Type::Bool),
        Store | Set | Unset | State | Guard | Assume | Jump | Branch | Switch | Return
        | TailCall | Exit | Crash | Empty | HasType | KeepAlive | Drop | Count | Note | Expect
        | Prefetch => ResultType::Always(Type::Void),
        Exchange | Borrow => ResultType::Always(Type::Counted),
        Floating | Parameter | Convert | Load => ResultType::Stated,
        IntegerUnary | IntegerBinary | Division | LogicUnary | LogicBinary | Shift | Checked
        | FloatUnary | FloatBinary | FloatTernary => ResultType::Operand(0),
        Select | AtomicUpdate | CompareAndSwap => ResultType::Operand(1),
        Get | Call | SecondResult | Boxing | Allocate => ResultType::Declared,
    }
}

/// The operand whose type a constant takes when it is operand number `index`.
pub(super) fn peer(form: Form, index: usize) -> Option<usize> {
    use Form::*;
    match (form, index) {
        (
            IntegerBinary | Division | LogicBinary | Checked | Overflows | Compare | FloatBinary
            | FloatTernary | FloatCompare,
            0 | 1,
        ) => Some(1 - index),
        (Shift | BitTest, 1) | (FloatTernary, 2) => Some(0),
        (Select | CompareAndSwap, 1) => Some(2),
        (Select | CompareAndSwap, 2) => Some(1),
        _ => None,
    }
}

/// The type that a declaration asks of operand number `index`.
pub(super) fn declared_operand(
    function: &Function,
    schema: &Schema,
    instruction: &Instruction,
    index: usize,
) -> Option<Type> {
    let boxing = || schema.boxings.get(instruction.box_rule().index());
    match instruction.opcode {
        Opcode::Set => function.variables.get(instruction.variable()).map(|variable| variable.ty),
        Opcode::Return => function.signature.results.get(index).copied(),
        Opcode::Exchange if index == 1 => Some(Type::Counted),
        Opcode::Drop | Opcode::TryDrop => Some(Type::Counted),
        Opcode::Box => boxing().map(|boxing| boxing.raw),
        Opcode::Unbox => boxing().map(|boxing| boxing.boxed),
        Opcode::Allocate => field_type(schema, instruction.object_kind(), index),
        Opcode::Call | Opcode::TailCall => {
            let callee = schema.callees.get(instruction.callee())?;
            let argument = index.checked_sub(callee.target.address_operands())?;
            callee.signature.parameters.get(argument).copied().or(callee.signature.rest)
        }
        _ => None,
    }
}

pub(super) fn field_type(schema: &Schema, kind: ObjectKind, index: usize) -> Option<Type> {
    Some(schema.layouts.get(kind)?.fields.get(index)?.ty)
}

/// The reason of a site that gives none: the one that the builder would give it.
pub(super) fn usual_reason(opcode: Opcode) -> Reason {
    match opcode {
        Opcode::Assume => Reason::Invalidated,
        Opcode::Call | Opcode::Drop => Reason::CalleeFailed,
        Opcode::Poll => Reason::Interrupted,
        Opcode::Count => Reason::LeftOut,
        _ => Reason::Guard,
    }
}
