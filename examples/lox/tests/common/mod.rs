//! Runs programs through the library, in each of the modes that must agree.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::time::Duration;

use ripcord_core::runtime::Host;
use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Collect, Error, Options, Stats, Stream, System, WriteFailed};

/// A threshold that gives feedback time to settle, yet keeps test programs short.
pub(crate) const WARM: u32 = 200;

#[derive(Default)]
struct Transcript {
    text: String,
    now: Cell<Duration>,
    /// How far the clock moves each time that it is read.
    tick: Duration,
}

impl System for Transcript {
    fn write(&mut self, _: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
        self.text += str::from_utf8(bytes).map_err(|_| WriteFailed)?;
        Ok(())
    }

    fn read_byte(&mut self) -> Option<u8> {
        None
    }

    fn clock(&self) -> Duration {
        self.now.replace(self.now.get() + self.tick)
    }
}

/// All that a program's author can observe.
#[derive(Debug, PartialEq)]
pub(crate) struct Behaviour {
    pub(crate) output: String,
    pub(crate) result: Result<(), Error>,
}

pub(crate) fn run_on(
    host: impl Host + 'static,
    source: &str,
    options: &Options,
    tick: Duration,
) -> (Behaviour, Stats) {
    let mut transcript = Transcript { tick, ..Transcript::default() };
    let report = ripcord_lox::run(source, options, &mut transcript, host);
    (Behaviour { output: transcript.text, result: report.result }, report.stats)
}

pub(crate) fn run(source: &str, options: &Options) -> (Behaviour, Stats) {
    run_on(LinuxHost::new().unwrap(), source, options, Duration::ZERO)
}

/// What the interpreter does, once every compiled mode has been seen to do the same.
pub(crate) fn run_in_all_modes(source: &str) -> Behaviour {
    let mut transcript = Transcript::default();
    let result = ripcord_lox::interpret(source, &Options::default(), &mut transcript).result;
    let expected = Behaviour { output: transcript.text, result };
    for threshold in [0, 2, WARM] {
        let plain = Options { threshold, ..Options::default() };
        let exiting = |period| Options { stress_deopt: NonZeroU64::new(period), ..plain };
        let checked = Options { check_promises: true, ..plain };
        for options in
            [plain, checked, exiting(3), exiting(17), Options { collect: Collect::Always, ..plain }]
        {
            let (behaviour, stats) = run(source, &options);
            assert!(behaviour == expected, "{options:?} gave {:.2000}", format!("{behaviour:?}"));
            assert_eq!(stats.compile_failures, 0, "{options:?}");
        }
    }
    expected
}
