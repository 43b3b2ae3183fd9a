"""The recursion limit is met at the same depth, and the C stack is no limit for Python calls."""

import sys
import threading

from harness import case, fresh, log

depth = 0


def descend(remaining):
    global depth
    depth += 1
    return remaining and descend(remaining - 1) + 1


def even(remaining):
    global depth
    depth += 1
    return remaining == 0 or odd(remaining - 1)


def odd(remaining):
    return remaining != 0 and even(remaining=remaining - 1)


class Chain:
    def follow(self, remaining):
        global depth
        depth += 1
        return remaining and self.follow(identity(remaining) - 1)


def identity(value):
    return value


def entries(traceback):
    while traceback:
        yield traceback.tb_frame.f_code.co_name, traceback.tb_lasti
        traceback = traceback.tb_next


for function in descend, even, Chain().follow:
    for limit in 100, 101, 1000:
        sys.setrecursionlimit(limit)

        @case(lambda frame: 5000, also=[function])
        def the_limit_is_met_at_the_same_depth(poke):
            global depth
            depth = 0
            try:
                return function(poke() or 6)
            except RecursionError as error:
                trail = list(entries(error.__traceback__))
                return depth, str(error), len(trail), trail[-2:]


def room():
    try:
        return room() + 1
    except RecursionError:
        return 0


def nested(remaining, poke):
    return nested(remaining - 1, poke) if remaining else (poke(), room())


sys.setrecursionlimit(60)


@case(lambda frame: sys.setrecursionlimit(40), also=[nested, room])
def the_limit_changes_under_inlined_calls(poke):
    return nested(5, poke), room()


def set_too_low_a_limit(frame):
    try:
        sys.setrecursionlimit(3)
    except RecursionError as error:
        log.append(str(error))


@case(set_too_low_a_limit)
def the_depth_is_reported(poke):
    return nested(5, poke)


def two_calls_deep():
    return identity(1)


def call_under(limit):
    sys.setrecursionlimit(limit)
    return two_calls_deep()


# The case is four frames deep when it is surprised.
for limit in range(5, 10):

    @case(lambda frame: limit, also=[call_under])
    @fresh
    def an_inlined_call_lowers_the_limit_for_the_next(poke):
        try:
            return call_under(poke() or 60)
        except RecursionError as error:
            sys.setrecursionlimit(60)
            return str(error), list(entries(error.__traceback__))
        finally:
            sys.setrecursionlimit(60)


sys.setrecursionlimit(1_000_100)


@case(lambda frame: 1_000_000)
def a_million_deep(poke):
    return descend(poke() or 6)


def on_a_small_stack(function, size=128 << 10):
    threading.stack_size(size)
    thread = threading.Thread(target=lambda: log.append(function()))
    thread.start()
    thread.join()


@case(lambda frame: on_a_small_stack(lambda: (descend(100_000), even(100_001))))
def deep_on_a_small_stack(poke):
    poke()


def through_c(remaining):
    return remaining and sum(map(through_c, [remaining - 1]))


def overflow():
    try:
        return through_c(900_000)
    except RecursionError:
        return "the C stack is full"


@case(lambda frame: on_a_small_stack(overflow), also=[through_c])
def recursion_through_c_is_an_error_and_no_crash(poke):
    poke()
    return through_c(4)


NEST = []
for _ in range(2500):
    NEST = [NEST]


def show_from_below(remaining, *rest):
    return show_from_below(remaining - 1, *rest) if remaining else len(repr(rest))


@case(
    lambda frame: on_a_small_stack(lambda: show_from_below(5000, NEST), 1 << 20),
    also=[show_from_below],
)
def python_calls_leave_the_c_stack_to_c(poke):
    poke()
    return show_from_below(4, [])
