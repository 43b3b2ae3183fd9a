//! Runs a program as it was written: every allocation, store, barrier and drop happens, and just where it stands.
//!
//! Whatever a function has named stays alive until it returns. In a program with drops, a counted value instead holds
//! its reference up to its last use.

use ripcord_core::ir::{
    Block, Encoding, Form, Function, HEAP_BASE, Instruction, Opcode, Target, Type, Value,
};

use super::count::Release;
use super::heap::{Content, Heap};
use super::helpers::Stack;
use super::layout::{FLOAT_BIAS, PAYLOAD, SMALL_SHIFT};
use super::liveness::Liveness;
use super::show::{Frame, Shown};
use crate::oracle::arithmetic::{self, Number, displace};
use crate::oracle::edge_taken;
use crate::program::Program;
use crate::world::Roots;

/// How many instructions a run may take.
const FUEL: u32 = 1_000_000;

/// An exit, a jump or a fault has ended the call from outside.
struct Ended;

struct Activation<'a> {
    function: &'a Function,
    liveness: Option<&'a Liveness>,
    values: Vec<u64>,
    /// Each reference that it holds, with the value that was defined as that.
    held: Vec<(Value, u64)>,
    block: Block,
    /// In the block, of the instruction that is running.
    place: usize,
}

impl Activation<'_> {
    fn is_live(&self, value: Value, place: usize) -> bool {
        self.liveness.is_none_or(|liveness| liveness.is_live(value, self.block, place))
    }

    fn bits(&self, value: Value) -> u64 {
        match &self.function[value] {
            constant @ Instruction { opcode: Opcode::Constant, .. } => constant.bits(),
            _ => self.values[value.index()],
        }
    }

    fn frame(&self) -> Option<Frame> {
        let function = self.function;
        let state = function[function[function.body(self.block)[self.place]].site()?].state?;
        let show = |value: Value| Shown::Value(function[value].ty, self.bits(value));
        let slots = function.slots(state).map(|slot| slot.value().map_or(Shown::Dead, show));
        Some(Frame { position: function.state(state).position, slots: slots.collect() })
    }
}

impl Roots for Vec<Activation<'_>> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        for Activation { values, held, .. } in self {
            // A value's latest definition comes last.
            for (value, reference) in held {
                *reference = update(*reference);
                values[value.index()] = *reference;
            }
        }
    }
}

impl Stack for Vec<Activation<'_>> {
    fn frames(&self) -> Vec<Frame> {
        self.iter().filter_map(Activation::frame).collect()
    }
}

