//! How compiled code starts: from arguments, or from a running loop's frame.

use alloc::boxed::Box;
use core::mem::offset_of;

use hashbrown::{HashMap, HashSet};
use ripcord_core::frontend::FrameBuilder;
use ripcord_core::ir::{Block, Builder, Condition, Site, Type, Value};

use super::flow::analyse;
use super::{CLOSURE_SLOT, DEPTH_SLOT, HIDDEN_SLOTS, Role, Translator};
use crate::bytecode::Op;
use crate::heap::WORD_BYTES;
use crate::jit::Context;
use crate::jit::language::Lox;
use crate::jit::schema::{NUMBER, OBJECT, Surprise};
use crate::jit::unit::{Confidence, TOO_DEEP, UnitId};

const DEPTH_LIMIT: i32 = offset_of!(Context<'_>, tier.stack.depth_limit) as i32;

/// Builds a unit. The builder is in the entry block, which has the unit's parameters.
pub(in crate::jit) fn translate(mut b: Builder<'_>, lox: &Lox<'_, '_>, id: UnitId, role: Role) {
    let (vm, unit) = (lox.vm, &lox.vm.tier.units[id]);
    let function = &vm.program.functions[unit.function];
    let flow = &vm.tier.units[UnitId(unit.function.0)].flow;
    let flow = match flow.get_or_init(|| analyse(vm.program, function).map(Box::new)) {
        Ok(flow) => flow,
        Err(error) => {
            return b.reject(vm.program.lines[error.position], "the function is too large");
        }
    };
    b.set_position(vm.program.lines[unit.code.start as usize]);
    b.count(u32::try_from(vm.tier.tiering.runs(id.into()).max(1)).unwrap_or(u32::MAX), None);
    let arguments = b.parameters(Block::ENTRY).to_vec();
    let (closure, depth) = (arguments[CLOSURE_SLOT], arguments[DEPTH_SLOT]);
    let hidden = [Type::Traced, Type::I32].map(|ty| b.variable(ty));
    // A loop's interpreted frame keeps both, and an inlined function is one deeper than its caller.
    if role == Role::Function {
        b.set(hidden[DEPTH_SLOT], depth);
    }
    if role != Role::Loop && function.captures > 0 {
        b.set(hidden[CLOSURE_SLOT], closure);
    }
    let mut translator = Translator {
        b: FrameBuilder::with_extras(b, flow, id.0, Type::Traced, &hidden),
        vm,
        declared: &vm.tier.declared,
        unit,
        role,
        confidence: lox.confidence,
        closure,
        depth,
        known: HashMap::new(),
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
        let first = function.parameters().start;
        self.b.enter(function.code.start as usize, |_, slot| arguments[slot - first]);
        if function.has_receiver() {
            self.b.has_type(arguments[0], OBJECT);
        }
        // The limit leaves room for inlined calls, so they need no check.
        if self.role == Role::Function {
            let (context, state) = (self.b.context(), self.b.state_before());
            let limit = self.b.load(Type::I32, self.declared.runtime, context, DEPTH_LIMIT);
            let fits = self.b.compare(Condition::BelowOrEqual, self.depth, limit);
            self.b.guard(fits, Site::at(state).because(TOO_DEEP));
            self.b.poll(state);
        }
    }

    /// Loads the live slots that the loop uses. Exits report the others as dead, and so leave them be.
    fn load_slots(&mut self, address: Value) {
        let Self { vm, declared, unit, confidence, .. } = *self;
        let current = &vm.stack[vm.frames.last().expect("the loop is running").base..];
        let local = |op: &Op| match *op {
            Op::GetLocal(slot) | Op::SetLocal(slot) => Some(slot as usize),
            _ => None,
        };
        let used: HashSet<usize> =
            vm.program.instructions(&unit.code).iter().filter_map(local).collect();
        let untouched = Site::at(self.b.state_at(unit.code.start as usize));
        self.b.enter(unit.code.start as usize, |b, slot| {
            used.contains(&slot).then(|| {
                let value =
                    b.load(Type::Traced, declared.frame, address, (slot * WORD_BYTES) as i32);
                // A number that enters the loop as one can stay unboxed from one iteration to the next.
                if current[slot].as_number().is_some()
                    && confidence > Confidence::None
                    && !unit.mixed_slots.contains(&(slot as u32))
                {
                    let site = untouched.described(declared.describe(Surprise::NotNumber));
                    b.guard_type(value, NUMBER, site.named(slot as u32));
                }
                value
            })
        });
    }
}
