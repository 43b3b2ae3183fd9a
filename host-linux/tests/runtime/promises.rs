//! The checking mode. Each test runs IR once with a promise kept, and once with it broken.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;

use ripcord_core::Language;
use ripcord_core::ir::text::{Module, UNLINKED};
use ripcord_core::ir::{
    AliasClass, Assumption, Builder, Callee, CalleeInfo, Condition, InlineRequest,
    LanguageOperation, Opcode, Type, TypeSet, Value,
};
use ripcord_core::runtime::{CodeId, EnterError};

use crate::machine::Machine;

/// The type of odd words. Any other reference points to a word that holds its type.
const SMALL: u64 = 0x2;
/// The language has no code to test for these.
const UNTESTABLE: TypeSet = TypeSet(0x44);

/// A small number is shifted left by one within 32 bits, which loses its top bit.
/// Every allocation and release calls `helper`, and every other function is inlined.
struct Toy<'a>(&'a Module);

impl Toy<'_> {
    fn call_helper(&self, b: &mut Builder<'_>) -> Value {
        let (helper, _) =
            self.0.schema.callees().find(|declared| declared.1.name == "helper").unwrap();
        let arguments = [b.context(), b.i64(0)];
        b.call(helper, &arguments)
    }
}

impl Language for Toy<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        Some(match operation {
            LanguageOperation::TypeTest(_, UNTESTABLE) => return None,
            LanguageOperation::TypeTest(value, TypeSet(types)) => {
                let (done, word) = (b.block_with(&[Type::I64]), b.bitcast(Type::I64, value));
                let (tag, small) = (b.binary_immediate(Opcode::And, word, 1), b.i64(SMALL as i64));
                let is_small = b.compare_immediate(Condition::NotEqual, tag, 0);
                b.jump_if(is_small, done, &[small]);
                let (is_null, null) = (b.compare_immediate(Condition::Equal, word, 0), b.i64(1));
                b.jump_if(is_null, done, &[null]);
                let header = b.load(Type::I64, AliasClass::ANY, value, 0);
                b.jump(done, &[header]);
                b.switch_to(done);
                let common = b.binary_immediate(Opcode::And, b.parameters(done)[0], types.into());
                b.compare_immediate(Condition::NotEqual, common, 0)
            }
            LanguageOperation::Box(raw, _) => {
                let shifted = b.binary_immediate(Opcode::Shl, raw, 1);
                let wide = b.zero_extend(Type::I64, shifted);
                let tagged = b.binary_immediate(Opcode::Or, wide, 1);
                b.bitcast(Type::Traced, tagged)
            }
            LanguageOperation::Unbox(boxed, _) => {
                let word = b.bitcast(Type::I64, boxed);
                let shifted = b.binary_immediate(Opcode::Shr, word, 1);
                b.truncate(Type::I32, shifted)
            }
            LanguageOperation::Allocate(_) => {
                let address = self.call_helper(b);
                b.bitcast(Type::Traced, address)
            }
            LanguageOperation::Retain(value, _) => value,
            LanguageOperation::Release(..) => self.call_helper(b),
            _ => return None,
        })
    }

    fn leaves_uninitialized(&self, class: AliasClass) -> bool {
        self.0.schema.alias_classes().any(|declared| (declared.0, declared.2) == (class, "spare"))
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        let body = &self.0.definition(&self.0.schema[callee].name)?.function;
        Some(CalleeInfo::new(body.signature().parameters.len()))
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        builder
            .copy_from(&self.0.definition(&self.0.schema[request.callee].name).unwrap().function);
    }
}

/// A machine with the first function of a text installed. Each declared callee calls the machine's `on_call`.
struct Checked {
    machine: Machine,
    code: CodeId,
}

impl Checked {
    fn new(text: &str) -> Self {
        let mut machine = Machine::new();
        machine.compiler.options.check_promises = true.into();
        let code = install(&mut machine, text);
        Self { machine, code }
    }

    #[track_caller]
    fn keeps(&mut self, arguments: &[u64]) {
        let outcome = self.machine.enter(self.code, arguments);
        assert!(outcome.is_ok() && self.machine.log.is_empty(), "{:?}", self.machine.log);
    }

