//! The checker must accept what the compiler writes, and refuse each way of spoiling it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::entries::is_counted;
use super::{Counted, check_balance};
use crate::ir::text::Module;
use crate::ir::{
    Block, Builder, Chunk, Fault, Function, Opcode, Schema, Slot, Slots, State, Value,
};
use crate::opt::{Pass, PassContext, RefcountInsertion, Verification};

/// No value here is known to have no count where it is counted, so every mistake matters.
const FUNCTIONS: &str = "
class fields: heap
class counts: scratch
kind pair: counted types 0x4 [8: counted in fields, 16: counted in fields]
declare make() -> counted reads() writes(counts) may()
declare both() -> counted, counted reads() writes(counts) may()
declare user() writes(*heap)
declare show(counted) writes() may(interact)
declare eat(counted, counted) writes() may(interact) steals(0, 1)
declare pause(i64, counted) -> counted = suspend
declare drop_all(i64, ...counted) writes(counts) may()
counting null 0x1 uncounted 0x2 release_many drop_all

function straight(a: counted, b: counted, ok: bool) -> counted {
    adopt b
    x = call both()
    y = load.counted [a + 8] in fields
    call user()
    old = exchange [a + 8], y in fields
    s = state(0, 0) [x, y, old]
    guard ok at s
    p = allocate pair(x, a)
    call eat(p, p)
    t = state(0, 1) [b]
    try_drop b at t
    return y
}

function joins(a: counted, c: bool) {
    x = call make()
    is_null = cmp eq x, null
    branch is_null, done(x, a), some
some:
    call show(x)
    y = call make()
    jump done(y, a)
done(mine: counted, lent: counted):
    s = state(0, 0) [mine, lent]
    guard c at s
    return
}

function loops(a: counted, buffer: i64, c: bool) -> counted {
    jump head(null, a)
head(last: counted, kept: counted):
    sent = call pause(buffer, last)
    child = load.counted [sent + 8] in fields
    branch c, head(child, kept), done
done:
    return kept
}

function reached_from_an_owner(a: counted, c: bool) {
    x = call make()
    y = load.counted [x + 8] in fields
    branch c, left, right
left:
    call show(x)
    jump done(y, a)
right:
    z = call make()
    jump done(z, a)
done(mine: counted, lent: counted):
    call show(mine)
    call show(lent)
    return
}

function never_ends(c: bool) {
    first = call make()
    jump head(first)
head(node: counted):
    next = load.counted [node + 8] in fields
    jump head(next)
}
";

/// Its lists grow through three levels of chunks, and it ends with a batch of releases.
fn crowded() -> String {
    let make = |n| format!("x{n} = call make()\ns{n} = state(0, 0) []\ncall user() at s{n}\n");
    let names: Vec<String> = (0..66).map(|n| format!("x{n}")).collect();
    let (body, names): (String, _) = ((0..66).map(make).collect(), names.join(", "));
    format!("function crowded() {{\n{body}s = state(0, 0) [{names}]\ncall user() at s\nreturn\n}}")
}

/// Spoils each function in each of the ways that `spoil` lists, and requires a refusal of them all.
fn refuses(spoil: impl Fn(&Function, &Schema, Block, usize) -> Option<Function>) {
    let Module { schema, definitions } =
        Module::parse(&format!("{FUNCTIONS}{}", crowded())).unwrap();
    let (mut tried, mut missed) = (0, Vec::new());
    for mut function in definitions.into_iter().map(|definition| definition.function) {
        let mut context = PassContext::default();
        Verification::default().run(&mut function, &schema, &mut context).unwrap();
        let first_new = function.value_count();
        RefcountInsertion::default().run(&mut function, &schema, &mut context).unwrap();
        let check = |function: &Function| {
            check_balance(Counted { function, schema: &schema, cfg: &context.cfg, first_new })
        };
        check(&function).unwrap();
        for block in function.blocks() {
            for (index, value) in function.body(block).iter().enumerate() {
                let Some(spoilt) = spoil(&function, &schema, block, index) else { continue };
                tried += 1;
                if !check(&spoilt).is_err_and(|error| matches!(error.fault, Fault::Balance(..))) {
                    missed.push(format!("{}: {value}", function.name()));
                }
            }
        }
    }
    assert!(tried > 1, "the functions leave no room for this mistake");
    assert!(missed.is_empty(), "of {tried} mistakes, the checker accepts {missed:#?}");
}

