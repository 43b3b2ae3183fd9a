//! What the generator knows about a value: enough to use it without an error.

use fastrand::Rng;

use super::Generator;

/// Every instance has the fields `x` and `y` (numbers), `any` and `next` (an instance), and a method
/// `mN` for each signature N. Their order and the other fields vary, and a field may hide a method.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number,
    Text,
    /// A number or a string, and so fit to be added to itself.
    Addend,
    Any,
    Instance,
    NumberOrNil,
    InstanceOrNil,
    /// It can be inherited from, and called with the signature [`CONSTRUCTOR`].
    Class,
    /// Anything that can be called with this signature.
    Callable(usize),
    /// A function from a depth and a number to a number, which costs this much for each level.
    Recursion(u32),
}

pub(super) const CONSTRUCTOR: usize = 1;
/// The steps that a call may take, for each signature.
const COSTS: [u32; 6] = [2, 4, 3, 7, 12, 30];

impl Kind {
    /// Whether a value of this kind may stand where `wanted` is expected.
    pub(super) fn fits(self, wanted: Self) -> bool {
        self == wanted
            || matches!(
                (self, wanted),
                (_, Self::Any)
                    | (Self::Number | Self::Text, Self::Addend)
                    | (Self::Number, Self::NumberOrNil)
                    | (Self::Instance, Self::InstanceOrNil)
                    | (Self::Class, Self::Callable(CONSTRUCTOR))
            )
    }

    /// A kind that mentions only the first `signatures` signatures.
    pub(super) fn random(random: &mut Rng, signatures: usize) -> Self {
        match random.u32(..23) {
            0..7 => Self::Number,
            7..12 => Self::Instance,
            12..14 => Self::Any,
            14..17 => Self::Callable(random.usize(..signatures)),
            17 => Self::Text,
            18 => Self::Addend,
            19 => Self::NumberOrNil,
            20..22 => Self::InstanceOrNil,
            _ => Self::Class,
        }
    }

    pub(super) fn stem(self) -> &'static str {
        match self {
            Self::Number => "n",
            Self::Text => "s",
            Self::Addend => "a",
            Self::Any | Self::NumberOrNil | Self::InstanceOrNil => "v",
            Self::Instance => "o",
            Self::Class => "C",
            Self::Callable(_) => "f",
            Self::Recursion(_) => "r",
        }
    }
}

#[derive(Clone)]
pub(super) struct Signature {
    pub(super) parameters: Vec<Kind>,
    pub(super) result: Kind,
    pub(super) cost: u32,
}

impl Signature {
    pub(super) fn table(random: &mut Rng) -> Vec<Self> {
        let signature = |(index, cost)| match index {
            0 => Self { parameters: vec![Kind::Number], result: Kind::Number, cost },
            CONSTRUCTOR => {
                Self { parameters: vec![Kind::Number, Kind::Any], result: Kind::Instance, cost }
            }
            _ => {
                // Now and then, more than there are registers for.
                let count = if random.u32(..12) == 0 { 8 } else { random.usize(..4) };
                let parameters = (0..count).map(|_| Kind::random(random, index)).collect();
                Self { parameters, result: Kind::random(random, index), cost }
            }
        };
        COSTS.into_iter().enumerate().map(signature).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Variable {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) access: Access,
}

impl Generator {
    pub(super) fn any_kind(&mut self) -> Kind {
        Kind::random(&mut self.random, self.signatures.len())
    }

    /// A suitable variable in scope, most often one of the latest.
    pub(super) fn variable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<(String, Kind)> {
        let reach = self.pick(&[1, 3, 3, usize::MAX]);
        let found: Vec<_> =
            self.variables.iter().rev().filter(|variable| suits(variable)).take(reach).collect();
        self.random.choice(found).map(|variable| (variable.name.clone(), variable.kind))
    }
}
