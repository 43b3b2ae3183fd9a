"""Exceptions: their tracebacks to the instruction and column, their chains, and handlers."""

import sys
import warnings

from harness import case, describe, log


def fail(frame):
    raise ValueError("surprise")


def inner(poke, value):
    poke()
    return value + 1


def middle(poke, value):
    return 2 * inner(poke, value) + 1


@case(fail, also=[middle, inner])
def raised_through_inlined_calls(poke):
    return [middle(poke, value) for value in range(3)]


def caught(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return describe(error)


class Point:
    def __init__(self, x):
        self.x = x


OPERATIONS = [
    (lambda value: 1 + 7 // value, 1, 0),
    (lambda value: 1 + 7 % value, 2, 0),
    (lambda value: 1.5 * (2.0 / value), 2.0, -0.0),
    (lambda value: 1 << value, 3, -1),
    (lambda value: value * 0.5, 3, 10**400),
    (lambda value: int(value), 2.5, float("nan")),
    (lambda value: [1, 2, 3][value] + 1, -3, -4),
    (lambda value: (1, 2, 3)[value] + 1, 2, 2**64),
    (lambda value: "abc"[value], 2, 3),
    (lambda value: {1: 2}[value], 1, (1, 2)),
    (lambda value: value.x + 1, Point(1), object.__new__(Point)),
    (lambda value: [left + right for left, right in value], [(1, 2)], [(1, 2, 3)]),
    (lambda value: Point(*value).x, (1,), (1, 2)),
    (lambda value: Point(**value).x, {"x": 1}, {"y": 1}),
    (lambda value: len(value) + 1, "ab", 5),
    (lambda value: value < 3, 1, None),
    (lambda value: chr(value), 65, -1),
]

for operation, good, bad in OPERATIONS:
    operands = [good]

    @case(lambda frame: operands.insert(0, bad), also=[operation])
    def an_operation_fails(poke):
        poke()
        return caught(operation, operands[0])


def throw(error):
    raise error


@case(also=[throw])
def a_handler_that_is_hot(poke):
    try:
        throw(KeyError(1))
    except KeyError as error:
        entry = error.__traceback__
        return entry.tb_lasti, entry.tb_next.tb_lasti, entry.tb_next.tb_frame.f_lineno


@case(fail)
def raised_within_handlers(poke):
    try:
        try:
            throw(KeyError(1))
        except KeyError as error:
            log.append(repr(sys.exception()))
            poke()
            raise OSError from error
        finally:
            log.append(repr(sys.exception()))
    except OSError:
        log.append(repr(sys.exception().__cause__))
    return sys.exception()


def raise_again():
    raise


@case(also=[raise_again])
def a_callee_raises_the_handled_exception(poke):
    try:
        try:
            throw(KeyError(1))
        except KeyError:
            raise_again()
    except KeyError as error:
        return describe(error)


class Manager:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        log.append((describe(error), sys._getframe(1).f_lineno))


@case(fail)
def a_manager_sees_the_exception(poke):
    for _ in range(2):
        with Manager(), Manager():
            poke()


@case(fail)
def groups_are_split(poke):
    try:
        raise ExceptionGroup("both", [KeyError(1), OSError(2)])
    except* KeyError as group:
        log.append(group.exceptions)
        poke()
    except* OSError as group:
        log.append(group.exceptions)


def keep_locals(poke):
    whole, real, pair = 1 << 40, 0.5 * len(log), (1, [2])
    poke()
    return whole, real, pair


@case(fail, also=[keep_locals])
def a_traceback_keeps_the_locals(poke):
    try:
        return keep_locals(poke)
    except ValueError as error:
        frame = error.__traceback__.tb_next.tb_frame
        return [frame.f_locals[name] for name in ("whole", "real", "pair")], frame.f_lineno


@case(lambda frame: True)
def a_local_is_unbound(poke):
    if not poke():
        value = 1
    return value


def deprecated():
    warnings.warn("old", stacklevel=2)


@case(also=[deprecated])
def a_warning_names_its_line(poke):
    with warnings.catch_warnings(record=True, action="always") as seen:
        deprecated()
    return seen[0].lineno
