"""Signal handlers run, see the frames that they interrupt, and can raise into them."""

import os
import signal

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
