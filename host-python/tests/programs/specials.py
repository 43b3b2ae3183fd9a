"""Special methods that are written in Python, and the odd things that they may give."""

import collections

from harness import Mortal, log, varied, vary


class Echo(Mortal):
    """Each special method gives what the instance was made with, once."""

    def __init__(self, answer):
        self.name, self.answers = "echo", [answer]

    def __len__(self):
        return self.answers.pop()

    def __iter__(self):
        return self.answers.pop()

    def __contains__(self, item):
        return self.answers.pop()

    def __getitem__(self, key):
        return self.answers.pop()

    def __setitem__(self, key, value):
        return self.answers.pop()

    def __delitem__(self, key):
        return self.answers.pop()

    def __lt__(self, other):
        return self.answers.pop()

    def __eq__(self, other):
        return self.answers.pop()

    def __ne__(self, other):
        return self.answers.pop()

    def __sub__(self, other):
        return self.answers.pop()

    @property
    def field(self):
        return self.answers.pop()

    @field.setter
    def field(self, value):
        return self.answers.pop()


class Truth(Echo):
    def __bool__(self):
        return self.answers.pop()


class Guarded(Echo):
    def __init__(self, answer):
        vars(self).update(name="guarded", answers=[answer])

    def __setattr__(self, name, value):
        return self.answers.pop()


class Mirror(Mortal):
    def __gt__(self, other):
        return Mortal("mirrored")

    def __rsub__(self, other):
        return "mirrored"


class Index(Mortal):
    def __index__(self):
        return self.name


class Count(int):
    pass


def silent(cls=Echo):
    echo = cls(None)
    echo.answers.clear()
    return echo


def echoes(usual, cls=Echo):
    answers = [
        usual,
        lambda: NotImplemented,
        lambda: Mortal("answer"),
        lambda: silent(Truth),
        lambda: None,
    ]
    return [*(lambda answer=answer: cls(answer()) for answer in answers), lambda: silent(cls)]


LENGTHS = [0, -1, True, 2**62, 2**63, -(2**70), 1.0, Count(3)]
lengths = [lambda length=length: Echo(length) for length in LENGTHS]
lengths += [lambda: Echo(Index(2)), lambda: Echo(Index(-2)), lambda: Echo(Index("x"))]

vary(lambda make: len(make()), *echoes(lambda: 2), *lengths)
vary(lambda make: not make(), *echoes(lambda: 2), *lengths)
vary(lambda make: 1 if make() else 2, *echoes(lambda: True, Truth), lambda: Truth(1))
vary(lambda make: Mortal("item") in make(), *echoes(lambda: True))
vary(lambda make: Mortal("item") not in make(), *echoes(lambda: True), lambda: Echo(0))
vary(lambda make: make()[Mortal("key")], *echoes(lambda: 1))
vary(lambda make: make()[Mortal(1) : Mortal(2)], *echoes(lambda: 1))
vary(lambda make: make() < Mortal("right"), *echoes(lambda: True))
vary(lambda make: make() < Mirror("right"), *echoes(lambda: True))
vary(lambda make: 1 if make() < 1 else 2, *echoes(lambda: True))
vary(lambda make: make() == Echo(NotImplemented), *echoes(lambda: True))
vary(lambda make: make() != Mortal("right"), *echoes(lambda: True))
vary(lambda make: Echo(1 < 2) < make(), lambda: Echo(1), lambda: Truth(1), lambda: Mirror(1))
vary(lambda make: make() - Mirror("right"), *echoes(lambda: 1))
vary(lambda make: make() - 1.5, *echoes(lambda: 1))


@varied(*echoes(lambda: iter([1])), lambda: Echo([1]), lambda: Echo(item for item in (1, 2)))
def a_loop_starts(make):
    for item in make():
        log.append(item)


@varied(*echoes(lambda: None))
def an_item_is_stored(make):
    make()[Mortal("key")] = Mortal("value")
    log.append("stored")


@varied(*echoes(lambda: None))
def an_item_is_deleted(make):
    del make()[Mortal("key")]
    log.append("deleted")


def store(make):
    make().field = Mortal("value")
    log.append("stored")


vary(store, *echoes(lambda: None))
vary(store, *echoes(lambda: None, Guarded))


# Subclasses of the built-in containers, which act as their bases until they override a method.

Pair = collections.namedtuple("Pair", "left right")


class Row(list):
    def __del__(self):
        log.append("a row dies")


class Backwards(list):
    def __iter__(self):
        return reversed(self)

    def __contains__(self, item):
        return "yes"

    def __len__(self):
        return 0

    def __getitem__(self, index):
        return index


class Table(dict):
    def __missing__(self, key):
        return "missing"


def unpack(make):
    first, second = make()
    log.append(first)
    del first, second
    log.append("unpacked")


for base in Row, Pair._make:
    sequences = [
        lambda base=base: base([Mortal(1), Mortal(2)]),
        lambda: Backwards([1, 2]),
        lambda: tuple.__new__(Pair, [1]),
        Row,
    ]
    vary(unpack, *sequences)
    vary(lambda make: (make()[1], len(make()), not make(), 1 in make()), *sequences)
    vary(lambda make: [item for item in make()][:1], *sequences)
vary(lambda make: make().right, lambda: Pair(Mortal(1), 2), lambda: tuple.__new__(Pair, [1]))


def count(make):
    counts = make()
    for key in 1, "a", 1, -1, 2**61 - 1, (1, "a"), 1.0, True:
        counts[key] += 1
    return counts, counts.get(-2), 0 in counts, len(counts)


tables = [lambda: collections.defaultdict(int), collections.Counter, Table, collections.OrderedDict]
vary(count, *tables)
vary(count, *tables[1:])

TEXTS = ["abcdefgh", "abcdefghi", "abcdefg", "", "a", "a\0", "é", "abcdefgé", "\u6261", b"a"]
vary(
    lambda make: (make() == "abcdefgh", make() != "a", make() == "a\0", make() == "ab"),
    *(lambda text=text: text[:1] + text[1:] for text in TEXTS),
)


class Colliding:
    def __init__(self, name):
        self.name = name

    def __hash__(self):
        return 1

    def __eq__(self, other):
        log.append((self.name, getattr(other, "name", other)))
        return False


def holed():
    """A dict in which the first place for the hash 1 has been vacated."""
    table = {9: 0, 2**61: 0}
    del table[9]
    return table


@varied(holed)
def a_new_key_takes_a_vacated_place(make):
    table = make()
    table[1] = 0
    return Colliding("probe") in table
