//! Classes, and the layouts of their instances.
//!
//! Instances of one class that gained the same fields in the same order share a layout. A class's
//! methods never change, so a layout settles where every property is. Layouts die with their class
//! and their ids are reused, which is safe because feedback keeps each class that it mentions alive.
//!
//! A declaration makes a new class each time that it runs, and code that met each as a new shape
//! would never settle. So only the first has a [`Class`] to itself, and all later ones with the same
//! parent share a second. Those differ only in what their methods capture. Each keeps such closures
//! in its own object, and each instance points to that.

use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};

use crate::bytecode::{Declaration, DeclarationId, INIT, Symbol};
use crate::heap::{
    FIRST_CAPTURE, FIRST_INLINE_FIELD, FIRST_OVERFLOW_FIELD, INSTANCE_CLASS, Kind, Object, Shape,
};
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
pub(crate) struct Method {
    /// A closure of the right function, with the captures of the first class that had it.
    pub(crate) closure: Value,
    /// Where each class's object has its own closure, if they differ.
    pub(crate) word: Option<u32>,
}

impl Method {
    /// The closure for a class, or for one of its instances.
    #[inline]
    pub(crate) fn of(self, holder: Object) -> Value {
        let Some(word) = self.word else { return self.closure };
        let is_instance = holder.shape().kind() == Kind::Instance;
        let class = if is_instance { holder.get(INSTANCE_CLASS).object() } else { holder };
        class.get(word as usize)
    }
}

/// A declaration, and the parent that it ran with.
type Origin = (DeclarationId, Option<ClassId>);

#[derive(Clone, Copy)]
struct Layout {
    class: ClassId,
    /// The word of the first inline field.
    first: usize,
    capacity: usize,
    fields: usize,
    /// Which of the class's `field_tables` numbers the fields. Entries from `fields` up belong to
    /// later layouts: sharing keeps a chain of layouts linear in its length.
    table: usize,
}

impl Layout {
    fn place(self, field: usize) -> Place {
        match field.checked_sub(self.capacity) {
            None => Place::Inline(self.first + field),
            Some(excess) => Place::Overflow(FIRST_OVERFLOW_FIELD + excess),
        }
    }
}

pub(crate) struct Class {
    /// The class as a value, or the first of those that share this. It keeps nothing alive, and is
    /// nil once all have died.
    pub(crate) object: Value,
    pub(crate) declaration: DeclarationId,
    pub(crate) is_shared: bool,
    pub(crate) initializer: Option<Method>,
    /// The shape and size of a new instance.
    pub(crate) blank: (Shape, usize),
    /// If shared, its parent's `object`. Keeping that alive lets later classes find this again.
    parent: Value,
    /// How many words of a class's object hold closures.
    own_closures: usize,
    methods: HashMap<Symbol, Method>,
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
            is_shared: false,
            initializer: None,
            blank: (Shape(0), 0),
            parent: Value::NIL,
            own_closures: 0,
            methods: HashMap::new(),
            expected_fields: HashSet::new(),
            field_tables: Vec::new(),
            transitions: HashMap::new(),
            layouts: Vec::new(),
        }
    }

    pub(crate) fn method(&self, name: Symbol) -> Option<Method> {
        self.methods.get(&name).copied()
    }
}

#[derive(Default)]
pub(crate) struct Classes {
    classes: Table<ClassId, Class>,
    layouts: Table<LayoutId, Layout>,
    /// Each origin that has made a class, and what its later ones share.
    origins: HashMap<Origin, Option<ClassId>>,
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

    /// The size to give a class's object. Unless it finds a [`Class`] to share, it weighs about as much
    /// as the tables here, so that making classes brings on collections as other allocation does.
    pub(crate) fn object_words(
        &self,
        (declaration, source): (DeclarationId, &Declaration),
        parent: Value,
    ) -> usize {
        const BASE: usize = 64;
        let parent = parent.as_object().map(|parent| parent.shape().id());
        if let Some(&Some(shared)) = self.origins.get(&(declaration, parent)) {
            return 1 + self.classes[shared].own_closures;
        }
        let inherited = parent.map_or(0, |parent| self.classes[parent].methods.len());
        BASE + 2 * (inherited + source.methods.len())
    }

