"""`sys.settrace`, `sys.setprofile`, cProfile and pdb, switched on while code is hot."""

import cProfile
import io
import os
import pdb
import sys

from harness import case, log, stack


def observe(frame, event, argument):
    if frame.f_code.co_filename == __file__:
        log.append((event, frame.f_code.co_name, frame.f_lineno, frame.f_lasti))
    return observe


def trace(frame, opcodes=False):
    for each in stack(frame):
        each.f_trace, each.f_trace_opcodes = observe, opcodes
    sys.settrace(observe)


def double(value):
    return abs(value) * 2


def work(poke):
    total = 0
    for number in range(2):
        poke()
        try:
            total += double(number) // number
        except ZeroDivisionError:
            total += sum(item for item in (1, 2))
    return total


def debug(backend):
    def start(frame):
        commands = "next\np total, number\nstep\nwhere 2\n!total = 50\nnext\nreturn\ncontinue\n"
        output = io.StringIO()
        debugger = pdb.Pdb(
            stdin=io.StringIO(commands), stdout=output, nosigint=True, readrc=False, backend=backend
        )
        outputs.append(output)
        debugger.set_trace(frame)

    return start


outputs = []
SURPRISES = [
    trace,
    lambda frame: trace(frame, opcodes=True),
    # Only new calls are traced.
    lambda frame: sys.settrace(observe),
    lambda frame: sys.setprofile(observe),
    debug("settrace"),
    debug("monitoring"),
]

for surprise in SURPRISES:
    # Each surprise meets code that no earlier one has instrumented.
    work.__code__, double.__code__ = work.__code__.replace(), double.__code__.replace()

    @case(surprise, also=[work, double])
    def observed_from_within_a_callee(poke):
        return work(poke) + 1


for output in outputs:
    print(output.getvalue().replace(os.path.dirname(__file__), ""))


def jump_over_a_line(frame):
    def jump(frame, event, argument):
        frame.f_lineno += 1
        frame.f_trace = None

    frame.f_trace = jump
    sys.settrace(lambda *_: None)


@case(jump_over_a_line)
def a_tracer_jumps(poke):
    value = 1
    poke()
    value += 10
    value += 100
    return value


profiler = cProfile.Profile()


@case(lambda frame: profiler.enable())
def a_profiler_counts_every_call(poke):
    poke()
    return [double(number) for number in range(5)]


profiler.disable()
print([entry.callcount for entry in profiler.getstats() if entry.code is double.__code__])
