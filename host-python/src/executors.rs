//! The ways in: instructions that are patched to `ENTER_EXECUTOR`, with executors of our own.
//!
//! A CPython that was built with its JIT calls an executor's machine code from such an instruction, even with that JIT
//! off. The code says where the interpreter is to go on. Every code object gets one at its first instruction, and once
//! it runs, at each back edge. They count runs until the code is warm.
//!
//! CPython removes a code object's executors before it instruments it, for any tracer, profiler or debugger. That is how
//! we hear of those.

use std::ffi::c_void;
use std::ptr::{self, null, null_mut};

use crate::bytecode::{Bytecode, Instruction};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::profile::{Profile, Unit};
use crate::{frames, generators, jit};

/// An instruction's argument is its executor's index.
const SLOTS: u32 = 256;

#[repr(C)]
struct Executor {
    head: ExecutorHead,
    /// Unlike the head's, it is still there when the executor is freed.
    code: *mut Code,
    /// The offset at which the interpreter goes on after the patched instruction.
    successor: u32,
    countdown: u32,
    has_run: bool,
    /// How often its countdown has ended.
    rounds: u8,
    profile: *const Profile,
    unit: *const Unit,
}

/// Stands in for the code object of an executor that is at no instruction. Removing that restores an instruction here.
#[repr(C)]
struct Decoy(Code, Executors, Object);

// SAFETY: all its fields are numbers or pointers.
static SENTRY: Global<Decoy> = Global::new(unsafe { std::mem::zeroed() });
static CLASS: Global<Class> = Global::new(null_mut());

/// Makes the executors' class, and checks that CPython calls them as we expect. Says whether all is well.
pub(crate) unsafe fn prepare() -> bool {
    unsafe extern "C" {
        fn _PyJIT_Entry(
            executor: *mut ExecutorHead,
            frame: usize,
            stack_pointer: usize,
            thread: usize,
        ) -> usize;
    }
    /// Gives a number in which each of the registers that hold the arguments has its own place.
    #[unsafe(naked)]
    extern "C" fn witness() {
        std::arch::naked_asm!(
            "lea rax, [r13 + 2 * r14]",
            "lea rax, [rax + 8 * r15]",
            "add rax, r12",
            "ret"
        );
    }
    let mut head = ExecutorHead { entry: witness as *const () as usize, ..std::mem::zeroed() };
    *CLASS.get() = make_class();
    !CLASS.get().is_null()
        && _PyJIT_Entry(&raw mut head, 1 << 8, 1 << 16, 1 << 24)
            == (&raw mut head).addr() + (1 << 8) + (2 << 16) + (8 << 24)
}

/// `dis` asks an executor for the instruction that it has replaced.
unsafe fn make_class() -> Class {
    unsafe extern "C" fn opcode(executor: Object, _: Object) -> Object {
        small_int((*executor.cast::<ExecutorHead>()).opcode.into())
    }
    unsafe extern "C" fn argument(executor: Object, _: Object) -> Object {
        small_int((*executor.cast::<ExecutorHead>()).argument.into())
    }
    let method = |name: &'static std::ffi::CStr, function| ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
        ml_flags: ffi::METH_NOARGS,
        ml_doc: null(),
    };
    let methods = Box::leak(Box::new([
        method(c"get_opcode", opcode),
        method(c"get_oparg", argument),
        ffi::PyMethodDef::zeroed(),
    ]));
    let slot = |slot, pfunc| ffi::PyType_Slot { slot, pfunc };
    let mut slots = [
        slot(ffi::Py_tp_dealloc, free as *mut c_void),
        slot(ffi::Py_tp_methods, methods.as_mut_ptr().cast()),
        slot(0, null_mut()),
    ];
    ffi::PyType_FromSpec(&mut ffi::PyType_Spec {
        name: c"ripcord._native.Executor".as_ptr(),
        basicsize: size_of::<Executor>() as i32,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION | ffi::Py_TPFLAGS_IMMUTABLETYPE) as u32,
        slots: slots.as_mut_ptr(),
    })
    .cast()
}

