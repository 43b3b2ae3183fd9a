//! Keeps a counted object alive for as long as raw addresses that came from it are used.
//!
//! Once a list's buffer has been loaded, nothing uses the list, and it would be released before its items are
//! read. Optimization blurs where an address came from, so this runs first, and puts a `keep_alive` of the
//! object after each such use. Any `i64` that an object gave may be an address.

use alloc::vec::Vec;

use crate::analysis::Graph;
use crate::ir::{
    Block, Builder, Function, Instruction, Opcode, Scale, Schema, Target, Type, Value,
};
use crate::table::Table;

#[derive(Default)]
pub(in crate::opt) struct Anchors {
    /// For a raw value: the object that it came from, or a raw value whose operands came from several.
    origins: Table<Value, Value>,
    homes: Table<Value, Block>,
    /// The latest user for which each origin was visited.
    visits: Table<Value, Value>,
    pending: Vec<Value>,
}

/// The operands that an instruction's result may point into, or that it uses as addresses.
fn pointers<'a>(function: &'a Function, it: &'a Instruction) -> &'a [Value] {
    use Opcode::*;
    match it.opcode {
        Address if it.scale() == Scale::One => function.operands(it),
        Address | Load | Store | Exchange | Bitcast | ZeroExtend | Truncate | Unbox | Sub | Shl
        | Shr | Sar => &it.args[..1],
        Checked | Add | And | Or | Xor | Select | Call => function.operands(it),
        SecondResult => function.operands(&function[it.args[0]]),
        _ => &[],
    }
}

impl Anchors {
    pub(in crate::opt) fn run(&mut self, function: &mut Function, schema: &Schema, graph: &Graph) {
        self.origins.reset(function.value_count(), Value::NONE);
        self.homes.reset(function.value_count(), Block::ENTRY);
        self.visits.reset(function.value_count(), Value::NONE);
        let mut b = Builder::resume(function, schema);
        for &block in graph.order() {
            self.trace_parameters(b.function, graph, block);
            let (body, edges) = b.reopen(block);
            for index in body.range() {
                let value = b.function.schedule[index];
                if b.function[value].opcode != Opcode::SecondResult {
                    self.keep_pending(&mut b, value);
                }
                b.keep(value);
                self.homes[value] = block;
                self.trace(b.function, schema, value);
            }
            b.close(edges);
        }
    }

    /// A parameter has the origin that its forward edges agree on.
    fn trace_parameters(&mut self, function: &Function, graph: &Graph, block: Block) {
        for (column, &parameter) in function.parameters(block).iter().enumerate() {
            self.homes[parameter] = block;
            let sources =
                graph.predecessors(block).iter().filter(|it| graph.is_forward(it.block, block));
            let arguments =
                sources.map(|it| function.list(function.edges[it.edge].arguments)[column]);
            let mut origins = arguments.filter_map(|it| self.origins[it].some());
            let only = origins.next().filter(|&first| origins.all(|it| it == first));
            let is_in_scope =
                |&it: &Value| self.homes[it] != block && graph.dominates(self.homes[it], block);
            self.origins[parameter] = only.filter(is_in_scope).unwrap_or(Value::NONE);
        }
    }

    fn origin(&self, function: &Function, value: Value) -> Option<Value> {
        let is_object =
            function[value].ty == Type::Counted && !function[value].opcode.is_floating();
        if is_object { Some(value) } else { self.origins[value].some() }
    }

    fn trace(&mut self, function: &Function, schema: &Schema, value: Value) {
        let it = &function[value];
        let is_use = match it.opcode {
            Opcode::Load | Opcode::Store | Opcode::Exchange => true,
            Opcode::Bitcast => it.ty == Type::Counted,
            // The buffer of a suspension may lie in an object that only the resumer holds.
            Opcode::Call => schema[it.callee()].target != Target::Suspend,
            _ => false,
        };
        if is_use {
            self.pending
                .extend(pointers(function, it).iter().filter_map(|&it| self.origins[it].some()));
        }
        if super::may_point(schema, it.ty) && it.ty != Type::Traced {
            let mut origins =
                pointers(function, it).iter().filter_map(|&it| self.origin(function, it));
            let first = origins.next().unwrap_or(Value::NONE);
            self.origins[value] = if origins.all(|it| it == first) { first } else { value };
        }
    }

    /// Keeps the objects alive that the instruction before `next` has used.
    fn keep_pending(&mut self, b: &mut Builder<'_>, next: Value) {
        while let Some(origin) = self.pending.pop() {
            if core::mem::replace(&mut self.visits[origin], next) == next {
                continue;
            } else if b.type_of(origin) == Type::Counted {
                b.keep_alive(origin);
                continue;
            }
            for &operand in pointers(b.function, &b.function[origin]) {
                let found = self.origin(b.function, operand);
                self.pending.extend(found);
            }
        }
    }
}
