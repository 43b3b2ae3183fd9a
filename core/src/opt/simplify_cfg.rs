//! Simplifies control flow, by jump threading and by merging a block into its only predecessor.
//!
//! ```text
//! a:  jump join(true)                 a:  jump yes
//! b:  jump join(c)               =>   b:  branch c, yes, no
//! join(t):
//!     branch t, yes, no
//! ```
//!
//! Inlined predicates and `and` and `or` leave such joins. Only a join that does nothing but branch is threaded, so no
//! instruction is copied (compare Mueller and Whalley, "Avoiding Conditional Branches by Code Replication").

use super::{Outcome, Pass, PassContext, Passes, Uses, Verdict, speculates};
use crate::ir::{Block, Edge, EdgeId, Error, Function, Instruction, Opcode, Schema, Type, Value};
use crate::table::{Span, Table};

#[derive(Default)]
pub(crate) struct JumpThreading;

impl Pass for JumpThreading {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        speculates(function)
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let branches_on_parameter = |&block: &Block| {
            function.parameters(block).contains(&function[function.terminator(block)].args[0])
        };
        if !context.cfg.order()[1..].iter().any(branches_on_parameter) {
            return Ok(Outcome::Unchanged);
        }
        context.require_uses(function, schema);
        let mut has_threaded = false;
        // Later blocks first, so that an edge which is sent on is sent all the way.
        for index in (1..context.cfg.order().len()).rev() {
            let block = context.cfg.order()[index];
            has_threaded |=
                is_mere_branch(function, context, block) && thread(function, context, block);
        }
        Ok(Outcome::changed_if(has_threaded))
    }
}

#[derive(Default)]
pub(crate) struct BlockMerging {
    /// How many edges lead to each block.
    entries: Table<Block, u32>,
}

impl Pass for BlockMerging {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        speculates(function)
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let follows_jump = |&block: &Block| matches!(context.cfg.predecessors(block), [only] if function.blocks[only.block].edges.len() == 1);
        if !context.cfg.order().iter().any(follows_jump) {
            return Ok(Outcome::Unchanged);
        }
        // A block keeps the parameters that simplifying has replaced until they are found dead.
        context.require_uses(function, schema);
        Ok(Outcome::changed_if(self.merge(function, context)))
    }
}

impl BlockMerging {
    /// Also puts the blocks' bodies in reverse postorder, which inlining and peeling have upset.
    fn merge(&mut self, function: &mut Function, context: &PassContext) -> bool {
        self.entries.clear();
        self.entries.extend(
            function.blocks.ids().map(|block| context.cfg.predecessors(block).len() as u32),
        );
        let mut has_merged = false;
        for &block in context.cfg.order() {
            if function.body(block).is_empty() {
                continue;
            }
            let start = function.schedule.len();
            function.schedule.extend_from_within(function.blocks[block].body.range());
            while let Some(next) = self.sole_successor(function, block) {
                function.schedule.pop();
                function.schedule.extend_from_within(function.blocks[next].body.range());
                function.blocks[block].edges = function.blocks[next].edges;
                function.remove_block(next);
                has_merged = true;
            }
            function.blocks[block].body = Span::new(start, function.schedule.len());
        }
        has_merged
    }

    fn sole_successor(&self, function: &Function, block: Block) -> Option<Block> {
        let is_jump = function[*function.schedule.last()?].opcode == Opcode::Jump;
        let (next, arguments) = function.successors(block).next().filter(|_| is_jump)?;
        let stays_apart = function.is_cold(next) && !function.is_cold(block);
        (self.entries[next] == 1 && arguments.is_empty() && !stays_apart).then_some(next)
    }
}

/// Whether a join only branches on a parameter, and nothing beyond its terminator sees its parameters.
fn is_mere_branch(function: &Function, context: &PassContext, block: Block) -> bool {
    const MOST_PARAMETERS: usize = 16;
    // Each predecessor gets a copy of them.
    const MOST_ARGUMENTS: usize = 64;
    let (parameters, cfg) = (function.parameters(block), &context.cfg);
    let (&[branch], true) = (function.body(block), parameters.len() <= MOST_PARAMETERS) else {
        return false;
    };
    let condition = function[branch].args[0];
    let own_uses = |parameter| {
        function
            .successors(block)
            .flat_map(|edge| edge.1)
            .chain([&condition])
            .filter(|&&value| value == parameter)
            .count()
    };
    let is_private = |&value: &Value| {
        let Uses { count, by_site, .. } = context.uses()[value];
        !by_site && count < u8::MAX && usize::from(count) == own_uses(value)
    };
    function[branch].opcode == Opcode::Branch
        && parameters.contains(&condition)
        && !function.is_cold(block)
        && function.successors(block).all(|edge| edge.1.len() <= MOST_ARGUMENTS)
        && parameters.iter().all(is_private)
        // Threading outdates the counts of the predecessors' parameters. Those of a join dominate nothing.
        && cfg.predecessors(block).len() > 1
        && cfg.predecessors(block).iter().all(|predecessor| cfg.is_forward(predecessor.block, block))
}

/// Gives each predecessor that jumps its own copy of the branch, and sends a constant its own way.
fn thread(function: &mut Function, context: &mut PassContext, block: Block) -> bool {
    let (branch, first) = (function.terminator(block), function.blocks[block].edges.start);
    let mut has_threaded = false;
    for source in context.cfg.predecessors(block) {
        if function.check_room(0).is_err() {
            break;
        }
        let incoming = function.edges[source.edge].arguments;
        let condition = substitute(function, block, incoming, function[branch].args[0]);
        let last = function.terminator(source.block);
        if let Some(truth) = function.as_constant(condition) {
            function.edges[source.edge] =
                copy_edge(function, block, incoming, EdgeId(first + u32::from(truth == 0)));
        } else if function[last].opcode == Opcode::Jump {
            let edges =
                [first, first + 1].map(|edge| copy_edge(function, block, incoming, EdgeId(edge)));
            function.blocks[source.block].edges = Span::append(&mut function.edges, edges);
            function.redefine(last, Instruction::new(Opcode::Branch, Type::Void, [condition]));
        } else {
            continue;
        }
        has_threaded = true;
    }
    if has_threaded {
        context.log.note(
            Passes::CLEAN,
            Verdict::Changed,
            function,
            branch,
            "its predecessors branch for themselves",
        );
    }
    has_threaded
}

fn substitute(function: &Function, block: Block, incoming: Span, value: Value) -> Value {
    let column = function.parameters(block).iter().position(|&parameter| parameter == value);
    column.map_or(value, |column| function.list(incoming)[column])
}

fn copy_edge(function: &mut Function, block: Block, incoming: Span, edge: EdgeId) -> Edge {
    let (Edge { target, arguments }, start) = (function.edges[edge], function.lists.len());
    for index in arguments.range() {
        let argument = substitute(function, block, incoming, function.lists[index]);
        function.lists.push(argument);
    }
    Edge { target, arguments: Span::new(start, function.lists.len()) }
}
