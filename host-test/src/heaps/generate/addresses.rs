//! Statements that make raw addresses, disguise them by every kind of operation, and use them.

use ripcord_core::ir::Type;

use super::objects::Slot;
use super::plan::{BITS, BUFFER, NUMBER, VALUES};
use super::writer::{Local, Name, Sort, Writer, emit, value};
use crate::heaps::Collector;
use crate::heaps::layout::{BUFFER_SHIFT, ROOTS, object_tag};

/// Computations that give back the address that they start from. `$` is that, `%` the step before, `&` the one before
/// that, `#` any integer, `?` any condition and `!` a state.
const DISGUISES: &[&[&str]] = &[
    &["shl $, 5", "shr %, 5"],
    &["shr $, 3", "mul %, 8"],
    &["sar $, 2", "shl %, 2"],
    &["mul $, 24", "udiv %, 24"],
    &["neg $", "sdiv %, -1"],
    &["urem $, 1000", "sub $, %", "add &, %"],
    &["srem $, 0x1000000000000"],
    &["shl $, 8", "umulhi %, 0x100000000000000"],
    &["shl $, 8", "smulhi 0x100000000000000, %"],
    &["rotl $, 23", "rotr %, 23"],
    &["not $", "not %"],
    &["or #, 0", "xor $, %", "xor &, %"],
    &["or #, 0", "add %, $", "sub %, &"],
    &["checked sadd $, 24 at !", "sub %, 24"],
    &["address [$ + flags*2 + 8]", "sub %, flags", "sub %, flags", "add %, -8"],
    &["trunc.i32 $", "zext.i64 %", "and $, -0x100000000", "or &, %"],
    &["trunc.i8 $", "sext.i64 %", "sub $, %", "add &, %"],
    &["sub $, pinned(1)", "trunc.i32 %", "zext.i64 %", "add pinned(1), %"],
    &[
        "sub $, pinned(1)",
        "shr %, 6",
        "unsigned_to_float.f32 %",
        "fresize.f64 %",
        "float_to_unsigned.i64 %",
        "shl %, 6",
        "add %, pinned(1)",
    ],
    &["signed_to_float.f64 $", "fadd %, 0.5", "floor %", "float_to_integer.i64 %"],
    &[
        "signed_to_float.f64 $",
        "fmul %, 4.0",
        "fdiv %, 4.0",
        "fmax %, 1.0",
        "float_to_signed.i64 %",
    ],
    &[
        "unsigned_to_float.f64 $",
        "fsub %, 0.25",
        "round_to_even %",
        "fmin %, inf",
        "float_to_signed.i64 %",
    ],
    &["bitcast.f64 $", "fneg %", "fabs %", "copysign %, 1.0", "bitcast.i64 %"],
    &["rotl $, 9", "rotr %, 9", "select ?, $, %"],
    &["copy.i64 $"],
    &["call same($)"],
];

