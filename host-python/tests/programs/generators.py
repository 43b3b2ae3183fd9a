"""Generators and coroutines: every way to resume them, and what can be seen of them meanwhile."""

import asyncio
import gc
import sys

from harness import Mortal, case, log, places


def show(frame):
    log.append(places(frame))


def fail(frame):
    raise KeyError


def trace(frame):
    def tracer(frame, event, argument):
        if frame.f_code.co_name in ("walk", "leaf"):
            log.append((event, frame.f_code.co_name, frame.f_lineno))
        return tracer

    while frame:
        frame.f_trace, frame = tracer, frame.f_back
    sys.settrace(tracer)


def leaf(poke, size):
    mortal, total = Mortal("leaf"), 0.5
    for number in range(size):
        poke()
        total += number * 1000
        yield total
    return mortal and total


def walk(poke, depth):
    result = yield from (walk(poke, depth - 1) if depth else leaf(poke, 3))
    yield from [depth, result]
    return result + 1


def loop(generator):
    return [item for item in generator]


def by_hand(generator):
    return [next(generator), generator.send(None), generator.send(5), *generator]


for surprise in show, fail, trace:
    for consume in loop, sum, by_hand:

        @case(surprise, also=[leaf, walk])
        def a_chain_runs_like_nested_calls(poke):
            try:
                return consume(walk(poke, 3))
            finally:
                sys.settrace(None)


def introspect(box):
    (itself,) = box
    for _ in range(3):
        yield itself.gi_running, itself.gi_suspended, itself.gi_yieldfrom
        try:
            next(itself)
        except ValueError as error:
            yield str(error)
    box.clear()


def delegate(generator):
    yield from generator


@case(also=[introspect])
def a_generator_knows_that_it_is_running(poke):
    box = []
    box.append(delegate(introspect(box)))
    return tuple((item, box[0].gi_suspended, box[0].gi_frame.f_lineno) for item in box[0])


def count(limit):
    number = 0
    while number < limit:
        number += 1
        yield number


@case(also=[count])
def locals_can_be_written_between_steps(poke):
    generator, seen = count(20), []
    for number in generator:
        seen.append(number)
        generator.gi_frame.f_locals["number"] += 4
    return tuple(seen)


def handle():
    for _ in range(2):
        try:
            raise KeyError
        except KeyError:
            yield sys.exception()
    yield sys.exception()


@case(also=[handle])
def each_has_its_own_handled_exception(poke):
    try:
        raise OSError
    except OSError:
        return repr([(inner, sys.exception()) for inner in handle()])


def guard(name):
    mortal = Mortal(name)
    try:
        while True:
            try:
                yield name
            except KeyError:
                yield "caught"
    finally:
        log.append(("closed", mortal and name))


@case(also=[guard])
def throwing_closing_and_abandoning(poke):
    chain = delegate(guard("chain"))
    for _ in chain:
        break
    for _ in guard("abandoned"):
        break
    return chain.throw(KeyError), next(chain), chain.close()


def collect(poke):
    cycle = [{"kept"}]
    cycle.append(cycle)
    for number in range(3):
        cycle = [cycle[0], cycle]
        poke()
        yield number + len(cycle) + len(cycle[1]) + len(cycle[0])


@case(lambda frame: gc.collect(), also=[collect])
def the_collector_leaves_a_running_generator_alone(poke):
    return sum(collect(poke))


def give(value):
    yield 1
    return value


@case(also=[give])
def a_result_is_dropped_or_passed_on(poke):
    for _ in give(Mortal("dropped")):
        log.append("item")
    try:
        list(map(next, [give((1, 2))] * 2)), next(give(None)), next(iter(()))
    except StopIteration as stop:
        return repr(stop), repr(next(map(next, [give(3)])))


async def fibonacci(poke, n):
    if n < 2:
        poke()
        return n
    return await fibonacci(poke, n - 1) + await fibonacci(poke, n - 2)


for surprise in show, fail:

    @case(surprise, also=[fibonacci])
    def coroutines_await_each_other(poke):
        coroutine = fibonacci(poke, 5)
        try:
            coroutine.send(None)
        except StopIteration as stop:
            try:
                coroutine.send(None)
            except RuntimeError as error:
                return stop.value, str(error)


async def produce():
    for number in range(3):
        await asyncio.sleep(0)
        yield number


async def work(poke, lock):
    total = 0
    async with lock:
        async for number in produce():
            poke()
            total += number
    return total


async def gather(poke):
    lock = asyncio.Lock()
    return await asyncio.gather(work(poke, lock), work(poke, lock))


runner = asyncio.Runner()


@case(fail, also=[work])
def tasks_take_turns(poke):
    return tuple(runner.run(gather(poke)))


runner.close()


def descend(depth):
    yield depth
    yield from descend(depth + 1)


@case(also=[descend])
def a_chain_meets_the_recursion_limit(poke):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(60)
    try:
        for depth in descend(0):  # noqa: B007
            pass
    except RecursionError:
        return depth
    finally:
        sys.setrecursionlimit(limit)
