//! The log of what the passes did and declined to do.

use alloc::vec::Vec;
use core::fmt;

use super::Passes;
use crate::ir::text::{Printer, Source};
use crate::ir::{Callee, Function, Locals, Opcode, Schema, Symbol, Value};

/// What a pass did with an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Verdict {
    /// It is gone.
    Removed,
    /// It is gone from a loop, since the same runs before the loop.
    Hoisted,
    /// It runs later, or on fewer paths.
    Delayed,
    /// It does something cheaper.
    Changed,
    /// The callee's body took its place.
    Inlined,
    /// It stays as it is.
    Refused,
}

/// Why.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cause {
    /// In the compiler's words.
    Core(&'static str),
    /// In the embedder's.
    Embedder(Symbol),
}

/// The call that an inlining decision is about.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct CallSite {
    /// The inlined function that makes the call, unless it is the one being compiled.
    pub caller: Option<Callee>,
    /// The function called.
    pub callee: Callee,
    /// The estimated bytes of its specialized body, if the decision got that far.
    pub cost: Option<u32>,
}

/// One line of the log.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Remark {
    /// The pass that speaks.
    pub pass: Passes,
    /// What it did.
    pub verdict: Verdict,
    /// To which instruction. One that left a callee before that was inlined has no number here.
    pub value: Option<Value>,
    /// What that instruction was.
    pub opcode: Opcode,
    /// Its source position.
    pub position: u32,
    /// Why.
    pub cause: Cause,
    /// For the inliner's remarks.
    pub call: Option<CallSite>,
}

impl Remark {
    /// The remark as a line of text, with the schema's names quoted. For names that a builder declared, give it
    /// [`Function::schema`].
    pub fn display<'a>(&'a self, schema: &'a Schema) -> impl fmt::Display + 'a {
        self.line(schema, None)
    }

    /// The same, with the names that a text gave to the values.
    pub fn display_with<'a>(&'a self, printer: &'a Printer<'_>) -> impl fmt::Display + 'a {
        self.line(&printer.declared, Some(printer.source()))
    }

    fn line<'a>(
        &'a self,
        schema: &'a Schema,
        source: Option<&'a Source>,
    ) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            let verdict = ["removed", "hoisted", "delayed", "changed", "inlined", "refused"]
                [self.verdict as usize];
            self.pass
                .name()
                .chars()
                .try_for_each(|character| write!(f, "{}", character.to_ascii_lowercase()))?;
            write!(f, ": {verdict} {}", self.opcode.name())?;
            self.value.map_or(Ok(()), |value| match source {
                Some(source) => write!(f, " {}", source.value_name(value)),
                None => write!(f, " {value}"),
            })?;
            write!(f, " @{}", self.position)?;
            if let Some(CallSite { caller, callee, cost }) = self.call {
                let name = |callee| schema.callees.get(callee).map_or("?", |callee| &callee.name);
                write!(f, " of {:?}", name(callee))?;
                caller.map_or(Ok(()), |caller| write!(f, " in {:?}", name(caller)))?;
                cost.map_or(Ok(()), |cost| write!(f, ", {cost} bytes"))?;
            }
            match self.cause {
                Cause::Core(cause) => write!(f, ": {cause}"),
                Cause::Embedder(symbol) => {
                    write!(f, ": {:?}", schema.symbols.get(symbol).map_or("?", |text| text))
                }
            }
        })
    }
}

pub(super) const NEVER_ESCAPES: &str = "it does not escape";

/// The remarks on the function compiled last, in order.
#[derive(Default, Debug)]
pub struct Log {
    pub(super) remarks: Vec<Remark>,
    /// Each allocation that escape analysis has put in place of another, and the remark on that other.
    pub(super) stand_ins: Vec<(Value, usize)>,
    /// The function's, which remarks may name.
    pub(crate) locals: Locals,
}

impl Log {
    /// Every remark.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// The remarks, a line each.
    pub fn display<'a>(&'a self, schema: &'a Schema) -> impl fmt::Display + 'a {
        fmt::from_fn(|f| {
            let schema = schema.with_locals(&self.locals);
            self.remarks.iter().try_for_each(|remark| writeln!(f, "  {}", remark.display(&schema)))
        })
    }

    /// How many calls were inlined.
    pub fn inlined_calls(&self) -> usize {
        self.remarks.iter().filter(|remark| remark.verdict == Verdict::Inlined).count()
    }

    /// How many guards, overflow checks and patch points were removed or hoisted.
    pub fn guards_removed(&self) -> usize {
        self.count_gone(&[Opcode::Guard, Opcode::Checked, Opcode::Assume])
    }

    /// How many allocations were removed on every path.
    pub fn allocations_removed(&self) -> usize {
        self.count_gone(&[Opcode::Allocate])
    }

    fn count_gone(&self, opcodes: &[Opcode]) -> usize {
        let is_gone =
            |remark: &&Remark| matches!(remark.verdict, Verdict::Removed | Verdict::Hoisted);
        self.remarks
            .iter()
            .filter(is_gone)
            .filter(|remark| opcodes.contains(&remark.opcode))
            .count()
    }

    pub(crate) fn clear(&mut self) {
        self.remarks.clear();
        self.stand_ins.clear();
    }

    /// An allocation that was only put off counts as removed once all its stand-ins have proved dead.
    pub(super) fn note_dead_allocation(&mut self, function: &Function, value: Value) {
        let Some(index) = self.stand_ins.iter().position(|stand_in| stand_in.0 == value) else {
            return self.note(
                Passes::SIMPLIFY,
                Verdict::Removed,
                function,
                value,
                "nothing uses it",
            );
        };
        let (_, remark) = self.stand_ins.swap_remove(index);
        if self.stand_ins.iter().all(|stand_in| stand_in.1 != remark) {
            self.remarks[remark].verdict = Verdict::Removed;
            self.remarks[remark].cause = Cause::Core(NEVER_ESCAPES);
        }
    }

    /// Call it while the instruction is still what it was.
    #[inline(never)]
    pub(super) fn note(
        &mut self,
        pass: Passes,
        verdict: Verdict,
        function: &Function,
        value: Value,
        cause: &'static str,
    ) {
        let (opcode, position) = (function[value].opcode, function.position(value));
        self.remarks.push(Remark {
            pass,
            verdict,
            value: Some(value),
            opcode,
            position,
            cause: Cause::Core(cause),
            call: None,
        });
    }
}
