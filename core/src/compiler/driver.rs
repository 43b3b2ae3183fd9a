//! Runs the [pipeline's table](crate::pipeline) on one function, and restores what each row needs.

use alloc::borrow::Cow;
use alloc::boxed::Box;

use super::back_end::{self, BackEnd};
use super::{Options, steps};
use crate::ir::{Error, Function, Language, Schema};
use crate::lower::Lowerer;
use crate::opt::{self, Inliner, Inlining, Outcome, Pass, PassContext, Properties};
use crate::pipeline::{Passes, Stage, with_pipeline};

/// A row's work. Each [`Pass`] is one. The others need more of the compile than a pass is shown.
pub(super) trait Step: Send + Sync {
    /// As [`Pass::applies`].
    fn applies(_compilation: &Compilation<'_>) -> bool
    where
        Self: Sized,
    {
        true
    }

    /// As [`Pass::start`].
    fn start(&mut self, _function: &Function) {}

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error>;
}

impl<P: Pass> Step for P {
    fn applies(compilation: &Compilation<'_>) -> bool {
        P::applies(compilation.function, &compilation.schema, compilation.context)
    }

    fn start(&mut self, function: &Function) {
        Pass::start(self, function);
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        Pass::run(self, compilation.function, &compilation.schema, compilation.context)
    }
}

struct Row {
    stage: Stage,
    switch: Passes,
    /// The stages that must have changed the function, a bit for each.
    after: u32,
    provides: Properties,
    needs: Properties,
    preserves: Properties,
    applies: fn(&Compilation<'_>) -> bool,
    create: fn() -> Box<dyn Step>,
}

macro_rules! define_rows {
    ($(
        #[doc = $doc:literal]
        [$(stage $stage:ident $name:literal $(aka $alias:literal)?)? $(again $earlier:ident)?]
        [$(switch $switch:ident = $bit:literal)? $(if $used:ident)? $(after $leader:ident)? $(provides($provided:ident))?]
        needs($($needed:ident),*) preserves($($preserved:ident),*) => $pass:ty;
    )*) => {
        const ROWS: &[Row] = &[$(Row {
            stage: $(Stage::$stage)? $(Stage::$earlier)?,
            switch: Passes::empty() $(.union(Passes::$switch))? $(.union(Passes::$used))?,
            after: 0 $(| 1 << Stage::$leader as u32)?,
            provides: Properties::empty() $(.union(Properties::$provided))?,
            needs: Properties::empty() $(.union(Properties::$needed))*,
            preserves: Properties::empty() $(.union(Properties::$preserved))*,
            applies: <$pass as Step>::applies,
            create: || Box::new(<$pass>::default()),
        }),*];

        impl Compilation<'_> {
            /// Runs the rows in order, up to the first of the stage `end`, or else all. The loop is unrolled, so a row with
            /// nothing to do costs no call. That saves 2% of a small function's compile.
            pub(super) fn run_rows(&mut self, end: Option<Stage>) -> Result<(), Error> {
                let (mut rows, mut changers) = (0.., 0);
                $(
                    if end == Some($(Stage::$stage)? $(Stage::$earlier)?) {
                        return Ok(());
                    }
                    self.visit_row(rows.next().unwrap_or_default(), &mut changers)?;
                )*
                Ok(())
            }
        }
    };
}

with_pipeline!(define_rows);

const fn provider(property: Properties) -> usize {
    let mut index = 0;
    while !ROWS[index].provides.contains(property) {
        index += 1;
    }
    index
}

/// The rows that provide something, in order.
const PROVIDERS: [usize; 5] = [
    provider(Properties::VERIFIED),
    provider(Properties::SSA),
    provider(Properties::ANCHORED),
    provider(Properties::SIMPLIFIED),
    provider(Properties::USES),
];

/// The working memory of every row, which is kept from one function to the next. A row's is made when it first runs.
pub(super) struct Memory {
    steps: [Option<Box<dyn Step>>; ROWS.len()],
    /// Several rows share each of these.
    pub(super) lowerer: Lowerer,
    pub(super) back_end: BackEnd,
    /// It is away while it works, as its callees go through the rows too.
    pub(super) inliner: Option<Box<Inliner>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            steps: [const { None }; ROWS.len()],
            lowerer: Lowerer::default(),
            back_end: BackEnd::default(),
            inliner: None,
        }
    }
}

