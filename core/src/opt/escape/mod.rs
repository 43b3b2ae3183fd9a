//! Partial escape analysis and scalar replacement (Stadler, Würthinger and Mössenböck, "Partial Escape Analysis and
//! Scalar Replacement for Java"): an object is allocated only on the paths where it escapes.
//!
//! ```text
//!     p = allocate pair(a, b)
//!     branch rare, slow, fast               branch rare, slow, fast
//! slow:                                 slow:
//!                                  =>       p = allocate pair(a, b)
//!     call keep(p)                          call keep(p)
//!     return 0                              return 0
//! fast:                                 fast:
//!     x = load.i64 [p + 8]
//!     return x                              return a
//! ```
//!
//! Until it escapes, an object is *virtual*: its fields are variables, and each site describes it for a deoptimization
//! to rebuild. Where it escapes, it is *materialized*. Where paths meet and it is materialized on one, it is on the
//! others too; if nothing then uses it, DCE removes those allocations.
//!
//! One walk does both jobs. It runs dry until it is settled which objects each join needs materialized, and then once
//! more to rewrite. SSA construction turns the variables into values.
//!
//! A box with an identity is treated as an object without fields. An object that would have to be materialized where no
//! collection may run stays where it was written.

mod drops;
mod sites;
mod walk;

use self::walk::Virtualizer;
use super::box_identity::stand_in;
use super::log::NEVER_ESCAPES;
use super::remap::Remapper;
use super::{Outcome, Pass, PassContext, Passes, Properties, UniqueBoxes, Verdict};
use crate::analysis::CollectionPoints;
use crate::ir::{
    Block, Builder, ChunkId, Error, Field, Function, Instruction, Opcode, Schema, SiteId, Value,
    Variable,
};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::{Span, Table};

/// A set of objects, by their numbers.
type Objects = u64;

const MOST_OBJECTS: usize = Objects::BITS as usize;
const MOST_FIELDS: usize = 64;
const MOST_DRY_RUNS: usize = 12;
/// Each run takes time for the whole function, so it must not be repeated for every few objects.
const MOST_RUNS: usize = 8;

/// Which instructions a run is about.
#[derive(Clone, Copy)]
pub(super) enum Candidates<'a> {
    Allocations,
    Boxes(&'a UniqueBoxes),
}

impl Candidates<'_> {
    fn pass(self) -> Passes {
        if matches!(self, Candidates::Allocations) { Passes::ESCAPE } else { Passes::UNBOX }
    }
}

fn fields_of<'a>(schema: &'a Schema, allocation: &Instruction) -> &'a [Field] {
    if allocation.opcode == Opcode::Box { &[] } else { &schema[allocation.object_kind()].fields }
}

/// What a walk did with the objects.
#[derive(Clone, Copy, Default)]
struct Settlement {
    /// Those that are materialized on some path.
    materialized: Objects,
    /// Those of them that are materialized where they must not be.
    misplaced: Objects,
    /// Those that would hide an address from the collector.
    hiding_address: Objects,
}

#[derive(Clone, Copy)]
struct Object {
    allocation: Value,
    block: Block,
    /// Holds the reference once the object exists. The fields' variables follow it.
    variable: Variable,
    /// What states name it by until then. For a box, that is a copy of its raw value.
    token: Value,
    /// The place of the remark on it in the log.
    remark: usize,
}

/// A field of a virtual object that refers to a virtual object.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Link {
    owner: u8,
    field: u8,
    target: u8,
}

#[derive(Clone, Copy, Default)]
struct EscapeState {
    /// The objects that have been allocated in the program's eyes, but do not exist yet.
    virtuals: Objects,
    /// In `Escape::link_pool`.
    links: Span,
}

#[derive(Clone, Copy, Default)]
struct BlockInfo {
    entry: EscapeState,
    /// The objects that the edges into it must materialize.
    must_materialize: Objects,
}

#[derive(Default)]
pub(super) struct Escape {
    /// The values that may be allocations and have not been worked on.
    unseen: core::ops::Range<usize>,
    runs: usize,
    objects: List<Object>,
    /// The object that a value is: its allocation, or a load of a link.
    numbers: Table<Value, Option<u8>>,
    blocks: Table<Block, BlockInfo>,
    link_pool: List<Link>,
    links: List<Link>,
    /// The values that can turn out to be objects: their allocations, and what is loaded from such values.
    may_be_object: Table<Value, bool>,
    /// The objects that each chunk names. During dry runs, only whether it names a suspect.
    chunks: Table<ChunkId, Objects>,
    remapper: Remapper,
    /// Each site's latest copy and each state's, with the version of the objects that it describes.
    site_copies: Table<SiteId, (u32, SiteId)>,
    state_copies: Table<Value, (u32, Value)>,
    scratch: List<Value>,
    /// The fields that dropping a virtual object releases, in order, and those still to be looked at.
    released: List<(usize, usize)>,
    unvisited: List<(usize, usize)>,
}

#[derive(Default)]
pub(crate) struct EscapeAnalysis(Escape);

impl Pass for EscapeAnalysis {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.may_have(&[Opcode::Allocate])
    }

    fn start(&mut self, function: &Function) {
        self.0.start(function);
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.0.run(function, schema, context, Candidates::Allocations)
    }
}

impl Escape {
    pub(super) fn start(&mut self, function: &Function) {
        (self.unseen, self.runs) = (0..function.value_count(), 0);
    }

