//! The `wasm` command, as its users see it.

use std::fs;
use std::process::Command;

const MODULE: &str = r#"(module
  (import "spectest" "print" (func $log))
  (func (export "divide") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
  (func (export "echo") (param i64 f32 f64 externref) (result i64 f32 f64 externref)
    local.get 0 local.get 1 local.get 2 local.get 3)
  (func (export "count") (param i32) (result i32) (i32.popcnt (local.get 0)))
  (func $forever (export "forever") call $forever)
  (func (export "log") call $log))"#;

/// Runs a command line, in which `input` is a file with these contents. Gives the output on success,
/// and the diagnostics with any output on failure.
fn wasm(line: &str, contents: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), contents).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasm"));
    let output = command.args(line.split(' ')).current_dir(&folder).output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    match output.status.code() {
        Some(0) if error.is_empty() => Ok(out),
        Some(1) => Err(out + &error),
        _ => panic!("{line}: {}\n{error}", output.status),
    }
}

#[test]
fn run_prints_only_the_results() {
    assert_eq!(wasm("run input divide -84 2", MODULE).unwrap(), "-42\n");
    assert_eq!(wasm("run input count 4294967295 --baseline", MODULE).unwrap(), "32\n");
    let binary = wat::parse_str(MODULE).unwrap();
    let echoed = wasm("run --check-allocation input echo -1 0.1 1e300 null", binary);
    assert_eq!(echoed.unwrap(), "-1\n0.1\n1e300\nnull\n");
}

#[test]
fn failures_say_what_went_wrong() {
    for (line, cause) in [
        ("run input divide 1 0", "input: trap: integer divide by zero"),
        ("run input divide -2147483648 -1", "trap: integer overflow"),
        ("run input forever", "trap: call stack exhausted"),
        ("run input log", r#"unresolved import "spectest" "print""#),
        ("run input divide 1", "expected 2 arguments, found 1"),
        ("run input divide 1 4294967296", r#""4294967296" is no i32"#),
        ("run input multiply", r#"no function is exported as "multiply""#),
        ("run absent divide", "cannot read absent"),
        ("compile input --dump ir --function 0", "defines no function 0"),
    ] {
        let error = wasm(line, MODULE).unwrap_err();
        assert!(error.starts_with("wasm: ") && error.contains(cause), "{line}: {error}");
    }
    let error = wasm("compile input", b"\0asm\x01\0\0\0\x01\x09").unwrap_err();
    assert!(error.contains("input: malformed or invalid at byte 0xa"), "{error}");
    let error = wasm("compile input", "(module\n(fnuc))").unwrap_err();
    assert!(error.contains("input:2:2"), "{error}");
}

#[test]
fn compile_prints_sizes_and_times() {
    let report = wasm("compile --repeat 2 --stages input", MODULE).unwrap();
    for part in ["functions  5\n", "operators  16\n", "\ntime ", "validate, translate", "allocate"]
    {
        assert!(report.contains(part), "{part}: {report}");
    }
}

#[test]
fn dumps_show_the_chosen_function_for_the_chosen_processor() {
    let dump = wasm("compile input --dump input,asm --function 3 --baseline", MODULE).unwrap();
    let (input, machine) = dump.split_once("f3: ;").unwrap();
    assert!(input.starts_with("function f3(") && input.contains("popcnt"), "{dump}");
    assert!(
        machine.contains("imul") && !machine.contains("popcnt") && !dump.contains("f1"),
        "{dump}"
    );
}

#[test]
fn wast_counts_assertions_on_its_last_line() {
    let script = format!(
        "{MODULE}\n(assert_return (invoke \"divide\" (i32.const 6) (i32.const 3)) (i32.const 2))"
    );
    assert_eq!(wasm("wast input input", &script).unwrap(), "2 passed, 0 failed\n");
    let report =
        wasm("wast input absent", script + "\n(assert_return (invoke \"forever\"))").unwrap_err();
    assert!(
        report.starts_with("input:10: ") && report.ends_with("\n1 passed, 2 failed\n"),
        "{report}"
    );
}

#[test]
fn text_saved_on_windows_reads_like_any_other() {
    let text = format!("\u{feff}{}", MODULE.replace('\n', "\r\n\t"));
    assert_eq!(wasm("run input count 7", &text).unwrap(), "3\n");
    assert_eq!(wasm("wast input", &text).unwrap(), "0 passed, 0 failed\n");
}

#[test]
fn a_trap_is_expected_by_the_start_of_its_message() {
    let script = |message| {
        let call = "(invoke \"divide\" (i32.const 1) (i32.const 0))";
        wasm("wast input", format!("{MODULE}(assert_trap {call} \"{message}\")"))
    };
    for start in ["integer divide by zero", "integer divide", "int"] {
        assert_eq!(script(start).unwrap(), "1 passed, 0 failed\n");
    }
    for other in ["divide by zero", "integer divide by zero again", "integer 7"] {
        assert!(script(other).is_err(), "{other}");
    }
}

#[test]
fn a_failed_assertion_is_reported_in_the_scripts_notation() {
    let echo =
        "(invoke \"echo\" (i64.const -1) (f32.const -nan:0x1) (f64.const 0.5) (ref.extern 3))";
    let found = "(i64.const -1) (f32.const -nan:0x1) (f64.const 0.5) (ref.extern 3)";
    let patterns = "(i32.const 2) (f32.const nan:canonical) (f64.const 1.5) (ref.null extern)";
    for (assertion, report) in [
        (format!("(assert_return {echo} {patterns})"), format!("{patterns}, found {found}")),
        (format!("(assert_return {echo})"), format!("no result, found {found}")),
        (format!("(assert_trap {echo} \"x\")"), format!("\"x\", found {found}")),
        ("(assert_invalid (module) \"x\")".into(), "\"x\", found a valid module".into()),
    ] {
        let output = wasm("wast input", format!("{MODULE}{assertion}")).unwrap_err();
        assert_eq!(output, format!("input:8: expected {report}\n0 passed, 1 failed\n"));
    }
}

#[test]
fn endless_input_is_refused_at_the_limit() {
    for line in ["compile /dev/zero", "run /dev/zero f", "wast /dev/zero"] {
        let error = wasm(line, "").unwrap_err();
        assert!(error.contains("/dev/zero is too long: the limit is 268435456 bytes"), "{error}");
    }
}

#[test]
fn an_error_does_not_repeat_all_of_a_huge_word() {
    let word = "x".repeat(1 << 20);
    for (line, text) in [
        ("compile input", format!("(module (func call ${word}))")),
        ("wast input", format!("(module (func call ${word}))")),
        ("wast input", format!("(module) (invoke \"{word}\")")),
    ] {
        let error = wasm(line, text).unwrap_err();
        assert!(error.len() < 3000 && error.contains("xxx"), "{line}: {} bytes", error.len());
    }
}
