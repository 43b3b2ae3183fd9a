//! Finds Lox programs and their JavaScript twins, and writes out the generated ones.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::awkward;

/// Whether every run must print the same. A program that prints its own time cannot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Compared,
    Ignored,
}

pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) source: PathBuf,
    pub(crate) output: Output,
}

impl Program {
    /// The programs in a folder, by name.
    pub(crate) fn all_in(folder: &Path, output: Output) -> Result<Vec<Self>> {
        let place = folder.display();
        let mut programs = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| format!("cannot read {place}"))? {
            let source = entry?.path();
            if source.extension().is_some_and(|extension| extension == "lox") {
                let twin = source.with_extension("js");
                ensure!(twin.is_file(), "{} has no twin {}", source.display(), twin.display());
                let name = source.file_stem().unwrap_or_default().display().to_string();
                programs.push(Self { name, source, output });
            }
        }
        ensure!(!programs.is_empty(), "{place} holds no .lox file");
        programs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(programs)
    }

    /// Writes the awkward programs into `folder`. They have no twins.
    pub(crate) fn awkward(shell: &Shell, folder: &Path) -> Result<Vec<Self>> {
        let programs = [
            ("long_strings", awkward::long_strings(2000, 500_000)),
            ("class_for_each_node", awkward::class_for_each_node(5000, 800)),
            ("300_megamorphic_sites", awkward::megamorphic_sites(300, 1000)),
            ("900_megamorphic_sites", awkward::megamorphic_sites(900, 400)),
            ("4_calls_from_overflow", awkward::near_the_depth_limit(4, 5_000_000)),
            ("8_calls_from_overflow", awkward::near_the_depth_limit(8, 5_000_000)),
            ("compiled_again", awkward::compiled_again(1000, 20_000)),
            ("huge_compiled_again", awkward::compiled_again(10_000, 100_000)),
            ("20_loops_that_fail", awkward::nest_that_fails(20, 3_000_000)),
            ("200_loops_that_fail", awkward::nest_that_fails(200, 50_000)),
        ];
        let write = |(name, text): (&str, String)| {
            let source = folder.join(name).with_extension("lox");
            shell.write_file(&source, text)?;
            Ok(Self { name: name.into(), source, output: Output::Compared })
        };
        programs.into_iter().map(write).collect()
    }
}
