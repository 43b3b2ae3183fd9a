//! Writes the metadata of one function.
//!
//! It starts from the records, so it visits only what some site needs. Its work for a record is bounded by
//! the record's narrow frames: wide ones keep the sharing that their chunks have in the IR.

mod pool;
mod records;

use super::Metadata;
use super::format::{RECORD_GROUP, SAFEPOINT_GROUP, WORD_BYTES};
use super::section::Section;
use crate::ir::{Charge, Function, Schema};
use crate::list::List;
use crate::x64::MachineCode;
use records::Records;

#[derive(Default)]
pub(crate) struct Encoder {
    head: Section,
    index: List<u32>,
    table: Section,
    records: Records,
}

#[derive(Clone, Copy)]
struct Input<'a> {
    function: &'a Function,
    schema: &'a Schema,
    machine: &'a MachineCode,
}

impl Encoder {
    /// If the function runs out of room, the result is empty, so the caller must check that.
    pub(crate) fn encode(
        &mut self,
        function: &Function,
        schema: &Schema,
        machine: &MachineCode,
    ) -> Metadata {
        if machine.exits.is_empty() && machine.calls.is_empty() {
            return Metadata::default();
        }
        let input = Input { function, schema, machine };
        self.index.clear();
        self.records.reset(input);
        self.write_safepoints(machine);
        for (number, record) in machine.exits.iter().chain(&machine.calls).enumerate() {
            if number % RECORD_GROUP == 0 {
                self.index.extend((number > 0).then_some(self.records.section.bytes.len() as u32));
                self.records.start_group();
            }
            self.records.write(input, record);
            let Records { section, pool, .. } = &self.records;
            if function.charge(Charge::MetadataBytes, section.bytes.len() + pool.bytes()).is_err() {
                return Metadata::default();
            }
        }
        self.assemble(input)
    }

    fn write_safepoints(&mut self, machine: &MachineCode) {
        self.table.clear();
        let mut offset = 0;
        for (number, group) in machine.calls.chunks(SAFEPOINT_GROUP).enumerate() {
            if number > 0 {
                self.index.extend([offset, self.table.bytes.len() as u32]);
            }
            let mut previous: &[i32] = &[];
            for call in group {
                let roots = &machine.roots[call.roots.range()];
                self.table.number(call.offset - offset);
                self.table.number(if roots.iter().eq(previous) {
                    0
                } else {
                    self.records.pool.roots(roots)
                });
                (offset, previous) = (call.offset, roots);
            }
        }
    }

    fn assemble(&mut self, Input { function, machine, .. }: Input<'_>) -> Metadata {
        let sites = machine.exits.iter().filter_map(|exit| exit.site);
        let site_limit = sites.map(|site| function.reported_site(site).0 + 1).max().unwrap_or(0);
        let (head, pool, table) =
            (&mut self.head, &self.records.pool.section.bytes, &self.table.bytes);
        head.clear();
        head.numbers([
            machine.exits.len() as u32,
            machine.calls.len() as u32,
            site_limit,
            pool.len() as u32,
        ]);
        head.numbers((!machine.calls.is_empty()).then_some(table.len() as u32));
        if !self.index.is_empty() {
            let width =
                self.index.iter().fold(1, |all, number| all | number).ilog2() / u8::BITS + 1;
            head.number(width);
            head.bytes.extend(
                self.index
                    .iter()
                    .flat_map(|number| number.to_le_bytes().into_iter().take(width as usize)),
            );
        }
        Metadata([&head.bytes[..], pool, table, &self.records.section.bytes].concat().into())
    }
}

#[inline]
fn words_of(offset: i32) -> i32 {
    debug_assert_eq!(offset % WORD_BYTES, 0, "frames are laid out in whole words");
    offset / WORD_BYTES
}
