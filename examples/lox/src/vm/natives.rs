//! The functions that every program finds among its globals.

use alloc::format;

use super::{Outcome, Tier, Vm};
use crate::error::Error;
use crate::system::Stream;
use crate::table::{Id, ids};
use crate::value::Value;

ids! { NativeId; }

#[derive(Clone, Copy)]
pub(crate) enum Native {
    Clock,
    Getc,
    Chr,
    Exit,
    PrintError,
}

/// Each one's name and arity.
pub(super) const NATIVES: [(&str, u8, Native); 5] = [
    ("clock", 0, Native::Clock),
    ("getc", 0, Native::Getc),
    ("chr", 1, Native::Chr),
    ("exit", 1, Native::Exit),
    ("print_error", 1, Native::PrintError),
];

impl Native {
    /// Whether it takes nothing, gives a number and cannot fail.
    pub(crate) fn reads_input(id: NativeId) -> bool {
        matches!(NATIVES[id.index()].2, Self::Clock | Self::Getc)
    }
}

impl<T: Tier> Vm<'_, T> {
    /// Runs a native that [`Native::reads_input`].
    pub(crate) fn read_input(&mut self, id: NativeId) -> Value {
        const END_OF_INPUT: f64 = -1.0;
        Value::from(match NATIVES[id.index()].2 {
            Native::Clock => self.system.clock().as_secs_f64(),
            _ => self.system.read_byte().map_or(END_OF_INPUT, f64::from),
        })
    }

    pub(super) fn call_native(&mut self, id: NativeId, arguments: u8) -> Outcome<()> {
        let (name, arity, native) = NATIVES[id.index()];
        self.check_arity(arity, arguments)?;
        let result = match native {
            Native::Clock | Native::Getc => self.read_input(id),
            Native::Chr => self.byte_argument(name).and_then(|byte| self.string(&[byte]))?,
            Native::Exit => {
                let status = self.byte_argument(name)?;
                return Err(self.raise(Error::Exit(status)));
            }
            Native::PrintError => {
                self.print(Stream::Diagnostics, self.peek(0)).map(|()| Value::NIL)?
            }
        };
        self.replace_from(self.base_of(arguments), result);
        Ok(())
    }

    fn byte_argument(&mut self, native: &str) -> Outcome<u8> {
        let number = self.peek(0).as_number().filter(|&number| f64::from(number as u8) == number);
        number.map(|number| number as u8).ok_or_else(|| {
            self.fail(&format!("Argument of {native}() must be a whole number from 0 to 255."))
        })
    }
}
