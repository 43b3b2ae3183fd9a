"""A specialized call of a class moves its arguments, and is two levels of recursion deep."""

import sys

from harness import Mortal, log, require_compiled

# The interpreter makes the first turns, and then the recorder and compiled code take over.
TURNS = 60_000


def room():
    try:
        return room() + 1
    except RecursionError:
        return 0


class Forgetful:
    def __init__(self, argument, result=None):
        argument = None  # noqa: F841
        log.append("initialized")
        return result


class Nest:
    def __init__(self, depth, measure):
        self.room = Nest(depth - 1, measure).room if depth else measure()


def forget(turn):
    try:
        Forgetful(Mortal("argument"), 1 if turn % 1000 == 999 else None)
    except TypeError as error:
        log.append(str(error))


def nest(turn):
    log.append(Nest(3, room if turn % 1000 == 999 else int).room)


def overflow(turn):
    try:
        Nest(40 if turn % 1000 == 999 else 3, int)
    except RecursionError:
        log.append("too deep")


sys.setrecursionlimit(70)
for function in forget, nest, overflow:
    logs = {}
    for turn in range(TURNS):
        log.clear()
        function(turn)
        if turn > 10:
            logs.setdefault(repr(log))
    require_compiled(function.__code__)
    print(*logs, room())
