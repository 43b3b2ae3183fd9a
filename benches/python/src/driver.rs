//! Runs driver.py in a process of its own on one engine, and reads what it reports.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Cmd, Shell, cmd};

use crate::processor_time::microseconds_of_children;

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");
/// Far more than any program needs, so that a hang costs one cell of the table and not the run.
const SECONDS_ALLOWED: &str = "300";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Engine {
    /// CPython's interpreter
    Stock,
    /// CPython's own JIT, by PYTHON_JIT=1
    Jit,
    /// CinderX's JIT, by `cinderx.jit.auto()`
    Cinderx,
    /// Ripcord, by RIPCORD=1
    Ripcord,
}

impl Engine {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Jit => "PYTHON_JIT=1",
            Self::Cinderx => "CinderX",
            Self::Ripcord => "Ripcord",
        }
    }
}

/// What one process told, as `name: value` lines: the driver's, and Ripcord's counters.
pub(crate) struct Run(pub(crate) String);

impl Run {
    pub(crate) fn get<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let value = value.and_then(|text| text.parse().ok());
        value.with_context(|| format!("the run reported no {name}:\n{}", self.0))
    }
}

pub(crate) struct Driver<'a> {
    pub(crate) shell: &'a Shell,
    python: &'a Path,
    script: PathBuf,
}

impl<'a> Driver<'a> {
    /// Adds pyperformance and CinderX to the interpreter's environment.
    pub(crate) fn install(shell: &'a Shell, python: &'a Path) -> Result<Self> {
        let driver = Self { shell, python, script: Path::new(FOLDER).join("driver.py") };
        driver.pip_install(&Path::new(FOLDER).join("requirements.txt")).run()?;
        Ok(driver)
    }

    pub(crate) fn pip_install(&self, requirements: &Path) -> Cmd<'a> {
        let pip = self.shell.cmd(self.python).args(["-m", "pip", "install", "--quiet"]);
        pip.arg("--requirement").arg(requirements).env("RIPCORD", "0").quiet()
    }

    /// A line for each program.
    pub(crate) fn list(&self) -> Result<String> {
        Ok(self.shell.cmd(self.python).arg(&self.script).env("RIPCORD", "0").read()?)
    }

    /// Changes with the interpreter and with any program, as stock's figures then do.
    pub(crate) fn fingerprint(&self) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        self.shell.cmd(self.python).arg("-VV").read()?.hash(&mut hasher);
        for folder in [".", "programs", "libraries"] {
            for file in self.shell.read_dir(Path::new(FOLDER).join(folder))? {
                if file.extension().is_some_and(|ending| ending == "py" || ending == "txt") {
                    self.shell.read_file(file)?.hash(&mut hasher);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Runs a program, and adds `whole_seconds` and `output` to what it reports.
    pub(crate) fn run(&self, engine: Engine, program: &str, arguments: &str) -> Result<Run> {
        let Self { shell, python, script } = self;
        let switch = |wanted| if engine == wanted { "1" } else { "0" };
        let command = cmd!(shell, "timeout --foreground {SECONDS_ALLOWED} {python} {script}")
            .arg(program)
            .args(arguments.split(' '))
            .args((engine == Engine::Cinderx).then_some("--cinderx"))
            .env("PYTHON_JIT", switch(Engine::Jit))
            .env("RIPCORD", switch(Engine::Ripcord))
            .env("RIPCORD_STATS", switch(Engine::Ripcord))
            .env("PYTHONHASHSEED", "0")
            .ignore_status();
        let before = microseconds_of_children()?;
        let process = command.output()?;
        let seconds = (microseconds_of_children()? - before) / 1e6;
        let [output, report] =
            [&process.stdout, &process.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(process.status.success(), "`{command}` ended with {}:\n{report}", process.status);
        let run = Run(format!("{report}\nwhole_seconds: {seconds}\noutput: {output:?}\n"));
        // An engine that is silently off would be timed as stock.
        match engine {
            Engine::Stock => {}
            Engine::Jit => ensure!(run.get::<String>("python_jit")? == "True", "the JIT is off"),
            Engine::Cinderx | Engine::Ripcord => _ = run.get::<u64>("functions_compiled")?,
        }
        Ok(run)
    }
}