unsafe extern "C" fn free(executor: *mut Executor) {
    let Executor { code, head: ExecutorHead { offset, is_valid, entry, .. }, .. } =
        *Box::from_raw(executor);
    if entry == 0 {
        // CPython has cleared a decoy's slot in place of this one.
        slots(code)
            .iter_mut()
            .filter(|slot| **slot == executor)
            .for_each(|slot| *slot = null_mut());
    }
    if ptr::eq(code, &raw const SENTRY.get().0) {
        (*jit::interpreter()).executor_count -= 1;
        jit::request_chores();
    } else if is_valid && offset == 0 && jit::knows(code) {
        // An interpreter that is ending frees code after it has dropped its watchers.
        if (*code.cast::<Header>()).count == 0 { jit::forget(code) } else { jit::lose(code) }
    }
}

unsafe fn slots<'a>(code: *mut Code) -> &'a mut [*mut Executor] {
    match (*code).executors {
        table if table.is_null() => &mut [],
        table => std::slice::from_raw_parts_mut(
            (&raw mut (*table).items).cast(),
            (*table).length as usize,
        ),
    }
}

/// CPython frees the table, so it is in CPython's memory.
unsafe fn grow_table(code: *mut Code, length: u32) -> Option<()> {
    let old_length = slots(code).len();
    if length as usize > old_length {
        let bytes = size_of::<Executors>() + length as usize * size_of::<Object>();
        let table = ptr::NonNull::new(ffi::PyMem_Realloc((*code).executors.cast(), bytes))?
            .as_ptr()
            .cast::<Executors>();
        ((*table).length, (*table).capacity, (*code).executors) = (length, length, table);
        slots(code)[old_length..].fill(null_mut());
    }
    Some(())
}

unsafe fn add(code: *mut Code, slot: u32, head: ExecutorHead, successor: u32) -> Option<()> {
    grow_table(code, slot + 1)?;
    let (countdown, has_run) = (jit::settings().cold_runs(), head.offset > 0);
    let executor = Executor {
        head,
        code,
        successor,
        countdown,
        has_run,
        rounds: 0,
        profile: null(),
        unit: null(),
    };
    let executor = Box::into_raw(Box::new(executor));
    ((*executor.cast::<Header>()).count, (*executor.cast::<Header>()).class) = (1, *CLASS.get());
    slots(code)[slot as usize] = executor;
    Some(())
}

unsafe fn place(code: *mut Code, offset: u32, slot: u32, successor: u32) -> Option<()> {
    let (CodeUnit { opcode, argument }, entry) =
        (*code_unit(code, offset), arrive as *const () as usize);
    add(
        code,
        slot,
        ExecutorHead {
            opcode,
            argument,
            is_valid: true,
            offset,
            code,
            entry,
            ..std::mem::zeroed()
        },
        successor,
    )?;
    *code_unit(code, offset) = CodeUnit { opcode: ENTER_EXECUTOR, argument: slot as u8 };
    Some(())
}

/// Gives code an executor at no instruction, so that we hear when it is next instrumented. Unlike the others, no program
/// can get at it and keep it alive.
pub(crate) unsafe fn post_lookout(code: *mut Code) {
    // SAFETY: all its fields are numbers or pointers.
    static DECOY: Global<Decoy> = Global::new(unsafe { std::mem::zeroed() });
    let Decoy(decoy, table, _) = DECOY.get();
    decoy.executors = table;
    add(
        code,
        slots(code).len() as u32,
        ExecutorHead { is_valid: true, code: decoy, ..std::mem::zeroed() },
        0,
    );
}

/// Lists one executor with the interpreter. That removes all such before it takes a hook on frames, whose evaluator may not
/// know what to do with ours.
pub(crate) unsafe fn post_sentry() -> Option<()> {
    let (interpreter, code) = (&mut *jit::interpreter(), &raw mut SENTRY.get().0);
    if interpreter.executor_count > 0 {
        return None;
    } else if interpreter.executor_capacity == 0 {
        // Its filter is empty, so it depends on nothing.
        interpreter.executor_filters =
            ptr::NonNull::new(ffi::PyMem_Calloc(1, FILTER_BYTES))?.as_ptr().cast();
        interpreter.executors =
            ptr::NonNull::new(ffi::PyMem_Malloc(size_of::<Object>()))?.as_ptr().cast();
        interpreter.executor_capacity = 1;
    }
    add(code, 0, ExecutorHead { is_valid: true, code, ..std::mem::zeroed() }, 0)?;
    interpreter.executors.write(slots(code)[0].cast());
    interpreter.executor_count = 1;
    Some(())
}

