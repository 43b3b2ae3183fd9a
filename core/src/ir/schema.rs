//! What the embedder declares about its runtime: plain data, named by small ids.
//!
//! A schema only grows, so ids stay valid, and it can be extended between any two compiles. What should not last
//! for ever is [local to a function](super::locals).

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Index;

use hashbrown::HashMap;

use super::locals::{Layered, Locals};
use super::{
    AliasClass, AliasSet, Declaration, Effects, Encoding, Error, Fault, HeapContract, Memory,
    Signature, Target, Type, TypeSet, limits,
};
use crate::table::id;

id! {
    /// A function that compiled code can call.
    pub Callee, "callee"
}

id! {
    /// An interned string. The default is the empty one.
    pub Symbol, "symbol"
}

/// The pinned register that compressed addresses count from. Where a schema pins it, the address of a
/// load or a store may be an `i32`: an unsigned distance from there.
pub const HEAP_BASE: usize = 1;

/// The embedder's key for a fact about the world, such as "this global is constant".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[doc(alias("watchpoint", "dependency"))]
pub struct Assumption(pub u32);

/// A declared way of turning a raw value into a reference, and back.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct BoxRule(pub(crate) u16);

impl BoxRule {
    /// The rule's number: rules are numbered from zero, in the order of their declaration.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// The meaning of a [`BoxRule`]. Boxing and unboxing must be exact inverses.
#[derive(Clone, PartialEq, Debug)]
pub struct Boxing {
    /// The name in dumps.
    pub name: String,
    /// The type of the raw value.
    pub raw: Type,
    /// The type of the reference.
    pub boxed: Type,
    /// The language's types that a box can have. All values of those are such boxes, and never change.
    pub types: TypeSet,
    /// For a boolean: those of `types` that its box has exactly when it is false. Otherwise empty.
    pub if_false: TypeSet,
    /// [`Effects::PURE`] for a tagged immediate, [`Effects::ALLOCATES`] for a box on the heap.
    pub effects: Effects,
}

id! {
    /// A declared layout of objects that compiled code can allocate.
    pub ObjectKind, "kind"
}

/// One field of an [`ObjectLayout`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Field {
    /// The class that accesses to it name.
    pub class: AliasClass,
    /// Its offset from the reference.
    pub offset: i32,
    /// What it holds.
    pub ty: Type,
}

/// The meaning of an [`ObjectKind`]. The fields are all that tells two such objects apart, but identity.
#[derive(Clone, PartialEq, Debug)]
pub struct ObjectLayout {
    /// The name in dumps.
    pub name: String,
    /// The type of the reference.
    pub ty: Type,
    /// The language's types that such an object can have when it is made. If empty, they are unknown.
    pub types: TypeSet,
    /// By rising offset, and apart.
    pub fields: Vec<Field>,
}

/// What the compiler may know of counted references. The default, nothing, is always right.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[doc(alias("refcount", "reference_counting"))]
pub struct Counting {
    /// The type of null, which no other value has.
    pub null: TypeSet,
    /// The other types that have no count: tagged immediates and immortal objects. If there are any, every
    /// counted constant but null must have one.
    pub uncounted: TypeSet,
    /// A function of the context and a vector of counted references, which releases them all. It stands in for
    /// a long run of releases.
    pub release_many: Option<Callee>,
}

impl Counting {
    /// Whether a value of one of these types may have a count.
    #[inline]
    pub(crate) fn needs_count(&self, types: TypeSet) -> bool {
        !(self.null | self.uncounted).contains(types)
    }
}

/// What some callee has. A stage that only such callees need is skipped without a look at the function.
#[derive(Clone, Copy, Default, Debug)]
pub(super) struct CalleeTraits {
    suspends: bool,
    gives_counted: bool,
    publishes_frames: bool,
}

impl CalleeTraits {
    pub(super) fn include(&mut self, callee: &Declaration) {
        self.publishes_frames |= callee.publishes_frames;
        self.suspends |= callee.target == Target::Suspend;
        self.gives_counted |= callee.signature.results.contains(&Type::Counted);
    }
}

