//! Compares the counted machine's compiled code with its interpreter, on generated programs.

use std::num::NonZero;

use anyhow::Result;
use ripcord_host_test::counted::{Case, Feature};

use crate::Fuzzer;
use crate::process::{
    PATIENCE_SECONDS, SHRINKING_PATIENCE_SECONDS, isolated, print_death, quietly, set_deadline,
};

#[derive(clap::Args)]
pub(crate) struct CountedFuzzer {
    /// Leaves the Nth release out of each run's compiled code, which must make cases fail.
    #[arg(long, value_name = "N")]
    omit_release: Option<NonZero<u32>>,
}

impl CountedFuzzer {
    fn case(&self, seed: u64) -> Case {
        let mut case = Case::new(seed);
        case.runs.iter_mut().for_each(|settings| settings.omitted_release = self.omit_release);
        case
    }
}

impl Fuzzer for CountedFuzzer {
    fn features(&self) -> Vec<(&'static str, &'static str)> {
        Feature::ALL.iter().map(|feature| ("feature", feature.name())).collect()
    }

    fn run(&mut self, seed: u64) -> Result<Vec<bool>> {
        let features = self.case(seed).check()?;
        Ok(Feature::ALL.iter().map(|&feature| features[feature] > 0).collect())
    }

    fn explain(&mut self, seed: u64) -> Result<Option<(String, String)>> {
        let status_of = |case: &Case, seconds| quietly(seconds, || case.check().is_err().into());
        let mut case = self.case(seed);
        let status = status_of(&case, PATIENCE_SECONDS);
        if !status.success() {
            case.shrink(&mut |case| status_of(case, SHRINKING_PATIENCE_SECONDS) == status);
        }
        println!("{case}# seed {seed}{}", if status.success() { " passes" } else { ", shrunk:" });
        print_death(isolated(|| {
            set_deadline(PATIENCE_SECONDS);
            case.check().inspect_err(|failure| println!("# {failure:#}")).is_err().into()
        }));
        Ok((!status.success()).then(|| (format!("counted-{seed}.stack"), case.to_string())))
    }
}
