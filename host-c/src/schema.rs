//! What the embedder declares about its heap: alias classes, boxes, objects and strings.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::c_char;

use ripcord_core::ir::{
    AliasClass, AliasSet, BoxRule, Boxing, Counting, Effects, Field, HeapContract, Memory,
    ObjectKind, ObjectLayout, Schema, Symbol, Type, TypeSet,
};

use crate::code::{self, ripcord_alias_set, ripcord_memory, ripcord_type, ripcord_type_set};
use crate::declaration::{effects, ripcord_effects};
use crate::id::*;
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::{array, c_string, required, text};
use crate::status::{RIPCORD_BAD_ARGUMENT, Result, ripcord_status};

/// A schema, and what its ids stand for where core's have no public number.
pub(crate) struct Declared {
    pub(crate) schema: Schema,
    /// The first is that of the thread's user pointer.
    pub(crate) classes: Vec<AliasClass>,
    pub(crate) rules: Vec<BoxRule>,
    symbols: Vec<CString>,
}

impl Declared {
    pub(crate) fn new() -> Result<Self> {
        let mut schema = Schema::new();
        let classes = [schema.alias_class("thread", Memory::Immutable)?].into();
        Ok(Self { schema, classes, rules: Vec::new(), symbols: [CString::default()].into() })
    }

    #[inline]
    pub(crate) fn class(&self, stamp: Stamp, class: ripcord_alias_class) -> Result<AliasClass> {
        class.given().map_or(Ok(AliasClass::ANY), |class| stamp.row(class, &self.classes).copied())
    }

    pub(crate) fn symbol(&self, stamp: Stamp, symbol: ripcord_symbol) -> Result<Symbol> {
        let Some(symbol) = symbol.given() else { return Ok(Symbol::default()) };
        stamp.row(symbol, &self.symbols)?;
        Ok(Symbol::numbered(stamp.number(symbol)?))
    }
}

impl ripcord_jit {
    /// `RIPCORD_VOID` is zero, and no value's type.
    #[inline]
    pub(crate) fn ty(&self, number: ripcord_type) -> Result<Type> {
        let ty = code::choose(&Type::ALL, number.wrapping_sub(1), "no value has that type")?;
        let callbacks = &self.config.callbacks;
        if ty == Type::Counted && callbacks.retain.and(callbacks.release).is_none() {
            return Err(RIPCORD_BAD_ARGUMENT.because("counted values need `retain` and `release`"));
        }
        Ok(ty)
    }

    /// # Safety
    ///
    /// As for [`array`].
    pub(crate) unsafe fn types(
        &self,
        first: *const ripcord_type,
        count: usize,
    ) -> Result<Vec<Type>> {
        // SAFETY: the caller's promise.
        unsafe { array(first, count) }?.iter().map(|&ty| self.ty(ty)).collect()
    }
}

/// Declares an alias class, or returns the zero class, which is right for any access. A JIT can have 32 classes of the heap,
/// 8 private ones, 8 of scratch memory and 15 immutable ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare_alias_class(
    jit: *mut ripcord_jit,
    name: *const c_char,
    memory: ripcord_memory,
) -> ripcord_alias_class {
    with_jit(jit, |jit| {
        let Declared { schema, classes, .. } = &mut *jit.declared.try_borrow_mut()?;
        // SAFETY: C's promise about pointers.
        classes.push(schema.alias_class(&unsafe { text(name) }, code::memory(memory)?)?);
        Ok(jit.stamp.id::<ripcord_alias_class>(classes.len() - 1))
    })
}

/// The set of one alias class. That of the zero class has all memory. After an error it is empty.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_alias_set_of(
    jit: *const ripcord_jit,
    alias_class: ripcord_alias_class,
) -> ripcord_alias_set {
    with_jit(jit, |jit| {
        Ok(jit.declared.try_borrow()?.class(jit.stamp, alias_class)?.set().to_bits())
    })
}

/// The symbol for a string: the same one each time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_intern(
    jit: *mut ripcord_jit,
    string: *const c_char,
) -> ripcord_symbol {
    with_jit(jit, |jit| {
        let Declared { schema, symbols, .. } = &mut *jit.declared.try_borrow_mut()?;
        // SAFETY: C's promise about pointers.
        let string = unsafe { text(string) };
        let symbol = schema.intern(&string);
        if symbol.index() == symbols.len() {
            symbols.push(c_string(&string));
        }
        Ok(symbol_id(jit.stamp, symbol))
    })
}