    /// `start` is the message without the sentence that explains the promise.
    #[track_caller]
    fn breaks(&mut self, arguments: &[u64], start: &str) {
        assert_eq!(self.machine.enter(self.code, arguments), Err(EnterError::Abandoned));
        let [message] = &std::mem::take(&mut self.machine.log)[..] else {
            panic!("not one report")
        };
        assert_eq!(message.split_once(". ").unwrap().0, start);
    }
}

fn install(machine: &mut Machine, text: &str) -> CodeId {
    let mut module = Module::parse(text).unwrap();
    let callback = machine.schema.callees().next().unwrap().1.target;
    for (callee, declaration) in module.schema.clone().callees() {
        if declaration.target == UNLINKED {
            module.link(callee, callback);
        }
    }
    let mut function = module.definitions[0].function.clone();
    let code = machine.compiler.compile(&mut function, &module.schema, &mut Toy(&module));
    machine.install(code.unwrap())
}

/// Two words of memory, and their address.
fn object(first: u64) -> (Rc<[Cell<u64>; 2]>, u64) {
    let words = Rc::new([Cell::new(first), Cell::new(0)]);
    let address = words.as_ptr() as u64;
    (words, address)
}

/// Makes the helper write its argument, unless that is zero, into the first word of a new object.
fn written_by_helper(checked: &mut Checked, first: u64) -> u64 {
    let (words, address) = object(first);
    checked.machine.on_call(move |_, argument| {
        words[0].set(if argument == 0 { first } else { argument });
        0
    });
    address
}

const TWO_CLASSES: &str = "class fields: heap\nclass items: heap\n";

#[test]
fn a_forwarded_load_is_compared_by_its_bits() {
    let mut checked = Checked::new(&format!(
        "{TWO_CLASSES} function f(p: i64, q: i64, x: f64) -> f64 {{
            store [p], x in fields @1
            store [q], -0.0 in items @2
            y = load.f64 [p] in fields @3
            return y
        }}"
    ));
    let ((_p, p), (_q, q)) = (object(0), object(0));
    checked.keeps(&[p, q, f64::NAN.to_bits()]);
    checked.keeps(&[p, p, (-0f64).to_bits()]);
    assert_eq!(checked.machine.enter(checked.code, &[p, p, 0]), Err(EnterError::Abandoned));
    assert_eq!(
        checked.machine.log,
        [
            "in f @3: broken promise `aliasing` of fields. Memory changes only by a store in its class, a call that \
          declares that write, or a collection that `plain` and `non_moving` allow for."
        ]
    );
}

#[test]
fn a_store_that_was_removed_as_redundant_is_checked() {
    let mut checked = Checked::new(&format!(
        "{TWO_CLASSES} function f(p: i64, q: i64) {{
            store [p], 1 in fields @1
            store [q], 2 in items @2
            store [p], 1 in fields @3
            return
        }}"
    ));
    let ((_p, p), (_q, q)) = (object(0), object(0));
    checked.keeps(&[p, q]);
    checked.breaks(&[p, p], "in f @3: broken promise `aliasing` of fields");
}

#[test]
fn a_load_must_not_see_a_store_that_was_removed_as_overwritten() {
    let mut checked = Checked::new(&format!(
        "{TWO_CLASSES} function f(p: i64, q: i64) -> i16 {{
            store [p + 4], 1:i32 in fields @1
            x = load.i16 [q] in items @2
            store [p + 4], 2:i32 in fields @3
            return x
        }}"
    ));
    let (_p, p) = object(0);
    [2, 8].into_iter().for_each(|offset| checked.keeps(&[p, p + offset]));
    for offset in 3..8 {
        checked.breaks(&[p, p + offset], "in f @2: broken promise `overlap` of items");
    }
}

