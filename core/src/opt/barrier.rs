//! Write barrier insertion: places the deletion (Yuasa) and insertion (Dijkstra, or generational) barriers that the
//! heap's contract asks for.
//!
//! ```text
//!                                   old = load.traced [o + 8] in fields
//!                                   deletion_barrier [o + 8], old in fields
//! store [o + 8], v in fields   =>   store [o + 8], v in fields
//!                                   insertion_barrier [o + 8], v in fields
//! ```
//!
//! Until now a store has been one operation, which the other passes could forward, remove or add. No allocation moves
//! after this, so none comes between a store and its barriers. A store to an object needs none if no
//! collection can have run since the object was allocated.

use super::{Outcome, Pass, PassContext, Passes, Verdict};
use crate::analysis::{Cfg, Clobbers};
use crate::ir::{
    AliasClass, Builder, Effects, Error, Fault, Function, Instruction, May, Opcode, Schema, SiteId,
    Type, Value,
};

/// Whether it is a store that the contract wants a barrier for.
fn needs_barrier(function: &Function, schema: &Schema, store: &Instruction) -> bool {
    store.opcode == Opcode::Store
        && function[store.args[1]].ty == Type::Traced
        && schema.heap().barriers().intersects(store.alias_class().set())
        // Without a class, what goes to the context or the stack is taken for a root.
        && !(store.alias_class() == AliasClass::ANY && is_static(&function[store.args[0]]))
}

fn is_static(address: &Instruction) -> bool {
    address.opcode.is_floating() && !address.ty.is_reference()
}

fn has_barriers(function: &Function, schema: &Schema, cfg: &Cfg) -> bool {
    let mut scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
    schema.heap().barriers() != Default::default()
        && scheduled.any(|&value| needs_barrier(function, schema, &function[value]))
}

/// The object that a store through this address goes to, once [`name_holders`] has run.
pub(crate) fn holder(function: &Function, address: Value) -> Value {
    if function[address].opcode == Opcode::Interior { function[address].args[0] } else { address }
}

/// Gives each store that needs a barrier, and does not go straight through its object, an `interior` of its own.
/// No pass parts the two, whereas any can blur where an address came from.
pub(super) fn name_holders(
    function: &mut Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Result<(), Error> {
    if !has_barriers(function, schema, cfg) {
        return Ok(());
    }
    let mut b = Builder::resume(function, schema);
    for &block in cfg.order() {
        let (body, edges) = b.reopen(block);
        for index in body.range() {
            let value = b.function.schedule[index];
            let store = b.function[value];
            if needs_barrier(b.function, schema, &store) && !b.type_of(store.args[0]).is_reference()
            {
                let (object, address) =
                    split(b.function, store.args[0]).ok_or(Fault::NoHolder.at(value))?;
                b.stand_at(value);
                b.function.instructions[value].args[0] = b.interior(object, address);
            }
            b.keep(value);
        }
        b.close(edges);
    }
    Ok(())
}

/// The object that an address is said to lie in, and the address itself.
fn split(function: &Function, address: Value) -> Option<(Value, Value)> {
    let Instruction { opcode, args: [base, plain, _], .. } = function[address];
    match opcode {
        Opcode::Interior => Some((base, plain)),
        Opcode::Address => Some((holder(function, base), address))
            .filter(|&(object, _)| function[object].ty.is_reference()),
        _ => None,
    }
}

#[derive(Default)]
pub(crate) struct BarrierPlacer {
    collections: Clobbers,
}

impl Pass for BarrierPlacer {
    fn applies(function: &Function, schema: &Schema, context: &PassContext) -> bool {
        has_barriers(function, schema, &context.cfg)
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.collections.compute(function, schema, &context.cfg, |effects, _| {
            effects.may.contains(May::COLLECT)
        });
        let mut b = Builder::resume(function, schema);
        for &block in context.cfg.order() {
            let (body, edges) = b.reopen(block);
            for index in body.range() {
                let value = b.function.schedule[index];
                let store = b.function[value];
                if !needs_barrier(b.function, schema, &store) {
                    b.keep(value);
                } else if self.is_fresh(b.function, holder(b.function, store.args[0]), value) {
                    let cause = "its object is fresh, so it needs no barrier";
                    context.log.note(Passes::MEMORY, Verdict::Changed, b.function, value, cause);
                    b.keep(value);
                } else {
                    surround(&mut b, value);
                }
            }
            b.close(edges);
        }
        Ok(Outcome::Changed)
    }
}

impl BarrierPlacer {
    fn is_fresh(&self, function: &Function, object: Value, store: Value) -> bool {
        function[object].opcode == Opcode::Allocate && self.collections.is_latest(object, store)
    }
}

fn surround(b: &mut Builder<'_>, value: Value) {
    let (store, heap) = (b.function[value], b.schema().heap());
    let [address, new, _] = store.args;
    let barrier = |opcode, reference| Instruction {
        opcode,
        args: [address, reference, Value::NONE],
        site: SiteId::NONE,
        ..store
    };
    b.stand_at(value);
    if heap.deletion_barrier.intersects(store.alias_class().set()) {
        // It keeps the store's site, since it now meets a null address first.
        let old = b.push(Instruction {
            ty: Type::Traced,
            site: store.site,
            ..barrier(Opcode::Load, Value::NONE)
        });
        b.push(barrier(Opcode::DeletionBarrier, old));
    }
    b.keep(value);
    let is_immediate = match b.function[new].opcode {
        Opcode::Box => b.function.effects(b.schema(), &b.function[new]) == Effects::PURE,
        opcode => opcode == Opcode::Constant,
    };
    if heap.insertion_barrier.intersects(store.alias_class().set()) && !is_immediate {
        b.push(barrier(Opcode::InsertionBarrier, new));
    }
}
