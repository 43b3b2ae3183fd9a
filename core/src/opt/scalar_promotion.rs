//! Scalar promotion (Lu and Cooper, "Register Promotion in C Programs"): keeps what a loop stores and loads again in a
//! variable, from one iteration to the next.
//!
//! ```text
//!     store [o + 8], 0                    store [o + 8], 0
//!     jump loop                           jump loop(0)
//! loop:                               loop(n: i64):
//!     n = load.i64 [o + 8]       =>
//!     next = add n, 1                     next = add n, 1
//!     store [o + 8], next                 store [o + 8], next
//!     jump loop                           jump loop(next)
//! ```
//!
//! Simplification forwards a store only where every path stored the same value. Here any value will do, as long as the
//! place is *available*: every path has loaded or stored it since it could last be overwritten. A peeled iteration
//! provides that. The stores stay, so exits and callees see memory as it should be.

use super::simplify::Access;
use super::{Outcome, Pass, PassContext, Passes, Verdict};
use crate::ir::{Block, Builder, Error, Function, Instruction, Opcode, Schema, Value, Variable};
use crate::list::List;
use crate::table::Table;

/// A set of places, by their numbers.
type Places = u32;

/// Nothing is carried if what is known has not settled after this many rounds.
const MOST_ROUNDS: usize = 8;

/// What an instruction or a block does to the places whose content is known.
#[derive(Clone, Copy, Default)]
struct Transfer {
    killed: Places,
    generated: Places,
}

impl Transfer {
    fn apply(self, known: Places) -> Places {
        known & !self.killed | self.generated
    }
}

#[derive(Default)]
pub(crate) struct ScalarPromotion {
    places: List<Access>,
    transfers: Table<Block, Transfer>,
    known_on_entry: Table<Block, Places>,
    /// Each load that need not read memory.
    loads: List<Value>,
}

impl Pass for ScalarPromotion {
    fn applies(_: &Function, _: &Schema, context: &PassContext) -> bool {
        !context.cfg.retreating_edges().is_empty()
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.choose(function, schema, context);
        if self.places.is_empty() || !self.settle(function, schema, context) {
            return Ok(Outcome::Unchanged);
        }
        let promoted = self.find_loads(function, schema, context);
        if promoted == 0 {
            return Ok(Outcome::Unchanged);
        }
        let mut b = Builder::resume(function, schema);
        let first = b.function.variables.next_id();
        self.places.iter().for_each(|place| _ = b.variable(place.ty));
        self.loads.reverse();
        for &block in context.cfg.order() {
            self.rewrite(&mut b, block, promoted, first);
        }
        Ok(Outcome::Changed)
    }
}

impl ScalarPromotion {
    /// The places that loops both load and store, other than in objects that they have just made.
    fn choose(&mut self, function: &Function, schema: &Schema, context: &PassContext) {
        self.places.clear();
        let in_loops = || {
            let blocks =
                context.cfg.order().iter().rev().filter(|&&block| context.loops().depth(block) > 0);
            blocks.flat_map(|&block| function.body(block)).map(|&value| &function[value])
        };
        in_loops().for_each(|instruction| {
            if instruction.opcode == Opcode::Store
                && function[instruction.args[0]].opcode != Opcode::Allocate
                && self.places.len() < Places::BITS as usize
                && self.place_of(function, schema, instruction).is_none()
            {
                self.places.push(Access::of(function, schema, instruction));
            }
        });
        let loads = in_loops().filter(|instruction| instruction.opcode == Opcode::Load);
        let mut loaded = loads
            .filter_map(|instruction| self.place_of(function, schema, instruction))
            .fold(0, |all: Places, place| all | 1 << place);
        self.places.retain(|_| {
            let is_loaded = loaded & 1 != 0;
            loaded >>= 1;
            is_loaded
        });
    }

    /// An access that may fault is left alone.
    #[inline]
    fn place_of(
        &self,
        function: &Function,
        schema: &Schema,
        instruction: &Instruction,
    ) -> Option<usize> {
        let is_plain = matches!(instruction.opcode, Opcode::Load | Opcode::Store)
            && instruction.site().is_none();
        let access = is_plain.then(|| Access::of(function, schema, instruction))?;
        self.places.iter().position(|&place| place == access)
    }

