//! Loops that tempt hoisting, strength reduction, splitting and if-conversion.
//!
//! The generator knows what each induction variable is in each iteration, though the compiler often does not. So it can aim a
//! check to fail in a chosen iteration, a sum to overflow there, and a pointer to be bad exactly if the loop never uses it.

use ripcord_core::ir::{Arithmetic, Block, Condition, Opcode, Scale, Site, Type, Value};

use super::edges::interesting;
use super::memory::Access;
use super::traffic::Place;
use super::writer::Writer;

const MOST_TRIPS: usize = 28;

/// An integer, and what it is in each iteration, signed. An invariant is one too.
#[derive(Clone)]
struct Series {
    value: Value,
    numbers: [i64; MOST_TRIPS + 1],
}

/// The loop that is being written.
struct Body {
    /// Whether it may have guards and checked arithmetic.
    has_sites: bool,
    /// How many iterations get past its own test, at most.
    trips: usize,
    /// Whether a check so far is known to fail in the first iteration.
    is_unreached: bool,
    /// It counts from zero, in an `i64` or an `i32`.
    index: Series,
    inductions: Vec<Series>,
    invariants: Vec<Series>,
    /// Null, which the compiler cannot know.
    null: Value,
    place: Place,
    /// A sum that nothing in the loop looks at, with its operation, and a hash that depends on the order.
    sum: (Value, Opcode),
    hash: Value,
    exit: Block,
}

fn holds(condition: Condition, ty: Type, left: i64, right: i64) -> bool {
    use Condition::*;
    let (signed, unsigned) =
        (left.cmp(&right), (left as u64 & ty.mask()).cmp(&(right as u64 & ty.mask())));
    match condition {
        Equal => signed.is_eq(),
        Less => signed.is_lt(),
        Greater => signed.is_gt(),
        Below => unsigned.is_lt(),
        Above => unsigned.is_gt(),
        _ => !holds(condition.negated(), ty, left, right),
    }
}

