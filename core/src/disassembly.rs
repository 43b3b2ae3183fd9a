//! Machine code as a listing, with the IR instruction that each part came from.
//!
//! Instructions are decoded by iced-x86 and sites by the metadata decoder, so the listing shows what
//! the processor and the runtime will see, not what the encoder meant.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use hashbrown::HashMap;
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, OpKind};

use crate::code::Code;
use crate::ir::text::{Name, Printer};
use crate::ir::{Block, Opcode, Value};
use crate::metadata::{DecodeError, Record};
use crate::x64::RelocationKind;

const ADDRESS_BITS: u32 = 64;
const DATA_BYTES_PER_LINE: usize = 16;
/// The width of the column of machine instructions, where a note follows one.
const TEXT_WIDTH: usize = 36;

impl Code {
    /// An annotated listing. `printer` must hold the function as compiling this code left it.
    ///
    /// ```
    /// use ripcord_core::ir::{Function, Schema, text::Printer};
    ///
    /// fn listing(code: &ripcord_core::Code, function: &Function, schema: &Schema) -> String {
    ///     code.disassemble(&Printer::new(function, schema)).to_string()
    /// }
    /// ```
    pub fn disassemble<'a>(&'a self, printer: &'a Printer<'a>) -> impl Display + 'a {
        fmt::from_fn(move |f| Listing::new(self, printer).write(f))
    }
}

struct Listing<'a> {
    code: &'a Code,
    printer: &'a Printer<'a>,
    instructions: Vec<Instruction>,
    /// The offsets that something jumps to.
    labels: BTreeSet<u32>,
    /// Each goes beside the instruction that covers its offset.
    notes: BTreeMap<u32, Vec<String>>,
    /// The exits and safepoints. Each goes on a line of its own, after the instruction that covers its offset.
    records: BTreeMap<u32, Vec<String>>,
    blocks: HashMap<Value, Block>,
}

fn branch_target(instruction: &Instruction) -> Option<u32> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64() as u32)
}

fn label(offset: u32) -> String {
    format!(".{offset:04x}")
}

fn shown<'a>(record: &'a Result<Record<'_>, DecodeError>) -> &'a dyn Display {
    match record {
        Ok(record) => record,
        Err(error) => error,
    }
}

fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_signed_immediate_operands(true);
    formatter
}

impl<'a> Listing<'a> {
    fn new(code: &'a Code, printer: &'a Printer<'a>) -> Self {
        let bytes = &code.bytes[..code.instruction_bytes as usize];
        let instructions: Vec<_> =
            Decoder::new(ADDRESS_BITS, bytes, DecoderOptions::NONE).into_iter().collect();
        let stubs = code.patch_points.iter().map(|point| point.stub);
        let labels = instructions.iter().filter_map(branch_target).chain(stubs).collect();
        let function = printer.function();
        let members = |block| function.body(block).iter().map(move |&value| (value, block));
        let blocks = function.blocks().flat_map(members).collect();
        let mut listing = Self {
            code,
            printer,
            instructions,
            labels,
            notes: BTreeMap::new(),
            records: BTreeMap::new(),
            blocks,
        };
        listing.note_relocations();
        listing.note_callees();
        listing.note_records();
        listing
    }

    fn note(&mut self, offset: u32, note: String) {
        self.notes.entry(offset).or_default().push(note);
    }

    fn note_relocations(&mut self) {
        for relocation in &self.code.relocations {
            let note = match relocation.kind {
                RelocationKind::Entry(entry) => format!("{entry}"),
                RelocationKind::Object(row) => {
                    format!("object({:#x})", self.code.objects[row as usize].1)
                }
                RelocationKind::ExitRoutine => "the exit routine".into(),
            };
            self.note(relocation.offset, note);
        }
        for point in &self.code.patch_points {
            self.note(point.offset, format!("patch point, to {}", label(point.stub)));
        }
    }

