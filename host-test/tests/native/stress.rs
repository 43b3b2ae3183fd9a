//! A forced exit must leave from a point that the program really reaches.

use std::num::NonZero;

use ripcord_core::Options;
use ripcord_core::ir::{
    AliasClass, Arithmetic, Builder, Condition, Point, Reason, Schema, Signature, Site, State,
    Type, Value,
};
use ripcord_host_test::{Call, Harness, Program};

use crate::{agree, function};

#[test]
fn a_forced_exit_does_not_overtake_a_fault() {
    type User = fn(&mut Builder<'_>, Value, Value, State) -> Value;
    let users: [User; 2] = [
        |b, loaded, other, state| {
            let holds = b.compare(Condition::Below, loaded, other);
            b.guard(holds, state);
            other
        },
        |b, loaded, other, state| b.checked(Arithmetic::SignedAdd, other, loaded, state),
    ];
    let mut harness = Harness::new().unwrap();
    for user in users {
        let (schema, signature) = (Schema::new(), Signature::new(&[Type::I64; 2], &[Type::I64]));
        let main = function(&schema, "main", &signature, |b, parameters| {
            let site = b.site(Site::stateless(Reason::Raise));
            let loaded = b.faulting_load(Type::I64, AliasClass::ANY, parameters[0], 8, site);
            let state = b.state(Point::new(0, 1), &[]);
            let result = user(b, loaded, parameters[1], state);
            b.ret(&[result]);
        });
        let program = Program { schema, functions: vec![main], ..Program::default() };
        let call = Call { stress: NonZero::new(1), ..Call::new(0, &[0, 5]) };
        let options = Options { stress: true, ..harness.options() };
        let trace = agree(&mut harness, &program, &[call], options).to_string();
        assert!(trace.starts_with("exit main site0 raise unwind"), "{trace}");
    }
}
