//! The built-ins that use up a generator, written again so that they can offer it their [sinks](crate::sinks).
//!
//! Each does to the items that are still yielded just what CPython's does, in the same order.

use std::ffi::CStr;

use crate::bytecode::Instruction;
use crate::cpython::op::CALL;
use crate::cpython::*;
use crate::feedback::{Owner, owner_of};
use crate::sinks::{self, Accumulator, Number, Sink};
use crate::{executors, frames, generators, jit};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Builtin {
    Sum,
    Min,
    Max,
    List,
    Sorted,
    Set,
    /// Of this string.
    Join(Object),
}

/// A call of one of the built-ins, with a generator as its only argument.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    builtin: Builtin,
    callable: Object,
    generator: Object,
}

/// The definitions of the functions, which stay the same whatever a program binds to their names.
static FUNCTIONS: Global<Vec<(*mut ffi::PyMethodDef, Builtin)>> = Global::new(Vec::new());

pub(crate) unsafe fn prepare() {
    let module = ffi::PyDict_GetItemString(ffi::PyImport_GetModuleDict(), c"builtins".as_ptr());
    let is_usual = !module.is_null() && owner_of(module) == Some(Owner::Builtins);
    let Some(builtins) = is_usual.then(|| &*ffi::PyModule_GetDef(module)) else { return };
    let definitions = |first: *mut ffi::PyMethodDef| {
        (0..).map(move |index| first.add(index)).take_while(|&each| !(*each).ml_name.is_null())
    };
    let all = definitions(builtins.m_methods).chain(definitions(ffi::PyUnicode_Type.tp_methods));
    let known = |definition: *mut ffi::PyMethodDef| {
        let builtin = match CStr::from_ptr((*definition).ml_name).to_bytes() {
            b"sum" => Builtin::Sum,
            b"min" => Builtin::Min,
            b"max" => Builtin::Max,
            b"sorted" => Builtin::Sorted,
            b"join" => Builtin::Join(NULL),
            _ => return None,
        };
        Some((definition, builtin))
    };
    *FUNCTIONS.get() = all.filter_map(known).collect();
}

impl Consumer {
    /// Of the operands of a `CALL` with one argument.
    #[inline]
    pub(crate) unsafe fn of([callable, receiver, generator]: [Object; 3]) -> Option<Self> {
        let class = (ffi::PyGen_CheckExact(generator) != 0).then(|| class_of(callable))?;
        let find = |wanted| Some(FUNCTIONS.get().iter().find(|known| known.0 == wanted)?.1);
        let (builtin, receiver) = if !receiver.is_null() {
            let descriptor = (class == &raw mut ffi::PyMethodDescr_Type).then_some(callable)?;
            (find((*descriptor.cast::<MethodDescriptor>()).definition)?, receiver)
        } else if class == &raw mut ffi::PyCFunction_Type {
            let function = &*callable.cast::<crate::cpython::Builtin>();
            (find(function.definition)?, function.receiver)
        } else if callable == (&raw mut ffi::PyList_Type).cast() {
            (Builtin::List, NULL)
        } else {
            ((callable == (&raw mut ffi::PySet_Type).cast()).then_some(Builtin::Set)?, NULL)
        };
        let builtin = match builtin {
            Builtin::Join(_) if ffi::PyUnicode_Check(receiver) == 0 => return None,
            Builtin::Join(_) => Builtin::Join(receiver),
            other => other,
        };
        Some(Self { builtin, callable, generator })
    }

    fn sink(self) -> Sink {
        match self.builtin {
            Builtin::Sum => Sink::Sum,
            Builtin::Min => Sink::Min,
            Builtin::Max => Sink::Max,
            Builtin::Set => Sink::Set,
            Builtin::List | Builtin::Sorted | Builtin::Join(_) => Sink::List,
        }
    }

