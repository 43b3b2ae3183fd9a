//! A set of functions with their schema, and how their callees are found.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::num::NonZero;

use ripcord_core::Inlining;
use ripcord_core::ir::text::{self, Module, UNLINKED};
use ripcord_core::ir::{
    AliasClass, Builder, Callee, CalleeInfo, Declaration, Entry, Function, InlineRequest, Language,
    LanguageOperation, May, Pair, Prototype, Schema, Sign, Signature, Target, Type, Value,
};

use crate::native::thunks;
use crate::world::layout::{DATA, HELPERS, PAYLOAD};
use crate::world::{Helper, MOST_KINDS, TestLanguage};

/// Where the oracle pretends that the functions are.
const ORACLE_CODE: u64 = 0xc0de_0000_0000;

/// Functions that may call each other and the world's helpers.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The declarations. A direct callee's target is a [`helper`] or an [`entry`].
    pub schema: Schema,
    /// The functions.
    pub functions: Vec<Function>,
    /// What the context's [data](crate::layout::DATA) starts with.
    pub data: Vec<u8>,
    /// The callees that may be inlined. If there are any, an exit shows the frames of all its callers too
    /// and ends the whole call from outside, so that a trace does not depend on what was inlined.
    pub bodies: BTreeMap<Callee, Body>,
    /// The policy that it is compiled with.
    pub inlining: Inlining,
}

/// What a program offers the inliner for a callee.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Body {
    /// The function's place in [`Program::functions`].
    pub function: usize,
    /// How it is described.
    pub info: CalleeInfo,
}

/// The test language, with the program's bodies.
impl Language for &Program {
    /// Its counted references are only words, which programs store over any others.
    fn leaves_uninitialized(&self, _: AliasClass) -> bool {
        true
    }

    fn expand(&mut self, builder: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        TestLanguage.expand(builder, operation)
    }

    fn inlines(&self) -> bool {
        !self.bodies.is_empty()
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.bodies.get(&callee).map(|body| body.info.clone())
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        if let Some(body) = self.functions.get(self.bodies[&request.callee].function) {
            builder.copy_from(body);
        }
    }
}

/// A call of one of a program's functions from outside.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Call {
    /// The function's place in [`Program::functions`].
    pub function: usize,
    /// The bits of each argument. A traced one is null, [`small`](crate::layout::small) or a
    /// [`record`](crate::layout::record).
    pub arguments: Vec<u64>,
    /// In code compiled for stress, every so many speculative guards exit.
    pub stress: Option<NonZero<u32>>,
}

impl Call {
    /// A call that forces no exit.
    pub fn new(function: usize, arguments: &[u64]) -> Self {
        Self { function, arguments: arguments.into(), stress: None }
    }
}

/// Reads IR text, which can use the test world's boxes and its usual helpers without declaring them.
pub fn parse(text: &str) -> Result<Module, text::Error> {
    Module::parse_with(text, Module::parse(include_str!("prelude.rir"))?.schema)
}

/// The target of a helper. Its declaration's name says what it does, and the number only tells it from
/// the schema's other helpers: the callee's own number will do.
pub fn helper(number: usize) -> Target {
    Target::Native(thunks::address(number % HELPERS))
}

/// The target for calling the function at this place in [`Program::functions`].
pub fn entry(function: usize) -> Target {
    Target::Entry(Entry::numbered((function % HELPERS) as u32))
}

/// Fills in what a helper's prototype leaves out. The world's helpers take whatever they are declared to.
pub(crate) fn complete(mut prototype: Prototype, signature: &Signature) -> Prototype {
    let narrow = signature.parameters.iter().filter(|&&ty| Sign::is_needed_by(ty));
    prototype.signs.resize(narrow.count(), Sign::Unsigned);
    prototype.pair =
        prototype.pair.or(Pair::is_needed_by(&signature.results).then_some(Pair::Words));
    prototype
}

/// A function as a machine calls it: a vector call's further arguments are an address and a count.
pub(crate) fn machine_parameters(signature: &Signature) -> impl Iterator<Item = Type> + '_ {
    let array = signature.rest.iter().flat_map(|_| [Type::I64; 2]);
    signature.parameters.iter().copied().chain(array)
}

impl Program {
    /// The program in a text. A callee without a target is the function of its name, or else a helper.
    pub fn link(mut module: Module) -> Self {
        let places = Self::callee_functions(&module);
        let target = |callee: Callee| {
            places.get(&callee).map_or_else(|| helper(callee.index()), |&place| entry(place))
        };
        let unlinked =
            module.schema.callees().filter(|(_, declaration)| declaration.target == UNLINKED);
        let links: Vec<_> = unlinked.map(|(callee, _)| (callee, target(callee))).collect();
        links.into_iter().for_each(|(callee, target)| module.link(callee, target));
        let natives = module.schema.callees().filter(|(_, callee)| callee.target.is_native());
        let prototypes: Vec<_> = natives
            .map(|(id, callee)| (id, complete(callee.prototype.clone(), &callee.signature)))
            .collect();
        for (callee, prototype) in prototypes {
            module
                .set_prototype(callee, prototype)
                .expect("the reader has checked what was stated");
        }
        let functions =
            module.definitions.into_iter().map(|definition| definition.function).collect();
        Self::new(module.schema, functions)
    }

