"""Calls of C, of classes and of instances, with star arguments, and at sites with many callees."""

import collections
import functools
import gc
import math
import sys
import weakref
from dataclasses import dataclass

from harness import Mortal, log, varied, vary

Point = collections.namedtuple("Point", "x y")


class Text(str):
    def upper(self):
        return Mortal("upper")


class Stack(list):
    def __del__(self):
        log.append("a stack dies")


def each(*values):
    return [lambda value=value: value for value in values]


vary(lambda make: make().upper(), *each("ab", Text("c"), b"d", None))
vary(lambda make: "a b".split(make()), *each(" ", "", None, 1))
vary(lambda make: "abc".index(make()), *each("b", "z", 1))
vary(lambda make: "abc".startswith(make()), *each(("a", "b"), ("z", 1), "a"))
vary(lambda make: "-".join(make()), lambda: ["a", "b"], lambda: ["a", Mortal(1), Mortal(2)])
vary(lambda make: make().encode(), *each("a", "é", "\ud800"))
vary(lambda make: make().pop(0).name, lambda: [Mortal(1), Mortal(2), Mortal(3)], list)
vary(lambda make: make().append(Mortal("item")), list, Stack, collections.deque)
vary(lambda make: make().extend([Mortal(1), Mortal(2)]), lambda: [Mortal(0)], Stack)
vary(lambda make: make().pop().name, lambda: Stack([Mortal(1), Mortal(2)]), Stack)
vary(lambda make: make().get(1, Mortal("default")).name, lambda: {1: Mortal(1)}, dict)
vary(lambda make: make()(str(1), 0), *each({"1": 2}.get, {}.get, max, [].append))
vary(lambda make: int(make()), *each("12", "1" * 30, "x", "1" * 5000, 1.5))
vary(lambda make: float(make()), *each("1.5", "nan", "x"))
vary(lambda make: round(make(), -2), *each(1250, 2**61, 1.5, None))
vary(lambda make: list(range(1, 5, make())), *each(1, 0, -1, 2**63 - 1, 1.0))
vary(lambda make: math.pow(make(), 0.5), *each(4.0, -1.0, 4, 10**400))
vary(lambda make: sorted(make(), key=abs, reverse=True), *each([1, -2], [None], 1))
vary(lambda make: isinstance(Mortal(1), make()), *each(Mortal, (int, (Mortal,)), 1, int | str))
vary(lambda make: min(make(), 0.0, -0.0), *each(1.0, math.nan, -0.0, 0, None))
vary(lambda make: max(0.0, make()), *each(1.0, math.nan, -0.0, False))
vary(lambda make: divmod(make(), 7), *each(100, -100, 2**62, 1.5))
vary(lambda make: divmod(-(2**59), make()), *each(3, 0, -1, -(2**59)))
vary(lambda make: gc.is_tracked(divmod(make(), 7)), lambda: 100)
vary(lambda make: gc.is_tracked(Point(make(), 2)), lambda: 1, list)
vary(lambda make: Point(make(), Mortal("y")).x.name, lambda: Mortal("x"), lambda: 1)
vary(lambda make: tuple.__new__(make(), (1, 2)), *each(Point, tuple, list, 1))


@varied(*each((5000, 6000), (5000, 2**40), (-(2**40), 0), (-5000, 0), (5000, -1)))
def a_divisor_or_a_shift_changes(make):
    x, y = make()
    return x >> y is x, y and x % y is x


@varied(*each(0, 9, 10, -1, -10, 2**59, -(2**59), 2**63, True, 1e22, "é'"))
def texts_are_written(make):
    x = make()
    return str(x), repr(x), f"{x}|{x!s}|{x!r}|{x!a}|{x:>5}", str(x) is str(x), str(x * 2)


vary(lambda make: (str(make() * 16), f"{-make() * 16 - 1}"), lambda: -(2**59) + 1, lambda: -(2**59))


@varied(
    *each(
        (5000, 2**40),
        (5000, 6000),
        (2**40, 2**41),
        (-5000, -(2**40)),
        (-5000, 2**40),
        (2**40, 2**40 + 1),
    )
)
def a_remainder_may_be_the_dividend(make):
    x, y = make()
    return divmod(x, y)[1] is x, x % y is x, x % 2**40 is x, x % (2**40 + 1) is x


@varied(*each(5000, 2**40, -5000, -(2**40)))
def other_results_may_be_operands(make):
    x = make()
    same = x + 0, x - 0, x * 1, x // 1, x >> 0, x << 0, x | 0, x & -1, x ^ 0, abs(x), int(x)
    return [result is x for result in same], max(x, 5000) is x, min(5000, x) is x


def gather(first, second=Mortal("default"), *rest, key=None, **others):  # noqa: B008
    log.append((len(rest), list(others), gc.is_tracked(rest)))


def forget(first, *rest, **others):
    del others, first
    log.append("some are gone")
    rest = None
    log.append(rest)


