//! The text form: what it prints, what it reads back and what it refuses.

use ripcord_core::ir::text::Module;

const EVERY_CONSTRUCT: &str = include_str!("rir/text/every_construct.rir");

#[test]
fn every_construct_prints_as_it_was_written() {
    assert_eq!(Module::parse(EVERY_CONSTRUCT).unwrap().to_string(), EVERY_CONSTRUCT);
}
