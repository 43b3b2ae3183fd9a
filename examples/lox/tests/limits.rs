//! Large, deep and oddly saved programs, and hosts that are short of memory or stack.

mod common;

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use common::{run, run_in_all_modes, run_on};
use ripcord_core::CpuFeatures;
use ripcord_core::runtime::{Access, Host, Refusal};
use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Error, Options};

fn repeat(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn oddly_saved_source_reads_like_the_clean_one() {
    let clean = "// note\nprint \"two\nlines\";\nfun f() {\n  return -nil;\n}\nf();\n";
    let expected = run_in_all_modes(clean);
    assert_eq!(expected.output, "two\nlines\n");
    let trace = "Operand must be a number.\n[line 5] in f()\n[line 7] in script";
    assert_eq!(expected.result.as_ref().unwrap_err().to_string(), trace);
    let (marked, unfinished) = (format!("\u{feff}{clean}"), clean.trim_end().into());
    let [crlf, cr] = ["\r\n", "\r"].map(|ending| clean.replace('\n', ending));
    for odd in [crlf, cr, clean.replace(' ', "\t"), marked, unfinished] {
        assert_eq!(run_in_all_modes(&odd), expected, "{odd:?}");
    }
}

#[test]
fn syntax_errors_are_all_reported_and_nothing_runs() {
    let behaviour = run_in_all_modes("print 1;\nvar = 2;\nprint é;\n{ var a = a; }\nprint \"open");
    let expected = "[line 2] Error at '=': Expect variable name.\n\
                    [line 3] Error: Unexpected character.\n\
                    [line 4] Error at 'a': Can't read local variable in its own initializer.\n\
                    [line 5] Error: Unterminated string.";
    assert_eq!(behaviour.result.unwrap_err().to_string(), expected);
    assert_eq!(behaviour.output, "");
}

#[test]
fn a_huge_word_is_not_echoed_whole() {
    let (behaviour, _) = run(&format!("print 1 {};", "x".repeat(1 << 20)), &Options::default());
    let message = behaviour.result.unwrap_err().to_string();
    assert!(message.len() < 1_000 && message.ends_with("x': Expect ';' after value."), "{message}");
}

#[test]
fn deep_nesting_is_one_clear_error_within_a_mebibyte_of_stack() {
    std::thread::Builder::new().stack_size(1 << 20).spawn(nest_deeply).unwrap().join().unwrap();
}

fn nest_deeply() {
    for opener in
        ["(", "-", "a = ", "f(", "{", "if (a) ", "for (;;) ", "fun f() {", "class A { m() {"]
    {
        let Err(Error::Syntax(errors)) = run_in_all_modes(&opener.repeat(100_000)).result else {
            panic!("{opener} was accepted");
        };
        let messages: Vec<_> = errors.iter().map(|error| &error.message).collect();
        assert_eq!(messages, ["Can't nest more than 1000 levels."], "{opener}");
    }
}

#[test]
fn long_chains_are_not_nesting() {
    let cases = repeat(1500, |n| format!("if (x == {n}) print {n}; else "));
    let sum = repeat(1500, |n| format!("{n} + "));
    let source = format!(
        "var x = 1499; {cases} print nil; print {}{sum}0{};",
        "(".repeat(900),
        ")".repeat(900)
    );
    assert_eq!(run_in_all_modes(&source).output, "1499\n1.12425e+06\n");
}

#[test]
fn hundreds_of_locals_captures_and_fields() {
    let locals = repeat(600, |n| format!("var v{n} = x + {n};"));
    let stores = repeat(600, |n| format!("o.f{n} = v{n};"));
    let loads = repeat(600, |n| format!("+ o.f{n}"));
    let source = format!(
        "class O {{}} fun f(x) {{ {locals} fun g(o) {{ {stores} return 0 {loads}; }} return g(O()); }}
         for (var i = 0; i < 5; i = i + 1) print f(i);"
    );
    assert_eq!(run_in_all_modes(&source).output, "179700\n180300\n180900\n181500\n182100\n");
}

#[test]
fn the_most_arguments() {
    let (names, values) = (repeat(254, |n| format!("p{n}, ")), repeat(254, |n| format!("{n}, ")));
    let source = format!(
        "class A {{ m({names} last) {{ return p253 + last; }} }}
         for (var i = 0; i < 5; i = i + 1) print A().m({values} i);"
    );
    assert_eq!(run_in_all_modes(&source).output, "253\n254\n255\n256\n257\n");
}

/// Ten thousand of these frames would take several times a test thread's stack.
#[test]
fn large_frames_recurse_as_deeply_as_small_ones() {
    let locals = repeat(150, |n| format!("var v{n} = n + {n};"));
    let sum = repeat(150, |n| format!("+ v{n} - n"));
    let source = format!(
        "fun f(n) {{ if (n == 0) return 0; {locals} return f(n - 1) {sum} - 11174; }}
         print f(10000); f(-1);"
    );
    let behaviour = run_in_all_modes(&source);
    assert_eq!(behaviour.output, "10000\n");
    let Err(Error::Runtime { message, trace }) = behaviour.result else { panic!("no overflow") };
    assert_eq!((&*message, trace.len()), ("Stack overflow.", 16_384));
}

#[test]
fn a_function_that_keeps_meeting_new_code_stops_being_recompiled() {
    let cases = repeat(200, |n| format!("if (n == {n}) return o.x;"));
    let source = format!(
        "class O {{ init() {{ this.x = 1; }} }} fun f(n, o) {{ {cases} }} var sum = 0;
         for (var n = 0; n < 200; n = n + 1) for (var i = 0; i < 500; i = i + 1) sum = sum + f(n, O());
         print sum;"
    );
    let (behaviour, stats) = run(&source, &Options { threshold: 1, ..Options::default() });
    assert_eq!(behaviour.output, "100000\n");
    assert!((32..50).contains(&stats.functions_compiled), "{stats}");
}

#[test]
fn forced_exits_cause_no_recompiles() {
    let source = "fun f(n) { if (n < 2) return n; return f(n - 1) + f(n - 2); } print f(15);";
    let options = Options { threshold: 0, stress_deopt: 3.try_into().ok(), ..Options::default() };
    let (behaviour, stats) = run(source, &options);
    assert_eq!((&*behaviour.output, stats.functions_compiled), ("610\n", 2));
    assert!(stats.deopts > 500, "{stats}");
}

#[test]
fn what_is_compiled_does_not_depend_on_the_clock() {
    let functions = repeat(40, |n| format!("fun f{n}(x) {{ return f{}(x) + 1; }}", n + 1));
    let source = format!(
        "{functions} fun f40(x) {{ return x; }} for (var i = 0; i < 9000; i = i + 1) f0(i);"
    );
    let options = Options { explain: true, ..Options::default() };
    let [still, slow, fast] = [0, 100, 10_000_000].map(|tick| {
        run_on(LinuxHost::new().unwrap(), &source, &options, Duration::from_micros(tick)).0.output
    });
    assert!(still.contains("compiled f0\n"), "{still}");
    assert_eq!(still, slow);
    assert_eq!(still, fast);
}

/// Grants a number of requests, and refuses all later ones.
struct Miser {
    host: LinuxHost,
    grants: AtomicUsize,
}

impl Miser {
    fn grant(&self) -> Result<(), Refusal> {
        let left =
            self.grants.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
        left.map(|_| ()).map_err(|_| Refusal::OutOfMemory)
    }
}

// SAFETY: it does what `LinuxHost` does, or nothing.
unsafe impl Host for Miser {
    fn reservation(&self) -> NonNull<[u8]> {
        self.host.reservation()
    }

    fn page_bytes(&self) -> usize {
        self.host.page_bytes()
    }

    fn features(&self) -> CpuFeatures {
        self.host.features()
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        // SAFETY: the caller's promise is the same.
        self.grant().and_then(|()| unsafe { self.host.commit(pages, access) })
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal> {
        // SAFETY: the caller's promise is the same.
        self.grant().and_then(|()| unsafe { self.host.write_code(runs) })
    }
}

#[test]
fn a_host_that_refuses_memory_leaves_the_program_interpreted() {
    let source = include_str!("programs/invalidated_callee.lox");
    let runs = (0..30).map(|grants| {
        let host = Miser { host: LinuxHost::new().unwrap(), grants: grants.into() };
        let options = Options { threshold: common::WARM, ..Options::default() };
        let (behaviour, stats) = run_on(host, source, &options, Duration::ZERO);
        assert_eq!(
            (&*behaviour.output, behaviour.result),
            ("1000\n2000\n7000\n", Ok(())),
            "{grants}"
        );
        (stats.functions_compiled > 0, stats.compile_failures > 0)
    });
    let runs: Vec<_> = runs.collect();
    assert_eq!((runs[0], runs[runs.len() - 1]), ((false, true), (true, false)));
    assert!(runs.contains(&(true, true)));
}
