//! A generated program's schema: its memory, its helpers and the signatures of its functions.

use std::ops::Range;

use ripcord_core::ir::{
    AliasClass, AliasSet, BoxRule, Boxing, Callee, Declaration, Effects, Error, Failure, Field,
    HeapContract, May, Memory, ObjectKind, ObjectLayout, Pair, Schema, Sign, Signature, Symbol,
    Target, Type, TypeSet,
};

use super::edges::interesting;
use crate::program::{entry, helper};
use crate::random::Random;
use crate::world::layout::{DATA, ROOTS};
use crate::world::types;

/// The parts of the data that hold any bytes. The last is never written.
const PARTS: [(&str, Memory, Range<i32>); 4] = [
    ("left", Memory::Heap, DATA.start..DATA.start + 128),
    ("right", Memory::Heap, DATA.start + 128..DATA.start + 256),
    ("private", Memory::Private, DATA.start + 256..DATA.start + 320),
    ("fixed", Memory::Immutable, DATA.start + 320..DATA.start + 448),
];
/// Bytes that hold booleans.
pub(super) const FLAGS: Range<i32> = DATA.start + 448..DATA.start + 456;
/// A word that observed values are folded into.
pub(super) const CHECKSUM: i32 = FLAGS.end;
/// A byte that says how many more recursive calls may be made.
pub(super) const RECURSION: i32 = CHECKSUM + 8;
/// A boolean that stays true, which the compiler cannot know.
pub(super) const TRUTH: i32 = RECURSION + 1;
/// A word that stays zero.
pub(super) const ZERO: i32 = RECURSION + 8;
/// A root in which only records are stored, so that its bits are an address.
pub(super) const RECORD_ROOT: i32 = ROOTS.end - 8;

/// What a whole program does or avoids.
#[derive(Clone, Copy)]
pub(super) struct Theme {
    pub(super) inlines: bool,
    pub(super) invalidates: bool,
    pub(super) interrupts: bool,
    /// Whether it computes addresses from references.
    pub(super) derives: bool,
    /// Whether its functions all have the same results, and make tail calls.
    pub(super) tail_calls: bool,
}

impl Theme {
    fn new(random: &mut Random) -> Self {
        let inlines = random.percent(35);
        let [invalidates, interrupts, derives, tail_calls] =
            [if inlines { 35 } else { 100 }, 15, 35, 25].map(|chance| random.percent(chance));
        Self { inlines, invalidates, interrupts, derives, tail_calls }
    }

    /// See [`SHARED`](super::inlining::SHARED).
    pub(super) fn shares_assumption(self) -> bool {
        self.inlines && self.invalidates
    }
}

/// Memory of one alias class, with the helpers that are declared to touch only that.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) class: AliasClass,
    pub(super) peek: Callee,
    /// None if the class is immutable.
    pub(super) poke: Option<Callee>,
}

/// A callee, and a declaration for calling the same code by its address.
#[derive(Clone, Copy)]
pub(super) struct Callable {
    pub(super) direct: Callee,
    pub(super) indirect: Callee,
}

pub(super) struct Declarations {
    pub(super) theme: Theme,
    pub(super) parts: Vec<(Region, Range<i32>)>,
    pub(super) stack: Region,
    /// Of the typed cells in the context.
    pub(super) cells: AliasClass,
    pub(super) fields: AliasClass,
    /// Of a record's own number, which is immutable.
    pub(super) identity: AliasClass,
    pub(super) small: BoxRule,
    pub(super) number: BoxRule,
    pub(super) truth: BoxRule,
    /// By [`Kind`](super::objects::Kind).
    pub(super) kinds: [ObjectKind; 2],
    pub(super) descriptions: [Symbol; 3],
    /// Takes a check's key and its outcome.
    pub(super) survey: Callee,
    pub(super) invalidate: Callee,
    pub(super) collect: Callee,
    pub(super) interrupt: Callee,
    /// Does nothing, but is declared to do anything.
    pub(super) clobber: Callee,
    /// By type, in the order of [`Type::ALL`].
    pub(super) logs: Vec<Callee>,
    pub(super) helpers: Vec<Callable>,
    pub(super) functions: Vec<Callable>,
}

pub(super) const SURVEY: &str = "log_survey";
/// Such a helper jumps out of the whole call unless its first argument is true.
const JUMP: &str = "jump";
const INTERACTS: Effects = Effects { may: May::INTERACT, ..Effects::PURE };

/// What the data holds at first.
pub(super) fn initial_data(random: &mut Random) -> Vec<u8> {
    let mut data = Vec::new();
    while data.len() < (FLAGS.start - DATA.start) as usize {
        let ty = random.pick(&[Type::I64, Type::I64, Type::F64]);
        data.extend(interesting(random, ty).to_le_bytes());
    }
    data.extend(FLAGS.map(|_| u8::from(random.percent(50))));
    data.resize((RECURSION - DATA.start) as usize, 0);
    data.extend([random.between(1, 3) as u8, true.into()]);
    data
}

