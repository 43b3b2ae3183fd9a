"""The items of an `array.array`, and `pop` and `append` on lists."""

import array
import sys
import warnings

from harness import Mortal, case, fresh, log

EDGES = [
    sign * 2**bits + step
    for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0)
]
ODD_VALUES = [True, 0.1, -0.0, 1e39, 2**53 + 1, 10**400, float("nan"), "é", "ab", None]


def filled(typecode, cls=array.array):
    return cls(typecode, "abc" if typecode in "uw" else [1, 2, 3])


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (IndexError, OverflowError, TypeError) as error:
        return repr(error)


def load(items, index):
    return items[index]


def store(items, index, value):
    items[index] = value


def extremes(typecode):
    """An array of all the edges that it can hold."""
    items = filled(typecode)
    for value in EDGES + ODD_VALUES:
        # A failed `append` can leave an item of whatever was in memory.
        if not attempt(store, filled(typecode), 0, value):
            items.append(value)
    return items


# The typecode `u` is deprecated, which is no news here.
warnings.simplefilter("ignore", DeprecationWarning)

for typecode in array.typecodes:
    print(typecode)
    usual, edges = filled(typecode), extremes(typecode)

    @case()
    @fresh
    def every_value_that_fits_is_copied(poke):
        copy = edges[::-1]
        for index in range(len(edges)):
            copy[index] = edges[index]
        return copy[-1], copy[-len(copy)], [edges[index] for index in range(len(edges))], copy

    # Each value that is just out of range meets code which has never exited.
    fitting = [value for value in edges if isinstance(value, int)] or [0]
    for value in min(fitting) - 1, max(fitting) + 1:

        @case(lambda frame: [value])
        @fresh
        def a_value_is_out_of_range(poke):
            items = usual[:]
            try:
                items[1] = (poke() or usual)[0]
            finally:
                log.append(items)

    load, store = fresh(load), fresh(store)

    @case(lambda frame: EDGES + ODD_VALUES, also=[store])
    @fresh
    def any_value_is_stored(poke):
        items = usual[:]
        return [(attempt(store, items, 1, value), items[1]) for value in poke() or usual]

    @case(lambda frame: [-4, 3, -3, *EDGES, *ODD_VALUES], also=[load])
    @fresh
    def any_index_is_used(poke):
        items, indices = usual[:], poke() or [0, 2, -1]
        loaded = [attempt(load, items, index) for index in indices]
        return loaded, [attempt(store, items, index, usual[0]) for index in indices], items


for index in -4, 3, 2**61:

    @case(lambda frame: index)
    @fresh
    def a_load_is_out_of_range(poke):
        return filled("q")[poke() or -3]

    @case(lambda frame: index)
    @fresh
    def a_store_is_out_of_range(poke):
        filled("q")[poke() or -3] = 1


class Doubling(array.array):
    def __getitem__(self, index):
        return super().__getitem__(index) * 2

    def __setitem__(self, index, value):
        super().__setitem__(index, value * 2)


CHANGES = """
array: items = extremes("I")[::-1]
array: items = filled("b")
array: items = filled("q")
array: items = filled("f")
array: items = filled("w")
array: items = filled("i", Doubling)
array: items = [1, 2, 3]
array: items.extend(range(100_000))
array: items.pop()
array: items.clear()
array: items.byteswap()
array: memoryview(items)[2] = 9
Plain: items.__class__ = Doubling
Plain: Plain.__getitem__ = lambda self, index: 7
Plain: Plain.__setitem__ = lambda self, index, value: None
Doubling: items.__class__ = Plain
"""

for line in CHANGES.strip().splitlines():
    print(line)
    base, change = line.split(": ", 1)
    Plain = type("Plain", (array.array,), {})
    cls = array.array if base == "array" else globals()[base]

    @case(lambda frame: exec(change, globals(), frame.f_locals))
    @fresh
    def an_array_changes_between_two_uses(poke):
        items = filled("i", cls)
        before = items[2], items[-1], len(items)
        poke()
        log.append((before, items[2], items[-1], len(items)))
        items[2] = 5
        return items[2], items[:4]


@case()
def an_array_is_resized_and_aliased_in_a_loop(poke):
    items, seen = filled("d"), []
    alias = [items][0]
    for number in range(40):
        items.append(number)
        alias[-1] += items[-2]
        seen.append(items[-1])
    with memoryview(items).cast("B") as view:
        before = items[0]
        view[7] = 0x40
        seen.append((before, items[0]))
    while items:
        seen.append(alias[-1])
        del items[-1]
    return seen


for size in 1, 2, 9, 100:

    @case()
    @fresh
    def a_list_shrinks_as_it_is_popped(poke):
        items, seen = list(range(size)), []
        while items:
            seen.append((items.pop(), len(items), sys.getsizeof(items)))
        for number in range(size):
            items.append(number)
            items.append(items.pop() + 1)
            seen.append(sys.getsizeof(items))
        return seen, items


class Stack(list):
    pass


class Logging(list):
    def append(self, item):
        log.append("appending")
        super().append(item)

    def pop(self):
        return "own"


for other in [], Logging([1, 2]), Stack([1, 2]), {1, 2}, bytearray(b"ab"):

    @case(lambda frame: frame.f_locals.update({"items": other}))
    @fresh
    def something_else_is_popped(poke):
        items = [1, 2, 3]
        poke()
        return items.pop(), items


@case()
def a_list_of_one_item_loses_its_buffer(poke):
    items = [poke]
    items.pop()
    return sys.getsizeof(items)


@case()
def a_popped_item_dies_at_once(poke):
    items = [Mortal(number) for number in range(5)]
    while items:
        last = items[-1].name
        items.pop()
        log.append((last, len(items)))


for change in [
    "items.__class__ = Logging",
    "items.append = log.append",
    "Stack.append = lambda self, item: log.append(item)",
    "items = [0]",
    "items = filled('i')",
    "items.clear()",
]:
    print(change)
    Stack = type("Stack", (list,), {})

    @case(lambda frame: exec(change, globals(), frame.f_locals))
    @fresh
    def a_subclass_of_list_is_appended_to(poke):
        items = Stack()
        for number in range(10):
            items.append(number)
            log.append((len(items), sys.getsizeof(items)))
            if number == 4:
                poke()
        return items


@case(lambda frame: filled("i"))
def the_method_of_list_refuses_another_type(poke):
    items = poke() or Stack()
    list.append(items, Mortal("item"))
    return len(items)
