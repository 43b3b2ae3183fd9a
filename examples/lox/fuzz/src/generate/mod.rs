//! Writes Lox programs that end soon, and that change what the JIT has relied on while they are hot.
//!
//! Each variable keeps to a [`Kind`], which is loose enough for types, shapes and callees to change
//! and tight enough that a program fails only where it is meant to. Each block has an allowance of
//! steps, which its loops and calls spend. A function of any signature costs more than all that it
//! calls, so no assignment can make a cycle of calls. The global `tick` counts the main loops'
//! iterations, and tells changes when to happen.
//!
//! The shrinker relies on the layout: a statement to a line, braces at the ends of lines, every
//! operation in parentheses, and all that bounds a loop in the line of its keyword.

mod declarations;
mod expressions;
mod kinds;
mod statements;

use fastrand::Rng;
use kinds::{Access, Kind, Signature, Variable};
use statements::{STATEMENTS, Statement};

/// What every program starts with. `note` makes a number observable without printing it, and `tame`
/// keeps one from sticking at infinity or NaN. `report` prints the low digits of the sum too.
const PRELUDE: &str = "\
var tick = 0;
var beat = 0;
var sum = 0;
fun note(x) { if (x > -100000 and x < 100000) sum = sum + x; else sum = sum + 0.37; }
fun tame(x) { if (x > -1000 and x < 1000) return x; return 7; }
fun report() { print sum; print sum - (sum + 6755399441055744 - 6755399441055744); }
class Empty {}
";

/// The program for a seed.
pub fn generate(seed: u64) -> String {
    let mut generator = Generator::new(seed);
    generator.program();
    generator.text
}

/// Where `return` would go.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    Script,
    /// A function that holds a main loop, and so must not return early.
    Driver,
    Initializer,
    Returning(Kind),
}

/// What holds at one place in the program, and is restored at the end of a block.
#[derive(Clone, Copy)]
struct Place {
    body: Body,
    /// The steps that one execution of the rest of the block may take.
    allowance: u32,
    depth: usize,
    is_in_subclass: bool,
}

struct Generator {
    random: Rng,
    text: String,
    place: Place,
    /// Outermost first.
    variables: Vec<Variable>,
    signatures: Vec<Signature>,
    /// Each program favours a few statements and lacks others, so that some have no calls in their
    /// loops, some no stores, and so on.
    statements: Vec<Statement>,
    /// How many ticks the program lasts.
    duration: u32,
    /// Whether the program has statements that end it early.
    is_doomed: bool,
    names: u32,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut statements = Vec::new();
        for &(weight, statement) in STATEMENTS {
            let favour = [0, 1, 1, 4][random.usize(..4)];
            statements.extend(std::iter::repeat_n(statement, weight * favour));
        }
        statements.push(Self::declare_variable);
        Self {
            text: PRELUDE.to_owned(),
            place: Place { body: Body::Script, allowance: 0, depth: 0, is_in_subclass: false },
            variables: Vec::new(),
            signatures: Signature::table(&mut random),
            statements,
            duration: if random.bool() { random.u32(20..120) } else { random.u32(450..900) },
            is_doomed: random.u32(..3) == 0,
            names: 0,
            random,
        }
    }

    fn program(&mut self) {
        self.foundation();
        for _ in 0..self.random.u32(3..14) {
            self.place.allowance = 20;
            match self.random.u32(..8) {
                0..3 => self.declare_variable(),
                3..5 => self.declare_function(),
                5..7 => self.declare_class(),
                _ => self.declare_recursion(),
            }
        }
        let phases = self.random.u32(1..3);
        for _ in 0..phases {
            self.phase(self.duration / phases);
        }
        self.observe_from(0);
        self.line("report();");
    }

    /// Spends `ticks`: at top level, or in a function that is called once or many times.
    fn phase(&mut self, ticks: u32) {
        let calls = self.pick(&[1, 1, 3, ticks / 4, ticks / 2]);
        if self.chance(30) {
            return self.main_loop(ticks);
        }
        let name = self.name("drive");
        self.block(&format!("fun {name}()"), |this| {
            this.place.body = Body::Driver;
            this.main_loop(ticks / calls);
        });
        self.line(&format!("for (var call = 0; call < {calls}; call = call + 1) {name}();"));
    }

    fn main_loop(&mut self, ticks: u32) {
        let outer_variables = self.variables.len();
        self.place.allowance = 20;
        for _ in 0..self.random.u32(1..5) {
            self.declare_variable();
        }
        let period = self.pick(&[3, 7, 31, 101]);
        self.counted_loop(ticks, |this| {
            this.line("tick = tick + 1;");
            this.line(&format!("if ((beat = beat + 1) >= {period}) beat = 0;"));
            this.place.allowance = this.pick(&[12, 30, 60, 120]);
            this.statements(2..8);
            for _ in 0..this.random.u32(..3) {
                this.change_rarely();
            }
            if this.is_doomed {
                this.fail_late();
            }
            this.statements(0..3);
            if this.chance(60) {
                this.observe_from(outer_variables);
            }
            if this.chance(40) {
                this.line("if (beat == 0) report();");
            }
        });
        self.observe_from(outer_variables);
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn bind(&mut self, name: &str, kind: Kind, access: Access) {
        self.variables.push(Variable { name: name.to_owned(), kind, access });
    }

    /// Takes `steps` from the allowance, if it has that many.
    fn spend(&mut self, steps: u32) -> bool {
        self.place.allowance.checked_sub(steps).map(|rest| self.place.allowance = rest).is_some()
    }

    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.place.depth));
    }

    /// Writes `head { ... }`. Its variables and its changes to the place end with it.
    fn block(&mut self, head: &str, contents: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{").trim_start());
        let (place, variables) = (self.place, self.variables.len());
        self.place.depth += 1;
        contents(self);
        self.place = place;
        self.variables.truncate(variables);
        self.line("}");
    }
}
