//! Reads the declarations into a schema, and finds them again by name.

use alloc::string::ToString;

use hashbrown::HashMap;

use super::cursor::{Cursor, Global, Key, OFFSET};
use super::refusal;
use crate::ir::text::{Cause, Error, Location, UNLINKED};
use crate::ir::{
    AliasClass, AliasSet, BoxRule, Boxing, Callee, Counting, Declaration, Effects, Encoding, Entry,
    Failure, Field, HeapContract, May, Memory, ObjectKind, ObjectLayout, Pair, Prototype,
    ReleaseOrder, ResultOwnership, Schema, Sign, Signature, Target, Type, TypeSet,
};

/// The declarations of one kind. Those that the schema came with have no location.
struct Globals<T>(HashMap<Key, (T, Option<Location>)>);

impl<T: Clone> Globals<T> {
    fn new<'a>(inherited: impl Iterator<Item = (T, &'a str)>) -> Self {
        let mut earlier = HashMap::new();
        let rows = inherited.map(|(item, name)| {
            let ordinal = *earlier.entry(name).and_modify(|count| *count += 1).or_insert(0);
            (Key { name: name.into(), ordinal }, (item, None))
        });
        Self(rows.collect())
    }

    fn get(&self, global: &Global) -> Option<T> {
        self.0.get(&global.key).map(|row| row.0.clone())
    }

    fn find(&self, global: &Global, kind: &'static str) -> Result<T, Error> {
        let undefined = || Cause::Undefined { kind, name: global.key.to_string() };
        self.get(global).ok_or_else(|| undefined().at(global.location))
    }

    fn define(&mut self, global: &Global, item: T) -> Result<T, Error> {
        match self.0.insert(global.key.clone(), (item.clone(), Some(global.location))) {
            Some((_, Some(first))) => {
                Err(Cause::Redefined { name: global.key.to_string(), first }.at(global.location))
            }
            _ => Ok(item),
        }
    }

    /// Defines the name as what it already stands for if that `is_same`, and else as a new item.
    fn declare<D>(
        &mut self,
        global: &Global,
        (schema, declaration): (&mut Schema, D),
        is_same: impl FnOnce(&Schema, T, &D) -> bool,
        add: impl FnOnce(&mut Schema, D) -> Result<T, crate::ir::Error>,
    ) -> Result<T, Error> {
        let same = self.get(global).filter(|known| is_same(schema, known.clone(), &declaration));
        let item = same.map_or_else(|| add(schema, declaration), Ok);
        self.define(global, item.map_err(|error| refusal(error.fault, global.location))?)
    }
}

pub(super) struct Declarations {
    pub(super) schema: Schema,
    classes: Globals<AliasClass>,
    rules: Globals<BoxRule>,
    kinds: Globals<ObjectKind>,
    callees: Globals<Callee>,
    functions: Globals<Signature>,
}

impl Declarations {
    pub(super) fn new(schema: Schema) -> Self {
        Self {
            classes: Globals::new(schema.alias_classes().map(|(class, _, name)| (class, name))),
            rules: Globals::new(schema.box_rules().map(|(rule, boxing)| (rule, &*boxing.name))),
            kinds: Globals::new(schema.object_kinds().map(|(kind, layout)| (kind, &*layout.name))),
            callees: Globals::new(
                schema.callees().map(|(callee, declaration)| (callee, &*declaration.name)),
            ),
            functions: Globals(HashMap::new()),
            schema,
        }
    }

    pub(super) fn class(&self, name: &Global) -> Result<AliasClass, Error> {
        self.classes.find(name, "alias class")
    }

    pub(super) fn rule(&self, name: &Global) -> Result<BoxRule, Error> {
        self.rules.find(name, "box rule")
    }

    pub(super) fn kind(&self, name: &Global) -> Result<ObjectKind, Error> {
        self.kinds.find(name, "object kind")
    }

