//! The `ripcord` command, as its users meet it.

use std::fs;
use std::process::Command;

const SUM: &str = "\
function sum(a: i32, b: i32) -> i32 {
    here = state(0, 14) [a, b] locals 2
    same = add a, 0
    unused = mul a, b
    c = checked sadd same, b at here as overflow @9
    return c
}

function twice(a: i32) -> i32 {
    b = call sum(a, a)
    return b
}
";

/// The exit code, the output and the errors of a command on a file named `a.rir`.
fn ripcord(text: impl AsRef<[u8]>, arguments: &str) -> (i32, String, String) {
    ripcord_after("true", text, arguments)
}

/// The same, after a command of the shell that sets the process's limits.
fn ripcord_after(setup: &str, text: impl AsRef<[u8]>, arguments: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.rir"), text).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_ripcord")]);
    let output = command.current_dir(&folder).args(arguments.split(' ')).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[track_caller]
fn output(text: &str, arguments: &str) -> String {
    let (code, stdout, stderr) = ripcord(text, arguments);
    assert_eq!((code, &*stderr), (0, ""));
    stdout
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>, arguments: &str) -> String {
    let (code, stdout, stderr) = ripcord(text, arguments);
    assert_eq!((code, &*stdout), (1, ""), "{stderr}");
    stderr
}

#[test]
fn check_is_silent_on_a_good_file_and_reports_every_bad_function() {
    assert_eq!(output(SUM, "check a.rir"), "");
    let bad = SUM.replace("return c", "return 1.0:f32").replace("sum(a, a)", "sum(a)");
    assert_eq!(
        refusal(bad, "check a.rir"),
        "a.rir:6:5: 1.0:f32 has type f32, expected i32\na.rir:10:5: 1 values, expected 2\n"
    );
}

#[test]
fn a_box_that_may_be_copied_breaks_no_promise() {
    let text = "\
class allocation: scratch
class links: heap
boxing number(f64) -> traced types 0x4 allocates
declare allocate() -> traced reads(*scratch) writes(*scratch) may(collect)
heap late_allocation value_types 0x4

function f(record: traced, x: f64, is_rare: bool) {
    boxed = box number(x)
    branch is_rare, rare, done
rare: cold
    store [record + 24], boxed in links
    is_small = fcmp lt x, 9.0
    branch is_small, again, done
again:
    same = load.traced [record + 24] in links
    jump done
done:
    return
}
";
    assert_eq!(output(text, "run a.rir --check-promises record(3) 5.0 true"), "return\n");
}

#[test]
fn directives_are_found_whatever_ends_the_lines() {
    let text = format!("; A comment.\n{SUM};> run: 2 => return 5\n");
    let errors = ["\n", "\r\n", "\r"].map(|end| refusal(text.replace('\n', end), "test a.rir"));
    assert!(
        errors[0].starts_with("a.rir:14:") && errors.iter().all(|error| *error == errors[0]),
        "{errors:?}"
    );
}

#[test]
fn endless_input_is_refused_at_the_limit() {
    for command in ["check", "counted"] {
        assert_eq!(
            refusal("", &format!("{command} /dev/zero")),
            "/dev/zero:1:1: too many bytes of text: the limit is 67108864\n"
        );
    }
}

#[test]
fn an_error_does_not_repeat_all_of_a_huge_word() {
    let word = "x".repeat(1 << 20);
    for (command, text) in [
        ("check", SUM.replace("mul", &word)),
        ("check", SUM.replace("return c", &format!("return {word}"))),
        ("check", SUM.replace("a, 0", &format!("a, 1{word}"))),
        ("test", format!("{SUM};> {word}: call")),
        ("counted", format!("function main()\n{word}")),
    ] {
        let errors = refusal(text, &format!("{command} a.rir"));
        assert!(errors.len() < 1000 && errors.starts_with("a.rir:"), "{} bytes", errors.len());
    }
}

