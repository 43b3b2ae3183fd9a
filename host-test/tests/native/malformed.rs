//! Functions built with mistakes at random: each must be refused or compile right, and never panic.

use std::collections::HashSet;
use std::mem::discriminant;

use ripcord_core::Options;
use ripcord_core::ir::{
    AliasClass, Arithmetic, Assumption, Block, BoxRule, Boxing, Builder, Condition, Effects,
    FloatCondition, Form, Frame, Function, Opcode, Point, Reason, Scale, Schema, Signature, Site,
    Slot, State, Type, TypeSet, Value, Variable,
};
use ripcord_host_test::{Call, Failure, Harness, Program, Random, Recipe, converts, layout, types};

use crate::{agree, declare, function};

/// The ids of one function.
#[derive(Default)]
struct Ids {
    values: Vec<Value>,
    blocks: Vec<Block>,
    variables: Vec<Variable>,
    states: Vec<State>,
    frames: Vec<Frame>,
}

impl Ids {
    fn of(function: &Function) -> Self {
        let values: Vec<_> =
            function.blocks().flat_map(|block| function.body(block)).copied().collect();
        Self {
            states: values.iter().filter_map(|&value| function.as_state(value)).collect(),
            values,
            blocks: function.blocks().collect(),
            variables: function.variables().map(|(variable, _)| variable).collect(),
            frames: function.frames().collect(),
        }
    }
}

/// Writes a function that is right but for its slips.
struct Scribbler<'a, 'b> {
    b: &'a mut Builder<'b>,
    random: Random,
    /// How often, in a thousand choices, one is wrong.
    slips: usize,
    own: Ids,
    /// Another program, whose ids mean something else here or nothing.
    foreign: &'a Program,
    foreign_ids: &'a Ids,
    /// The values that are surely available.
    available: Vec<Value>,
}

impl Scribbler<'_, '_> {
    fn slips(&mut self) -> bool {
        self.random.below(1000) < self.slips
    }

    /// Any id of the kind, of this function or of the other.
    fn any<T: Copy>(&mut self, kind: fn(&Ids) -> &Vec<T>) -> T {
        let is_own = !kind(&self.own).is_empty() && self.random.percent(70);
        self.random.pick(kind(if is_own { &self.own } else { self.foreign_ids }))
    }

    fn ty(&mut self, fits: fn(Type) -> bool) -> Type {
        if self.slips() {
            return self.random.pick(&[&Type::ALL[..], &[Type::Void]].concat());
        }
        self.random.pick(&Type::ALL.into_iter().filter(|&ty| fits(ty)).collect::<Vec<_>>())
    }

    fn value(&mut self, ty: Type) -> Value {
        if self.slips() {
            return self.any(|ids| &ids.values);
        }
        let small =
            self.b.constant(ty, if ty == Type::Traced { 0 } else { self.random.word() % 5 });
        let fitting = self.available.iter().copied().filter(|&value| self.b.type_of(value) == ty);
        self.random.pick(&fitting.chain([small]).collect::<Vec<_>>())
    }

    fn pair(&mut self, fits: fn(Type) -> bool) -> (Value, Value) {
        let ty = self.ty(fits);
        (self.value(ty), self.value(ty))
    }

    fn values(&mut self, types: &[Type]) -> Vec<Value> {
        let mut values: Vec<_> = types.iter().map(|&ty| self.value(ty)).collect();
        if self.slips() {
            let extra = self.value(Type::I64);
            values.resize(self.random.below(4), extra);
        }
        values
    }

    fn opcode(&mut self, forms: &[Form]) -> Opcode {
        let is_any = self.slips();
        let fitting =
            Opcode::ALL.iter().copied().filter(|opcode| is_any || forms.contains(&opcode.form()));
        self.random.pick(&fitting.collect::<Vec<_>>())
    }

    fn variable(&mut self) -> Variable {
        if self.slips() {
            self.any(|ids| &ids.variables)
        } else {
            self.random.pick(&self.own.variables)
        }
    }

