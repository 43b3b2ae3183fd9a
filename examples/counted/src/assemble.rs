//! Reads a program's text.

use std::collections::HashMap;
use std::fmt;

use super::program::{Binary, Class, Function, Literal, Op, Program};
use super::value::Complaint;

/// The lines of a file, whether LF, CRLF or CR ends them.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// The most parameters, fields, items or arguments in one place.
pub(super) const MOST_VALUES: usize = 64;

/// Why a text is no program.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct AssemblyError {
    /// The line, counted from one.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

impl fmt::Display for AssemblyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.cause)
    }
}

impl std::error::Error for AssemblyError {}

/// Numbers names in the order of their first mention.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn number(&mut self, name: &str) -> usize {
        let next = self.0.len();
        *self.0.entry(name.into()).or_insert(next)
    }
}

/// The function being read.
#[derive(Default)]
struct Body {
    function: Function,
    locals: Names,
    cells: Names,
    labels: Names,
    /// The position of each label that has one.
    positions: HashMap<usize, usize>,
    /// Beside the code.
    lines: Vec<usize>,
}

#[derive(Default)]
struct Assembler {
    program: Program,
    globals: Names,
    members: Names,
    classes: HashMap<String, usize>,
    body: Option<Body>,
    line: usize,
}

impl Program {
    /// Reads a program, and checks its use of the stack.
    pub fn assemble(text: &str) -> Result<Self, AssemblyError> {
        let mut assembler = Assembler::default();
        for (number, line) in lines(text.trim_start_matches('\u{feff}')).enumerate() {
            assembler.line = number + 1;
            let code = line.split('#').next().unwrap_or_default();
            if code
                .split_whitespace()
                .next()
                .is_some_and(|word| ["function", "generator", "class"].contains(&word))
            {
                assembler.finish_function()?;
            }
            assembler.read(code).map_err(|cause| AssemblyError { line: number + 1, cause })?;
        }
        assembler.finish_function()?;
        let Assembler { mut program, globals, line, .. } = assembler;
        program.globals.resize(globals.0.len(), None);
        let main = globals.0.get("main").and_then(|&global| program.globals[global]);
        let cause =
            || AssemblyError { line: line.max(1), cause: "there is no function `main`".into() };
        Ok(Program { main: main.ok_or_else(cause)?, ..program })
    }
}

fn parse<T: std::str::FromStr>(word: &str, what: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("expected {what}, found {word:?}"))
}

fn within_limit(count: usize) -> Result<usize, String> {
    (count <= MOST_VALUES)
        .then_some(count)
        .ok_or(format!("{count} values are more than the limit of {MOST_VALUES}"))
}

fn literal(word: &str) -> Result<Literal, String> {
    match word {
        "nil" => Ok(Literal::Nil),
        _ => word
            .parse()
            .map(Literal::Int)
            .or_else(|_| parse(word, "a number or nil").map(Literal::Real)),
    }
}

impl Assembler {
    fn read(&mut self, line: &str) -> Result<(), String> {
        let is_gap = |character: char| character.is_whitespace() || "(),".contains(character);
        for (number, statement) in line.split(';').enumerate() {
            let words: Vec<_> = statement.split(is_gap).filter(|word| !word.is_empty()).collect();
            match words[..] {
                ["class", name, ref fields @ ..] if number == 0 => self.class(name, fields)?,
                [kind @ ("function" | "generator"), name, ref parameters @ ..] if number == 0 => {
                    self.function(name, parameters, kind == "generator")?;
                }
                _ => self.statement(&words)?,
            }
        }
        Ok(())
    }

    fn class(&mut self, name: &str, fields: &[&str]) -> Result<(), String> {
        within_limit(fields.len())?;
        if self.classes.insert(name.into(), self.program.classes.len()).is_some() {
            return Err(format!("class {name:?} is defined twice"));
        }
        let fields = fields.iter().map(|field| self.members.number(field)).collect();
        self.program.classes.push(Class { name: name.into(), fields, ..Class::default() });
        Ok(())
    }

    fn class_named(&self, name: &str) -> Result<usize, String> {
        self.classes.get(name).copied().ok_or(format!("no class {name:?} has been defined"))
    }

