//! Notes what an instruction is about to meet. This runs no Python code, and changes nothing that a program can see.

use std::mem::offset_of;
use std::slice;

use smallvec::SmallVec;

use super::{Callable, Cases, Feedback, Owner, Target, WeakClass, kinds, python_method};
use crate::bytecode::Instruction;
use crate::cpython::array::Element;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::jit::helpers::Counted;
use crate::jit::{self, freeing, quiet};
use crate::profile::Profile;
use crate::{frames, generators, watchers};

/// The place of a name in a dict whose keys are all strings. It holds in any dict with the same shape that has the name there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry {
    /// The size of the table and of its indices, and its kind.
    pub(crate) shape: u32,
    /// From the start of the keys.
    pub(crate) offset: i32,
}

impl Entry {
    pub(crate) const SHAPE: i32 = offset_of!(Keys, log2_size) as i32;
    pub(crate) const SHAPE_MASK: u32 = 0xff_ffff;

    /// The name's place and its value.
    pub(crate) unsafe fn find(dict: Object, name: Object) -> Option<(Self, Object)> {
        let keys = (!dict.is_null())
            .then(|| (*dict.cast::<Dict>()).keys)
            .filter(|&keys| (*keys).kind == STRING_KEYS)?;
        let index = usize::try_from(_PyDictKeys_StringLookup(keys, name)).ok()?;
        let offset = offset_of!(Keys, indices)
            + (1 << (*keys).log2_index_bytes)
            + index * size_of::<NamedEntry>();
        let shape = keys.byte_offset(Self::SHAPE as isize).cast::<u32>().read() & Self::SHAPE_MASK;
        Some((
            Self { shape, offset: offset.try_into().ok()? },
            (*keys.byte_add(offset).cast::<NamedEntry>()).value,
        ))
    }
}

struct Observer<'a> {
    feedback: Feedback,
    instruction: &'a Instruction,
    /// Those that it pops.
    operands: &'a [Ref],
    has_news: bool,
}

#[inline(never)]
pub(crate) unsafe fn observe(profile: &Profile, position: usize, frame: *mut Frame) {
    let instruction = &profile.bytecode.instructions[position];
    let count =
        instruction.effect().pops + usize::from(matches!(instruction.opcode, FOR_ITER | SEND));
    let operands = slice::from_raw_parts((*frame).stack_pointer.sub(count), count);
    let feedback = std::mem::take(&mut profile.feedback.borrow_mut()[position]);
    let before = (feedback.kinds, feedback.flags, feedback.runs == 0);
    let mut observer = Observer { feedback, instruction, operands, has_news: false };
    observer.instruction(profile, frame);
    let Observer { mut feedback, has_news, .. } = observer;
    feedback.runs = feedback.runs.saturating_add(1);
    feedback.revision += u32::from(has_news || before != (feedback.kinds, feedback.flags, false));
    profile.feedback.borrow_mut()[position] = feedback;
}

unsafe fn add_class(cases: &mut Cases<WeakClass>, class: Class) -> bool {
    cases.add(|known| known.get() == Some(class), || WeakClass::new(class))
}