/// The embedder's alias classes, callees, box rules and strings. Clones share their tables until one is changed.
#[derive(Clone, Debug)]
pub struct Schema {
    classes: Arc<Vec<(AliasClass, Memory, String)>>,
    declared_classes: AliasSet,
    pub(crate) callees: Layered<Callee, Declaration>,
    pub(crate) boxings: Arc<Vec<Boxing>>,
    pub(crate) layouts: Layered<ObjectKind, ObjectLayout>,
    pub(crate) symbols: Layered<Symbol, String>,
    interned: Arc<HashMap<String, Symbol>>,
    pinned_registers: usize,
    counting: Counting,
    heap: HeapContract,
    /// By alias class. It ends after the last that is not a plain word.
    encodings: Vec<Encoding>,
    /// The types of the box rules that do not allocate, and of those that do.
    immediate_boxes: TypeSet,
    heap_boxes: TypeSet,
    traits: CalleeTraits,
    /// Whether text has declared a callee with a prototype that is too incomplete for a native call.
    pub(crate) has_incomplete_prototypes: bool,
}

impl Default for Schema {
    fn default() -> Self {
        Self::new()
    }
}

impl Schema {
    /// A schema that declares nothing, and pins only the context register.
    #[inline(never)]
    pub fn new() -> Self {
        let mut schema = Self {
            classes: Arc::default(),
            declared_classes: AliasSet::NONE,
            callees: Layered::default(),
            boxings: Arc::default(),
            layouts: Layered::default(),
            symbols: Layered::default(),
            interned: Arc::default(),
            pinned_registers: 1,
            counting: Counting::default(),
            heap: HeapContract::default(),
            encodings: Vec::new(),
            immediate_boxes: TypeSet::EMPTY,
            heap_boxes: TypeSet::EMPTY,
            traits: CalleeTraits::default(),
            has_incomplete_prototypes: false,
        };
        schema.symbols.add(String::new());
        schema
    }

