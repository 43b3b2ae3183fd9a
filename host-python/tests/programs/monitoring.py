"""`sys.monitoring`: each event, local and global, switched on and off while code is hot."""

import sys
from sys import monitoring

from harness import case, log, warm

TOOL = 2
LOCAL = "PY_START PY_RESUME PY_RETURN PY_YIELD CALL LINE INSTRUCTION JUMP BRANCH_LEFT BRANCH_RIGHT"
GLOBAL = LOCAL + " RAISE EXCEPTION_HANDLED PY_UNWIND RERAISE"
monitoring.use_tool_id(TOOL, "test")


def divide(value):
    try:
        return 6 // value
    finally:
        del value


def generate():
    yield 1


def work(poke):
    total = 0
    for number in range(3):
        poke()
        try:
            total += divide(number) if number < 2 else sum(generate())
        except ZeroDivisionError:
            total += 1
    return total


WATCHED = [work, divide, generate]


def renew():
    for function in WATCHED:
        function.__code__ = function.__code__.replace()


def listen(name, answer=None):
    def callback(code, place, *details):
        if code.co_filename == __file__:
            log.append((code.co_name, place))
        return answer

    event = getattr(monitoring.events, name)
    monitoring.register_callback(TOOL, event, callback)
    return event


def set_local_events(events):
    for function in WATCHED:
        monitoring.set_local_events(TOOL, function.__code__, events)


def set_global_events(events):
    monitoring.set_events(TOOL, events)


def check_compiling_resumes(switch, event):
    """Code that has only ever run with the event on is compiled once it is off."""
    renew()
    switch(event)
    print("  cold:", [work(int) for _ in range(30)][-1], len(log))
    switch(0)
    log.clear()
    warm(lambda: work(int), work.__code__, divide.__code__)
    print("  off:", work(int), log)


for switch, names in [(set_local_events, LOCAL), (set_global_events, GLOBAL)]:
    for name in names.split():
        print(switch.__name__, name)
        renew()
        event = listen(name)

        @case(lambda frame: switch(event), also=[work, divide])
        def switched_on_from_within(poke):
            return work(poke)

        switch(0)
        check_compiling_resumes(switch, event)

renew()


@case(lambda frame: set_global_events(listen("LINE", monitoring.DISABLE)), also=[work])
def coverage_sees_each_line_once(poke):
    return work(poke)


for _ in range(2):
    for _ in range(200):
        work(int)
    log.clear()
    monitoring.restart_events()
    print(work(int), log)
set_global_events(0)


@case(lambda frame: log.append([monitoring.get_tool(tool) for tool in range(6)]))
def every_tool_id_is_the_programs(poke):
    poke()
    return sys.gettrace(), sys.getprofile(), monitoring.get_events(TOOL)


def listen_and_raise(frame):
    set_global_events(listen("RAISE") | listen("PY_UNWIND"))
    raise KeyError


def poking(poke):
    yield poke()


for consume in lambda poke: list(poking(poke)), lambda poke: poke():

    @case(listen_and_raise, also=[consume])
    def a_raise_is_reported_at_the_interpreters_offset(poke):
        try:
            return consume(poke)
        finally:
            set_global_events(0)


def poke_and_return(poke):
    yield 1
    poke()
    return 2


for surprise in (
    listen_and_raise,
    lambda frame: set_global_events(listen("RAISE") | listen("BRANCH_RIGHT")),
):

    @case(surprise)
    def a_loop_ends_in_the_call_that_starts_a_tool(poke):
        try:
            for _ in poke_and_return(poke):
                pass
        finally:
            set_global_events(0)
