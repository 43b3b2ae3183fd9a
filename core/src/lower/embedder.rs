//! Expands the language's operations through the embedder, and holds each expansion to its rules.

use super::Expansions;
use crate::ir::{
    Builder, Fault, Function, Instruction, Language, LanguageOperation, Opcode, Schema, Site,
    SiteId, Type, Value,
};

fn operation(instruction: &Instruction) -> Option<LanguageOperation> {
    let operand = instruction.args[0];
    match instruction.opcode {
        Opcode::TypeTest => Some(LanguageOperation::TypeTest(operand, instruction.types())),
        Opcode::Box => Some(LanguageOperation::Box(operand, instruction.box_rule())),
        Opcode::Unbox => Some(LanguageOperation::Unbox(operand, instruction.box_rule())),
        Opcode::Allocate => Some(LanguageOperation::Allocate(instruction.object_kind())),
        Opcode::Retain => Some(LanguageOperation::Retain(operand, instruction.types())),
        Opcode::Release => Some(LanguageOperation::Release(operand, instruction.types())),
        _ => None,
    }
}

impl Expansions for &mut dyn Language {
    fn may_cover(&self, function: &Function) -> bool {
        use Opcode::{Allocate, Box, Release, Retain, TypeTest, Unbox};
        function.may_have(&[TypeTest, Box, Unbox, Allocate, Retain, Release])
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
        if found != instruction.ty && instruction.ty != Type::Void {
            return Err(Fault::Type { value, found, expected: instruction.ty.name() });
        }
        let schema = builder.schema();
        check_expansion(builder.function, schema, instruction, first_new)?;
        if let Some(site) = instruction.site() {
            pass_on_owned(builder.function, site, first_new);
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

/// The expansion is all that has been scheduled from `first_new` on.
fn check_expansion(
    function: &Function,
    schema: &Schema,
    original: &Instruction,
    first_new: usize,
) -> Result<(), Fault> {
    let declared = function.effects(schema, original).may;
    for added in function.schedule[first_new..].iter().map(|&added| &function[added]) {
        let site = added.site().and_then(|site| function.sites.get(site));
        let callee = schema.callees.get(added.callee()).filter(|_| added.opcode == Opcode::Call);
        let cause = if operation(added).is_some()
            || matches!(added.opcode, Opcode::State | Opcode::Exchange | Opcode::Adopt)
            || site.is_some_and(Site::names_values)
        {
            "an expansion cannot use states or language operations"
        } else if callee.is_some_and(|callee| !declared.contains(callee.effects.may)) {
            "the expansion may do more than its operation declares"
        } else if site.is_some() && declared.is_empty() && function.may_have_type(Type::Counted) {
            "where references are counted, only the expansion of an allocation can exit"
        } else {
            continue;
        };
        return Err(Fault::Expansion(cause));
    }
    Ok(())
}

/// An allocation's site lists what is owned, which the exits of its expansion must release.
fn pass_on_owned(function: &mut Function, allocation: SiteId, first_new: usize) {
    let state = function[allocation].state;
    for index in first_new..function.schedule.len() {
        let value = function.schedule[index];
        if let Some(&site) = function.sites.get(function[value].site) {
            let copy = function.add_site_for(function[value].site, Site { state, ..site });
            function.instructions[value].site = copy;
        }
    }
}