    fn state(&mut self) -> State {
        if self.slips() {
            return self.any(|ids| &ids.states);
        }
        let mut point = Point::new(0, self.own.states.len() as u32);
        if self.slips() {
            point.parent = Some(self.any(|ids| &ids.states));
        }
        if self.slips() {
            (point.locals, point.cells) =
                (self.random.pick(&[1, 9, u32::MAX]), self.random.below(3) as _);
        }
        let state = match (self.random.percent(50), self.slips()) {
            (true, false) => self.b.snapshot(point, self.own.frames[0], self.own.variables.len()),
            (true, true) => {
                let frame = self.any(|ids| &ids.frames);
                self.b.snapshot(point, frame, self.random.pick(&[0, 2, 99, usize::MAX]))
            }
            (false, _) => {
                let (rule, (x, y)) = (self.box_rule(), self.pair(|ty| ty == Type::I32));
                self.b
                    .state(point, &[x.into(), Slot::Unsigned(y), Slot::Dead, Slot::Boxed(x, rule)])
            }
        };
        self.own.states.push(state);
        self.own.values.push(state.value());
        state
    }

    /// The schema whose ids to use.
    fn schema(&mut self) -> &Schema {
        if self.slips() { &self.foreign.schema } else { self.b.schema() }
    }

    fn box_rule(&mut self) -> BoxRule {
        self.schema().box_rules().last().unwrap().0
    }

    fn site(&mut self) -> Site {
        let mut site = Site::at(self.state()).because(self.random.pick(Reason::BUILT_IN));
        if self.slips() {
            site.state = None;
        }
        if self.slips() {
            site.description = self.foreign.schema.clone().intern("foreign");
        }
        site.guilty = self.random.percent(30).then(|| self.value(Type::I64));
        site
    }

    fn arithmetic(&mut self) -> Value {
        let (x, y) = self.pair(Type::is_integer);
        match self.random.below(11) {
            0 => {
                let opcode = self.opcode(&[Form::IntegerUnary, Form::LogicUnary]);
                self.b.unary(opcode, x)
            }
            1 => {
                let (opcode, (x, y)) =
                    (self.opcode(&[Form::FloatBinary]), self.pair(Type::is_float));
                self.b.binary(opcode, x, y)
            }
            2 => {
                let (x, y) = self.pair(Type::is_float);
                self.b.float_compare(self.random.pick(FloatCondition::ALL), x, y)
            }
            3 => self.b.compare(self.random.pick(Condition::ALL), x, y),
            4 => self.b.overflows(self.random.pick(Arithmetic::ALL), x, y),
            5 => self.b.bit_test(x, y),
            6 => {
                let condition = self.value(Type::Bool);
                self.b.select(condition, x, y)
            }
            7 => {
                let (opcode, to) = (self.opcode(&[Form::Convert]), self.ty(|_| true));
                let is_tried = converts(opcode, self.b.type_of(x), to) || self.slips();
                if is_tried { self.b.convert(opcode, to, x) } else { x }
            }
            _ => {
                let opcode = self.opcode(&[Form::IntegerBinary, Form::Division, Form::Shift]);
                self.b.binary(opcode, x, y)
            }
        }
    }

    fn check(&mut self) -> Option<Value> {
        let ((x, y), site) = (self.pair(Type::is_integer), self.site());
        match self.random.below(4) {
            0 => return Some(self.b.checked(self.random.pick(Arithmetic::ALL), x, y, site)),
            1 => {
                let opcode = self.opcode(&[Form::Division]);
                return Some(self.b.checked_division(opcode, x, y, site));
            }
            2 => self.b.assume(Assumption(0), site.state?),
            _ => {
                let condition = self.value(Type::Bool);
                self.b.guard(condition, site)
            }
        };
        None
    }

    fn access(&mut self) -> Option<Value> {
        let mut base = self.b.context();
        if self.slips() {
            let slot = self.foreign.functions[0].stack_slots().last().unwrap().0;
            let any = self.any(|ids| &ids.values);
            let indexed = self.b.address(base, any, Scale::Eight, 0);
            base = self.random.pick(&[self.b.pinned(2), self.b.slot_address(slot), any, indexed]);
        }
        let class =
            self.schema().alias_classes().last().map_or(AliasClass::ANY, |declared| declared.0);
        let ty = self.ty(Type::is_integer);
        if self.random.percent(50) {
            return Some(self.b.load(ty, class, base, layout::DATA.start));
        }
        let value = self.value(ty);
        self.b.store(class, base, layout::DATA.start, value);
        None
    }

