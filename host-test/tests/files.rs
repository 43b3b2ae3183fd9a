//! Gives each file of IR text to `ripcord test`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ripcord_core::ir::text::{Module, Printer};
use ripcord_core::ir::{Function, Schema};
use ripcord_core::{Compiler, Options};
use ripcord_host_test::Event::Exit;
use ripcord_host_test::{Harness, Program, Recipe};

const GENERATED_PROGRAMS: u64 = 60;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Each file gets a process of its own, so that a crash names its file and hides no other.
fn assert_all_pass(files: impl Iterator<Item = PathBuf>) {
    let (mut tested, mut failures) = (0, String::new());
    for file in files {
        let output = Command::new(env!("CARGO_BIN_EXE_ripcord")).arg("test").arg(&file).output();
        let output = output.unwrap();
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            failures += &format!("{}: {}\n{stderr}\n", file.display(), output.status);
        }
        tested += 1;
    }
    assert!(tested > 0 && failures.is_empty(), "of {tested} files:\n{failures}");
}

#[test]
fn every_file_meets_its_directives() {
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rir"));
    assert_all_pass(folders.iter().flat_map(|folder| entries(folder)));
}

fn assert_reads_back(function: &Function, schema: &Schema) {
    let text = Printer::new(function, schema).with_declarations().to_string();
    let module = Module::parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    assert_eq!(module.to_string(), text);
}

#[test]
fn generated_programs_read_back_at_every_stage_and_still_do_the_same() {
    let mut harness = Harness::new().unwrap();
    for seed in 0..GENERATED_PROGRAMS {
        let case = Recipe::new(seed, &mut harness).unwrap().case();
        let (program, schema) = (&case.program, &case.program.schema);
        for mut function in program.functions.clone() {
            let mut observe = |_, form: &Function| assert_reads_back(form, schema);
            let mut compiler = Compiler::new(Options::default());
            compiler.compile_observed(&mut function, schema, &mut &*program, &mut observe).unwrap();
        }
        let module = Module::parse(&program.to_string()).unwrap();
        let mut read = Program::link(module.clone());
        read.data.clone_from(&program.data);
        // A text does not say which callees may be inlined.
        let program = Program { bodies: Default::default(), ..program.clone() };
        let expected = harness.interpret(&program, &case.calls).unwrap();
        let mut found = harness.run(&read, &case.calls, Options::default()).unwrap().trace;
        // Sites are numbered afresh, and keep their old ids as names.
        for (old, new) in expected.moments.iter().zip(&mut found.moments) {
            if let (Exit(old), Exit(new)) = (&old.event, &mut new.event) {
                let source = &module.definition(&new.function).unwrap().source;
                let names = (
                    new.site.map(|site| source.site_name(site)),
                    old.site.map(|site| site.to_string()),
                );
                assert_eq!(names.0, names.1, "seed {seed}");
                new.site = old.site;
            }
        }
        assert_eq!(expected.difference(&found), None, "seed {seed}");
    }
}
