//! A record as one line of text, for listings.

use core::fmt;

use super::{DecodeError, FrameRecord, Kind, Location, ObjectRecord, Operand, Record, Safepoint};
use crate::ir::{Reason, Symbol};

const GENERAL_REGISTERS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Location::Register(number) => match GENERAL_REGISTERS.get(usize::from(number)) {
                Some(name) => f.write_str(name),
                None => write!(f, "xmm{}", usize::from(number) - GENERAL_REGISTERS.len()),
            },
            Location::Frame(offset) => write!(f, "[rbp{offset:+}]"),
            Location::Constant(bits) => write!(f, "{bits:#x}"),
            Location::Object(row) => write!(f, "object{row}"),
            Location::Pinned(number) => write!(f, "pinned{number}"),
            Location::FrameAddress(offset) => write!(f, "rbp{offset:+}"),
            Location::Removed(number) => write!(f, "removed{number}"),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Unsigned => write!(f, "u{} {}", self.ty.bits(), self.location)?,
            _ => write!(f, "{} {}", self.ty, self.location)?,
        }
        self.boxing.map_or(Ok(()), |(rule, _)| write!(f, " by box{}", rule.index()))
    }
}

/// Damage is printed in the place of what it hides.
impl fmt::Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.site() {
            Some(site) => write!(f, "{site} {}", self.reason().name())?,
            None => f.write_str("no site")?,
        }
        if let Reason::Custom(number) = self.reason() {
            write!(f, " {number}")?;
        }
        if self.description() != Symbol::default() {
            write!(f, ", {}", self.description())?;
        }
        self.name().map_or(Ok(()), |name| write!(f, ", name {name}"))?;
        match self.guilty() {
            Ok(guilty) => guilty.map_or(Ok(()), |guilty| write!(f, ", guilty {guilty}"))?,
            Err(error) => write!(f, ", <{error}>")?,
        }
        for (depth, frame) in self.frames().rev().enumerate() {
            f.write_str(if depth == 0 { "; " } else { " in " })?;
            match frame {
                Ok(frame) => write!(f, "{frame}")?,
                Err(error) => write!(f, "<{error}>")?,
            }
        }
        for object in self.removed_objects() {
            match object {
                Ok(object) => write!(f, "; {object}")?,
                Err(error) => write!(f, "; <{error}>")?,
            }
        }
        let mut owned = List::new(f, "; owns ");
        let decoded = self.visit_owned(|operand| owned.item(operand.location));
        owned.finish(decoded)
    }
}

impl fmt::Display for Safepoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.record() {
            Ok(record) => write!(f, "{record}")?,
            Err(error) => write!(f, "<{error}>")?,
        }
        let mut roots = List::new(f, "; roots ");
        let decoded = self.visit_roots(|offset| roots.item(Location::Frame(offset)));
        roots.finish(decoded)
    }
}

impl fmt::Display for FrameRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {} at {} {{", self.function, self.position)?;
        let (cells, stack) = (self.locals as usize, self.locals as usize + self.cells as usize);
        let mut list = List::new(f, "");
        let slots = self.visit_slots(|slot, operand| match slot {
            _ if slot < cells => list.item(format_args!("local{slot}: {operand}")),
            _ if slot < stack => list.item(format_args!("cell{}: {operand}", slot - cells)),
            _ => list.item(format_args!("stack{}: {operand}", slot - stack)),
        });
        let handlers = self.visit_handlers(|handler| {
            list.item(format_args!("handler {} over {}", handler.position, handler.stack_height));
        });
        list.finish(slots.and(handlers))?;
        f.write_str("}")
    }
}

impl fmt::Display for ObjectRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {} {{", self.reference.location, self.kind)?;
        let mut list = List::new(f, "");
        let fields =
            self.visit_fields(|offset, field| list.item(format_args!("{offset:+}: {field}")));
        list.finish(fields)?;
        f.write_str("}")
    }
}

/// Writes items with commas between them, for visitors that cannot return an error.
struct List<'a, 'b> {
    f: &'a mut fmt::Formatter<'b>,
    separator: &'static str,
    result: fmt::Result,
}

impl<'a, 'b> List<'a, 'b> {
    /// The opening is written only if an item follows.
    fn new(f: &'a mut fmt::Formatter<'b>, opening: &'static str) -> Self {
        Self { f, separator: opening, result: Ok(()) }
    }

    fn item(&mut self, item: impl fmt::Display) {
        self.result = self.result.and_then(|()| write!(self.f, "{}{item}", self.separator));
        self.separator = ", ";
    }

    fn finish(mut self, decoded: Result<(), DecodeError>) -> fmt::Result {
        if let Err(error) = decoded {
            self.item(format_args!("<{error}>"));
        }
        self.result
    }
}
