//! Which of the language's types a value may have *and have a count*. A value that can have none is null, an
//! immediate or immortal, and any counting of it balances.

use alloc::vec;
use alloc::vec::Vec;

use super::Counted;
use super::entries::{Entries, is_counted};
use crate::ir::{Condition, Effects, Instruction, Opcode, TypeSet, Value};
use crate::table::Table;

/// The counted types that a value can have where it is defined, whatever its operands are.
pub(super) fn at_birth(Counted { function, schema, .. }: Counted<'_>, value: Value) -> TypeSet {
    let instruction = &function[value];
    let types = match instruction.opcode {
        Opcode::Constant | Opcode::Removed => TypeSet::EMPTY,
        Opcode::Box if function.effects(schema, instruction) == Effects::PURE => TypeSet::EMPTY,
        Opcode::Box => schema[instruction.box_rule()].types.or_any(),
        Opcode::Allocate => {
            schema.types_after_change(schema[instruction.object_kind()].types.or_any())
        }
        _ => TypeSet::ANY,
    };
    types & !(schema.counting().null | schema.counting().uncounted)
}

/// The value that an instruction tells of, and the counted types that it can have from then on. `truth` says which
/// way a branch goes.
pub(super) fn promise(
    Counted { function, schema, .. }: Counted<'_>,
    instruction: &Instruction,
    truth: bool,
) -> Option<(Value, TypeSet)> {
    let (mut test, mut holds) = match instruction.opcode {
        Opcode::HasType => (instruction, true),
        Opcode::Guard => (&function[instruction.args[0]], true),
        Opcode::Branch => (&function[instruction.args[0]], truth),
        _ => return None,
    };
    if test.opcode == Opcode::Not {
        (test, holds) = (&function[test.args[0]], !holds);
    }
    let [left, right, _] = test.args;
    let (value, types) = match test.opcode {
        Opcode::HasType | Opcode::TypeTest => {
            (left, schema.types_after_change(if holds { test.types() } else { !test.types() }))
        }
        Opcode::Compare if holds == (test.condition() == Condition::Equal) => {
            let is_constant = |value| function.as_constant(value).is_some();
            let other = is_constant(right).then_some(left).or(is_constant(left).then_some(right));
            (other?, TypeSet::EMPTY)
        }
        _ => return None,
    };
    (is_counted(function, value) && !function[value].opcode.is_floating()).then_some((value, types))
}

/// The types of a node, as far as they are in a mask.
type Source = (usize, TypeSet);

/// The counted types of each entry. The entries and the selects are the nodes of a graph, along which each type flows
/// at most once.
pub(super) fn of_entries(input: Counted<'_>, entries: &Entries) -> Vec<TypeSet> {
    let Counted { function, cfg, .. } = input;
    let everything = entries.len();
    let mut flows: Vec<Vec<Source>> = vec![Vec::new(); everything + 1];
    let mut sources = Table::<Value, Source>::default();
    sources.extend(function.instructions.ids().map(|_| (everything, TypeSet::EMPTY)));
    for &value in &function.floating {
        sources[value].1 = at_birth(input, value);
    }
    let parameters = entries.of_block(cfg.order()[0]);
    flows[everything]
        .extend(parameters.map(|entry| (entry, at_birth(input, entries.value(entry)))));
    for &block in cfg.order() {
        entries
            .of_block(block)
            .for_each(|entry| sources[entries.value(entry)] = (entry, TypeSet::ANY));
        let Some((&terminator, body)) = function.body(block).split_last() else { continue };
        for &value in body {
            let instruction = &function[value];
            if let Some((known, types)) = promise(input, instruction, true) {
                sources[known].1 = sources[known].1 & types;
            } else if instruction.opcode == Opcode::Select && is_counted(function, value) {
                let node = flows.len();
                flows.push(Vec::new());
                for (choice, mask) in instruction.args[1..].iter().map(|&choice| sources[choice]) {
                    flows[choice].push((node, mask));
                }
                sources[value] = (node, TypeSet::ANY);
            } else if is_counted(function, value) {
                sources[value] = (everything, at_birth(input, value));
            }
        }
        for (number, edge) in function.blocks[block].edge_ids().enumerate() {
            let tested = promise(input, &function[terminator], number == 0);
            for (value, entry) in entries.fed_by(function, edge) {
                let (node, mask) = sources[value];
                let passing =
                    tested.filter(|test| test.0 == value).map_or(mask, |test| mask & test.1);
                flows[node].push((entry, passing));
            }
        }
    }

    let mut types = vec![TypeSet::EMPTY; flows.len()];
    types[everything] = TypeSet::ANY;
    let mut pending = vec![everything];
    while let Some(node) = pending.pop() {
        for &(next, mask) in &flows[node] {
            if !types[next].contains(types[node] & mask) {
                types[next] = types[next] | types[node] & mask;
                pending.push(next);
            }
        }
    }
    types
}
