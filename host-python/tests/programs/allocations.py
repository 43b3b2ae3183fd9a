"""tracemalloc, and memory that runs out."""

import itertools
import operator
import resource
import tracemalloc

from harness import Mortal, case, log


class Node:
    def __init__(self, value):
        self.value = value


def allocate(size):
    # None of these comes from a free list, whose contents may differ.
    return [Node(size), bytearray(size), {size}, "ab" * size, size << 100]


@case(lambda frame: tracemalloc.start(2), also=[allocate])
def objects_are_traced_to_their_lines(poke):
    poke()
    origins = map(tracemalloc.get_object_traceback, allocate(100))
    return [origin and [frame.lineno for frame in origin] for origin in origins]


tracemalloc.stop()

for operation in [
    lambda size: len([0] * size),
    lambda size: len((0,) * size),
    lambda size: len("ab" * size),
    lambda size: len(bytes(size)),
    lambda size: (1 << size).bit_length(),
]:

    @case(lambda frame: 2**58, also=[operation])
    def too_large_an_object(poke):
        mortal = Mortal("local")
        return operation(poke() or 3), mortal.name


ROOM = 16 << 20
LIMITS = resource.getrlimit(resource.RLIMIT_AS)
# Made beforehand, so that what fails is a small allocation. It is more than `ROOM` can fill.
slots = [None] * 5_000_000


def limit_memory(frame):
    with open("/proc/self/statm") as file:
        size = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + ROOM, LIMITS[1]))
    return len(slots)


members = list(range(2_500_000))


def limit_memory_for_members(frame):
    limit_memory(frame)
    return members


@case(limit_memory_for_members)
def a_set_outgrows_the_memory(poke):
    """When that happens depends on the heap, but the table is then three fifths full."""
    seen = set()
    try:
        for member in poke() or members[:20]:
            seen.add(member)
    except MemoryError:
        resource.setrlimit(resource.RLIMIT_AS, LIMITS)
        log.append("out of memory")
    return round(16 * len(seen) / seen.__sizeof__(), 2), len(seen) - member


for make in [lambda n: n * 0.5, lambda n: n + 5000, lambda n: (n, n), lambda n: [n], Node]:

    @case(limit_memory)
    def small_objects_use_up_the_memory(poke):
        mortal, index = Mortal("local"), 0
        try:
            for index in range(poke() or 20):
                slots[index] = make(index)
        except MemoryError:
            resource.setrlimit(resource.RLIMIT_AS, LIMITS)
            log.append("out of memory")
        slots[: index + 1] = [None] * (index + 1)
        return mortal.name


WIDE = 2**1000


def memory_eater(frame):
    """It runs in C, so the JIT keeps its reserve and goes on."""
    limit_memory(frame)
    ints = map(operator.neg, itertools.repeat(WIDE))
    return map(operator.setitem, itertools.repeat(slots), members, ints)


def fail():
    raise MemoryError


for operation in [lambda found, key: found.add(key), lambda found, key: key in found]:

    @case(memory_eater, also=[operation])
    def comparing_an_int_with_a_float_takes_memory(poke):
        found, failing = {float(WIDE)}, iter(fail, None)
        eater = poke() or failing
        try:
            any(eater)
        except MemoryError:
            result = None
        try:
            result = operation(found, WIDE)
        except MemoryError:
            result = "out of memory"
        if eater is not failing:
            resource.setrlimit(resource.RLIMIT_AS, LIMITS)
            slots[:] = [None] * len(slots)
        # Whether a block was left for the comparison depends on the heap.
        return result in (None, True, "out of memory"), len(found)
