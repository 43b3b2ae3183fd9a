//! What a language is told of the frames that it has published already.

use std::collections::BTreeMap;

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{Builder, Condition, Value, VisibleFrame};
use ripcord_core::{Compiler, Language, LanguageOperation, Options, Passes};

const DECLARATIONS: &str = "declare look() = native(0x1000) publishes_frames
    declare trace() = native(0x1000) may(trace) publishes_frames
    declare make() -> counted = native(0x1000)
";

/// Notes each publication under its innermost position. A drop calls `look` on one of two paths.
#[derive(Default)]
struct Recorder(BTreeMap<u32, String>);

/// The function, the position and the slots, each as `=` if it stands and `w` if it must be written.
fn describe(frame: &VisibleFrame) -> String {
    let letter = |&stands: &bool| if stands { '=' } else { 'w' };
    let header: String = [frame.is_standing, frame.has_same_position].iter().map(letter).collect();
    format!("{header}[{}]", frame.unchanged.iter().map(letter).collect::<String>())
}

impl Language for Recorder {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        if let LanguageOperation::PublishFrames(frames) = operation {
            let list = frames.list(b);
            let described: Vec<_> = list.iter().map(describe).collect();
            self.0.insert(list.last()?.position, described.join(" "));
        } else if let LanguageOperation::Drop(object, _) = operation {
            let (last, done, null) = (b.cold_block(), b.block(), b.constant_like(object, 0));
            let is_last = b.compare(Condition::Equal, object, null);
            b.branch(is_last, last, done);
            b.switch_to(last);
            b.call(b.schema().callees().next()?.0, &[]);
            b.continue_in(done);
        }
        Some(b.context())
    }
}

fn publications(body: &str) -> Vec<String> {
    let text = format!(
        "{DECLARATIONS}function f(a: i64, b: i64, c: bool, r: traced) {{\n{body}\nreturn\n}}"
    );
    let mut module = Module::parse(&text).unwrap();
    let mut compiler = Compiler::new(Options { passes: Passes::empty(), ..Options::default() });
    let mut recorder = Recorder::default();
    compiler.compile(&mut module.definitions[0].function, &module.schema, &mut recorder).unwrap();
    recorder.0.into_values().collect()
}

#[test]
fn frames_stand_as_far_as_their_functions_agree() {
    let body = "outer = state(0, 9) [a]
        s1 = state(1, 1) [a, b, r] parent outer \n call look() at s1
        s2 = state(1, 2) [a, a, r, b] parent outer \n call look() at s2
        s3 = state(2, 3) [a] parent outer \n call look() at s3
        s4 = state(0, 4) [a] \n call look() at s4
        s5 = state(2, 5) [a] parent outer \n call look() at s5
        other = state(3, 9) [a]
        s6 = state(2, 6) [a] parent other \n call look() at s6";
    let expected =
        ["ww[w] ww[www]", "==[=] =w[=www]", "==[=] ww[w]", "=w[=]", "=w[=] ww[w]", "ww[w] ww[w]"];
    assert_eq!(publications(body), expected);
}

#[test]
fn a_publication_without_slots_leaves_none_standing() {
    let body = "s1 = state(0, 1) [a] \n call look() at s1
        s2 = state(0, 2) [a] \n call trace() at s2
        s3 = state(0, 3) [a] \n call look() at s3";
    assert_eq!(publications(body), ["ww[w]", "=w[]", "=w[w]"]);
}

#[test]
fn a_finalizer_on_a_cold_path_counts() {
    let body = "object = call make()
        s1 = state(0, 1) [a, a, a] \n call look() at s1
        s2 = state(0, 2) [a, b, b] \n drop object at s2
        s3 = state(0, 3) [a, a, b] \n call look() at s3";
    assert_eq!(publications(body), ["ww[www]", "=w[=ww]", "=w[=ww]"]);
}

#[test]
fn a_loop_keeps_what_its_entry_and_its_back_edge_agree_on() {
    let body = "s1 = state(0, 1) [a, a, a] \n call look() at s1
        jump head(a)
    head(i: i64):
        s2 = state(0, 2) [a, a, i] \n call look() at s2
        next = add i, 1
        s3 = state(0, 3) [a, b, i] \n call look() at s3
        branch c, head(next), done
    done:";
    assert_eq!(publications(body), ["ww[www]", "=w[=ww]", "=w[=w=]"]);
}

/// The change at the bottom must travel up through every back edge, one for each pass.
#[test]
fn a_change_reaches_the_top_of_any_chain_of_back_edges() {
    for links in 1..12 {
        let link = |n| format!("l{n}:\n branch c, l{}, l{}\n", n - 1, n + 1);
        let body = format!(
            "s1 = state(0, 1) [a, a] \n call look() at s1 \n jump l0
            l0: \n branch c, l1, done \n {}
            l{links}: \n s2 = state(0, 2) [a, b] \n call look() at s2 \n jump l{}
            done: \n s3 = state(0, 3) [a, a] \n call look() at s3",
            (1..links).map(link).collect::<String>(),
            links - 1
        );
        assert_eq!(publications(&body)[2], if links < 6 { "=w[=w]" } else { "ww[ww]" }, "{links}");
    }
}

#[test]
fn slots_past_the_limit_are_always_written() {
    let slots = ["a"; 70].join(", ");
    let body = format!("s = state(0, 1) [{slots}] \n call look() at s \n call look() at s");
    assert_eq!(publications(&body), [format!("==[{}{}]", "=".repeat(62), "w".repeat(8))]);
}
