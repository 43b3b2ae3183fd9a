//! Generator objects. One sleeps as an interpreter frame or in compiled code's buffer, and can change between
//! the two each time that it runs.

use std::ptr::NonNull;

use ripcord_core::runtime::{self, Hold, Sleeper};

use super::heap::{Heap, Words};
use super::interpret::{Flow, Frame};
use super::machine::{Machine, Stop};
use super::report::{Ending, Feature};
use super::value::{Complaint, Value, offset, types};

pub(super) enum Sleep {
    /// Its position is that of the `yield`.
    Interpreted(Frame),
    /// Compiled code resumes it without telling the runtime. Its buffer then shows that it is running.
    Compiled(Buffer),
    Running,
}

/// What compiled code suspends into. It keeps that code from being freed.
pub(super) struct Buffer(
    pub(super) Words,
    #[expect(dead_code, reason = "it need only live")] pub(super) Hold,
);

fn pointer(buffer: &Buffer) -> NonNull<u64> {
    NonNull::from(buffer.0.cells()).cast()
}

impl Machine<'_> {
    /// Runs a generator function up to its initial yield.
    pub(super) fn create_generator(
        &mut self,
        function: usize,
        arguments: Vec<Value>,
    ) -> Result<Value, Stop> {
        let generator = self.allocate(types::GENERATOR, function, 2)?;
        self.put_to_sleep(generator, Some(Sleep::Running));
        let outcome = self.start(function, arguments);
        self.settle(generator, outcome)
            .inspect_err(|Stop| self.release(generator))
            .and(Ok(generator))
    }

    /// Sends a borrowed value, or throws it. Gives what comes back, and whether the generator has returned.
    pub(super) fn resume(
        &mut self,
        generator: Value,
        value: Value,
        throws: bool,
    ) -> Result<(Value, bool), Stop> {
        let generator = self.expect(generator, types::GENERATOR)?;
        let is_valid = match &self.heap.live[Heap::place(generator)].sleep {
            Some(Sleep::Compiled(buffer)) => {
                self.sleeper(buffer).map(|sleeper| self.jit.tier.runtime.is_valid(sleeper.code()))
            }
            Some(Sleep::Running) => None,
            _ => Some(true),
        };
        let is_valid = is_valid.ok_or_else(|| self.complain(Complaint::AlreadyRunning))?;
        let mut sleep = self.put_to_sleep(generator, Some(Sleep::Running));
        if let Some(Sleep::Compiled(buffer)) = &sleep
            && (self.clocks.resumptions.strikes(self.settings.thaw_period) || !is_valid)
        {
            sleep = self.thaw(buffer).map(Sleep::Interpreted);
        }
        let sent = match (self.fatality.is_some(), throws) {
            (true, _) => Err(Stop),
            (false, true) => {
                self.retain(value);
                Err(self.raise(value))
            }
            (false, false) => Ok(value),
        };
        let outcome = match sleep {
            Some(Sleep::Compiled(buffer)) => self.resume_compiled(buffer, sent),
            Some(Sleep::Interpreted(mut frame)) => {
                let outcome = sent.map(|value| {
                    frame.slots.push(self.retain(value));
                    frame.position += 1;
                });
                self.run(frame, outcome)
            }
            _ => sent.map(|_| Flow::Returned(self.world.nil)),
        };
        self.settle(generator, outcome)
    }

    /// Compiled code takes null to mean that an exception is being thrown in.
    fn resume_compiled(&mut self, buffer: Buffer, sent: Result<Value, Stop>) -> Result<Flow, Stop> {
        self.features
            [if sent.is_ok() { Feature::CompiledResume } else { Feature::CompiledThrow }] += 1;
        // SAFETY: only compiled generators write to buffers, and a discarded one loses its own.
        let results =
            unsafe { runtime::resume(self, pointer(&buffer), &[sent.unwrap_or_default().0]) };
        self.flow_of(results, Some(buffer))
    }

    fn thaw(&mut self, buffer: &Buffer) -> Option<Frame> {
        self.features[Feature::Thaw] += 1;
        // SAFETY: as for resuming it.
        let frame = unsafe {
            runtime::thaw(self, pointer(buffer), |_, frames| frames?.iter().next().map(Frame::from))
        };
        frame.ok_or_else(|| self.die(Ending::OutOfMemory)).ok()
    }

    fn sleeper(&self, buffer: &Buffer) -> Option<Sleeper<'_>> {
        // SAFETY: as for resuming it.
        unsafe { self.thread.sleeper(pointer(buffer)) }
    }

    fn settle(
        &mut self,
        generator: Value,
        outcome: Result<Flow, Stop>,
    ) -> Result<(Value, bool), Stop> {
        let (result, sleep) = match outcome {
            Ok(Flow::Yielded(value, sleep)) => (Ok((value, false)), Some(sleep)),
            Ok(Flow::Returned(value)) => (Ok((value, true)), None),
            Err(stop) => (Err(stop), None),
        };
        self.put_to_sleep(generator, sleep);
        result
    }

    /// Without a way to sleep, it is finished. Returns how it was before.
    pub(super) fn put_to_sleep(&mut self, generator: Value, sleep: Option<Sleep>) -> Option<Sleep> {
        generator.word(offset::BUFFER).set(match &sleep {
            Some(Sleep::Compiled(buffer)) => buffer.0.address(),
            _ => generator.0 + offset::EMPTY_BUFFER as u64,
        });
        std::mem::replace(&mut self.heap.block(generator).sleep, sleep)
    }

    /// The references that a generator owns while it sleeps.
    pub(super) fn list_sleeping(&self, generator: Value, children: &mut Vec<Value>) {
        match &self.heap.live[Heap::place(generator)].sleep {
            Some(Sleep::Compiled(buffer)) if let Some(sleeper) = self.sleeper(buffer) => {
                sleeper.visit_owned(|bits| children.push(Value(bits)));
            }
            Some(Sleep::Interpreted(frame)) => children.extend(&frame.slots),
            _ => {}
        }
    }

    /// Finishes a generator whose references someone else has taken over.
    pub(super) fn discard_sleep(&mut self, generator: Value) {
        let is_compiled = matches!(self.put_to_sleep(generator, None), Some(Sleep::Compiled(_)));
        self.features[Feature::DroppedSleeper] += u64::from(is_compiled);
    }
}
