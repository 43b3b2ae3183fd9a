//! The storage of one function.
//!
//! Instructions sit in one vector in the order of their creation, and are never removed from it. What
//! runs, and in which order, is said by the schedule: each block owns a run of it that ends with its
//! terminator. A pass drops, moves or adds an instruction by editing the schedule alone.

use alloc::borrow::Cow;
use alloc::string::String;
use core::ops::Index;

use hashbrown::HashTable;

use super::state::States;
use super::{
    Assumption, Budget, Callee, Error, Frame, Instruction, Locals, Opcode, Opcodes, Schema,
    Signature, Site, SiteId, Type, Value,
};
use crate::list::List;
use crate::table::{Span, Table, id, mix};

id! {
    /// A basic block.
    pub Block, "b"
}

id! {
    /// A mutable variable, which the compiler turns into SSA values.
    pub Variable, "var"
}

id! {
    /// Untraced memory in the native frame.
    pub StackSlot, "slot"
}

id! {
    pub(crate) EdgeId, "edge"
}

impl Block {
    /// Where a function starts. Its parameters are the function's, and no edge may lead to it.
    pub const ENTRY: Block = Block(0);
}

#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct BlockData {
    /// In `Function::lists`.
    pub(crate) parameters: Span,
    /// In `Function::schedule`. Empty until the block has its terminator.
    pub(crate) body: Span,
    /// In `Function::edges`.
    pub(crate) edges: Span,
    pub(crate) cold: bool,
    /// Whether the builder relies on its having only the edge that falls through to it.
    pub(super) is_private: bool,
    /// Lets the builder give a switch one edge to this block, however many cases lead here.
    pub(super) last_switch_edge: EdgeId,
}

impl BlockData {
    #[inline]
    pub(crate) fn edge_ids(&self) -> impl DoubleEndedIterator<Item = EdgeId> + use<> {
        (self.edges.start..self.edges.end).map(EdgeId)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) target: Block,
    /// In `Function::lists`.
    pub(crate) arguments: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct VariableData {
    pub(crate) ty: Type,
    /// The frame that the variable is a slot of, and which.
    pub(crate) home: Option<(Frame, u32)>,
    /// Its value since a block that falls through to the one being built, which saves most `get` instructions.
    pub(crate) known: (Block, Value),
}

/// A function in Ripcord's IR. Reuse one for many functions to reuse its memory.
#[derive(Clone, Default, Debug)]
pub struct Function {
    pub(crate) name: String,
    pub(crate) signature: Signature,
    pub(crate) instructions: Table<Value, Instruction>,
    pub(crate) positions: Table<Value, u32>,
    pub(crate) schedule: List<Value>,
    pub(crate) blocks: Table<Block, BlockData>,
    pub(crate) edges: Table<EdgeId, Edge>,
    pub(crate) lists: List<Value>,
    /// The tables of switches. Each case is the number of an edge within its block.
    pub(crate) cases: List<u32>,
    pub(crate) variables: Table<Variable, VariableData>,
    /// Each slot's size in bytes.
    pub(crate) stack_slots: Table<StackSlot, u32>,
    pub(crate) sites: Table<SiteId, Site>,
    pub(crate) states: States,
    /// The key of every `assume` that was built. It outlives an `assume` that another makes redundant.
    pub(crate) assumptions: List<Assumption>,
    pub(crate) locals: Locals,
    /// For a site that a pass copied, the one that its exits report. It may be shorter than `sites`.
    originals: Table<SiteId, SiteId>,
    /// Every opcode that was ever added, so that a pass can tell at once that it has nothing to do.
    opcodes: Opcodes,
    /// Likewise a bit for every type.
    types: u16,

    /// What compiling it may take, and has taken.
    pub(crate) budget: Budget,
    /// Whether its retains and releases are written out. Until then, a counted constant is known to have no count.
    pub(crate) has_explicit_counts: bool,
    /// Whether it is being compiled in the checking mode.
    pub(crate) checks_promises: bool,
    /// In that mode, the first value of each run that comes from one inlined callee, or from none.
    pub(super) authors: List<(Value, Option<Callee>)>,
    /// The first misuse of the builder that left no trace in the IR. The verifier reports it.
    pub(crate) misuse: Option<Error>,
    /// Every floating value, in order and by content. Constants and the like *float*: they are in no block.
    pub(crate) floating: List<Value>,
    interned: HashTable<(FloatingKey, Value)>,
}

/// All that a floating instruction has: its bits, its immediate, its opcode and its type.
type FloatingKey = (u64, u32, Opcode, Type);

#[inline]
fn floating_key(instruction: &Instruction) -> FloatingKey {
    (instruction.bits(), instruction.immediate, instruction.opcode, instruction.ty)
}

#[inline]
fn hash_floating((bits, immediate, _, ty): FloatingKey) -> u64 {
    mix(bits, (ty as u64) << 56 ^ u64::from(immediate) << 32)
}

impl Function {
    /// An empty function, to be filled by [`build`](Self::build).
    pub fn new() -> Self {
        Self::default()
    }