/// Any type, the commoner ones more often.
pub(super) fn any_type(random: &mut Random) -> Type {
    let common = random.percent(40);
    random.pick(if common { &[Type::I32, Type::I64, Type::F64, Type::Traced] } else { &Type::ALL })
}

fn any_signature(random: &mut Random) -> Signature {
    let most = random.pick(&[2, 4, 4, 8, 24]);
    let favourite = any_type(random);
    let parameters = (0..random.between(0, most))
        .map(|_| if random.percent(40) { favourite } else { any_type(random) });
    let parameters = parameters.collect();
    let results = (0..random.pick(&[0, 1, 1, 1, 2])).map(|_| any_type(random)).collect();
    Signature { parameters, results, rest: None }
}

/// The world's collector copies everything and needs no barriers, so any of these may be declared.
fn any_contract(schema: &Schema, random: &mut Random) -> HeapContract {
    // The cells hold roots, which are also loaded as bits.
    let plain = schema
        .alias_classes()
        .filter(|&(_, memory, name)| memory != Memory::Scratch && name != "cells");
    let plain = plain.fold(AliasSet::NONE, |all, (class, ..)| all | class);
    let mut declares = || random.percent(75);
    HeapContract {
        late_allocation: declares(),
        plain: if declares() { plain } else { AliasSet::NONE },
        stable_types: if declares() { TypeSet::ANY } else { TypeSet::EMPTY },
        value_types: if declares() { types::NUMBER } else { TypeSet::EMPTY },
        ..HeapContract::default()
    }
}

struct Declarer<'a> {
    schema: &'a mut Schema,
    random: &'a mut Random,
}

impl Declarer<'_> {
    fn native(&mut self, name: &str, signature: Signature, effects: Effects) -> Declaration {
        let target = helper(self.schema.callees().count());
        let narrow = signature.parameters.iter().filter(|&&ty| Sign::is_needed_by(ty));
        let signs: Vec<_> = narrow.map(|_| self.random.pick(&Sign::ALL)).collect();
        let mut declaration = Declaration::new(name, signature, target).with_signs(&signs);
        if Pair::is_needed_by(&declaration.signature.results) {
            declaration = declaration.with_pair(self.random.pick(&Pair::ALL));
        }
        declaration.with_effects(effects)
    }

    fn helper(
        &mut self,
        name: &str,
        types: [&[Type]; 2],
        effects: Effects,
    ) -> Result<Callee, Error> {
        let declaration = self.native(name, Signature::new(types[0], types[1]), effects);
        self.schema.declare(declaration)
    }

    /// The least effects, or wider ones.
    fn at_least(&mut self, least: Effects) -> Effects {
        self.random.pick(&[least, least, Effects::USER_CODE, Effects::UNKNOWN])
    }

    fn callable(&mut self, declaration: Declaration, target: Target) -> Result<Callable, Error> {
        let name = format!("{}_indirect", declaration.name);
        let indirect = Declaration { name, target, ..declaration.clone() };
        Ok(Callable {
            direct: self.schema.declare(declaration)?,
            indirect: self.schema.declare(indirect)?,
        })
    }

    fn region(&mut self, name: &str, memory: Memory) -> Result<Region, Error> {
        let class = self.schema.alias_class(name, memory)?;
        let reads = Effects { reads: class.into(), ..Effects::PURE };
        let writes = Effects { writes: class.into(), reads: AliasSet::NONE, ..reads };
        let peek = self.helper(&format!("peek_{name}"), [&[Type::I64], &[Type::I64]], reads)?;
        let poke = (memory != Memory::Immutable)
            .then(|| self.helper(&format!("poke_{name}"), [&[Type::I64; 2], &[]], writes));
        Ok(Region { class, peek, poke: poke.transpose()? })
    }

    /// A failure convention that suits the signature, which gains the argument that causes failure.
    fn failure(&mut self, signature: &mut Signature) -> Failure {
        let failure = match signature.results[..] {
            _ if self.random.percent(60) => return Failure::Never,
            [_, flag] if flag.is_integer() || flag == Type::Bool => Failure::Flag,
            [first, ..] if !first.is_float() => Failure::Sentinel(interesting(self.random, first)),
            _ => return Failure::Never,
        };
        signature.parameters.insert(0, Type::Bool);
        failure
    }

    fn any_helper(&mut self, number: usize) -> Result<Callable, Error> {
        let (kind, least) = self.random.pick(&[
            ("log", INTERACTS),
            ("mix", Effects::PURE),
            ("echo", Effects::PURE),
            ("walk", Effects { may: May::INSPECT, ..Effects::PURE }),
            ("trace", Effects { may: May::TRACE, ..Effects::PURE }),
            ("collect", Effects::ALLOCATES),
            (JUMP, Effects { may: May::JUMP, ..Effects::PURE }),
        ]);
        let mut signature = any_signature(self.random);
        let mut failure = Failure::Never;
        if kind == "echo" {
            signature.parameters.splice(0..0, signature.results.clone());
        } else if kind == JUMP {
            signature.parameters.insert(0, Type::Bool);
        } else {
            failure = self.failure(&mut signature);
        }
        if self.random.percent(20) {
            signature.rest = Some(any_type(self.random));
        }
        let effects = self.at_least(least);
        let declaration = self.native(&format!("{kind}_{number}"), signature, effects);
        self.callable(declaration.with_failure(failure), Target::IndirectNative)
    }

    fn function(&mut self, number: usize, results: Option<&[Type]>) -> Result<Callable, Error> {
        let mut signature = any_signature(self.random);
        signature.results = results.map_or(signature.results, Vec::from);
        let declaration = Declaration::new(format!("f{number}"), signature, entry(number));
        self.callable(declaration, Target::IndirectCompiled)
    }

    fn kinds(&mut self, immutable: AliasClass) -> Result<[ObjectKind; 2], Error> {
        use Type::*;
        let numbers = self.schema.alias_class("numbers", Memory::Heap)?;
        let links = self.schema.alias_class("links", Memory::Heap)?;
        let mut kind = |name: &str, types, fields: &[_]| {
            let fields =
                fields.iter().map(|&(class, offset, ty)| Field { class, offset, ty }).collect();
            self.schema.object_kind(ObjectLayout { name: name.into(), ty: Traced, types, fields })
        };
        let pair = [(numbers, 8, I64), (links, 16, Traced), (links, 24, Traced)];
        let holder = [
            (numbers, 8, F64),
            (numbers, 16, I32),
            (numbers, 20, Bool),
            (links, 24, Traced),
            (immutable, 32, I16),
        ];
        Ok([kind("pair", TypeSet(16), &pair)?, kind("holder", TypeSet(32), &holder)?])
    }

    fn log(&mut self, ty: Type) -> Result<Callee, Error> {
        let effects = self.at_least(INTERACTS);
        self.helper(&format!("log_{ty}"), [&[ty], &[]], effects)
    }
}

