//! Translates a function or a loop to IR.
//!
//! Each instruction gets a fast path if its feedback allows one, and otherwise a call of its
//! [operation](crate::operations). A fast path gives `None`, before it has changed the frame, if it does not apply.
//!
//! Nothing here retains or releases. It drops a value where the interpreter does, unless it can see that something else
//! still holds the value, and the compiler does the rest.

mod arrays;
mod attributes;
mod binding;
mod builtins;
mod callees;
mod calls;
mod comparisons;
mod control;
mod dicts;
mod draining;
mod expansions;
mod foreign;
mod frame;
mod generic;
mod guards;
mod helpers;
mod iteration;
mod numbers;
mod objects;
mod operands;
mod publication;
mod resolution;
mod sequences;
mod session;
mod slices;
mod specials;
mod stores;
mod strings;
mod suspension;
mod variables;
mod vocabulary;

use std::mem::offset_of;

use ripcord_core::frontend::FrameBuilder;
use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{Builder, Reason, Value};

pub(crate) use self::objects::allocate;
use self::operands::Facts;
pub(crate) use self::session::{DEEPEST_INLINING, FRAME_COST, Session};
pub(crate) use self::vocabulary::{Vocabulary, box_value};
use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::{Frame, Ref};
use crate::feedback::Feedback;
use crate::jit::{self, reasons};
use crate::profile::{Kind, Profile};

/// The slots of a state that come before the locals.
const EXTRAS: usize = 2;
/// The name of a site whose exit has dropped nothing yet that it should have.
pub(crate) const DROP: u32 = 0;
/// The name of a site whose exit has a result that was not expected.
pub(crate) const RESULT: u32 = 1;
/// The name of a site whose exit has only to answer a request, as for a signal.
pub(crate) const REQUEST: u32 = 2;

/// A field's offset, as the builder takes it.
macro_rules! at {
    ($structure:ty, $field:ident) => {
        std::mem::offset_of!($structure, $field) as i32
    };
}
use at;

fn local_offset(slot: usize) -> i32 {
    (offset_of!(Frame, locals) + slot * size_of::<Ref>()) as i32
}

fn address_of<T>(b: &mut Builder<'_>, pointer: *const T) -> Value {
    b.i64(pointer.expose_provenance() as i64)
}

/// Whether this is a return that runs finalizers, which must not find the frame.
fn ends_noisily((feedback, instruction): (&Feedback, &Instruction)) -> bool {
    instruction.opcode == RETURN_VALUE && (feedback.flags.finalizes || feedback.strikes > 0)
}

enum Role {
    /// It is entered at this position, with a real frame.
    Unit(usize),
    /// It is within these functions.
    Inlined(Vec<u32>),
}

struct Translator<'a, 's, 'b> {
    b: FrameBuilder<'b>,
    session: &'a mut Session<'s>,
    names: &'s Vocabulary,
    profile: &'a Profile,
    role: Role,
    kind: Kind,
    /// For each position, whether it is part of the unit.
    extent: Box<[bool]>,
    /// Whether what has never run is left to an exit.
    skips_cold_code: bool,
    instruction: &'a Instruction,
    feedback: Feedback,
    /// For a unit its frame and its area, and for an inlined body its function and its code.
    extras: [Value; EXTRAS],
    /// Whether a compiled caller has pushed the frame. Only a function's unit has this.
    is_fresh: Option<Value>,
    has_area: bool,
    /// Where the data stack ended before a unit with an area started.
    top_at_entry: Option<Value>,
    /// The address of the consumer's, or zero. Only a generator's unit with a [sink](crate::sinks) has this.
    accumulator: Option<Value>,
    /// For each local, whether it stays in the frame, because nothing here assigns it.
    resident: Vec<bool>,
    /// Beside the operand stack.
    facts: Vec<Facts>,
    /// Rises wherever an object may lose a reference.
    epoch: u32,
    /// Where operations find their operands.
    native_stack: Option<Value>,
}

unsafe fn translate(session: &mut Session<'_>, mut b: Builder<'_>, profile: &Profile, role: Role) {
    let (start, extra_type) =
        if let Role::Unit(start) = role { (start, I64) } else { (0, Counted) };
    let (variables, unset) = ([(); EXTRAS].map(|()| b.variable(extra_type)), b.i64(0));
    let mut translator = Translator {
        b: FrameBuilder::with_extras(b, &profile.flow, profile.number, Counted, &variables),
        names: session.names,
        profile,
        role,
        kind: profile.unit_at(start).kind,
        extent: profile.extent(profile.unit_at(start)),
        skips_cold_code: session.may_guess && profile.runs(start) > 0,
        session,
        instruction: &profile.bytecode.instructions[start],
        feedback: Feedback::default(),
        extras: [unset; EXTRAS],
        is_fresh: None,
        has_area: false,
        top_at_entry: None,
        accumulator: None,
        resident: vec![false; profile.locals],
        facts: Vec::new(),
        epoch: 0,
        native_stack: None,
    };
    translator.enter(variables);
    translator.run();
}