    /// Empties the function, keeping its memory. It has no blocks afterwards.
    pub(crate) fn reset(&mut self, name: &str, signature: &Signature) {
        self.name.clear();
        self.name.push_str(name);
        self.signature.parameters.clone_from(&signature.parameters);
        self.signature.results.clone_from(&signature.results);
        self.signature.rest = signature.rest;
        self.instructions.clear();
        self.positions.clear();
        self.schedule.clear();
        self.blocks.clear();
        self.edges.clear();
        self.lists.clear();
        self.cases.clear();
        self.variables.clear();
        self.stack_slots.clear();
        self.sites.clear();
        self.states.clear();
        self.assumptions.clear();
        self.locals = Locals::default();
        (self.misuse, self.has_explicit_counts) = (None, false);
        self.checks_promises = false;
        self.authors.clear();
        self.originals.clear();
        (self.opcodes, self.types) = Default::default();
        self.floating.clear();
        self.interned.clear();
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.variables.is_empty() || !self.states.frames.is_empty()
    }

    /// Drops the variables and their frames, once no instruction names them.
    pub(crate) fn forget_variables(&mut self) {
        self.variables.clear();
        self.states.frames.clear();
        self.states.frame_variables.clear();
    }

    /// Takes instructions out of a block's schedule. Nothing may use them.
    pub(crate) fn retain(
        &mut self,
        block: Block,
        keep: impl Fn(&Table<Value, Instruction>, &Instruction) -> bool,
    ) {
        let body = &mut self.blocks[block].body;
        let mut end = body.start as usize;
        for index in body.range() {
            self.schedule[end] = self.schedule[index];
            end += usize::from(keep(&self.instructions, &self.instructions[self.schedule[index]]));
        }
        body.end = end as u32;
    }

    /// Takes a block that cannot be reached out of the function.
    pub(crate) fn remove_block(&mut self, block: Block) {
        self.blocks[block] = BlockData::default();
    }

    /// Adds an instruction without scheduling it.
    #[inline(always)]
    pub(crate) fn add(&mut self, instruction: Instruction, position: u32) -> Value {
        self.opcodes.insert(instruction.opcode);
        self.types |= 1 << instruction.ty as u16;
        self.positions.push(position);
        self.instructions.add(instruction)
    }

    /// Makes a value another instruction of its type, in place.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn redefine(&mut self, value: Value, instruction: Instruction) {
        self.opcodes.insert(instruction.opcode);
        self.types |= 1 << instruction.ty as u16;
        self.instructions[value] = instruction;
    }

    /// False if no instruction has any of these opcodes.
    #[inline]
    pub(crate) fn may_have(&self, opcodes: &[Opcode]) -> bool {
        self.may_have_any(Opcodes::of(opcodes))
    }

    #[inline]
    pub(crate) fn may_have_any(&self, opcodes: Opcodes) -> bool {
        self.opcodes.intersects(opcodes)
    }

    /// Gives a type to an instruction that was added before that was known.
    pub(crate) fn set_type(&mut self, value: Value, ty: Type) {
        self.types |= 1 << ty as u16;
        self.instructions[value].ty = ty;
    }

    /// False if no value has this type.
    #[inline]
    pub(crate) fn may_have_type(&self, ty: Type) -> bool {
        self.types >> ty as u16 & 1 != 0
    }

    #[inline]
    pub(crate) fn may_have_references(&self) -> bool {
        self.may_have_type(Type::Traced) || self.may_have_type(Type::Counted)
    }

    /// False if the function never suspends.
    #[inline]
    pub(crate) fn may_suspend(&self, schema: &Schema) -> bool {
        schema.has_suspensions()
            && self.instructions.iter().any(|instruction| instruction.suspends(schema))
    }

    /// Adds a site whose exits report as those of `original` do.
    pub(crate) fn add_site_for(&mut self, original: SiteId, site: Site) -> SiteId {
        let copy = self.sites.add(site);
        self.report_as(copy, self.reported_site(original));
        copy
    }

    pub(crate) fn report_as(&mut self, site: SiteId, reported: SiteId) {
        self.originals.resize(self.sites.len(), SiteId::NONE);
        self.originals[site] = reported;
    }

    /// The id that exits at a site report: that of the site it was copied from, if any.
    pub fn reported_site(&self, site: SiteId) -> SiteId {
        self.originals.get(site).and_then(|original| original.some()).unwrap_or(site)
    }