impl Observer<'_> {
    unsafe fn instruction(&mut self, profile: &Profile, frame: *mut Frame) {
        let Instruction { opcode, argument, object: name, .. } = *self.instruction;
        let local = |slot| frames::local(frame, slot).read();
        if !matches!(opcode, CALL | CALL_KW) {
            self.kinds(self.operands);
        }
        match opcode {
            CALL | CALL_KW => self.call(),
            LOAD_ATTR | LOAD_SUPER_ATTR | STORE_ATTR => self.attribute(),
            BINARY_OP => self.operator(),
            STORE_SUBSCR => self.subscript(1, jit::names().set_item),
            CONTAINS_OP => self.key(self.operands[1].object(), self.operands[0].object()),
            TO_BOOL => self.class(self.operands[0].object()),
            CALL_FUNCTION_EX => self.starts_frame(self.operands[0].object()),
            FOR_ITER | SEND => {
                self.string(self.operands[0].object());
                self.feedback.calls_python |= generators::is_resumable(self.operands[0].object());
            }
            UNPACK_SEQUENCE if (kinds::LIST | kinds::TUPLE).contains(self.feedback.kinds[0]) => {
                self.feedback.flags.is_unusual |=
                    (*self.operands[0].object().cast::<List>()).length != argument as usize;
            }
            LOAD_GLOBAL | LOAD_NAME | STORE_GLOBAL | STORE_NAME => {
                let Some(scope) = profile.fixed_scope() else { return };
                [scope.globals, scope.builtins]
                    .into_iter()
                    .for_each(|dict| watchers::globals::note_use(dict, name));
                if let (STORE_GLOBAL | STORE_NAME, Some((_, old))) =
                    (opcode, Entry::find(scope.globals, name))
                {
                    self.replaces(old);
                }
            }
            STORE_DEREF => {
                self.replaces((*local(argument as usize).object().cast::<Cell>()).content)
            }
            STORE_FAST | STORE_FAST_LOAD_FAST | DELETE_FAST => {
                self.instruction
                    .written_locals(profile.locals)
                    .for_each(|slot| self.drops(local(slot)));
            }
            RETURN_VALUE => {
                (profile.lent_parameters..profile.locals).for_each(|slot| self.drops(local(slot)))
            }
            _ => {}
        }
        let is_kept = matches!(
            opcode,
            STORE_FAST
                | STORE_FAST_LOAD_FAST
                | STORE_ATTR
                | STORE_SUBSCR
                | STORE_GLOBAL
                | STORE_NAME
                | STORE_DEREF
                | RETURN_VALUE
                | FOR_ITER
                | SEND
                | YIELD_VALUE
                | GET_AWAITABLE
        );
        if opcode == END_SEND {
            self.drops(self.operands[0]);
        } else if !matches!(
            opcode,
            CALL | CALL_KW | BUILD_LIST | BUILD_TUPLE | LIST_APPEND | UNPACK_SEQUENCE | GET_ITER
        ) {
            self.operands.iter().skip(is_kept.into()).for_each(|&operand| self.drops(operand));
        }
    }

    unsafe fn kinds(&mut self, operands: &[Ref]) {
        for (known, &operand) in self.feedback.kinds.iter_mut().zip(operands) {
            *known = *known | kinds::of(operand);
        }
    }

    unsafe fn drops(&mut self, reference: Ref) {
        if reference.is_owned() {
            self.loses(reference.object());
        }
    }

    unsafe fn replaces(&mut self, old: Object) {
        let kinds = self.feedback.replaced | kinds::of(Ref::borrowing(old));
        self.has_news |= std::mem::replace(&mut self.feedback.replaced, kinds) != kinds;
        self.loses(old);
    }

    unsafe fn loses(&mut self, object: Object) {
        let finalizes = &mut self.feedback.flags.finalizes;
        *finalizes = *finalizes
            || !object.is_null()
                && (*object.cast::<Header>()).count == 1
                && freeing::is_awkward(object);
    }

    unsafe fn class(&mut self, object: Object) {
        self.has_news |= add_class(&mut self.feedback.classes, class_of(object));
    }

    unsafe fn starts_frame(&mut self, object: Object) {
        let classes = [&raw mut ffi::PyFunction_Type, &raw mut PyMethod_Type];
        self.feedback.flags.starts_frame |= classes.contains(&class_of(object));
    }

    unsafe fn call(&mut self) {
        let (callable, lacks_receiver) = (self.operands[0].object(), self.operands[1].is_null());
        let arguments =
            &self.operands[1 + usize::from(lacks_receiver)..2 + self.instruction.argument as usize];
        self.starts_frame(callable);
        self.feedback.flags.lacks_receiver |= lacks_receiver;
        self.feedback.flags.has_receiver |= !lacks_receiver;
        self.has_news |=
            self.feedback.targets.add(|known| known.is(callable), || Target::of(callable));
        self.kinds(arguments);
        let objects: SmallVec<[_; 4]> =
            arguments.iter().map(|argument| argument.object()).collect();
        match (self.feedback.targets.list(), &objects[..]) {
            ([Target::Function(_) | Target::Method(_), ..], _) => self.feedback.calls_python = true,
            ([Target::Class(_), ..], _) => {
                self.feedback.calls_python |=
                    has_flag(class_of(callable), ffi::Py_TPFLAGS_TYPE_SUBCLASS)
                        && has_flag(callable.cast(), ffi::Py_TPFLAGS_HEAPTYPE)
            }
            ([Target::Builtin(Owner::Builtins, _)], &[object]) => self.string(object),
            ([Target::Builtin(Owner::Builtins, _)], &[object, class])
                if is_class(class) || class_of(class) == &raw mut ffi::PyTuple_Type =>
            {
                self.class(object);
                self.feedback.flags.is_unusual |=
                    quiet::is_subclass(class_of(object), class).is_none();
            }
            ([Target::Builtin(Owner::Builtins, _)], [_, _]) => {
                self.feedback.flags.is_unusual = true
            }
            ([Target::Descriptor(..)], &[container, key, ..])
                if class_of(container) == &raw mut ffi::PyDict_Type =>
            {
                self.key(container, key)
            }
            _ => {}
        }
    }

    unsafe fn attribute(&mut self) {
        let (owner, name) =
            (self.operands[self.operands.len() - 1].object(), self.instruction.object);
        let (class, stores) = (class_of(owner), self.instruction.opcode == STORE_ATTR);
        self.class(owner);
        let descriptor = _PyType_Lookup(class, name);
        let of_class = if self.instruction.opcode == LOAD_SUPER_ATTR {
            self.operands[1].object()
        } else {
            owner
        };
        if is_class(of_class) {
            self.has_news |= add_class(&mut self.feedback.other_classes, of_class.cast());
        }
        if !descriptor.is_null() && class_of(descriptor) == &raw mut ffi::PyProperty_Type {
            let getter = (*descriptor.cast::<Property>()).getter;
            self.feedback.calls_python |= !getter.is_null() && Callable::of(getter).is_some();
        }
        let dict = dict_offset(class)
            .map_or(NULL, |offset| owner.byte_offset(offset as isize).cast::<Object>().read());
        let values = has_flag(class, HAS_INLINE_VALUES)
            .then(|| owner.byte_offset((*class).tp_basicsize).cast::<Values>());
        let mut old = NULL;
        if let Some(values) =
            values.filter(|&values| (*values).is_valid != 0 && (!stores || dict.is_null()))
        {
            let index =
                _PyDictKeys_StringLookupSplit((*class.cast::<HeapClass>()).shared_keys, name);
            old = if index < 0 {
                NULL
            } else {
                (&raw const (*values).items).cast::<Object>().offset(index).read()
            };
        } else if (values.is_some() || !dict.is_null()) && !is_class(owner) {
            let entry = Entry::find(dict, name);
            self.feedback.flags.is_unusual |=
                self.feedback.runs > 0 && self.feedback.entry != entry.map(|found| found.0);
            (self.feedback.flags.has_dict, self.feedback.entry) =
                (true, entry.map(|found| found.0));
            old = entry.map_or(NULL, |found| found.1);
        } else if self.feedback.flags.has_dict {
            self.feedback.flags.is_unusual = true;
        }
        if stores {
            if let Some(offset) = slot_offset(class, descriptor) {
                old = owner.byte_offset(offset as isize).cast::<Object>().read();
            }
            self.feedback.flags.adds |= old.is_null();
            self.feedback.flags.replaces |= !old.is_null();
            self.replaces(old);
        }
    }

    unsafe fn operator(&mut self) {
        let [left, right] = [0, 1].map(|index| self.operands[index].object());
        if self.instruction.argument == NB_SUBSCR {
            self.subscript(0, jit::names().get_item)
        } else if self.feedback.kinds[0] == kinds::OTHER {
            self.class(left);
            self.has_news |= add_class(&mut self.feedback.other_classes, class_of(right));
            self.feedback.calls_python |= python_method(
                class_of(left),
                jit::names().operator(self.instruction.argument).forward,
            )
            .is_some();
        }
    }

    unsafe fn subscript(&mut self, first: usize, method: Object) {
        let [container, key] = [first, first + 1].map(|index| self.operands[index].object());
        let kind = kinds::of_class(class_of(container));
        if kind == kinds::OTHER {
            self.class(container);
            let element = Element::of(container);
            self.feedback.flags.is_unusual |=
                self.feedback.runs > 0 && self.feedback.element != element;
            self.feedback.element = element;
            self.feedback.flags.counts_from_end |=
                kinds::of(self.operands[first + 1]) == kinds::INT && ffi::PyLong_AsLong(key) < 0;
            self.feedback.calls_python |= python_method(class_of(container), method).is_some();
        } else if kind == kinds::DICT {
            self.key(container, key);
            self.feedback.flags.is_unusual |= first == 1 && !quiet::is_unshared(container);
            if let (1, quiet::Found::Value(place)) = (first, quiet::find(container, key)) {
                self.replaces(*place);
            }
        } else if kinds::of(self.operands[first + 1]) == kinds::INT {
            let index = ffi::PyLong_AsLong(key);
            self.feedback.flags.counts_from_end |= index < 0;
            self.string(container);
            if first == 1
                && kind == kinds::LIST
                && (index as usize) < (*container.cast::<List>()).length
            {
                self.replaces((*container.cast::<List>()).items.offset(index as isize).read());
            }
        }
    }

    unsafe fn key(&mut self, container: Object, key: Object) {
        let (container, key) = (Counted(container), Counted(key));
        let answer = match kinds::of_class(class_of(container.0)) {
            kinds::DICT => quiet::has_key(container, key),
            kinds::SET | kinds::FROZEN_SET => quiet::has_member(container, key),
            kinds::LIST | kinds::TUPLE => quiet::has_item(container, key),
            _ => return,
        };
        self.feedback.flags.is_unusual |= answer == quiet::UNSURE;
    }

    unsafe fn string(&mut self, object: Object) {
        let is_string = class_of(object) == &raw mut ffi::PyUnicode_Type;
        self.feedback.flags.is_unusual |=
            is_string && (*object.cast::<Str>()).state & COMPACT_ASCII != COMPACT_ASCII;
    }
}