    /// A function of the text needs no declaration: its first call makes one.
    pub(super) fn callee(&mut self, name: &Global) -> Result<Callee, Error> {
        if let Some(callee) = self.callees.get(name) {
            return Ok(callee);
        }
        let signature = self.functions.find(name, "function")?;
        self.declare(name, Declaration::new(&name.key.name, signature, UNLINKED))
    }

    /// The function hides a callee of its name that the schema came with.
    pub(super) fn note_function(
        &mut self,
        name: &Global,
        signature: &Signature,
    ) -> Result<(), Error> {
        if self.callees.0.get(&name.key).is_some_and(|(_, location)| location.is_none()) {
            self.callees.0.remove(&name.key);
        }
        self.functions.define(name, signature.clone()).map(drop)
    }

    pub(super) fn read(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        const EXPECTED: &str =
            "`function`, `declare`, `class`, `boxing`, `kind`, `counting`, `heap` or `pinned`";
        let keyword = cursor.word(EXPECTED)?;
        match keyword.text {
            "pinned" => self.read_pinned(cursor),
            "class" => self.read_class(cursor),
            "boxing" => self.read_boxing(cursor),
            "kind" => self.read_kind(cursor),
            "declare" => self.read_callee(cursor),
            "counting" => self.read_counting(cursor),
            "heap" => self.read_heap(cursor),
            _ => Err(keyword.is_not(EXPECTED)),
        }
    }

    fn read_pinned(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let location = cursor.location;
        for _ in self.schema.pinned_registers()..cursor.number()? as usize {
            self.schema.pin_register().map_err(|error| refusal(error.fault, location))?;
        }
        Ok(())
    }

    fn read_counting(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let location = cursor.location;
        let counting = Counting {
            null: TypeSet(cursor.clause("null", Cursor::number)?.unwrap_or(0)),
            uncounted: TypeSet(cursor.clause("uncounted", Cursor::number)?.unwrap_or(0)),
            release_many: cursor.clause("release_many", |cursor| {
                self.callees.find(&cursor.global()?, "function")
            })?,
        };
        self.schema.set_counting(counting).map_err(|error| refusal(error.fault, location))
    }

    fn read_class(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let name = cursor.global()?;
        cursor.expect("`:`")?;
        let declared = self.classes.declare(
            &name,
            (&mut self.schema, memory(cursor)?),
            |_, class, memory| memory.classes().contains(class.set()),
            |schema, memory| schema.alias_class(&name.key.name, memory),
        );
        let (class, location) = (declared?, cursor.location);
        let encoding = encoding(cursor)?;
        self.schema.set_encoding(class, encoding).map_err(|error| refusal(error.fault, location))
    }

