//! Runs the manual's IR, and its sessions with the `ripcord` command.
//!
//! A block labelled `rir` must pass `ripcord test`, unless a session shows how `ripcord check` refuses it. A block labelled
//! `console` is a session: each command must print what follows it, and the file that it names is the page's latest
//! `rir` or `stack` block.

use std::fs;
use std::path::Path;
use std::process::Command;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// What a command prints, if the file that it names holds this text.
fn printed(command: &str, text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let arguments: Vec<_> = command.split(' ').map(|word| word.trim_matches('\'')).collect();
    fs::write(folder.path().join(arguments[1]), text).unwrap();
    let mut ripcord = Command::new(env!("CARGO_BIN_EXE_ripcord"));
    let output = ripcord.args(arguments).current_dir(&folder).output().unwrap();
    assert!(output.status.code().is_some(), "`{command}` crashes on\n{text}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn failures(page: &str) -> Vec<String> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let (mut blocks, mut latest, mut failures) = (blocks.peekable(), "", Vec::new());
    while let Some((label, text)) = blocks.next() {
        let next = blocks.peek().map_or("", |block| block.1);
        let commands: Vec<_> = match label {
            "rir" if next.starts_with("$ ripcord check ") || is_heap_case(text) => Vec::new(),
            "rir" => vec![("test sample.rir", "")],
            "stack" if !next.starts_with("$ ripcord counted ") => panic!("nothing runs\n{text}"),
            "console" => {
                text.split("$ ripcord ").skip(1).filter_map(|run| run.split_once('\n')).collect()
            }
            _ => Vec::new(),
        };
        if matches!(label, "rir" | "stack") {
            latest = text;
        }
        for (command, shown) in commands {
            let found = printed(command, latest);
            if found.trim_end() != shown.trim_end() {
                failures.push(format!("{latest}$ ripcord {command}\n{found}"));
            }
        }
    }
    failures
}

/// Those need a collector, and the tests of the heaps run them.
fn is_heap_case(text: &str) -> bool {
    let mut cases = fs::read_dir(Path::new(PACKAGE).join("tests/heaps/cases")).unwrap();
    cases.any(|case| fs::read_to_string(case.unwrap().path()).unwrap() == text)
}

#[test]
fn every_sample_does_what_its_page_shows() {
    let folders = ["../docs", "../docs/reference"].map(|folder| Path::new(PACKAGE).join(folder));
    let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut report = String::new();
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.is_file()) {
        for failure in failures(&fs::read_to_string(&path).unwrap()) {
            report += &format!("{} differs from this:\n{failure}\n", path.display());
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn a_wrong_sample_is_noticed() {
    let page = |result, shown| {
        let sample = format!("```rir\nfunction one() -> i64 {{\n    return {result}\n}}\n```");
        format!("{sample}\n```console\n$ ripcord run one.rir\nreturn {shown}\n```")
    };
    let counts = [page("1", 1), page("1", 2), page("unknown", 1)].map(|page| failures(&page).len());
    assert_eq!(counts, [0, 1, 2]);
}

#[test]
fn the_manual_shows_the_prelude() {
    assert!(
        include_str!("../../docs/reference/command.md")
            .contains(include_str!("../src/prelude.rir"))
    );
}
