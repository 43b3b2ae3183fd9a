"""`sys.settrace`, `sys.setprofile`, cProfile and pdb, switched on while code is hot."""

import _opcode
import _testinternalcapi
import contextlib
import cProfile
import io
import os
import pdb
import sys

from harness import ENABLED, case, fresh, log, stack

if ENABLED:
    import ripcord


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


class Poker:
    def __init__(self, poke):
        self.poke = poke

    def __setitem__(self, key, value):
        self.poke()

    def fail(self):
        self.poke()
        raise KeyError


class DyingPoker(Poker):
    def __del__(self):
        self.poke()


@case(trace)
def tracing_starts_in_the_last_instruction_of_a_line(poke):
    Poker(poke)[0] = 1
    value = 1
    return value


@case(trace)
def tracing_starts_in_an_expression_of_many_lines(poke):
    return [
        poke(),
        len(log),
        2,
    ]


@case(trace)
def tracing_starts_before_an_exception_is_suppressed(poke):
    with contextlib.suppress(KeyError):
        Poker(poke).fail()
    return 1


@case(trace)
def tracing_starts_in_a_finalizer(poke):
    poker = DyingPoker(poke)
    del poker
    value = 1
    return value


executors = []


def increment(value):
    return value + 1


def hold_the_executor(frame):
    # Stock Python has none, and by default so brief a function has none in view.
    with contextlib.suppress(ValueError, RuntimeError):
        executors.append(_opcode.get_executor(increment.__code__, 0))
    assert executors or "RIPCORD_THRESHOLD" not in os.environ
    trace(frame)


def drop_the_executor(frame):
    trace(frame)
    executors.clear()


for surprise in hold_the_executor, drop_the_executor:

    @case(surprise, also=[increment])
    @fresh
    def an_executor_outlives_its_place(poke):
        poke()
        return increment(1)

    if ENABLED:
        ripcord.disable()
        ripcord.enable()


profiler = cProfile.Profile()


@case(lambda frame: profiler.enable())
def a_profiler_counts_every_call(poke):
    poke()
    return [double(number) for number in range(5)]


profiler.disable()
print([entry.callcount for entry in profiler.getstats() if entry.code is double.__code__])


def hold_the_running_executor(frame):
    with contextlib.suppress(ValueError, RuntimeError):
        executors.append(_opcode.get_executor(frame.f_code, 0))
    trace(frame)


@case(hold_the_running_executor)
def a_running_frame_hears_of_a_tracer_although_its_executor_is_held(poke):
    poke()
    return increment(1)


def hooked(set_hook):
    """The frames that an evaluator of the program's own is given."""
    names = []
    set_hook(names)
    try:
        for number in range(5):
            increment(number)
    finally:
        _testinternalcapi.set_eval_frame_default()
    return names


# The second is a copy of the interpreter that cannot run an executor.
for set_hook in _testinternalcapi.set_eval_frame_record, _testinternalcapi.set_eval_frame_interp:

    @case(lambda frame: log.append(hooked(set_hook)[:1]), also=[increment])
    @fresh
    def a_hook_on_frames_gets_the_calls(poke):
        poke()
        return increment(1)
