//! Frame state pruning: drops the slots at calls that never read them, and the entry poll of a small function.
//!
//! ```text
//! s = state(0, 4) [a, b, c]           t = state(0, 4) []
//! call print(a) at s             =>   call print(a) at t
//! ```
//!
//! Here `print` may take a stack trace, but does not inspect frames. So `b` and `c` need not survive the call. A call that
//! does neither loses its site altogether.

use super::remap::state_instruction;
use super::{Outcome, Pass, PassContext, Passes, Verdict, speculates};
use crate::ir::{
    Block, Builder, ChunkId, Error, Function, May, Opcode, Schema, Site, SiteId, Slots, State,
    StateData, Value,
};
use crate::table::{Span, Table};

/// A function with no more instructions than this, and no call, returns or meets a loop's poll before long.
const SMALL_FUNCTION: usize = 200;

#[derive(Default)]
pub(crate) struct Trimmer {
    /// For each state that needs one, its twin without slots. It is the state itself until that is made.
    outlines: Table<Value, Option<State>>,
    /// For each site of a call that only traces, its twin.
    sites: Table<SiteId, SiteId>,
}

impl Pass for Trimmer {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        speculates(function) && function.may_have(&[Opcode::Poll, Opcode::Call])
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let has_removed =
            function.may_have(&[Opcode::Poll]) && remove_entry_poll(function, context);
        let has_trimmed =
            function.may_have(&[Opcode::Call]) && self.trim_calls(function, schema, context);
        Ok(Outcome::changed_if(has_removed || has_trimmed))
    }
}
impl Trimmer {
    /// Says whether there were any to trim.
    fn trim_calls(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> bool {
        self.outlines.reset(function.value_count(), None);
        let (mut has_trimmed, mut is_needed) = (false, false);
        for position in 0..context.cfg.order().len() {
            for index in function.blocks[context.cfg.order()[position]].body.range() {
                if let Some(needs_outline) =
                    self.trim_call(function, schema, context, function.schedule[index])
                {
                    (has_trimmed, is_needed) = (true, is_needed || needs_outline);
                }
            }
        }
        if is_needed {
            self.sites.reset(function.sites.len(), SiteId::NONE);
            let mut b = Builder::resume(function, schema);
            context.cfg.order().iter().for_each(|&block| self.add_outlines(&mut b, block));
        }
        has_trimmed
    }

    /// Takes the site from a call that never looks at its callers. If it is such a call, says whether it needs an outline.
    fn trim_call(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
        call: Value,
    ) -> Option<bool> {
        let (site, may) = call_site(function, schema, call)?;
        let frames = || function.state_chain(function[site].state);
        if may.contains(May::INSPECT)
            || may.contains(May::TRACE) && frames().all(|state| function.state(state).len == 0)
        {
            return None;
        }
        if may.contains(May::TRACE) {
            frames().for_each(|state| self.outlines[state.value()] = Some(state));
        } else {
            function.instructions[call].site = SiteId::NONE;
        }
        context.log.note(
            Passes::TRIM,
            Verdict::Changed,
            function,
            call,
            "its callee reads no slots, so it keeps none alive",
        );
        Some(may.contains(May::TRACE))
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

/// Says whether the function is one that needs none.
fn remove_entry_poll(function: &mut Function, context: &mut PassContext) -> bool {
    let scheduled = || context.cfg.order().iter().flat_map(|&block| function.body(block));
    if scheduled().count() > SMALL_FUNCTION
        || scheduled().any(|&value| {
            matches!(function[value].opcode, Opcode::Call | Opcode::TailCall | Opcode::Drop)
        })
    {
        return false;
    }
    for &poll in
        function.body(Block::ENTRY).iter().filter(|&&value| function[value].opcode == Opcode::Poll)
    {
        context.log.note(
            Passes::TRIM,
            Verdict::Removed,
            function,
            poll,
            "the function is small and calls nothing",
        );
    }
    function.retain(Block::ENTRY, |_, instruction| instruction.opcode != Opcode::Poll);
    true
}
