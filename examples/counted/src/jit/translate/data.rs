//! Variables, numbers and objects.

use ripcord_core::ir::Type::{Counted, F64, I32, I64};
use ripcord_core::ir::{
    AliasClass, Arithmetic, Assumption, Condition, FloatCondition, ObjectKind, Opcode, Reason,
    Scale, TypeSet, Value,
};

use super::Translator;
use crate::jit::profile::Key;
use crate::program::{Binary, Literal, Op};
use crate::value::{self, offset, types};

const NUMBER: TypeSet = TypeSet(types::INT.0 | types::REAL.0);

impl Translator<'_, '_, '_> {
    /// Translates an instruction that needs no guess.
    pub(super) fn move_slots(&mut self, op: Op) -> Option<()> {
        let (operands, cells) = (self.operands(), self.names.classes.cells);
        let result = match op {
            Op::Push(Literal::Nil) => self.constant(self.session.world.nil),
            Op::Push(Literal::Int(number)) => self.constant(value::Value::int(number)),
            Op::Push(Literal::Real(number)) => {
                let raw = self.b.f64(number);
                self.b.box_value(self.names.real, raw)
            }
            Op::Pop => operands[0],
            Op::Dup => {
                self.b.push(operands[0]);
                return Some(());
            }
            Op::Get(local) => {
                let value = self.b.local(local);
                self.expect_set(value, Reason::UnboundLocal)
            }
            Op::Set(local) => self.assign(local, operands[0]),
            Op::Unset(local) => {
                let null = self.null();
                self.assign(local, null)
            }
            Op::NewCell => {
                let null = self.null();
                self.allocate(self.names.cell, 0, &[null])
            }
            Op::Link(cell) => {
                self.expect(operands[0], types::CELL);
                self.assign(self.function.locals + cell, operands[0])
            }
            Op::Capture(cell) => self.cell(cell),
            Op::GetCell(cell) | Op::TakeCell(cell) => {
                let cell = self.cell(cell);
                let content = self.b.load(Counted, cells, cell, offset::field(0));
                self.expect_set(content, Reason::UnboundCapture);
                let taken = matches!(op, Op::TakeCell(_))
                    .then(|| self.b.take(cells, cell, offset::field(0)));
                self.typed(taken.unwrap_or(content), types::SOME)
            }
            Op::SetCell(cell) => {
                let cell = self.cell(cell);
                self.b.exchange(cells, cell, offset::field(0), operands[0])
            }
            Op::GetGlobal(global) => self.get_global(global),
            Op::SetGlobal(global) if !self.session.world.is_constant[global] => {
                let address = self.global_address(global);
                self.b.exchange(self.names.classes.globals, address, 0, operands[0])
            }
            Op::Tuple(length) => self.allocate(*self.names.tuples.get(length)?, length, &operands),
            Op::New(class, _) => self.allocate(self.names.instances[class]?, class, &operands),
            _ => return None,
        };
        self.finish(result);
        Some(())
    }

    /// Translates an instruction for what has been seen, unless that is too varied.
    pub(super) fn speculate(&mut self, op: Op) -> Option<()> {
        let (operands, [first, second]) = (self.operands(), self.feedback().types);
        let classes = &self.names.classes;
        let result = match (op, first) {
            (Op::Binary(operation), _) => self.binary(operation, operands[0], operands[1])?,
            (Op::Call(_) | Op::CallMethod(_), _) => self.call_directly(op)?,
            (Op::Bind, types::FUNCTION) => {
                self.expect(operands[0], types::FUNCTION);
                self.allocate(self.names.bound, 0, &operands)
            }
            (Op::GetField(name), _) => self.get_field(operands[0], name)?,
            (Op::SetField(name), _) => {
                let class = self.likely_class()?;
                let field = self.session.program.classes[class].field(name)?;
                self.expect_shape(operands[0], types::INSTANCE, class);
                self.b.exchange(classes.fields, operands[0], offset::field(field), operands[1])
            }
            (Op::Length, types::LIST | types::TUPLE) => {
                let length = self.length(operands[0], first);
                let length = self.b.truncate(I32, length);
                self.b.box_value(self.names.int, length)
            }
            (Op::GetItem, types::LIST | types::TUPLE) if second == types::INT => {
                let (address, class) = self.item(operands[0], first, operands[1]);
                let item = self.b.load(Counted, class, address.0, address.1);
                self.typed(item, types::SOME)
            }
            (Op::SetItem, types::LIST) if second == types::INT => {
                let (address, class) = self.item(operands[0], first, operands[1]);
                self.b.exchange(class, address.0, address.1, operands[2])
            }
            (Op::Append, types::LIST) => self.append(operands[0], operands[1]),
            _ => return None,
        };
        self.finish(result);
        Some(())
    }

    fn assign(&mut self, slot: usize, value: Value) -> Value {
        self.b.set_local(slot, value);
        value
    }

    fn cell(&mut self, number: usize) -> Value {
        let cell = self.b.local(self.function.locals + number);
        self.typed(cell, types::CELL)
    }

    fn global_address(&mut self, global: usize) -> Value {
        self.b.constant(
            I64,
            self.session.world.globals.address() + (global * size_of::<u64>()) as u64,
        )
    }

    fn get_global(&mut self, global: usize) -> Value {
        let world = self.session.world;
        if world.is_constant[global] {
            let state = self.b.state_before();
            self.b.assume(Assumption(global as u32), state);
            return self.constant(value::Value(world.globals.cells()[global].get()));
        }
        let address = self.global_address(global);
        let content = self.b.load(Counted, self.names.classes.globals, address, 0);
        self.expect_set(content, Reason::UnboundLocal)
    }

    fn expect_set(&mut self, value: Value, reason: Reason) -> Value {
        let site = self.site().because(reason);
        self.b.guard_type(value, types::SOME, site);
        value
    }

    pub(super) fn expect(&mut self, value: Value, types: TypeSet) {
        let site = self.site();
        self.b.guard_type(value, types, site);
    }

    pub(super) fn expect_same(&mut self, value: Value, expected: Value) {
        let site = self.site();
        self.b.guard_is(value, expected, site);
    }

    pub(super) fn expect_shape(&mut self, object: Value, ty: TypeSet, shape: usize) {
        self.expect(object, ty);
        let found = self.b.load(I64, self.names.classes.fixed, object, offset::SHAPE);
        let expected = self.b.i64(shape as i64);
        self.expect_same(found, expected);
    }

    pub(super) fn likely_class(&self) -> Option<usize> {
        match (self.feedback().types[0], self.feedback().key) {
            (types::INSTANCE, Key::One(class)) => Some(class),
            _ => None,
        }
    }

    fn allocate(&mut self, kind: ObjectKind, shape: usize, fields: &[Value]) -> Value {
        let shape = self.b.i64(shape as i64);
        self.b.allocate(kind, &[&[shape], fields].concat())
    }

    pub(super) fn field(&mut self, class: AliasClass, object: Value, number: usize) -> Value {
        let value = self.b.load(Counted, class, object, offset::field(number));
        self.typed(value, types::SOME)
    }

    fn get_field(&mut self, object: Value, name: usize) -> Option<Value> {
        let number = self.likely_class()?;
        let class = &self.session.program.classes[number];
        let found = class.field(name).map(Ok).or(class.method(name).map(Err))?;
        self.expect_shape(object, types::INSTANCE, number);
        Some(match found {
            Ok(field) => self.field(self.names.classes.fields, object, field),
            Err(method) => {
                let function = self.constant(self.session.world.functions[method]);
                self.allocate(self.names.bound, 0, &[function, object])
            }
        })
    }

    fn length(&mut self, container: Value, ty: TypeSet) -> Value {
        self.expect(container, ty);
        let classes = &self.names.classes;
        let (class, offset) = if ty == types::LIST {
            (classes.lists, offset::LENGTH)
        } else {
            (classes.fixed, offset::SHAPE)
        };
        self.b.load(I64, class, container, offset)
    }

    /// Checks an index, and gives the item's address with an offset, and its class.
    fn item(&mut self, container: Value, ty: TypeSet, index: Value) -> ((Value, i32), AliasClass) {
        let (length, index) = (self.length(container, ty), self.int(index));
        let index = self.b.sign_extend(I64, index);
        let (is_inside, state) =
            (self.b.compare(Condition::Below, index, length), self.b.state_before());
        self.b.guard(is_inside, state);
        let classes = &self.names.classes;
        if ty == types::LIST {
            let items = self.b.load(I64, classes.lists, container, offset::ITEMS);
            return ((self.b.address(items, index, Scale::Eight, 0), 0), classes.items);
        }
        // A tuple that is only read at fixed places need not exist.
        let position = self.b.position();
        let before = self.function.code[..position]
            .last()
            .filter(|_| !self.function.flow.is_target(position));
        match before {
            Some(&Op::Push(Literal::Int(number @ 0..0x100))) => {
                ((container, offset::field(number as usize)), classes.fixed)
            }
            _ => (
                (self.b.address(container, index, Scale::Eight, offset::field(0)), 0),
                classes.fixed,
            ),
        }
    }

    fn append(&mut self, list: Value, value: Value) -> Value {
        let (length, classes) = (self.length(list, types::LIST), &self.names.classes);
        let capacity = self.b.load(I64, classes.lists, list, offset::CAPACITY);
        let (is_full, full, roomy) = (
            self.b.compare(Condition::Equal, length, capacity),
            self.b.cold_block(),
            self.b.block(),
        );
        self.b.branch(is_full, full, roomy);
        self.b.switch_to(full);
        let context = self.b.context();
        let has_grown = self.b.call(self.names.helpers.grow, &[context, list]);
        self.survive(has_grown);
        self.b.jump(roomy, &[]);

        self.b.switch_to(roomy);
        let items = self.b.load(I64, classes.lists, list, offset::ITEMS);
        let (address, longer) = (
            self.b.address(items, length, Scale::Eight, 0),
            self.b.binary_immediate(Opcode::Add, length, 1),
        );
        self.b.store(classes.items, address, 0, value);
        self.b.store(classes.lists, list, offset::LENGTH, longer);
        list
    }

    pub(super) fn int(&mut self, value: Value) -> Value {
        self.expect(value, types::INT);
        self.b.unbox(self.names.int, value)
    }

    fn real(&mut self, value: Value, ty: TypeSet) -> Value {
        if ty == types::INT {
            let number = self.int(value);
            return self.b.convert(Opcode::SignedToFloat, F64, number);
        }
        self.expect(value, types::REAL);
        self.b.unbox(self.names.real, value)
    }

    fn binary(&mut self, operation: Binary, left: Value, right: Value) -> Option<Value> {
        let seen = self.feedback().types;
        let truth = match (operation, seen) {
            (_, [types::INT, types::INT]) => return Some(self.on_integers(operation, left, right)),
            (Binary::Remainder, _) => return None,
            (_, [types::INT | types::REAL, types::INT | types::REAL]) => {
                let (x, y) = (self.real(left, seen[0]), self.real(right, seen[1]));
                let opcode = match operation {
                    Binary::Add => Opcode::FloatAdd,
                    Binary::Subtract => Opcode::FloatSub,
                    Binary::Multiply => Opcode::FloatMul,
                    _ => {
                        let condition = if operation == Binary::Less {
                            FloatCondition::Less
                        } else {
                            FloatCondition::Equal
                        };
                        let truth = self.b.float_compare(condition, x, y);
                        return Some(self.box_truth(truth));
                    }
                };
                let result = self.b.binary(opcode, x, y);
                return Some(self.b.box_value(self.names.real, result));
            }
            (Binary::Equal, [_, other]) if other != TypeSet::EMPTY && !other.intersects(NUMBER) => {
                self.expect(right, !NUMBER);
                self.b.compare(Condition::Equal, left, right)
            }
            _ => return None,
        };
        Some(self.box_truth(truth))
    }

    fn on_integers(&mut self, operation: Binary, left: Value, right: Value) -> Value {
        let (x, y, state) = (self.int(left), self.int(right), self.b.state_before());
        let result = match operation {
            Binary::Add => self.b.checked(Arithmetic::SignedAdd, x, y, state),
            Binary::Subtract => self.b.checked(Arithmetic::SignedSub, x, y, state),
            Binary::Multiply => self.b.checked(Arithmetic::SignedMul, x, y, state),
            Binary::Remainder => self.b.checked_division(Opcode::SignedRem, x, y, state),
            Binary::Less | Binary::Equal => {
                let condition =
                    if operation == Binary::Less { Condition::Less } else { Condition::Equal };
                let truth = self.b.compare(condition, x, y);
                return self.box_truth(truth);
            }
        };
        self.b.box_value(self.names.int, result)
    }

    fn box_truth(&mut self, truth: Value) -> Value {
        let number = self.b.zero_extend(I32, truth);
        self.b.box_value(self.names.int, number)
    }
}
