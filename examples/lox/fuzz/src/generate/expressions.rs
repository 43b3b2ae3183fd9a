//! Expressions of a given kind. `size` bounds their depth.

use super::Generator;
use super::kinds::{Access, CONSTRUCTOR, Kind};

const NUMBERS: [&str; 10] = ["0", "1", "1", "2", "3", "5", "0.5", "0.25", "0.1", "17"];
const EDGE_NUMBERS: [&str; 6] =
    ["(-0)", "(0 / 0)", "(1 / 0)", "(-1)", "2147483648", "9007199254740993"];
const TEXTS: [&str; 5] = ["\"\"", "\"a\"", "\"b\"", "\"ab\"", "chr(97)"];
const OTHERS: [&str; 6] = ["nil", "nil", "true", "false", "clock", "Empty"];
const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
const ATTEMPTS: u32 = 4;

impl Generator {
    pub(super) fn expression(&mut self, kind: Kind) -> String {
        let size = self.pick(&[0, 1, 1, 2, 2, 3]);
        self.sized(kind, size)
    }

    pub(super) fn sized(&mut self, kind: Kind, size: u32) -> String {
        let Some(size) = size.checked_sub(1) else { return self.leaf(kind) };
        let general = match self.random.u32(..20) {
            0..5 => self.call(|result| result.fits(kind), size),
            5 if kind != Kind::Any => Some(self.choice(kind, size)),
            6 => self.assignment(|target| target.fits(kind), size).map(|text| format!("({text})")),
            _ => None,
        };
        general.unwrap_or_else(|| match kind {
            Kind::Number => self.arithmetic(size),
            // One side is a literal, lest a string double in a loop.
            Kind::Text => format!("({} + {})", self.sized(kind, size), self.pick(&TEXTS)),
            Kind::Addend => {
                let narrower = self.pick(&[Kind::Number, Kind::Number, Kind::Text]);
                self.sized(narrower, size)
            }
            Kind::Any => self.anything(size),
            Kind::NumberOrNil => self.or_nil(Kind::Number, size),
            Kind::InstanceOrNil => self.or_nil(Kind::Instance, size),
            Kind::Instance => self.instance(size),
            Kind::Callable(signature) => self.callable(signature, size),
            Kind::Class | Kind::Recursion(_) => self.leaf(kind),
        })
    }

    fn leaf(&mut self, kind: Kind) -> String {
        match kind {
            Kind::Number if self.chance(2) => self.pick(&EDGE_NUMBERS).to_owned(),
            Kind::Number if self.chance(25) => self.pick(&NUMBERS).to_owned(),
            Kind::Number if self.chance(25) => self.field(kind, 0),
            Kind::NumberOrNil | Kind::InstanceOrNil if self.chance(25) => "nil".to_owned(),
            Kind::Any if self.chance(20) => self.pick(&OTHERS).to_owned(),
            Kind::Text if self.chance(40) => self.pick(&TEXTS).to_owned(),
            _ => match self.variable(|variable| variable.kind.fits(kind)) {
                Some((name, _)) => name,
                // The foundation declares a variable of every other kind.
                None => self.pick(&TEXTS).to_owned(),
            },
        }
    }

    /// A property that holds `kind`.
    fn field(&mut self, kind: Kind, size: u32) -> String {
        let name = match kind {
            Kind::Number => self.pick(&["x", "y"]).to_owned(),
            Kind::Instance => "next".to_owned(),
            Kind::Callable(signature) => format!("m{signature}"),
            _ => "any".to_owned(),
        };
        format!("{}.{name}", self.sized(Kind::Instance, size))
    }

    fn or_nil(&mut self, kind: Kind, size: u32) -> String {
        format!("((!{}) and {} or nil)", self.condition(0), self.sized(kind, size + 1))
    }

    /// A value that may be nil, or else one of `kind`.
    fn or_else(&mut self, optional: Kind, kind: Kind, size: u32) -> String {
        let first = match self.variable(|variable| variable.kind == optional) {
            Some((name, _)) if self.chance(70) => name,
            _ => self.sized(optional, size),
        };
        format!("({first} or {})", self.leaf(kind))
    }

    fn choice(&mut self, kind: Kind, size: u32) -> String {
        let condition = self.condition(size);
        format!("({condition} and {} or {})", self.sized(kind, size), self.sized(kind, size))
    }

    fn arithmetic(&mut self, size: u32) -> String {
        match self.random.u32(..20) {
            0 => format!("(-{})", self.sized(Kind::Number, size)),
            1..5 => self.field(Kind::Number, size + 1),
            5..7 => self.recursive_call(size).unwrap_or_else(|| self.leaf(Kind::Number)),
            8..10 => self.or_else(Kind::NumberOrNil, Kind::Number, size),
            7 if self.chance(10) => "getc()".to_owned(),
            _ => {
                let operator = self.pick(&["+", "+", "+", "-", "-", "*", "*", "/"]);
                let left = self.sized(Kind::Number, size);
                format!("({left} {operator} {})", self.sized(Kind::Number, size))
            }
        }
    }

