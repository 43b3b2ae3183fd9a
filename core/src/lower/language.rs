//! Lowers the language's operations by asking the embedder for their code, and checks each expansion against its rules.
//!
//! ```text
//!                                bits = bitcast.i64 v
//! is_int = type_test v, 0x1 =>   tag = and bits, 1
//!                                is_int = cmp ne tag, 0
//! ```
//!
//! Until now the optimizer has treated each as one instruction with declared effects. So an expansion may not do more
//! than those, nor use a state or another such operation.

use super::Expansions;
use crate::ir::{
    AliasSet, BarrierStore, Builder, Fault, Function, Instruction, Language, LanguageOperation,
    Opcode, Opcodes, Scale, Site, SiteId, Type, Value,
};
use crate::opt::holder;

const OPERATIONS: Opcodes = {
    use Opcode::*;
    Opcodes::of(&[
        TypeTest,
        Box,
        Unbox,
        Allocate,
        Retain,
        Release,
        Drop,
        TryDrop,
        InsertionBarrier,
        DeletionBarrier,
    ])
};

pub(super) const NO_EXPANSION: Fault =
    Fault::Expansion("the language has no expansion of this operation");

fn operation(builder: &mut Builder<'_>, instruction: &Instruction) -> Option<LanguageOperation> {
    let (operand, types) = (instruction.args[0], instruction.types());
    let mut store = || {
        let zero = builder.i64(0);
        BarrierStore {
            object: holder(builder.function, operand),
            slot: builder.address(operand, zero, Scale::One, instruction.offset()),
            class: instruction.alias_class(),
            value: instruction.args[1],
        }
    };
    Some(match instruction.opcode {
        Opcode::TypeTest => LanguageOperation::TypeTest(operand, types),
        Opcode::Box => LanguageOperation::Box(operand, instruction.box_rule()),
        Opcode::Unbox => LanguageOperation::Unbox(operand, instruction.box_rule()),
        Opcode::Allocate => LanguageOperation::Allocate(instruction.object_kind()),
        Opcode::Retain => LanguageOperation::Retain(operand, types),
        Opcode::Release => LanguageOperation::Release(operand, types),
        Opcode::Drop => LanguageOperation::Drop(operand, types),
        Opcode::TryDrop => LanguageOperation::TryDrop(operand, types, instruction.site),
        Opcode::InsertionBarrier => LanguageOperation::InsertionBarrier(store()),
        Opcode::DeletionBarrier => LanguageOperation::DeletionBarrier(store()),
        _ => return None,
    })
}

impl Expansions for &mut dyn Language {
    fn may_cover(&self, function: &Function) -> bool {
        function.may_have_any(OPERATIONS)
    }

    #[inline]
    fn covers(&self, _: &Function, instruction: &Instruction) -> bool {
        OPERATIONS.contains(instruction.opcode)
    }

    fn expand(
        &mut self,
        builder: &mut Builder<'_>,
        instruction: &Instruction,
    ) -> Result<Value, Fault> {
        let first_new = builder.function.schedule.len();
        let wanted = operation(builder, instruction).ok_or(NO_EXPANSION)?;
        let value = ask(&mut **self, builder, wanted)?;
        let found = builder.type_of(value);
        if found != instruction.ty && instruction.ty != Type::Void {
            return Err(Fault::Type { value, found, expected: instruction.ty.name() });
        }
        let schema = builder.schema();
        check_expansion(builder, instruction, first_new)?;
        if let Some(site) = instruction.site() {
            pass_on_site(builder.function, site, instruction.opcode, first_new);
        }
        if builder.function.checks_promises
            && matches!(instruction.opcode, Opcode::Release | Opcode::TryDrop)
        {
            mark_releasing_calls(builder.function, first_new);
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

fn ask(
    language: &mut dyn Language,
    builder: &mut Builder<'_>,
    wanted: LanguageOperation,
) -> Result<Value, Fault> {
    let value = language.expand(builder, wanted).ok_or(NO_EXPANSION)?;
    if builder.current_block().is_none() {
        return Err(Fault::Expansion("the expansion must end in an open block"));
    }
    Ok(value)
}

/// Expands what comes just before or after a call. Its arguments, its results and what it owns are
/// then in no site, so nothing there can exit or collect.
pub(super) fn expand_around_call(
    language: &mut dyn Language,
    builder: &mut Builder<'_>,
    wanted: LanguageOperation,
    writable: AliasSet,
) -> Result<Value, Fault> {
    let first_new = builder.function.schedule.len();
    let result = ask(language, builder, wanted)?;
    let (function, schema) = (builder.function(), &builder.function.schema(builder.schema()));
    // A `jump` has no effects and no site, so as the original it allows the expansion neither.
    check_expansion(builder, &Instruction::new(Opcode::Jump, Type::Void, []), first_new)?;
    for added in function.schedule[first_new..].iter().map(|&added| &function[added]) {
        // The verifier will report a callee that does not exist.
        let is_unknown =
            added.opcode == Opcode::Call && schema.callees.get(added.callee()).is_none();
        if added.site().is_some() || added.opcode == Opcode::Return {
            return Err(Fault::Expansion(
                "nothing can leave while frames are published or withdrawn",
            ));
        } else if !is_unknown && !writable.contains(function.effects(schema, added).writes) {
            return Err(Fault::Expansion(
                "frames can be published only in memory that the callee is declared to write, or in a private class of their own",
            ));
        }
    }
    Ok(result)
}

/// The expansion is all that has been scheduled from `first_new` on.
fn check_expansion(
    builder: &Builder<'_>,
    original: &Instruction,
    first_new: usize,
) -> Result<(), Fault> {
    let (function, schema) = (builder.function(), builder.schema());
    let declared = function.effects(schema, original).may;
    for added in function.schedule[first_new..].iter().map(|&added| &function[added]) {
        let site = added.site().and_then(|site| function.sites.get(site));
        let callee =
            (added.opcode == Opcode::Call).then(|| builder.declaration(added.callee())).flatten();
        let cause = if OPERATIONS.contains(added.opcode)
            || matches!(added.opcode, Opcode::State | Opcode::Exchange | Opcode::Adopt)
            || site.is_some_and(Site::names_values) && added.site != original.site
        {
            "an expansion cannot use states or language operations"
        } else if added.opcode == Opcode::TailCall {
            "an expansion cannot make a tail call"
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

fn mark_releasing_calls(function: &mut Function, first_new: usize) {
    for &added in &function.schedule[first_new..] {
        if function.instructions[added].opcode == Opcode::Call {
            function.instructions[added].variant = Instruction::RELEASING_CALL;
        }
    }
}

/// An operation's site lists what is owned, which the exits of its expansion must release. A drop's also has the
/// frames that its finalizers find.
fn pass_on_site(function: &mut Function, site: SiteId, operation: Opcode, first_new: usize) {
    let state = function[site].state;
    for index in first_new..function.schedule.len() {
        let value = function.schedule[index];
        let Instruction { opcode, site: own, .. } = function[value];
        function.instructions[value].site = match function.sites.get(own) {
            Some(&exit) if own != site => function.add_site_for(own, Site { state, ..exit }),
            None if (operation, opcode) == (Opcode::Drop, Opcode::Call) => site,
            _ => own,
        };
    }
}
