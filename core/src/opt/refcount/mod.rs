//! Reference count insertion: adds the retains and releases, after Cinder's pass of that name for Python.
//!
//! ```text
//! x = load.counted [o + 8] in fields        x = load.counted [o + 8] in fields
//!                                           retain x
//! call may_write_fields()              =>   call may_write_fields()
//! call print(x)                             call print(x)
//!                                           release x
//! ```
//!
//! At each point a counted value is *uncounted*, *borrowed* or *owned*. Loading a field only borrows, because the
//! object that holds the field keeps the value alive. The pass retains a borrowed value just before something may take
//! that support away, as the first call does here. It releases an owned value after its last use, unless that use
//! steals the reference.
//!
//! This is a forward dataflow analysis over [`RefState`], in which a block starts with the join of what its edges
//! bring. One walk does both jobs: it runs dry until those states have reached a fixed point, and then once more to
//! rewrite.
//!
//! A deoptimization must release what the frame owns. So each site that can lose the frame gets the list of what is
//! owned there, as one more frame on top of its state.

mod edges;
mod live_refs;
mod liveness;
mod owned;
mod ref_state;
mod walk;

use self::live_refs::LiveRefs;
use self::liveness::{Liveness, ProgramPoint};
use self::ref_state::RefState;
use self::walk::{COLLECTED, RefcountWalk};
use super::{PassContext, Properties, Replacements, hints::remove_hints};
use crate::ir::{
    AliasSet, Builder, Edge, Fault, Flow, Function, Instruction, Opcode, Opcodes, Schema, Type,
    Value,
};
use crate::list::List;
use crate::table::{Span, Table};

/// If the states have not settled by then, every block starts out owning all that is live.
const MOST_DRY_RUNS: usize = 16;

#[derive(Default)]
pub(crate) struct RefcountInsertion {
    liveness: Liveness,
    /// The classes that an address which is not counted may have come through.
    pointer_classes: AliasSet,
    /// The classes that `borrow` instructions name.
    lending_classes: AliasSet,
    /// The state of each value that is live into a block, in the order of `liveness.on_entry`.
    on_entry: List<RefState>,
    /// The state of each parameter as its block starts.
    on_arrival: Table<Value, RefState>,
    refs: LiveRefs,
    ends: Table<Value, ProgramPoint>,
    /// On an edge, the value that takes over each one's reference.
    new_owners: Table<Value, Value>,
    /// The references that the current instruction is about to take.
    stolen: List<Value>,
    released: List<Value>,
    borrows: List<Value>,
    /// Where the rewritten blocks start in the schedule.
    first_rewritten: usize,
    constants: Replacements,
}

impl RefcountInsertion {
    /// A call's counted result needs releasing even if nothing names it.
    pub(crate) fn is_needed(function: &Function, schema: &Schema) -> bool {
        let gives_counted = |instruction: &Instruction| {
            let callee = (instruction.opcode == Opcode::Call)
                .then(|| schema.callees.get(instruction.callee()))
                .flatten();
            callee.is_some_and(|callee| callee.signature.results.contains(&Type::Counted))
        };
        function.may_have_type(Type::Counted)
            || schema.has_counted_results() && function.instructions.iter().any(gives_counted)
    }

    /// Leaves the function to be [finished](Self::finish) and swept.
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<(), Fault> {
        self.pointer_classes = pointer_classes(function, schema);
        self.lending_classes = function.classes_of(|opcode| opcode == Opcode::Borrow);
        drop_needless_promises(function, context);
        context.preserve_only(Properties::CFG | Properties::SIMPLIFIED);
        context.require_uses(function, schema);
        add_preheaders(function, schema, context);
        context.require_loops(function);
        self.liveness.compute(function, schema, &context.cfg, context.loops())?;
        self.start_from(function, RefState::default());
        let mut dry_runs = 1..MOST_DRY_RUNS;
        while !RefcountWalk::dry(self, Builder::resume(function, schema), &context.cfg).run()? {
            if dry_runs.next().is_none() {
                self.start_from(function, RefState::GREATEST);
            }
        }
        self.first_rewritten = function.schedule.len();
        RefcountWalk::rewriting(self, Builder::resume(function, schema), &context.cfg).run()?;
        function.has_explicit_counts = true;
        context.update_cfg(function);
        Ok(())
    }

