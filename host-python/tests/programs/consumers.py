"""Built-ins and displays that use up a generator, whose compiled code then does their work."""

import random
import sys
from fractions import Fraction

from harness import Mortal, case, log, places, varied

INTS = [3, 5000, -7, 2**40, 0]
FLOATS = [0.1, 1e16, 0.3, -1e16, 0.7]


class Wide(int):
    pass


class Zero:
    """Gives a sum an int again, after which the built-in no longer compensates."""

    def __radd__(self, other):
        return 0


def each(*lists):
    return [lambda items=items: list(items) for items in lists]


def mortals():
    return [1, Mortal("first"), 2, Mortal("second")]


ODD_NUMBERS = each(
    [],
    [True, True, 2],
    [2**62, 2**62, -(2**62), *FLOATS],
    [1, 2**70, *FLOATS],
    [*INTS, *FLOATS, 2**53 + 1, Wide(3), 2**70],
    [0.5, 10**400],
    [-0.0, -0.0],
    [1e308, 1e308, -1e308],
    [1, float("nan"), 0.5, 7],
    [1, 1.0, True, 0, 0.0, False],
    [0.1, 0.1j, *FLOATS],
    [Fraction(1, 3), *FLOATS],
    [0.5, Zero(), *FLOATS],
    [1, "text", 2],
)


for usual in each(INTS, FLOATS, [1, 0.5, 2, 0.25]):

    @varied(usual, *ODD_NUMBERS, mortals)
    def sums(make):
        return sum(item for item in make())

    @varied(usual, *ODD_NUMBERS, mortals)
    def extremes(make):
        items = make()
        found = min(item for item in items), max(item for item in items)
        return [[best is item for item in items] for best in found]


@varied(*each([False, None, False], [0, "", 3], [True, True], [False, True, []]), mortals)
def questions(make):
    return any(item for item in make()), all(not item for item in make())


@varied(*each(INTS, [1, 1.0, (1, 2), (1, 2)], [1, []], range(300)), mortals)
def displays(make):
    items = tuple(item for item in make())
    return items, len(set(item for item in items)), list({item for item in items if item == 3})


def through(items):
    yield from items
    return Mortal("result")


@varied(*each(INTS, [], [1], range(3), range(4), range(9), range(99), [1, "text"]))
def capacities(make):
    results = list(through(make())), set(through(make())), sorted(item for item in make())
    return [(result, sys.getsizeof(result)) for result in results]


@varied(*each("abc", [], ["one"], ["a", 1]), mortals)
def joins(make):
    bound = "-".join
    return ", ".join(item for item in make()), bound(through(make()))


def inspect(frame):
    generator = frame.f_generator
    log.append((places(frame), generator.gi_running, dict(frame.f_locals).get("number")))


def fail(frame):
    raise KeyError


def stop(frame):
    raise StopIteration


def reenter(frame):
    return sum(frame.f_generator)


def overwrite(frame):
    frame.f_locals["number"] = 0.5


def trace(frame):
    def tracer(frame, event, argument):
        log.append((event, frame.f_code.co_name, frame.f_lineno, event == "return" and argument))
        return tracer

    frame.f_trace = frame.f_back.f_trace = tracer
    sys.settrace(tracer)


def numbers(poke):
    for number in range(4):
        if number == 2:
            poke()
        yield number * 1000


for surprise in (inspect, fail, stop, reenter, overwrite, trace):

    @case(surprise, also=[numbers])
    def surprised_in_a_sum(poke):
        return sum(numbers(poke))

    @case(surprise)
    def surprised_in_a_display(poke):
        return tuple((number == 2 and poke(), number)[1] for number in range(4))


@case()
def a_generator_that_is_left_waiting_lets_go_in_order(poke):
    found = any(one.name == other.name for one in mortals()[1::2] for other in mortals()[1::2])
    log.append("after")
    return found, any(item > 0 for item in [1, 2]), next(item for item in (Mortal("held"), 2))


@case()
def a_new_function_is_whole(poke):
    function = lambda: poke  # noqa: E731
    names = function.__name__, function.__qualname__, function.__module__, function.__doc__
    return names, function.__builtins__["len"] is len, vars(function), function() is poke


def test_random_sums():
    chance = random.Random(1)
    for _ in range(3000):
        items = [chance.choice([1, -1.0]) * 7 ** chance.randrange(23) for _ in range(9)]
        assert repr(sum(item for item in items)) == repr(sum(items)), items
        assert max(item for item in items) is max(items), items


test_random_sums()


def count_beside(label, source, items):
    return len(items)


@case()
def a_generator_lies_below_the_call_that_uses_it_up(poke):
    source = (number for number in range(600))
    return count_beside("label", source, tuple(source))


def watch_consumer(frame):
    def jumped(code, source, target):
        log.append("jump")

    monitoring, code = sys.monitoring, frame.f_back.f_code
    monitoring.use_tool_id(3, "jumps")
    monitoring.register_callback(3, monitoring.events.JUMP, jumped)
    monitoring.set_local_events(3, code, monitoring.events.JUMP)


@case(watch_consumer)
def a_tool_starts_to_watch_only_the_consumer(poke):
    return list(number for number in range(9) if number != 2 or poke())
