"""Containers that compiled code frees, and that hold something with a finalizer after all."""

import collections
import gc
import types
import weakref

from harness import Mortal, log, varied, vary


class Plain:
    def __init__(self, *items):
        self.c, self.a, self.b = items

    def method(self):
        pass


class Slotted:
    __slots__ = ("b", "c", "a")  # noqa: RUF023
    __init__ = Plain.__init__


class Mixed(Slotted):
    def __init__(self, *items):
        self.d, self.a, self.b = items


class Deeper(Slotted):
    __slots__ = ("d",)
    __init__ = Mixed.__init__


class Row(list):
    pass


def with_dict(*items):
    instance = Plain(*items)
    vars(instance)
    return instance


def closure(first, second, third):
    return lambda value=second: (first, third)


def suspended(*items):
    yield


def nested(*items):
    for _ in range(30):
        items = [items]
    return items


def watched(name):
    target = Plain(1, 2, 3)
    watched.reference = weakref.ref(target, lambda reference: log.append(name))
    return target


class Inspector(Mortal):
    """Finds no container that is half freed."""

    def __del__(self):
        containers = gc.get_objects(0)
        log.append(any(type(each) is Plain and not hasattr(each, "c") for each in containers))


CONTAINERS = [
    lambda *items: items,
    lambda *items: [*items],
    lambda *items: dict(zip("abc", items, strict=True)),
    lambda first, second, third: {second: first, 1: third},
    lambda first, second, third: [{first}, frozenset([second]), {third}],
    lambda first, second, third: [first, (second, second, {1: first}), third],
    lambda *items: Row(items),
    lambda *items: Plain(*items).method,
    lambda *items: types.MethodType(closure(*items[:2], 0), items[2]),
    lambda *items: enumerate(items),
    lambda *items: slice(*items),
    Plain,
    Slotted,
    Mixed,
    Deeper,
    with_dict,
    closure,
    suspended,
    nested,
]


def discard(make):
    make()
    log.append("discarded")


def leave(make):
    _first, _second = make(), make()


for container in CONTAINERS:
    for function in discard, leave:
        vary(
            function,
            lambda make=container: make(Plain(1, 2, 3), Plain([], 2, 3), Plain(1.5, 2, 3)),
            lambda make=container: make(Plain([], 2, 3), Mortal(2), Plain([], 2, 3)),
            lambda make=container: make(Mortal(1), watched(2), Mortal(3)),
        )
vary(leave, lambda: Plain([], 1, []), lambda: Plain([], Inspector(1), []))


# Objects that are made only where they escape.

ITEMS = [lambda: Plain(1, 2, 3), lambda: Mortal("item"), lambda: watched("watched")]


def both():
    return Mortal(1), Mortal(2)


@varied(*ITEMS)
def a_tuple_is_dropped(make):
    _pair = make(), Mortal("second"), make()
    log.append("made")
    _pair = None
    log.append("dropped")


@varied(*ITEMS)
def a_tuple_is_indexed(make):
    _first = (make(), Mortal("second"), Mortal("third"))[0]
    log.append("indexed")
    _left, _ = both()
    log.append("unpacked")


@varied(*ITEMS)
def a_tuple_within_a_tuple_is_dropped(make):
    _inner = [make()]
    _outer = (_inner, make()), _inner, [Mortal("last")]
    del _inner
    log.append("made")


class Bound(Mortal):
    method = Plain.method


@varied(lambda: Plain(1, 2, 3), lambda: Plain(1, Mortal(2), 3), lambda: Bound("receiver"))
def a_bound_method_is_dropped(make):
    method = make().method
    method()
    log.append("called")
    del method
    log.append("dropped")


for item in 1, 1.5, "a", None, (), (1,), object(), int, Plain, b"a", range(1), Plain(1, 2, 3):
    vary(
        lambda make: (gc.is_tracked((make(), 1)), gc.is_tracked((make(),))),
        lambda item=item: item,
        list,
        lambda: 1j,
    )
vary(lambda make: (gc.is_tracked({}), {} is {}, (make(),) is (make(),)), int)  # noqa: F632


# An operand whose only other holder lets go of it while the instruction runs.

BOX = Plain(0, 0, 0)


def empty(value=None):
    BOX.a = BOX.b = BOX.c = None
    log.append("emptied")
    return value


class Fleeting(Mortal):
    def __len__(self):
        return empty(1)

    def __contains__(self, item):
        return empty(True)

    def __iter__(self):
        return empty(iter(()))

    def __lt__(self, other):
        return empty(NotImplemented)

    def __gt__(self, other):
        return empty(True)

    def __call__(self, *arguments, **keywords):
        del arguments, keywords
        return empty()

    def __delitem__(self, key):
        return empty(Mortal("result"))

    def method(self, first=None, second=None):
        return empty()


class Emptier(Mortal):
    def __del__(self):
        empty()


def fill():
    BOX.a, BOX.b, BOX.c = Fleeting("a"), Fleeting("b"), [Mortal("c"), Mortal("d")]


vary(lambda make: (make(), len(BOX.a), log.append("after")), fill)
vary(lambda make: (make(), BOX.a in BOX.b, log.append("after")), fill)
vary(lambda make: (make(), BOX.a < BOX.b, log.append("after")), fill)
vary(lambda make: (make(), [item for item in BOX.a], log.append("after")), fill)
vary(lambda make: (make(), BOX.a(BOX.b, key=BOX.c), log.append("after")), fill)
vary(lambda make: (make(), BOX.a.method(*BOX.c), log.append("after")), fill)
vary(lambda make: (make(), BOX.c.sort(key=lambda item: empty(0)), log.append("after")), fill)
vary(lambda make: (make(), max(BOX.a, BOX.b, key=len).name, log.append("after")), fill)
vary(lambda make: (make(), len((BOX.a, BOX.b, empty())), log.append("after")), fill)
vary(lambda make: (make(), getattr(Emptier(1), "x", BOX.a).name, log.append("after")), fill)
vary(lambda make: (make(), {1: Emptier(1)}.get(2, BOX.a).name, log.append("after")), fill)
vary(lambda make: (make(), (BOX.a.method, empty())[0](), log.append("after")), fill)


def store_last(make):
    make()[-1] = Mortal("new")
    log.append("stored")


def store_second(make):
    make()[1] = Mortal("new")
    log.append("stored")


# For other containers, the interpreter's order depends on whether it has specialized the store.
vary(store_last, lambda: [Mortal(0), Mortal(1)])
vary(store_second, lambda: Row([Mortal(0), Mortal(1), Mortal(2)]))
vary(store_second, lambda: collections.Counter({0: Mortal(0), 1: Mortal(1), 2: Mortal(2)}))


class Clearer:
    def __init__(self, items):
        self.items = weakref.ref(items)

    def __del__(self):
        self.items().clear()
        log.append("cleared")


@varied(lambda: Mortal("new"))
def the_old_item_takes_the_new_one_out(make):
    items = Row([None])
    items[-1] = Clearer(items)
    items[-1] = make()
    log.append("stored")


def nothing():
    yield


for size in range(15, 25):

    class Full:
        __slots__ = [f"slot{number}" for number in range(size)]

        def __init__(self):
            self.slot0 = None

    @varied(int)
    def an_instance_fits_the_block_of_a_generator_or_a_function(make):
        for _ in nothing():
            (lambda: None)()
        # CPython frees these, and so checks them.
        [Full(), Full()].clear()
