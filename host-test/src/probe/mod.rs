//! Checks that take any bytes, for a coverage-guided fuzzer to drive. Each panics if it finds a fault.

mod compiler;
mod mutate;
mod seeds;

use std::fmt::Write;

use ripcord_core::ir::text::Module;
use ripcord_core::metadata::{Decoder, Metadata};

pub use self::mutate::mutate_text;
use crate::Harness;

/// What is given the bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, clap::ValueEnum)]
pub enum Probe {
    /// The reader of IR text. What it accepts must print as a text that reads back the same.
    Parser,
    /// The compiler, on IR text. It must refuse it or compile it right.
    Compiler,
    /// The decoder of metadata. It must give records or errors.
    Decoder,
}

impl Probe {
    /// Says whether the bytes were accepted.
    pub fn check(self, bytes: &[u8], harness: &mut Harness) -> bool {
        let module = || crate::parse(str::from_utf8(bytes).ok()?).ok();
        match self {
            Probe::Parser => module().inspect(read_back).is_some(),
            Probe::Compiler => {
                module().is_some_and(|module| compiler::check(module, bytes, harness))
            }
            Probe::Decoder => decode(bytes),
        }
    }
}

fn read_back(module: &Module) {
    let text = module.to_string();
    let again = Module::parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    assert_eq!(again.to_string(), text);
}

/// Printing a record decodes all of it. Says whether there was no damage.
fn decode(bytes: &[u8]) -> bool {
    assert!(
        Metadata::load(bytes)
            .map_or_else(|error| error.offset <= bytes.len(), |metadata| metadata.save() == bytes)
    );
    let (Ok(decoder), mut text) = (Decoder::new(bytes), String::new()) else { return false };
    let mut is_sound = true;
    let mut show = |item: Result<&dyn std::fmt::Display, ripcord_core::metadata::DecodeError>| {
        text.clear();
        match item {
            Ok(item) => write!(text, "{item}").expect("it is a string"),
            Err(error) => assert!(error.offset <= bytes.len(), "{error}"),
        }
        is_sound &= item.is_ok() && !text.contains("damaged");
    };
    decoder
        .exits()
        .for_each(|exit| show(exit.as_ref().map(|record| record as _).map_err(|error| *error)));
    for call in decoder.safepoints() {
        show(call.as_ref().map(|safepoint| safepoint as _).map_err(|error| *error));
        _ = call.map(|call| decoder.safepoint_at(call.offset));
    }
    is_sound
}
