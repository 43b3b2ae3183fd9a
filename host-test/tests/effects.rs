//! What each operation says that it reads, writes, steals and borrows.

use ripcord_core::ir::text::Module;
use ripcord_core::ir::{AliasSet, Effects, Function, May, Memory, ResultOwnership, Schema, Value};

const TEXT: &str = "
class fields: heap
class items: heap
class arguments: private
boxing tagged(i32) -> counted types 1
boxing heap(f64) -> traced types 2 allocates
declare unstated(counted) -> counted
declare pack(counted, counted, ...counted) -> counted = indirect_native reads() writes() may() steals(0, 2, 3)
declare lookup(counted) -> counted reads(fields, items) writes() may() borrowed(items)

function f(a: counted, ok: bool) -> counted {
    here = state(0, 0) []
    check: guard ok at here
    sum = checked sadd 1, 2 at here
    field = load.counted [a + 8] in fields
    item: store [a + 16], field in items
    anywhere: store [a], 0
    tagged = box tagged(1)
    allocated = box heap(1.0)
    unknown = call unstated(a)
    packed = call pack(0x1000, a, a, a, a, a)
    found = call lookup(a)
    end: return a
}";

struct Sample(Module);

impl Sample {
    fn new() -> Self {
        Self(Module::parse(TEXT).unwrap())
    }

    fn find(&self, name: &str) -> (&Function, &Schema, Value) {
        let definition = &self.0.definitions[0];
        (&definition.function, &self.0.schema, definition.source.value(name).unwrap())
    }

    fn class(&self, name: &str) -> AliasSet {
        self.0.schema.alias_classes().find(|class| class.2 == name).unwrap().0.set()
    }

    fn effects(&self, name: &str) -> Effects {
        let (function, schema, value) = self.find(name);
        function.effects(schema, &function[value])
    }

    fn stolen(&self, name: &str) -> Vec<usize> {
        let (function, schema, value) = self.find(name);
        let operands = 0..function.operands(&function[value]).len();
        operands.filter(|&operand| function.steals(schema, value, operand)).collect()
    }

    fn owner(&self, name: &str) -> Option<ResultOwnership> {
        let (function, schema, value) = self.find(name);
        function.result_ownership(schema, value)
    }
}

#[test]
fn effects_follow_the_class_the_callee_and_the_box_rule() {
    let it = Sample::new();
    assert_eq!(it.effects("field"), Effects { reads: it.class("fields"), ..Effects::PURE });
    assert_eq!(it.effects("item"), Effects { writes: it.class("items"), ..Effects::PURE });
    assert_eq!(it.effects("anywhere").writes, AliasSet::ALL);
    assert_eq!(it.effects("found").reads, it.class("fields") | it.class("items"));
    assert!(!it.effects("found").reads.intersects(it.class("arguments")));
    assert_eq!(it.effects("unknown"), Effects::UNKNOWN);
    assert_eq!(it.effects("tagged"), Effects::PURE);
}

#[test]
fn a_check_writes_nothing_and_an_allocation_may_collect_invisibly() {
    let it = Sample::new();
    assert_eq!([it.effects("check"), it.effects("sum")], [Effects::PURE; 2]);
    assert!(it.effects("allocated").may.contains(May::COLLECT));
    assert!(!it.effects("allocated").is_visible());
}

#[test]
fn user_code_clobbers_every_heap_class_but_not_the_arguments() {
    let mut it = Sample::new();
    let later = it.0.schema.alias_class("later", Memory::Heap).unwrap();
    assert!(Effects::USER_CODE.writes.contains(it.class("fields") | it.class("items") | later));
    assert!(!Effects::USER_CODE.writes.intersects(it.class("arguments")));
}

#[test]
fn stores_returns_and_declared_arguments_steal() {
    let it = Sample::new();
    assert_eq!(it.stolen("item"), [1]);
    assert_eq!(it.stolen("end"), [0]);
    // The callee's address is operand zero.
    assert_eq!(it.stolen("packed"), [1, 3, 4]);
    assert_eq!([it.stolen("unknown"), it.stolen("anywhere"), it.stolen("field")], [[]; 3]);
}

#[test]
fn a_result_is_owned_or_says_where_it_is_borrowed_from() {
    let it = Sample::new();
    assert_eq!(it.owner("field"), Some(ResultOwnership::Borrowed(it.class("fields"))));
    assert_eq!(it.owner("found"), Some(ResultOwnership::Borrowed(it.class("items"))));
    assert_eq!([it.owner("packed"), it.owner("tagged")], [Some(ResultOwnership::Owned); 2]);
    assert_eq!([it.owner("allocated"), it.owner("sum")], [None; 2]);
}
