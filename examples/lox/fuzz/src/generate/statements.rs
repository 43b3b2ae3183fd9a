//! Statements, other than declarations.

use std::ops::Range;

use super::kinds::{Access, Kind, Variable};
use super::{Body, Generator};

pub(super) type Statement = fn(&mut Generator);

/// Each statement with its usual weight.
pub(super) const STATEMENTS: &[(usize, Statement)] = &[
    (6, Generator::declare_variable),
    (2, Generator::declare_function),
    (1, Generator::declare_class),
    (6, Generator::assign),
    (5, Generator::accumulate),
    (2, Generator::swap),
    (5, Generator::store_field),
    (4, Generator::observe_something),
    (3, Generator::call_for_effect),
    (4, Generator::branch),
    (3, Generator::inner_loop),
    (1, Generator::bare_block),
    (2, Generator::return_early),
    (2, Generator::change_rarely),
    (3, Generator::temporary_objects),
    (1, Generator::add_field),
];

/// Past this depth of braces no statement opens a block of statements.
const MAX_DEPTH: usize = 5;

impl Generator {
    pub(super) fn statements(&mut self, count: Range<u32>) {
        let count = self.random.u32(count);
        for _ in 0..count {
            self.spend(1);
            let statement = match self.place.depth {
                ..MAX_DEPTH => self.statements[self.random.usize(..self.statements.len())],
                _ => self.pick(&[Self::assign, Self::store_field, Self::observe_something]),
            };
            statement(self);
            if self.is_doomed && self.chance(4) {
                self.fail_late();
            }
        }
    }

    fn assign(&mut self) {
        let size = self.random.u32(..4);
        let assignment = self.assignment(|_| true, size);
        let assignment = assignment.unwrap_or_else(|| self.store(Kind::Number, size));
        self.line(&format!("{assignment};"));
    }

    /// Makes a number depend on its own last value.
    fn accumulate(&mut self) {
        let target = match self
            .variable(|variable| variable.kind == Kind::Number && variable.access == Access::Write)
        {
            Some((name, _)) if self.chance(70) => name,
            _ => format!("{}.{}", self.sized(Kind::Instance, 0), self.pick(&["x", "y"])),
        };
        let (operator, step) = (self.pick(&["+", "-", "* 0.5 +"]), self.expression(Kind::Number));
        self.line(&format!("{target} = ({target} {operator} {step});"));
    }

    fn swap(&mut self) {
        let Some((first, kind)) = self.variable(|variable| variable.access == Access::Write) else {
            return;
        };
        let other = |variable: &Variable| {
            variable.kind == kind && variable.access == Access::Write && variable.name != first
        };
        if let Some((second, _)) = self.variable(other) {
            self.line(&format!("{{ var old = {first}; {first} = {second}; {second} = old; }}"));
        }
    }

    fn store_field(&mut self) {
        let kind = match self.any_kind() {
            Kind::Callable(_) if self.chance(70) => Kind::Number,
            kind => kind,
        };
        let size = self.random.u32(..3);
        let store = self.store(kind, size);
        self.line(&format!("{store};"));
    }

    fn add_field(&mut self) {
        let (object, field) = (self.sized(Kind::Instance, 0), self.random.u32(..6));
        let value = self.sized(Kind::Number, 0);
        self.line(&format!("note(({object}.extra{field} = {value}) + {object}.extra{field});"));
    }

    fn call_for_effect(&mut self) {
        match self.call(|_| true, 1) {
            Some(call) => self.line(&format!("{call};")),
            None => self.assign(),
        }
    }

    fn observe_something(&mut self) {
        let kind = self.any_kind();
        let value = self.expression(kind);
        self.observe(&value, kind);
    }

    fn observe(&mut self, value: &str, kind: Kind) {
        let line = match kind {
            Kind::Number if self.chance(90) => format!("note({value});"),
            Kind::Instance if self.chance(80) => {
                format!("note({value}.{});", self.pick(&["x", "y", "next.x", "next.next.y"]))
            }
            Kind::Any | Kind::NumberOrNil | Kind::InstanceOrNil if self.chance(50) => {
                format!("if ({value}) note(1); else note(2);")
            }
            _ if self.chance(5) => format!("print_error({value});"),
            _ => format!("print {value};"),
        };
        self.line(&line);
    }

    /// Observes most of the variables from the `first` on. The others may be dead.
    pub(super) fn observe_from(&mut self, first: usize) {
        for index in first..self.variables.len() {
            let (name, kind) = (self.variables[index].name.clone(), self.variables[index].kind);
            if self.chance(80) {
                self.observe(&name, kind);
            }
        }
    }

    /// A block that runs at most `trips` times, on a share of the allowance.
    fn inner_block(&mut self, head: &str, trips: u32, contents: impl FnOnce(&mut Self)) {
        let share = self.place.allowance * 2 / 3;
        self.spend(share);
        self.block(head, |this| {
            this.place.allowance = share / trips;
            contents(this);
        });
    }

    fn bare_block(&mut self) {
        self.inner_block("", 1, |this| this.statements(1..4));
    }

    fn branch(&mut self) {
        let (mut head, before) = (format!("if ({})", self.condition(1)), self.place.allowance);
        loop {
            self.place.allowance = self.place.allowance.max(before / 2);
            self.inner_block(&head, 1, |this| this.statements(1..3));
            head = match self.random.u32(..8) {
                _ if head == "else" => return,
                0 => format!("else if ({})", self.condition(0)),
                1..4 => "else".to_owned(),
                _ => return,
            };
        }
    }