pub(crate) fn symbol_id(stamp: Stamp, symbol: Symbol) -> ripcord_symbol {
    if symbol == Symbol::default() { ripcord_symbol::default() } else { stamp.id(symbol.index()) }
}

/// A symbol's string, which lasts as long as the JIT. After an error it is empty.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_symbol_text(
    jit: *const ripcord_jit,
    symbol: ripcord_symbol,
) -> *const c_char {
    let mut string = c"".as_ptr();
    with_jit(jit, |jit| {
        let declared = jit.declared.try_borrow()?;
        string = declared.symbols[declared.symbol(jit.stamp, symbol)?.index()].as_ptr();
        Ok(())
    });
    string
}

/// Keeps one more register out of allocation, and returns its number for ripcord_pinned(): 1, then 2, then 0 for an error. Do
/// this before compiling anything.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_pin_register(jit: *mut ripcord_jit) -> usize {
    with_jit(jit, |jit| Ok(jit.declared.try_borrow_mut()?.schema.pin_register()?))
}

/// A way of turning a raw value into a reference. Boxing and unboxing must be exact inverses.
#[repr(C)]
pub struct ripcord_boxing {
    /// The name in dumps.
    pub name: *const c_char,
    pub raw: ripcord_type,
    /// RIPCORD_TRACED or RIPCORD_COUNTED.
    pub boxed: ripcord_type,
    /// The types that a box can have. All values of those are such boxes, and never change.
    pub types: ripcord_type_set,
    /// For a boolean, those of `types` that its box has exactly when it is false.
    pub if_false: ripcord_type_set,
    /// True for a box on the heap, and false for a tagged immediate.
    pub allocates: bool,
}

/// Declares a box rule, or returns the zero rule.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare_box_rule(
    jit: *mut ripcord_jit,
    boxing: Option<&ripcord_boxing>,
) -> ripcord_box_rule {
    with_jit(jit, |jit| {
        let (boxing, mut declared) = (required(boxing)?, jit.declared.try_borrow_mut()?);
        if jit.config.callbacks.box_value.is_none() {
            return Err(RIPCORD_BAD_ARGUMENT.because("a box rule needs the callback `box_value`"));
        }
        let rule = declared.schema.box_rule(Boxing {
            // SAFETY: C's promise about pointers.
            name: unsafe { text(boxing.name) }.into(),
            raw: jit.ty(boxing.raw)?,
            boxed: jit.ty(boxing.boxed)?,
            types: TypeSet(boxing.types),
            if_false: TypeSet(boxing.if_false),
            effects: if boxing.allocates { Effects::ALLOCATES } else { Effects::PURE },
        })?;
        declared.rules.push(rule);
        Ok(jit.stamp.id::<ripcord_box_rule>(rule.index()))
    })
}

/// One field of an object.
#[repr(C)]
pub struct ripcord_field {
    /// The class that accesses to it name.
    pub alias_class: ripcord_alias_class,
    /// As offsetof gives it.
    pub offset: i32,
    pub r#type: ripcord_type,
}

/// A kind of object. Its fields are all that tells two such objects apart, but identity.
#[repr(C)]
pub struct ripcord_layout {
    /// The name in dumps.
    pub name: *const c_char,
    /// RIPCORD_TRACED or RIPCORD_COUNTED.
    pub r#type: ripcord_type,
    /// The types that such an object can have when it is made. Zero means unknown.
    pub types: ripcord_type_set,
    /// By rising offset.
    pub fields: *const ripcord_field,
    pub field_count: usize,
}