    /// The same with a function's declarations, in place of any other's.
    #[inline]
    pub(crate) fn with_locals(&self, locals: &Locals) -> Cow<'_, Schema> {
        if self.has_locals(locals) { Cow::Borrowed(self) } else { Cow::Owned(self.overlay(locals)) }
    }

    #[inline]
    pub(crate) fn has_locals(&self, locals: &Locals) -> bool {
        self.callees.has_layer(&locals.callees)
            && self.layouts.has_layer(&locals.layouts)
            && self.symbols.has_layer(&locals.symbols)
    }

    pub(crate) fn overlay(&self, locals: &Locals) -> Schema {
        let (mut schema, Locals { callees, layouts, symbols, traits }) =
            (self.clone(), locals.clone());
        (schema.callees.local, schema.layouts.local, schema.symbols.local) =
            (callees, layouts, symbols);
        schema.traits.publishes_frames |= traits.publishes_frames;
        schema.traits.suspends |= traits.suspends;
        schema.traits.gives_counted |= traits.gives_counted;
        schema
    }

    /// Declares an alias class. It fails when the classes of that kind have run out.
    pub fn alias_class(&mut self, name: &str, memory: Memory) -> Result<AliasClass, Error> {
        let taken = self.classes.iter().filter(|class| class.1 == memory).count();
        let limit = memory.numbers().len();
        let number = memory.numbers().nth(taken);
        let class =
            AliasClass(number.ok_or(Fault::Limit { what: "alias classes of a kind", limit })?);
        Arc::make_mut(&mut self.classes).push((class, memory, name.into()));
        self.declared_classes = self.declared_classes | class;
        Ok(class)
    }

    #[inline]
    pub(crate) fn has_class(&self, class: AliasClass) -> bool {
        class == AliasClass::ANY || self.declared_classes.contains(class.set())
    }

    pub(crate) fn class_name(&self, class: AliasClass) -> Option<&str> {
        self.classes.iter().find(|declared| declared.0 == class).map(|declared| &*declared.2)
    }

    pub(crate) fn declared_classes(&self) -> AliasSet {
        self.declared_classes
    }

    /// Declares a function. It fails when the declaration contradicts itself, or a native one lacks part of its
    /// [`Prototype`](super::Prototype).
    pub fn declare(&mut self, declaration: Declaration) -> Result<Callee, Error> {
        declaration.check_callable()?;
        self.add_callee(declaration)
    }

    pub(crate) fn add_callee(&mut self, declaration: Declaration) -> Result<Callee, Error> {
        declaration.check()?;
        self.traits.include(&declaration);
        Ok(self.callees.add(declaration))
    }

    #[inline]
    pub(crate) fn has_suspensions(&self) -> bool {
        self.traits.suspends
    }

    /// Whether frames are published for any callee.
    #[inline]
    pub(crate) fn publishes_frames(&self) -> bool {
        self.traits.publishes_frames
    }

    #[inline]
    pub(crate) fn has_counted_results(&self) -> bool {
        self.traits.gives_counted
    }

    /// Declares what is known of counted references. It fails unless `release_many` is as that says, and
    /// does no more than a release may.
    pub fn set_counting(&mut self, counting: Counting) -> Result<(), Error> {
        if let Some(callee) = counting.release_many {
            let declaration = self.callees.get(callee).ok_or(Fault::Unknown("callee"))?;
            let signature =
                Signature { rest: Some(Type::Counted), ..Signature::new(&[Type::I64], &[]) };
            if declaration.signature != signature
                || !matches!(declaration.target, Target::Native(_))
            {
                let cause =
                    "releasing many takes a native function of the context and counted references";
                return Err(Fault::Declaration(cause).into());
            } else if !declaration.effects.may.is_empty()
                || declaration.effects.writes == AliasSet::NONE
            {
                let cause =
                    "a release writes counts, and can neither collect nor run the program's code";
                return Err(Fault::Declaration(cause).into());
            }
        }
        self.counting = counting;
        Ok(())
    }

    /// What is known of counted references.
    pub fn counting(&self) -> &Counting {
        &self.counting
    }

    /// Declares a box rule. It fails unless that takes a raw value to a reference, invisibly.
    pub fn box_rule(&mut self, boxing: Boxing) -> Result<BoxRule, Error> {
        if boxing.raw == Type::Void || boxing.raw.is_reference() || !boxing.boxed.is_reference() {
            return Err(Fault::Declaration("a box rule takes a raw value to a reference").into());
        }
        if ![Effects::PURE, Effects::ALLOCATES].contains(&boxing.effects) {
            return Err(Fault::Declaration("boxing may allocate, and do nothing else").into());
        }
        check_types(boxing.boxed, boxing.types)?;
        let limit = Fault::Limit { what: "box rules", limit: 1 << u16::BITS };
        let rule = BoxRule(u16::try_from(self.boxings.len()).map_err(|_| limit)?);
        let is_immediate = boxing.effects == Effects::PURE;
        let known = if is_immediate { &mut self.immediate_boxes } else { &mut self.heap_boxes };
        *known = *known | boxing.types;
        Arc::make_mut(&mut self.boxings).push(boxing);
        Ok(rule)
    }

    /// Declares a kind of object. It fails unless that is a reference whose fields are in order and apart.
    pub fn object_kind(&mut self, layout: ObjectLayout) -> Result<ObjectKind, Error> {
        self.check_layout(&layout)?;
        Ok(self.layouts.add(layout))
    }

    pub(super) fn check_layout(&self, layout: &ObjectLayout) -> Result<(), Fault> {
        let end = |field: &Field| {
            i64::from(field.offset) + i64::from(self.bytes_of(field.ty, field.class))
        };
        if !layout.ty.is_reference() {
            return Err(Fault::Declaration("an object is a reference"));
        } else if !layout.fields.is_sorted_by(|field, next| end(field) <= next.offset.into()) {
            return Err(Fault::Declaration("fields must be in order and apart"));
        } else if layout.fields.iter().any(|field| field.ty == Type::Void) {
            return Err(Fault::VoidValue);
        } else if !layout.fields.iter().all(|field| self.has_class(field.class)) {
            return Err(Fault::Unknown("alias class"));
        }
        check_types(layout.ty, layout.types)
    }

    /// The declared kinds of object, in order.
    pub fn object_kinds(&self) -> impl Iterator<Item = (ObjectKind, &ObjectLayout)> {
        self.layouts.shared().ids().zip(self.layouts.shared().iter())
    }

    /// Keeps one more register out of allocation, and returns its number for
    /// [`Builder::pinned`](super::Builder::pinned). Do this before compiling anything.
    pub fn pin_register(&mut self) -> Result<usize, Error> {
        let (number, limit) = (self.pinned_registers, limits::PINNED_REGISTERS);
        if number == limit {
            return Err(Fault::Limit { what: "pinned registers", limit }.into());
        }
        self.pinned_registers += 1;
        Ok(number)
    }

    /// How many registers are pinned, the context register included.
    pub fn pinned_registers(&self) -> usize {
        self.pinned_registers
    }

    /// The symbol for a string: the same one each time.
    pub fn intern(&mut self, text: &str) -> Symbol {
        // It is kept out of the table, which a new schema then need not allocate.
        if text.is_empty() {
            return Symbol::default();
        }
        let interned = Arc::make_mut(&mut self.interned);
        *interned.entry_ref(text).or_insert_with(|| self.symbols.add(text.into()))
    }

    /// The declared alias classes with their kinds and names, in order.
    pub fn alias_classes(&self) -> impl Iterator<Item = (AliasClass, Memory, &str)> {
        self.classes.iter().map(|(class, memory, name)| (*class, *memory, name.as_str()))
    }

    /// The declared functions, in order.
    pub fn callees(&self) -> impl Iterator<Item = (Callee, &Declaration)> {
        self.callees.shared().ids().zip(self.callees.shared().iter())
    }

    /// The declared box rules, in order.
    pub fn box_rules(&self) -> impl Iterator<Item = (BoxRule, &Boxing)> {
        self.boxings.iter().enumerate().map(|(number, boxing)| (BoxRule(number as u16), boxing))
    }
}

