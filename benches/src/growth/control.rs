//! Shapes with many blocks, edges or loops.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{AliasClass, Block, Builder, Condition, Opcode, Point, Scale, Value};

use super::language::{Helper, call};
use super::{is_negative, word};

/// Each block changes the one variable, and may skip the next.
pub(super) fn chain(b: &mut Builder<'_>, size: usize) -> Value {
    let (variable, first) = (b.variable(I64), word(b, 0));
    let blocks: Vec<_> = (0..size + 2).map(|_| b.block()).collect();
    b.set(variable, first);
    b.jump(blocks[0], &[]);
    for (number, window) in blocks.windows(3).enumerate() {
        b.switch_to(window[0]);
        let (old, step) = (b.get(variable), word(b, number));
        let new = b.add(old, step);
        b.set(variable, new);
        let skips = b.compare_immediate(Condition::Less, new, 0);
        b.branch(skips, window[2], window[1]);
    }
    b.switch_to(blocks[size]);
    b.jump(blocks[size + 1], &[]);
    b.switch_to(blocks[size + 1]);
    b.get(variable)
}

/// Each loop has a counter and a check of its own, and the innermost adds to a sum.
pub(super) fn nest(b: &mut Builder<'_>, size: usize) -> Value {
    let (sum, zero) = (b.variable(I64), b.i64(0));
    b.set(sum, zero);
    let open = |level| {
        let (counter, header) = (b.variable(I64), b.block());
        b.set(counter, zero);
        b.jump(header, &[]);
        b.switch_to(header);
        let count = b.get(counter);
        let state = b.state(Point::new(0, level as u32), &[count.into()]);
        b.poll(state);
        (counter, header)
    };
    let loops: Vec<_> = (0..size).map(open).collect();
    let (old, step) = (b.get(sum), word(b, 0));
    let new = b.add(old, step);
    b.set(sum, new);
    for (level, (counter, header)) in loops.into_iter().enumerate().rev() {
        let (count, limit) = (b.get(counter), word(b, level));
        let count = b.binary_immediate(Opcode::Add, count, 1);
        b.set(counter, count);
        let has_more = b.compare(Condition::Less, count, limit);
        b.jump_if(has_more, header, &[]);
    }
    b.get(sum)
}

/// An interpreter's loop: each case changes the variable in its own way.
pub(super) fn jump_table(b: &mut Builder<'_>, size: usize) -> Value {
    let (variable, first, head, done) = (b.variable(I64), word(b, 0), b.block(), b.block());
    let cases: Vec<_> = (0..size).map(|_| b.block()).collect();
    b.set(variable, first);
    b.jump(head, &[]);
    b.switch_to(head);
    let index = b.get(variable);
    b.switch(index, &cases, done, &[]);
    for (number, case) in cases.into_iter().enumerate() {
        b.switch_to(case);
        let (old, step) = (b.get(variable), word(b, number));
        let new = b.xor(old, step);
        b.set(variable, new);
        b.jump(head, &[]);
    }
    b.switch_to(done);
    b.get(variable)
}

/// Each block branches to both its neighbours, and the chain is entered at both ends. One block makes a call.
pub(super) fn two_way_chain(b: &mut Builder<'_>, size: usize) -> Value {
    let (blocks, done): (Vec<_>, _) = ((0..size).map(|_| b.block()).collect(), b.block());
    let (first, starts_at_the_end) = (word(b, 0), is_negative(b, 1));
    let state = b.state(Point::new(0, 0), &[first.into()]);
    b.poll(state);
    b.branch(starts_at_the_end, blocks[size - 1], blocks[0]);
    for (number, &block) in blocks.iter().enumerate() {
        b.switch_to(block);
        if number == size / 2 {
            call(b, Helper::Combine, &[first, first]);
        }
        let goes_back = is_negative(b, number);
        let [before, after] = [number.wrapping_sub(1), number + 1]
            .map(|place| blocks.get(place).copied().unwrap_or(done));
        b.branch(goes_back, before, after);
    }
    b.switch_to(done);
    first
}

/// Each loop tests its counter first, and guards a value that was loaded before them all. The innermost makes a call.
pub(super) fn guarded_nest(b: &mut Builder<'_>, size: usize) -> Value {
    let (limits, zero): (Vec<_>, _) = ((0..size).map(|level| word(b, level)).collect(), b.i64(0));
    let (mut loops, mut outer_count) = (Vec::new(), zero);
    for (level, &limit) in (0..).zip(&limits) {
        let (header, done) = (b.block_with(&[I64]), b.block());
        b.jump(header, &[outer_count]);
        b.switch_to(header);
        let count = b.parameters(header)[0];
        let state = b.state(Point::new(0, level), &[count.into(), outer_count.into()]);
        let has_more = b.compare(Condition::Less, count, limit);
        b.jump_unless(has_more, done, &[]);
        let differs = b.compare(Condition::NotEqual, count, outer_count);
        b.guard(differs, state);
        loops.push((header, count, done));
        outer_count = count;
    }
    call(b, Helper::Combine, &[outer_count, outer_count]);
    for (header, count, done) in loops.into_iter().rev() {
        let next = b.binary_immediate(Opcode::Add, count, 1);
        b.jump(header, &[next]);
        b.switch_to(done);
    }
    zero
}

