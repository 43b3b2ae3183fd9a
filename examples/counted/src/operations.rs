//! What the instructions do to objects. The interpreter and compiled code's slow paths share it.

use ripcord_core::ir::TypeSet;

use super::machine::{Machine, Stop};
use super::program::{Binary, Op};
use super::report::Ending;
use super::value::{Complaint, Value, offset, types};

const LEAST_CAPACITY: usize = 2;
/// How much of a container is printed.
const PRINTED_DEPTH: usize = 3;
const PRINTED_ITEMS: usize = 8;

impl Machine<'_> {
    pub(super) fn allocate(
        &mut self,
        ty: TypeSet,
        shape: usize,
        fields: usize,
    ) -> Result<Value, Stop> {
        self.heap.allocate(ty, shape, fields).ok_or_else(|| self.die(Ending::OutOfMemory))
    }

    pub(super) fn real(&mut self, number: f64) -> Result<Value, Stop> {
        let real = self.allocate(types::REAL, 0, 1)?;
        real.replace_field(0, Value(number.to_bits()));
        Ok(real)
    }

    fn require(&mut self, holds: bool, otherwise: Complaint) -> Result<(), Stop> {
        if holds { Ok(()) } else { Err(self.complain(otherwise)) }
    }

    pub(super) fn expect(&mut self, value: Value, types: TypeSet) -> Result<Value, Stop> {
        self.require(value.is(types), Complaint::WrongType).and(Ok(value))
    }

    /// A new reference to what a variable holds.
    #[inline]
    pub(super) fn read(&mut self, content: Value) -> Result<Value, Stop> {
        self.require(content != Value::NULL, Complaint::Unset).map(|()| self.retain(content))
    }

    /// Makes an object, which steals the operands even if that fails.
    pub(super) fn construct(&mut self, op: Op, operands: &[Value]) -> Result<Value, Stop> {
        let made = match op {
            Op::List(_) => self.list(operands.len()),
            Op::Tuple(_) => self.allocate(types::TUPLE, operands.len(), operands.len()),
            Op::New(class, _) => self.instance(class),
            Op::Bind => self
                .expect(operands[0], types::FUNCTION)
                .and_then(|_| self.allocate(types::BOUND, 0, 2)),
            _ => self.allocate(types::CELL, 0, 1),
        };
        match made {
            Ok(list) if matches!(op, Op::List(_)) => {
                list.word(offset::LENGTH).set(operands.len() as u64);
                list.items().iter().zip(operands).for_each(|(item, operand)| item.set(operand.0));
            }
            Ok(object) => operands
                .iter()
                .enumerate()
                .for_each(|(at, &operand)| _ = object.replace_field(at, operand)),
            Err(Stop) => operands.iter().for_each(|&operand| self.release(operand)),
        }
        made
    }

    fn instance(&mut self, class: usize) -> Result<Value, Stop> {
        let instance =
            self.allocate(types::INSTANCE, class, self.program.classes[class].fields.len())?;
        if self.program.classes[class].finalizer.is_some() {
            self.heap.block(instance).serial = Some(self.finalizer_runs.len() as u64);
            self.finalizer_runs.push(0);
        }
        Ok(instance)
    }

    fn list(&mut self, capacity: usize) -> Result<Value, Stop> {
        let list = self.allocate(types::LIST, 0, 3)?;
        list.word(offset::ITEMS).set(list.0);
        self.reserve(list, capacity).inspect_err(|Stop| self.release(list)).and(Ok(list))
    }

    pub(super) fn reserve(&mut self, list: Value, capacity: usize) -> Result<(), Stop> {
        let items = self
            .heap
            .words(capacity.max(LEAST_CAPACITY))
            .ok_or_else(|| self.die(Ending::OutOfMemory))?;
        items.cells().iter().zip(list.items()).for_each(|(new, old)| new.set(old.get()));
        list.word(offset::CAPACITY).set(items.cells().len() as u64);
        list.word(offset::ITEMS).set(items.address());
        if let Some(outgrown) = self.heap.block(list).items.replace(items) {
            self.heap.retire(outgrown, 0);
        }
        Ok(())
    }

    /// Runs an instruction that borrows its operands. One without a result gives nil.
    #[inline]
    pub(super) fn perform(&mut self, op: Op, operands: &[Value]) -> Result<Value, Stop> {
        match (op, operands) {
            (Op::Binary(operation), &[left, right]) => return self.binary(operation, left, right),
            (Op::GetGlobal(global), _) => {
                return self.read(Value(self.world.globals.cells()[global].get()));
            }
            (Op::GetItem, &[container, index]) => {
                let index = self.index(container, types::LIST | types::TUPLE, index)?;
                return Ok(self.retain(Value(container.items()[index].get())));
            }
            (Op::Length, &[container]) => {
                let container = self.expect(container, types::LIST | types::TUPLE)?;
                return Ok(Value::int(container.items().len() as i32));
            }
            (Op::GetField(name), &[object]) => {
                let (function, value) = self.look_up(object, name)?;
                return function
                    .some()
                    .map_or(Ok(value), |operand| self.construct(Op::Bind, &[operand, value]));
            }
            (Op::Call(_), [callee, arguments @ ..])
            | (
                Op::CallMethod(_),
                [Value::NULL, callee, arguments @ ..] | [callee, arguments @ ..],
            ) => {
                return self.call(*callee, arguments);
            }
            _ => self.act(op, operands)?,
        }
        Ok(self.world.nil)
    }

    fn act(&mut self, op: Op, operands: &[Value]) -> Result<(), Stop> {
        match (op, operands) {
            (Op::SetGlobal(global), &[value]) => {
                self.retain(value);
                self.set_global(global, value);
            }
            (Op::SetItem, &[list, index, value]) => {
                let index = self.index(list, types::LIST, index)?;
                let old = list.items()[index].replace(self.retain(value).0);
                self.release(Value(old));
            }
            (Op::Append, &[list, value]) => {
                let length = self.expect(list, types::LIST)?.items().len();
                if length as u64 == list.word(offset::CAPACITY).get() {
                    self.reserve(list, 2 * length)?;
                }
                list.word(offset::LENGTH).set(length as u64 + 1);
                list.items()[length].set(self.retain(value).0);
            }
            (Op::SetField(name), &[object, value]) => {
                let class = &self.program.classes[self.expect(object, types::INSTANCE)?.shape()];
                let field =
                    class.field(name).ok_or_else(|| self.complain(Complaint::NoSuchField))?;
                let old = object.replace_field(field, self.retain(value));
                self.release(old);
            }
            (Op::Print, &[value]) => {
                let is_forced = self.clocks.prints.strikes(self.settings.raise_period);
                self.require(!is_forced, Complaint::Forced)?;
                self.output.push(self.describe(value));
            }
            (Op::Collect, _) => self.collect()?,
            _ => unreachable!("{op:?} needs a frame"),
        }
        Ok(())
    }

    /// It takes over the value.
    pub(super) fn set_global(&mut self, global: usize, value: Value) {
        if std::mem::take(&mut self.world.is_constant[global]) {
            self.invalidate(global);
        }
        let old = self.world.globals.cells()[global].replace(value.0);
        self.release(Value(old));
    }

    fn index(&mut self, container: Value, types: TypeSet, index: Value) -> Result<usize, Stop> {
        self.expect(container, types)?;
        let index = index.as_int().ok_or_else(|| self.complain(Complaint::WrongType))? as usize;
        self.require(index < container.items().len(), Complaint::OutOfRange).and(Ok(index))
    }

    /// A method's function and a new reference to the receiver, or null and a new reference to a field's value.
    pub(super) fn look_up(&mut self, object: Value, name: usize) -> Result<(Value, Value), Stop> {
        let class = &self.program.classes[self.expect(object, types::INSTANCE)?.shape()];
        match (class.field(name), class.method(name)) {
            (Some(field), _) => Ok((Value::NULL, self.retain(object.field(field)))),
            (None, Some(function)) => Ok((self.world.functions[function], self.retain(object))),
            (None, None) => Err(self.complain(Complaint::NoSuchField)),
        }
    }

    /// Integers that overflow become reals.
    #[inline]
    fn binary(&mut self, operation: Binary, left: Value, right: Value) -> Result<Value, Stop> {
        if let Some((x, y)) = left.as_int().zip(right.as_int()) {
            let exact = match operation {
                Binary::Add => x.checked_add(y),
                Binary::Subtract => x.checked_sub(y),
                Binary::Multiply => x.checked_mul(y),
                Binary::Remainder if y == 0 => return Err(self.complain(Complaint::DivisionByZero)),
                Binary::Remainder => Some(x.wrapping_rem(y)),
                Binary::Less => Some((x < y).into()),
                Binary::Equal => Some((x == y).into()),
            };
            if let Some(number) = exact {
                return Ok(Value::int(number));
            }
        }
        match (operation, left.as_number().zip(right.as_number())) {
            (Binary::Add, Some((x, y))) => self.real(x + y),
            (Binary::Subtract, Some((x, y))) => self.real(x - y),
            (Binary::Multiply, Some((x, y))) => self.real(x * y),
            (Binary::Less, Some((x, y))) => Ok(Value::int((x < y).into())),
            (Binary::Equal, Some((x, y))) => Ok(Value::int((x == y).into())),
            (Binary::Equal, None) => Ok(Value::int((left == right).into())),
            _ => Err(self.complain(Complaint::WrongType)),
        }
    }

    pub(super) fn describe(&self, value: Value) -> String {
        self.describe_within(value, PRINTED_DEPTH)
    }

    fn describe_within(&self, value: Value, depth: usize) -> String {
        let series = |parts: &mut dyn ExactSizeIterator<Item = Value>| {
            let shown = if depth == 0 { 0 } else { PRINTED_ITEMS };
            let more = (parts.len() > shown).then(|| "..".to_owned());
            let parts = parts.take(shown).map(|part| self.describe_within(part, depth - 1));
            parts.chain(more).collect::<Vec<_>>().join(", ")
        };
        let items = || series(&mut value.items().iter().map(|item| Value(item.get())));
        let fields = |count: usize| series(&mut (0..count).map(|field| value.field(field)));
        match value.ty() {
            types::NULL => "unset".into(),
            types::INT => value.as_int().unwrap_or_default().to_string(),
            types::NIL => "nil".into(),
            types::FUNCTION => self.program.functions[value.shape()].name.clone(),
            types::REAL => format!("{:?}", value.as_number().unwrap_or_default()),
            types::TUPLE => format!("({})", items()),
            types::LIST => format!("[{}]", items()),
            types::CELL => format!("cell({})", fields(1)),
            types::BOUND => format!("bound({})", fields(2)),
            types::INSTANCE => {
                let class = &self.program.classes[value.shape()];
                format!("{}({})", class.name, fields(class.fields.len()))
            }
            types::GENERATOR => "generator".into(),
            _ => "a freed object".into(),
        }
    }
}
