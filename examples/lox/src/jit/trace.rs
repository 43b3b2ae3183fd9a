//! Describes exits for people.

use alloc::format;
use alloc::string::String;

use ripcord_core::ir::Reason;
use ripcord_core::runtime::{Datum, Exit, SourceFrame};

use super::Context;
use super::translate::HIDDEN_SLOTS;
use crate::system::Stream;

impl Context<'_> {
    pub(super) fn diagnose(&mut self, text: &str) {
        // A dump that cannot be written is no reason to stop the program.
        _ = self.system.write(Stream::Diagnostics, text.as_bytes());
    }

    pub(super) fn trace_deopt(&mut self, exit: &Exit) {
        if !self.tier.options.trace_deopt {
            return;
        }
        let description = &self.tier.schema[exit.description];
        let reason = match (exit.reason, exit.guilty()) {
            _ if exit.forced => "forced by stress".into(),
            (Reason::Invalidated, _) => "a constant global has changed".into(),
            (_, Some(guilty)) => format!("{description}, found {}", self.show(guilty)),
            (_, None) => description.into(),
        };
        let frames: String = exit.frames().rev().map(|frame| self.show_frame(frame)).collect();
        self.diagnose(&format!("deopt: {reason}\n{frames}"));
    }

    fn show_frame(&self, frame: SourceFrame<'_>) -> String {
        let function = &self.program.functions[self.program.function_at(frame.position)];
        let mut text = format!("  rebuilt frame {}\n", self.program.trace_line(frame.position));
        for (index, slot) in frame.slots[HIDDEN_SLOTS..].iter().enumerate() {
            let Some(value) = slot.get() else { continue };
            let mut locals = function.locals.iter();
            let local =
                locals.find(|(_, at, extent)| *at == index && extent.contains(&frame.position));
            let name = local.map_or("(operand)", |(name, ..)| name);
            text += &format!("    {name} = {}\n", self.show(value));
        }
        text
    }

    /// Strings are quoted and escaped, so that none can pass for a line of the trace.
    fn show(&self, datum: Datum) -> String {
        let value = self.boxed(datum.unboxed, datum.bits);
        let text = String::from_utf8_lossy(&self.text(value)).into_owned();
        let is_string = value.as_object().is_some_and(|object| object.as_bytes().is_some());
        if is_string { format!("{text:?}") } else { text }
    }
}