#[test]
fn a_reference_must_point_to_its_objects_start() {
    let mut checked = Checked::new(
        "class fields: heap
        function f(p: traced, q: traced) -> i64 {
            a = load.i64 [p + 8] in fields @1
            store [q], 7 in fields @2
            b = load.i64 [p + 8] in fields @3
            return b
        }",
    );
    let (_p, p) = object(0);
    checked.keeps(&[p, p]);
    checked.breaks(&[p, p + 8], "in f @3: broken promise `aliasing` of fields");
}

#[test]
fn a_callee_or_a_collection_may_change_only_what_is_declared() {
    for (declarations, promise) in [
        ("class words: heap\ndeclare helper(i64, i64) -> i64 writes() may(interact)", "aliasing"),
        ("class words: immutable\ndeclare helper(i64, i64) -> i64 may(interact)", "immutable"),
        (
            "class words: heap\nheap plain(words)\ndeclare helper(i64, i64) -> i64 writes() may(collect)",
            "aliasing",
        ),
        (
            "class words: heap\nheap non_moving\ndeclare helper(i64, i64) -> i64 writes() may(collect)",
            "aliasing",
        ),
    ] {
        let mut checked = Checked::new(&format!(
            "{declarations}
            function f(p: i64, x: i64) -> i64 {{
                a = load.i64 [p] in words @1
                r = call helper(pinned(0), x) @2
                b = load.i64 [p] in words @3
                return b
            }}"
        ));
        let p = written_by_helper(&mut checked, 5);
        checked.keeps(&[p, 0]);
        checked.breaks(&[p, 6], &format!("in f @3: broken promise `{promise}` of words"));
    }
}

/// A loop in an inlined callee, which loads a word, does `middle`, and then writes through another class.
fn looping(middle: &str) -> Checked {
    Checked::new(&format!(
        "{TWO_CLASSES} function outer(p: i64, q: i64, n: i64) -> i64 {{
            here = state(0, 0) []
            sum = call inner(p, q, n) at here @1
            return sum
        }}
        function inner(p: i64, q: i64, n: i64) -> i64 {{
            here = state(1, 0) []
            jump head(n, 0)
        head(left: i64, sum: i64):
            x = load.i64 [p] in fields @7
            larger = add sum, x
            {middle}
            store [q], left in items @9
            fewer = sub left, 1
            more = cmp gt fewer, 0
            branch more, head(fewer, larger), done
        done:
            return larger
        }}"
    ))
}

#[test]
fn a_hoisted_or_carried_load_is_checked_and_names_its_inlined_function() {
    for middle in ["", "store [p], larger in fields @8"] {
        let (mut checked, (_p, p), (_q, q)) = (looping(middle), object(100), object(0));
        assert_eq!(checked.machine.compiler.log().inlined_calls(), 1);
        checked.keeps(&[p, q, 5]);
        checked.breaks(&[p, p, 5], "in inner @7: broken promise `aliasing` of fields");
    }
}

#[test]
fn an_exchange_must_overwrite_what_was_known() {
    let mut checked = Checked::new(&format!(
        "{TWO_CLASSES} declare helper(i64, i64) -> i64 writes(*scratch) may()
        function f(p: i64, q: i64, x: i64) {{
            store [p], 0:counted in fields @1
            store [q], x in items @2
            old = exchange [p], 0:counted in fields @3
            return
        }}"
    ));
    let (_p, p) = object(0);
    checked.keeps(&[p, p, 0]);
    checked.breaks(&[p, p, 16], "in f @3: broken promise `aliasing` of fields");
}

#[test]
fn a_numbered_call_is_made_again_and_any_other_only_once() {
    let mut checked = Checked::new(
        "declare helper(i64, i64) -> i64 pure
        function f(step: i64) -> i64 {
            a = call helper(pinned(0), step) @1
            b = call helper(pinned(0), step) @2
            sum = add a, b
            return sum
        }",
    );
    let total = Rc::new(Cell::new(0));
    let seen = Rc::clone(&total);
    checked.machine.on_call(move |_, step| total.replace(total.get() + step));
    checked.keeps(&[0]);
    checked.breaks(&[1], "in f @2: broken promise `pure` of helper");
    assert_eq!(seen.get(), 2);
}

