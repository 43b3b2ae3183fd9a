//! What the inliner decides over several compiles, and under limits that IR text cannot set.

use std::collections::HashMap;
use std::thread;

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{
    Block, Builder, Callee, CalleeInfo, Function, InlineRequest, Opcode, Otherwise, Point, Profile,
    Signature, Site, Type, TypeSet, Value,
};
use ripcord_core::{Code, Compiler, InlineLimits, Language, LanguageOperation, Options};
use ripcord_host_test::{Call, Harness, Program, TestLanguage, types};

const PRELUDE: &str =
    "boxing small(i32) -> traced types 0x2\ndeclare log(...i64) writes() may(interact)\n";
const DEFAULT_STEP: i64 = 10;

/// Offers every function of a text, and a native `mix_step(a, step = 10)` as IR.
struct Embedder {
    module: Module,
    infos: HashMap<&'static str, CalleeInfo>,
    /// The argument types of each body that was asked for.
    builds: Vec<Vec<TypeSet>>,
    compiler: Option<Compiler>,
}

impl Language for Embedder {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        TestLanguage.expand(b, operation)
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        let name = &*self.module.schema[callee].name;
        let parameters =
            || Some(self.module.definition(name)?.function.signature().parameters.len());
        self.infos.get(name).cloned().or_else(|| parameters().map(CalleeInfo::new))
    }

    fn build(&mut self, mut b: Builder<'_>, request: InlineRequest<'_>) {
        self.builds.push(request.arguments.into());
        if let Some(definition) = self.module.definition(&b.schema()[request.callee].name) {
            return b.copy_from(&definition.function);
        }
        let arguments = b.parameters(Block::ENTRY).to_vec();
        let step = arguments.get(1).copied().unwrap_or_else(|| b.i64(DEFAULT_STEP));
        let sum = b.add(arguments[0], step);
        b.ret(&[sum]);
    }
}

/// What became of a function.
struct Outcome {
    function: Function,
    code: Code,
    /// For each call, in the order of the decisions: its source position and the cause.
    decisions: Vec<String>,
}

impl Embedder {
    fn new(text: &str) -> Self {
        let mut module = Module::parse(&format!("{PRELUDE}{text}")).unwrap();
        module.schema = Program::link(module.clone()).schema;
        let compiler = Some(Compiler::new(Options::default()));
        Self { module, infos: HashMap::new(), builds: Vec::new(), compiler }
    }

    fn with_info(mut self, name: &'static str, info: CalleeInfo) -> Self {
        self.infos.insert(name, info);
        self
    }

    fn with_limits(mut self, limits: InlineLimits) -> Self {
        self.compiler().inlining.limits = limits;
        self
    }

    fn compiler(&mut self) -> &mut Compiler {
        self.compiler.as_mut().unwrap()
    }

    fn try_compile(&mut self, name: &str) -> Result<Outcome, ripcord_core::ir::Error> {
        let mut function = self.module.definition(name).unwrap().function.clone();
        let (schema, mut compiler) = (self.module.schema.clone(), self.compiler.take().unwrap());
        let code = compiler.compile(&mut function, &schema, self);
        let calls = compiler
            .log()
            .remarks()
            .iter()
            .filter(|remark| remark.call.is_some_and(|call| schema[call.callee].name != "log"));
        let decisions = calls.map(|remark| {
            format!(
                "{} {}",
                remark.position,
                remark.display(&schema).to_string().rsplit(": ").next().unwrap()
            )
        });
        let decisions = decisions.collect();
        self.compiler = Some(compiler);
        Ok(Outcome { function, code: code?, decisions })
    }

    fn compile(&mut self, name: &str) -> Outcome {
        self.try_compile(name).unwrap()
    }

    /// How many bodies a compile asks for.
    fn builds_for(&mut self, name: &str) -> usize {
        self.builds.clear();
        self.compile(name);
        self.builds.len()
    }

