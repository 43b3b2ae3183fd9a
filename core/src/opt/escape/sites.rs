//! Describes virtual objects for deoptimization: gives a site a state of its own, with their fields at that very point.
//!
//! The site's original state may be older than a store, and its callers' states older still, so the
//! description belongs to the innermost state of the copy.

use super::Objects;
use super::walk::Virtualizer;
use crate::ir::{Site, Slot, State, StateData, Value};
use crate::opt::remap::{Mapping, state_instruction};
use crate::table::{Span, ones};

impl Virtualizer<'_> {
    pub(super) fn describe_site(&mut self, user: Value) {
        let Some(id) = self.b.function[user].site() else { return };
        let site = self.b.function[id];
        let named = self
            .b
            .function
            .state_chain(site.state)
            .fold(0, |all, state| all | self.named_by(state));
        if named == 0 && site.guilty.is_none_or(|guilty| self.set_of(guilty) == 0) {
            return;
        }
        if self.tables.site_copies[id].0 != self.version {
            let state = site
                .state
                .map(|state| if named == 0 { state } else { self.copy_innermost(state, named) });
            // Being blamed is no reason to exist.
            let guilty = site.guilty.filter(|&guilty| self.virtual_object(guilty).is_none());
            let copy = Site { state, guilty: guilty.map(|guilty| self.value(guilty)), ..site };
            self.tables.site_copies[id] = (self.version, self.b.function.add_site_for(id, copy));
        }
        self.b.function.instructions[user].site = self.tables.site_copies[id].1;
    }

    fn named_by(&self, state: State) -> Objects {
        let function = &*self.b.function;
        let in_slots = function.state(state).root().map_or(0, |root| self.tables.chunks[root]);
        let fields = function
            .removed_objects(state)
            .flat_map(|object| object.1)
            .filter_map(|field| field.value());
        fields.fold(in_slots, |all, value| all | self.set_of(value))
    }

    /// Copies the frames that name objects, and those within them. It goes outermost first.
    fn copy_callers(&mut self, innermost: State) -> Option<State> {
        let mut chain = core::mem::take(&mut self.tables.scratch);
        chain.clear();
        chain.extend(self.b.function.state_chain(Some(innermost)).skip(1).map(State::value));
        let mut parent = None;
        while let Some(state) = chain.pop().map(State) {
            let is_same =
                parent == self.b.function.state(state).parent && self.named_by(state) == 0;
            if !is_same && self.tables.state_copies[state.0].0 != self.virtuals_version {
                let copy = self.copy_frame(state, parent);
                let copy = state_instruction(self.b.function, copy);
                self.tables.state_copies[state.0] = (self.virtuals_version, self.b.push(copy));
            }
            parent = Some(if is_same { state } else { State(self.tables.state_copies[state.0].1) });
        }
        self.tables.scratch = chain;
        parent
    }

    fn copy_frame(&mut self, state: State, parent: Option<State>) -> StateData {
        let mut remapper = core::mem::take(&mut self.tables.remapper);
        let copy = remapper.state(self, *self.b.function.state(state));
        self.tables.remapper = remapper;
        StateData { parent, ..copy }
    }

    fn copy_innermost(&mut self, state: State, named: Objects) -> State {
        let parent = self.copy_callers(state);
        let mut copy = self.copy_frame(state, parent);
        for object in ones(self.reachable_from(named & self.virtuals)) {
            if self.is_box(object) {
                continue;
            }
            let start = self.b.function.states.fields.len();
            for field in 0..self.fields(object).len() {
                let value = match self.link(object, field) {
                    Some(target) => self.tables.objects[target].token,
                    None => self.b.get(self.field_variable(object, field)),
                };
                self.b.function.states.fields.push(Slot::Value(value));
            }
            let states = &mut self.b.function.states;
            states
                .removed
                .push((self.tables.objects[object].token, Span::new(start, states.fields.len())));
        }
        copy.removed.end = self.b.function.states.removed.len() as u32;
        let copy = state_instruction(self.b.function, copy);
        State(self.b.push(copy))
    }
}
