//! What a function's instructions refer to, so that a dump can leave out the rest.

use alloc::collections::BTreeSet;

use hashbrown::HashSet;

use crate::ir::{
    AliasClass, Assumption, Block, BoxRule, Callee, Form, Frame, Function, Instruction, ObjectKind,
    Opcode, Slot, State, Variable,
};

#[derive(Default)]
pub(super) struct Usage {
    pub(super) classes: HashSet<AliasClass>,
    pub(super) callees: BTreeSet<Callee>,
    pub(super) rules: HashSet<BoxRule>,
    pub(super) kinds: BTreeSet<ObjectKind>,
    pub(super) variables: HashSet<Variable>,
    pub(super) frames: HashSet<Frame>,
    pub(super) targets: HashSet<Block>,
    /// Those that the function relies on although no `assume` names them any more.
    pub(super) merged_assumptions: BTreeSet<Assumption>,
}

/// Whether the instruction has the list or the state that its opcode needs. One that the builder was
/// given with the operands of another family may not.
pub(super) fn is_whole(function: &Function, instruction: &Instruction) -> bool {
    match instruction.opcode.form() {
        Form::Call | Form::TailCall | Form::Return | Form::Allocate => {
            function.lists.get(instruction.list().range()).is_some()
        }
        Form::Switch => function.cases.get(instruction.list().range()).is_some(),
        Form::State => function.states.data.has(instruction.state_id()),
        _ => true,
    }
}

impl Usage {
    pub(super) fn of(function: &Function) -> Self {
        let mut usage = Self::default();
        usage.merged_assumptions.extend(function.assumptions());
        for block in function.blocks() {
            usage.targets.extend(function.successors(block).map(|(target, _)| target));
            for &value in function.body(block) {
                let instruction = &function[value];
                match instruction.opcode.form() {
                    form if form.is_access() || form == Form::Borrow => {
                        usage.classes.extend([instruction.alias_class()])
                    }
                    Form::Get | Form::Set | Form::Unset => {
                        usage.variables.extend([instruction.variable()])
                    }
                    Form::Call | Form::TailCall => usage.callees.extend([instruction.callee()]),
                    Form::Boxing => usage.rules.extend([instruction.box_rule()]),
                    Form::Allocate => usage.kinds.extend([instruction.object_kind()]),
                    Form::Assume => _ = usage.merged_assumptions.remove(&instruction.assumption()),
                    Form::State if is_whole(function, instruction) => {
                        usage.note_state(function, State(value))
                    }
                    _ => {}
                }
                if let Some(guilty) =
                    instruction.site().and_then(|site| function.sites.get(site)?.guilty)
                {
                    usage.note_slot(function, guilty.into());
                }
            }
        }
        usage
    }

    pub(super) fn add_declarations(&mut self, other: Usage) {
        self.classes.extend(other.classes);
        self.callees.extend(other.callees);
        self.rules.extend(other.rules);
        self.kinds.extend(other.kinds);
    }

    fn note_state(&mut self, function: &Function, state: State) {
        if let Some(frame) = function.state(state).snapshot_of()
            && function.states.frames.has(frame)
            && self.frames.insert(frame)
        {
            self.variables.extend(function.frame_variables(frame));
        }
        let objects = function.removed_objects(state).map(|object| object.0.into());
        let slots = function.state(state).root().into_iter().flat_map(|_| function.slots(state));
        let fields = function.removed_objects(state).flat_map(|object| object.1).copied();
        slots.chain(objects).chain(fields).for_each(|slot| self.note_slot(function, slot));
    }

    fn note_slot(&mut self, function: &Function, slot: Slot) {
        if let Slot::Boxed(_, rule) = slot {
            self.rules.insert(rule);
        }
        let definition = slot.value().and_then(|value| function.instructions.get(value));
        self.kinds.extend(
            definition
                .filter(|instruction| instruction.opcode == Opcode::Removed)
                .map(|instruction| instruction.object_kind()),
        );
    }
}
