//! Drops what nothing can observe: the slots at calls that never read them, the entry poll of a small
//! function, and the hints that have served their purpose.

use super::remap::state_instruction;
use super::{Passes, Verdict, Workbench};
use crate::ir::{
    Block, Builder, ChunkId, Function, May, Opcode, Schema, Site, SiteId, Slots, State, StateData,
    Value,
};
use crate::table::{Span, Table};

/// A function with no more instructions than this, and no call, returns or meets a loop's poll before long.
const SMALL_FUNCTION: usize = 200;

/// Takes all instructions with these opcodes out of the schedule.
pub(crate) fn remove_hints(function: &mut Function, bench: &Workbench, opcodes: &[Opcode]) {
    if function.may_have(opcodes) {
        bench.cfg.order().iter().for_each(|&block| {
            function.retain(block, |_, instruction| !opcodes.contains(&instruction.opcode))
        });
    }
}

#[derive(Default)]
pub(crate) struct Trimmer {
    /// For each state that needs one, its twin without slots. It is the state itself until that is made.
    outlines: Table<Value, Option<State>>,
    /// For each site of a call that only traces, its twin.
    sites: Table<SiteId, SiteId>,
}

impl Trimmer {
    pub(crate) fn run(&mut self, function: &mut Function, schema: &Schema, bench: &mut Workbench) {
        if function.may_have(&[Opcode::Poll]) {
            remove_entry_poll(function, bench);
        }
        if !function.may_have(&[Opcode::Call]) {
            return;
        }
        self.outlines.reset(function.value_count(), None);
        let mut is_needed = false;
        for position in 0..bench.cfg.order().len() {
            for index in function.blocks[bench.cfg.order()[position]].body.range() {
                is_needed |= self.trim_call(function, schema, bench, function.schedule[index]);
            }
        }
        if is_needed {
            self.sites.reset(function.sites.len(), SiteId::NONE);
            let mut b = Builder::resume(function, schema);
            bench.cfg.order().iter().for_each(|&block| self.add_outlines(&mut b, block));
        }
    }

    /// Takes the site from a call that never looks at its callers. Says whether it needs an outline.
    fn trim_call(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        bench: &mut Workbench,
        call: Value,
    ) -> bool {
        let Some((site, may)) = call_site(function, schema, call) else { return false };
        let frames = || function.state_chain(function[site].state);
        if may.contains(May::INSPECT)
            || may.contains(May::TRACE) && frames().all(|state| function.state(state).len == 0)
        {
            return false;
        }
        if may.contains(May::TRACE) {
            frames().for_each(|state| self.outlines[state.value()] = Some(state));
        } else {
            function.instructions[call].site = SiteId::NONE;
        }
        bench.log.note(
            Passes::TRIM,
            Verdict::Changed,
            function,
            call,
            "its callee reads no slots, so it keeps none alive",
        );
        may.contains(May::TRACE)
    }

    fn add_outlines(&mut self, b: &mut Builder<'_>, block: Block) {
        let (body, edges) = b.reopen(block);
        for index in body.range() {
            let value = b.function.schedule[index];
            b.keep(value);
            if let Some(state) = self.outlines[value] {
                let data = *b.function.state(state);
                let parent = data.parent.and_then(|parent| self.outlines[parent.value()]);
                let (slots, none) = (Slots::Tree(ChunkId::NONE), Span::default());
                let data =
                    StateData { locals: 0, cells: 0, len: 0, parent, slots, removed: none, ..data };
                let outline = state_instruction(b.function, data);
                self.outlines[value] = Some(State(b.push(outline)));
            } else if let Some(id) = b.function[value].site() {
                self.outline_site(b, value, id);
            }
        }
        b.close(edges);
    }

    /// The check for a call's failure shares its site, and can do without slots if it only unwinds.
    fn outline_site(&mut self, b: &mut Builder<'_>, value: Value, id: SiteId) {
        let site = b.function[id];
        let outline = site.state.and_then(|state| self.outlines[state.value()]);
        if let Some((_, may)) = call_site(b.function, b.schema(), value) {
            if outline.is_none() || may.contains(May::INSPECT) {
                return;
            } else if self.sites[id] == SiteId::NONE {
                self.sites[id] = b.function.add_site_for(id, Site { state: outline, ..site });
            }
        } else if self.sites[id] == SiteId::NONE
            || site.reason.is_eager()
            || b.function
                .state_chain(site.state)
                .any(|state| !b.function.handlers(state).is_empty())
        {
            return;
        }
        b.function.instructions[value].site = self.sites[id];
    }
}

fn call_site(function: &Function, schema: &Schema, value: Value) -> Option<(SiteId, May)> {
    let call = Some(&function[value]).filter(|instruction| instruction.opcode == Opcode::Call)?;
    Some((call.site()?, schema[call.callee()].effects.may))
}

fn remove_entry_poll(function: &mut Function, bench: &mut Workbench) {
    let scheduled = || bench.cfg.order().iter().flat_map(|&block| function.body(block));
    if scheduled().count() > SMALL_FUNCTION
        || scheduled().any(|&value| {
            matches!(function[value].opcode, Opcode::Call | Opcode::TailCall | Opcode::Drop)
        })
    {
        return;
    }
    for &poll in
        function.body(Block::ENTRY).iter().filter(|&&value| function[value].opcode == Opcode::Poll)
    {
        bench.log.note(
            Passes::TRIM,
            Verdict::Removed,
            function,
            poll,
            "the function is small and calls nothing",
        );
    }
    function.retain(Block::ENTRY, |_, instruction| instruction.opcode != Opcode::Poll);
}