impl Writer<'_> {
    pub(super) fn array_loop(&mut self) {
        self.write_array_loop(false);
    }

    pub(super) fn checked_array_loop(&mut self) {
        self.write_array_loop(true);
    }

    fn invariant(&mut self, ty: Type, bits: u64, hidden_chance: usize) -> Series {
        let is_hidden = self.random.percent(hidden_chance);
        let value = if is_hidden { self.hidden(ty, bits) } else { self.b.constant(ty, bits) };
        Series { value, numbers: [ty.sign_extend(bits); _] }
    }

    /// A number from which a few steps lead to where signed or unsigned arithmetic wraps.
    fn near_an_end(&mut self, ty: Type) -> u64 {
        let any = interesting(&mut self.random, ty);
        let end =
            self.random.pick(&[0, 0, 0, 100, ty.sign_bit(), ty.sign_bit(), ty.sign_bit() / 2, any]);
        end.wrapping_add(self.random.below(80) as u64).wrapping_sub(40)
    }

    fn write_array_loop(&mut self, has_sites: bool) {
        let types = [Type::I64, Type::I32];
        let (index_type, other_type) = (self.random.pick(&types), self.random.pick(&types));
        let ty = if self.random.percent(10) { self.integer_type() } else { other_type };
        let trips = if self.random.percent(12) { 0 } else { self.random.between(1, MOST_TRIPS) };
        let limit = self.invariant(index_type, trips as u64, 70);
        let (first, step) =
            (self.near_an_end(ty), self.random.pick(&[1, 1, 1, -1, -1, 2, 3, -2, -7, 0, 1 << 16]));
        let [first, step] =
            [(first, 60), (step as u64, 25)].map(|(bits, chance)| self.invariant(ty, bits, chance));
        let mut invariants = Vec::new();
        for ty in [ty, ty, index_type, Type::I64] {
            let any = self.near_an_end(ty);
            let bits = self.random.pick(&[any, any, 1, 2, 3, 5, !0, !2, ty.sign_bit() / 16]);
            invariants.push(self.invariant(ty, bits, 70));
        }
        let (null, place) = (self.hidden(Type::I64, 0), self.any_place());
        let header = self.b.block_with(&[index_type, ty, Type::I64, Type::I64]);
        let exit = self.b.block_with(&[Type::I64]);
        let (zero, seed) = (self.b.constant(index_type, 0), self.operand(Type::I64));
        let arguments = [zero, first.value, seed, null];
        if self.random.percent(15) {
            let (condition, others) = (self.condition(), [zero, first.value, null, seed]);
            self.b.branch_with(condition, (header, &arguments), (header, &others));
        } else {
            self.b.jump(header, &arguments);
        }

        self.b.switch_to(header);
        self.effects += 1;
        let [index, counter, sum, hash] =
            self.b.parameters(header).try_into().expect("there are four");
        let index = Series { value: index, numbers: std::array::from_fn(|trip| trip as i64) };
        let at =
            |trip: usize| first.numbers[0].wrapping_add(step.numbers[0].wrapping_mul(trip as i64));
        let counter = Series {
            value: counter,
            numbers: std::array::from_fn(|trip| ty.sign_extend(at(trip) as u64)),
        };
        let mut body = Body {
            has_sites,
            trips,
            is_unreached: false,
            inductions: vec![index.clone(), counter.clone()],
            index,
            invariants,
            null,
            place,
            sum: (sum, self.random.pick(&[Opcode::Add, Opcode::Add, Opcode::Xor, Opcode::Or])),
            hash,
            exit,
        };
        let scope = self.scope();
        self.offer(counter.value);
        let (test, tests_first) =
            (self.random.pick(&[Condition::Less, Condition::Below]), self.random.percent(70));
        if tests_first {
            let test = self.random.pick(&[test, Condition::NotEqual]);
            let stays = self.b.compare(test, body.index.value, limit.value);
            self.leave_unless(&body, stays);
            body.is_unreached = trips == 0;
        }
        for _ in 0..self.random.pick(&[1, 2, 2, 3, 4, 6, 9]) {
            self.nested(0, |writer| writer.array_step(&mut body));
        }
        let next_index = self.b.binary_immediate(Opcode::Add, body.index.value, 1);
        let next = self.combine(&mut body, Arithmetic::SignedAdd, &counter, &step);
        let arguments = [next_index, next.value, body.sum.0, body.hash];
        if tests_first {
            self.b.jump(header, &arguments);
        } else {
            let stays = self.b.compare(test, next_index, limit.value);
            self.b.branch_with(stays, (header, &arguments), (exit, &[body.sum.0]));
        }
        self.leave(scope);
        self.b.switch_to(exit);
        self.effects += 1;
        for result in [self.b.parameters(exit)[0], counter.value, sum, hash] {
            self.observe(result);
        }
    }

    fn leave_unless(&mut self, body: &Body, stays: Value) {
        let (onward, mark) = (self.b.block(), self.b.i64(self.random.word() as i64));
        if self.random.percent(70) {
            self.b.branch_with(stays, (onward, &[]), (body.exit, &[mark]));
        } else {
            let leaves = self.b.not(stays);
            self.b.branch_with(leaves, (body.exit, &[mark]), (onward, &[]));
        }
        self.b.switch_to(onward);
    }

    fn loop_site(&mut self) -> Site {
        if self.random.percent(20) { Self::bare_site() } else { self.aside(Self::any_site) }
    }

    fn any_induction(&mut self, body: &Body) -> Series {
        let newest = body.inductions.len() - 1;
        body.inductions[newest.min(self.random.below(2 * newest))].clone()
    }

    fn gather(&mut self, body: &mut Body, value: Value) {
        let word = self.as_word(value);
        if self.random.percent(60) {
            body.sum.0 = self.b.binary(body.sum.1, body.sum.0, word);
        } else {
            let turned = self.b.binary_immediate(Opcode::Rotl, body.hash, 5);
            body.hash = self.b.add(turned, word);
        }
    }

    fn array_step(&mut self, body: &mut Body) {
        match self.random.below(20) {
            0..5 => self.derive_induction(body),
            5..9 => self.range_check(body),
            9..12 => self.element(body),
            12..15 => self.invariant_access(body),
            15 | 16 => self.short_if(body),
            17 => {
                let low_bits = self.b.binary_immediate(Opcode::And, body.hash, 31);
                let stays = self.b.compare_immediate(Condition::NotEqual, low_bits, 7);
                self.leave_unless(body, stays);
            }
            18 if body.has_sites => self.poll(),
            // What a rare call does must hold the loop's loads and addresses back.
            19 if self.style.calls => {
                let (rare, onward) = (self.b.cold_block(), self.b.block());
                let is_due = self.b.compare_immediate(Condition::Equal, body.index.value, 2);
                self.b.branch(is_due, rare, onward);
                self.b.switch_to(rare);
                let scope = self.scope();
                match self.random.below(3) {
                    0 => _ = self.b.call(self.declared.collect, &[]),
                    1 => self.helper_call(),
                    _ => self.traffic(&[body.place], 0),
                }
                self.leave(scope);
                self.b.continue_in(onward);
            }
            _ => self.record_element(body),
        }
    }

    /// A sum, a difference or a product. It is seldom checked if it will overflow, as that ends the function.
    fn combine(
        &mut self,
        body: &mut Body,
        arithmetic: Arithmetic,
        left: &Series,
        right: &Series,
    ) -> Series {
        let ty = self.b.type_of(left.value);
        let exact: [i128; MOST_TRIPS + 1] = std::array::from_fn(|trip| {
            let (left, right) = (i128::from(left.numbers[trip]), i128::from(right.numbers[trip]));
            match arithmetic.wrapping() {
                Opcode::Add => left + right,
                Opcode::Sub => left - right,
                _ => left * right,
            }
        });
        let numbers = exact.map(|number| ty.sign_extend(number as u64));
        let fitting = exact
            .iter()
            .zip(numbers)
            .take_while(|(exact, wrapped)| **exact == (*wrapped).into())
            .count();
        let chance = if fitting > body.trips { 60 } else { 20 };
        let value = if body.has_sites && self.random.percent(chance) {
            body.is_unreached |= fitting == 0;
            let site = self.loop_site();
            self.b.checked(arithmetic, left.value, right.value, site)
        } else {
            self.b.binary(arithmetic.wrapping(), left.value, right.value)
        };
        Series { value, numbers }
    }

    fn derive_induction(&mut self, body: &mut Body) {
        use Arithmetic::{SignedAdd, SignedMul, SignedSub};
        let source = self.any_induction(body);
        let ty = self.b.type_of(source.value);
        let others = body.invariants.iter().chain(&body.invariants).chain(&body.inductions);
        let others: Vec<_> =
            others.filter(|other| self.b.type_of(other.value) == ty).cloned().collect();
        let derived = match self.random.below(10) {
            0 | 1 if ty != Type::I64 => {
                Series { value: self.b.sign_extend(Type::I64, source.value), ..source }
            }
            2 if ty != Type::I64 => Series {
                value: self.b.zero_extend(Type::I64, source.value),
                numbers: source.numbers.map(|number| number & ty.mask() as i64),
            },
            2 => Series {
                value: self.b.truncate(Type::I32, source.value),
                numbers: source.numbers.map(|number| (number as i32).into()),
            },
            3 => Series {
                value: self.b.binary_immediate(Opcode::Shl, source.value, 2),
                numbers: source.numbers.map(|number| ty.sign_extend((number as u64) << 2)),
            },
            _ => {
                let mut operands = [&source, &others[self.random.below(others.len())]];
                self.random.shuffle(&mut operands);
                let arithmetic =
                    self.random.pick(&[SignedAdd, SignedAdd, SignedSub, SignedMul, SignedMul]);
                self.combine(body, arithmetic, operands[0], operands[1])
            }
        };
        self.offer(derived.value);
        self.gather(body, derived.value);
        body.inductions.push(derived);
    }

    /// A comparison that mostly holds at first, with a bound that the value gets to in some iteration.
    fn aimed_comparison(&mut self, body: &mut Body, lasts: bool) -> Value {
        let tested = self.any_induction(body);
        let ty = self.b.type_of(tested.value);
        let trip = if lasts { MOST_TRIPS } else { self.random.below(MOST_TRIPS) };
        let near = tested.numbers[trip].wrapping_add(self.random.pick(&[0, 0, 1, -1]));
        let bound = self.invariant(ty, near as u64, 70);
        let mut sides = [&tested, &bound];
        self.random.shuffle(&mut sides);
        let mut condition = self.random.pick(Condition::ALL);
        let holds_at_first =
            |condition| holds(condition, ty, sides[0].numbers[0], sides[1].numbers[0]);
        if holds_at_first(condition) != (lasts || self.random.percent(85)) {
            condition = condition.negated();
        }
        body.is_unreached |= !holds_at_first(condition);
        self.b.compare(condition, sides[0].value, sides[1].value)
    }

    fn range_check(&mut self, body: &mut Body) {
        let is_guard = body.has_sites && self.random.percent(60);
        let lasts = self.random.percent(if is_guard { 75 } else { 30 });
        let mut passes = self.aimed_comparison(body, lasts);
        if self.random.percent(20) {
            let second = self.aimed_comparison(body, lasts);
            passes = self.b.and(passes, second);
        }
        if is_guard {
            let site = self.loop_site();
            self.b.guard(passes, site);
        } else {
            self.leave_unless(body, passes);
        }
    }

    fn load_or_store(&mut self, body: &mut Body, place: Place) {
        if self.random.percent(60) {
            let loaded = self.load_from(place);
            self.gather(body, loaded);
        } else {
            let value = if place.ty == Type::I64 {
                body.hash
            } else {
                self.b.truncate(place.ty, body.hash)
            };
            self.store_at(place, value);
        }
    }

    fn wide_index(&mut self, body: &Body) -> Value {
        match self.b.type_of(body.index.value) {
            Type::I64 => body.index.value,
            _ if self.random.percent(50) => self.b.zero_extend(Type::I64, body.index.value),
            _ => self.b.sign_extend(Type::I64, body.index.value),
        }
    }

    /// An access at the loop's index, with terms added to that which the base makes up for.
    fn element(&mut self, body: &mut Body) {
        let (region, part) = self.any_part(Access::Write);
        let (scale, mut index, mut base) =
            (self.random.pick(&Scale::ALL[..2]), self.wide_index(body), self.b.context());
        for _ in 0..self.random.below(3) {
            let bits = interesting(&mut self.random, Type::I64);
            let term = self.invariant(Type::I64, bits, 60);
            index = self.b.add(index, term.value);
            base = self.b.binary_immediate(Opcode::Sub, base, bits.wrapping_mul(scale.factor()));
        }
        let base = self.b.address(base, index, scale, part.start);
        let ty = self.random.pick(&[Type::I8, Type::I16, Type::I32, Type::I64]);
        self.load_or_store(body, Place { class: region.class, base, offset: 0, ty });
    }

    /// An access to a record, by an address that does not outlast a collection.
    fn record_element(&mut self, body: &mut Body) {
        if self.declared.theme.derives {
            let (record, low_bit) = (self.record_constant(), self.wide_index(body));
            let low_bit = self.b.binary_immediate(Opcode::And, low_bit, 1);
            let index =
                if self.random.percent(50) { self.b.add(low_bit, body.null) } else { body.null };
            let base =
                self.b.address(record, index, Scale::Four, crate::world::layout::RECORD_WORD);
            self.load_or_store(
                body,
                Place { class: self.declared.fields, base, offset: 0, ty: Type::I32 },
            );
        }
    }

    /// An access that is the same in every iteration. If the loop never gets to it, it would fault.
    fn invariant_access(&mut self, body: &mut Body) {
        let place = body.place;
        if body.is_unreached {
            let loaded = self.b.load(Type::I64, self.declared.fields, body.null, 0);
            return self.gather(body, loaded);
        }
        let loaded = self.load_from(place);
        if place.ty.is_integer() {
            self.gather(body, loaded);
            if self.random.percent(50) {
                let changed = self.b.binary_immediate(Opcode::Add, loaded, 3);
                self.store_at(place, changed);
            }
        }
    }

    /// A branch over a little arithmetic, or over a load that would fault as it is never reached.
    fn short_if(&mut self, body: &mut Body) {
        let (before, tested) = (body.hash, self.any_induction(body).value);
        if self.random.percent(20) {
            let never = self.b.compare_immediate(Condition::Equal, body.index.value, u64::MAX);
            let arm = |writer: &mut Self, truth| {
                vec![if truth {
                    writer.b.load(Type::I64, writer.declared.fields, body.null, 0)
                } else {
                    before
                }]
            };
            body.hash = self.fork(never, (&[], &[Type::I64]), arm)[0];
            return;
        }
        let (word, mask) = (self.as_word(tested), self.random.pick(&[1, 2, 5]));
        let mixed = self.b.binary(Opcode::Xor, word, before);
        let low_bits = self.b.binary_immediate(Opcode::And, mixed, mask);
        let condition = self.is_not_zero(low_bits);
        let arm = |writer: &mut Self, _| match writer.random.pick(&[
            Opcode::Add,
            Opcode::Sub,
            Opcode::Mul,
            Opcode::Or,
        ]) {
            Opcode::Or => vec![before],
            opcode => vec![writer.b.binary(opcode, before, word)],
        };
        body.hash = self.fork(condition, (&[], &[Type::I64]), arm)[0];
    }
}
