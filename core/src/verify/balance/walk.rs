//! Counts references through each block, and follows what holds the values that the code does not own.
//!
//! A use is refused only if some path shows it to be unsafe. So nothing need go round a loop, and a value whose holder
//! is not known passes.

use alloc::vec;
use alloc::vec::Vec;

use super::entries::{Entries, is_counted};
use super::equations::{Equation, solve};
use super::{Counted, kinds};
use crate::ir::{
    AliasSet, Block, CHUNK_WIDTH, Chunk, ChunkId, EdgeId, Effects, Error, Fault, Instruction,
    Memory, Opcode, ResultOwnership, Type, TypeSet, Value,
};
use crate::sort::sort_by_key;
use crate::table::{Table, ones};

const CLASSES: usize = u64::BITS as usize;

/// What keeps a value alive, apart from the code's own references to it.
#[derive(Clone, Copy, Default)]
struct Holder {
    is_gone: bool,
    /// The owned value that it was reached from, and the classes on the way.
    root: Option<Value>,
    path: AliasSet,
}

impl Holder {
    const GONE: Holder = Holder { is_gone: true, root: None, path: AliasSet::NONE };

    fn or(self, other: Holder) -> Holder {
        Holder {
            is_gone: self.is_gone | other.is_gone,
            root: self.root.or(other.root),
            path: self.path | other.path,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// The types with which it would have a count.
    types: TypeSet,
    /// The code owns `count` references, and as many as this entry turns out to have.
    unknown: Option<usize>,
    count: i64,
    /// How often the block's latest list names it.
    listed: i64,
    holder: Holder,
    /// When `holder` was last known to be right.
    since: u32,
    /// How many of the block's edges account for it.
    edges: usize,
}

impl Row {
    /// `None` if that is not known, or does not matter.
    fn owned(&self) -> Option<i64> {
        (self.types != TypeSet::EMPTY && self.unknown.is_none()).then_some(self.count)
    }
}

/// A list of owned values, and how many slots each child of its root covers.
type List = (ChunkId, usize);

pub(super) struct BalanceCheck<'a> {
    input: Counted<'a>,
    entries: &'a Entries,
    /// By entry.
    types: Vec<TypeSet>,
    counts: Vec<Option<i64>>,
    holders: Vec<Holder>,
    equations: Vec<Equation>,
    /// The values that the block has met, and those of them that have changed since its latest list.
    rows: Table<Value, Option<Row>>,
    met: Vec<Value>,
    changed: Vec<Value>,
    list: List,
    /// On an edge, the first entry that takes a reference to each value.
    heirs: Table<Value, (EdgeId, Value)>,
    now: u32,
    written: [u32; CLASSES],
    suspended: u32,
}

fn require(holds: bool, cause: &'static str, value: Value) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Balance(cause, value)) }
}

impl<'a> BalanceCheck<'a> {
    pub(super) fn new(input: Counted<'a>, entries: &'a Entries) -> Self {
        let mut counts = vec![None; entries.len()];
        counts[entries.of_block(Block::ENTRY)].fill(Some(0));
        let mut rows = Table::default();
        rows.reset(input.function.value_count(), None);
        Self {
            input,
            entries,
            types: kinds::of_entries(input, entries),
            counts,
            holders: vec![Holder::default(); entries.len()],
            equations: Vec::new(),
            rows,
            met: Vec::new(),
            changed: Vec::new(),
            list: (ChunkId::NONE, 1),
            heirs: Table::default(),
            now: 0,
            written: [0; CLASSES],
            suspended: 0,
        }
    }

    pub(super) fn run(&mut self) -> Result<(), Error> {
        let Counted { function, cfg, .. } = self.input;
        self.equations.clear();
        self.heirs.reset(function.value_count(), (EdgeId::NONE, Value::NONE));
        for &block in cfg.order() {
            self.enter(block);
            let body = function.body(block);
            for (index, &value) in body.iter().enumerate() {
                self.visit(value, body.get(index + 1)).map_err(|fault| fault.at(value))?;
            }
            self.leave(block).map_err(|fault| fault.at(function.terminator(block)))?;
        }
        solve(&self.equations, &mut self.counts)
    }