    fn note_callees(&mut self) {
        let (function, schema) = (self.printer.function(), self.printer.schema());
        for call in self.instructions.iter().filter(|it| it.mnemonic() == iced_x86::Mnemonic::Call)
        {
            let offset = call.ip32();
            let origin =
                self.code.origin(offset).and_then(|it| function.instructions.get(it.value?));
            let origin = origin.filter(|it| it.opcode == Opcode::Call);
            if let Some(callee) = origin.and_then(|it| schema.callees.get(it.callee())) {
                self.notes.entry(offset).or_default().push(format!("{}", Name(&callee.name)));
            }
        }
    }

    fn note_records(&mut self) {
        let decoder = self.code.metadata().decoder();
        for (number, exit) in decoder.exits().enumerate() {
            let offset = exit.as_ref().map_or(0, |exit| exit.offset);
            self.records
                .entry(offset)
                .or_default()
                .push(format!("exit {number}: {}", shown(&exit)));
        }
        for call in decoder.safepoints() {
            // The record is at the return address, just past its call.
            let offset = call.as_ref().map_or(0, |call| call.offset.saturating_sub(1));
            self.records.entry(offset).or_default().push(format!("safepoint: {}", shown(&call)));
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code;
        write!(f, "{}: ; {} bytes, ", Name(code.name()), code.bytes().len())?;
        writeln!(f, "and {} on the stack", code.stack_bytes())?;
        let mut formatter = formatter();
        let mut shown: Option<Value> = None;
        for instruction in &self.instructions {
            let offset = instruction.ip32();
            if self.labels.contains(&offset) {
                writeln!(f, "{}:", label(offset))?;
            }
            let origin = code.origin(offset).and_then(|origin| origin.value);
            if origin != shown {
                self.write_origin(f, origin, shown)?;
                shown = origin;
            }
            self.write_instruction(f, &mut formatter, instruction)?;
        }
        self.write_data(f)
    }

    fn write_origin(
        &self,
        f: &mut fmt::Formatter<'_>,
        origin: Option<Value>,
        previous: Option<Value>,
    ) -> fmt::Result {
        let Some(value) = origin else { return writeln!(f, "    ; shared code") };
        let block = self.blocks.get(&value);
        if let Some(&block) =
            block.filter(|_| block != previous.and_then(|it| self.blocks.get(&it)))
        {
            writeln!(f, "    ; {}:", self.printer.source().block_name(block))?;
        }
        writeln!(f, "    ; {}", self.printer.instruction(value))
    }

    fn write_instruction(
        &self,
        f: &mut fmt::Formatter<'_>,
        formatter: &mut IntelFormatter,
        instruction: &Instruction,
    ) -> fmt::Result {
        let mut text = String::new();
        if let Some(target) = branch_target(instruction) {
            formatter.format_mnemonic(instruction, &mut text);
            text = format!("{text} {}", label(target));
        } else {
            formatter.format(instruction, &mut text);
        }
        let bytes = instruction.ip32()..instruction.next_ip32();
        self.write_line(f, bytes.clone(), &text)?;
        let mut records = self.records.range(bytes).flat_map(|(_, records)| records);
        records.try_for_each(|record| writeln!(f, "          ; {record}"))
    }

    fn write_data(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut offset = self.code.instruction_bytes;
        for line in self.code.bytes[offset as usize..].chunks(DATA_BYTES_PER_LINE) {
            let bytes: String = line.iter().map(|byte| format!(" {byte:02x}")).collect();
            let end = offset + line.len() as u32;
            self.write_line(f, offset..end, &format!("data{bytes}"))?;
            offset = end;
        }
        Ok(())
    }

    fn write_line(
        &self,
        f: &mut fmt::Formatter<'_>,
        bytes: core::ops::Range<u32>,
        text: &str,
    ) -> fmt::Result {
        write!(f, "    {:04x}  ", bytes.start)?;
        let notes: Vec<_> =
            self.notes.range(bytes).flat_map(|it| it.1).map(String::as_str).collect();
        if notes.is_empty() {
            return writeln!(f, "{text}");
        }
        writeln!(f, "{text:TEXT_WIDTH$} ; {}", notes.join(", "))
    }
}
