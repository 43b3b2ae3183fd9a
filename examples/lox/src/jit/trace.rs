//! Describes exits for people.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use ripcord_core::ir::{Reason, Symbol};
use ripcord_core::runtime::{Datum, Exit, SiteCount, SourceFrame};

use super::Context;
use super::schema::TYPE_NAMES;
use super::translate::HIDDEN_SLOTS;
use crate::system::Stream;

/// How many sites the final report lists.
const HOTTEST: usize = 10;

impl Context<'_> {
    pub(super) fn diagnose(&mut self, text: &str) {
        // A dump that cannot be written is no reason to stop the program.
        if !text.is_empty() {
            _ = self.system.write(Stream::Diagnostics, text.as_bytes());
        }
    }

    pub(super) fn trace_deopt(&mut self, exit: &Exit) {
        if !self.tier.options.trace_deopt {
            return;
        }
        let description = self.explain(exit.reason, exit.description);
        let reason = match exit.guilty() {
            _ if exit.forced => "forced by stress".into(),

            Some(guilty) => format!("{description}, found {}", self.show(guilty)),
            None => description.into(),
        };
        let frames: String = exit.frames().rev().map(|frame| self.show_frame(frame)).collect();
        self.diagnose(&format!("deopt: {reason}\n{frames}"));
    }

    /// Lists the sites at which guesses failed most often.
    pub(super) fn report_exits(&mut self) {
        if !self.tier.options.trace_deopt {
            return;
        }
        let sites = self.tier.tiering.runtime.exit_report();
        let failed = sites.iter().filter(|site| site.reason.is_speculative() && site.taken > 0);
        let lines: String = failed.take(HOTTEST).filter_map(|site| self.show_site(site)).collect();
        if !lines.is_empty() {
            self.diagnose(&format!("hottest exits:\n{lines}"));
        }
    }

    fn show_site(&self, site: &SiteCount) -> Option<String> {
        let place = self.program.trace_line(site.place?.1);
        let reason = self.explain(site.reason, site.description);
        let guilty = (0..).zip(TYPE_NAMES).filter(|(bit, _)| site.guilty_types.0 >> bit & 1 != 0);
        let guilty = guilty.map(|(_, name)| name).collect::<Vec<_>>().join(" or ");
        let found = if guilty.is_empty() { "" } else { ", found " };
        Some(format!("  {}x {place}: {reason}{found}{guilty}\n", site.taken))
    }

    fn explain(&self, reason: Reason, description: Symbol) -> &str {
        match reason {
            Reason::Invalidated => "a constant global has changed, or the first rope was made",
            Reason::Interrupted => "interrupted",
            Reason::LeftOut => "took a path that inlining had left out",
            _ => &self.tier.schema[description],
        }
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
        if value.string_length().is_some() { format!("{text:?}") } else { text }
    }
}
