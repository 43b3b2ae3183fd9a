//! What the harness shows of optimized code, and cases that need some passes off or a used compiler.

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{
    Builder, Callee, CalleeInfo, InlineRequest, Language, LanguageOperation, Opcode, TypeSet, Value,
};
use ripcord_core::{Cause, Compiler, Options, Passes, Remark, Verdict};
use ripcord_host_test::{Call, Failure, Harness, Program, Report, TestLanguage, types};

const PRELUDE: &str = "class bump: scratch
class fields: heap
boxing small(i32) -> traced types 0x2
kind node: traced types 0x10 [8: traced in fields]
declare allocate() -> traced reads(*scratch) writes(*scratch) may(collect)
declare log(traced) writes() may(interact)
";

/// The program in a text, with every function offered for inlining that another calls.
fn program(text: &str) -> Program {
    let mut program = Program::link(Module::parse(&format!("{PRELUDE}{text}")).unwrap());
    for callee in program.schema.callees().map(|declared| declared.0).collect::<Vec<_>>() {
        program.offer(callee);
    }
    program
}

/// Calls the last function.
fn run(program: &Program, arguments: &[u64], passes: Passes) -> Result<Report, Failure> {
    let mut harness = Harness::new().unwrap();
    let call = Call::new(program.functions.len() - 1, arguments);
    harness.run(program, &[call], Options { passes, ..harness.options() })
}

#[test]
fn an_object_keeps_its_name_whether_it_was_made_early_or_at_the_exit() {
    let program = program(
        "function main(ok: bool) {
            shown = allocate node(null)
            call log(shown)
            first = allocate node(shown)
            second = allocate node(null)
            store [second + 8], second in fields
            here = state(0, 1) [second, first, shown]
            guard ok at here
            return
        }",
    );
    for (passes, rebuilt) in [(Passes::empty(), 0), (Passes::all(), 2)] {
        let report = run(&program, &[0], passes).unwrap();
        assert_eq!(report.tally.rebuilt_objects, rebuilt);
        assert_eq!(
            report.trace.to_string(),
            "call log(object(1)) where object(1) = node(null)\n\
             exit main site0 guard resume (0@1 [object(2), object(3), object(1)]) where \
             object(2) = node(object(2)), object(3) = node(object(1)), object(1) = node(null)\n\
             return\n"
        );
    }
}

#[test]
fn an_exit_of_a_callee_is_the_same_whether_or_not_that_was_inlined() {
    let program = program(
        "function callee(ok: bool) {
            here = state(1, 2) [ok]
            guard ok at here
            return
        }
        function main(ok: bool) {
            here = state(0, 1) [7]
            call callee(ok) at here
            call log(null)
            return
        }",
    );
    for (passes, inlined) in [(Passes::empty(), 0), (Passes::all(), 1)] {
        let report = run(&program, &[0], passes).unwrap();
        assert_eq!(report.tally.inlined_exits, inlined);
        assert_eq!(
            report.trace.to_string(),
            "exit main callee guard resume (0@1 [7], 1@2 [false])\nreturn\n"
        );
    }
}

#[test]
fn a_broken_promise_of_a_type_has_no_meaning() {
    let program = program("function main(a: traced) {\n has_type a, 0x2\n return\n}");
    let outcome = run(&program, &[0], Passes::all());
    assert!(
        matches!(&outcome, Err(Failure::Undefined(message)) if message.contains("promised")),
        "{outcome:?}"
    );
}

#[test]
fn a_stack_check_that_stays_needs_the_state_of_the_call() {
    let program = program(
        "function callee(deep: bool) {
            branch deep, check, done
        check:
            here = state(1, 2) []
            check_stack at here
            jump done
        done:
            return
        }
        function main(deep: bool) {
            call callee(deep)
            return
        }",
    );
    let remarks = run(&program, &[1], Passes::all()).unwrap().remarks;
    let verdicts: Vec<_> = remarks
        .iter()
        .filter(|remark| remark.call.is_some())
        .map(|decision| decision.verdict)
        .collect();
    assert_eq!(verdicts, [Verdict::Refused]);
}

