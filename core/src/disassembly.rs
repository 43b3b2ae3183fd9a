//! Machine code as a listing, with the IR instruction that each part came from.
//!
//! Instructions are decoded by iced-x86 and sites by the metadata decoder, so the listing shows what
//! the processor and the runtime will see, not what the encoder meant.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use hashbrown::{HashMap, HashSet};
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, Mnemonic, OpKind};

use crate::Code;
use crate::ir::text::{Name, Printer};
use crate::ir::{Block, Opcode, Value};
use crate::metadata::DecodeError;
use crate::x64::RelocationKind;

const ADDRESS_BITS: u32 = 64;
const DATA_BYTES_PER_LINE: u32 = 8;
/// The width of the column of machine instructions, where a note follows one.
const TEXT_WIDTH: usize = 36;

impl Code {
    /// An annotated listing. `printer` must hold the function as compiling this code left it. The IR is
    /// shown if that was with [`Options::origins`](crate::Options::origins).
    ///
    /// ```
    /// use ripcord_core::ir::text::{Module, Printer};
    /// use ripcord_core::{Compiler, Options};
    ///
    /// let text = "function square(x: i64) -> i64 {\n y = mul x, x @7\n return y\n}";
    /// let Module { schema, mut definitions } = Module::parse(text)?;
    /// let function = &mut definitions[0].function;
    /// let options = Options { origins: true, ..Options::default() };
    /// let code = Compiler::new(options).compile(function, &schema, &mut ())?;
    /// let listing = code.disassemble(&Printer::new(function, &schema)).to_string();
    /// assert!(listing.contains("; v1 = mul v0, v0 @7") && listing.contains("imul"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn disassemble<'a>(&'a self, printer: &'a Printer<'a>) -> impl Display + 'a {
        fmt::from_fn(move |f| Listing::new(self, printer).write(f))
    }
}

struct Listing<'a> {
    code: &'a Code,
    printer: &'a Printer<'a>,
    instructions: Vec<Instruction>,
    /// The offsets that something jumps to or reads.
    labels: BTreeSet<u32>,
    /// Each goes beside the instruction that covers its offset.
    notes: BTreeMap<u32, Vec<String>>,
    /// The exits and safepoints. Each goes on a line of its own, after the instruction that covers its offset.
    records: BTreeMap<u32, Vec<String>>,
    /// Each IR instruction's block, and its place there.
    places: HashMap<Value, (Block, usize)>,
    /// The IR instructions that have machine code of their own.
    origins: HashSet<Value>,
}

fn branch_target(instruction: &Instruction) -> Option<u32> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64() as u32)
}

fn data_target(instruction: &Instruction) -> Option<u32> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address() as u32)
}

fn label(offset: u32) -> String {
    format!(".{offset:04x}")
}

