//! What CPython exports beyond its public API. If it lacks one of these, the module does not load.

use std::ffi::{c_char, c_int, c_void};

use super::ffi::PyTypeObject;
use super::{Class, Code, CodeUnit, ExecutorHead, Frame, Interpreter, Keys, Object, Ref, Runtime};
use super::{SpecialMethod, ThreadState};

type Thread = *mut ThreadState;

#[repr(C)]
pub(crate) struct Intrinsic<F> {
    pub(crate) function: F,
    name: *const c_char,
}

type Unary = unsafe extern "C" fn(Object) -> Object;
type Binary = unsafe extern "C" fn(Object, Object) -> Object;
type UnaryIntrinsic = Intrinsic<unsafe extern "C" fn(Thread, Object) -> Object>;
type BinaryIntrinsic = Intrinsic<unsafe extern "C" fn(Thread, Object, Object) -> Object>;

#[rustfmt::skip]
#[allow(clashing_extern_declarations, reason = "these name the structures that the public ones leave opaque")]
unsafe extern "C" {
    pub(crate) static mut _PyRuntime: Runtime;
    pub(crate) static _PyOpcode_Caches: [u8; 256];
    pub(crate) static _PyEval_BinaryOps: [Binary; 0];
    pub(crate) static _PyEval_ConversionFuncs: [Unary; 0];
    pub(crate) static _PyIntrinsics_UnaryFunctions: [UnaryIntrinsic; 0];
    pub(crate) static _PyIntrinsics_BinaryFunctions: [BinaryIntrinsic; 0];
    pub(crate) static _Py_SpecialMethods: [SpecialMethod; 0];
    pub(crate) static _Py_FunctionAttributeOffsets: [usize; 0];
    pub(crate) static mut PyLazyImport_Type: PyTypeObject;
    pub(crate) static mut PyMethod_Type: PyTypeObject;
    pub(crate) static mut PyCMethod_Type: PyTypeObject;
    pub(crate) static _PySet_Dummy: Object;
    pub(crate) static _Py_SwappedOp: [c_int; 6];

    pub(crate) fn PyCode_AddWatcher(callback: unsafe extern "C" fn(c_int, *mut Code) -> c_int) -> c_int;
    pub(crate) fn PyCode_ClearWatcher(watcher: c_int) -> c_int;
    pub(crate) fn PyDict_AddWatcher(callback: unsafe extern "C" fn(c_int, Object, Object, Object) -> c_int) -> c_int;
    pub(crate) fn PyUnstable_GC_VisitObjects(visit: unsafe extern "C" fn(Object, *mut c_void) -> c_int, argument: *mut c_void);
    pub(crate) fn PyUnstable_Type_AssignVersionTag(class: Class) -> c_int;
    pub(crate) fn PyMethod_New(function: Object, receiver: Object) -> Object;

    pub(crate) fn _Py_Dealloc(object: Object);
    pub(crate) fn _Py_ExecutorDetach(executor: *mut ExecutorHead);
    pub(crate) fn _Py_GetBaseCodeUnit(code: *mut Code, offset: c_int) -> u16;
    pub(crate) fn _Py_Instrument(code: *mut Code, interpreter: *mut Interpreter) -> c_int;
    pub(crate) fn _Py_HandlePending(thread: Thread) -> c_int;
    pub(crate) fn _PyEval_AddPendingCall(interpreter: *mut Interpreter, call: unsafe extern "C" fn(*mut c_void) -> c_int, argument: *mut c_void, flags: c_int) -> c_int;
    pub(crate) fn _PyEval_MonitorRaise(thread: Thread, frame: *mut Frame, at: *mut CodeUnit);
    pub(crate) fn _Py_call_instrumentation_line(thread: Thread, frame: *mut Frame, at: *mut CodeUnit, previous: *mut CodeUnit) -> c_int;
    pub(crate) fn _Py_call_instrumentation_jump(at: *mut CodeUnit, thread: Thread, event: c_int, frame: *mut Frame, source: *mut CodeUnit, target: *mut CodeUnit) -> *mut CodeUnit;
    pub(crate) fn _Py_call_instrumentation_arg(thread: Thread, event: c_int, frame: *mut Frame, at: *mut CodeUnit, argument: Object) -> c_int;

    pub(crate) fn _Py_MakeCoro(function: Object) -> Object;
    pub(crate) fn _PyIter_Send(receiver: Object, sent: Object) -> SendResult;
    pub(crate) fn _PyGen_SetStopIterationValue(value: Object) -> c_int;
    pub(crate) fn _PyEval_GetAwaitable(object: Object, place: c_int) -> Object;
    pub(crate) fn _PyEval_GetANext(iterator: Object) -> Object;
    pub(crate) fn PyThreadState_GetUnchecked() -> Thread;

    pub(crate) fn _PyEval_EvalFrameDefault(thread: Thread, frame: *mut Frame, throws: c_int) -> Object;
    pub(crate) fn _PyEvalFramePushAndInit(thread: Thread, function: Ref, namespace: Object, arguments: *const Ref, positional: usize, names: Object, previous: *mut Frame) -> *mut Frame;
    pub(crate) fn _PyEvalFramePushAndInit_Ex(thread: Thread, function: Ref, namespace: Object, positional: usize, arguments: Object, keywords: Object, previous: *mut Frame) -> *mut Frame;
    pub(crate) fn _PyEval_FrameClearAndPop(thread: Thread, frame: *mut Frame);
    pub(crate) fn _PyThreadState_PushFrame(thread: Thread, words: usize) -> *mut Frame;
    pub(crate) fn _PyThreadState_PopFrame(thread: Thread, frame: *mut Frame);
    pub(crate) fn _PyFrame_MakeAndSetFrameObject(frame: *mut Frame) -> Object;

    pub(crate) fn _PyEval_CheckExceptStarTypeValid(thread: Thread, class: Object) -> c_int;
    pub(crate) fn _PyEval_CheckExceptTypeValid(thread: Thread, class: Object) -> c_int;
    pub(crate) fn _PyEval_ExceptionGroupMatch(frame: *mut Frame, exception: Object, class: Object, matched: *mut Object, rest: *mut Object) -> c_int;
    pub(crate) fn _PyEval_FormatExcCheckArg(thread: Thread, class: Object, format: *const c_char, name: Object);
    pub(crate) fn _PyEval_FormatExcUnbound(thread: Thread, code: *mut Code, local: c_int);
    pub(crate) fn _PyEval_FormatKwargsError(thread: Thread, function: Object, keywords: Object, duplicate: Object);
    pub(crate) fn _PyEval_GetIter(iterable: Ref, index: *mut Ref, yields_from: c_int) -> Ref;
    pub(crate) fn _PyEval_ImportFrom(thread: Thread, module: Object, name: Object) -> Object;
    pub(crate) fn _PyEval_ImportName(thread: Thread, builtins: Object, globals: Object, locals: Object, name: Object, from: Object, level: Object) -> Object;
    pub(crate) fn _PyEval_LazyImportFrom(thread: Thread, frame: *mut Frame, module: Object, name: Object) -> Object;
    pub(crate) fn _PyEval_LazyImportName(thread: Thread, builtins: Object, globals: Object, locals: Object, name: Object, from: Object, level: Object, is_lazy: c_int) -> Object;
    pub(crate) fn _PyEval_LoadGlobalStackRef(globals: Object, builtins: Object, name: Object, result: *mut Ref);
    pub(crate) fn _PyEval_LoadName(thread: Thread, frame: *mut Frame, name: Object) -> Object;
    pub(crate) fn _PyEval_MatchClass(thread: Thread, subject: Object, class: Object, positional: isize, names: Object) -> Object;
    pub(crate) fn _PyEval_MatchKeys(thread: Thread, subject: Object, keys: Object) -> Object;
    pub(crate) fn _PyEval_SpecialMethodCanSuggest(object: Object, method: c_int) -> c_int;
    pub(crate) fn _PyEval_UnpackIterableStackRef(thread: Thread, iterable: Object, before: c_int, after: c_int, top: *mut Ref) -> c_int;
    pub(crate) fn _PyForIter_VirtualIteratorNext(thread: Thread, frame: *mut Frame, iterator: Ref, index: *mut Ref) -> Ref;
    pub(crate) fn _Py_BuildMap_StackRefSteal(items: *mut Ref, pairs: c_int) -> Object;
    pub(crate) fn _Py_BuildString_StackRefSteal(pieces: *mut Ref, count: c_int) -> Object;
    pub(crate) fn _Py_CheckFunctionResult(thread: Thread, callable: Object, result: Object, place: *const c_char) -> Object;
    pub(crate) fn _Py_Check_ArgsIterable(thread: Thread, function: Object, arguments: Object) -> c_int;
    pub(crate) fn _Py_LoadAttr_StackRefSteal(thread: Thread, owner: Ref, name: Object, receiver: *mut Ref) -> Ref;

    pub(crate) fn _PyBuildSlice_ConsumeRefs(start: Object, stop: Object) -> Object;
    pub(crate) fn _PyDictKeys_StringLookup(keys: *mut Keys, name: Object) -> isize;
    pub(crate) fn _PyDictKeys_StringLookupSplit(keys: *mut Keys, name: Object) -> isize;
    pub(crate) fn _PyDict_MergeUniq(dict: Object, other: Object, duplicate: *mut Object) -> c_int;
    pub(crate) fn _PyDict_SetItem_Take2(dict: Object, key: Object, value: Object) -> c_int;
    pub(crate) fn _PyErr_ChainExceptions1(earlier: Object);
    pub(crate) fn _PyFunction_SetVersion(function: Object, version: u32);
    pub(crate) fn _PyFunction_Vectorcall(function: Object, arguments: *const Object, count: usize, names: Object) -> Object;
    pub(crate) fn _PyInterpolation_Build(value: Object, source: Object, conversion: c_int, format: Object) -> Object;
    pub(crate) fn _PyLazyImport_Reify(thread: Thread, placeholder: Object, name: Object, namespace: Object) -> Object;
    pub(crate) fn _PyList_AppendTakeRefListResize(list: Object, item: Object) -> c_int;
    pub(crate) fn _PyList_BinarySlice(list: Object, start: Object, stop: Object) -> Object;
    pub(crate) fn _PyList_Extend(list: Object, iterable: Object) -> Object;
    pub(crate) fn _PyList_FromStackRefStealOnSuccess(items: *const Ref, count: usize) -> Object;
    pub(crate) fn _PyObject_LookupSpecialMethod(name: Object, method_and_self: *mut Ref) -> c_int;
    pub(crate) fn _PyObject_MaybeCallSpecialOneArg(object: Object, name: Object, argument: Object) -> Object;
    pub(crate) fn _PySet_AddTakeRef(set: Object, key: Object) -> c_int;
    pub(crate) fn _PyStack_AsDict(values: *const Object, names: Object) -> Object;
    pub(crate) fn _PySet_Update(set: Object, iterable: Object) -> c_int;
    pub(crate) fn _PySuper_Lookup(class: Class, receiver: Object, name: Object, is_method: *mut c_int) -> Object;
    pub(crate) fn _PyTemplate_Build(strings: Object, interpolations: Object) -> Object;
    pub(crate) fn _PyTuple_BinarySlice(tuple: Object, start: Object, stop: Object) -> Object;
    pub(crate) fn _PyTuple_FromStackRefStealOnSuccess(items: *const Ref, count: usize) -> Object;
    pub(crate) fn _PyType_Lookup(class: Class, name: Object) -> Object;
    pub(crate) fn _PyUnicode_BinarySlice(string: Object, start: Object, stop: Object) -> Object;
    pub(crate) fn _PyUnicode_Equal(left: Object, right: Object) -> c_int;
}

#[repr(C)]
pub(crate) struct SendResult {
    pub(crate) object: Object,
    /// Positive if it has yielded, zero if it has returned, and negative if it has raised.
    pub(crate) kind: c_int,
}
