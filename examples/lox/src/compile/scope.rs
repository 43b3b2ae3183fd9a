//! Resolves names to slots, captures and globals.
//!
//! A closure holds a copy of each variable that it captures. Only a variable that is both captured
//! and assigned lives in a heap cell, and then it is the cell that is copied. No closure ever points
//! into a frame, which leaves the JIT free to keep every slot in a register.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

use hashbrown::HashMap;

use super::Parser;
use super::link::{Draft, Drafts, Label};
use crate::bytecode::{Function, FunctionKind, Op};
use crate::table::ids;

ids! { VariableId; }

pub(super) struct Variable<'s> {
    name: &'s str,
    /// Its function's index in `Parser::functions`.
    owner: usize,
    block_depth: u32,
    slot: u32,
    shadows: Option<VariableId>,
    /// Where it gets its value. Until then it must not be read.
    ready_at: Option<Label>,
    is_captured: bool,
    is_assigned: bool,
}

impl Variable<'_> {
    pub(super) fn needs_cell(&self) -> bool {
        self.is_captured && self.is_assigned
    }
}

pub(super) struct FunctionScope {
    pub(super) kind: FunctionKind,
    pub(super) drafts: Drafts,
    block_depth: u32,
    locals: Vec<VariableId>,
    extents: Vec<(String, usize, Range<Label>)>,
    captures: Vec<VariableId>,
    capture_indices: HashMap<VariableId, u32>,
}

/// Where a name leads.
#[derive(Clone, Copy)]
pub(super) enum Binding<'s> {
    Local(VariableId),
    Global(&'s str),
}

impl<'s> Parser<'s> {
    pub(super) fn begin_function(&mut self, kind: FunctionKind) {
        self.functions.push(FunctionScope {
            kind,
            drafts: Vec::new(),
            block_depth: u32::from(kind != FunctionKind::Script),
            locals: Vec::new(),
            extents: Vec::new(),
            captures: Vec::new(),
            capture_indices: HashMap::new(),
        });
        let is_method = matches!(kind, FunctionKind::Method | FunctionKind::Initializer);
        self.hidden_local(if is_method { "this" } else { "" });
    }

    /// Ends the innermost function, and emits the making of its closure in the one around it.
    pub(super) fn end_function(&mut self, name: &str, arity: u8) {
        for local in mem::take(&mut self.function_scope().locals).into_iter().rev() {
            self.hide(local);
        }
        let Some(scope) = self.functions.pop() else { return };
        self.finished.push(scope.drafts);
        let function = self.program.functions.push(Function {
            name: String::from(name),
            kind: scope.kind,
            arity,
            captures: scope.captures.len() as u32,
            code: 0..0,
            frame_size: 0,
            locals: scope.extents,
        });
        if scope.kind != FunctionKind::Script {
            for variable in scope.captures {
                let fetch = self.fetch(variable);
                self.emit(fetch);
            }
            self.emit(Op::Closure(function));
        }
    }

    /// Runs `parse` in a new block scope.
    pub(super) fn scoped(&mut self, parse: impl FnOnce(&mut Self)) {
        let scope = self.function_scope();
        let outer_locals = scope.locals.len();
        scope.block_depth += 1;
        parse(self);
        let scope = self.function_scope();
        scope.block_depth -= 1;
        for local in scope.locals.split_off(outer_locals).into_iter().rev() {
            self.hide(local);
            self.emit(Op::Pop);
        }
    }

    fn mark_ready(&mut self, local: VariableId) {
        self.variables[local].ready_at = Some(self.label_here());
    }

    fn hide(&mut self, local: VariableId) {
        let Variable { name, shadows, slot, ready_at, .. } = self.variables[local];
        let end = self.label_here();
        let extent = (name.into(), slot as usize, ready_at.unwrap_or(end)..end);
        self.function_scope().extents.push(extent);
        match shadows {
            Some(outer) => self.visible.insert(name, outer),
            None => self.visible.remove(name),
        };
    }

    fn add_local(&mut self, name: &'s str) -> VariableId {
        let owner = self.functions.len() - 1;
        let scope = &mut self.functions[owner];
        let local = self.variables.push(Variable {
            name,
            owner,
            block_depth: scope.block_depth,
            slot: scope.locals.len() as u32,
            shadows: self.visible.get(name).copied(),
            ready_at: None,
            is_captured: false,
            is_assigned: false,
        });
        scope.locals.push(local);
        self.visible.insert(name, local);
        local
    }

