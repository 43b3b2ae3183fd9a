//! Runs modules from wasm-smith on Ripcord and on the wasmi interpreter, and compares all that they do.

mod compare;
mod generate;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, Result};
use clap::Parser;

use compare::Tally;
use generate::{Case, Recipe};

/// Compares Ripcord with wasmi on generated modules. A case depends on its seed alone.
#[derive(Parser)]
struct Campaign {
    /// The first case's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// Write each module to this file before it runs, so that the one which crashes is left there
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Where the first failing module is saved, shrunk and as text
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    out: PathBuf,
}

impl Campaign {
    /// Returns how many cases failed.
    fn run(&self, tally: &mut Tally) -> Result<u64> {
        let mut failed = 0;
        for seed in (0..self.cases).map(|case| self.seed.wrapping_add(case)) {
            if let Some((recipe, error)) = self.run_seed(seed, tally)? {
                println!("seed {seed} failed: {error:#}");
                failed += 1;
                if failed == 1 {
                    self.explain(seed, recipe)?;
                }
            }
        }
        Ok(failed)
    }

    /// A module that traps in both engines as it is instantiated has tested little, so another follows.
    fn run_seed(&self, seed: u64, tally: &mut Tally) -> Result<Option<(Recipe, Error)>> {
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let recipe = Recipe::new(random.fork());
            let case = Case::new(recipe.clone())?;
            if let Some(file) = &self.save {
                fs::write(file, &case.module)?;
            }
            match compare::run(case, tally) {
                Ok(false) => {}
                outcome => return Ok(outcome.err().map(|error| (recipe, error))),
            }
        }
    }

    fn explain(&self, seed: u64, mut recipe: Recipe) -> Result<()> {
        recipe.shrink(|case| compare::run(case, &mut Tally::default()).is_err());
        let (case, path) = (Case::new(recipe)?, self.out.join(format!("wasm-{seed}.wat")));
        let text = wasmprinter::print_bytes(&case.module)?;
        fs::create_dir_all(&self.out).and_then(|()| fs::write(&path, text))?;
        _ = compare::run(case, &mut Tally::default())
            .inspect_err(|error| println!("shrunk: {error:#}"));
        println!("saved as {}", path.display());
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    let (campaign, mut tally) = (Campaign::parse(), Tally::default());
    let failed = campaign.run(&mut tally)?;
    println!("{tally}\n{} passed, {failed} failed", campaign.cases - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[test]
fn generated_modules_agree_with_an_interpreter() {
    let (cases, mut tally) = (300, Tally::default());
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        Campaign { seed: 0, cases, save: None, out: folder.path().into() }.run(&mut tally).unwrap(),
        0
    );
    // Agreement says little unless the functions run, and do something.
    assert_eq!(tally.instantiated, cases);
    assert!(tally.returned > 5 * cases && tally.executed > 1000 * cases, "{tally}");
    assert!(tally.changed_memory > cases / 10 && tally.traps.len() >= 6, "{tally}");
}

#[test]
fn a_module_shrinks_to_a_small_one_that_still_has_the_fault() {
    let text = |case: Case| wasmprinter::print_bytes(case.module).unwrap();
    let of = |recipe: &Recipe| text(Case::new(recipe.clone()).unwrap());
    let mut recipes = (0..).map(|seed| Recipe::new(fastrand::Rng::with_seed(seed)));
    let mut recipe = recipes
        .find(|recipe| of(recipe).contains("i64.mul") && of(recipe).lines().count() > 2000)
        .unwrap();
    recipe.shrink(|case| text(case).contains("i64.mul"));
    assert!(
        of(&recipe).contains("i64.mul") && of(&recipe).lines().count() < 400,
        "{}",
        of(&recipe)
    );
}
