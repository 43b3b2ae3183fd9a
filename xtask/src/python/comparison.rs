//! Runs the parts of a test suite with Ripcord, and reports the cases that do worse than on stock.
//!
//! Stock runs a part only if it failed with Ripcord, and its record is kept for later runs.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::record::{Difference, Exceptions, Record};
use super::runner::{Part, Runner};

/// How long a framework has, after the timeout, to say where it hangs.
const GRACE: Duration = Duration::from_secs(20);
const SLOWEST_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Compile after N calls or iterations
    #[arg(long, value_name = "N")]
    threshold: Option<u32>,
    /// How many processes to run at once [default: two for each core, since many tests sleep]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The seconds after which a file or a library counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    pub(super) timeout: u32,
    /// Run only what the last run at this threshold did not finish, or found to differ
    #[arg(long)]
    resume: bool,
}

pub(super) struct Comparison {
    stock: Runner,
    ripcord: Runner,
    exceptions: Exceptions,
    jobs: usize,
    resume: bool,
}

struct Verdict<'a> {
    part: &'a Part,
    record: Record,
    differences: Vec<Difference>,
    excepted: usize,
}

impl Comparison {
    /// Results go under `folder`. Stock's are dropped when `version`, or the interpreter's, changes.
    pub(super) fn new(
        shell: &Shell,
        python: &Path,
        folder: &Path,
        version: &str,
        options: &Options,
    ) -> Result<Self> {
        let version = format!("{}\n{version}", cmd!(shell, "{python} -VV").read()?);
        let stamp = folder.join("stock/version");
        if shell.read_file(&stamp).ok().as_ref() != Some(&version) {
            shell.remove_path(folder.join("stock"))?;
            shell.write_file(stamp, version)?;
        }
        let runner = |name: &str, variables| {
            anyhow::Ok(Runner {
                python: python.into(),
                driver: shell
                    .current_dir()
                    .join("host-python/tests/suites/driver.py")
                    .canonicalize()?,
                variables,
                timeout: Duration::from_secs(options.timeout.into()) + GRACE,
                results: shell.create_dir(folder.join(name))?,
            })
        };
        let (mut name, mut variables) = ("ripcord".to_owned(), vec![("RIPCORD", "1".to_owned())]);
        if let Some(threshold) = options.threshold {
            name = format!("threshold-{threshold}");
            variables.push(("RIPCORD_THRESHOLD", threshold.to_string()));
        }
        Ok(Self {
            stock: runner("stock", vec![("RIPCORD", "0".to_owned())])?,
            ripcord: runner(&name, variables)?,
            exceptions: Exceptions::parse(&shell.read_file(Exceptions::FILE)?)?,
            jobs: options.jobs.map_or(2 * thread::available_parallelism()?.get(), NonZero::get),
            resume: options.resume,
        })
    }

    /// How long a part took with Ripcord the last time.
    pub(super) fn last_seconds(&self, part: &Part) -> Option<f64> {
        Some(self.ripcord.saved(part)?.seconds)
    }

    /// Has stock run every part, so that a case which is skipped only with Ripcord counts too.
    pub(super) fn run_stock(&self, parts: &[Part]) -> Result<()> {
        for (part, record) in parts.iter().zip(self.in_parallel(parts, |part| self.on_stock(part))?)
        {
            println!("{} on stock: {}", part.name, summary(&record));
            let log = self.stock.log_path(part);
            ensure!(!record.passed.is_empty(), "nothing passes: see {}", log.display());
        }
        Ok(())
    }

