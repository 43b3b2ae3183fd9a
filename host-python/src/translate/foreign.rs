//! Calls of functions, methods and classes that are written in C, straight to their code as the specializing interpreter makes them.
//!
//! The callee borrows its arguments, which stay on the stack. Those that are known to run no Python code need no frames.

use std::ffi::CStr;

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{self, AliasSet, Condition, Declaration, Opcode, Signature, TypeSet, Value};

use super::generic::offset;
use super::helpers::{with_operands, writing};
use super::operands::{Holder, List, Operand};
use super::{REQUEST, Translator, address_of, at};
use crate::classes::Versioned;
use crate::cpython::*;
use crate::feedback::kinds::{self, BOOL, BYTE_ARRAY, DICT, FLOAT, INT, LIST, OBJECT, STR, TUPLE};
use crate::feedback::{Native, Owner, Target};
use crate::jit::names;
use crate::jit::returns::Sequel;

const FAST_WITH_KEYWORDS: i32 = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;
const WITH_CLASS: i32 = FAST_WITH_KEYWORDS | ffi::METH_METHOD;

pub(super) struct Call<'a> {
    pub(super) owner: Owner,
    pub(super) name: &'a str,
    /// A method's start with its receiver.
    pub(super) arguments: List,
    pub(super) kinds: Vec<TypeSet>,
}

/// What a callee does that runs no Python code.
#[derive(Clone, Copy)]
struct Quiet {
    result: TypeSet,
    changes_receiver: bool,
}

impl Call<'_> {
    /// If it runs no Python code on arguments that have the kinds that it has met. Whatever multiplies, divides or
    /// [writes](crate::quiet::texts) a long int may run some, as may a codec's error handler.
    fn quiet(&self) -> Option<Quiet> {
        let among = |allowed: TypeSet| {
            self.kinds.iter().all(|&kind| allowed.contains(kind) && Translator::is_testable(kind))
        };
        let (result, changes_receiver) = match (self.owner, self.name, &self.kinds[..]) {
            (Owner::Class(STR), "startswith" | "endswith", [STR, ..])
                if among(STR | TUPLE | INT) =>
            {
                (BOOL, false)
            }
            (Owner::Class(STR), "join", [STR, LIST | TUPLE]) => (STR, false),
            (Owner::Class(STR), name, [STR, ..]) if among(STR | INT) => {
                (result_of_text_method(name)?, false)
            }
            (Owner::Class(LIST), "copy", [LIST]) => (LIST, false),
            (Owner::Class(LIST), "pop" | "reverse", [LIST] | [LIST, INT])
            | (Owner::Class(LIST), "extend", [LIST, LIST | TUPLE]) => (OBJECT, true),
            (Owner::Class(BYTE_ARRAY), "append", [BYTE_ARRAY, INT]) => (kinds::NONE, true),
            (Owner::Class(DICT), "items" | "keys" | "values", [DICT]) => (kinds::OTHER, false),
            (Owner::Builtins, "list", [] | [LIST | TUPLE]) => (LIST, false),
            (Owner::Builtins, "tuple", [LIST]) => (TUPLE, false),
            (Owner::Builtins, "set", []) => (kinds::SET, false),
            (Owner::Builtins, "range", [INT] | [INT, INT]) => (kinds::OTHER, false),
            (Owner::Builtins, "enumerate", [LIST | TUPLE | STR] | [LIST | TUPLE | STR, INT]) => {
                (kinds::OTHER, false)
            }
            (Owner::Builtins, "round", [FLOAT, ..])
            | (Owner::Builtins, "hash" | "abs", _)
            | (
                Owner::Math,
                "pow" | "atan2" | "hypot" | "tan" | "isnan" | "isinf" | "copysign",
                _,
            ) if among(INT | FLOAT) => (OBJECT, false),
            _ => return None,
        };
        Some(Quiet { result, changes_receiver })
    }
}