#[test]
fn running_out_of_memory_is_neither_a_crash_nor_a_fault_in_ripcord() {
    const HOARDER: &str = "function main()\n nil\nagain: list 1; jump again";
    for megabytes in [48, 128] {
        let limit = format!("ulimit -v {}", megabytes << 10);
        for (text, arguments) in [("function f() -> i32 {\n return 8\n}", ""), (SUM, " -f twice 4")]
        {
            let (code, stdout, stderr) =
                ripcord_after(&limit, text, &format!("run a.rir{arguments}"));
            let has_run = code == 0 && stdout == "return 8\n";
            assert!(has_run || code == 1 && stderr.contains("memory"), "{code}: {stderr}");
        }
        let (code, _, stderr) = ripcord_after(&limit, HOARDER, "counted a.rir");
        assert!(code == 1 && stderr.contains("memory"), "{code}: {stderr}");
    }
    let outcome = ripcord_after("ulimit -v 1200000", HOARDER, "counted a.rir --no-jit");
    assert_eq!(outcome, (1, String::new(), "ripcord: out of memory\n".into()));
}

#[test]
fn a_run_in_a_long_file_takes_only_what_it_can_call() {
    let pair = |number| {
        format!(
            "declare inner{number}(\n) -> i64\nfunction inner{number}() -> i64 {{\n return {number}\n}}\n;> inlinable:\n\
             function outer{number}() -> i64 {{\n result = call inner{number}()\n return result\n}}\n\
             ;> run: => return {number}\n;> sweep: return {number}\n"
        )
    };
    let text: String = (0..300).map(pair).collect();
    let wild = "function wild() {\n store [0x1000], 1\n return\n}\n;> run: => return";
    assert_eq!(
        refusal(text + wild, "test a.rir"),
        "a.rir:3605:1: in the oracle: a.rir:3602:2: 8 bytes at 0x1000 are out of bounds\n"
    );
}

#[test]
fn optimize_shows_what_a_loop_carries() {
    let text = "class fields: heap\nfunction f(p: i64) {\n jump head\nhead:\n here = state(0, 1) []\n \
        poll at here\n old = load.i64 [p] in fields\n new = add old, 1\n store [p], new in fields\n jump head\n}";
    let loads =
        |stage| output(text, &format!("optimize a.rir --after {stage}")).matches("load").count();
    assert_eq!(["peel", "carry"].map(loads), [2, 1]);
}

#[test]
fn every_command_reports_bad_text_with_its_place() {
    for command in ["check", "optimize", "disassemble", "run", "test"] {
        let errors = refusal(SUM.replace("mul", "mull"), &format!("{command} a.rir"));
        assert_eq!(errors, "a.rir:4:14: unknown opcode `mull`\n");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    assert!(refusal("", "check b.rir a.rir").starts_with("b.rir: No such file"));
    assert!(refusal([0xff, 0xfe], "check a.rir").starts_with("a.rir: "));
    assert_eq!(refusal("", "run a.rir"), "a.rir: it has no function\n");
}

#[test]
fn wrong_usage_has_an_exit_code_of_its_own() {
    assert_eq!(ripcord(SUM, "optimize a.rir --after nothing").0, 2);
}

#[test]
fn optimize_prints_the_chosen_stage() {
    let lines = |options: &str| output(SUM, &format!("optimize a.rir -f sum {options}"));
    assert!(SUM.starts_with(&lines("--after verify")));
    let simplified = lines("--after simplify");
    assert!(!simplified.contains("same") && simplified.contains("unused"), "{simplified}");
    assert!(!lines("--after sweep").contains("unused"));
    assert!(lines("--without simplify").contains("same"));
}

const LOOP: &str = "\
function spin(ok: bool) {
    jump head
head:
    here = state(0, 1) []
    check: guard ok at here @7
    poll at here
    jump head
}
";

#[test]
fn optimize_shows_a_skipped_stage_as_the_form_that_the_next_one_gets() {
    let guards =
        |stage| output(LOOP, &format!("optimize a.rir --after {stage}")).matches("guard").count();
    assert_eq!(["inline", "escape", "peel", "sweep"].map(guards), [1, 1, 2, 1]);
}

