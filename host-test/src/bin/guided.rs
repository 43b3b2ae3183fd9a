//! Drives a probe with libFuzzer, which `cargo xtask fuzz` builds with coverage counters. `PROBE` names it.

#![no_main]

use std::cell::RefCell;
use std::sync::LazyLock;

use clap::ValueEnum;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use ripcord_host_test::probe::{Probe, mutate_text};
use ripcord_host_test::{Harness, Random};

static PROBE: LazyLock<Probe> = LazyLock::new(|| {
    Probe::from_str(&std::env::var("PROBE").unwrap_or_default(), true).expect("PROBE names a probe")
});

thread_local! {
    static HARNESS: RefCell<Harness> = RefCell::new(Harness::new().expect("there is memory"));
}

fuzz_target!(|bytes: &[u8]| {
    HARNESS.with_borrow_mut(|harness| PROBE.check(bytes, harness));
});

fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    let random = &mut Random::new(seed.into());
    let by_words = match *PROBE {
        Probe::Parser => 30,
        Probe::Compiler => 95,
        Probe::Decoder => 0,
    };
    let text = str::from_utf8(&buffer[..len]).ok().filter(|_| random.percent(by_words));
    match text.map(|text| mutate_text(text, random)).filter(|mutant| mutant.len() <= most) {
        Some(text) => {
            buffer[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => fuzzer_mutate(buffer, len, most),
    }
});