    /// Starts the parts in the order given.
    pub(super) fn run(&self, parts: &[Part]) -> Result<()> {
        if !self.resume {
            parts.iter().try_for_each(|part| self.ripcord.forget(part))?;
        }
        let finished = AtomicUsize::new(0);
        let verdicts = self.in_parallel(parts, |part| {
            let saved = self.ripcord.saved(part).map(|record| self.judge(part, record));
            let (verdict, origin) = match saved.transpose()? {
                Some(verdict) if verdict.differences.is_empty() => (verdict, " (earlier run)"),
                _ => (self.judge(part, self.ripcord.run(part)?)?, ""),
            };
            let number = finished.fetch_add(1, Ordering::Relaxed) + 1;
            let mark = if verdict.differences.is_empty() { "" } else { ": DIFFERS FROM STOCK" };
            let summary = summary(&verdict.record);
            println!("[{number}/{}] {}: {summary}{origin}{mark}", parts.len(), part.name);
            Ok(verdict)
        })?;
        self.report(verdicts)
    }

    fn on_stock(&self, part: &Part) -> Result<Record> {
        // A crash or a timeout may be the machine's doing, and would excuse Ripcord's for good.
        let saved = self.stock.saved(part).filter(|record| record.crash.is_none());
        saved.map_or_else(|| self.stock.run(part), Ok)
    }

    fn judge<'a>(&self, part: &'a Part, record: Record) -> Result<Verdict<'a>> {
        let stock =
            if record.is_clean() { self.stock.saved(part) } else { Some(self.on_stock(part)?) };
        let all = stock.map(|stock| record.differences(&stock, &part.name)).unwrap_or_default();
        let (excepted, differences): (Vec<_>, _) =
            all.into_iter().partition(|difference| self.exceptions.contains(&difference.id));
        Ok(Verdict { part, record, differences, excepted: excepted.len() })
    }

    /// The results are in the order of the parts.
    fn in_parallel<'a, T: Send>(
        &self,
        parts: &'a [Part],
        work: impl Fn(&'a Part) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, work(parts.get(index)?)))
        };
        let results: BTreeMap<_, _> = thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| std::iter::from_fn(&take).collect::<Vec<_>>());
            let workers: Vec<_> = (0..self.jobs.min(parts.len())).map(spawn).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().expect("a worker panicked"))
                .collect()
        });
        results.into_values().collect()
    }

    fn report(&self, mut verdicts: Vec<Verdict<'_>>) -> Result<()> {
        verdicts.sort_by(|a, b| b.record.seconds.total_cmp(&a.record.seconds));
        println!("\nThe slowest:");
        for verdict in verdicts.iter().take(SLOWEST_SHOWN) {
            println!("{:8.1} s  {}", verdict.record.seconds, verdict.part.name);
        }

        let mut counters = BTreeMap::<&str, u64>::new();
        for (name, number) in verdicts.iter().flat_map(|verdict| &verdict.record.counters) {
            *counters.entry(name).or_default() += number;
        }
        let total = |count: fn(&Verdict<'_>) -> usize| verdicts.iter().map(count).sum::<usize>();
        let compiling = total(|verdict| (verdict.record.compiled() > 0).into());
        println!("\nCode was compiled in {compiling} of {} processes:", verdicts.len());
        for (name, number) in counters {
            println!("{number:12}  {name}");
        }

        for verdict in verdicts.iter().filter(|verdict| !verdict.differences.is_empty()) {
            println!("\n{}", self.ripcord.log_path(verdict.part).display());
            for Difference { id, symptom } in &verdict.differences {
                println!("    {id}: {symptom}");
            }
        }
        let differing = total(|verdict| verdict.differences.len());
        println!(
            "\n{} cases pass and {} fail. {differing} differ from stock, besides {} exceptions.",
            total(|verdict| verdict.record.passed.len()),
            total(|verdict| verdict.record.failed.len()),
            total(|verdict| verdict.excepted),
        );
        ensure!(differing == 0, "Ripcord does worse than stock");
        ensure!(compiling > 0, "nothing was compiled, so this run shows nothing");
        Ok(())
    }
}

fn summary(record: &Record) -> String {
    let Record { passed, failed, crash, seconds, .. } = record;
    let crash = crash.as_ref().map(|how| format!(", {how}")).unwrap_or_default();
    let (passed, failed, compiled) = (passed.len(), failed.len(), record.compiled());
    format!("{passed} pass, {failed} fail, {compiled} compiled, {seconds:.1} s{crash}")
}