/// The heap's contract, and what follows from it.
impl Schema {
    /// Declares what the compiler may assume of the heap. Do this before compiling anything.
    pub fn set_heap(&mut self, heap: HeapContract) -> Result<(), Error> {
        let cause = if !heap.finalizers.writes.contains(Memory::Scratch.classes()) {
            "a drop writes counts, so the effects of finalizers must write all scratch memory"
        } else if heap.barriers().intersects(Memory::Scratch.classes()) {
            "scratch memory is where barriers keep their records, so it cannot have them"
        } else {
            self.heap = heap;
            return Ok(());
        };
        Err(Fault::Declaration(cause).into())
    }

    /// What the compiler may assume of the heap.
    #[inline]
    pub fn heap(&self) -> &HeapContract {
        &self.heap
    }

    /// Declares how a class holds references. It fails if a kind of object already has a field in that class.
    pub fn set_encoding(&mut self, class: AliasClass, encoding: Encoding) -> Result<(), Error> {
        let mut fields = self.layouts.shared().iter().flat_map(|layout| &layout.fields);
        if class == AliasClass::ANY || !self.has_class(class) {
            return Err(Fault::Unknown("alias class").into());
        } else if self.encoding(class) == encoding {
            return Ok(());
        } else if let Some(cause) = encoding.contradiction(self.pinned_registers > HEAP_BASE) {
            return Err(Fault::Declaration(cause).into());
        } else if fields.any(|field| field.class == class) {
            let cause = "a class must have its encoding before a kind of object names it";
            return Err(Fault::Declaration(cause).into());
        }
        let number = usize::from(class.0);
        self.encodings.resize(self.encodings.len().max(number + 1), Encoding::Word);
        self.encodings[number] = encoding;
        Ok(())
    }