    fn read_heap(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let location = cursor.location;
        let classes = |cursor: &mut Cursor<'_>, keyword| {
            cursor.clause(keyword, |cursor| self.alias_set(cursor)).map(Option::unwrap_or_default)
        };
        let types = |cursor: &mut Cursor<'_>, keyword| {
            cursor.clause(keyword, Cursor::number).map(|bits| TypeSet(bits.unwrap_or(0)))
        };
        let order = |cursor: &mut Cursor<'_>| {
            cursor.choice("`forward` or `backward`", ReleaseOrder::ALL, ReleaseOrder::name)
        };
        let heap = HeapContract {
            non_moving: cursor.accept("non_moving")?,
            late_allocation: cursor.accept("late_allocation")?,
            plain: classes(cursor, "plain")?,
            insertion_barrier: classes(cursor, "insertion_barrier")?,
            deletion_barrier: classes(cursor, "deletion_barrier")?,
            stable_types: types(cursor, "stable_types")?,
            value_types: types(cursor, "value_types")?,
            immediates: types(cursor, "immediates")?,
            plain_types: types(cursor, "plain_types")?,
            tag_bits: cursor.clause("tag_bits", Cursor::bits)?.unwrap_or(0),
            release_order: cursor.clause("release_order", order)?.unwrap_or(ReleaseOrder::Unknown),
            finalizers: (cursor.clause("finalizers", |cursor| self.effects(cursor))?)
                .unwrap_or(Effects::UNKNOWN),
        };
        self.schema.set_heap(heap).map_err(|error| refusal(error.fault, location))
    }

    fn read_boxing(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let name = cursor.global()?;
        let raw = cursor.enclosed(Cursor::ty)?;
        cursor.expect("`->`")?;
        let boxed = cursor.ty()?;
        cursor.expect("`types`")?;
        let types = TypeSet(cursor.number()?);
        let if_false = TypeSet(cursor.clause("if_false", Cursor::number)?.unwrap_or(0));
        let effects = if cursor.accept("allocates")? { Effects::ALLOCATES } else { Effects::PURE };
        let boxing = Boxing { name: name.key.name.clone(), raw, boxed, types, if_false, effects };
        let is_same = |schema: &Schema, rule, boxing: &Boxing| schema[rule] == *boxing;
        self.rules.declare(&name, (&mut self.schema, boxing), is_same, Schema::box_rule).map(drop)
    }

    fn read_kind(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let name = cursor.global()?;
        cursor.expect("`:`")?;
        let ty = cursor.ty()?;
        cursor.expect("`types`")?;
        let types = TypeSet(cursor.number()?);
        let fields = cursor.table(|cursor| self.field(cursor))?;
        let layout = ObjectLayout { name: name.key.name.clone(), ty, types, fields };
        let is_same = |schema: &Schema, kind, layout: &ObjectLayout| schema[kind] == *layout;
        self.kinds
            .declare(&name, (&mut self.schema, layout), is_same, Schema::object_kind)
            .map(drop)
    }

    fn field(&self, cursor: &mut Cursor<'_>) -> Result<Field, Error> {
        let offset = cursor.integer(OFFSET)?;
        cursor.expect("`:`")?;
        let ty = cursor.ty()?;
        let class = cursor.clause("in", |cursor| self.class(&cursor.global()?))?;
        Ok(Field { class: class.unwrap_or(AliasClass::ANY), offset, ty })
    }

    fn read_callee(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let name = cursor.global()?;
        let signature = cursor.signature(Cursor::ty)?;
        let target = cursor.clause("=", target)?.unwrap_or(UNLINKED);
        let mut callee = Declaration::new(&name.key.name, signature, target);
        callee.prototype = prototype(cursor)?;
        callee.effects = self.effects(cursor)?;
        let status = callee.signature.results.first().copied().unwrap_or(Type::I64);
        let fails =
            cursor.clause("fails", |cursor| cursor.enclosed(|cursor| failure(cursor, status)))?;
        callee.failure = fails.unwrap_or_default();
        let steals = cursor.clause("steals", |cursor| {
            cursor.list(|cursor| cursor.integer("an argument's number"))
        });
        callee.steals = steals?.unwrap_or_default();
        let support = cursor.clause("borrowed", |cursor| self.alias_set(cursor))?;
        callee.result = support.map_or(ResultOwnership::Owned, ResultOwnership::Borrowed);
        callee.publishes_frames = cursor.accept("publishes_frames")?;
        self.declare(&name, callee).map(drop)
    }

    fn declare(&mut self, name: &Global, callee: Declaration) -> Result<Callee, Error> {
        let is_same = |schema: &Schema, known: Callee, callee: &Declaration| {
            let target = match schema[known].target {
                _ if callee.target == UNLINKED => UNLINKED,
                Target::Entry(entry) => Target::Entry(Entry::numbered(entry.number)),
                target => target,
            };
            Declaration { target, ..schema[known].clone() } == *callee
        };
        // Linking can still change the target or complete the prototype, so it is calls that the verifier refuses.
        self.schema.has_incomplete_prototypes |= callee.check_callable().is_err();
        self.callees.declare(name, (&mut self.schema, callee), is_same, Schema::add_callee)
    }

    /// What is not stated is the worst case, as in the schema.
    fn effects(&self, cursor: &mut Cursor<'_>) -> Result<Effects, Error> {
        if cursor.accept("pure")? {
            return Ok(Effects::PURE);
        }
        let reads =
            cursor.clause("reads", |cursor| self.alias_set(cursor))?.unwrap_or(AliasSet::ALL);
        let writes =
            cursor.clause("writes", |cursor| self.alias_set(cursor))?.unwrap_or(AliasSet::ALL);
        let may = cursor.clause("may", |cursor| cursor.list(permission))?;
        Ok(Effects { reads, writes, may: may.map_or(May::all(), May::from_iter) })
    }

    fn alias_set(&self, cursor: &mut Cursor<'_>) -> Result<AliasSet, Error> {
        let parts = cursor.list(|cursor| {
            if !cursor.accept("*")? {
                self.class(&cursor.global()?).map(AliasClass::set)
            } else if cursor.sees(",") || cursor.sees(")") {
                Ok(AliasSet::ALL)
            } else {
                memory(cursor).map(Memory::classes)
            }
        })?;
        Ok(parts.into_iter().fold(AliasSet::NONE, AliasSet::union))
    }
}

