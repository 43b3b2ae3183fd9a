//! Prints `ripcord.h`. cbindgen writes the library's types and functions, and the rest is made from core's tables, so that a new
//! opcode of a known form reaches C by itself.

use ripcord_core::ir::{
    Arithmetic, Condition, FloatCondition, Form, May, Memory, Opcode, Reason, Type,
};
use ripcord_core::{CpuFeatures, Passes};

/// An enum of named numbers.
fn constants<'a>(
    comment: &str,
    prefix: &str,
    rows: impl Iterator<Item = (&'a str, u32)>,
) -> String {
    let row = |(name, number): (&str, u32)| {
        format!("    RIPCORD_{prefix}{} = {number},\n", name.to_uppercase())
    };
    format!("\n/* {comment} */\nenum {{\n{}}};\n", rows.map(row).collect::<String>())
}

/// The constants for one of core's enums, numbered by their places in its table.
fn table<T: Copy>(comment: &str, prefix: &str, all: &[T], name: fn(T) -> &'static str) -> String {
    constants(comment, prefix, all.iter().map(|&choice| name(choice)).zip(0..))
}

macro_rules! flags {
    ($comment:literal, $prefix:literal, $flags:ty) => {
        constants(
            $comment,
            $prefix,
            <$flags>::all().iter_names().map(|(name, flag)| (name, flag.bits().into())),
        )
    };
}

/// The function that builds any opcode of a form, with its further parameters and how they are passed on.
fn generic_function(form: Form) -> Option<(&'static str, &'static str, &'static str)> {
    use Form::*;
    match form {
        IntegerUnary | LogicUnary | FloatUnary => {
            Some(("unary", "ripcord_value operand", "operand"))
        }
        IntegerBinary | Division | LogicBinary | Shift | FloatBinary => {
            Some(("binary", "ripcord_value left, ripcord_value right", "left, right"))
        }
        Convert => Some(("convert", "ripcord_type to, ripcord_value operand", "to, operand")),
        AtomicUpdate => Some((
            "atomic_update",
            "ripcord_alias_class alias_class, ripcord_value address, int32_t offset, ripcord_value value",
            "alias_class, address, offset, value",
        )),
        _ => None,
    }
}

fn tables() -> String {
    let types = [Type::Void].into_iter().chain(Type::ALL).map(|ty| (ty.name(), ty as u32));
    let opcodes =
        Opcode::ALL.iter().zip(0..).filter(|(opcode, _)| generic_function(opcode.form()).is_some());
    [
        constants(
            "ripcord_type. Integers have no sign, and a pointer is an I64. TRACED is a word that the collector sees and may\n \
             * change, and COUNTED is a reference whose count Ripcord keeps.",
            "",
            types,
        ),
        constants(
            "ripcord_opcode. The function of the same name, at the end of this file, says what each does.",
            "OP_",
            opcodes.map(|(opcode, number)| (opcode.name(), number)),
        ),
        table("ripcord_condition. Those with a U are unsigned.", "", Condition::ALL, Condition::name),
        table("ripcord_float_condition. With a NaN, only NE and UNORDERED hold.", "FLOAT_", FloatCondition::ALL, FloatCondition::name),
        table("ripcord_arithmetic, signed or unsigned.", "", Arithmetic::ALL, Arithmetic::name),
        table(
            "ripcord_memory. Any user code may write the HEAP, and none can reach PRIVATE memory. SCRATCH is bookkeeping, whose\n \
             * writes an exit may repeat. IMMUTABLE memory is written before any read, and never again.",
            "MEMORY_",
            Memory::ALL,
            Memory::name,
        ),
        table(
            "ripcord_reason. After GUARD, INVALIDATED, INTERRUPTED and LEFT_OUT the program goes on. The others are errors.",
            "REASON_",
            Reason::BUILT_IN,
            Reason::name,
        ),
        flags!(
            "What a callee may do: run the collector, break an assumption, read its callers' frames, do input or output, take a\n \
             * backtrace, or leave by longjmp.",
            "MAY_",
            May
        ),
        flags!("The optional passes. Switch one off only to find a fault.", "PASS_", Passes),
        flags!("The processor's extensions beyond SSE2.", "CPU_", CpuFeatures),
    ]
    .concat()
}

/// A function such as `ripcord_add`.
fn shorthand(opcode: Opcode) -> Option<String> {
    let (generic, parameters, arguments) = generic_function(opcode.form())?;
    let (name, meaning) = (
        opcode.name(),
        opcode
            .meaning()
            .replace(" exit at the site, or without one", "")
            .replace(" exits at the site, or without one", ""),
    );
    Some(format!(
        "\n/* {meaning} */\nstatic inline ripcord_value ripcord_{name}(ripcord_builder *b, {parameters}) {{\n    \
         return ripcord_{generic}(b, RIPCORD_OP_{}, {arguments});\n}}\n",
        name.to_uppercase()
    ))
}

fn main() {
    let shorthands: String = Opcode::ALL.iter().copied().filter_map(shorthand).collect();
    let declarations = include_str!(concat!(env!("OUT_DIR"), "/declarations.h"));
    print!(
        "{}{}\n{declarations}{shorthands}{}",
        include_str!("start.h"),
        tables(),
        include_str!("end.h")
    );
}