    /// The events of calling a function that has been compiled with inlining.
    fn run(&mut self, name: &str, arguments: &[u64]) -> String {
        let mut program = Program::link(self.module.clone());
        let place = program.functions.iter().position(|function| function.name() == name).unwrap();
        program.functions[place] = self.compile(name).function;
        run(&program, place, arguments)
    }
}

fn run(program: &Program, function: usize, arguments: &[u64]) -> String {
    let mut harness = Harness::new().unwrap();
    let report = harness.run(program, &[Call::new(function, arguments)], harness.options());
    report.unwrap().trace.to_string()
}

/// Calls of `log` that cost about so many bytes.
fn ballast(bytes: usize) -> String {
    "call log()\n".repeat(bytes / 12)
}

/// `large` never fits. `caller` passes it a small integer, and `other` anything.
fn with_a_large_callee(profile: Profile) -> Embedder {
    let text = format!(
        "function large(a: traced) {{\n{}return\n}}
        function caller() {{\n a = box small(1)\n call large(a)\n return\n}}
        function other(a: traced) {{\n call large(a)\n return\n}}",
        ballast(1000)
    );
    Embedder::new(&text).with_info("large", CalleeInfo { profile, ..CalleeInfo::new(1) })
}

#[test]
fn a_cost_is_remembered_for_each_set_of_argument_types() {
    let mut embedder = with_a_large_callee(Profile::Complete);
    for name in ["caller", "caller", "other", "other", "caller"] {
        assert_eq!(embedder.compile(name).decisions, ["0 it is too large"]);
    }
    assert_eq!(embedder.builds, [[types::SMALL], [TypeSet::ANY]]);
}

#[test]
fn a_cost_is_remembered_for_each_callee_and_each_number_of_arguments() {
    let text = "declare mix_step(...i64) -> i64 pure
        declare mix_more(...i64) -> i64 pure
        function one(a: i64) -> i64 {\n b = call mix_step(a)\n return b\n}
        function two(a: i64) -> i64 {\n b = call mix_step(a, a)\n return b\n}
        function other(a: i64) -> i64 {\n b = call mix_more(a)\n return b\n}";
    let info = CalleeInfo { arguments: 1..=2, profile: Profile::Complete, ..CalleeInfo::new(2) };
    let nothing_fits = InlineLimits { function_bytes: 0, ..InlineLimits::default() };
    let embedder = Embedder::new(text).with_limits(nothing_fits);
    let mut embedder = embedder.with_info("mix_step", info.clone()).with_info("mix_more", info);
    for builds in [1, 0] {
        assert_eq!(["one", "two", "other"].map(|name| embedder.builds_for(name)), [builds; 3]);
    }
}

#[test]
fn a_callee_that_is_too_large_for_any_type_fits_for_a_small_integer() {
    let text = format!(
        "function callee(a: traced) {{
            is_small = type_test a, 0x2\n branch is_small, done, slow
        slow:\n {}jump done
        done:\n return\n}}
        function caller(a: traced) {{
            b = box small(1)\n call callee(a) @1\n call callee(b) @2\n call callee(a) @3
            return\n}}",
        ballast(1000)
    );
    let info = CalleeInfo { profile: Profile::Complete, ..CalleeInfo::new(1) };
    let decisions = Embedder::new(&text).with_info("callee", info).compile("caller").decisions;
    assert_eq!(decisions, ["1 it is too large", "2 it fits", "3 it is too large"]);
}

