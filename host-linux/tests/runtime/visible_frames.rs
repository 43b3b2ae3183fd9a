//! A runtime that keeps a linked list of frame records, which its helpers read without asking Ripcord.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ptr;

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{
    AliasClass, Block, Builder, Callee, CalleeInfo, Declaration, Effects, Entry, Error, Failure,
    Fault, Field, Function, InlineRequest, May, Memory, ObjectKind, ObjectLayout, Opcode, Point,
    Reason, Signature, Site, Target, TypeSet, Value, VisibleFrames,
};
use ripcord_core::runtime::CodeId;
use ripcord_core::{Language, LanguageOperation, Passes, Verdict};

use crate::machine::{EXITED, Machine, plain};

const MOST_SLOTS: usize = 2;
const RECORD_BYTES: usize = size_of::<Record>();
const CALLER: usize = offset_of!(Record, previous);
const FUNCTION: usize = offset_of!(Record, function);
const POSITION: usize = offset_of!(Record, position);
const SLOTS: usize = offset_of!(Record, slots);
/// What a slot holds if the frame has no value for it.
const ABSENT: u64 = u64::MAX;
/// The argument for which the helper fails.
const FAILING: u64 = 13;

#[repr(C)]
struct Record {
    previous: *const Record,
    function: u64,
    position: u64,
    /// A number, and a counted object.
    slots: [u64; MOST_SLOTS],
}

#[repr(C)]
struct Object {
    count: u64,
    payload: u64,
}

thread_local! {
    static TOP: Cell<*const Record> = const { Cell::new(ptr::null()) };
    static OBJECTS: RefCell<Vec<*mut Object>> = const { RefCell::new(Vec::new()) };
    static SEEN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Objects are never freed, so that a wrong count can be reported.
extern "C" fn allocate() -> *mut Object {
    let object = Box::into_raw(Box::new(Object { count: 1, payload: 0 }));
    OBJECTS.with_borrow_mut(|objects| objects.push(object));
    object
}

fn describe(record: &Record) -> String {
    let slots = match record.slots {
        [ABSENT, _] => String::new(),
        [number, ABSENT] => number.to_string(),
        [number, object] => {
            // SAFETY: that slot holds an object, and none is freed.
            let Object { count, payload } = unsafe { &*(object as *const Object) };
            format!("{number} object {payload} count {count}")
        }
    };
    format!("{}@{}[{slots}]", record.function, record.position)
}

/// Notes the list, innermost first.
extern "C" fn backtrace(argument: u64) -> u64 {
    // SAFETY: each record is in a frame that is waiting for this call.
    let record_at = |address: *const Record| unsafe { address.as_ref() };
    let records = std::iter::successors(record_at(TOP.get()), |record| record_at(record.previous));
    SEEN.with_borrow_mut(|seen| seen.push(records.map(describe).collect::<Vec<_>>().join(" ")));
    argument
}

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    Exits,
    WritesElsewhere,
}

/// Function 0 calls function 1 twice, which makes an object and calls function 2, which calls the helper.
struct Program {
    records: AliasClass,
    kind: ObjectKind,
    allocate: Callee,
    /// If there is one, function 2 drops an object in place of its call, and this is the finalizer.
    finalizer: Option<Callee>,
    /// Functions 0 to 2, and the helper.
    callees: Vec<Callee>,
    entries: Vec<Entry>,
    publications: usize,
    mistake: Option<Mistake>,
}

impl Program {
    fn new(machine: &mut Machine, may: May) -> Self {
        let schema = &mut machine.schema;
        let records = schema.alias_class("records", Memory::Scratch).unwrap();
        let fields = schema.alias_class("fields", Memory::Heap).unwrap();
        let payload = vec![Field { class: fields, offset: 8, ty: I64 }];
        let layout =
            ObjectLayout { name: "object".into(), ty: Counted, types: TypeSet(1), fields: payload };
        let kind = schema.object_kind(layout).unwrap();
        let target = Target::Native(allocate as *const () as u64);
        let allocate = Declaration::new("allocate", Signature::new(&[], &[Counted]), target);
        let allocate = schema.declare(allocate.with_effects(Effects::ALLOCATES)).unwrap();

        let entries: Vec<_> = (0..3).map(|_| machine.runtime.create_entry(None).unwrap()).collect();
        let helper = Target::Native(backtrace as *const () as u64);
        let declare = |target: Target| {
            let failure =
                if target.is_native() { Failure::Sentinel(FAILING) } else { Failure::Never };
            let callee = Declaration::new("callee", Signature::new(&[I64], &[I64]), target);
            let callee =
                callee.with_effects(Effects { may: may | May::COLLECT, ..Effects::USER_CODE });
            schema.declare(callee.with_failure(failure).publishing_frames()).unwrap()
        };
        let callees =
            entries.iter().copied().map(Target::Entry).chain([helper]).map(declare).collect();
        Self {
            records,
            kind,
            allocate,
            finalizer: None,
            callees,
            entries,
            publications: 0,
            mistake: None,
        }
    }