    /// The last instruction of a block that has any.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn terminator(&self, block: Block) -> Value {
        self.schedule[self.blocks[block].body.end as usize - 1]
    }

    pub(crate) fn add_parameter(&mut self, ty: Type) -> Value {
        self.add(Instruction::new(Opcode::Parameter, ty, []), 0)
    }

    #[cfg_attr(not(for_size), inline)]
    pub(crate) fn add_block(&mut self, types: &[Type]) -> Block {
        let start = self.lists.len();
        for &ty in types {
            let parameter = self.add_parameter(ty);
            self.lists.push(parameter);
        }
        let parameters = Span::new(start, self.lists.len());
        self.blocks.add(BlockData { parameters, ..BlockData::default() })
    }

    /// The one value of a floating instruction, so that equal constants are the same value.
    #[cfg_attr(not(for_size), inline(always))]
    pub(crate) fn intern(&mut self, instruction: Instruction) -> Value {
        let key = floating_key(&instruction);
        let found =
            self.interned.find(hash_floating(key), |entry| entry.0 == key).map(|entry| entry.1);
        found.unwrap_or_else(|| self.add_floating(key))
    }

    fn add_floating(&mut self, key @ (bits, immediate, opcode, ty): FloatingKey) -> Value {
        let instruction =
            Instruction::new(opcode, ty, []).with_bits(bits).with_immediate(immediate);
        let value = self.add(instruction, 0);
        self.floating.push(value);
        self.interned
            .insert_unique(hash_floating(key), (key, value), |entry| hash_floating(entry.0));
        value
    }

    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.intern(Instruction::new(Opcode::Constant, ty, []).with_bits(bits & ty.mask()))
    }

    #[inline]
    pub(crate) fn list(&self, span: Span) -> &[Value] {
        span.of(&self.lists)
    }

    #[inline]
    pub(crate) fn edges_from(&self, block: Block) -> &[Edge] {
        self.blocks[block].edges.of(&self.edges)
    }

    #[inline]
    pub(crate) fn operands_mut(&mut self, value: Value) -> &mut [Value] {
        let instruction = &mut self.instructions[value];
        if instruction.has_operand_list() {
            instruction.list().of_mut(&mut self.lists)
        } else {
            &mut instruction.args[..instruction.opcode.arity()]
        }
    }

    /// The name in dumps and profiles.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the function takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The schema that it was built against, in which the ids from its builder's [`declare`](super::Builder::declare),
    /// `object_kind` and `intern` can be looked up too.
    pub fn schema<'a>(&self, schema: &'a Schema) -> Cow<'a, Schema> {
        schema.with_locals(&self.locals)
    }

    /// One more than the highest value's index.
    pub fn value_count(&self) -> usize {
        self.instructions.len()
    }

    /// The blocks that have instructions. Optimization empties those that cannot be reached.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.blocks.ids().filter(|&block| !self.blocks[block].body.is_empty())
    }

    /// A block's parameters.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub fn parameters(&self, block: Block) -> &[Value] {
        self.list(self.blocks[block].parameters)
    }

    /// A block's instructions, in order, its terminator last.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub fn body(&self, block: Block) -> &[Value] {
        self.blocks[block].body.of(&self.schedule)
    }

    /// A block's parameters, and then its instructions.
    #[inline]
    pub(crate) fn defined_in(&self, block: Block) -> impl Iterator<Item = Value> {
        self.parameters(block).iter().chain(self.body(block)).copied()
    }

    /// Whether the block was marked as rarely run.
    pub(crate) fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold
    }

    /// The targets and arguments of the edges that leave a block. A switch's default comes first.
    pub fn successors(&self, block: Block) -> impl Iterator<Item = (Block, &[Value])> {
        self.edges_from(block).iter().map(|edge| (edge.target, self.list(edge.arguments)))
    }

    /// A switch's table: for each index, the number of one of its block's [successors](Self::successors).
    pub fn cases(&self, switch: &Instruction) -> &[u32] {
        switch.list().of(&self.cases)
    }

    /// An instruction's operands, without those of its edges and its site.
    #[inline]
    pub fn operands<'a>(&'a self, instruction: &'a Instruction) -> &'a [Value] {
        if instruction.has_operand_list() {
            self.list(instruction.list())
        } else {
            &instruction.args[..instruction.opcode.arity()]
        }
    }

    /// The bits of a value, if it is a constant.
    #[inline]
    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        let instruction = self.instructions.get(value)?;
        (instruction.opcode == Opcode::Constant).then(|| instruction.bits())
    }

    /// The float whose bits a value is, if it is a `bitcast` of one.
    #[inline]
    pub(crate) fn float_under(&self, value: Value) -> Option<Value> {
        let Instruction { opcode, args: [operand, ..], .. } = self[value];
        (opcode == Opcode::Bitcast && self[operand].ty.is_float()).then_some(operand)
    }

    /// The embedder's source position that was current when the instruction was built.
    pub fn position(&self, value: Value) -> u32 {
        self.positions[value]
    }

    /// The keys of the `assume` instructions, those that optimization has merged into others included.
    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }

    /// The variables and their types.
    pub fn variables(&self) -> impl ExactSizeIterator<Item = (Variable, Type)> + '_ {
        self.variables.ids().map(|variable| (variable, self.variables[variable].ty))
    }

    /// The stack slots and their sizes in bytes.
    pub fn stack_slots(&self) -> impl ExactSizeIterator<Item = (StackSlot, u32)> + '_ {
        self.stack_slots.ids().map(|slot| (slot, self.stack_slots[slot]))
    }
}

impl Index<Value> for Function {
    type Output = Instruction;

    #[inline]
    fn index(&self, value: Value) -> &Instruction {
        &self.instructions[value]
    }
}

impl Index<SiteId> for Function {
    type Output = Site;

    #[inline]
    fn index(&self, site: SiteId) -> &Site {
        &self.sites[site]
    }
}
