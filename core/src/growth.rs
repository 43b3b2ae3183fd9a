//! Checks that work grows in step with a function's size, on the shapes of the growth benchmark.
//!
//! Time is no fit subject for a test. Every stage keeps its data in tables, so in a test build each look at a table
//! is counted instead.

#[allow(unreachable_pub, reason = "the benchmark exports them")]
#[path = "../../benches/src/growth/mod.rs"]
pub(crate) mod shapes;

use std::cell::Cell;

use self::shapes::{Shape, ShapeLanguage};
use crate::ir::Function;
use crate::{Compiler, Options};

thread_local! {
    static LOOKS: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn count_look() {
    LOOKS.set(LOOKS.get() + 1);
}

fn work(shape: &Shape, size: usize) -> u64 {
    let (schema, mut function) = (Shape::schema(), Function::new());
    shape.build(size, &schema, &mut function);
    LOOKS.set(0);
    Compiler::new(Options::default()).compile(&mut function, &schema, &mut ShapeLanguage).unwrap();
    LOOKS.get()
}

#[test]
fn ten_times_the_size_takes_at_most_fifteen_times_the_work() {
    for shape in Shape::ALL {
        let [small, large] = [shape.size, 10 * shape.size].map(|size| work(shape, size));
        assert!(large <= 15 * small, "{} go from {small} looks to {large}", shape.name);
    }
}
