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
    let sample = Sample::new();
    assert_eq!(sample.effects("field"), Effects { reads: sample.class("fields"), ..Effects::PURE });
    assert_eq!(sample.effects("item"), Effects { writes: sample.class("items"), ..Effects::PURE });
    assert_eq!(sample.effects("anywhere").writes, AliasSet::ALL);
    assert_eq!(sample.effects("found").reads, sample.class("fields") | sample.class("items"));
    assert!(!sample.effects("found").reads.intersects(sample.class("arguments")));
    assert_eq!(sample.effects("unknown"), Effects::UNKNOWN);
    assert_eq!(sample.effects("tagged"), Effects::PURE);
}

#[test]
fn a_check_writes_nothing_and_an_allocation_may_collect_invisibly() {
    let sample = Sample::new();
    assert_eq!([sample.effects("check"), sample.effects("sum")], [Effects::PURE; 2]);
    assert!(sample.effects("allocated").may.contains(May::COLLECT));
    assert!(!sample.effects("allocated").is_visible());
}

#[test]
fn user_code_clobbers_every_heap_class_but_not_the_arguments() {
    let mut sample = Sample::new();
    let later = sample.0.schema.alias_class("later", Memory::Heap).unwrap();
    assert!(
        Effects::USER_CODE.writes.contains(sample.class("fields") | sample.class("items") | later)
    );
    assert!(!Effects::USER_CODE.writes.intersects(sample.class("arguments")));
}

#[test]
fn stores_returns_and_declared_arguments_steal() {
    let sample = Sample::new();
    assert_eq!(sample.stolen("item"), [1]);
    assert_eq!(sample.stolen("end"), [0]);
    // The callee's address is operand zero.
    assert_eq!(sample.stolen("packed"), [1, 3, 4]);
    assert_eq!(
        [sample.stolen("unknown"), sample.stolen("anywhere"), sample.stolen("field")],
        [[]; 3]
    );
}

#[test]
fn a_result_is_owned_or_says_where_it_is_borrowed_from() {
    let sample = Sample::new();
    assert_eq!(sample.owner("field"), Some(ResultOwnership::Borrowed(sample.class("fields"))));
    assert_eq!(sample.owner("found"), Some(ResultOwnership::Borrowed(sample.class("items"))));
    assert_eq!([sample.owner("packed"), sample.owner("tagged")], [Some(ResultOwnership::Owned); 2]);
    assert_eq!([sample.owner("allocated"), sample.owner("sum")], [None; 2]);
}