pub(crate) unsafe fn withdraw_sentry() {
    if (*jit::interpreter()).executor_count == 1 {
        disarm(&raw mut SENTRY.get().0);
    }
}

/// Gives a code object its first executor. Says whether it did.
///
/// The executor's index is the argument that the instruction has anyway. So it can [rest](rest) in the table with the
/// opcode put back, and CPython still finds it.
pub(crate) unsafe fn arm(code: *mut Code) -> bool {
    if (*code).length == 0 || !slots(code).is_empty() {
        return false;
    }
    let first = Instruction::at(code, 0);
    matches!(first.opcode, RESUME | MAKE_CELL | COPY_FREE_VARS | RETURN_GENERATOR)
        && place(code, 0, (*code_unit(code, 0)).argument.into(), first.end).is_some()
}

/// Of code that is not instrumented. A cache can look like a back edge.
pub(crate) unsafe fn may_have_loops(code: *mut Code) -> bool {
    let units = std::slice::from_raw_parts(code_unit(code, 0), (*code).length);
    let is_edge = |unit: &CodeUnit| {
        matches!(unit.opcode, JUMP_BACKWARD | JUMP_BACKWARD_JIT | JUMP_BACKWARD_NO_JIT)
    };
    units.iter().fold(false, |any, unit| any | is_edge(unit))
}

pub(crate) unsafe fn arm_loops(code: *mut Code) {
    let Some(first) = first_executor(code).filter(|&first| !(*first).has_run) else { return };
    (*first).has_run = true;
    let mut vacant = (0..SLOTS).filter(|&slot| slot != u32::from((*first).head.argument));
    // The interpreter starts a generator without leaving itself, so we would not hear of that.
    if (*code).flags & (ffi::CO_GENERATOR | ffi::CO_COROUTINE) != 0 {
        let after = Instruction::all(code)
            .skip_while(|instruction| instruction.opcode != RETURN_GENERATOR)
            .nth(1);
        if let Some((first, slot)) =
            after.filter(|first| first.opcode == POP_TOP).zip(vacant.next())
        {
            place(code, first.offset, slot, first.end);
        }
    }
    let instructions = may_have_loops(code).then(|| Instruction::all(code)).into_iter().flatten();
    for (edge, slot) in
        instructions.filter(|instruction| instruction.opcode == JUMP_BACKWARD).zip(vacant)
    {
        edge.target_offset().and_then(|header| place(code, edge.offset, slot, header));
    }
}

#[inline]
unsafe fn first_executor(code: *mut Code) -> Option<*mut Executor> {
    slots(code)
        .get(usize::from((*code_unit(code, 0)).argument))
        .copied()
        .filter(|&executor| !executor.is_null() && (*executor).head.entry != 0)
}

/// Whether the interpreter would enter a unit by itself.
#[inline]
pub(crate) unsafe fn is_posted_at(unit: &Unit) -> bool {
    (*unit.place).opcode == ENTER_EXECUTOR
}

/// The profile of a code object that is armed and has one.
#[inline]
pub(crate) unsafe fn profile_of<'a>(code: *mut Code) -> Option<&'a Profile> {
    (*first_executor(code)?).profile.as_ref()
}

pub(crate) unsafe fn is_armed(code: *mut Code) -> bool {
    first_executor(code).is_some()
}

/// From now on the executors ask the units what to do.
pub(crate) unsafe fn attach(profile: &Profile) {
    arm_loops(profile.code);
    for &executor in slots(profile.code).iter().filter(|executor| !executor.is_null()) {
        let start = match (*executor).head {
            ExecutorHead { offset: 0, .. } => Some(0),
            ExecutorHead { opcode: POP_TOP, offset, .. } => profile.bytecode.position_of(offset),
            _ => profile.bytecode.position_of((*executor).successor),
        };
        (*executor).countdown = 0;
        ((*executor).profile, (*executor).unit) = (profile, profile.unit_at(start.unwrap_or(0)));
    }
    post_lookout(profile.code);
}

