//! Generates programs, a statement to a line.

use super::expressions::{Kind, LEAVES, MOST_COST, Routine, Writer};
use crate::Random;

/// What every program has. A `Holder` keeps a callable in a field, where the others have a method.
const PRELUDE: &str = "\
class Plain x y next
class Holder y m x next
class Mortal x y next
function pair(a, b=2.5)
 get b; get a; tuple 2; return
function swap(&c, v)
 take c; get v; set c; return
generator empty()
function prepare()
 int 0; set_global ticks; int 3; set_global i; real 1.5; set_global r; nil; set_global a
 int 1; int 2; list 2; set_global l; int 1; nil; tuple 2; set_global t; get_global pair; set_global f
 int 1; nil; nil; new Plain; dup; dup; set_field next; set_global o; get_global empty; call 0; set_global g
";

pub(super) fn program(random: &mut Random) -> String {
    const CLASSES: [&[&str]; 5] = [
        &["Plain"],
        &["Plain"],
        &["Mortal"],
        &["Plain", "Plain", "Mortal"],
        &["Plain", "Holder", "Mortal"],
    ];
    let mut writer = Writer {
        surprises: random.pick(&[0, 0, 5, 15, 50]),
        classes: random.pick(&CLASSES),
        random,
        text: PRELUDE.into(),
        routines: Vec::new(),
        variables: Vec::new(),
        cells: Vec::new(),
        is_leaf: true,
        is_finalizer: true,
        is_generator: false,
        result: Kind::Any,
        cost: 0,
        trips: 1,
        labels: 0,
        counters: Vec::new(),
    };
    writer.routine("Mortal.finalize", &[Kind::Object], Kind::Any, 2);
    writer.is_finalizer = false;
    for name in ["Plain.m", "Mortal.m"] {
        writer.routine(name, &[Kind::Object, Kind::Any], Kind::Any, 2);
    }
    for leaf in 0..LEAVES {
        let routine = writer.routine(&format!("leaf{leaf}"), &[Kind::Any], Kind::Any, 2);
        writer.routines.push(routine);
    }
    writer.is_leaf = false;
    for number in 0..writer.random.between(1, 5) {
        writer.is_generator = writer.random.percent(35);
        let parameters: Vec<_> = (0..writer.random.below(4)).map(|_| writer.any_kind()).collect();
        let result =
            writer.random.pick(&[Kind::Int, Kind::Real, Kind::Tuple, Kind::Object, Kind::Any]);
        let length = writer.random.between(1, 6);
        let routine = writer.routine(&format!("routine{number}"), &parameters, result, length);
        writer.routines.push(Routine {
            result: if writer.is_generator { Kind::Generator } else { result },
            ..routine
        });
    }
    writer.is_generator = false;
    writer.main();
    writer.text
}

