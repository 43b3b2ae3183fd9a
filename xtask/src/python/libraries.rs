//! Compares the test suites of some pure-Python libraries with Ripcord and on stock.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::comparison::{Comparison, Options};
use super::environment::{self, Sandbox};
use super::runner::Part;

/// Names and versions, the slowest first.
const LIBRARIES: [(&str, &str); 4] =
    [("pyparsing", "3.3.4"), ("attrs", "26.2.0"), ("click", "8.5.1"), ("jinja2", "3.1.6")];
const REQUIREMENTS: &str = "host-python/tests/suites/libraries.txt";

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    options: Options,
    /// The libraries to test [default: all]
    #[arg(value_name = "LIBRARY", value_parser = LIBRARIES.map(|(name, _)| name))]
    libraries: Vec<String>,
}

pub(super) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let folder = environment::folder(shell, "libraries")?;
    let Sandbox { python, .. } = Sandbox::new(shell, &folder.join("env"))?;
    let pins = &LIBRARIES.map(|(name, version)| format!("{name}=={version}"));
    cmd!(shell, "{python} -m pip install --quiet -r {REQUIREMENTS} {pins...}").run()?;

    let mut parts = Vec::new();
    for ((name, version), pin) in LIBRARIES.into_iter().zip(pins) {
        if !arguments.libraries.is_empty() && !arguments.libraries.contains(&name.into()) {
            continue;
        }
        // Only the source distribution has the tests.
        let source = folder.join(format!("{name}-{version}"));
        if !source.exists() {
            let _folder = shell.push_dir(&folder);
            cmd!(shell, "{python} -m pip download --quiet --no-deps --no-binary {name} {pin}")
                .run()?;
            cmd!(shell, "tar -xf {name}-{version}.tar.gz").run()?;
        }
        parts.push(Part {
            name: name.into(),
            framework: "pytest",
            arguments: vec!["--hypothesis-seed=0".into(), "tests".into()],
            working_folder: source,
        });
    }

    let installed = cmd!(shell, "{python} -m pip freeze").read()?;
    let comparison = Comparison::new(shell, &python, &folder, &installed, &arguments.options)?;
    comparison.run_stock(&parts)?;
    comparison.run(&parts)
}
