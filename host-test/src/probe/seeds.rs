//! The inputs that a search starts from: the functions of the file tests, and small generated programs.

use std::fs;

use anyhow::Result;
use ripcord_core::Options;

use super::Probe;
use crate::{Harness, Program, Recipe, parse};

const GENERATED_PROGRAMS: u64 = 400;
const MOST_BYTES: usize = 6000;

impl Probe {
    /// Sound inputs, in a fixed order.
    pub fn seeds(self, harness: &mut Harness) -> Result<Vec<Vec<u8>>> {
        let mut texts = Vec::new();
        for folder in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rir"))? {
            for file in fs::read_dir(folder?.path())? {
                let module = parse(&fs::read_to_string(file?.path())?)?;
                let alone = module.definitions.iter().map(|definition| {
                    definition.printer(&module.schema).with_declarations().to_string()
                });
                texts.extend(alone.chain([module.with_used_declarations().to_string()]));
            }
        }
        for seed in 0..GENERATED_PROGRAMS {
            texts.push(
                parse(&Recipe::new(seed, harness)?.case().program.to_string())?
                    .with_used_declarations()
                    .to_string(),
            );
        }
        let mut seeds: Vec<_> = match self {
            Probe::Parser | Probe::Compiler => texts.into_iter().map(String::into_bytes).collect(),
            Probe::Decoder => {
                let programs = texts.iter().filter_map(|text| parse(text).ok()).map(Program::link);
                let codes = programs
                    .filter_map(|program| harness.compile(&program, Options::default()).ok())
                    .flat_map(|compiled| compiled.1);
                codes.map(|code| code.metadata().bytes().to_vec()).collect()
            }
        };
        seeds.retain(|seed| seed.len() <= MOST_BYTES);
        seeds.sort();
        seeds.dedup();
        Ok(seeds)
    }
}
