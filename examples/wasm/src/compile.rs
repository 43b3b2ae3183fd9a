//! Takes a module's bytes to installed code in one pass, a function at a time.

use ripcord_core::ir::{Function, Schema};
use ripcord_core::{Code, Stage};
use wasmparser::{
    FuncToValidate, FunctionBody, Parser, ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

use crate::context::Body;
use crate::error::Error;
use crate::module::Module;
use crate::store::Store;
use crate::translate::{Environment, translate, translate_bridge};

const FEATURES: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD);
/// Each install costs system calls, so it waits for this much code.
const BATCH_BYTES: usize = 1 << 20;

/// How much code a module has.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Sizes {
    /// The functions that it defines.
    pub functions: usize,
    /// The operators in their bodies.
    pub operators: usize,
    /// The bytes of their bodies.
    pub body_bytes: usize,
    /// Their machine code and constants, with the bridges that they call.
    pub code_bytes: usize,
    /// Ripcord's metadata for that code.
    pub metadata_bytes: usize,
}

/// What [`Store::compile_observed`] has just done.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// It validated a section other than the code, and took it in.
    Section,
    /// It validated the body of the function of this index, and translated it.
    Translated(u32, &'a Function, &'a Schema),
    /// Ripcord ran a stage.
    Stage(Stage),
    /// Ripcord finished the function of this index.
    Compiled(u32, &'a Function, &'a Schema, &'a Code),
    /// It installed some code.
    Installed,
}

impl Store {
    /// Validates a module in the binary format, resolves its imports among the registered instances,
    /// and compiles and installs all its functions.
    pub fn compile<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Module<'a>, Error> {
        self.compile_observed(bytes, &mut |_| {})
    }

    /// Compiles a module, and tells `observer` after each step.
    pub fn compile_observed<'a>(
        &'a mut self,
        bytes: &'a [u8],
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Module<'a>, Error> {
        let mark = self.context.state.mark();
        let mut job =
            Job { module: Module::new(self), observer, batch: Vec::new(), batch_bytes: 0 };
        match job.run(bytes) {
            Ok(()) => Ok(job.module),
            Err(error) => {
                job.module.store.context.state.release(mark);
                Err(error)
            }
        }
    }
}

struct Job<'a, 'o> {
    module: Module<'a>,
    observer: &'o mut dyn FnMut(Event<'_>),
    /// The latest functions, which are not installed yet.
    batch: Vec<Code>,
    batch_bytes: usize,
}

impl<'a> Job<'a, '_> {
    fn run(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        let (mut parser, mut validator) = (Parser::new(0), Validator::new_with_features(FEATURES));
        parser.set_features(FEATURES);
        for payload in parser.parse_all(bytes) {
            let payload = payload?;
            if let ValidPayload::Func(header, body) = validator.payload(&payload)? {
                let index = header.index;
                self.compile_function(header, &body)
                    .map_err(|error| Error::InFunction(index, Box::new(error)))?;
                if self.batch_bytes >= BATCH_BYTES {
                    self.install_batch()?;
                }
            } else {
                self.module.read(payload)?;
                (self.observer)(Event::Section);
            }
        }
        self.install_batch()?;
        self.add_bridges()
    }

    fn compile_function(
        &mut self,
        header: FuncToValidate<ValidatorResources>,
        body: &FunctionBody<'_>,
    ) -> Result<(), Error> {
        let Module { store, indices, sizes, .. } = &mut self.module;
        let Store { context, declared, compiler, function, scratch, .. } = store;
        let (index, schema, observer) = (header.index, &declared.schema, &mut *self.observer);
        let environment = Environment { context, declared, indices };
        sizes.operators += translate(environment, header, body, function, scratch)?;
        observer(Event::Translated(index, function, schema));
        let mut on_stage = |stage, _: &Function| observer(Event::Stage(stage));
        let code = compiler.compile_observed(function, schema, &mut (), &mut on_stage)?;
        observer(Event::Compiled(index, function, schema, &code));
        sizes.functions += 1;
        sizes.body_bytes += body.as_bytes().len();
        sizes.add_code(&code);
        self.batch_bytes += code.bytes().len();
        self.batch.push(code);
        Ok(())
    }

    fn install_batch(&mut self) -> Result<(), Error> {
        let Module { store, indices, entries, sizes, .. } = &mut self.module;
        let Store { context, runtime, .. } = store;
        let defined = &indices.functions[indices.functions.len() - entries.len()..];
        let batch = defined.iter().zip(&*entries).skip(sizes.functions - self.batch.len());
        let installed = runtime.install_all(self.batch.drain(..), runtime.ticket())?;
        for (id, (&function, &entry)) in installed.into_iter().zip(batch) {
            runtime.set_entry(entry, id)?;
            let address = context[function].address;
            context[address] = runtime.address(id)?;
            if let Body::Defined { code, .. } = &mut context[function].body {
                *code = Some(id);
            }
        }
        self.batch_bytes = 0;
        (self.observer)(Event::Installed);
        Ok(())
    }

    /// Compiles the bridges that the module's code calls, unless the store has them.
    fn add_bridges(&mut self) -> Result<(), Error> {
        let Module { store, sizes, .. } = &mut self.module;
        let Store { context, runtime, declared, compiler, function, scratch, .. } = store;
        let mut signatures = std::mem::take(&mut scratch.bridges);
        signatures.sort_unstable_by_key(|signature| signature.0);
        signatures.dedup();
        signatures.retain(|&signature| context[declared[signature].bridge.address] == 0);
        for &signature in &signatures {
            translate_bridge(declared, signature, function);
            let code = compiler.compile(function, &declared.schema, &mut ())?;
            sizes.add_code(&code);
            self.batch.push(code);
        }
        let installed = runtime.install_all(self.batch.drain(..), runtime.ticket())?;
        for (id, signature) in installed.into_iter().zip(signatures) {
            let bridge = declared[signature].bridge;
            runtime.set_entry(bridge.entry, id)?;
            context[bridge.address] = runtime.address(id)?;
        }
        (self.observer)(Event::Installed);
        Ok(())
    }
}

impl Sizes {
    fn add_code(&mut self, code: &Code) {
        self.code_bytes += code.bytes().len();
        self.metadata_bytes += code.metadata().bytes().len();
    }
}
