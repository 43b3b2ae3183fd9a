//! Functions that grow in one direction each, to show how compile time and memory follow.

mod control;
mod language;
mod states;
mod values;

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{AliasClass, Block, Builder, Condition, Function, Schema, Signature, Value};

pub use self::language::ShapeLanguage;

/// A way in which a function can be large.
#[derive(Clone, Copy)]
pub struct Shape {
    /// What there is a lot of.
    pub name: &'static str,
    /// A size that real programs reach.
    pub size: usize,
    write: fn(&mut Builder<'_>, usize) -> Value,
}

impl Shape {
    /// Every shape.
    pub const ALL: &[Shape] = &[
        Shape { name: "chained blocks", size: 15_000, write: control::chain },
        Shape { name: "nested loops", size: 300, write: control::nest },
        Shape { name: "guarded while loops", size: 300, write: control::guarded_nest },
        Shape { name: "guarded do loops", size: 300, write: control::guarded_repeats },
        Shape { name: "loops in a row", size: 1_000, write: control::loops_in_a_row },
        Shape { name: "array loops", size: 500, write: control::array_loops },
        Shape { name: "nested ifs", size: 2_000, write: control::nested_ifs },
        Shape { name: "two-way chain", size: 1_000, write: control::two_way_chain },
        Shape { name: "ladder", size: 2_000, write: control::ladder },
        Shape { name: "cases of a switch", size: 10_000, write: control::jump_table },
        Shape { name: "live values", size: 2_000, write: values::live_values },
        Shape { name: "values across blocks", size: 1_000, write: values::values_across_blocks },
        Shape {
            name: "values across slow paths",
            size: 1_000,
            write: values::values_across_slow_paths,
        },
        Shape { name: "parameters", size: 2_000, write: values::parameters },
        Shape { name: "arguments", size: 2_000, write: values::arguments },
        Shape { name: "stack slots", size: 2_000, write: values::stack_slots },
        Shape { name: "calls", size: 5_000, write: values::calls },
        Shape { name: "allocations", size: 1_000, write: values::allocations },
        Shape { name: "counted across calls", size: 1_000, write: values::counted_across_calls },
        Shape { name: "sum of counted fields", size: 200, write: values::sum_of_counted_fields },
        Shape { name: "counted chain", size: 1_000, write: values::counted_chain },
        Shape { name: "guards and locals", size: 1_000, write: states::guards },
        Shape { name: "guarded ifs", size: 300, write: states::guarded_ifs },
        Shape { name: "deep states", size: 1_000, write: states::deep_states },
        Shape { name: "assumptions", size: 4_000, write: states::assumptions },
        Shape { name: "inlinable calls", size: 4_000, write: states::inlinable_calls },
    ];

    /// A schema for all of them. Compile them with [`ShapeLanguage`].
    pub fn schema() -> Schema {
        language::schema()
    }

    /// Builds the function of this shape and size. It takes a pointer.
    pub fn build(self, size: usize, schema: &Schema, function: &mut Function) {
        let mut b = function.build(schema, self.name, &Signature::new(&[I64], &[I64]));
        let result = (self.write)(&mut b, size);
        b.ret(&[result]);
    }
}

fn word(b: &mut Builder<'_>, number: usize) -> Value {
    let pointer = b.parameters(Block::ENTRY)[0];
    b.load(I64, AliasClass::ANY, pointer, (number * size_of::<u64>()) as i32)
}

/// A condition that the compiler knows nothing of.
fn is_negative(b: &mut Builder<'_>, number: usize) -> Value {
    let value = word(b, number);
    b.compare_immediate(Condition::Less, value, 0)
}
