//! A direct-mapped cache of the shapes of instruction that the typing rules have accepted.
//!
//! Which rule comes next is hard to predict, and a wrong guess costs the processor more than the rule does. Most rules
//! look only at an instruction's opcode and types, and programs use few combinations of those, so one look-up stands in for the rule.
//! That saves 2 to 3% of the instructions of a compile, besides the wrong guesses.

use alloc::boxed::Box;
use core::cell::Cell;
use core::hint::select_unpredictable;

use super::{Context, Definition};
use crate::analysis::Region;
use crate::ir::{AliasSet, Form, Instruction, Opcode, Schema, SiteId, Type, Value};

const ROWS: usize = 1 << 10;

bitflags::bitflags! {
    /// What the walk must know of an opcode, in one look-up.
    #[derive(Clone, Copy)]
    pub(super) struct OpcodeFlags: u8 {
        const ENDS_BLOCK = 1;
        const IS_STATE = 2;
        const MAY_BE_VISIBLE = 4;
    }
}

impl OpcodeFlags {
    #[inline(always)]
    pub(super) fn of(opcode: Opcode) -> OpcodeFlags {
        const ALL: [OpcodeFlags; Opcode::ALL.len()] = {
            let (mut all, mut number) = ([OpcodeFlags::empty(); Opcode::ALL.len()], 0);
            while number < all.len() {
                all[number] = match Opcode::ALL[number] {
                    Opcode::State => OpcodeFlags::IS_STATE,
                    Opcode::Load => OpcodeFlags::empty(),
                    opcode if opcode.has_effects() => OpcodeFlags::MAY_BE_VISIBLE,
                    opcode if opcode.is_terminator() => OpcodeFlags::ENDS_BLOCK,
                    _ => OpcodeFlags::empty(),
                };
                number += 1;
            }
            all
        };
        ALL[opcode as usize]
    }
}

/// An opcode with its attribute, whether it has a site, and the types of its result and of its first two operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape(u32);

impl Shape {
    /// No opcode has all these bits.
    const NONE: Shape = Shape(u32::MAX);

    #[inline(always)]
    fn of(instruction: &Instruction, definitions: &[Cell<Definition>], here: Region) -> Shape {
        let [first, second] = [0, 1].map(|number| {
            let operand =
                definitions[instruction.args[number].index().min(definitions.len() - 1)].get();
            // It is void, which is zero, where it cannot be used.
            operand.ty as u8 & operand.region.mask(here)
        });
        let operands = first << 4 | second;
        let head = u32::from_le_bytes([
            instruction.ty as u8,
            instruction.opcode as u8,
            instruction.variant,
            operands,
        ]);
        Shape(head | u32::from(instruction.site().is_some()) << 7)
    }

    #[inline(always)]
    fn row(self) -> usize {
        const ODD_MULTIPLIER: u32 = 0x9e37_79b1;
        (self.0.wrapping_mul(ODD_MULTIPLIER) >> (u32::BITS - ROWS.ilog2())) as usize
    }
}

pub(super) struct ShapeCache {
    rows: Box<[Shape; ROWS]>,
    /// What the rules of accesses read of the schema: its classes, and how many registers it pins.
    schema: (AliasSet, usize),
}

impl Default for ShapeCache {
    fn default() -> Self {
        Self { rows: Box::new([Shape::NONE; ROWS]), schema: Default::default() }
    }
}

impl ShapeCache {
    pub(super) fn prepare(&mut self, schema: &Schema) {
        let read = (schema.declared_classes(), schema.pinned_registers());
        if core::mem::replace(&mut self.schema, read) != read {
            self.rows.fill(Shape::NONE);
        }
    }

    /// The verifier's fast path: accepts instructions of known shapes, and marks their results as defined.
    ///
    /// It stops at the first that needs a closer look, and returns its index in `body`. That one has a `watched` flag,
    /// a site other than `plain`, or a new shape, which is returned too.
    #[inline(always)]
    pub(super) fn skim(
        &self,
        context: &Context<'_>,
        body: &[Value],
        watched: OpcodeFlags,
        plain: SiteId,
    ) -> (usize, Option<Shape>) {
        let (instructions, here) = (context.function.instructions.as_slice(), context.here);
        let definitions = &context.definitions[..=instructions.len()];
        for (index, value) in body.iter().enumerate() {
            let instruction = &instructions[value.index()];
            let shape = Shape::of(instruction, definitions, here);
            if self.rows[shape.row()] != shape {
                return (index, Some(shape));
            }
            let has_new_site =
                select_unpredictable(instruction.site().is_some(), instruction.site, plain)
                    != plain;
            if OpcodeFlags::of(instruction.opcode).intersects(watched) || has_new_site {
                return (index, None);
            }
            definitions[value.index()].set(Definition { region: here, ty: instruction.ty });
        }
        unreachable!("the body ends with a terminator, which is watched")
    }

    /// Notes an accepted instruction's shape, unless its rule looks at more than that.
    pub(super) fn insert(&mut self, instruction: &Instruction, shape: Shape) {
        use Form::*;
        let is_judged_by_shape = match instruction.opcode.form() {
            // Only the builder notes the variable's type in the instruction.
            Get | Set | Unset => instruction.variant != Type::Void as u8,
            Floating | Parameter | Select | Call | SecondResult | Boxing | Allocate | Note
            | Return | TailCall | Expect | FloatTernary | CompareAndSwap => false,
            Nullary | IntegerUnary | IntegerBinary | Division | LogicUnary | LogicBinary
            | Shift | BitTest | Checked | Overflows | Compare | FloatUnary | FloatBinary
            | FloatCompare | Convert | Address | Load | Store | Exchange | State | Guard
            | Assume | TypeTest | HasType | KeepAlive | Count | Jump | Branch | Switch | Exit
            | Crash | Empty | Interior | Borrow | Drop | Prefetch | AtomicUpdate => true,
        };
        if is_judged_by_shape {
            self.rows[shape.row()] = shape;
        }
    }
}