/// Each loop tests its counter last, and first guards on the counter of the loop around it.
pub(super) fn guarded_repeats(b: &mut Builder<'_>, size: usize) -> Value {
    let (first, mut loops) = (word(b, 0), Vec::new());
    let innermost = (0..size as u32).fold(first, |outer_count, level| {
        let header = b.block_with(&[I64]);
        b.jump(header, &[first]);
        b.switch_to(header);
        let count = b.parameters(header)[0];
        let state = b.state(Point::new(0, level), &[count.into(), outer_count.into()]);
        let is_within = b.compare(Condition::Less, count, outer_count);
        b.guard(is_within, state);
        loops.push((header, count));
        count
    });
    for (level, (header, count)) in loops.into_iter().enumerate().rev() {
        let (next, has_more) = (b.binary_immediate(Opcode::Add, count, 1), is_negative(b, level));
        b.jump_if(has_more, header, &[next]);
    }
    innermost
}

/// Each test of a chain leaves for a block of its own, and a switch at the chain's end leads to all of those too.
pub(super) fn ladder(b: &mut Builder<'_>, size: usize) -> Value {
    let (rungs, done): (Vec<_>, _) = ((0..size).map(|_| b.block()).collect(), b.block_with(&[I64]));
    let index = word(b, size);
    for (number, &rung) in rungs.iter().enumerate() {
        let leaves = is_negative(b, number);
        b.jump_if(leaves, rung, &[]);
    }
    b.switch(index, &rungs, rungs[0], &[]);
    for (number, rung) in rungs.into_iter().enumerate() {
        b.switch_to(rung);
        let result = word(b, number + size);
        b.jump(done, &[result]);
    }
    b.switch_to(done);
    b.parameters(done)[0]
}

/// One loop follows another, each with a guard that is worth peeling it for.
pub(super) fn loops_in_a_row(b: &mut Builder<'_>, size: usize) -> Value {
    (0..size).fold(b.parameters(Block::ENTRY)[0], |start, number| {
        let (header, holds) = (b.block_with(&[I64]), is_negative(b, number));
        b.jump(header, &[start]);
        b.switch_to(header);
        let count = b.parameters(header)[0];
        let state = b.state(Point::new(0, number as u32), &[count.into()]);
        b.guard(holds, state);
        let next = b.mul(count, count);
        let has_more = b.compare_immediate(Condition::Greater, next, 0);
        b.jump_if(has_more, header, &[next]);
        next
    })
}

/// Each loop sums a column of a matrix. It has a load to hoist, a product to reduce and a bounds check to remove.
pub(super) fn array_loops(b: &mut Builder<'_>, size: usize) -> Value {
    let zero = b.i64(0);
    (0..size).fold(zero, |total, number| {
        let (header, done) = (b.block_with(&[I64, I64]), b.block());
        b.jump(header, &[zero, total]);
        b.switch_to(header);
        let (row, sum) = (b.parameters(header)[0], b.parameters(header)[1]);
        let has_more = b.compare(Condition::Less, row, total);
        b.jump_unless(has_more, done, &[]);
        let state = b.state(Point::new(0, number as u32), &[row.into(), sum.into()]);
        let [items, width, length] = [0, 1, 2].map(|field| word(b, 3 * number + field));
        let index = b.mul(row, width);
        let is_within = b.compare(Condition::Below, index, length);
        b.guard(is_within, state);
        let place = b.address(items, index, Scale::Eight, 0);
        let item = b.load(I64, AliasClass::ANY, place, 0);
        let (next, larger) = (b.binary_immediate(Opcode::Add, row, 1), b.add(sum, item));
        b.jump(header, &[next, larger]);
        b.switch_to(done);
        b.binary_immediate(Opcode::Or, sum, 1)
    })
}

/// Each `if` lies in the one before, and both its arms change the variable.
pub(super) fn nested_ifs(b: &mut Builder<'_>, size: usize) -> Value {
    let (variable, first) = (b.variable(I64), word(b, 0));
    b.set(variable, first);
    let change = |b: &mut Builder<'_>, number| {
        let (old, step) = (b.get(variable), word(b, number));
        let new = b.mul(old, step);
        b.set(variable, new);
    };
    let open = |level| {
        let (join, skips) = (b.block(), is_negative(b, level));
        b.jump_if(skips, join, &[]);
        change(b, level + 1);
        join
    };
    let joins: Vec<_> = (0..size).map(open).collect();
    for join in joins.into_iter().rev() {
        b.continue_in(join);
        change(b, 0);
    }
    b.get(variable)
}
