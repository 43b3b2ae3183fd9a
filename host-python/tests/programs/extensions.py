"""Extension modules: greenlet switches stacks under compiled code, and NumPy brings its types."""

import gc
import threading

import greenlet
import numpy
from harness import Mortal, case, fresh, log, places, warm

MAIN = greenlet.getcurrent()
STEP = 1


def give(value):
    return MAIN.switch(value)


def produce(start):
    mortal, real = Mortal(f"producer {start}"), start * 0.5
    for _ in range(3):
        real += give(real) * STEP
    return mortal.name


def meddle(frame):
    global STEP
    STEP = 2.5
    suspended = frame.f_locals["first"].gr_frame
    log.append(places(suspended))
    suspended.f_back.f_locals["real"] = 100
    gc.collect()


@case(meddle, also=[produce, give])
def greenlets_take_turns(poke):
    first, second = greenlet.greenlet(produce), greenlet.greenlet(produce)
    values = [first.switch(1), second.switch(2)]
    poke()
    while first:
        values += first.switch(1), second.switch(2)
    return values


@case(lambda frame: frame.f_locals["producer"].throw(KeyError))
def a_suspended_greenlet_is_killed(poke):
    producer = greenlet.greenlet(produce)
    producer.switch(1)
    poke()
    del producer
    return len(log)


def nest(depth):
    return nest(depth - 1) + 1 if depth else give(0)


@case(also=[nest])
def greenlets_end_in_another_order_than_they_began(poke):
    greenlets = [greenlet.greenlet(nest) for _ in range(4)]
    for depth, each in enumerate(greenlets):
        each.switch(depth * 5)
    return [greenlets[index].switch(index) for index in (1, 3, 0, 2)]


def compile_and_drop():
    """Enough functions that Ripcord searches the stacks for code to free."""
    for _ in range(40):
        function = fresh(lambda value: value + 1)
        warm(lambda: function(1), function.__code__)


@case(lambda frame: compile_and_drop())
def code_is_freed_while_a_greenlet_waits(poke):
    producer = greenlet.greenlet(produce)
    values = [producer.switch(1)]
    poke()
    while producer:
        values.append(producer.switch(1))
    return values


def wait(switch):
    return switch() + 1


def abandon(greenlets):
    for _ in range(10):
        greenlets.append(greenlet.greenlet(wait))
        greenlets[-1].switch(greenlet.getcurrent().switch)


def end_a_thread_with_waiting_greenlets(frame):
    # A stack this large is unmapped when its thread ends.
    threading.stack_size(64 << 20)
    greenlets = []
    for _ in range(2):
        thread = threading.Thread(target=abandon, args=[greenlets])
        thread.start()
        thread.join()
    greenlets.clear()
    gc.collect()
    greenlet.greenlet(compile_and_drop).switch()


@case(end_a_thread_with_waiting_greenlets, also=[wait])
def greenlets_die_with_their_thread(poke):
    poke()
    return wait(int)


@case(lambda frame: numpy.arange(3, dtype=numpy.int8))
def numpy_scalars_take_the_place_of_numbers(poke):
    values, total = poke(), 0
    for value in [1, 2, 3] if values is None else values:
        total += value * 2
    return total, total / 4, total > 3


def halve(value):
    return value / 2


@case(also=[halve])
def numpy_calls_back(poke):
    values = numpy.frompyfunc(halve, 1, 1)(numpy.arange(4))
    values[1:] += numpy.float64(0.5)
    return values.tolist(), isinstance(values[1], float)