#[test]
fn explain_names_what_each_pass_did_and_a_pass_that_is_off_does_nothing() {
    let explained = output(LOOP, "optimize a.rir --explain");
    assert!(explained.contains("; spin: guards: hoisted guard check @7: "), "{explained}");
    assert_eq!(output(&explained, "check a.rir"), "");
    assert_eq!(output(LOOP, "optimize a.rir --explain --without peel,escape"), LOOP);
    assert_eq!(ripcord(LOOP, "optimize a.rir --without nothing").0, 2);
}

#[test]
fn what_optimize_prints_can_be_run() {
    let text = "function f(x: f64) -> traced {\n boxed = box number(x)\n return boxed\n}";
    let lowered = output(text, "optimize a.rir --after lower");
    assert_eq!(output(&lowered, "run a.rir 2.5"), "return number(2.5)\n");
    assert_eq!(output(&output(SUM, "optimize a.rir"), "run a.rir -f twice 4"), "return 8\n");
}

#[test]
fn disassemble_shows_instructions_positions_exits_and_callees() {
    let listing = output(SUM, "disassemble a.rir");
    for part in ["sum: ;", "as overflow @9", "jo .", "exit 0: site0", "twice: ;", "; b = call sum("]
    {
        assert!(listing.contains(part), "no {part} in\n{listing}");
    }
    let count = "function f(a: i64) -> i64 {\n b = popcnt a\n return b\n}";
    assert!(!output(count, "disassemble a.rir --baseline").contains("popcnt r"));
}

#[test]
fn run_prints_results_and_exits_in_either_machine() {
    for machine in ["", " --oracle", " --baseline"] {
        assert_eq!(output(SUM, &format!("run a.rir{machine} -5 7")), "return 2\n");
        assert_eq!(
            output(SUM, &format!("run a.rir{machine} 0x7fffffff 1")),
            "exit sum overflow guard resume (0@14 locals 2 [2147483647, 1])\n"
        );
    }
}

#[test]
fn run_refuses_wrong_arguments() {
    assert_eq!(refusal(SUM, "run a.rir 1"), "a.rir: `sum` takes 2 arguments, not 1\n");
    assert_eq!(refusal(SUM, "run a.rir 1 2.5"), "argument 2: `2.5` is not a value of type i32\n");
    assert_eq!(refusal(SUM, "run a.rir -f none"), "a.rir: unknown function `none`\n");
    let text = "function f(a: traced) {\n return\n}";
    assert_eq!(
        refusal(text, "run a.rir record(9)"),
        "argument 1: the records are numbered 1 to 8\n"
    );
    assert!(refusal(text, "run a.rir 0x1000").contains("expected `null`"));
}

#[test]
fn run_links_by_name_and_calls_no_address_from_the_file() {
    let text = "declare NAME(i8) = native(0x1000)\nfunction f() {\n call NAME(7)\n return\n}";
    assert_eq!(output(&text.replace("NAME", "log_it"), "run a.rir"), "call log_it(7)\nreturn\n");
    assert!(refusal(text.replace("NAME", "other"), "run a.rir").contains("no helper is named"));
    let indirect = "declare g() = indirect_native\nfunction f() {\n call g(0x1000)\n return\n}";
    assert!(refusal(indirect, "run a.rir").starts_with("a.rir:3:2: "));
}

#[test]
fn run_refuses_a_wild_access_and_an_endless_loop() {
    let wild = "function f() {\n store [0x1000], 1\n return\n}";
    assert_eq!(refusal(wild, "run a.rir"), "a.rir:2:2: 8 bytes at 0x1000 are out of bounds\n");
    let endless = "function f() {\n jump again\nagain:\n jump again\n}";
    assert!(refusal(endless, "run a.rir").contains("too long"));
}