#[test]
fn a_cost_is_within_half_and_twice_the_bytes_that_the_body_adds() {
    let parts = [
        "call log(a)",
        "x# = xor a, #\n y# = mul x#, a\n store [a + #], y#",
        "x# = load.i64 [a + #]\n y# = cmp lt x#, a\n s# = state(1, #) [a]\n guard y# at s#",
        "s# = state(1, #) [a]\n x# = checked sadd a, # at s#\n store [a + #], x#",
    ];
    for part in parts {
        let [few, many] = [2, 12].map(|copies| {
            let copy = |number: usize| part.replace('#', &(8 * number).to_string()) + "\n";
            let mut embedder = Embedder::new(&format!(
                "function callee(a: i64) {{\n{}return\n}}
                function caller(a: i64) {{\n s = state(0, 0) []\n call callee(a) at s\n return\n}}",
                (1..=copies).map(copy).collect::<String>()
            ));
            let bytes = embedder.compile("caller").code.bytes().len();
            assert_eq!(embedder.compiler().log().inlined_calls(), 1);
            let remarks = embedder.compiler().log().remarks();
            (remarks.iter().find_map(|remark| remark.call?.cost).unwrap() as usize, bytes)
        });
        let (cost, bytes) = (many.0 - few.0, many.1 - few.1);
        assert!((bytes / 2..=bytes * 2).contains(&cost), "{cost} for {bytes} bytes of {part}");
    }
}

#[test]
fn a_cost_from_a_partial_profile_is_not_remembered() {
    let mut embedder = with_a_large_callee(Profile::Partial);
    assert_eq!([(); 2].map(|()| embedder.builds_for("caller")), [1, 1]);
}

#[test]
fn a_redefined_callee_is_measured_again() {
    let mut embedder = with_a_large_callee(Profile::Complete);
    embedder.compile("caller");
    let smaller = Module::parse("function large(a: traced) {\n return\n}").unwrap();
    embedder.module.definitions[0] = smaller.definitions[0].clone();
    assert_eq!(embedder.compile("caller").decisions, ["0 it is too large"]);
    embedder.infos.get_mut("large").unwrap().version += 1;
    assert_eq!(embedder.compile("caller").decisions, ["0 it fits"]);
}