    /// How a class holds references. An access without a class takes them as words.
    #[inline]
    pub fn encoding(&self, class: AliasClass) -> Encoding {
        self.encodings.get(usize::from(class.0)).copied().unwrap_or_default()
    }

    /// False if every class holds references as words, and every reference is its object's address.
    #[inline]
    pub(crate) fn encodes_references(&self) -> bool {
        !self.encodings.is_empty() || self.heap.tag_bits != 0
    }

    /// How many bytes a value of this type takes in this class.
    #[inline]
    pub fn bytes_of(&self, ty: Type, class: AliasClass) -> u32 {
        if ty.is_reference() { self.encoding(class).bytes() } else { ty.bytes() }
    }

    /// Whether a collection can change what a load of this type from this class gives, behind the compiler's back.
    #[inline]
    pub(crate) fn collection_changes(&self, ty: Type, class: AliasClass) -> bool {
        // Lowering turns the references of an encoded class into integers, which keep no object alive.
        !ty.is_reference()
            && (!self.heap.non_moving && self.heap.may_hold_addresses(class)
                || self.encoding(class) != Encoding::Word)
    }

    /// Whether a program can tell two boxes of one raw value apart.
    #[inline]
    pub fn has_identity(&self, rule: BoxRule) -> bool {
        let boxing = &self[rule];
        boxing.effects != Effects::PURE && !self.heap.value_types.contains(boxing.types.or_any())
    }

    /// Whether no value of these types is on the heap.
    #[inline]
    pub(crate) fn is_immediate(&self, types: TypeSet) -> bool {
        (self.heap.immediates | self.immediate_boxes).contains(types)
    }

    /// Whether the program could tell when a counted value of one of these types is freed.
    pub(crate) fn may_finalize(&self, types: TypeSet) -> bool {
        let plain = self.immediate_boxes | self.heap_boxes | self.heap.plain_types;
        self.counting.needs_count(types & !plain)
    }

    /// The types besides null that are known to have no count.
    pub(crate) fn uncounted_types(&self) -> TypeSet {
        (self.counting.uncounted | self.heap.immediates | self.immediate_boxes)
            & !self.counting.null
    }

    /// The types that no value gains or loses.
    #[inline]
    pub(crate) fn stable_types(&self) -> TypeSet {
        let Counting { null, uncounted, .. } = self.counting;
        self.heap.stable_types | self.heap.immediates | self.immediate_boxes | null | uncounted
    }

    /// The types that a value of one of these can have once code has run that may change it. A box stays what it is,
    /// but another object may become one.
    #[inline]
    pub(crate) fn types_after_change(&self, types: TypeSet) -> TypeSet {
        let stable = self.stable_types();
        if (stable | self.heap_boxes).contains(types) { types } else { types | !stable }
    }
}

/// A value without a type would be taken for one without a count.
fn check_types(ty: Type, types: TypeSet) -> Result<(), Fault> {
    let is_typeless = ty == Type::Counted && types == TypeSet::EMPTY;
    if is_typeless {
        Err(Fault::Declaration("a counted object must have some type"))
    } else {
        Ok(())
    }
}

impl Index<Callee> for Schema {
    type Output = Declaration;

    #[inline]
    fn index(&self, callee: Callee) -> &Declaration {
        &self.callees[callee]
    }
}

impl Index<BoxRule> for Schema {
    type Output = Boxing;

    #[inline]
    fn index(&self, rule: BoxRule) -> &Boxing {
        &self.boxings[rule.index()]
    }
}

impl Index<Symbol> for Schema {
    type Output = str;

    fn index(&self, symbol: Symbol) -> &str {
        &self.symbols[symbol]
    }
}

impl Index<ObjectKind> for Schema {
    type Output = ObjectLayout;

    #[inline]
    fn index(&self, kind: ObjectKind) -> &ObjectLayout {
        &self.layouts[kind]
    }
}