unsafe fn remove(executor: *mut Executor) {
    (*executor).head.is_valid = false;
    _Py_ExecutorDetach(executor.cast());
}

pub(crate) unsafe fn disarm(code: *mut Code) {
    (0..slots(code).len())
        .map(|slot| slots(code)[slot])
        .filter(|executor| !executor.is_null())
        .for_each(|executor| remove(executor));
    ffi::PyMem_Free(ptr::replace(&raw mut (*code).executors, null_mut()).cast());
}

/// Has the interpreter ask about a unit when it next gets there.
pub(crate) unsafe fn end_pause(profile: &Profile, unit: &Unit) {
    unit.to_skip.set(0);
    for &executor in slots(profile.code).iter() {
        if !executor.is_null() && ptr::eq((*executor).unit, unit) {
            (*executor).countdown = 0;
        }
    }
}

/// Keeps the interpreter from entering a unit, and so from paying for the attempt.
pub(crate) unsafe fn rest(profile: &Profile, unit: &Unit) {
    for slot in 0..slots(profile.code).len() {
        let executor = slots(profile.code)[slot];
        if executor.is_null() || !ptr::eq((*executor).unit, unit) {
            continue;
        } else if unit.start > 0 {
            remove(executor);
        } else {
            (*code_unit(profile.code, 0)).opcode = (*executor).head.opcode;
        }
    }
}

/// CPython's JIT has its own calling convention.
#[unsafe(naked)]
extern "C" fn arrive() {
    std::arch::naked_asm!("mov rdi, r12", "mov rsi, r13", "mov rdx, r14", "mov rcx, r15", "jmp {}", sym execute);
}

/// Gives the next instruction of what is then the thread's frame, or null to raise in that.
unsafe extern "C" fn execute(
    executor: *mut Executor,
    frame: *mut Frame,
    stack_pointer: *mut Ref,
    thread: *mut ThreadState,
) -> *mut CodeUnit {
    (*frame).stack_pointer = stack_pointer;
    let Executor {
        code,
        successor,
        countdown,
        has_run,
        head: ExecutorHead { opcode, offset, .. },
        ..
    } = *executor;
    if countdown == 0 || !has_run {
        return attend(executor, frame, thread);
    }
    (*executor).countdown = countdown - 1;
    pass(thread, opcode, offset, code_unit(code, successor))
}

/// For a run that is not only counted.
#[inline(never)]
unsafe extern "C" fn attend(
    executor: *mut Executor,
    frame: *mut Frame,
    thread: *mut ThreadState,
) -> *mut CodeUnit {
    let Executor { code, successor, head: ExecutorHead { opcode, offset, .. }, .. } = *executor;
    if (*executor).profile.is_null() && !count(executor) {
        return pass(thread, opcode, offset, code_unit(code, successor));
    } else if (*(*executor).unit).to_skip.get() > 0 {
        (*executor).countdown = (*(*executor).unit).to_skip.take() - 1;
        return pass(thread, opcode, offset, code_unit(code, successor));
    }
    let generator = ((*frame).owner == OWNED_BY_GENERATOR).then(|| generators::of_frame(frame));
    match jit::run_frame(thread, frame, &*(*executor).profile, &*(*executor).unit) {
        None => pass(thread, opcode, offset, code_unit(code, successor)),
        Some(jit::Ending::Stopped) => (*frame).instruction,
        Some(jit::Ending::Left(result))
            if generator.is_some_and(|generator| (*generator).state != FINISHED) =>
        {
            frames::push((*thread).frame, Ref::owning(result));
            (*(*thread).frame).instruction.add(AFTER_SEND)
        }
        Some(jit::Ending::Left(result)) => return_to(thread, result),
    }
}

/// Whatever resumes a generator in the interpreter has one cache, and what is yielded goes to the instruction after that.
const AFTER_SEND: usize = 2;

