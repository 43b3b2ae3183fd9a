//! Declarations that are worked out from a helper's Rust type, and so cannot disagree with it.
//!
//! Each type that can cross a call says what it is in the IR. All checks run as the embedder is built, and leave only
//! constant tables in its binary.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::{fmt, slice};

use crate::ir::{Declaration, Pair, Sign, Signature, Target, Type};
use crate::x64::abi::INTEGER_ARGUMENTS;

/// The [`Declaration`] of an `extern "C" fn`, with one `_` for each of its parameters. The name, the signature, the
/// signs, the layout of the results and the address all come from the function.
///
/// ```
/// use ripcord_core::helper;
/// use ripcord_core::ir::{Sign, Signature, Type};
///
/// extern "C" fn scale(total: &mut f64, factor: i8) -> bool {
///     *total *= f64::from(factor);
///     total.is_finite()
/// }
///
/// let declaration = helper!(scale(_, _));
/// assert_eq!(declaration.signature, Signature::new(&[Type::I64, Type::I8], &[Type::Bool]));
/// assert_eq!((&*declaration.name, &*declaration.prototype.signs), ("scale", &[Sign::Signed][..]));
/// ```
///
/// Write `helper!(extern "sysv64" scale(_, _))` for a function with that convention.
///
/// A parameter must be a [`Scalar`], or last of all a [`Rest`]. A slice takes two words, so this does not compile:
///
/// ```compile_fail,E0277
/// extern "C" fn length(text: &str) -> usize {
///     text.len()
/// }
/// ripcord_core::helper!(length(_));
/// ```
///
/// Nor does a function with Rust's own convention:
///
/// ```compile_fail,E0605
/// fn double(number: u64) -> u64 {
///     2 * number
/// }
/// ripcord_core::helper!(double(_));
/// ```
#[macro_export]
macro_rules! helper {
    (extern $abi:tt $($path:ident)::+ $(::<$($generic:ty),+>)? ($($parameter:ty),*)) => {{
        let [.., name] = [$(stringify!($path)),+];
        let function = $($path)::+ $(::<$($generic),+>)?;
        $crate::ir::Declaration::helper(name, function as unsafe extern $abi fn($($parameter),*) -> _)
    }};
    ($($path:ident)::+ $(::<$($generic:ty),+>)? ($($parameter:ty),*)) => {
        $crate::helper!(extern "C" $($path)::+ $(::<$($generic),+>)? ($($parameter),*))
    };
}

/// A type that a helper can take or return in one register. Implement it for the runtime's own words:
///
/// ```
/// use ripcord_core::ir::Type;
/// use ripcord_core::runtime::Scalar;
///
/// #[repr(transparent)]
/// struct Value(u64);
///
/// // SAFETY: a value is a transparent word.
/// unsafe impl Scalar for Value {
///     const TYPE: Type = Type::Traced;
/// }
///
/// extern "C" fn same(value: Value) -> Value {
///     value
/// }
/// assert_eq!(ripcord_core::helper!(same(_)).signature.results, [Type::Traced]);
/// ```
///
/// A helper does not compile if a scalar of its has the wrong size, or is narrow and has no sign:
///
/// ```compile_fail,E0080
/// # use ripcord_core::{ir::Type, runtime::Scalar};
/// #[repr(transparent)]
/// struct Value(u32);
///
/// unsafe impl Scalar for Value {
///     const TYPE: Type = Type::Traced;
/// }
///
/// extern "C" fn ignore(_: Value) {}
/// ripcord_core::helper!(ignore(_));
/// ```
///
/// # Safety
///
/// C must pass the type as it passes `TYPE`. That holds for a `#[repr(transparent)]` wrapper of such a number or of a
/// pointer, and for an enum with such a `repr` and no fields.
#[diagnostic::on_unimplemented(message = "compiled code cannot pass a `{Self}` in a register")]
pub unsafe trait Scalar: Sized {
    /// What it is in the IR.
    const TYPE: Type;
    /// How it is widened. Only `i8` and `i16` need this.
    const SIGN: Option<Sign> = None;
}

