//! How compiled code starts: from arguments, from a running loop's frame, or not compiled at all.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::mem::offset_of;

use hashbrown::HashMap;
use ripcord_core::ir::{Block, Condition, Function, Point, Reason, Schema, Site, Type, Value};

use super::{CLOSURE_SLOT, DEPTH_SLOT, HIDDEN_SLOTS, Translator};
use crate::bytecode::Op;
use crate::jit::Context;
use crate::jit::schema::{Declared, NUMBER, Surprise, function_signature, loop_signature};
use crate::jit::unit::{Confidence, TOO_DEEP, UnitId};

const DEPTH_LIMIT: i32 = offset_of!(Context<'_>, tier.stack.depth_limit) as i32;

/// Builds a unit into `ir`. A loop is specialized on the interpreter's top frame, which is at its start.
pub(in crate::jit) fn translate(vm: &Context<'_>, id: UnitId, ir: &mut Function) {
    let (unit, declared) = (&vm.tier.units[id], &vm.tier.declared);
    let function = &vm.program.functions[unit.function];
    let line = vm.program.lines[unit.code.start as usize];
    let (name, signature, height) = match vm.frames.last().filter(|_| unit.is_loop()) {
        Some(frame) => {
            (format!("{}.loop{line}", function.name), loop_signature(), vm.stack.len() - frame.base)
        }
        None => {
            let parameters = function.parameters();
            (function.name.clone(), function_signature(parameters.len()), parameters.end)
        }
    };
    let mut b = ir.build(&vm.tier.schema, &name, &signature);
    b.set_position(line);
    let arguments = b.parameters(Block::ENTRY).to_vec();
    let (closure, depth) = (arguments[CLOSURE_SLOT], arguments[DEPTH_SLOT]);
    let mut slots = [Type::Traced, Type::I32].map(|ty| b.variable(ty)).to_vec();
    slots.extend((0..function.frame_size).map(|_| b.variable(Type::Traced)));
    let frame = b.frame(&slots);
    // A loop's interpreted frame keeps these two, and only captures are read from a closure.
    if !unit.is_loop() {
        b.set(slots[DEPTH_SLOT], depth);
        if function.captures > 0 {
            b.set(slots[CLOSURE_SLOT], closure);
        }
        for (slot, &argument) in function.parameters().zip(&arguments[HIDDEN_SLOTS..]) {
            b.set(slots[HIDDEN_SLOTS + slot], argument);
        }
    }
    let state = b.snapshot(Point::new(id.0, unit.code.start), frame, HIDDEN_SLOTS + height);
    let mut translator = Translator {
        b,
        vm,
        declared,
        id,
        unit,
        confidence: unit.confidence(),
        closure,
        depth,
        frame,
        slots: slots.split_off(HIDDEN_SLOTS),
        stack: vec![None; height],
        blocks: HashMap::new(),
        position: unit.code.start,
        state,
    };
    match unit.is_loop() {
        true => translator.load_slots(arguments[HIDDEN_SLOTS]),
        false => translator.check_depth(),
    }
    translator.body();
}

impl Translator<'_, '_> {
    fn check_depth(&mut self) {
        let context = self.b.context();
        let limit = self.b.load(Type::I32, self.declared.runtime, context, DEPTH_LIMIT);
        let fits = self.b.compare(Condition::BelowOrEqual, self.depth, limit);
        self.b.guard(fits, Site::at(self.state).because(TOO_DEEP));
    }

    /// Loads the slots that the loop uses. Exits report the others as dead, and so leave them be.
    fn load_slots(&mut self, address: Value) {
        let current = &self.vm.stack[self.vm.stack.len() - self.stack.len()..];
        let local = |position| match self.vm.program.code[position as usize] {
            Op::GetLocal(slot) | Op::SetLocal(slot) => Some(slot),
            _ => None,
        };
        let mut used: Vec<u32> = self.unit.code.clone().filter_map(local).collect();
        used.sort_unstable();
        used.dedup();
        for (slot, word) in
            used.into_iter().map_while(|slot| Some((slot, current.get(slot as usize)?)))
        {
            let mut value = self.load(self.declared.frame, address, slot as usize);
            // A number that enters the loop unboxed can stay so from one iteration to the next.
            if word.as_number().is_some()
                && self.confidence > Confidence::None
                && !self.unit.mixed_slots.contains(&slot)
            {
                self.b.guard_type(value, NUMBER, self.site(Surprise::NotNumber).named(slot));
                let raw = self.b.unbox(self.declared.number, value);
                value = self.b.box_value(self.declared.number, raw);
            }
            self.b.set(self.slots[slot as usize], value);
        }
    }
}

/// Builds what an entry leads to while its function has no code: a call of the interpreter.
pub(in crate::jit) fn translate_fallback(
    schema: &Schema,
    declared: &Declared,
    parameters: usize,
    ir: &mut Function,
) {
    let mut b = ir.build(schema, "fallback", &function_signature(parameters));
    let arguments = [&[b.context()], b.parameters(Block::ENTRY)].concat();
    let result = b.call(declared.interpret, &arguments);
    b.guard_not_zero(result, Site::stateless(Reason::CalleeFailed));
    b.ret(&[result]);
}
