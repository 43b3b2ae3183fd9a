//! The text form: what it prints, what it reads back and what it refuses.

use std::fmt::Write;

use ripcord_core::ir::text::{Cause, Constant, MAXIMUM_BYTES, Module, Printer};
use ripcord_core::ir::{
    AliasClass, Block, Declaration, Effects, Fault, Function, Memory, Opcode, Point, Schema,
    Signature, Site, Slot, Target, Type,
};

const EVERY_CONSTRUCT: &str = include_str!("rir/text/every_construct.rir");

fn reprint(text: &str) -> String {
    Module::parse(text).unwrap_or_else(|error| panic!("{error} in\n{text}")).to_string()
}

fn with_body(body: &str) -> String {
    format!("function f(x: i32, y: f64) {{\n{body}\nreturn\n}}\n")
}

fn refusal(text: &str) -> String {
    Module::parse(text).map(|module| module.to_string()).unwrap_err().to_string()
}

#[test]
fn every_construct_prints_as_it_was_written() {
    assert_eq!(reprint(EVERY_CONSTRUCT), EVERY_CONSTRUCT);
}

#[test]
fn line_ends_marks_tabs_and_comments_change_nothing() {
    for variant in [
        EVERY_CONSTRUCT.replace('\n', "\r\n"),
        EVERY_CONSTRUCT.replace('\n', "\r"),
        format!("\u{feff}{EVERY_CONSTRUCT}"),
        EVERY_CONSTRUCT.replace("    ", "\t").replace(" = ", "\t=\t"),
        EVERY_CONSTRUCT.trim_end().into(),
        EVERY_CONSTRUCT.replace('\n', " ; a \"comment (\n\n"),
        EVERY_CONSTRUCT.replace("[n, _,", "[\n n, ; the first\n _,"),
    ] {
        assert_eq!(reprint(&variant), EVERY_CONSTRUCT);
    }
}

#[test]
fn an_error_is_at_the_same_place_however_the_file_was_saved() {
    let text = with_body("    a = add x, missing");
    for variant in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text] {
        assert_eq!(refusal(&variant), "2:16: unknown value `missing`");
    }
}

#[test]
fn a_constant_takes_its_type_from_a_value_that_is_defined_later() {
    let text = "function f(x: i8) -> i8 {
        jump first
    second:
        c = sub 255, b
        return c
    first:
        b = neg x
        jump second
    }";
    let module = Module::parse(text).unwrap();
    let definition = &module.definitions[0];
    let c = &definition.function[definition.source.value("c").unwrap()];
    let constant = &definition.function[definition.function.operands(c)[0]];
    assert_eq!((c.ty, constant.ty, constant.bits()), (Type::I8, Type::I8, 0xff));
}

#[test]
fn named_constants_and_loose_spellings_print_in_the_usual_form() {
    let text = with_body("a = add x, limit\nlimit = 1_000:i32\nb = fadd 2, y\nc = add 0x10, 1:i8");
    assert!(
        reprint(&text).contains("a = add x, 1000\n    b = fadd 2.0, y\n    c = add 16:i8, 1\n")
    );
}

#[test]
fn keywords_can_name_values_and_labels() {
    let text = "function function(at: i64, box: i64, unsigned: bool, object: i64) -> i64 {
    add = add at, object
    state = state(0, 0) [box, unsigned, add]
    guard unsigned at state blame at
    jump cold(add)
cold(return: i64): cold
    return return
}
";
    assert_eq!(reprint(text), text);
}

#[test]
fn every_bit_pattern_reads_back_exactly() {
    let edges = (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1, u64::MAX << bit]);
    let scattered = (0..5000u64).map(|step| step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for bits in edges.chain(scattered).chain([0x7f80_0001, 0x7ff0_0000_0000_0001]) {
        for ty in Type::ALL {
            let constant = Constant { ty, bits: bits & ty.mask() };
            assert_eq!(Constant::parse(ty, &constant.to_string()), Ok(constant));
        }
    }
}

#[test]
fn a_single_is_rounded_once() {
    // Just above the midpoint of two singles, and exactly on it once rounded to a double.
    let read = Constant::parse(Type::F32, "1.000000059604644775390625000001").unwrap();
    assert_eq!(read.bits, 0x3f80_0001);
}

