//! What each instruction does within its block.

use ripcord_core::ir::{Form, Function, HEAP_BASE, Instruction, Opcode, Type, Value};

use super::arithmetic::{self, Number, displace};
use super::{Oracle, Stop};
use crate::trace::Datum;
use crate::world::layout;

impl<'a> Oracle<'a> {
    /// Runs one instruction. A terminator's edges are left to the caller.
    pub(super) fn step(&mut self, function: &'a Function, value: Value) -> Result<(), Stop> {
        let instruction = &function[value];
        let mut operands = [Number { ty: Type::Void, bits: 0 }; 3];
        for (number, &operand) in operands.iter_mut().zip(function.operands(instruction)) {
            *number = Number { ty: function[operand].ty, bits: self.bits(operand)? };
        }
        let [x, y, z] = operands;
        let bits = match instruction.opcode.form() {
            Form::Nullary => self.top().stack_pointer,
            _ if let Some((bits, passes)) = arithmetic::evaluate(instruction, operands) => {
                self.check(instruction, passes)?;
                bits
            }
            Form::Load => {
                let address = self.reach(instruction, x, instruction.ty)?;
                self.load(instruction.ty, address)?
            }
            Form::Exchange => {
                let address = self.reach(instruction, x, y.ty)?;
                let old = self.load(instruction.ty, address)?;
                self.world.memory.write(y.ty, address, y.bits)?;
                old
            }
            Form::AtomicUpdate | Form::CompareAndSwap => {
                let address = self.reach(instruction, x, y.ty)?;
                let old = self.load(y.ty, address)?;
                let new = match instruction.opcode {
                    Opcode::AtomicAdd => old.wrapping_add(y.bits),
                    Opcode::AtomicSub => old.wrapping_sub(y.bits),
                    Opcode::AtomicAnd => old & y.bits,
                    Opcode::AtomicOr => old | y.bits,
                    Opcode::AtomicXor => old ^ y.bits,
                    Opcode::AtomicExchange => y.bits,
                    _ if old == y.bits => z.bits,
                    _ => old,
                };
                self.world.memory.write(y.ty, address, new & y.ty.mask())?;
                old
            }
            Form::Get => match self.top().variables[instruction.variable().index()] {
                Some((_, bits)) => bits,
                None => return Err(format!("{} is not set", instruction.variable()).into()),
            },
            Form::TypeTest => {
                instruction.types().contains(self.world.type_of(x.ty, x.bits)?).into()
            }
            Form::Boxing if instruction.opcode == Opcode::Box => {
                self.world.box_value(&mut self.stack, x.ty, x.bits)?
            }
            Form::Boxing => self.unbox(instruction.ty, x)?,
            Form::Allocate => self.allocate(function, instruction)?,
            Form::Call => return self.call(function, value),
            Form::SecondResult => self.top().second_result,
            _ => return self.act(function, value, [x, y]),
        };
        self.top().define(value, bits);
        Ok(())
    }

    /// Runs an instruction that has no result.
    fn act(&mut self, function: &Function, value: Value, [x, y]: [Number; 2]) -> Result<(), Stop> {
        let instruction = &function[value];
        match instruction.opcode {
            Opcode::Store | Opcode::VolatileStore | Opcode::AtomicStore => {
                let address = self.reach(instruction, x, y.ty)?;
                self.world.memory.write(y.ty, address, y.bits)?;
            }
            Opcode::Set => {
                self.top().variables[instruction.variable().index()] = Some((x.ty, x.bits))
            }
            Opcode::Unset => self.top().variables[instruction.variable().index()] = None,
            Opcode::State => self.top().take_snapshot(function.as_state(value).expect("it is one")),
            Opcode::Guard => self.check(instruction, x.bits == 1)?,
            Opcode::Assume => self.check(instruction, !self.stack.is_invalidated(function))?,
            // Calls never nest deeply enough here to fail it.
            Opcode::CheckStack => self.check(instruction, true)?,
            Opcode::Poll => self.check(instruction, !self.stack.is_interrupted)?,
            Opcode::Count => self.check(instruction, true)?,
            // Every value stays a root here.
            Opcode::KeepAlive | Opcode::RefuseInlining | Opcode::Nop => {}
            Opcode::Prefetch | Opcode::Fence => {}
            // No count is kept here.
            Opcode::Adopt | Opcode::Retain | Opcode::Release | Opcode::Drop | Opcode::TryDrop => {}
            // This collector copies everything.
            Opcode::InsertionBarrier | Opcode::DeletionBarrier => {}
            Opcode::HasType if instruction.types().contains(self.world.type_of(x.ty, x.bits)?) => {}
            Opcode::HasType => {
                return Err("the reference has none of the promised types".to_owned().into());
            }
            Opcode::Exit => self.check(instruction, false)?,
            opcode if opcode.is_terminator() => {}
            opcode => return Err(format!("a `{}` stands in a block", opcode.name()).into()),
        }
        Ok(())
    }

    /// The address of an access, unless that faults and has a site to exit at.
    fn reach(&mut self, access: &Instruction, base: Number, ty: Type) -> Result<u64, Stop> {
        let origin = if base.ty == Type::I32 { self.world.pinned()[HEAP_BASE] } else { 0 };
        let address = displace(origin.wrapping_add(base.bits), access);
        self.check(access, !self.world.memory.faults_at(address, ty, access.opcode))?;
        if access.opcode.is_atomic() && !address.is_multiple_of(ty.bytes().into()) {
            return Err(format!("an atomic {ty} at {address:#x} is not aligned").into());
        }
        Ok(address)
    }

    fn load(&self, ty: Type, address: u64) -> Result<u64, String> {
        let bits = self.world.memory.read(ty, address)?;
        match self.world.describe(ty, bits) {
            Datum::Wild(_) => Err(format!("it loads {bits:#x}, which is no {ty}")),
            _ => Ok(bits),
        }
    }

    fn allocate(&mut self, function: &Function, instruction: &Instruction) -> Result<u64, String> {
        let object = self.world.allocate_object(&mut self.stack, instruction.object_kind())?;
        // The values are read only now, as that may have collected.
        for (field, &value) in self.program.schema[instruction.object_kind()]
            .fields
            .iter()
            .zip(function.operands(instruction))
        {
            let bits = self.bits(value)?;
            self.world.memory.write(field.ty, object + field.offset as u64, bits)?;
        }
        Ok(object)
    }

    fn unbox(&self, raw: Type, boxed: Number) -> Result<u64, String> {
        match (raw, self.world.describe(boxed.ty, boxed.bits)) {
            (Type::I32, Datum::Small(number)) => Ok((number as u32).into()),
            (Type::Bool, Datum::Truth(truth)) => Ok(truth.into()),
            (Type::F64, Datum::Number(_)) => self.load(raw, boxed.bits + layout::PAYLOAD as u64),
            (_, other) => Err(format!("{other} is no boxed {raw}")),
        }
    }
}