def pair(left, right=None):
    left = None
    log.append(left)


class Receiver(Mortal):
    def method(self, left, right=None):
        del self, left
        log.append("method")

    def __call__(self, left, right=None):
        del self, left
        log.append("call")


def mortals(count):
    return tuple(Mortal(number) for number in range(count))


for callee in gather, forget:
    vary(lambda make: make()(Mortal(1), Mortal(2), Mortal(3), Mortal(4)), lambda: callee)  # noqa: B023
    vary(lambda make: make()(z=Mortal(1), first=Mortal(2), key=Mortal(3)), lambda: callee)  # noqa: B023
    vary(lambda make: make()(1, 2, 3), *each(callee, pair))

vary(lambda make: pair(*make()), lambda: mortals(2), lambda: mortals(3), lambda: [*mortals(1)])
vary(lambda make: forget(*make()), lambda: mortals(3), tuple, lambda: Point(*mortals(2)))
vary(lambda make: Receiver("self").method(*make()), lambda: mortals(2), lambda: mortals(1))
vary(lambda make: Receiver("self")(right=make(), left=Mortal("left")), lambda: Mortal("right"))
vary(
    lambda make: gather(Mortal("first"), **make()),
    lambda: {"a": Mortal("a"), "key": Mortal("key"), "b": Mortal("b")},
    lambda: {"b": Mortal("b"), "key": Mortal("key"), "a": Mortal("a")},
    lambda: {"a": 1, "key": 2, "first": 3},
    lambda: {"a": 1, "key": 2, 3: 4},
    dict,
)
vary(lambda make: pair(*mortals(1), **make()), dict, lambda: {"right": Mortal("right")}, list)


class Plain:
    def __init__(self, left, right):
        del right
        log.append("initialized")


class Ordered:
    def __init__(self, left, right):
        pass


class Starred:
    def __init__(self, left, right, *rest):
        del right
        log.append("initialized")


class Keyed:
    def __init__(self, left, right, *, key=None):
        del right
        log.append("initialized")


class Meta(type):
    pass


class Governed(Plain, metaclass=Meta):
    pass


class Answering(Mortal):
    def __init__(self, left, right):
        self.name = "instance"
        return right


class Made:
    def __new__(cls, left, right):
        del right
        return left if isinstance(left, Made) else object.__new__(cls)


class Remade(Made):
    def __new__(cls):
        return object.__new__(cls)

    def __init__(self, *arguments, **keywords):
        log.append((len(arguments), list(keywords)))


# The interpreter lends the arguments of all but the plainest calls of a class.
for made in Starred, Keyed, Governed, Made:
    vary(lambda make: bool(make()(Mortal(1), Mortal(2))), lambda: made)  # noqa: B023
for made in Plain, Ordered:
    vary(lambda make: bool(make()(right=Mortal(1), left=Mortal(2))), lambda: made)  # noqa: B023
vary(lambda make: Answering(Mortal(1), right=make()).name, lambda: None, lambda: Mortal(2))
vary(lambda make: type(Made(make(), right=Mortal(2))), lambda: 1, Remade)


@dataclass(frozen=True)
class Frozen:
    value: object


@varied(lambda: Frozen(Mortal("old")), lambda: Mortal("plain"), lambda: Plain, lambda: 1)
def a_store_goes_past_an_override(make):
    object.__setattr__(make(), "value", Mortal("new"))
    log.append("stored")


def numbers(first, *rest, **others):
    yield (lambda: first.name)()


async def later(value):
    return value


vary(lambda make: next(numbers(make(), Mortal(2), z=Mortal(3))), lambda: Mortal(1), lambda: 1)
vary(lambda make: numbers(make(), Mortal(2)).gi_frame.f_lasti, lambda: Mortal(1))
vary(lambda make: later(make()).close(), lambda: Mortal(1))
vary(lambda make: sum(1 for _ in make()), lambda: [*mortals(2)], lambda: {Mortal(1)}, lambda: 1)


def variant(number):
    """A function with code of its own."""
    source = ["left = None", "pass", "right += 1"][number % 3]
    namespace = {"log": log, "sys": sys}
    exec(f"def variant(left, right=3):\n {source}\n log.append(({number}, right))", namespace)
    return namespace["variant"]


VARIANTS = [variant(number) for number in range(9)]


@varied(*each(VARIANTS, [gather, forget, pair, Receiver("kept"), functools.partial(pair), len]))
def a_site_calls_many_functions(make):
    for function in make():
        function(Mortal("left"))
        function("text", 4000)


@varied(lambda: None)
def a_site_calls_many_methods(make):
    for function in VARIANTS:
        function.__get__(Mortal("self"))(4000)
        log.append("returned")


@varied(lambda: Receiver("self"))
def a_bound_method_is_made_once(make):
    method = make().method
    reference, same = weakref.ref(method), method
    log.append((reference() is same, gc.is_tracked(method)))
    del method, same
    return reference()
