//! Signatures, effects, and the functions that compiled code can call.

use core::ffi::c_char;

use ripcord_core::ir::{
    AliasSet, Callee, Declaration, Effects, Failure, May, Pair, Prototype, ResultOwnership, Sign,
    Signature, Target,
};

use crate::code::{ripcord_alias_set, ripcord_type};
use crate::id::{Id, ripcord_callee, ripcord_unit};
use crate::jit::{ripcord_jit, with_jit};
use crate::pointer::{required, text};
use crate::schema::RIPCORD_NO_KEY;
use crate::status::{RIPCORD_BAD_ARGUMENT, Result};

/// The types that a function takes and returns. It has at most two results, which a C function returns as a struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ripcord_signature {
    pub parameters: *const ripcord_type,
    pub parameter_count: usize,
    pub results: *const ripcord_type,
    pub result_count: usize,
}

impl ripcord_signature {
    /// # Safety
    ///
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self, jit: &ripcord_jit) -> Result<Signature> {
        // SAFETY: the caller's promise.
        unsafe {
            let parameters = jit.types(self.parameters, self.parameter_count)?;
            Ok(Signature {
                parameters,
                results: jit.types(self.results, self.result_count)?,
                rest: None,
            })
        }
    }
}

/// Everything that a function does besides computing its result.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ripcord_effects {
    pub reads: ripcord_alias_set,
    pub writes: ripcord_alias_set,
    /// RIPCORD_MAY_ bits.
    pub may: u32,
}

impl ripcord_effects {
    const fn of(Effects { reads, writes, may }: Effects) -> Self {
        Self { reads: reads.to_bits(), writes: writes.to_bits(), may: may.bits() as u32 }
    }
}

/// The result depends on the arguments alone.
#[unsafe(no_mangle)]
pub static ripcord_pure: ripcord_effects = ripcord_effects::of(Effects::PURE);
/// It may collect, and changes nothing that the program can see.
#[unsafe(no_mangle)]
pub static ripcord_allocates: ripcord_effects = ripcord_effects::of(Effects::ALLOCATES);
/// It may run the program's own code, and so do anything but write private memory.
#[unsafe(no_mangle)]
pub static ripcord_user_code: ripcord_effects = ripcord_effects::of(Effects::USER_CODE);

pub(crate) fn effects(given: Option<&ripcord_effects>) -> Result<Effects> {
    let Some(given) = given else { return Ok(Effects::UNKNOWN) };
    let may = given.may.try_into().ok().and_then(May::from_bits);
    let may = may.ok_or_else(|| RIPCORD_BAD_ARGUMENT.because("there is no such effect"))?;
    Ok(Effects {
        reads: AliasSet::from_bits(given.reads),
        writes: AliasSet::from_bits(given.writes),
        may,
    })
}

/// A callee cannot fail, or its callers check for themselves.
pub const RIPCORD_FAILS_NEVER: u32 = 0;
/// It has failed if its first result is `sentinel`.
pub const RIPCORD_FAILS_BY_SENTINEL: u32 = 1;
/// It has failed if its second result is not zero.
pub const RIPCORD_FAILS_BY_FLAG: u32 = 2;

/// A callee is the C function `function`.
pub const RIPCORD_TARGET_NATIVE: u32 = 0;
/// It is the function `unit`, through its entry: see ripcord_add_entry().
pub const RIPCORD_TARGET_UNIT: u32 = 1;
/// It is a C function whose address is the call's first argument.
pub const RIPCORD_TARGET_INDIRECT_NATIVE: u32 = 2;
/// It is compiled code whose address is the call's first argument: see ripcord_entry_cell().
pub const RIPCORD_TARGET_INDIRECT_COMPILED: u32 = 3;

/// Cast a C function of any type to this.
pub type ripcord_native = Option<extern "C" fn()>;