fn memory(cursor: &mut Cursor<'_>) -> Result<Memory, Error> {
    cursor.choice("`heap`, `private`, `scratch` or `immutable`", Memory::ALL, Memory::name)
}

fn encoding(cursor: &mut Cursor<'_>) -> Result<Encoding, Error> {
    Ok(if cursor.accept("tagged")? {
        let mask = cursor.bits()?;
        Encoding::Tagged { mask, tag: cursor.clause("tag", Cursor::bits)?.unwrap_or(0) }
    } else if cursor.accept("compressed")? {
        Encoding::Compressed {
            shift: cursor.clause("shift", |cursor| cursor.integer("a shift"))?.unwrap_or(0),
            immediate_bits: cursor.clause("immediate_bits", Cursor::number)?.unwrap_or(0),
        }
    } else {
        Encoding::Word
    })
}

fn permission(cursor: &mut Cursor<'_>) -> Result<May, Error> {
    const EXPECTED: &str = "`collect`, `invalidate`, `inspect`, `interact`, `trace` or `jump`";
    let word = cursor.word(EXPECTED)?;
    let found = May::all().iter_names().find(|(name, _)| name.to_lowercase() == word.text);
    found.map(|(_, may)| may).ok_or_else(|| word.is_not(EXPECTED))
}

fn target(cursor: &mut Cursor<'_>) -> Result<Target, Error> {
    const EXPECTED: &str = "`native`, `entry`, `indirect_native`, `indirect_compiled` or `suspend`";
    let word = cursor.word(EXPECTED)?;
    Ok(match word.text {
        "native" => Target::Native(cursor.enclosed(Cursor::bits)?),
        "entry" => Target::Entry(Entry::numbered(cursor.enclosed(Cursor::number)?)),
        "indirect_native" => Target::IndirectNative,
        "indirect_compiled" => Target::IndirectCompiled,
        "suspend" => Target::Suspend,
        _ => return Err(word.is_not(EXPECTED)),
    })
}

fn prototype(cursor: &mut Cursor<'_>) -> Result<Prototype, Error> {
    let sign =
        |cursor: &mut Cursor<'_>| cursor.choice("`signed` or `unsigned`", &Sign::ALL, Sign::name);
    let pair =
        |cursor: &mut Cursor<'_>| cursor.choice("`packed` or `words`", &Pair::ALL, Pair::name);
    let count = |cursor: &mut Cursor<'_>| cursor.integer("the number of fixed parameters");
    Ok(Prototype {
        signs: cursor.clause("signs", |cursor| cursor.list(sign))?.unwrap_or_default(),
        variadic_after: cursor.clause("variadic_after", |cursor| cursor.enclosed(count))?,
        pair: cursor.clause("pair", |cursor| cursor.enclosed(pair))?,
    })
}

fn failure(cursor: &mut Cursor<'_>, status: Type) -> Result<Failure, Error> {
    if cursor.accept("flag")? {
        return Ok(Failure::Flag);
    }
    let location = cursor.location;
    let sentinel = cursor.literal("`flag` or a constant")?.bits(status);
    sentinel.map(Failure::Sentinel).map_err(|cause| cause.at(location))
}