    fn inner_loop(&mut self) {
        const STEPS_A_TRIP: u32 = 3;
        let trips = self.random.u32(1..=(self.place.allowance / STEPS_A_TRIP).clamp(2, 12));
        let share = self.place.allowance * 2 / 3;
        self.spend(share);
        self.counted_loop(trips, |this| {
            this.place.allowance = share / trips;
            this.statements(1..4);
        });
    }

    /// A loop of at most `trips` iterations, in one of the ways to write it.
    pub(super) fn counted_loop(&mut self, trips: u32, body: impl FnOnce(&mut Self)) {
        const MOST_TRIPS_BY_BEAT: u32 = 12;
        let i = self.name("i");
        let head = match self.random.u32(..8) {
            0 => format!("for (var {i} = {trips}; {i} > 0; {i} = {i} - 1)"),
            1 => format!("for (var {i} = 0.25; {i} * 2 <= {trips}; {i} = {i} + 0.5)"),
            2 => format!("for (var {i} = 0; ({i} = {i} + 1) <= {trips};)"),
            3 => {
                self.line(&format!("var {i} = 0;"));
                format!("while (({i} = {i} + 1) <= {trips})")
            }
            // This one sometimes does not run at all.
            4 if trips <= MOST_TRIPS_BY_BEAT && self.place.depth > 1 => {
                format!("for (var {i} = 0; {i} < beat and {i} < {trips}; {i} = {i} + 1)")
            }
            _ => format!("for (var {i} = 0; {i} < {trips}; {i} = {i} + 1)"),
        };
        self.block(&head, |this| {
            this.bind(&i, Kind::Number, Access::Read);
            body(this);
        });
    }

    fn return_early(&mut self) {
        let line = match self.place.body {
            Body::Script => return self.assign(),
            Body::Driver => format!("if (tick == {}) return;", self.random.u32(..self.duration)),
            Body::Initializer => format!("if ({}) return;", self.condition(1)),
            Body::Returning(kind) => {
                format!("if ({}) return {};", self.condition(1), self.expression(kind))
            }
        };
        self.line(&line);
    }

    /// Changes a variable, a callee, a method or a shape, after the code around has become hot.
    pub(super) fn change_rarely(&mut self) {
        let head = format!("if {}", self.rare_condition());
        self.inner_block(&head, 1, |this| {
            for _ in 0..this.random.u32(1..4) {
                let (kind, signature) =
                    (this.any_kind(), this.random.usize(..this.signatures.len()));
                let change = match this.random.u32(..8) {
                    0 => Some(this.store(Kind::Callable(signature), 0)),
                    1 => Some(this.store(kind, 1)),
                    2 => return this.add_field(),
                    3 => this.assignment(|target| matches!(target, Kind::Any | Kind::Addend), 1),
                    4 => this.assignment(|target| matches!(target, Kind::Callable(_)), 1),
                    _ => this.assignment(|target| target == kind, 1),
                };
                change.into_iter().for_each(|change| this.line(&format!("{change};")));
            }
        });
    }

    /// New objects that may point at each other, and that rarely outlive the block.
    fn temporary_objects(&mut self) {
        if !self.spend(2) {
            return self.store_field();
        }
        let names = [self.name("t"), self.name("t")];
        for name in &names {
            // The base class is never replaced, and its initializer calls nothing.
            let (x, any) = (self.sized(Kind::Number, 1), self.sized(Kind::Any, 0));
            self.line(&format!("var {name} = Base({x}, {any});"));
            let access = self.pick(&[Access::Read, Access::Write]);
            self.bind(name, Kind::Instance, access);
        }
        let [first, second] = &names;
        for (from, to) in [(first, second), (second, first)] {
            if self.chance(60) {
                self.line(&format!("{from}.next = {to};"));
            }
        }
        self.statements(0..2);
        if self.chance(70) {
            let (when, home) = (self.rare_condition(), self.pick(&["origin.next", "kept"]));
            self.line(&format!("if {when} {home} = {first};"));
        }
        self.observe(first, Kind::Instance);
    }

    /// Ends the program at some late time: at once, or by planting a value that fails where it is used.
    pub(super) fn fail_late(&mut self) {
        // Not a string, which arithmetic could double without end.
        let wrong = self.pick(&["nil", "true", "Empty()", "clock"]);
        let (object, number) = (self.sized(Kind::Instance, 0), self.sized(Kind::Number, 1));
        let failure = match self.random.u32(..20) {
            0 => format!("exit({});", self.random.u8(..64)),
            1 => "{ fun endless(n) { return endless(n + 1) + 1; } endless(0); }".to_owned(),
            2 => format!("print {object}.missing;"),
            3 => format!("{object}.missing({number});"),
            4 => self.pick(&["print undefined;", "undefined = 1;"]).to_owned(),
            5 => format!("print {number} {} \"a\";", self.pick(&["+", "<", "*"])),
            6 => format!("{object}.m0({number}, 1);"),
            7 => format!("{{ var parent = {object}; class Orphan < parent {{}} }}"),
            8..12 => format!("{object}.{} = {wrong};", self.pick(&["x", "y", "next", "m0"])),
            _ => {
                let target = self.variable(|variable| variable.access == Access::Write);
                format!("{} = {wrong};", target.map_or("sum".to_owned(), |(name, _)| name))
            }
        };
        let time = self.random.u32(self.duration * 2 / 3..self.duration);
        self.line(&format!("if (tick >= {time}) {failure}"));
    }
}
