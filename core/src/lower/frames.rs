//! Has the language publish the frames at each call that needs them, and withdraw them afterwards.
//!
//! ```text
//!                                     saved = PublishFrames(outer, inner)
//! r = call helper(x) at inner    =>   r = call helper(x) at inner
//!                                     WithdrawFrames(outer, inner, saved)
//! ```
//!
//! Until now the two were part of the call, under its declared effects. So no pass can part them, and a call that is
//! inlined takes them with it. They show only what the call's site has, which the optimizer keeps alive and makes real
//! just as for a stack walk. This follows the language's other operations, whose calls of finalizers have sites too.

use super::embedder::expand_around_call;
use crate::analysis::Graph;
use crate::ir::{
    AliasSet, Block, Builder, Error, Flow, Function, Instruction, Language, LanguageOperation, May,
    Memory, Opcode, Schema, StackSlot, State, Value, VisibleFrames,
};

/// The innermost frame of a call that publishes any.
fn published_state(function: &Function, schema: &Schema, call: &Instruction) -> Option<State> {
    let site = call
        .site()
        .filter(|_| call.opcode == Opcode::Call && schema[call.callee()].publishes_frames)?;
    function.state_chain(function[site].state).find(|&state| !function.state(state).lists_owned())
}

/// Says whether there was any such call. The graph is then out of date.
pub(crate) fn publish_frames(
    function: &mut Function,
    schema: &Schema,
    graph: &Graph,
    language: &mut dyn Language,
) -> Result<bool, Error> {
    if !schema.publishes_frames() {
        return Ok(false);
    }
    // No pass has relied on what a class holds if nothing has accessed it.
    let accessed = function.classes_of(|opcode| opcode.flow() == Flow::Follows);
    let unaccessed = AliasSet(Memory::Private.classes().0 & !accessed.0);
    let mut area = None;
    for &block in graph.order() {
        let publishes =
            |&value: &Value| published_state(function, schema, &function[value]).is_some();
        if function.body(block).iter().any(publishes) {
            let area = *area.get_or_insert_with(|| function.stack_slots.add(0));
            rebuild(&mut Builder::resume(function, schema), block, area, unaccessed, language)?;
        }
    }
    Ok(area.is_some())
}

fn rebuild(
    b: &mut Builder<'_>,
    block: Block,
    area: StackSlot,
    unaccessed: AliasSet,
    language: &mut dyn Language,
) -> Result<(), Error> {
    let (body, edges) = b.reopen(block);
    let mut indices = body.range().peekable();
    while let Some(index) = indices.next() {
        let value = b.function.schedule[index];
        let Some(innermost) = published_state(b.function, b.schema(), &b.function[value]) else {
            b.keep(value);
            continue;
        };
        let effects = b.function.effects(b.schema(), &b.function[value]);
        let frames =
            VisibleFrames { innermost, has_slots: effects.may.contains(May::INSPECT), area };
        let mut expand = |b: &mut Builder<'_>, operation| {
            b.stand_at(value);
            expand_around_call(language, b, operation, effects.writes | unaccessed)
                .map_err(|fault| fault.at(value))
        };
        let saved = expand(b, LanguageOperation::PublishFrames(frames))?;
        b.keep(value);
        let is_second =
            |&next: &usize| b.function[b.function.schedule[next]].opcode == Opcode::SecondResult;
        if let Some(next) = indices.next_if(is_second) {
            b.keep(b.function.schedule[next]);
        }
        expand(b, LanguageOperation::WithdrawFrames(frames, saved))?;
        b.function.check_room(0)?;
    }
    b.close(edges);
    Ok(())
}
