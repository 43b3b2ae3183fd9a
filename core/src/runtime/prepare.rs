//! Sets aside beforehand the memory that entering code and taking its exits would allocate on first use.

use alloc::sync::Arc;

use super::{CodeId, Runtime, RuntimeError, Thread};
use crate::metadata::DecodeError;

impl Runtime {
    /// Makes a thread ready to run this code where nothing may allocate or wait, as in an interrupt handler. Call it for each
    /// function that the thread may reach, callees included, before it can. It takes time in proportion to the code's exits.
    /// The thread must be outside compiled code. If the host can catch faults, it is asked to now.
    ///
    /// From then on, entering the code and taking any of its exits neither allocates, frees, takes a lock nor calls the
    /// host. That holds for [`enter`](super::enter) and for entry pointers, unless the embedder itself
    ///
    /// - walks the thread's stack, or has the runtime do so,
    /// - takes the [callers' frames](super::Embedder::takes_callers), or abandons callers that have counted values, or
    /// - enters code from an exit's handler, and that code exits too.
    #[doc(alias("irq", "async_signal_safe", "preallocate"))]
    pub fn prepare(&self, thread: &mut Thread, code: CodeId) -> Result<(), RuntimeError> {
        let installed = self.installed(code)?;
        if !Arc::ptr_eq(&thread.space, &self.space) {
            return Err(RuntimeError::UnknownCode(code));
        }
        // An exit in progress would put its own memory back in place of what is set aside here.
        if thread.depth() > 0 {
            return Err(RuntimeError::ThreadIsRunning);
        }
        // Installing any code that faults would leave this to the next entry. If the host refuses, there is no such code.
        _ = thread.start_catching_faults();
        thread.prepare_for_faults().map_err(RuntimeError::CannotCatchFaults)?;
        thread.reserve_for_entering(installed.code.parameters.len());

        let decoder = installed.code.metadata.decoder();
        installed.counters.get_or_create(decoder.site_limit());
        let cache = thread.latest_exit.get_or_insert_default();
        let frames = thread.spare_frames.get_or_insert_default();
        frames.clear();
        // The cache keeps the room that each record has needed.
        for number in 0..decoder.exit_count() {
            let record = decoder.cached_exit(code, number, cache);
            record
                .and_then(|record| frames.reserve(&record))
                .unwrap_or_else(DecodeError::impossible);
        }
        Ok(())
    }
}
