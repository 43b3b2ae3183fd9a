//! A set of functions with their schema, and how their callees are found.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZero;
use std::sync::LazyLock;

use ripcord_core::ir::text::{Module, UNLINKED};
use ripcord_core::ir::{Declaration, Entry, Function, May, Schema, Signature, Target, Type};
use ripcord_core::runtime::Runtime;
use ripcord_host_linux::LinuxHost;

use crate::native::thunks;
use crate::world::Helper;
use crate::world::layout::{DATA, HELPERS};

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

/// The target of a helper. Its declaration's name says what it does, and the number only tells it from
/// the schema's other helpers: the callee's own number will do.
pub fn helper(number: usize) -> Target {
    Target::Native(thunks::address(number % HELPERS))
}

/// The target for calling the function at this place in [`Program::functions`].
pub fn entry(function: usize) -> Target {
    // Only a runtime can make an entry, and each numbers them alike.
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let mut runtime = Runtime::new(LinuxHost::new().expect("memory")).expect("a valid host");
        (0..HELPERS).map(|_| runtime.create_entry(None).expect("memory")).collect()
    });
    Target::Entry(ENTRIES[function % HELPERS])
}

/// A function as a machine calls it: a vector call's further arguments are an address and a count.
pub(crate) fn machine_parameters(signature: &Signature) -> impl Iterator<Item = Type> + '_ {
    let array = signature.rest.iter().flat_map(|_| [Type::I64; 2]);
    signature.parameters.iter().copied().chain(array)
}

impl Program {
    /// The program in a text. A callee without a target is the function of its name, or else a helper.
    pub fn link(mut module: Module) -> Self {
        // Reversed, so that the first function of a name is the one that stays.
        let named = module.definitions.iter().map(|it| it.function.name()).enumerate().rev();
        let places: HashMap<_, _> = named.map(|(place, name)| (name, place)).collect();
        let target =
            |number, name: &str| places.get(name).copied().map_or_else(|| helper(number), entry);
        let unlinked = module.schema.callees().filter(|(_, it)| it.target == UNLINKED);
        let links: Vec<_> = unlinked.map(|(id, it)| (id, target(id.index(), &it.name))).collect();
        links.into_iter().for_each(|(callee, target)| module.link(callee, target));
        let functions = module.definitions.into_iter().map(|it| it.function).collect();
        Self { schema: module.schema, functions, data: Vec::new() }
    }

    /// The address that the oracle finds for a callee in the context.
    pub(crate) fn address_of(declaration: &Declaration) -> u64 {
        match declaration.target {
            Target::Native(address) => address,
            Target::Entry(entry) => ORACLE_CODE + entry.index() as u64,
            Target::IndirectNative | Target::IndirectCompiled => 0,
        }
    }

    /// The direct callee at an address.
    pub(crate) fn declared_at(&self, address: u64) -> Option<&Declaration> {
        let mut declarations = self.schema.callees().map(|(_, declaration)| declaration);
        declarations.find(|it| it.target.address_operands() == 0 && Self::address_of(it) == address)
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
                let is_its_own =
                    self.declared_at(address).is_some_and(|it| std::ptr::eq(it, declaration));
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
                let may_exit = effects.may.contains(May::COLLECT);
                may_exit
                    .then_some(())
                    .ok_or_else(|| format!("{name:?} must be declared to collect"))
            }
            Target::IndirectNative | Target::IndirectCompiled => Ok(()),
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