#[test]
fn a_join_whose_parameter_lives_on_is_not_bypassed_after_its_successor_was() {
    let program = program(
        "function main(a: bool, b: bool) -> bool {
            here = state(0, 1) []
            branch a, join(true), join(b)
        join(truth: bool):
            jump test(truth)
        test(copy: bool):
            branch copy, yes(copy), no
        yes(result: bool):
            return result
        no:
            return truth
        }",
    );
    for (arguments, expected) in [([1, 0], "return true\n"), ([0, 0], "return false\n")] {
        assert_eq!(run(&program, &arguments, Passes::CLEAN).unwrap().trace.to_string(), expected);
    }
}

/// So many instructions that no pass removes, from `x0` to the `x` with that number.
fn squarings(count: usize) -> String {
    (0..count).map(|index| format!("x{} = mul x{index}, x{index}\n", index + 1)).collect()
}

/// The same number, of which an eighth depend on `start` alone. That makes a loop of any size worth peeling.
fn partly_invariant(count: usize) -> String {
    let invariant = count / 8;
    if invariant == 0 {
        return squarings(count);
    }
    let variant = count - invariant - 1;
    let powers = squarings(invariant).replace("x0", "start").replace('x', "xk");
    format!("{powers}{}x{count} = add x{variant}, xk{invariant}\n", squarings(variant))
}

/// The log of a loop with an invariant guard, whose `body` leads from `x0` to the `x` with the number `size`.
fn remarks_on_loop(body: &str, size: usize) -> Vec<Remark> {
    let program = program(&format!(
        "function main(ok: bool, start: i64) -> i64 {{
            jump head(start)
        head(x0: i64):
            here = state(0, 1) [x0]
            guard ok at here
            {body}again = cmp ne x{size}, 1
            branch again, head(x{size}), done
        done:
            return x0
        }}"
    ));
    run(&program, &[1, 1], Passes::all()).unwrap().remarks
}

#[test]
fn a_loop_is_peeled_only_if_that_saves_a_sixteenth_of_it() {
    for (size, is_peeled) in [(13, true), (14, false)] {
        let remarks = remarks_on_loop(&squarings(size), size);
        assert_eq!(remarks.iter().any(|remark| remark.pass == Passes::PEEL), is_peeled);
    }
}

#[test]
fn a_large_loop_is_not_peeled() {
    for (size, is_refused) in [(590, false), (600, true)] {
        let remarks = remarks_on_loop(&partly_invariant(size), size);
        let peeling = remarks.iter().find(|remark| remark.pass == Passes::PEEL).unwrap();
        assert_eq!(peeling.cause == Cause::Core("its loop is too large"), is_refused);
        assert_eq!(remarks.iter().any(|said| said.verdict == Verdict::Hoisted), !is_refused);
    }
}

/// The source positions of the guards that leave their loops, in two loops within each other. The outer one has
/// `outer` in its body, the inner one has `size` instructions, and `after` follows both.
fn hoisted_from_nest(outer: &str, size: usize, after: &str) -> Vec<u32> {
    let program = program(&format!(
        "function main(a: bool, b: bool, c: bool, start: i64) -> i64 {{
            jump outer(start)
        outer(y: i64):
            here = state(0, 1) [y]
            guard a at here @1
            {outer}
        before:
            jump inner(y)
        inner(x0: i64):
            is_done = cmp eq x0, 1
            branch is_done, latch, body
        body:
            there = state(0, 2) [x0]
            guard b at there @2
            {}jump inner(x{size})
        latch:
            again = cmp ne y, 1
            next = mul y, y
            branch again, outer(next), after
        after:
            {after}
            return start
        }}",
        partly_invariant(size)
    ));
    let remarks = run(&program, &[1, 1, 1, 1], Passes::all()).unwrap().remarks;
    let hoisted = remarks.iter().filter(|remark| remark.verdict == Verdict::Hoisted);
    let mut positions: Vec<_> = hoisted.map(|said| said.position).collect();
    positions.sort();
    positions
}

#[test]
fn a_large_nest_has_only_its_inner_loop_peeled() {
    assert_eq!(hoisted_from_nest("jump before", 300, ""), [1, 2, 2]);
    assert_eq!(hoisted_from_nest("jump before", 340, ""), [2]);
}

