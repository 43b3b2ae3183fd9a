//! Writes one function: keeps track of what is available where, and strings statements together.

use std::mem;

use ripcord_core::ir::{
    Block, Builder, Condition, FloatCondition, Frame, Opcode, State, Type, Value, Variable,
};

use super::control::Loop;
use super::declarations::{CHECKSUM, Declarations, Theme, any_type};
use super::edges::interesting;
use super::memory::Pointer;
use super::objects::Kind;
use super::statements::{Family, STATEMENTS};
use super::{Recipe, any_record};
use crate::random::{Random, mix};
use crate::world::layout;

/// Enough statements for long jumps, and for more exits than a byte can number.
const HUGE_BUDGET: usize = 600;

/// What the generator can rely on about a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    Nothing,
    /// A float whose bits are specified even if it is NaN.
    Bits,
    /// A reference to a record.
    Record,
    /// A reference to an object that is no box.
    Identity,
}

/// A value that statements may use.
#[derive(Clone, Copy)]
pub(super) struct Available {
    pub(super) value: Value,
    pub(super) ty: Type,
    known: Known,
    key: u64,
    is_used: bool,
}

/// How much was available when a nested part began.
#[derive(Clone, Copy)]
pub(super) struct Scope([usize; 5]);

/// The habits of one function.
pub(super) struct Style {
    weights: Vec<usize>,
    types: Vec<Type>,
    /// How often, in percent, an operand is the newest value. The rarer, the more values are live.
    newest: usize,
    constants: usize,
    observed: usize,
    pub(super) calls: bool,
    /// How often, in percent, an access has a site.
    pub(super) faulting: usize,
    /// How often, in percent, a check that may fail is kept as it is.
    pub(super) daring: usize,
}

impl Style {
    fn new(random: &mut Random, theme: Theme) -> Self {
        let (calls, exits) = (random.percent(75) || theme.inlines, random.percent(80));
        let share = random.pick(&[40, 70, 100]);
        let weights = STATEMENTS.iter().map(|statement| match statement.family {
            Family::Inlines | Family::Profiles if theme.inlines => 4 * statement.weight,
            Family::Profiles if !exits => 0,
            Family::Calls | Family::Inlines | Family::Builds if !calls => 0,
            Family::Exits | Family::Tempts | Family::Builds if !exits => 0,
            _ if !random.percent(share) => 0,
            _ => statement.weight * random.pick(&[1, 1, 1, 4]),
        });
        let mut weights: Vec<_> = weights.collect();
        weights[0] += 1;
        Self {
            weights,
            types: (0..random.pick(&[1, 2, 4, 12])).map(|_| any_type(random)).collect(),
            newest: random.pick(&[0, 20, 50, 80]),
            constants: random.pick(&[3, 10, 25]),
            observed: random.pick(&[60, 90, 100]),
            calls,
            faulting: if exits { random.pick(&[0, 10, 60]) } else { 0 },
            daring: random.pick(&[0, 0, 0, 3, 10]),
        }
    }
}

pub(super) struct Writer<'a> {
    pub(super) b: Builder<'a>,
    pub(super) recipe: &'a Recipe,
    pub(super) declared: &'a Declarations,
    pub(super) style: Style,
    /// The function's number in the program.
    pub(super) number: usize,
    /// The choices of the statement being written.
    pub(super) random: Random,
    /// From which the keys of that statement's values and statements derive.
    key: u64,
    /// How many statements that one may hold.
    pub(super) budget: usize,
    /// How many times the loops around it may run it.
    pub(super) repeats: usize,
    pub(super) loops: Vec<Loop>,
    written: Vec<u64>,

    pub(super) values: Vec<Available>,
    /// The counted parameters that it has not adopted.
    pub(super) borrowed: Vec<Value>,
    pub(super) pointers: Vec<Pointer>,
    /// Objects that most statements do not see.
    pub(super) objects: Vec<(Value, Kind)>,
    /// Each with the count of `effects` when it was made.
    pub(super) states: Vec<(State, usize)>,
    /// Variables that are set on every path to here, and are never unset.
    pub(super) readable: Vec<Variable>,
    /// Rises at every visible effect, and wherever one may come round a loop.
    pub(super) effects: usize,
    pub(super) frames: Vec<(Frame, Vec<(Variable, Type)>)>,
}