#[test]
fn a_wrong_instruction_is_refused_with_its_place_and_cause() {
    for (body, expected) in [
        ("a = frob x", "2:5: unknown opcode `frob`"),
        ("a = add x x", "2:11: expected `,`, found `x`"),
        ("a = add x,", "2:11: expected an operand, found the end of the line"),
        ("a = neg x, x", "2:10: expected the end of the line, found `,`"),
        ("a = add x, $", "2:12: unexpected character '$'"),
        ("é = add x, \u{1b}", "2:12: unexpected character '\\u{1b}'"),
        ("a = zext x", "2:10: expected `.` and the result's type, found `x`"),
        ("a = zext.i128 x", "2:10: expected a type, found `i128`"),
        ("a = cmp less x, x", "2:9: expected a condition, found `less`"),
        ("a = add x, 4294967296", "2:12: `4294967296` is not a value of type i32"),
        ("a = add x, -2147483649", "2:12: `-2147483649` is not a value of type i32"),
        ("a = add x, 1.5", "2:12: `1.5` is not a value of type i32"),
        ("a = add x, 12abc", "2:12: `12abc` is not a value of type i32"),
        ("a = add x, null", "2:12: `null` is not a value of type i32"),
        ("a = fadd y, 1e999", "2:13: `1e999` is not a value of type f64"),
        ("a = fadd y, 0x10", "2:13: `0x10` is not a value of type f64"),
        ("a = fadd y, nan(0x1)", "2:13: `nan(0x1)` is not a value of type f64"),
        (
            "a = load.i8 [0 + 2147483648]",
            "2:18: `2147483648` is not an offset that fits 32 signed bits",
        ),
        ("a = load.i8 [0 + x]", "2:18: expected an offset that fits 32 signed bits, found `x`"),
        ("a = address [0 + 1*3]", "2:20: expected a scale of 1, 2, 4 or 8, found `3`"),
        ("a = load.i8 [0] in heap", "2:20: unknown alias class `heap`"),
        ("a = neg x\na = neg x", "3:1: `a` is already defined at 2:1"),
        ("x = 5", "2:1: `x` is already defined at 1:12"),
        ("a = 5\na = neg x", "3:1: `a` is already defined at 2:1"),
        ("l:\njump l\nl:", "4:1: `l` is already defined at 2:1"),
        ("null = neg x", "2:1: expected a name for a value, found `null`"),
        ("a = mul 100:i8, a", "2:1: `a` is defined in terms of itself"),
        ("a = neg b\nb = neg a", "2:1: `a` is defined in terms of itself"),
        ("jump nowhere\nnext:", "2:6: unknown label `nowhere`"),
        ("call nothing()", "2:6: unknown function `nothing`"),
        ("a = box none(x)", "2:9: unknown box rule `none`"),
        ("set v, x", "2:5: unknown variable `v`"),
        ("a = load.i8 [slot(s)]", "2:19: unknown stack slot `s`"),
        ("s = state(0, 0) snapshot g(1)", "2:26: unknown frame `g`"),
        (
            "guard true",
            "2:11: expected a site: `at`, `because` or `via`, found the end of the line",
        ),
        ("guard true at x", "2:15: expected a state, found `x`"),
        ("guard true via s", "2:16: unknown site `s`"),
        ("guard true because custom(256)", "2:27: `256` is not a number below 256"),
        ("guard true because raise \"open", "2:26: the string does not end on its line"),
        ("guard true because raise \"\\q\"", "2:27: unknown escape in a string"),
        ("guard true because raise \"\\u{d800}\"", "2:27: unknown escape in a string"),
        ("a = neg x @-1", "2:12: `-1` is not a number that fits 32 unsigned bits"),
        ("a = allocate none()", "2:14: unknown object kind `none`"),
        ("s = state(0, 0) [] where x = []", "2:26: unknown removed object"),
        ("refuse_inlining why", "2:17: expected a string, found `why`"),
        ("crash", "3:1: the instruction follows its block's terminator"),
        ("a = neg x\nnext:", "1:10: the block has no terminator"),
        ("a = second_result x", "2:1: it must directly follow a call with two results"),
        ("variable v: i8\nframe g [v, v]", "3:13: v is already a slot of a frame"),
    ] {
        assert_eq!(refusal(&with_body(body)), expected, "{body}");
    }
}