#[test]
fn the_edges_of_a_nest_count_towards_its_size() {
    let switch = |cases: usize| {
        let cases: Vec<_> = (0..cases).map(|key| format!("join({key})")).collect();
        format!(
            "switch y, before, [{}]\njoin(key: i64):\nsame = cmp ne key, y\nguard same at here\njump before",
            cases.join(", ")
        )
    };
    assert_eq!(hoisted_from_nest(&switch(10), 1, ""), [1, 2, 2]);
    assert_eq!(hoisted_from_nest(&switch(500), 1, ""), [2]);
}

#[test]
fn a_loop_in_a_peeled_iteration_does_not_take_the_budget_of_later_ones() {
    let large_loop = |number: usize| {
        let body = partly_invariant(500).replace('x', &format!("z{number}_"));
        format!(
            "jump head{number}(start)
            head{number}(z{number}_0: i64):
                state{number} = state(0, 3) [z{number}_0]
                skips{number} = cmp eq z{number}_0, 1
                branch skips{number}, done{number}, body{number}
            body{number}:
                guard c at state{number} @3
                {body}jump head{number}(z{number}_500)
            done{number}:
            "
        )
    };
    let after: String = (0..4).map(large_loop).collect();
    assert_eq!(hoisted_from_nest("jump before", 300, &after), [1, 2, 3, 3, 3, 3]);
}

#[test]
fn a_function_of_more_than_200_instructions_keeps_its_entry_poll() {
    let mut harness = Harness::new().unwrap();
    for (size, has_poll) in [(200, false), (201, true)] {
        let last = size - ["state", "poll", "return"].len();
        let program = program(&format!(
            "function main(x0: i64) -> i64 {{
                here = state(0, 0) [x0]\n poll at here\n {}return x{last}\n}}",
            squarings(last)
        ));
        let main = &harness.compile(&program, harness.options()).unwrap().0.functions[0];
        let mut values = main.blocks().flat_map(|block| main.body(block));
        assert_eq!(values.any(|&value| main[value].opcode == Opcode::Poll), has_poll);
    }
}

/// Notes the argument types that it is told of.
struct Listener<'a>(&'a Program, Vec<TypeSet>);

impl Language for Listener<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        self.0.expand(b, operation)
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.0.describe(callee)
    }

    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        self.1.extend(request.arguments);
        self.0.build(b, request);
    }
}

#[test]
fn argument_types_do_not_outlast_their_function() {
    let program = program(
        "function callee(a: traced) {\n return\n}
        function known(a: traced) {\n here = state(0, 1) []\n has_type a, 0x2\n call callee(a)\n return\n}
        function unknown(a: traced) {\n call callee(a)\n return\n}",
    );
    let (mut compiler, mut listener) =
        (Compiler::new(Options::default()), Listener(&program, Vec::new()));
    for (function, passes) in program.functions[1..].iter().zip([Passes::all(), Passes::INLINE]) {
        compiler.options.passes = passes;
        compiler.compile(&mut function.clone(), &program.schema, &mut listener).unwrap();
    }
    assert_eq!(listener.1, [types::SMALL, TypeSet::ANY]);
}

#[test]
fn hints_and_drops_do_not_make_a_loop_too_large_to_peel() {
    let is_peeled = |filler: &str| {
        let text = format!(
            "function main(ok: bool, more: bool, r: counted) {{
                jump head
            head:
                here = state(0, 1) [r]
                guard ok at here
                {}
                branch more, head, done
            done:
                return
            }}",
            filler.repeat(700)
        );
        let mut program = program(&text);
        let mut compiler = Compiler::new(Options::default());
        compiler.compile(&mut program.functions[0], &program.schema, &mut TestLanguage).unwrap();
        let mut remarks = compiler.log().remarks().iter();
        remarks.any(|remark| remark.pass == Passes::PEEL && remark.verdict == Verdict::Changed)
    };
    assert!(is_peeled("has_type r, 0x18\n drop r at here\n"));
    assert!(!is_peeled("call log(null)\n"));
}