    /// For each callee of a text that leads to one of its functions, that function's place.
    pub fn callee_functions(module: &Module) -> BTreeMap<Callee, usize> {
        // Reversed, so that the first function of a name is the one that stays.
        let named = module
            .definitions
            .iter()
            .map(|definition| definition.function.name())
            .enumerate()
            .rev();
        let places: HashMap<_, _> = named.map(|(place, name)| (name, place)).collect();
        let place = |declaration: &Declaration| match declaration.target {
            Target::Entry(entry) => Some(entry.index()),
            UNLINKED => places.get(&*declaration.name).copied(),
            _ => None,
        };
        module
            .schema
            .callees()
            .filter_map(|(callee, declaration)| Some((callee, place(declaration)?)))
            .collect()
    }

    /// A program without data, in which nothing is inlined.
    pub fn new(schema: Schema, functions: Vec<Function>) -> Self {
        Self { schema, functions, ..Self::default() }
    }

    /// Lets a callee be inlined, if its target is one of the functions. Returns its description, which
    /// starts as that of an ordinary function.
    pub fn offer(&mut self, callee: Callee) -> Option<&mut CalleeInfo> {
        let Declaration { target: Target::Entry(entry), signature, .. } = &self.schema[callee]
        else {
            return None;
        };
        let body =
            Body { function: entry.index(), info: CalleeInfo::new(signature.parameters.len()) };
        Some(&mut self.bodies.entry(callee).or_insert(body).info)
    }

    /// The address that the oracle finds for a callee in the context.
    pub(crate) fn address_of(declaration: &Declaration) -> u64 {
        match declaration.target {
            Target::Native(address) => address,
            Target::Entry(entry) => ORACLE_CODE + entry.index() as u64,
            Target::IndirectNative | Target::IndirectCompiled | Target::Suspend => 0,
        }
    }

    /// The direct callee at an address.
    pub(crate) fn declared_at(&self, address: u64) -> Option<&Declaration> {
        let mut declarations = self.schema.callees().map(|(_, declaration)| declaration);
        declarations.find(|declaration| {
            declaration.target.address_operands() == 0 && Self::address_of(declaration) == address
        })
    }

    /// What an indirect call of `address` reaches, if that keeps the promises of `declared`.
    pub(crate) fn callee_at(
        &self,
        address: u64,
        declared: &Declaration,
    ) -> Result<&Declaration, String> {
        let keeps_promises = |actual: &&Declaration| {
            let (promised, done) = (declared.effects, actual.effects);
            actual.signature == declared.signature
                && (actual.prototype == declared.prototype || !declared.target.is_native())
                && actual.target.is_native() == declared.target.is_native()
                && promised.reads.contains(done.reads)
                && promised.writes.contains(done.writes)
                && promised.may.contains(done.may)
        };
        (self.declared_at(address).filter(keeps_promises))
            .ok_or_else(|| format!("nothing like {:?} is at {address:#x}", declared.name))
    }

    fn check_callee(&self, declaration: &Declaration) -> Result<(), String> {
        let Declaration { name, signature, target, effects, .. } = declaration;
        match *target {
            Target::Native(address) => {
                let is_its_own = self
                    .declared_at(address)
                    .is_some_and(|declared| std::ptr::eq(declared, declaration));
                if !is_its_own || !thunks::is_helper(address) {
                    return Err(format!("{name:?} is not at a helper's address of its own"));
                }
                Helper::of(declaration).map(drop)
            }
            Target::Entry(entry) => {
                let actual = self.functions.get(entry.index()).map(Function::signature);
                let fits = |actual: &Signature| {
                    actual.results == signature.results
                        && machine_parameters(signature).eq(actual.parameters.iter().copied())
                };
                if !actual.is_some_and(fits) {
                    return Err(format!("{name:?} is not declared as any function is defined"));
                }
                let needs =
                    if self.bodies.is_empty() { May::COLLECT } else { May::COLLECT | May::INSPECT };
                (effects.may.contains(needs).then_some(()))
                    .ok_or_else(|| format!("{name:?} must be declared to collect, and to inspect if any callee can be inlined"))
            }
            Target::IndirectNative | Target::IndirectCompiled => Ok(()),
            Target::Suspend => Err(format!("{name:?} suspends, and nothing here could resume it")),
        }
    }

    fn check_call(&self, call: &Call) -> Result<(), String> {
        let Some(function) = self.functions.get(call.function) else {
            return Err(format!("there is no function number {}", call.function));
        };
        let (expected, given) = (function.signature().parameters.len(), call.arguments.len());
        if expected != given {
            return Err(format!("{:?} takes {expected} arguments, not {given}", function.name()));
        }
        Ok(())
    }

    /// Says why the calls cannot be made in the test world, if they cannot.
    pub(crate) fn check(&self, calls: &[Call]) -> Result<(), String> {
        if self.schema.callees().count().max(self.functions.len()) > HELPERS {
            return Err(format!("there may be {HELPERS} callees, and as many functions"));
        }
        if self.data.len() > DATA.len() {
            return Err(format!("there may be {} bytes of data", DATA.len()));
        }
        for (kind, layout) in self.schema.object_kinds() {
            let is_clear = layout.fields.iter().all(|field| field.offset >= PAYLOAD);
            if kind.index() >= MOST_KINDS || layout.ty != Type::Traced || !is_clear {
                return Err(format!(
                    "{:?} must be one of {MOST_KINDS} traced kinds, with fields from offset {PAYLOAD} on",
                    layout.name
                ));
            }
        }
        self.schema.callees().try_for_each(|(_, declaration)| self.check_callee(declaration))?;
        calls.iter().try_for_each(|call| self.check_call(call))
    }
}

/// The schema and the functions, as IR text.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Module::new(self.schema.clone(), self.functions.iter().cloned()).fmt(f)
    }
}
