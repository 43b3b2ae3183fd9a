//! Heaps that were not written to suit the compiler, and that notice when compiled code breaks their rules.
//!
//! A case is IR text. It runs as written, in an interpreter that knows nothing of the optimizer, and then natively
//! with collections at different moments. All runs must log the same events, and no heap may find a fault.
//! `docs/testing.md` describes the heaps, and `docs/reference/test-world.md` what a case can say.
//!
//! ```
//! use ripcord_host_test::heaps::Harness;
//!
//! let report = Harness::default().run(
//!     ";> collector generational\n;> call get
//!     class fields: heap
//!     kind record: traced types 0x8 [8: i64 in fields]
//!     function get(record: traced) -> i64 {
//!         call collect()
//!         field = load.i64 [record + 8] in fields
//!         return field
//!     }",
//! )?;
//! assert_eq!(report.events[0], "return 508");
//! # Ok::<(), ripcord_host_test::heaps::Failure>(())
//! ```

mod case;
mod copy;
mod count;
mod coverage;
mod generate;
mod harness;
mod heap;
mod helpers;
mod interpret;
mod language;
mod layout;
mod liveness;
mod mark;
mod native;
mod show;

use ripcord_core::ir::Type;

pub use self::coverage::{feature_names, features_reached};
pub use self::generate::{HeapKind, Recipe};
pub use self::harness::{Harness, Report, Tally};
pub use crate::harness::Failure;

/// How a heap finds its garbage.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Collector {
    /// It moves everything, and needs no barrier.
    Copying,
    /// It moves the young objects, and needs an insertion barrier.
    Generational,
    /// It marks incrementally, with an insertion barrier.
    Insertion,
    /// The same, with a deletion barrier.
    Deletion,
    /// The same, with both.
    Hybrid,
    Counting,
}

impl Collector {
    const ALL: [Collector; 6] = [
        Self::Copying,
        Self::Generational,
        Self::Insertion,
        Self::Deletion,
        Self::Hybrid,
        Self::Counting,
    ];

    fn name(self) -> &'static str {
        ["copying", "generational", "insertion", "deletion", "hybrid", "counting"][self as usize]
    }

    fn reference(self) -> Type {
        if self == Self::Counting { Type::Counted } else { Type::Traced }
    }

    fn moves(self) -> bool {
        matches!(self, Self::Copying | Self::Generational)
    }

    fn needs_insertion_barrier(self) -> bool {
        matches!(self, Self::Generational | Self::Insertion | Self::Hybrid)
    }

    fn needs_deletion_barrier(self) -> bool {
        matches!(self, Self::Deletion | Self::Hybrid)
    }
}
