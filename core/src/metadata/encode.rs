//! Writes the metadata of one function.
//!
//! It starts from the records and remembers the link of each state, chunk and value, so it visits only
//! what some site needs, and that once. It relies on a value having one home for its whole life: that is
//! what lets sites with different registers share a state.

use alloc::vec::Vec;

use super::Metadata;
use super::format::{self, CHECKSUM, FIELDS, Field, Link, VERSION, WORD_BYTES, fold_sign, tag};
use super::section::Section;
use crate::ir::{
    CHUNK_WIDTH, Chunk, ChunkId, Function, Reason, Schema, Slot, State, StateId, Symbol, Type,
    Value,
};
use crate::regalloc::Register;
use crate::table::{Span, Table};
use crate::x64::{Home, MachineCode, SiteRecord};

#[derive(Default)]
pub(crate) struct Encoder {
    head: Section,
    values: Section,
    nodes: Section,
    /// A code offset and a link for each record.
    index: Vec<u32>,
    value_links: Table<Value, Link>,
    chunk_links: Table<ChunkId, Link>,
    state_links: Table<StateId, Link>,
    /// Neighbouring calls mostly have the very same roots, which then need not be sorted again.
    latest_roots: (Span, Link),
    unwritten_states: Vec<State>,
    root_words: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Input<'a> {
    function: &'a Function,
    schema: &'a Schema,
    machine: &'a MachineCode,
    /// What the registers hold at the record being written.
    registers: &'a [(Register, Value)],
}

impl Encoder {
    pub(crate) fn encode(
        &mut self,
        function: &Function,
        schema: &Schema,
        machine: &MachineCode,
    ) -> Metadata {
        if machine.exits.is_empty() && machine.calls.is_empty() {
            return Metadata::default();
        }
        self.values.clear();
        self.nodes.clear();
        self.index.clear();
        self.value_links.reset(machine.homes.len(), Link::NONE);
        self.chunk_links.reset(function.states.chunks.len(), Link::NONE);
        self.state_links.reset(function.states.data.len(), Link::NONE);
        self.latest_roots = Default::default();
        for record in machine.exits.iter().chain(&machine.calls) {
            let registers = &machine.registers[record.registers.range()];
            let link = self.record(Input { function, schema, machine, registers }, record);
            self.index.extend([record.offset, link.0]);
        }
        self.assemble(machine)
    }

    fn assemble(&mut self, machine: &MachineCode) -> Metadata {
        let sites = machine.exits.iter().filter_map(|exit| exit.site).map(|site| site.0 + 1).max();
        let width = self.index.iter().fold(1, |all, number| all | number).ilog2() / u8::BITS + 1;
        let head = &mut self.head;
        head.clear();
        head.bytes.push(VERSION);
        head.bytes.resize(CHECKSUM.end, 0);
        head.numbers([machine.exits.len() as u32, machine.calls.len() as u32, sites.unwrap_or(0)]);
        head.numbers([width, self.values.bytes.len() as u32]);
        for number in &self.index {
            let end = head.bytes.len() + width as usize;
            head.bytes.extend_from_slice(&number.to_le_bytes());
            head.bytes.truncate(end);
        }
        let mut bytes = [&head.bytes[..], &self.values.bytes, &self.nodes.bytes].concat();
        let checksum = format::checksum(&bytes[CHECKSUM.end..]);
        bytes[CHECKSUM].copy_from_slice(&checksum);
        Metadata(bytes.into())
    }

