//! Functions that take much memory for their size, each in another table.

use ripcord_core::ir::Type::{Bool, F64, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Block, Builder, Condition, Function, Point, Schema, Signature, Slot, State, Type,
    Value,
};

/// Fills a function that takes a pointer and returns nothing.
type Writer = fn(&mut Builder<'_>);

pub(crate) const EXTREMES: &[(&str, Writer)] = &[
    ("nothing", |b| b.ret(&[])),
    ("unused variables", unused_variables),
    ("one long table of cases", long_table),
    ("exits with all locals", exits_with_all_locals),
    ("guards with full registers", guards_with_full_registers),
    ("cold calls with full registers", cold_calls_with_full_registers),
    ("values live on every other block", alternating_lives),
    ("wide callers", wide_callers),
    ("a loop's values in later states", loop_values_in_later_states),
    ("jumps that get a wide branch", threaded_jumps),
    ("an object that escapes on many arms", escapes_on_many_arms),
    ("removed objects in many states", removed_objects_in_many_states),
    ("wide objects in many states", wide_objects_in_many_states),
    ("wide objects that escape on many arms", wide_objects_on_many_arms),
    ("an address from many objects in many blocks", address_from_many_objects),
    ("many borrows from many objects", borrows_from_many_objects),
];

/// Thousands of values of a type live through thousands of calls and of blocks that they skip, and thousands of
/// variables are merged at as many joins. That is quadratic.
pub(crate) fn tangle(ty: Type, size: usize, schema: &Schema) -> Function {
    let (mut function, helper) = (Function::new(), schema.callees().next().unwrap().0);
    let mut b = function.build(schema, "tangle", &Signature::new(&[I64], &[]));
    let pointer = b.parameters(Block::ENTRY)[0];
    let variables: Vec<_> = (0..size).map(|_| b.variable(ty)).collect();
    let joins: Vec<_> = (0..size).map(|_| b.block()).collect();
    for (&join, number) in joins.iter().zip(0..) {
        for (&variable, place) in
            variables.iter().zip(0..).filter(|numbered| number == 0 || numbered.1 == number)
        {
            let value = b.load(ty, AliasClass::ANY, pointer, 8 * place);
            b.set(variable, value);
        }
        let result = b.call(helper, &[pointer, pointer]);
        let leaves = b.compare_immediate(Condition::Equal, result, 0);
        b.jump_if(leaves, join, &[]);
    }
    for join in joins.into_iter().rev() {
        b.jump(join, &[]);
        b.switch_to(join);
        b.call(helper, &[pointer, pointer]);
    }
    let frame = b.frame(&variables);
    let state = b.snapshot(Point::new(0, 0), frame, size);
    b.exit(state);
    function
}

fn load(b: &mut Builder<'_>, ty: Type, number: usize) -> Value {
    let pointer = b.parameters(Block::ENTRY)[0];
    b.load(ty, AliasClass::ANY, pointer, 8 * number as i32)
}

fn loads(b: &mut Builder<'_>, ty: Type, count: usize) -> Vec<Value> {
    (0..count).map(|number| load(b, ty, number)).collect()
}

fn state(b: &mut Builder<'_>, position: usize, values: &[Value]) -> State {
    let slots: Vec<Slot> = values.iter().map(|&value| value.into()).collect();
    b.state(Point::new(0, position as u32), &slots)
}

fn call(b: &mut Builder<'_>, name: &str, arguments: &[Value]) -> Value {
    let (callee, _) = b.schema().callees().find(|(_, callee)| callee.name == name).unwrap();
    b.call(callee, arguments)
}

/// Goes to `target` if something is so that the compiler cannot know.
fn maybe_jump(b: &mut Builder<'_>, number: usize, target: Block) {
    let leaves = load(b, Bool, number);
    b.jump_if(leaves, target, &[]);
}

/// A list of pairs that nothing has seen yet.
fn list(b: &mut Builder<'_>, len: usize) -> Value {
    let (kind, null) = (b.schema().object_kinds().next().unwrap().0, b.constant(Traced, 0));
    loads(b, I64, len).into_iter().fold(null, |tail, head| b.allocate(kind, &[head, tail]))
}

/// As many integers and floats as there are registers.
fn register_file(b: &mut Builder<'_>) -> Vec<Value> {
    [loads(b, I64, 12), loads(b, F64, 15)].concat()
}

fn unused_variables(b: &mut Builder<'_>) {
    let variables: Vec<_> = (0..20_000).map(|_| b.variable(I64)).collect();
    variables.chunks(1).for_each(|variable| _ = b.frame(variable));
    b.ret(&[]);
}

fn long_table(b: &mut Builder<'_>) {
    let (index, targets) = (load(b, I64, 0), [b.block(), b.block()]);
    b.switch(index, &targets.repeat(20_000), targets[0], &[]);
    for target in targets {
        b.switch_to(target);
        b.ret(&[]);
    }
}

fn exits_with_all_locals(b: &mut Builder<'_>) {
    let locals = loads(b, I64, 500);
    let state = state(b, 0, &locals);
    let exits: Vec<_> = (0..500).map(|_| b.cold_block()).collect();
    exits.iter().enumerate().for_each(|(number, &exit)| maybe_jump(b, number, exit));
    b.ret(&[]);
    for exit in exits {
        b.switch_to(exit);
        b.exit(state);
    }
}

fn guards_with_full_registers(b: &mut Builder<'_>) {
    let locals = register_file(b);
    let state = state(b, 0, &locals);
    for number in 0..2_100 {
        let holds = load(b, Bool, number);
        b.guard(holds, state);
    }
    b.ret(&[]);
}

fn cold_calls_with_full_registers(b: &mut Builder<'_>) {
    let locals = register_file(b);
    for number in 0..600 {
        let (slow, join) = (b.cold_block(), b.block());
        maybe_jump(b, number, slow);
        b.jump(join, &[]);
        b.switch_to(slow);
        call(b, "square", &locals[..1]);
        b.continue_in(join);
    }
    let state = state(b, 0, &locals);
    b.exit(state);
}

fn alternating_lives(b: &mut Builder<'_>) {
    let locals = loads(b, I64, 64);
    for number in 0..2_000 {
        let onward = b.block();
        maybe_jump(b, number, onward);
        b.ret(&[]);
        b.switch_to(onward);
    }
    let state = state(b, 0, &locals);
    b.exit(state);
}

/// Guards take turns between two chains of frames that have different constants in all their slots.
fn wide_callers(b: &mut Builder<'_>) {
    let callers = [0, 1_000].map(|first| {
        let slots: Vec<Slot> = (first..first + 60).map(|number| b.i64(number).into()).collect();
        (0..200).fold(None, |parent, _| Some(b.state(Point { parent, ..Point::default() }, &slots)))
    });
    for number in 0..100 {
        let state = b.state(Point { parent: callers[number % 2], ..Point::default() }, &[]);
        let holds = load(b, Bool, number);
        b.guard(holds, state);
    }
    b.ret(&[]);
}

/// The loop is peeled, so each later block needs its own copy of the state.
fn loop_values_in_later_states(b: &mut Builder<'_>) {
    let (header, holds) = (b.block(), load(b, Bool, 0));
    b.continue_in(header);
    let before = state(b, 0, &[]);
    b.guard(holds, before);
    let locals = loads(b, I64, 200);
    call(b, "square", &locals[..1]);
    maybe_jump(b, 0, header);
    for number in 1..200 {
        let join = b.block();
        maybe_jump(b, number, join);
        let (state, holds) = (state(b, number, &locals), load(b, Bool, number + 200));
        b.guard(holds, state);
        b.continue_in(join);
    }
    b.ret(&[]);
}

fn threaded_jumps(b: &mut Builder<'_>) {
    let (locals, join) = (loads(b, I64, 64), b.block_with(&[Bool]));
    let (arms, target): (Vec<_>, _) =
        ((0..300).map(|_| b.block()).collect(), b.block_with(&[I64; 64]));
    b.switch(locals[0], &arms, arms[0], &[]);
    for (number, arm) in arms.into_iter().enumerate() {
        b.switch_to(arm);
        let condition = load(b, Bool, number);
        b.jump(join, &[condition]);
    }
    b.switch_to(join);
    let (condition, mut reversed) = (b.parameters(join)[0], locals.clone());
    reversed.reverse();
    b.branch_with(condition, (target, &locals), (target, &reversed));
    b.switch_to(target);
    let arrived = b.parameters(target).to_vec();
    let state = state(b, 0, &arrived);
    b.exit(state);
}

fn escapes_on_many_arms(b: &mut Builder<'_>) {
    let list = list(b, 200);
    for number in 0..200 {
        let onward = b.block();
        maybe_jump(b, number, onward);
        call(b, "gather", &[list]);
        b.ret(&[]);
        b.switch_to(onward);
    }
    b.ret(&[]);
}

fn removed_objects_in_many_states(b: &mut Builder<'_>) {
    let lists: Vec<_> = (0..100).map(|_| list(b, 2)).collect();
    for number in 0..400 {
        let (state, holds) = (state(b, number, &lists), load(b, Bool, number));
        b.guard(holds, state);
    }
    b.ret(&[]);
}

fn wide_objects(b: &mut Builder<'_>) -> Vec<Value> {
    let (kind, layout) = b.schema().object_kinds().nth(1).unwrap();
    let fields = vec![b.i64(1); layout.fields.len()];
    (0..60).map(|_| b.allocate(kind, &fields)).collect()
}

fn wide_objects_in_many_states(b: &mut Builder<'_>) {
    let objects = wide_objects(b);
    for number in 0..30 {
        let (state, holds) = (state(b, number, &objects), load(b, Bool, number));
        b.guard(holds, state);
    }
    b.ret(&[]);
}

fn wide_objects_on_many_arms(b: &mut Builder<'_>) {
    let objects = wide_objects(b);
    for number in 0..12 {
        let onward = b.block();
        maybe_jump(b, number, onward);
        call(b, "gather", &objects);
        b.ret(&[]);
        b.switch_to(onward);
    }
    b.ret(&[]);
}

fn address_from_many_objects(b: &mut Builder<'_>) {
    let mut sum = b.i64(0);
    for number in 0..150 {
        let (object, join) = (call(b, "make", &[]), b.block());
        let field = b.load(I64, AliasClass::ANY, object, 8);
        sum = b.add(sum, field);
        maybe_jump(b, number, join);
        call(b, "square", &[sum]);
        b.continue_in(join);
    }
    b.ret(&[]);
}

/// What is loaded through a raw address may depend on every object that is alive.
fn borrows_from_many_objects(b: &mut Builder<'_>) {
    let owners: Vec<_> = (0..64).map(|_| call(b, "make", &[])).collect();
    let borrows = loads(b, Type::Counted, 2_000);
    let state = state(b, 0, &[owners, borrows].concat());
    b.exit(state);
}
