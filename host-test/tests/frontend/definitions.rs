//! Random graphs of instructions, whose flow must be what a plain search of their paths says.

use std::collections::HashSet;

use ripcord_core::frontend::{Flow, Shape};
use ripcord_core::ir::Handler;
use ripcord_host_test::Random;

#[derive(Clone, Copy)]
enum Step {
    Read(usize, usize),
    Write(usize, usize),
    Pop(usize),
    Discard(usize),
    Push(usize),
    Branch(usize),
}

struct Instruction {
    length: usize,
    height: usize,
    steps: Vec<Step>,
    falls_through: bool,
    /// It pushes one operand.
    handler: Option<Handler>,
}

struct Code {
    shape: Shape,
    instructions: Vec<(usize, Instruction)>,
}

impl Code {
    /// Each instruction is given a height first, and each edge then gets the steps that lead to its target's.
    fn random(random: &mut Random) -> Self {
        let (count, locals) = (random.between(1, 40), random.pick(&[1, 5, 63, 64, 70, 600, 5000]));
        let start = random.below(100);
        let mut places = vec![(start, random.below(4))];
        (0..count).for_each(|index| {
            places.push((places[index].0 + random.between(1, 3), random.below(4)))
        });
        let busy: Vec<_> = (0..6).map(|_| random.below(locals)).collect();
        let instructions = (0..count).map(|index| {
            let ((position, height), mut steps) = (places[index], Vec::new());
            let mut now = height;
            let mut go_to = |random: &mut Random, steps: &mut Vec<Step>, wanted: usize| {
                for _ in 0..random.below(3) {
                    let first = random.pick(&busy);
                    let end = (first + random.pick(&[1, 1, 1, 3, 130])).min(locals + now);
                    steps.push(random.pick(&[Step::Read(first, end), Step::Write(first, end)]));
                }
                let kept = random.below(now.min(wanted) + 1);
                steps.push(random.pick(&[Step::Pop(now - kept), Step::Discard(now - kept)]));
                steps.push(Step::Push(wanted - kept));
                now = wanted;
            };
            for _ in 0..random.pick(&[0, 0, 0, 1, 1, 2]) {
                let (target, wanted) = random.pick(&places[..count]);
                go_to(random, &mut steps, wanted);
                steps.push(Step::Branch(target));
            }
            go_to(random, &mut steps, places[index + 1].1);
            let (catcher, its_height) = random.pick(&places[..count]);
            let handler = (random.percent(15) && (1..=height + 1).contains(&its_height))
                .then(|| Handler { position: catcher as u32, stack_height: its_height as u32 - 1 });
            let (length, falls_through) =
                (places[index + 1].0 - position, index + 1 < count && random.percent(85));
            (position, Instruction { length, height, steps, falls_through, handler })
        });
        let instructions = instructions.collect();
        let shape = Shape {
            code: start..places[count].0,
            locals,
            operands: places[0].1,
            ..Shape::default()
        };
        Self { shape, instructions }
    }

    fn at(&self, position: usize) -> &Instruction {
        &self.instructions.iter().find(|entry| entry.0 == position).unwrap().1
    }

    fn flow(&self) -> Flow {
        let mut described = HashSet::new();
        let flow = Flow::new(self.shape.clone(), |position, op| {
            assert!(described.insert(position));
            let instruction = self.at(position);
            op.length(instruction.length);
            for &step in &instruction.steps {
                match step {
                    Step::Read(first, end) => op.reads_all(first..end),
                    Step::Write(first, end) => op.writes_all(first..end),
                    Step::Pop(count) => op.pops(count),
                    Step::Discard(count) => op.discards(count),
                    Step::Push(count) => op.pushes(count),
                    Step::Branch(target) => op.branches_to(target),
                };
            }
            if let Some(handler) = instruction.handler {
                op.caught_at(handler.position as usize, handler.stack_height as usize, 1);
            }
            if !instruction.falls_through {
                op.ends();
            }
        });
        flow.unwrap()
    }