    /// Works on the next few of the candidates, as many as it can at once, until it has changed something.
    pub(super) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
        candidates: Candidates<'_>,
    ) -> Result<Outcome, Error> {
        while self.runs < MOST_RUNS && !self.unseen.is_empty() {
            self.runs += 1;
            if self.run_once(function, schema, context, candidates) {
                function.check_room(0)?;
                // Objects that were made at joins in vain must go before their fields become parameters.
                context.preserve_only(Properties::empty());
                context.update_cfg(function);
                context.require_uses(function, schema);
                return Ok(if self.unseen.is_empty() { Outcome::Changed } else { Outcome::Repeat });
            }
        }
        Ok(Outcome::Unchanged)
    }

    fn run_once(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
        candidates: Candidates<'_>,
    ) -> bool {
        let mut unseen = self.unseen.clone();
        self.choose(function, schema, context, candidates, &mut unseen);
        self.unseen = unseen;
        if !self.objects.is_empty() {
            context.require_collection_points(function, schema);
        }
        // Leaving one object alone changes what escapes with it, so the rest are analyzed again.
        while !self.objects.is_empty() {
            let (refused, cause) = match self.settle(function, schema, context) {
                Some(Settlement { hiding_address: hiding_address @ 1.., .. }) => {
                    (hiding_address, "a field that is not plain may be given an address")
                }
                Some(Settlement { materialized, misplaced: 0, .. }) => {
                    self.rewrite(function, schema, context, candidates.pass(), materialized);
                    return true;
                }
                Some(Settlement { misplaced, .. }) => {
                    (misplaced, CollectionPoints::obstacle(schema))
                }
                None => (Objects::MAX, "the paths on which it escapes are too entangled"),
            };
            for number in (0..self.objects.len()).rev().filter(|number| refused >> number & 1 != 0)
            {
                let allocation = self.objects.remove(number).allocation;
                context.log.note(candidates.pass(), Verdict::Refused, function, allocation, cause);
            }
        }
        false
    }

    fn choose(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &PassContext,
        candidates: Candidates<'_>,
        range: &mut core::ops::Range<usize>,
    ) {
        self.objects.clear();
        for &block in context.cfg.order() {
            let is_candidate = |&&value: &&Value| {
                let instruction = &function[value];
                range.contains(&value.index())
                    && match candidates {
                        Candidates::Allocations => {
                            instruction.opcode == Opcode::Allocate
                                && fields_of(schema, instruction).len() <= MOST_FIELDS
                        }
                        Candidates::Boxes(boxes) => {
                            instruction.opcode == Opcode::Box && boxes.may_wait(value)
                        }
                    }
            };
            let object = |&allocation| Object {
                allocation,
                block,
                variable: Variable::NONE,
                token: Value::NONE,
                remark: 0,
            };
            self.objects.extend(function.body(block).iter().filter(is_candidate).map(object));
        }
        sort_by_key(&mut self.objects, |object| object.allocation);
        range.start =
            self.objects.get(MOST_OBJECTS).map_or(range.end, |object| object.allocation.index());
        self.objects.truncate(MOST_OBJECTS);
    }

    /// Fails if the joins do not settle.
    fn settle(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Option<Settlement> {
        self.numbers.reset(function.value_count(), None);
        (0..)
            .zip(&self.objects)
            .for_each(|(number, object)| self.numbers[object.allocation] = Some(number));
        self.may_be_object.reset(function.value_count(), false);
        for &value in context.cfg.order().iter().flat_map(|&block| function.body(block)) {
            let instruction = &function[value];
            self.may_be_object[value] = self.numbers[value].is_some()
                || matches!(instruction.opcode, Opcode::Load | Opcode::Exchange)
                    && self.may_be_object[instruction.args[0]];
        }
        function.states.summarize(&mut self.chunks, |value| {
            (self.may_be_object.get(value) == Some(&true)).into()
        });
        self.blocks.reset(function.blocks.len(), BlockInfo::default());
        (0..MOST_DRY_RUNS)
            .find_map(|_| Virtualizer::dry(self, Builder::resume(function, schema), context).run())
    }

    fn rewrite(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
        pass: Passes,
        materialized: Objects,
    ) {
        let numbers = &self.numbers;
        function.states.summarize(&mut self.chunks, |value| {
            numbers.get(value).copied().flatten().map_or(0, |number| 1 << number)
        });
        self.remapper.reset(function);
        self.site_copies.reset(function.sites.len(), (0, SiteId::NONE));
        self.state_copies.reset(function.value_count(), (0, Value::NONE));
        let mut b = Builder::resume(function, schema);
        for (number, object) in self.objects.iter_mut().enumerate() {
            let instruction = b.function[object.allocation];
            let (verdict, cause) = if materialized >> number & 1 == 0 {
                (Verdict::Removed, NEVER_ESCAPES)
            } else {
                (Verdict::Delayed, "it is made where it escapes")
            };
            object.remark = context.log.remarks().len();
            context.log.note(pass, verdict, b.function, object.allocation, cause);
            object.variable = b.variable(instruction.ty);
            fields_of(schema, &instruction).iter().for_each(|field| _ = b.variable(field.ty));
            object.token = if instruction.opcode == Opcode::Box {
                b.function
                    .add(stand_in(schema, &instruction), b.function.position(object.allocation))
            } else {
                let token = Instruction::new(Opcode::Removed, instruction.ty, [])
                    .with_bits(object.allocation.0.into());
                b.function.intern(token.with_immediate(instruction.immediate))
            };
        }
        Virtualizer::rewriting(self, b, context).run();
    }
}