macro_rules! scalars {
    ($($(#[$condition:meta])* $rust:ty => $ty:ident $($sign:ident)?;)*) => {$(
        $(#[$condition])*
        // SAFETY: it is one of C's own scalar types.
        unsafe impl Scalar for $rust {
            const TYPE: Type = Type::$ty;
            $(const SIGN: Option<Sign> = Some(Sign::$sign);)?
        }
    )*};
}

macro_rules! pointers {
    ($($rust:ty),*) => {$(
        // SAFETY: the target is sized, so it is one address. `None` is null.
        unsafe impl<T> Scalar for $rust {
            const TYPE: Type = Type::I64;
        }
    )*};
}

scalars! {
    bool => Bool;
    i8 => I8 Signed;
    u8 => I8 Unsigned;
    i16 => I16 Signed;
    u16 => I16 Unsigned;
    i32 => I32;
    u32 => I32;
    i64 => I64;
    u64 => I64;
    isize => I64;
    usize => I64;
    // A kernel's target passes floats in integer registers, where compiled code does not put them.
    #[cfg(target_feature = "sse2")]
    f32 => F32;
    #[cfg(target_feature = "sse2")]
    f64 => F64;
}

pointers!(*const T, *mut T, &T, &mut T, NonNull<T>, Option<&T>, Option<&mut T>, Option<NonNull<T>>);

/// The two results of a helper.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[repr(C)]
pub struct Two<First, Second>(pub First, pub Second);

/// The further arguments of a vector call, each a word. It is a helper's last parameter.
///
/// It cannot follow exactly five parameters that are not floats: C would not split it between the last register and the
/// stack, as a vector call does.
///
/// ```compile_fail,E0080
/// use ripcord_core::runtime::Rest;
///
/// extern "C" fn split(_: u64, _: u64, _: u64, _: u64, _: u64, _: Rest<'_, u64>) {}
/// ripcord_core::helper!(split(_, _, _, _, _, _));
/// ```
#[repr(C)]
pub struct Rest<'a, Word> {
    words: *const Word,
    len: usize,
    call: PhantomData<&'a Word>,
}

impl<'a, Word: Scalar + Copy> Rest<'a, Word> {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One of them, as it is now. Traced ones are roots, which a collection may have changed.
    pub fn get(&self, index: usize) -> Option<Word> {
        // SAFETY: only compiled code makes one, and its array lasts until the helper returns.
        (index < self.len).then(|| unsafe { self.words.add(index).read() })
    }

    /// All of them, each read as it is reached.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Word> + ExactSizeIterator {
        // SAFETY: as in `get`.
        (0..self.len).map(|index| unsafe { self.words.add(index).read() })
    }

    /// All of them. For traced words this does not compile, as a collection would change them under the slice.
    pub fn as_slice(&self) -> &'a [Word] {
        const { assert!(!matches!(Word::TYPE, Type::Traced), "read traced words with `get` or `iter`") };
        // SAFETY: as in `get`, and nothing writes them.
        if self.len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.words, self.len) } }
    }
}

impl<Word: Scalar + Copy + fmt::Debug> fmt::Debug for Rest<'_, Word> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// What no embedder may implement, or needs to name.
mod sealed {
    use super::{Sign, Type};

    #[derive(Clone, Copy)]
    pub enum Passing {
        Scalar(Type, Option<Sign>),
        Rest(Type),
    }

    #[diagnostic::on_unimplemented(message = "compiled code cannot pass a `{Self}` to a helper")]
    pub trait Parameter {
        const PASSING: Passing;
    }

    #[diagnostic::on_unimplemented(message = "a helper cannot return a `{Self}` to compiled code")]
    pub trait Results {
        const TYPES: &[Type];
    }

    pub trait Pointer {
        const PARAMETERS: &[Passing];
        const RESULTS: &[Type];

        fn address(self) -> u64;
    }
}
use sealed::{Parameter, Passing, Pointer, Results};

