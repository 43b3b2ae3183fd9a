//! Calls and terminators.

use super::{Builder, IntoSite};
use crate::ir::{
    Block, Callee, Condition, Edge, Failure, Fault, Instruction, Opcode, Reason, Site, SiteId,
    State, Type, Value,
};
use crate::table::Span;

impl Builder<'_> {
    /// Calls a function that cannot fail, and returns its first result. A stack walk from within it
    /// finds this frame's roots, but no source-level frame.
    #[inline]
    pub fn call(&mut self, callee: Callee, arguments: &[Value]) -> Value {
        let call = self.push_call(callee, arguments, SiteId::NONE);
        if self.declaration(callee).is_some_and(|declaration| declaration.failure != Failure::Never)
        {
            self.misuse(Fault::MissingState.at(call));
        }
        call
    }

    /// Calls a function, and returns its first result. A stack walk from within it finds `state`. If
    /// it fails by its declared convention, the code exits there with [`Reason::CalleeFailed`].
    pub fn call_at(&mut self, callee: Callee, arguments: &[Value], state: State) -> Value {
        let site = self.site(Site::at(state).because(Reason::CalleeFailed));
        let call = self.push_call(callee, arguments, site);
        if let Some(succeeded) = self.success(callee, call) {
            self.guard(succeeded, site);
        }
        call
    }

    /// Like [`call_at`](Self::call_at), but a failure jumps to `handler`, a block without parameters, and so
    /// stays in compiled code.
    pub fn call_catching(
        &mut self,
        callee: Callee,
        arguments: &[Value],
        state: State,
        handler: Block,
    ) -> Value {
        let site = self.site(Site::at(state).because(Reason::CalleeFailed));
        let call = self.push_call(callee, arguments, site);
        if let Some(succeeded) = self.success(callee, call) {
            self.jump_unless(succeeded, handler, &[]);
        }
        call
    }

    /// Whether a call has succeeded, unless it cannot fail.
    #[inline]
    fn success(&mut self, callee: Callee, call: Value) -> Option<Value> {
        match self.declaration(callee)?.failure {
            Failure::Sentinel(bits) => {
                Some(self.compare_immediate(Condition::NotEqual, call, bits))
            }
            Failure::Flag => {
                let flag = self.second_result(call);
                Some(self.compare_immediate(Condition::Equal, flag, 0))
            }
            Failure::Never => None,
        }
    }

    #[inline]
    fn push_call(&mut self, callee: Callee, arguments: &[Value], site: SiteId) -> Value {
        let results = self.declaration(callee).map_or(&[][..], |callee| &callee.signature.results);
        let (first, second) = (results.first().copied(), results.get(1).copied());
        let list = Span::append(&mut self.function.lists, arguments.iter().copied());
        let call = Instruction::new(Opcode::Call, first.unwrap_or_default(), []);
        let call = self.push(call.with_list(list).with_immediate(callee.0).with_site(site));
        if let Some(second) = second {
            self.push(Instruction::new(Opcode::SecondResult, second, [call]));
        }
        call
    }

    /// The second result of a call that has two.
    pub fn second_result(&mut self, call: Value) -> Value {
        let next = Value(call.0.wrapping_add(1));
        let found = self.function.instructions.get(next);
        if !found.is_some_and(|instruction| {
            instruction.opcode == Opcode::SecondResult && instruction.args[0] == call
        }) {
            self.misuse(Fault::SecondResult.at(call));
        }
        next
    }

    #[inline]
    fn add_edge(&mut self, target: Block, arguments: &[Value]) {
        if self.function.blocks.get(target).is_some_and(|data| data.is_private) {
            self.misuse(Fault::EdgeToFallThrough.in_block(target));
        }
        let arguments = Span::append(&mut self.function.lists, arguments.iter().copied());
        self.function.edges.push(Edge { target, arguments });
    }

    #[inline]
    fn terminate(&mut self, terminator: Instruction, edges: &[(Block, &[Value])]) {
        let first = self.function.edges.len();
        for &(target, arguments) in edges {
            self.add_edge(target, arguments);
        }
        self.push(terminator);
        self.close(Span::new(first, self.function.edges.len()));
    }

    /// Ends the block with a jump.
    #[inline]
    pub fn jump(&mut self, target: Block, arguments: &[Value]) {
        self.terminate(Instruction::new(Opcode::Jump, Type::Void, []), &[(target, arguments)]);
    }

    /// Ends the block with a branch between two blocks that have no parameters.
    #[inline]
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        self.branch_with(condition, (if_true, &[]), (if_false, &[]));
    }

    /// Ends the block with a branch whose edges carry arguments.
    #[inline]
    pub fn branch_with(
        &mut self,
        condition: Value,
        if_true: (Block, &[Value]),
        if_false: (Block, &[Value]),
    ) {
        let branch = Instruction::new(Opcode::Branch, Type::Void, [condition]);
        self.terminate(branch, &[if_true, if_false]);
    }

    /// Jumps if the condition is true, and otherwise goes on in a new block, to which nothing else may lead.
    #[inline]
    pub fn jump_if(&mut self, condition: Value, target: Block, arguments: &[Value]) {
        let next = self.block();
        self.branch_with(condition, (target, arguments), (next, &[]));
        self.fall_into(next);
    }

    /// Jumps if the condition is false, and otherwise goes on in a new block, to which nothing else may lead.
    #[inline]
    pub fn jump_unless(&mut self, condition: Value, target: Block, arguments: &[Value]) {
        let next = self.block();
        self.branch_with(condition, (next, &[]), (target, arguments));
        self.fall_into(next);
    }

    #[inline]
    fn fall_into(&mut self, block: Block) {
        self.function.blocks[block].is_private = true;
        (self.block, self.start) = (block, self.function.schedule.len());
    }

    /// Ends the block with a jump to `table[index]`, or to `default` past the table's end. Every
    /// target gets the same arguments.
    #[doc(alias("jump_table", "br_table"))]
    pub fn switch(&mut self, index: Value, table: &[Block], default: Block, arguments: &[Value]) {
        let first_edge = self.function.edges.len();
        let first_case = self.function.cases.len();
        self.switch_edge(default, arguments, first_edge);
        for &target in table {
            let case = self.switch_edge(target, arguments, first_edge);
            self.function.cases.push(case);
        }
        let cases = Span::new(first_case, self.function.cases.len());
        self.push(Instruction::new(Opcode::Switch, Type::Void, [index]).with_list(cases));
        self.close(Span::new(first_edge, self.function.edges.len()));
    }

    /// The number of the switch's one edge to `target`, which is added if it is the first.
    fn switch_edge(&mut self, target: Block, arguments: &[Value], first_edge: usize) -> u32 {
        if !self.check_known(self.function.blocks.has(target), "block") {
            return 0;
        }
        let edge = self.function.blocks[target].last_switch_edge;
        if edge.index() < first_edge
            || self.function.edges.get(edge).is_none_or(|edge| edge.target != target)
        {
            self.function.blocks[target].last_switch_edge = self.function.edges.next_id();
            self.add_edge(target, arguments);
        }
        (self.function.blocks[target].last_switch_edge.index() - first_edge) as u32
    }

    /// Ends the block with a return.
    pub fn ret(&mut self, results: &[Value]) {
        let list = Span::append(&mut self.function.lists, results.iter().copied());
        self.terminate(Instruction::new(Opcode::Return, Type::Void, []).with_list(list), &[]);
    }

    /// Ends the block, and gives up this function's frame, with a call of compiled code that has the same results.
    /// A chain of such calls runs in constant stack.
    ///
    /// The callee cannot take more arguments on the stack than this function did. A counted argument that it only
    /// borrows must be a constant, or a parameter that this function borrows too.
    pub fn tail_call(&mut self, callee: Callee, arguments: &[Value]) {
        let list = Span::append(&mut self.function.lists, arguments.iter().copied());
        let call = Instruction::new(Opcode::TailCall, Type::Void, []);
        self.terminate(call.with_list(list).with_immediate(callee.0), &[]);
    }

    /// Makes the tail call that ends a block an ordinary call and a return.
    pub(crate) fn demote_tail_call(&mut self, block: Block) {
        let last = self.function.terminator(block);
        let (tail_call, (body, _)) = (self.function[last], self.reopen(block));
        self.function.schedule.extend_from_within(body.start as usize..body.end as usize - 1);
        self.set_position(self.function.position(last));
        let arguments = self.function.operands(&tail_call).to_vec();
        let call = self.push_call(tail_call.callee(), &arguments, SiteId::NONE);
        match self.function.signature.results.len() {
            0 => self.ret(&[]),
            1 => self.ret(&[call]),
            _ => {
                let second = self.second_result(call);
                self.ret(&[call, second]);
            }
        }
    }

    /// Ends the block with an exit: a guard that always fails.
    #[doc(alias("deopt", "deoptimize"))]
    pub fn exit(&mut self, site: impl IntoSite) {
        let site = site.into_site(self);
        self.terminate(Instruction::new(Opcode::Exit, Type::Void, []).with_site(site), &[]);
    }

    /// Ends the block with an exit that raises `exception`, which is the exit's guilty value and is stolen.
    pub fn raise(&mut self, exception: Value, state: State) {
        self.exit(Site::at(state).because(Reason::Raise).blaming(exception));
    }

    /// Ends a block whose end cannot be reached.
    #[doc(alias("unreachable", "trap"))]
    pub fn crash(&mut self) {
        self.terminate(Instruction::new(Opcode::Crash, Type::Void, []), &[]);
    }
}
