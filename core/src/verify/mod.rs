//! The verifier. Every later stage trusts what it has accepted, and indexes without further checks.
//!
//! Blocks that cannot be reached are never compiled, so only their edges' targets are checked.

mod balance;
mod conventions;
mod ordering;
mod shapes;
mod states;
mod tail_calls;
mod typing;

use core::cell::Cell;

pub(crate) use self::balance::{Counted, check_balance};
pub(crate) use self::conventions::{check_conventions, check_native_calls, refuse_floats};
pub(crate) use self::ordering::check_derived_pointers;
use self::shapes::{OpcodeFlags, ShapeCache};
pub(crate) use self::tail_calls::{check_tail_calls, tail_calls};
use crate::analysis::{Cfg, Clobbers, Region};
use crate::ir::{
    Block, ChunkId, Error, Fault, Function, Instruction, Opcode, Schema, SiteId, State, StateId,
    Type, Value, limits,
};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Verifier {
    definitions: Table<Value, Definition>,
    accepted: ShapeCache,
    /// The latest site that names no value, and so is right anywhere.
    plain_site: SiteId,
    /// Whether every eager exit so far uses the latest state of its own block, with nothing visible since.
    /// That is the usual case, and needs no further proof.
    are_states_fresh: bool,
    /// Where all the values of a chunk can be used, once that is known.
    chunks: Table<ChunkId, Option<Region>>,
    /// Not zero for the chunks that name a removed object. Computed only if there may be one.
    holds_removed: Table<ChunkId, u64>,
    /// How many frames each state has.
    depths: Table<StateId, u32>,

    clobbers: Clobbers,
}

/// What the walk knows of a value.
#[derive(Clone, Copy)]
struct Definition {
    /// Where it can be used: nowhere, until the walk has passed it.
    region: Region,
    /// Its type as an operand. That is void for a removed object, which only states may name.
    ty: Type,
}

/// What the checks of one instruction have at hand.
struct Context<'a> {
    function: &'a Function,
    schema: &'a Schema,
    /// By value. One extra row at the end stands for every id that is out of range.
    definitions: &'a [Cell<Definition>],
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
    function.check_room(0)?;
    function.signature.check()?;
    if function.signature.rest.is_some() {
        return Err(Fault::Declaration("a function takes a vector as a pointer and a count").into());
    }
    if function.blocks.is_empty() {
        return Err(Fault::Unterminated.in_block(Block::ENTRY));
    }
    within("operands", function.lists.len(), limits::OPERANDS)?;
    if function
        .edges
        .iter()
        .all(|edge| edge.target != Block::ENTRY && function.blocks.has(edge.target))
    {
        return Ok(());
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
        cfg: &Cfg,
    ) -> Result<(), Error> {
        let mut definitions = core::mem::take(&mut self.definitions);
        let outcome = self.check_blocks(function, schema, cfg, &mut definitions);
        self.definitions = definitions;
        outcome
    }

    fn check_blocks(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        definitions: &mut Table<Value, Definition>,
    ) -> Result<(), Error> {
        self.start(function);
        self.accepted.prepare(schema);
        let missing = Definition { region: Region::NOWHERE, ty: Type::Void };
        definitions.reset(function.value_count() + 1, missing);
        for &value in &function.floating {
            let instruction = &function[value];
            check_floating(function, schema, instruction).map_err(|fault| fault.at(value))?;
            let ty =
                if instruction.opcode == Opcode::Removed { Type::Void } else { instruction.ty };
            definitions[value] = Definition { region: Region::EVERYWHERE, ty };
        }
        check_entry(function).map_err(|fault| fault.in_block(Block::ENTRY))?;
        let definitions = Cell::from_mut(definitions.as_mut_slice()).as_slice_of_cells();
        for &block in cfg.order() {
            self.check_block(
                &Context { function, schema, definitions, here: cfg.region(block) },
                block,
            )?;
        }
        Ok(())
    }

    fn start(&mut self, function: &Function) {
        (self.are_states_fresh, self.plain_site) = (true, SiteId::NONE);
        self.chunks.reset(function.states.chunks.len(), None);
        self.depths.reset(function.states.data.len(), 0);
        if function.may_have(&[Opcode::Removed]) {
            function.states.summarize(&mut self.holds_removed, |value| {
                function
                    .instructions
                    .get(value)
                    .is_some_and(|instruction| instruction.opcode == Opcode::Removed)
                    .into()
            });
        }
    }

    #[inline(never)]
    fn check_block(&mut self, context: &Context<'_>, block: Block) -> Result<(), Error> {
        let &Context { function, definitions, here, .. } = context;
        for &parameter in function.parameters(block) {
            let ty = function[parameter].ty;
            if ty == Type::Void {
                return Err(Fault::VoidValue.in_block(block));
            }
            definitions[parameter.index()].set(Definition { region: here, ty });
        }
        let body = function.body(block);
        let Some(&last) = body.last().filter(|&&last| function[last].opcode.is_terminator()) else {
            return Err(Fault::Unterminated.in_block(block));
        };
        let (mut rest, mut fresh) = (body, None);
        loop {
            // Effects matter only while there is a fresh state for them to spoil.
            let mut watched = OpcodeFlags::ENDS_BLOCK | OpcodeFlags::IS_STATE;
            watched.set(OpcodeFlags::MAY_BE_VISIBLE, fresh.is_some());
            let (skimmed, new_shape) = self.accepted.skim(context, rest, watched, self.plain_site);
            rest = &rest[skimmed..];
            let (value, instruction) = (rest[0], &function[rest[0]]);
            if let Some(shape) = new_shape {
                let previous = body[..body.len() - rest.len()].last().unwrap_or(&Value::NONE);
                context.check_types(instruction, *previous).map_err(|fault| fault.at(value))?;
                self.accepted.insert(instruction, shape);
            }
            if instruction.site().is_some() & (instruction.site != self.plain_site)
                || OpcodeFlags::of(instruction.opcode).intersects(watched - OpcodeFlags::ENDS_BLOCK)
            {
                self.check_speculation(context, value, &mut fresh)
                    .map_err(|fault| fault.at(value))?;
            }
            definitions[value.index()].set(Definition { region: here, ty: instruction.ty });
            rest = &rest[1..];
            match rest.first() {
                None => return context.check_edges(block).map_err(|fault| fault.at(last)),
                Some(&next) if instruction.opcode.is_terminator() => {
                    return Err(Fault::OutsideBlock.at(next));
                }
                Some(_) => {}
            }
        }
    }

    /// `fresh` is the block's latest state, unless something visible has happened since.
    #[inline(never)]
    fn check_speculation(
        &mut self,
        context: &Context<'_>,
        value: Value,
        fresh: &mut Option<State>,
    ) -> Result<(), Fault> {
        let &Context { function, schema, .. } = context;
        let instruction = &function[value];
        if let Some(site) = instruction.site() {
            let site = self.check_site(context, site)?;
            if !site.names_values() {
                self.plain_site = instruction.site;
            }
            self.are_states_fresh &= site.state.is_none()
                || site.state == *fresh
                || !site.reason.is_eager()
                || instruction.opcode == Opcode::Call;
        }
        if instruction.opcode == Opcode::State {
            self.check_state(context, instruction.state_id())?;
            *fresh = Some(State(value));
        } else if fresh.is_some() && function.effects(schema, instruction).is_visible() {
            *fresh = None;
        }
        Ok(())
    }
}