impl<'a> Writer<'a> {
    /// Writes the whole function, and returns the keys of its statements.
    pub(super) fn write(
        b: Builder<'a>,
        recipe: &'a Recipe,
        declared: &'a Declarations,
        number: usize,
        key: u64,
    ) -> Vec<u64> {
        let mut random = Random::new(key);
        let sizes: &[_] = if number == 0 { &[4, 12, 25, 25, 50, 50, 120] } else { &[3, 8, 20] };
        let is_huge = number == 0 && random.percent(1);
        let budget = if is_huge { HUGE_BUDGET } else { random.pick(sizes) };
        let style = Style::new(&mut random, declared.theme);
        let (loops, written, values, borrowed, pointers, objects, states, readable, frames) =
            Default::default();
        let (repeats, effects) = (1 + number, 0);
        #[rustfmt::skip]
        let mut writer = Self {
            b, recipe, declared, style, number, random, key, budget, repeats, loops, written, values,
            borrowed, pointers, objects, states, readable, effects, frames,
        };
        for parameter in writer.offer_parameters(Block::ENTRY) {
            match writer.b.type_of(parameter) {
                Type::Counted if writer.random.percent(50) => writer.b.adopt(parameter),
                Type::Counted => writer.borrowed.push(parameter),
                _ => {}
            }
        }
        for _ in 0..writer.random.below(6) {
            writer.nested(0, Self::load);
        }
        writer.declare_frames();
        writer.prologue();
        writer.sequence(budget);
        writer.observe_unused(Scope([0; _]));
        writer.nested(0, Self::depart);
        if writer.b.current_block().is_some() {
            writer.return_any();
        }
        writer.written
    }

    pub(super) fn next_key(&mut self) -> u64 {
        self.key = mix(self.key, 1);
        self.key
    }

    /// Runs `write` with choices of its own, so that what it draws changes nothing else.
    pub(super) fn apart<T>(&mut self, key: u64, write: impl FnOnce(&mut Self) -> T) -> T {
        let random = mem::replace(&mut self.random, Random::new(key));
        let outer_key = mem::replace(&mut self.key, mix(key, 2));
        let result = write(self);
        (self.random, self.key) = (random, outer_key);
        result
    }

