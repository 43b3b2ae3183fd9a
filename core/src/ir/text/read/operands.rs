//! Fills in what instructions refer to, once every value has its name and its type.

use alloc::vec::Vec;

use hashbrown::HashMap;

use super::cursor::Word;
use super::refusal;
use super::resolve::Resolver;
use super::syntax::{self, Operand, OwnSite, Statement, Subject, Term};
use crate::ir::text::Error;
use crate::ir::text::constant::Literal;
use crate::ir::text::inference::{declared_operand, field_type, peer, usual_reason};
use crate::ir::{
    Block, Edge, Fault, Instruction, Opcode, Point, Site, SiteId, Slot, Slots, State, StateId,
    Type, Value,
};
use crate::table::Span;

impl Operand<'_> {
    /// Whether its type is the same wherever it stands.
    pub(super) fn is_typed(&self) -> bool {
        let is_flexible = matches!(self.term, Term::Constant(_) | Term::Object { .. });
        self.ty.is_some() || !is_flexible || matches!(self.term, Term::Constant(Literal::Bool(_)))
    }
}

impl Resolver<'_> {
    pub(super) fn type_of(
        &self,
        operand: &Operand<'_>,
        context: Option<Type>,
    ) -> Result<Type, Error> {
        let apparent = match operand.term {
            Term::Value(word) => self.function[self.value(word)?].ty,
            Term::Constant(literal) => literal.apparent_type(),
            Term::Object { .. } => Type::Traced,
            Term::Pinned(_) | Term::Slot(_) => Type::I64,
            Term::Removed(ref kind, _) => {
                self.declarations.schema[self.declarations.kind(kind)?].ty
            }
        };
        Ok(operand.ty.or(context.filter(|_| !operand.is_typed())).unwrap_or(apparent))
    }

    /// The operand's value. A constant without a type of its own takes that of its `context`.
    pub(super) fn operand(
        &mut self,
        operand: &Operand<'_>,
        context: Option<Type>,
    ) -> Result<Value, Error> {
        let ty = self.type_of(operand, context)?;
        let floating = |opcode| Instruction::new(opcode, ty, []);
        let instruction = match operand.term {
            Term::Value(word) => return self.value(word),
            Term::Constant(literal) => {
                let bits = literal.bits(ty).map_err(|cause| cause.at(operand.location))?;
                floating(Opcode::Constant).with_bits(bits)
            }
            Term::Object { bits, is_handle: true } => Instruction::handle(ty, bits),
            Term::Object { bits, is_handle: false } => floating(Opcode::Object).with_bits(bits),
            Term::Pinned(number) => floating(Opcode::Pinned).with_immediate(number),
            Term::Removed(ref kind, number) => floating(Opcode::Removed)
                .with_bits(number)
                .with_immediate(self.declarations.kind(kind)?.0),
            Term::Slot(name) => {
                let slot = self.source.slots.find(name.text);
                let slot = slot.ok_or_else(|| name.undefined("stack slot"))?;
                floating(Opcode::SlotAddress).with_immediate(slot.0)
            }
        };
        let value = self.function.intern(instruction);
        self.source.values.place(value, operand.location);
        Ok(value)
    }

    pub(super) fn fill(
        &mut self,
        block: Block,
        value: Value,
        statement: &Statement<'_>,
    ) -> Result<(), Error> {
        let mut instruction = self.function[value];
        let operands = self.operands(&instruction, &statement.operands)?;
        if instruction.has_operand_list() {
            instruction = instruction.with_list(Span::append(&mut self.function.lists, operands));
        } else {
            instruction.args[..operands.len()].copy_from_slice(&operands);
        }
        if let Subject::State(state) = &statement.subject {
            instruction.immediate = self.state(state)?.0;
        }
        match statement.site.as_deref() {
            Some(syntax::Site::Own(site)) => {
                self.function.sites[instruction.site] = self.site(site, instruction.opcode)?;
                if let Some(name) = site.reports {
                    let reported = self.reported_site(name)?;
                    self.function.report_as(instruction.site, reported);
                }
            }
            Some(syntax::Site::Shared(name)) => {
                let site = self.source.sites.find(name.text);
                instruction.site = site.ok_or_else(|| name.undefined("site"))?;
            }
            None => {}
        }
        if instruction.opcode == Opcode::Assume {
            self.function.assumptions.push(instruction.assumption());
        }
        if instruction.opcode.is_terminator() {
            instruction = self.connect(block, instruction, &statement.edges)?;
        }
        self.function.instructions[value] = instruction;
        Ok(())
    }

    fn operands(
        &mut self,
        user: &Instruction,
        syntax: &[Operand<'_>],
    ) -> Result<Vec<Value>, Error> {
        let mut values: Vec<Value> = Vec::new();
        for (index, operand) in syntax.iter().enumerate() {
            let context = match peer(user.opcode.form(), index) {
                Some(peer) if peer < index => Some(self.function[values[peer]].ty),
                Some(peer) if syntax[peer].is_typed() => Some(self.type_of(&syntax[peer], None)?),
                _ => declared_operand(&self.function, &self.declarations.schema, user, index),
            };
            values.push(self.operand(operand, context)?);
        }
        Ok(values)
    }

    /// Gives a block its edges. The cases of a switch share an edge where they are equal.
    fn connect(
        &mut self,
        block: Block,
        terminator: Instruction,
        edges: &[syntax::Edge<'_>],
    ) -> Result<Instruction, Error> {
        let is_switch = terminator.opcode == Opcode::Switch;
        let first = self.function.edges.len();
        let mut numbers = HashMap::new();
        let mut cases = Vec::new();
        for edge in edges {
            let (target, arguments) = self.edge(edge)?;
            let next = (self.function.edges.len() - first) as u32;
            let number = *numbers.entry((target, arguments.clone())).or_insert(next);
            if number == next || !is_switch {
                let arguments = Span::append(&mut self.function.lists, arguments);
                self.function.edges.push(Edge { target, arguments });
            }
            cases.push(number);
        }
        self.function.blocks[block].edges = Span::new(first, self.function.edges.len());
        if !is_switch {
            return Ok(terminator);
        }
        Ok(terminator.with_list(Span::append(&mut self.function.cases, cases.into_iter().skip(1))))
    }

    fn edge(&mut self, edge: &syntax::Edge<'_>) -> Result<(Block, Vec<Value>), Error> {
        let target = self.source.blocks.find(edge.target.text);
        let target = target.ok_or_else(|| edge.target.undefined("label"))?;
        let arguments = edge.arguments.iter().enumerate().map(|(index, argument)| {
            let parameter = self.function.parameters(target).get(index);
            self.operand(argument, parameter.map(|&parameter| self.function[parameter].ty))
        });
        Ok((target, arguments.collect::<Result<_, _>>()?))
    }

    fn state_named(&self, word: Word<'_>) -> Result<State, Error> {
        let value = self.source.values.find(word.text).ok_or_else(|| word.undefined("state"))?;
        self.function.as_state(value).ok_or_else(|| word.is_not("a state"))
    }

    /// Nothing need define the site, since its own instructions may all be gone.
    fn reported_site(&mut self, name: Word<'_>) -> Result<SiteId, Error> {
        if let Some(site) = self.source.sites.find(name.text) {
            return Ok(site);
        }
        let site = self.function.sites.add(Site::default());
        self.source.sites.define(site, name.text, name.location).map(|()| site)
    }

    fn site(&mut self, site: &OwnSite<'_>, opcode: Opcode) -> Result<Site, Error> {
        Ok(Site {
            state: site.state.map(|word| self.state_named(word)).transpose()?,
            reason: site.reason.unwrap_or(usual_reason(opcode)),
            description: self.declarations.schema.intern(site.description.as_deref().unwrap_or("")),
            name: site.name,
            check: site.check,
            guilty: site.guilty.as_ref().map(|guilty| self.operand(guilty, None)).transpose()?,
        })
    }

    fn state(&mut self, state: &syntax::State<'_>) -> Result<StateId, Error> {
        let (len, slots) = match &state.slots {
            syntax::Slots::Listed(slots) => {
                let slots = slots.iter().map(|slot| self.slot(slot, None));
                let slots = slots.collect::<Result<Vec<_>, _>>()?;
                (slots.len(), Slots::Tree(self.function.states.intern_slots(&slots)))
            }
            syntax::Slots::Snapshot(name, len) => {
                let frame = self.source.frames.find(name.text);
                (*len as usize, Slots::Snapshot(frame.ok_or_else(|| name.undefined("frame"))?))
            }
        };
        let parent = state.parent.map(|word| self.state_named(word)).transpose()?;
        let syntax::State { function, position, locals, cells, ref handlers, .. } = *state;
        let point = Point { function, position, locals, cells, handlers, parent };
        let objects = state.removed.iter().map(|(object, fields)| self.removed(object, fields));
        let objects = objects.collect::<Result<Vec<_>, _>>()?;
        let states = &mut self.function.states;
        let id = states.add(point, len, slots);
        states.data[id].removed = Span::append(&mut states.removed, objects);
        Ok(id)
    }

    fn removed(
        &mut self,
        object: &Operand<'_>,
        fields: &[syntax::Slot<'_>],
    ) -> Result<(Value, Span), Error> {
        let value = self.operand(object, None)?;
        let instruction = self.function[value];
        if instruction.opcode != Opcode::Removed {
            return Err(refusal(Fault::Unknown("removed object"), object.location));
        }
        let fields = fields.iter().enumerate().map(|(index, field)| {
            self.slot(
                field,
                field_type(&self.declarations.schema, instruction.object_kind(), index),
            )
        });
        let fields = fields.collect::<Result<Vec<_>, _>>()?;
        Ok((value, Span::append(&mut self.function.states.fields, fields)))
    }

    fn slot(&mut self, slot: &syntax::Slot<'_>, context: Option<Type>) -> Result<Slot, Error> {
        Ok(match slot {
            syntax::Slot::Dead => Slot::Dead,
            syntax::Slot::Value(operand) => Slot::Value(self.operand(operand, context)?),
            syntax::Slot::Unsigned(operand) => Slot::Unsigned(self.operand(operand, None)?),
            syntax::Slot::Boxed(name, operand) => {
                let rule = self.declarations.rule(name)?;
                Slot::Boxed(self.operand(operand, Some(self.declarations.schema[rule].raw))?, rule)
            }
        })
    }
}
