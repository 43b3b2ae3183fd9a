//! The programs that the driver knows, and the user's choice among them.

use std::path::PathBuf;

use anyhow::{Error, Result, bail, ensure};
use clap::ValueEnum;

use crate::driver::Driver;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Set {
    /// The named 21 of pyperformance
    Named,
    /// Programs in everyday style
    Ordinary,
    /// Seven workloads on the standard library's Python code
    Libraries,
    /// pyperformance's applications, and its programs on libraries from PyPI
    Applications,
    /// The rest of pyperformance
    Others,
    /// Short commands and start-up, with RIPCORD=1 and without
    Commands,
}

impl Set {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Named => "The named 21",
            Self::Ordinary => "Ordinary programs",
            Self::Libraries => "The standard library",
            Self::Applications => "Applications",
            Self::Others => "The rest of pyperformance",
            Self::Commands => "Short commands",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) set: Set,
    /// A requirements file, and the folder in which the driver looks for its packages.
    requirements: Option<(PathBuf, PathBuf)>,
}

impl Program {
    fn parse(line: &str) -> Result<Self> {
        let (name, set, requirements) = match line.split('\t').collect::<Vec<_>>()[..] {
            [name, set] => (name, set, None),
            [name, set, file, folder] => (name, set, Some((file.into(), folder.into()))),
            _ => bail!("the driver listed {line:?}"),
        };
        let set = Set::from_str(set, false).map_err(Error::msg)?;
        Ok(Self { name: name.into(), set, requirements })
    }

    /// The programs of the driver's list that have these sets and names. None stands for any.
    pub(crate) fn choose(list: &str, sets: &[Set], names: &[String]) -> Result<Vec<Self>> {
        let mut programs = list.lines().map(Self::parse).collect::<Result<Vec<_>>>()?;
        programs.retain(|program| sets.is_empty() || sets.contains(&program.set));
        let known: Vec<_> = programs.iter().map(|program| &program.name).collect();
        for name in names {
            ensure!(known.contains(&name), "no program is named {name}; there are {known:?}");
        }
        programs.retain(|program| names.is_empty() || names.contains(&program.name));
        programs.sort_by_key(|program| program.set);
        Ok(programs)
    }

    pub(crate) fn install_requirements(&self, driver: &Driver) -> Result<()> {
        if let Some((file, folder)) = &self.requirements
            && !folder.exists()
        {
            eprintln!("installing what {} needs", self.name);
            // pyperformance gives each of its programs setuptools, and some need its distutils.
            driver.pip_install(file).args(["setuptools", "--target"]).arg(folder).run()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_are_chosen_by_set_and_by_name() {
        let list = "mako\tapplications\t/a b/pins.txt\t/a b/mako\ngo\tnamed\nsudoku\tordinary\n";
        let chosen = |sets, names| {
            let programs = Program::choose(list, sets, names).map_err(|error| error.to_string())?;
            Ok(programs.into_iter().map(|program| program.name + " ").collect::<String>())
        };
        let sudoku = ["sudoku".to_owned()];
        assert_eq!(chosen(&[], &[]), Ok("go sudoku mako ".into()));
        assert_eq!(chosen(&[Set::Applications, Set::Named], &[]), Ok("go mako ".into()));
        assert_eq!(chosen(&[], &sudoku), Ok("sudoku ".into()));
        let refusal = r#"no program is named sudoku; there are ["go"]"#.to_owned();
        assert_eq!(chosen(&[Set::Named], &sudoku), Err(refusal));
    }
}
