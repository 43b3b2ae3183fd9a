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

use super::language::expand_around_call;
use super::published::{published_after, published_on_entry};
use crate::analysis::Cfg;
use crate::ir::{
    AliasSet, Block, Builder, Error, Flow, Function, Instruction, Language, LanguageOperation, May,
    Memory, Opcode, Published, Schema, StackSlot, State, Value, VisibleFrames,
};

/// For a call that publishes frames: the innermost, and whether they have slots.
pub(super) fn publication(
    function: &Function,
    schema: &Schema,
    call: &Instruction,
) -> Option<(State, bool)> {
    let site = call
        .site()
        .filter(|_| call.opcode == Opcode::Call && schema[call.callee()].publishes_frames)?;
    let mut states = function.state_chain(function[site].state);
    let innermost = states.find(|&state| !function.state(state).lists_owned())?;
    Some((innermost, schema[call.callee()].effects.may.contains(May::INSPECT)))
}

/// Says whether there was any such call. The graph is then out of date.
pub(crate) fn publish_frames(
    function: &mut Function,
    schema: &Schema,
    cfg: &Cfg,
    language: &mut dyn Language,
) -> Result<bool, Error> {
    if !schema.publishes_frames() {
        return Ok(false);
    }
    // No pass has relied on what a class holds if nothing has accessed it.
    let accessed = function.classes_of(|opcode| opcode.flow() == Flow::Follows);
    let unaccessed = AliasSet(Memory::Private.classes().0 & !accessed.0);
    let (mut area, on_entry) = (None, published_on_entry(function, schema, cfg));
    for &block in cfg.order() {
        let publishes = |&value: &Value| publication(function, schema, &function[value]).is_some();
        if function.body(block).iter().any(publishes) {
            let area = *area.get_or_insert_with(|| function.stack_slots.add(0));
            let published_now = on_entry[block].unwrap_or(Published::UNKNOWN);
            rebuild(
                &mut Builder::resume(function, schema),
                block,
                published_now,
                area,
                unaccessed,
                language,
            )?;
        }
    }
    Ok(area.is_some())
}

fn rebuild(
    b: &mut Builder<'_>,
    block: Block,
    mut published_now: Published,
    area: StackSlot,
    unaccessed: AliasSet,
    language: &mut dyn Language,
) -> Result<(), Error> {
    let (body, edges) = b.reopen(block);
    let mut indices = body.range().peekable();
    while let Some(index) = indices.next() {
        let value = b.function.schedule[index];
        let (call, before) = (b.function[value], published_now);
        published_now = published_after(b.function, b.schema(), &call).unwrap_or(before);
        let Some((innermost, has_slots)) = publication(b.function, b.schema(), &call) else {
            b.keep(value);
            continue;
        };
        let effects = b.function.effects(b.schema(), &call);
        let standing = published_now.meet(b.function, &before);
        let frames = VisibleFrames { innermost, has_slots, area, standing };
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
