//! Installs what driver.py needs, asks it for its programs, and runs them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::process::{Engine, Process, Run};

pub(crate) const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

pub(crate) struct Driver<'a> {
    pub(crate) shell: &'a Shell,
    pub(crate) python: &'a Path,
    script: String,
    shows_command_lines: bool,
}

impl<'a> Driver<'a> {
    /// Adds pyperformance, CinderX and pytest to the interpreter's environment.
    pub(crate) fn install(
        shell: &'a Shell,
        python: &'a Path,
        shows_command_lines: bool,
    ) -> Result<Self> {
        let driver =
            Self { shell, python, script: format!("{FOLDER}/driver.py"), shows_command_lines };
        driver.pip_install(&Path::new(FOLDER).join("requirements.txt")).run()?;
        // Otherwise stock, which runs first, would pay for compiling the sources.
        cmd!(shell, "{python} -m compileall -q {FOLDER}").quiet().run()?;
        Ok(driver)
    }

    pub(crate) fn pip_install(&self, requirements: &Path) -> Cmd<'a> {
        let pip = self.shell.cmd(self.python).args(["-m", "pip", "install", "--quiet"]);
        pip.arg("--requirement").arg(requirements).env("RIPCORD", "0").quiet()
    }

    /// A line for each program.
    pub(crate) fn list(&self) -> Result<String> {
        self.ask(&[])
    }

    /// pyperformance's programs that cannot run here, as a list in Markdown.
    pub(crate) fn left_out(&self) -> Result<String> {
        self.ask(&["--left-out"])
    }

    fn ask(&self, options: &[&str]) -> Result<String> {
        Ok(self
            .shell
            .cmd(self.python)
            .arg(&self.script)
            .args(options)
            .env("RIPCORD", "0")
            .read()?)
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

    /// Prints a command line, if the user asked for them.
    pub(crate) fn show(&self, process: &Process) {
        if self.shows_command_lines {
            eprintln!("{process}");
        }
    }

    /// Runs a program, and adds `whole_seconds` to what it reports.
    pub(crate) fn run(&self, engine: Engine, program: &str, arguments: &str) -> Result<Run> {
        let mut words = vec![&self.script, program];
        words.extend(arguments.split(' '));
        words.extend((engine == Engine::Cinderx).then_some("--cinderx"));
        let process = Process::new(self.python, engine, &words).with_counters();
        self.show(&process);
        let run = process.with_time_limit().run()?;
        // An engine that is silently off would be timed as stock.
        match engine {
            Engine::Stock => {}
            Engine::Jit => ensure!(run.get::<String>("python_jit")? == "True", "the JIT is off"),
            Engine::Cinderx | Engine::Ripcord => _ = run.get::<u64>("functions_compiled")?,
        }
        let whole = run.get::<f64>("seconds")? - run.get::<f64>("seconds_after_whole")?;
        Ok(Run(format!("whole_seconds: {whole}\n{}", run.0)))
    }
}