    fn call(&mut self) -> Option<Value> {
        let callee = self.schema().callees().last().unwrap().0;
        let (arguments, state) = (self.values(&[Type::I32, Type::F64]), self.state());
        let call = self.b.call_at(callee, &arguments, state);
        self.own.values.push(call);
        self.slips().then(|| self.b.second_result(call))
    }

    fn statement(&mut self) -> Option<Value> {
        let (variable, rule) = (self.variable(), self.box_rule());
        match self.random.below(16) {
            0 | 1 => return self.check(),
            2 | 3 => return self.access(),
            4 => return self.call(),
            5 => return Some(self.b.get(variable)),
            6 => {
                let value = self.value(Type::I32);
                self.b.set(variable, value);
            }
            7 if self.slips() => self.b.unset(variable),
            7 if self.slips() => _ = self.b.frame(&[variable]),
            7 => {
                let (raw, reference) = (self.value(Type::I32), self.value(Type::Traced));
                let boxed = if self.slips() { raw } else { self.b.box_value(rule, raw) };
                let choices =
                    [boxed, self.b.unbox(rule, boxed), self.b.type_test(reference, TypeSet(3))];
                return Some(self.random.pick(&choices));
            }
            _ => return Some(self.arithmetic()),
        }
        None
    }

    /// An edge to a block after the one at `number`, unless it slips.
    fn edge(&mut self, number: usize) -> (Block, Vec<Value>) {
        let later = self.random.pick(&self.own.blocks[number + 1..]);
        let target = if self.slips() { self.any(|ids| &ids.blocks) } else { later };
        let types: Vec<_> =
            self.b.parameters(target).iter().map(|&parameter| self.b.type_of(parameter)).collect();
        (target, self.values(&types))
    }

    fn terminate(&mut self, number: usize) {
        let is_last = number + 1 == self.own.blocks.len();
        match self.random.below(if is_last { 2 } else { 10 }) {
            0 => {
                let results = self.values(&[Type::I32]);
                self.b.ret(&results);
            }
            1 => {
                let site = self.site();
                self.b.exit(site);
            }
            2 | 3 => {
                let (target, arguments) = self.edge(number);
                self.b.jump(target, &arguments);
            }
            4 => {
                let (index, (target, arguments)) = (self.value(Type::I8), self.edge(number));
                let other = if self.slips() { self.edge(number).0 } else { target };
                self.b.switch(index, &[target, other], target, &arguments);
            }
            _ => {
                let (condition, one, other) =
                    (self.value(Type::Bool), self.edge(number), self.edge(number));
                self.b.branch_with(condition, (one.0, &one.1), (other.0, &other.1));
            }
        }
    }

    fn write(&mut self) {
        self.own.blocks.push(Block::ENTRY);
        for _ in 0..self.random.below(5) {
            let types: Vec<_> = (0..self.random.below(3)).map(|_| self.ty(|_| true)).collect();
            self.own.blocks.push(self.b.block_with(&types));
        }
        for _ in 0..2 {
            let (ty, value) = (self.ty(|ty| ty == Type::I32), self.value(Type::I32));
            self.own.variables.push(self.b.variable(ty));
            if !self.slips() {
                self.b.set(*self.own.variables.last().unwrap(), value);
            }
        }
        self.own.frames.push(self.b.frame(&self.own.variables));
        let mut from_entry = 0;
        for (number, block) in self.own.blocks.clone().into_iter().enumerate() {
            if (number > 0) != self.slips() {
                let block = if self.slips() { self.any(|ids| &ids.blocks) } else { block };
                self.b.switch_to(block);
            }
            self.available.truncate(from_entry);
            self.available.extend(self.b.parameters(block));
            for _ in 0..self.random.below(6) {
                let value = self.statement();
                self.available.extend(value);
            }
            self.own.values.extend(&self.available);
            from_entry = if number == 0 { self.available.len() } else { from_entry };
            if !self.slips() {
                self.terminate(number);
            }
        }
    }
}

