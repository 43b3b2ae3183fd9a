//! Parallel moves: puts moves that happen all at once into an order that reads each place before overwriting it.
//!
//! ```text
//! (rax, rcx, rdx) = (rcx, rax, rax)    =>    mov rdx, rax;  xchg rax, rcx
//! ```
//!
//! Moves whose destination nothing reads go first, and only cycles are then left, as in Boissinot and others, "Revisiting
//! Out-of-SSA Translation". Registers in a cycle are swapped, and a cycle through the frame uses a spare slot.

use super::{Edit, Location, Register, RegisterSet};
use crate::ir::{Type, Value};
use crate::list::List;

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub(super) to: Location,
    pub(super) from: Location,
    pub(super) ty: Type,
}

/// A register or a slot. Both fields are back to their defaults between uses.
#[derive(Clone, Copy, Default)]
struct Cell {
    /// How many pending moves read it.
    readers: u32,
    /// The pending move that writes it.
    writer: Option<u32>,
}

#[derive(Default)]
pub(super) struct MoveResolver {
    /// First one that stands for everything no move can write, then the registers, then the slots.
    cells: List<Cell>,
    /// For each move, the cell that it writes and the one that it reads.
    ends: List<(usize, usize)>,
}

/// Whether all the moves go to registers, and none to one that a later move reads.
#[inline]
fn are_independent(moves: &[Move]) -> bool {
    let mut written = RegisterSet::EMPTY;
    moves.iter().all(|transfer| match (transfer.to, transfer.from) {
        (_, Location::Register(from)) if written.contains(from) => false,
        (Location::Register(to), _) => {
            written.insert(to);
            true
        }
        _ => false,
    })
}

impl MoveResolver {
    /// No two moves may write one place. `slot_of` may say `None` for homes that are only read.
    pub(super) fn order(
        &mut self,
        moves: &[Move],
        slot_of: impl Fn(Value) -> Option<u32>,
        mut emit: impl FnMut(Edit),
    ) {
        if are_independent(moves) {
            let needed = moves.iter().filter(|transfer| transfer.to != transfer.from);
            return needed.for_each(|&Move { to, from, ty }| emit(Edit::Move { to, from, ty }));
        }
        let cell_of = |location| match location {
            Location::Register(register) => 1 + register.index(),
            Location::Home(value) => {
                slot_of(value).map_or(0, |slot| 1 + Register::COUNT + slot as usize)
            }
            Location::Floating(_) | Location::Temporary => 0,
        };
        self.ends.clear();
        for (number, transfer) in (0..).zip(moves) {
            let (to, from) = (cell_of(transfer.to), cell_of(transfer.from));
            self.ends.push((to, from));
            if self.cells.len() <= to.max(from) {
                self.cells.resize(to.max(from) + 1, Cell::default());
            }
            if to != from {
                self.cells[to].writer = Some(number);
                self.cells[from].readers += 1;
            }
        }
        for number in 0..moves.len() {
            // Each move that is made may free the place that it read.
            let mut cell = self.ends[number].0;
            while let Cell { readers: 0, writer: Some(writer) } = self.cells[cell] {
                let Move { to, from, ty } = moves[writer as usize];
                emit(Edit::Move { to, from, ty });
                cell = self.finish(writer);
            }
        }
        for number in 0..moves.len() {
            if self.cells[self.ends[number].0].writer.is_some() {
                self.rotate(moves, number as u32, &mut emit);
            }
        }
    }

    /// Takes a move off the books, and returns the cell that it read.
    fn finish(&mut self, number: u32) -> usize {
        let (to, from) = self.ends[number as usize];
        self.cells[to].writer = None;
        self.cells[from].readers -= 1;
        from
    }

    /// All that is left is disjoint cycles. Makes the moves of the one that `first` is in.
    fn rotate(&mut self, moves: &[Move], first: u32, emit: &mut impl FnMut(Edit)) {
        let next = |&number: &u32| {
            self.cells[self.ends[number as usize].1].writer.filter(|&writer| writer != first)
        };
        let cycle =
            || core::iter::successors(Some(first), next).map(|number| moves[number as usize]);
        let is_in_registers = cycle().all(|transfer| matches!(transfer.to, Location::Register(_)));
        if let Some(Move { from, ty, .. }) = cycle().last().filter(|_| !is_in_registers) {
            emit(Edit::Move { to: Location::Temporary, from, ty });
        }
        let mut current = Some(first);
        while let Some(number) = current {
            let cell = self.finish(number);
            current = self.cells[cell].writer;
            let Move { to, from, ty } = moves[number as usize];
            match (to, from) {
                (Location::Register(a), Location::Register(b)) if is_in_registers => {
                    current.inspect(|_| emit(Edit::Swap(a, b)));
                }
                _ => {
                    emit(Edit::Move { to, from: current.map_or(Location::Temporary, |_| from), ty })
                }
            }
        }
    }
}