    fn function(
        &mut self,
        name: &str,
        parameters: &[&str],
        is_generator: bool,
    ) -> Result<(), String> {
        self.publish(name)?;
        let mut body = Body::default();
        body.function = Function {
            name: name.into(),
            is_generator,
            parameters: within_limit(parameters.len())?,
            ..body.function
        };
        let mut prologue = String::new();
        for (number, parameter) in parameters.iter().enumerate() {
            let (name, default) = parameter
                .split_once('=')
                .map_or((*parameter, None), |parts| (parts.0, Some(parts.1)));
            if body.locals.number(name) != number {
                return Err(format!("there are two parameters {name:?}"));
            } else if default.is_none() && !body.function.defaults.is_empty() {
                return Err(format!("{name:?} follows a parameter with a default, and has none"));
            }
            body.function.defaults.extend(default.map(literal).transpose()?);
            if let Some(cell) = name.strip_prefix('&') {
                body.cells.number(cell);
                prologue += &format!("get {name}; link {cell};");
            }
        }
        self.body = Some(body);
        self.read(&(prologue + if is_generator { "nil; yield; pop" } else { "" }))
    }

    /// Makes the next function a global or a method.
    fn publish(&mut self, name: &str) -> Result<(), String> {
        let function = self.program.functions.len();
        let is_new = if let Some((class, method)) = name.split_once('.') {
            let (class, member) = (self.class_named(class)?, self.members.number(method));
            let class = &mut self.program.classes[class];
            class.finalizer = class.finalizer.or((method == "finalize").then_some(function));
            class.methods.push((member, function));
            class.method(member) == Some(function)
        } else {
            let global = self.globals.number(name);
            self.program.globals.resize(self.globals.0.len(), None);
            self.program.globals[global].replace(function).is_none()
        };
        if is_new { Ok(()) } else { Err(format!("{name:?} is defined twice")) }
    }

    fn statement(&mut self, mut words: &[&str]) -> Result<(), String> {
        if words.is_empty() {
            return Ok(());
        }
        let body = self.body.as_mut().ok_or("expected `function`, `generator` or `class`")?;
        while let Some(label) = words.first().and_then(|word| word.strip_suffix(':')) {
            if body.positions.insert(body.labels.number(label), body.function.code.len()).is_some()
            {
                return Err(format!("label {label:?} is defined twice"));
            }
            words = &words[1..];
        }
        let op = match *words {
            [] => return Ok(()),
            ["cells", ref names @ ..] => {
                if body.function.code.iter().any(|op| op.target().is_some())
                    || !body.positions.is_empty()
                {
                    return Err("cells must be declared before any label or jump".into());
                }
                for name in names {
                    body.function.code.extend([Op::NewCell, Op::Link(body.cells.number(name))]);
                }
                body.lines.resize(body.function.code.len(), self.line);
                return Ok(());
            }
            [name] if let Some(text) = expansion(name, body.function.code.len()) => {
                return self.read(&text);
            }
            ["yield"] if !body.function.is_generator => {
                return Err("only a generator can yield".into());
            }
            [name] => plain(name)
                .ok_or(format!("unknown instruction {name:?}, or it lacks its operand"))?,
            [name, operand] => self.with_operand(name, operand)?,
            [name, ..] => return Err(format!("{name:?} has too many operands")),
        };
        let body = self.body.as_mut().expect("it was there above");
        body.function.code.push(op);
        body.lines.push(self.line);
        Ok(())
    }

