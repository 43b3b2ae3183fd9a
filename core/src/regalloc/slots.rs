//! Stack slot colouring: gives homes their slots, and lists the roots of each safepoint.
//!
//! A parameter shares a slot with those of its arguments whose lives it does not overlap, so that a
//! variable which stays in memory costs no moves. Such groups then share slots by a linear scan.
//!
//! Cold blocks are placed last, so whatever is live across a slow path is live again near the function's end. The scan
//! therefore sees a life as two stretches, a hot and a cold one. With one, a frame would grow with each slow path.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use super::liveness::{LiveIntervals, end_position, read_position};
use super::{Allocation, Input, StepKind};
use crate::ir::{Charge, Fault, Type, Value};
use crate::list::List;
use crate::sort::Keyed;
use crate::table::{Groups, Span, Table, id};

id! {
    /// A value with a home, by its place in the list of them.
    Member, "member"
}

id! {
    PlacementId, "placement"
}

/// A group stops growing at this many ranges, which keeps merging linear.
const MOST_RANGES: usize = 256;

#[derive(Clone, Copy)]
struct Group {
    /// As in a union-find.
    leader: Member,
    /// In `SlotAssigner::ranges`.
    ranges: Span,
    slot: u32,
    /// The position from which neither it nor any earlier group in its slot is live.
    slot_end: u32,
}

#[derive(Default)]
pub(super) struct SlotAssigner {
    groups: Table<Member, Group>,
    ranges: List<Span>,
    /// The groups, by their first position.
    starts: List<Keyed>,
    /// The last group in each slot, by the position from which that is worth trying.
    taken: BinaryHeap<Reverse<Keyed>>,
    /// Each with its step. The suspensions are among the safepoints too.
    safepoints: List<(u32, PlacementId)>,
    suspensions: List<(u32, PlacementId)>,
    pairs: List<(PlacementId, Value)>,
    roots: Groups<PlacementId, Value>,
}

impl SlotAssigner {
    pub(super) fn assign(
        &mut self,
        input: Input<'_>,
        intervals: &LiveIntervals<'_>,
        homed: &[Value],
        output: &mut Allocation,
    ) -> Result<(), Fault> {
        if homed.is_empty() {
            return Ok(());
        }
        self.groups.clear();
        self.ranges.clear();
        // Until the end, `slots` holds each value's member number.
        output.slots.reset(input.function.value_count(), None);
        for &value in homed {
            let ranges = Span::append(&mut self.ranges, intervals.ranges_of(value).iter().copied());
            let leader = self.groups.next_id();
            self.groups.push(Group { leader, ranges, slot: 0, slot_end: 0 });
            output.slots[value] = Some(leader.0);
            input.function.charge(Charge::SlotRanges, self.ranges.len())?;
        }
        self.join_parameters(input, &output.slots)?;
        let hot_steps = input.program.blocks[input.layout.last_hot()].end;
        output.slot_count = self.scan(read_position(hot_steps));
        for (member, &value) in self.groups.ids().zip(homed) {
            let leader = self.leader(member);
            output.slots[value] = Some(self.groups[leader].slot);
        }
        if input.function.may_have_type(Type::Traced) || input.program.suspends {
            self.list_roots(input, intervals, homed, output)?;
        }
        Ok(())
    }

    fn leader(&mut self, mut member: Member) -> Member {
        while self.groups[member].leader != member {
            let above = self.groups[self.groups[member].leader].leader;
            self.groups[member].leader = above;
            member = above;
        }
        member
    }

