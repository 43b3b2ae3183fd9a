//! Lowering.

mod language;

pub use language::{Language, LanguageOperation};
