//! Turns a function's syntax into IR. A name may be used before its definition, so this first makes
//! every block and instruction, then gives each value its type, and last fills in the operands.

use alloc::vec;
use alloc::vec::Vec;

use super::cursor::Word;
use super::declarations::Declarations;
use super::refusal;
use super::syntax::{self, Operand, Site, Statement, Subject, Term};
use crate::ir::function::VariableData;
use crate::ir::text::inference::{ResultType, peer, result_type};
use crate::ir::text::{Cause, Definition, Error, Source};
use crate::ir::{Block, Fault, Function, Instruction, Opcode, Place, Type, Value};
use crate::table::Span;

pub(super) struct Resolver<'d> {
    pub(super) declarations: &'d mut Declarations,
    pub(super) function: Function,
    pub(super) source: Source,
}

/// How far a value's type is known.
#[derive(Clone, Copy, PartialEq)]
enum Inference {
    Done,
    /// It has that of another value, unless a constant beside that states one. A cycle is refused either way.
    Like(Value, Option<Type>),
    Underway,
}

pub(super) fn function(
    syntax: &syntax::Function<'_>,
    declarations: &mut Declarations,
) -> Result<Definition, Error> {
    let source = Source { header: Some(syntax.name.location), ..Source::default() };
    let mut resolver = Resolver { declarations, function: Function::new(), source };
    resolver.function.reset(&syntax.name.key.name, &syntax.signature);
    resolver.function.assumptions.extend_from_slice(&syntax.assumptions);
    resolver.declare_locals(syntax)?;
    let mut statements = Vec::new();
    for block in &syntax.blocks {
        let id = resolver.add_block(block)?;
        let values = resolver.function.body(id).iter().copied();
        statements
            .extend(values.zip(&block.statements).map(|(value, statement)| (id, value, statement)));
    }
    for (name, operand) in &syntax.aliases {
        if let Term::Value(word) = operand.term {
            return Err(word.is_not("an instruction or a constant"));
        }
        let value = resolver.operand(operand, None)?;
        resolver.source.values.define(value, name.text, name.location)?;
    }
    resolver.infer_types(&statements)?;
    for &(block, value, statement) in &statements {
        resolver.fill(block, value, statement)?;
    }
    Ok(Definition { function: resolver.function, source: resolver.source })
}

