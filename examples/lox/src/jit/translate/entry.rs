//! How compiled code starts: from arguments, or from a running loop's frame.

use alloc::vec;
use core::mem::offset_of;

use hashbrown::{HashMap, HashSet};
use ripcord_core::ir::{Block, Builder, Condition, Site, Type, Value};

use super::{CLOSURE_SLOT, DEPTH_SLOT, HIDDEN_SLOTS, Role, Translator};
use crate::bytecode::Op;
use crate::jit::Context;
use crate::jit::language::Lox;
use crate::jit::liveness::{Liveness, Slots};
use crate::jit::schema::{NUMBER, OBJECT, Surprise};
use crate::jit::unit::{Confidence, TOO_DEEP, UnitId};

const DEPTH_LIMIT: i32 = offset_of!(Context<'_>, tier.stack.depth_limit) as i32;

/// Builds a unit. The builder is in the entry block, which has the unit's parameters.
pub(in crate::jit) fn translate(mut b: Builder<'_>, lox: &Lox<'_, '_>, id: UnitId, role: Role) {
    let (vm, unit) = (lox.vm, &lox.vm.tier.units[id]);
    let function = &vm.program.functions[unit.function];
    let liveness = &vm.tier.units[UnitId(unit.function.0)].liveness;
    let height = match vm.frames.last() {
        Some(frame) if role == Role::Loop => vm.stack.len() - frame.base,
        _ => function.parameters().end,
    };
    b.set_position(vm.program.lines[unit.code.start as usize]);
    b.count(u32::try_from(vm.tier.tiering.runs(id.into()).max(1)).unwrap_or(u32::MAX), None);
    let arguments = b.parameters(Block::ENTRY).to_vec();
    let (closure, depth) = (arguments[CLOSURE_SLOT], arguments[DEPTH_SLOT]);
    let mut slots = [Type::Traced, Type::I32].map(|ty| b.variable(ty)).to_vec();
    slots.extend((0..function.frame_size).map(|_| b.variable(Type::Traced)));
    // A loop's interpreted frame keeps both, and an inlined function is one deeper than its caller.
    if role == Role::Function {
        b.set(slots[DEPTH_SLOT], depth);
    }
    if role != Role::Loop && function.captures > 0 {
        b.set(slots[CLOSURE_SLOT], closure);
    }
    let mut translator = Translator {
        frame: b.frame(&slots),
        b,
        vm,
        declared: &vm.tier.declared,
        id,
        unit,
        role,
        confidence: lox.confidence,
        closure,
        depth,
        slots: slots.split_off(HIDDEN_SLOTS),
        liveness: liveness.get_or_init(|| Liveness::new(vm.program, function)),
        set: Slots::default(),
        stack: vec![None; height],
        known: HashMap::new(),
        blocks: HashMap::new(),
        position: unit.code.start,
        last_state: None,
    };
    match role {
        Role::Loop => translator.load_slots(arguments[HIDDEN_SLOTS]),
        _ => translator.take_arguments(&arguments[HIDDEN_SLOTS..]),
    }
    translator.body();
}

impl Translator<'_, '_> {
    fn take_arguments(&mut self, arguments: &[Value]) {
        let function = &self.vm.program.functions[self.unit.function];
        for (slot, &argument) in function.parameters().zip(arguments) {
            self.set_slot(slot, argument);
        }
        if function.has_receiver() {
            self.b.has_type(arguments[0], OBJECT);
        }
        // The limit leaves room for inlined calls, so they need no check.
        if self.role == Role::Function {
            let (context, state) = (self.b.context(), self.state());
            let limit = self.b.load(Type::I32, self.declared.runtime, context, DEPTH_LIMIT);
            let fits = self.b.compare(Condition::BelowOrEqual, self.depth, limit);
            self.b.guard(fits, Site::at(state).because(TOO_DEEP));
            self.b.poll(state);
        }
    }

    /// Loads the live slots that the loop uses. Exits report the others as dead, and so leave them be.
    fn load_slots(&mut self, address: Value) {
        let current = &self.vm.stack[self.vm.stack.len() - self.height()..];
        let local = |op: &Op| match *op {
            Op::GetLocal(slot) | Op::SetLocal(slot) => Some(slot as usize),
            _ => None,
        };
        let used: HashSet<usize> =
            self.vm.program.instructions(&self.unit.code).iter().filter_map(local).collect();
        let live = self.liveness.at(self.position);
        let untouched = self.state_at(self.position, self.height());
        for slot in (0..current.len()).filter(|&slot| used.contains(&slot) && live.contains(slot)) {
            let value = self.load(self.declared.frame, address, slot);
            // A number that enters the loop as one can stay unboxed from one iteration to the next.
            if current[slot].as_number().is_some()
                && self.confidence > Confidence::None
                && !self.unit.mixed_slots.contains(&(slot as u32))
            {
                let site =
                    Site::at(untouched).described(self.declared.describe(Surprise::NotNumber));
                self.b.guard_type(value, NUMBER, site.named(slot as u32));
            }
            self.set_slot(slot, value);
        }
    }
}
