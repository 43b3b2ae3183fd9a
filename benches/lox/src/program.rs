//! Finds Lox programs and their JavaScript twins.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Whether every run must print the same. A program that prints its own time cannot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Compared,
    Ignored,
}

pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) source: PathBuf,
    pub(crate) twin: PathBuf,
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
                programs.push(Self { name, source, twin, output });
            }
        }
        ensure!(!programs.is_empty(), "{place} holds no .lox file");
        programs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(programs)
    }
}