impl ripcord_layout {
    /// # Safety
    ///
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self, jit: &ripcord_jit) -> Result<ObjectLayout> {
        if jit.config.callbacks.allocate.is_none() {
            return Err(
                RIPCORD_BAD_ARGUMENT.because("an object kind needs the callback `allocate`")
            );
        }
        let declared = jit.declared.try_borrow()?;
        let field = |field: &ripcord_field| {
            let class = declared.class(jit.stamp, field.alias_class)?;
            Ok(Field { class, offset: field.offset, ty: jit.ty(field.r#type)? })
        };
        // SAFETY: the caller's promise.
        let (name, fields) = unsafe { (text(self.name), array(self.fields, self.field_count)?) };
        let fields = fields.iter().map(field).collect::<Result<_>>()?;
        let (ty, types) = (jit.ty(self.r#type)?, TypeSet(self.types));
        Ok(ObjectLayout { name: name.into(), ty, types, fields })
    }
}

/// Declares a kind of object, or returns the zero kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare_object_kind(
    jit: *mut ripcord_jit,
    layout: Option<&ripcord_layout>,
) -> ripcord_object_kind {
    with_jit(jit, |jit| {
        // SAFETY: C's promise about pointers.
        let layout = unsafe { required(layout)?.read(jit) }?;
        let kind = jit.declared.try_borrow_mut()?.schema.object_kind(layout)?;
        Ok(jit.stamp.id::<ripcord_object_kind>(kind.index()))
    })
}

/// What a callee or a kind has in place of a key, if it was declared for the whole JIT.
pub const RIPCORD_NO_KEY: u32 = 0xffff_ffff;

/// The key that ripcord_declare_local_object_kind() was given, or RIPCORD_NO_KEY.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_object_kind_key(kind: ripcord_object_kind) -> u32 {
    ObjectKind::numbered(kind.id as u32).key().unwrap_or(RIPCORD_NO_KEY)
}

/// What you promise of your heap. All zeros promise nothing, and ask for no barriers.
#[repr(C)]
pub struct ripcord_heap {
    /// A collection never moves an object.
    pub non_moving: bool,
    /// An object or a box may be made later than it was written. That is safe if the IR has no barriers of its own, every
    /// reference that it holds is to an object that is safe to collect, and no parameter is an address within the heap.
    pub late_allocation: bool,
    /// The classes whose integers and floats are only numbers, and never addresses.
    pub plain: ripcord_alias_set,
    /// The classes in which a store of a traced reference is followed by RIPCORD_EXPAND_INSERTION_BARRIER.
    pub insertion_barrier: ripcord_alias_set,
    /// The classes in which one is preceded by RIPCORD_EXPAND_DELETION_BARRIER.
    pub deletion_barrier: ripcord_alias_set,
    /// The types that no object gains or loses once it exists.
    pub stable_types: ripcord_type_set,
    /// The types whose identity means nothing, so that their boxes may be merged and copied.
    pub value_types: ripcord_type_set,
    /// The types that are not on the heap, such as null.
    pub immediates: ripcord_type_set,
    /// The bits of a reference that are no part of its address, as in NaN-boxing. An access through it clears them.
    pub tag_bits: u64,
    /// For counted references: the type of null, which no other value has.
    pub null_type: ripcord_type_set,
    /// The other types that have no count. If there are any, every counted constant but null must have one.
    pub uncounted_types: ripcord_type_set,
    /// The counted types whose objects have no finalizer, and hold nothing that has.
    pub plain_types: ripcord_type_set,
    /// What ripcord_drop() may do when it frees an object. Null means anything.
    pub finalizers: *const ripcord_effects,
}

/// Declares what the compiler may assume of the heap. Do this before compiling anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_set_heap(
    jit: *mut ripcord_jit,
    heap: Option<&ripcord_heap>,
) -> ripcord_status {
    with_jit(jit, |jit| {
        let (heap, schema) = (required(heap)?, &mut jit.declared.try_borrow_mut()?.schema);
        schema.set_heap(HeapContract {
            non_moving: heap.non_moving,
            late_allocation: heap.late_allocation,
            plain: AliasSet::from_bits(heap.plain),
            insertion_barrier: AliasSet::from_bits(heap.insertion_barrier),
            deletion_barrier: AliasSet::from_bits(heap.deletion_barrier),
            stable_types: TypeSet(heap.stable_types),
            value_types: TypeSet(heap.value_types),
            immediates: TypeSet(heap.immediates),
            plain_types: TypeSet(heap.plain_types),
            tag_bits: heap.tag_bits,
            // SAFETY: C's promise about pointers.
            finalizers: effects(unsafe { heap.finalizers.as_ref() })?,
            ..HeapContract::default()
        })?;
        let (null, uncounted) = (TypeSet(heap.null_type), TypeSet(heap.uncounted_types));
        Ok(schema.set_counting(Counting { null, uncounted, release_many: None })?)
    })
}
