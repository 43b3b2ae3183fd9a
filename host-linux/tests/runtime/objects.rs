//! Rebuilding the objects that the optimizer removed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ripcord_core::Passes;
use ripcord_core::ir::Type::{Counted, I16, I64, Traced};
use ripcord_core::ir::{
    AliasClass, Declaration, Effects, Field, May, Memory, ObjectKind, ObjectLayout, Point,
    Signature, Site, Slot, Target, Type, TypeSet,
};
use ripcord_core::runtime::{CodeId, EnterError, Outcome};

use crate::boxing::rule;
use crate::machine::{Machine, data, describe, show, state};

const NEXT: usize = 0;
const PAYLOAD: usize = 1;
const SMALL: usize = 2;
/// What a new node's words hold, and so what lies beside its narrow field.
const UNFILLED: u64 = 0x5555_5555_5555_5555;

type Node = [u64; 3];

/// Nodes that stay allocated to the end of the test, so that a stale reference reads poison.
#[derive(Default)]
struct Nodes(RefCell<Vec<Rc<Cell<Node>>>>);

impl Nodes {
    fn allocate(&self, node: Node) -> u64 {
        let node = Rc::new(Cell::new(node));
        self.0.borrow_mut().push(Rc::clone(&node));
        node.as_ptr() as u64
    }

    fn find(&self, reference: u64) -> Option<Rc<Cell<Node>>> {
        self.0.borrow().iter().find(|node| node.as_ptr() as u64 == reference).cloned()
    }

    fn read(&self, reference: u64) -> Node {
        self.find(reference).unwrap().get()
    }

    /// Moves every root, be it an unfilled node or a box.
    fn collect(&self, machine: &mut Machine) {
        let mut moved = std::collections::HashMap::new();
        machine.heap.collect(|move_box| {
            machine.runtime.visit_roots([&mut machine.thread], |root| match self.find(*root) {
                Some(node) => {
                    *root = *moved.entry(*root).or_insert_with(|| self.allocate(node.take()));
                }
                None => move_box(root),
            });
        });
    }
}

fn node_kind(machine: &mut Machine, payload: Type) -> (ObjectKind, AliasClass) {
    let class = machine.schema.alias_class("node", Memory::Heap).unwrap();
    let fields =
        [(0, Traced), (8, payload), (16, I16)].map(|(offset, ty)| Field { class, offset, ty });
    let layout =
        ObjectLayout { name: "node".into(), ty: Traced, types: TypeSet(2), fields: fields.into() };
    (machine.schema.object_kind(layout).unwrap(), class)
}

/// Exits with a ring of two nodes, of which the frames hold only one. They carry a box and an argument.
fn ring(machine: &mut Machine, ty: Type) -> CodeId {
    let ((kind, class), rule) = (node_kind(machine, ty), rule(machine, ty));
    machine.define(&[I64, ty, I16], &[I64], |b, p| {
        let boxed = b.box_value(rule, p[0]);
        let null = b.constant(Traced, 0);
        let first = b.allocate(kind, &[null, boxed, p[2]]);
        let second = b.allocate(kind, &[first, p[1], p[2]]);
        b.store(class, first, 0, second);
        let outer = b.state(Point::new(0, 1), &[first.into(), boxed.into()]);
        // Wide enough for a tree, which must agree with the narrow frame on identities.
        let mut slots = [Slot::Dead; 100];
        slots[98..].copy_from_slice(&[first.into(), boxed.into()]);
        let inner = b.state(Point { parent: Some(outer), ..Point::new(1, 2) }, &slots);
        b.exit(inner);
    })
}

#[test]
fn a_cycle_comes_back_with_its_identities_through_a_collection_at_every_step() {
    let (mut machine, nodes) = (Machine::new(), Rc::new(Nodes::default()));
    let (code, [for_boxes, for_nodes]) =
        (ring(&mut machine, Traced), [nodes.clone(), nodes.clone()]);
    machine.on_box(move |machine, raw| {
        for_boxes.collect(machine);
        Some(machine.heap.allocate(raw.bits))
    });
    machine.on_allocate(move |machine, object| {
        for_nodes.collect(machine);
        let payload = machine.heap.payload(object.fields[PAYLOAD].bits()?);
        machine.log.push(format!("allocate {} with {payload}", object.kind));
        Some(for_nodes.allocate([UNFILLED; 3]))
    });
    machine.on_exit(move |machine, exit| {
        let [first, boxed, again, boxed_again] = data(exit).try_into().unwrap();
        assert_eq!(boxed_again, boxed);
        let one = nodes.read(first.bits);
        let other = nodes.read(one[NEXT]);
        assert_eq!([again.bits, other[NEXT], one[PAYLOAD]], [first.bits, first.bits, boxed.bits]);
        assert_eq!([one[SMALL], other[SMALL]], [UNFILLED << 16 | 0xfffe; 2]);
        Outcome::value(
            machine.heap.payload(one[PAYLOAD]) * 10 + machine.heap.payload(other[PAYLOAD]),
        )
    });
    let argument = machine.heap.allocate(4);
    assert_eq!(machine.run(code, &[7, argument, 0xfffe]), 74);
    machine.log[..2].sort();
    let steps = ["allocate kind0 with 4", "allocate kind0 with 7", "filled kind0", "filled kind0"];
    assert_eq!(machine.log[..4], steps);
}

