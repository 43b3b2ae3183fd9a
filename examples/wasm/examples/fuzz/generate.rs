//! Makes a case: a module that always ends, the options to compile it with, and arguments.

use anyhow::Result;
use arbitrary::Unstructured;
use fastrand::Rng;
use ripcord_wasm::{CpuFeatures, Options, ValType, Value, native_options};
use wasm_encoder::{ExportKind, ExportSection, RawSection};
use wasm_smith::{Config, InstructionKind, InstructionKinds};
use wasmparser::{ExternalKind, Parser, Payload};

/// The export of the global that counts calls and iterations down to a trap.
pub(crate) const FUEL_NAME: &str = "fuel left";
/// Little enough that no recursion exhausts either engine's stack.
pub(crate) const FUEL: i32 = 100;
const ENTROPY_BYTES: usize = 16 << 10;

pub(crate) struct Case {
    pub(crate) module: Vec<u8>,
    pub(crate) exports: Vec<(String, ExternalKind)>,
    pub(crate) options: Options,
    pub(crate) random: Rng,
}

/// All that a case is made from.
#[derive(Clone)]
pub(crate) struct Recipe {
    entropy: Vec<u8>,
    random: Rng,
}

impl Recipe {
    pub(crate) fn new(mut random: Rng) -> Self {
        let mut entropy = vec![0; ENTROPY_BYTES];
        random.fill(&mut entropy);
        Self { entropy, random }
    }

    /// Cuts ever smaller pieces out of the entropy, for as long as the case still fails. Less of it makes less code.
    pub(crate) fn shrink(&mut self, mut fails: impl FnMut(Case) -> bool) {
        for piece in (0..ENTROPY_BYTES.ilog2()).rev().map(|power| 1 << power) {
            for start in (0..self.entropy.len()).step_by(piece).rev() {
                let mut smaller = self.clone();
                smaller.entropy.drain(start..self.entropy.len().min(start + piece));
                if Case::new(smaller.clone()).is_ok_and(&mut fails) {
                    *self = smaller;
                }
            }
        }
    }
}

impl Case {
    pub(crate) fn new(Recipe { entropy, mut random }: Recipe) -> Result<Self> {
        let mut module =
            wasm_smith::Module::new(config(&mut random), &mut Unstructured::new(&entropy))?;
        let fuel = module.ensure_termination(FUEL.cast_unsigned())?;
        let mut options =
            Options { check_allocation: (random.u8(..8) == 0).into(), ..native_options() };
        if random.u8(..4) == 0 {
            options.features = CpuFeatures::empty();
        }
        let mut case = Self { module: Vec::new(), exports: Vec::new(), options, random };
        case.export_fuel(&module.to_bytes(), fuel)?;
        Ok(case)
    }

    /// Copies a module with one more export, so that every call can start with full fuel.
    fn export_fuel(&mut self, bytes: &[u8], fuel: u32) -> Result<()> {
        let mut module = wasm_encoder::Module::new();
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload?;
            if let Payload::ExportSection(exports) = payload {
                let mut section = ExportSection::new();
                for export in exports {
                    let export = export?;
                    let kind = match export.kind {
                        ExternalKind::Func => ExportKind::Func,
                        ExternalKind::Memory => ExportKind::Memory,
                        ExternalKind::Global => ExportKind::Global,
                        _ => continue,
                    };
                    section.export(export.name, kind, export.index);
                    self.exports.push((export.name.into(), export.kind));
                }
                module.section(section.export(FUEL_NAME, ExportKind::Global, fuel));
                self.exports.push((FUEL_NAME.into(), ExternalKind::Global));
            } else if let Some((id, range)) = payload.as_section() {
                module.section(&RawSection {
                    id,
                    data: &bytes[range.start as usize..range.end as usize],
                });
            }
        }
        self.module = module.finish();
        Ok(())
    }
}

fn config(random: &mut Rng) -> Config {
    use InstructionKind::*;
    let mut kinds = vec![Numeric, Parametric, Variable];
    // With every kind at once, most bodies branch away or trap before they have computed much.
    for kind in [Control, Memory, Reference, Table] {
        if random.u8(..4) > 0 {
            kinds.push(kind);
        }
    }
    Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        allow_floats: random.u8(..4) > 0,
        disallow_traps: random.bool(),
        canonicalize_nans: true,
        export_everything: true,
        max_imports: 0,
        min_types: 4,
        max_types: 8,
        min_funcs: 4,
        max_funcs: 8,
        min_globals: 4,
        max_globals: 12,
        max_instructions: 600,
        min_memories: 1,
        max_tables: 3,
        max_data_segments: 4,
        max_element_segments: 4,
        // Growth then fails alike in both engines.
        memory_max_size_required: true,
        table_max_size_required: true,
        max_memory32_bytes: 3 << 16,
        max_table_elements: 50,
        compact_imports_enabled: false,
        exceptions_enabled: false,
        extended_const_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        simd_enabled: false,
        tail_call_enabled: false,
        threads_enabled: false,
        wide_arithmetic_enabled: false,
        ..Config::default()
    }
}

/// Small numbers make good addresses and indices, and those near a power of two find edge cases.
pub(crate) fn argument(ty: ValType, random: &mut Rng) -> Value {
    let number = match random.u8(..4) {
        0 => random.i64(..),
        1 => (1i64 << random.u32(..i64::BITS)).wrapping_sub(random.i64(0..2)),
        _ => random.i64(-2..20),
    };
    match ty {
        ValType::I32 => Value::I32(number as i32),
        ValType::I64 => Value::I64(number),
        ValType::F32 => Value::F32((number as f32 / 2.0).to_bits()),
        ValType::F64 => Value::F64((number as f64 / 2.0).to_bits()),
        ValType::FUNCREF => Value::Function(None),
        _ => Value::Extern(random.bool().then_some(number as u32)),
    }
}