impl Writer<'_> {
    /// A join keeps only a few of an address's owners, so just a new one is mixed with a number that may have more.
    fn disguise_new(&mut self, mut address: Name) -> Name {
        if self.random.percent(40) {
            self.optionally(|writer| {
                let integer = writer.pick(Sort::Integer);
                address = writer.compute(address, integer);
            });
        }
        self.disguise(address)
    }

    fn disguise(&mut self, mut address: Name) -> Name {
        for _ in 0..self.random.pick(&[0, 1, 1, 2]) {
            self.optionally(|writer| {
                address = match writer.random.percent(15) {
                    true => writer.through_parameter(address),
                    false => writer.compute(address, Name::Word("flags")),
                };
            });
        }
        address
    }

    fn compute(&mut self, address: Name, integer: Name) -> Name {
        let mut recent = [address; 2];
        for step in self.random.pick(DISGUISES) {
            let mut text = String::new();
            for letter in step.chars() {
                text += &match letter {
                    '$' => address.to_string(),
                    '%' => recent[0].to_string(),
                    '&' => recent[1].to_string(),
                    '#' => integer.to_string(),
                    '?' => self.condition().to_string(),
                    '!' => self.state(&[]).to_string(),
                    _ => letter.into(),
                };
            }
            recent = [value!(self, "{text}"), recent[0]];
        }
        recent[0]
    }

    fn through_parameter(&mut self, address: Name) -> Name {
        let ([other, join, parameter], condition) =
            ([(); 3].map(|()| self.fresh()), self.condition());
        emit!(self, "branch {condition}, b{join}({address}), b{other}");
        self.label(format_args!("b{other}:"));
        let depth = self.enter();
        let computed = self.compute(address, Name::Word("flags"));
        self.leave(depth, &[]);
        emit!(self, "jump b{join}({computed})");
        self.label(format_args!("b{join}({parameter}: i64):"));
        parameter
    }

    fn untag(&mut self, word: Name) -> Name {
        let mask = !self.plan.tag_bits();
        if mask == u64::MAX { word } else { value!(self, "and {word}, {mask:#x}") }
    }

    fn as_reference(&mut self, address: Name) -> Name {
        let (tag, reference) = (object_tag(self.plan.tag_bits()), self.plan.reference());
        let word = if tag == 0 { address } else { value!(self, "or {address}, {tag:#x}") };
        let node = value!(self, "bitcast.{reference} {word}");
        self.add(node, Sort::Node)
    }

    /// The address of the node that a holder has as bits.
    fn read_bits(&mut self, holder: Name) -> Name {
        let ty = self.plan.bits;
        let bits = value!(self, "load.{ty} [{holder} + {BITS}] in bits");
        match ty {
            Type::I32 => {
                let distance = value!(self, "zext.i64 {bits}");
                value!(self, "add pinned(1), {distance}")
            }
            Type::F64 => {
                let word = value!(self, "bitcast.i64 {bits}");
                self.untag(word)
            }
            _ => self.untag(bits),
        }
    }

    pub(super) fn write_bits(&mut self, holder: Name, node: Name) {
        let word = value!(self, "bitcast.i64 {node}");
        let bits = match self.plan.bits {
            Type::I32 => {
                let distance = value!(self, "sub {word}, pinned(1)");
                value!(self, "trunc.i32 {distance}")
            }
            Type::F64 => value!(self, "bitcast.f64 {word}"),
            _ => word,
        };
        emit!(self, "store [{holder} + {BITS}], {bits} in bits");
    }

    /// Core places no barrier for a number, so this needs one by hand.
    pub(super) fn store_bits(&mut self) {
        let plan = self.plan;
        let has_barrier =
            plan.collector.needs_insertion_barrier() && !plan.collector.needs_deletion_barrier();
        if plan.collector == Collector::Copying || has_barrier && !plan.allocates_late {
            let (holder, node) = (self.pick(Sort::Node), self.pick(Sort::Node));
            self.write_bits(holder, node);
            has_barrier.then(|| self.barrier(holder, node));
        }
    }

    /// What the bits lead to, before and after something that may move it or take it out of its holder.
    pub(super) fn follow_bits_twice(&mut self) {
        let holder = self.pick(Sort::Linked);
        let follow = |writer: &mut Self| {
            let address = writer.read_bits(holder);
            let address = writer.disguise(address);
            let node = writer.as_reference(address);
            writer.optionally(|writer| writer.interlude(holder));
            writer.optionally(|writer| emit!(writer, "call show({node})"));
        };
        self.optionally(follow);
        self.optionally(follow);
    }

    fn interlude(&mut self, holder: Name) {
        match self.random.below(3) {
            0 => self.collect(),
            1 => _ = self.new_number(),
            _ => emit!(self, "call unlink({holder})"),
        }
        self.disturb();
    }

    pub(super) fn new_address(&mut self) -> Local {
        let node = self.pick(Sort::Node);
        let (address, owner) = match self.random.below(6) {
            0 => (value!(self, "address [{node} + 0]"), Some(node)),
            1 => (value!(self, "call address_of({node})"), Some(node)),
            2 => {
                let word = value!(self, "bitcast.i64 {node}");
                (self.untag(word), Some(node))
            }
            3 => {
                let root = self.random.pick(&ROOTS[..3]);
                let word = value!(self, "load.i64 [pinned(1) + {root}] in roots");
                (self.untag(word), None)
            }
            _ => {
                let holder = self.pick(Sort::Linked);
                (self.read_bits(holder), None)
            }
        };
        let lasts = owner.is_some() && (self.plan.is_counted() || self.plan.is_non_moving);
        let (name, epoch) = (self.disguise_new(address), (!lasts).then_some(self.epoch));
        let local = Local { name, sort: Sort::Address, depth: self.depth, owner, epoch };
        self.locals.push(local);
        local
    }

    /// A node that only its root is known to keep alive.
    pub(super) fn borrow_root(&mut self) {
        let root = self.random.pick(&ROOTS[..3]);
        let word = value!(self, "load.i64 [pinned(1) + {root}] in roots");
        let node = value!(self, "borrow {word} in roots");
        self.add(node, Sort::Node);
    }

    pub(super) fn use_address(&mut self) {
        let address =
            self.find(|local| local.sort == Sort::Address).unwrap_or_else(|| self.new_address());
        self.access(address);
    }

    fn access(&mut self, address: Local) {
        let base = self.disguise(address.name);
        let (mut slot, sort) = self.field(base);
        match self.random.below(6) {
            0 => _ = self.as_reference(base),
            1 => {
                let distance = value!(self, "sub {base}, pinned(1)");
                let base = value!(self, "trunc.i32 {distance}");
                self.load_from(Slot { base, offset: NUMBER, class: "numbers" }, Sort::Integer);
            }
            2 => self.load_from(slot, sort),
            _ if sort == Sort::Integer
                || self.plan.collector == Collector::Copying
                || self.plan.is_counted() =>
            {
                self.store_to(slot, sort, None);
            }
            _ => {
                let holder = address.owner.unwrap_or_else(|| self.as_reference(base));
                if !self.plan.has_own_barriers || self.random.percent(30) {
                    slot.base = value!(self, "interior {holder}, {base}");
                }
                self.store_to(slot, sort, Some(holder));
            }
        }
    }

    /// An address that waits while other things happen, such as the escape of an object that is younger.
    pub(super) fn stretch(&mut self) {
        self.optionally(|writer| {
            _ = if writer.random.percent(50) { writer.new_node() } else { writer.new_number() }
        });
        let address = self.new_address();
        self.is_quiet = true;
        self.optionally(Self::diamond);
        self.statements(2);
        self.is_quiet = false;
        if self.is_usable(&address) {
            self.access(address);
        }
    }

    /// One of the two values, by an index.
    pub(super) fn element(&mut self) {
        let (node, integer, stride) =
            (self.pick(Sort::Node), self.pick(Sort::Integer), self.plan.stride());
        let index = value!(self, "and {integer}, 1");
        let base = value!(self, "address [{node} + {index}*{stride} + {VALUES}]");
        let slot = Slot { base, offset: 0, class: "values" };
        if self.random.percent(50) {
            self.load_from(slot, Sort::Any)
        } else {
            self.store_to(slot, Sort::Any, Some(node))
        }
    }

    /// It stays where it is, for as long as its record lives. Often nothing else names that.
    pub(super) fn new_buffer(&mut self) -> Local {
        let is_new = !self.is_quiet && self.random.percent(60);
        let record = if is_new { self.new_record() } else { self.pick(Sort::Record) };
        self.locals.pop_if(|_| is_new && !self.plan.is_exact);
        let packed = value!(self, "load.i64 [{record} + {BUFFER}] in buffers");
        let address = value!(self, "shl {packed}, {BUFFER_SHIFT}");
        let local = Local {
            name: self.disguise_new(address),
            sort: Sort::Buffer,
            depth: self.depth,
            owner: Some(record),
            epoch: None,
        };
        self.locals.push(local);
        local
    }

    pub(super) fn use_buffer(&mut self) {
        let buffer = self.pick(Sort::Buffer);
        self.read_buffer(buffer);
    }

    pub(super) fn read_buffer(&mut self, buffer: Name) {
        if !self.is_quiet && self.random.percent(50) {
            if self.plan.is_counted() { emit!(self, "call tick()") } else { self.collect() }
        }
        let (mut base, integer) = (self.disguise(buffer), self.pick(Sort::Integer));
        if self.random.percent(40) {
            let index = value!(self, "and {integer}, 3");
            base = value!(self, "address [{base} + {index}*8]");
        }
        if self.random.percent(25) {
            return emit!(self, "store [{base} + 8], {integer} in items");
        }
        let item = value!(self, "load.i64 [{base} + 8] in items");
        self.add(item, Sort::Integer);
        self.optionally(|writer| emit!(writer, "call log({item})"));
    }
}