impl Writer<'_> {
    fn line(&mut self, text: &str) {
        self.text += &format!(" {text}\n");
    }

    fn begin(&mut self, name: &str, parameters: &[Kind], has_default: bool) {
        (self.cost, self.trips) = (1, 1);
        self.cells.clear();
        self.variables =
            (0..).zip(parameters).map(|(number, &kind)| (kind, format!("p{number}"))).collect();
        let names: Vec<_> = self.variables.iter().map(|variable| &*variable.1).collect();
        let default = match parameters.last() {
            _ if !has_default => "",
            Some(Kind::Int) => "=4",
            _ => "=0.25",
        };
        let keyword = if self.is_generator { "generator" } else { "function" };
        self.text += &format!("{keyword} {name}({}{default})\n", names.join(", "));
        if self.random.percent(20) {
            self.line("cells c; nil; set c");
            self.cells.push("c".into());
            self.variables.push((Kind::Any, "c".into()));
        }
    }

    fn declare_variables(&mut self, count: usize) {
        for number in 0..count {
            let kind = self.any_kind();
            let (name, value) = (format!("{}{number}", kind.letter()), self.value(kind, 1));
            self.line(&format!("{value}; set {name}"));
            self.variables.push((kind, name));
        }
    }

    fn routine(&mut self, name: &str, parameters: &[Kind], result: Kind, length: usize) -> Routine {
        let has_default = matches!(parameters.last(), Some(Kind::Int | Kind::Real | Kind::Any))
            && self.random.percent(50);
        self.begin(name, parameters, has_default);
        self.result = result;
        if self.is_finalizer {
            self.line("get p0; get_field x; print");
        }
        let (count, length) = (self.random.below(2 * length), self.random.below(length + 1));
        self.declare_variables(count);
        if self.is_generator {
            self.repeat(2, |writer| {
                writer.suspension();
                writer.sequence(length, 1);
            });
        } else {
            self.sequence(length, 2);
        }
        let value = self.value(result, 2);
        self.line(&format!("{value}; return"));
        Routine {
            name: name.into(),
            parameters: parameters.into(),
            has_default,
            result,
            cost: self.cost,
        }
    }

    /// Its loop catches everything, and so runs to its end.
    fn main(&mut self) {
        self.begin("main", &[], false);
        self.line("get_global prepare; call 0; pop");
        let surprises = std::mem::take(&mut self.surprises);
        let count = self.random.between(2, 10);
        self.declare_variables(count);
        self.surprises = surprises;
        self.repeat(12, |writer| {
            for _ in 0..writer.random.between(1, 3) {
                writer.attempt(|writer| writer.sequence(3, 2), false);
            }
        });
        for (_, name) in self.variables.clone() {
            let skip = self.label();
            self.line(&format!("try {skip}; get {name}; print; end_try; nil; {skip}: pop"));
        }
    }

    fn sequence(&mut self, length: usize, depth: usize) {
        (0..length).for_each(|_| self.statement(depth));
    }

    fn repeat(&mut self, least: usize, body: impl FnOnce(&mut Self)) {
        let (trips, [start, end]) =
            (self.random.between(least, 2 * least + 3), [(); 2].map(|()| self.label()));
        let counter = format!("n{start}");
        self.line(&format!(
            "int 0; set {counter}; {start}: get {counter}; int {trips}; less; jump_unless {end}"
        ));
        self.counters.push(counter.clone());
        self.trips *= trips;
        body(self);
        self.trips /= trips;
        self.counters.pop();
        self.line(&format!("get {counter}; int 1; add; set {counter}; jump {start}; {end}:"));
    }

    /// A `try`, often with an operand pending beneath it.
    fn attempt(&mut self, body: impl FnOnce(&mut Self), may_reraise: bool) {
        let [handler, end] = [(); 2].map(|()| self.label());
        let has_pending = may_reraise && self.random.percent(40);
        let pending = if has_pending { self.value(Kind::Any, 1) } else { String::new() };
        self.line(&format!("{pending}; try {handler}"));
        body(self);
        let reaction = match self.variable(Kind::Any) {
            _ if may_reraise && self.random.percent(15) => "reraise".into(),
            Some(name) if !may_reraise || self.random.percent(50) => format!("set {name}"),
            _ if may_reraise => "print".into(),
            _ => "set_global a".into(),
        };
        self.line(&format!(
            "end_try; jump {end}; {handler}: {reaction}; {end}: {}",
            if has_pending { "print" } else { "" }
        ));
    }

    fn statement(&mut self, depth: usize) {
        self.cost += self.trips;
        match self.random.below(24) {
            0 | 1 if depth > 0 && !self.is_leaf && self.cost + 20 * self.trips < MOST_COST => {
                self.repeat(2, |writer| writer.sequence(2, depth - 1));
            }
            2 | 3 if depth > 0 => self.attempt(|writer| writer.sequence(2, depth - 1), true),
            4..7 if depth > 0 => {
                let (test, [other, end]) = (self.condition(), [(); 2].map(|()| self.label()));
                self.line(&format!("{test}; jump_unless {other}"));
                self.statement(depth - 1);
                self.line(&format!("jump {end}; {other}:"));
                let length = self.random.below(2);
                self.sequence(length, depth - 1);
                self.line(&format!("{end}:"));
            }
            7 | 8 if self.is_generator => self.suspension(),
            9..12 if !self.is_leaf => self.resumption(),
            12 | 13 => {
                let (test, skip, departure) = (self.condition(), self.label(), self.departure());
                self.line(&format!("{test}; jump_unless {skip}; {departure}; {skip}:"));
            }
            _ => {
                let text = self.simple();
                self.line(&text);
            }
        }
    }

    /// Something that had better happen only now and then.
    fn departure(&mut self) -> String {
        let kind = self.any_kind();
        match self.random.below(10) {
            0..4 => format!("{}; raise", self.value(Kind::Any, 2)),
            4 if self.counters.is_empty() || self.is_generator => {
                format!("{}; return", self.value(self.result, 1))
            }
            5 if let Some(name) =
                self.variable(kind).filter(|local| !self.cells.contains(local)) =>
            {
                format!("unset {name}")
            }
            6 if let Some(cell) = self.cells.last() => format!("take {cell}; print"),
            7 => format!("get_global pair; set_global leaf{}", self.random.below(LEAVES)),
            _ => "collect".into(),
        }
    }

    fn simple(&mut self) -> String {
        use Kind::*;
        let kind = self.any_kind();
        match self.random.below(20) {
            0..3 => format!("{}; print", self.value(kind, 2)),
            // A finalizer that brought objects back for ever would keep the program from ending.
            _ if self.is_finalizer => {
                format!("get_global pair; set_global leaf{}", self.random.below(LEAVES))
            }
            3 => format!("{}; set_global {}", self.value(kind, 2), kind.letter()),
            4 | 5 => format!("{}; {}; set_field y", self.value(Object, 1), self.value(Any, 2)),
            6 => format!("{}; {}; set_field x", self.value(Object, 1), self.value(Int, 2)),
            7 => format!("{}; {}; set_field next", self.value(Object, 1), self.value(Object, 2)),
            8 => format!(
                "{}; {}; {}; set_item",
                self.value(List, 1),
                self.index(),
                self.value(Any, 2)
            ),
            9 => format!("{}; {}; append", self.value(List, 1), self.value(Any, 2)),
            10 => format!("{}; pop", self.value(kind, 3)),
            11 => "collect".into(),
            _ if self.variables.is_empty() => format!("{}; print", self.value(Any, 3)),
            _ => {
                let (kind, name) = self.variables[self.random.below(self.variables.len())].clone();
                format!("{}; set {name}", self.value(kind, 3))
            }
        }
    }

    fn sink(&mut self) -> String {
        match self.variable(Kind::Any) {
            Some(name) if self.random.percent(60) => format!("set {name}"),
            _ => self.random.pick(&["print", "pop"]).into(),
        }
    }

    fn suspension(&mut self) {
        let (value, sink) = (self.value(Kind::Any, 2), self.sink());
        let text = match self.random.below(8) {
            0 => format!("{}; {value}; delegate", self.value(Kind::Generator, 1)),
            1 => format!("{}; {value}; yield_and_delegate", self.value(Kind::Generator, 1)),
            2 => format!("{}; {value}; yield; tuple 2", self.value(Kind::Any, 2)),
            _ => format!("{value}; yield"),
        };
        self.line(&format!("{text}; {sink}"));
    }

    /// A generator that has returned is replaced.
    fn resumption(&mut self) {
        let variable = self.variable(Kind::Generator);
        let [get, set] = ["get", "set"].map(|verb| {
            variable.as_ref().map_or(format!("{verb}_global g"), |local| format!("{verb} {local}"))
        });
        let (value, sink, [done, end]) =
            (self.value(Kind::Any, 1), self.sink(), [(); 2].map(|()| self.label()));
        let fresh = std::iter::repeat_with(|| self.value(Kind::Generator, 2))
            .take(3)
            .find(|statement| statement.contains("call"));
        let renew = fresh.map_or(String::new(), |fresh| format!("{fresh}; {set}"));
        let text = match self.random.below(12) {
            0 => format!("{get}; close; {renew}"),
            choice => {
                let verb = if choice == 1 { "throw" } else { "send" };
                format!(
                    "{get}; {value}; {verb} {done}; {sink}; jump {end}; {done}: print; {renew}; {end}:"
                )
            }
        };
        self.line(&text);
    }
}
