//! Asking the tier about a unit, and compiling it when that says so.

use std::io::Write;
use std::rc::Rc;
use std::time::Instant;

use ripcord_core::ir::Entry;
use ripcord_core::runtime::RuntimeError;
use ripcord_core::tier::{self, Costs, Decision, Job, JobError, Size};

use super::backend::{self, Backend, Workshop, unit_signature};

use super::{context, jit, report, settings, shortage};

use crate::cpython::{Code, CodeUnit};
use crate::executors;
use crate::module::apologize;
use crate::profile::{Kind, Profile, Unit};
use crate::translate::{FRAME_COST, Session};

/// In instructions, each of which takes about 10 KB while it is compiled.
const LARGE_COMPILE: usize = 512;

const ENTERED_BY_COMPILED_CODE: &str = "is entered only by compiled code: it would gain too little";

struct Work(u64);

impl Costs for Work {
    fn work(&self) -> Option<u64> {
        Some(self.0)
    }
}

impl Backend {
    fn join(&mut self, profile: &Profile, unit: &Unit) -> tier::Unit {
        unit.tier.get().unwrap_or_else(|| {
            let positions = profile.recorded_positions(unit);
            let runs: u32 = positions
                .iter()
                .map(|&position| profile.runs(position).min(profile.runs(unit.start)))
                .sum();
            unit.size.set(positions.len() as u32);
            unit.work.set(runs / profile.runs(unit.start).max(1));
            // The memory for a large compile has to be earned too.
            let instructions = positions.len() * (positions.len() / LARGE_COMPILE).max(1).pow(2);
            let size = Size { instructions, slots: profile.locals };
            let function = (unit.start > 0).then(|| self.join(profile, &profile.units[0]));
            let id = match function {
                Some(function) => self.tier.add_loop(function, size),
                None => self.tier.add_function(size),
            };
            unit.tier.set(Some(id));
            id
        })
    }

    fn entry(&mut self, profile: &Profile, unit: &Unit) -> Result<Entry, JobError> {
        let id = self.join(profile, unit);
        self.tier.create_entry(id, self.fallback.clone(), &mut self.stub_compiler, self.schema)
    }
}

/// The entry through which compiled code calls a function.
unsafe fn entry_of(profile: &Profile) -> Option<Entry> {
    backend::existing()?.entry(profile, &profile.units[0]).ok()
}

/// Counts a run of a unit that has been recorded. Gives the cell of its code, if it has some now.
#[inline(never)]
pub(super) unsafe fn count(profile: &Profile, unit: &Unit) -> Option<u64> {
    if settings().fixed_threshold.is_none() && is_left_to_others(profile, unit) {
        return None;
    }
    let Some(backend) = backend::get() else { return give_up(profile, unit) };

    let id = backend.join(profile, unit);
    let runs = if unit.is_warm.take() {
        backend.tier.hasten(id);
        settings().threshold()
    } else {
        settings().runs_per_tick()
    };
    jit().budget.earn(u64::from(runs) * u64::from(unit.work.get()));
    if jit().budget.is_busy() {
        super::wake();
    }
    let earned = jit().budget.balance() / u64::from(settings().runs_per_tick());
    let work = Work(if settings().fixed_threshold.is_some() { u64::MAX } else { earned });
    match backend.tier.decide(id, &work) {
        Decision::Interpret => {
            unit.to_skip.set(settings().runs_per_tick() - 1);
            return None;
        }
        Decision::Enter(_) => {}
        Decision::Compile(_) if !shortage::can_compile(profile.bytecode.instructions.len()) => {
            return give_up(profile, unit);
        }
        Decision::Compile(job) => compile(job, profile, unit)?,
    }
    let backend = backend::existing()?;
    let Ok(entry) = backend.entry(profile, unit) else { return give_up(profile, unit) };
    unit.cell.set(backend.tier.runtime.entry_cell(entry).ok()?);
    Some(unit.cell.get())
}

/// The interpreter would lose time by entering a brief loop or a tiny function. The first is compiled as part of what is around it, and
/// the second is inlined, or compiled when compiled code calls it.
unsafe fn is_left_to_others(profile: &Profile, unit: &Unit) -> bool {
    if unit.tier.get().is_some() && !unit.is_warm.get() {
        return false;
    } else if profile.is_brief(unit) {
        // It may yet get longer.
        unit.to_skip.set(4 * settings().threshold());
        unit.to_record.set(settings().recorded_runs());
        return true;
    }
    let is_tiny = || {
        let (positions, feedback) = (profile.recorded_positions(unit), profile.feedback.borrow());
        positions.len() <= FRAME_COST as usize
            && positions.iter().all(|&position| !feedback[position].calls_python)
    };
    let rests = unit.kind == Kind::Function
        && executors::is_posted_at(unit)
        && profile.units.len() == 1
        && is_tiny();
    if rests {
        profile.note(unit.start, ENTERED_BY_COMPILED_CODE.into());
        executors::rest(profile, unit);
    }
    rests
}

/// Gives up a unit's code, and has it recorded for a while before it is compiled again.
pub(super) unsafe fn discard(unit: &Unit) {
    if let Some((id, backend)) = unit.tier.get().zip(backend::existing()) {
        backend.tier.discard(id);
    }
    unit.cell.set(0);
    unit.to_record.set(settings().recorded_runs() / 4);
}

