//! Prints a schema, or the part of it that a function uses.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::{self, Display, Formatter};

use super::usage::Usage;
use super::{Name, Namesakes, series, signature};
use crate::ir::text::{Constant, UNLINKED};
use crate::ir::{
    AliasClass, AliasSet, BoxRule, Callee, Counting, Declaration, Effects, Encoding, Failure,
    HeapContract, May, Memory, ObjectKind, Prototype, ReleaseOrder, ResultOwnership, Schema,
    Target, TypeSet,
};

/// The declarations that a text has, each with the number of namesakes before it.
pub(super) struct Catalogue<'a> {
    schema: &'a Schema,
    classes: BTreeMap<u8, u32>,
    rules: BTreeMap<u16, u32>,
    kinds: BTreeMap<ObjectKind, u32>,
    callees: BTreeMap<Callee, u32>,
}

fn number<'a, K: Ord>(named: impl Iterator<Item = (K, &'a str)>) -> BTreeMap<K, u32> {
    let mut namesakes = Namesakes::default();
    named.map(|(key, name)| (key, namesakes.count(name))).collect()
}

/// Whether the set is spelled with this class's name, and not with its whole kind.
fn names_class(set: AliasSet, class: AliasClass, memory: Memory) -> bool {
    set.contains(class.set()) && !set.contains(memory.classes())
}

fn alias_sets(callee: &Declaration) -> [AliasSet; 3] {
    let support = match callee.result {
        ResultOwnership::Owned => AliasSet::NONE,
        ResultOwnership::Borrowed(support) => support,
    };
    [callee.effects.reads, callee.effects.writes, support]
}

fn heap_sets(heap: &HeapContract) -> [AliasSet; 5] {
    let Effects { reads, writes, .. } = heap.finalizers;
    [heap.plain, heap.insertion_barrier, heap.deletion_barrier, reads, writes]
}

fn encoding(f: &mut Formatter<'_>, encoding: Encoding) -> fmt::Result {
    match encoding {
        Encoding::Word => Ok(()),
        Encoding::Tagged { mask, tag } => write!(f, " tagged {mask:#x} tag {tag:#x}"),
        Encoding::Compressed { shift, immediate_bits } => {
            write!(f, " compressed shift {shift} immediate_bits {immediate_bits:#x}")
        }
    }
}

impl<'a> Catalogue<'a> {
    pub(super) fn empty(schema: &'a Schema) -> Self {
        let (classes, rules, kinds, callees) = Default::default();
        Self { schema, classes, rules, kinds, callees }
    }

    pub(super) fn whole(schema: &'a Schema) -> Self {
        let usage = Usage {
            classes: schema.alias_classes().map(|(class, ..)| class).collect(),
            rules: schema.box_rules().map(|(rule, _)| rule).collect(),
            callees: schema.callees.shared().ids().collect(),
            kinds: schema.layouts.shared().ids().collect(),
            ..Usage::default()
        };
        Self::used(schema, &usage)
    }

