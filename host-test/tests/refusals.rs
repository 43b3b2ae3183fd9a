//! The refusals that no text can provoke: misuse of the builder, foreign ids and wrong expansions.
//! The others are in `rir/refusals`.

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{
    AliasClass, Block, Builder, Error, Fault, Function, Memory, Opcode, Place, Point, Reason,
    Schema, Signature, Site, Slot, Type, Value, limits,
};
use ripcord_core::{Compiler, Language, LanguageOperation, Options};

const FOREIGN: &str = r#"
class fields: heap
boxing small(i32) -> traced types 1
declare fallible() -> i64 = native(0x1000) fails(0)
function f(a: traced) -> i32 {
    variable x: i64
    frame locals [x]
    stack buffer: 8
    jump next
next:
    b = unbox small(a)
    c = neg b
    d = neg c
    here = state(0, 0) []
    last: exit at here "a description"
}"#;

/// The refusal of a function of no arguments, which returns if `build` leaves its block open.
fn refusal(schema: &Schema, build: impl FnOnce(&mut Builder<'_>)) -> Error {
    let (mut compiler, mut function) = (Compiler::new(Options::default()), Function::new());
    let mut b = function.build(schema, "wrong", &Signature::default());
    build(&mut b);
    if b.current_block().is_some() {
        b.ret(&[]);
    }
    let error = compiler.compile(&mut function, schema, &mut ()).unwrap_err();
    function.build(schema, "right", &Signature::default()).ret(&[]);
    compiler.compile(&mut function, schema, &mut ()).expect("the compiler is still usable");
    error
}

fn fault(build: impl FnOnce(&mut Builder<'_>)) -> Fault {
    refusal(&Schema::new(), build).fault
}

#[test]
fn blocks_must_be_filled_once_and_to_their_end() {
    let left_open = refusal(&Schema::new(), |b| {
        let next = b.block();
        b.switch_to(next);
    });
    assert_eq!(
        left_open,
        Error { fault: Fault::Unterminated, place: Place::Block(Block::ENTRY), inlined: None }
    );
    let refilled = fault(|b| {
        b.ret(&[]);
        b.switch_to(Block::ENTRY);
    });
    assert_eq!(refilled, Fault::FilledTwice);
    let overrun = fault(|b| {
        b.ret(&[]);
        b.stack_pointer();
    });
    assert_eq!(overrun, Fault::OutsideBlock);
    let never_built = Compiler::new(Options::default()).verify(&Function::new(), &Schema::new());
    assert_eq!(never_built.unwrap_err().fault, Fault::Unterminated);
}

#[test]
fn an_opcode_of_another_family_is_refused() {
    for opcode in [Opcode::Add, Opcode::Call, Opcode::State, Opcode::Constant, Opcode::Switch] {
        let found = fault(|b| {
            let one = b.i64(1);
            b.unary(opcode, one);
        });
        assert_eq!(found, Fault::WrongOpcode, "{opcode:?}");
    }
}

#[test]
fn a_variable_is_a_slot_of_one_frame() {
    let found = fault(|b| {
        let variable = b.variable(Type::I64);
        b.frame(&[variable]);
        b.frame(&[variable]);
    });
    assert!(matches!(found, Fault::SlotTwice(_)), "{found}");
}

#[test]
fn a_call_that_can_fail_needs_a_state() {
    let schema = Module::parse(FOREIGN).unwrap().schema;
    let (callee, _) = schema.callees().next().unwrap();
    assert_eq!(refusal(&schema, |b| _ = b.call(callee, &[])).fault, Fault::MissingState);
}

#[test]
fn ids_of_another_function_or_schema_are_refused() {
    let Module { schema, definitions } = Module::parse(FOREIGN).unwrap();
    let (other, named) =
        (&definitions[0].function, |name| definitions[0].source.value(name).unwrap());
    let site = other[named("last")].site().unwrap();
    let (class, ..) = schema.alias_classes().next().unwrap();
    let (rule, _) = schema.box_rules().next().unwrap();
    let build = |kind, b: &mut Builder<'_>| {
        let zero = b.i64(0);
        match kind {
            "value" => b.store(AliasClass::ANY, zero, 0, named("d")),
            "block" => b.jump(other.blocks().last().unwrap(), &[]),
            "variable" => b.unset(other.variables().next().unwrap().0),
            "frame" => _ = b.snapshot(Point::default(), other.frames().next().unwrap(), 0),
            "stack slot" => _ = b.slot_address(other.stack_slots().next().unwrap().0),
            "site" => b.exit(site),
            "state" => b.exit(other[site].state.unwrap()),
            "symbol" => b.exit(Site::stateless(Reason::Raise).described(other[site].description)),
            "callee" => _ = b.call(schema.callees().next().unwrap().0, &[]),
            "alias class" => b.store(class, zero, 0, zero),
            _ => _ = b.state(Point::default(), &[Slot::Boxed(zero, rule)]),
        }
    };
    let of_function = ["value", "block", "variable", "frame", "stack slot", "site", "state"];
    for kind in of_function.into_iter().chain(["symbol", "callee", "alias class", "box rule"]) {
        assert_eq!(fault(|b| build(kind, b)), Fault::Unknown(kind));
    }
}

#[test]
fn states_nest_only_to_the_limit() {
    let mut deepest = None;
    let error = refusal(&Schema::new(), |b| {
        for _ in 0..=limits::STATE_DEPTH {
            deepest = Some(b.state(Point { parent: deepest, ..Point::default() }, &[]));
        }
    });
    assert_eq!(error.fault, Fault::Limit { what: "frames in a state", limit: limits::STATE_DEPTH });
    assert_eq!(error.place, Place::Instruction(deepest.unwrap().value()));
}

struct Expanding(fn(&mut Builder<'_>) -> Option<Value>);

impl Language for Expanding {
    fn expand(&mut self, builder: &mut Builder<'_>, _: LanguageOperation) -> Option<Value> {
        self.0(builder)
    }
}

#[test]
fn a_wrong_expansion_is_refused_at_the_operation() {
    let text = "declare may_collect() -> bool\nfunction f(a: traced) -> bool {\n b = type_test a, 1\n return b\n}";
    for mut language in [
        Expanding(|_| None),
        Expanding(|b| Some(b.i64(1))),
        Expanding(|b| {
            b.crash();
            Some(b.bool(true))
        }),
        Expanding(|b| {
            let truth = b.bool(true);
            let state = b.state(Point::default(), &[]);
            b.guard(truth, state);
            Some(truth)
        }),
        Expanding(|b| Some(b.call(b.schema().callees().next()?.0, &[]))),
    ] {
        let Module { schema, mut definitions } = Module::parse(text).unwrap();
        let mut compiler = Compiler::new(Options::default());
        let error =
            compiler.compile(&mut definitions[0].function, &schema, &mut language).unwrap_err();
        assert!(matches!(error.fault, Fault::Expansion(_) | Fault::Type { .. }), "{error}");
        assert_eq!(error.place, Place::Instruction(definitions[0].source.value("b").unwrap()));
    }
}

#[test]
fn nothing_else_may_lead_to_where_a_conditional_jump_goes_on() {
    let second_edge = fault(|b| {
        let (elsewhere, truth) = (b.block(), b.constant(Type::Bool, 1));
        b.jump_if(truth, elsewhere, &[]);
        let next = b.current_block().unwrap();
        b.ret(&[]);
        b.switch_to(elsewhere);
        b.jump(next, &[]);
    });
    assert_eq!(second_edge, Fault::EdgeToFallThrough);
}

#[test]
fn what_one_schema_allows_is_still_refused_under_another() {
    let mut generous = Schema::new();
    let class = generous.alias_class("fields", Memory::Heap).unwrap();
    generous.pin_register().unwrap();
    for (class, address) in [(class, Type::I64), (AliasClass::ANY, Type::I32)] {
        let (mut compiler, mut function) = (Compiler::new(Options::default()), Function::new());
        let verdicts = [&generous, &Schema::new()].map(|schema| {
            let mut b = function.build(schema, "load", &Signature::new(&[address], &[Type::I64]));
            let loaded = b.load(Type::I64, class, b.parameters(Block::ENTRY)[0], 0);
            b.ret(&[loaded]);
            compiler.verify(&function, schema).is_ok()
        });
        assert_eq!(verdicts, [true, false]);
    }
}

#[test]
fn an_error_is_explained_with_its_function_instruction_and_position() {
    use ripcord_core::ir::{CalleeInfo, Declaration, InlineRequest, Target};

    struct Careless;

    impl Language for Careless {
        fn describe(&mut self, _: ripcord_core::ir::Callee) -> Option<CalleeInfo> {
            Some(CalleeInfo::new(0))
        }

        fn build(&mut self, mut b: Builder<'_>, _: InlineRequest<'_>) {
            b.set_position(7);
            let narrow = b.i32(1);
            b.ret(&[narrow]);
        }
    }

    let (mut schema, signature) = (Schema::new(), Signature::new(&[], &[Type::I64]));
    let callee =
        schema.declare(Declaration::new("in\nner", signature.clone(), Target::Native(1))).unwrap();
    let [miscounted, inlined] = [1, 0].map(|arguments| {
        let (mut function, mut compiler) = (Function::new(), Compiler::new(Options::default()));
        let mut b = function.build(&schema, "outer", &signature);
        b.set_position(3);
        let zero = b.i64(0);
        let result = b.call(callee, &[zero][..arguments]);
        b.ret(&[result]);
        let error = compiler.compile(&mut function, &schema, &mut Careless).unwrap_err();
        compiler.explain(error, &function, &schema)
    });
    assert_eq!(miscounted, r#"in outer: `v1 = call "in\nner"(0) @3`: 1 values, expected 0"#);
    assert_eq!(inlined, r#"in "in\nner": `v1: return 1:i32 @7`: 1:i32 has type i32, expected i64"#);
}