    /// Whether an instruction reads the value that `slot` has before it, and where that value can get to.
    fn follow(&self, position: usize, slot: usize) -> (bool, Vec<usize>) {
        let (instruction, locals) = (self.at(position), self.shape.locals);
        let is_kept =
            |handler: &Handler| slot == NO_SLOT || slot < locals + handler.stack_height as usize;
        let mut onward = Vec::from_iter(
            instruction.handler.filter(is_kept).map(|handler| handler.position as usize),
        );
        let mut top = locals + instruction.height;
        for &step in &instruction.steps {
            match step {
                Step::Read(first, end) if (first..end).contains(&slot) => return (true, onward),
                Step::Pop(count) if (top - count..top).contains(&slot) => return (true, onward),
                Step::Write(first, end) if (first..end).contains(&slot) => return (false, onward),
                Step::Discard(count) if (top - count..top).contains(&slot) => {
                    return (false, onward);
                }
                Step::Pop(count) | Step::Discard(count) => top -= count,
                Step::Push(count) => top += count,
                Step::Branch(target) => onward.push(target),
                _ => {}
            }
        }
        onward.extend(instruction.falls_through.then_some(position + instruction.length));
        (false, onward)
    }

    /// The instructions that the value of `slot` gets to from `starts`, without going on from any that `stops`.
    fn search(
        &self,
        mut pending: Vec<usize>,
        slot: usize,
        stops: impl Fn(usize) -> bool,
    ) -> HashSet<usize> {
        let mut seen = HashSet::new();
        while let Some(position) = pending.pop() {
            if seen.insert(position) && !stops(position) {
                pending.extend(self.follow(position, slot).1);
            }
        }
        seen
    }
}

/// Nothing writes it, so its value gets wherever control does.
const NO_SLOT: usize = usize::MAX;

#[test]
fn a_flow_agrees_with_a_search_of_all_paths() {
    let (mut live, mut dead, mut headers) = (0, 0, 0);
    for seed in 0..400 {
        let random = &mut Random::new(seed);
        let code = Code::random(random);
        let (flow, locals) = (code.flow(), code.shape.locals);
        let reached = code.search(vec![code.shape.code.start], NO_SLOT, |_| false);
        let steps = code.instructions.iter().flat_map(|entry| &entry.1.steps);
        let mut slots = Vec::from_iter(locals..locals + 4);
        for step in steps.take(12) {
            if let Step::Read(first, end) | Step::Write(first, end) = *step {
                slots.extend([first.saturating_sub(1), first, end - 1, end]);
            }
        }
        for position in 0..code.shape.code.end + 2 {
            let instruction = reached.contains(&position).then(|| code.at(position));
            assert_eq!(flow.height(position), instruction.map(|known| known.height), "seed {seed}");
            let Some(instruction) = instruction else { continue };
            assert!(flow.handlers(position).eq(instruction.handler), "seed {seed}");
            for &slot in &slots {
                let is_read = |&reader: &usize| code.follow(reader, slot).0;
                let is_live = slot < locals + instruction.height
                    && code.search(vec![position], slot, |_| false).iter().any(is_read);
                assert_eq!(
                    flow.is_live(position, slot),
                    is_live,
                    "seed {seed}: slot {slot} at {position}"
                );
                *if is_live { &mut live } else { &mut dead } += 1;
            }
            let successors = code.follow(position, NO_SLOT).1;
            let stops = |other| flow.is_loop_header(other) && other != position;
            let is_on_cycle = match flow.is_loop_header(position) {
                true => code.search(successors, NO_SLOT, |_| false).contains(&position),
                false => code.search(successors, NO_SLOT, stops).contains(&position),
            };
            assert_eq!(flow.is_loop_header(position), is_on_cycle, "seed {seed}: {position}");
            headers += usize::from(is_on_cycle);
        }
    }
    assert!(live > 10_000 && dead > 10_000 && headers > 300, "{live} {dead} {headers}");
}

#[test]
fn a_try_covers_what_runs_until_it_is_left() {
    let flow = Flow::new(Shape::new(8, 2), |position, op| {
        match position {
            0 => op.pushes(1).enters_try(6, 1),
            1 => op.pushes(1).enters_try(5, 2),
            2 => op.writes(0).writes(1),
            3 => op.leaves_try().leaves_try(),
            4 => op.ends(),
            5 => op.reads(0).ends(),
            _ => op.reads(1).pops(2).ends(),
        };
    });
    let flow = flow.unwrap();
    let handlers = |position| {
        Vec::from_iter(flow.handlers(position).map(|found| (found.position, found.stack_height)))
    };
    assert_eq!([2, 4, 5, 6].map(handlers), [vec![(5, 2), (6, 1)], vec![], vec![(6, 1)], vec![]]);
    assert_eq!([5, 6, 7].map(|position| flow.height(position)), [Some(4), Some(2), None]);
    let live = |position| Vec::from_iter((0..6).filter(|&slot| flow.is_live(position, slot)));
    assert_eq!([0, 2, 4].map(live), [vec![0, 1], vec![0, 1, 2], vec![]]);
}