fn shown(record: &Result<impl Display, DecodeError>) -> &dyn Display {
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
        let stubs = code.patch_points.iter().chain(&code.faults).map(|exit| exit.stub);
        // The installer fills in the operands that point outside the code. Until then they are zero.
        let is_own_data =
            |instruction: &&Instruction| data_target(instruction) != Some(instruction.next_ip32());
        let labels = instructions.iter().filter(is_own_data);
        let labels = labels
            .filter_map(|instruction| branch_target(instruction).or(data_target(instruction)));
        let function = printer.function();
        let members =
            |block| (0..).zip(function.body(block)).map(move |(at, &value)| (value, (block, at)));
        let mut listing = Self {
            code,
            printer,
            labels: labels.chain(stubs).collect(),
            instructions,
            notes: BTreeMap::new(),
            records: BTreeMap::new(),
            places: function.blocks().flat_map(members).collect(),
            origins: code.origins.iter().filter_map(|origin| origin.value).collect(),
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
                RelocationKind::Entry(number) => format!("entry{number}"),
                RelocationKind::Object(row) => {
                    match self.code.handles.binary_search_by_key(&row, |&(row, _)| row) {
                        Ok(index) => format!("object(handle {:#x})", self.code.handles[index].1),
                        Err(_) => format!("object({:#x})", self.code.objects[row as usize].1),
                    }
                }
                RelocationKind::JumpTable(_) => "a jump table".into(),
                RelocationKind::ExitRoutine => "the exit routine".into(),
                RelocationKind::Call(_) | RelocationKind::Jump(_) => continue,
            };
            self.note(relocation.offset, note);
        }
        for point in &self.code.patch_points {
            self.note(point.offset, format!("patch point, to {}", label(point.stub)));
        }
        for fault in &self.code.faults {
            self.note(fault.offset, format!("may fault, to {}", label(fault.stub)));
        }
        if let Some(number) = self.code.overflow_exit {
            self.note(0, format!("stack overflow is exit {number}"));
        }
    }

    fn note_callees(&mut self) {
        let (function, schema) = (self.printer.function(), &self.printer.declared);
        for call in self
            .instructions
            .iter()
            .filter(|instruction| instruction.mnemonic() == iced_x86::Mnemonic::Call)
        {
            let offset = call.ip32();
            let origin = self
                .code
                .origin(offset)
                .and_then(|origin| function.instructions.get(origin.value?));
            let origin = origin.filter(|instruction| instruction.opcode == Opcode::Call);
            if let Some(callee) =
                origin.and_then(|instruction| schema.callees.get(instruction.callee()))
            {
                self.notes.entry(offset).or_default().push(format!("{}", Name(&callee.name)));
            }
        }
    }

    fn note_records(&mut self) {
        let decoder = self.code.metadata().decoder();
        // Only an exit's stub pushes an immediate: its number.
        let stubs =
            self.instructions.iter().filter(|instruction| instruction.mnemonic() == Mnemonic::Push);
        for (stub, number) in
            stubs.filter_map(|instruction| Some((instruction, instruction.try_immediate(0).ok()?)))
        {
            let exit = format!("exit {number}: {}", shown(&decoder.exit(number as usize)));
            self.records.entry(stub.ip32()).or_default().push(exit);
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
        let mut previous = None;
        let mut introduced = HashSet::new();
        for instruction in &self.instructions {
            let offset = instruction.ip32();
            self.write_label(f, offset)?;
            let origin = code.origin(offset).and_then(|origin| origin.value);
            if origin != previous {
                self.write_origin(f, origin, previous, &mut introduced)?;
                previous = origin;
            }
            self.write_instruction(f, &mut formatter, instruction)?;
        }
        self.write_data(f)
    }

    fn write_label(&self, f: &mut fmt::Formatter<'_>, offset: u32) -> fmt::Result {
        if self.labels.contains(&offset) { writeln!(f, "{}:", label(offset)) } else { Ok(()) }
    }

    /// The first time, an IR instruction comes after those just before it that have no code of their
    /// own, such as its state and the comparison that was fused into it.
    fn write_origin(
        &self,
        f: &mut fmt::Formatter<'_>,
        origin: Option<Value>,
        previous: Option<Value>,
        introduced: &mut HashSet<Value>,
    ) -> fmt::Result {
        let Some(value) = origin else { return writeln!(f, "    ; shared code") };
        let Some(&(block, index)) = self.places.get(&value) else {
            return writeln!(f, "    ; {}", self.printer.instruction(value));
        };
        if previous.and_then(|value| self.places.get(&value)).is_none_or(|place| place.0 != block) {
            writeln!(f, "    ; {}:", self.printer.source().block_name(block))?;
        }
        let body = self.printer.function().body(block);
        let silent = body[..index].iter().rev().take_while(|value| !self.origins.contains(*value));
        let first = if introduced.insert(value) { index - silent.count() } else { index };
        let mut lines = body[first..=index].iter();
        lines.try_for_each(|&value| {
            writeln!(f, "    ; {}", self.printer.instruction_in(Some(block), value))
        })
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
        // The formatter would show an offset in this code just as it shows an absolute address.
        if let Some(target) = data_target(instruction)
            && let (Some(open), Some(close)) = (text.find('['), text.find(']'))
        {
            let is_relocated = target == instruction.next_ip32();
            let place = if is_relocated { "rip".into() } else { label(target) };
            text.replace_range(open + 1..close, &place);
        }
        let bytes = instruction.ip32()..instruction.next_ip32();
        self.write_line(f, bytes.clone(), &text)?;
        let mut records = self.records.range(bytes).flat_map(|(_, records)| records);
        records.try_for_each(|record| writeln!(f, "          ; {record}"))
    }

    fn write_data(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut offset, len) = (self.code.instruction_bytes, self.code.bytes.len() as u32);
        while offset < len {
            let next_label = self.labels.range(offset + 1..).next().copied().unwrap_or(len);
            let end = next_label.min(len).min(offset + DATA_BYTES_PER_LINE);
            let bytes = self.code.bytes[offset as usize..end as usize].iter();
            let bytes: String = bytes.map(|byte| format!(" {byte:02x}")).collect();
            self.write_label(f, offset)?;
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
            self.notes.range(bytes).flat_map(|noted| noted.1).map(String::as_str).collect();
        if notes.is_empty() {
            return writeln!(f, "{text}");
        }
        writeln!(f, "{text:TEXT_WIDTH$} ; {}", notes.join(", "))
    }
}
