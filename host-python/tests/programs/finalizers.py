"""The moment, the order and the place of finalizers and of the callbacks of weak references."""

# ruff: noqa: F841

import gc
import sys
import weakref

from harness import Mortal, case, fresh, log, places


def fail(frame):
    raise ValueError


def three_locals(argument, poke):
    first, second = Mortal("first"), Mortal("second")
    third = Mortal("third")
    poke()
    return len(log)


@case(fail, also=[three_locals])
def locals_die_as_the_callee_ends(poke):
    try:
        log.append(three_locals(Mortal("argument"), poke))
    except ValueError:
        log.append("handling")
    log.append("after")


@case(fail)
def operands_die_as_an_exception_unwinds(poke):
    try:
        [Mortal(1), (Mortal(2), Mortal(3), poke())]
    except ValueError:
        log.append("handling")


@case(fail)
def an_iterator_dies_as_its_loop_is_left(poke):
    try:
        for item in [Mortal(1), Mortal(2), Mortal(3)]:
            poke()
            break
        log.append("left")
    finally:
        log.append("finally")


@case()
def arguments_of_a_builtin_die_after_the_call(poke):
    log.append(isinstance(Mortal(1), Mortal))
    log.append(len([Mortal(2), Mortal(3)]))
    log.append(Mortal(4) is Mortal(5))
    log.append(Mortal(6) == Mortal(7))
    log.append((Mortal(8), Mortal(9))[0].name)


class Holder:
    pass


class SlottedHolder:
    __slots__ = ("item",)


kept = None


@case()
def a_store_finalizes_the_old_value(poke):
    global kept
    holder, slotted, items, table = Holder(), SlottedHolder(), [None], {}
    for name in range(2):
        holder.item = Mortal(f"attribute {name}")
        slotted.item = Mortal(f"slot {name}")
        items[0] = Mortal(f"item {name}")
        table[0] = Mortal(f"entry {name}")
        kept = Mortal(f"global {name}")
        cell = Mortal(f"cell {name}")
    kept = None
    return (lambda: cell.name)()


class Nosy:
    def __del__(self):
        frame = sys._getframe(1)
        log.append((places(frame), frame.f_locals.get("value")))
        frame.f_locals["count"] = 100


@case()
def a_finalizer_sees_the_new_value_and_changes_a_local(poke):
    count, value = 1, Nosy()
    value = 5
    return count + value


class Poker:
    def __init__(self, poke):
        self.poke = poke

    def __del__(self):
        self.poke()


class Counter:
    step = 1


@case(lambda frame: setattr(Counter, "step", 2.5))
def a_finalizer_changes_a_class(poke):
    counter = Counter()
    before = counter.step
    Poker(poke)
    return before, counter.step


sys.unraisablehook = lambda event: log.append(repr(event.exc_value))


@case(fail)
def a_finalizer_raises(poke):
    Poker(poke)
    return "goes on"


@case(lambda frame: frame.f_locals["holder"].__dict__.clear())
def a_loaded_attribute_outlives_its_holder(poke):
    holder = Holder()
    holder.item = Mortal("item")
    return (holder.item, poke(), len(log))[2]


@case(lambda frame: frame.f_locals.update({"mortal": None}))
def a_local_is_overwritten_while_it_is_an_operand(poke):
    mortal = Mortal("local")
    return (mortal, poke(), len(log))[2]


@case()
def weak_references_die_in_order(poke):
    target = Mortal("target")
    first = weakref.ref(target, lambda _: log.append(places(sys._getframe(1))))
    second = weakref.ref(target, lambda _: log.append("second"))
    table = weakref.WeakValueDictionary(key=target)
    del target
    return first(), len(table)


def suspended():
    mortal = Mortal("in the generator")
    try:
        yield 1
    finally:
        log.append("closed")


@case()
def a_dropped_generator_is_closed(poke):
    for _ in suspended():
        break
    log.append("after")


@case(lambda frame: gc.collect())
def a_collection_spares_what_only_locals_hold(poke):
    cycle = Holder()
    cycle.own, pair = cycle, (Mortal("held"), [1.5])
    poke()
    return cycle.own is cycle, pair[1], len(log)


class Text(str):
    def __del__(self):
        log.append(places(sys._getframe(1)))
        tally.deaths += 1


class Wordy:
    def __format__(self, specification=""):
        return Text("text")

    __str__ = __repr__ = __format__


tally = Holder()

for show in [
    lambda value: f"{value}{tally.deaths}",
    lambda value: f"{value:wide}{tally.deaths}",
    lambda value: f"{value!s}{value!r}{tally.deaths}",
    lambda value: f"{1:{value!s:.0}}{tally.deaths}",
]:

    @case(also=[show])
    @fresh
    def the_pieces_of_a_string_die_as_it_is_joined(poke):
        tally.deaths = 0
        return show(Wordy()), tally.deaths


def drop_own_defaults(own, default=None, *, keyword=None):
    own.__defaults__ = own.__kwdefaults__ = None


def drop_own_default(own, default=None):
    own.__defaults__ = None


@case(also=[drop_own_default, drop_own_defaults])
def a_default_dies_as_the_call_that_dropped_it_ends(poke):
    drop_own_default.__defaults__ = (Mortal("only"),)
    drop_own_default(drop_own_default)
    log.append("between")
    drop_own_defaults.__defaults__ = (Mortal("positional"),)
    drop_own_defaults.__kwdefaults__ = {"keyword": Mortal("keyword")}
    drop_own_defaults(drop_own_defaults)
    log.append("after")


def holding(mortal):
    def method(self, *arguments):
        self.poke()
        return None if mortal else 0

    def getter(self):
        self.poke()
        return None if mortal else 0

    def binary(self, other):
        self.poke()
        return None if mortal else 0

    return method, getter, binary


for name, make, use in [
    ("size", lambda methods: property(methods[1]), lambda target: target.size),
    ("method", lambda methods: methods[1], lambda target: target.method()),
    ("__call__", lambda methods: methods[0], lambda target: target(1)),
    ("__getitem__", lambda methods: methods[2], lambda target: target[0]),
    ("__add__", lambda methods: methods[2], lambda target: target + 1),
]:
    Owner = type("Owner", (), {name: make(holding(Mortal(name)))})

    @case(lambda frame: delattr(Owner, name), also=[use])
    @fresh
    def a_function_dies_as_the_call_that_removed_it_ends(poke):
        owner = Owner()
        owner.poke = poke
        use(owner)
        log.append("after")


class Receiver:
    def receive(self, value):
        log.append("called")


def watched(target):
    global kept
    kept = weakref.ref(target, lambda _: log.append(places(sys._getframe(1))))
    return target


@case(also=[watched])
def a_watched_callable_dies_at_its_call(poke):
    receiver = Receiver()
    watched(receiver.receive)(1)
    log.append("method")
    watched(lambda value: log.append("called"))(1)
    log.append("function")
    watched([].append)(1)
    log.append("builtin")