#[test]
fn a_wrong_declaration_is_refused_with_its_place_and_cause() {
    for (text, expected) in [
        ("class a: heap\nclass a: heap", "2:7: `a` is already defined at 1:7"),
        ("declare a()\ndeclare \"a\"()", "2:9: `a` is already defined at 1:9"),
        ("function a() {\n}\nfunction a() {\n}", "3:10: `a` is already defined at 1:10"),
        ("declare a(...i64, i64)", "1:19: expected `)`, found `i64`"),
        ("declare a() -> i8, i8, i8", "1:9: too many results: the limit is 2"),
        ("kind a: counted types 0 []", "1:6: a counted object must have some type"),
        ("declare a(i64) steals(0)", "1:9: only a counted argument can be stolen"),
        (
            "declare a() -> counted borrowed()",
            "1:9: a borrowed result must be borrowed from some alias class",
        ),
        (
            "declare a() -> counted = entry(0) borrowed(*)",
            "1:9: compiled code returns owned references only",
        ),
        (
            "declare a() = suspend",
            "1:9: a suspension takes a buffer's address, and then what its function returns",
        ),
        ("declare a(i64) = suspend pure", "1:9: anything can happen during a suspension"),
        (
            "declare a(i64, ...counted)\ncounting release_many a",
            "2:10: a release writes counts, and can neither collect nor run the program's code",
        ),
        ("declare a() reads(b)", "1:19: unknown alias class `b`"),
        ("boxing a(traced) -> i64 types 1", "1:8: a box rule takes a raw value to a reference"),
        ("kind a: traced types 1 [8: i64, 12: i8]", "1:6: fields must be in order and apart"),
        ("pinned 4000000000", "1:8: too many pinned registers: the limit is 3"),
        (
            "function a() {",
            "1:15: expected an instruction, a label or `}`, found the end of the text",
        ),
    ] {
        assert_eq!(refusal(text), expected, "{text}");
    }
}

#[test]
fn a_text_past_the_limit_is_refused() {
    let cause = Module::parse(&" ".repeat(MAXIMUM_BYTES + 1)).unwrap_err().cause;
    assert!(matches!(cause, Cause::Refused { fault: Fault::Limit { .. }, .. }), "{cause}");
}

#[test]
fn damaged_text_is_refused_or_prints_as_something_that_reads_back() {
    let text = EVERY_CONSTRUCT;
    let mut accepted = 0;
    for cut in 0..text.len() {
        let (before, after) = text.split_at(cut);
        for damaged in [before.into(), format!("{before}{}", &after[1..])] {
            if let Ok(module) = Module::parse(&damaged) {
                let printed = module.to_string();
                assert_eq!(reprint(&printed), printed);
                accepted += 1;
            }
        }
    }
    assert!((1..text.len()).contains(&accepted), "{accepted}");
}

#[test]
fn large_ids_cost_no_memory_and_print_as_they_were() {
    let text = "function f(v4000000000: i64) {
b4000000000:
    v99999999999999999999999: exit because raise as site4000000000
}
";
    let module = Module::parse(text).unwrap();
    assert_eq!(module.definitions[0].function.value_count(), 2);
    assert_eq!(module.to_string(), text);
}

#[test]
fn a_long_chain_of_uses_before_definitions_needs_no_deep_stack() {
    const LINKS: usize = 100_000;
    let mut body = String::new();
    (0..LINKS).for_each(|link| writeln!(body, "a{link} = neg a{}", link + 1).unwrap());
    let module = Module::parse(&with_body(&format!("{body}a{LINKS} = neg x"))).unwrap();
    let definition = &module.definitions[0];
    assert_eq!(definition.function[definition.source.value("a0").unwrap()].ty, Type::I32);
}

#[test]
fn a_value_without_a_name_does_not_take_one_that_the_text_uses() {
    let printed = reprint("function f(v1: i64) {\nneg v1\nreturn\n}");
    assert!(printed.contains("v1_ = neg v1\n"), "{printed}");
}

/// Two callees of one name, an unused one, and a function that calls both.
fn built() -> (Schema, Function) {
    let mut schema = Schema::new();
    let [used, _] = ["used", "unused"].map(|name| schema.alias_class(name, Memory::Heap).unwrap());
    let effects = Effects { reads: used.set(), ..Effects::PURE };
    let [_, first, second] = ["unused", "two\nlines", "two\nlines"].map(|name| {
        let declaration = Declaration::new(name, Signature::default(), Target::Native(16));
        schema.declare(declaration.with_effects(effects)).unwrap()
    });
    let description = schema.intern("\" as x");
    let mut function = Function::new();
    let mut b = function.build(&schema, "}", &Signature::new(&[Type::Bool], &[]));
    let (flag, _, last) = (b.parameters(Block::ENTRY)[0], b.block(), b.block());
    b.call(first, &[]);
    b.call(second, &[]);
    let seven = b.i32(7);
    let state = b.state(Point::new(1, 2), &[Slot::Dead, seven.into()]);
    b.site(Site::at(state));
    let site = b.guard(flag, Site::at(state).described(description));
    b.jump(last, &[]);
    b.switch_to(last);
    b.exit(site);
    (schema, function)
}

