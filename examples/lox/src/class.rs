//! Classes, and the layouts of their instances.
//!
//! Instances of one class that gained the same fields in the same order share a layout. A class's
//! methods never change, so a layout settles where every property is. Layouts die with their class
//! and their ids are reused, which is safe because feedback keeps each class that it mentions alive.

use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};

use crate::bytecode::{Declaration, DeclarationId, INIT, Symbol};
use crate::heap::{FIRST_INLINE_FIELD, FIRST_OVERFLOW_FIELD, Kind, Object, Shape};
use crate::table::{Id, Table, ids};
use crate::value::Value;

ids! {
    ClassId;
    LayoutId;
}

/// The most fields that an instance holds inline.
pub(crate) const MAX_INLINE: usize = 64;
/// The room given to a class that assigns no fields itself, or that has outgrown less.
const MIN_INLINE: usize = 4;

/// The word that holds a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Inline(usize),
    Overflow(usize),
}

#[derive(Clone, Copy)]
struct Layout {
    class: ClassId,
    capacity: usize,
    fields: usize,
    /// Which of the class's `field_tables` numbers the fields. Entries from `fields` up belong to
    /// later layouts: sharing keeps a chain of layouts linear in its length.
    table: usize,
}

impl Layout {
    fn place(self, field: usize) -> Place {
        match field.checked_sub(self.capacity) {
            None => Place::Inline(FIRST_INLINE_FIELD + field),
            Some(excess) => Place::Overflow(FIRST_OVERFLOW_FIELD + excess),
        }
    }
}

pub(crate) struct Class {
    /// The class as a value. It does not keep the class alive, and is nil once that has died.
    pub(crate) object: Value,
    pub(crate) declaration: DeclarationId,
    pub(crate) initializer: Option<Value>,
    /// The shape and size of a new instance.
    pub(crate) blank: (Shape, usize),
    methods: HashMap<Symbol, Value>,
    expected_fields: HashSet<Symbol>,
    field_tables: Vec<HashMap<Symbol, usize>>,
    transitions: HashMap<(LayoutId, Symbol), LayoutId>,
    layouts: Vec<LayoutId>,
}

impl Class {
    fn empty(object: Value, declaration: DeclarationId) -> Self {
        Self {
            object,
            declaration,
            initializer: None,
            blank: (Shape(0), 0),
            methods: HashMap::new(),
            expected_fields: HashSet::new(),
            field_tables: Vec::new(),
            transitions: HashMap::new(),
            layouts: Vec::new(),
        }
    }

    pub(crate) fn method(&self, name: Symbol) -> Option<Value> {
        self.methods.get(&name).copied()
    }
}

#[derive(Default)]
pub(crate) struct Classes {
    classes: Table<ClassId, Class>,
    layouts: Table<LayoutId, Layout>,
    free_classes: Vec<ClassId>,
    free_layouts: Vec<LayoutId>,
}

impl Classes {
    pub(crate) fn get(&self, class: ClassId) -> &Class {
        &self.classes[class]
    }

    pub(crate) fn of_instance(&self, shape: Shape) -> &Class {
        &self.classes[self.layouts[shape.id::<LayoutId>()].class]
    }

    /// The class that a class object is, or that an instance has.
    pub(crate) fn of(&self, shape: Shape) -> Option<&Class> {
        match shape.kind() {
            Kind::Class => Some(self.get(shape.id())),
            Kind::Instance => Some(self.of_instance(shape)),
            _ => None,
        }
    }

    /// The size to give a class's object. It holds nothing, but weighs about as much as the tables
    /// here, so that making classes brings on collections as other allocation does.
    pub(crate) fn object_words(&self, source: &Declaration, parent: Option<ClassId>) -> usize {
        const BASE: usize = 64;
        let inherited = parent.map_or(0, |parent| self.classes[parent].methods.len());
        BASE + 2 * (inherited + source.methods.len())
    }