/// Runs a ring with counted payloads, of which `room` nodes can be allocated.
fn counted_ring(room: usize) -> (Result<[u64; 2], EnterError>, Vec<String>) {
    let (mut machine, nodes) = (Machine::new(), Nodes::default());
    let code = ring(&mut machine, Counted);
    machine.on_box(|_, raw| Some(raw.bits));
    machine.on_allocate(move |_, _| {
        let has_room = nodes.0.borrow().len() < room;
        has_room.then(|| nodes.allocate([0; 3]))
    });
    (machine.enter(code, &[7, 4, 0]), machine.log)
}

#[test]
fn a_failed_allocation_releases_the_boxes_once_and_keeps_nothing() {
    for room in 0..2 {
        let (result, log) = counted_ring(room);
        assert_eq!(result, Err(EnterError::Abandoned));
        assert_eq!(log, ["retain 4", "release 7", "release 4", "failed with 0 frames"]);
    }
}

#[test]
fn each_counted_field_and_slot_gets_a_reference_of_its_own() {
    let (result, mut log) = counted_ring(2);
    assert!(result.is_ok());
    log.retain(|line| line.starts_with("re"));
    log.sort();
    assert_eq!(log, ["retain 4", "retain 7", "retain 7"]);
}

#[test]
fn an_exit_retains_then_rebuilds_and_only_then_releases_what_the_code_owned() {
    let (mut machine, nodes) = (Machine::new(), Nodes::default());
    let ((kind, _), rule) = (node_kind(&mut machine, Counted), rule(&mut machine, Counted));
    let code = machine.define(&[Counted, Counted, I64, I16], &[Counted], |b, p| {
        let (borrowed, adopted, null) = (p[0], p[1], b.constant(Traced, 0));
        b.adopt(adopted);
        let node = b.allocate(kind, &[null, adopted, p[3]]);
        let slots = [borrowed.into(), Slot::Boxed(p[2], rule), node.into()];
        let (here, zero) = (b.state(Point::new(0, 1), &slots), b.i64(0));
        b.guard_is(p[2], zero, Site::at(here));
        b.ret(&[adopted]);
    });
    machine.on_box(|machine, raw| {
        machine.log.push(format!("box {raw}"));
        Some(raw.bits)
    });
    machine.on_allocate(move |machine, _| {
        machine.log.push("allocate".into());
        Some(nodes.allocate([0; 3]))
    });
    machine.run(code, &[4, 5, 7, 0]);
    assert!(machine.log.pop().unwrap().starts_with("0@1[0x4 0x7 "));
    let steps = ["retain 4", "retain 5", "box 7", "allocate", "filled kind0", "release 5"];
    assert_eq!(machine.log, steps);
}

#[test]
fn a_stack_walk_reports_an_object_without_making_it() {
    extern "C" fn walk(machine: &mut Machine) {
        let frames = machine.thread.compiled_frames().next().unwrap().source_frames();
        machine.log.push(describe(frames.iter()));
        machine.log.extend(frames.removed_objects().map(|object| show(object.fields)));
    }
    let mut machine = Machine::new();
    let (kind, class) = node_kind(&mut machine, Traced);
    let target = Target::Native(walk as *const () as u64);
    let declaration = Declaration::new("walk", Signature::new(&[I64], &[]), target);
    let callee = machine
        .schema
        .declare(declaration.with_effects(Effects { may: May::TRACE, ..Effects::PURE }))
        .unwrap();
    machine.compiler.options.passes -= Passes::TRIM;
    let code = machine.define(&[Traced, I16], &[], |b, p| {
        let node = b.allocate(kind, &[p[0], p[0], p[1]]);
        b.store(class, node, 0, node);
        let (here, context) = (state(b, 3, &[p[1], node]), b.context());
        b.call_at(callee, &[context], here);
        b.ret(&[]);
    });
    machine.run(code, &[0x40, 9]);
    assert_eq!(machine.log, ["0@3[9 removed0]", "removed0 0x40 9"]);
}