#[test]
fn a_built_function_prints_with_its_real_ids_and_only_what_it_uses() {
    let expected = r##"class used: heap
declare "two\nlines"() = native(0x10) reads(used) writes() may()
declare "two\nlines"#1() = native(0x10) reads(used) writes() may()

function "}"(v0: bool) {
b0:
    v1: call "two\nlines"()
    v2: call "two\nlines"#1()
    v4 = state(1, 2) [_, 7:i32]
    v5: guard v0 at v4 "\" as x" as site1
    v6: jump b2
b2:
    v7: exit via site1
}
"##;
    let (schema, function) = built();
    assert_eq!(Printer::new(&function, &schema).with_declarations().to_string(), expected);
    assert_eq!(reprint(expected), expected);
}

#[test]
fn a_whole_module_with_namesakes_reads_back() {
    let (schema, function) = built();
    let printed = Module::new(schema, [function.clone(), function]).to_string();
    assert!(printed.contains("declare unused()") && printed.contains("function \"}\"#1("));
    assert_eq!(reprint(&printed), printed);
}

#[test]
fn a_text_can_use_repeat_and_hide_the_declarations_of_a_given_schema() {
    let base = Module::parse("declare same(i8)\ndeclare hidden(i8)\ndeclare given()").unwrap();
    let body = with_body("call same(1)\ncall hidden(1)\ncall given()");
    let text = format!("declare same(i8)\ndeclare hidden(f32)\n{body}");
    let module = Module::parse_with(&text, base.schema).unwrap();
    assert_eq!(module.schema.callees().count(), 4);
    assert!(module.to_string().contains("call same(1)\n    call hidden#1(1.0)\n    call given()"));
}

#[test]
fn a_function_full_of_foreign_ids_still_prints() {
    let other = Module::parse(EVERY_CONSTRUCT).unwrap();
    let foreign = &other.definitions[0];
    let value = foreign.source.value("last").unwrap();
    let state = foreign.function.as_state(foreign.source.value("inner").unwrap()).unwrap();
    let (callee, _) = other.schema.callees().last().unwrap();
    let (rule, _) = other.schema.box_rules().last().unwrap();

    let (schema, mut function) = (Schema::new(), Function::new());
    assert_eq!(Printer::new(&function, &schema).to_string(), "function \"\"() {\n}\n");
    let mut b = function.build(&schema, "f", &Signature::default());
    b.call_at(callee, &[value], state);
    for &opcode in Opcode::ALL {
        b.unary(opcode, value);
        b.binary(opcode, value, value);
    }
    b.box_value(rule, value);
    b.get(foreign.function.variables().last().unwrap().0);
    b.snapshot(Point::default(), foreign.function.frames().next().unwrap(), usize::MAX);
    b.load(Type::Void, AliasClass::ANY, value, 0);
    b.jump(foreign.function.blocks().last().unwrap(), &[value]);
    let printer = Printer::new(&function, &schema);
    let printed = printer.with_declarations().to_string();
    assert!(printed.contains(&format!("call {callee}({value})")), "{printed}");
    assert!(printed.contains(&format!("jump b4({value})")), "{printed}");
    assert!(printed.contains(": return ?\n"), "{printed}");
}

#[test]
fn the_manual_lists_every_opcode_with_its_meaning() {
    let manual = include_str!("../../docs/reference/opcodes.md");
    let (_, rest) =
        manual.split_once("| Opcode | Form | Meaning |\n| --- | --- | --- |\n").unwrap();
    let row = |opcode: &Opcode| {
        format!("| `{}` | {:?} | {} |\n", opcode.name(), opcode.form(), opcode.meaning())
    };
    let expected: String = Opcode::ALL.iter().map(row).collect();
    let table = rest.split_inclusive('\n').take_while(|line| line.starts_with('|'));
    assert!(table.collect::<String>() == expected, "the table should be:\n{expected}");
}
