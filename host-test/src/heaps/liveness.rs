//! Which counted values a function will still use. As written, a value holds its reference for just that long.

use ripcord_core::ir::{Block, Function, Instruction, Type, Value};

#[derive(Clone, Default)]
struct Life {
    /// Each by its block, and its place in that.
    uses: Vec<(Block, usize)>,
    /// The blocks at whose end it is live.
    outlived: Vec<Block>,
}

pub(super) struct Liveness(Vec<Life>);

fn named_by_site(function: &Function, instruction: &Instruction) -> impl Iterator<Item = Value> {
    let state = instruction.site().and_then(|site| function[site].state);
    state.into_iter().flat_map(|state| function.slots(state)).filter_map(|slot| slot.value())
}

impl Liveness {
    pub(super) fn new(function: &Function) -> Self {
        let mut lives = vec![Life::default(); function.value_count()];
        let mut predecessors = vec![Vec::new(); function.blocks().count()];
        for block in function.blocks() {
            let body = function.body(block);
            let mut note = |value: Value, place| {
                if function[value].ty == Type::Counted {
                    lives[value.index()].uses.push((block, place));
                }
            };
            for (place, user) in body.iter().map(|&user| &function[user]).enumerate() {
                let operands = function.operands(user).iter().copied();
                operands.chain(named_by_site(function, user)).for_each(|value| note(value, place));
            }
            for (target, arguments) in function.successors(block) {
                predecessors[target.index()].push(block);
                arguments.iter().for_each(|&value| note(value, body.len()));
            }
        }
        for home in function.blocks() {
            for value in function.parameters(home).iter().chain(function.body(home)) {
                let Life { uses, outlived } = &mut lives[value.index()];
                let mut pending: Vec<_> = uses.iter().map(|&(block, _)| block).collect();
                while let Some(block) = pending.pop() {
                    for &source in predecessors[block.index()].iter().filter(|_| block != home) {
                        if !outlived.contains(&source) {
                            outlived.push(source);
                            pending.push(source);
                        }
                    }
                }
            }
        }
        Self(lives)
    }

    /// Whether a value that is defined by now may be used at this place in the block, or later.
    pub(super) fn is_live(&self, value: Value, block: Block, place: usize) -> bool {
        let Life { uses, outlived } = &self.0[value.index()];
        outlived.contains(&block) || uses.iter().any(|&(user, at)| user == block && at >= place)
    }
}