    fn record(&mut self, input: Input<'_>, record: &SiteRecord) -> Link {
        let mut fields = [None; FIELDS];
        let mut set = |field: Field, number: Option<u32>| fields[field as usize] = number;
        if let Some(id) = record.site {
            let site = &input.function[id];
            set(Field::Site, Some(input.function.reported_site(id).0));
            set(Field::State, site.state.map(|state| self.state(input, state).0));
            set(
                Field::Objects,
                site.state.and_then(|state| self.objects(input, state)).map(|link| link.0),
            );
            set(Field::Guilty, site.guilty.map(|guilty| self.value(input, guilty).0));
            set(Field::Reason, (site.reason != Reason::Guard).then(|| reason_number(site.reason)));
            let description = Some(site.description).filter(|&it| it != Symbol::default());
            set(Field::Description, description.map(|symbol| symbol.0));
            set(Field::Name, site.name);
            set(Field::Registers, self.registers(input).map(|link| link.0));
        }
        set(Field::Roots, self.roots(input.machine, record.roots).map(|link| link.0));
        let link = self.nodes.next_link();
        self.nodes.number(presence(fields.map(|field| field.is_some())));
        self.nodes.numbers(fields.into_iter().flatten());
        if record.site.is_some() { link } else { self.nodes.share(link) }
    }

    fn objects(&mut self, input: Input<'_>, state: State) -> Option<Link> {
        let objects = input.function.removed_objects(state);
        if objects.len() == 0 {
            return None;
        }
        let link = self.nodes.next_link();
        self.nodes.number(objects.len() as u32);
        for (object, slots) in objects {
            let (kind, reference) =
                (input.function[object].object_kind(), self.value(input, object));
            self.nodes.numbers([reference.0, kind.0, slots.len() as u32]);
            for (&slot, field) in slots.iter().zip(&input.schema[kind].fields) {
                let value = self.slot(input, slot).expect("the verifier refuses a dead field");
                self.nodes.number(fold_sign(field.offset.into()));
                self.nodes.number(value.0);
            }
        }
        Some(self.nodes.share(link))
    }

    /// The site's values have been written by now, so a value without a link is not one of them.
    fn registers(&mut self, input: Input<'_>) -> Option<Link> {
        let (link, count_offset) = (self.nodes.next_link(), self.nodes.bytes.len());
        self.nodes.bytes.push(0);
        for &(register, value) in input.registers {
            if let Some(link) = self.value_links.get(value).and_then(|link| link.some())
                && !self.is_usual(link, register)
            {
                self.nodes.bytes[count_offset] += 1;
                self.nodes.numbers([register.0.into(), link.0]);
            }
        }
        if self.nodes.bytes[count_offset] == 0 {
            self.nodes.bytes.pop();
            return None;
        }
        Some(self.nodes.share(link))
    }

    fn is_usual(&self, value: Link, register: Register) -> bool {
        let item = &self.values.bytes[value.0 as usize - 1..];
        item[0] >> tag::SHIFT == tag::REGISTER && item[1] == register.0
    }

    fn roots(&mut self, machine: &MachineCode, span: Span) -> Option<Link> {
        if span.is_empty() {
            return None;
        }
        let offsets = &machine.roots[span.range()];
        if *offsets != machine.roots[self.latest_roots.0.range()] {
            let words = &mut self.root_words;
            words.clear();
            words.extend(offsets.iter().map(|&it| -words_of(it) as u32));
            words.sort_unstable();
            words.dedup();
            let runs = words.chunk_by(|&word, &next| word + 1 == next);
            let (link, mut previous) = (self.nodes.next_link(), 0);
            self.nodes.number(runs.clone().count() as u32);
            for run in runs {
                self.nodes.numbers([run[0] - 1 - previous, run.len() as u32]);
                previous = run[run.len() - 1];
            }
            self.latest_roots = (span, self.nodes.share(link));
        }
        Some(self.latest_roots.1)
    }

    /// Writes the callers that are still missing, outermost first, and then the state.
    fn state(&mut self, input: Input<'_>, innermost: State) -> Link {
        let id = |state: State| input.function[state.0].state_id();
        let (mut next, mut link) = (Some(innermost), Link::NONE);
        while let Some(state) = next {
            link = self.state_links[id(state)];
            if link != Link::NONE {
                break;
            }
            self.unwritten_states.push(state);
            next = input.function.state(state).parent;
        }
        while let Some(state) = self.unwritten_states.pop() {
            link = self.frame(input, state, link);
            self.state_links[id(state)] = link;
        }
        link
    }