    fn anything(&mut self, size: u32) -> String {
        match self.random.u32(..10) {
            0 => self.condition(size),
            1..3 => self.field(Kind::Any, size),
            3 => {
                let (left, operator) = (self.sized(Kind::Any, size), self.pick(&["and", "or"]));
                format!("({left} {operator} {})", self.sized(Kind::Any, size))
            }
            4..6 => {
                let addend = self.variable(|variable| variable.kind == Kind::Addend);
                addend.map_or_else(|| "nil".to_owned(), |(name, _)| format!("({name} + {name})"))
            }
            _ => {
                let kind = self.any_kind();
                self.sized(kind, size)
            }
        }
    }

    fn instance(&mut self, size: u32) -> String {
        if self.chance(60) && self.spend(self.signatures[CONSTRUCTOR].cost) {
            return format!("{}({})", self.leaf(Kind::Class), self.arguments(CONSTRUCTOR, size));
        }
        match self.random.u32(..10) {
            0..5 => self.field(Kind::Instance, size),
            5..7 => self.or_else(Kind::InstanceOrNil, Kind::Instance, size),
            _ => self.leaf(Kind::Instance),
        }
    }

    fn callable(&mut self, signature: usize, size: u32) -> String {
        if self.place.is_in_subclass && self.chance(25) {
            return format!("super.m{signature}");
        }
        let kind = Kind::Callable(signature);
        if self.chance(50) { self.field(kind, size) } else { self.leaf(kind) }
    }

    pub(super) fn arguments(&mut self, signature: usize, size: u32) -> String {
        let parameters = self.signatures[signature].parameters.clone();
        parameters.into_iter().map(|kind| self.sized(kind, size)).collect::<Vec<_>>().join(", ")
    }

    /// A call of a function, method or class, if the allowance covers one with a suitable result.
    pub(super) fn call(&mut self, suits: impl Fn(Kind) -> bool, size: u32) -> Option<String> {
        let affordable = self.signatures.iter().enumerate().filter(|(_, signature)| {
            suits(signature.result) && signature.cost <= self.place.allowance
        });
        let (signature, _) = self.random.choice(affordable.collect::<Vec<_>>())?;
        self.spend(self.signatures[signature].cost);
        let callee = self.sized(Kind::Callable(signature), size.max(1));
        Some(format!("{callee}({})", self.arguments(signature, size)))
    }

    fn recursive_call(&mut self, size: u32) -> Option<String> {
        let found = self.variable(|variable| matches!(variable.kind, Kind::Recursion(_)));
        let Some((name, Kind::Recursion(cost))) = found else { return None };
        let levels = self.random.u32(..=self.place.allowance / cost);
        let depth = levels.checked_sub(1)?;
        self.spend(levels * cost);
        Some(format!("{name}({depth}, {})", self.sized(Kind::Number, size)))
    }

    /// An assignment to a variable of a suitable kind.
    pub(super) fn assignment(&mut self, suits: impl Fn(Kind) -> bool, size: u32) -> Option<String> {
        let (name, kind) =
            self.variable(|variable| variable.access == Access::Write && suits(variable.kind))?;
        // Assigning a variable to itself would change nothing.
        let value = (0..ATTEMPTS).map(|_| self.stored(kind, size)).find(|value| *value != name)?;
        Some(format!("{name} = {value}"))
    }

    /// An assignment to a property. It may add a field, or hide a method.
    pub(super) fn store(&mut self, kind: Kind, size: u32) -> String {
        format!("{} = {}", self.field(kind, size.min(1)), self.stored(kind, size))
    }

    fn stored(&mut self, kind: Kind, size: u32) -> String {
        let value = self.sized(kind, size);
        let needs_taming = kind == Kind::Number && value.contains(['*', '/']) && self.chance(70);
        if needs_taming { format!("tame({value})") } else { value }
    }

    pub(super) fn condition(&mut self, size: u32) -> String {
        let smaller = size.saturating_sub(1);
        let (kind, operator) = match self.random.u32(..15) {
            0..3 => return self.rare_condition(),
            3 => return self.sized(Kind::Any, smaller),
            12 => return self.field(Kind::Any, 0),
            13.. => return self.leaf_that_may_be_false(),
            4 if size > 0 => return format!("(!{})", self.condition(smaller)),
            5 if size > 0 => {
                let (left, operator) = (self.condition(smaller), self.pick(&["and", "or"]));
                return format!("({left} {operator} {})", self.condition(smaller));
            }
            6..8 => (self.any_kind(), self.pick(&["==", "!="])),
            _ => (Kind::Number, self.pick(&COMPARISONS)),
        };
        format!("({} {operator} {})", self.sized(kind, size), self.sized(kind, smaller))
    }

    fn leaf_that_may_be_false(&mut self) -> String {
        let kinds = [Kind::Any, Kind::NumberOrNil, Kind::InstanceOrNil];
        let variable = self.variable(|variable| kinds.contains(&variable.kind));
        variable.map_or_else(|| self.field(Kind::Any, 0), |(name, _)| name)
    }

    /// A condition that holds once, now and then, or from some time on.
    pub(super) fn rare_condition(&mut self) -> String {
        let time = self.random.u32(self.duration / 3..self.duration);
        match self.random.u32(..5) {
            0..2 => format!("(tick == {time})"),
            2 => format!("(tick > {time})"),
            3 => format!("((tick > {time}) and (beat == 1))"),
            _ => "(beat == 2)".to_owned(),
        }
    }
}
