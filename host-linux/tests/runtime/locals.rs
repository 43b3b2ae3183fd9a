//! What a builder declares works as the schema's declarations do, through inlining and expansion, and only for its function.

use ripcord_core::ir::Type::{Counted, I8, I64, Traced};
use ripcord_core::ir::text::{Module, Printer};
use ripcord_core::ir::{
    AliasClass, Block, Builder, Callee, CalleeInfo, Declaration, Effects, Entry, Error, Fault,
    Field, Function, HeapContract, InlineRequest, ObjectKind, ObjectLayout, Opcode, Point, Profile,
    Signature, Site, Target, TypeSet, Value, limits,
};
use ripcord_core::runtime::{Outcome, Runtime};
use ripcord_core::{Code, Language, LanguageOperation, helper};

use crate::machine::{EXITED, Machine, data};

fn unary() -> Signature {
    Signature::new(&[I64], &[I64])
}

/// Calls function number `number`, and returns its result.
fn tail(mut b: Builder<'_>, number: u32, target: Target) {
    let (name, signature, x) = (format!("f{number}"), unary(), b.parameters(Block::ENTRY)[0]);
    let callee = b.declare(number, Declaration::new(name, signature, target));
    let state = b.state(Point::new(number, 0), &[]);
    let result = b.call_at(callee, &[x], state);
    b.ret(&[result]);
}

/// A language whose bodies and expansions are closures.
struct Bodies<'a> {
    build: &'a mut dyn FnMut(Builder<'_>, u32),
    expand: fn(&mut Builder<'_>) -> Option<Value>,
}

impl Language for Bodies<'_> {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        callee.key().map(|_| CalleeInfo { profile: Profile::Complete, ..CalleeInfo::new(1) })
    }

    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        let number = request.callee.key().unwrap();
        assert_eq!(b.schema()[request.callee].name, format!("f{number}"));
        (self.build)(b, number);
    }

    fn expand(&mut self, b: &mut Builder<'_>, _: LanguageOperation) -> Option<Value> {
        (self.expand)(b)
    }
}