    /// What seldom changes from one state to the next is an item of its own, the shape.
    fn frame(&mut self, input: Input<'_>, state: State, parent: Link) -> Link {
        let (data, handlers) = (input.function.state(state), input.function.handlers(state));
        let slots = data.root().map_or(Link::NONE, |root| self.chunk(input, root));
        let nodes = &mut self.nodes;
        let shape = nodes.next_link();
        nodes.numbers([data.function, data.locals, data.cells, parent.0, handlers.len() as u32]);
        nodes.numbers(handlers.iter().flat_map(|it| [it.position, it.stack_height]));
        let shape = nodes.share(shape);
        let link = nodes.next_link();
        nodes.numbers([shape.0, data.position, data.len, slots.0]);
        link
    }

    /// Recurses once for each level of the tree.
    fn chunk(&mut self, input: Input<'_>, id: ChunkId) -> Link {
        if let Some(link) = self.chunk_links[id].some() {
            return link;
        }
        let links: [Option<Link>; CHUNK_WIDTH] = match &input.function.states.chunks[id] {
            Chunk::Leaf(slots) => slots.map(|slot| self.slot(input, slot)),
            Chunk::Branch(children) => children.map(|child| Some(self.chunk(input, child.some()?))),
        };
        let link = self.nodes.next_link();
        self.nodes.bytes.push(presence(links.map(|link| link.is_some())) as u8);
        self.nodes.numbers(links.into_iter().flatten().map(|link| link.0));
        self.chunk_links[id] = link;
        link
    }

    #[inline]
    fn slot(&mut self, input: Input<'_>, slot: Slot) -> Option<Link> {
        let plain = self.value(input, slot.value()?);
        let view = self.values.next_link();
        match slot {
            Slot::Dead | Slot::Value(_) => return Some(plain),
            Slot::Unsigned(value) => self.value_head(tag::UNSIGNED, input.function[value].ty),
            Slot::Boxed(_, rule) => {
                self.value_head(tag::BOXED, input.schema[rule].boxed);
                self.values.number(rule.0);
            }
        }
        self.values.number(plain.0);
        Some(self.values.share(view))
    }

    /// Two values with one home stay apart: a site may have one there, and the other in a register.
    #[inline]
    fn value(&mut self, input: Input<'_>, value: Value) -> Link {
        if let Some(link) = self.value_links[value].some() {
            return link;
        }
        let ty = input.function[value].ty;
        let frame_offset = |offset| fold_sign(words_of(offset).into());
        let (tag, payload) = match input.machine.homes[value] {
            Home::Nowhere => {
                // Most such values never move, so later sites need not list them.
                let holder = input.registers.iter().find(|&&(_, held)| held == value);
                (tag::REGISTER, holder.expect("a value without a home is in a register").0.0.into())
            }
            Home::Frame(offset) => (tag::FRAME, frame_offset(offset)),
            Home::Removed => (tag::REMOVED, value.0.into()),
            Home::Constant(bits) => (tag::CONSTANT, fold_sign(ty.sign_extend(bits))),
            Home::Object(row) => (tag::OBJECT, row.into()),
            Home::Pinned(number) => (tag::PINNED, number.into()),
            Home::FrameAddress(offset) => (tag::FRAME_ADDRESS, frame_offset(offset)),
        };
        let link = self.values.next_link();
        self.value_head(tag, ty);
        self.values.number(payload);
        self.value_links[value] = link;
        link
    }

    fn value_head(&mut self, tag: u8, ty: Type) {
        self.values.bytes.push(tag << tag::SHIFT | ty as u8);
    }
}

/// A bit for each part that is present, the first part's lowest.
#[inline]
fn presence<const N: usize>(parts: [bool; N]) -> u32 {
    parts.iter().rfold(0, |bits, &present| bits << 1 | u32::from(present))
}

#[inline]
fn words_of(offset: i32) -> i32 {
    debug_assert_eq!(offset % WORD_BYTES, 0, "frames are laid out in whole words");
    offset / WORD_BYTES
}

fn reason_number(reason: Reason) -> u32 {
    let built_in = Reason::BUILT_IN.iter().take_while(|&&other| other != reason).count() as u32;
    match reason {
        Reason::Custom(number) => built_in + u32::from(number),
        _ => built_in,
    }
}
