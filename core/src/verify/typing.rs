//! The typing rule of each [`Form`]. A rule also finds out whether the operands can be used there.

use super::{Context, known};
use crate::ir::{Condition, Fault, Form, HEAP_BASE, Instruction, Opcode, Type, Value};

/// A family of types, a bit for each, and its name in errors.
#[derive(Clone, Copy)]
struct TypeClass(u16, &'static str);

const fn bits(mut types: &[Type]) -> u16 {
    let mut bits = 0;
    while let [first, rest @ ..] = types {
        (bits, types) = (bits | 1 << *first as u16, rest);
    }
    bits
}

const INTEGER: TypeClass =
    TypeClass(bits(&[Type::I8, Type::I16, Type::I32, Type::I64]), "an integer");
const FLOAT: TypeClass = TypeClass(bits(&[Type::F32, Type::F64]), "a float");
const REFERENCE: TypeClass = TypeClass(bits(&[Type::Traced, Type::Counted]), "a reference");
const NUMBER: TypeClass = TypeClass(LOGICAL.0 | FLOAT.0, "a number");
const LOGICAL: TypeClass = TypeClass(INTEGER.0 | bits(&[Type::Bool]), "an integer or a boolean");
const WORD: TypeClass = TypeClass(LOGICAL.0 | REFERENCE.0, "an integer, a boolean or a reference");
const POINTER: TypeClass = TypeClass(REFERENCE.0 | bits(&[Type::I64]), "i64 or a reference");

impl TypeClass {
    #[inline]
    fn has(self, ty: Type) -> bool {
        self.0 >> ty as u16 & 1 != 0
    }
}

#[inline]
pub(super) fn match_type(value: Value, found: Type, expected: Type) -> Result<Type, Fault> {
    if found == expected {
        Ok(found)
    } else {
        Err(Fault::Type { value, found, expected: expected.name() })
    }
}

pub(super) fn match_count(found: usize, expected: usize) -> Result<(), Fault> {
    if found == expected { Ok(()) } else { Err(Fault::Count { found, expected }) }
}

fn converts(opcode: Opcode, from: Type, to: Type) -> bool {
    let is_word = |ty| matches!(ty, Type::I32 | Type::I64);
    let integers = from.is_integer() && to.is_integer();
    match opcode {
        Opcode::SignExtend => integers && from.bits() < to.bits(),
        Opcode::ZeroExtend => LOGICAL.has(from) && to.is_integer() && from.bits() < to.bits(),
        Opcode::Truncate => integers && from.bits() > to.bits(),
        Opcode::Bitcast => from.bits() == to.bits() && from.is_integer() != to.is_integer(),
        Opcode::Copy => from == to && NUMBER.has(from),
        Opcode::FloatResize => from.is_float() && to.is_float() && from != to,
        Opcode::SignedToFloat | Opcode::UnsignedToFloat => is_word(from) && to.is_float(),
        _ => from.is_float() && is_word(to),
    }
}

impl Context<'_> {
    pub(super) fn expect(&self, value: Value, ty: Type) -> Result<Type, Fault> {
        match_type(value, self.operand(value)?, ty)
    }

    #[inline(never)]
    fn expect_in(&self, value: Value, class: TypeClass) -> Result<Type, Fault> {
        let found = self.operand(value)?;
        if class.has(found) {
            Ok(found)
        } else {
            Err(Fault::Type { value, found, expected: class.1 })
        }
    }

    /// Both operands have one type, of this family.
    #[inline(never)]
    fn expect_pair(&self, instruction: &Instruction, class: TypeClass) -> Result<Type, Fault> {
        self.expect(instruction.args[1], self.expect_in(instruction.args[0], class)?)
    }

    fn match_types(&self, values: &[Value], types: &[Type]) -> Result<(), Fault> {
        match_count(values.len(), types.len())?;
        values.iter().zip(types).try_for_each(|(&value, &ty)| self.expect(value, ty).map(drop))
    }

    #[inline(never)]
    pub(super) fn check_types(
        &self,
        instruction: &Instruction,
        previous: Value,
    ) -> Result<(), Fault> {
        let result = self.result_type(instruction, previous)?;
        if result == instruction.ty {
            Ok(())
        } else {
            Err(Fault::Conversion(result, instruction.ty))
        }
    }

    fn result_type(&self, instruction: &Instruction, previous: Value) -> Result<Type, Fault> {
        let with_site = |ty: Type| instruction.site().map(|_| ty).ok_or(Fault::MissingState);
        let [first, second, third] = instruction.args;
        let gives = |ty: Type| move |_: Type| ty;
        match instruction.opcode.form() {
            Form::Floating | Form::Parameter => Err(Fault::WrongOpcode),
            Form::Nullary => Ok(Type::I64),
            Form::IntegerUnary => self.expect_in(first, INTEGER),
            Form::IntegerBinary | Form::Division => self.expect_pair(instruction, INTEGER),
            Form::Checked => with_site(self.expect_pair(instruction, INTEGER)?),
            Form::LogicUnary => self.expect_in(first, LOGICAL),
            Form::LogicBinary => self.expect_pair(instruction, LOGICAL),
            Form::Shift => {
                self.expect_in(second, INTEGER).and_then(|_| self.expect_in(first, INTEGER))
            }
            Form::BitTest => self
                .expect_in(first, INTEGER)
                .and(self.expect_in(second, INTEGER))
                .map(gives(Type::Bool)),
            Form::Overflows => self.expect_pair(instruction, INTEGER).map(gives(Type::Bool)),
            Form::Compare => {
                let is_equality =
                    matches!(instruction.condition(), Condition::Equal | Condition::NotEqual);
                self.expect_pair(instruction, if is_equality { WORD } else { INTEGER })
                    .map(gives(Type::Bool))
            }
            Form::FloatUnary => self.expect_in(first, FLOAT),
            Form::FloatBinary => self.expect_pair(instruction, FLOAT),
            Form::FloatTernary => self.expect(third, self.expect_pair(instruction, FLOAT)?),
            Form::FloatCompare => self.expect_pair(instruction, FLOAT).map(gives(Type::Bool)),
            Form::Select => {
                self.expect(first, Type::Bool).and(self.expect(third, self.operand(second)?))
            }
            Form::Convert => {
                let from = self.operand(first)?;
                converts(instruction.opcode, from, instruction.ty)
                    .then_some(instruction.ty)
                    .ok_or(Fault::Conversion(from, instruction.ty))
            }
            Form::Address => self.expect_in(first, POINTER).and(self.expect(second, Type::I64)),
            Form::AtomicUpdate | Form::CompareAndSwap => self.atomic_type(instruction),
            Form::Load | Form::Store if instruction.opcode.is_atomic() => {
                self.atomic_type(instruction)
            }
            Form::Load if instruction.ty == Type::Void => Err(Fault::VoidValue),
            Form::Load
                if instruction.opcode == Opcode::VolatileLoad && instruction.ty.is_reference() =>
            {
                Err(Fault::Convention("a volatile load gives a number"))
            }
            Form::Load
                if instruction.opcode == Opcode::PollLoad && !instruction.ty.is_integer() =>
            {
                Err(Fault::Convention("a poll loads an integer"))
            }
            Form::Load => self.check_access(instruction).map(gives(instruction.ty)),
            Form::Store => {
                self.check_access(instruction).and_then(|_| self.check_stored(instruction))
            }
            Form::Prefetch => self.check_address(first).map(gives(Type::Void)),
            Form::Interior => self.expect_in(first, REFERENCE).and(self.expect(second, Type::I64)),
            Form::Borrow => {
                known(self.schema.has_class(instruction.alias_class()), "alias class")?;
                self.expect(first, Type::I64).map(gives(Type::Counted))
            }
            Form::Drop => self.expect(first, Type::Counted).and_then(|_| with_site(Type::Void)),
            Form::Expect if !self.function.checks_promises => Err(Fault::WrongOpcode),
            Form::Expect => self.operand(first).and(self.operand(second)).map(gives(Type::Void)),
            Form::Exchange => {
                self.check_access(instruction).and_then(|_| self.expect(second, Type::Counted))
            }
            Form::Get => self.variable_type(instruction),
            Form::Set => {
                self.expect(first, self.variable_type(instruction)?).map(gives(Type::Void))
            }
            Form::Unset => self.variable_type(instruction).map(gives(Type::Void)),
            Form::Call => self.call_type(instruction),
            Form::TailCall => self.call_type(instruction).map(gives(Type::Void)),
            Form::SecondResult => self.second_result_type(first, previous),
            Form::Guard => self.expect(first, Type::Bool).and_then(|_| with_site(Type::Void)),
            Form::Branch => self.expect(first, Type::Bool).map(gives(Type::Void)),
            Form::TypeTest => self.expect_in(first, REFERENCE).map(gives(Type::Bool)),
            Form::Boxing => self.boxing_type(instruction),
            Form::Allocate => self.object_type(instruction),
            Form::HasType | Form::KeepAlive => {
                self.expect_in(first, REFERENCE).map(gives(Type::Void))
            }
            Form::Note => {
                known(self.schema.symbols.has(instruction.symbol()), "symbol").map(|()| Type::Void)
            }
            Form::Switch => self.expect_in(first, INTEGER).map(gives(Type::Void)),
            Form::Return => {
                let results = &self.function.signature.results;
                self.match_types(self.function.operands(instruction), results).map(|()| Type::Void)
            }
            Form::Assume | Form::Exit => with_site(Type::Void),
            Form::Empty | Form::State | Form::Count | Form::Jump | Form::Crash => Ok(Type::Void),
        }
    }

    fn atomic_type(&self, atomic: &Instruction) -> Result<Type, Fault> {
        self.check_access(atomic)?;
        match atomic.opcode {
            _ if atomic.site().is_some() => Err(Fault::Convention("an atomic access has no site")),
            Opcode::AtomicLoad if atomic.ty.is_integer() => Ok(atomic.ty),
            Opcode::AtomicLoad => Err(Fault::Convention("an atomic load gives an integer")),
            opcode => match (opcode, self.expect_in(atomic.args[1], INTEGER)?) {
                (Opcode::AtomicStore, _) => Ok(Type::Void),
                (Opcode::CompareAndSwap, ty) => self.expect(atomic.args[2], ty),
                (_, ty) => Ok(ty),
            },
        }
    }

    fn check_stored(&self, store: &Instruction) -> Result<Type, Fault> {
        match store.opcode {
            Opcode::Store => self.operand(store.args[1]),
            Opcode::VolatileStore => self.expect_in(store.args[1], NUMBER),
            _ if store.site().is_some() => Err(Fault::Convention("a barrier has no site")),
            _ => self.expect(store.args[1], Type::Traced),
        }?;
        Ok(Type::Void)
    }

    fn check_access(&self, access: &Instruction) -> Result<Type, Fault> {
        known(self.schema.has_class(access.alias_class()), "alias class")?;
        self.check_address(access.args[0])
    }

    fn check_address(&self, address: Value) -> Result<Type, Fault> {
        if self.operand(address)? == Type::I32 && self.schema.pinned_registers() > HEAP_BASE {
            return Ok(Type::I32);
        }
        self.expect_in(address, POINTER)
    }

    #[inline]
    fn variable_type(&self, instruction: &Instruction) -> Result<Type, Fault> {
        let variable = self.function.variables.get(instruction.variable());
        let ty = variable.ok_or(Fault::Unknown("variable"))?.ty;
        if ty == Type::Void { Err(Fault::VoidValue) } else { Ok(ty) }
    }

    fn call_type(&self, call: &Instruction) -> Result<Type, Fault> {
        let callee = self.schema.callees.get(call.callee()).ok_or(Fault::Unknown("callee"))?;
        let (signature, operands) = (&callee.signature, self.function.operands(call));
        let skipped = callee.target.address_operands();
        let fixed = skipped + signature.parameters.len();
        if operands.len() < fixed || signature.rest.is_none() {
            match_count(operands.len(), fixed)?;
        }
        self.match_types(&operands[..skipped], &[Type::I64][..skipped])?;
        self.match_types(&operands[skipped..fixed], &signature.parameters)?;
        for &argument in &operands[fixed..] {
            self.expect(argument, signature.rest.unwrap_or_default())?;
        }
        Ok(signature.results.first().copied().unwrap_or_default())
    }

    fn second_result_type(&self, call: Value, previous: Value) -> Result<Type, Fault> {
        self.operand(call)?;
        let call = Some(&self.function[call])
            .filter(|instruction| call == previous && instruction.opcode == Opcode::Call);
        let results = call.map(|call| &self.schema[call.callee()].signature.results);
        results.and_then(|results| results.get(1).copied()).ok_or(Fault::SecondResult)
    }

    fn object_type(&self, allocation: &Instruction) -> Result<Type, Fault> {
        let layout = self
            .schema
            .layouts
            .get(allocation.object_kind())
            .ok_or(Fault::Unknown("object kind"))?;
        let values = self.function.operands(allocation);
        match_count(values.len(), layout.fields.len())?;
        for (&value, field) in values.iter().zip(&layout.fields) {
            self.expect(value, field.ty)?;
        }
        Ok(layout.ty)
    }

    fn boxing_type(&self, instruction: &Instruction) -> Result<Type, Fault> {
        let boxing = self.schema.boxings.get(instruction.box_rule().index());
        let boxing = boxing.ok_or(Fault::Unknown("box rule"))?;
        let (from, to) = match instruction.opcode {
            Opcode::Box => (boxing.raw, boxing.boxed),
            _ => (boxing.boxed, boxing.raw),
        };
        self.expect(instruction.args[0], from).and(Ok(to))
    }
}
