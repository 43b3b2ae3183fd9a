//! The store: instances, the names that imports find them by, and calls into them.

use std::collections::HashMap;

use ripcord_core::ir::Function;
use ripcord_core::runtime::{Runtime, RuntimeError, Thread};
use ripcord_core::{Compiler, Options};
use ripcord_host_linux::{LinuxHost, cpu_features};
use wasmparser::{FuncType, ValType};

use crate::context::Context;
use crate::error::Error;
use crate::link::{Exports, Extern, Global};
use crate::schema::Declared;
use crate::translate::Scratch;
use crate::value::{FunctionId, Value};

/// The default options, with every extension that this processor has.
pub fn native_options() -> Options {
    Options { features: cpu_features(), ..Options::default() }
}

/// An instance, for the store that made it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Instance(pub(crate) usize);

/// A compiler, and all the code and data of the modules that it has compiled. They last until it is
/// dropped. It stays on the thread that made it, whose stack the code runs on.
pub struct Store {
    pub(crate) context: Box<Context>,
    pub(crate) runtime: Runtime,
    pub(crate) declared: Declared,
    pub(crate) compiler: Compiler,
    pub(crate) function: Function,
    pub(crate) scratch: Scratch,
    pub(crate) instances: Vec<Exports>,
    pub(crate) registered: HashMap<String, Instance>,
}

impl Store {
    /// An empty store that compiles with these options.
    pub fn new(options: Options) -> Result<Self, Error> {
        let mut runtime = Runtime::new(LinuxHost::new().map_err(RuntimeError::Host)?)?;
        Ok(Self {
            context: Context::new(Thread::new(&mut runtime)),
            runtime,
            declared: Declared::new()?,
            compiler: Compiler::new(options),
            function: Function::new(),
            scratch: Scratch::default(),
            instances: Vec::new(),
            registered: HashMap::new(),
        })
    }

    /// Lets the modules compiled from now on import an instance's exports from the module `name`.
    pub fn register(&mut self, name: &str, instance: Instance) {
        self.registered.insert(name.into(), instance);
    }

    /// The type of an exported function.
    pub fn function_type(&self, instance: Instance, name: &str) -> Result<&FuncType, Error> {
        Ok(self.type_of(self.exported_function(instance, name)?))
    }

    /// Calls an exported function.
    pub fn call(
        &mut self,
        instance: Instance,
        name: &str,
        arguments: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let function = self.exported_function(instance, name)?;
        let ty = self.type_of(function);
        let fits = arguments.iter().map(|argument| argument.ty()).eq(ty.params().iter().copied());
        let words: Option<Vec<_>> =
            arguments.iter().map(|&argument| self.encode(argument)).collect();
        let words = words.filter(|_| fits).ok_or_else(|| Error::Arguments(ty.clone()))?;
        // SAFETY: the types have just been checked, and `encode` makes only this store's references.
        unsafe { self.context.call(function, &words) }?;
        let results = self.type_of(function).results().iter().zip(&self.context.transfer);
        Ok(results.map(|(&ty, &word)| self.decode(ty, word)).collect())
    }

    /// The value of an exported global.
    pub fn global(&self, instance: Instance, name: &str) -> Result<Value, Error> {
        match self.export(instance, name) {
            Some(Extern::Global(global)) => {
                Ok(self.decode(global.ty.content_type, self.context[global.slot]))
            }
            _ => Err(Error::NoExport { kind: "global", name: name.into() }),
        }
    }

    /// Changes an exported global, which must be mutable and have the value's type.
    pub fn set_global(
        &mut self,
        instance: Instance,
        name: &str,
        value: Value,
    ) -> Result<(), Error> {
        match (self.export(instance, name), self.encode(value)) {
            (Some(Extern::Global(Global { slot, ty })), Some(word))
                if ty.mutable && ty.content_type == value.ty() =>
            {
                self.context[slot] = word;
                Ok(())
            }
            _ => Err(Error::NoExport { kind: "global that can take the value", name: name.into() }),
        }
    }

    /// The bytes of an exported memory.
    pub fn memory(&mut self, instance: Instance, name: &str) -> Result<&mut [u8], Error> {
        match self.export(instance, name) {
            Some(Extern::Memory(memory)) => Ok(self.context[memory].bytes()),
            _ => Err(Error::NoExport { kind: "memory", name: name.into() }),
        }
    }

    pub(crate) fn export(&self, Instance(index): Instance, name: &str) -> Option<Extern> {
        self.instances.get(index)?.get(name).copied()
    }

    fn exported_function(&self, instance: Instance, name: &str) -> Result<FunctionId, Error> {
        match self.export(instance, name) {
            Some(Extern::Function(function)) => Ok(function),
            _ => Err(Error::NoExport { kind: "function", name: name.into() }),
        }
    }

    fn type_of(&self, function: FunctionId) -> &FuncType {
        &self.declared[self.context[function].signature].ty
    }

    /// Fails for a function that this store cannot run.
    fn encode(&self, value: Value) -> Option<u64> {
        Some(match value {
            Value::I32(number) => number.cast_unsigned().into(),
            Value::I64(number) => number.cast_unsigned(),
            Value::F32(bits) => bits.into(),
            Value::F64(bits) => bits,
            Value::Function(None) | Value::Extern(None) => 0,
            Value::Function(Some(function)) => {
                self.context.state.functions.get(function.0 as usize)?;
                self.context.reference(function)
            }
            Value::Extern(Some(number)) => u64::from(number) + 1,
        })
    }

    fn decode(&self, ty: ValType, word: u64) -> Value {
        match ty {
            ValType::I32 => Value::I32(word as i32),
            ValType::I64 => Value::I64(word as i64),
            ValType::F32 => Value::F32(word as u32),
            ValType::F64 => Value::F64(word),
            ValType::FUNCREF => Value::Function(self.context.referent(word)),
            _ => Value::Extern(word.checked_sub(1).map(|number| number as u32)),
        }
    }
}