#[test]
fn a_boolean_in_memory_is_zero_or_one() {
    let mut checked =
        Checked::new("function f(p: i64) -> bool {\n b = load.bool [p] @4\n return b\n}");
    let ((_one, one), (_two, two)) = (object(1), object(2));
    checked.keeps(&[one]);
    checked.breaks(&[two], "in f @4: broken promise `boolean`");
}

#[test]
fn a_reference_must_survive_its_encoding() {
    for (encoding, good, bad) in
        [("tagged 0x7 tag 0x1", 0x1008, 0x1004), ("compressed shift 3", 0x1008, 1 << 40)]
    {
        let mut checked = Checked::new(&format!(
            "pinned 2\nclass slots: heap {encoding}
            function f(p: i64, r: traced) {{\n store [p], r in slots @5\n return\n}}"
        ));
        let (_p, p) = object(0);
        checked.keeps(&[p, good]);
        checked.breaks(&[p, bad], "in f @5: broken promise `encoding` of slots");
    }
}

#[test]
fn a_counted_store_must_find_no_count_unless_its_class_is_uninitialized() {
    let storing = |class| {
        Checked::new(&format!(
            "class {class}: heap\ncounting null 0x1 uncounted 0x2
            function f(p: i64, r: counted) {{\n store [p], r in {class} @6\n return\n}}"
        ))
    };
    let (mut checked, (_r, r), (_old, old)) = (storing("fields"), object(0x8), object(0x8));
    let [null, small, full, garbage] = [0, 3, old, 0x10].map(object);
    checked.keeps(&[null.1, r]);
    checked.keeps(&[small.1, r]);
    checked.breaks(&[full.1, r], "in f @6: broken promise `vacant` of fields");
    storing("spare").keeps(&[garbage.1, r]);
}

#[test]
fn has_type_is_tested_if_the_language_can() {
    let promising = |types: u32| {
        Checked::new(&format!("function f(r: traced) {{\n has_type r, {types} @2\n return\n}}"))
    };
    let (_record, record) = object(0x8);
    promising(0x8).keeps(&[record]);
    promising(0x8).breaks(&[3], "in f @2: broken promise `has_type`");
    promising(UNTESTABLE.0).keeps(&[3]);
}

#[test]
fn unbox_needs_a_box() {
    let mut checked = Checked::new(
        "boxing int(i32) -> traced types 0x2
        function f(r: traced) -> i32 {\n n = unbox int(r) @3\n return n\n}",
    );
    checked.keeps(&[3]);
    checked.breaks(&[0], "in f @3: broken promise `unbox` of int");
}

#[test]
fn a_box_is_checked_even_if_it_cancels() {
    let boxing = |types| {
        Checked::new(&format!(
            "boxing int(i32) -> traced types {types}
            function f(n: i32) -> i32 {{\n r = box int(n) @1\n m = unbox int(r) @2\n return m\n}}"
        ))
    };
    boxing(0x2).keeps(&[7]);
    boxing(0x2).breaks(&[1 << 31], "in f @1: broken promise `inverse` of int");
    boxing(0x8).breaks(&[7], "in f @1: broken promise `box_types` of int");
}

#[test]
fn a_new_object_has_its_kinds_types() {
    let mut checked = Checked::new(
        "class fields: heap\nkind point: traced types 0x8 [8: i64 in fields]
        declare helper(i64, i64) -> i64 writes(*scratch) may(collect)
        function f() -> i64 {\n p = allocate point(4) @1\n x = load.i64 [p + 8] in fields @2\n return x\n}",
    );
    let (words, address) = object(0x8);
    checked.machine.on_call(move |_, _| address);
    checked.keeps(&[]);
    words[0].set(0x10);
    checked.breaks(&[], "in f @1: broken promise `kind_types` of point");
}

