"""Makes and drops as many functions and classes as its argument says, and fails if memory grows.

With the further argument `greenlet`, one waits in compiled code all the while.
"""

import gc
import resource
import sys
import types

import greenlet
from harness import ENABLED, require_compiled, warm

HOT_SHARE = 20
# Enough with RIPCORD_THRESHOLD=5.
HOT_CALLS = 40
# What the allocators may come to hold beyond their state after the first quarter.
SLACK_BYTES = 2 << 20
SLACK_BLOCKS = 500


def area(self):
    return self.x * self.sides


def measure(shape):
    total = 0
    for _ in range(3):
        total += shape.area() + SCALE  # noqa: F821
    return total


def lasting(function, shape):
    return function(shape) + shape.sides


def copy(function, namespace):
    return types.FunctionType(function.__code__.replace(), namespace)


def churn(numbers):
    for number in numbers:
        namespace = {"SCALE": number}
        shape = type("Shape", (), {"sides": 3, "area": copy(area, namespace)})()
        shape.x = 2
        function = namespace["measure"] = copy(measure, namespace)
        hot = number % HOT_SHARE == 0
        for _ in range(HOT_CALLS if hot else 1):
            assert function(shape) == 3 * (6 + number)
        if hot:
            require_compiled(function.__code__)
        lasting(function, shape)


def usage():
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize(), sys.getallocatedblocks()


def wait(switch):
    while True:
        switch()


if "greenlet" in sys.argv:
    waiting = greenlet.greenlet(wait)
    waiting.switch(greenlet.getcurrent().switch)
    warm(waiting.switch, wait.__code__)

count = int(sys.argv[1])
churn(range(count // 4))
bytes_before, blocks_before = usage()
churn(range(count // 4, count))
bytes_after, blocks_after = usage()
print(f"resident bytes: {bytes_before} to {bytes_after}; blocks: {blocks_before} to {blocks_after}")
if ENABLED:
    import ripcord

    print(ripcord.stats())
if bytes_after - bytes_before > SLACK_BYTES or blocks_after - blocks_before > SLACK_BLOCKS:
    sys.exit("memory grew")