    #[inline]
    fn transfer(
        &self,
        function: &Function,
        schema: &Schema,
        instruction: &Instruction,
    ) -> Transfer {
        if instruction.opcode.has_effects() {
            self.transfer_of_access(function, schema, instruction)
        } else {
            Transfer::default()
        }
    }

    fn those(&self, test: impl Fn(&Access) -> bool) -> Places {
        self.places.iter().rev().fold(0, |all, place| all << 1 | Places::from(test(place)))
    }

    fn transfer_of_access(
        &self,
        function: &Function,
        schema: &Schema,
        instruction: &Instruction,
    ) -> Transfer {
        let killed = match instruction.opcode {
            Opcode::Store | Opcode::Exchange => {
                let stored = Access::of(function, schema, instruction);
                self.those(|place| place.may_overlap(function, &stored))
            }
            Opcode::Load => 0,
            _ => {
                let effects = function.disturbance(schema, instruction);
                self.those(|place| !place.survives(effects.writes, effects.may))
            }
        };
        Transfer {
            killed,
            generated: self.place_of(function, schema, instruction).map_or(0, |place| 1 << place),
        }
    }

    /// Solves the dataflow problem, starting from every place being available. Returns false if it reaches no fixed
    /// point in time. An address that is computed again needs no care: it is not available on the path that first
    /// reaches its definition.
    fn settle(&mut self, function: &Function, schema: &Schema, context: &PassContext) -> bool {
        self.transfers.reset(function.blocks.len(), Transfer::default());
        for &block in context.cfg.order() {
            let steps = function
                .body(block)
                .iter()
                .map(|&value| self.transfer(function, schema, &function[value]));
            self.transfers[block] = steps.fold(Transfer::default(), |all, step| Transfer {
                killed: all.killed | step.killed,
                generated: step.apply(all.generated),
            });
        }
        self.known_on_entry.reset(function.blocks.len(), Places::MAX);
        self.known_on_entry[Block::ENTRY] = 0;
        (0..MOST_ROUNDS).any(|_| {
            let mut has_settled = true;
            for &block in context.cfg.order() {
                let known = self.transfers[block].apply(self.known_on_entry[block]);
                for (target, _) in function.successors(block) {
                    has_settled &= self.known_on_entry[target] & !known == 0;
                    self.known_on_entry[target] &= known;
                }
            }
            has_settled
        })
    }

    /// Lists the loads of available places, and returns the set of those places.
    fn find_loads(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Places {
        self.loads.clear();
        let mut promoted = 0;
        for &block in context.cfg.order() {
            // What one block stores and loads by itself has been forwarded already.
            let mut known = self.known_on_entry[block];
            if known == 0 {
                continue;
            }
            for &value in function.body(block) {
                let step = self.transfer(function, schema, &function[value]);
                if function[value].opcode == Opcode::Load && known & step.generated != 0 {
                    let cause = "every path brings the value along";
                    context.log.note(Passes::MEMORY, Verdict::Removed, function, value, cause);
                    self.loads.push(value);
                    promoted |= step.generated;
                }
                known = step.apply(known);
            }
        }
        promoted
    }

    fn rewrite(&mut self, b: &mut Builder<'_>, block: Block, promoted: Places, first: Variable) {
        let (body, edges) = b.reopen(block);
        for index in body.range() {
            let value = b.function.schedule[index];
            let instruction = b.function[value];
            b.keep(value);
            let place = self
                .place_of(b.function, b.schema(), &instruction)
                .filter(|place| promoted >> place & 1 != 0);
            let Some(variable) = place.map(|place| Variable(first.0 + place as u32)) else {
                continue;
            };
            if self.loads.pop_if(|load| *load == value).is_some() {
                let get =
                    Instruction::new(Opcode::Get, instruction.ty, []).with_immediate(variable.0);
                b.function.redefine(value, get);
            } else {
                b.set(
                    variable,
                    if instruction.opcode == Opcode::Store { instruction.args[1] } else { value },
                );
            }
        }
        b.close(edges);
    }
}
