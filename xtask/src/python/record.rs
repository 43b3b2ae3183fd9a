//! What one run of one part of a test suite did, and how that differs from stock's.
//!
//! `host-python/tests/suites/driver.py` writes a line for each case and counter, and the runner
//! adds the last two, so a record without `seconds` is that of an interrupted run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

#[derive(Default)]
pub(super) struct Record {
    pub(super) passed: BTreeSet<String>,
    pub(super) failed: BTreeSet<String>,
    pub(super) counters: BTreeMap<String, u64>,
    /// How the process ended, if it crashed or ran out of time.
    pub(super) crash: Option<String>,
    pub(super) seconds: f64,
}

/// A case that does worse with Ripcord than on stock.
#[derive(Debug, PartialEq)]
pub(super) struct Difference {
    pub(super) id: String,
    pub(super) symptom: String,
}

impl Record {
    /// Gives `None` for the record of an interrupted run.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (mut record, mut seconds) = (Self::default(), None);
        for line in text.lines() {
            match line.split_once(' ')? {
                ("pass", id) => _ = record.passed.insert(id.into()),
                ("fail", id) => _ = record.failed.insert(id.into()),
                ("counter", counter) => {
                    let (name, number) = counter.split_once(' ')?;
                    record.counters.insert(name.into(), number.parse().ok()?);
                }
                ("crash", how) => record.crash = Some(how.into()),
                ("seconds", number) => seconds = number.parse().ok(),
                _ => return None,
            }
        }
        // A case can pass and then fail as it is torn down.
        record.passed.retain(|id| !record.failed.contains(id));
        Some(Self { seconds: seconds?, ..record })
    }

    pub(super) fn is_clean(&self) -> bool {
        self.failed.is_empty() && self.crash.is_none()
    }

    /// How many functions and loops were compiled.
    pub(super) fn compiled(&self) -> u64 {
        self.counters.get("functions_compiled").copied().unwrap_or(0)
    }

    pub(super) fn differences(&self, stock: &Self, part: &str) -> Vec<Difference> {
        let difference =
            |id: &str, symptom: &str| Difference { id: id.into(), symptom: symptom.into() };
        let mut differences: Vec<_> =
            self.failed.difference(&stock.failed).map(|id| difference(id, "fails")).collect();
        match &self.crash {
            // That one line stands for all the cases that it kept from running.
            Some(how) if stock.crash.is_none() => {
                differences.push(difference(&format!("{part}:crash"), how));
            }
            _ => differences.extend(
                (stock.passed.difference(&self.passed))
                    .filter(|&id| !self.failed.contains(id))
                    .map(|id| difference(id, "did not run")),
            ),
        }
        differences
    }
}

/// The cases that may differ from stock.
pub(super) struct Exceptions(Vec<String>);

impl Exceptions {
    pub(super) const FILE: &str = "host-python/tests/regression-exceptions.txt";

    pub(super) fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).zip(1..);
        let entries = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let ids = entries.map(|(line, number)| {
            let (id, _reason) = line
                .split_once(" # ")
                .with_context(|| format!("{}:{number}: expected `ID # reason`", Self::FILE))?;
            Ok(id.trim_end().to_owned())
        });
        Ok(Self(ids.collect::<Result<_>>()?))
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.0
            .iter()
            .any(|entry| entry.strip_suffix('*').map_or(entry == id, |start| id.starts_with(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(ripcord: &str, stock: &str) -> Vec<String> {
        let [ripcord, stock] =
            [ripcord, stock].map(|text| Record::parse(&format!("{text}\nseconds 1")).unwrap());
        let differences = ripcord.differences(&stock, "part");
        differences.iter().map(|Difference { id, symptom }| format!("{id} {symptom}")).collect()
    }

    #[test]
    fn only_failures_that_stock_lacks_count() {
        assert_eq!(differences("fail a\nfail b\npass c", "fail a\npass b\nfail c"), ["b fails"]);
        assert_eq!(differences("pass a\nfail a", "pass a"), ["a fails"]);
    }

    #[test]
    fn a_case_that_did_not_run_counts() {
        assert_eq!(differences("fail setUp", "pass a"), ["setUp fails", "a did not run"]);
    }

    #[test]
    fn a_crash_counts_unless_stock_got_no_further() {
        assert_eq!(differences("crash timed out", "pass a\nfail b"), ["part:crash timed out"]);
        assert_eq!(differences("crash 11", "pass a\ncrash 11"), ["a did not run"]);
        assert!(differences("pass a\ncrash 11", "pass a\ncrash 11").is_empty());
    }

    #[test]
    fn an_interrupted_run_has_no_record() {
        assert!(Record::parse("pass a\n").is_none());
    }

    #[test]
    fn an_exception_is_an_id_or_a_prefix_with_a_reason() {
        let exceptions = Exceptions::parse("# note\n\na.b  # counts\nc.* # addresses").unwrap();
        let excepted = ["a.b", "a.bc", "c.d", "d"].map(|id| exceptions.contains(id));
        assert_eq!(excepted, [true, false, true, false]);
        assert!(
            Exceptions::parse("\na.b # ").is_err_and(|error| error.to_string().contains(":2:"))
        );
    }
}