/// One function on its way through the pipeline.
pub(super) struct Compilation<'a> {
    pub(super) function: &'a mut Function,
    /// The embedder's, with all of the function's own declarations.
    pub(super) schema: Cow<'a, Schema>,
    pub(super) embedders_schema: &'a Schema,
    pub(super) context: &'a mut PassContext,
    pub(super) language: &'a mut dyn Language,
    pub(super) options: &'a Options,
    pub(super) inlining: &'a Inlining,
    pub(super) memory: &'a mut Memory,
    pub(super) observer: &'a mut dyn FnMut(Stage, &Function),
}

impl Compilation<'_> {
    /// `changers` has a bit for each stage that has changed the function.
    #[cfg_attr(not(for_size), inline(always))]
    #[cfg_attr(for_size, inline(never))]
    fn visit_row(&mut self, index: usize, changers: &mut u32) -> Result<(), Error> {
        let row = &ROWS[index];
        if !row.provides.is_empty() && self.context.has(row.provides) {
            (self.observer)(row.stage, self.function);
        } else if *changers & row.after == row.after && self.is_due(row) && self.run_row(index)? {
            *changers |= 1 << row.stage as u32;
            if !self.context.has(Properties::VERIFIED) {
                self.require(Properties::ADMITTED)?;
            }
        }
        Ok(())
    }

    /// Restores those of the properties that are stale.
    #[inline]
    pub(super) fn require(&mut self, needs: Properties) -> Result<(), Error> {
        if self.context.has(needs) { Ok(()) } else { self.restore(needs) }
    }

    fn restore(&mut self, needs: Properties) -> Result<(), Error> {
        for (index, row) in PROVIDERS.map(|index| (index, &ROWS[index])) {
            if needs.intersects(row.provides) && !self.context.has(row.provides) && self.is_due(row)
            {
                self.run_row(index)?;
            }
        }
        if needs.contains(Properties::LOOPS) {
            self.context.require_loops(self.function);
        }
        Ok(())
    }

    /// Whether a row has anything to do. If not, what it provides holds already.
    #[inline(always)]
    fn is_due(&mut self, row: &Row) -> bool {
        let is_due = self.context.passes.contains(row.switch) && (row.applies)(self);
        if !is_due {
            self.context.establish(row.provides);
        }
        is_due
    }

    /// Says whether it has changed the function.
    fn run_row(&mut self, index: usize) -> Result<bool, Error> {
        let (row, mut has_changed) = (&ROWS[index], false);
        loop {
            self.require(row.needs)?;
            let outcome = self.run_step(index, !has_changed)?;
            if outcome != Outcome::Unchanged {
                has_changed = true;
                self.mend(row)?;
                (self.observer)(row.stage, self.function);
            }
            if outcome != Outcome::Repeat {
                self.context.establish(row.provides);
                return Ok(has_changed);
            }
        }
    }

    fn run_step(&mut self, index: usize, is_first: bool) -> Result<Outcome, Error> {
        let mut step = self.memory.steps[index].take().unwrap_or_else(ROWS[index].create);
        if is_first {
            step.start(self.function);
        }
        let outcome = step.run(self);
        self.memory.steps[index] = Some(step);
        outcome
    }

    /// After a row has changed the function, brings back the graph and the SSA form that all rows rely on. What the language
    /// has written is left to the verifier.
    fn mend(&mut self, row: &Row) -> Result<(), Error> {
        self.function.check_room(0)?;
        self.context.preserve_only(row.preserves);
        if self.context.has(Properties::VERIFIED) {
            if !self.context.has(Properties::CFG) {
                self.context.update_cfg(self.function);
            }
            debug_assert!(self.context.cfg.describes(self.function), "after {:?}", row.stage);
            if self.function.has_variables() {
                self.run_step(const { provider(Properties::SSA) }, true)?;
                self.context.establish(Properties::SSA);
            }
        }
        Ok(())
    }

    /// To follow each call of the language, which can declare more whenever it has a builder.
    pub(super) fn refresh_schema(&mut self) {
        if !self.schema.has_locals(&self.function.locals) {
            self.schema = self.function.schema(self.embedders_schema);
        }
    }
}
