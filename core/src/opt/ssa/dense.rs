//! The walk that suits most functions: those with few variables, and no cycle with two entries. It keeps a row of all
//! the definitions at the end of each block, and so needs no frontiers. A join has phis for the variables on which its
//! predecessors' rows differ, and a loop's header also for those that the loop writes.
//!
//! Using it in place of the sparse walk saves 1.5 to 3% of the instructions of a compile.

use super::accesses::Accesses;
use super::definitions::Definition;
use super::renamer::Renamer;
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, Charge, Error, Function, Variable};
use crate::list::List;
use crate::table::{Table, ones};

/// A set of variables is a word.
const MOST_VARIABLES: usize = u64::BITS as usize;
/// Some phis are of dead variables. This keeps them well below the limit on live pairs.
const MOST_EDGES: usize = 1 << 15;
/// Rows are padded to be compared this many at a time.
const STRIDE: usize = 8;

#[derive(Default)]
pub(super) struct DenseWalk {
    /// By rank.
    rows: List<Definition>,
    width: usize,
    /// By header.
    written: Table<Block, u64>,
}

pub(super) fn suits(function: &Function, cfg: &Cfg) -> bool {
    function.variables.len() <= MOST_VARIABLES
        && function.edges.len() <= MOST_EDGES
        && cfg.is_reducible()
}

#[inline]
fn variables(set: u64) -> impl Iterator<Item = Variable> {
    ones(set).map(|bit| Variable(bit as u32))
}

#[inline]
fn differences(one: &[Definition], other: &[Definition]) -> u64 {
    let chunks = one.as_chunks::<STRIDE>().0.iter().zip(other.as_chunks::<STRIDE>().0);
    (0..).step_by(STRIDE).zip(chunks).fold(0, |all, (first, (one, other))| {
        let bits = (0..STRIDE).fold(0, |bits, at| bits | u32::from(one[at] != other[at]) << at);
        all | u64::from(bits) << first
    })
}

impl DenseWalk {
    pub(super) fn run(
        &mut self,
        function: &mut Function,
        (cfg, loops): (&Cfg, &Loops),
        renamer: &mut Renamer,
    ) -> Result<(), Error> {
        self.width = function.variables.len().next_multiple_of(STRIDE);
        renamer.definitions.current.resize(self.width, Definition::UNSET);
        self.rows.clear();
        self.find_written(function, (cfg, loops), &renamer.accesses);
        for (rank, &block) in cfg.order().iter().enumerate() {
            if rank > 0 {
                self.enter(function, cfg, (rank, block), renamer);
            }
            renamer.rename(function, block)?;
            self.rows.extend_from_slice(&renamer.definitions.current);
            function.charge(Charge::Phis, renamer.definitions.phis.len())?;
        }
        Ok(())
    }

    /// The definitions at the end of the block of this rank, by variable.
    #[inline]
    pub(super) fn row(&self, rank: u32) -> &[Definition] {
        &self.rows[rank as usize * self.width..][..self.width]
    }

    fn find_written(
        &mut self,
        function: &Function,
        (cfg, loops): (&Cfg, &Loops),
        accesses: &Accesses,
    ) {
        self.written.reset(function.blocks.len(), 0);
        if cfg.retreating_edges().is_empty() {
            return;
        }
        for &block in cfg.order().iter().rev() {
            let Some(header) = loops.header(block) else { continue };
            self.written[header] |= accesses.written_set(function, block);
            if let Some(outer) = loops.outer(header).filter(|_| header == block) {
                self.written[outer] |= self.written[header];
            }
        }
    }

    /// Predecessors come by rising rank, so the first is a forward one.
    #[inline]
    fn enter(
        &self,
        function: &Function,
        cfg: &Cfg,
        (rank, block): (usize, Block),
        Renamer { definitions, snapshots, .. }: &mut Renamer,
    ) {
        let mut sources =
            cfg.predecessors(block).iter().map(|predecessor| cfg.rank(predecessor.block));
        let first = self.row(sources.next().unwrap_or(0));
        if snapshots.are_kept() {
            variables(differences(first, &definitions.current))
                .for_each(|variable| snapshots.touch(function, variable));
        }
        definitions.current.copy_from_slice(first);
        if sources.len() > 0 {
            let forward = sources.take_while(|&source| (source as usize) < rank);
            let merged = forward.fold(self.written[block], |all, column| {
                all | differences(first, self.row(column))
            });
            let merged = variables(merged).inspect(|&variable| snapshots.touch(function, variable));
            definitions.add_phis(block, merged);
        }
    }
}
