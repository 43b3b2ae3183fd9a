//! Pointer provenance: which integers and floats may be addresses, and of whose memory.
//!
//! ```text
//! buffer = load.i64 [list + 8] in lists    ; may point into memory that `list` owns
//! item = add buffer, 16                    ; and so may this
//! more = cmp ult item, end                 ; but not this
//! ```
//!
//! An address starts where a reference is read as bits, or where a number is loaded from a class that is not plain.
//! From there it follows each opcode's [`Flow`], so no pass keeps a list of the opcodes that make addresses.
//! One walk settles code without loops. A worklist does the rest, and a value changes only a few times.

use core::ops::Index;

use super::Cfg;
use crate::ir::{Block, Flow, Function, Instruction, Opcode, Schema, Type, Value};
use crate::list::List;
use crate::table::{Groups, Table};

/// A mask below this leaves a tag, and nothing that could be used as an address.
const TAG_LIMIT: u64 = 1 << 12;
/// Owners are counted up to this many.
pub(crate) const MOST_OWNERS: usize = 4;

/// Where a number may have come from.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Origin {
    /// It is an address within a traced object, by plain displacement.
    pub(crate) is_interior: bool,
    /// It may be all or part of an address that a collection changes or frees.
    pub(crate) is_raw: bool,
    /// Into the memory of how many traced objects it may point, and of how many counted ones.
    owners: [u8; 2],
}

impl Origin {
    const NUMBER: Origin = Origin { is_interior: false, is_raw: false, owners: [0; 2] };

    /// Into the memory of how many objects of this reference type it may point.
    #[inline]
    pub(crate) fn owners(self, ty: Type) -> usize {
        self.owners[usize::from(ty == Type::Counted)].into()
    }

    /// The origin of a value that is one or the other.
    fn or(self, other: Origin) -> Origin {
        Origin {
            is_interior: self.is_interior | other.is_interior,
            is_raw: self.is_raw | other.is_raw,
            owners: [0, 1].map(|family| self.owners[family].max(other.owners[family])),
        }
    }

    /// The origin of a value that is computed from both.
    fn and(self, other: Origin) -> Origin {
        let sum =
            |family: usize| (self.owners[family] + other.owners[family]).min(MOST_OWNERS as u8);
        Origin { owners: [0, 1].map(sum), ..self.or(other) }
    }
}

#[derive(Default)]
pub(crate) struct Provenance {
    /// Empty if nothing can be an address.
    origins: Table<Value, Origin>,
    /// The union of them all.
    any: Origin,
    uses: List<(Value, Value)>,
    users: Groups<Value, Value>,
    changed: List<Value>,
}

/// Whether a value of this type can carry an address other than as a reference.
#[inline]
fn is_number(ty: Type) -> bool {
    ty.is_integer() | ty.is_float()
}

/// The operands whose addresses, or whose objects' memory, an instruction's result may point into.
#[inline]
pub(crate) fn sources<'a>(function: &'a Function, instruction: &'a Instruction) -> &'a [Value] {
    match instruction.opcode.flow() {
        Flow::Stops => &[],
        Flow::Follows => &instruction.args[..1],
        _ if instruction.opcode == Opcode::SecondResult => {
            function.operands(&function[instruction.args[0]])
        }
        Flow::Keeps | Flow::Mixes => function.operands(instruction),
    }
}

/// The operands that an instruction uses as addresses, or may.
pub(crate) fn dereferenced<'a>(
    function: &'a Function,
    instruction: &'a Instruction,
) -> impl Iterator<Item = Value> {
    let operands = match instruction.opcode {
        Opcode::Call => function.operands(instruction),
        Opcode::Bitcast if instruction.ty.is_reference() => &instruction.args[..1],
        opcode if opcode.flow() == Flow::Follows => &instruction.args[..1],
        _ => &[],
    };
    operands
        .iter()
        .copied()
        .filter(|&operand| matches!(function[operand].ty, Type::I32 | Type::I64))
}

/// False if the instruction's result is an address only when a number among its operands is.
#[inline]
fn may_start_address(function: &Function, schema: &Schema, instruction: &Instruction) -> bool {
    let is_reference = |&operand: &Value| {
        function.instructions.get(operand).is_some_and(|operand| operand.ty.is_reference())
    };
    is_number(instruction.ty)
        && match instruction.opcode.flow() {
            Flow::Stops => false,
            Flow::Follows => schema.heap().may_hold_addresses(instruction.alias_class()),
            Flow::Keeps | Flow::Mixes => sources(function, instruction).iter().any(is_reference),
        }
}