impl Context<'_> {
    #[inline]
    fn check_edges(&self, block: Block) -> Result<(), Fault> {
        for (target, arguments) in self.function.successors(block) {
            let parameters = self.function.blocks[target].parameters;
            typing::match_count(arguments.len(), parameters.len())?;
            for (&argument, index) in arguments.iter().zip(parameters.range()) {
                self.expect(argument, self.function[self.function.lists[index]].ty)?;
            }
        }
        Ok(())
    }

    /// The type of an operand that can be used here.
    #[inline(always)]
    fn operand(&self, value: Value) -> Result<Type, Fault> {
        match self.definitions.get(value.index()).map(Cell::get) {
            Some(definition)
                if definition.region.contains(self.here) && definition.ty != Type::Void =>
            {
                Ok(definition.ty)
            }
            _ => Err(self.unusable(value)),
        }
    }

    #[cold]
    fn unusable(&self, value: Value) -> Fault {
        self.check_use(value).err().unwrap_or(Fault::Removed(value))
    }

    #[inline]
    fn check_available(&self, value: Value) -> Result<Region, Fault> {
        let region =
            self.definitions.get(value.index()).ok_or(Fault::Unknown("value"))?.get().region;
        if region.contains(self.here) { Ok(region) } else { Err(Fault::Unavailable(value)) }
    }

    #[inline]
    fn check_use(&self, value: Value) -> Result<Region, Fault> {
        let region = self.check_available(value)?;
        if self.function[value].ty == Type::Void { Err(Fault::VoidValue) } else { Ok(region) }
    }
}

fn check_entry(function: &Function) -> Result<(), Fault> {
    let (parameters, types) = (function.parameters(Block::ENTRY), &function.signature.parameters);
    typing::match_count(parameters.len(), types.len())?;
    parameters
        .iter()
        .zip(types)
        .try_for_each(|(&value, &ty)| typing::match_type(value, function[value].ty, ty).map(drop))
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
            schema
                .layouts
                .get(instruction.object_kind())
                .is_some_and(|layout| layout.ty == instruction.ty),
            "object kind",
        ),
        Opcode::Object if !instruction.ty.is_reference() => {
            Err(Fault::Conversion(Type::Traced, instruction.ty))
        }
        _ if instruction.ty == Type::Void => Err(Fault::VoidValue),
        _ => Ok(()),
    }
}
