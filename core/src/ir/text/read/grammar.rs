//! The grammar of a function. What follows an opcode depends on its form alone.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::iter;

use super::cursor::{Cursor, Word};
use super::lexer::Token;
use super::syntax::{
    Block, Edge, Function, Operand, OwnSite, Site, Slot, Slots, State, Statement, Subject, Term,
};
use crate::ir::text::inference::{ResultType, result_type};
use crate::ir::text::{Error, Location};
use crate::ir::{
    AliasClass, Arithmetic, Assumption, Check, Condition, FloatCondition, Form, Handler,
    Instruction, Opcode, Reason, Scale, StateData, Type, TypeSet,
};

/// The words that are constants, and so cannot name a value.
const LITERALS: &[&str] = &["true", "false", "null", "nan", "inf"];
const DEAD: &str = "_";

fn opcode_named(name: &str) -> Option<Opcode> {
    Opcode::ALL.iter().copied().find(|opcode| opcode.name() == name)
}

fn value_name(word: Word<'_>) -> Result<Word<'_>, Error> {
    let is_reserved = LITERALS.contains(&word.text) || word.text == DEAD;
    if is_reserved { Err(word.is_not("a name for a value")) } else { Ok(word) }
}

impl<'a> Cursor<'a> {
    /// All that follows the keyword `function`, up to the closing brace.
    pub(super) fn function(&mut self) -> Result<Function<'a>, Error> {
        let name = self.global()?;
        let mut entry = Block::default();
        let signature = self.signature(|cursor| {
            let parameter = cursor.parameter()?;
            entry.parameters.push(parameter);
            Ok(parameter.1)
        })?;
        let mut function = Function {
            name,
            signature,
            variables: Vec::new(),
            frames: Vec::new(),
            slots: Vec::new(),
            assumptions: Vec::new(),
            aliases: Vec::new(),
            blocks: vec![entry],
        };
        self.expect("`{`")?;
        self.skip_blank_lines()?;
        while !self.accept("}")? {
            self.line(&mut function)?;
            self.end_line()?;
        }
        Ok(function)
    }

    fn parameter(&mut self) -> Result<(Word<'a>, Type), Error> {
        let name = value_name(self.word("a parameter's name")?)?;
        self.expect("`:`")?;
        Ok((name, self.ty()?))
    }

    /// The token after a line's first word says what that word is, so no opcode is a reserved word.
    fn line(&mut self, function: &mut Function<'a>) -> Result<(), Error> {
        let first = self.word("an instruction, a label or `}`")?;
        let is_named = if self.accept("=")? {
            if self.sees_floating() {
                function.aliases.push((value_name(first)?, self.operand()?));
                return Ok(());
            }
            true
        } else if self.sees("(") && first.text != Opcode::State.name() {
            let parameters = self.list(Self::parameter)?;
            self.expect("`:`")?;
            return self.label(function, first, parameters);
        } else if self.accept(":")? {
            if self.is_at_line_end() || self.sees("cold") {
                return self.label(function, first, Vec::new());
            }
            true
        } else if self.local_declaration(function, first)? {
            return Ok(());
        } else {
            false
        };
        let name = is_named.then(|| value_name(first)).transpose()?;
        let opcode = if is_named { self.word("an opcode")? } else { first };
        let statement = self.statement(name, opcode, first.location)?;
        let last = function.blocks.len() - 1;
        function.blocks[last].statements.push(statement);
        Ok(())
    }

    fn sees_floating(&self) -> bool {
        match self.token {
            Token::Word(word) => {
                LITERALS.contains(&word) || opcode_named(word).is_some_and(Opcode::is_floating)
            }
            Token::Number(_) | Token::Mark("-") => true,
            _ => false,
        }
    }

    /// A label before any instruction names the entry block.
    fn label(
        &mut self,
        function: &mut Function<'a>,
        label: Word<'a>,
        parameters: Vec<(Word<'a>, Type)>,
    ) -> Result<(), Error> {
        let is_cold = self.accept("cold")?;
        match &mut function.blocks[..] {
            [entry] if entry.label.is_none() && entry.statements.is_empty() => {
                if !parameters.is_empty() {
                    return Err(label.is_not("the entry block, whose label has no parameters"));
                }
                (entry.label, entry.is_cold) = (Some(label), is_cold);
            }
            _ => {
                let block = Block { label: Some(label), parameters, is_cold, ..Block::default() };
                function.blocks.push(block);
            }
        }
        Ok(())
    }

    fn local_declaration(
        &mut self,
        function: &mut Function<'a>,
        keyword: Word<'a>,
    ) -> Result<bool, Error> {
        match keyword.text {
            "variable" => function.variables.extend(self.series(Self::parameter)?),
            "frame" => {
                let name = self.word("a frame's name")?;
                function.frames.push((name, self.table(|cursor| cursor.word("a variable"))?));
            }
            "stack" => {
                let name = self.word("a stack slot's name")?;
                self.expect("`:`")?;
                function.slots.push((name, self.number()?));
            }
            "assumes" => {
                function.assumptions.extend(self.series(|cursor| cursor.number().map(Assumption))?)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn statement(
        &mut self,
        name: Option<Word<'a>>,
        word: Word<'a>,
        location: Location,
    ) -> Result<Statement<'a>, Error> {
        let opcode = opcode_named(word.text).ok_or_else(|| word.undefined("opcode"))?;
        let ty = match result_type(opcode.form()) {
            _ if matches!(opcode.form(), Form::Floating | Form::Parameter) => {
                return Err(word.is_not("an opcode that can stand in a block"));
            }
            _ if opcode == Opcode::Expect => {
                return Err(word.is_not("an opcode that an embedder can write"));
            }
            ResultType::Always(ty) => ty,
            ResultType::Operand(_) | ResultType::Declared => Type::Void,
            ResultType::Stated if self.accept(".")? => self.ty()?,
            ResultType::Stated => return Err(self.unexpected("`.` and the result's type")),
        };
        let mut statement = Statement {
            name,
            location,
            instruction: Instruction::new(opcode, ty, [])
                .with_variant(self.variant(opcode.form())?),
            subject: Subject::None,
            operands: Vec::new(),
            edges: Vec::new(),
            site: None,
            position: 0,
        };
        self.arguments(&mut statement)?;
        statement.site = self.site(opcode.form())?.map(Box::new);
        statement.position = self.clause("@", Self::number)?.unwrap_or(0);
        Ok(statement)
    }

    fn variant(&mut self, form: Form) -> Result<u8, Error> {
        Ok(match form {
            Form::Compare => self.choice("a condition", Condition::ALL, Condition::name)? as u8,
            Form::FloatCompare => {
                self.choice("a float condition", FloatCondition::ALL, FloatCondition::name)? as u8
            }
            Form::Checked | Form::Overflows => {
                const EXPECTED: &str = "`sadd`, `uadd`, `ssub`, `usub`, `smul` or `umul`";
                self.choice(EXPECTED, Arithmetic::ALL, Arithmetic::name)? as u8
            }
            _ if form.is_access() || form == Form::Borrow => AliasClass::ANY.0,
            _ => 0,
        })
    }

    fn arguments(&mut self, statement: &mut Statement<'a>) -> Result<(), Error> {
        let Statement { instruction, subject, operands, edges, .. } = statement;
        let form = instruction.opcode.form();
        match form {
            _ if form.is_access() || matches!(form, Form::Address | Form::Prefetch) => {
                return self.memory(statement);
            }
            Form::Get | Form::Set | Form::Unset => {
                *subject = Subject::Variable(self.word("a variable")?);
                if form == Form::Set {
                    self.expect("`,`")?;
                }
            }
            Form::State => *subject = Subject::State(Box::new(self.state()?)),
            Form::Note => {
                let reason = self.quoted()?;
                *subject = Subject::Text(reason.ok_or_else(|| self.unexpected("a string"))?);
            }
            Form::Call | Form::TailCall | Form::Boxing | Form::Allocate => {
                let name = self.global()?;
                (*subject, *operands) = match form {
                    Form::Call | Form::TailCall => {
                        (Subject::Callee(name), self.list(Self::operand)?)
                    }
                    Form::Allocate => (Subject::Kind(name), self.list(Self::operand)?),
                    _ => (Subject::Rule(name), vec![self.enclosed(Self::operand)?]),
                };
                return Ok(());
            }
            Form::Return if !self.is_at_line_end() && !self.sees("@") => {
                *operands = self.series(Self::operand)?;
            }
            _ => {}
        }
        for index in 0..instruction.opcode.arity() {
            if index > 0 {
                self.expect("`,`")?;
            }
            operands.push(self.operand()?);
        }
        if matches!(form, Form::TypeTest | Form::HasType | Form::Branch | Form::Switch) {
            self.expect("`,`")?;
        }
        match form {
            Form::TypeTest | Form::HasType | Form::Assume | Form::Count => {
                instruction.immediate = self.number()?
            }
            Form::Drop => {
                instruction.immediate = self.clause(",", Self::number)?.unwrap_or(TypeSet::ANY.0)
            }
            Form::Borrow if self.accept("in")? => *subject = Subject::Class(self.global()?),
            Form::Jump | Form::Branch | Form::Switch => *edges = self.edges(form)?,
            _ => {}
        }
        Ok(())
    }

    fn memory(&mut self, statement: &mut Statement<'a>) -> Result<(), Error> {
        let Statement { instruction, subject, operands, .. } = statement;
        self.expect("`[`")?;
        operands.push(self.operand()?);
        if instruction.opcode == Opcode::Address {
            self.expect("`+`")?;
            operands.push(self.operand()?);
            let scale = |cursor: &mut Self| {
                cursor.choice("a scale of 1, 2, 4 or 8", Scale::ALL, Scale::name)
            };
            instruction.variant = self.clause("*", scale)?.unwrap_or(Scale::One) as u8;
        }
        instruction.immediate = self.offset()? as u32;
        self.expect("`]`")?;
        while operands.len() < instruction.opcode.arity() {
            self.expect("`,`")?;
            operands.push(self.operand()?);
        }
        if instruction.opcode.form().is_access() && self.accept("in")? {
            *subject = Subject::Class(self.global()?);
        }
        Ok(())
    }

    fn edges(&mut self, form: Form) -> Result<Vec<Edge<'a>>, Error> {
        let mut edges = vec![self.edge()?];
        if form != Form::Jump {
            self.expect("`,`")?;
            edges.extend(match form {
                Form::Branch => vec![self.edge()?],
                _ => self.table(Self::edge)?,
            });
        }
        Ok(edges)
    }

    fn edge(&mut self) -> Result<Edge<'a>, Error> {
        let target = self.word("a label")?;
        let arguments = if self.sees("(") { self.list(Self::operand)? } else { Vec::new() };
        Ok(Edge { target, arguments })
    }

    fn operand(&mut self) -> Result<Operand<'a>, Error> {
        let location = self.location;
        match self.token {
            Token::Word(word) if !LITERALS.contains(&word) => {
                let word = self.word("an operand")?;
                self.operand_from(word)
            }
            _ => {
                let term = Term::Constant(self.literal("an operand")?);
                Ok(Operand { term, ty: self.clause(":", Self::ty)?, location })
            }
        }
    }

    fn operand_from(&mut self, word: Word<'a>) -> Result<Operand<'a>, Error> {
        let term = match self.sees("(").then(|| opcode_named(word.text)).flatten() {
            Some(Opcode::Constant) => {
                Term::Constant(self.enclosed(|cursor| cursor.literal("a constant"))?)
            }
            Some(Opcode::Object) => self.enclosed(|cursor| {
                let is_handle = cursor.accept("handle")?;
                Ok(Term::Object { bits: cursor.bits()?, is_handle })
            })?,
            Some(Opcode::Pinned) => Term::Pinned(self.enclosed(Self::number)?),
            Some(Opcode::SlotAddress) => {
                Term::Slot(self.enclosed(|cursor| cursor.word("a stack slot"))?)
            }
            Some(Opcode::Removed) => self.enclosed(|cursor| {
                let kind = cursor.global()?;
                cursor.expect("`,`")?;
                Ok(Term::Removed(kind, cursor.bits()?))
            })?,
            _ => Term::Value(word),
        };
        let takes_type = matches!(term, Term::Constant(_) | Term::Object { .. });
        let ty = if takes_type { self.clause(":", Self::ty)? } else { None };
        Ok(Operand { term, ty, location: word.location })
    }

    fn state(&mut self) -> Result<State<'a>, Error> {
        let (function, position) =
            if self.accept("owns")? { (StateData::OWNED_LIST, 0) } else { self.pair()? };
        let slots = if self.accept("snapshot")? {
            Slots::Snapshot(self.word("a frame")?, self.enclosed(Self::number)?)
        } else {
            Slots::Listed(self.table(Self::slot)?)
        };
        let handler = |cursor: &mut Self| {
            cursor.pair().map(|(position, stack_height)| Handler { position, stack_height })
        };
        Ok(State {
            function,
            position,
            slots,
            locals: self.clause("locals", Self::number)?.unwrap_or(0),
            cells: self.clause("cells", Self::number)?.unwrap_or(0),
            handlers: self.clause("handlers", |cursor| cursor.table(handler))?.unwrap_or_default(),
            parent: self.clause("parent", |cursor| cursor.word("a state"))?,
            removed: iter::from_fn(|| self.clause("where", Self::removed_object).transpose())
                .collect::<Result<_, _>>()?,
        })
    }

    fn removed_object(&mut self) -> Result<(Operand<'a>, Vec<Slot<'a>>), Error> {
        let object = self.operand()?;
        self.expect("`=`")?;
        Ok((object, self.table(Self::slot)?))
    }

    fn pair(&mut self) -> Result<(u32, u32), Error> {
        self.enclosed(|cursor| {
            let first = cursor.number()?;
            cursor.expect("`,`")?;
            Ok((first, cursor.number()?))
        })
    }

    fn slot(&mut self) -> Result<Slot<'a>, Error> {
        if self.accept(DEAD)? {
            return Ok(Slot::Dead);
        }
        if !self.sees("unsigned") && !self.sees("box") {
            return self.operand().map(Slot::Value);
        }
        let word = self.word("a slot")?;
        Ok(if self.sees(",") || self.sees("]") {
            Slot::Value(self.operand_from(word)?)
        } else if word.text == "box" {
            Slot::Boxed(self.global()?, self.enclosed(Self::operand)?)
        } else {
            Slot::Unsigned(self.enclosed(Self::operand)?)
        })
    }

    fn site(&mut self, form: Form) -> Result<Option<Site<'a>>, Error> {
        let is_required =
            matches!(form, Form::Checked | Form::Guard | Form::Assume | Form::Exit | Form::Drop);
        use Form::{Allocate, Boxing, Call, Count, Division, Load, Store};
        if !is_required
            && !matches!(form, Division | Call | Load | Store | Count | Allocate | Boxing)
        {
            return Ok(None);
        }
        if self.accept("via")? {
            return Ok(Some(Site::Shared(self.word("a site")?)));
        }
        if !self.sees("at") && !self.sees("because") {
            let missing = || self.unexpected("a site: `at`, `because` or `via`");
            return if is_required { Err(missing()) } else { Ok(None) };
        }
        Ok(Some(Site::Own(OwnSite {
            state: self.clause("at", |cursor| cursor.word("a state"))?,
            reason: self.clause("because", Self::reason)?,
            description: self.quoted()?,
            name: self.clause("name", Self::number)?,
            guilty: self.clause("blame", Self::operand)?,
            check: if self.accept("implicit")? { Check::Implicit } else { Check::Explicit },
            reports: self.clause("reports", |cursor| cursor.word("a site"))?,
            label: self.clause("as", |cursor| cursor.word("a name for the site"))?,
        })))
    }

    fn reason(&mut self) -> Result<Reason, Error> {
        if self.accept(Reason::Custom(0).name())? {
            return self
                .enclosed(|cursor| cursor.integer("a number below 256"))
                .map(Reason::Custom);
        }
        self.choice("a reason", Reason::BUILT_IN, Reason::name)
    }
}