impl Resolver<'_> {
    pub(super) fn value(&self, word: Word<'_>) -> Result<Value, Error> {
        self.source.values.find(word.text).ok_or_else(|| word.undefined("value"))
    }

    fn declare_locals(&mut self, syntax: &syntax::Function<'_>) -> Result<(), Error> {
        let Self { function, source, .. } = self;
        for &(name, ty) in &syntax.variables {
            let data = VariableData { ty, home: None, known: (Block::NONE, Value::NONE) };
            source.variables.define(function.variables.add(data), name.text, name.location)?;
        }
        for &(name, bytes) in &syntax.slots {
            source.slots.define(function.stack_slots.add(bytes), name.text, name.location)?;
        }
        for (name, members) in &syntax.frames {
            let (frame, start) =
                (function.states.frames.next_id(), function.states.frame_variables.len());
            for (index, member) in (0..).zip(members) {
                let variable = source.variables.find(member.text);
                let variable = variable.ok_or_else(|| member.undefined("variable"))?;
                if function.variables[variable].home.replace((frame, index)).is_some() {
                    let message = alloc::format!("{} is already a slot of a frame", member.text);
                    let fault = Fault::SlotTwice(variable);
                    return Err(Cause::Refused { fault, message }.at(member.location));
                }
                function.states.frame_variables.push(variable);
            }
            function.states.frames.push(Span::new(start, start + members.len()));
            source.frames.define(frame, name.text, name.location)?;
        }
        Ok(())
    }

    fn add_block(&mut self, syntax: &syntax::Block<'_>) -> Result<Block, Error> {
        let types: Vec<_> = syntax.parameters.iter().map(|&(_, ty)| ty).collect();
        let block = self.function.add_block(&types);
        let location =
            syntax.label.map_or(self.source.location(Place::Whole), |word| word.location);
        self.source.blocks.place(block, location);
        if let Some(label) = syntax.label {
            self.source.blocks.define(block, label.text, location)?;
        }
        for (&value, (name, _)) in self.function.parameters(block).iter().zip(&syntax.parameters) {
            self.source.values.define(value, name.text, name.location)?;
        }
        let start = self.function.schedule.len();
        for statement in &syntax.statements {
            self.add_statement(statement)?;
        }
        let ends = |statement: &Statement<'_>| statement.instruction.opcode.is_terminator();
        match syntax.statements.iter().position(ends).map(|end| syntax.statements.get(end + 1)) {
            Some(Some(stray)) => return Err(refusal(Fault::OutsideBlock, stray.location)),
            None if !syntax.statements.is_empty() => {
                return Err(refusal(Fault::Unterminated, location));
            }
            _ => {}
        }
        let data = &mut self.function.blocks[block];
        (data.body, data.cold) = (Span::new(start, self.function.schedule.len()), syntax.is_cold);
        Ok(block)
    }

    fn add_statement(&mut self, statement: &Statement<'_>) -> Result<(), Error> {
        let mut instruction = self.with_subject(statement.instruction, &statement.subject)?;
        if let Some(Site::Own(site)) = statement.site.as_deref() {
            instruction.site = self.function.sites.add(crate::ir::Site::default());
            self.source.sites.place(instruction.site, statement.location);
            if let Some(label) = site.label {
                self.source.sites.define(instruction.site, label.text, label.location)?;
            }
        }
        let value = self.function.add(instruction, statement.position);
        self.function.schedule.push(value);
        self.source.values.place(value, statement.location);
        match statement.name {
            Some(name) => self.source.values.define(value, name.text, name.location),
            None => Ok(()),
        }
    }

    /// Adds the attribute that the text gives by name, and the type that its declaration implies.
    fn with_subject(
        &mut self,
        instruction: Instruction,
        subject: &Subject<'_>,
    ) -> Result<Instruction, Error> {
        let (ty, immediate) = match subject {
            Subject::None | Subject::State(_) => return Ok(instruction),
            Subject::Class(name) => {
                return Ok(instruction.with_variant(self.declarations.class(name)?.0));
            }
            Subject::Variable(name) => {
                let variable = self.source.variables.find(name.text);
                let variable = variable.ok_or_else(|| name.undefined("variable"))?;
                let is_get = instruction.opcode == Opcode::Get;
                (
                    if is_get { self.function.variables[variable].ty } else { instruction.ty },
                    variable.0,
                )
            }
            Subject::Callee(name) => {
                let callee = self.declarations.callee(name)?;
                let results = &self.declarations.schema[callee].signature.results;
                let result = results.first().filter(|_| instruction.opcode == Opcode::Call);
                (result.copied().unwrap_or_default(), callee.0)
            }
            Subject::Text(text) => (instruction.ty, self.declarations.schema.intern(text).0),
            Subject::Kind(name) => {
                let kind = self.declarations.kind(name)?;
                (self.declarations.schema[kind].ty, kind.0)
            }
            Subject::Rule(name) => {
                let rule = self.declarations.rule(name)?;
                let boxing = &self.declarations.schema[rule];
                (
                    if instruction.opcode == Opcode::Box { boxing.boxed } else { boxing.raw },
                    rule.0.into(),
                )
            }
        };
        Ok(Instruction { ty, immediate, ..instruction })
    }

    /// Each value takes its type from at most one other, so following every chain once settles all.
    fn infer_types(&mut self, statements: &[(Block, Value, &Statement<'_>)]) -> Result<(), Error> {
        let mut inferences = vec![Inference::Done; self.function.value_count()];
        for &(_, value, statement) in statements {
            inferences[value.index()] = self.start_inference(value, statement)?;
        }
        let mut chain = Vec::new();
        for &(_, mut value, _) in statements {
            while let Inference::Like(next, stated) = inferences[value.index()] {
                inferences[value.index()] = Inference::Underway;
                chain.push((value, stated));
                value = next;
            }
            if inferences[value.index()] == Inference::Underway {
                let location = self.source.location(Place::Instruction(value));
                return Err(Cause::Circular(self.source.values.name(value)).at(location));
            }
            for (link, stated) in chain.drain(..).rev() {
                self.function.set_type(link, stated.unwrap_or(self.function[value].ty));
                value = link;
                inferences[link.index()] = Inference::Done;
            }
        }
        Ok(())
    }

    fn start_inference<'a>(
        &mut self,
        value: Value,
        statement: &Statement<'a>,
    ) -> Result<Inference, Error> {
        let form = statement.instruction.opcode.form();
        let ty = match result_type(form) {
            ResultType::Operand(index) => {
                let candidates = [Some(index), peer(form, index)]
                    .into_iter()
                    .flatten()
                    .map(|index| &statement.operands[index]);
                let first = candidates
                    .clone()
                    .find(|operand| operand.is_typed())
                    .unwrap_or(&statement.operands[index]);
                let word = |operand: &Operand<'a>| {
                    if let Term::Value(word) = operand.term { Some(word) } else { None }
                };
                let stated =
                    word(first).is_none().then(|| self.type_of(first, None)).transpose()?;
                match candidates.into_iter().find_map(word) {
                    Some(word) => return Ok(Inference::Like(self.value(word)?, stated)),
                    None => stated.unwrap_or_default(),
                }
            }
            _ if statement.instruction.opcode == Opcode::SecondResult => {
                let ty = self.second_type(&statement.operands[0])?;
                ty.ok_or_else(|| refusal(Fault::SecondResult, statement.location))?
            }
            _ => return Ok(Inference::Done),
        };
        self.function.set_type(value, ty);
        Ok(Inference::Done)
    }

    fn second_type(&self, call: &Operand<'_>) -> Result<Option<Type>, Error> {
        let Term::Value(word) = call.term else { return Ok(None) };
        let call = Some(&self.function[self.value(word)?])
            .filter(|instruction| instruction.opcode == Opcode::Call);
        let callee = call.map(|call| &self.declarations.schema[call.callee()]);
        Ok(callee.and_then(|callee| callee.signature.results.get(1).copied()))
    }
}