pub(super) struct Interpreter<'a> {
    program: &'a Program,
    /// By function. It is empty if the program has no drops.
    liveness: &'a [Liveness],
    pub(super) heap: Heap<'a>,
    stack: Vec<Activation<'a>>,
    fuel: u32,
    /// By opcode, whether one has run.
    pub(super) reached: [bool; Opcode::ALL.len()],
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(program: &'a Program, liveness: &'a [Liveness], heap: Heap<'a>) -> Self {
        Self { program, liveness, heap, stack: Vec::new(), fuel: FUEL, reached: [false; _] }
    }

    /// Gives the function's result, unless it exits.
    pub(super) fn enter(&mut self, function: usize, arguments: &[u64]) -> Option<u64> {
        self.push(function, arguments);
        let result = self.run().ok();
        while !self.stack.is_empty() {
            self.pop(Release::Unordered);
        }
        result
    }

    fn top(&mut self) -> &mut Activation<'a> {
        self.stack.last_mut().expect("a function is running")
    }

    fn push(&mut self, number: usize, arguments: &[u64]) {
        let (function, liveness) = (&self.program.functions[number], self.liveness.get(number));
        let (values, held) = (vec![0; function.value_count()], Vec::new());
        self.stack.push(Activation {
            function,
            liveness,
            values,
            held,
            block: Block::ENTRY,
            place: 0,
        });
        self.arrive(Block::ENTRY, arguments);
    }

    fn pop(&mut self, how: Release<'_>) {
        let activation = self.stack.pop().expect("a function is running");
        activation.held.into_iter().for_each(|(_, reference)| self.heap.release(reference, how));
    }

    fn bits(&mut self, value: Value) -> u64 {
        match &self.top().function[value] {
            pinned @ Instruction { opcode: Opcode::Pinned, .. }
                if pinned.pinned_number() == HEAP_BASE =>
            {
                self.heap.base()
            }
            _ => self.top().bits(value),
        }
    }

    fn all_bits(&mut self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|&value| self.bits(value)).collect()
    }

    /// A reference must come with its count.
    fn define(&mut self, value: Value, bits: u64) {
        let top = self.top();
        top.values[value.index()] = bits;
        if top.function[value].ty.is_reference() {
            top.held.push((value, bits));
            self.heap.follow(bits);
        }
    }

    fn shared(&mut self, ty: Type, bits: u64) -> u64 {
        if ty == Type::Counted {
            self.heap.retain(bits);
        }
        bits
    }

    /// Gives up what the chosen values hold.
    fn release(&mut self, is_chosen: impl Fn(&Activation<'_>, Value) -> bool) {
        let top = self.stack.last_mut().expect("a function is running");
        let mut held = std::mem::take(&mut top.held);
        for (_, reference) in held.extract_if(.., |(value, _)| is_chosen(top, *value)) {
            self.heap.release(reference, Release::Implicit);
        }
        top.held = held;
    }

    fn arrive(&mut self, block: Block, arguments: &[u64]) {
        let function = self.top().function;
        let parameters = || function.parameters(block).iter().zip(arguments);
        parameters().for_each(|(&parameter, &bits)| _ = self.shared(function[parameter].ty, bits));
        self.top().block = block;
        if !self.liveness.is_empty() {
            // What the block defines is left from its last run.
            let defined = [function.parameters(block), function.body(block)];
            self.release(|_, value| defined.iter().any(|values| values.contains(&value)));
        }
        parameters().for_each(|(&parameter, &bits)| self.define(parameter, bits));
    }

    /// Runs the top activation to its end.
    fn run(&mut self) -> Result<u64, Ended> {
        let function = self.top().function;
        loop {
            let block = self.top().block;
            let body = function.body(block);
            for (place, &value) in body.iter().enumerate() {
                self.top().place = place;
                if !self.liveness.is_empty() {
                    self.release(|top, value| !top.is_live(value, place));
                }
                self.fuel = self.fuel.saturating_sub(1);
                if self.fuel == 0 {
                    self.heap.fail("it runs too long");
                }
                self.step(function, value)?;
                if self.heap.fault.is_some() {
                    return Err(Ended);
                }
            }
            let terminator = &function[body[body.len() - 1]];
            let operands = self.all_bits(function.operands(terminator));
            if terminator.opcode == Opcode::TailCall {
                return self.tail_call(terminator, &operands);
            }
            let Some(edge) = edge_taken(function, terminator, &operands) else {
                let result = function
                    .signature()
                    .results
                    .first()
                    .map_or(0, |&ty| self.shared(ty, operands[0]));
                self.pop(Release::Implicit);
                return Ok(result);
            };
            let (target, arguments) = function.successors(block).nth(edge).expect("it is verified");
            let arguments = self.all_bits(arguments);
            self.arrive(target, &arguments);
        }
    }

    fn check(&mut self, instruction: &Instruction, passes: bool) -> Result<(), Ended> {
        if passes || instruction.site().is_none() {
            return Ok(());
        }
        self.heap.show_frames("exit", &self.stack.frames());
        Err(Ended)
    }

    fn step(&mut self, function: &'a Function, value: Value) -> Result<(), Ended> {
        let instruction = &function[value];
        let Instruction { opcode, ty, .. } = *instruction;
        self.reached[opcode as usize] = true;
        let mut operands = [Number { ty: Type::Void, bits: 0 }; 3];
        for (number, &operand) in operands.iter_mut().zip(function.operands(instruction)) {
            *number = Number { ty: function[operand].ty, bits: self.bits(operand) };
        }
        let is_access =
            matches!(opcode.form(), Form::Address | Form::Load | Form::Store | Form::Exchange);
        if is_access && operands[0].ty.is_reference() {
            operands[0].bits = self.heap.untagged(operands[0].bits);
        }
        let [x, y, _] = operands;
        let bits = match opcode {
            _ if let Some((bits, passes)) = arithmetic::evaluate(instruction, operands) => {
                self.check(instruction, passes)?;
                self.shared(ty, bits)
            }
            Opcode::Load | Opcode::VolatileLoad => {
                let bits = self.load(instruction, x, ty)?;
                self.shared(ty, bits)
            }
            Opcode::Store | Opcode::VolatileStore | Opcode::Exchange => {
                let old = self.load(instruction, x, y.ty)?;
                self.store_with_barriers(instruction, x, y, old)?;
                old
            }
            Opcode::TypeTest => instruction.types().contains(self.heap.type_of(x.bits)).into(),
            Opcode::Box => self.heap.box_value(&mut self.stack, instruction.box_rule(), x.bits),
            Opcode::Unbox => self.unbox(instruction, x.bits),
            Opcode::Allocate => self.allocate(function, instruction),
            Opcode::Call => self.call(function, value)?,
            _ => return self.act(function, instruction, x.bits),
        };
        self.define(value, bits);
        Ok(())
    }

    /// Runs an instruction that has no result.
    fn act(
        &mut self,
        function: &Function,
        instruction: &Instruction,
        operand: u64,
    ) -> Result<(), Ended> {
        use Opcode::*;
        match instruction.opcode {
            Guard | Exit => self.check(instruction, operand == 1)?,
            HasType => self.heap.check_type(operand, instruction.types()),
            Drop | TryDrop => {
                let (dropped, top) = (function.operands(instruction)[0], self.top());
                let is_last_use = !top.is_live(dropped, top.place + 1);
                if let Some(index) =
                    top.held.iter().position(|held| held.0 == dropped && is_last_use)
                {
                    let passes = instruction.opcode == Drop || !self.heap.would_finalize(operand);
                    self.check(instruction, passes)?;
                    self.top().held.remove(index);
                    self.heap.release(operand, super::count::Release::Drop(&self.stack));
                }
            }
            Nop | State | KeepAlive | Adopt | Jump | Branch | Switch | Return | TailCall => {}
            opcode => self.heap.fail(format!("`{}` has no meaning here", opcode.name())),
        }
        Ok(())
    }

    fn reach(&mut self, access: &Instruction, base: Number, ty: Type) -> Result<u64, Ended> {
        let origin = if base.ty == Type::I32 { self.heap.base() } else { 0 };
        let address = displace(origin.wrapping_add(base.bits), access);
        let bytes = self.heap.schema.bytes_of(ty, access.alias_class());
        if self.heap.cell_at(address).is_none() || !address.is_multiple_of(bytes.into()) {
            self.heap.fail(format!("{address:#x} is no address of a {ty}"));
            return Err(Ended);
        }
        Ok(address)
    }

    fn load(&mut self, access: &Instruction, base: Number, ty: Type) -> Result<u64, Ended> {
        let address = self.reach(access, base, ty)?;
        Ok(match ty.is_reference() {
            true => {
                self.heap.read_reference(address, self.heap.schema.encoding(access.alias_class()))
            }
            false => self.heap.read(address, ty.bytes()),
        })
    }

    fn store(&mut self, address: u64, encoding: Encoding, Number { ty, bits }: Number) {
        self.shared(ty, bits);
        match ty.is_reference() {
            true => self.heap.write_reference(address, encoding, bits),
            false => self.heap.write(address, ty.bytes(), bits),
        }
    }

    fn store_with_barriers(
        &mut self,
        access: &Instruction,
        base: Number,
        new: Number,
        old: u64,
    ) -> Result<(), Ended> {
        let (address, schema) = (self.reach(access, base, new.ty)?, self.heap.schema);
        self.store(address, schema.encoding(access.alias_class()), new);
        if let Some(cell) = self.heap.cell_at(address).filter(|_| new.ty == Type::Traced) {
            if schema.heap().deletion_barrier.intersects(access.alias_class().set()) {
                self.heap.shade(old);
            }
            if schema.heap().insertion_barrier.intersects(access.alias_class().set()) {
                self.heap.insertion_barrier(self.heap.reference(cell), new.bits);
            }
        }
        Ok(())
    }

    fn unbox(&mut self, unbox: &Instruction, boxed: u64) -> u64 {
        let boxing = &self.heap.schema[unbox.box_rule()];
        self.heap.check_type(boxed, boxing.types);
        match self.heap.follow(boxed) {
            Some(cell) => self.heap.read(self.heap.address(cell) + PAYLOAD, boxing.raw.bytes()),
            None if boxing.raw == Type::F64 => boxed.wrapping_sub(FLOAT_BIAS),
            None => boxed >> SMALL_SHIFT & boxing.raw.mask(),
        }
    }

    fn allocate(&mut self, function: &Function, allocation: &Instruction) -> u64 {
        let (kind, schema) = (allocation.object_kind(), self.heap.schema);
        let object = self.heap.allocate(&mut self.stack, Content::Object(kind));
        // The values are read only now, as that may have collected.
        for (field, &value) in schema[kind].fields.iter().zip(function.operands(allocation)) {
            let (slot, bits) = (self.heap.untagged(object) + field.offset as u64, self.bits(value));
            self.store(slot, schema.encoding(field.class), Number { ty: field.ty, bits });
        }
        object
    }

    fn tail_call(&mut self, call: &Instruction, arguments: &[u64]) -> Result<u64, Ended> {
        let Target::Entry(entry) = self.heap.schema[call.callee()].target else {
            self.heap.fail("a tail call must name a function of the case");
            return Err(Ended);
        };
        // The callee has its arguments before the caller lets go of them.
        self.push(entry.index(), arguments);
        let callee = self.stack.pop().expect("it was just pushed");
        self.pop(Release::Implicit);
        self.stack.push(callee);
        self.run()
    }

    fn call(&mut self, function: &Function, call: Value) -> Result<u64, Ended> {
        let schema = self.heap.schema;
        let (callee, operands) =
            (&schema[function[call].callee()], function.operands(&function[call]));
        let arguments = self.all_bits(operands);
        let Target::Entry(entry) = callee.target else {
            let result = self.heap.call(&mut self.stack, callee, &arguments);
            return if std::mem::take(&mut self.heap.is_jumping) { Err(Ended) } else { Ok(result) };
        };
        self.push(entry.index(), &arguments);
        // A stolen argument is now the callee's alone.
        let inner = self.stack.pop().expect("it was just pushed");
        let is_stolen = |value| callee.steals.iter().any(|&number| operands[number] == value);
        self.release(|top, value| is_stolen(value) && !top.is_live(value, top.place + 1));
        self.stack.push(inner);
        self.run()
    }
}
