//! What helpers do, whichever machine calls them.
//!
//! A helper can have any signature. The first word of its name says what it does, and its results
//! are a hash of its arguments, so that a wrong argument also spreads.

use ripcord_core::ir::{AliasSet, Assumption, Declaration, Failure, May, Signature, Type, limits};

use super::{Machine, Roots, World, layout};
use crate::random::mix;
use crate::trace::{Datum, Event, FrameImage};

/// A function's results, each extended with zeros.
pub(crate) type Results = [u64; limits::RESULTS];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Helper {
    Log,
    Mix,
    Echo,
    Peek,
    Poke,
    Walk,
    Trace,
    Interrupt,
    Invalidate,
    Collect,
    Allocate,
    Jump,
}

impl Helper {
    /// Each helper's name, and what its declaration must allow.
    const ALL: [(Helper, &str, May); 12] = [
        (Helper::Log, "log", May::INTERACT),
        (Helper::Mix, "mix", May::empty()),
        (Helper::Echo, "echo", May::empty()),
        (Helper::Peek, "peek", May::empty()),
        (Helper::Poke, "poke", May::empty()),
        (Helper::Walk, "walk", May::INSPECT),
        (Helper::Trace, "trace", May::TRACE),
        (Helper::Interrupt, "interrupt", May::INTERACT),
        (Helper::Invalidate, "invalidate", May::INVALIDATE),
        (Helper::Collect, "collect", May::COLLECT),
        (Helper::Allocate, "allocate", May::COLLECT),
        (Helper::Jump, "jump", May::JUMP),
    ];

    /// The helper that a declaration names.
    pub(crate) fn of(declaration: &Declaration) -> Result<Helper, String> {
        let Declaration { name, signature, effects, .. } = declaration;
        let word = name.split(['_', '.']).next();
        let Some(&(helper, _, needs)) = Self::ALL.iter().find(|known| Some(known.1) == word) else {
            let names = Self::ALL.map(|known| known.1).join(", ");
            return Err(format!("no helper is named {name:?}: start with one of {names}"));
        };
        let Signature { parameters, results, .. } = signature;
        let fits = match helper {
            Helper::Echo => parameters.starts_with(results),
            Helper::Peek | Helper::Poke => parameters.first() == Some(&Type::I64),
            Helper::Invalidate => parameters.first() == Some(&Type::I32),
            Helper::Jump => parameters.first() == Some(&Type::Bool),
            Helper::Allocate => results == &[Type::Traced],
            _ => true,
        };
        if !fits {
            return Err(format!("the helper {name:?} cannot have this signature"));
        }
        if !effects.may.contains(needs) {
            return Err(format!("the effects of the helper {name:?} must include {needs:?}"));
        }
        Ok(helper)
    }
}

pub(super) fn hash_of<'a>(data: impl IntoIterator<Item = &'a Datum>) -> u64 {
    data.into_iter().fold(0, |hash, datum| datum.mix_into(hash))
}

/// A machine, and a helper's own arguments as further roots.
struct Holding<'a> {
    machine: &'a mut dyn Machine,
    types: &'a [Type],
    words: &'a mut [u64],
}

impl Roots for Holding<'_> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        self.machine.update_roots(update);
        let words = self.words.iter_mut().zip(self.types);
        words.filter(|(_, ty)| **ty == Type::Traced).for_each(|(word, _)| *word = update(*word));
    }
}