    /// Whether the generator is known to be left to the interpreter, so that the built-in itself is the faster.
    #[inline]
    pub(crate) unsafe fn is_in_vain(&self) -> bool {
        let profile =
            executors::profile_of(frames::code_of(generators::frame_of(self.generator.cast())));
        profile.is_some_and(|known| {
            known.sink.get().is_some() && known.units.last().is_some_and(|last| last.loses.get())
        })
    }

    /// Makes the call.
    pub(crate) unsafe fn run(self) -> Object {
        match self.builtin {
            Builtin::Sum => self.sum(),
            Builtin::Min => self.extreme(ffi::Py_LT),
            Builtin::Max => self.extreme(ffi::Py_GT),
            Builtin::Set => self.fill(ffi::PySet_New(NULL), ffi::PySet_Add),
            Builtin::List => self.list(),
            Builtin::Sorted => match self.list() {
                list if !list.is_null() && ffi::PyList_Sort(list) < 0 => instead_of(list, NULL),
                list => list,
            },
            Builtin::Join(separator) => match self.list() {
                NULL => NULL,
                list => instead_of(list, ffi::PyUnicode_Join(separator, list)),
            },
        }
    }

    /// `None` at the end, or if the generator has raised.
    #[inline(always)]
    unsafe fn next(self, accumulator: &mut Accumulator) -> Option<Object> {
        let item = accumulator.offer(self.generator, || ffi::PyIter_Next(self.generator));
        (!item.is_null()).then_some(item)
    }

    /// Takes over a container, or null, and gives it back with all the items.
    unsafe fn fill(
        self,
        container: Object,
        add: unsafe extern "C" fn(Object, Object) -> i32,
    ) -> Object {
        let mut accumulator = Accumulator::new(self.sink(), container);
        while !container.is_null()
            && let Some(item) = self.next(&mut accumulator)
        {
            let has_failed = add(container, item) < 0;
            release(item);
            if has_failed {
                break;
            }
        }
        unless_failed(container)
    }

    /// It has the capacity that CPython's would, which starts with room for a few items.
    unsafe fn list(self) -> Object {
        const ROOM: usize = 8;
        let empty = ffi::PyList_New(ROOM as isize);
        if let Some(empty) = empty.cast::<List>().as_mut() {
            empty.length = 0;
        }
        self.fill(empty, ffi::PyList_Append)
    }

    unsafe fn extreme(self, comparison: i32) -> Object {
        let mut best = Accumulator::new(self.sink(), NULL);
        while let Some(item) = self.next(&mut best) {
            let is_better = match best.object {
                NULL => 1,
                object => ffi::PyObject_RichCompareBool(item, object, comparison),
            };
            if is_better > 0 {
                best.number = Number::of(item);
                release_unless_null(std::mem::replace(&mut best.object, item));
            } else {
                release(item);
            }
            if is_better < 0 {
                break;
            }
        }
        match best.object {
            NULL if ffi::PyErr_Occurred().is_null() => self.call_builtin(&[self.generator]),
            object => unless_failed(object),
        }
    }

    /// The built-in adds ints while it can, then floats, then complex numbers, and then anything. It never goes back.
    unsafe fn sum(self) -> Object {
        let mut total = Accumulator::new(Sink::Sum, NULL);
        let mut result = loop {
            let Some(item) = self.next(&mut total) else {
                return if ffi::PyErr_Occurred().is_null() { boxed(total.number) } else { NULL };
            };
            let has_floats = matches!(total.number, Number::Float { .. });
            if has_floats && ffi::PyLong_Check(item) != 0 {
                let value = ffi::PyLong_AsDouble(item);
                total.add(Number::Float { value, error: 0.0 });
                if !ffi::PyErr_Occurred().is_null() {
                    return instead_of(item, NULL);
                }
            } else if !total.add(Number::of(item)) {
                let result = add(boxed(total.number), item);
                if result.is_null() || has_floats || ffi::PyFloat_CheckExact(result) == 0 {
                    break result;
                }
                total.number = Number::of(result);
                release(result);
                continue;
            }
            release(item);
        };
        if !result.is_null() && ffi::PyComplex_CheckExact(result) != 0 {
            return instead_of(result, self.call_builtin(&[self.generator, result]));
        }
        while !result.is_null() {
            match ffi::PyIter_Next(self.generator) {
                NULL => break,
                item => result = add(result, item),
            }
        }
        unless_failed(result)
    }

