//! Keeps the manual true: each Rust sample is an excerpt of code that is compiled, each link leads somewhere, and core's
//! layers are as it says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let visit = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        name if name == "target" || name.starts_with('.') => Vec::new(),
        _ if path.is_dir() => files(&path, extension),
        name if name.ends_with(extension) => {
            vec![(path.clone(), fs::read_to_string(path).unwrap())]
        }
        _ => Vec::new(),
    };
    paths.flat_map(visit).collect()
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn every_sample_is_compiled() {
    let sources: String =
        files(ROOT.as_ref(), ".rs").iter().map(|file| without_spaces(&file.1)).collect();
    let mut count = 0;
    for (path, page) in files(ROOT.as_ref(), ".md") {
        for sample in page.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0)
        {
            assert!(sources.contains(&without_spaces(sample)), "{} has\n{sample}", path.display());
            count += 1;
        }
    }
    assert!(count > 10);
}

fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    title.chars().filter(|&character| character.is_alphanumeric() || character == '-').collect()
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in files(ROOT.as_ref(), ".md") {
        let links = page.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_section = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{link} in {}",
                path.display()
            );
        }
    }
}

#[test]
fn the_tutorial_prints_what_its_page_shows() {
    let run = Command::new(env!("CARGO_BIN_EXE_tutorial")).output().unwrap();
    let shown = format!("```text\n{}```", String::from_utf8(run.stdout).unwrap());
    assert!(
        run.status.success() && include_str!("../../../docs/tutorial.md").contains(&shown),
        "{shown}"
    );
}

#[test]
fn cores_imports_point_one_way() {
    let order = include_str!("../../../docs/architecture.md")
        .lines()
        .find(|line| line.contains(" -> "))
        .unwrap();
    let layers: Vec<_> = order.trim().split(" -> ").collect();
    for (rank, layer) in layers.iter().enumerate().take_while(|numbered| *numbered.1 != "runtime") {
        let sources = files(&Path::new(ROOT).join("core/src").join(layer), ".rs");
        for (path, source) in sources
            .iter()
            .filter(|file| !file.0.file_name().unwrap().to_string_lossy().starts_with("tests"))
        {
            for import in source.lines().filter_map(|line| line.strip_prefix("use crate::")) {
                let module = import.split([':', ';']).next().unwrap();
                assert!(
                    ["list", "sort", "table", "pipeline"].contains(&module)
                        || layers[..=rank].contains(&module),
                    "{}: {import}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_table_of_stages_is_the_pipelines() {
    let row = |stage: &ripcord_core::Stage| format!("| {} | {} |\n", stage.name(), stage.summary());
    let table: String = ripcord_core::Stage::ALL.iter().map(row).collect();
    let page = include_str!("../../../docs/architecture.md");
    assert!(page.contains(&table), "the table should be:\n{table}");
}
