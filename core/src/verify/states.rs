//! Checks states and sites. Each chunk is checked once, however many states share it.

use super::typing::{match_count, match_type};
use super::{Context, Verifier, known, within};
use crate::analysis::Region;
use crate::ir::{
    Chunk, ChunkId, Fault, Frame, Function, Opcode, Site, SiteId, Slot, Slots, State, StateId,
    Value, limits,
};

impl Verifier {
    #[inline]
    pub(super) fn check_site<'a>(
        &self,
        context: &Context<'a>,
        site: SiteId,
    ) -> Result<&'a Site, Fault> {
        let site = context.function.sites.get(site).ok_or(Fault::Unknown("site"))?;
        known(context.schema.symbols.has(site.description), "symbol")?;
        if let Some(guilty) = site.guilty {
            context.operand(guilty)?;
        }
        if let Some(state) = site.state {
            self.check_state_use(context, state)?;
            self.check_removed(context.function, state)?;
        } else if site.reason.is_speculative() {
            return Err(Fault::MissingState);
        }
        Ok(site)
    }

    /// A site's own state must describe every removed object that its frames lead to.
    fn check_removed(&self, function: &Function, state: State) -> Result<(), Fault> {
        let mut missing = None;
        if function.may_have(&[Opcode::Removed]) {
            let is_described =
                |value| function.removed_objects(state).any(|object| object.0 == value);
            function.search_frames(state, &self.holds_removed, &mut |value| {
                if function[value].opcode == Opcode::Removed && !is_described(value) {
                    missing.get_or_insert(Fault::Removed(value));
                }
            });
        }
        missing.map_or(Ok(()), Err)
    }

    fn check_state_use(&self, context: &Context<'_>, state: State) -> Result<StateId, Fault> {
        known(context.function.as_state(state.value()).is_some(), "state")?;
        context.check_available(state.value())?;
        Ok(context.function[state.value()].state_id())
    }

    pub(super) fn check_state(&mut self, context: &Context<'_>, id: StateId) -> Result<(), Fault> {
        let state = &context.function.states.data[id];
        within("slots in a state", state.len as usize, limits::STATE_SLOTS)?;
        if u64::from(state.locals) + u64::from(state.cells) > u64::from(state.len) {
            return Err(Fault::StateLayout);
        }
        let parent =
            state.parent.map(|parent| self.check_state_use(context, parent)).transpose()?;
        self.depths[id] =
            parent.map_or(0, |parent| self.depths[parent]) + u32::from(!state.lists_owned());
        within("frames in a state", self.depths[id] as usize, limits::STATE_DEPTH)?;
        for &(object, fields) in &context.function.states.removed[state.removed.range()] {
            self.check_fields(context, object, &context.function.states.fields[fields.range()])?;
        }
        match state.slots {
            Slots::Tree(root) => self.check_chunk(context, root).map(drop),
            Slots::Snapshot(frame) => check_snapshot(context, frame, state.len as usize),
        }
    }

    fn check_fields(
        &self,
        context: &Context<'_>,
        object: Value,
        slots: &[Slot],
    ) -> Result<(), Fault> {
        let definition = context
            .function
            .instructions
            .get(object)
            .filter(|instruction| instruction.opcode == Opcode::Removed);
        let fields = &context.schema
            [definition.ok_or(Fault::Unknown("removed object"))?.object_kind()]
        .fields;
        match_count(slots.len(), fields.len())?;
        for (&slot, field) in slots.iter().zip(fields) {
            self.check_slot(context, slot)?;
            match slot {
                Slot::Boxed(_, rule) if context.schema[rule].boxed == field.ty => {}
                Slot::Value(value) => _ = match_type(value, context.function[value].ty, field.ty)?,
                _ => return Err(Fault::StateLayout),
            }
        }
        Ok(())
    }

    /// Recurses once for each level of the tree.
    fn check_chunk(&mut self, context: &Context<'_>, chunk: ChunkId) -> Result<Region, Fault> {
        let mut region = Region::EVERYWHERE;
        let Some(&checked) = self.chunks.get(chunk) else { return Ok(region) };
        if let Some(region) = checked.filter(|region| region.contains(context.here)) {
            return Ok(region);
        }
        match &context.function.states.chunks[chunk] {
            Chunk::Leaf(slots) => {
                for &slot in slots {
                    region = region.intersection(self.check_slot(context, slot)?);
                }
            }
            Chunk::Branch(children) => {
                for &child in children {
                    region = region.intersection(self.check_chunk(context, child)?);
                }
            }
        }
        self.chunks[chunk] = Some(region);
        Ok(region)
    }

    fn check_slot(&self, context: &Context<'_>, slot: Slot) -> Result<Region, Fault> {
        let Some(value) = slot.value() else { return Ok(Region::EVERYWHERE) };
        let region = context.check_use(value)?;
        let found = context.function[value].ty;
        match slot {
            Slot::Unsigned(_) if !found.is_integer() => {
                Err(Fault::Type { value, found, expected: "an integer" })
            }
            Slot::Boxed(_, rule) => {
                let boxing = context.schema.boxings.get(rule.index());
                match_type(value, found, boxing.ok_or(Fault::Unknown("box rule"))?.raw)
                    .and(Ok(region))
            }
            _ => Ok(region),
        }
    }
}

fn check_snapshot(context: &Context<'_>, frame: Frame, len: usize) -> Result<(), Fault> {
    let variables = context.function.states.frames.get(frame).ok_or(Fault::Unknown("frame"))?;
    if len <= variables.len() { Ok(()) } else { Err(Fault::StateLayout) }
}
