//! Finds the height of the stack and the active handlers at each instruction, which all paths must agree on.

use ripcord_core::ir::Handler;

use super::program::{Op, Place};

const MOST_OPERANDS: usize = 1 << 10;
const MOST_HANDLERS: usize = 64;

/// An error comes with its instruction's position.
pub(super) fn places(code: &[Op]) -> Result<Vec<Option<Place>>, (usize, &'static str)> {
    let mut places = vec![None; code.len()];
    let mut pending = vec![(0, Place::default())];
    while let Some((position, place)) = pending.pop() {
        match &places[position] {
            Some(known) if *known == place => continue,
            Some(_) => return Err((position, "paths get here with different stacks or handlers")),
            None => {}
        }
        let op = code[position];
        let after = advance(op, &place).map_err(|cause| (position, cause))?;
        pending.extend(op.target().map(|target| match op {
            Op::Try(_) => (target, Place { height: place.height + 1, ..place.clone() }),
            _ => (target, after.clone()),
        }));
        pending.extend(op.falls_through().then_some((position + 1, after)));
        places[position] = Some(place);
    }
    Ok(places)
}

fn advance(op: Op, place: &Place) -> Result<Place, &'static str> {
    let (taken, given) = op.traffic();
    let floor = place.handlers.last().map_or(0, |handler| handler.stack_height as usize);
    let left = place.height.checked_sub(taken).ok_or("the stack has too few operands")?;
    let mut after = Place { height: left + given, ..place.clone() };
    match op {
        _ if left < floor => return Err("it takes an operand from outside its `try`"),
        _ if after.height > MOST_OPERANDS => return Err("the stack is limited to 1,024 operands"),
        Op::Try(_) if place.handlers.len() == MOST_HANDLERS => {
            return Err("`try` nests at most 64 deep");
        }
        Op::Try(target) => {
            after.handlers.push(Handler { position: target as u32, stack_height: left as u32 })
        }
        Op::EndTry => _ = after.handlers.pop().ok_or("there is no `try` to end")?,
        _ => {}
    }
    Ok(after)
}
