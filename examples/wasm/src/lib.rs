//! WebAssembly 2.0 without SIMD, compiled with Ripcord.
//!
//! A module is compiled for one instance in one [`Store`]. Its imports are resolved first, so the code
//! finds every global and table at a fixed offset from the context register.
//!
//! ```
//! use ripcord_wasm::{Store, Unresolved, Value, native_options};
//!
//! let bytes = wat::parse_str(
//!     r#"(module (func (export "square") (param i32) (result i32)
//!            (i32.mul (local.get 0) (local.get 0))))"#,
//! )?;
//! let mut store = Store::new(native_options())?;
//! let module = store.compile(&bytes)?;
//! assert_eq!(module.sizes().functions, 1);
//! let instance = module.instantiate(Unresolved::Trap)?;
//! assert_eq!(store.call(instance, "square", &[Value::I32(7)])?, [Value::I32(49)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compile;
mod context;
mod error;
mod helpers;
mod link;
mod memory;
mod module;
mod schema;
pub mod script;
mod store;
mod table;
mod translate;
mod value;

pub use compile::{Event, Sizes};
pub use error::{Error, Trap};
pub use module::{Module, Unresolved};
pub use ripcord_core::{CpuFeatures, Options};
pub use store::{Instance, Store, native_options};
pub use value::{FunctionId, Value};
pub use wasmparser::{FuncType, ValType};
