//! Expands the language's operations through the embedder, and holds each expansion to its rules.

use super::Expansions;
use crate::ir::{
    Builder, Fault, Function, Instruction, Language, LanguageOperation, Opcode, Site, Value,
};

fn operation(instruction: &Instruction) -> Option<LanguageOperation> {
    let operand = instruction.args[0];
    match instruction.opcode {
        Opcode::TypeTest => Some(LanguageOperation::TypeTest(operand, instruction.types())),
        Opcode::Box => Some(LanguageOperation::Box(operand, instruction.box_rule())),
        Opcode::Unbox => Some(LanguageOperation::Unbox(operand, instruction.box_rule())),
        Opcode::Allocate => Some(LanguageOperation::Allocate(instruction.object_kind())),
        _ => None,
    }
}

impl Expansions for &mut dyn Language {
    fn may_cover(&self, function: &Function) -> bool {
        function.may_have(&[Opcode::TypeTest, Opcode::Box, Opcode::Unbox, Opcode::Allocate])
    }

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
            if operation(added).is_some()
                || added.opcode == Opcode::State
                || added
                    .site()
                    .and_then(|site| function.sites.get(site))
                    .is_some_and(Site::names_values)
            {
                return Err(Fault::Expansion(
                    "an expansion cannot use states or language operations",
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
        if instruction.opcode == Opcode::Allocate {
            for (field, index) in
                schema[instruction.object_kind()].fields.iter().zip(instruction.list().range())
            {
                builder.store(field.class, value, field.offset, builder.function.lists[index]);
            }
        }
        Ok(value)
    }
}
