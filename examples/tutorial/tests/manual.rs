//! Keeps the manual true: no sample goes unchecked, each link leads somewhere, and core's layers are as it says.
//!
//! A sample is an excerpt of a program that its page links to, so a reader can always find the lines around it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};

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

fn links(page: &str) -> impl Iterator<Item = String> {
    Parser::new(page).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.into_string()).filter(|link| !link.starts_with("https:"))
        }
        _ => None,
    })
}

/// Each code block's label and text. An indented block has an empty label.
fn code_blocks(page: &str) -> Vec<(String, String)> {
    let (mut blocks, mut events) = (Vec::new(), TextMergeStream::new(Parser::new(page)));
    while let Some(event) = events.next() {
        if let Event::Start(Tag::CodeBlock(kind)) = event
            && let Some(Event::Text(text)) = events.next()
        {
            let label = if let CodeBlockKind::Fenced(label) = kind { label } else { "".into() };
            blocks.push((label.into_string(), text.into_string()));
        }
    }
    blocks
}

fn looks_like_code(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    matches!(
        words[..],
        ["let" | "fn" | "impl" | "unsafe" | "declare", ..]
            | ["function", .., "{"]
            | ["$", "ripcord", ..]
    ) || line.ends_with(");")
}

/// Why nothing would notice if this block were wrong. `sources` is the code that it may quote.
fn why_unchecked(label: &str, text: &str, sources: &str) -> Option<&'static str> {
    match label {
        "rust" | "c" | "python" => (!sources.contains(&without_spaces(text)))
            .then_some("is no excerpt of a source file that its page links to"),
        // `host-test/tests/manual.rs` runs these.
        "rir" | "stack" => None,
        "console" if text.starts_with("$ ripcord ") => None,
        "toml" => None,
        "console" => Some("is no session with `ripcord`: label it `sh` or `text`"),
        "" | "text" | "sh" => (text.lines().any(looks_like_code))
            .then_some("looks like code: label it `rust`, `rir` or `console`"),
        _ => Some("has an unknown label"),
    }
}

#[test]
fn every_sample_is_checked() {
    let (root, mut failures) = (Path::new(ROOT).canonicalize().unwrap(), String::new());
    let sources = [".rs", ".c", ".h", ".py"].map(|extension| files(&root, extension)).concat();
    for (path, page) in files(&root, ".md") {
        let resolve = |link| path.with_file_name(link).canonicalize().ok();
        let linked: Vec<_> = links(&page).filter_map(resolve).collect();
        let may_quote = |file: &Path| {
            !path.starts_with(root.join("docs")) || linked.iter().any(|link| file.starts_with(link))
        };
        let quotable = sources.iter().filter(|source| may_quote(&source.0));
        let quotable: String = quotable.map(|source| without_spaces(&source.1)).collect();
        for (label, text) in code_blocks(&page) {
            // `cargo xtask python install` runs these.
            let is_run = label == "python" && path.to_string_lossy().ends_with("python.md");
            if !is_run && let Some(cause) = why_unchecked(&label, &text, &quotable) {
                failures += &format!("{}: this block {cause}\n{text}\n", path.display());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn an_unchecked_sample_is_noticed() {
    for page in [
        "```rust\nlet two = 2;\n```",
        "```rust,ignore\nlet one = 1;\n```",
        "```\nb.ret(&[]);\n```",
        "```text\nfunction f() {\n}\n```",
        "```text\n$ ripcord run sum.rir\n```",
        "    let one = 1;",
    ] {
        let [(label, text)] = &code_blocks(page)[..] else { panic!("{page} is one block") };
        assert!(why_unchecked(label, text, "letone=1;").is_some(), "{page}");
    }
}

fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    title.chars().filter(|&character| character.is_alphanumeric() || character == '-').collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = String::new();
    for (path, page) in files(ROOT.as_ref(), ".md") {
        for link in links(&page) {
            let (file, section) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_section = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            if !(target.exists() && (section.is_empty() || has_section())) {
                broken += &format!("{link} in {}\n", path.display());
            }
        }
    }
    assert!(broken.is_empty(), "{broken}");
}

#[test]
fn the_index_lists_every_page() {
    let listed: Vec<_> = links(include_str!("../../../docs/README.md")).collect();
    let docs = Path::new(ROOT).join("docs");
    for (path, _) in files(&docs, ".md") {
        let name = path.strip_prefix(&docs).unwrap().to_str().unwrap();
        assert!(name == "README.md" || listed.iter().any(|link| link == name), "{name}");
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
    let page = include_str!("../../../docs/reference/passes.md");
    assert!(page.contains(&table), "the table should be:\n{table}");
}
