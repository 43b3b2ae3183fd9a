//! The oracle's activations, and the frames that their states describe.

use std::collections::{BTreeMap, BTreeSet};

use ripcord_core::ir::{Assumption, Function, Opcode, Schema, SiteId, Slot, State, Type, Value};

use crate::trace::{Datum, ExitImage, FrameImage};
use crate::world::{Departure, Machine, Roots, World};

/// A value's type, which tells the collector about it, and its bits.
pub(super) type Cell = Option<(Type, u64)>;

pub(super) struct Activation<'a> {
    pub(super) function: &'a Function,
    /// The function's place in the program.
    number: usize,
    /// Whether compiled code called it, if only by a tail call.
    pub(super) is_callee: bool,
    /// By value. Floating values are not kept.
    pub(super) values: Vec<Cell>,
    pub(super) variables: Vec<Cell>,
    /// What its frame's variables held when each snapshot last ran.
    pub(super) snapshots: BTreeMap<Value, Vec<Cell>>,
    pub(super) stack_pointer: u64,
    /// The address of each stack slot.
    pub(super) slots: Vec<u64>,
    /// The state of the call in progress.
    pub(super) calling: Option<State>,
    /// That of the call just before.
    pub(super) second_result: u64,
}

/// No object is at an odd address.
fn stand_in(removed: Value) -> u64 {
    2 * removed.index() as u64 + 1
}

impl<'a> Activation<'a> {
    pub(super) fn new(
        function: &'a Function,
        number: usize,
        is_callee: bool,
        world: &mut World,
    ) -> Self {
        let stack_pointer = world.memory.push_slot(0);
        let slots = function.stack_slots().map(|(_, bytes)| world.memory.push_slot(bytes as usize));
        Self {
            function,
            number,
            is_callee,
            values: vec![None; function.value_count()],
            variables: vec![None; function.variables().len()],
            snapshots: BTreeMap::new(),
            stack_pointer,
            slots: slots.collect(),
            calling: None,
            second_result: 0,
        }
    }

    pub(super) fn define(&mut self, value: Value, bits: u64) {
        self.values[value.index()] = Some((self.function[value].ty, bits));
    }

    /// A value's bits, if it has been defined.
    pub(super) fn bits(&self, world: &World, value: Value) -> Option<u64> {
        let instruction = &self.function[value];
        Some(match instruction.opcode {
            Opcode::Object if instruction.ty == Type::Traced => world.resolve(instruction.bits()),
            Opcode::Constant | Opcode::Object => instruction.bits(),
            Opcode::Pinned => world.pinned()[instruction.pinned_number()],
            Opcode::SlotAddress => self.slots[instruction.stack_slot().index()],
            _ => self.values[value.index()]?.1,
        })
    }

    pub(super) fn take_snapshot(&mut self, state: State) {
        let data = self.function.state(state);
        if let Some(frame) = data.snapshot_of() {
            let variables = &self.function.frame_variables(frame)[..data.len as usize];
            let cells = variables.iter().map(|variable| self.variables[variable.index()]);
            self.snapshots.insert(state.value(), cells.collect());
        }
    }

    fn describe(&self, world: &World, slot: Slot) -> Datum {
        if let Some(value) =
            slot.value().filter(|&value| self.function[value].opcode == Opcode::Removed)
        {
            return Datum::Unnamed(stand_in(value));
        }
        let Some((value, bits)) =
            slot.value().and_then(|value| Some((value, self.bits(world, value)?)))
        else {
            return Datum::Dead;
        };
        let ty = self.function[value].ty;
        match slot {
            Slot::Unsigned(_) => world.describe_unsigned(ty, bits),
            Slot::Boxed(..) => world.describe_box(ty, bits),
            Slot::Value(_) | Slot::Dead => world.describe(ty, bits),
        }
    }

    fn frame(&self, world: &World, state: State) -> FrameImage {
        let describe =
            |cell: &Cell| cell.map_or(Datum::Dead, |held| world.describe(held.0, held.1));
        let data = self.function.state(state);
        FrameImage {
            function: data.function,
            position: data.position,
            locals: data.locals,
            cells: data.cells,
            handlers: self.function.handlers(state).into(),
            slots: match self.snapshots.get(&state.value()) {
                Some(cells) => cells.iter().map(describe).collect(),
                None => self.function.slots(state).map(|slot| self.describe(world, slot)).collect(),
            },
        }
    }

    /// The frames of a state, outermost first.
    fn frames(&self, world: &World, state: Option<State>) -> Vec<FrameImage> {
        let states = std::iter::successors(state, |&state| self.function.state(state).parent);
        let states = states.filter(|&state| !self.function.state(state).lists_owned());
        let mut frames: Vec<_> = states.map(|state| self.frame(world, state)).collect();
        frames.reverse();
        frames
    }

    fn exit_image(&self, world: &World, schema: &Schema, id: SiteId) -> ExitImage {
        let site = &self.function[id];
        let frames = self.frames(world, site.state);
        ExitImage {
            function: self.function.name().into(),
            site: Some(self.function.reported_site(id)),
            reason: site.reason,
            resumes: site.reason.is_speculative()
                || frames.iter().any(|frame| !frame.handlers.is_empty()),
            description: schema[site.description].into(),
            name: site.name,
            guilty: site.guilty.map(|value| self.describe(world, value.into())),
            frames,
        }
    }
}

#[derive(Default)]
pub(super) struct Stack<'a> {
    pub(super) activations: Vec<Activation<'a>>,
    broken: BTreeSet<Assumption>,
    pub(super) is_interrupted: bool,
}

impl Stack<'_> {
    /// An exit of the innermost activation.
    pub(super) fn departure(&self, world: &World, schema: &Schema, site: SiteId) -> Departure {
        let top = self.activations.last().expect("a function is running");
        let objects = top.function[site]
            .state
            .into_iter()
            .flat_map(|state| top.function.removed_objects(state));
        let removed = objects.map(|(object, fields)| {
            let fields = fields.iter().map(|&field| top.describe(world, field)).collect();
            (stand_in(object), (top.function[object].object_kind(), fields))
        });
        Departure {
            image: top.exit_image(world, schema, site),
            removed: removed.collect(),
            function: top.number,
            has_caller: self.activations.len() > 1,
        }
    }

    pub(super) fn is_invalidated(&self, function: &Function) -> bool {
        function.assumptions().iter().any(|assumption| self.broken.contains(assumption))
    }
}

impl Roots for Stack<'_> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        for Activation { values, variables, snapshots, .. } in &mut self.activations {
            let cells = values.iter_mut().chain(variables).chain(snapshots.values_mut().flatten());
            for cell in cells {
                if let Some((Type::Traced, reference)) = cell {
                    *reference = update(*reference);
                }
            }
        }
    }
}

impl Machine for Stack<'_> {
    fn interrupt(&mut self) {
        self.is_interrupted = true;
    }

    fn walk(&self, world: &World) -> Vec<FrameImage> {
        self.activations
            .iter()
            .flat_map(|activation| activation.frames(world, activation.calling))
            .collect()
    }

    fn invalidate(&mut self, assumption: Assumption) -> Result<(), String> {
        self.broken.insert(assumption);
        Ok(())
    }
}