#[test]
fn a_file_saved_on_windows_tests_like_a_clean_one() {
    let text =
        format!("{SUM};> run: 4 => return 8\n;> sweep is:\n;>   b = call sum(a, a)\n;>   return b");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("    ", "\t"));
    assert_eq!(output(&saved, "test a.rir"), "");
    assert!(
        refusal(saved.replace("return 8", "return 9"), "test a.rir").starts_with("a.rir:13:1: ")
    );
}

#[test]
fn test_fails_on_each_expectation_that_is_not_met() {
    for (directive, cause) in [
        ("run: 4 => return 80", "in the oracle, found\n    return 8\n"),
        ("run: 4 => return", "in the oracle, found"),
        ("run: 4 => return 8 | return 8", "in the oracle, found"),
        ("error 1: ..", "the function compiles"),
        ("sweep: mul", "the pattern occurs 0 times"),
        ("sweep 0: call", "the pattern occurs 1 times"),
        ("sweep: return | ... | call", "the pattern occurs 0 times"),
        ("sweep is:\n;>   return b", "found instead\n    b = call sum(a, a)\n    return b\n"),
        ("asm: sum", "the pattern occurs 0 times"),
        ("asm 0: ret", "the pattern occurs 1 times"),
        ("log: inlined", "the pattern occurs 0 times"),
        ("inlinable: often", "unknown clause \"often\""),
        ("swep: call", "unknown directive \"swep\""),
        ("asm:", "malformed directive"),
    ] {
        let errors = refusal(format!("{SUM};> {directive}"), "test a.rir");
        assert!(errors.starts_with(&format!("a.rir:13:1: {cause}")), "{directive}: {errors}");
    }
}

#[test]
fn test_fails_on_a_refusal_that_is_not_expected_just_so() {
    let text = |directive| format!("function f() {{\n return 1 {directive}\n}}");
    assert_eq!(output(&text(";> error 2: 1 values, expected 0"), "test a.rir"), "");
    for directive in ["", ";> error 3: 1 values, expected 0", ";> error 2: 1 values"] {
        assert!(refusal(text(directive), "test a.rir").contains("2:2: 1 values, expected 0"));
    }
}

#[test]
fn the_page_shows_each_function_and_keeps_its_names_as_text() {
    const MARKUP: &str = "</pre></script><img src=x onerror='alert(1)'>&\\n";
    let (folder, name) = (tempfile::tempdir().unwrap(), format!("\"{MARKUP}\""));
    let text = SUM
        .replace("sum(", &format!("{name}("))
        .replace(" as overflow", &format!(" {name} as overflow"));
    let text = text.replace("function twice", ";> inlinable:\nfunction twice")
        + "function wrong() {\n return 1\n}";
    let path = folder.path().join("a.html");
    refusal(text, &format!("optimize a.rir --dump-html {}", path.display()));
    let page = fs::read_to_string(path).unwrap();
    let pages: Vec<_> = page
        .strip_prefix(ripcord_core::Page::PREAMBLE)
        .unwrap()
        .split("<article")
        .skip(1)
        .collect();
    let [sum, twice, wrong] = pages[..] else { panic!("{page}") };
    assert!(sum.contains("<h1>&quot;&lt;/pre&gt;&lt;/script&gt;&lt;img src=x onerror='alert(1)'&gt;&amp;\\n&quot;</h1>"));
    assert!(!page.contains("<img") && page.matches("</script>").count() == 1);
    assert!(
        ["<h2>input", "<h2>simplify", "<h2>machine code", "; exit 0: ", "<th>allocate"]
            .iter()
            .all(|part| sum.contains(part))
    );
    assert!(twice.contains("Inlining (1)") && twice.contains("inline: refused call b "), "{twice}");
    assert!(
        wrong.contains("refused: `return 1`: 1 values, expected 0")
            && !wrong.contains("machine code"),
        "{wrong}"
    );
    assert_eq!(
        refusal(SUM, "optimize a.rir --dump-html ./a.rir"),
        "./a.rir: the page would overwrite the input\n"
    );
}
