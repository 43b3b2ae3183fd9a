//! Structured control. A construct's label gets a block only when something branches to it.

use ripcord_core::ir::{Block, limits};
use wasmparser::{BlockType, BrTable};

use super::Translator;
use crate::context::Context;
use crate::error::Trap;
use crate::value::machine_type;

/// An open `block`, `loop` or `if`, or the body itself.
#[derive(Clone, Copy)]
pub(super) struct Construct {
    kind: Kind,
    ty: BlockType,
    label: Option<Block>,
    /// The height of the operand stack below its parameters.
    height: usize,
    /// How many values a branch to it carries.
    arity: usize,
}

#[derive(Clone, Copy)]
enum Kind {
    Block,
    Loop,
    /// The first arm of an `if`. It works on a copy of the parameters, and leaves them for the second,
    /// which starts at this block.
    Then(Block),
}

/// One end of a block type.
#[derive(Clone, Copy)]
enum Side {
    Parameters,
    Results,
}

impl Translator<'_> {
    #[inline]
    fn with_types<T>(
        &self,
        ty: BlockType,
        side: Side,
        read: impl FnOnce(&[wasmparser::ValType]) -> T,
    ) -> T {
        match (ty, side) {
            (BlockType::Empty, _) | (BlockType::Type(_), Side::Parameters) => read(&[]),
            (BlockType::Type(ty), Side::Results) => read(&[ty]),
            (BlockType::FuncType(index), _) => {
                let ty =
                    &self.environment.declared[self.environment.indices.types[index as usize]].ty;
                read(if let Side::Parameters = side { ty.params() } else { ty.results() })
            }
        }
    }

    #[inline]
    fn count(&self, ty: BlockType, side: Side) -> usize {
        self.with_types(ty, side, <[_]>::len)
    }

    fn block_taking(&mut self, ty: BlockType, side: Side) -> Block {
        if ty == BlockType::Empty {
            return self.b.block();
        }
        let mut types = std::mem::take(&mut self.scratch.types);
        types.clear();
        self.with_types(ty, side, |all| types.extend(all.iter().copied().map(machine_type)));
        let block = self.b.block_with(&types);
        self.scratch.types = types;
        block
    }

    #[inline]
    fn open(&mut self, kind: Kind, ty: BlockType) -> &mut Construct {
        let height = self.scratch.stack.len() - self.count(ty, Side::Parameters);
        let arity =
            self.count(ty, if let Kind::Loop = kind { Side::Parameters } else { Side::Results });
        self.scratch.constructs.push_mut(Construct { kind, ty, label: None, height, arity })
    }

    /// The block that a branch of this depth goes to, and where its values start on the stack.
    #[inline]
    fn target(&mut self, depth: u32) -> (Block, usize) {
        let index = self.scratch.constructs.len() - 1 - depth as usize;
        let Construct { ty, label, arity, .. } = self.scratch.constructs[index];
        let label = label.unwrap_or_else(|| self.block_taking(ty, Side::Results));
        self.scratch.constructs[index].label = Some(label);
        (label, self.scratch.stack.len() - arity)
    }

    /// Goes on in `block`, with its parameters above `height` operands.
    fn resume_at(&mut self, block: Block, height: usize) {
        self.b.switch_to(block);
        self.scratch.stack.truncate(height);
        self.scratch.stack.extend_from_slice(self.b.parameters(block));
    }

    fn innermost(&mut self) -> &mut Construct {
        self.scratch.constructs.last_mut().expect("validation has matched the constructs")
    }

    pub(super) fn begin_body(&mut self, type_index: u32) {
        let ty = BlockType::FuncType(type_index);
        let arity = self.count(ty, Side::Results);
        self.scratch.constructs.push(Construct {
            kind: Kind::Block,
            ty,
            label: None,
            height: 0,
            arity,
        });
    }

    pub(super) fn visit_block(&mut self, ty: BlockType) {
        self.open(Kind::Block, ty);
    }

    pub(super) fn visit_loop(&mut self, ty: BlockType) {
        let header = self.block_taking(ty, Side::Parameters);
        let construct = self.open(Kind::Loop, ty);
        construct.label = Some(header);
        let height = construct.height;
        self.b.jump(header, &self.scratch.stack[height..]);
        self.resume_at(header, height);
    }

    pub(super) fn visit_if(&mut self, ty: BlockType) {
        let condition = self.pop_boolean();
        let otherwise = self.b.block();
        self.b.jump_unless(condition, otherwise, &[]);
        let height = self.open(Kind::Then(otherwise), ty).height;
        self.scratch.stack.extend_from_within(height..);
    }

    pub(super) fn visit_else(&mut self) {
        if self.is_reachable() {
            self.visit_br(0);
        }
        let Construct { kind, ty, height, .. } = *self.innermost();
        let Kind::Then(otherwise) = kind else { unreachable!("only an `if` has an `else`") };
        self.innermost().kind = Kind::Block;
        self.resume_at(otherwise, height + self.count(ty, Side::Parameters));
    }

    pub(super) fn visit_end(&mut self) {
        let construct = self.innermost();
        if let Kind::Then(otherwise) = construct.kind {
            if construct.arity == 0 && construct.label.is_none() {
                construct.label = Some(otherwise);
            } else {
                self.visit_else();
            }
        }
        if let Construct { kind: Kind::Block | Kind::Then(_), label: Some(label), height, .. } =
            *self.innermost()
        {
            if self.is_reachable() {
                self.visit_br(0);
            }
            self.resume_at(label, height);
        }
        if self.scratch.constructs.len() == 1 && self.is_reachable() {
            self.visit_return();
        }
        self.scratch.constructs.pop();
    }

    pub(super) fn visit_br(&mut self, depth: u32) {
        let (target, first) = self.target(depth);
        self.b.jump(target, &self.scratch.stack[first..]);
    }

    pub(super) fn visit_br_if(&mut self, depth: u32) {
        let condition = self.pop_boolean();
        let (target, first) = self.target(depth);
        self.b.jump_if(condition, target, &self.scratch.stack[first..]);
    }

    pub(super) fn visit_br_table(&mut self, table: BrTable<'_>) {
        let index = self.pop();
        self.scratch.targets.clear();
        for depth in table.targets() {
            let (target, _) = self.target(depth.expect("validation has read the targets"));
            self.scratch.targets.push(target);
        }
        let (default, first) = self.target(table.default());
        self.b.switch(index, &self.scratch.targets, default, &self.scratch.stack[first..]);
    }

    pub(super) fn visit_return(&mut self) {
        let stack = &self.scratch.stack;
        let results = &stack[stack.len() - self.scratch.constructs[0].arity..];
        for (index, &result) in results.iter().enumerate().skip(limits::RESULTS) {
            let offset = Context::transfer_offset(index);
            self.b.store(self.classes.transfer, self.context, offset, result);
        }
        self.b.ret(&results[..results.len().min(limits::RESULTS)]);
    }

    pub(super) fn visit_unreachable(&mut self) {
        let site = self.site(Trap::Unreachable);
        self.b.exit(site);
    }
}
