"""A child that is forked within compiled code goes on, and changes nothing for its parent."""

import os
import sys

from harness import case, warm

STEP = 1
PARENT = os.getpid()


def fork(frame):
    global STEP
    sys.stdout.flush()
    if child := os.fork():
        print("  the child ends with", os.waitpid(child, 0)[1])
    else:
        STEP = 0.5


def advance(poke, total):
    poke()
    return total + STEP


def only_in_the_child(value):
    return value * STEP


def only_in_the_parent(value):
    return value - STEP


@case(fork, also=[advance])
def both_processes_go_on(poke):
    total = 0
    for _ in range(4):
        total = advance(poke, total)
    return total


function = only_in_the_parent if os.getpid() == PARENT else only_in_the_child
warm(lambda: function(8), function.__code__)
print(function.__name__, function(8), both_processes_go_on(int))