const fn checked_type<T: Scalar>() -> Type {
    assert!(
        size_of::<T>() == T::TYPE.bytes() as usize,
        "a `Scalar` must have the size of its `TYPE`"
    );
    assert!(T::SIGN.is_some() == Sign::is_needed_by(T::TYPE), "just `i8` and `i16` have a `SIGN`");
    T::TYPE
}

impl<T: Scalar> Parameter for T {
    const PASSING: Passing = Passing::Scalar(checked_type::<T>(), T::SIGN);
}

impl<Word: Scalar> Parameter for Rest<'_, Word> {
    const PASSING: Passing = {
        assert!(size_of::<Word>() == size_of::<u64>(), "each item of a `Rest` must take 8 bytes");
        Passing::Rest(checked_type::<Word>())
    };
}

impl Results for () {
    const TYPES: &[Type] = &[];
}

impl<T: Scalar> Results for T {
    const TYPES: &[Type] = &[checked_type::<T>()];
}

impl<First: Scalar, Second: Scalar> Results for Two<First, Second> {
    const TYPES: &[Type] = &[checked_type::<First>(), checked_type::<Second>()];
}

const fn check_rest(mut parameters: &[Passing]) {
    let mut integers = 0;
    while let [parameter, later @ ..] = parameters {
        match parameter {
            Passing::Scalar(ty, _) => integers += !ty.is_float() as usize,
            Passing::Rest(_) => {
                assert!(later.is_empty(), "a `Rest` must be the last parameter");
                assert!(
                    integers != INTEGER_ARGUMENTS.len() - 1,
                    "a `Rest` cannot start in the last register: add or remove a parameter"
                );
            }
        }
        parameters = later;
    }
}

/// A pointer to a System V function of at most twelve parameters, whose types compiled code can pass.
pub trait Helper: Pointer {}

impl<Function: Pointer> Helper for Function {}

macro_rules! function_pointers {
    ($function:ty: $($parameter:ident)*) => {
        impl<$($parameter: Parameter,)* R: Results> Pointer for $function {
            const PARAMETERS: &[Passing] = &[$($parameter::PASSING),*];
            const RESULTS: &[Type] = R::TYPES;

            fn address(self) -> u64 {
                self as *const () as u64
            }
        }
    };
    (@conventions $($parameter:ident)*) => {
        // These have a C convention of their own.
        #[cfg(not(any(windows, target_os = "uefi", target_os = "cygwin")))]
        function_pointers!(unsafe extern "C" fn($($parameter),*) -> R: $($parameter)*);
        function_pointers!(unsafe extern "sysv64" fn($($parameter),*) -> R: $($parameter)*);
    };
}

macro_rules! arities {
    ($($first:ident $($later:ident)*)?) => {
        function_pointers!(@conventions $($first $($later)*)?);
        $(arities!($($later)*);)?
    };
}

arities!(A B C D E F G H I J K L);

impl Declaration {
    /// A native function with the worst effects, which borrows its arguments and cannot fail. Cast it to an `unsafe`
    /// function pointer, or let [`helper!`](crate::helper) do that.
    pub fn helper<Function: Helper>(name: &str, function: Function) -> Self {
        const { check_rest(Function::PARAMETERS) };
        native(name, function.address(), Function::PARAMETERS, Function::RESULTS)
    }
}

/// Not generic, so that all helpers share it.
fn native(name: &str, address: u64, parameters: &[Passing], results: &[Type]) -> Declaration {
    let mut declaration =
        Declaration::new(name, Signature::new(&[], results), Target::Native(address));
    for &parameter in parameters {
        match parameter {
            Passing::Scalar(ty, sign) => {
                declaration.signature.parameters.push(ty);
                declaration.prototype.signs.extend(sign);
            }
            Passing::Rest(ty) => declaration.signature.rest = Some(ty),
        }
    }
    declaration.prototype.pair = Pair::is_needed_by(results).then_some(Pair::Packed);
    declaration
}
