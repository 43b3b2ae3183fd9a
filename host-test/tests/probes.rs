//! A seeded share of what the coverage-guided fuzzers do, and the inputs on which they have found faults.

use std::fs;

use clap::ValueEnum;
use ripcord_host_test::probe::{Probe, mutate_text};
use ripcord_host_test::{Harness, Random};

/// Returns the percentage of changed inputs that are accepted.
fn accepted(probe: Probe, rounds: usize, change: fn(&[u8], &mut Random) -> Vec<u8>) -> usize {
    let (harness, random) = (&mut Harness::new().unwrap(), &mut Random::new(0));
    let seeds = probe.seeds(harness).unwrap();
    let inputs = seeds.iter().cycle().take(rounds).map(|seed| change(seed, random));
    100 * inputs.filter(|input| probe.check(input, harness)).count() / rounds
}

fn change_a_word(bytes: &[u8], random: &mut Random) -> Vec<u8> {
    mutate_text(str::from_utf8(bytes).unwrap(), random).into()
}

fn change_a_byte(bytes: &[u8], random: &mut Random) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), random.below(bytes.len().max(1)));
    bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << random.below(8));
    bytes
}

#[test]
fn changed_text_is_refused_or_reads_back() {
    assert!((5..95).contains(&accepted(Probe::Parser, 3000, change_a_byte)));
}

#[test]
fn changed_ir_is_refused_or_compiles_right() {
    assert!((15..90).contains(&accepted(Probe::Compiler, 6000, change_a_word)));
}

#[test]
fn changed_metadata_is_refused_or_decodes() {
    assert!((5..95).contains(&accepted(Probe::Decoder, 6000, change_a_byte)));
}

#[test]
fn what_the_fuzzers_have_found_stays_mended() {
    let mut harness = Harness::new().unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/found")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        Probe::value_variants().iter().for_each(|probe| _ = probe.check(&bytes, &mut harness));
    }
}