    fn write(&self, mut b: Builder<'_>, number: usize) {
        let x = b.parameters(Block::ENTRY)[0];
        if number == 2 && self.finalizer.is_some() {
            let object = b.call(self.allocate, &[]);
            let here = b.state(Point::new(2, 30), &plain(&[x]));
            b.drop(object, here);
            return b.ret(&[x]);
        }
        let mut slots = vec![x];
        if number == 1 {
            slots.push(b.allocate(self.kind, &[x]));
        }
        let mut result = x;
        for position in if number == 0 { 10..12 } else { 20..21 } {
            let here = b.state(Point::new(number as u32, position), &plain(&slots));
            let argument = b.binary_immediate(Opcode::Add, result, 1);
            result = b.call_at(self.callees[number + 1], &[argument], here);
        }
        b.ret(&[result]);
    }

    fn install(&mut self, machine: &mut Machine, number: usize) -> Result<CodeId, Error> {
        let mut function = Function::new();
        self.write(
            function.build(&machine.schema, "test", &Signature::new(&[I64], &[I64])),
            number,
        );
        self.publications = 0;
        let code = machine.compiler.compile(&mut function, &machine.schema, self)?;
        let code = machine.install(code);
        machine.runtime.set_entry(self.entries[number], code).unwrap();
        Ok(code)
    }

    fn publish(&self, b: &mut Builder<'_>, frames: VisibleFrames, top: Value) -> Value {
        let list = frames.list(b);
        let area = frames.area(b, (RECORD_BYTES * list.len()) as u32);
        let previous = b.load(I64, self.records, top, 0);
        let mut latest = previous;
        for (start, frame) in (0..).step_by(RECORD_BYTES).zip(list) {
            let [function, position, absent] =
                [frame.function.into(), frame.position.into(), ABSENT]
                    .map(|word| b.constant(I64, word));
            let write = |b: &mut Builder<'_>, offset: usize, word| {
                b.store(self.records, area, (start + offset) as i32, word);
            };
            if !frame.is_standing {
                write(b, CALLER, latest);
                write(b, FUNCTION, function);
            }
            if !frame.has_same_position {
                write(b, POSITION, position);
            }
            for (index, slot) in frame.slots.iter().enumerate() {
                if !frame.unchanged[index] {
                    write(b, SLOTS + 8 * index, slot.value().unwrap_or(absent));
                }
            }
            (frame.slots.len()..MOST_SLOTS).for_each(|index| write(b, SLOTS + 8 * index, absent));
            latest = b.binary_immediate(Opcode::Add, area, start as u64);
        }
        b.store(self.records, top, 0, latest);
        match self.mistake {
            Some(Mistake::Exits) => _ = b.check_stack(Site::stateless(Reason::Raise)),
            Some(Mistake::WritesElsewhere) => b.store(AliasClass::ANY, top, 0, latest),
            None => {}
        }
        previous
    }

    fn count(&self, b: &mut Builder<'_>, object: Value, change: Opcode) -> Value {
        let old = b.load(I64, self.records, object, 0);
        let new = b.binary_immediate(change, old, 1);
        b.store(self.records, object, 0, new);
        new
    }
}

impl Language for Program {
    fn expand(&mut self, b: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value> {
        let top = b.i64(TOP.with(Cell::as_ptr) as i64);
        Some(match operation {
            LanguageOperation::PublishFrames(frames) => {
                self.publications += 1;
                self.publish(b, frames, top)
            }
            LanguageOperation::WithdrawFrames(_, previous) => {
                b.store(self.records, top, 0, previous);
                previous
            }
            LanguageOperation::Allocate(_) => b.call(self.allocate, &[]),
            LanguageOperation::Retain(object, _) => self.count(b, object, Opcode::Add),
            LanguageOperation::Release(object, _) => self.count(b, object, Opcode::Sub),
            LanguageOperation::Drop(object, _) => {
                let left = self.count(b, object, Opcode::Sub);
                b.call(self.finalizer?, &[left])
            }
            _ => return None,
        })
    }

    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.callees[..3].contains(&callee).then(|| CalleeInfo::new(1))
    }

    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        self.write(b, self.callees.iter().position(|&callee| callee == request.callee).unwrap());
    }
}