#[test]
fn a_type_test_that_was_reused_or_decided_is_made_again() {
    for first in ["before = type_test r, 0x8", "has_type r, 0x8"] {
        let mut checked = Checked::new(&format!(
            "heap stable_types 0xffffffff\ndeclare helper(i64, i64) -> i64
            function f(r: traced, x: i64) -> bool {{
                {first} @1
                ignored = call helper(pinned(0), x) @2
                after = type_test r, 0x8 @3
                return after
            }}"
        ));
        let r = written_by_helper(&mut checked, 0x8);
        checked.keeps(&[r, 0]);
        checked.breaks(&[r, 0x10], "in f @3: broken promise `stable_types`");
    }
}

/// Calls a helper with these effects, while it holds a reference.
fn calling(heap: &str, may: &str, helper: fn(&mut Machine)) -> Checked {
    let mut checked = Checked::new(&format!(
        "{heap}\ndeclare helper(i64, i64) -> i64 may({may})
        function f(r: traced) -> traced {{
            here = state(0, 0) [r]
            ignored = call helper(pinned(0), 0) at here @8
            return r
        }}"
    ));
    checked.machine.on_call(move |machine, _| {
        helper(machine);
        0
    });
    checked
}

#[test]
fn a_call_must_declare_what_its_helper_does_to_the_runtime() {
    type Helper = fn(&mut Machine);
    let collect: Helper = |machine| _ = machine.collect();
    let invalidate: Helper = |machine| _ = machine.runtime.invalidate(Assumption(1));
    let walk: Helper = |machine| assert_eq!(machine.thread.compiled_frames().count(), 1);
    let trace: Helper =
        |machine| machine.thread.compiled_frames().for_each(|frame| _ = frame.source_frames());
    for (helper, enough, too_little, promise) in [
        (collect, &["collect"][..], &["", "invalidate, inspect, trace, interact"][..], "collect"),
        (invalidate, &["invalidate"], &["", "collect, inspect, trace, interact"], "invalidate"),
        (walk, &["collect", "invalidate", "inspect", "trace"], &["", "interact"], "walk"),
        (trace, &["inspect", "trace"], &["", "collect, invalidate"], "trace"),
    ] {
        enough.iter().for_each(|may| calling("", may, helper).keeps(&[0]));
        for may in too_little {
            let mut checked = calling("", may, helper);
            let held = checked.machine.heap.allocate(1);
            checked.breaks(&[held], &format!("in f @8: broken promise `{promise}` of helper"));
        }
    }
}

#[test]
fn every_call_on_the_stack_must_declare_it() {
    let mut checked = calling("", "collect", |machine| _ = machine.collect());
    let address = checked.machine.runtime.address(checked.code).unwrap();
    for (may, is_enough) in [("collect", true), ("trace", false)] {
        checked.code = install(
            &mut checked.machine,
            &format!(
                "declare callee(traced) -> traced = indirect_compiled may({may})
                function caller(code: i64) {{\n r = call callee(code, null) @2\n return\n}}"
            ),
        );
        match is_enough {
            true => checked.keeps(&[address]),
            false => checked.breaks(&[address], "in caller @2: broken promise `collect` of callee"),
        }
    }
}

#[test]
fn another_thread_may_invalidate_under_any_call() {
    let mut checked = calling("", "", |machine| {
        let runtime = &mut machine.runtime;
        thread::scope(|scope| {
            scope.spawn(|| runtime.invalidate(Assumption(1)).unwrap());
        });
    });
    checked.keeps(&[0]);
}

#[test]
fn a_heap_that_is_declared_not_to_move_must_not() {
    let mut checked = calling("heap non_moving", "collect", |machine| _ = machine.collect());
    checked.keeps(&[0]);
    let held = checked.machine.heap.allocate(1);
    checked.breaks(&[held], "in f @8: broken promise `non_moving` of helper");
}

#[test]
fn a_release_must_not_enter_compiled_code() {
    let mut checked = Checked::new(
        "declare helper(i64, i64) -> i64 writes(*scratch) may()
        function f(r: counted) {\n adopt r @1\n return @2\n}",
    );
    checked.keeps(&[8]);
    let finalizer = install(&mut checked.machine, "function finalizer() {\n return\n}");
    checked.machine.on_call(move |machine, _| machine.run(finalizer, &[]));
    checked.breaks(&[8], "in f @2: broken promise `release` of helper");
}
