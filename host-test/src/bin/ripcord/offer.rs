//! What an `inlinable` directive says of a function, and how a program then offers it to the inliner.

use anyhow::{Context, Result, bail};
use ripcord_core::ir::{Assumption, Binding, Callee, CalleeInfo, Profile};
use ripcord_host_test::{Body, Program};

#[derive(Clone)]
pub(crate) struct Offer {
    /// But for the number of arguments, which each declaration of the function has for itself.
    info: CalleeInfo,
    is_denied: bool,
}

impl Offer {
    pub(crate) fn parse(clauses: &str) -> Result<Self> {
        let (mut info, mut is_denied) = (CalleeInfo::new(0), false);
        for clause in clauses.split(',') {
            match clause.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                ["complete"] => info.profile = Profile::Complete,
                ["resumable"] => info.is_resumable = true,
                ["replaceable"] => info.binding = Binding::Replaceable,
                ["assumed", key] => {
                    info.binding =
                        Binding::Assumed(Assumption(key.parse().context("expected a key")?));
                }
                ["denied"] => is_denied = true,
                _ => bail!("unknown clause {:?}", clause.trim()),
            }
        }
        Ok(Self { info, is_denied })
    }

    /// Offers the function at this place in the program, through a callee that leads to it.
    pub(crate) fn apply(&self, program: &mut Program, callee: Callee, function: usize) {
        let arguments =
            CalleeInfo::new(program.schema[callee].signature.parameters.len()).arguments;
        program
            .bodies
            .insert(callee, Body { function, info: CalleeInfo { arguments, ..self.info } });
        program.inlining.denied.extend(self.is_denied.then_some(callee));
    }
}