    fn join_parameters(
        &mut self,
        input: Input<'_>,
        members: &Table<Value, Option<u32>>,
    ) -> Result<(), Fault> {
        for &block in input.layout.order() {
            for (column, &parameter) in input.parameters(block).iter().enumerate() {
                let Some(parameter) = members[parameter] else { continue };
                for predecessor in input.cfg.predecessors(block).iter().rev() {
                    if let Some(argument) = members[input.arguments(predecessor.edge)[column]] {
                        self.join(Member(parameter), Member(argument));
                        input.function.charge(Charge::SlotRanges, self.ranges.len())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes two groups one, unless their lives overlap.
    fn join(&mut self, a: Member, b: Member) {
        let (a, b) = (self.leader(a), self.leader(b));
        let (mut left, mut right) = (self.groups[a].ranges, self.groups[b].ranges);
        if a == b || left.len() + right.len() > MOST_RANGES {
            return;
        }
        let start = self.ranges.len();
        while !left.is_empty() || !right.is_empty() {
            let first =
                |side: Span| self.ranges[side.range()].first().map_or(u32::MAX, |span| span.start);
            let side = if first(left) < first(right) { &mut left } else { &mut right };
            let range = self.ranges[side.start as usize];
            side.start += 1;
            match self.ranges[start..].last_mut() {
                Some(last) if last.end > range.start => return self.ranges.truncate(start),
                Some(last) if last.end == range.start => last.end = range.end,
                _ => self.ranges.push(range),
            }
        }
        self.groups[a].ranges = Span::new(start, self.ranges.len());
        self.groups[b].leader = a;
    }

    /// Takes the position at which the cold blocks start, and returns the number of slots.
    fn scan(&mut self, cold_blocks: u32) -> u32 {
        self.starts.clear();
        for member in self.groups.ids().filter(|&member| self.groups[member].leader == member) {
            let first = self.ranges[self.groups[member].ranges.start as usize];
            self.starts.push(Keyed::new(first.start, member));
        }
        self.starts.sort_unstable();
        self.taken.clear();
        for start in &self.starts {
            let member: Member = start.row();
            let (mut hot_end, mut cold_start, mut end) = (None, u32::MAX, 0);
            for range in self.groups[member].ranges.of(&self.ranges) {
                end = range.end;
                if range.start < cold_blocks {
                    hot_end = Some(end);
                }
                if end > cold_blocks {
                    cold_start = cold_start.min(range.start.max(cold_blocks));
                }
            }
            let until = Reverse(Keyed::new(hot_end.unwrap_or(end), member));
            let (slot, slot_end) = loop {
                let Some(mut next) =
                    self.taken.peek_mut().filter(|next| next.0.key() <= start.key())
                else {
                    self.taken.push(until);
                    break (self.taken.len() as u32 - 1, end);
                };
                let before: Member = next.0.row();
                let Group { slot, slot_end, .. } = self.groups[before];
                if slot_end <= cold_start {
                    *next = until;
                    break (slot, slot_end.max(end));
                }
                *next = Reverse(Keyed::new(slot_end, before));
            };
            (self.groups[member].slot, self.groups[member].slot_end) = (slot, slot_end);
        }
        self.taken.len() as u32
    }

    fn list_roots(
        &mut self,
        input: Input<'_>,
        intervals: &LiveIntervals<'_>,
        homed: &[Value],
        output: &mut Allocation,
    ) -> Result<(), Fault> {
        let steps = (0..)
            .map(PlacementId)
            .zip(&output.placements)
            .map(|(id, placement)| (placement.step, id));
        self.safepoints.clear();
        self.safepoints
            .extend(steps.filter(|placed| input.program.step(placed.0).kind.is_safepoint()));
        self.suspensions.clear();
        if input.program.suspends {
            let suspends = |&&(step, _): &&_| input.program.step(step).kind == StepKind::Suspension;
            self.suspensions.extend(self.safepoints.iter().filter(suspends));
        }
        self.pairs.clear();
        let is_traced = |value: Value| input.function[value].ty == Type::Traced;
        for &value in homed.iter().filter(|&&value| is_traced(value) || input.program.suspends) {
            let stops = if is_traced(value) { &self.safepoints } else { &self.suspensions };
            for range in intervals.ranges_of(value) {
                let first = stops.partition_point(|stop| read_position(stop.0) < range.start);
                let crossed =
                    stops[first..].iter().take_while(|stop| end_position(stop.0) <= range.end);
                self.pairs.extend(crossed.map(|safepoint| (safepoint.1, value)));
            }
            input.function.charge(Charge::Roots, self.pairs.len())?;
        }
        self.roots.fill(output.placements.len(), &self.pairs);
        output.roots.extend_from_slice(self.roots.all());
        for &(_, id) in &self.safepoints {
            output.placements[id.index()].roots = self.roots.span(id);
        }
        Ok(())
    }
}