    fn with_operand(&mut self, name: &str, operand: &str) -> Result<Op, String> {
        let count = || parse(operand, "a count").and_then(within_limit);
        if name == "new" {
            let class = self.class_named(operand)?;
            return Ok(Op::New(class, self.program.classes[class].fields.len()));
        }
        let Body { locals, cells, labels, .. } =
            self.body.as_mut().expect("a statement has a function");
        Ok(match (name, cells.0.get(operand).copied()) {
            ("int", _) => Op::Push(Literal::Int(parse(operand, "a 32-bit integer")?)),
            ("real", _) => Op::Push(Literal::Real(parse(operand, "a number")?)),
            ("get", Some(cell)) => Op::GetCell(cell),
            ("set", Some(cell)) => Op::SetCell(cell),
            ("take", Some(cell)) => Op::TakeCell(cell),
            ("link", Some(cell)) => Op::Link(cell),
            ("capture", Some(cell)) => Op::Capture(cell),
            ("take" | "link" | "capture", None) => return Err(format!("{operand:?} is no cell")),
            ("get", None) => Op::Get(locals.number(operand)),
            ("set", None) => Op::Set(locals.number(operand)),
            ("unset", None) => Op::Unset(locals.number(operand)),
            ("get_global", _) => Op::GetGlobal(self.globals.number(operand)),
            ("set_global", _) => Op::SetGlobal(self.globals.number(operand)),
            ("get_field", _) => Op::GetField(self.members.number(operand)),
            ("set_field", _) => Op::SetField(self.members.number(operand)),
            ("method", _) => Op::Method(self.members.number(operand)),
            ("tuple", _) => Op::Tuple(count()?),
            ("list", _) => Op::List(count()?),
            ("call", _) => Op::Call(count()?),
            ("call_method", _) => Op::CallMethod(count()?),
            ("jump", _) => Op::Jump(labels.number(operand)),
            ("jump_if", _) => Op::Branch(true, labels.number(operand)),
            ("jump_unless", _) => Op::Branch(false, labels.number(operand)),
            ("try", _) => Op::Try(labels.number(operand)),
            ("send", _) => Op::Send(labels.number(operand)),
            ("throw", _) => Op::Throw(labels.number(operand)),
            _ => {
                return Err(format!("unknown instruction {name:?}, or it cannot take {operand:?}"));
            }
        })
    }

    fn finish_function(&mut self) -> Result<(), AssemblyError> {
        let Some(Body { mut function, locals, cells, positions, mut lines, labels }) =
            self.body.take()
        else {
            return Ok(());
        };
        function.code.extend([Op::Push(Literal::Nil), Op::Return]);
        lines.resize(function.code.len(), lines.last().copied().unwrap_or(self.line));
        for (op, &line) in function.code.iter_mut().zip(&lines) {
            let Some(target) = op.target_mut() else { continue };
            let name =
                || labels.0.iter().find(|label| label.1 == target).map_or("", |label| label.0);
            let undefined =
                || AssemblyError { line, cause: format!("there is no label {:?}", name()) };
            *target = *positions.get(target).ok_or_else(undefined)?;
        }
        (function.locals, function.cells) = (locals.0.len(), cells.0.len());
        let flow = function.analyse().map_err(|error| AssemblyError {
            line: lines[error.position],
            cause: error.cause.to_string(),
        })?;
        self.program.functions.push(Function { flow, ..function });
        Ok(())
    }
}

fn plain(name: &str) -> Option<Op> {
    Some(match name {
        "nil" => Op::Push(Literal::Nil),
        "pop" => Op::Pop,
        "dup" => Op::Dup,
        "add" => Op::Binary(Binary::Add),
        "subtract" => Op::Binary(Binary::Subtract),
        "multiply" => Op::Binary(Binary::Multiply),
        "remainder" => Op::Binary(Binary::Remainder),
        "less" => Op::Binary(Binary::Less),
        "equal" => Op::Binary(Binary::Equal),
        "bind" => Op::Bind,
        "get_item" => Op::GetItem,
        "set_item" => Op::SetItem,
        "append" => Op::Append,
        "length" => Op::Length,
        "return" => Op::Return,
        "end_try" => Op::EndTry,
        "raise" => Op::Raise,
        "reraise" => Op::Reraise,
        "yield" => Op::Yield,
        "print" => Op::Print,
        "collect" => Op::Collect,
        _ => return None,
    })
}

/// The instructions that stand for others. Their labels end in `n`, which is unique.
fn expansion(name: &str, n: usize) -> Option<String> {
    let (closed, ignored) = (Complaint::Closed as i32, Complaint::IgnoredClose as i32);
    let delegate = |start: &str| {
        format!(
            "set %value; set %inner; {start}
             %send{n}: get %inner; get %value; send %done{n}; set %value;
             %yield{n}: try %thrown{n}; get %value; yield; set %value; end_try; jump %send{n};
             %thrown{n}: set %value; get %inner; get %value; throw %done{n}; set %value; jump %yield{n};
             %done{n}: unset %inner; unset %value"
        )
    };
    Some(match name {
        "delegate" => delegate(""),
        "yield_and_delegate" => delegate(&format!("jump %yield{n};")),
        "close" => format!(
            "set %inner; try %failed{n}; get %inner; int {closed}; throw %done{n}; int {ignored}; raise;
             %failed{n}: dup; int {closed}; equal; jump_if %closed{n}; reraise;
             %done{n}: end_try; %closed{n}: pop; unset %inner"
        ),
        _ => return None,
    })
}