    /// Makes `object` a new class, whose own methods are `closures`.
    pub(crate) fn define(
        &mut self,
        object: Object,
        (declaration, source): (DeclarationId, &Declaration),
        parent: Option<ClassId>,
        closures: &[Value],
    ) {
        let mut class = Class::empty(object.into(), declaration);
        if let Some(parent) = parent {
            class.methods.clone_from(&self.classes[parent].methods);
            class.expected_fields.clone_from(&self.classes[parent].expected_fields);
        }
        class.methods.extend(source.methods.iter().zip(closures));
        class.initializer = class.method(INIT);
        class.expected_fields.extend(&source.fields);
        let expected = class.expected_fields.len();
        let id = store(&mut self.classes, &mut self.free_classes, class);
        object.set_shape(Shape::new(Kind::Class, id.0));
        self.set_capacity(id, if expected == 0 { MIN_INLINE } else { expected });
    }

    /// Gives the class's future instances room for `capacity` fields, within reason.
    fn set_capacity(&mut self, class: ClassId, capacity: usize) {
        let capacity = capacity.min(MAX_INLINE);
        let words = FIRST_INLINE_FIELD + capacity;
        if words > self.classes[class].blank.1 {
            let table = self.add_field_table(class, HashMap::new());
            let layout = self.add_layout(Layout { class, capacity, fields: 0, table });
            self.classes[class].blank = (Shape::new(Kind::Instance, layout.0), words);
        }
    }

    fn add_field_table(&mut self, class: ClassId, table: HashMap<Symbol, usize>) -> usize {
        let tables = &mut self.classes[class].field_tables;
        tables.push(table);
        tables.len() - 1
    }

    fn add_layout(&mut self, layout: Layout) -> LayoutId {
        let id = store(&mut self.layouts, &mut self.free_layouts, layout);
        self.classes[layout.class].layouts.push(id);
        id
    }

    pub(crate) fn find_field(&self, instance: Shape, name: Symbol) -> Option<Place> {
        let layout = self.layouts[instance.id::<LayoutId>()];
        let &field = self.classes[layout.class].field_tables[layout.table].get(&name)?;
        (field < layout.fields).then(|| layout.place(field))
    }

    /// Where a new field goes, and the shape that the instance has afterwards.
    pub(crate) fn add_field(&mut self, instance: Shape, name: Symbol) -> (Place, Shape) {
        let id: LayoutId = instance.id();
        let layout = self.layouts[id];
        let known = self.classes[layout.class].transitions.get(&(id, name)).copied();
        let next = known.unwrap_or_else(|| self.extend(id, name));
        (layout.place(layout.fields), Shape::new(Kind::Instance, next.0))
    }

    fn extend(&mut self, id: LayoutId, name: Symbol) -> LayoutId {
        let Layout { class, capacity, fields, mut table } = self.layouts[id];
        let shared = &self.classes[class].field_tables[table];
        if shared.len() > fields {
            let own = shared.iter().map(|(&name, &at)| (name, at)).filter(|&(_, at)| at < fields);
            table = self.add_field_table(class, own.collect());
        }
        self.classes[class].field_tables[table].insert(name, fields);
        let next = self.add_layout(Layout { class, capacity, fields: fields + 1, table });
        self.classes[class].transitions.insert((id, name), next);
        if fields >= capacity {
            self.set_capacity(class, (fields + 1).next_power_of_two().max(MIN_INLINE));
        }
        next
    }

    pub(crate) fn update_methods(&mut self, id: ClassId, mut update: impl FnMut(Value) -> Value) {
        let class = &mut self.classes[id];
        for method in class.methods.values_mut().chain(&mut class.initializer) {
            *method = update(*method);
        }
    }

    /// Follows the classes that a collection moved, and frees the others.
    pub(crate) fn sweep(&mut self, survivor: impl Fn(Object) -> Option<Object>) {
        for id in self.classes.ids() {
            let class = &mut self.classes[id];
            match class.object.as_object().map(&survivor) {
                None => {}
                Some(Some(moved)) => class.object = moved.into(),
                Some(None) => {
                    self.free_layouts.append(&mut class.layouts);
                    self.free_classes.push(id);
                    *class = Class::empty(Value::NIL, class.declaration);
                }
            }
        }
    }

    /// The most layouts that were ever in use at once.
    pub(crate) fn peak_layouts(&self) -> usize {
        self.layouts.len()
    }
}

fn store<I: Id, T>(table: &mut Table<I, T>, free: &mut Vec<I>, item: T) -> I {
    let Some(id) = free.pop() else {
        assert!(table.len() <= Shape::MAX_INDEX, "the heap fills before the ids run out");
        return table.push(item);
    };
    table[id] = item;
    id
}
