"""The iterators that compiled code advances in place, and slices."""

import gc

from harness import Mortal, log, varied, vary


def mortals(count=3):
    return [Mortal(number) for number in range(count)]


def table():
    return {Mortal(f"key {number}"): Mortal(number) for number in range(3)}


def pairs(make):
    for left, right in make():
        log.append((repr(left), repr(right)))
        del left, right
    log.append("ended")


def singles(make):
    for item in make():
        log.append(repr(item))
        del item
    log.append("ended")


def twice(iterator):
    return zip(iterator, iterator, strict=False)


def held(iterator):
    """Something else has the tuple that the iterator would reuse."""
    held.pair = next(iterator)
    return iterator


def spent(iterator):
    list(iterator)
    return iterator


class Attributes:
    def __init__(self):
        self.second, self.first = 2, 1
        del self.second
        self.second = 3


class Counted(enumerate):
    def __next__(self):
        return super().__next__()[::-1]


vary(
    pairs,
    lambda: enumerate(mortals()),
    lambda: enumerate(mortals(), 2**63 - 2),
    lambda: enumerate(mortals(), -(2**70)),
    lambda: enumerate(tuple(mortals())),
    lambda: held(enumerate([1, 2, 3])),
    lambda: spent(enumerate(mortals())),
    lambda: Counted(mortals()),
)
for source in "abc", "aéc", range(3), {1, 2}, {1: 2}, {1: 2}.values():
    vary(pairs, lambda source=source: enumerate(source))
vary(pairs, lambda: enumerate(reversed(mortals())))
vary(
    pairs,
    lambda: zip(mortals(3), mortals(2), strict=False),
    lambda: zip(mortals(2), mortals(3), strict=False),
    lambda: zip(mortals(2), mortals(3), strict=True),
    lambda: zip(mortals(), mortals(), mortals(), strict=True),
    lambda: twice(iter(mortals(5))),
    lambda: held(zip([1, 2], [3, 4], strict=True)),
    zip,
)
vary(pairs, lambda: zip("abc", range(9, 0, -2), strict=False))
vary(pairs, lambda: table().items(), lambda: vars(Attributes()).items(), lambda: {}.items())
vary(singles, table, lambda: vars(Attributes()), lambda: spent(iter(table())))
vary(singles, lambda: table().values(), lambda: reversed(table().values()))
vary(singles, lambda: {Mortal(1)}, lambda: frozenset(range(20)) - {3}, set)
vary(singles, lambda: reversed(mortals()), lambda: reversed(tuple(mortals())))
vary(singles, lambda: iter(mortals()), lambda: spent(iter(mortals())))


def nothing(container):
    pass


def changing(source, start, *changes):
    """What `vary` needs for a loop whose container changes on each turn."""

    def make(change):
        container = source()
        return start(container), container, change

    return [lambda change=change: make(change) for change in (nothing, *changes)]


def change_pairs(make):
    iterator, container, change = make()
    for left, right in iterator:
        log.append((repr(left), repr(right)))
        del left, right
        change(container)
        log.append("changed")


def change_singles(make):
    iterator, container, change = make()
    for item in iterator:
        log.append(repr(item))
        del item
        change(container)
    return list(iterator)


def blank(items):
    for key in list(items) if isinstance(items, dict) else range(len(items)):
        items[key] = None


def rotate(items):
    del items[next(iter(items))]
    items[Mortal("new")] = 0


def grow(items):
    items += mortals(40 if len(items) < 5 else 0)
    del items[6:]


LIST_CHANGES = blank, list.clear, list.pop, grow
DICT_CHANGES = blank, dict.clear, dict.popitem, rotate
vary(change_pairs, *changing(mortals, enumerate, *LIST_CHANGES))
vary(change_pairs, *changing(mortals, lambda items: zip(items, items, strict=True), *LIST_CHANGES))
vary(change_pairs, *changing(table, dict.items, *DICT_CHANGES))
vary(change_pairs, *changing(table, enumerate, *DICT_CHANGES))
vary(change_singles, *changing(mortals, reversed, *LIST_CHANGES))
vary(change_singles, *changing(table, lambda items: iter(items.values()), *DICT_CHANGES))
vary(change_singles, *changing(lambda: {1, 2, 3}, iter, set.clear, set.pop))


@varied(lambda: zip([1, [], []], [2, [], []], strict=True))
def a_reused_tuple_is_tracked_again(make):
    iterator = make()
    for left, _ in iterator:
        if left != 1:
            break
        gc.collect(0)
    return gc.is_tracked(next(iterator))


BOUNDS = [1, 0, -1, 2, 3, -4, 2**59, -(2**59), 2**63, -(2**63), None, True, 1.5]
bounds = [lambda bound=bound: bound for bound in BOUNDS]
TEXT, WIDE, ITEMS, BYTES = "abc", "aé€", (1, 2, []), b"abc"

vary(lambda make: (TEXT[make() :], WIDE[: make()], BYTES[make() : 2], ITEMS[-2 : make()]), *bounds)
vary(lambda make: (TEXT[make() :] is TEXT, ITEMS[: make()] is ITEMS), *bounds)
vary(lambda make: (gc.is_tracked(ITEMS[: make()]), gc.is_tracked(ITEMS[:2])), *bounds[:5])
vary(lambda make: ([0, 1, 2][:: make()], [0, 1, 2][make() : 0 : -1], TEXT[:: make()]), *bounds)
vary(lambda make: len(make()[1:2]), mortals, lambda: tuple(mortals()), dict)
