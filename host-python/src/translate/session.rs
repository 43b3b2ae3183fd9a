//! One compile: what it has offered for inlining, and its answers to the compiler.

use std::rc::Rc;

use ripcord_core::ir::{Builder, Callee, CalleeInfo, Entry, InlineRequest, Value};
use ripcord_core::{Language, LanguageOperation};

use super::{Role, Vocabulary, translate};
use crate::jit;
use crate::profile::{Kind, Profile, Unit};

pub(crate) const DEEPEST_INLINING: usize = 5;
/// In instructions that have run: the largest callee, and the most of a unit and all its callees.
const LARGEST_CALLEE: usize = 160;
const INLINING_BUDGET: usize = 560;
/// The largest that is worth inlining if it is called once in each run of its caller.
const USUAL_CALLEE: f32 = 64.0;
/// A callee of at most this many is about as large as its call.
const TINY_CALLEE: usize = 12;

/// What it costs to cross between compiled code and the interpreter with a frame, and about what a direct call saves.
pub(crate) const FRAME_COST: f32 = 10.0;

/// The same for a generator, whose unit must also take its locals out of the frame and put them back.
pub(super) const STEP_COST: f32 = 24.0;

/// A call that the inliner may ask for. Its place in the list is its callee's key.
pub(super) struct Offer {
    pub(super) profile: Rc<Profile>,
    /// The numbers of the functions that it would be inlined into, outermost first.
    pub(super) callers: Vec<u32>,
    is_built: bool,
}

pub(crate) struct Session<'a> {
    pub(super) names: &'a Vocabulary,
    pub(super) may_guess: bool,
    pub(super) entry_of: fn(&Profile) -> Option<Entry>,
    /// Whether the unit's own frame may have a frame object while it runs.
    pub(super) is_exposed: bool,
    pub(super) area_bytes: usize,
    pub(super) instructions: u32,
    /// The time that a run of the unit saves, in that of one simple instruction in the interpreter.
    pub(super) gain: f32,
    /// `None` for a callee that is called as it is.
    offers: Vec<Option<Offer>>,
    offered_instructions: usize,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        names: &'a Vocabulary,
        may_guess: bool,
        entry_of: fn(&Profile) -> Option<Entry>,
    ) -> Self {
        let (offers, is_exposed) = (Vec::new(), false);
        Self {
            names,
            may_guess,
            entry_of,
            is_exposed,
            area_bytes: 0,
            instructions: 0,
            gain: 0.0,
            offers,
            offered_instructions: 0,
        }
    }

    pub(crate) unsafe fn translate_unit(
        &mut self,
        builder: Builder<'_>,
        profile: Rc<Profile>,
        start: usize,
    ) {
        self.is_exposed = profile.exposures.get() > 0 || !self.may_guess;
        self.offered_instructions =
            (profile.unit_at(start).size.get() as usize).min(INLINING_BUDGET);
        translate(self, builder, &profile, Role::Unit(start));
    }

    /// The room on the data stack that its inlined frames need. It is known once it has been compiled.
    pub(crate) fn area_bytes(&self) -> usize {
        self.area_bytes
    }

    /// How many have been translated.
    pub(crate) fn instructions(&self) -> u32 {
        self.instructions
    }

    /// Whether a run saves more time than getting from the interpreter to its code takes.
    pub(crate) fn repays_entry(&self, unit: &Unit) -> bool {
        self.gain
            > match unit.kind {
                Kind::Function => FRAME_COST,
                Kind::Loop if !unit.yields => 0.0,
                _ => STEP_COST,
            }
    }

    /// Whether its code is slower than the interpreter.
    pub(crate) fn loses(&self) -> bool {
        self.gain < 0.0
    }

    pub(crate) fn inlined(&self) -> Vec<Rc<Profile>> {
        self.offers
            .iter()
            .flatten()
            .filter(|offer| offer.is_built)
            .map(|offer| offer.profile.clone())
            .collect()
    }

    pub(super) fn new_key(&mut self, offer: Option<Offer>) -> u32 {
        self.offers.push(offer);
        self.offers.len() as u32 - 1
    }

    /// Decides on a call. `share` is how often it is made for each run of its caller.
    pub(super) fn offer(
        &mut self,
        callee: &Rc<Profile>,
        callers: Vec<u32>,
        share: f32,
    ) -> Result<Offer, &'static str> {
        let (size, runs) = (callee.recorded_positions(&callee.units[0]).len(), callee.runs(0));
        let allowance = if size <= TINY_CALLEE { INLINING_BUDGET * 3 / 2 } else { INLINING_BUDGET };
        if runs == 0 {
            return Err("it has not been recorded");
        } else if callee.units.iter().any(|unit| unit.kind == Kind::Resumption) {
            return Err("it makes a generator");
        } else if callee.exposures.get().saturating_mul(16) > runs {
            return Err("it raises or is inspected too often");
        } else if callee
            .feedback
            .borrow()
            .iter()
            .zip(&callee.bytecode.instructions)
            .any(super::ends_noisily)
        {
            return Err("its locals have finalizers");
        } else if callers.len() > DEEPEST_INLINING
            || callers.iter().filter(|&&caller| caller == callee.number).count() > 1
        {
            return Err("it is nested too deep");
        } else if size > LARGEST_CALLEE || size > TINY_CALLEE && size as f32 > share * USUAL_CALLEE
        {
            return Err("it is too large for how often it is called");
        } else if self.offered_instructions + size > allowance {
            return Err("too much has been inlined already");
        }
        self.offered_instructions += size;
        Ok(Offer { profile: callee.clone(), callers, is_built: false })
    }

    fn offer_of(&mut self, callee: Callee) -> Option<&mut Offer> {
        self.offers.get_mut(callee.key()? as usize)?.as_mut()
    }
}

impl Language for Session<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        // SAFETY: the GIL is held for all of a compile, which runs no Python code.
        unsafe {
            match operation {
                LanguageOperation::PublishFrames(frames) => Some(self.publish(b, frames)),
                LanguageOperation::WithdrawFrames(frames, _) => Some(self.withdraw(b, frames)),
                _ => self.names.expand(b, operation),
            }
        }
    }

    /// The call's arguments are the thread, how many parameters are lent, the function, and then the parameters.
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.offer_of(callee).map(|offer| CalleeInfo::new(3 + offer.profile.parameters))
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        let offer = self.offer_of(request.callee).expect("it was described");
        offer.is_built = true;
        let (profile, callers) = (offer.profile.clone(), offer.callers.clone());
        // SAFETY: as for `expand`.
        unsafe {
            let outer: usize =
                callers[1..].iter().map(|&caller| jit::numbered(caller).frame_bytes).sum();
            self.area_bytes = self.area_bytes.max(outer + profile.frame_bytes);
            translate(self, builder, &profile, Role::Inlined(callers));
        }
    }
}
