//! The rules for tail calls. The frame is gone when the callee starts, so nothing that the callee needs may depend on it.

use alloc::vec::Vec;

use crate::analysis::Cfg;
use crate::ir::text::UNLINKED;
use crate::ir::{Block, Error, Fault, Function, Opcode, Schema, Target, Type, Value};

/// The tail calls that can be reached, each with the block that it ends.
pub(crate) fn tail_calls(function: &Function, cfg: &Cfg) -> impl Iterator<Item = (Block, Value)> {
    let blocks = if function.may_have(&[Opcode::TailCall]) { cfg.order() } else { &[] };
    let terminators = blocks.iter().map(|&block| (block, function.terminator(block)));
    terminators.filter(|&(_, last)| function[last].opcode == Opcode::TailCall)
}

/// The function must be in SSA form, so that a parameter is known for one after a trip through a variable.
pub(crate) fn check_tail_calls(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Result<(), Error> {
    if !function.may_have(&[Opcode::TailCall]) {
        return Ok(());
    }
    let (suspends, mut lifetimes) = (function.may_suspend(schema), Lifetimes::new(function, cfg));
    for (_, call) in tail_calls(function, cfg) {
        let callee = &schema[function[call].callee()];
        let operands = function.operands(&function[call]).iter().enumerate();
        let mut lent = operands.filter(|&(index, &argument)| {
            function[argument].ty == Type::Counted && !function.steals(schema, call, index)
        });
        let cause = if !matches!(
            callee.target,
            Target::Entry(_) | Target::IndirectCompiled | UNLINKED
        ) {
            "a tail call must go to compiled code"
        } else if callee.signature.results != function.signature.results {
            "a tail call's callee must have the results of its caller"
        } else if callee.signature.rest.is_some() {
            "a tail call cannot pass a vector, which would lie in the frame that it gives up"
        } else if suspends {
            "a function that suspends cannot make a tail call"
        } else if !lent.all(|(_, &argument)| lifetimes.outlives_frame(function, cfg, argument)) {
            "a tail call's callee must steal each counted argument but a constant or a borrowed parameter"
        } else {
            continue;
        };
        return Err(Fault::Convention(cause).at(call));
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Lifetime {
    /// It may end with the frame. So does an `object`'s, as the code can be freed once it has been left.
    Short,
    /// The caller keeps it alive, or it has been looked at already.
    Long,
    /// It is this block's parameter with this number, and lives as long as all its arguments do.
    Phi(Block, u32),
}

/// Which counted values a tail call can lend.
struct Lifetimes {
    /// By value. It is empty if none is counted.
    by_value: Vec<Lifetime>,
    pending: Vec<Value>,
}

impl Lifetimes {
    fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut by_value = Vec::new();
        if function.may_have_type(Type::Counted) {
            by_value.resize(function.value_count(), Lifetime::Short);
            for &block in cfg.order() {
                for (column, parameter) in (0..).zip(function.parameters(block)) {
                    by_value[parameter.index()] = if block == Block::ENTRY {
                        Lifetime::Long
                    } else {
                        Lifetime::Phi(block, column)
                    };
                }
            }
            let instructions = function.body(Block::ENTRY).iter().map(|&value| &function[value]);
            for adoption in instructions.take_while(|first| first.opcode == Opcode::Adopt) {
                by_value[adoption.args[0].index()] = Lifetime::Short;
            }
        }
        Self { by_value, pending: Vec::new() }
    }

    /// Whether a value stays alive without this frame. It marks each value as long-lived before it knows, which ends
    /// cycles of phis, so it must not be asked again once it has said no.
    fn outlives_frame(&mut self, function: &Function, cfg: &Cfg, argument: Value) -> bool {
        self.pending.push(argument);
        while let Some(value) = self.pending.pop() {
            match core::mem::replace(&mut self.by_value[value.index()], Lifetime::Long) {
                Lifetime::Short if function[value].opcode != Opcode::Constant => return false,
                Lifetime::Short | Lifetime::Long => {}
                Lifetime::Phi(block, column) => {
                    let edges =
                        cfg.predecessors(block).iter().map(|source| &function.edges[source.edge]);
                    self.pending
                        .extend(edges.map(|edge| function.list(edge.arguments)[column as usize]));
                }
            }
        }
        true
    }
}