    pub(super) fn used(schema: &'a Schema, usage: &Usage) -> Self {
        let batch = schema.counting().release_many.filter(|callee| !usage.callees.contains(callee));
        let mut ids: Vec<_> = usage.callees.iter().copied().chain(batch).collect();
        ids.sort_unstable();
        let callees = ids.iter().filter_map(|&id| Some((id, schema.callees.get(id)?)));
        let kinds = usage.kinds.iter().filter_map(|&id| Some((id, schema.layouts.get(id)?)));
        let classes = schema.alias_classes().filter(|&(class, memory, _)| {
            let of_callees = callees.clone().flat_map(|(_, callee)| alias_sets(callee));
            let mut sets = of_callees.chain(heap_sets(schema.heap()));
            let mut fields = kinds.clone().flat_map(|(_, layout)| &layout.fields);
            usage.classes.contains(&class)
                || fields.any(|field| field.class == class)
                || sets.any(|set| names_class(set, class, memory))
        });
        let rules = schema.box_rules().filter(|(rule, _)| usage.rules.contains(rule));
        Self {
            schema,
            classes: number(classes.map(|(class, _, name)| (class.0, name))),
            rules: number(rules.map(|(rule, boxing)| (rule.0, &*boxing.name))),
            kinds: number(kinds.map(|(id, layout)| (id, &*layout.name))),
            callees: number(callees.map(|(id, callee)| (id, &*callee.name))),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.classes.len() + self.rules.len() + self.kinds.len() + self.callees.len() == 0
            && self.schema.pinned_registers() == 1
            && *self.schema.counting() == Counting::default()
            && *self.schema.heap() == HeapContract::default()
    }

    pub(super) fn class(&self, class: AliasClass) -> String {
        let name = self
            .schema
            .alias_classes()
            .find(|declared| declared.0 == class)
            .map(|(_, _, name)| name);
        spell(name, self.classes.get(&class.0), format_args!("class{}", class.0))
    }

    pub(super) fn rule(&self, rule: BoxRule) -> String {
        let name = self.schema.boxings.get(rule.index()).map(|boxing| &*boxing.name);
        spell(name, self.rules.get(&rule.0), format_args!("rule{}", rule.0))
    }

    pub(super) fn kind(&self, kind: ObjectKind) -> String {
        let name = self.schema.layouts.get(kind).map(|layout| &*layout.name);
        spell(name, self.kinds.get(&kind), kind)
    }

    /// The clause that names an access's or a field's class.
    pub(super) fn in_class(&self, class: AliasClass) -> String {
        if class == AliasClass::ANY { String::new() } else { format!(" in {}", self.class(class)) }
    }

    pub(super) fn callee(&self, callee: Callee) -> String {
        let name = self.schema.callees.get(callee).map(|callee| &*callee.name);
        spell(name, self.callees.get(&callee), callee)
    }

    fn alias_set(&self, set: AliasSet) -> impl Display {
        let kinds = Memory::ALL.iter().filter(|memory| set.contains(memory.classes()));
        let classes =
            self.schema.alias_classes().filter(|declared| names_class(set, declared.0, declared.1));
        let parts = kinds.map(|memory| format!("*{}", memory.name()));
        let parts: Vec<_> = parts.chain(classes.map(|(class, ..)| self.class(class))).collect();
        series(if set == AliasSet::ALL { vec!["*".into()] } else { parts })
    }

    fn layout(&self, f: &mut Formatter<'_>, kind: ObjectKind) -> fmt::Result {
        let layout = &self.schema[kind];
        let fields = (layout.fields.iter())
            .map(|field| format!("{}: {}{}", field.offset, field.ty, self.in_class(field.class)));
        writeln!(
            f,
            "kind {}: {} types {:#x} [{}]",
            self.kind(kind),
            layout.ty,
            layout.types.0,
            series(fields)
        )
    }

    fn declaration(&self, f: &mut Formatter<'_>, id: Callee) -> fmt::Result {
        let callee = &self.schema[id];
        write!(f, "declare {}", self.callee(id))?;
        signature(f, series(&callee.signature.parameters), &callee.signature)?;
        match callee.target {
            UNLINKED => {}
            Target::Native(address) => write!(f, " = native({address:#x})")?,
            Target::Entry(entry) => write!(f, " = entry({})", entry.index())?,
            Target::IndirectNative => f.write_str(" = indirect_native")?,
            Target::IndirectCompiled => f.write_str(" = indirect_compiled")?,
            Target::Suspend => f.write_str(" = suspend")?,
        }
        prototype(f, &callee.prototype)?;
        self.effects(f, callee.effects)?;
        match callee.failure {
            Failure::Never => {}
            Failure::Flag => f.write_str(" fails(flag)")?,
            Failure::Sentinel(bits) => {
                write!(f, " fails({})", Constant { ty: callee.signature.results[0], bits })?;
            }
        }
        if !callee.steals.is_empty() {
            write!(f, " steals({})", series(&callee.steals))?;
        }
        if let ResultOwnership::Borrowed(support) = callee.result {
            write!(f, " borrowed({})", self.alias_set(support))?;
        }
        if callee.publishes_frames {
            f.write_str(" publishes_frames")?;
        }
        writeln!(f)
    }

    fn counting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let counting @ Counting { null, uncounted, release_many } = *self.schema.counting();
        if counting == Counting::default() {
            return Ok(());
        }
        write!(f, "counting null {:#x} uncounted {:#x}", null.0, uncounted.0)?;
        release_many.map_or(Ok(()), |callee| write!(f, " release_many {}", self.callee(callee)))?;
        writeln!(f)
    }

