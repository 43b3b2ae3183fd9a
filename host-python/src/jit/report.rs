//! Counters, and the answer to why a function is slow.

use std::io::Write;

use super::{JIT, settings};
use crate::cpython::op::*;
use crate::cpython::{Code, Global, ffi, text_of};
use crate::profile::Profile;

macro_rules! counters {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy)]
        pub(crate) struct Counters {
            $($(#[$attribute])* pub(crate) $name: u64,)*
        }

        impl Counters {
            pub(crate) const ZERO: Counters = Counters { $($name: 0,)* };

            pub(crate) fn list(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name),)*]
            }
        }
    };
}

counters! {
    functions_compiled,
    loops_compiled,
    calls_inlined,
    deopts,
    invalidations,
    refusals,
    /// The objects whose finalizers had to wait for the next poll. It should stay zero.
    late_frees,
    compile_us,
    code_bytes,
}

/// A file, a line, and what there is to say of it.
type Remark = (String, i32, String);

static COUNTERS: Global<Counters> = Global::new(Counters::ZERO);
/// Of code that has no profile any more. They are kept only if they will be printed.
static PAST_REMARKS: Global<Vec<Remark>> = Global::new(Vec::new());

pub(crate) unsafe fn counters<'a>() -> &'a mut Counters {
    COUNTERS.get()
}

/// A program may have closed its stderr.
pub(crate) fn print(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

unsafe fn line(code: *mut Code, offset: u32) -> i32 {
    ffi::PyCode_Addr2Line(code.cast(), 2 * offset.max((*code).first_traceable) as i32)
}

/// As `file:line`.
pub(super) unsafe fn place(profile: &Profile, position: usize) -> String {
    format!(
        "{}:{}",
        profile.file.escape_debug(),
        line(profile.code, profile.bytecode.instructions[position].offset)
    )
}

fn remark([file, name]: [&str; 2], line: i32, text: &str) -> Remark {
    (file.into(), line, format!("{}: {text}", name.escape_debug()))
}

pub(super) fn wrong_guess(opcode: u8) -> &'static str {
    match opcode {
        LOAD_ATTR | STORE_ATTR | LOAD_SUPER_ATTR => {
            "the object's class or attributes were not as before"
        }
        CALL | CALL_KW | CALL_FUNCTION_EX => "the callee or its arguments were not as before",
        LOAD_GLOBAL | LOAD_NAME | STORE_GLOBAL | STORE_NAME => "the globals have been rearranged",
        GET_ITER | FOR_ITER | UNPACK_SEQUENCE => "the iterable was not as before",
        RETURN_VALUE => "a local has a finalizer or a weak reference",
        _ => "an operand's type or range was not as before",
    }
}

unsafe fn remarks(profile: &Profile) -> Vec<Remark> {
    let (notes, feedback) = (profile.notes.borrow(), profile.feedback.borrow());
    let exits = feedback.iter().enumerate().filter(|(_, site)| site.exits > 0);
    let exits = exits
        .map(|(position, site)| (position, format!("exited {} times: {}", site.exits, site.cause)));
    let all = notes.iter().cloned().chain(exits);
    all.map(|(position, text)| {
        remark(
            [&profile.file, &profile.name],
            line(profile.code, profile.bytecode.instructions[position].offset),
            &text,
        )
    })
    .collect()
}

pub(super) unsafe fn keep_explanation(profile: &Profile) {
    if settings().prints_explanation {
        PAST_REMARKS.get().extend(remarks(profile));
    }
}

pub(super) unsafe fn refuse_code(code: *mut Code, reason: &str) {
    counters().refusals += 1;
    if settings().prints_explanation {
        let [file, name] = [(*code).file, (*code).name].map(|string| text_of(string));
        PAST_REMARKS.get().push(remark(
            [&file, &name],
            line(code, 0),
            &format!("refused: {reason}"),
        ));
    }
}

/// One line for each remark, by file and line.
pub(crate) unsafe fn explanation() -> String {
    let profiles = JIT.get().iter().flat_map(|jit| jit.profiles.iter().flatten());
    let mut all: Vec<_> = profiles
        .flat_map(|profile| remarks(profile))
        .chain(PAST_REMARKS.get().iter().cloned())
        .collect();
    all.sort();
    all.dedup();
    all.into_iter()
        .map(|(file, line, text)| format!("{}:{line}: {text}\n", file.escape_debug()))
        .collect()
}

/// The code objects that are left then are never freed, and neither are their tables of lines.
pub(super) unsafe fn at_exit() {
    if settings().prints_explanation {
        print(&explanation());
    }
    if settings().prints_statistics {
        print(
            &counters()
                .list()
                .into_iter()
                .map(|(name, count)| format!("{name}: {count}\n"))
                .collect::<String>(),
        );
    }
}
