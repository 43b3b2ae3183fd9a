/* Prints, as Rust, the private structures and numbers of the CPython whose headers it is compiled with.
 *
 * A structure gets only the fields that are listed here, by rising offset, with padding between them. */

#define Py_BUILD_CORE_MODULE
#define NDEBUG
/* As in a build with the JIT. It is not in pyconfig.h, and it changes the size of a thread state. */
#define _Py_TIER2 1
#include <Python.h>

#include <internal/pycore_ceval.h>
#include <internal/pycore_descrobject.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#include <internal/pycore_list.h>
#include <internal/pycore_long.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
#include <internal/pycore_opcode_utils.h>
#include <internal/pycore_optimizer.h>
#include <internal/pycore_range.h>
#include <internal/pycore_tuple.h>
#include <opcode.h>

#if PY_MAJOR_VERSION != 3 || PY_MINOR_VERSION != 15
#error "Ripcord needs CPython 3.15"
#endif

static size_t end;

static void field(const char *name, const char *type, size_t offset, size_t size) {
    printf("    pub(crate) _before_%s: [u8; %zu],\n", name, offset - end);
    printf("    pub(crate) %s: %s,\n", name, type);
    end = offset + size;
}

#define STRUCT(rust, c, fields)                                         \
    {                                                                   \
        typedef c Current;                                              \
        end = 0;                                                        \
        printf("#[repr(C)]\npub(crate) struct %s {\n", #rust);          \
        fields;                                                         \
        printf("    pub(crate) _rest: [u8; %zu],\n}\n", sizeof(Current) - end);    \
        printf("const _: () = assert!(size_of::<%s>() == %zu);\n", #rust, sizeof(Current)); \
    }
#define FIELD(rust, c, type) field(#rust, #type, offsetof(Current, c), sizeof(((Current *)0)->c));
/* An array that goes on past the end of its structure. */
#define ARRAY(rust, c, type) field(#rust, "[" #type "; 0]", offsetof(Current, c), 0);
#define CONSTANT(rust, type, value) printf("pub(crate) const %s: %s = %lld;\n", #rust, #type, (long long)(value));
#define OPCODE(name) printf("pub(crate) const %s: u8 = %d;\n", #name, name);
#define OPERATOR(name) printf("pub(crate) const %s: u32 = %d;\n", #name, name);
/* Where a running interpreter states an offset of its own, and what that must be. */
#define STATED(entry, c, member) \
    printf("    (%zu, %zu),\n", offsetof(_PyRuntimeState, debug_offsets.entry), offsetof(c, member));
#define STATED_SIZE(entry, c) printf("    (%zu, %zu),\n", offsetof(_PyRuntimeState, debug_offsets.entry), sizeof(c));

static void interpreter(void) {
    STRUCT(Runtime, _PyRuntimeState,
        FIELD(finalizing, _finalizing, usize)
        FIELD(allocate_object, allocators.standard.obj.malloc, usize)
        FIELD(reference_tracer, ref_tracer.tracer_func, usize)
        ARRAY(small_ints, static_objects.singletons.small_ints, Int))
    STRUCT(Freelist, struct _Py_freelist,
        FIELD(first, freelist, Object)
        FIELD(length, size, isize))
    STRUCT(Link, PyGC_Head,
        FIELD(next, _gc_next, *mut Link)
        FIELD(previous, _gc_prev, *mut Link))
    STRUCT(Collector, struct _gc_runtime_state,
        FIELD(is_enabled, enabled, i32)
        FIELD(threshold, generations[0].threshold, i32)
        FIELD(allocations, generations[0].count, i32)
        FIELD(tracked, heap_size, isize)
        FIELD(young, generation0, *mut Link))
    STRUCT(Interpreter, PyInterpreterState,
        FIELD(collector, gc, Collector)
        FIELD(eval_frame, eval_frame, usize)
        FIELD(function_watchers, active_func_watchers, u8)
        FIELD(free_floats, object_state.freelists.floats, Freelist)
        FIELD(free_ints, object_state.freelists.ints, Freelist)
        ARRAY(free_tuples, object_state.freelists.tuples, Freelist)
        FIELD(free_lists, object_state.freelists.lists, Freelist)
        ARRAY(functions_by_version, func_state.func_version_cache, [Object; 2])
        ARRAY(common_constants, common_consts, Object)
        FIELD(has_own_jit, jit, bool)
        FIELD(executor_filters, executor_blooms, *mut u8)
        FIELD(executors, executor_ptrs, *mut *mut ExecutorHead)
        FIELD(executor_count, executor_count, usize)
        FIELD(executor_capacity, executor_capacity, usize)
        FIELD(monitors, monitors, Monitors))
    STRUCT(ThreadState, _PyThreadStateImpl,
        FIELD(next, base.next, *mut ThreadState)
        FIELD(interpreter, base.interp, *mut Interpreter)
        FIELD(eval_breaker, base.eval_breaker, AtomicUsize)
        FIELD(recursion_remaining, base.py_recursion_remaining, i32)
        FIELD(is_tracing, base.tracing, i32)
        FIELD(frame, base.current_frame, *mut Frame)
        FIELD(last_profiled_frame, base.last_profiled_frame, usize)
        FIELD(exception, base.current_exception, Object)
        FIELD(handled, base.exc_info, *mut Object)
        FIELD(origin_depth, base.coroutine_origin_tracking_depth, i32)
        FIELD(id, base.id, u64)
        FIELD(data_top, base.datastack_top, *mut Ref)
        FIELD(data_limit, base.datastack_limit, *mut Ref)
        FIELD(stack_top, c_stack_top, usize)
        FIELD(stack_limit, c_stack_soft_limit, usize)
        FIELD(has_yielded, generator_return_kind, u32))
    STRUCT(Frame, _PyInterpreterFrame,
        FIELD(code, f_executable, Ref)
        FIELD(previous, previous, *mut Frame)
        FIELD(function, f_funcobj, Ref)
        FIELD(globals, f_globals, Object)
        FIELD(builtins, f_builtins, Object)
        FIELD(namespace, f_locals, Object)
        FIELD(object, frame_obj, Object)
        FIELD(instruction, instr_ptr, *mut CodeUnit)
        FIELD(stack_pointer, stackpointer, *mut Ref)
        FIELD(return_offset, return_offset, u16)
        FIELD(owner, owner, u8)
        FIELD(visited, visited, u8)
        ARRAY(locals, localsplus, Ref))
    STRUCT(Code, PyCodeObject,
        FIELD(length, ob_base.ob_size, usize)
        FIELD(constants, co_consts, Object)
        FIELD(names, co_names, Object)
        FIELD(exception_table, co_exceptiontable, Object)
        FIELD(flags, co_flags, i32)
        FIELD(parameters, co_argcount, u32)
        FIELD(positional_only, co_posonlyargcount, u32)
        FIELD(keyword_only, co_kwonlyargcount, u32)
        FIELD(stack_size, co_stacksize, u32)
        FIELD(locals, co_nlocalsplus, u32)
        FIELD(frame_words, co_framesize, u32)
        FIELD(free_variables, co_nfreevars, u32)
        FIELD(version, co_version, u32)
        FIELD(local_names, co_localsplusnames, Object)
        FIELD(file, co_filename, Object)
        FIELD(short_name, co_name, Object)
        FIELD(name, co_qualname, Object)
        FIELD(executors, co_executors, *mut Executors)
        FIELD(instrumentation, _co_instrumentation_version, usize)
        FIELD(monitoring, _co_monitoring, *mut Monitoring)
        FIELD(first_traceable, _co_firsttraceable, u32)
        ARRAY(units, co_code_adaptive, CodeUnit))
    STRUCT(Monitoring, _PyCoMonitoringData, FIELD(active, active_monitors, Monitors))
    STRUCT(Executors, _PyExecutorArray,
        FIELD(length, size, u32)
        FIELD(capacity, capacity, u32)
        ARRAY(items, executors, *mut ExecutorHead))
    STRUCT(ExecutorHead, _PyExecutorObject,
        FIELD(opcode, vm_data.opcode, u8)
        FIELD(argument, vm_data.oparg, u8)
        FIELD(is_valid, vm_data.valid, bool)
        FIELD(offset, vm_data.index, u32)
        FIELD(code, vm_data.code, *mut Code)
        FIELD(entry, jit_code, usize))
    STRUCT(SpecialMethod, _Py_SpecialMethod,
        FIELD(name, name, Object)
        FIELD(error, error, *const c_char)
        FIELD(suggestion, error_suggestion, *const c_char))
    CONSTANT(FILTER_BYTES, usize, sizeof(_PyBloomFilter))
    CONSTANT(EVENTS, usize, _PY_MONITORING_UNGROUPED_EVENTS)
    CONSTANT(EXCEPTION_HANDLED, i32, PY_MONITORING_EVENT_EXCEPTION_HANDLED)
    CONSTANT(BRANCH_RIGHT, i32, PY_MONITORING_EVENT_BRANCH_RIGHT)
    CONSTANT(RAISE, i32, PY_MONITORING_EVENT_RAISE)
    CONSTANT(STOP_ITERATION, i32, PY_MONITORING_EVENT_STOP_ITERATION)
    CONSTANT(UNWIND, i32, PY_MONITORING_EVENT_PY_UNWIND)
    CONSTANT(REQUESTS, usize, _PY_EVAL_EVENTS_MASK)
    CONSTANT(CALLS_TO_DO, usize, _PY_CALLS_TO_DO_BIT)
    CONSTANT(OWNED_BY_INTERPRETER, u8, FRAME_OWNED_BY_INTERPRETER)
    CONSTANT(OWNED_BY_GENERATOR, u8, FRAME_OWNED_BY_GENERATOR)
    CONSTANT(RESUME_PLACES, u32, RESUME_OPARG_LOCATION_MASK)
    CONSTANT(AFTER_DELEGATING, u32, RESUME_AFTER_YIELD_FROM)
    CONSTANT(COMMON_CONSTANTS, u32, NUM_COMMON_CONSTANTS)
    CONSTANT(SPECIAL_METHODS, u32, SPECIAL_MAX + 1)
}

static void objects(void) {
    STRUCT(Header, PyObject,
        FIELD(count, ob_refcnt, i32)
        FIELD(flags, ob_flags, u16)
        FIELD(class, ob_type, Class))
    STRUCT(Int, PyLongObject,
        FIELD(tag, long_value.lv_tag, usize)
        FIELD(digit, long_value.ob_digit[0], u32))
    STRUCT(Float, PyFloatObject, FIELD(value, ob_fval, f64))
    STRUCT(Str, PyASCIIObject,
        FIELD(length, length, isize)
        FIELD(hash, hash, isize)
        FIELD(state, state, u32))
    STRUCT(Bytes, PyBytesObject,
        FIELD(length, ob_base.ob_size, usize)
        ARRAY(bytes, ob_sval, u8))
    STRUCT(ByteArray, PyByteArrayObject,
        FIELD(length, ob_base.ob_size, usize)
        FIELD(bytes, ob_start, *mut u8))
    STRUCT(Tuple, PyTupleObject,
        FIELD(length, ob_base.ob_size, usize)
        FIELD(hash, ob_hash, isize)
        ARRAY(items, ob_item, Object))
    STRUCT(List, PyListObject,
        FIELD(length, ob_base.ob_size, usize)
        FIELD(items, ob_item, *mut Object)
        FIELD(capacity, allocated, usize))
    STRUCT(Dict, PyDictObject,
        FIELD(length, ma_used, usize)
        FIELD(watchers, _ma_watcher_tag, u64)
        FIELD(keys, ma_keys, *mut Keys)
        FIELD(values, ma_values, *mut Values))
    STRUCT(Keys, PyDictKeysObject,
        FIELD(owners, dk_refcnt, isize)
        FIELD(log2_size, dk_log2_size, u8)
        FIELD(log2_index_bytes, dk_log2_index_bytes, u8)
        FIELD(kind, dk_kind, u8)
        FIELD(version, dk_version, u32)
        FIELD(vacancies, dk_usable, usize)
        FIELD(entries, dk_nentries, usize)
        ARRAY(indices, dk_indices, u8))
    STRUCT(NamedEntry, PyDictUnicodeEntry,
        FIELD(key, me_key, Object)
        FIELD(value, me_value, Object))
    STRUCT(HashedEntry, PyDictKeyEntry,
        FIELD(hash, me_hash, isize)
        FIELD(key, me_key, Object)
        FIELD(value, me_value, Object))
    STRUCT(Values, PyDictValues,
        FIELD(capacity, capacity, u8)
        FIELD(length, size, u8)
        FIELD(is_embedded, embedded, u8)
        FIELD(is_valid, valid, u8)
        ARRAY(items, values, Object))
    STRUCT(Set, PySetObject,
        FIELD(filled, fill, usize)
        FIELD(length, used, usize)
        FIELD(mask, mask, usize)
        FIELD(table, table, *mut SetEntry))
    STRUCT(SetEntry, setentry,
        FIELD(key, key, Object)
        FIELD(hash, hash, isize))
    STRUCT(Slice, PySliceObject, ARRAY(bounds, start, Object))
    STRUCT(Cell, PyCellObject, FIELD(content, ob_ref, Object))
    STRUCT(Function, PyFunctionObject,
        FIELD(globals, func_globals, Object)
        FIELD(builtins, func_builtins, Object)
        FIELD(name, func_name, Object)
        FIELD(qualified_name, func_qualname, Object)
        FIELD(code, func_code, *mut Code)
        FIELD(defaults, func_defaults, Object)
        FIELD(keyword_defaults, func_kwdefaults, Object)
        FIELD(closure, func_closure, Object)
        FIELD(documentation, func_doc, Object)
        FIELD(dict, func_dict, Object)
        FIELD(module, func_module, Object)
        FIELD(annotations, func_annotations, Object)
        FIELD(annotate, func_annotate, Object)
        FIELD(type_parameters, func_typeparams, Object)
        FIELD(vectorcall, vectorcall, usize)
        FIELD(version, func_version, u32))
    STRUCT(Method, PyMethodObject,
        FIELD(function, im_func, Object)
        FIELD(receiver, im_self, Object)
        FIELD(weak_references, im_weakreflist, Object))
    STRUCT(Builtin, PyCFunctionObject,
        FIELD(definition, m_ml, *mut PyMethodDef)
        FIELD(receiver, m_self, Object))
    STRUCT(MethodDescriptor, PyMethodDescrObject,
        FIELD(owner, d_common.d_type, Class)
        FIELD(definition, d_method, *mut PyMethodDef))
    STRUCT(MemberDescriptor, PyMemberDescrObject,
        FIELD(owner, d_common.d_type, Class)
        FIELD(definition, d_member, *mut PyMemberDef))
    STRUCT(BuiltinWithClass, PyCMethodObject, FIELD(owner, mm_class, Class))
    STRUCT(Property, propertyobject,
        FIELD(getter, prop_get, Object)
        FIELD(setter, prop_set, Object))
    STRUCT(Module, PyModuleObject, FIELD(dict, md_dict, Object))
    STRUCT(AnyClass, PyTypeObject, FIELD(item_at, _tp_iteritem, usize))
    STRUCT(HeapClass, PyHeapTypeObject, FIELD(shared_keys, ht_cached_keys, *mut Keys))
    STRUCT(WeakReference, PyWeakReference, FIELD(target, wr_object, Object))
    STRUCT(Generator, PyGenObject,
        FIELD(weak_references, gi_weakreflist, Object)
        FIELD(name, gi_name, Object)
        FIELD(qualified_name, gi_qualname, Object)
        FIELD(handled, gi_exc_state.exc_value, Object)
        FIELD(outer_handled, gi_exc_state.previous_item, *mut Object)
        FIELD(origin, gi_origin_or_finalizer, Object)
        FIELD(state, gi_frame_state, i8)
        ARRAY(frame, gi_iframe, Frame))
    STRUCT(SequenceIterator, _PyListIterObject,
        FIELD(index, it_index, isize)
        FIELD(sequence, it_seq, Object))
    STRUCT(RangeIterator, _PyRangeIterObject,
        FIELD(next, start, i64)
        FIELD(step, step, i64)
        FIELD(left, len, i64))
    CONSTANT(FUNCTIONS_BY_VERSION, usize, FUNC_VERSION_CACHE_SIZE)
    CONSTANT(HAS_DOCSTRING, i32, CO_HAS_DOCSTRING)
    CONSTANT(OUTSIDE_HANDLERS, u32, RESUME_OPARG_DEPTH1_MASK)
    CONSTANT(XXHASH_PRIME_1, isize, _PyTuple_HASH_XXPRIME_1)
    CONSTANT(XXHASH_PRIME_2, isize, _PyTuple_HASH_XXPRIME_2)
    CONSTANT(XXHASH_PRIME_5, isize, _PyTuple_HASH_XXPRIME_5)
    CONSTANT(EMPTY_TUPLE_HASH, isize, _PyTuple_HASH_EMPTY)
    CONSTANT(CREATED, i8, FRAME_CREATED)
    CONSTANT(SUSPENDED, i8, FRAME_SUSPENDED)
    CONSTANT(DELEGATING, i8, FRAME_SUSPENDED_YIELD_FROM)
    CONSTANT(RUNNING, i8, FRAME_EXECUTING)
    CONSTANT(FINISHED, i8, FRAME_CLEARED)
    CONSTANT(MANAGED_DICT, i32, MANAGED_DICT_OFFSET)
    CONSTANT(HAS_INLINE_VALUES, u64, Py_TPFLAGS_INLINE_VALUES)
    CONSTANT(HAS_MANAGED_DICT, u64, Py_TPFLAGS_MANAGED_DICT)
    CONSTANT(IS_MAPPING, u64, Py_TPFLAGS_MAPPING)
    CONSTANT(IS_SEQUENCE, u64, Py_TPFLAGS_SEQUENCE)
    CONSTANT(GENERAL_KEYS, u8, DICT_KEYS_GENERAL)
    CONSTANT(STRING_KEYS, u8, DICT_KEYS_UNICODE)
    CONSTANT(MODULE_WATCHER, u64, 1 << MODULE_WATCHER_ID)
    CONSTANT(DICT_WATCHERS, u64, (1 << DICT_MAX_WATCHERS) - 1)
    CONSTANT(NEGATIVE_SMALL_INTS, i64, _PY_NSMALLNEGINTS)
    CONSTANT(SMALL_INTS, i64, _PY_NSMALLNEGINTS + _PY_NSMALLPOSINTS)
    CONSTANT(DIGIT_BITS, u32, PyLong_SHIFT)
    CONSTANT(SIGN_BITS, usize, SIGN_MASK)
    CONSTANT(LENGTH_SHIFT, u32, NON_SIZE_BITS)
    CONSTANT(MOST_FREE_FLOATS, isize, Py_floats_MAXFREELIST)
    CONSTANT(MOST_FREE_INTS, isize, Py_ints_MAXFREELIST)
    CONSTANT(MOST_FREE_TUPLES, isize, Py_tuple_MAXFREELIST)
    CONSTANT(LONGEST_FREE_TUPLE, usize, PyTuple_MAXSAVESIZE)
    CONSTANT(LINK_FLAGS, usize, ~_PyGC_PREV_MASK)
    CONSTANT(HAS_PREHEADER, u64, Py_TPFLAGS_PREHEADER)
    CONSTANT(HASH_MODULUS, u64, PyHASH_MODULUS)
    union { PyASCIIObject string; uint32_t words[sizeof(PyASCIIObject) / 4]; } ascii = {0}, interned = {0};
    ascii.string.state.compact = ascii.string.state.ascii = 1;
    interned.string.state.interned = 3;
    CONSTANT(COMPACT_ASCII, u32, ascii.words[offsetof(PyASCIIObject, state) / 4])
    CONSTANT(INTERNED, u32, interned.words[offsetof(PyASCIIObject, state) / 4])
}

static void stated_offsets(void) {
    puts("pub(crate) const STATED_OFFSETS: &[(usize, u64)] = &[");
    STATED_SIZE(runtime_state.size, _PyRuntimeState)
    STATED(runtime_state.finalizing, _PyRuntimeState, _finalizing)
    STATED_SIZE(interpreter_state.size, PyInterpreterState)
    STATED(interpreter_state.gc, PyInterpreterState, gc)
    STATED_SIZE(thread_state.size, PyThreadState)
    STATED(thread_state.current_frame, PyThreadState, current_frame)
    STATED(thread_state.datastack_chunk, PyThreadState, datastack_chunk)
    STATED_SIZE(interpreter_frame.size, _PyInterpreterFrame)
    STATED(interpreter_frame.instr_ptr, _PyInterpreterFrame, instr_ptr)
    STATED(interpreter_frame.owner, _PyInterpreterFrame, owner)
    STATED(interpreter_frame.localsplus, _PyInterpreterFrame, localsplus)
    STATED(code_object.localsplusnames, PyCodeObject, co_localsplusnames)
    STATED(code_object.co_code_adaptive, PyCodeObject, co_code_adaptive)
    STATED_SIZE(pyobject.size, PyObject)
    STATED_SIZE(type_object.size, PyTypeObject)
    STATED(tuple_object.ob_item, PyTupleObject, ob_item)
    STATED_SIZE(list_object.size, PyListObject)
    STATED(dict_object.ma_keys, PyDictObject, ma_keys)
    STATED(long_object.ob_digit, PyLongObject, long_value.ob_digit)
    STATED(bytes_object.ob_sval, PyBytesObject, ob_sval)
    STATED_SIZE(unicode_object.asciiobject_size, PyASCIIObject)
    puts("];");
}

static void opcodes(void) {
    puts("pub(crate) mod op {");
    OPCODE(BINARY_OP) OPCODE(BINARY_SLICE) OPCODE(BUILD_INTERPOLATION) OPCODE(BUILD_LIST) OPCODE(BUILD_MAP)
    OPCODE(BUILD_SET) OPCODE(BUILD_SLICE) OPCODE(BUILD_STRING) OPCODE(BUILD_TEMPLATE) OPCODE(BUILD_TUPLE)
    OPCODE(CALL) OPCODE(CALL_ALLOC_AND_ENTER_INIT)
    OPCODE(CALL_FUNCTION_EX) OPCODE(CALL_INTRINSIC_1) OPCODE(CALL_INTRINSIC_2) OPCODE(CALL_KW)
    OPCODE(CHECK_EG_MATCH) OPCODE(CHECK_EXC_MATCH) OPCODE(COMPARE_OP) OPCODE(CONTAINS_OP) OPCODE(CONVERT_VALUE)
    OPCODE(COPY) OPCODE(COPY_FREE_VARS) OPCODE(DELETE_ATTR) OPCODE(DELETE_DEREF) OPCODE(DELETE_FAST)
    OPCODE(DELETE_GLOBAL) OPCODE(DELETE_NAME) OPCODE(DELETE_SUBSCR) OPCODE(DICT_MERGE) OPCODE(DICT_UPDATE)
    OPCODE(ENTER_EXECUTOR) OPCODE(EXTENDED_ARG) OPCODE(FORMAT_SIMPLE) OPCODE(FORMAT_WITH_SPEC) OPCODE(FOR_ITER)
    OPCODE(GET_ITER) OPCODE(GET_LEN) OPCODE(IMPORT_FROM) OPCODE(IMPORT_NAME) OPCODE(INSTRUMENTED_LINE) OPCODE(INSTRUMENTED_POP_ITER) OPCODE(IS_OP) OPCODE(JUMP_BACKWARD)
    OPCODE(JUMP_BACKWARD_JIT) OPCODE(JUMP_BACKWARD_NO_JIT) OPCODE(JUMP_BACKWARD_NO_INTERRUPT) OPCODE(JUMP_FORWARD) OPCODE(LIST_APPEND) OPCODE(LIST_EXTEND)
    OPCODE(LOAD_ATTR) OPCODE(LOAD_BUILD_CLASS) OPCODE(LOAD_COMMON_CONSTANT) OPCODE(LOAD_CONST) OPCODE(LOAD_DEREF)
    OPCODE(LOAD_FAST) OPCODE(LOAD_FAST_AND_CLEAR) OPCODE(LOAD_FAST_BORROW) OPCODE(LOAD_FAST_BORROW_LOAD_FAST_BORROW)
    OPCODE(LOAD_FAST_CHECK) OPCODE(LOAD_FAST_LOAD_FAST) OPCODE(LOAD_FROM_DICT_OR_DEREF)
    OPCODE(LOAD_FROM_DICT_OR_GLOBALS) OPCODE(LOAD_GLOBAL) OPCODE(LOAD_LOCALS) OPCODE(LOAD_NAME)
    OPCODE(LOAD_SMALL_INT) OPCODE(LOAD_SPECIAL) OPCODE(LOAD_SUPER_ATTR) OPCODE(MAKE_CELL) OPCODE(MAKE_FUNCTION)
    OPCODE(MAP_ADD) OPCODE(MATCH_CLASS) OPCODE(MATCH_KEYS) OPCODE(MATCH_MAPPING) OPCODE(MATCH_SEQUENCE) OPCODE(NOP)
    OPCODE(NOT_TAKEN) OPCODE(POP_EXCEPT) OPCODE(POP_ITER) OPCODE(POP_JUMP_IF_FALSE) OPCODE(POP_JUMP_IF_NONE)
    OPCODE(POP_JUMP_IF_NOT_NONE) OPCODE(POP_JUMP_IF_TRUE) OPCODE(POP_TOP) OPCODE(PUSH_EXC_INFO) OPCODE(PUSH_NULL)
    OPCODE(RAISE_VARARGS) OPCODE(RERAISE) OPCODE(RESUME) OPCODE(RETURN_VALUE) OPCODE(SETUP_ANNOTATIONS)
    OPCODE(SET_ADD) OPCODE(SET_FUNCTION_ATTRIBUTE) OPCODE(SET_UPDATE) OPCODE(STORE_ATTR) OPCODE(STORE_DEREF)
    OPCODE(STORE_FAST) OPCODE(STORE_FAST_LOAD_FAST) OPCODE(STORE_FAST_STORE_FAST) OPCODE(STORE_GLOBAL)
    OPCODE(STORE_NAME) OPCODE(STORE_SLICE) OPCODE(STORE_SUBSCR) OPCODE(SWAP) OPCODE(TO_BOOL) OPCODE(UNARY_INVERT)
    OPCODE(UNARY_NEGATIVE) OPCODE(UNARY_NOT) OPCODE(UNPACK_EX) OPCODE(UNPACK_SEQUENCE) OPCODE(WITH_EXCEPT_START)
    OPCODE(CLEANUP_THROW) OPCODE(END_ASYNC_FOR) OPCODE(END_SEND) OPCODE(GET_AITER) OPCODE(GET_ANEXT) OPCODE(GET_AWAITABLE)
    OPCODE(RETURN_GENERATOR) OPCODE(SEND) OPCODE(YIELD_VALUE)
    OPERATOR(NB_ADD) OPERATOR(NB_AND) OPERATOR(NB_FLOOR_DIVIDE) OPERATOR(NB_LSHIFT)
    OPERATOR(NB_MULTIPLY) OPERATOR(NB_REMAINDER) OPERATOR(NB_OR) OPERATOR(NB_POWER) OPERATOR(NB_RSHIFT)
    OPERATOR(NB_SUBTRACT) OPERATOR(NB_TRUE_DIVIDE) OPERATOR(NB_XOR) OPERATOR(NB_INPLACE_ADD) OPERATOR(NB_SUBSCR)
    puts("}");
}

int main(void) {
    interpreter();
    objects();
    stated_offsets();
    opcodes();
    return 0;
}
