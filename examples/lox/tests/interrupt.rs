//! Another thread stops programs that would run for ever.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Error, Interrupter, Options, Stream, System, WriteFailed};

/// Tells the other thread when the program has printed.
struct Watched {
    interrupter: Interrupter,
    printed: Sender<()>,
}

impl System for Watched {
    fn write(&mut self, _: Stream, _: &[u8]) -> Result<(), WriteFailed> {
        self.printed.send(()).map_err(|_| WriteFailed)
    }

    fn read_byte(&mut self) -> Option<u8> {
        None
    }

    fn clock(&self) -> Duration {
        Duration::ZERO
    }

    fn interrupter(&mut self) -> Interrupter {
        self.interrupter.clone()
    }
}

/// Interrupts the program once it has printed, and checks where it then was.
fn stop(source: &str, innermost: &str) {
    for threshold in [None, Some(0), Some(10)] {
        let (interrupter, (printed, has_printed)) = (Interrupter::default(), mpsc::channel());
        let mut system = Watched { interrupter: interrupter.clone(), printed };
        let watcher = thread::spawn(move || has_printed.recv().map(|()| interrupter.interrupt()));
        let options = Options { threshold: threshold.unwrap_or(0), ..Options::default() };
        let report = match threshold {
            Some(_) => ripcord_lox::run(source, &options, &mut system, LinuxHost::new().unwrap()),
            None => ripcord_lox::interpret(source, &options, &mut system),
        };
        watcher.join().unwrap().unwrap();
        let Err(Error::Runtime { message, trace }) = report.result else { panic!("{report:?}") };
        assert_eq!((&*message, &*trace[0].to_string()), ("Interrupted.", innermost));
        assert_eq!(trace.last().unwrap().to_string(), "[line 2] in script");
        assert_eq!(report.stats.functions_compiled > 0, threshold.is_some());
    }
}

#[test]
fn an_endless_loop_stops() {
    let source = "fun spin(n) { for (var i = 0; i != n; i = i + 1) if (i == 5000) print i; }
        for (var i = 0; i < 100; i = i + 1) spin(20); spin(-1);";
    stop(source, "[line 1] in spin()");
}

#[test]
fn recursion_without_a_loop_stops() {
    let source = "fun split(n) { if (n == 0) return; split(n - 1); if (n == 9 and first) { first = false; print n; } split(n - 1); }
        var first = true; first = true; split(100);";
    stop(source, "[line 1] in split()");
}
