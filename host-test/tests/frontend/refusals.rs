//! Malformed bytecode, and translations that depart from their descriptions.

use ripcord_core::Compiler;
use ripcord_core::frontend::{Description, Flow, FrameBuilder, Shape};
use ripcord_core::ir::{Function, Schema, Signature, Type};

type Describe = fn(&mut Description) -> &mut Description;

fn flow(code: &[Describe]) -> Result<Flow, String> {
    let flow = Flow::new(Shape::new(code.len(), 2), |position, op| _ = code[position](op));
    flow.map_err(|error| error.to_string())
}

#[test]
fn malformed_bytecode_is_refused_with_its_position() {
    let (nop, end): (Describe, Describe) = (|op| op, |op| op.ends());
    let cases: &[(&[Describe], &str)] = &[
        (&[], "0: it runs past the end of the code"),
        (&[nop, nop], "1: it runs past the end of the code"),
        (&[nop, |op| op.length(2).ends()], "1: it runs past the end of the code"),
        (&[|op| op.length(usize::MAX)], "0: it runs past the end of the code"),
        (&[|op| op.length(0)], "0: an instruction cannot have a length of zero"),
        (&[nop, |op| op.jumps_to(2)], "1: it leads to 2, where no instruction starts"),
        (
            &[|op| op.enters_try(1 << 32, 1), end],
            "0: it leads to 4294967296, where no instruction starts",
        ),
        (
            &[|op| op.length(2), nop, |op| op.jumps_to(1)],
            "2: it leads to 1, where no instruction starts",
        ),
        (
            &[|op| op.branches_to(2), |op| op.pushes(1), end],
            "2: one path gets here with 1 operands, and another with 0",
        ),
        (
            &[|op| op.branches_to(2), |op| op.enters_try(3, 0), end, end],
            "2: paths get here with different handlers",
        ),
        (&[|op| op.pushes(1), |op| op.pops(2).ends()], "1: the stack has too few operands"),
        (
            &[|op| op.pushes(1).enters_try(2, 0), |op| op.pops(1).ends(), end],
            "1: it takes an operand from outside its `try`",
        ),
        (
            &[|op| op.caught_at(1, 1, 0).ends(), end],
            "0: it takes an operand from outside its `try`",
        ),
        (&[|op| op.leaves_try().ends()], "0: there is no `try` to end"),
        (&[nop, |op| op.reads(2).ends()], "1: the frame has no slot 2"),
        (&[|op| op.writes(usize::MAX).ends()], "0: the frame has no slot 18446744073709551615"),
        (&[|op| op.pushes(usize::MAX).ends()], "0: too many slots in a frame: the limit is 262144"),
        (
            &[|op| op.caught_at(0, 0, usize::MAX).ends()],
            "0: too many slots in a frame: the limit is 262144",
        ),
        (
            &[|op| (0..300).fold(op, |op, _| op.enters_try(0, 0)).ends()],
            "0: too many nested handlers: the limit is 256",
        ),
    ];
    for (code, message) in cases {
        assert_eq!(flow(code).err(), Some(format!("position {message}")));
    }
    let vast = Flow::new(Shape::new(usize::MAX, 0), |_, _| {}).unwrap_err();
    assert_eq!(vast.to_string(), "position 0: too many positions: the limit is 16777216");
}

#[test]
fn a_translation_that_departs_from_its_description_is_refused_with_its_position() {
    type Translate = fn(&mut FrameBuilder<'_>);
    fn push(b: &mut FrameBuilder<'_>) {
        let value = b.local(0);
        b.push(value);
    }
    let flow = flow(&[|op| op, |op| op.reads(0).pushes(1), |op| op.pops(1).ends()]).unwrap();
    let end: Translate = |b| b.ret(&[]);
    let cases: &[(Translate, Translate, &str)] = &[
        (push, end, ""),
        (|b| _ = b.local(1), end, "1: the translation reads a slot that the description does not"),
        (|_| {}, end, "1: the translation leaves another number of operands than the description"),
        (|b| _ = b.pop(), end, "1: the translation pops more than the stack has"),
        (push, push, "2: the translation reads a slot that the description does not"),
        (|b| b.set_height(2), end, "1: the translation pushes more than the description does"),
        (|b| b.goto(0), end, "1: the translation jumps where the description does not"),
        (
            |b| b.goto_handler(&[]),
            end,
            "1: the translation jumps to a handler, and the instruction has none",
        ),
        (push, |_| {}, "2: the translation goes on after an instruction that is described to end"),
        (|b| _ = b.state_at(3), end, "1: a state is asked for where no instruction can be reached"),
        (
            |b| _ = (push(b), b.state_before()),
            end,
            "1: the state before an instruction is asked for after that has written a slot",
        ),
    ];
    for &(second, third, message) in cases {
        let (schema, mut function) = (Schema::new(), Function::new());
        let b = function.build(&schema, "wrong", &Signature::new(&[], &[]));
        let mut b = FrameBuilder::new(b, &flow, 0, Type::I64);
        b.enter(0, |b, _| b.i64(7));
        while let Some(position) = b.next_instruction() {
            [|_: &mut FrameBuilder<'_>| {}, second, third][position](&mut b);
        }
        let outcome = Compiler::new(Default::default()).compile(&mut function, &schema, &mut ());
        let found = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        assert_eq!(found.trim_start_matches("position "), message);
    }
}
