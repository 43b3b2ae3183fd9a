//! The callback through which the embedder gives its language's operations a body.

use super::Expansions;
use crate::ir::{BoxRule, Builder, Fault, Function, Instruction, Opcode, TypeSet, Value};

/// An operation that core has optimized by its declared meaning, and that now needs code.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum LanguageOperation {
    /// Whether the reference has one of the types.
    TypeTest(Value, TypeSet),
    /// The raw value, boxed by the rule.
    Box(Value, BoxRule),
    /// The raw value in the reference.
    Unbox(Value, BoxRule),
}

/// The embedder's side of compilation.
pub trait Language {
    /// Builds the operation from low-level ones and returns its result, or `None` if the language has
    /// no such operation. The expansion may make blocks and variables, but no states, sites or language
    /// operations. It must end in an open block, and stay within the operation's declared effects.
    fn expand(&mut self, builder: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value>;
}

/// The language that has no operations of its own.
impl Language for () {
    fn expand(&mut self, _: &mut Builder<'_>, _: LanguageOperation) -> Option<Value> {
        None
    }
}

fn operation(instruction: &Instruction) -> Option<LanguageOperation> {
    let operand = instruction.args[0];
    match instruction.opcode {
        Opcode::TypeTest => Some(LanguageOperation::TypeTest(operand, instruction.types())),
        Opcode::Box => Some(LanguageOperation::Box(operand, instruction.box_rule())),
        Opcode::Unbox => Some(LanguageOperation::Unbox(operand, instruction.box_rule())),
        _ => None,
    }
}

impl Expansions for &mut dyn Language {
    #[inline]
    fn covers(&self, _: &Function, instruction: &Instruction) -> bool {
        operation(instruction).is_some()
    }

    fn expand(
        &mut self,
        builder: &mut Builder<'_>,
        instruction: &Instruction,
    ) -> Result<Value, Fault> {
        let first_new = builder.function.schedule.len();
        let result =
            operation(instruction).and_then(|it| Language::expand(&mut **self, builder, it));
        let value =
            result.ok_or(Fault::Expansion("the language has no expansion of this operation"))?;
        if builder.current_block().is_none() {
            return Err(Fault::Expansion("the expansion must end in an open block"));
        }
        let found = builder.type_of(value);
        if found != instruction.ty {
            return Err(Fault::Type { value, found, expected: instruction.ty.name() });
        }
        let (function, schema) = (builder.function(), builder.schema());
        let declared = function.effects(schema, instruction).may;
        for added in function.schedule[first_new..].iter().map(|&added| &function[added]) {
            if operation(added).is_some() || added.opcode == Opcode::State || added.site().is_some()
            {
                return Err(Fault::Expansion(
                    "an expansion cannot use states, sites or language operations",
                ));
            }
            let callee =
                schema.callees.get(added.callee()).filter(|_| added.opcode == Opcode::Call);
            if callee.is_some_and(|callee| !declared.contains(callee.effects.may)) {
                return Err(Fault::Expansion(
                    "the expansion may do more than its operation declares",
                ));
            }
        }
        Ok(value)
    }
}