    /// Like [`apart`](Self::apart), with the next key of the statement's own choices.
    pub(super) fn aside<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let key = self.random.word();
        self.apart(key, write)
    }

    fn keyed(&mut self, key: u64, write: impl FnOnce(&mut Self)) {
        if !self.recipe.omitted.contains(&key) {
            self.written.push(key);
            self.apart(key, write);
        }
    }

    /// Writes a statement that shrinking may leave out.
    pub(super) fn nested(&mut self, budget: usize, write: impl FnOnce(&mut Self)) {
        let (key, outer_budget) = (self.next_key(), mem::replace(&mut self.budget, budget));
        self.keyed(key, write);
        self.budget = outer_budget;
    }

    /// Writes about `budget` statements, nested ones included.
    pub(super) fn sequence(&mut self, mut budget: usize) {
        while budget > 0 {
            let mut ticket = self.random.below(self.style.weights.iter().sum());
            let chosen = |&weight: &usize| ticket.checked_sub(weight).map(|rest| ticket = rest);
            let kind = self.style.weights.iter().map_while(chosen).count();
            let nests = STATEMENTS[kind].family.nests();
            let inner = if nests { self.random.below(budget.min(40)) } else { 0 };
            self.nested(inner, |writer| {
                writer.b.set_position(kind as u32 + 1);
                (STATEMENTS[kind].write)(writer);
            });
            budget -= 1 + inner;
        }
    }

    pub(super) fn scope(&self) -> Scope {
        Scope([
            self.values.len(),
            self.pointers.len(),
            self.states.len(),
            self.readable.len(),
            self.objects.len(),
        ])
    }

    /// Forgets what has become available since the scope began.
    pub(super) fn leave(&mut self, Scope([values, pointers, states, readable, objects]): Scope) {
        self.values.truncate(values);
        self.pointers.truncate(pointers);
        self.states.truncate(states);
        self.readable.truncate(readable);
        self.objects.truncate(objects);
    }

    /// Makes a value available to later statements.
    pub(super) fn offer(&mut self, value: Value) {
        self.offer_knowing(value, Known::Nothing);
    }

    pub(super) fn offer_knowing(&mut self, value: Value, known: Known) {
        let (ty, key) = (self.b.type_of(value), self.next_key());
        self.values.push(Available { value, ty, known, key, is_used: false });
    }

    pub(super) fn offer_parameters(&mut self, block: Block) -> Vec<Value> {
        let parameters = self.b.parameters(block).to_vec();
        parameters.iter().for_each(|&parameter| self.offer(parameter));
        parameters
    }

    pub(super) fn known(&self, value: Value) -> Known {
        match self.b.function()[value].opcode {
            Opcode::Constant if self.b.type_of(value).is_float() => Known::Bits,
            Opcode::Object if self.b.type_of(value) == Type::Traced => Known::Record,
            _ => self
                .values
                .iter()
                .rfind(|available| available.value == value)
                .map_or(Known::Nothing, |available| available.known),
        }
    }

    /// A type that fits, most often one of the function's favourites.
    pub(super) fn type_where(&mut self, fits: impl Fn(Type) -> bool) -> Type {
        let favourite = self.random.pick(&self.style.types);
        if fits(favourite) && self.random.percent(85) {
            return favourite;
        }
        std::iter::repeat_with(|| any_type(&mut self.random)).find(|&ty| fits(ty)).expect("endless")
    }

    pub(super) fn any_type(&mut self) -> Type {
        self.type_where(|_| true)
    }

    pub(super) fn integer_type(&mut self) -> Type {
        self.type_where(Type::is_integer)
    }

    pub(super) fn constant(&mut self, ty: Type) -> Value {
        if ty == Type::Traced && self.random.percent(60) {
            return self.record_constant();
        }
        let bits = interesting(&mut self.random, ty);
        let is_object = ty == Type::Counted && self.random.percent(30);
        if is_object { self.b.object(ty, bits) } else { self.b.constant(ty, bits) }
    }

    pub(super) fn record_constant(&mut self) -> Value {
        self.b.object(Type::Traced, layout::record(any_record(&mut self.random)))
    }

    /// The place in `values` of one of the type, unless a constant is to be used.
    fn choose(&mut self, ty: Type) -> Option<usize> {
        let is_constant = self.random.percent(self.style.constants);
        let (is_newest, salt) = (self.random.percent(self.style.newest), self.random.word());
        let mut fitting =
            self.values.iter().enumerate().filter(|(_, available)| available.ty == ty);
        let chosen = match (is_constant, is_newest) {
            (true, _) => None,
            (_, true) => fitting.next_back(),
            _ => fitting.max_by_key(|(_, available)| (available.key ^ salt).wrapping_mul(salt | 1)),
        };
        chosen.map(|(index, _)| index)
    }

    /// A value for a use that may not show it, such as a state's.
    pub(super) fn mention(&mut self, ty: Type) -> Value {
        let key = self.random.word();
        match self.choose(ty) {
            Some(index) => self.values[index].value,
            None => self.apart(key, |writer| writer.constant(ty)),
        }
    }

    /// A value of the type. This adds no instruction to the block.
    pub(super) fn operand(&mut self, ty: Type) -> Value {
        let value = self.mention(ty);
        if let Some(available) = self.values.iter_mut().rfind(|available| available.value == value)
        {
            available.is_used = true;
        }
        value
    }

    pub(super) fn operands(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.operand(ty)).collect()
    }

    /// Two values of the type: often one a constant, and sometimes both the same.
    pub(super) fn pair(&mut self, ty: Type) -> (Value, Value) {
        let first = self.operand(ty);
        match self.random.below(20) {
            0 => (first, first),
            1 | 2 => (self.constant(ty), first),
            3..7 => (first, self.constant(ty)),
            _ => (first, self.operand(ty)),
        }
    }

    /// The value, or one NaN in the place of any whose bits are not specified.
    pub(super) fn with_specified_bits(&mut self, value: Value) -> Value {
        let ty = self.b.type_of(value);
        if !ty.is_float() || self.known(value) == Known::Bits {
            return value;
        }
        let is_nan = self.b.float_compare(FloatCondition::Unordered, value, value);
        let nan = self.b.constant(ty, u64::MAX);
        self.b.select(is_nan, nan, value)
    }

    /// Shows most of the values since the scope began that nothing uses, lest they be removed.
    pub(super) fn observe_unused(&mut self, Scope([start, ..]): Scope) {
        self.b.set_position(0);
        for index in start..self.values.len() {
            let Available { value, key, is_used, .. } = self.values[index];
            let chance = if is_used { 5 } else { self.style.observed };
            if Random::new(key).percent(chance) {
                self.keyed(mix(key, 3), |writer| writer.observe(value));
            }
        }
    }

    /// Makes the trace depend on a value.
    pub(super) fn observe(&mut self, value: Value) {
        let ty = self.b.type_of(value);
        self.effects += 1;
        if self.style.calls && self.random.percent(25) {
            let number =
                Type::ALL.iter().position(|&other| other == ty).expect("a value is not void");
            self.b.call(self.declared.logs[number], &[value]);
        } else if ty == Type::Traced {
            self.store_in_cell(value);
        } else {
            let word = self.as_word(value);
            self.add_to_checksum(word);
        }
    }

    pub(super) fn add_to_checksum(&mut self, word: Value) {
        let (class, context) = (self.declared.cells, self.b.context());
        let old = self.b.load(Type::I64, class, context, CHECKSUM);
        let turned = self.b.binary_immediate(Opcode::Rotl, old, 7);
        let new = self.b.add(turned, word);
        self.b.store(class, context, CHECKSUM, new);
        self.effects += 1;
    }

    pub(super) fn as_word(&mut self, value: Value) -> Value {
        let mut word = self.with_specified_bits(value);
        match self.b.type_of(word) {
            Type::F32 => word = self.b.bitcast(Type::I32, word),
            Type::F64 | Type::Counted => word = self.b.bitcast(Type::I64, word),
            _ => {}
        }
        if self.b.type_of(word) == Type::I64 { word } else { self.b.zero_extend(Type::I64, word) }
    }

    /// Whether an integer is not zero, written in one of several ways.
    pub(super) fn is_not_zero(&mut self, value: Value) -> Value {
        let condition = self.random.pick(&[Condition::NotEqual, Condition::Above]);
        self.b.compare_immediate(condition, value, 0)
    }
}