#[test]
fn compilers_on_several_threads_share_what_they_learn() {
    let mut last = with_a_large_callee(Profile::Complete);
    let costs = last.compiler().inlining.costs.clone();
    let work = || {
        let mut embedder = with_a_large_callee(Profile::Complete);
        embedder.compiler().inlining.costs = costs.clone();
        for name in ["caller", "other"].repeat(20) {
            assert_eq!(embedder.compile(name).decisions, ["0 it is too large"]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(["caller", "other"].map(|name| last.builds_for(name)), [0, 0]);
}

#[test]
fn the_function_budget_goes_to_the_hottest_calls() {
    let text = format!(
        "function work() {{\n{}return\n}}
        function caller() {{
            count 10\n call work() @1\n count 900\n call work() @2\n count 50\n call work() @3
            return\n}}
        function seldom() {{\n count 1000\n count 1\n call work()\n return\n}}",
        ballast(120)
    );
    let limits = InlineLimits { function_bytes: 300, ..InlineLimits::default() };
    let mut embedder = Embedder::new(&text).with_limits(limits);
    let expected = ["2 it fits", "3 it fits", "1 the function's budget is spent"];
    assert_eq!(embedder.compile("caller").decisions, expected);
    assert_eq!(embedder.run("caller", &[]).matches("call log()").count(), 30);
    assert_eq!(embedder.compile("seldom").decisions, ["0 the call is rare"]);
}

#[test]
fn a_call_within_a_callee_takes_its_turn_by_the_product_of_the_counts() {
    let decisions = |inner: u32| {
        let text = format!(
            "function work() {{\n{}return\n}}
            function wrapper() {{\n count 100\n count {inner}\n call work() @3\n return\n}}
            function caller() {{
                count 10\n count 900\n call wrapper() @1\n count 450\n call work() @2
                return\n}}",
            ballast(120)
        );
        let limits = InlineLimits { function_bytes: 200, ..InlineLimits::default() };
        Embedder::new(&text).with_limits(limits).compile("caller").decisions
    };
    assert_eq!(decisions(60), ["1 it fits", "3 it fits", "2 the function's budget is spent"]);
    assert_eq!(decisions(40), ["1 it fits", "2 it fits", "3 the function's budget is spent"]);
}

/// `caller` calls a function of about so many bytes so many times.
fn with_many_calls(bytes: usize, calls: usize) -> Embedder {
    let (ballast, calls) = (ballast(bytes), "call work()\n".repeat(calls));
    Embedder::new(&format!(
        "function work() {{\n{ballast}return\n}}\nfunction caller() {{\n{calls}return\n}}"
    ))
}

#[test]
fn only_tiny_bodies_go_past_the_budget_and_only_until_twice_that_is_spent() {
    let limits = InlineLimits { function_bytes: 50, ..InlineLimits::default() };
    for (bytes, fitting) in [(36, 3), (48, 1)] {
        let mut expected = ["0 the function's budget is spent"; 4];
        expected[..fitting].fill("0 it fits");
        let mut embedder = with_many_calls(bytes, expected.len()).with_limits(limits);
        assert_eq!(embedder.compile("caller").decisions, expected);
    }
}

#[test]
fn only_so_many_calls_are_judged_and_one_body_serves_those_that_are_alike() {
    let mut embedder = with_many_calls(0, 257);
    let decisions = embedder.compile("caller").decisions;
    assert_eq!(decisions[255..], ["0 it fits", "0 too many callees have been tried"]);
    assert_eq!(embedder.builds_for("caller"), 1);
}

#[test]
fn without_counts_a_call_in_a_loop_goes_first() {
    let text = format!(
        "function work() {{\n{}return\n}}
        function caller(again: bool) {{
            call work() @1\n jump head
        head:\n call work() @2\n branch again, head, done
        done:\n return\n}}",
        ballast(120)
    );
    let limits = InlineLimits { function_bytes: 200, ..InlineLimits::default() };
    let decisions = Embedder::new(&text).with_limits(limits).compile("caller").decisions;
    assert_eq!(decisions, ["2 it fits", "1 the function's budget is spent"]);
}

#[test]
fn a_chain_is_bounded_in_size_in_depth_and_in_slots() {
    let link = |number: u32| {
        let (next, ballast) = (number + 1, ballast(120));
        format!(
            "function f{number}() {{\n{ballast}s = state({number}, 0) [1, 2]\ncall f{next}() at s @{next}\nreturn\n}}\n"
        )
    };
    let text = (0..3).map(link).collect::<String>() + "function f3() {\n return\n}";
    let usual = InlineLimits::default();
    for (limits, rest) in [
        (usual, &["2 it fits", "3 it fits"][..]),
        (InlineLimits { chain_bytes: 200, ..usual }, &["2 its chain's budget is spent"]),
        (InlineLimits { depth: 2, ..usual }, &["2 it fits", "3 it is nested too deep"]),
        (InlineLimits { stack_slots: 5, ..usual }, &["2 its frame would be too deep in the stack"]),
    ] {
        let mut embedder = Embedder::new(&text).with_limits(limits);
        assert_eq!(embedder.compile("f0").decisions, [&["1 it fits"], rest].concat());
        assert_eq!(embedder.run("f0", &[]).matches("call log()").count(), 30);
    }
}

#[test]
fn a_body_that_suspends_is_refused_though_it_is_not_described_as_resumable() {
    let text = "declare pause(i64) = suspend
        function sleeps(buffer: i64) {\n call pause(buffer)\n return\n}
        function caller(buffer: i64) {\n call sleeps(buffer)\n return\n}";
    assert_eq!(Embedder::new(text).compile("caller").decisions, ["0 it is resumable"]);
}

#[test]
fn a_builtin_is_inlined_as_ir_with_defaults_for_missing_arguments() {
    let text = "declare mix_step(...i64) -> i64 pure
        function one(a: i64) -> i64 {\n b = call mix_step(a)\n return b\n}
        function two(a: i64) -> i64 {\n b = call mix_step(a, 2)\n return b\n}
        function wrong(a: i64) -> i64, i64 {
            b = call mix_step() @1\n c = call mix_step(a, a, a) @2\n return b, c\n}";
    let info = CalleeInfo { arguments: 1..=2, ..CalleeInfo::new(2) };
    let mut embedder = Embedder::new(text).with_info("mix_step", info);
    assert_eq!(embedder.run("one", &[5]), "return 15\n");
    assert_eq!(embedder.run("two", &[5]), "return 7\n");
    let expected = [
        "1 the call has too few arguments, and no default fills them",
        "2 the call has too many arguments",
    ];
    assert_eq!(embedder.compile("wrong").decisions, expected);
}

/// A callee with a large branch that ran so often in 1000 entries.
fn with_a_large_branch(count: u32) -> Embedder {
    Embedder::new(&format!(
        "function callee(rare: bool) -> i32 {{
            count 1000\n branch rare, side, main
        side:\n s = state(1, 8) [rare]\n count {count} at s\n {}return 2
        main:\n return 1\n}}
        function caller(rare: bool) -> i32 {{
            s = state(0, 3) [7]\n result = call callee(rare) at s\n return result\n}}",
        ballast(1000)
    ))
}

#[test]
fn a_rare_part_that_does_not_fit_becomes_an_exit_with_both_frames() {
    let mut embedder = with_a_large_branch(3);
    assert_eq!(embedder.run("caller", &[0]), "return 1\n");
    let events = embedder.run("caller", &[1]);
    assert!(events.contains("left_out resume (0@3 [7], 1@8 [true])\n"), "{events}");
}

#[test]
fn a_common_part_is_never_left_out() {
    assert_eq!(with_a_large_branch(300).compile("caller").decisions, ["0 it is too large"]);
}

#[test]
fn a_refused_or_faulty_callee_leaves_no_constant_or_assumption_behind() {
    let callee = |name: &str, end: &str| {
        format!(
            "function {name}() -> traced {{\n s = state(1, 0) []\n assume 9 at s\n {end}\n}}
            function calls_{name}() -> traced {{
                s = state(0, 0) []\n a = call {name}() at s\n return a\n}}\n"
        )
    };
    let text = callee("accepted", "return object(0x8)")
        + &callee("refused", "refuse_inlining \"no\"\n return object(0x8)")
        + &callee("faulty", "return object(0x8), object(0x10)");
    let mut embedder = Embedder::new(&text);
    let held = |Outcome { code, .. }| (code.objects().len(), code.assumptions().len());
    assert_eq!(held(embedder.compile("calls_accepted")), (1, 1));
    assert_eq!(held(embedder.compile("calls_refused")), (0, 0));
    assert!(embedder.try_compile("calls_faulty").is_err());
    assert_eq!(held(embedder.compile("calls_refused")), (0, 0));
}

#[test]
fn a_dispatch_tests_each_likely_key_in_turn_and_exits_on_any_other() {
    let (mut program, mut function) = (Program::default(), Function::new());
    let mut b =
        function.build(&program.schema, "pick", &Signature::new(&[Type::I64], &[Type::I64]));
    let (key, likely) = (b.parameters(Block::ENTRY)[0], [4, 9].map(|number| b.i64(number)));
    let otherwise = Otherwise::Exit(Site::at(b.state(Point::new(0, 1), &[key.into()])));
    for case in 0..likely.len() {
        let rest = b.dispatch(key, &likely[case..], otherwise);
        let result = b.i64(case as i64);
        b.ret(&[result]);
        rest.into_iter().for_each(|block| b.switch_to(block));
    }
    let opcodes = function
        .blocks()
        .flat_map(|block| function.body(block))
        .map(|&value| function[value].opcode);
    assert_eq!(opcodes.filter(|&opcode| opcode == Opcode::Guard).count(), 1);
    program.functions.push(function);
    assert_eq!([4, 9].map(|key| run(&program, 0, &[key])), ["return 0\n", "return 1\n"]);
    assert!(run(&program, 0, &[5]).starts_with("exit pick site0 guard resume (0@1 [5])"));
}