impl Declarations {
    pub(super) fn new(schema: &mut Schema, random: &mut Random) -> Result<Self, Error> {
        for _ in 0..random.pick(&[0, 0, 1, 2]) {
            schema.pin_register()?;
        }
        schema.alias_class("allocation", Memory::Scratch)?;
        let boxed = Type::Traced;
        let mut rule = |name: &str, raw, types: TypeSet, effects| {
            schema.box_rule(Boxing {
                name: name.into(),
                raw,
                boxed,
                types,
                if_false: types & types::FALSE,
                effects,
            })
        };
        let small = rule("small", Type::I32, types::SMALL, Effects::PURE)?;
        let number = rule("number", Type::F64, types::NUMBER, Effects::ALLOCATES)?;
        let truth = rule("truth", Type::Bool, types::FALSE | types::TRUE, Effects::PURE)?;
        let identity = schema.alias_class("identity", Memory::Immutable)?;
        let (theme, helpers) = (Theme::new(random), random.between(2, 6));
        let functions = random.pick(if theme.inlines { &[2, 3, 4] } else { &[1, 1, 2, 2, 3, 4] });
        let shared_results = theme.tail_calls.then(|| any_signature(random).results);

        let mut declarer = Declarer { schema, random };
        declarer.helper("allocate", [&[], &[boxed]], Effects::ALLOCATES)?;
        let invalidates = declarer.at_least(Effects { may: May::INVALIDATE, ..Effects::PURE });
        let parts = PARTS.map(|(name, memory, range)| Ok((declarer.region(name, memory)?, range)));
        let declarations = Self {
            parts: parts.into_iter().collect::<Result<_, Error>>()?,
            stack: declarer.region("stack", Memory::Private)?,
            cells: declarer.schema.alias_class("cells", Memory::Heap)?,
            fields: declarer.schema.alias_class("fields", Memory::Heap)?,
            identity,
            theme,
            small,
            number,
            truth,
            kinds: declarer.kinds(identity)?,
            descriptions: ["", "wrong guess", "naïve \"guess\""]
                .map(|text| declarer.schema.intern(text)),
            survey: declarer.helper(SURVEY, [&[Type::I64, Type::Bool], &[]], INTERACTS)?,
            invalidate: declarer.helper("invalidate", [&[Type::I32], &[]], invalidates)?,
            collect: declarer.helper("collect", [&[], &[]], Effects::ALLOCATES)?,
            interrupt: declarer.helper("interrupt", [&[], &[]], INTERACTS)?,
            clobber: declarer.helper("mix_clobber", [&[], &[]], Effects::UNKNOWN)?,
            logs: Type::ALL.into_iter().map(|ty| declarer.log(ty)).collect::<Result<_, _>>()?,
            helpers: (0..helpers)
                .map(|number| declarer.any_helper(number))
                .collect::<Result<_, _>>()?,
            functions: (0..functions)
                .map(|number| declarer.function(number, shared_results.as_deref()))
                .collect::<Result<_, _>>()?,
        };
        schema.set_heap(any_contract(schema, random))?;
        Ok(declarations)
    }
}
