//! All that is known of a code object that has become warm. It lasts as long as the code object, and keeps nothing alive.

use std::cell::{Cell, RefCell};

use ripcord_core::frontend::Flow;
use ripcord_core::ir::Assumption;
use ripcord_core::tier;

use crate::bytecode::{Bytecode, Instruction};
use crate::cpython::op::{JUMP_BACKWARD, SEND};
use crate::cpython::{
    Code, CodeUnit, Frame, Interpreter, NULL, Object, code_unit, parameters_of, text_of,
};
use crate::feedback::Feedback;
use crate::sinks::Sink;

/// The namespaces in which a code object runs. One code object can be run with any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) globals: Object,
    pub(crate) builtins: Object,
    /// Whether its names are its globals, as in a module.
    pub(crate) is_module: bool,
}

impl Scope {
    /// Of code that has not run yet, or whose globals are gone.
    pub(crate) const UNKNOWN: Scope = Scope { globals: NULL, builtins: NULL, is_module: false };

    #[inline]
    pub(crate) unsafe fn of(frame: *mut Frame) -> Scope {
        let Frame { globals, builtins, namespace, .. } = *frame;
        Scope { globals, builtins, is_module: namespace == globals }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) enum Kind {
    /// A generator function's ends once it has made the generator.
    #[default]
    Function,
    /// For a running frame to jump into.
    Loop,
    /// Of a generator, from where it waits or where its delegate has returned, up to any `yield`.
    Resumption,
}

/// What is compiled as one.
#[derive(Default)]
pub(crate) struct Unit {
    pub(crate) kind: Kind,
    /// Its first instruction.
    pub(crate) place: *mut CodeUnit,
    /// The `SEND` that jumps to it, or null.
    pub(crate) send: *mut CodeUnit,
    /// Whether it is a loop with a `yield` in it.
    pub(crate) yields: bool,
    /// A function's is zero, which no other's is.
    pub(crate) start: usize,
    /// The address of the cell that holds its code's address. Zero while it is known to have no code.
    pub(crate) cell: Cell<u64>,
    /// How many more runs are only to be counted.
    pub(crate) to_skip: Cell<u32>,
    /// How many are to be recorded after those.
    pub(crate) to_record: Cell<u32>,
    /// Whether its executor has counted nearly all the runs that make it hot.
    pub(crate) is_warm: Cell<bool>,
    pub(crate) is_refused: Cell<bool>,
    /// Whether entering its code is slower than the interpreter, as when it only passes calls on.
    pub(crate) loses: Cell<bool>,
    pub(crate) tier: Cell<Option<tier::Unit>>,
    /// The instructions that had run when it joined the tier.
    pub(crate) size: Cell<u32>,
    /// How many of those a run takes, with any inner loops counted once.
    pub(crate) work: Cell<u32>,
    /// How many more exits it takes before compiling again is the cheaper.
    pub(crate) exits_left: Cell<u32>,
}

pub(crate) struct Profile {
    /// By which states name it.
    pub(crate) number: u32,
    pub(crate) code: *mut Code,
    /// Copied, as they are wanted after the interpreter has freed its strings.
    pub(crate) file: String,
    pub(crate) name: String,
    pub(crate) bytecode: Bytecode,
    pub(crate) flow: Flow,
    pub(crate) feedback: RefCell<Box<[Feedback]>>,
    /// The function, and then the others by position.
    pub(crate) units: Box<[Unit]>,
    pub(crate) frame_bytes: usize,
    pub(crate) locals: usize,
    pub(crate) parameters: usize,
    /// So many of the first parameters are never assigned. A caller lends those, and gives away the others.
    pub(crate) lent_parameters: usize,
    /// What its compiled code relies on, unless `has_many_scopes`.
    pub(crate) scope: Cell<Scope>,
    pub(crate) scope_changes: Cell<u8>,
    /// Whether it has executors. Without them, we would not hear of it being instrumented.
    pub(crate) is_armed: Cell<bool>,
    /// How many of its frames were found to have a frame object.
    pub(crate) exposures: Cell<u32>,
    /// The room that any of its units needs on the data stack, for the frames that it has inlined.
    pub(crate) area_bytes: Cell<usize>,
    /// What a generator's consumers have offered it.
    pub(crate) sink: Cell<Option<Sink>>,
    pub(crate) was_compiled: Cell<bool>,
    /// For people, by position.
    pub(crate) notes: RefCell<Vec<(usize, String)>>,
}

impl Profile {
    /// After this many, compiled code looks its globals up.
    pub(crate) const MOST_SCOPE_CHANGES: u8 = 4;

