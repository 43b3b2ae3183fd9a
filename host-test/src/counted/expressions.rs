//! Generates the instructions that push one value.
//!
//! Each variable, field and parameter has a kind that it nearly always holds, so that code gets specialized, and
//! is then surprised. Leaves call nothing, and only leaves are passed around, so every program ends.

use crate::Random;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Kind {
    Int,
    Real,
    List,
    Tuple,
    Object,
    Callable,
    Generator,
    Any,
}

impl Kind {
    pub(super) const ALL: [Kind; 8] = [
        Kind::Int,
        Kind::Real,
        Kind::List,
        Kind::Tuple,
        Kind::Object,
        Kind::Callable,
        Kind::Generator,
        Kind::Any,
    ];

    /// The start of the names of its variables and globals.
    pub(super) fn letter(self) -> char {
        b"irltofga"[self as usize].into()
    }
}

/// A function or generator that the code being written may call.
#[derive(Clone)]
pub(super) struct Routine {
    pub(super) name: String,
    pub(super) parameters: Vec<Kind>,
    pub(super) has_default: bool,
    pub(super) result: Kind,
    /// Roughly how many statements a call runs.
    pub(super) cost: usize,
}

pub(super) struct Writer<'a> {
    pub(super) random: &'a mut Random,
    pub(super) text: String,
    pub(super) routines: Vec<Routine>,
    /// Of the function being written: its variables, and what it may do.
    pub(super) variables: Vec<(Kind, String)>,
    pub(super) cells: Vec<String>,
    pub(super) is_leaf: bool,
    pub(super) is_finalizer: bool,
    pub(super) is_generator: bool,
    pub(super) result: Kind,
    /// How many statements it runs so far, and how often the current one runs.
    pub(super) cost: usize,
    pub(super) trips: usize,
    pub(super) labels: usize,
    /// The loop counters in scope.
    pub(super) counters: Vec<String>,
    /// In a thousand: how many values are of the wrong kind.
    pub(super) surprises: usize,
    /// The classes that objects mostly have.
    pub(super) classes: &'static [&'static str],
}

pub(super) const MOST_COST: usize = 1500;
pub(super) const LEAVES: usize = 2;

