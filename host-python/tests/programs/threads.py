"""Threads take turns with compiled code, look at its frames, and change what it relies on."""

import ctypes
import sys
import threading
import time

from harness import case, log, stack, warm

sys.setswitchinterval(0.0005)
MAIN = threading.get_ident()


def meanwhile(action):
    """A surprise that has another thread call `action` with the case's frame, once it spins."""

    def wait(code):
        while True:
            frames = list(stack(sys._current_frames()[MAIN]))
            if frames and frames[-1].f_code is code and frames[-1].f_locals.get("turns"):
                return action(frames[-1])
            time.sleep(0.001)

    def start(frame):
        threading.Thread(target=wait, args=[frame.f_code]).start()
        return 1 << 50

    return start


class Switch:
    def is_on(self):
        return True


switch = Switch()


@case(meanwhile(lambda frame: setattr(Switch, "is_on", lambda self: False)))
def another_thread_patches_a_method(poke):
    for turns in range(poke() or 20):
        if not switch.is_on():
            return "stopped"


@case(meanwhile(lambda frame: setattr(switch, "stop", True)))
def another_thread_sets_an_attribute(poke):
    switch.stop = False
    for turns in range(poke() or 20):
        if switch.stop:
            return "stopped"


@case(meanwhile(lambda frame: frame.f_locals.update({"limit": 0})))
def another_thread_writes_a_local(poke):
    turns, limit = 0, poke() or 20
    while turns < limit:
        turns += 1
    return limit


def raise_in_main(frame):
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(MAIN), ctypes.py_object(KeyError))


@case(meanwhile(raise_in_main))
def another_thread_raises(poke):
    try:
        for turns in range(poke() or 20):
            pass
    except KeyError:
        return "raised"


def blocked(lock, value):
    half = value / 2
    with lock:
        return half


def waiter(lock, results):
    results.append(blocked(lock, 5))


lock = threading.Lock()
warm(lambda: waiter(lock, []), waiter.__code__, blocked.__code__)
with lock:
    thread = threading.Thread(target=waiter, args=[lock, log])
    thread.start()
    while (frame := sys._current_frames()[thread.ident]).f_code is not blocked.__code__ or (
        "half" not in frame.f_locals
    ):
        time.sleep(0.001)
    print("blocked:", frame.f_locals["half"], frame.f_back.f_code.co_name, frame.f_back.f_lineno)
    frame.f_locals["half"] = "changed"
thread.join()
print(log)

local = threading.local()


def accumulate(step, turns):
    local.total = 0
    for _ in range(turns):
        local.total += step
    totals[repr(step)] = local.total


totals = {}
warm(lambda: accumulate(0, 5), accumulate.__code__)
workers = [threading.Thread(target=accumulate, args=[step, 50_000]) for step in (1, 0.5, 2**62, 1j)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(sorted(totals.items()))

# The process must end well while this is still running.
threading.Thread(target=accumulate, args=[1, 1 << 50], daemon=True).start()
time.sleep(0.01)