impl Translator<'_, '_, '_> {
    /// Why a position is left to an exit, if it is.
    fn omission(&self, position: usize) -> Option<Reason> {
        if !self.extent[position]
            || self.profile.bytecode.instructions[position].is_left_to_interpreter()
        {
            return Some(reasons::LOOP_ENDED);
        }
        (self.skips_cold_code && self.profile.runs(position) == 0).then_some(Reason::Guard)
    }

    fn is_entered_by_interpreter(&self) -> bool {
        self.kind == Kind::Loop && matches!(self.role, Role::Unit(_))
    }

    unsafe fn run(&mut self) {
        let mut previous = None;
        while let Some(position) = self.b.next_instruction() {
            if previous.replace(position) != position.checked_sub(1)
                || self.profile.flow.is_target(position)
            {
                self.facts.clear();
            }
            self.facts.resize(self.b.height(), Facts::UNKNOWN);
            self.instruction = &self.profile.bytecode.instructions[position];
            self.read_feedback(position);
            match self.omission(position) {
                Some(reasons::LOOP_ENDED)
                    if self.is_entered_by_interpreter() && self.feedback.runs > 0 =>
                {
                    self.hand_back();
                    continue;
                }
                Some(reason) => {
                    let site = self.site().because(reason);
                    self.b.exit(site);
                    continue;
                }
                None => {}
            }
            self.session.instructions += 1;
            let is_fast = self
                .transfer()
                .or_else(|| self.move_reference())
                .or_else(|| self.may_guess().then(|| self.speculate())?)
                .is_some();
            if !is_fast {
                self.perform();
            }
            self.reckon_gain(is_fast);
        }
    }

    /// How often the current instruction runs for each time that the translation starts.
    fn share(&self) -> f32 {
        let start = if let Role::Unit(start) = self.role { start } else { 0 };
        self.feedback.runs as f32 / self.profile.runs(start).max(1) as f32
    }

    fn reckon_gain(&mut self, is_fast: bool) {
        let starts_frame = self.feedback.flags.starts_frame;
        let gain = match is_fast {
            true if starts_frame || self.feedback.calls_python => FRAME_COST,
            true => 1.0,
            false
                if starts_frame
                    || self.feedback.calls_python
                        && matches!(self.instruction.opcode, FOR_ITER | SEND) =>
            {
                -FRAME_COST
            }
            false => -1.0,
        };
        if let Role::Unit(_) = self.role {
            self.session.gain += gain * self.share();
        }
    }

    unsafe fn read_feedback(&mut self, position: usize) {
        let feedback = &mut self.profile.feedback.borrow_mut()[position];
        if std::mem::take(&mut feedback.misses) >= jit::settings().misses_allowed() {
            feedback.strikes = feedback.strikes.saturating_add(1);
        }
        self.feedback = feedback.clone();
    }

    /// A guess about a class or a dict also fails when that is changed, so those get more chances.
    fn may_guess(&self) -> bool {
        let chances = match self.instruction.opcode {
            LOAD_ATTR | STORE_ATTR | LOAD_SUPER_ATTR | LOAD_GLOBAL | STORE_GLOBAL | LOAD_NAME
            | STORE_NAME => 3,
            CALL | CALL_KW | CALL_FUNCTION_EX => 2,
            _ => 1,
        };
        self.session.may_guess
            && self.feedback.runs > 0
            && self.feedback.strikes < chances
            && !self.feedback.raises_often()
    }

    unsafe fn speculate(&mut self) -> Option<()> {
        match self.instruction.opcode {
            BINARY_OP if self.instruction.argument == NB_SUBSCR => self.subscript(),
            BINARY_OP => self
                .arithmetic()
                .or_else(|| self.quiet_operator())
                .or_else(|| self.overloaded_operator()),
            UNARY_NEGATIVE | UNARY_INVERT => self.unary(),
            COMPARE_OP => self.compare(),
            TO_BOOL => self.truth_of_operand(),
            CONTAINS_OP => self.contains(),
            STORE_SUBSCR => self.store_item(),
            DELETE_SUBSCR => self.delete_item(),
            BINARY_SLICE => self.slice(),
            BUILD_SLICE => self.build_slice(),
            BUILD_TUPLE => self.build_tuple(),
            BUILD_MAP => self.build_dict(),
            MAKE_FUNCTION => self.make_function(),
            LIST_APPEND => self.append_to_display(),
            SET_ADD => self.add_to_set_display(),
            MAP_ADD => self.add_to_display(),
            DICT_MERGE => self.merge_no_keywords(),
            UNPACK_SEQUENCE => self.unpack(),
            FORMAT_SIMPLE | FORMAT_WITH_SPEC | CONVERT_VALUE => self.format(),
            GET_ITER => self.iterate(),
            FOR_ITER if self.feedback.flags.drains => self.drain(),
            CALL if self.feedback.flags.drains => self.drain(),
            FOR_ITER => self.resume().or_else(|| self.next_item()),
            SEND => self.resume(),
            GET_AWAITABLE => self.own_awaitable(),
            LOAD_GLOBAL | LOAD_NAME => self.load_global(),
            STORE_GLOBAL | STORE_NAME => self.store_global(),
            LOAD_DEREF => self.load_cell(),
            STORE_DEREF => self.store_cell(),
            LOAD_ATTR => self.load_attribute().or_else(|| self.load_cached()),
            LOAD_SPECIAL => self.load_special(),
            STORE_ATTR => self.store_attribute().or_else(|| self.store_cached()),
            LOAD_SUPER_ATTR => self.load_from_super(),
            CALL | CALL_KW => self.call().or_else(|| self.call_any_function()),
            CALL_FUNCTION_EX => self.call_spreading(),
            _ => None,
        }
    }
}
