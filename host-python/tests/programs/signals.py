"""Signal handlers run, see the frames that they interrupt, and can raise into them."""

import _thread
import os
import signal
import sys

from harness import case, log, places, stack


def interrupt(frame):
    os.kill(os.getpid(), signal.SIGINT)


@case(interrupt)
def ctrl_c_is_raised_after_the_call(poke):
    try:
        poke()
    finally:
        log.append("finally")


signal.signal(signal.SIGUSR1, lambda number, frame: log.append(places(frame)))


def send(number):
    signal.raise_signal(number)


@case(also=[send])
def a_handler_sees_inlined_frames(poke):
    send(signal.SIGUSR1)
    return len(log)


def alarm(handler):
    """A surprise that has `handler` called with the frames of the case, once it spins."""

    def handle(number, frame):
        frames = list(stack(frame))
        if frames and frames[-1].f_locals.get("turns"):
            signal.setitimer(signal.ITIMER_REAL, 0)
            handler(frames[-1])

    def start(frame):
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        return 1 << 50

    return start


def stop(frame):
    raise KeyboardInterrupt


def following(value):
    return value + 1


@case(alarm(stop), also=[following])
def a_handler_raises_into_a_loop(poke):
    try:
        turns, limit = 0, poke() or 20
        while turns < limit:
            turns = following(turns)
    except KeyboardInterrupt:
        return "interrupted", type(turns)


@case(alarm(lambda frame: frame.f_locals.update({"limit": 0})))
def a_handler_writes_a_local(poke):
    turns, limit = 0, poke() or 20
    while turns < limit:
        turns += 1
    return limit


running = True


@case(alarm(lambda frame: globals().update(running=False)))
def a_handler_writes_a_global(poke):
    for turns in range(poke() or 20):
        if not running:
            return "stopped"


def observe(frame, event, argument):
    log.append((event, frame.f_lineno))
    return observe


def trace(number, frame):
    frame.f_trace = observe
    sys.settrace(lambda *_: None)


class Tripwire:
    """A subscript sends a signal, which waits for the jump back to the head of the loop."""

    __getitem__ = staticmethod(_thread.interrupt_main)


signal.signal(signal.SIGUSR2, trace)
HARMLESS = {signal.SIGUSR2: None}


@case(lambda frame: Tripwire())
def a_handler_starts_tracing_at_the_end_of_a_loop(poke):
    table = poke() or HARMLESS
    for _ in range(2):
        table[signal.SIGUSR2]
        table = HARMLESS
    return 1
