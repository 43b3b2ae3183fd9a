//! What every translator of bytecode needs, so that an embedder writes only the translation of each opcode.
//!
//! Describe what each instruction does, and a [`Flow`] finds the blocks, stack heights, handlers, loops and live slots.
//! A [`FrameBuilder`] then leads through the reachable instructions, keeps the interpreter's frame, and makes its states.
//! The module is optional. It uses only the public API of [`ir`](crate::ir), and nothing in core uses it.
//!
//! ```
//! use ripcord_core::frontend::{Flow, FrameBuilder, Shape};
//! use ripcord_core::ir::{Arithmetic, Block, Function, Schema, Signature, Type};
//!
//! enum Op { Get(usize), Add, Return }
//! let code = [Op::Get(0), Op::Get(1), Op::Add, Op::Return];
//!
//! let flow = Flow::new(Shape::new(code.len(), 2), |position, op| {
//!     match code[position] {
//!         Op::Get(local) => op.reads(local).pushes(1),
//!         Op::Add => op.pops(2).pushes(1),
//!         Op::Return => op.pops(1).ends(),
//!     };
//! })?;
//! assert!(flow.is_live(1, 1) && !flow.is_live(1, 0));
//!
//! let (schema, mut function) = (Schema::new(), Function::new());
//! let b = function.build(&schema, "sum", &Signature::new(&[Type::I64; 2], &[Type::I64]));
//! let mut b = FrameBuilder::new(b, &flow, 0, Type::I64);
//! b.enter(0, |b, local| b.parameters(Block::ENTRY)[local]);
//! while let Some(position) = b.next_instruction() {
//!     match code[position] {
//!         Op::Get(local) => {
//!             let value = b.local(local);
//!             b.push(value);
//!         }
//!         Op::Add => {
//!             let (right, left, state) = (b.pop(), b.pop(), b.state_before());
//!             let sum = b.checked(Arithmetic::SignedAdd, left, right, state);
//!             b.push(sum);
//!         }
//!         Op::Return => {
//!             let result = b.pop();
//!             b.ret(&[result]);
//!         }
//!     }
//! }
//! ripcord_core::Compiler::new(Default::default()).compile(&mut function, &schema, &mut ())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod description;
mod error;
mod flow;
mod graph;
mod handlers;
mod liveness;
mod nest;
mod sets;

pub use builder::{FrameBuilder, SlotType};
pub use description::Description;
pub use error::{BytecodeError, Malformation};
pub use flow::{Flow, Shape};
