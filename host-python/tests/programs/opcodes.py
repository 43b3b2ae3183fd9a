"""Every opcode that CPython's compiler emits is in some code here that must be compiled.

Generators and coroutines may stay interpreted, so the opcodes that only they have need only run.
"""

# ruff: noqa: F821, F841

import contextlib
import dis
import inspect
import types

from harness import Mortal, case, log, required

# What only the interpreter writes into code, or runs in frames of its own.
NEVER_EMITTED = {
    "CACHE",
    "ENTER_EXECUTOR",
    "EXIT_INIT_CHECK",
    "INTERPRETER_EXIT",
    "RESERVED",
    "TRACE_RECORD",
}
ONLY_IN_GENERATORS = {
    "CLEANUP_THROW",
    "END_ASYNC_FOR",
    "END_SEND",
    "GET_AITER",
    "GET_ANEXT",
    "GET_AWAITABLE",
    "RETURN_GENERATOR",
    "SEND",
    "YIELD_VALUE",
}


def functions_within(code):
    """All the code that is nested in this, but for generators."""
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType) and not inner.co_flags & inspect.CO_GENERATOR:
            yield inner
            yield from functions_within(inner)


def whole(function):
    """A case that must be compiled with all its inner functions and classes."""
    return case(also=list(functions_within(function.__code__)))(function)


@case()
def operators(poke):
    left, right = len(log) + 7, 2
    left, right = right, left
    items = [-left, ~left, not left, +left, left < right <= 9, left is right, left in (1, 2)]
    items += left + right, left - right, left * right, left / right, left // right, left % right
    items += left**right, left << right, left >> right, left & right, left | right, left ^ right
    items[0] += left and right or 0
    items[1:right] = items[left:right]
    del items[0], items[::right]
    return items


@case()
def displays_and_strings(poke):
    items, width = [1, 2, 3], 5
    first, *rest = items
    (second, third), table = rest, {"a": first}
    template = t"{first!r:>{width}} and {second}"
    text = f"{first} {second!r} {third:{width}}"
    squares = {item: item * item for item in items}, {item for item in items}
    return [*items, first], (*rest,), {*items}, {**table}, squares, text, template.values


def gather(*arguments, **keywords):
    return arguments, keywords


@case(also=[gather])
def calls(poke):
    items, table = [1, 2], {"a": 3}
    return gather(1, key=2), gather(*items, **table, b=4), all(item for item in items)


@case()
def branches(poke):
    found = []
    for item in (None, 0, 1, 2):
        if item is None:
            continue
        if item is not None and item:
            maybe = item
        else:
            pass
        found.append(1 if item else 2)
        while item:
            item -= 1
    return found, maybe


class Manager:
    def __enter__(self):
        return self

    def __exit__(self, *details):
        return True


@case()
def exceptions(poke):
    with Manager():
        assert poke(), "swallowed"
    try:
        try:
            raise KeyError from None
        finally:
            log.append("finally")
    except KeyError as error:
        log.append(error)
    try:
        raise ExceptionGroup("group", [KeyError()])
    except* KeyError:
        log.append("part")


class Point:
    __match_args__ = ("x",)

    def __init__(self):
        self.x = 1

    def shift(self):
        return self.x + 1


@case()
def patterns(poke):
    for subject in [1, 2, 3], {"a": 1, "b": 2}, Point(), 5:
        match subject:
            case [first, *rest]:
                log.append(rest)
            case {"a": value, **rest}:
                log.append(rest)
            case Point(value):
                log.append(value)
            case 4 | 5:
                log.append("number")


@whole
def scopes(poke):
    global temporary
    from math import pi

    temporary = cell = doomed = 1

    def inner(step=1):
        nonlocal cell, doomed
        cell += step
        del doomed

    class Shifted(Point):
        start = cell

        def shift(self):
            return super().shift() + self.start

    inner()
    point = Shifted()
    point.x = 2
    log.append(point.shift())
    del temporary, point.x
    return cell, pi


@whole
def type_parameters(poke):
    class Generic[T: int]:
        type Alias = list[T, Point]

    return Generic.Alias.__value__, Generic.__type_params__[0].__bound__


MODULE = compile(
    """
from __future__ import annotations
from keyword import *
total: int = 0
for number in range(3):
    total += number
del number
"""
    + f"if total:\n    many = [{', '.join(f'total + {number}.5' for number in range(60))}]",
    "module",
    "exec",
)


@case(also=[MODULE])
def a_module(poke):
    namespace = {}
    exec(MODULE, namespace)
    return namespace["many"][-1], namespace["__annotations__"]


def recover(first, second):
    try:
        log.append({}[first])
    except KeyError as error:
        with contextlib.nullcontext():
            pass
    pair = first, second
    return [item.name for item in pair]


@case()
def a_handler_jumps_back_to_a_fused_instruction(poke):
    return recover(Mortal("first"), Mortal("second"))


@types.coroutine
def pause():
    yield from [1]


async def ticks():
    yield await pause()


async def consume():
    async for tick in ticks():
        log.append(tick)
    await pause()


@case()
def coroutines(poke):
    coroutine = consume()
    log.extend([coroutine.send(None), coroutine.send(None)])
    try:
        coroutine.throw(KeyError)
    except KeyError:
        return "thrown"


def opcodes(codes):
    return {instruction.opname for code in codes for instruction in dis.get_instructions(code)}


emitted = {name for name, number in dis.opmap.items() if number < 256} - NEVER_EMITTED
emitted -= {name for name in emitted if name.startswith("INSTRUMENTED_")}
missing = emitted - ONLY_IN_GENERATORS - opcodes(required)
missing |= ONLY_IN_GENERATORS - opcodes([pause.__code__, ticks.__code__, consume.__code__])
assert not missing, f"no case has {sorted(missing)}"
