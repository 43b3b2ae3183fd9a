//! Runs programs one after another in a Python process, through `python/worker.py`. Starting
//! Python costs more than a program does, which is why they share a process.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

pub(crate) const WORKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/worker.py");
/// The line between two programs of the worker's input.
pub(crate) const SEPARATOR: &str = "# next program\n";
const READY: &str = "# ready\n";
/// Starts the line that ends a program's log, and gives its counters.
const END: &str = "# end";

/// How far each of `ripcord.stats()`, and of the worker's own counters, moved.
pub type Counters = BTreeMap<String, u64>;

/// How a process runs its programs.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Without Ripcord.
    Stock,
    /// With it.
    Ripcord {
        /// `RIPCORD_THRESHOLD`.
        threshold: u32,
        /// `RIPCORD_STRESS`.
        stress: Option<u32>,
    },
}

impl Mode {
    /// The settings of Ripcord for a batch. Programs start their surprises after 28 turns.
    pub fn for_batch(batch: u64) -> Mode {
        let mut random = Rng::with_seed(batch);
        let threshold = if random.bool() { random.u32(2..=5) } else { random.u32(2..=20) };
        let stress = random.choice([3, 7, 19, 53, 211, 997]).filter(|_| batch % 3 == 1);
        Mode::Ripcord { threshold, stress }
    }

    fn variables(self) -> Vec<(&'static str, u32)> {
        let mut variables = vec![("PYTHONHASHSEED", 0)];
        if let Mode::Ripcord { threshold, stress } = self {
            variables.extend([("RIPCORD", 1), ("RIPCORD_CHECK", 1)]);
            variables.push(("RIPCORD_THRESHOLD", threshold));
            variables.extend(stress.map(|period| ("RIPCORD_STRESS", period)));
        }
        variables
    }
}

/// As a shell would set it.
impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let variables = self.variables();
        let words: Vec<_> =
            variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        formatter.write_str(&words.join(" "))
    }
}

/// What one program did.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) log: Vec<String>,
    pub(crate) counters: Counters,
}

pub(crate) struct Run {
    /// Of the programs that ended.
    pub(crate) records: Vec<Record>,
    /// The status and last words of a process that ended badly.
    pub(crate) crash: Option<String>,
}

/// The process dies if a program takes more than `patience` seconds of processor time.
pub(crate) fn run(python: &Path, mode: Mode, patience: u32, programs: &[String]) -> Result<Run> {
    let mut child = Command::new(python)
        .args([WORKER, &patience.to_string()])
        .env_remove("RIPCORD")
        .env_remove("RIPCORD_STRESS")
        .env("PYTHONMALLOC", "pymalloc_debug")
        .envs(mode.variables().iter().map(|(name, value)| (name, value.to_string())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {}", python.display()))?;
    // The worker reads all of this before it writes. If it dies first, its own words say more.
    let input = programs.join(SEPARATOR);
    let written = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
    let output = child.wait_with_output()?;
    let [logs, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let ending = format!("{}\n{errors}", output.status);
    ensure!(logs.starts_with(READY), "with {mode}, the worker does not start: {ending}");
    written?;
    let records = read_records(&logs[READY.len()..])?;
    let ended_well = output.status.success() && records.len() == programs.len();
    Ok(Run { records, crash: (!ended_well).then_some(ending) })
}

fn read_records(logs: &str) -> Result<Vec<Record>> {
    let (mut records, mut record) = (Vec::new(), Record::default());
    for line in logs.lines() {
        let Some(counters) = line.strip_prefix(END) else {
            record.log.push(line.into());
            continue;
        };
        for (name, count) in counters.split_whitespace().filter_map(|word| word.split_once('=')) {
            record.counters.insert(name.into(), count.parse()?);
        }
        records.push(std::mem::take(&mut record));
    }
    Ok(records)
}