    unsafe fn call_builtin(self, arguments: &[Object]) -> Object {
        ffi::PyObject_Vectorcall(self.callable, arguments.as_ptr(), arguments.len(), NULL)
    }
}

/// Takes over an object or null, and passes it on unless there is an exception.
unsafe fn unless_failed(object: Object) -> Object {
    if object.is_null() || ffi::PyErr_Occurred().is_null() {
        object
    } else {
        instead_of(object, NULL)
    }
}

unsafe fn boxed(total: Number) -> Object {
    match total {
        Number::Int(total) => ffi::PyLong_FromLong(total),
        Number::Float { value, error } if error != 0.0 && error.is_finite() => {
            ffi::PyFloat_FromDouble(value + error)
        }
        Number::Float { value, .. } => ffi::PyFloat_FromDouble(value),
        Number::Other => unreachable!("a total is a number"),
    }
}

/// Takes over both. The total is null if there was no memory for it.
unsafe fn add(total: Object, item: Object) -> Object {
    let sum =
        if total.is_null() { NULL } else { instead_of(total, ffi::PyNumber_Add(total, item)) };
    instead_of(item, sum)
}

/// To be called whenever C resumes a generator. A function that has a built-in use up long generators may never get warm by its own
/// runs, so now and then this looks whether the interpreter is running one, and counts the items for it.
#[inline]
pub(crate) unsafe fn sample(thread: *mut ThreadState, generator: Object) {
    static STEPS: Global<u32> = Global::new(0);
    *STEPS.get() = STEPS.get().wrapping_add(1);
    if STEPS.get().is_multiple_of(STEPS_PER_SAMPLE) {
        credit_caller((*thread).frame, generator);
    }
}

const STEPS_PER_SAMPLE: u32 = 512;

#[cold]
unsafe fn credit_caller(frame: *mut Frame, generator: Object) -> Option<()> {
    /// By a hash of a code object's address, which is only compared.
    static SAMPLES: Global<[(usize, usize); 31]> = Global::new([(0, 0); 31]);
    // Only the interpreter has a call's operands on top. The recorder may show others there, which at worst give a wrong hint.
    let is_running = !frame.is_null() && (*frame).owner <= OWNED_BY_GENERATOR;
    let operands = is_running.then(|| (*frame).stack_pointer.wrapping_sub(3))?;
    let operands = (operands >= frames::stack_base(frame)).then_some(operands)?;
    let code = frames::code_of(frame);
    let offset = (*frame).instruction.offset_from_unsigned(code_unit(code, 0)) as u32;
    let Instruction { opcode: CALL, argument: 1, .. } = Instruction::at(code, offset) else {
        return None;
    };
    let [callable, receiver, _] = operands.cast::<[Ref; 3]>().read();
    if callable.is_null() || callable.is_number() || receiver.is_number() {
        return None;
    }
    let operands = operands.cast::<[Ref; 3]>().read().map(|operand| operand.object());
    sinks::propose(
        generator,
        Consumer::of((operands[2] == generator).then_some(operands)?)?.sink(),
    );
    let samples = &mut SAMPLES.get()[code.addr() % SAMPLES.get().len()];
    *samples = (code.addr(), if samples.0 == code.addr() { samples.1 + 1 } else { 1 });
    // The items of a sample save about the time that it takes to compile two code units.
    (2 * samples.1 >= (*code).length).then(|| samples.1 = 0)?;
    jit::urge(code, (*frame).instruction);
    Some(())
}