impl World {
    /// Runs a helper. A vector call's arguments end with the array's address and length.
    pub(crate) fn call_helper(
        &mut self,
        machine: &mut dyn Machine,
        declaration: &Declaration,
        arguments: &[u64],
    ) -> Result<Results, String> {
        let helper = Helper::of(declaration)?;
        let Signature { parameters, results: types, rest } = &declaration.signature;
        let mut fixed = arguments[..parameters.len()].to_vec();
        if helper == Helper::Collect {
            self.collect(&mut Holding { machine, types: parameters, words: &mut fixed });
        }
        let mut seen = self.describe_all(parameters, &fixed);
        // After the collection, which must have updated the array.
        if let (Some(ty), &[.., array, len]) = (*rest, arguments) {
            for address in (0..len).map(|index| array.wrapping_add(8 * index)) {
                seen.push(self.describe(ty, self.memory.read(ty, address)? & ty.mask()));
            }
        }
        let mut hash = hash_of(&seen);
        if helper == Helper::Invalidate || declaration.effects.may.contains(May::INTERACT) {
            self.log_call(declaration, seen);
        }
        match helper {
            Helper::Peek => hash = mix(hash, self.memory.read(Type::I64, arguments[0])?),
            Helper::Poke => self.memory.write(Type::I64, arguments[0], hash)?,
            Helper::Walk => self.note(Event::Walk(machine.walk(self))),
            Helper::Trace => {
                let mut frames = machine.walk(self);
                frames.iter_mut().for_each(FrameImage::drop_slots);
                self.note(Event::Walk(frames));
            }
            Helper::Interrupt => machine.interrupt(),
            Helper::Invalidate => machine.invalidate(Assumption(arguments[0] as u32))?,
            Helper::Allocate => return Ok([self.allocate_requested(machine)?, 0]),
            Helper::Jump if arguments[0] == 0 => self.end_call(hash),
            Helper::Log | Helper::Mix | Helper::Echo | Helper::Collect | Helper::Jump => {}
        }
        let mut results = self.invent(types, hash);
        if helper == Helper::Echo {
            results[..types.len()].copy_from_slice(&arguments[..types.len()]);
        }
        Ok(self.with_status(declaration, arguments.first() == Some(&0), results))
    }

    fn log_call(&mut self, declaration: &Declaration, arguments: Vec<Datum>) {
        let event = Event::Call(declaration.name.clone(), arguments);
        if declaration.effects.reads.contains(AliasSet::VISIBLE) {
            self.witness(event);
        } else {
            self.note(event);
        }
    }

    /// Makes the results say, by the declared convention, whether the call failed.
    fn with_status(&self, declaration: &Declaration, failed: bool, results: Results) -> Results {
        let [first, second] = results;
        match (declaration.failure, &declaration.signature.results[..]) {
            (Failure::Flag, _) => [first, failed.into()],
            (Failure::Sentinel(bits), &[ty, ..]) if failed => [bits & ty.mask(), second],
            (Failure::Sentinel(bits), &[ty, ..]) if first == bits & ty.mask() => {
                [if ty == Type::Traced { self.record(1) } else { first ^ 1 }, second]
            }
            _ => results,
        }
    }

    /// Valid values of the types, which depend on `hash` alone.
    pub(super) fn invent(&self, types: &[Type], mut hash: u64) -> Results {
        let mut results = Results::default();
        for (result, &ty) in results.iter_mut().zip(types) {
            hash = mix(hash, ty as u64);
            let fraction = f32::from(hash as i16) / 16.0;
            *result = match (ty, hash % (2 * layout::RECORDS)) {
                (Type::F32, _) => fraction.to_bits().into(),
                (Type::F64, _) => f64::from(fraction).to_bits(),
                (Type::Traced, 0) => 0,
                (Type::Traced, number @ ..=layout::RECORDS) => self.record(number),
                (Type::Traced, _) => layout::small(hash as i32),
                _ => hash & ty.mask(),
            };
        }
        results
    }

    /// Plays the interpreter when an invalidated function is called: records that, and invents results.
    pub(crate) fn stand_in(
        &mut self,
        name: &str,
        signature: &Signature,
        arguments: &[u64],
    ) -> Results {
        let seen = self.describe_all(&signature.parameters, arguments);
        let results = self.invent(&signature.results, hash_of(&seen));
        self.witness(Event::Call(name.into(), seen));
        results
    }
}