    fn enter(&mut self, block: Block) {
        self.met.drain(..).for_each(|value| self.rows[value] = None);
        self.changed.clear();
        self.list = (ChunkId::NONE, 1);
        for entry in self.entries.of_block(block) {
            let (value, count) = (self.entries.value(entry), self.counts[entry]);
            self.define(value, self.types[entry], count.unwrap_or(0), self.holders[entry]);
            self.row(value).unknown = count.is_none().then_some(entry);
        }
    }

    /// A value that the block has not met is floating.
    fn row(&mut self, value: Value) -> &mut Row {
        self.rows[value].get_or_insert_with(|| {
            self.met.push(value);
            Row { types: kinds::at_birth(self.input, value), ..Row::default() }
        })
    }

    fn define(&mut self, value: Value, types: TypeSet, count: i64, holder: Holder) {
        *self.row(value) = Row { types, count, holder, since: self.now, ..Row::default() };
        self.changed.push(value);
    }

    fn add(&mut self, value: Value, references: i64) -> Result<(), Fault> {
        self.changed.push(value);
        let row = self.row(value);
        row.count += references;
        require(row.owned().is_none_or(|count| count >= 0), "it is given up but not owned", value)
    }

    /// Requires that the code owns so many references, which may tell how many the block starts with.
    fn expect(&mut self, value: Value, count: i64, causes: [&'static str; 2]) -> Result<(), Fault> {
        let row = self.row(value);
        if row.types == TypeSet::EMPTY {
            return Ok(());
        }
        let missing = count - row.count;
        if let Some(entry) = row.unknown.take().filter(|_| missing >= 0) {
            row.count = count;
            self.counts[entry] = Some(missing);
            return Ok(());
        }
        require(missing == 0, causes[usize::from(missing > 0)], value)
    }

    /// A value's holder as it is now.
    fn holder(&mut self, value: Value) -> Holder {
        let Row { holder, since, .. } = *self.row(value);
        let is_gone = holder.is_gone
            || self.suspended > since
            || ones(holder.path.0).any(|class| self.written[class] > since)
            || holder.root.is_some_and(|root| self.row(root).owned() == Some(0));
        match self.input.function[value].opcode.is_floating() {
            true => Holder::default(),
            false => Holder { is_gone, ..holder },
        }
    }

    /// What holds a value that is reached from this one.
    fn through(&mut self, value: Value) -> Holder {
        match self.row(value).owned() {
            None => Holder::default(),
            Some(0) => self.holder(value),
            Some(_) => Holder { root: Some(value), ..Holder::default() },
        }
    }

    fn touch(&mut self, value: Value) -> Result<(), Fault> {
        let is_safe = !is_counted(self.input.function, value) || !self.through(value).is_gone;
        require(is_safe, "it is used after its last owner may have gone", value)
    }

    fn visit(&mut self, value: Value, next: Option<&Value>) -> Result<(), Fault> {
        let Counted { function, schema, first_new, .. } = self.input;
        let instruction = &function[value];
        let (operands, is_new) = (function.operands(instruction), value.index() >= first_new);
        self.now += 1;
        if instruction.opcode != Opcode::HasType {
            operands.iter().try_for_each(|&operand| self.touch(operand))?;
        }
        match instruction.opcode {
            Opcode::Adopt => {
                let types = self.row(operands[0]).types;
                self.define(operands[0], types, 1, Holder::GONE);
            }
            Opcode::Retain | Opcode::Release if is_new => {
                self.check_types(instruction)?;
                self.add(operands[0], if instruction.opcode == Opcode::Retain { 1 } else { -1 })?;
            }
            Opcode::Call
                if is_new && schema.counting().release_many == Some(instruction.callee()) =>
            {
                operands[1..].iter().try_for_each(|&operand| self.add(operand, -1))?;
            }
            // A callee has what it steals, and may have had its effects, by the time that its site is used.
            Opcode::Call | Opcode::Drop => {
                self.run_effects(value)?;
                self.check_site(value)?;
                let mut lent = (0..operands.len()).filter(|&n| !function.steals(schema, value, n));
                lent.try_for_each(|index| self.touch(operands[index]))?;
            }
            _ => {
                self.check_site(value)?;
                self.run_effects(value)?;
            }
        }
        if instruction.opcode == Opcode::Call {
            let callee = &schema[instruction.callee()];
            let is_lost = callee.signature.results.get(1) == Some(&Type::Counted)
                && callee.result == ResultOwnership::Owned
                && next.is_none_or(|&next| function[next].opcode != Opcode::SecondResult);
            require(!is_lost, "its second result is never given up", value)?;
        }
        if !instruction.opcode.is_terminator()
            && let Some((known, types)) = kinds::promise(self.input, instruction, true)
        {
            self.row(known).types = self.row(known).types & types;
        }
        self.define_result(value);
        Ok(())
    }

    fn check_types(&mut self, counting: &Instruction) -> Result<(), Fault> {
        let is_covered = counting.types().contains(self.row(counting.args[0]).types);
        require(is_covered, "it may have a type that its counting rules out", counting.args[0])
    }

    fn run_effects(&mut self, value: Value) -> Result<(), Fault> {
        let Counted { function, schema, .. } = self.input;
        let instruction = &function[value];
        if instruction.opcode.drops() {
            self.check_types(instruction)?;
        }
        for (index, &operand) in function.operands(instruction).iter().enumerate() {
            if function.steals(schema, value, index) {
                self.add(operand, -1)?;
            }
        }
        // A store overwrites no reference, and an exchange hands over the one that it overwrites.
        use Opcode::{Allocate, Box, Call, Drop, TryDrop};
        if matches!(instruction.opcode, Allocate | Box | Call | Drop | TryDrop) {
            let writes = function.shared_effects(schema, instruction).writes;
            ones(writes.0).for_each(|class| self.written[class] = self.now);
        }
        if instruction.suspends(schema) {
            self.suspended = self.now;
        }
        Ok(())
    }

    fn define_result(&mut self, value: Value) {
        let Counted { function, schema, .. } = self.input;
        let Some(ownership) = function.result_ownership(schema, value) else { return };
        let Instruction { opcode, args: [first, second, third], .. } = function[value];
        let mut types = kinds::at_birth(self.input, value);
        let ResultOwnership::Borrowed(classes) = ownership else {
            return self.define(value, types, 1, Holder::GONE);
        };
        let source = match opcode {
            Opcode::Load if is_counted(function, first) => self.through(first),
            Opcode::Select => {
                types = self.row(second).types | self.row(third).types;
                self.through(second).or(self.through(third))
            }
            _ => Holder::default(),
        };
        let path = AliasSet(classes.0 & !Memory::Immutable.classes().0);
        self.define(value, types, 0, source.or(Holder { path, ..Holder::default() }));
    }

    /// Where the frame can be lost, the site must list exactly what is owned.
    fn check_site(&mut self, user: Value) -> Result<(), Fault> {
        let Counted { function, schema, first_new, .. } = self.input;
        let instruction = &function[user];
        self.entries.last_named[user].iter().try_for_each(|&value| self.touch(value))?;
        let may_lose_frame = match instruction.opcode {
            Opcode::Call => schema[instruction.callee()].may_drop_caller(),
            Opcode::Allocate | Opcode::Box => {
                function.effects(schema, instruction) != Effects::PURE
            }
            _ => instruction.site().is_some(),
        };
        if !may_lose_frame {
            return Ok(());
        }
        let state = instruction.site().and_then(|site| function[site].state);
        let list = state
            .filter(|state| state.value().index() >= first_new)
            .map(|state| function.state(state))
            .filter(|state| state.lists_owned())
            .and_then(|list| Some((list.root()?, Chunk::root_stride(list.len as usize))))
            .unwrap_or((ChunkId::NONE, 1));
        self.relist(self.list, list);
        self.list = list;
        while let Some(value) = self.changed.pop() {
            let listed = self.row(value).listed;
            let causes = ["it is owned, and the site omits it", "the site lists it, unowned"];
            self.expect(value, listed, causes)?;
        }
        Ok(())
    }

    /// Visits only the chunks in which two lists differ. Recurses once for each level of their trees.
    fn relist(&mut self, old: List, new: List) {
        let (chunks, stride) = (&self.input.function.states.chunks, old.1.max(new.1));
        if old.0 == new.0 {
            return;
        }
        if stride == 1 {
            for (chunk, change) in [(old.0, -1), (new.0, 1)] {
                let Some(Chunk::Leaf(slots)) = chunks.get(chunk) else { continue };
                for value in slots.iter().filter_map(|slot| slot.value()) {
                    self.row(value).listed += change;
                    self.changed.push(value);
                }
            }
            return;
        }
        // The lower of two trees is taken for the first child of a root.
        let child = |list: List, index: usize| match chunks.get(list.0) {
            Some(Chunk::Branch(children)) if list.1 == stride => {
                (children[index], stride / CHUNK_WIDTH)
            }
            Some(_) if index == 0 => list,
            _ => (ChunkId::NONE, 1),
        };
        (0..CHUNK_WIDTH).for_each(|index| self.relist(child(old, index), child(new, index)));
    }

    fn leave(&mut self, block: Block) -> Result<(), Fault> {
        let function = self.input.function;
        let terminator = &function[function.terminator(block)];
        let edges = function.blocks[block].edge_ids();
        for (number, edge) in edges.enumerate() {
            let tested = kinds::promise(self.input, terminator, number == 0);
            let before = tested.map(|(value, types)| {
                let row = self.row(value);
                let narrowed = row.types & types;
                row.edges += usize::from(narrowed == TypeSet::EMPTY);
                (value, core::mem::replace(&mut row.types, narrowed))
            });
            self.follow(block, edge)?;
            before.into_iter().for_each(|(value, types)| self.row(value).types = types);
        }
        let ways_on = function.edges_from(block).len() + usize::from(terminator.opcode.returns());
        for index in 0..self.met.len() {
            let value = self.met[index];
            if self.row(value).edges < ways_on {
                self.expect(value, 0, ["it is never given up", "it is given up but not owned"])?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, block: Block, edge: EdgeId) -> Result<(), Fault> {
        let (Counted { function, cfg, .. }, entries) = (self.input, self.entries);
        let target = function.edges[edge].target;
        function.list(function.edges[edge].arguments).iter().try_for_each(|&v| self.touch(v))?;
        let mut fed: Vec<(Value, usize)> = entries.fed_by(function, edge).collect();
        fed.retain(|&(value, _)| self.row(value).types != TypeSet::EMPTY);
        sort_by_key(&mut fed, |&(value, entry)| (value, entries.value(entry) != value, entry));
        let is_forward = cfg.is_forward(block, target);
        for group in fed.chunk_by(|one, other| one.0 == other.0) {
            let (value, first) = group[0];
            self.row(value).edges += 1;
            let heir = group.iter().map(|fed| fed.1).find(|&entry| self.counts[entry] != Some(0));
            if let Some(heir) = heir.filter(|&heir| self.counts[heir].is_some()) {
                self.heirs[value] = (edge, entries.value(heir));
            }
            // A loop that never ends may hold on to a parameter's first value for ever.
            if is_forward && entries.is_endless[target] && entries.value(first) != value {
                continue;
            }
            let Row { unknown: giver, count: constant, .. } = *self.row(value);
            let takers = group.iter().map(|fed| fed.1).collect();
            let terminator = function.terminator(block);
            self.equations.push(Equation { terminator, value, giver, constant, takers });
        }
        if is_forward {
            fed.iter().for_each(|&(value, entry)| self.pass_holder(edge, value, entry));
        }
        Ok(())
    }

    fn pass_holder(&mut self, edge: EdgeId, value: Value, entry: usize) {
        let (name, own) = (self.entries.value(entry), self.holder(value));
        let owned = self.row(value).owned();
        let heir_of =
            |value| Some(self.heirs[value]).filter(|heir| heir.0 == edge).map(|heir| heir.1);
        let holder = match heir_of(value) {
            heir if owned == Some(0) || name == value || heir == Some(name) => {
                Holder { root: own.root.and_then(heir_of), ..own }
            }
            heir if own.is_gone => Holder { root: heir, ..Holder::default() },
            // Either the heir or the value's own holder may be what is relied on.
            _ => Holder::default(),
        };
        self.holders[entry] = self.holders[entry].or(holder);
    }
}
