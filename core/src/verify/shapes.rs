//! Remembers the shapes of instruction that the typing rules have accepted.
//!
//! Which rule comes next is hard to predict, and a wrong guess costs the processor more than the rule does. Most
//! rules look only at an instruction's shape, of which programs use few, so one look-up stands in for them.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::Context;
use crate::ir::{AliasSet, Form, Instruction, Opcode, Schema, Type, Variable};

const ROWS: usize = 1 << 10;

/// An opcode with its attribute, whether it has a site, and the types of its result, of its first two operands
/// and of its variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape(u32);

impl Shape {
    /// No opcode has all these bits.
    const NONE: Shape = Shape(u32::MAX);

    #[inline(always)]
    pub(super) fn of(context: &Context<'_>, it: &Instruction) -> Shape {
        let Context { function, definitions, here, .. } = context;
        // The last definition is of no value, and stands for all that do not exist.
        let operand = |number: usize| {
            let it = definitions[it.args[number].index().min(definitions.len() - 1)].get();
            select_unpredictable(it.region.contains(*here), it.ty, Type::Void)
        };
        let has_variable = matches!(it.opcode, Opcode::Get | Opcode::Set | Opcode::Unset);
        let variable = select_unpredictable(has_variable, it.variable(), Variable(0));
        let named = function.variables.get(variable).map_or(Type::Void, |it| it.ty);
        let types = [it.ty, operand(0), operand(1), named]
            .into_iter()
            .fold(0, |all, ty| all << 4 | ty as u32);
        let opcode = it.opcode as u32 | u32::from(it.site().is_some()) << 7;
        Shape(types << 16 | opcode << 8 | u32::from(it.variant))
    }

    #[inline(always)]
    fn row(self) -> usize {
        const ODD_MULTIPLIER: u32 = 0x9e37_79b1;
        (self.0.wrapping_mul(ODD_MULTIPLIER) >> (u32::BITS - ROWS.ilog2())) as usize
    }
}

#[derive(Default)]
pub(super) struct Accepted {
    rows: Vec<Shape>,
    /// What the rules of accesses read of the schema: its classes, and how many registers it pins.
    schema: (AliasSet, usize),
}

impl Accepted {
    pub(super) fn prepare(&mut self, schema: &Schema) {
        let read = (schema.declared_classes(), schema.pinned_registers());
        if core::mem::replace(&mut self.schema, read) != read {
            self.rows.clear();
        }
        self.rows.resize(ROWS, Shape::NONE);
    }

    #[inline(always)]
    pub(super) fn contains(&self, shape: Shape) -> bool {
        self.rows[shape.row()] == shape
    }

    /// Notes an accepted instruction's shape, unless its rule looks at more than that.
    pub(super) fn insert(&mut self, opcode: Opcode, shape: Shape) {
        use Form::*;
        let is_judged_by_shape = match opcode.form() {
            Floating | Parameter | Select | Call | SecondResult | Boxing | Allocate | Note
            | Return => false,
            Nullary | IntegerUnary | IntegerBinary | Division | LogicUnary | LogicBinary
            | Shift | BitTest | Checked | Overflows | Compare | FloatUnary | FloatBinary
            | FloatCompare | Convert | Address | Load | Store | Exchange | Get | Set | Unset
            | State | Guard | Assume | TypeTest | HasType | KeepAlive | Count | Jump | Branch
            | Switch | Exit | Crash => true,
        };
        if is_judged_by_shape {
            self.rows[shape.row()] = shape;
        }
    }
}