/// Gives function 0's result, what the helper saw, and how many objects were made.
fn run(may: May, passes: Passes, argument: u64) -> (u64, Vec<String>, usize) {
    let mut machine = Machine::new();
    machine.compiler.options.passes = passes;
    let mut program = Program::new(&mut machine, may);
    let [.., first] = [2, 1, 0].map(|number| program.install(&mut machine, number).unwrap());
    let inlined =
        machine.compiler.log().remarks().iter().filter(|remark| remark.verdict == Verdict::Inlined);
    assert_eq!(inlined.count(), if passes.contains(Passes::INLINE) { 4 } else { 0 });
    assert_eq!(program.publications, 2, "only the calls that are left publish");
    let result = machine.run(first, &[argument]);
    assert!(TOP.get().is_null());
    let objects = OBJECTS.take();
    // SAFETY: none is freed. This machine's exits only log what they would release.
    assert!(result == EXITED || objects.iter().all(|&object| unsafe { (*object).count } == 0));
    (result, SEEN.take(), objects.len())
}

fn pipelines() -> [Passes; 4] {
    [Passes::all(), Passes::all() - Passes::INLINE, Passes::INLINE, Passes::empty()]
}

#[test]
fn a_helper_reads_the_same_frames_and_slots_with_inlining_on_and_off() {
    let seen =
        ["2@20[2] 1@20[1 object 1 count 1] 0@10[0]", "2@20[5] 1@20[4 object 4 count 1] 0@11[0]"];
    for passes in pipelines() {
        assert_eq!(run(May::INSPECT, passes, 0), (6, seen.map(String::from).into(), 2));
    }
}

#[test]
fn frames_without_slots_keep_no_object_alive() {
    for passes in pipelines() {
        let (result, seen, objects) = run(May::TRACE, passes, 0);
        assert_eq!(
            (result, seen),
            (6, vec!["2@20[] 1@20[] 0@10[]".into(), "2@20[] 1@20[] 0@11[]".into()])
        );
        assert!(passes != Passes::all() || objects == 0);
    }
}

#[test]
fn frames_are_withdrawn_before_the_exit_for_a_failed_call() {
    let (result, seen, _) = run(May::INSPECT, Passes::all(), FAILING - 3);
    assert_eq!((result, seen.len()), (EXITED, 1));
}

#[test]
fn a_finalizer_reads_the_frames_of_its_drop_in_the_checking_mode_too() {
    for (passes, check_promises) in pipelines().into_iter().zip([false, true, true, false]) {
        let mut machine = Machine::new();
        let options = &mut machine.compiler.options;
        (options.passes, options.check_promises) = (passes, check_promises.into());
        let mut program = Program::new(&mut machine, May::all());
        let helper = machine.schema[program.callees[3]].clone();
        program.finalizer = machine.schema.declare(helper.with_failure(Failure::Never)).ok();
        let [.., first] = [2, 1, 0].map(|number| program.install(&mut machine, number).unwrap());
        assert_eq!(machine.run(first, &[0]), 4);
        let seen = [
            "2@30[2] 1@20[1 object 1 count 1] 0@10[0]",
            "2@30[4] 1@20[3 object 3 count 1] 0@11[0]",
        ];
        assert_eq!(SEEN.take(), seen);
    }
}

#[test]
fn records_can_be_in_a_private_class_that_nothing_else_accesses() {
    let mut machine = Machine::new();
    let records = machine.schema.alias_class("own records", Memory::Private).unwrap();
    let mut program = Program { records, ..Program::new(&mut machine, May::INSPECT) };
    let code = program.install(&mut machine, 2).unwrap();
    assert_eq!((machine.run(code, &[4]), SEEN.take()), (5, vec!["2@20[4]".into()]));
    // This one has an object, whose count is in that class too.
    let fault = program.install(&mut machine, 1).unwrap_err().fault;
    assert!(matches!(fault, Fault::Expansion(cause) if cause.contains("private")), "{fault:?}");
}

#[test]
fn what_breaks_the_rules_is_refused() {
    for (mistake, words) in
        [(Mistake::Exits, "nothing can leave"), (Mistake::WritesElsewhere, "declared to write")]
    {
        let mut machine = Machine::new();
        let mut program =
            Program { mistake: Some(mistake), ..Program::new(&mut machine, May::TRACE) };
        let fault = program.install(&mut machine, 2).unwrap_err().fault;
        assert!(matches!(fault, Fault::Expansion(cause) if cause.contains(words)), "{fault:?}");
    }
    let blind = Declaration::new("blind", Signature::default(), Target::IndirectNative)
        .with_effects(Effects::PURE);
    for callee in [blind, Declaration::suspension("yield", &[], &[])] {
        assert!(Machine::new().schema.declare(callee.publishing_frames()).is_err());
    }
}