    /// Makes `object` a new class, whose own methods are `closures`.
    pub(crate) fn define(
        &mut self,
        object: Object,
        (declaration, source): (DeclarationId, &Declaration),
        parent: Value,
        closures: &[Value],
    ) {
        let parent = parent.as_object();
        let origin = (declaration, parent.map(|parent| parent.shape().id()));
        let id = match self.origins.get(&origin) {
            Some(&Some(shared)) => shared,
            earlier => {
                let class = Class {
                    is_shared: earlier.is_some(),
                    ..Class::empty(object.into(), declaration)
                };
                let id = self.add_class(class, source, parent, closures);
                self.origins.insert(origin, self.classes[id].is_shared.then_some(id));
                id
            }
        };
        object.set_shape(Shape::new(Kind::Class, id.0));
        let class = &self.classes[id];
        if class.own_closures == 0 {
            return;
        }
        if let Some(parent) = parent {
            let inherited = 1..=self.classes[parent.shape().id::<ClassId>()].own_closures;
            inherited.for_each(|word| object.set(word, parent.get(word)));
        }
        for (name, &closure) in source.methods.iter().zip(closures) {
            if let Some(word) = class.methods[name].word {
                object.set(word as usize, closure);
            }
        }
    }

    fn add_class(
        &mut self,
        mut class: Class,
        source: &Declaration,
        parent: Option<Object>,
        closures: &[Value],
    ) -> ClassId {
        if let Some(object) = parent {
            let parent = self.get(object.shape().id());
            class.methods.clone_from(&parent.methods);
            class.expected_fields.clone_from(&parent.expected_fields);
            if class.is_shared {
                (class.parent, class.own_closures) = (parent.object, parent.own_closures);
            } else if parent.is_shared {
                for method in class.methods.values_mut() {
                    *method = Method { closure: method.of(object), word: None };
                }
            }
        }
        for (&name, &closure) in source.methods.iter().zip(closures) {
            let mut word = class.method(name).and_then(|overridden| overridden.word);
            if word.is_none() && class.is_shared && closure.object().words() > FIRST_CAPTURE {
                class.own_closures += 1;
                word = Some(class.own_closures as u32);
            }
            class.methods.insert(name, Method { closure, word });
        }
        class.initializer = class.method(INIT);
        class.expected_fields.extend(&source.fields);
        let expected = class.expected_fields.len();
        let id = store(&mut self.classes, &mut self.free_classes, class);
        self.set_capacity(id, if expected == 0 { MIN_INLINE } else { expected });
        id
    }

    /// Gives the class's future instances room for `capacity` fields, within reason.
    fn set_capacity(&mut self, class: ClassId, capacity: usize) {
        let capacity = capacity.min(MAX_INLINE);
        let first = FIRST_INLINE_FIELD + usize::from(self.classes[class].is_shared);
        let words = first + capacity;
        if words > self.classes[class].blank.1 {
            let table = self.add_field_table(class, HashMap::new());
            let layout = self.add_layout(Layout { class, first, capacity, fields: 0, table });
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
        let Layout { class, first, capacity, fields, mut table } = self.layouts[id];
        let shared = &self.classes[class].field_tables[table];
        if shared.len() > fields {
            let own = shared.iter().map(|(&name, &at)| (name, at)).filter(|&(_, at)| at < fields);
            table = self.add_field_table(class, own.collect());
        }
        self.classes[class].field_tables[table].insert(name, fields);
        let next = self.add_layout(Layout { class, first, capacity, fields: fields + 1, table });
        self.classes[class].transitions.insert((id, name), next);
        if fields >= capacity {
            self.set_capacity(class, (fields + 1).next_power_of_two().max(MIN_INLINE));
        }
        next
    }

    /// Has the collector `forward` what a class refers to, given the copy that it has made of one.
    pub(crate) fn trace(&mut self, copy: Object, mut forward: impl FnMut(Value) -> Value) {
        let class = &mut self.classes[copy.shape().id::<ClassId>()];
        // Nothing may be forwarded twice, so of the classes that share this, only the first goes on.
        if forward(class.object) == copy.into() {
            class.parent = forward(class.parent);
            for method in class.methods.values_mut().chain(&mut class.initializer) {
                method.closure = forward(method.closure);
            }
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
        let is_alive = |&id: &ClassId| self.classes[id].object != Value::NIL;
        self.origins.retain(|(_, parent), shared| {
            *shared = shared.filter(is_alive);
            parent.as_ref().is_none_or(is_alive)
        });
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
