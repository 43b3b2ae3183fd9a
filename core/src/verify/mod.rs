//! The verifier. Every later stage trusts what it has accepted, and indexes without further checks.
//!
//! Blocks that cannot be reached are never compiled, so only their edges' targets are checked.

mod ordering;
mod states;
mod typing;

use crate::analysis::{Epochs, Graph, Region};
use crate::ir::{
    Block, ChunkId, Error, Fault, Function, Instruction, Opcode, Schema, StateId, Type, Value,
    limits,
};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Verifier {
    /// Where each value can be used. It is nowhere until the walk has passed its definition.
    available: Table<Value, Region>,
    /// Where all the values of a chunk can be used, once that is known.
    chunks: Table<ChunkId, Option<Region>>,
    /// Not zero for the chunks that name a removed object. Computed only if there may be one.
    holds_removed: Table<ChunkId, u64>,
    /// How many frames each state has.
    depths: Table<StateId, u32>,
    derived: Table<Value, bool>,
    epochs: Epochs,
}

/// What the checks of one instruction have at hand.
#[derive(Clone, Copy)]
struct Context<'a> {
    function: &'a Function,
    schema: &'a Schema,
    /// The region of the instruction's block.
    here: Region,
}

/// Checks what must hold before the graph can be computed.
pub(crate) fn check_outline(function: &Function) -> Result<(), Error> {
    if let Some(error) = function.misuse {
        return Err(error);
    }
    within("instructions", function.value_count(), limits::INSTRUCTIONS)?;
    within("blocks", function.blocks.len(), limits::BLOCKS)?;
    function.signature.check()?;
    if function.signature.rest.is_some() {
        return Err(Fault::Declaration("a function takes a vector as a pointer and a count").into());
    }
    if function.blocks.is_empty() {
        return Err(Fault::Unterminated.in_block(Block::ENTRY));
    }
    for block in function.blocks.ids() {
        for (target, _) in function.successors(block) {
            if target == Block::ENTRY {
                return Err(Fault::EdgeToEntry.in_block(block));
            } else if !function.blocks.has(target) {
                return Err(Fault::Unknown("block").in_block(block));
            }
        }
    }
    Ok(())
}

fn within(what: &'static str, count: usize, limit: usize) -> Result<(), Fault> {
    if count <= limit { Ok(()) } else { Err(Fault::Limit { what, limit }) }
}

#[inline]
fn known(is_known: bool, kind: &'static str) -> Result<(), Fault> {
    if is_known { Ok(()) } else { Err(Fault::Unknown(kind)) }
}

impl Verifier {
    /// Checks ids, types and dominance.
    pub(crate) fn check(
        &mut self,
        function: &Function,
        schema: &Schema,
        graph: &Graph,
    ) -> Result<(), Error> {
        self.start(function, schema)?;
        let context = Context { function, schema, here: graph.region(Block::ENTRY) };
        let entry =
            context.match_types(function.parameters(Block::ENTRY), &function.signature.parameters);
        entry.map_err(|fault| fault.in_block(Block::ENTRY))?;
        for &block in graph.order() {
            self.check_block(Context { here: graph.region(block), ..context }, block)?;
        }
        Ok(())
    }

    fn start(&mut self, function: &Function, schema: &Schema) -> Result<(), Error> {
        self.chunks.reset(function.states.chunks.len(), None);
        self.depths.reset(function.states.data.len(), 0);
        if function.may_have(&[Opcode::Removed]) {
            function.states.summarize(&mut self.holds_removed, |value| {
                function
                    .instructions
                    .get(value)
                    .is_some_and(|it| it.opcode == Opcode::Removed)
                    .into()
            });
        }
        self.available.reset(function.value_count(), Region::NOWHERE);
        for &value in &function.floating {
            check_floating(function, schema, &function[value]).map_err(|fault| fault.at(value))?;
            self.available[value] = Region::EVERYWHERE;
        }
        Ok(())
    }

    fn check_block(&mut self, context: Context<'_>, block: Block) -> Result<(), Error> {
        let Context { function, here, .. } = context;
        for &parameter in function.parameters(block) {
            if function[parameter].ty == Type::Void {
                return Err(Fault::VoidValue.in_block(block));
            }
            self.available[parameter] = here;
        }
        let body = function.body(block);
        let Some(&last) = body.last().filter(|&&last| function[last].opcode.is_terminator()) else {
            return Err(Fault::Unterminated.in_block(block));
        };
        let (mut previous, mut has_ended) = (Value::NONE, false);
        for &value in body {
            if core::mem::replace(&mut has_ended, function[value].opcode.is_terminator()) {
                return Err(Fault::OutsideBlock.at(value));
            }
            self.check_instruction(context, value, previous).map_err(|fault| fault.at(value))?;
            self.available[value] = here;
            previous = value;
        }
        self.check_edges(context, block).map_err(|fault| fault.at(last))
    }

    #[inline]
    fn check_instruction(
        &mut self,
        context: Context<'_>,
        value: Value,
        previous: Value,
    ) -> Result<(), Fault> {
        let instruction = &context.function[value];
        for &operand in context.function.operands(instruction) {
            self.check_operand(context, operand)?;
        }
        context.check_types(instruction, previous)?;
        if instruction.opcode == Opcode::State {
            self.check_state(context, instruction.state_id())?;
        }
        instruction.site().map_or(Ok(()), |site| self.check_site(context, site))
    }

    fn check_edges(&self, context: Context<'_>, block: Block) -> Result<(), Fault> {
        for (target, arguments) in context.function.successors(block) {
            let parameters = context.function.parameters(target);
            typing::match_count(arguments.len(), parameters.len())?;
            for (&argument, &parameter) in arguments.iter().zip(parameters) {
                self.check_operand(context, argument)?;
                context.expect(argument, context.function[parameter].ty)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn check_available(&self, context: Context<'_>, value: Value) -> Result<Region, Fault> {
        let region = *self.available.get(value).ok_or(Fault::Unknown("value"))?;
        if region.contains(context.here) { Ok(region) } else { Err(Fault::Unavailable(value)) }
    }

    #[inline]
    fn check_operand(&self, context: Context<'_>, value: Value) -> Result<(), Fault> {
        self.check_use(context, value)?;
        if context.function[value].opcode == Opcode::Removed {
            Err(Fault::Removed(value))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn check_use(&self, context: Context<'_>, value: Value) -> Result<Region, Fault> {
        let region = self.check_available(context, value)?;
        if context.function[value].ty == Type::Void { Err(Fault::VoidValue) } else { Ok(region) }
    }
}

fn check_floating(
    function: &Function,
    schema: &Schema,
    instruction: &Instruction,
) -> Result<(), Fault> {
    match instruction.opcode {
        Opcode::Pinned => {
            known(instruction.pinned_number() < schema.pinned_registers(), "pinned register")
        }
        Opcode::SlotAddress => {
            known(function.stack_slots.has(instruction.stack_slot()), "stack slot")
        }
        Opcode::Removed => known(
            schema.layouts.get(instruction.object_kind()).is_some_and(|it| it.ty == instruction.ty),
            "object kind",
        ),
        Opcode::Object if !instruction.ty.is_reference() => {
            Err(Fault::Conversion(Type::Traced, instruction.ty))
        }
        _ if instruction.ty == Type::Void => Err(Fault::VoidValue),
        _ => Ok(()),
    }
}
