//! A function whose every guard exits with ten slots, and an embedder that reads them and returns.

use anyhow::{Result, ensure};
use ripcord_core::ir::{Block, Condition, Function, Opcode, Point, Schema, Signature, Slot, Type};
use ripcord_core::runtime::{CodeId, Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_core::{Compiler, Options};
use ripcord_host_linux::LinuxHost;

const SLOTS: u64 = 10;
const STEP: u64 = 1000;

/// Compiled code that exits at the guard of the caller's choice.
#[repr(C)]
pub struct Exiter {
    thread: Thread,
    code: CodeId,
    guards: u64,
}

// SAFETY: the thread is the first field of a `repr(C)` type.
#[allow(unsafe_code, reason = "an embedder promises its layout")]
unsafe impl Embedder for Exiter {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        let slots = exit.frames().flat_map(|frame| frame.slots);
        Outcome::value(slots.filter_map(|slot| slot.bits()).sum())
    }
}

impl Exiter {
    /// Compiles this many guards. One slot changes before each.
    pub fn new(guards: u64) -> Result<Self> {
        let (schema, mut function) = (Schema::new(), Function::new());
        let mut b =
            function.build(&schema, "exiter", &Signature::new(&[Type::I64; 2], &[Type::I64]));
        let [choice, base] = b.parameters(Block::ENTRY).try_into()?;
        let mut values: Vec<_> =
            (0..SLOTS).map(|slot| b.binary_immediate(Opcode::Xor, base, slot)).collect();
        for guard in 0..guards {
            let value = &mut values[(guard % SLOTS) as usize];
            *value = b.binary_immediate(Opcode::Add, *value, STEP);
            let slots: Vec<_> = values.iter().copied().map(Slot::Value).collect();
            let state = b.state(Point::new(0, guard as u32), &slots);
            let passes = b.compare_immediate(Condition::NotEqual, choice, guard);
            b.guard(passes, state);
        }
        b.ret(&[choice]);
        let code = Compiler::new(Options::default()).compile(&mut function, &schema, &mut ())?;
        let mut runtime = Runtime::new(LinuxHost::new()?)?;
        let code = runtime.install(code, runtime.ticket())?;
        Ok(Self { thread: Thread::new(&mut runtime), code, guards })
    }

    /// Enters the code and leaves by that guard, or returns if there is none. It fails on a wrong result.
    #[inline]
    pub fn run(&mut self, guard: u64) -> Result<()> {
        // SAFETY: the code touches no memory and calls nothing.
        #[allow(unsafe_code, reason = "running compiled code is a promise")]
        let [result, _] = unsafe { enter(self, self.code, &[guard, 0]) }?;
        let sum = (0..SLOTS).sum::<u64>() + (guard + 1) * STEP;
        ensure!(
            result == if guard < self.guards { sum } else { guard },
            "guard {guard} gave {result}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Ripcord, Speculation, Workload};

    #[test]
    fn every_guard_exits_with_its_own_slots() {
        let mut exiter = Exiter::new(40).unwrap();
        (0..=40).try_for_each(|guard| exiter.run(guard)).unwrap();
    }

    #[test]
    fn guarded_workloads_take_at_most_sixteen_bytes_an_exit() {
        let mut ripcord = Ripcord::new().unwrap();
        for workload in
            Workload::all().filter(|workload| workload.speculation() == Speculation::Guarded)
        {
            let (bytes, exits) = ripcord.metadata_size(&workload).unwrap();
            assert!(bytes <= 16 * exits, "{workload} has {bytes} bytes for {exits} exits");
        }
    }
}