    pub(crate) unsafe fn new(
        number: u32,
        code: *mut Code,
        interpreter: *mut Interpreter,
    ) -> Result<Self, String> {
        let bytecode = Bytecode::decode(code, interpreter).ok_or("its bytecode is malformed")?;
        let (instructions, locals) = (&bytecode.instructions, (*code).locals as usize);
        let flow = bytecode.flow(locals, (*code).stack_size as usize)?;
        let start_after = |(position, instruction): (usize, &Instruction)| match instruction.opcode
        {
            JUMP_BACKWARD => Some((instruction.target, Kind::Loop)),
            SEND => Some((instruction.target, Kind::Resumption)),
            _ => instruction.suspends().then_some((position + 1, Kind::Resumption)),
        };
        let mut starts: Vec<_> = instructions.iter().enumerate().filter_map(start_after).collect();
        starts.push((0, Kind::Function));
        starts.sort_unstable();
        starts.dedup();
        if starts.windows(2).any(|pair| pair[0].0 == pair[1].0)
            || starts.iter().any(|start| start.0 >= instructions.len())
        {
            return Err("it jumps to a place where it starts".into());
        }
        let is_generator = instructions.iter().any(Instruction::suspends);
        let unit = |(start, kind): (usize, Kind)| {
            let has_yield = |body: Box<[bool]>| {
                instructions
                    .iter()
                    .zip(body)
                    .any(|(instruction, is_in)| is_in && instruction.suspends())
            };
            let yields = is_generator && kind == Kind::Loop && has_yield(bytecode.loop_body(start));
            let place = code_unit(code, instructions[start].start);
            let send = is_generator
                .then(|| {
                    instructions.iter().find(|send| send.opcode == SEND && send.target == start)
                })
                .flatten();
            let send = send.map_or(std::ptr::null_mut(), |send| code_unit(code, send.offset));
            Unit { kind, start, place, send, yields, ..Unit::default() }
        };
        let parameters = parameters_of(code);
        let written =
            instructions.iter().flat_map(|instruction| instruction.written_locals(locals));
        Ok(Self {
            number,
            code,
            file: text_of((*code).file),
            name: text_of((*code).name),
            feedback: RefCell::new(instructions.iter().map(|_| Feedback::default()).collect()),
            units: starts.into_iter().map(unit).collect(),
            frame_bytes: (*code).frame_words as usize * size_of::<Object>(),
            locals,
            parameters,
            lent_parameters: written.fold(parameters, usize::min),
            bytecode,
            flow,
            scope: Cell::new(Scope::UNKNOWN),
            scope_changes: Cell::new(0),
            is_armed: Cell::new(true),
            exposures: Cell::new(0),
            area_bytes: Cell::new(0),
            sink: Cell::new(None),
            was_compiled: Cell::new(false),
            notes: RefCell::default(),
        })
    }

    pub(crate) fn unit_at(&self, start: usize) -> &Unit {
        &self.units[self.units.partition_point(|unit| unit.start < start)]
    }

    /// The unit for a generator that waits at this instruction. A debugger may have made it wait anywhere.
    #[inline]
    pub(crate) fn resumption_at(&self, instruction: *mut CodeUnit) -> Option<&Unit> {
        self.units
            .iter()
            .find(|unit| unit.place == instruction)
            .filter(|unit| unit.kind == Kind::Resumption)
    }

    /// Of the instruction that a frame shows.
    pub(crate) unsafe fn position_at(&self, instruction: *mut CodeUnit) -> usize {
        let offset = instruction.offset_from_unsigned(code_unit(self.code, 0)) as u32;
        self.bytecode.instructions.partition_point(|earlier| earlier.offset < offset)
    }

    /// For each position, whether it is part of a unit.
    pub(crate) fn extent(&self, unit: &Unit) -> Box<[bool]> {
        match unit.kind {
            Kind::Loop => self.bytecode.loop_body(unit.start),
            Kind::Resumption if self.sink.get().is_some() => {
                self.bytecode.stretch_from(unit.start, |_| false)
            }
            _ => self.bytecode.stretch_from(unit.start, Instruction::suspends),
        }
    }

    /// That it is armed, and has the scope that it has now.
    pub(crate) fn assumption(&self) -> Assumption {
        Assumption(2 * self.number)
    }

    pub(crate) fn has_many_scopes(&self) -> bool {
        self.scope_changes.get() >= Self::MOST_SCOPE_CHANGES
    }

    /// The scope that code compiled now may rely on.
    pub(crate) fn fixed_scope(&self) -> Option<Scope> {
        Some(self.scope.get()).filter(|&scope| scope != Scope::UNKNOWN)
    }

    pub(crate) fn runs(&self, position: usize) -> u32 {
        self.feedback.borrow()[position].runs
    }

    /// Whether a loop has been seen to start often, and to end soon each time.
    pub(crate) fn is_brief(&self, unit: &Unit) -> bool {
        const FEWEST_ITERATIONS: u32 = 8;
        let edges = self
            .bytecode
            .instructions
            .iter()
            .enumerate()
            .filter(|(_, edge)| edge.opcode == JUMP_BACKWARD && edge.target == unit.start);
        let (runs, repeats) =
            (self.runs(unit.start), edges.map(|(position, _)| self.runs(position)).sum::<u32>());
        let starts = runs.saturating_sub(repeats);
        unit.kind == Kind::Loop && starts >= FEWEST_ITERATIONS && runs / starts < FEWEST_ITERATIONS
    }

    /// The positions of a unit that have been seen to run.
    pub(crate) fn recorded_positions(&self, unit: &Unit) -> Vec<usize> {
        let (feedback, extent) = (self.feedback.borrow(), self.extent(unit));
        (0..feedback.len())
            .filter(|&position| extent[position] && feedback[position].runs > 0)
            .collect()
    }

    pub(crate) fn note(&self, position: usize, text: String) {
        let (mut notes, note) = (self.notes.borrow_mut(), (position, text));
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}