impl Writer<'_> {
    pub(super) fn any_kind(&mut self) -> Kind {
        self.random.pick(&Kind::ALL)
    }

    pub(super) fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    pub(super) fn variable(&mut self, kind: Kind) -> Option<String> {
        let fitting: Vec<_> = self
            .variables
            .iter()
            .filter(|variable| variable.0 == kind)
            .map(|variable| &variable.1)
            .collect();
        (!fitting.is_empty()).then(|| self.random.pick(&fitting).clone())
    }

    /// A test that holds now and then.
    pub(super) fn condition(&mut self) -> String {
        match self.random.below(6) {
            0 => format!("{}; {}; equal", self.value(Kind::Object, 0), self.value(Kind::Object, 1)),
            1 => format!("{}; {}; less", self.value(Kind::Real, 1), self.value(Kind::Real, 0)),
            2 => self.value(Kind::Any, 1),
            _ => format!(
                "{}; int {}; remainder; int 1; equal",
                self.changing_int(),
                self.random.between(2, 9)
            ),
        }
    }

    fn changing_int(&mut self) -> String {
        match self.counters.last() {
            Some(counter) if self.random.percent(70) => format!("get {counter}"),
            _ => "get_global ticks; int 1; add; dup; set_global ticks".into(),
        }
    }

    pub(super) fn index(&mut self) -> String {
        match self.random.below(10) {
            0..6 => format!("int {}", self.random.below(2)),
            _ => format!(
                "{}; int {}; remainder",
                self.changing_int(),
                2 + usize::from(self.surprises > 0)
            ),
        }
    }

    pub(super) fn value(&mut self, mut kind: Kind, depth: usize) -> String {
        if self.random.below(1000) < self.surprises && depth > 0 {
            let (test, other, [odd, done]) =
                (self.condition(), self.any_kind(), [(); 2].map(|()| self.label()));
            let [usual, unusual] = [kind, other].map(|kind| self.value(kind, depth - 1));
            return format!(
                "{test}; jump_if {odd}; {usual}; jump {done}; {odd}: {unusual}; {done}:"
            );
        }
        if kind == Kind::Any && self.random.percent(50) {
            kind = self.any_kind();
        }
        let variable = self.variable(kind).filter(|_| depth == 0 || self.random.percent(35));
        match variable {
            Some(name) => format!("get {name}"),
            None if depth == 0 || self.random.percent(8) => format!("get_global {}", kind.letter()),
            None => self.call(kind, depth - 1).unwrap_or_else(|| self.computed(kind, depth - 1)),
        }
    }

    fn values(&mut self, kinds: &[Kind], depth: usize) -> String {
        kinds.iter().map(|&kind| self.value(kind, depth) + "; ").collect()
    }

    fn call(&mut self, kind: Kind, depth: usize) -> Option<String> {
        let is_affordable = |routine: &&Routine| self.cost + routine.cost * self.trips < MOST_COST;
        let fitting: Vec<_> = self
            .routines
            .iter()
            .filter(|routine| routine.result == kind)
            .filter(is_affordable)
            .collect();
        if self.is_leaf
            || fitting.is_empty()
            || !self.random.percent(if kind == Kind::Generator { 100 } else { 50 })
        {
            return None;
        }
        let routine = self.random.pick(&fitting).clone();
        self.cost += routine.cost * self.trips;
        let count =
            routine.parameters.len() - usize::from(routine.has_default && self.random.percent(60));
        Some(format!(
            "get_global {}; {}call {count}",
            routine.name,
            self.values(&routine.parameters[..count], depth)
        ))
    }

    /// It makes or finds a value without calling any routine by name.
    pub(super) fn computed(&mut self, kind: Kind, depth: usize) -> String {
        use Kind::*;
        let choice = self.random.below(10);
        let arithmetic = self.random.pick(&["add", "add", "subtract", "multiply"]);
        match (kind, choice) {
            (Int, 0) => format!("int {}", self.random.pick(&[0, 1, 2, 7, -3, 100, 1_500_000_000])),
            (Int, 1 | 2) => self.changing_int(),
            (Int, 3 | 4) => format!("{}; get_field x", self.value(Object, depth)),
            (Int, 5) => format!("{}; length", self.sequence_value(depth)),
            (Int, 6) => format!("{}; int 0; get_item", self.value(Tuple, depth)),
            (Int, _) => {
                format!("{}{arithmetic}; int 1009; remainder", self.values(&[Int, Int], depth))
            }
            (Real, 0..3) => format!("real {}.5", self.random.below(9)),
            (Real, _) => format!(
                "{}{arithmetic}",
                self.values(&[Real, if choice < 6 { Int } else { Real }], depth)
            ),
            (List, _) => {
                format!("{}list {}", self.values(&vec![Any; 2 + choice / 8], depth), 2 + choice / 8)
            }
            (Tuple, 0) => {
                format!("{}tuple 7", self.values(&[Int, Any, Any, Real, Object, List, Any], 0))
            }
            (Tuple, _) => format!("{}tuple 2", self.values(&[Int, Any], depth)),
            (Object, 0..3) => format!("{}; get_field next", self.value(Object, depth)),
            (Object, _) => self.object(depth),
            (Callable, 0..3) => format!("get_global leaf{}", self.random.below(LEAVES)),
            (Callable, 3..6) => format!("{}; get_field m", self.value(Object, depth)),
            (Callable, 6 | 7) if let Some(cell) = self.cells.last() => {
                format!("get_global swap; capture {cell}; bind")
            }
            (Callable, _) => format!("get_global pair; {}; bind", self.value(Any, depth)),
            (Generator, _) => "get_global g".into(),
            (Any, 0) => "nil".into(),
            (Any, 1 | 2) => format!("{}; {}; get_item", self.sequence_value(depth), self.index()),
            (Any, 3 | 4) => format!("{}; get_field y", self.value(Object, depth)),
            (Any, _) if self.is_leaf => format!("{}; int 1; get_item", self.value(Tuple, depth)),
            (Any, 5 | 6) => format!("{}call 1", self.values(&[Callable, Any], depth)),
            (Any, _) => format!(
                "{}; method m; {}; call_method 1",
                self.value(Object, depth),
                self.value(Any, depth)
            ),
        }
    }

    fn sequence_value(&mut self, depth: usize) -> String {
        let kind = self.random.pick(&[Kind::List, Kind::List, Kind::Tuple]);
        self.value(kind, depth)
    }

    fn object(&mut self, depth: usize) -> String {
        use Kind::*;
        match self.random.pick(self.classes) {
            "Holder" => format!("{}new Holder", self.values(&[Any, Callable, Int, Object], depth)),
            "Mortal" if !self.is_finalizer => {
                format!("{}new Mortal", self.values(&[Int, Any, Object], depth))
            }
            _ => format!("{}new Plain", self.values(&[Int, Any, Object], depth)),
        }
    }
}
