//! Notes what an instruction is about to meet. This runs no Python code, and changes nothing that a program can see.

use std::mem::offset_of;
use std::slice;

use smallvec::SmallVec;

use super::{
    Callable, Cases, Cursor, Feedback, Flags, Owner, Target, WeakClass, kinds, python_method,
};
use crate::bytecode::Instruction;
use crate::consumers::Consumer;
use crate::cpython::array::Element;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::jit::names;
use crate::profile::Profile;
use crate::quiet::attributes::{self, Attribute};
use crate::quiet::dicts::{self, Found};
use crate::quiet::{Counted, UNSURE, freeing, keys, sequences, sets};
use crate::{classes, frames, generators, watchers};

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
    feedback: &'a mut Feedback,
    instruction: &'a Instruction,
    /// Those that it pops.
    operands: &'a [Ref],
    has_news: bool,
}

/// Gives the site's flags as they are then.
#[inline(never)]
pub(crate) unsafe fn observe(profile: &Profile, position: usize, frame: *mut Frame) -> Flags {
    let instruction = &profile.bytecode.instructions[position];
    let count =
        instruction.effect().pops + usize::from(matches!(instruction.opcode, FOR_ITER | SEND));
    let operands = slice::from_raw_parts((*frame).stack_pointer.sub(count), count);
    let feedback = &mut profile.feedback.borrow_mut()[position];
    let before = (feedback.kinds, feedback.flags, feedback.runs == 0);
    let mut observer = Observer { feedback, instruction, operands, has_news: false };
    observer.instruction(profile, frame);
    let has_news = observer.has_news;
    feedback.runs = feedback.runs.saturating_add(1);
    feedback.revision += u32::from(has_news || before != (feedback.kinds, feedback.flags, false));
    feedback.flags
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
            CALL_FUNCTION_EX => self.spreading_call(),
            LOAD_ATTR | STORE_ATTR => {
                self.attribute(self.object(self.operands.len() - 1), name, opcode == STORE_ATTR)
            }
            LOAD_SUPER_ATTR => {
                self.class(self.object(2));
                self.class_itself(self.object(1));
            }
            LOAD_SPECIAL => self.class(self.object(0)),
            BINARY_OP if argument == NB_SUBSCR => self.subscript(0, names().get_item),
            BINARY_OP => {
                self.operator(names().operator(argument).forward);
                if argument % NB_INPLACE_ADD == NB_REMAINDER {
                    self.divisor(self.object(1));
                }
            }
            COMPARE_OP => self.comparison(),
            STORE_SUBSCR => self.subscript(1, names().set_item),
            DELETE_SUBSCR => self.special(0, names().delete_item),
            CONTAINS_OP => {
                self.special(1, names().contains);
                self.key(self.object(1), self.object(0));
            }
            MAP_ADD | SET_ADD => {
                self.key((*self.operands.as_ptr().sub(argument as usize)).object(), self.object(0))
            }
            DICT_MERGE => {
                self.feedback.flags.is_unusual |= self.feedback.kinds[0] != kinds::DICT
                    || (*self.object(0).cast::<Dict>()).length > 0
            }
            TO_BOOL => self.truth(),
            BUILD_TUPLE => {
                let is_plain = |item: &Ref| {
                    kinds::of(*item) == kinds::OTHER
                        && !has_flag(class_of(item.object()), ffi::Py_TPFLAGS_HAVE_GC)
                };
                self.feedback.flags.is_unusual |= self.operands.iter().any(is_plain);
            }
            GET_ITER => {
                self.class(self.object(0));
                self.special(0, names().iterate);
            }
            FOR_ITER | SEND => self.iterator(),
            UNPACK_SEQUENCE => {
                self.special(0, names().iterate);
                self.feedback.flags.is_unusual |= !(kinds::LIST | kinds::TUPLE)
                    .contains(kinds::of_base(class_of(self.object(0))))
                    || sequence_items(self.object(0)).len() != argument as usize;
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
            CALL | CALL_KW
                | CALL_FUNCTION_EX
                | MAP_ADD
                | BUILD_LIST
                | BUILD_TUPLE
                | LIST_APPEND
                | UNPACK_SEQUENCE
                | GET_ITER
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

    fn object(&self, index: usize) -> Object {
        self.operands[index].object()
    }

    unsafe fn class_itself(&mut self, object: Object) {
        if is_class(object) {
            self.has_news |= add_class(&mut self.feedback.other_classes, object.cast());
        }
    }

    /// Of an operand whose class may have a special method for the instruction.
    unsafe fn special(&mut self, index: usize, method: Object) {
        if self.feedback.kinds[index].intersects(kinds::OTHER) {
            self.with_method(self.object(index), method);
        }
    }

    unsafe fn with_method(&mut self, object: Object, method: Object) {
        self.class(object);
        self.feedback.calls_python |= python_method(class_of(object), method).is_some();
    }

    unsafe fn starts_frame(&mut self, object: Object) {
        let is_method = class_of(object) == &raw mut PyMethod_Type;
        let function = if is_method { (*object.cast::<Method>()).function } else { object };
        self.feedback.flags.starts_frame |= class_of(function) == &raw mut ffi::PyFunction_Type;
        self.feedback.calls_python |= self.feedback.flags.starts_frame;
    }

    unsafe fn spreading_call(&mut self) {
        let operands = [0, 1, 2, 3].map(|index| self.object(index));
        self.starts_frame(operands[0]);
        self.has_news |= self
            .feedback
            .targets
            .add(|known| known.is_spreading(operands), || Target::spreading(operands));
    }

    unsafe fn call(&mut self) {
        let (callable, lacks_receiver) = (self.object(0), self.operands[1].is_null());
        let arguments =
            &self.operands[1 + usize::from(lacks_receiver)..2 + self.instruction.argument as usize];
        self.starts_frame(callable);
        self.feedback.flags.lacks_receiver |= lacks_receiver;
        self.feedback.flags.has_receiver |= !lacks_receiver;
        self.has_news |=
            self.feedback.targets.add(|known| known.is(callable), || Target::of(callable));
        self.kinds(arguments);
        self.feedback.flags.drains |= (self.instruction.opcode, self.instruction.argument)
            == (CALL, 1)
            && Consumer::of([0, 1, 2].map(|index| self.object(index))).is_some();
        let objects: SmallVec<[_; 4]> =
            arguments.iter().map(|argument| argument.object()).collect();
        match (self.feedback.targets.list(), &objects[..]) {
            ([.., Target::Instance(_)], _) => self.feedback.calls_python = true,
            ([.., Target::Class(_)], _) => {
                self.feedback.calls_python |=
                    is_class(callable) && has_flag(callable.cast(), ffi::Py_TPFLAGS_HEAPTYPE)
            }
            (&[Target::Builtin(Owner::Builtins, native)], _) => {
                self.builtin(native.name(), &objects)
            }
            (&[Target::Builtin(Owner::Class(kinds::DICT | kinds::SET), _)], &[key, ..]) => {
                self.key((*callable.cast::<Builtin>()).receiver, key)
            }
            (&[Target::Builtin(_, native)], &[class, _]) if native.name() == "__new__" => {
                self.class_itself(class)
            }
            (&[Target::Descriptor(owner, ..)], &[receiver, ref others @ ..]) => {
                if self.feedback.kinds[0].intersects(kinds::OTHER) {
                    self.class(receiver);
                }
                if let (Owner::Class(kinds::DICT | kinds::SET), &[key, ..]) = (owner, others) {
                    self.key(receiver, key);
                }
            }
            ([Target::Wrapper(_)], &[owner, name, _]) if is_interned(name) => {
                self.attribute(owner, name, true)
            }
            _ => {}
        }
    }

    unsafe fn builtin(&mut self, name: &str, arguments: &[Object]) {
        match (name, arguments) {
            ("divmod", &[_, divisor]) => self.divisor(divisor),
            ("ord", &[string]) => self.string(string),
            ("len", &[container]) if self.feedback.kinds[0].intersects(kinds::OTHER) => {
                self.with_method(container, names().length)
            }
            ("isinstance", &[object, class]) => {
                self.class(object);
                self.feedback.flags.is_unusual |=
                    classes::is_subclass(class_of(object), class).is_none();
            }
            ("getattr" | "hasattr", &[owner, name, ..]) if is_interned(name) => {
                self.feedback.flags.finds_value |= matches!(
                    attributes::look_up(owner, name),
                    Attribute::Value(_) | Attribute::Absent
                );
            }
            _ => {}
        }
    }

    unsafe fn attribute(&mut self, owner: Object, name: Object, stores: bool) {
        let (class, descriptor) = (class_of(owner), _PyType_Lookup(class_of(owner), name));
        self.class(owner);
        self.class_itself(owner);
        if !descriptor.is_null() && class_of(descriptor) == &raw mut ffi::PyProperty_Type {
            let Property { getter, setter, .. } = *descriptor.cast();
            let function = if stores { setter } else { getter };
            self.feedback.calls_python |= !function.is_null() && Callable::of(function).is_some();
        } else if stores && !classes::stores_generically(class) {
            self.feedback.calls_python |= self.instruction.opcode == STORE_ATTR
                && python_method(class, names().set_attribute).is_some();
        } else if is_interned(name) {
            match attributes::look_up(owner, name) {
                Attribute::Method(_) => self.feedback.flags.finds_method = true,
                Attribute::Value(_) => self.feedback.flags.finds_value = true,
                _ => self.feedback.flags.finds_value |= stores,
            }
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

    unsafe fn operator(&mut self, method: Object) {
        if self.feedback.kinds[0] == kinds::OTHER {
            self.special(0, method);
            self.has_news |=
                add_class(&mut self.feedback.other_classes, class_of(self.operands[1].object()));
        }
    }

    unsafe fn divisor(&mut self, divisor: Object) {
        self.feedback.flags.is_unusual |=
            class_of(divisor) == &raw mut ffi::PyLong_Type && one_digit(divisor).is_none();
    }

    unsafe fn comparison(&mut self) {
        let Some(comparison) = names().comparisons.get(self.instruction.argument as usize >> 5)
        else {
            return;
        };
        self.operator(comparison.forward);
        self.feedback.flags.is_unusual |=
            keys::equals(Counted(self.object(0)), Counted(self.object(1))) == UNSURE;
    }

    unsafe fn truth(&mut self) {
        let object = self.object(0);
        self.class(object);
        if keys::truth(Counted(object)) == UNSURE {
            self.feedback.flags.is_unusual = true;
            [names().boolean, names().length]
                .into_iter()
                .for_each(|method| self.with_method(object, method));
        }
    }

    unsafe fn iterator(&mut self) {
        let iterator = self.object(0);
        self.string(iterator);
        self.feedback.calls_python |= generators::is_resumable(iterator);
        self.feedback.flags.drains |= self.instruction.sink.is_some() && self.feedback.calls_python;
        if self.feedback.kinds[0].intersects(kinds::OTHER) {
            let cursor = Cursor::of(iterator);
            self.feedback.flags.is_unusual |=
                self.feedback.runs > 0 && self.feedback.cursor != cursor;
            self.feedback.cursor = cursor;
        }
    }

    unsafe fn subscript(&mut self, first: usize, method: Object) {
        let [container, key] = [first, first + 1].map(|index| self.object(index));
        let (kind, stores) = (kinds::of_base(class_of(container)), first == 1);
        self.special(first, method);
        if kind == kinds::OTHER {
            let element = Element::of(container);
            self.feedback.flags.is_unusual |=
                self.feedback.runs > 0 && self.feedback.element != element;
            self.feedback.element = element;
        }
        if kind == kinds::DICT {
            self.feedback.flags.is_unusual |= stores && !dicts::is_unshared(container);
            match dicts::find(container, Counted(key)) {
                Found::Value(place) if stores => self.replaces(*place),
                Found::Value(_) => {}
                Found::Missing(..) => self.feedback.flags.falls_back = true,
                Found::Unknown => self.feedback.flags.is_unusual = true,
            }
        } else if kinds::of(self.operands[first + 1]) == kinds::INT {
            let index = ffi::PyLong_AsLong(key);
            self.feedback.flags.counts_from_end |= index < 0;
            self.string(container);
            if stores && kind == kinds::LIST {
                let items = sequence_items(container);
                let index = if index < 0 { index + items.len() as i64 } else { index };
                items.get(index as usize).into_iter().for_each(|&old| self.replaces(old));
            }
        }
    }

    unsafe fn key(&mut self, container: Object, key: Object) {
        let (container, key) = (Counted(container), Counted(key));
        let answer = match kinds::of_base(class_of(container.0)) {
            kinds::DICT => dicts::has_key(container, key),
            kinds::SET | kinds::FROZEN_SET => sets::has_member(container, key),
            kinds::LIST | kinds::TUPLE => sequences::has_item(container, key),
            _ => return,
        };
        self.feedback.flags.is_unusual |= answer == UNSURE;
    }

    unsafe fn string(&mut self, object: Object) {
        let is_string = class_of(object) == &raw mut ffi::PyUnicode_Type;
        self.feedback.flags.is_unusual |=
            is_string && (*object.cast::<Str>()).state & COMPACT_ASCII != COMPACT_ASCII;
    }
}
