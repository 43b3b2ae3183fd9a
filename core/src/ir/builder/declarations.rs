//! Declaring and interning for one function, while it is built.

use alloc::sync::Arc;
use core::mem;

use super::Builder;
use crate::ir::{Callee, Declaration, Fault, Function, ObjectKind, ObjectLayout, Opcode, Symbol};

impl Builder<'_> {
    /// Declares a callee for this function alone, so that it goes with the function. `key` is the embedder's number for
    /// it, below [`limits::KEYS`](crate::ir::limits::KEYS), which [`Callee::key`] gives back.
    ///
    /// A key can be declared again, here or in a body that is inlined here, but only alike. Another function may give
    /// it another meaning.
    pub fn declare(&mut self, key: u32, declaration: Declaration) -> Callee {
        let callee = Callee::keyed(key);
        let checked = declaration.check_callable().and_then(|()| declaration.check());
        let added =
            checked.and_then(|()| self.function.locals.add_callee(callee, Arc::new(declaration)));
        self.report(added);
        callee
    }

    /// Likewise for a kind of object. Kinds have keys of their own, and an exit that makes such an object gives
    /// back [the key](ObjectKind::key).
    pub fn object_kind(&mut self, key: u32, layout: ObjectLayout) -> ObjectKind {
        let (kind, checked) = (ObjectKind::keyed(key), self.schema.check_layout(&layout));
        let added = checked.and_then(|()| self.function.locals.add_kind(kind, Arc::new(layout)));
        self.report(added);
        kind
    }

    /// The symbol for a string, for this function alone. Its code keeps the string, for [`Code::text`](crate::Code::text).
    pub fn intern(&mut self, text: &str) -> Symbol {
        if text.is_empty() { Symbol::default() } else { self.function.locals.intern(text) }
    }

    /// Makes the function a copy of one that was built earlier against the same schema, as when a callee's
    /// IR is kept for [inlining](crate::Language::build). It must take and return the same types.
    pub fn copy_from(mut self, body: &Function) {
        let signature = mem::take(&mut self.function.signature);
        let mut locals = mem::take(&mut self.function.locals);
        self.function.clone_from(body);
        self.function.signature = signature;
        // Another string may have one of the body's symbols here.
        let mut intern =
            |symbol| body.locals.symbols.get(symbol).map_or(symbol, |text| locals.intern(text));
        for site in self.function.sites.iter_mut() {
            site.description = intern(site.description);
        }
        for instruction in self.function.instructions.iter_mut() {
            if instruction.opcode == Opcode::RefuseInlining {
                instruction.immediate = intern(instruction.symbol()).0;
            }
        }
        let included = locals.include(&body.locals);
        self.function.locals = locals;
        self.report(included);
    }

    fn report(&mut self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.misuse(fault.into());
        }
    }

    /// The schema's or the function's.
    #[inline]
    pub(crate) fn declaration(&self, callee: Callee) -> Option<&Declaration> {
        self.schema
            .callees
            .shared()
            .get(callee)
            .or_else(|| self.function.locals.callees.get(callee))
    }

    /// Likewise.
    #[inline]
    pub(super) fn layout(&self, kind: ObjectKind) -> Option<&ObjectLayout> {
        self.schema.layouts.shared().get(kind).or_else(|| self.function.locals.layouts.get(kind))
    }
}
