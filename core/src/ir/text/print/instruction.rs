//! Prints one instruction. What follows an opcode depends on its form alone.

use core::fmt::{self, Display, Formatter};

use hashbrown::HashSet;

use super::declarations::Catalogue;
use super::series;
use super::usage::is_whole;
use crate::ir::text::inference::{
    ResultType, declared_operand, field_type, peer, result_type, usual_reason,
};
use crate::ir::text::{Constant, Source};
use crate::ir::{
    Block, Check, Form, Function, Instruction, Opcode, Reason, Schema, SiteId, Slot, State, Type,
    TypeSet, Value,
};

pub(super) struct Writer<'a> {
    pub(super) function: &'a Function,
    pub(super) schema: &'a Schema,
    pub(super) source: &'a Source,
    pub(super) catalogue: &'a Catalogue<'a>,
}

impl Writer<'_> {
    pub(super) fn parameters_of(&self, block: Block) -> &[Value] {
        if self.function.blocks.has(block) { self.function.parameters(block) } else { &[] }
    }

    /// An operand. A constant shows its type unless that is the one it would be read with.
    pub(super) fn operand(&self, value: Value, context: Option<Type>) -> impl Display {
        fmt::from_fn(move |f| {
            let floating = self
                .function
                .instructions
                .get(value)
                .filter(|instruction| instruction.opcode.is_floating());
            let Some(instruction) = floating else {
                return f.write_str(&self.source.values.name(value));
            };
            let (name, constant) = (
                instruction.opcode.name(),
                Constant { ty: instruction.ty, bits: instruction.bits() },
            );
            let apparent = match instruction.opcode {
                Opcode::Pinned => return write!(f, "{name}({})", instruction.pinned_number()),
                Opcode::SlotAddress => {
                    return write!(
                        f,
                        "{name}({})",
                        self.source.slots.name(instruction.stack_slot())
                    );
                }
                Opcode::Removed => {
                    return write!(
                        f,
                        "{name}({}, {})",
                        self.catalogue.kind(instruction.object_kind()),
                        instruction.bits()
                    );
                }
                Opcode::Object => {
                    let keyword = if instruction.is_handle() { "handle " } else { "" };
                    write!(f, "{name}({keyword}{:#x})", instruction.bits())
                        .map(|()| Type::Traced)?
                }
                _ if instruction.ty == Type::Bool => return constant.fmt(f),
                _ => constant.fmt(f).map(|()| constant.apparent_type())?,
            };
            if context.unwrap_or(apparent) == instruction.ty {
                Ok(())
            } else {
                write!(f, ":{}", instruction.ty)
            }
        })
    }

    fn operand_of(&self, user: &Instruction, index: usize) -> impl Display {
        let operands = self.function.operands(user);
        let context = match peer(user.opcode.form(), index) {
            None => declared_operand(self.function, self.schema, user, index),
            Some(peer) => self.function.instructions.get(operands[peer]).map(|instruction| {
                let follows =
                    peer > index && matches!(instruction.opcode, Opcode::Constant | Opcode::Object);
                // Of two constants, the first must say the type: no constant is void.
                if follows { Type::Void } else { instruction.ty }
            }),
        };
        self.operand(operands[index], context)
    }

    /// A site in `defined_sites` is given by its name alone.
    pub(super) fn instruction(
        &self,
        f: &mut Formatter<'_>,
        value: Value,
        block: Option<Block>,
        defined_sites: &mut HashSet<SiteId>,
    ) -> fmt::Result {
        let Some(instruction) = self
            .function
            .instructions
            .get(value)
            .filter(|instruction| !instruction.opcode.is_floating())
        else {
            return self.operand(value, None).fmt(f);
        };
        if instruction.ty != Type::Void || instruction.opcode == Opcode::State {
            write!(f, "{} = ", self.source.values.name(value))?;
        } else if self.source.shows(&self.source.values, value) {
            write!(f, "{}: ", self.source.values.name(value))?;
        }
        f.write_str(instruction.opcode.name())?;
        if result_type(instruction.opcode.form()) == ResultType::Stated {
            write!(f, ".{}", instruction.ty)?;
        }
        if !is_whole(self.function, instruction) {
            return f.write_str(" ?");
        }
        self.arguments(f, value, instruction)?;
        if let Some(block) = block.filter(|_| instruction.opcode.is_terminator()) {
            self.edges(f, block, instruction)?;
        }
        if let Some(site) = instruction.site() {
            self.site(f, site, instruction.opcode, defined_sites)?;
        }
        match self.function.position(value) {
            0 => Ok(()),
            position => write!(f, " @{position}"),
        }
    }

    fn arguments(
        &self,
        f: &mut Formatter<'_>,
        value: Value,
        instruction: &Instruction,
    ) -> fmt::Result {
        let count = self.function.operands(instruction).len();
        let operands = series((0..count).map(|index| self.operand_of(instruction, index)));
        let variable = || self.source.variables.name(instruction.variable());
        match instruction.opcode.form() {
            Form::Compare => write!(f, " {} {operands}", instruction.condition().name()),
            Form::FloatCompare => write!(f, " {} {operands}", instruction.float_condition().name()),
            Form::Checked | Form::Overflows => {
                write!(f, " {} {operands}", instruction.arithmetic().name())
            }
            form if form.is_access() || matches!(form, Form::Address | Form::Prefetch) => {
                self.memory(f, instruction)
            }
            Form::Borrow => {
                write!(f, " {operands}{}", self.catalogue.in_class(instruction.alias_class()))
            }
            Form::Get | Form::Unset => write!(f, " {}", variable()),
            Form::Set => write!(f, " {}, {operands}", variable()),
            Form::State => self.state(f, State(value)),
            Form::Call | Form::TailCall => {
                write!(f, " {}({operands})", self.catalogue.callee(instruction.callee()))
            }
            Form::Boxing => {
                write!(f, " {}({operands})", self.catalogue.rule(instruction.box_rule()))
            }
            Form::Assume => write!(f, " {}", instruction.assumption().0),
            Form::TypeTest | Form::HasType => {
                write!(f, " {operands}, {:#x}", instruction.types().0)
            }
            Form::Drop if instruction.types() != TypeSet::ANY => {
                write!(f, " {operands}, {:#x}", instruction.types().0)
            }
            Form::Allocate => {
                write!(f, " {}({operands})", self.catalogue.kind(instruction.object_kind()))
            }
            Form::Expect => write!(
                f,
                " {} {operands}, {:#x}",
                instruction.promise().name(),
                instruction.immediate
            ),
            Form::Count => write!(f, " {}", instruction.count()),
            Form::Note => match self.schema.symbols.get(instruction.symbol()) {
                Some(text) => write!(f, " {text:?}"),
                None => write!(f, " {}", instruction.symbol()),
            },
            _ if count == 0 => Ok(()),
            _ => write!(f, " {operands}"),
        }
    }

    fn memory(&self, f: &mut Formatter<'_>, instruction: &Instruction) -> fmt::Result {
        write!(f, " [{}", self.operand_of(instruction, 0))?;
        if instruction.opcode == Opcode::Address {
            write!(f, " + {}*{}", self.operand_of(instruction, 1), instruction.scale().name())?;
        }
        match instruction.offset() {
            0 => f.write_str("]")?,
            offset @ 1.. => write!(f, " + {offset}]")?,
            offset => write!(f, " - {}]", offset.unsigned_abs())?,
        }
        if instruction.opcode.form().is_access() {
            for index in 1..instruction.opcode.arity() {
                write!(f, ", {}", self.operand_of(instruction, index))?;
            }
            f.write_str(&self.catalogue.in_class(instruction.alias_class()))?;
        }
        Ok(())
    }

    fn edges(&self, f: &mut Formatter<'_>, block: Block, instruction: &Instruction) -> fmt::Result {
        let count = self.function.blocks[block].edges.len() as u32;
        let edge = |number| self.edge(block, number);
        match instruction.opcode.form() {
            Form::Jump => write!(f, " {}", series((0..count).map(edge))),
            Form::Branch => write!(f, ", {}", series((0..count).map(edge))),
            Form::Switch => {
                let cases = self.function.cases(instruction).iter().copied().map(edge);
                write!(f, ", {}, [{}]", edge(0), series(cases))
            }
            _ => Ok(()),
        }
    }

    fn edge(&self, block: Block, number: u32) -> impl Display {
        let edges = self.function.blocks[block].edges.of(&self.function.edges);
        fmt::from_fn(move |f| {
            let Some(edge) = edges.get(number as usize) else { return write!(f, "edge{number}") };
            f.write_str(&self.source.blocks.name(edge.target))?;
            let parameters = self.parameters_of(edge.target);
            let arguments = self.function.list(edge.arguments).iter().enumerate();
            let arguments = series(arguments.map(|(index, &argument)| {
                self.operand(
                    argument,
                    parameters.get(index).map(|&parameter| self.function[parameter].ty),
                )
            }));
            if edge.arguments.is_empty() { Ok(()) } else { write!(f, "({arguments})") }
        })
    }

    fn state(&self, f: &mut Formatter<'_>, state: State) -> fmt::Result {
        let data = self.function.state(state);
        if data.lists_owned() {
            f.write_str(" owns")?;
        } else {
            write!(f, "({}, {})", data.function, data.position)?;
        }
        if let Some(frame) = data.snapshot_of() {
            write!(f, " snapshot {}({})", self.source.frames.name(frame), data.len)?;
        } else {
            let slots: alloc::vec::Vec<_> = self.function.slots(state).collect();
            write!(f, " [{}]", series(slots.iter().map(|&slot| self.slot(slot, None))))?;
        }
        for (keyword, count) in [("locals", data.locals), ("cells", data.cells)] {
            if count != 0 {
                write!(f, " {keyword} {count}")?;
            }
        }
        if !data.handlers.is_empty() {
            let handlers = self.function.handlers(state).iter().map(|handler| {
                fmt::from_fn(move |f| write!(f, "({}, {})", handler.position, handler.stack_height))
            });
            write!(f, " handlers [{}]", series(handlers))?;
        }
        if let Some(parent) = data.parent {
            write!(f, " parent {}", self.source.values.name(parent.value()))?;
        }
        for (object, fields) in self.function.removed_objects(state) {
            let kind = self.function[object].object_kind();
            let fields = (fields.iter().enumerate())
                .map(|(index, &field)| self.slot(field, field_type(self.schema, kind, index)));
            write!(f, " where {} = [{}]", self.operand(object, None), series(fields))?;
        }
        Ok(())
    }

    fn slot(&self, slot: Slot, context: Option<Type>) -> impl Display {
        fmt::from_fn(move |f| match slot {
            Slot::Dead => f.write_str("_"),
            Slot::Value(value) => self.operand(value, context).fmt(f),
            Slot::Unsigned(value) => write!(f, "unsigned({})", self.operand(value, None)),
            Slot::Boxed(value, rule) => {
                let raw = self.schema.boxings.get(rule.index()).map(|boxing| boxing.raw);
                write!(f, "box {}({})", self.catalogue.rule(rule), self.operand(value, raw))
            }
        })
    }

    fn site(
        &self,
        f: &mut Formatter<'_>,
        id: SiteId,
        opcode: Opcode,
        defined: &mut HashSet<SiteId>,
    ) -> fmt::Result {
        let is_named = self.source.shows(&self.source.sites, id);
        let Some(site) = self.function.sites.get(id).filter(|_| defined.insert(id) || !is_named)
        else {
            return write!(f, " via {}", self.source.sites.name(id));
        };
        if let Some(state) = site.state {
            write!(f, " at {}", self.source.values.name(state.value()))?;
        }
        if site.state.is_none() || site.reason != usual_reason(opcode) {
            write!(f, " because {}", site.reason.name())?;
        }
        if let Reason::Custom(number) = site.reason {
            write!(f, "({number})")?;
        }
        if let Some(text) =
            self.schema.symbols.get(site.description).filter(|text| !text.is_empty())
        {
            write!(f, " {text:?}")?;
        }
        if let Some(name) = site.name {
            write!(f, " name {name}")?;
        }
        if let Some(guilty) = site.guilty {
            write!(f, " blame {}", self.operand(guilty, None))?;
        }
        if site.check == Check::Implicit {
            f.write_str(" implicit")?;
        }
        let reported = self.function.reported_site(id);
        if reported != id && self.source.shows(&self.source.sites, reported) {
            write!(f, " reports {}", self.source.sites.name(reported))?;
        }
        if is_named { write!(f, " as {}", self.source.sites.name(id)) } else { Ok(()) }
    }
}