    /// Names the next slot `this` or `super`, which no program can assign.
    pub(super) fn hidden_local(&mut self, name: &'s str) {
        let local = self.add_local(name);
        self.mark_ready(local);
    }

    pub(super) fn declare(&mut self, name: &'s str) -> Binding<'s> {
        let here = (self.functions.len() - 1, self.function_scope().block_depth);
        if here.1 == 0 {
            return Binding::Global(name);
        }
        let rival = self.visible.get(name).map(|&local| &self.variables[local]);
        if rival.is_some_and(|rival| (rival.owner, rival.block_depth) == here) {
            self.error("Already a variable with this name in this scope.");
        }
        Binding::Local(self.add_local(name))
    }

    /// Gives a declared variable the value on top of the stack.
    pub(super) fn define(&mut self, binding: Binding<'s>) {
        match binding {
            Binding::Local(local) => {
                self.mark_ready(local);
                self.draft(Draft::IfCell(local, Op::MakeCell));
            }
            Binding::Global(name) => {
                let global = self.global(name);
                self.emit(Op::DefineGlobal(global));
            }
        }
    }

    pub(super) fn declare_parameter(&mut self, name: &'s str) {
        let Binding::Local(local) = self.declare(name) else { return };
        self.mark_ready(local);
        let slot = self.variables[local].slot;
        for op in [Op::GetLocal(slot), Op::MakeCell, Op::SetLocal(slot), Op::Pop] {
            self.draft(Draft::IfCell(local, op));
        }
    }

    /// Declares a function or class, whose body may mention it before it has a value.
    pub(super) fn declare_recursive(&mut self, name: &'s str) -> Binding<'s> {
        let binding = self.declare(name);
        if let Binding::Local(_) = binding {
            self.emit(Op::Nil);
            self.define(binding);
        }
        binding
    }

    pub(super) fn define_recursive(&mut self, binding: Binding<'s>) {
        let Binding::Local(local) = binding else { return self.define(binding) };
        // A closure that has copied the variable already must see this write.
        let variable = &mut self.variables[local];
        variable.is_assigned |= variable.is_captured;
        self.write_local(local);
        self.emit(Op::Pop);
    }

    pub(super) fn resolve(&mut self, name: &'s str) -> Binding<'s> {
        let Some(&local) = self.visible.get(name) else { return Binding::Global(name) };
        if self.variables[local].ready_at.is_none() {
            self.error("Can't read local variable in its own initializer.");
        }
        Binding::Local(local)
    }

    pub(super) fn read(&mut self, binding: Binding<'s>) {
        match binding {
            Binding::Local(local) => {
                let fetch = self.fetch(local);
                self.emit(fetch);
                self.draft(Draft::IfCell(local, Op::LoadCell));
            }
            Binding::Global(name) => {
                let global = self.global(name);
                self.emit(Op::GetGlobal(global));
            }
        }
    }

    pub(super) fn read_name(&mut self, name: &'s str) {
        let binding = self.resolve(name);
        self.read(binding);
    }

    pub(super) fn assign(&mut self, binding: Binding<'s>) {
        match binding {
            Binding::Local(local) => {
                self.variables[local].is_assigned = true;
                self.write_local(local);
            }
            Binding::Global(name) => {
                let global = self.global(name);
                self.emit(Op::SetGlobal(global));
            }
        }
    }

    fn write_local(&mut self, local: VariableId) {
        let fetch = self.fetch(local);
        self.draft(Draft::IfCell(local, fetch));
        self.draft(Draft::IfCell(local, Op::StoreCell));
        self.draft(Draft::UnlessCell(local, Op::SetLocal(self.variables[local].slot)));
    }

    /// The instruction that pushes a variable's value, or its cell if it turns out to have one.
    fn fetch(&mut self, local: VariableId) -> Op {
        let variable = &mut self.variables[local];
        if variable.owner == self.functions.len() - 1 {
            return Op::GetLocal(variable.slot);
        }
        variable.is_captured = true;
        let FunctionScope { captures, capture_indices, .. } = self.function_scope();
        Op::GetCapture(*capture_indices.entry(local).or_insert_with(|| {
            captures.push(local);
            captures.len() as u32 - 1
        }))
    }
}
