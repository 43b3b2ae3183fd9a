//! The IR as text, for dumps, tests and bug reports. `docs/reference/ir.md` gives the syntax.
//!
//! A [`Printer`] names everything by its real id. A [`Module`] that was read from text numbers its
//! values afresh and keeps the text's names beside them, so it prints as it was written, and a name
//! such as `v4000000000` costs no more than `x`.
//!
//! ```
//! use ripcord_core::ir::text::Module;
//!
//! let text = "\
//! function double(x: i64) -> i64 {
//!     sum = add x, x
//!     return sum
//! }
//! ";
//! let module = Module::parse(text)?;
//! assert_eq!(module.definitions[0].function.name(), "double");
//! assert_eq!(module.to_string(), text);
//! # Ok::<(), ripcord_core::ir::text::Error>(())
//! ```

mod constant;
mod error;
mod inference;
mod print;
mod read;
mod source;

use alloc::vec::Vec;
use core::fmt;

pub use constant::Constant;
pub use error::{Cause, Error, Location, abridged};
pub use print::{Name, Printer};
pub use source::Source;

use super::{Callee, Function, Prototype, Schema, Target};

/// The longest text that can be read, in bytes.
pub const MAXIMUM_BYTES: usize = 1 << 26;

/// The target of a callee whose text names none. [`Module::link`] gives it one.
pub const UNLINKED: Target = Target::Native(0);

/// A schema and the functions that use it.
#[derive(Clone, Debug)]
pub struct Module {
    /// The declarations.
    pub schema: Schema,
    /// The functions, in order.
    pub definitions: Vec<Definition>,
}

/// One function of a [`Module`].
#[derive(Clone, Debug)]
pub struct Definition {
    /// The function. Reading it does not verify it.
    pub function: Function,
    /// What the text called its parts, and where they stand.
    pub source: Source,
}

impl Module {
    /// Gathers functions that were built, to print them together with the whole schema.
    pub fn new(schema: Schema, functions: impl IntoIterator<Item = Function>) -> Self {
        let define = |function| Definition { function, source: Source::default() };
        Self { schema, definitions: functions.into_iter().map(define).collect() }
    }

    /// Reads a text that declares all that it uses.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_with(text, Schema::new())
    }

    /// Reads a text that may also use what `schema` declares, by name. A declaration that repeats one
    /// of the schema's stands for it, and one that differs hides it.
    pub fn parse_with(text: &str, schema: Schema) -> Result<Self, Error> {
        read::module(text, schema)
    }

    /// The function of this name.
    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.function.name() == name)
    }

    /// The functions, after only the declarations that they use. The module itself displays with all.
    pub fn with_used_declarations(&self) -> impl fmt::Display {
        fmt::from_fn(|f| print::used_part(f, self))
    }

    /// Says where calls of `callee` go. The module must declare it.
    pub fn link(&mut self, callee: Callee, target: Target) {
        self.schema.callees[callee].target = target;
        self.schema.has_incomplete_prototypes |= self.schema[callee].check_callable().is_err();
    }

    /// States the prototype of a native `callee`, in place of what the text says. The module must declare it.
    pub fn set_prototype(
        &mut self,
        callee: Callee,
        prototype: Prototype,
    ) -> Result<(), super::Error> {
        let declaration = &mut self.schema.callees[callee];
        prototype.check(&declaration.signature)?;
        prototype.check_complete(&declaration.signature)?;
        declaration.prototype = prototype;
        Ok(())
    }
}

impl Definition {
    /// A printer that uses the text's names.
    pub fn printer<'a>(&'a self, schema: &'a Schema) -> Printer<'a> {
        Printer::new(&self.function, schema).with_source(&self.source)
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::whole(f, self)
    }
}
