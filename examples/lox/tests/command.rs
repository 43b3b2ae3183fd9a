//! The `lox` command: its statuses, streams and options.

use std::fs::{self, File};
use std::process::Command;

#[derive(Debug, PartialEq)]
struct Run {
    status: i32,
    output: String,
    errors: String,
}

fn lox(flags: &str, source: impl AsRef<[u8]>, input: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("program.lox"), source).unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    let run = Command::new(env!("CARGO_BIN_EXE_lox"))
        .current_dir(&folder)
        .args(flags.split_whitespace())
        .arg("program.lox")
        .stdin(File::open(folder.path().join("input")).unwrap())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: run.status.code().unwrap(), output: text(run.stdout), errors: text(run.stderr) }
}

const HOT_THEN_SURPRISED: &str = "fun add(a, b) { var twice = a + a; return twice + b; }
for (var i = 0; i < 10000; i = i + 1) add(i, 1);
add(2, \"two\nlines\");";

#[test]
fn natives_reach_the_process() {
    let source = "var text = \"\";
        for (var c = getc(); c != -1; c = getc()) text = text + chr(c);
        print text; print clock() >= 0; print_error(12); exit(3); print \"not reached\";";
    for flags in ["--no-jit", "--jit-threshold 0 --stress-gc --stress-deopt 3"] {
        let expected = Run { status: 3, output: "héllo\ntrue\n".into(), errors: "12\n".into() };
        assert_eq!(lox(flags, source, "héllo"), expected);
    }
}

#[test]
fn each_kind_of_failure_has_its_status() {
    let failure =
        |status, errors: &str| Run { status, output: String::new(), errors: errors.into() };
    assert_eq!(lox("", "print;", ""), failure(65, "[line 1] Error at ';': Expect expression.\n"));
    let runtime = "Only instances have methods.\n[line 1] in script\n";
    assert_eq!(lox("", "nil.m();", ""), failure(70, runtime));
    let unreadable = "lox: cannot read program.lox: stream did not contain valid UTF-8\n";
    assert_eq!(lox("", b"print \xff;", ""), failure(74, unreadable));
    assert_eq!(lox("--stress-deopt 0", "", "").status, 2);
}

#[test]
fn a_trace_shows_the_reason_and_the_frame() {
    let expected = r#"deopt: expected a number, found "two\nlines"
  rebuilt frame [line 1] in add()
    (operand) = 4
    (operand) = "two\nlines"
hottest exits:
  1x [line 1] in add(): expected a number, found object
Operands must be two numbers or two strings.
[line 1] in add()
[line 4] in script
"#;
    assert_eq!(lox("--trace-deopt", HOT_THEN_SURPRISED, "").errors, expected);
}

#[test]
fn stats_count_what_was_compiled() {
    for (flags, is_compiled) in [("--stats", true), ("--stats --no-jit", false)] {
        let errors = lox(flags, HOT_THEN_SURPRISED, "").errors;
        for name in ["functions_compiled", "deopts", "exit_sites", "code_bytes", "metadata_bytes"] {
            let count = errors.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
            assert_eq!(count.unwrap().parse::<u64>().unwrap() > 0, is_compiled, "{name}");
        }
    }
}

#[test]
fn dumps_show_ir_and_machine_code() {
    let dump = |forms| lox(&format!("--dump {forms}"), HOT_THEN_SURPRISED, "").errors;
    assert!(dump("ir").contains("fadd") && !dump("ir").contains("addsd"));
    assert!(dump("ir,asm").contains("addsd"));
}

#[test]
fn the_demo_fails_one_guard() {
    let run = lox("--trace-deopt", include_str!("../demo.lox"), "");
    assert_eq!((run.status, &*run.output), (0, "4.1467e+06\n25\n"));
    assert_eq!(run.errors.matches("deopt:").count(), 1, "{}", run.errors);
    assert!(run.errors.contains("in distance()\n    from = Point instance\n"), "{}", run.errors);
}

const SHORT_LIVED: &str = "class Box { init(value) { this.value = value; } }
fun open(box) { return box.value; }
var sum = 0;
for (var i = 0; i < 20000; i = i + 1) sum = sum + open(Box(2));
print sum;";

#[test]
fn explanations_name_the_pass_and_the_line() {
    let log = lox("--explain", SHORT_LIVED, "").errors;
    let has =
        |parts: [&str; 2]| log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(log.contains("compiled script.loop4\n"), "{log}");
    assert!(has(["inline: inlined call", "@4 of \"open\""]), "{log}");
    assert!(has(["escape: removed allocate", "@4"]), "{log}");
}

#[test]
fn each_pass_can_be_switched_off() {
    let all = "simplify,guards,memory,inline,peel,unbox,escape,clean,trim";
    for passes in all.split(',').chain([all]) {
        let run = lox(&format!("--stats --disable {passes}"), SHORT_LIVED, "");
        assert_eq!(run.output, "40000\n", "{passes}");
        assert!(run.errors.contains("compile_failures: 0\n"), "{passes}");
        assert_eq!(
            run.errors.contains("inlined_calls: 0\n"),
            passes.contains("inline"),
            "{passes}"
        );
    }
    assert_eq!(lox("--disable nothing", "", "").status, 2);
}

#[test]
fn the_web_page_has_every_compile_and_a_failure_to_write_it_is_reported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run =
        lox(&format!("--stats --dump-html {}", file.path().display()), HOT_THEN_SURPRISED, "");
    let page = fs::read_to_string(file.path()).unwrap();
    assert!(
        run.errors.contains(&format!("functions_compiled: {}\n", page.matches("<article").count()))
    );
    assert!(
        page.starts_with("<!doctype html>")
            && page.contains("<h1>add</h1>")
            && page.contains("addsd")
    );
    for path in ["/dev/full", "program.lox", "no/such/folder"] {
        let Run { status, errors, .. } = lox(&format!("--dump-html {path}"), "print 1;", "");
        assert!(
            status == 74 && errors.starts_with("lox: cannot write the file of --dump-html: "),
            "{errors}"
        );
    }
}

#[test]
fn a_function_too_large_to_compile_is_interpreted() {
    let source = format!("fun f(a) {{ return {}1; }} print f(1);", "a + ".repeat(100_000));
    let run = lox("--jit-threshold 0 --explain", source, "");
    assert_eq!((run.status, &*run.output), (0, "100001\n"));
    assert!(
        run.errors.contains("f stays interpreted: in f: compiling it might take more memory"),
        "{}",
        run.errors
    );
}