/// A function that compiled code can call. Zero is the safe default for each field from `effects` on.
#[repr(C)]
pub struct ripcord_declaration {
    /// The name in dumps.
    pub name: *const c_char,
    pub signature: ripcord_signature,
    /// A RIPCORD_TARGET_ constant.
    pub target: u32,
    pub function: ripcord_native,
    pub unit: ripcord_unit,
    /// What it does. Null means anything. For compiled code, that includes what your `exit` does.
    pub effects: *const ripcord_effects,
    /// A RIPCORD_FAILS_ constant. ripcord_call_at() adds the check.
    pub failure: u32,
    pub sentinel: u64,
    /// Unless it is RIPCORD_VOID, a call may have any number of further arguments of this type. The callee gets them as a
    /// pointer to an array of 8-byte words, and their number.
    pub rest: ripcord_type,
    /// Bit N says that the callee takes over the reference of counted argument N. It borrows the others.
    pub steals: u64,
    /// Unless this is empty, a counted result is borrowed, and lives until one of these classes is written.
    pub lends_from: ripcord_alias_set,
    /// Bit N says that parameter N of a C function, an 8-bit or 16-bit integer, is signed.
    pub signed_parameters: u64,
    /// For a variadic C function, how many parameters come before the `...`.
    pub variadic_after: usize,
}

fn has_bit(bits: u64, number: usize) -> bool {
    number < u64::BITS as usize && bits >> number & 1 != 0
}

impl ripcord_declaration {
    /// # Safety
    ///
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self, jit: &ripcord_jit) -> Result<Declaration> {
        // SAFETY: the caller's promise.
        let (name, mut signature, given_effects) =
            unsafe { (text(self.name), self.signature.read(jit)?, self.effects.as_ref()) };
        signature.rest = (self.rest != 0).then(|| jit.ty(self.rest)).transpose()?;
        let (target, lenders) = (self.target(jit)?, AliasSet::from_bits(self.lends_from));
        Ok(Declaration {
            prototype: if target.is_native() {
                self.prototype(&signature)
            } else {
                Prototype::default()
            },
            effects: effects(given_effects)?,
            failure: match self.failure {
                RIPCORD_FAILS_NEVER => Failure::Never,
                RIPCORD_FAILS_BY_SENTINEL => Failure::Sentinel(self.sentinel),
                RIPCORD_FAILS_BY_FLAG => Failure::Flag,
                _ => return Err(RIPCORD_BAD_ARGUMENT.because("there is no such way to fail")),
            },
            steals: (0..u64::BITS as usize)
                .filter(|&number| has_bit(self.steals, number))
                .collect(),
            result: match lenders {
                AliasSet::NONE => ResultOwnership::Owned,
                _ => ResultOwnership::Borrowed(lenders),
            },
            ..Declaration::new(name, signature, target)
        })
    }

    fn target(&self, jit: &ripcord_jit) -> Result<Target> {
        Ok(match self.target {
            RIPCORD_TARGET_NATIVE if self.unit.given().is_some() => {
                return Err(RIPCORD_BAD_ARGUMENT.because("a unit needs RIPCORD_TARGET_UNIT"));
            }
            RIPCORD_TARGET_NATIVE => Target::Native(required(self.function)? as usize as u64),
            RIPCORD_TARGET_UNIT => Target::Entry(jit.entry(self.unit)?),
            RIPCORD_TARGET_INDIRECT_NATIVE => Target::IndirectNative,
            RIPCORD_TARGET_INDIRECT_COMPILED => Target::IndirectCompiled,
            _ => return Err(RIPCORD_BAD_ARGUMENT.because("there is no such target")),
        })
    }

    fn prototype(&self, signature: &Signature) -> Prototype {
        let narrow =
            signature.parameters.iter().enumerate().filter(|(_, ty)| Sign::is_needed_by(**ty));
        let sign = |(number, _)| match has_bit(self.signed_parameters, number) {
            true => Sign::Signed,
            false => Sign::Unsigned,
        };
        Prototype {
            signs: narrow.map(sign).collect(),
            variadic_after: Some(self.variadic_after).filter(|&count| count > 0),
            pair: Pair::is_needed_by(&signature.results).then_some(Pair::Packed),
        }
    }
}

/// Declares a callee for as long as the JIT lasts, or returns the zero callee.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ripcord_declare(
    jit: *mut ripcord_jit,
    declaration: Option<&ripcord_declaration>,
) -> ripcord_callee {
    with_jit(jit, |jit| {
        // SAFETY: C's promise about pointers.
        let declaration = unsafe { required(declaration)?.read(jit) }?;
        let callee = jit.declared.try_borrow_mut()?.schema.declare(declaration)?;
        Ok(jit.stamp.id::<ripcord_callee>(callee.index()))
    })
}

/// The key that ripcord_declare_local() was given, or RIPCORD_NO_KEY.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_callee_key(callee: ripcord_callee) -> u32 {
    Callee::numbered(callee.id as u32).key().unwrap_or(RIPCORD_NO_KEY)
}
