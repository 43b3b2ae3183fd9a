//! Checks states and sites. Each chunk is checked once, however many states share it.

use super::{Context, Verifier, known, within};
use crate::analysis::Region;
use crate::ir::{Chunk, ChunkId, Fault, Frame, SiteId, Slot, Slots, State, StateId, limits};

impl Verifier {
    pub(super) fn check_site(&self, context: Context<'_>, site: SiteId) -> Result<(), Fault> {
        let site = context.function.sites.get(site).ok_or(Fault::Unknown("site"))?;
        known(context.schema.symbols.has(site.description), "symbol")?;
        if let Some(guilty) = site.guilty {
            self.check_use(context, guilty)?;
        }
        match site.state {
            Some(state) => self.check_state_use(context, state).map(drop),
            None if site.reason.is_speculative() => Err(Fault::MissingState),
            None => Ok(()),
        }
    }

    fn check_state_use(&self, context: Context<'_>, state: State) -> Result<StateId, Fault> {
        known(context.function.as_state(state.value()).is_some(), "state")?;
        self.check_available(context, state.value())?;
        Ok(context.function[state.value()].state_id())
    }

    pub(super) fn check_state(&mut self, context: Context<'_>, id: StateId) -> Result<(), Fault> {
        let state = &context.function.states.data[id];
        within("slots in a state", state.len as usize, limits::STATE_SLOTS)?;
        if u64::from(state.locals) + u64::from(state.cells) > u64::from(state.len) {
            return Err(Fault::StateLayout);
        }
        let parent =
            state.parent.map(|parent| self.check_state_use(context, parent)).transpose()?;
        self.depths[id] = parent.map_or(0, |parent| self.depths[parent]) + 1;
        within("frames in a state", self.depths[id] as usize, limits::STATE_DEPTH)?;
        match state.slots {
            Slots::Tree(root) => self.check_chunk(context, root).map(drop),
            Slots::Snapshot(frame) => check_snapshot(context, frame, state.len as usize),
        }
    }

    /// Recurses once for each level of the tree.
    fn check_chunk(&mut self, context: Context<'_>, chunk: ChunkId) -> Result<Region, Fault> {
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

    fn check_slot(&self, context: Context<'_>, slot: Slot) -> Result<Region, Fault> {
        let Some(value) = slot.value() else { return Ok(Region::EVERYWHERE) };
        let region = self.check_use(context, value)?;
        let found = context.function[value].ty;
        match slot {
            Slot::Unsigned(_) if !found.is_integer() => {
                Err(Fault::Type { value, found, expected: "an integer" })
            }
            Slot::Boxed(_, rule) => {
                let boxing = context.schema.boxings.get(rule.index());
                context.expect(value, boxing.ok_or(Fault::Unknown("box rule"))?.raw).and(Ok(region))
            }
            _ => Ok(region),
        }
    }
}

fn check_snapshot(context: Context<'_>, frame: Frame, len: usize) -> Result<(), Fault> {
    let variables = context.function.states.frames.get(frame).ok_or(Fault::Unknown("frame"))?;
    if len <= variables.len() { Ok(()) } else { Err(Fault::StateLayout) }
}