/// Of the methods of strings that run no Python code when all their arguments are strings or ints.
fn result_of_text_method(name: &str) -> Option<TypeSet> {
    Some(match name {
        "count" | "find" | "rfind" | "index" | "rindex" => INT,
        "isalnum" | "isalpha" | "isascii" | "isdecimal" | "isdigit" | "isidentifier"
        | "islower" | "isspace" | "isupper" => BOOL,
        "capitalize" | "center" | "ljust" | "lower" | "lstrip" | "removeprefix"
        | "removesuffix" | "replace" | "rjust" | "rstrip" | "strip" | "title" | "upper"
        | "zfill" => STR,
        "partition" | "rpartition" => TUPLE,
        "rsplit" | "split" | "splitlines" => LIST,
        _ => return None,
    })
}

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn call_builtin(
        &mut self,
        target: &Target,
        callable: Operand,
        arguments: &[Operand],
        keywords: Option<Operand>,
    ) -> Option<()> {
        let kinds = arguments
            .iter()
            .enumerate()
            .map(|(index, &argument)| self.kinds(argument, index))
            .collect();
        let mut call =
            Call { owner: Owner::Builtins, name: "", arguments: arguments.into(), kinds };
        let (native, receiver, class) = match *target {
            Target::Class(ref class) => {
                return self.call_class(class.get()?, callable, call, keywords);
            }
            Target::Wrapper(wrapper) => return self.call_wrapper(wrapper, callable, arguments),
            Target::Builtin(owner, native) => {
                call.owner = owner;
                let (receiver, class) = self.expect_builtin(callable, native);
                if let Owner::Class(kind) = owner {
                    self.expect(receiver, if kind == kinds::OTHER { OBJECT } else { kind });
                    call.arguments.insert(
                        0,
                        if kind == kinds::OTHER { receiver } else { receiver.acting_as(kind) },
                    );
                    call.kinds.insert(0, kind);
                }
                (native, receiver, class)
            }
            Target::Descriptor(owner, native, descriptor) => {
                call.owner = owner;
                let receiver = *arguments.first()?;
                (
                    native,
                    receiver,
                    self.expect_descriptor(
                        callable,
                        (owner, native, descriptor),
                        receiver,
                        call.kinds[0],
                    )?,
                )
            }
            _ => return None,
        };
        call.name = native.name();
        if keywords.is_none() && self.inline_builtin(&call).is_some() {
            return Some(());
        }
        let quiet = keywords.is_none().then(|| self.expect_quiet(&call)).flatten();
        let rest = &call.arguments[usize::from(matches!(call.owner, Owner::Class(_)))..];
        let leading = [receiver.value, class];
        let words = match (native.convention, rest, keywords) {
            (ffi::METH_NOARGS, [], None) => vec![receiver.value, self.b.i64(0)],
            (ffi::METH_O, [only], None) => vec![receiver.value, only.value],
            (ffi::METH_FASTCALL, _, None) | (FAST_WITH_KEYWORDS, ..) => {
                self.vector(&leading[..1], rest, keywords)
            }
            (WITH_CLASS, ..) => self.vector(&leading, rest, keywords),
            _ => return None,
        };
        self.call_native(native.function, &words, &call, quiet);
        Some(())
    }

    /// Guards a definition by its function, which outlasts it.
    fn expect_definition(&mut self, callable: Operand, offset: i32, native: Native) {
        let class = self.names.classes.fixed;
        let definition = self.b.load(I64, class, callable.value, offset);
        let function = self.b.load(I64, class, definition, at!(ffi::PyMethodDef, ml_meth));
        self.guard_that(Condition::Equal, function, native.function as u64);
    }

    /// Gives its receiver, and its class if it takes that.
    unsafe fn expect_builtin(&mut self, callable: Operand, native: Native) -> (Operand, Value) {
        let (fixed, has_class) = (self.names.classes.fixed, native.convention == WITH_CLASS);
        if callable.object().is_none() {
            if has_class {
                self.expect_exactly(callable.value, &raw mut PyCMethod_Type)
            } else {
                self.expect(callable, kinds::BUILTIN)
            }
            self.expect_definition(callable, at!(Builtin, definition), native);
        }
        let receiver = self.b.load(Counted, fixed, callable.value, at!(Builtin, receiver));
        let receiver =
            if callable.object().is_some() { self.held(receiver) } else { self.present(receiver) };
        (
            receiver,
            if has_class {
                self.b.load(I64, fixed, callable.value, at!(BuiltinWithClass, owner))
            } else {
                self.b.i64(0)
            },
        )
    }

    /// Also guards that the receiver is an instance of the descriptor's class, which it gives.
    unsafe fn expect_descriptor(
        &mut self,
        callable: Operand,
        (owner, native, descriptor): (Owner, Native, Object),
        receiver: Operand,
        kinds: TypeSet,
    ) -> Option<Value> {
        let is_built_in = owner != Owner::Class(kinds::OTHER);
        if callable.object().is_none() && !is_built_in {
            self.expect_exactly(callable.value, &raw mut ffi::PyMethodDescr_Type);
            self.expect_definition(callable, at!(MethodDescriptor, definition), native);
            let class = self.b.load(
                I64,
                self.names.classes.fixed,
                callable.value,
                at!(MethodDescriptor, owner),
            );
            let found = self.class_of(receiver.value);
            let is_same = self.b.compare(Condition::Equal, found, class);
            self.guard(is_same);
            return Some(class);
        }
        let class = (*descriptor.cast::<MethodDescriptor>()).owner;
        if owner == Owner::Class(kinds) && Self::is_testable(kinds) && is_built_in {
            self.expect(receiver, kinds);
        } else {
            let fits = |seen: &Vec<Versioned>| {
                seen.iter().all(|case| ffi::PyType_IsSubtype(case.class, class) != 0)
            };
            self.expect_class(
                receiver.value,
                &Versioned::all(&self.feedback.classes).filter(fits)?,
            );
        }
        if is_built_in {
            self.expect_lasting(callable, descriptor);
        }
        Some(address_of(&mut self.b, class))
    }

    /// Guards that the callable is a part of a built-in class, which is never freed.
    fn expect_lasting(&mut self, callable: Operand, object: Object) {
        if callable.object().is_none() {
            let is_it = self.is_object(callable.value, object);
            self.guard(is_it);
        }
        let index = self.facts.len() - self.instruction.effect().pops;
        self.facts[index].holder = Holder::Code;
    }

    unsafe fn call_wrapper(
        &mut self,
        wrapper: Object,
        callable: Operand,
        arguments: &[Operand],
    ) -> Option<()> {
        let of_object = |name| wrapper == _PyType_Lookup(&raw mut ffi::PyBaseObject_Type, name);
        (self.instruction.opcode == op::CALL).then(|| self.expect_lasting(callable, wrapper))?;
        match *arguments {
            [owner, name, new] if of_object(names().set_attribute) => {
                self.store_past_override([owner, name, new])
            }
            [_] if of_object(names().init) => {
                let none = self.none();
                self.finish(&[none])
            }
            _ => None,
        }
    }

    unsafe fn call_class(
        &mut self,
        class: Class,
        callable: Operand,
        mut call: Call<'_>,
        keywords: Option<Operand>,
    ) -> Option<()> {
        (!has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE) && is_immortal(class.cast()))
            .then(|| self.expect_lasting(callable, class.cast()))?;
        call.name = CStr::from_ptr((*class).tp_name)
            .to_str()
            .ok()
            .filter(|_| is_of_builtins(class))
            .unwrap_or_default();
        if keywords.is_none() && self.inline_class(class, &call).is_some() {
            return Some(());
        }
        let (function, class) = ((*class).tp_vectorcall?, address_of(&mut self.b, class));
        let quiet = keywords.is_none().then(|| self.expect_quiet(&call)).flatten();
        let words = self.vector(&[class], &call.arguments, keywords);
        self.call_native(function as usize, &words, &call, quiet);
        Some(())
    }

    fn expect_quiet(&mut self, call: &Call<'_>) -> Option<Quiet> {
        let quiet = call.quiet()?;
        call.arguments
            .iter()
            .zip(&call.kinds)
            .for_each(|(&argument, &kind)| self.expect(argument, kind));
        Some(quiet)
    }

    /// What a function takes that has its arguments in an array, after these.
    unsafe fn vector(
        &mut self,
        leading: &[Value],
        arguments: &[Operand],
        keywords: Option<Operand>,
    ) -> Vec<Value> {
        let stack = self.native_stack();
        for (index, argument) in arguments.iter().enumerate() {
            let word = self.b.bitcast(I64, argument.value);
            self.b.store(self.names.classes.operands, stack, offset(index), word);
        }
        let named = keywords.and_then(Operand::object).map_or(0, |names| tuple_items(names).len());
        let (count, names) =
            (self.b.i64((arguments.len() - named) as i64), keywords.unwrap_or_else(|| self.null()));
        leading.iter().copied().chain([stack, count, names.value]).collect()
    }

    unsafe fn call_native(
        &mut self,
        function: usize,
        words: &[Value],
        call: &Call<'_>,
        quiet: Option<Quiet>,
    ) {
        let classes = &self.names.classes;
        let types: Vec<_> = words.iter().map(|&word| self.b.type_of(word)).collect();
        let declaration = Declaration::new(
            call.name.to_owned(),
            Signature::new(&types, &[Counted]),
            ir::Target::Native(function as u64),
        );
        let key = self.session.new_key(None);
        let result = if let Some(Quiet { result: types, changes_receiver }) = quiet {
            let changed = classes.lengths | classes.buffers | classes.items | classes.bytes;
            let callee = self.b.declare(
                key,
                declaration.with_effects(writing(if changes_receiver {
                    changed
                } else {
                    AliasSet::NONE
                })),
            );
            let result = self.b.call(callee, words);
            self.epoch += u32::from(changes_receiver);
            self.typed(result, types | kinds::NULL_KIND).value
        } else {
            let callee = self
                .b
                .declare(key, declaration.with_effects(with_operands(classes)).publishing_frames());
            let state = self.b.state_now();
            self.b.call_at(callee, words, state)
        };
        call.arguments.iter().for_each(|argument| self.b.keep_alive(argument.value));
        self.push_mark(Sequel::Foreign);
        let result = self.check_result_of_call(result, quiet.is_none());
        if quiet.is_none() {
            let thread = self.names.thread(&mut self.b);
            let requests =
                self.b.volatile_load(I8, classes.thread, thread, at!(ThreadState, eval_breaker));
            let requests = self.b.binary_immediate(Opcode::And, requests, REQUESTS as u64);
            let has_none = self.b.compare_immediate(Condition::Equal, requests, 0);
            self.exit_after_call_unless(result, has_none, REQUEST);
        }
        self.finish_call(&[result.acting_as(quiet.map_or(OBJECT, |quiet| quiet.result))], None);
    }
}

/// An extension's class may have the name of one of these.
unsafe fn is_of_builtins(class: Class) -> bool {
    let others = [&raw mut ffi::PyRange_Type, &raw mut ffi::PyType_Type, &raw mut ffi::PyEnum_Type];
    others.contains(&class) || kinds::of_class(class) != kinds::OTHER
}