/// Whether a function that verifies surely ends, and shows no bits that are unspecified.
fn is_comparable(function: &Function) -> bool {
    let is_opaque = |&value: &Value| {
        let instruction = &function[value];
        instruction.ty.is_float()
            || instruction.ty == Type::Traced
            || instruction.opcode == Opcode::SlotAddress
    };
    let reveals = |value: &Value| {
        let instruction = &function[*value];
        let any_opaque = is_opaque(value) || function.operands(instruction).iter().any(is_opaque);
        use Opcode::{Address, Bitcast, CopySign, Load, Store};
        any_opaque && matches!(instruction.opcode, Address | Bitcast | CopySign | Load | Store)
    };
    // Blocks that cannot be reached are not verified.
    let mut reachable = HashSet::from([Block::ENTRY]);
    function.blocks().all(|block| {
        if !reachable.contains(&block) {
            return true;
        }
        reachable.extend(function.successors(block).map(|(target, _)| target));
        function.successors(block).all(|(target, _)| target > block)
            && !function.body(block).iter().any(reveals)
    })
}

fn schema() -> Schema {
    let mut schema = Schema::new();
    declare(&mut schema, "log", &[Type::I32, Type::F64], Effects::UNKNOWN);
    let (raw, boxed, types) = (Type::I32, Type::Traced, types::SMALL);
    let small = Boxing {
        name: "small".into(),
        raw,
        boxed,
        types,
        if_false: Default::default(),
        effects: Effects::PURE,
    };
    schema.box_rule(small).unwrap();
    schema
}

#[test]
fn a_malformed_function_is_refused_and_the_compiler_goes_on() {
    const CASES: u64 = 30_000;
    let mut harness = Harness::new().unwrap();
    let mut cases = (0..).map(|seed| Recipe::new(seed, &mut harness).unwrap().case());
    let is_rich = |function: &Function| {
        function.stack_slots().len() > 0 && Ids::of(function).states.len() > 9
    };
    let foreign = cases.find(|case| is_rich(&case.program.functions[0])).unwrap();
    let foreign_ids = Ids::of(&foreign.program.functions[0]);
    let signature = Signature::new(&[Type::I32, Type::I64, Type::F64, Type::Bool], &[Type::I32]);
    let (mut faults, mut compared) = (HashSet::new(), 0);
    for seed in 0..CASES {
        let (schema, mut random) = (schema(), Random::new(seed));
        let options = Options {
            passes: if random.percent(70) {
                ripcord_core::Passes::all()
            } else {
                ripcord_core::Passes::empty()
            },
            ..harness.options()
        };
        let scribbled = function(&schema, "scribbled", &signature, |b, _| {
            let (slips, own, available) = (random.pick(&[3, 10, 50]), Ids::default(), Vec::new());
            let (foreign, foreign_ids) = (&foreign.program, &foreign_ids);
            Scribbler { b, random, slips, own, foreign, foreign_ids, available }.write();
        });
        let program = Program { schema, functions: vec![scribbled], ..Program::default() };
        match harness.compile(&program, options) {
            Err(Failure::Refused(_, error)) => _ = faults.insert(discriminant(&error.fault)),
            _ if !is_comparable(&program.functions[0]) => {}
            _ => match harness.run(&program, &[Call::new(0, &[3, 1, 0, seed & 1])], options) {
                Ok(_) => compared += 1,
                // Only what memory holds is beyond the verifier.
                Err(Failure::Undefined(message))
                    if message.contains("bounds") || message.contains("it loads") => {}
                Err(failure) => panic!("seed {seed}: {failure}\n{program}"),
            },
        }
    }
    assert!(faults.len() >= 15 && compared > CASES / 10, "{} faults, {compared} run", faults.len());
    agree(&mut harness, &foreign.program, &foreign.calls, foreign.options);
}