/// Compiles a call of function 0, whose body and callees `build` gives.
fn inline(
    machine: &mut Machine,
    target: Target,
    mut build: impl FnMut(&mut Runtime, Builder<'_>, u32),
) -> Result<Code, Error> {
    let (Machine { runtime, schema, compiler, .. }, mut function) = (machine, Function::new());
    tail(function.build(schema, "outer", &unary()), 0, target);
    let build = &mut |b: Builder<'_>, number| build(runtime, b, number);
    compiler.compile(&mut function, schema, &mut Bodies { build, expand: |_| None })
}

fn entry(runtime: &mut Runtime) -> Target {
    Target::Entry(runtime.create_entry(None).unwrap())
}

fn exit_unless_zero(b: &mut Builder<'_>, description: &str) {
    let (x, zero, description) = (b.parameters(Block::ENTRY)[0], b.i64(0), b.intern(description));
    let state = b.state(Point::new(0, 0), &[]);
    b.guard_is(x, zero, Site::at(state).described(description));
}

fn log_descriptions(machine: &mut Machine) {
    machine.on_exit(|machine, exit| {
        let code = machine.runtime.code(exit.code).unwrap();
        machine.log = vec![code.text(exit.description, &machine.schema).into()];
        Outcome::value(EXITED)
    });
}

#[test]
fn inlined_bodies_declare_intern_and_make_entries() {
    let mut machine = Machine::new();
    let (leaf, first) = (machine.unary(|b, _| b.i64(5)), entry(&mut machine.runtime));
    let code = inline(&mut machine, first, |runtime, mut b, number| match number {
        0 => tail(b, 1, entry(runtime)),
        1 => {
            exit_unless_zero(&mut b, "f1 expected zero");
            tail(b, 2, Target::Entry(runtime.create_entry(Some(leaf)).unwrap()));
        }
        _ => {
            let reason = b.intern("it is a leaf");
            b.refuse_inlining(reason);
            tail(b, 3, entry(runtime));
        }
    });
    let log = machine.compiler.log().display(&machine.schema).to_string();
    assert!(log.contains(r#"of "f2" in "f1""#) && log.contains(r#""it is a leaf""#), "{log}");
    assert_eq!(machine.compiler.log().inlined_calls(), 2);

    let code = machine.install(code.unwrap());
    // The code must not depend on what the compiler still holds.
    machine.zero_or_exit();
    log_descriptions(&mut machine);
    assert_eq!([0, 1].map(|x| machine.run(code, &[x])), [5, EXITED]);
    assert_eq!(machine.log, ["f1 expected zero"]);
    assert_eq!(machine.schema.callees().count(), 1);
}

#[test]
fn a_kept_body_brings_its_declarations() {
    let (mut machine, mut kept) = (Machine::new(), Function::new());
    let leaf = machine.unary(|b, _| b.i64(5));
    let leaf = Target::Entry(machine.runtime.create_entry(Some(leaf)).unwrap());
    let mut b = kept.build(&machine.schema, "f0", &unary());
    exit_unless_zero(&mut b, "kept");
    tail(b, 1, leaf);
    machine.compiler.inlining.denied.insert(Callee::keyed(1));
    let first = entry(&mut machine.runtime);
    let code = inline(&mut machine, first, |_, b, _| b.copy_from(&kept)).unwrap();
    let code = machine.install(code);
    log_descriptions(&mut machine);
    assert_eq!([0, 1].map(|x| machine.run(code, &[x])), [5, EXITED]);
    assert_eq!(machine.log, ["kept"]);
}

#[test]
fn recursion_is_seen_through_a_key() {
    let mut machine = Machine::new();
    let itself = entry(&mut machine.runtime);
    inline(&mut machine, itself, |_, b, number| tail(b, number, itself)).unwrap();
    let log = machine.compiler.log();
    assert_eq!(log.inlined_calls(), 2);
    assert!(log.display(&machine.schema).to_string().contains("it is recursive"));
}

#[test]
fn a_cost_is_remembered_for_a_callee_and_not_for_the_next_with_its_key() {
    /// How many bodies were built, and how many inlined.
    fn attempt(machine: &mut Machine, target: Target, length: usize) -> (usize, usize) {
        let mut built = 0;
        let build = |_: &mut Runtime, mut b: Builder<'_>, _| {
            built += 1;
            let x = b.parameters(Block::ENTRY)[0];
            let power = (0..length).fold(x, |power, _| b.binary(Opcode::Mul, power, x));
            b.ret(&[power]);
        };
        inline(machine, target, build).unwrap();
        (built, machine.compiler.log().inlined_calls())
    }
    let machine = &mut Machine::new();
    let large = machine.runtime.create_entry(None).unwrap();
    assert_eq!([(); 2].map(|()| attempt(machine, Target::Entry(large), 500)), [(1, 0), (0, 0)]);
    machine.runtime.free_entry(large).unwrap();
    let small = machine.runtime.create_entry(None).unwrap();
    assert_eq!((small.index(), attempt(machine, Target::Entry(small), 1)), (large.index(), (1, 1)));

    for shared in [Target::Native(16), Target::Entry(Entry::numbered(0))] {
        assert_eq!([500, 1].map(|length| attempt(machine, shared, length)), [(1, 0), (1, 1)]);
    }
}

fn cell(name: &str) -> ObjectLayout {
    let fields = vec![Field { class: AliasClass::ANY, offset: 0, ty: I64 }];
    ObjectLayout { name: name.into(), ty: Traced, types: TypeSet::EMPTY, fields }
}

#[test]
fn an_exit_makes_a_removed_object_and_gives_its_key() {
    const KEY: u32 = limits::KEYS - 1;
    let mut machine = Machine::new();
    machine.schema.set_heap(HeapContract { late_allocation: true, ..<_>::default() }).unwrap();
    let code = machine.exiting(&[I64], |b, parameters| {
        let kind = b.object_kind(KEY, cell("cell"));
        [(); 2].map(|()| b.allocate(kind, parameters).into()).into()
    });
    machine.on_allocate(|machine, object| {
        assert_eq!((object.kind.key(), object.kind), (Some(KEY), ObjectKind::keyed(KEY)));
        Some(machine.heap.allocate(0))
    });
    machine.on_exit(|machine, exit| {
        Outcome::value(data(exit).iter().map(|object| machine.heap.payload(object.bits)).sum())
    });
    assert_eq!(machine.run(code, &[21]), 42);
}

#[test]
fn an_expansion_declares_its_helper_and_is_held_to_its_effects() {
    extern "C" fn allocate(machine: &mut Machine) -> u64 {
        machine.heap.allocate(0)
    }
    fn call_allocator(b: &mut Builder<'_>, effects: Effects) -> Option<Value> {
        let (callee, context) =
            (b.declare(9, helper!(allocate(_)).with_effects(effects)), b.context());
        let address = b.call(callee, &[context]);
        Some(b.bitcast(Traced, address))
    }
    let (mut machine, mut function) = (Machine::new(), Function::new());
    let mut compile = |expand| {
        let mut b = function.build(&machine.schema, "make", &Signature::new(&[I64], &[Traced]));
        let (kind, x) = (b.object_kind(9, cell("cell")), b.parameters(Block::ENTRY)[0]);
        let object = b.allocate(kind, &[x]);
        b.ret(&[object]);
        let language = &mut Bodies { build: &mut |_, _| {}, expand };
        machine.compiler.compile(&mut function, &machine.schema, language)
    };
    let refusal = compile(|b| call_allocator(b, Effects::UNKNOWN)).unwrap_err();
    assert!(matches!(refusal.fault, Fault::Expansion(_)), "{refusal}");
    let code = compile(|b| call_allocator(b, Effects::ALLOCATES)).unwrap();
    let code = machine.install(code);
    let object = machine.run(code, &[8]);
    assert_eq!(machine.heap.payload(object), 8);
}

#[test]
fn a_counted_result_that_nothing_names_is_still_released() {
    let (mut machine, mut function) = (Machine::new(), Function::new());
    let mut b = function.build(&machine.schema, "drop", &Signature::default());
    let signature = Signature::new(&[], &[I64, Counted]);
    let callee = b.declare(0, Declaration::new("make", signature, Target::Native(16)));
    b.call(callee, &[]);
    b.ret(&[]);
    // This language cannot expand the release.
    let refusal = machine.compiler.compile(&mut function, &machine.schema, &mut ()).unwrap_err();
    assert!(matches!(refusal.fault, Fault::Expansion(_)), "{refusal}");
}

#[test]
fn a_function_prints_with_its_declarations_and_reads_back() {
    let (mut machine, mut function) = (Machine::new(), Function::new());
    let mut b = function.build(&machine.schema, "outer", &unary());
    exit_unless_zero(&mut b, "not \"zero\"");
    let (kind, x) = (b.object_kind(4, cell("cell")), b.parameters(Block::ENTRY)[0]);
    b.allocate(kind, &[x]);
    let namesake = b.declare(70, Declaration::new("callback", unary(), Target::Native(16)));
    b.call(namesake, &[x]);
    machine.callback.call(&mut b, x);
    tail(b, 3, entry(&mut machine.runtime));
    machine.compiler.verify(&function, &machine.schema).unwrap();

    let text = Printer::new(&function, &machine.schema).with_declarations().to_string();
    for part in ["kind cell", "declare callback#1(i64)", "declare f3(i64)", r#""not \"zero\"""#] {
        assert!(text.contains(part), "{text}");
    }
    let module = Module::parse(&text).unwrap();
    assert_eq!(module.to_string(), text);
    machine.compiler.verify(&module.definitions[0].function, &module.schema).unwrap();
    assert_eq!(function.schema(&machine.schema)[namesake].target, Target::Native(16));
}

#[test]
fn wrong_declarations_and_those_of_an_earlier_function_are_refused() {
    let (mut machine, mut function) = (Machine::new(), Function::new());
    let mut verdict = |build: &dyn Fn(&mut Builder<'_>)| {
        let mut b = function.build(&machine.schema, "test", &Signature::default());
        build(&mut b);
        b.ret(&[]);
        let outcome = machine.compiler.compile(&mut function, &machine.schema, &mut ());
        outcome.map(drop).map_err(|error| error.fault)
    };
    let native =
        |parameters| Declaration::new("f", Signature::new(parameters, &[]), Target::Native(16));
    assert_eq!(verdict(&|b| _ = [(); 2].map(|()| b.declare(1, native(&[])))), Ok(()));
    assert_eq!(verdict(&|b| _ = b.call(Callee::keyed(1), &[])), Err(Fault::Unknown("callee")));
    let limit = Fault::Limit { what: "keys", limit: limits::KEYS as usize };
    assert_eq!(verdict(&|b| _ = b.declare(limits::KEYS, native(&[]))), Err(limit));
    let contradictions: [&dyn Fn(&mut Builder<'_>); 4] = [
        &|b| _ = [native(&[]), native(&[I64])].map(|callee| b.declare(1, callee)),
        &|b| _ = ["one", "other"].map(|name| b.object_kind(1, cell(name))),
        &|b| _ = b.declare(1, native(&[I8])),
        &|b| _ = b.object_kind(1, ObjectLayout { ty: I64, ..cell("cell") }),
    ];
    for build in contradictions {
        assert!(matches!(verdict(build), Err(Fault::Declaration(_))));
    }

    let first = entry(&mut machine.runtime);
    let redeclared = inline(&mut machine, first, |runtime, b, _| tail(b, 0, entry(runtime)));
    let error = redeclared.unwrap_err();
    assert!(
        matches!(error.fault, Fault::Declaration(_)) && error.inlined == Some(Callee::keyed(0))
    );
}