    /// Takes out what only tells who owns what, which the checker of counts needs until now.
    pub(crate) fn finish(&mut self, function: &mut Function, context: &PassContext) {
        remove_hints(function, &context.cfg, Opcodes::of(&[Opcode::Adopt, Opcode::HasType]));
        if !function.may_have(&[Opcode::Exchange, Opcode::Borrow]) {
            return;
        }
        self.constants.reset(function);
        for value in function.instructions.ids() {
            let original @ Instruction { opcode, args: [address, ..], .. } = function[value];
            if opcode == Opcode::Exchange {
                let args = [address, Value::NONE, Value::NONE];
                function.redefine(value, Instruction { opcode: Opcode::Load, args, ..original });
            } else if opcode == Opcode::Borrow {
                function.redefine(value, Instruction::new(Opcode::Bitcast, original.ty, [address]));
                if let Some(bits) = function.as_constant(address) {
                    self.constants.replace(value, function.constant(original.ty, bits));
                }
            }
        }
        if function.may_have(&[Opcode::Borrow]) {
            self.constants.apply_everywhere(function, self.first_rewritten);
        }
    }

    fn start_from(&mut self, function: &Function, state: RefState) {
        self.on_entry.clear();
        self.on_entry.resize(self.liveness.on_entry.all().len(), state);
        self.on_arrival.reset(function.value_count(), state);
        self.refs.reset(function, &self.liveness);
        self.ends.reset(function.value_count(), 0);
        self.new_owners.reset(function.value_count(), Value::NONE);
    }
}

/// It looks at instructions that have been optimized away too: a load that was forwarded is still a path.
fn pointer_classes(function: &Function, schema: &Schema) -> AliasSet {
    let through = |instruction: &Instruction| {
        let stored = function
            .instructions
            .get(instruction.args[1])
            .filter(|_| instruction.opcode == Opcode::Store);
        let classes = match instruction.opcode {
            Opcode::Call => schema
                .callees
                .get(instruction.callee())
                .map_or(AliasSet::NONE, |callee| callee.effects.reads),
            opcode if opcode.flow() == Flow::Follows => instruction.alias_class().set(),
            _ => AliasSet::NONE,
        };
        match stored.unwrap_or(instruction).ty {
            Type::Void | Type::Bool | Type::Counted => AliasSet::NONE,
            Type::Traced => classes,
            _ => AliasSet(classes.0 & !schema.heap().plain.0),
        }
    };
    let collected = if function.may_have_type(Type::Traced) { COLLECTED } else { AliasSet::NONE };
    function.instructions.iter().map(through).fold(collected, AliasSet::union)
}

/// A promise about a new object says nothing, and would keep it from being swept away.
fn drop_needless_promises(function: &mut Function, context: &PassContext) {
    for &block in context.cfg.order() {
        function.retain(block, |instructions, instruction| {
            instruction.opcode != Opcode::HasType
                || !matches!(
                    instructions[instruction.args[0]].opcode,
                    Opcode::Box | Opcode::Allocate
                )
        });
    }
}

/// Leads all the ways into a loop through one block, so that each of its parameters has one first value.
fn add_preheaders(function: &mut Function, schema: &Schema, context: &mut PassContext) {
    let (cfg, before) = (&context.cfg, function.blocks.len());
    for &header in cfg.order() {
        let (predecessors, parameters) =
            (cfg.predecessors(header), function.blocks[header].parameters);
        let entries =
            || predecessors.iter().filter(|predecessor| !cfg.dominates(header, predecessor.block));
        if !(2..predecessors.len()).contains(&entries().count())
            || function
                .list(parameters)
                .iter()
                .all(|&parameter| function[parameter].ty != Type::Counted)
        {
            continue;
        }
        let (preheader, start) = (function.add_block(&[]), function.lists.len());
        for index in parameters.range() {
            let parameter = function.add_parameter(function[function.lists[index]].ty);
            function.lists.push(parameter);
        }
        function.blocks[preheader].parameters = Span::new(start, function.lists.len());
        function.lists.extend_from_within(start..);
        let arguments = Span::new(start + parameters.len(), function.lists.len());
        entries().for_each(|entry| function.edges[entry.edge].target = preheader);
        let mut b = Builder::resume(function, schema);
        b.switch_to(preheader);
        b.end_with(Edge { target: header, arguments });
    }
    if function.blocks.len() > before {
        context.update_cfg(function);
    }
}