/// Counts that a generator goes on at this instruction, until its code is warm.
#[inline]
pub(crate) unsafe fn count_resumption(code: *mut Code, instruction: *mut CodeUnit) {
    let Some(first) = first_executor(code).filter(|&first| (*first).profile.is_null()) else {
        return;
    };
    if (*first).countdown > 0 {
        (*first).countdown -= 1;
    } else if let Some(profile) = jit::profile(code) {
        profile.resumption_at(instruction).inspect(|unit| unit.is_warm.set(true));
    }
}

/// Says whether the executor has a profile now. If not, it may be gone.
#[inline]
unsafe fn count(executor: *mut Executor) -> bool {
    let code = (*executor).code;
    if !(*executor).has_run {
        arm_loops(code);
    }
    if (*executor).countdown > 0 {
        (*executor).countdown -= 1;
        return false;
    }
    (*executor).rounds = (*executor).rounds.saturating_add(1);
    if u32::from((*executor).rounds) < jit::patience_with_cold_code() {
        (*executor).countdown = jit::settings().cold_runs();
        return false;
    }
    jit::profile(code).inspect(|_| (*(*executor).unit).is_warm.set(true)).is_some()
}

/// Does what the patched instruction would have. `ENTER_EXECUTOR` has seen to it that there are no requests.
#[inline(always)]
unsafe fn pass(
    thread: *mut ThreadState,
    opcode: u8,
    offset: u32,
    successor: *mut CodeUnit,
) -> *mut CodeUnit {
    match opcode {
        POP_TOP | RETURN_GENERATOR | MAKE_CELL | COPY_FREE_VARS | EXTENDED_ARG => {
            stand_in(thread, opcode, offset, successor)
        }
        _ => successor,
    }
}

#[inline(never)]
unsafe extern "C" fn stand_in(
    thread: *mut ThreadState,
    opcode: u8,
    offset: u32,
    successor: *mut CodeUnit,
) -> *mut CodeUnit {
    let frame = (*thread).frame;
    if opcode == POP_TOP {
        frames::pop(frame).close();
    } else if opcode == RETURN_GENERATOR {
        let generator = generators::create(thread);
        return if generator.is_null() { null_mut() } else { return_to(thread, generator) };
    } else if offset == 0 && matches!(opcode, MAKE_CELL | COPY_FREE_VARS | EXTENDED_ARG) {
        let (code, argument) = (frames::code_of(frame), (*(*frame).instruction).argument.into());
        let (opcode, argument) = match opcode {
            EXTENDED_ARG => (Instruction::at(code, 0).opcode, Instruction::at(code, 0).argument),
            _ => (opcode, argument),
        };
        if !frames::prepare_cells(frame, opcode, argument) {
            return null_mut();
        }
    }
    successor
}

/// The frame at the bottom of each C call of the interpreter cannot raise, but it returns whatever it is given.
#[inline]
unsafe fn return_to(thread: *mut ThreadState, result: Object) -> *mut CodeUnit {
    if result.is_null() {
        return raise_in_caller(thread);
    }
    let caller = (*thread).frame;
    frames::push(caller, Ref::owning(result));
    (*caller).instruction.add((*caller).return_offset.into())
}

/// Asked to raise, the interpreter would tell tools of another place than it does when a callee of its own has raised. So while
/// one listens, we unwind its frames for it.
#[cold]
unsafe fn raise_in_caller(thread: *mut ThreadState) -> *mut CodeUnit {
    loop {
        let caller = (*thread).frame;
        (*caller).return_offset = 0;
        if (*caller).owner == OWNED_BY_INTERPRETER {
            frames::push(caller, Ref(0));
            return (*caller).instruction;
        }
        let (code, interpreter) = (frames::code_of(caller), (*thread).interpreter);
        let offset = (*caller).instruction.offset_from_unsigned(code_unit(code, 0)) as u32;
        let is_heard = offset > 0 && frames::is_raising_heard(thread);
        let Some(bytecode) = is_heard.then(|| Bytecode::decode(code, interpreter)).flatten() else {
            return null_mut();
        };
        let Some(call) = bytecode.instructions.iter().find(|call| call.offset == offset) else {
            return null_mut();
        };
        frames::returned(thread, NULL);
        if let Some(handler) = frames::unwind(thread, call) {
            return code_unit(code, bytecode.instructions[handler].start);
        }
    }
}