impl Provenance {
    /// The function must be in SSA form.
    pub(crate) fn compute(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        self.origins.clear();
        self.any = Origin::NUMBER;
        // Unless the embedder says otherwise, whatever comes from outside may be an address too.
        let trusts_outside = schema.heap().late_allocation;
        let mut scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
        if !function.may_have_references()
            || trusts_outside
                && !scheduled.any(|&value| may_start_address(function, schema, &function[value]))
        {
            return;
        }
        self.origins.resize(function.value_count(), Origin::NUMBER);
        for &parameter in function.parameters(Block::ENTRY) {
            self.origins[parameter].is_raw = !trusts_outside && is_number(function[parameter].ty);
        }
        for &block in cfg.order() {
            for &value in function.body(block) {
                self.raise(value, self.derive(function, schema, &function[value]));
            }
            for (target, arguments) in function.successors(block) {
                for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)) {
                    if self.raise(parameter, self[argument]) && !cfg.is_forward(block, target) {
                        self.changed.push(parameter);
                    }
                }
            }
        }
        if !self.changed.is_empty() {
            self.settle(function, schema, cfg);
        }
    }

    /// The union of every value's origin.
    pub(crate) fn any(&self) -> Origin {
        self.any
    }

    /// Says whether the origin has changed.
    #[inline]
    fn raise(&mut self, value: Value, origin: Origin) -> bool {
        if origin == Origin::NUMBER {
            return false;
        }
        let raised = self.origins[value].or(origin);
        self.any = self.any.or(raised);
        core::mem::replace(&mut self.origins[value], raised) != raised
    }

    fn settle(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        self.uses.clear();
        for &block in cfg.order() {
            for &user in function.body(block).iter().filter(|&&user| is_number(function[user].ty)) {
                self.uses
                    .extend(sources(function, &function[user]).iter().map(|&used| (used, user)));
            }
            for (target, arguments) in function.successors(block) {
                self.uses.extend(
                    arguments.iter().copied().zip(function.parameters(target).iter().copied()),
                );
            }
        }
        self.users.fill(function.value_count(), &self.uses);
        while let Some(value) = self.changed.pop() {
            for index in self.users.span(value).range() {
                let user = self.users.all()[index];
                let origin = match &function[user] {
                    Instruction { opcode: Opcode::Parameter, .. } => self[value],
                    instruction => self.derive(function, schema, instruction),
                };
                if self.raise(user, origin) {
                    self.changed.push(user);
                }
            }
        }
    }

    #[inline]
    fn derive(&self, function: &Function, schema: &Schema, instruction: &Instruction) -> Origin {
        let flow = instruction.opcode.flow();
        if !is_number(instruction.ty)
            || flow == Flow::Follows && !schema.heap().may_hold_addresses(instruction.alias_class())
        {
            return Origin::NUMBER;
        }
        let combine = if instruction.opcode == Opcode::Select { Origin::or } else { Origin::and };
        let operands = sources(function, instruction).iter();
        let from = operands
            .map(|&operand| self.of_operand(function, operand))
            .fold(Origin::NUMBER, combine);
        let is_from_outside = matches!(instruction.opcode, Opcode::Call | Opcode::SecondResult)
            && !schema.heap().late_allocation;
        Origin {
            is_interior: function.exposes_address(instruction)
                || flow == Flow::Keeps && from.is_interior && self.displaces(function, instruction),
            is_raw: from.is_raw || flow == Flow::Follows || is_from_outside,
            owners: from.owners,
        }
    }

    #[inline]
    fn of_operand(&self, function: &Function, operand: Value) -> Origin {
        let Instruction { ty, opcode, .. } = function[operand];
        // Installed code keeps its constant objects alive by itself.
        let owners = [Type::Traced, Type::Counted]
            .map(|family| (ty == family && !opcode.is_floating()).into());
        if ty.is_reference() {
            Origin { is_interior: false, is_raw: ty == Type::Traced, owners }
        } else {
            self[operand]
        }
    }

    /// False for a tag, and for the distance between two addresses.
    fn displaces(&self, function: &Function, instruction: &Instruction) -> bool {
        let is_tag_mask = |&mask| function.as_constant(mask).is_some_and(|mask| mask < TAG_LIMIT);
        match instruction.opcode {
            Opcode::And => !function.operands(instruction).iter().any(is_tag_mask),
            Opcode::Sub => !self[instruction.args[1]].is_interior,
            _ => true,
        }
    }
}

impl Index<Value> for Provenance {
    type Output = Origin;

    /// A value that is newer than the analysis counts as a number.
    #[inline]
    fn index(&self, value: Value) -> &Origin {
        self.origins.get(value).unwrap_or(&Origin::NUMBER)
    }
}
