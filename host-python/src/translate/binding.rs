//! Matches a call's arguments with a Python function's parameters.

use std::ops::Range;
use std::rc::Rc;

use super::Translator;
use crate::bytecode::SPARE_OPERANDS;
use crate::cpython::*;
use crate::feedback::Callable;
use crate::jit::helpers::LARGEST_CALLEE_WORDS;
use crate::profile::Profile;

/// Where a parameter gets its value.
#[derive(Clone)]
pub(super) enum Source {
    Argument(usize),
    Default(usize),
    /// The default of a keyword-only parameter with this name.
    KeywordDefault(Object),
    /// A tuple of these arguments.
    Surplus(Range<usize>),
    /// A dict of the keywords with these numbers.
    Keywords(Vec<usize>),
}

/// A function that fits a call.
pub(super) struct Callee {
    pub(super) profile: Rc<Profile>,
    /// How many defaults it has.
    pub(super) defaults: usize,
    pub(super) has_version: bool,
    pub(super) sources: Vec<Source>,
}

impl Translator<'_, '_, '_> {
    /// Of so many arguments, the last have these names.
    pub(super) unsafe fn callee(
        &self,
        callable: &Callable,
        count: usize,
        names: &[Object],
    ) -> Option<Callee> {
        let profile =
            callable.profile.upgrade().filter(|profile| profile.is_armed.get() && self.has_area)?;
        let Code { flags, frame_words, .. } = *profile.code;
        let has_scope = profile.fixed_scope().is_some() || profile.has_many_scopes();
        let sources = bind(profile.code, callable.defaults, count - names.len(), names)?;
        // What the callee borrows waits on the stack, with the function, a mark and the result.
        let waiting = if self.instruction.opcode == op::CALL_FUNCTION_EX {
            sources.len()
        } else {
            sources.iter().filter(|source| !matches!(source, Source::Argument(_))).count()
        };
        let fits = flags & ffi::CO_OPTIMIZED != 0
            && frame_words <= LARGEST_CALLEE_WORDS
            && waiting + 4 <= SPARE_OPERANDS;
        (fits && has_scope).then_some(Callee {
            profile,
            defaults: callable.defaults,
            has_version: callable.has_version,
            sources,
        })
    }
}

/// `None` if the call would raise.
unsafe fn bind(
    code: *mut Code,
    defaults: usize,
    positional: usize,
    names: &[Object],
) -> Option<Vec<Source>> {
    let Code { flags, parameters, positional_only, keyword_only, local_names, .. } = *code;
    let (parameters, positional_only) = (parameters as usize, positional_only as usize);
    let named = &tuple_items(local_names)[..parameters + keyword_only as usize];
    let mut sources: Vec<_> = (0..named.len())
        .map(|slot| (slot < positional.min(parameters)).then_some(Source::Argument(slot)))
        .collect();
    let mut unknown = Vec::new();
    for (number, &name) in names.iter().enumerate() {
        (is_interned(name) && !names[..number].contains(&name)).then_some(())?;
        match (positional_only..named.len()).find(|&slot| named[slot] == name) {
            Some(slot) => sources[slot]
                .replace(Source::Argument(positional + number))
                .is_none()
                .then_some(())?,
            None => unknown.push(number),
        }
    }
    let default = |slot: usize| match slot < parameters {
        true => (slot + defaults).checked_sub(parameters).map(Source::Default),
        false => Some(Source::KeywordDefault(named[slot])),
    };
    let mut sources: Vec<_> = sources
        .into_iter()
        .enumerate()
        .map(|(slot, given)| given.or_else(|| default(slot)))
        .collect::<Option<_>>()?;
    if flags & ffi::CO_VARARGS != 0 {
        sources.push(Source::Surplus(parameters.min(positional)..positional));
    } else if positional > parameters {
        return None;
    }
    if flags & ffi::CO_VARKEYWORDS != 0 {
        sources.push(Source::Keywords(unknown));
    } else if !unknown.is_empty() {
        return None;
    }
    Some(sources)
}