    fn heap(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (heap, default) = (self.schema.heap(), HeapContract::default());
        if *heap == default {
            return Ok(());
        }
        f.write_str("heap")?;
        f.write_str(if heap.non_moving { " non_moving" } else { "" })?;
        f.write_str(if heap.late_allocation { " late_allocation" } else { "" })?;
        let classes =
            ["plain", "insertion_barrier", "deletion_barrier"].into_iter().zip(heap_sets(heap));
        for (keyword, set) in classes.filter(|&(_, set)| set != AliasSet::NONE) {
            write!(f, " {keyword}({})", self.alias_set(set))?;
        }
        let masks = [
            ("stable_types", heap.stable_types.0.into()),
            ("value_types", heap.value_types.0.into()),
            ("immediates", heap.immediates.0.into()),
            ("plain_types", heap.plain_types.0.into()),
            ("tag_bits", heap.tag_bits),
        ];
        for (keyword, bits) in masks.into_iter().filter(|&(_, bits)| bits != 0) {
            write!(f, " {keyword} {bits:#x}")?;
        }
        if heap.release_order != ReleaseOrder::Unknown {
            write!(f, " release_order {}", heap.release_order.name())?;
        }
        if heap.finalizers != default.finalizers {
            f.write_str(" finalizers")?;
            self.effects(f, heap.finalizers)?;
        }
        writeln!(f)
    }

    fn effects(&self, f: &mut Formatter<'_>, effects: Effects) -> fmt::Result {
        if effects == Effects::PURE {
            return f.write_str(" pure");
        }
        for (keyword, set) in [("reads", effects.reads), ("writes", effects.writes)] {
            if set != AliasSet::ALL {
                write!(f, " {keyword}({})", self.alias_set(set))?;
            }
        }
        if effects.may != May::all() {
            let names: Vec<_> =
                effects.may.iter_names().map(|flag| flag.0.to_lowercase()).collect();
            write!(f, " may({})", series(&names))?;
        }
        Ok(())
    }
}

fn prototype(f: &mut Formatter<'_>, prototype: &Prototype) -> fmt::Result {
    if !prototype.signs.is_empty() {
        let names: Vec<_> = prototype.signs.iter().map(|sign| sign.name()).collect();
        write!(f, " signs({})", series(&names))?;
    }
    prototype.variadic_after.map_or(Ok(()), |fixed| write!(f, " variadic_after({fixed})"))?;
    prototype.pair.map_or(Ok(()), |pair| write!(f, " pair({})", pair.name()))
}

fn spell(name: Option<&str>, ordinal: Option<&u32>, id: impl Display) -> String {
    let ordinal = ordinal.copied().unwrap_or(0);
    name.map_or_else(|| id.to_string(), |name| Name(name).numbered(ordinal).to_string())
}

impl Display for Catalogue<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.schema.pinned_registers() > 1 {
            writeln!(f, "pinned {}", self.schema.pinned_registers())?;
        }
        for (class, memory, _) in self.schema.alias_classes() {
            if self.classes.contains_key(&class.0) {
                write!(f, "class {}: {}", self.class(class), memory.name())?;
                encoding(f, self.schema.encoding(class))?;
                writeln!(f)?;
            }
        }
        for rule in self.rules.keys().copied().map(BoxRule) {
            let boxing = &self.schema[rule];
            let allocates = if boxing.effects == Effects::PURE { "" } else { " allocates" };
            write!(f, "boxing {}({}) -> {}", self.rule(rule), boxing.raw, boxing.boxed)?;
            write!(f, " types {:#x}", boxing.types.0)?;
            if boxing.if_false != TypeSet::default() {
                write!(f, " if_false {:#x}", boxing.if_false.0)?;
            }
            writeln!(f, "{allocates}")?;
        }
        self.kinds.keys().try_for_each(|&kind| self.layout(f, kind))?;
        self.callees.keys().try_for_each(|&callee| self.declaration(f, callee))?;
        self.counting(f)?;
        self.heap(f)
    }
}