/// For a generator that can now be compiled better.
#[cold]
pub(crate) unsafe fn start_again(profile: &Profile) {
    for unit in profile.units[1..].iter().filter(|unit| unit.cell.get() != 0) {
        unit.loses.set(false);
        discard(unit);
    }
}

/// Makes the units around an instruction hot, however seldom they have run.
pub(crate) unsafe fn urge(code: *mut Code, instruction: *mut CodeUnit) {
    const RECORDED_RUNS: u32 = 2;
    let Some(profile) = super::profile(code) else { return };
    let position = profile.position_at(instruction);
    for unit in &profile.units {
        if unit.cell.get() == 0 && profile.extent(unit).get(position) == Some(&true) {
            unit.to_record.set(unit.to_record.get().min(RECORDED_RUNS));
            unit.is_warm.set(true);
            executors::end_pause(&profile, unit);
        }
    }
}

unsafe fn give_up<T>(profile: &Profile, unit: &Unit) -> Option<T> {
    unit.is_refused.set(true);
    executors::rest(profile, unit);
    None
}

#[cold]
unsafe fn compile(mut job: Job, profile: &Profile, unit: &Unit) -> Option<()> {
    let (started, backend) = (Instant::now(), backend::existing()?);
    let (mut workshop, schema) = (backend.workshop.take()?, backend.schema);
    let Workshop { compiler, vocabulary, page } = &mut *workshop;
    let mut session = Session::new(vocabulary, job.may_guess(), |callee| entry_of(callee));
    let name = format!("py::{}:{}", profile.name, report::place(profile, unit.start));
    session.translate_unit(
        job.build(schema, &name, &unit_signature()),
        super::numbered(profile.number),
        unit.start,
    );
    if let Some(file) = page {
        let page = job.compile_to_page(compiler, schema, &mut session, &|| started.elapsed());
        _ = file.write_all(page.html(schema, &Default::default()).to_string().as_bytes());
    } else {
        job.compile(compiler, schema, &mut session);
    }
    profile.area_bytes.set(profile.area_bytes.get().max(session.area_bytes()));
    let (instructions, bytes) =
        (session.instructions(), job.code().map_or(0, |code| code.bytes().len()));
    let (inlined, calls_inlined): (Vec<Rc<Profile>>, _) =
        (session.inlined(), compiler.log().inlined_calls());
    // Only compiled consumers call a resumption directly.
    let loses =
        if unit.kind == Kind::Resumption { !session.repays_entry(unit) } else { session.loses() };
    unit.loses.set(loses && settings().fixed_threshold.is_none());
    let repays_entry = session.repays_entry(unit);
    let backend = backend::existing()?;
    backend.workshop = Some(workshop);
    jit().budget.spend(
        u64::from(instructions.saturating_sub(unit.size.get())) * u64::from(settings().threshold()),
    );
    jit().budget.leave_out(started.elapsed());
    let outcome = context::install(job);
    if instructions as usize > LARGE_COMPILE {
        backend::existing()?.give_back_memory();
    }
    report::counters().compile_us += started.elapsed().as_micros() as u64;
    if let Err(error) = outcome {
        return note_failure(profile, unit, &error);
    }
    inlined.iter().for_each(|callee| callee.was_compiled.set(true));
    profile.was_compiled.set(true);
    profile.note(
        unit.start,
        match unit.kind {
            Kind::Function => "compiled",
            Kind::Loop => "compiled from this loop",
            Kind::Resumption => "compiled from where it is resumed",
        }
        .into(),
    );
    let counters = report::counters();
    counters.functions_compiled += 1;
    counters.loops_compiled += u64::from(unit.kind == Kind::Loop);
    counters.calls_inlined += calls_inlined as u64;
    counters.code_bytes += bytes as u64;
    unit.exits_left.set(settings().exits_allowed(instructions));
    if unit.kind == Kind::Resumption && unit.loses.get() {
        // Nor would a step gain that starts at a back edge, and asking there costs time too.
        let edges = profile.units.iter().filter(|other| other.yields && other.cell.get() == 0);
        edges.for_each(|other| executors::rest(profile, other));
    }
    if !repays_entry
        && (unit.kind != Kind::Resumption || executors::is_posted_at(unit))
        && settings().fixed_threshold.is_none()
    {
        profile.note(unit.start, ENTERED_BY_COMPILED_CODE.into());
        executors::rest(profile, unit);
    }
    Some(())
}

unsafe fn note_failure(profile: &Profile, unit: &Unit, error: &JobError) -> Option<()> {
    if let JobError::Runtime(RuntimeError::Broken(_) | RuntimeError::UnknownEntry(_)) = error {
        return None;
    }
    let place = report::place(profile, unit.start);
    assert!(
        !settings().checks || !matches!(error, JobError::Compile(_)),
        "{place} does not compile: {error}"
    );
    report::counters().refusals += 1;
    profile.note(unit.start, format!("refused: {error}"));
    if !matches!(error, JobError::FrameTooLarge(_)) {
        apologize(&format!("cannot compile {place} ({error})"));
    }
    give_up(profile, unit)
}
