//! Compares CPython's regression suite with Ripcord and on stock, file by file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::comparison::{Comparison, Options};
use super::environment::{self, Sandbox};
use super::runner::Part;

/// The language itself, frames, tracing and finalizers, in files that are quick.
const QUICK: &str = "test_augassign test_binop test_bool test_call test_class test_contextlib \
    test_coroutines test_descr test_dict test_dictcomps test_dynamic test_except_star \
    test_exception_variations test_exceptions test_extcall test_finalization test_float test_frame \
    test_funcattrs test_generators test_genexps test_grammar test_iter test_keywordonlyarg test_list \
    test_listcomps test_patma test_positional_only_arg test_property test_raise test_richcmp \
    test_scope test_super test_sys_setprofile test_sys_settrace test_unpack test_unpack_ex test_with \
    test_yield_from";

/// Files and folders that start first until their times are known, so that none runs alone at the end.
const SLOW: &str = "test_multiprocessing_spawn test_multiprocessing_forkserver \
    test_multiprocessing_fork test_concurrent_futures test_signal test_socket test_subprocess \
    test_regrtest test_io test_pdb test_remote_pdb test_venv test_tarfile test_zipfile test_pickle \
    test_logging test_threading test_capi test_ssl test_compileall test_statistics test_email \
    test_profiling test_external_inspection test_pyrepl test_weakref test_datetime test_asyncio";

const LEFT_OUT: &str = "host-python/tests/regression-left-out.txt";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The folder that holds CPython's `test` package
    #[arg(long, value_name = "DIR")]
    suite: PathBuf,
    /// Run only a share that tests the language itself
    #[arg(long, conflicts_with = "tests")]
    quick: bool,
    #[command(flatten)]
    options: Options,
    /// The files to run, such as test_generators [default: all]
    #[arg(value_name = "TEST")]
    tests: Vec<String>,
}

pub(super) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let suite = (arguments.suite.canonicalize().ok())
        .filter(|suite| suite.join("test/libregrtest").is_dir())
        .with_context(|| format!("{} has no test/libregrtest", arguments.suite.display()))?;
    let suite = suite.to_str().context("the suite's path is not UTF-8")?;
    let folder = environment::folder(shell, "regression")?;
    let Sandbox { python, site_packages } = Sandbox::new(shell, &folder.join("env"))?;
    // Not PYTHONPATH, because many tests import `test.support` in a child that ignores it. At the
    // front, because an interpreter may come with a stump of the package.
    let line = format!("import sys; sys.path.insert(0, {suite:?})\n");
    shell.write_file(site_packages.join("suite.pth"), line)?;

    let wanted = match arguments.quick {
        true => QUICK.split_whitespace().collect(),
        false => arguments.tests.iter().map(String::as_str).collect::<Vec<_>>(),
    };
    let listing = cmd!(shell, "{python} -m test --list-tests").env("RIPCORD", "0").read()?;
    let files = select(&listing, &wanted)?;

    let version = format!("{suite}\n{}", shell.read_file(LEFT_OUT)?);
    let comparison = Comparison::new(shell, &python, &folder, &version, &arguments.options)?;
    let working_folder = shell.create_dir(folder.join("work"))?;
    let part = |file: &str| Part {
        name: file.into(),
        framework: "regrtest",
        arguments: vec![
            format!("--timeout={}", arguments.options.timeout),
            "--randseed=0".into(),
            format!("--ignorefile={}", shell.current_dir().join(LEFT_OUT).display()),
        ],
        working_folder: working_folder.clone(),
    };
    let mut parts: Vec<_> = files.into_iter().map(part).collect();
    parts.sort_by_cached_key(|part| {
        let is_slow = SLOW.split_whitespace().any(|slow| is_within(&part.name, slow));
        let guess = if is_slow { 60.0 } else { 0.0 };
        std::cmp::Reverse(comparison.last_seconds(part).unwrap_or(guess) as u64)
    });
    comparison.run(&parts)
}

/// The files of the suite's listing that are wanted, or all if none is named.
fn select<'a>(listing: &'a str, wanted: &[&str]) -> Result<Vec<&'a str>> {
    let mut files: Vec<_> = listing.lines().map(|file| file.trim_start_matches("test.")).collect();
    for name in wanted {
        ensure!(files.iter().any(|file| is_within(file, name)), "the suite has no {name}");
    }
    files.retain(|file| wanted.is_empty() || wanted.iter().any(|name| is_within(file, name)));
    Ok(files)
}

/// Whether `name` is that of the file, or of its folder.
fn is_within(file: &str, name: &str) -> bool {
    file.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