/// Edits a block's schedule at each instruction that `is_chosen`, unless `edit` declines.
fn refuses_edit(
    is_chosen: impl Fn(Opcode, bool) -> bool,
    edit: impl Fn(&Function, &mut Vec<Value>, usize) -> bool,
) {
    refuses(|function, schema, block, index| {
        let mut body = function.body(block).to_vec();
        let instruction = function[body[index]];
        let is_batch = instruction.opcode == Opcode::Call
            && schema.counting().release_many == Some(instruction.callee());
        if !is_chosen(instruction.opcode, is_batch) || !edit(function, &mut body, index) {
            return None;
        }
        let mut spoilt = function.clone();
        let mut b = Builder::resume(&mut spoilt, schema);
        let (_, edges) = b.reopen(block);
        body.into_iter().for_each(|value| b.keep(value));
        b.close(edges);
        Some(spoilt)
    });
}

fn counts(opcode: Opcode, is_batch: bool) -> bool {
    is_batch || matches!(opcode, Opcode::Retain | Opcode::Release | Opcode::TryDrop)
}

#[test]
fn a_missing_retain_or_release() {
    refuses_edit(counts, |_, body, index| body.remove(index) != Value::NONE);
}

#[test]
fn a_doubled_retain_or_release() {
    refuses_edit(counts, |_, body, index| {
        body.insert(index, body[index]);
        true
    });
}

/// The counts still balance.
#[test]
fn a_release_before_a_use_or_a_retain_after_a_threat() {
    let counts = |opcode, _| matches!(opcode, Opcode::Retain | Opcode::Release);
    refuses_edit(counts, |function, body, index| {
        let (counting, next) = (function[body[index]], function[body[index + 1]]);
        let is_threat = next.opcode == Opcode::Call || next.opcode == Opcode::Release;
        if counting.opcode == Opcode::Retain {
            body.swap(index, index + 1);
            return is_threat && function[counting.args[0]].opcode == Opcode::Load;
        }
        let uses = |&user: &Value| function.operands(&function[user]).contains(&counting.args[0]);
        let Some(user) = body[..index].iter().rposition(uses) else { return false };
        body[user..=index].rotate_right(1);
        true
    });
}

fn refuses_list(edit: impl Fn(&mut Vec<Slot>)) {
    refuses(|function, _, block, index| {
        let state = function.as_state(function.body(block)[index])?;
        function.state(state).lists_owned().then(|| with_slots(function, state, &edit))
    });
}

fn with_slots(function: &Function, state: State, edit: impl Fn(&mut Vec<Slot>)) -> Function {
    let (mut spoilt, mut slots) = (function.clone(), function.slots(state).collect());
    edit(&mut slots);
    let root = match slots.is_empty() {
        true => spoilt.states.intern(Chunk::Leaf([Slot::Dead; _])),
        false => spoilt.states.intern_slots(&slots),
    };
    let data = &mut spoilt.states.data[function[state.value()].state_id()];
    (data.slots, data.len) = (Slots::Tree(root), slots.len() as u32);
    spoilt
}

#[test]
fn a_list_that_omits_a_value() {
    refuses_list(|slots| _ = slots.pop());
    refuses_list(|slots| _ = slots.remove(0));
}

#[test]
fn a_list_that_names_a_value_twice() {
    refuses_list(|slots| slots.push(slots[0]));
}

#[test]
fn swapped_arguments() {
    refuses(|function, _, block, index| {
        let is_jump = function[function.body(block)[index]].opcode == Opcode::Jump;
        let arguments = function.edges_from(block).first().filter(|_| is_jump)?.arguments;
        let &[one, other] = function.list(arguments) else { return None };
        // A suspension makes the loop own both of its parameters.
        (is_counted(function, one) && is_counted(function, other) && function.name() != "loops")
            .then(|| {
                let mut spoilt = function.clone();
                spoilt.lists[arguments.range()].reverse();
                spoilt
            })
    });
}
