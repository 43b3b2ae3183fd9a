//! Installs the package as a user would, outside the checkout: from a wheel, and from the latest commit.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{demo, environment};
use crate::manual;

/// What the manual's samples of Python leave to the reader.
const SAMPLES_PRELUDE: &str = "def work(): return sum(number % 7 for number in range(100_000))\n";

pub(super) fn run(shell: &Shell) -> Result<()> {
    let python = environment::with_tools(shell)?;
    let wheel = environment::build_wheel(shell, &python)?.display().to_string();
    let root = shell.current_dir().canonicalize()?;
    let commit = format!("git+file://{}#subdirectory=host-python", root.display());
    let program = root.join(demo::PROGRAM);
    let expected = cmd!(shell, "{python} {program}").env("RIPCORD", "0").read()?;

    // Cargo goes by the files' times, so in the checkout's target folder it would later take what it
    // built from the commit for the working tree's. Unoptimized, a build of its own is quick.
    let _target = shell.push_env("CARGO_TARGET_DIR", environment::folder(shell, "from-git")?);
    let _level = shell.push_env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
    let _lto = shell.push_env("CARGO_PROFILE_RELEASE_LTO", "off");
    for source in [wheel, commit] {
        let outside = shell.create_temp_dir()?;
        let _outside = shell.push_dir(outside.path());
        cmd!(shell, "{python} -m venv env").run()?;
        let user = outside.path().join("env/bin/python");
        cmd!(shell, "{user} -m pip install --quiet --no-cache-dir {source}").run()?;
        for command in [
            cmd!(shell, "{user} -m ripcord {program}"),
            cmd!(shell, "{user} {program}").env("RIPCORD", "1"),
        ] {
            let output = command.env("RIPCORD_STATS", "1").output()?;
            let (printed, stats) =
                (str::from_utf8(&output.stdout)?, str::from_utf8(&output.stderr)?);
            ensure!(printed.trim_end() == expected, "from {source}, the demo prints\n{printed}");
            ensure!(has_compiled(stats), "from {source}, nothing is compiled:\n{stats}");
        }
        for page in ["docs/python.md", "docs/cpython.md"] {
            for sample in manual::blocks(&shell.read_file(root.join(page))?, "python") {
                cmd!(shell, "{user} -c {SAMPLES_PRELUDE}{sample}").quiet().ignore_stdout().run()?;
            }
        }
    }
    println!("The package installs from a wheel and from git, and each compiles the demo.");
    Ok(())
}

fn has_compiled(stats: &str) -> bool {
    stats.lines().filter_map(|line| line.split_once("_compiled: ")).any(|(_, count)| count != "0")
}
